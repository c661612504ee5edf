"""What a run hands to the report: its folder, its tidy tables and its description."""

import copy
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import shapely
from markupsafe import Markup

from sympatry.core.errors import InputError, require_choice
from sympatry.core.files import PathLike, file_names
from sympatry.core.tables import NAME_COLUMNS, TABLES, TEXT_COLUMNS, as_declared
from sympatry.report import phrasing
from sympatry.report.predictor_names import PredictorNames

Row = dict[str, Any]  # of a table, whose columns each have their own type


class Results:
    """A run's tables by name. Any may be missing; a blank species means the whole study."""

    def __init__(
        self, folder: PathLike, tables: Mapping[str, pd.DataFrame], run: Mapping[str, Any]
    ) -> None:
        self.folder = Path(folder)
        self.tables = {
            name: _unchunked(_named(as_declared(name, own)))
            for name, own in tables.items()
            if len(own)
        }
        self.run = dict(run)
        modelled = [name for name, declared in TABLES.items() if declared.modelled]
        names = {name for table in modelled for name in self.distinct(table, "species")}
        self.species: list[str] = sorted(names - {""}, key=_alphabetical)
        # These are of the whole study, and stay so in one species' part.
        self.species_count = len(self.species)
        self.in_many = self.species_count > 1
        self.names = PredictorNames.of(self.rows("input_layers"), self.distinct("levels", "under"))
        self.outlines = [
            (str(r["name"]), shapely.from_wkt(r["wkt"])) for r in self.rows("outlines")
        ]
        # Models that keep the scores by a paper's protocol apart from their held-out ones.
        self.scored_apart = set(self.distinct("paper_gains", "model"))
        self.stems = file_names(self.species)
        self._latin = phrasing.are_latin(self.species)

    @classmethod
    def read(cls, folder: PathLike) -> "Results":
        """The results that a run left in a folder."""
        folder = Path(folder)
        if not (folder / "run.json").is_file():
            raise InputError(f"{folder} is not a results folder: it has no run.json.")
        tables = {path.stem: _read_csv(path) for path in sorted(folder.glob("tables/*.csv"))}
        return cls(folder, tables, json.loads((folder / "run.json").read_text(encoding="utf-8")))

    @property
    def title(self) -> str:
        """The study's own, or else one made of its species."""
        if len(self.species) > 2:
            return self.run.get("title") or f"Distributions of {len(self.species):,} species"
        return self.run.get("title") or phrasing.series(self.species) or "Results"

    @property
    def quantity(self) -> str:
        """What the maps and curves of suitability show, in a word that suits every model."""
        own = {self.quantity_of(model) for model in self.distinct("settings", "model")}
        return own.pop() if len(own) == 1 else self.quantity_of("")

    def quantity_of(self, model: str) -> str:
        if model in self.distinct("detection", "model"):
            return "Occupancy"
        amounts = {"count": "Expected count", "continuous": "Expected value"}
        return amounts.get(self.run.get("response", ""), "Suitability")

    @property
    def threshold(self) -> str:
        """The one that draws ranges."""
        return self.run.get("threshold", "maxsss")

    def entry_of(self, model: str) -> str:
        """The study's name for a model of the tables. One entry may give several models."""
        variants = self.run.get("variants") or {}
        return next((entry for entry, names in variants.items() if model in names), model)

    def taxon(self, species: str) -> Markup:
        """A species' name for the page, in italics if the study's names are scientific."""
        return phrasing.taxon(species, self._latin)

    def rows(self, table: str, **equal: object) -> list[Row]:
        """A table's rows as dicts, those with the given values only; none if it is missing."""
        if (found := self.tables.get(table)) is None:
            return []
        columns = {name: values.tolist() for name, values in found.items()}
        kept: Sequence[int] = range(len(found))
        for name, wanted in equal.items():
            kept = [i for i in kept if columns[name][i] == wanted]
        return [{name: values[i] for name, values in columns.items()} for i in kept]

    def distinct(self, table: str, column: str) -> list[Any]:
        """The values in a column, in order of appearance; none if it is missing."""
        found = self.tables.get(table, {})
        return found[column].dropna().unique().tolist() if column in found else []

    def of(self, species: str | None = None) -> "Results":
        """One species' rows of every table that has a species column."""
        if species is None and len(self.species) == 1:
            return self
        require_choice("species", species, self.species)
        return next(self.each([str(species)]))

    def each(self, species: Sequence[str]) -> Iterator["Results"]:
        """`of` for many species, in one pass over the tables."""
        places = {
            name: table.groupby("species", observed=True, sort=False).indices
            for name, table in self.tables.items()
            if "species" in table
        }
        for one in species:
            part = copy.copy(self)
            part.species, part.stems = [one], {one: self.stems[one]}
            part.tables = {n: self.tables[n].take(at[one]) for n, at in places.items() if one in at}
            yield part


def _alphabetical(name: str) -> tuple[str, str]:
    """Numbers count by their size, so that "Bat 2" comes before "Bat 10"."""
    folded = unicodedata.normalize("NFKD", name).casefold()
    return re.sub(r"\d+", lambda number: number[0].zfill(12), folded), name


def _named(table: pd.DataFrame) -> pd.DataFrame:
    """Names as text and never NaN, so that no grouping loses a row."""
    loose = [
        name
        for name in NAME_COLUMNS
        if name in table and (table[name].hasnans or not pd.api.types.is_string_dtype(table[name]))
    ]
    return table.assign(**{n: table[n].astype("string").fillna("").astype(str) for n in loose})


def _unchunked(table: pd.DataFrame) -> pd.DataFrame:
    """Stacked tables keep their text in pieces, which every `take` would have to join again."""
    text = {name: kind for name, kind in table.dtypes.items() if isinstance(kind, pd.StringDtype)}
    return table.astype(dict.fromkeys(text, object)).astype(text)


def _read_csv(path: Path) -> pd.DataFrame:
    text = dict.fromkeys(TEXT_COLUMNS, str)
    table = pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""])
    # Undo the apostrophe that keeps a spreadsheet from running a name.
    return table.replace(r"^'(?=[=+\-@\t\r])", "", regex=True)
