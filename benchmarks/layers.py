"""Reading and writing rasters beside plain rasterio, and the memory that huge grids take."""

import sys
import tempfile
import zlib
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import rasterio
import tifffile
from common import cpu_seconds, measure_command, options, show
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

from sympatry.core.geo import as_crs
from sympatry.data.geotiff import MapWriter
from sympatry.data.layers.layers import Layers
from sympatry.data.rasters.grid import Grid

SAMPLE = """
import sys
from sympatry.data.layers import Layers
layers = Layers.open(sys.argv[1], crs=4326)
layers.sample(*[range(30)] * 2)
assert layers.sample(*layers.random_points(10_000, seed=1)).notna().all(axis=None)
"""
PROJECT = """
import sys
from sympatry.data.geotiff import MapWriter
from sympatry.data.layers import Layers
layers = Layers.open(sys.argv[1], crs=4326)
with MapWriter(sys.argv[1] + ".tif", layers.grid) as writer:
    for window in layers.windows():
        writer.write(window, layers.read(window).sum(axis=0))
"""


def huge_layers(folder: Path, shape: tuple[int, int], tiled: bool, count: int) -> Path:
    """Links to one deflated file, a third of it land, made by repeating a few blocks."""
    height, width = shape
    size = 256 * 256 if tiled else width
    land = np.round(np.random.default_rng(1).normal(0, 0.1, size).cumsum(), 1).astype("float32")
    blocks = [land, *[np.full(size, np.nan, "float32")] * 2]
    if not tiled:
        blocks = [np.where(np.arange(width) // 2000 % 3 == n, land, np.nan) for n in range(3)]
    number = -(-height // 256) * -(-width // 256) if tiled else height
    folder.mkdir()
    tifffile.imwrite(
        folder / "bio1.tif",
        islice(cycle([zlib.compress(block.tobytes()) for block in blocks]), number),
        shape=shape,
        dtype="float32",
        compression="zlib",
        extratags=[(33550, "d", 3, (1 / 120, 1 / 120, 0)), (33922, "d", 6, (0, 0, 0, -180, 90, 0))],
        **({"tile": (256, 256)} if tiled else {"rowsperstrip": 1}),
    )
    for link in range(2, count + 1):
        (folder / f"bio{link}.tif").hardlink_to(folder / "bio1.tif")
    return folder


def beside_rasterio(folder: Path, side: int) -> list[dict[str, object]]:
    grid = Grid.from_bounds((4e6, 3e6, 4e6 + 100 * side, 3e6 + 100 * side), 100, 3035)
    values = np.random.default_rng(1).normal(size=grid.shape).cumsum(axis=1).astype("float32")
    profile = {"crs": "EPSG:3035", "transform": grid.transform, "dtype": "float32", "tiled": True}
    paths = [folder / f"map{number}.tif" for number in range(8)]

    def write_ours(path: Path) -> None:
        with MapWriter(path, grid, [path.stem]) as writer:
            writer.write(None, values)

    def write_plainly() -> None:
        packing = {"compress": "deflate", "zlevel": 1}
        with rasterio.open(paths[0], "w", "GTiff", side, side, 1, **profile, **packing) as file:
            file.write(values, 1)

    def read_ours(target: Grid) -> None:
        layers = Layers.open(paths, grid=target)
        for window in layers.windows():
            layers.read(window)

    def read_plainly(target: Grid, method: str) -> None:
        to = {"crs": target.crs.to_wkt(), "transform": target.transform}
        to |= {"width": target.width, "height": target.height}
        for path in paths:
            with rasterio.open(path) as file:
                warp = partial(WarpedVRT, file, **to, resampling=Resampling[method])
                source = file if target == grid else warp()
                for window in target.windows():
                    source.read(window=window)

    times = {
        "write 1 map": (cpu_seconds(partial(write_ours, paths[1])), cpu_seconds(write_plainly))
    }
    for path in paths:
        write_ours(path)
    degrees = Grid.from_bounds(grid.bounds_in(as_crs(4326)), 0.0012, 4326)
    for name, target, method in (
        ("same grid", grid, "nearest"),
        ("coarser", grid.scaled(2.5), "average"),
        ("finer", grid.scaled(0.8), "bilinear"),
        ("other CRS", degrees, "bilinear"),
    ):
        works = partial(read_ours, target), partial(read_plainly, target, method)
        times[f"read 8 maps, {name}"] = tuple(cpu_seconds(work, 1) for work in works)
    return [{"work": name, "sympatry s": a, "rasterio s": b} for name, (a, b) in times.items()]


def main() -> None:
    quick = options(__doc__).parse_args().quick
    side, shrink = (1000, 8) if quick else (2000, 1)
    with tempfile.TemporaryDirectory() as scratch:
        rows = []  # these come first, since a child starts with the peak memory of its parent
        for work, script, shape, count in (
            ("30 records and 10,000 background points", SAMPLE, (21_600, 43_200), 19),
            ("read all and write their sum", PROJECT, (20_000, 20_000), 4),
        ):
            height, width = (cells // shrink for cells in shape)
            for layout in ("strips", "tiles"):
                folder = Path(scratch, f"{layout}{count}")
                huge_layers(folder, (height, width), layout == "tiles", count)
                cost = measure_command([sys.executable, "-c", script, folder])
                rows.append(
                    {"work": work, "layers": f"{count} of {width} x {height}, {layout}", **cost}
                )
        show("Huge grids, whole process", rows)
        show(f"CPU time on {side} x {side} cells", beside_rasterio(Path(scratch), side))


if __name__ == "__main__":
    main()
