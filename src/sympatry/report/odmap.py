"""The ODMAP protocol (Zurell et al. 2020), filled in from a run.

An empty value is a field that only the authors can know. No field gives a record's place.
Names, extents, lists and settings are spelt as the ODMAP app imports them.
"""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from sympatry import __version__
from sympatry.core.geo import reproject
from sympatry.plot.frames import Frame, crs_of, widths_km
from sympatry.report import methods, run_summary
from sympatry.report.map_files import frame_of
from sympatry.report.phrasing import between, count, number, series, term
from sympatry.report.results import Results

Fields = dict[str, dict[str, str]]
OPEN, NOT_APPLICABLE = "", "Not applicable."
IN_WORKFLOW = "As under Model workflow."
DEPENDENCE = "Analysis and Correction of non-independence"
_MOST_NAMES = 40


def odmap(
    results: Results, workflow: str, given: Mapping[tuple[str, str], str] | None = None
) -> pd.DataFrame:
    """section, subsection, element, Value. `given` values, by subsection and element, prevail."""
    maps = results.tables.get("maps")
    frame = None if maps is None else frame_of(results.folder / maps["path"].iloc[0])
    sections = {
        "Overview": _overview(results, frame, workflow),
        "Data": _data(results, frame),
        "Model": _model(results),
        "Assessment": _assessment(results),
        "Prediction": _prediction(results),
    }
    known = given or {}
    rows = [
        (section, subsection, element, methods.cited(known.get((subsection, element), value)))
        for section, fields in sections.items()
        for subsection, elements in fields.items()
        for element, value in elements.items()
    ]
    return pd.DataFrame(rows, columns=["section", "subsection", "element", "Value"])


def _overview(results: Results, frame: Frame | None, workflow: str) -> Fields:
    run = results.run
    versions = {"sympatry": __version__, **run.get("versions", {})}
    return {
        "Authorship": {
            "Study title": results.title,
            **dict.fromkeys(("Author names", "Contact ", "Study link"), OPEN),
        },
        "Model objective": {
            "Model objective": "Forecast and transfer"
            if run.get("scenarios")
            else "Mapping and interpolation",
            "Target output": _unit(results),
        },
        "Focal Taxon": {"Focal Taxon": series(_taxa(results), _MOST_NAMES)},
        "Location": {"Location": "A simulated landscape." if run.get("simulated") else OPEN},
        "Scale of Analysis": {
            "Spatial extent": _degrees(results, frame),
            "Spatial resolution": _resolution(frame),
            "Temporal extent": _years(results),
            "Temporal resolution": OPEN,
            "Boundary": OPEN,
        },
        "Biodiversity data": {
            "Observation type": _source(results),
            "Response data type": methods.RESPONSES.get(
                run.get("response", ""), "presence/absence"
            ),
        },
        "Predictors": {"Predictor types": OPEN},
        "Hypotheses": {"Hypotheses": OPEN},
        "Assumptions": {"Model assumptions": _assumptions(results)},
        "Algorithms": {
            "Modelling techniques": "; ".join(run.get("models") or ()),
            "Model complexity": methods.tuning(results) or "As under Model settings; not tuned.",
            "Model averaging": "None.",
        },
        "Workflow": {"Model workflow": workflow},
        "Software": {
            "Software": ", ".join(f"{name} {version}" for name, version in versions.items()),
            "Code availability": OPEN,
            "Data availability": OPEN,
        },
    }


def _data(results: Results, frame: Frame | None) -> Fields:
    run = results.run
    predictors = results.distinct("importance", "predictor")
    predictors = [*dict.fromkeys(results.distinct("layers", "layer") + predictors)]
    crs = crs_of(run.get("crs"))
    system = (
        " ".join([crs.name, ":".join(crs.to_authority(min_confidence=100) or ())])
        if crs
        else "None"
    )
    scenarios = series(run.get("scenarios") or (), _MOST_NAMES)
    unknown = OPEN if scenarios else NOT_APPLICABLE
    aligned = "Layers were aligned on one grid; categories were never interpolated."
    presence_only = run.get("response") == "presence"
    background = f"Records were compared with {run_summary.background_points(results)}."
    return {
        "Biodiversity data": {
            "Taxon names": series(_taxa(results), _MOST_NAMES),
            "Taxonomic reference system": OPEN,
            "Ecological level": "species",
            "Data sources": _source(results),
            "Sampling design": _source(results),
            "Sample size": _sample_size(results),
            "Clipping": "To the cells with data in every layer." if frame else "None.",
            "Scaling": "Records took the values of their cells." if frame else "None.",
            "Cleaning": _cleaning(results),
            "Absence data": NOT_APPLICABLE if presence_only else _source(results),
            "Background data": background if presence_only else NOT_APPLICABLE,
            "Errors and biases": OPEN,
        },
        "Data partitioning": {
            "Training data": "The final models were fitted to all the usable records.",
            "Validation data": methods.validation(results) or IN_WORKFLOW,
            "Test data": "No independent test data were scored.",
        },
        "Predictor variables": {
            "Predictor variables": series(predictors, _MOST_NAMES),
            "Data sources": _source(results),
            "Spatial extent": _degrees(results, frame) if frame else OPEN,
            "Spatial resolution": _resolution(frame),
            "Coordinate reference system": system.strip(),
            "Temporal extent": OPEN,
            "Temporal resolution": OPEN,
            "Data processing": aligned if frame else "Predictors were taken from the table.",
            "Errors and biases": OPEN,
            "Dimension reduction": "None beyond what is under Multicollinearity.",
        },
        "Transfer data": {
            "Data sources": _source(results) if scenarios else NOT_APPLICABLE,
            "Spatial extent": _degrees(results, frame) if frame and scenarios else OPEN,
            "Spatial resolution": _resolution(frame) if scenarios else unknown,
            "Temporal extent": unknown,
            "Temporal resolution": unknown,
            "Models and scenarios": scenarios or NOT_APPLICABLE,
            "Data processing": f"{aligned} Those that a scenario lacks stay as at present."
            if scenarios
            else NOT_APPLICABLE,
            "Quantification of Novelty": _novelty(results),
        },
    }


def _model(results: Results) -> Fields:
    field = methods.spatial_field(results)
    blocked = (
        run_summary.validation(results) in ("blocks", "kmeans") and "metrics" in results.tables
    )
    clamping = {row["value"] for row in results.rows("settings", setting="clamp")}
    terms = run_summary.random_terms(results)
    nested = [name for name, parameters in terms.items() if "range" not in parameters]
    drifts = any({"range", "rho"} <= parameters for parameters in terms.values())
    has_effects = "effects" in results.tables
    return {
        "Variable pre-selection": {"Variable pre-selection": OPEN},
        "Multicollinearity": {
            "Multicollinearity": methods.screening(results)
            or "No predictor was dropped for collinearity."
        },
        "Model settings": {
            "Model settings (fitting)": _settings(results),
            "Model settings (extrapolation)": "MaxEnt's predictors were clamped to their training "
            "range." if "True" in clamping else "No clamping.",
        },
        "Model estimates": {
            "Coefficients": "In tables/effects.csv." if has_effects else "In the saved models.",
            "Parameter uncertainty": "95% intervals of the effects." if has_effects else "None.",
            "Variable importance": series(map(term, results.distinct("importance", "measure")))
            or "Not assessed.",
        },
        "Model selection - model averaging - ensembles": {
            "Model selection": methods.tuning(results) or "None.",
            "Model averaging": "None.",
            "Model ensembles": "None.",
        },
        DEPENDENCE: {
            "Spatial autocorrelation": (field or "Not modelled.")
            + " Validation held out whole areas." * blocked,
            "Temporal autocorrelation": "AR(1)." if drifts else "Not modelled.",
            "Nested data": f"Random terms: {series(sorted(nested))}." if nested else "None.",
        },
        "Threshold selection": {"Threshold selection": methods.thresholds(results) or "None."},
    }  # fmt: skip


def _assessment(results: Results) -> Fields:
    measured = results.distinct("metrics", "metric")
    training = [name for name in measured if not run_summary.is_held_out(name)]
    training += results.distinct("criteria", "criterion")
    return {
        "Performance statistics": {
            "Performance on training data": "; ".join(map(term, dict.fromkeys(training)))
            or "None.",
            "Performance on validation data": "; ".join(
                term(name) for name in measured if run_summary.is_held_out(name)
            )
            or ("None." if results.species else IN_WORKFLOW),
            "Performance on test data": "None.",
        },
        "Plausibility check": {
            "Response shapes": "Partial dependence curves, averaged over up to 25 presences."
            if "response_curves" in results.tables
            else "Not drawn.",
            "Expert judgement": OPEN,
        },
    }


def _prediction(results: Results) -> Fields:
    kinds, run = results.distinct("maps", "kind"), results.run
    models, scenarios = run_summary.model_names(results), run.get("scenarios") or ()
    unassessed = "Not assessed."
    return {
        "Prediction output": {
            "Prediction unit": _unit(results),
            "Post-processing": methods.thresholds(results) or "None.",
        },
        "Uncertainty quantification": {
            "Algorithmic uncertainty": f"Compared: {series(models)}."
            if len(models) > 1
            else unassessed,
            "Input data uncertainty": "The spread of scores over the folds."
            if "fold_metrics" in results.tables
            else unassessed,
            "Parameter uncertainty": "Maps of the standard deviation."
            if "sd" in kinds
            else unassessed,
            "Scenario uncertainty": f"Compared: {series(scenarios)}."
            if len(scenarios) > 1
            else unassessed,
            "Novel environments": _novelty(results),
        },
    }


def _taxa(results: Results) -> list[str]:
    return results.species or results.distinct("predictor_species", "species")


def _source(results: Results) -> str:
    return "Simulated." if results.run.get("simulated") else OPEN


def _unit(results: Results) -> str:
    if "detection" in results.tables:
        return (
            "Probability of occupancy"
            + ", where detection is modelled" * (results.quantity != "Occupancy")
            + "."
        )
    maxent = " or, for MaxEnt, suitability" * bool(results.rows("settings", setting="output"))
    return {
        "presence": "Relative habitat suitability.",
        "count": "Expected count.",
        "continuous": "Expected value of the response.",
    }.get(results.run.get("response", ""), f"Probability of presence{maxent}.")


def _assumptions(results: Results) -> str:
    assumed = [
        "species are at equilibrium with the predictors",
        "the relevant predictors are included",
    ]
    if background := run_summary.background(results):
        corrected = background.get("method") == "target-group" or background.get("bias")
        assumed.append(
            "the background shares the records' sampling bias"
            if corrected
            else "sampling is unbiased"
        )
    elif "detection" in results.tables:
        assumed += ["no site changes between the visits of an occasion", "no detection is false"]
    elif results.run.get("response") == "binary":
        assumed.append("absences are true absences")
    if results.run.get("scenarios"):
        assumed.append("responses stay the same under the scenarios")
    return f"That {series(assumed)}."


def _degrees(results: Results, frame: Frame | None) -> str:
    """The maps' extent or, without maps, the records', widened to whole degrees."""
    crs = crs_of(frame.wkt if frame else results.run.get("crs"))
    if crs is None or (frame is None and "records" not in results.tables):
        return _extent(*frame.bounds) if frame else OPEN
    if frame:
        west, south, east, north = frame.bounds
        x, y = np.meshgrid(np.linspace(west, east, 21), np.linspace(south, north, 21))
    else:
        x, y = results.tables["records"].query("used")[["x", "y"]].to_numpy(float).T
    places = np.column_stack(reproject(x.ravel(), y.ravel(), crs, crs.geodetic_crs))
    if not len(places := places[np.isfinite(places).all(axis=1)]):
        return OPEN
    step = 0.01 if frame else 1
    low, high = (
        np.floor(places.min(axis=0) / step) * step,
        np.ceil(places.max(axis=0) / step) * step,
    )
    return _extent(*low, *high)


def _extent(west: float, south: float, east: float, north: float) -> str:
    # The app trims the space, which keeps a spreadsheet from taking a minus sign for a formula.
    return f" {west:z.10g}, {east:z.10g}, {south:z.10g}, {north:z.10g} (xmin, xmax, ymin, ymax)"


def _resolution(frame: Frame | None) -> str:
    if frame is None:
        return OPEN
    size = widths_km(frame)[4] / frame.shape[1]
    return f"Cells {size:.3g} {frame.unit} wide at the middle of the map."


def _years(results: Results) -> str:
    years = results.run.get("years")
    return f"{math.floor(years[0])} to {math.floor(years[1])}" if years else OPEN


def _sample_size(results: Results) -> str:
    counts = run_summary.modelled_counts(results)
    if not len(counts):
        return "No record was usable." if "records" in results.tables else OPEN
    if len(counts) > _MOST_NAMES:
        found = counts["presences"]
        return f"{between(found)} presences a species; median {number(found.median())}."
    return "; ".join(
        f"{species}: {count(found, 'presence')}" + f" in {used:,} records" * (found < used)
        for species, _, used, found in counts.itertuples()
    )


def _cleaning(results: Results) -> str:
    if "records" not in results.tables:
        return IN_WORKFLOW
    reasons = run_summary.drop_reasons(run_summary.every_record(results))
    dropped = series(f"{why} ({n:,})" for why, n in reasons.items())
    return f"Rows dropped: {dropped}." if dropped else "No row was dropped."


def _novelty(results: Results) -> str:
    mapped = "novelty" in results.distinct("maps", "kind")
    return "Mapped by MESS [elith2010]; not masked." if mapped else "Not assessed."


def _settings(results: Results) -> str:
    """Each model's settings, with every value that the species took."""
    values: dict[str, dict[str, dict[str, None]]] = {}
    for row in results.rows("settings"):
        if row["setting"] != "predictors":
            values.setdefault(row["model"], {}).setdefault(row["setting"], {})[
                str(row["value"])
            ] = None
    for model, keys in (results.run.get("models") or {}).items():
        plain = {
            name: {str(v): None}
            for name, v in keys.items()
            if isinstance(v, int | float) or name == "kind"
        }
        values[model] = plain | values.get(model, {})

    def listed(keys: dict[str, dict[str, None]]) -> str:
        pairs = ", ".join(f"{name} ({series(taken, 6)})" for name, taken in keys.items())
        return pairs.replace(";", ",") or "no settings provided"

    return "; ".join(f"{model}: {listed(keys)}" for model, keys in values.items())
