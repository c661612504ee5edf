"""The labels that a file gives to its classes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from math import inf
from pathlib import Path
from xml.etree import ElementTree

import rasterio.shutil
from rasterio.io import DatasetReader, MemoryFile

from sympatry.data.formats.fills import Tags, numbers_in, valid_ranges

Labels = dict[int, str]
_CODE_USAGE, _NAME_USAGE, _TEXT = "5", "2", "2"  # in GDAL's attribute tables


def flag_labels(tags: Tags) -> Labels:
    """CF's `flag_values` and `flag_meanings`. Flags outside the valid range are fills."""
    codes, said = numbers_in(tags, "flag_values"), tags.get("flag_meanings", "")
    splits = [said] if isinstance(said, list) else [str(said).split(mark) for mark in (",", None)]
    words = next((own for own in splits if len(own) == len(codes)), [])
    low, high = next(iter(valid_ranges(tags, 1, 0)), (-inf, inf))
    pairs = zip(codes, words, strict=False)
    return _labels((c, word.replace("_", " ")) for c, word in pairs if low <= c <= high)


def gdal_labels(dataset: DatasetReader) -> list[Labels]:
    """Each band's category names or attribute table, which rasterio shows only in a VRT."""
    dataset = getattr(dataset, "src_dataset", dataset)
    if (table := Path(f"{dataset.name}.vat.dbf")).is_file():
        from pyogrio.raw import read

        about, _, _, columns = read(table)
        texts = [column for column in columns if column.dtype == object]
        return [_from_table(about["fields"], columns, texts)] * dataset.count
    if dataset.driver == "GTiff" and len(dataset.files) == 1:  # a TIFF has no place for them
        return [{}] * dataset.count
    with MemoryFile(ext="vrt") as copy:
        rasterio.shutil.copy(dataset, copy.name, driver="VRT")
        bands = ElementTree.fromstring(copy.read().decode(errors="replace"))
    return [_from_band(band) for band in bands.findall("VRTRasterBand")]


def _from_band(band: ElementTree.Element) -> Labels:
    fields = band.findall("*/FieldDefn")
    rows = [[cell.text for cell in row] for row in band.findall("*/Row")]
    columns = list(zip(*rows, strict=True)) or [()] * len(fields)
    # The column that is marked as the name comes before other text.
    order = sorted(range(len(fields)), key=lambda n: fields[n].findtext("Usage") != _NAME_USAGE)
    texts = [columns[n] for n in order if fields[n].findtext("Type") == _TEXT]
    headings = [
        "value" if f.findtext("Usage") == _CODE_USAGE else f.findtext("Name") for f in fields
    ]
    names = enumerate(name.text for name in band.findall("CategoryNames/Category"))
    return _labels(names) or _from_table(headings, columns, texts)


def _from_table(
    headings: Iterable[object], columns: Sequence[Sequence], texts: Sequence[Sequence]
) -> Labels:
    named: Mapping[str, Sequence] = dict(zip(map(str, headings), columns, strict=True))
    codes = [column for name, column in named.items() if re.fullmatch("(?i)value|id", name)]
    found = (_labels(zip((codes or [range(len(t))])[0], t, strict=True)) for t in texts)
    return next(filter(None, found), {})


def _labels(pairs: Iterable[tuple[float | str, str | None]]) -> Labels:
    """Labels that are all numbers name nothing."""
    labels = {int(float(code)): text.strip() for code, text in pairs if text and text.strip()}
    return labels if any(re.search(r"[^\d.-]", text) for text in labels.values()) else {}
