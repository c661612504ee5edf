"""How whole studies grow with species, records and cells, and what a second core gives."""

import json
import shutil
import tempfile
from pathlib import Path

import tomli_w
from common import SYMPATRY, measure_command, options, show
from worlds import write_repeated

from sympatry import simulate

# species, records of each, copies of the landscape across and down, jobs
CASES = {
    "cores": [(species, 100, 1, 1, jobs) for species in (40, 100, 300) for jobs in (1, 2)],
    "species": [(10, 100, 1, 1, 2), (1000, 100, 1, 1, 2)],
    "records": [(10, 1000, 1, 1, 2), (10, 10_000, 1, 1, 2)],
    "cells": [(10, 100, 5, 4, 2), (10, 100, 20, 10, 2)],
}


def write_world(folder: Path, side: int):
    layers = simulate.landscape(side, side, cell_size=100, extra=2)
    layers.write(folder / "layers.tif")
    return layers


def run_case(
    folder: Path, layers, species: int, records: int, across: int, down: int, jobs: int
) -> dict:
    coarse = layers.on(layers.grid.scaled(5)) if species > 10 else layers
    virtual = [simulate.virtual_species(coarse, f"Species {n}", seed=n) for n in range(species)]
    simulate.presences(virtual, coarse, n=records).to_csv(folder / "records.csv", index=False)
    file = folder / "layers.tif"
    if across * down > 1:
        file = write_repeated(file, across, down, folder / "large.vrt")
    study = {
        "records": {"file": "records.csv", "crs": "EPSG:3035"},
        "layers": {"files": [file.name], "categorical": ["landcover"]},
    }
    (folder / "study.toml").write_text(tomli_w.dumps(study))
    command = [*SYMPATRY, "run", folder / "study.toml", "--jobs", jobs]
    cells = layers.grid.width * layers.grid.height * across * down / 1e6
    row = {"species": species, "records each": records, "million cells": cells, "jobs": jobs}
    row |= measure_command(command)
    del row["CPU s"]  # it leaves out the helper processes
    phases = json.loads((folder / "results" / "run.json").read_text())["timings"]
    row |= {f"{phase} s": phases.get(phase) for phase in ("fitting", "mapping", "joining")}
    row["unchanged, s"] = measure_command(command)["wall s"]
    row["disk MB"] = sum(path.stat().st_size for path in (folder / "results").rglob("*")) / 1e6
    shutil.rmtree(folder / "results")
    return row


if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--only", choices=CASES, nargs="+", default=list(CASES))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        world = write_world(Path(scratch), 200 if arguments.quick else 1000)
        for name in arguments.only:
            cases = [
                (max(case[0] // 25, 2), *case[1:]) if arguments.quick else case
                for case in CASES[name]
            ]
            show(
                f"Default MaxEnt studies: {name}",
                [run_case(Path(scratch), world, *case) for case in cases],
            )
