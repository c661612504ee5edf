"""Darwin Core Archives: the occurrences, with the terms of their events or taxa."""

import posixpath
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sympatry.core.errors import InputError
from sympatry.data.formats import parsing
from sympatry.data.formats.archives import Member
from sympatry.data.formats.delimited import Delimited
from sympatry.data.formats.source import Source

_MAX_META_BYTES = 2**22
_KEY = ""  # among the terms, the column that joins an extension to the core


@dataclass
class _Part:
    """The core or an extension. Each term has a column, a default, or both."""

    files: list[Delimited]
    terms: dict[str, tuple[int | None, str]]

    def read(self, terms: list[str]) -> dict[str, pa.ChunkedArray]:
        """The columns of those of the terms that this part has."""
        wanted = {term: self.terms[term] for term in terms if term in self.terms}
        positions = sorted({index for index, _ in wanted.values() if index is not None} or {0})
        pieces = zip(*(file.read(positions) for file in self.files), strict=True)
        read: dict[int | None, pa.ChunkedArray]
        read = dict(zip(positions, map(_end_to_end, pieces), strict=True))
        nothing = np.zeros(len(read[positions[0]]), np.int8)
        read[None] = pa.chunked_array([pa.DictionaryArray.from_arrays(nothing, [""])])
        return {term: _filled(read[index], default) for term, (index, default) in wanted.items()}


def from_darwin_core(meta: Member, members: dict[str, Member]) -> Source:
    """The table that `meta.xml` describes. Only files of the archive itself are ever read."""
    try:
        content = meta.start(_MAX_META_BYTES)
        if b"<!ENTITY" in content:
            raise ValueError("it defines entities")
        root = ElementTree.fromstring(content)
        core = root.findall("{*}core")[0]
        tables = [core, *root.findall("{*}extension")]
        found = next((t for t in tables if t.get("rowType", "").endswith("/Occurrence")), None)
        if found is None:
            raise InputError("This Darwin Core Archive has no table of occurrences.")
        own = _part(found, meta, members)
        parent = None if found is core else _part(core, meta, members)
    except InputError:
        raise
    except (ElementTree.ParseError, ValueError, LookupError, TypeError) as fault:
        raise InputError(f"The archive's {meta.name} cannot be understood: {fault}.") from None
    header = [term for term in own.terms | (parent.terms if parent else {}) if term != _KEY]

    def read(wanted: list[int]) -> list[pa.ChunkedArray]:
        terms = [header[i] for i in wanted]
        columns = own.read([*terms, _KEY] if parent else terms)
        if parent is not None:
            shared = parent.read([*terms, _KEY])
            keys = parsing.as_strings(shared.pop(_KEY)).combine_chunks()
            rows = pc.index_in(parsing.as_strings(columns[_KEY]), keys)
            for term, values in shared.items():
                inherited = parsing.as_strings(values).take(rows).fill_null("")
                columns[term] = _filled(columns.get(term, inherited), inherited)
        return [columns[term] for term in terms]

    return Source(header, read)


def _part(element: ElementTree.Element, meta: Member, members: dict[str, Member]) -> _Part:
    terms = {}
    for field in element.findall("{*}field"):
        index, term = field.get("index"), field.attrib["term"]
        name = term.rstrip("/").rsplit("/", 1)[-1]
        # Other vocabularies reuse Darwin Core's names: dwciri: holds links, in place of text.
        if "/dwc/iri/" in term:
            name = f"dwciri:{name}"
        if name not in terms or "/dwc/terms/" in term:
            terms[name] = (None if index is None else int(index), field.get("default", ""))
    keys = (own for own in element if own.tag.lower().rpartition("}")[2] in ("id", "coreid"))
    terms[_KEY] = next((int(own.attrib["index"]) for own in keys), None), ""
    indices = [index for index, _ in terms.values() if index is not None]
    separator = element.get("fieldsTerminatedBy", ",").replace("\\t", "\t")
    quote = element.get("fieldsEnclosedBy", "" if separator == "\t" else '"') or None
    encoding = element.get("encoding", "utf_8")
    if len(separator) != 1 or len(quote or " ") != 1 or min(indices, default=0) < 0:
        raise ValueError("a separator, quote or index is not valid")
    files = []
    for location in element.findall("{*}files/{*}location"):
        name = posixpath.normpath(
            posixpath.join(posixpath.dirname(meta.name), (location.text or "").strip())
        )
        if name not in members:
            raise InputError(
                f"The archive's {meta.name} names {location.text!r}, which is not one of its "
                "files. Nothing outside an archive is read or fetched."
            )
        skip = int(element.get("ignoreHeaderLines", 0))
        files.append(
            Delimited.described(members[name], encoding, separator, quote, skip, max(indices) + 1)
        )
    if not files:
        raise ValueError("it names no file")
    return _Part(files, terms)


def _end_to_end(pieces: tuple[pa.ChunkedArray, ...]) -> pa.ChunkedArray:
    if len(pieces) == 1:
        return pieces[0]
    return pa.chunked_array(
        [chunk for piece in pieces for chunk in parsing.as_strings(piece).chunks]
    )


def _filled(column: pa.ChunkedArray, default: "str | pa.ChunkedArray") -> pa.ChunkedArray:
    """A column with a default in its empty cells."""
    if not len(default):
        return column
    text = parsing.as_strings(column)
    return pc.if_else(pc.equal(text, ""), default, text)
