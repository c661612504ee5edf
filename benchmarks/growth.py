"""Every kind of study at a usual size, and at ten times that along each axis in turn.

Python fits, validates and maps. The command also explains the fit and writes the report. The app
checks the study, draws its data, runs it and sends the results as a zip file.
"""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
from common import SYMPATRY, measure_command, options, show
from sklearn.ensemble import RandomForestClassifier
from studies import CRS, Case, write_study
from wide_studies import CASES, ONE_THREAD, estimated_and_used

import sympatry as sy

AXES = ("records", "predictors", "classes", "species", "scenarios", "occasions", "side")
TENFOLD = dict.fromkeys(AXES, 10) | {"side": 10**0.5}
# By feature: its usual study, and its model in Python.
FEATURES = {
    "maxent": ("maxent-presences", sy.SDM(sy.MaxEnt())),
    "glm": ("glm-surveys", sy.SDM(sy.GLM(curves=True))),
    "inla": ("inla-surveys", sy.SDM(sy.INLA())),
    "space-time": ("occasions-3", None),
    "ensemble": ("ensemble-presences", sy.Ensemble()),
    "forest": ("forest-surveys", sy.SDM(RandomForestClassifier())),
    "chain": ("chain-8", None),
    "network": ("network", sy.Community()),
    "joint": ("joint", sy.Joint()),
    "occupancy": ("occupancy", sy.SDM(sy.INLA())),
    "sources": ("sources", None),
    "assessment": ("assessment", None),
    "predictor-species": ("predictor-species", None),
}


def grown(feature: str, axis: str) -> Case | None:
    """The feature's usual study with one axis tenfold, or None if it has no such axis."""
    case = CASES[FEATURES[feature][0]]
    if case.model:
        case = replace(case, scenarios=1)
        lacks = axis == "occasions" and not case.surveys
    else:
        lacks = axis not in ("usual", "records", "predictors", "species")
    if lacks or axis == "usual":
        return None if lacks else case
    return replace(case, **{axis: round(getattr(case, axis) * TENFOLD[axis])})


def through_command(feature: str, study: Path) -> dict[str, float]:
    return estimated_and_used(study)


def through_python(feature: str, study: Path) -> dict[str, float]:
    if FEATURES[feature][1] is None:
        return {}
    program = f"import growth; growth.as_a_user({feature!r}, {str(study)!r})"
    program = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); {program}"
    used = measure_command([sys.executable, "-c", program], ONE_THREAD)
    return {"Python CPU s": used["CPU s"], "Python MB": used["peak MB"]}


def as_a_user(feature: str, study: str) -> None:
    folder, model = Path(study).parent, FEATURES[feature][1]
    source = sy.Study.read(study).settings["records"]
    columns = {key: source[key] for key in ("response", "site") if key in source}
    records = sy.Records.read(folder / "records.csv", crs=CRS, **columns)
    layers = sy.Layers.open(folder / "layers.tif", categorical=["landcover"])
    survey = sy.Survey.of(records, layers)
    futures = [layers.updated(sy.Layers.open(file)) for file in folder.glob("future*.tif")]
    sy.cross_validate(model, survey)
    for species in [None] if feature in ("network", "joint") else records.species:
        model.fit(survey, species=species)
        for scenario in (layers, *futures):
            model.predict_map(scenario)


def through_app(feature: str, study: Path) -> dict[str, float]:
    """The server's own CPU time. The run is a process apart, and costs what the command's does."""
    command = [*SYMPATRY, "app", str(study.parent), "--no-browser"]
    server = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
    opener, address = build_opener(ProxyHandler({})), server.stdout.readline().strip()

    def ask(action: str, **details: object) -> dict:
        body = json.dumps({"study": study.name} | details).encode()
        with opener.open(f"{address}api/{action}", body) as reply:
            return json.load(reply)

    try:
        ask("check")
        if "layers" in sy.Study.read(study).settings:
            ask("map", aspect=1.8)
        ready = sum(server.cpu_times()[:2])
        ask("run")
        while (status := ask("status"))["task"]["status"] == "running":
            time.sleep(1)
        with opener.open(f"{address}archive/{status['runs'][0]['path']}") as reply:
            reply.read()
        return {"app: to check, CPU s": ready, "to send": sum(server.cpu_times()[:2]) - ready}
    finally:
        server.terminate()
        server.wait()


INTERFACES = {"command": through_command, "python": through_python, "app": through_app}

if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--only", choices=FEATURES, nargs="+", metavar="FEATURE")
    parser.add_argument("--axes", choices=("usual", *AXES), nargs="+", default=("usual", *AXES))
    parser.add_argument("--through", choices=INTERFACES, nargs="+", default=INTERFACES)
    asked = parser.parse_args()
    for feature in asked.only or (["maxent"] if asked.quick else FEATURES):
        rows = []
        for axis in asked.axes[: 2 if asked.quick else None]:
            if case := grown(feature, axis):
                with tempfile.TemporaryDirectory() as scratch:
                    study = write_study(Path(scratch, feature), case)
                    rows.append({"tenfold": "cells" if axis == "side" else axis})
                    for interface in asked.through:
                        rows[-1] |= INTERFACES[interface](feature, study)
        show(feature, rows)
