"""Tables whose columns already have types: data frames, Parquet and vector files."""

import json
import warnings
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from sympatry.core.errors import InputError, require_choice
from sympatry.data.formats import layout
from sympatry.data.formats.archives import Member
from sympatry.data.formats.references import admit_vector
from sympatry.data.formats.source import Source, which_sheet
from sympatry.data.formats.vectors import pyogrio_for

GEOPACKAGE, SHAPEFILE, PARQUET = b"SQLite format 3\0", b"\0\0\x27\x0a", b"PAR1"


def from_frame(frame: pd.DataFrame) -> Source:
    """A DataFrame or GeoDataFrame. Named levels of its index count as columns."""
    levels = [
        i for i, name in enumerate(frame.index.names) if name is not None and name not in frame
    ]
    named = [(frame.index.names[i], frame.index.get_level_values(i)) for i in levels]
    named += frame.items()
    header = [str(name[-1] if isinstance(name, tuple) else name) for name, _ in named]
    shapes = [
        name for name, (_, v) in zip(header, named, strict=True) if v.dtype.name == "geometry"
    ]
    geometry = getattr(frame, "active_geometry_name", None) or next(iter(shapes), None)
    return Source(
        header,
        lambda wanted: [_from_pandas(named[i][1]) for i in wanted],
        crs=frame[geometry].array.crs if geometry else None,
        geometry=geometry,
        categorical=frozenset(str(name) for name, v in named if v.dtype.name == "category"),
        has_row_names=bool(levels),
    )


def _from_pandas(values: pd.Series | pd.Index) -> pa.ChunkedArray:
    if values.dtype.name == "geometry":
        return pa.chunked_array([pa.array(shapely.to_wkb(values.to_numpy()), pa.binary())])
    try:
        return _plain(pa.array(values.array.copy(), from_pandas=True))
    except (pa.ArrowException, OverflowError):  # numbers mixed with words, or objects of any kind
        text = [None if pd.isna(value) is True else str(value) for value in values.astype(object)]
        return pa.chunked_array([pa.array(text, pa.string())])


def _plain(column: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers, bytes or strings: the three kinds of cell that the rest of the reader knows."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        raise pa.ArrowTypeError(f"it has a column of type {kind}")
    if pa.types.is_list(kind) and pa.types.is_string(kind.value_type):
        column = pc.binary_join(column, ";")
    elif pa.types.is_nested(kind):
        column = pa.array([None if v is None else str(v) for v in column.to_pylist()], pa.string())
    elif pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        column = column.cast(pa.binary())
    elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        column = column.cast(pa.string())
    if pa.types.is_string(column.type):
        column = column.fill_null("")
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def from_parquet(parts: list[Member]) -> Source:
    """A Parquet or GeoParquet file, or the parts of one."""
    from pyarrow import parquet

    def about(part: Member) -> parquet.FileMetaData:
        with part.open() as stream:
            return parquet.read_metadata(stream)

    def blocks(wanted: list[int]) -> Iterator[list[pa.Array]]:
        names = [header[i] for i in wanted]
        for part in parts:
            with part.open() as stream:
                file = parquet.ParquetFile(stream)
                for batch in file.iter_batches(columns=names, use_threads=False):
                    batch.validate(full=True)
                    yield [_plain(batch[name]).combine_chunks() for name in names]

    descriptions = [about(part) for part in parts]
    layout.require_rows(sum(description.num_rows for description in descriptions), parts[0].name)
    header = descriptions[0].schema.to_arrow_schema().names
    geo = json.loads((descriptions[0].metadata or {}).get(b"geo", "{}"))
    geometry = geo.get("primary_column")
    crs = geo["columns"][geometry].get("crs") if geometry else None
    return Source(
        header,
        lambda wanted: layout.gathered(blocks(wanted), len(wanted), parts[0].name),
        crs=crs,
        geometry=geometry,
    )


def from_geojson(text: str, name: str) -> Source:
    """GeoJSON features, or a JSON list of records. It is read here so that no link is followed."""
    try:
        content = json.loads(text)
        if isinstance(content, list) or "results" in content:
            return from_frame(
                _objects(content if isinstance(content, list) else content["results"])
            )
        features = content.get("features", [content])
        frame = _objects([feature["properties"] or {} for feature in features])
        shapes = [json.dumps(feature["geometry"]) for feature in features]
        crs = (content.get("crs") or {}).get("properties", {}).get("name")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as fault:
        raise InputError(
            f"{name} is not GeoJSON with features, or it is damaged ({fault})."
        ) from None
    frame["geometry"] = shapely.to_wkb(shapely.from_geojson(shapes, on_invalid="ignore"))
    return replace(from_frame(frame), crs=crs, geometry="geometry")


def _objects(records: list[dict[str, object]]) -> pd.DataFrame:
    return pd.DataFrame(records, index=range(len(records)), dtype=object)


def from_vectors(file: Member, layer: str | None) -> Source:
    """A GeoPackage or a shapefile. Only these two, known by their first bytes, ever reach GDAL."""
    if file.path:
        admit_vector(file.path)
    # Inside a zip, GDAL could only read a database from its start again and again.
    place = file.address if file.path or file.suffix == ".shp" else file.start(-1)
    warnings.filterwarnings("ignore", "File /vsimem.*non conformant file extension")
    with pyogrio_for(file.name) as pyogrio:
        layers = dict(pyogrio.list_layers(place).tolist())
        points = [name for name, kind in layers.items() if kind and "Point" in kind]
        choices = points or [name for name, kind in layers.items() if kind] or list(layers)
        if layer is None and len(choices) != 1:
            raise which_sheet(file.name, "are all layers", choices)
        require_choice(f"layer of {file.name},", layer or choices[0], layers)
        about, table = pyogrio.read_arrow(place, layer=layer or choices[0])
    geometry = (about["geometry_name"] or "wkb_geometry") if about["geometry_type"] else None
    columns = [getattr(c.combine_chunks(), "storage", c) for c in table.columns]
    return Source(
        table.column_names,
        lambda wanted: [_plain(columns[i]) for i in wanted],
        crs=None if "Undefined" in (about["crs"] or "") else about["crs"],
        geometry=geometry,
    )
