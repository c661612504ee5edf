"""Whole studies with many predictors, levels or occasions, and how near `check` estimates them."""

import shutil
import tempfile
from pathlib import Path

from common import SYMPATRY, measure_command, options, show
from studies import (
    ASSESSMENT,
    CHAIN,
    ENSEMBLE,
    FOREST,
    GLM,
    INLA,
    MAXENT,
    PREDICTOR_SPECIES,
    Case,
    write_study,
)

import sympatry as sy

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
AR1 = INLA | {"occasions": "ar1"}
KINDS = {"maxent": MAXENT, "glm": GLM, "inla": INLA, "ensemble": ENSEMBLE, "forest": FOREST}
CASES = {
    **{f"{name}-presences": Case(model) for name, model in KINDS.items()},
    **{f"{name}-surveys": Case(model, records=2000, surveys=True) for name, model in KINDS.items()},
    **{
        f"{name}-{count}-species": Case(KINDS[name], records=100, species=count)
        for name in ("maxent", "glm")
        for count in (6, 20)
    },
    **{f"maxent-{width}": Case(MAXENT, width) for width in (20, 60, 200)},
    "glm-200": Case(GLM, 200, 5000, surveys=True),
    "inla-200": Case(INLA, 200, 5000, surveys=True),
    **{f"chain-{width}": Case(CHAIN, width) for width in (8, 19, 40)},
    **{
        f"tuning-cv-{data}{width}": Case(MAXENT | {"tune": "cv"}, width, records, bool(data))
        for data, records in (("", 300), ("surveys-", 2000))
        for width in (10, 100)
    },
    **{f"tuning-{width}": Case(MAXENT | {"tune": True}, width) for width in (10, 100)},
    "ensemble-map": Case(ENSEMBLE, records=2000, surveys=True, side=1000),
    **{f"occasions-{n}": Case(AR1, records=200, surveys=True, occasions=n) for n in (3, 30)},
    "records-30000": Case(MAXENT, records=30_000, side=1000),
    "surveys-50000": Case(GLM, records=50_000, surveys=True, side=1000),
    "classes-200": Case(GLM, records=2000, surveys=True, classes=200),
    "scenarios-30": Case(MAXENT, scenarios=30),
    "network": Case({"kind": "community"}, records=100, species=6),
    "joint": Case({"kind": "joint"}, surveys=True, species=6),
    "occupancy": Case(INLA, surveys=True, visits=3),
    "sources": Case(INLA, surveys=True, casual=True),
    "assessment": Case(
        INLA, surveys=True, scenarios=1, sections=ASSESSMENT, each_scenario={"dispersal_km": 10}
    ),
    "predictor-species": Case(predictors=4, records=56, species=54, sections=PREDICTOR_SPECIES),
}
QUICK = ("maxent-20", "glm-surveys", "tuning-10")


def measure(study: Path, source: Path | None = None) -> dict[str, float]:
    shutil.rmtree(study.parent / "results", ignore_errors=True)
    version = {} if source is None else {"PYTHONPATH": str(source)}
    return measure_command([*SYMPATRY, "run", study, "--jobs", "1"], ONE_THREAD | version)


def estimated_and_used(study: Path) -> dict[str, float]:
    estimate, used = sy.Study.read(study).check().estimate, measure(study)
    row = {"CPU s": used["CPU s"], "estimated s": estimate.seconds(1)}
    return row | {"MB": used["peak MB"], "estimated MB": estimate.bytes_per_core / 2**20}


def row_of(name: str, study: Path, baseline: Path | None) -> dict[str, object]:
    row = {"study": name} | estimated_and_used(study)
    if baseline is not None:
        before = measure(study, baseline)
        row |= {"baseline CPU s": before["CPU s"], "baseline MB": before["peak MB"]}
    return row


if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--only", choices=CASES, nargs="+", metavar="STUDY")
    parser.add_argument("--baseline", type=Path, help="the src folder of a version to compare with")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = [
            row_of(name, write_study(Path(scratch, name), CASES[name]), arguments.baseline)
            for name in arguments.only or (QUICK if arguments.quick else CASES)
        ]
    show("Whole studies with one job, start-up and report included", rows)
