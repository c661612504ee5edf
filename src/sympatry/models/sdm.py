"""One species, one estimator, with its screening and tuning."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier

from sympatry.core.errors import FitError, InputError, require_choice, suggestion
from sympatry.core.geo import Floats
from sympatry.core.notes import Code, note
from sympatry.core.storage import added, storable
from sympatry.core.tables import Tables, merged
from sympatry.data.places import Mask, Places, Visits, name_of
from sympatry.data.screening import Screening
from sympatry.data.survey import Sample, Survey
from sympatry.evaluate.calibration import Calibration, as_intensity, to_link
from sympatry.evaluate.folds import INNER_FOLDS, Validation
from sympatry.evaluate.metrics import Values
from sympatry.evaluate.novelty import Novelty
from sympatry.evaluate.tuning import Tuner, TuningGrid
from sympatry.formula import as_list, usual
from sympatry.maps.projection import Maps
from sympatry.maxent import MaxEnt
from sympatry.models import adapters
from sympatry.models.base import Model, require_records
from sympatry.models.explain import curves_of, importance_of, importance_rows
from sympatry.models.needs import Needs, named_layers
from sympatry.models.repeat_visits import (
    are_visits,
    fits_occupancy,
    maps_occupancy,
    require_clear_roles,
    takes_visits,
    visit_tables,
)
from sympatry.models.sources import (
    Parts,
    check_sources,
    informative,
    kinds_of,
    source_counts,
    stacked,
)
from sympatry.models.tabular import NOVELTY_KINDS, TabularModel, spread
from sympatry.models.training_rows import training_rows
from sympatry.models.user_trees import PoissonBoosting, is_trees

TUNINGS = ("aicc", "cv")
TUNING_FOLDS = 4
_OVERHEAD, _GROWTH = 22.0, 1.0  # of a forest, which any unknown estimator is taken for


@storable(
    "models.SDM",
    holds="estimator_ predictors_ auxiliary_ dropped_ indicators_ novelty_ tuning_ crs_ "
    "calibration_ usual_effort_",
    upgrades=[added(calibration_=None), added(effort=None, usual_effort_=None)],
)
class SDM(TabularModel):
    """A species distribution model: an estimator, and all that is chosen before it is fitted.

    Parameters
    ----------
    estimator
        `MaxEnt` (the default), `GLM`, `INLA`, or any scikit-learn classifier or regressor.
    predictors
        The names of the predictors to use. By default, all.
    screening
        Which predictors and rows to drop. A study's models default to its `[screening]`.
    tune
        How to choose settings: "aicc", "cv" for spatial folds, or true for whichever suits.
    tuning_grid
        Values to try for each of the estimator's parameters. MaxEnt has a default.
    occasion_years
        The length in years of one occasion of a space-time model.
    effort
        Columns or layers that describe the visit. They are fitted, and held at their usual values
        in maps.
    """

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        predictors: Sequence[str] | None = None,
        screening: Screening | None = None,
        tune: bool | Annotated[str, TUNINGS] = False,
        tuning_grid: TuningGrid | None = None,
        occasion_years: float = 1.0,
        effort: Sequence[str] | None = None,
    ) -> None:
        self.estimator = estimator
        self.predictors = predictors
        self.screening = screening
        self.tune = tune
        self.tuning_grid = tuning_grid
        self.occasion_years = occasion_years
        self.effort = effort

    def check(self, survey: Survey, species: Sequence[str]) -> Sequence[str]:
        require_choice("tuning method", self.tune, (False, True, *TUNINGS))
        if not 0 < self.occasion_years < np.inf:
            raise InputError(f"occasion_years is {self.occasion_years}; give a length above 0.")
        estimator = self._unfitted(survey)
        if self.tune:
            Tuner(estimator, self.tuning_grid, adapters.fit)
        elif self.tuning_grid:
            raise InputError("There is a tuning_grid, but tune is off. Set tune = true.")
        super().check(survey, species)
        require_clear_roles(estimator, survey)
        candidates = [name_of(key) for key in self._candidates(survey)]
        for name in adapters.required_columns(estimator, candidates):
            require_choice("predictor", name, candidates + adapters.auxiliary_columns(estimator))
        if survey.sources:
            check_sources(self.estimator, survey, bool(self.tune))
        elif survey.records.kind == "presence" and survey.background.method == "random":
            _require_at_background(self._auxiliary(), survey)
        return species

    def needs(self) -> Needs:
        fits = {False: 1, "cv": 8}.get(self.tune, 2.5)
        estimator = MaxEnt() if self.estimator is None else self.estimator
        return Needs(
            frozenset(self._auxiliary()),
            self._layers_needed,
            cost=fits,
            overhead=fits * getattr(estimator, "overhead", _OVERHEAD),
            growth=getattr(estimator, "growth", _GROWTH),
            by_occasion=getattr(estimator, "by_occasion", False),
            combines_sources=hasattr(estimator, "for_sources"),
            occupancy=partial(fits_occupancy, estimator),
            tabular=True,
            estimator=estimator,
        )

    def sample(self, survey: Survey, species: str) -> Sample:
        sample = super().sample(survey, species)
        if sample.sites is None or not takes_visits(self.estimator):
            return replace(sample, sites=None)
        return replace(sample, response=np.minimum(sample.response, 1.0), kind="binary")

    def _learn(self, survey: Survey) -> None:
        (species,) = self.species_
        estimator = self._unfitted(survey)
        self.auxiliary_ = self._columns_of(estimator)
        candidates = self._candidates(survey)
        sample, table = self._training_rows(survey)
        if survey.sources:
            parts = informative(self._parts(survey), species)
            table, response = stacked(parts)
            estimator.set_params(sources={label: estimator.sources[label] for label in parts})
        else:
            require_records(sample, species)
        names = [name_of(key) for key in candidates]
        keep = {*survey.protected, *adapters.required_columns(estimator, names)}
        table = self._screen(candidates, table, keep, sample.points)
        if names and not self.predictors_:
            raise FitError(f"Every predictor is constant over the data of {species}.")
        encoded = table.columns if adapters.needs_indicators(estimator) else ()
        classes, self.usual_effort_ = self.novelty_.classes, None
        if self.effort:
            effort = table[as_list(self.effort)]
            classes = classes | Novelty(effort).classes
            usual_values = pd.DataFrame({name: [usual(own)] for name, own in effort.items()})
            self.usual_effort_ = usual_values.astype(effort.dtypes)
        self.indicators_ = {name: own for name, own in classes.items() if name in encoded}
        self.crs_ = sample.points.crs
        table = self._encoded(table.copy(deep=False))  # an estimator may add to it
        self.estimator_, self.tuning_ = (
            (estimator.fit(table, response), None)
            if survey.sources
            else self._fit(estimator, table, sample, survey)
        )
        self.calibration_: Calibration | None = None
        if sample.kind == "binary" and is_trees(estimator):
            folds = Validation(folds=INNER_FOLDS).split([sample], survey.seed).assign(sample.points)
            self.calibration_ = adapters.calibration(self.estimator_, table, sample.response, folds)

    def _fit(
        self, estimator: BaseEstimator, table: pd.DataFrame, sample: Sample, survey: Survey
    ) -> tuple[BaseEstimator, pd.DataFrame | None]:
        fit = partial(adapters.fit, kind=sample.kind)
        if not self.tune:
            return fit(estimator, table, sample.response), None
        tuner = Tuner(estimator, self.tuning_grid, fit)
        if self.tune == "aicc" or (self.tune is True and tuner.on_path):
            return tuner.by_aicc(table, sample.response)
        folds = Validation(folds=TUNING_FOLDS).split([sample], survey.seed).assign(sample.points)
        return tuner.by_folds(table, sample.response, folds, adapters.suitability)

    def _suitability(self, places: Places, species: Sequence[str]) -> dict[str, Values]:
        visits = places if isinstance(places, Visits) else None
        own_effort = visits is not None and all(map(visits.has, as_list(self.effort)))
        complete, table = self._table(places, own_effort)
        values: Values = np.empty(0)
        if len(table := self._encoded(table)):
            values = adapters.suitability(self.estimator_, table, places.environment.keep_field)
            if visits and maps_occupancy(self.estimator_) and are_visits(self.estimator_, visits):
                values = values * self.estimator_.detectability(table)["mean"].to_numpy()
        if self.calibration_ is not None:
            values = self.calibration_(to_link(values, "binary"))
        return {species[0]: spread(values, complete)}

    def intensity(self, sample: Sample, species: str) -> Floats | None:
        given = self.needs().estimator
        counts = sample.kind == "count" and is_trees(given) and not is_classifier(given)
        if self.calibration_ is None and not (counts or adapters.is_ours(self.estimator_)):
            return None
        if sample.kind == "presence" and hasattr(self.estimator_, "decision_function"):
            complete, table = self._table(sample.points)
            log_intensity = self.estimator_.decision_function(self._encoded(table))
            return np.exp(spread(log_intensity - log_intensity.max(), complete), dtype=np.float64)
        return as_intensity(self.suitability(sample.points)[species], sample.kind)

    def other_maps(self, places: Places, skip: Collection[str] = ()) -> Maps:
        complete, table = self._table(places)
        maps: dict[str, Values] = {}
        # Asked even where nothing has data, since that tells which kinds of map there are.
        if not {"sd", "lower", "upper", "field"} <= set(skip):
            maps = adapters.other_maps(
                self.estimator_, self._encoded(table), places.environment.keep_field
            )
        own = {(self.species_[0], kind): spread(values, complete) for kind, values in maps.items()}
        if set(NOVELTY_KINDS) <= set(skip):
            return own
        return own | self._novelty_maps(places, complete, table)

    def draws(self, places: Places, n: int, seed: int) -> dict[str, tuple[Mask, Floats]]:
        """Which places have data, and joint posterior draws (n, those places), if it has any.

        One seed gives the same draws at any places, so that they can be added up over windows.
        """
        if not (adapters.is_ours(self.estimator_) and hasattr(self.estimator_, "sample")):
            return {}
        complete, table = self._table(places)
        values = np.empty((n, 0))
        if len(table):
            keep_field = places.environment.keep_field
            values = self.estimator_.sample(self._encoded(table), n, seed, keep_field).mean
        return {self.species_[0]: (complete, values)}

    def _layers_needed(self, available: Sequence[str]) -> list[str]:
        named = self.predictors
        if named is None and getattr(self.estimator, "formula", None):
            named = adapters.required_columns(self.estimator, list(available))
        return named_layers(named, *self._auxiliary())(available)

    def _auxiliary(self) -> list[str]:
        return self._columns_of(self.estimator)

    def _columns_of(self, estimator: BaseEstimator | None) -> list[str]:
        return list(dict.fromkeys(adapters.auxiliary_columns(estimator) + as_list(self.effort)))

    def training_sample(self, survey: Survey) -> Sample:
        """The rows that the estimator was fitted to: `sample` less outliers and incomplete rows."""
        return self._training_rows(survey)[0]

    def training_table(self, survey: Survey) -> tuple[pd.DataFrame, Floats]:
        """The table and the response that the estimator was fitted to."""
        sample, table = self._training_rows(survey)
        return self._encoded(table.drop(columns=list(self.dropped_))), sample.response

    def curves(self, survey: Survey, stride: int = 1) -> pd.DataFrame:
        return curves_of(self, self.predictors_, self.training_sample(survey), stride)

    def tables(self, survey: Survey) -> Tables:
        sample = self.training_sample(survey)
        parts = [
            self._choices(self._settings()),
            self._left_out(survey, sample),
            {
                "response_curves": self.own_curves(survey),
                "importance": importance_of(self, self.predictors_, sample, survey.seed),
            },
        ]
        if self.tuning_ is not None:
            parts.append({"tuning": self.tuning_})
        if hasattr(self.estimator_, "tables"):
            parts.append(self.estimator_.tables())
        if hasattr(self.estimator_, "notes"):
            parts += [note(Code.ESTIMATOR, text) for text in self.estimator_.notes()]
        if maps_occupancy(self.estimator_):
            table = self.training_table(survey)[0]
            parts.append(visit_tables(self.estimator_, table, sample, survey))
        if survey.sources:
            parts.append({"sources": source_counts(self._parts(survey), survey)})
        if hasattr(self.estimator_, "gain_"):
            parts.append(self._maxent_tables(survey))
        return merged(parts)

    def _maxent_tables(self, survey: Survey) -> Tables:
        maxent, training = self.estimator_, self.training_table(survey)
        measures = maxent.jackknife(*training).assign(contribution=maxent.contributions(*training))
        fit = {"training_gain": maxent.gain_, "aicc": maxent.aicc_}
        metrics = pd.DataFrame(fit.items(), columns=["metric", "value"])
        return {
            "importance": importance_rows(measures),
            "metrics": metrics[np.isfinite(metrics["value"])],
        }

    def _settings(self) -> dict[str, str]:
        estimator = self.estimator_
        estimator = estimator.trees_ if isinstance(estimator, PoissonBoosting) else estimator
        settings = {"estimator": type(estimator).__name__, **estimator.get_params(deep=False)}
        if hasattr(estimator, "features_"):
            settings["features"] = estimator.features_
        return {name: str(value) for name, value in settings.items() if value is not None}

    def _left_out(self, survey: Survey, used: Sample) -> Tables:
        given = self.sample(survey, self.species_[0])
        rows = np.setdiff1d(given.points.ids[given.is_record], used.points.ids[used.is_record])
        text = f"Records left out of the fit, as outliers or as incomplete: {len(rows):,}."
        tables = {"left_out": pd.DataFrame({"row": rows})} | note(Code.RECORDS_LEFT_OUT, text)
        return tables if len(rows) else {}

    def _unfitted(self, survey: Survey) -> BaseEstimator:
        estimator: BaseEstimator = self.needs().estimator
        if survey.withheld and hasattr(estimator, "for_validation"):
            estimator = estimator.for_validation()
        each = [survey, *survey.sources.values()]
        if takes_visits(self.estimator) and any(own.records.has_visits for own in each):
            estimator = estimator.for_visits()
        if survey.sources:
            return estimator.for_sources(kinds_of(survey))
        return adapters.prepared(estimator, survey.records.kind, survey.seed)

    def _parts(self, survey: Survey) -> Parts:
        return {label: self._training_rows(survey.source(label), True) for label in survey.sources}

    def _training_rows(self, survey: Survey, is_part: bool = False) -> tuple[Sample, pd.DataFrame]:
        """Of several sources, the first's. Each has only some of the auxiliary columns.

        The survey keeps the last that were made, for the next model that wants the same.
        """
        candidates, screening = self._candidates(survey), self.screening or Screening()
        key = self.species_, candidates, self.auxiliary_, screening, takes_visits(self.estimator)
        last, rows = survey.fits.get(training_rows, (None, None))
        if last != key:
            sample = self.sample(survey, self.species_[0])
            auxiliary = list(filter(sample.points.has, self.auxiliary_))
            for name in () if is_part or survey.sources else self.auxiliary_:
                if name not in auxiliary:
                    known = [*map(name_of, survey.predictors), *survey.records.columns]
                    hint = suggestion(name, known)
                    raise InputError(f"No layer or column is named {name!r}. {hint}")
            rows = training_rows(sample, candidates, auxiliary, screening)
            survey.fits[training_rows] = key, rows
        return rows

    def _table(self, places: Places, own_effort: bool = False) -> tuple[Mask, pd.DataFrame]:
        held = {} if own_effort or self.usual_effort_ is None else dict(self.usual_effort_.items())
        read = [name for name in self.auxiliary_ if name not in held and places.has(name)]
        complete, table = places.table([*self.predictors_, *read], self.crs_)
        for name, value in held.items():
            table[name] = value.array.repeat(len(table))
        return complete, table

    def _encoded(self, table: pd.DataFrame) -> pd.DataFrame:
        if "time" in table.index.names:
            times = table.index.levels[-1].to_numpy()
            occasions = np.floor(times / self.occasion_years + 1e-9) * self.occasion_years
            table = table.set_axis(
                table.index.set_levels(occasions, level="time", verify_integrity=False)
            )
        return adapters.with_indicators(table, self.indicators_)


def as_model(given: BaseEstimator | None) -> Model:
    """Wherever a model is nested, an estimator alone stands for its `SDM`."""
    return given if isinstance(given, Model) else SDM(given)


def on_logistic_scale(given: Model) -> Model:
    """The same model, with every MaxEnt within it on the logistic scale, as the papers had it."""

    def change(model: Model) -> Model:
        if model.get_params(deep=False).get("model", model) is None:
            model.set_params(model=MaxEnt())
        estimator = model.needs().estimator
        if estimator is not None and "output" in estimator.get_params():
            # In place, since the `SDM` of an estimator alone is made anew each time.
            model.set_params(estimator=estimator.set_params(output="logistic"))
        for inner in model.nested():
            change(inner)
        return model

    return change(clone(given))


def _require_at_background(columns: Sequence[str], survey: Survey) -> None:
    for name in columns:
        if survey.points.has(name) and not survey.random_background().has(name):
            raise InputError(
                f"{name!r} is a column of the records, but presence-only records are compared "
                "with background points, which have no value of it. Give it as a layer, or leave "
                "it out."
            )
