"""What a map's file says about itself, in the places where GDAL, and so QGIS, looks for it."""

import html
import io
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
from pyproj import CRS
from rasterio.io import MemoryFile

from sympatry.core.geo import Floats, same_crs
from sympatry.data.geotiff.cog import Tags
from sympatry.data.rasters.grid import Grid
from sympatry.data.rasters.legends import Legend

METADATA, NODATA, PHOTOMETRIC, PALETTE = 42112, 42113, 262, 320
_CRS_TAGS = {34735: "H", 34736: "d", 34737: "s"}
_MOST_NAMED_CODES = 2**16


def placing(grid: Grid) -> Tags:
    scale, corner = (grid.cell_width, grid.cell_height, 0), (0, 0, 0, grid.west, grid.north, 0)
    return {33550: ("d", scale), 33922: ("d", corner), **_crs_tags(grid.crs)[0]}


def palette(colours: Mapping[int, str]) -> Tags:
    """From colours such as "#227744", by class."""
    levels = np.zeros((256, 3), int)
    for code, colour in colours.items():
        levels[code] = list(bytes.fromhex(colour[1:7]))
    return {PHOTOMETRIC: ("H", [3]), PALETTE: ("H", (257 * levels.T).ravel().tolist())}


def described(names: Sequence[str], legends: Sequence[Legend], year: float | None) -> str:
    items = [] if year is None else [f'<Item name="YEAR">{year:g}</Item>\n']
    for band, (name, legend) in enumerate(zip(names, legends, strict=True)):
        items += [
            _item("DESCRIPTION", band, name, "description"),
            _item("UNITTYPE", band, legend.units, "unittype"),
            _item("long_name", band, legend.title),
            _item("flag_values", band, " ".join(map(str, legend.classes))),
            _item(
                "flag_meanings",
                band,
                " ".join("_".join(c.split()) for c in legend.classes.values()),
            ),
        ]
    return "".join(items)


def statistics(tiles: Floats, cells: int) -> str:
    """From each tile's count, sum, sum of squares, least and greatest, as (tiles, bands, 5)."""
    items = []
    for band, own in enumerate(tiles.swapaxes(0, 1)):
        count, total, squares = own[:, :3].sum(axis=0)
        found = {"VALID_PERCENT": 100 * count / cells}
        if count:
            spread = max(squares / count - (total / count) ** 2, 0) ** 0.5
            found |= {"MINIMUM": own[:, 3].min(), "MAXIMUM": own[:, 4].max()}
            found |= {"MEAN": total / count, "STDDEV": spread}
        items += [_item(f"STATISTICS_{key}", band, f"{value:.14g}") for key, value in found.items()]
    return "".join(items)


def side_file(crs: CRS | None, legends: Sequence[Legend]) -> bytes:
    """What a TIFF has no place for: the names of classes, and the rarest reference systems."""
    text = "" if crs is None or _crs_tags(crs)[1] else f"<SRS>{_escaped(crs.to_wkt())}</SRS>"
    for band, classes in enumerate((legend.classes for legend in legends), 1):
        if classes and min(classes) >= 0 and max(classes) < _MOST_NAMED_CODES:
            labels = (_escaped(classes.get(code, "")) for code in range(max(classes) + 1))
            names = "".join(f"<Category>{label}</Category>" for label in labels)
            text += f'<PAMRasterBand band="{band}"><CategoryNames>{names}</CategoryNames>'
            text += "</PAMRasterBand>"
    return f"<PAMDataset>{text}</PAMDataset>\n".encode() if text else b""


def _item(name: str, band: int, text: str, role: str = "") -> str:
    where = f'name="{name}" sample="{band}"' + f' role="{role}"' * bool(role)
    return (
        f"<Item {where}>{_escaped(_escaped(text))}</Item>\n" if text else ""
    )  # GDAL unescapes twice


@lru_cache(maxsize=16)
def _crs_tags(crs: CRS | None) -> tuple[Tags, bool]:
    """The tags of a one-cell file that GDAL writes, and whether they give the same CRS back."""
    from tifffile import TiffFile

    cell, tries = Grid.from_bounds((0, 0, 2, 2), 2).transform, []
    for flavour in ("STANDARD", "ESRI_PE"):
        with MemoryFile() as file:
            options = {"crs": crs and crs.srs, "transform": cell, "geotiff_keys_flavor": flavour}
            file.open("GTiff", 1, 1, 1, dtype="uint8", **options).close()
            data = file.read()
        with TiffFile(io.BytesIO(data)) as tiff, MemoryFile(data) as alone, alone.open() as dataset:
            tags: Tags = {
                tag.code: (
                    kind,
                    tag.value.encode() if kind == "s" else np.ravel(tag.value).tolist(),
                )
                for tag in tiff.pages.first.tags.values()
                if (kind := _CRS_TAGS.get(tag.code))
            }
            if crs is None or (dataset.crs and same_crs(CRS(dataset.crs), crs)):
                return tags, True
        tries.append(tags)
    return tries[0] or tries[1], False


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)
