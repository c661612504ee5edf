"""Circular focal means beside terra, and the cost of sampling many radii at points.

Set RSCRIPT to an Rscript that has terra, if the one on the path does not.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import cpu_seconds, options, show
from scipy.ndimage import gaussian_filter

from sympatry.data.derived import Distance, Focal, Patch
from sympatry.data.layers.layers import Layers
from sympatry.data.rasters.grid import Grid

CELL_KM = 0.1
RADII = (2, 25, 100)
TERRA_BUDGET = 2e9  # cells x window: above this terra is timed on a strip of rows, and scaled
TERRA = """
suppressMessages(library(terra)); terraOptions(progress = 0)
a <- commandArgs(TRUE); radius <- as.integer(a[3])
x <- rast(a[1]); values(x) <- values(x)
steps <- -radius:radius
w <- ifelse(outer(steps^2, steps^2, "+") <= radius^2, 1, NA)
best <- Inf
for (i in seq_len(as.integer(a[4]))) {
  used <- system.time(y <- focal(x, w, "mean", na.rm = TRUE, na.policy = "omit"))
  best <- min(best, used[["user.self"]] + used[["sys.self"]])
}
writeRaster(y, a[2], overwrite = TRUE)
cat(best)
"""


def landscape(side: int, count: int, crs: int = 27700) -> Layers:
    rng = np.random.default_rng(1)
    values = gaussian_filter(rng.normal(size=(side, side)), 6) * 20
    values[rng.random(values.shape) < 0.02] = np.nan
    cell = 1000 * CELL_KM if crs == 27700 else CELL_KM / 111.195
    south = 0 if crs == 27700 else 50
    grid = Grid.from_bounds((0, south, side * cell, south + side * cell), cell, crs)
    arrays = {f"map{number}": np.roll(values, 99 * number) for number in range(count)}
    return Layers.from_arrays(arrays, grid)


def terra(layers: Layers, radius: int, budget: float) -> dict[str, object]:
    """terra's CPU time for the whole grid, with the values already in memory, as ours are."""
    rscript = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
    side = layers.grid.height
    rows = min(max(int(budget / side / (2 * radius + 1) ** 2), radius + 1), side)
    strip = layers.on(layers.grid.subgrid(layers.grid.windows((rows, side))[0]))
    strip = Layers.from_arrays({"map0": strip.read()[0]}, strip.grid)
    with tempfile.TemporaryDirectory() as folder:
        script, given, made = (Path(folder, name) for name in ("focal.R", "in.tif", "out.tif"))
        script.write_text(TERRA)
        strip.write(given)
        command = [str(rscript), script, given, made, str(radius), "3" if rows == side else "1"]
        run = rscript and subprocess.run(command, capture_output=True, text=True)
        if not run or run.returncode:
            print("terra did not run, so it is left out.", run and run.stderr, file=sys.stderr)
            return {}
        theirs = Layers.open(made, crs=strip.grid.crs).read()
        gap = np.abs(theirs - strip.focal("map0", radius * CELL_KM).read())
    return {
        "terra s": float(run.stdout) * side / rows,
        "terra timed on": "all rows" if rows == side else f"{rows} rows, scaled",
        "largest difference": float(np.nanmax(gap)),
    }


def main() -> None:
    quick = options(__doc__).parse_args().quick
    side, points = (400, 1000) if quick else (2000, 12_000)
    layers = landscape(side, 1)
    rows = []
    for radius in RADII:
        ours = cpu_seconds(layers.focal("map0", radius * CELL_KM).read)
        theirs = terra(layers, radius, TERRA_BUDGET / (10 if quick else 1))
        faster = {"times faster": theirs["terra s"] / ours} if theirs else {}
        rows.append({"radius, cells": radius, "sympatry s": ours, **theirs, **faster})
    show(f"Circular means on {side} x {side} cells, 2% without data", rows)

    wood = Layers.from_arrays({"wood": layers.read()[0] > 1}, layers.grid)
    jobs = {
        f"{statistic}, radius 25": layers.focal("map0", 25 * CELL_KM, statistic)
        for statistic in ("sd", "max", "gaussian")
    }
    jobs["mean, radius 25, longitude/latitude"] = landscape(side, 1, 4326).focal("map0", 2.5)
    times = {name: cpu_seconds(job.read, 2) for name, job in jobs.items()}
    for spec in (Distance("wood"), Patch("wood")):
        times[spec.name] = cpu_seconds(lambda spec=spec: wood.derive([spec]).read(), 2)
    many = landscape(side, 12)
    x, y = many.random_points(points, seed=1)
    radii = (0, 1, 2, 5, 10, 25, 50, 100)
    scales = many.derive(Focal(name, cells * CELL_KM) for name in many.names for cells in radii)
    times[f"{points} points x 12 maps x 8 radii"] = cpu_seconds(partial(scales.sample, x, y), 2)
    show("Other predictors", [{"work": name, "CPU s": time} for name, time in times.items()])


if __name__ == "__main__":
    main()
