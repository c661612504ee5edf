"""Opening whatever holds a table. A file is known by its content, not by its name."""

import re
from pathlib import Path, PurePosixPath

from sympatry.core.confinement import require_readable
from sympatry.core.errors import InputError, listing, require_choice, suggestion
from sympatry.data.formats import archives, frames
from sympatry.data.formats.archives import Member
from sympatry.data.formats.darwin_core import from_darwin_core
from sympatry.data.formats.delimited import open_delimited
from sympatry.data.formats.source import Source, Suits, which_sheet
from sympatry.data.formats.text import decoded

_ZIP = (b"PK\3\4", b"PK\5\6")
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_OF_WORKBOOKS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".tab", ".xlsx", ".xls", ".ods", ".parquet"}
_TABLE_SUFFIXES |= {".shp", ".gpkg", ".geojson", ".json", ".gz"}
_COMPANIONS = re.compile(
    r"(?i)citations?|headings|readme.*|rights|licen[cs]e.*|metadata|multimedia|verbatim|terms.*"
)


def open_path(path: Path, sheet: str | None, suits: Suits) -> Source:
    """The table in a file, an archive or an unpacked archive's folder."""
    require_readable(path)
    if path.is_dir():
        return _from_members(path.name, archives.in_folder(path), sheet, suits)
    if not path.is_file():
        beside = [p.name for p in path.parent.iterdir()] if path.parent.is_dir() else []
        hint = suggestion(path.name, beside)
        raise InputError(
            f"There is no file {path}. {hint if hint.startswith('Did') else ''}".strip()
        )
    if path.name == "meta.xml":
        return open_path(path.parent, sheet, suits)
    return _from_file(archives.on_disk(path), sheet, suits)


def _from_members(name: str, members: dict[str, Member], sheet: str | None, suits: Suits) -> Source:
    if sheet in members:
        return _from_file(members[sheet], None, suits)
    if described := [m for path, m in members.items() if PurePosixPath(path).name == "meta.xml"]:
        return from_darwin_core(described[0], members)
    parts = [
        m for m in members.values() if m.suffix in ("", ".parquet") and m.start(4) == frames.PARQUET
    ]
    if parts:
        return frames.from_parquet(parts)
    tables = [
        member
        for path, member in members.items()
        if member.suffix in _TABLE_SUFFIXES and not _COMPANIONS.fullmatch(PurePosixPath(path).stem)
    ]
    if not tables:
        raise InputError(f"{name} holds no table. Its files are {listing(members) or 'none'}.")
    if len(tables) > 1:
        names = [table.name for table in tables]
        if sheet is not None:
            require_choice(f"file in {name},", sheet, names)
        raise which_sheet(name, "are all tables", names)
    return _from_file(tables[0], sheet, suits)


def _from_file(file: Member, sheet: str | None, suits: Suits) -> Source:
    start = file.start(512)
    if start.startswith((*_ZIP, _OLD_EXCEL)):
        parts = archives.in_zip(file) if start.startswith(_ZIP) else {}
        if start.startswith(_OLD_EXCEL) or _OF_WORKBOOKS & parts.keys():
            from sympatry.data.formats.workbooks import from_workbook

            return from_workbook(file, parts, sheet, suits)
        if file.path is None:
            raise InputError(f"{file.name} is an archive inside another. Unpack the outer one.")
        return _from_members(file.name, parts, sheet, suits)
    if start.startswith(frames.PARQUET):
        return frames.from_parquet([file])
    if start.startswith((frames.GEOPACKAGE, frames.SHAPEFILE)):
        return frames.from_vectors(file, sheet)
    if file.suffix in (".dbf", ".shx", ".prj"):
        raise InputError(f"{file.name} is one part of a shapefile. Give the .shp file instead.")
    if re.match(rb"(?:\xef\xbb\xbf)?\s*(?:\[\s*)?\{", start):
        return frames.from_geojson(decoded(file.start(-1)), file.name)
    return open_delimited(file)
