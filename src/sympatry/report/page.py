"""Put the sections together into report.html, with every figure beside it."""

import importlib
import math
import pkgutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, cast

from markupsafe import Markup

import sympatry.report.sections
from sympatry import __version__
from sympatry.core.files import PARTIAL_SUFFIX, write_csv
from sympatry.plot.frames import Frame
from sympatry.report import phrasing, viewer
from sympatry.report.illustration import MOST_ILLUSTRATED, Detail, detail_of
from sympatry.report.methods import methods_text
from sympatry.report.odmap import odmap
from sympatry.report.results import Results
from sympatry.report.section import Section, block, templates

MOST_ACCOUNT_BYTES = 20_000_000
MAP_SIDES = (320, 1200)
_MAP_PIXELS = 30_000_000
_FIRST_AFTER_ACCOUNTS = 10

Mapper = Callable[..., Iterable[object]]


class _Account(NamedTuple):
    """A species' part of the page: its `html`, or a `link` to a page of its own."""

    name: str
    anchor: str
    frames: list[Frame]
    html: Markup | None
    link: str = ""


class _Part(NamedTuple):
    """The sections of one title. A `late` one follows the accounts."""

    late: bool
    blocks: list[Markup]


@dataclass(frozen=True)
class _Draft:
    """The folder that holds the report until it is complete."""

    folder: Path
    map_side: int

    def sections(self, results: Results, writer: str, subfolder: str = "") -> Iterator[Section]:
        for module in _modules():
            wanted = not module.TABLES or any(name in results.tables for name in module.TABLES)
            if wanted and hasattr(module, writer):
                section = self.section(module.TITLE, _order(module), results, subfolder)
                getattr(module, writer)(section, results)
                yield section

    def section(self, title: str, order: float, results: Results, subfolder: str = "") -> Section:
        detail = detail_of(results, results.species[0] if subfolder else None)
        folder = self.folder / "figures" / subfolder
        return Section(title, order, results, folder, self.map_side, detail)


def write_report(results: Results, map: Mapper = map) -> list[Path]:
    """Write report.html, figures/ and tables/odmap.csv, all or nothing, and return every file.

    `map(function, items)` may be a process pool's: each species is one item.
    """
    results.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", results.folder) as temporary:
        draft = _Draft(Path(temporary), _map_side(len(results.tables.get("maps", ()))))
        _write_page(draft, results, map)
        files = sorted(path for path in draft.folder.rglob("*") if path.is_file())
        written = [results.folder / path.relative_to(draft.folder) for path in files]
        for folder in {path.parent for path in written}:
            folder.mkdir(parents=True, exist_ok=True)
        for path, final in zip(files, written, strict=True):
            path.replace(final)
    return written


def _map_side(maps: int) -> int:
    least, most = MAP_SIDES
    return min(max(math.isqrt(_MAP_PIXELS // max(maps, 1)), least), most)


@cache
def _modules() -> list[ModuleType]:
    package = sympatry.report.sections
    names = [found.name for found in pkgutil.iter_modules(package.__path__)]
    modules = [importlib.import_module(f"{package.__name__}.{n}") for n in names if n[0] != "_"]
    return sorted(modules, key=_order)


def _order(module: ModuleType) -> float:
    return getattr(module, "ORDER", 50)


def _write_page(draft: _Draft, results: Results, map: Mapper) -> None:
    sections = list(draft.sections(results, "write"))
    accounts: list[_Account] = []
    if len(results.species) == 1:
        name = results.species[0]
        own = draft.sections(results.of(name), "write_species", results.stems[name])
        sections = sorted([*own, *sections], key=lambda section: section.order)
    elif results.species:
        frames = list(map(partial(_write_account, draft), results.each(results.species)))
        accounts = list(_placed_accounts(draft, results, cast(list[list[Frame]], frames)))
    sections.append(_methods_section(draft, results, sections))
    parts: dict[str, _Part] = {}
    for section in sections:
        if section.blocks:
            late = section.order >= _FIRST_AFTER_ACCOUNTS
            parts.setdefault(section.title, _Part(late, [])).blocks.extend(section.blocks)
    findings = [finding for section in sections for finding in section.findings]
    own_frames = [frame for section in sections for frame in section.frames]
    _render(
        draft.folder / "report.html", results, accounts, own_frames, findings=findings, parts=parts
    )


def _account_path(draft: _Draft, stem: str) -> Path:
    return draft.folder / "figures" / stem / "account.html"


def _write_account(draft: _Draft, results: Results) -> list[Frame]:
    """Leave a species' part of the page on disk, so that no process ever holds them all.

    Give the frames of its maps, whose coasts a page holds once for all its accounts.
    """
    (species,) = results.species
    sections = list(draft.sections(results, "write_species", results.stems[species]))
    template = templates().get_template("account.html")
    account = template.render(
        name=results.taxon(species),
        anchor=phrasing.anchor(species),
        findings=[finding for section in sections for finding in section.findings],
        sections=[section for section in sections if section.blocks],
        brief_above=MOST_ILLUSTRATED * (detail_of(results, species) == Detail.BRIEF),
    )
    path = _account_path(draft, results.stems[species])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(account.encode())
    return [frame for section in sections for frame in section.frames]


def _placed_accounts(
    draft: _Draft, results: Results, frames: list[list[Frame]]
) -> Iterator[_Account]:
    """Accounts go into the page while there is room. The rest become pages of their own."""
    room = MOST_ACCOUNT_BYTES
    for species, own_frames in zip(results.species, frames, strict=True):
        path = _account_path(draft, results.stems[species])
        account = path.read_bytes()
        room -= len(account)
        entry = _Account(species, phrasing.anchor(species), own_frames, Markup(account.decode()))
        if room >= 0:
            path.unlink()
            yield entry
        else:
            _render(path, results, [entry], [], home="../../report.html")
            yield entry._replace(html=None, link=path.relative_to(draft.folder).as_posix())


def _methods_section(draft: _Draft, results: Results, sections: list[Section]) -> Section:
    section = draft.section("Methods", 90, results)
    text, references = methods_text(
        results,
        [sentence for other in sections for sentence in other.methods],
        [sentence for other in sections for sentence in other.later_methods],
    )
    section.text(text)
    section.heading("References")
    section.items(references)
    protocol = odmap(results, text, {k: v for other in sections for k, v in other.protocol.items()})
    write_csv(protocol, draft.folder / "tables" / "odmap.csv")
    section.heading("ODMAP protocol")
    left_open = protocol["Value"] == ""
    section.text(
        "The standard record of a species distribution model, filled in from this run and also "
        f"saved as tables/odmap.csv. Only the authors can answer the {left_open.sum()} open fields."
    )
    for name, rows in protocol.groupby("section", sort=False):
        with section.folded(name):
            section.blocks.append(block("protocol", rows.to_dict("records")))
    return section


def _render(
    path: Path,
    results: Results,
    accounts: list[_Account],
    frames: list[Frame],
    **content: object,
) -> None:
    frames = frames + [frame for own in accounts if own.html for frame in own.frames]
    title, template = results.title, templates().get_template("page.html")
    page = template.render(
        {"findings": [], "parts": {}, "home": None, **content},
        title=title,
        accounts=accounts,
        frames={viewer.frame_key(own): viewer.frame_data(own) for own in dict.fromkeys(frames)},
        colours=viewer.COLOURS,
        heading=results.taxon(title) if title in results.species else title,
        run=results.run,
        version=__version__,
    )
    path.write_bytes(page.encode())
