"""Whole jobs in a browser, with the mistakes that people make."""

import json
import zipfile

import pandas as pd
import pytest
from filelock import FileLock
from studies import table

import sympatry as sy
from sympatry.simulate.bog import bog

playwright = pytest.importorskip("playwright.sync_api")
WAIT = {"timeout": 120_000}
DROP = """(zone, files) => {
  const dataTransfer = new DataTransfer();
  for (const name in files) dataTransfer.items.add(new File([new Uint8Array(files[name])], name));
  zone.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


class Screen:
    def __init__(self, page, app):
        self.page, self.app = page, app

    def open(self, study=None, step="data"):
        self.page.goto(self.app.address + (f"#study={study}&step={step}" if study else "#"))

    def button(self, name):
        return self.page.get_by_role("button", name=name).first

    def click(self, name):
        self.button(name).click()

    def choose(self, name, *files):
        with self.page.expect_file_chooser() as chooser:
            self.click(name)
        chooser.value.set_files(files)

    def shows(self, text, where="main"):
        playwright.expect(self.page.locator(where)).to_contain_text(text, **WAIT)

    def is_ready(self):
        self.shows("ready to run", "footer")

    def is_mapped(self):
        self.page.locator('.stage[aria-busy="false"] svg').first.wait_for()

    @property
    def report(self):
        return self.page.frame_locator("iframe").locator("header")

    @property
    def study(self):
        name = self.page.evaluate("new URLSearchParams(location.hash.slice(1)).get('study')")
        return sy.Study.read(self.app.folder / name)


@pytest.fixture
def screen(tab, app):
    faults = []
    listeners = {
        "pageerror": lambda fault: faults.append(fault),
        "dialog": lambda dialog: faults.append(dialog),
        "request": lambda own: own.url.startswith(app.address) or faults.append(own.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    (own := Screen(tab, app)).open()
    yield own
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults


def test_two_files_become_a_report_in_three_clicks(screen, inputs):
    screen.choose("Choose files", inputs / "records.csv", inputs / "layers.tif")
    screen.shows("of 50 records used")
    screen.click("Next")
    screen.click("Run")
    screen.shows("Reading the data")
    screen.page.reload()
    playwright.expect(screen.report).to_contain_text("Cold lover", **WAIT)

    screen.click("Take away")
    with screen.page.expect_download() as download:
        screen.page.get_by_text("Everything (zip)").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        assert archive.read("study.toml") == screen.study.source
        assert {"maps", "figures", "tables", "report.html"} <= {
            name.split("/")[0] for name in archive.namelist()
        }


def test_clicks_give_what_the_command_gives_and_runs_compare(screen, app, inputs, study, tmp_path):
    page, folder = screen.page, (app.folder / study).parent
    (state := folder / "results" / ".sympatry").mkdir(parents=True)
    screen.open(study, "run")
    screen.shows("estimated time")
    with FileLock(state / "lock"):  # holds the run at a known point
        screen.click("Run")
        screen.shows("Reading the data")
        screen.click("Cancel")
        screen.shows("You cancelled the run")
    screen.click("Go on")
    screen.report.wait_for()

    screen.open(study)
    screen.is_mapped()
    stray = table(folder / "results", "records").query("used").iloc[7]
    spot = page.evaluate("at => document.querySelector('.map').map.spotOf(at)", [stray.x, stray.y])
    page.locator(".stage").click(position=dict(zip("xy", spot, strict=True)))
    screen.click("Leave out this record")
    screen.shows("left out by hand")
    screen.click("Draw the study area")  # by keyboard, from the middle of the map
    for way, steps in (("Up", 3), ("Left", 4), ("Down", 6), ("Right", 6)):
        for _ in range(steps):
            page.keyboard.press(f"Shift+Arrow{way}")
        page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    screen.shows("outside the study area")
    screen.click("Next")
    page.get_by_label("How will its range change?").check()
    screen.choose("Choose future layers", inputs / "warm_2070.tif")
    screen.shows("warm_2070.tif")
    page.get_by_text("Settings", exact=True).click()
    page.get_by_label("Regularization").fill("2.5")
    page.keyboard.press("Enter")
    page.get_by_text("The study file").click()
    page.wait_for_function("() => document.querySelector('textarea')?.value.includes('2.5')")
    screen.click("Run")
    playwright.expect(screen.report).to_contain_text("2070", **WAIT)

    settings = screen.study.settings
    assert settings["records"]["leave_out"] == [stray.row]
    assert len(settings["layers"]["within"]) == 4
    assert settings["models"] == {"maxent": {"kind": "maxent", "regularization": 2.5}}
    by_command = sy.run(screen.study.path, tmp_path, jobs=1).folder
    for name in ("records", "metrics", "range_change"):
        pd.testing.assert_frame_equal(table(folder / "runs/run-2", name), table(by_command, name))

    screen.click("Compare")
    screen.shows("models.maxent.regularization")
    scores = (table(folder / f"runs/run-{n}", "metrics").query("metric == 'auc'") for n in (1, 2))
    screen.shows("maxent: AUC" + "".join(f"{own['value'].item():.3f}" for own in scores))
    playwright.expect(page.locator(".still image")).to_have_count(2, **WAIT)
    screen.click("Go back to the settings")
    screen.shows("What do you want to know?")
    assert screen.study.source == (folder / "runs/run-1/study.toml").read_bytes()


def test_swapped_coordinates_and_a_file_that_is_no_raster(screen, inputs, tmp_path):
    records = pd.read_csv(inputs / "records.csv").set_axis(["species", "lat", "lon"], axis=1)
    records.to_csv(tmp_path / "swapped.csv", index=False)
    (tmp_path / "notes.tif").write_text("Remember to export the soil map.")
    files = [*tmp_path.iterdir(), inputs / "layers.tif", inputs / "metres.csv"]
    screen.page.locator(".drop").evaluate(DROP, {own.name: [*own.read_bytes()] for own in files})
    screen.click("swapped.csv")
    screen.click("Next")
    screen.shows("notes.tif as a raster")
    screen.click("Remove notes.tif")
    screen.click("Exchange them")
    screen.is_ready()
    assert screen.study.settings["records"] == {"file": "data/swapped.csv", "x": "lat", "y": "lon"}
    screen.click("Undo")
    screen.shows("seem to be swapped")


def test_a_missing_crs_and_a_wrong_column(screen, inputs, tmp_path):
    records = pd.read_csv(inputs / "metres.csv").assign(seen=[0, 1] * 25)
    records.to_csv(tmp_path / "survey.csv", index=False)
    screen.choose("Choose files", tmp_path / "survey.csv", inputs / "layers.tif")
    screen.click("They are in the layers' system")
    screen.page.get_by_label("Presence or count").select_option("seen")
    screen.shows("Presence/absence")
    screen.page.get_by_label("Longitude or x").select_option("species")
    screen.shows("to settle", "footer")
    screen.page.get_by_label("Longitude or x").select_option("")
    screen.is_ready()
    screen.click("Next")
    playwright.expect(screen.page.get_by_label("Regression")).to_be_checked(**WAIT)
    assert screen.study.settings["models"] == {"glm": {"kind": "glm"}}


def test_records_come_from_gbif_and_layers_from_a_readable_folder(screen, inputs):
    screen.click("Fetch records from GBIF")
    for name, words in (("Nus nus", "Nus nus"), ("Aus bus", "cite a DOI")):
        screen.page.get_by_label("Scientific name").fill(name)
        screen.page.keyboard.press("Enter")
        screen.shows(words, ".gbif")
    screen.shows("Aus_bus.csv", ".files >> nth=0")
    screen.page.get_by_role("button", name="Find in the app").last.click()
    screen.click(inputs.name)
    screen.page.get_by_label("layers.tif").check()
    screen.click("Use these files")
    screen.click("Next")
    screen.shows("of 50 records used")
    screen.is_ready()


def test_every_method_can_be_reached_and_names_stay_text(screen, app, inputs, study):
    page, name = screen.page, "<img src=x onerror=alert(1)>"
    records = pd.read_csv(inputs / "records.csv").assign(
        species=[name, "Other"] * 25, **{name: "a"}
    )
    records.to_csv((app.folder / study).with_name("two.csv"), index=False)
    app.ask(
        "change", study=study, settings={"records": {"file": "two.csv"}, "report": {"title": name}}
    )
    screen.open(study)
    screen.shows(name, "table >> nth=0")
    screen.shows(name, "nav")
    assert not page.locator("img").count()
    screen.click("Next")
    page.get_by_label("Which other species").check()
    for method in ("Ensemble", "Spatial model", "Multi-level", "Network of"):
        page.get_by_label(method).check()
    screen.button("Choose species table").wait_for()
    screen.shows("Lower min_records")
    screen.click("Show its settings")
    page.get_by_label("Min records").fill("20")
    page.keyboard.press("Enter")
    screen.is_ready()
    kinds = {own["kind"] for own in screen.study.settings["models"].values()}
    assert kinds == {"maxent", "ensemble", "inla", "chain", "community"}

    source, folded = screen.study.source, page.locator("details:not([open])")
    for _ in range(3):  # every form, three folds deep
        folded.evaluate_all("folds => folds.forEach((fold) => (fold.open = true))")
        page.wait_for_function(
            "() => !document.querySelector('details[open] > summary:only-child')"
        )
    schema = app.ask("schema")["kinds"]["inla"]["properties"]
    assert all(page.locator(f'[id="models/inla/{key}"]').count() for key in ("family", "formula"))
    screen.shows(schema["family"]["description"][1:30])
    assert screen.study.source == source


def test_an_example_opens_and_broken_text_can_be_mended(screen):
    screen.click("MaxEnt Two simulated")
    screen.is_mapped()
    screen.click("Next")
    screen.page.locator("summary", has_text="The study file").evaluate(
        "n => n.parentNode.open = true"
    )
    screen.page.get_by_role("textbox", name="The study file").fill("[records\n")
    screen.click("Save the text")
    screen.shows("is not valid TOML")
    screen.click("Undo")
    screen.is_ready()


def test_a_second_source_has_its_own_questions_and_regions_are_added(screen, app, inputs, study):
    folder = (app.folder / study).parent
    survey = pd.read_csv(inputs / "metres.csv").assign(seen=[0, 1] * 25)
    survey.to_csv(folder / "atlas.csv", index=False)
    corners = [[[-20, 30], [30, 30], [30, 70], [-20, 70], [-20, 30]]]
    shape = {"type": "Polygon", "coordinates": corners}
    park = {"type": "Feature", "properties": {"NAME": "Park"}, "geometry": shape}
    (folder / "parks.geojson").write_text(json.dumps(park))
    screen.open(study, "files")
    screen.choose("add a second source", folder / "atlas.csv")
    screen.click("Next")
    screen.click("They are in the layers' system")
    screen.page.get_by_role("button", name="atlas", exact=True).click()
    screen.page.get_by_label("Presence or count").select_option("seen")
    screen.shows("Presence/absence")
    screen.click("Next")
    playwright.expect(screen.page.get_by_label("Spatial model")).to_be_checked(**WAIT)
    screen.page.get_by_label("How much of its range is protected?").check()
    screen.choose("Choose regions", folder / "parks.geojson")
    screen.page.get_by_label("Column of names").select_option("NAME")
    screen.is_ready()
    settings = screen.study.settings
    assert settings["regions"] == {"file": "data/parks.geojson", "name": "NAME"}
    assert settings["records"] == [
        {"label": "records", "file": str(inputs / "records.csv")},
        {"label": "atlas", "file": "data/atlas.csv", "crs": "EPSG:3035", "response": "seen"},
    ]
    screen.click("Run")
    screen.page.frame_locator("iframe").get_by_text("Park").first.wait_for(state="attached")
    (park,) = table(folder / "runs/run-1", "regions").to_dict("records")
    assert park["region"] == "Park" and park["share_of_range"] == pytest.approx(1)


def test_questions_about_a_long_table_and_a_source_without_a_label(screen, app, inputs, study):
    folder, world = (app.folder / study).parent, bog(12, 40)
    world.environment.to_csv(folder / "sites.csv")
    long = (1 * (world.abundance > 0)).stack().rename_axis(["site", "species"])
    long.rename("flag").to_csv(folder / "long.csv")
    screen.open(study, "questions")
    screen.page.get_by_label("Which other species").check()
    screen.choose("Choose species table", folder / "long.csv")
    screen.choose("Choose environment table", folder / "sites.csv")
    screen.click("'flag' is the response")
    screen.is_ready()
    assert screen.study.settings["predictor_species"]["response"] == "flag"

    sources = [{"file": inputs / "records.csv"}, {"file": inputs / "metres.csv", "name": []}]
    app.ask("change", study=study, settings={"records": None, "predictor_species": None})
    app.ask("change", study=study, settings={"records": sources})
    screen.page.reload()
    screen.click("Show its settings")
    screen.page.locator('[id="records/1/name"]').fill("Cold lover")
    screen.page.keyboard.press("Enter")
    screen.click("They are in the layers' system")
    screen.is_ready()
    assert [own.get("crs") for own in screen.study.settings["records"]] == [None, "EPSG:3035"]
