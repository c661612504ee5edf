"""What models share whose map is a function of one table of predictors."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sympatry.core.errors import require_choice
from sympatry.core.map_kinds import MapName
from sympatry.core.tables import Tables
from sympatry.data.places import Mask, Places, Predictor, name_of
from sympatry.data.screening import Screening
from sympatry.data.survey import Sample, Survey
from sympatry.evaluate.metrics import Values
from sympatry.evaluate.novelty import Novelty
from sympatry.maps.projection import Maps
from sympatry.models.base import Model

NOVELTY_KINDS = ("novelty", "dissimilar")


class TabularModel(Model):
    """Chooses among the survey's predictors, screens them, and knows where it extrapolates."""

    predictors: Sequence[str] | None
    screening: Screening | None
    predictors_: list[Predictor]
    dropped_: dict[str, str]
    novelty_: Novelty

    def check(self, survey: Survey, species: Sequence[str]) -> Sequence[str]:
        for name in self.predictors or ():
            require_choice("predictor", name, [name_of(key) for key in survey.predictors])
        return species

    def sample(self, survey: Survey, species: str) -> Sample:
        candidates = {name_of(key): [key] for key in self._candidates(survey)}
        return replace(survey.sample(species), candidates=candidates)

    def _auxiliary(self) -> list[str]:
        """Columns that are read but are no predictors, such as offsets."""
        return []

    def _candidates(self, survey: Survey) -> list[Predictor]:
        wanted = None if self.predictors is None else {*self.predictors, *survey.protected}
        aside = self._auxiliary()
        return [
            key
            for key in survey.predictors
            if name_of(key) not in aside and (wanted is None or name_of(key) in wanted)
        ]

    def _screen(
        self,
        candidates: Sequence[Predictor],
        table: pd.DataFrame,
        keep: Collection[str],
        at: Places,
    ) -> pd.DataFrame:
        """Settle the predictors, and give the table without those that were dropped.

        Models whose table is of the same places, as an ensemble's members' is, share the work.
        """
        names, screening = [*map(name_of, candidates)], self.screening or Screening()
        if (key := (screening, frozenset(keep), *names)) not in at.memo:
            offered = table[names]
            dropped = screening.redundant(offered, keep)
            # A layer of one class tells the fit nothing, but any other class of it is still novel.
            judged = [n for n in names if n not in dropped or offered[n].dtype == "category"]
            at.memo[key] = dropped, Novelty(offered[judged])
        self.dropped_, self.novelty_ = at.memo[key]
        self.predictors_ = [key for key in candidates if name_of(key) not in self.dropped_]
        return table.drop(columns=list(self.dropped_))

    def _novelty_maps(self, places: Places, complete: Mask, table: pd.DataFrame) -> Maps:
        unused = [name for name in self.novelty_.classes if name not in table and places.has(name)]
        table = table.assign(**{name: own[complete] for name, own in places.values(unused).items()})
        maps = [spread(values, complete) for values in self.novelty_.similarity(table)]
        kinds = "novelty", MapName.of("dissimilar", codes=self.novelty_.predictors)
        return {
            (species, kind): values
            for species in self.species_
            for kind, values in zip(kinds, maps, strict=True)
        }

    def _choices(self, settings: dict[str, str]) -> Tables:
        """The tables of what was set and of what was screened out."""
        settings = settings | {"predictors": ", ".join(self.novelty_.predictors)}
        return {
            "screening": pd.DataFrame(self.dropped_.items(), columns=["predictor", "reason"]),
            "settings": pd.DataFrame(settings.items(), columns=["setting", "value"]),
        }


def spread(values: ArrayLike, complete: Mask) -> Values:
    """Values of the complete places, with NaN at the rest."""
    given = np.asarray(values)
    if len(given) == len(complete):
        return given
    everywhere = np.full(len(complete), np.nan, dtype=np.result_type(given.dtype, np.float32))
    everywhere[complete] = given
    return everywhere
