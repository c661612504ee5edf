import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import rasterio
from scipy.interpolate import RegularGridInterpolator
from sklearn.base import clone

import sympatry as sy
from sympatry import simulate
from sympatry.core.geo import as_crs, reproject
from sympatry.data.places import Cells
from sympatry.maps.projection import Projection
from sympatry.models.base import fitted
from sympatry.models.chain.interactions import interaction_tables
from sympatry.models.validation import HeldOutFold
from sympatry.simulate.hierarchy import BAT, hierarchy

QUICK = sy.SDM(sy.MaxEnt("lq"))
COVERS = [
    sy.Scales("landcover", [0, 0.2, 1], "cover", value=value, label=label)
    for label, value in {"broadleaf": 3, "arable": 1}.items()
]
WOODS = sy.Patch("landcover", "area", value=3, label="woods")


def levels(model=QUICK, top=None):
    summer = {"months": [5, 6, 7, 8]}
    return [
        sy.Level("population", top or model, layers="climate", radii_km=[0, 10]),
        sy.Level("summer", model, layers="land", radii_km=[0, 3], **summer),
        sy.Level("roosting", model, where={"activity": "roosting"}, derived=COVERS, **summer),
        sy.Level(
            "foraging", model, under="summer", where={"activity": "foraging"},
            derived=[*COVERS, WOODS], **summer,
        ),
    ]  # fmt: skip


@pytest.fixture(scope="module")
def country():
    return hierarchy(150, 200, 36, records=1500, seed=2)


@pytest.fixture(scope="module")
def environment(country):
    return sy.Environment(country.district, {"climate": country.climate, "land": country.land})


@pytest.fixture(scope="module")
def survey(country, environment):
    records = sy.Records.read(country.records, crs="EPSG:27700", keep=["activity"])
    return sy.Survey.of(records, environment, background=sy.Background("target-group", 1500))


@pytest.fixture(scope="module")
def chain(survey):
    return sy.Chain(levels()).fit(survey, species=BAT)


def whole_map(model, environment):
    grid = model.grid(environment)
    return model.suitability(Cells(grid, environment))[BAT].reshape(grid.shape)


def sites_of(grid, count=400):
    rng = np.random.default_rng(0)
    west, south, east, north = grid.bounds
    return pd.DataFrame(
        {"x": rng.uniform(west, east, count), "y": rng.uniform(south, north, count)}
    )


def places_seen(monkeypatch, survey, protocol):
    """The folds of the rows of each search, screening and fit, in a refit without fold 0."""
    seen, sample, chain = [], sy.Survey.sample, sy.Chain(levels(), protocol=protocol)
    folds = sy.Validation(folds=3).split([chain.sample(survey, BAT)], 1)
    fit, rows = sy.MaxEnt.fit, []

    def spy_sample(self, species):
        found = sample(self, species)
        seen.append((self.environment.layers.grid.cell_width, set(folds.assign(found.points))))
        return found

    def spy_fit(self, X, y, **options):
        if isinstance(X, pd.DataFrame):
            x, y_km = (1000 * X.index.get_level_values(axis) for axis in "xy")
            points = sy.data.places.Points(x, y_km, survey.records.crs, sy.Environment())
            rows.append(set(folds.assign(points)))
        return fit(self, X, y, **options)

    monkeypatch.setattr(sy.Survey, "sample", spy_sample)
    monkeypatch.setattr(sy.MaxEnt, "fit", spy_fit)
    fitted(chain, replace(survey, shared={}).without(folds, 0), BAT)
    return seen, rows


def test_no_step_of_any_level_sees_a_held_out_block(monkeypatch, survey):
    seen, fits = places_seen(monkeypatch, survey, "nested")
    assert {cell for cell, _ in seen} == {5000, 1000, 100}
    assert all(folds == {1, 2} for _, folds in seen)
    assert fits == [{1, 2}] * 3


def test_the_papers_protocol_withholds_a_block_from_the_last_fit_alone(monkeypatch, survey):
    _, fits = places_seen(monkeypatch, survey, "paper")
    assert fits == [{0, 1, 2}] * 3 + [{1, 2}]


def test_more_records_in_a_held_out_region_change_nothing(country, environment, survey):
    class East:
        def assign(self, points):
            return (points.x >= edge).astype(int)

    # A border of the coarsest cells, so that no cell holds records from both sides.
    edge = np.round(np.mean(country.district.grid.bounds[::2]) / 5000) * 5000
    planted = country.records[country.records["x"] >= edge].assign(species=BAT)
    more = pd.concat([country.records, planted], ignore_index=True)
    records = sy.Records.read(more, crs="EPSG:27700", keep=["activity"])
    other = sy.Survey.of(records, environment, background=survey.background)
    sites = sites_of(country.district.grid)
    for approach in ("sequential", "post-hoc"):
        model = sy.Chain(levels(), approach=approach)
        first, second = (
            fitted(model, own.without(East(), 1), BAT).predict(sites, environment)
            for own in (survey, other)
        )
        np.testing.assert_allclose(first, second, atol=1e-6)
    leaked = fitted(model, other, BAT).predict(sites, environment)
    assert (leaked - first).abs().max().item() > 0.05


def test_the_chain_beats_a_single_level_on_held_out_blocks_where_the_truth_is_nested(survey):
    auc = {
        approach: sy.cross_validate(
            sy.Chain(levels(), "summer", approach),
            survey,
            species=BAT,
            validation=sy.Validation(folds=3),
        ).metrics.set_index("metric")["value"]["auc"]
        for approach in ("sequential", "single", "post-hoc")
    }
    assert auc["sequential"] > auc["single"] + 0.02
    assert auc["post-hoc"] > auc["single"]


def test_the_approaches_share_their_folds_and_their_fits(survey):
    variants = sy.Chain(levels()).variants()
    assert len(variants) == 10
    fold = HeldOutFold(survey, sy.Validation("kmeans", 3), 0)
    results = [fold.score(variants[f"summer{end}"], (BAT,)) for end in ("", "-single", "-post-hoc")]
    (chained, single, product), tables = zip(*results, strict=True)
    assert len({tuple(own["held_out"]["row"]) for own in tables}) == 1
    assert product.model_ is single.model_
    assert product.above_[0].chain is chained.above_[0].chain


def test_each_level_has_its_own_records_one_per_cell(country, survey):
    bats = country.records[country.records["species"] == BAT]
    summer = bats[pd.to_datetime(bats["date"]).dt.month.between(5, 8)]
    expected = {"population": (bats, 5000), "summer": (summer, 1000)}
    expected["roosting"] = summer[summer["activity"] == "roosting"], 100
    for level, (rows, cell) in expected.items():
        cells = pd.DataFrame({"x": rows["x"] // cell, "y": -rows["y"] // cell}).drop_duplicates()
        assert sy.Chain(levels(), level).sample(survey, BAT).present.sum() == len(cells)


def test_the_upper_map_comes_down_bilinearly(chain, environment):
    upper = chain.above_[0]
    coarse, grid = whole_map(upper.chain, environment), chain.grid(environment)
    x, y = upper.chain.grid(environment).centres()
    cells = Cells(grid, environment)
    expected = RegularGridInterpolator((y, x), coarse, bounds_error=False)((cells.y, cells.x))
    found = upper.at(chain.own_environment(environment).holding(cells))
    inland = np.isfinite(expected)
    assert inland.mean() > 0.8
    np.testing.assert_allclose(found[inland], expected[inland], atol=1e-6)
    assert np.isfinite(found[np.isfinite(environment.layers.read()[0].ravel())]).all()


def test_the_post_hoc_map_is_the_product_of_single_level_cells(survey, environment):
    sites = sites_of(environment.layers.grid)
    names = ("population", "summer", "foraging")
    singles = [fitted(sy.Chain(levels(), name, "single"), survey, BAT) for name in names]
    expected = np.prod([model.predict(sites, environment)[BAT] for model in singles], axis=0)
    product = fitted(sy.Chain(levels(), approach="post-hoc"), survey, BAT)
    np.testing.assert_allclose(product.predict(sites, environment)[BAT], expected, rtol=1e-5)


def test_sites_get_the_value_of_their_cell_from_any_thread(chain, environment):
    grid = chain.grid(environment)
    sites = sites_of(grid)
    expected = whole_map(chain, environment)[grid.cell_of(sites["x"], sites["y"])]
    copy = pickle.loads(pickle.dumps(chain))
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda _: copy.predict(sites, environment)[BAT], range(3)):
            np.testing.assert_allclose(found, expected, atol=1e-5)


def test_screening_never_drops_the_upper_map(survey):
    strict = sy.SDM(sy.MaxEnt("l"), screening=sy.Screening(correlation=0.001))
    model = sy.Chain(levels(strict), "summer").fit(survey, species=BAT)
    assert [key.name for key in model.used_predictors()] == ["population_suitability"]


def test_a_formula_names_the_upper_map_or_is_told_that_it_goes_unused(survey):
    def two(formula):
        return sy.Chain(levels(sy.GLM(formula), QUICK)[:2])

    named, unnamed = two("woodland * population_suitability"), two("woodland")
    assert list(named.variants()) == ["population", "summer"]
    assert len(unnamed.variants()) == 4
    members = [QUICK, sy.GLM("woodland * population_suitability")]
    assert len(sy.Chain(levels(sy.Ensemble(members), QUICK)[:2]).variants()) == 2
    for model, warned in (named, False), (unnamed, True):
        notes = model.fit(survey, species=BAT).tables(survey).get("notes", {"text": []})
        assert any("has no effect" in text for text in notes["text"]) == warned


def test_levels_are_tuned_and_only_the_papers_protocol_screens_them(survey):
    top = [sy.Level("population", layers="climate", radii_km=[0, 10])]
    for protocol, output, search in (
        ("nested", "cloglog", "joint"),
        ("paper", "logistic", "univariate"),
    ):
        model = sy.Chain(top, protocol=protocol).fit(survey, species=BAT).model_
        sdm = model.model_
        assert (sdm.estimator_.output, model.search) == (output, search)
        assert len(sdm.tuning_) == 48
        assert sdm.screening == (sy.Screening(vif=3) if protocol == "paper" else None)


def test_a_level_keeps_the_predictor_that_changes_beside_its_static_likenesses():
    now = simulate.landscape(60, 60, correlation=0.9, extra=2)
    now = now.select(["elevation", "temperature", "extra1", "extra2"])
    species = simulate.virtual_species(now, responses={"temperature": simulate.Slope(-1.5)})
    records = sy.Records.read(simulate.presences(species, now, 200), crs=3035)
    warm = {"temperature": now.read(names=["temperature"])[0] + 2}
    then = now.updated(sy.Layers.from_arrays(warm, now.grid))

    def change(protocol):
        chain = sy.Chain([sy.Level("all")], protocol=protocol).fit(records, now)
        cut = chain.thresholds_[species.name]["maxsss"]
        before, after = (int((chain.predict_map(own) >= cut).sum()) for own in (now, then))
        return after / before - 1

    before, after = ((species.probability(own) >= 0.15).sum() for own in (now, then))
    assert change("nested") == pytest.approx(after / before - 1, abs=0.15)
    assert change("paper") == 0  # its screening drops temperature


def test_a_saved_chain_holds_no_data_and_maps_raw_layers_by_name(
    chain, country, environment, tmp_path
):
    chain.save(tmp_path / "chain.sympatry")
    with zipfile.ZipFile(tmp_path / "chain.sympatry") as archive:
        assert sum(member.file_size for member in archive.infolist()) < 300_000
    raw = country.district.merged(country.land).merged(country.climate)
    sy.load(tmp_path / "chain.sympatry").write_map(raw, tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as written:
        found = written.read(1, masked=True).filled(np.nan)
    np.testing.assert_allclose(found, whole_map(chain, environment), atol=1e-5)


def test_an_upper_levels_layer_in_other_units_is_refused(chain, country):
    climate = country.climate
    tenths = sy.Layers.from_arrays(
        {"temperature": 10 * climate.read(names=["temperature"])[0]}, climate.grid
    )
    raw = country.district.merged(country.land).merged(climate.updated(tenths))
    with pytest.raises(sy.InputError, match="temperature"):
        chain.predict_map(raw)


def test_a_scenario_reaches_the_bottom_through_every_level(chain, country, environment):
    warm = simulate.warmer(country.climate, 3, 0)
    future = replace(environment, sources={**environment.sources, "climate": warm})
    now, then = whole_map(chain, environment), whole_map(chain, future)
    assert np.nanmean(np.abs(then - now)) > 0.01
    (cover,) = country.district.read(names=["landcover"])
    felled = sy.Layers.from_arrays({"landcover": np.where(cover == 3, 2, cover)}, chain.grid_)
    cleared = whole_map(chain, environment.using(country.district.updated(felled)))
    assert np.nanmean(cleared) < 0.8 * np.nanmean(now)


@pytest.mark.parametrize("approach", ["sequential", "post-hoc"])
def test_a_level_extrapolates_where_one_above_it_does(survey, country, environment, approach):
    model = sy.Chain(levels(), approach=approach).fit(survey, species=BAT)
    hot = simulate.warmer(country.climate, 25, 0)
    future = replace(environment, sources={**environment.sources, "climate": hot})
    now, then = (
        model.other_maps(Cells(model.grid_, own))[BAT, "novelty"] for own in (environment, future)
    )
    assert np.nanmedian(now) >= 0 > np.nanmax(then)


def test_levels_may_share_a_grid_and_any_may_be_a_map_made_elsewhere(country, survey, environment):
    sources = {**environment.sources, "known": country.truth["population"]}
    same = [
        sy.Level("known", sy.FixedMap(), layers="known"),
        sy.Level("relief", QUICK, layers="land", predictors=["elevation"]),
        sy.Level("woods", QUICK, layers="land", predictors=["woodland"]),
    ]
    own = replace(survey, environment=replace(environment, sources=sources), shared={})
    for model in sy.Chain(same).variants().values():
        model.fit(own, species=BAT).tables(own)
    chained = sy.Chain(same).fit(own, species=BAT)
    upper, cells = chained.above_[0], Cells(chained.grid_, own.environment)
    found = upper.at(chained.own_environment(own.environment).holding(cells))
    np.testing.assert_allclose(found, whole_map(upper.chain, own.environment).ravel(), atol=1e-6)


def test_the_limiting_map_names_what_a_place_lacks(chain, country, environment):
    maps = Projection(chain, [Cells(chain.grid_, environment)]).maps
    status, codes, local = (maps[BAT, kind] for kind in ("opportunity", "limiting", "range"))
    assert set(status[np.isfinite(status)]) == {0, 1, 2}
    np.testing.assert_array_equal(status == 2, local == 1)
    assert np.isnan(codes[status != 1]).all()
    names = np.array([getattr(key, "name", key) for key in chain.used_predictors()])
    named = np.isfinite(codes)
    limiting = pd.Series(names[codes[named].astype(int)])
    assert limiting.isin(["broadleaf", "arable"]).mean() > 0.8
    cover = country.district.focal("landcover", 0.2, "cover", value=3).read().ravel()[named]
    assert cover[limiting == "broadleaf"].max() < chain.typical_["broadleaf"]


def test_contributions_are_rescaled_without_the_upper_map(chain, survey):
    shares = chain.tables(survey)["level_contributions"].set_index("predictor")
    upper = shares.loc["summer_suitability"]
    assert upper["percent"] > 5 and np.isnan(upper["rescaled_percent"])
    local = shares.drop("summer_suitability")
    np.testing.assert_allclose(
        local["rescaled_percent"], local["percent"] / (1 - upper["percent"] / 100)
    )


def test_interactions_are_found_where_they_are_fitted_and_nowhere_else():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(3000, 3)), columns=list("abc"))
    eta = table["a"] + table["b"] + 0.8 * table["a"] * table["b"] - table["c"] ** 2
    table["present"] = (rng.random(3000) < 1 / (1 + np.exp(-eta))).astype(int)
    records = sy.Records.read(table, response="present", keep=list("abc"), name="x")
    survey = sy.Survey.of(records, predictors=list("abc"))

    def strengths(estimator):
        model = sy.SDM(estimator).fit(survey)
        return interaction_tables(model, list("abc"), survey.sample("x"), "a")["interactions"]

    found = strengths(sy.GLM("a * b + I(c**2)"))
    assert found[["predictor", "given"]].to_numpy().tolist() == [["b", "a"]]
    steps = table.loc[table["present"] == 1, ["a", "b"]].quantile(np.linspace(0.1, 0.9, 5))
    assert found["strength"].item() == pytest.approx(0.8 * steps.std(ddof=0).prod(), rel=0.2)
    for additive in sy.GLM("a + b + I(c**2)"), sy.MaxEnt("lqh"), sy.MaxEnt("lq", output="logistic"):
        assert strengths(additive).empty


def test_levels_may_differ_in_their_reference_system(country, survey):
    degrees = sy.Grid.from_bounds(country.climate.grid.bounds_in(as_crs(4326)), 0.06, 4326)
    moved = country.climate.on(degrees)
    environment = replace(survey.environment, sources={"climate": moved, "land": country.land})
    model = sy.Chain(levels(), "summer").fit(
        replace(survey, environment=environment, shared={}), species=BAT
    )
    grid, upper = model.grid_, model.above_[0]
    sites = sites_of(grid)
    mapped = whole_map(model, environment)[grid.cell_of(sites["x"], sites["y"])]
    np.testing.assert_allclose(model.predict(sites, environment)[BAT], mapped, atol=1e-5)
    cells = Cells(grid, environment)
    lon, lat = reproject(cells.x, cells.y, grid.crs, degrees.crs)
    coarse = RegularGridInterpolator(
        degrees.centres()[::-1], whole_map(upper.chain, environment), bounds_error=False
    )((lat, lon))
    found = upper.at(model.own_environment(environment).holding(cells))
    np.testing.assert_allclose(found[np.isfinite(coarse)], coarse[np.isfinite(coarse)], atol=1e-5)


def test_a_chain_with_an_inla_top_is_the_prior_of_a_community(tmp_path):
    layers = simulate.landscape(80, 70).select(["temperature", "forest"])
    niche = {"temperature": simulate.Bell(11, 2), "forest": simulate.Slope(0.05)}
    species = [simulate.virtual_species(layers, name, niche) for name in ("Oak", "Moth")]
    records = sy.Records.read(simulate.presences(species, layers, 80), crs=layers.grid.crs)
    inla = sy.INLA(terms={"field": sy.Matern(max_nodes=100)}, integrate=False)
    prior = sy.Chain(
        [
            sy.Level("region", inla, cell_size=4000, predictors=["temperature"]),
            sy.Level("site", QUICK, predictors=["forest"], radii_km=[0, 2]),
        ]
    )
    edges = pd.DataFrame({"parent": ["Oak"], "child": ["Moth"], "sign": [1]})
    options = {"background": sy.Background(size=500)}
    community = sy.Community(prior, edges).fit(records, layers, **options)
    community.save(tmp_path / "all.sympatry")
    sites = sites_of(layers.grid)
    priors = pd.concat(
        [
            clone(prior).fit(records, layers, one.name, **options).predict(sites, layers)
            for one in species
        ],
        axis=1,
    ).dropna()
    found = sy.load(tmp_path / "all.sympatry").predict(sites, layers).dropna()
    np.testing.assert_allclose(
        community.baseline_.predict(sites, layers).dropna()[priors.columns], priors, atol=1e-5
    )
    np.testing.assert_allclose(found["Oak"], priors["Oak"], atol=1e-5)
    np.testing.assert_allclose(found, community.predict(sites, layers).dropna())


def test_only_the_chosen_radii_are_computed_for_maps(monkeypatch, chain, environment):
    asked, read = set(), sy.Layers.read
    monkeypatch.setattr(
        sy.Layers, "read", lambda self, at, names: asked.update(names) or read(self, at, names)
    )
    whole_map(chain, environment)
    assert len([name for name in asked if name.startswith("landcover_3_cover")]) == 1
    assert len([name for name in asked if name.startswith("woodland")]) == 1


@pytest.mark.parametrize(
    ("position", "change", "message"),
    [
        (0, {"under": "roosting"}, "cycle: 'population' under 'roosting' under 'summer' under"),
        (1, {"under": "populaton"}, "no level. Did you mean 'population'"),
        (1, {"name": "population"}, "Two levels are named"),
        (1, {"cell_size": 10_000, "radii_km": []}, "'summer': it is not nested.*cells are 10 km"),
        (0, {"extent": (1e5, 0, 1.6e5, 2e5)}, "'summer': it is not nested in 'population': about"),
        (1, {"radii_km": [0, 0.5]}, "'summer'.*reaches no neighbouring cell"),
        (1, {"months": [3]}, "'summer': it is left with 0 of.*outside"),
        (1, {"predictors": []}, "'summer': it has no predictors"),
        (1, {"cell_size": 2}, "layers' own units"),
        (1, {"layers": "lnd"}, "Did you mean 'land'"),
    ],
)
def test_a_chain_that_cannot_work_is_refused_in_words(survey, position, change, message):
    broken = levels()
    broken[position] = replace(broken[position], **change)
    with pytest.raises(sy.InputError, match=message):
        sy.Chain(broken).check(survey, survey.records.species)


@pytest.mark.parametrize("approach", ["sequential", "post-hoc"])
def test_a_chain_of_maxents_needs_no_refits_for_its_threshold(survey, approach, monkeypatch):
    monkeypatch.setattr("sympatry.models.thresholds.inner_folds", None)
    model = sy.Chain(levels()[:2], approach=approach).fit(survey, species=BAT)
    assert 0 < model.thresholds_[BAT]["maxsss"] < 1
