"""`[predictor_species]`: the common species that tell where the rare ones are."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import pandas as pd
from pydantic import Field

from sympatry.analysis import predictor_species
from sympatry.analysis.predictor_species.analysis import Inputs
from sympatry.analysis.predictor_species.guides import Limits
from sympatry.analysis.predictor_species.inputs import NewSites
from sympatry.analysis.predictor_species.joint import joint_splits
from sympatry.analysis.predictor_species.survey_lists import rank_sites
from sympatry.core.errors import refusals_in
from sympatry.core.notes import Code
from sympatry.core.tables import Tables
from sympatry.data.community import read_community
from sympatry.study.analyses import Analysis, FitTask, Task
from sympatry.study.config.section import Section, Several, arguments, keys_of
from sympatry.study.context import Context
from sympatry.study.reader import Reader

NAME = "predictor_species"


class Survey(Section):
    """Which species should a field team record?"""

    targets: Several[str] | None = Field(
        None, description="The species to find. By default the co-responsive ones, or the rarest."
    )
    k: int = Field(5, description="The most species to record.")
    costs: dict[str, float] | None = Field(None, description="What each costs to record, if not 1.")
    budget: float | None = Field(None, description="The most that the whole list may cost.")


class WithSpeciesTable(Section):
    response: str | None = Field(None, description="A long table's column of abundances.")
    presence_only: bool = Field(False, description="Every row of a long table is a presence.")

    def community(self, path: Path, gaps: bool = False) -> Path | pd.DataFrame:
        if not (self.response or self.presence_only):
            return path
        return read_community(
            path, gaps=gaps, response=self.response, presence_only=self.presence_only
        )


class NewSiteFiles(WithSpeciesTable):
    """Sites to rank for each target."""

    environment: str = Field(description="A table of the conditions at the new sites.")
    observed: str | None = Field(
        None, description="A table of the species looked for there, with gaps where they were not."
    )


@keys_of(predictor_species.Settings)
class Settings(Analysis, WithSpeciesTable):
    """The common species that tell where the rare ones are."""

    abundance: str = Field(description="A table of the species at each site, wide or long.")
    environment: str = Field(description="A table of the conditions at each site.")
    traits: str | None = Field(None, description="A table with a row for each species.")
    places: str | None = Field(
        None, description="A table of the sites' coordinates, unless the conditions hold them."
    )
    survey: Survey = Field(
        Survey.model_validate({}), description="The list of species to record in the field."
    )
    new_sites: NewSiteFiles | None = Field(None, description="Sites to rank for each target.")
    seed: int | None = None
    train_fractions: Several[float] = list(predictor_species.Settings.train_fractions)

    def tasks(self, reader: Reader, context: Context) -> Mapping[str, Task]:
        def file(typed: str | None) -> Path | None:
            return None if typed is None else reader.file(typed)

        with refusals_in(f"In [{NAME}]"):
            seed = context.seed if self.seed is None else self.seed
            chosen = arguments(self, predictor_species.Settings, seed=seed)
            settings = predictor_species.Settings(**chosen)
            inputs = Inputs.read(
                self.community(reader.file(self.abundance)),
                file(self.environment),
                file(self.traits),
                settings,
                file(self.places),
            )
            census, asked, new = inputs.census, self.survey, None
            # Whatever is wrong with the questions is found now, and not after the analysis.
            Limits.of(census, asked.k, asked.costs, asked.budget)
            if asked.targets is not None:
                census.target_numbers(asked.targets)
            if sites := self.new_sites:
                with refusals_in("", "new_sites"):
                    observed = file(sites.observed)
                    seen = observed and sites.community(observed, gaps=True)
                    new = census.new_sites(reader.file(sites.environment), seen)
        return {NAME: _Run(inputs, asked, new)}

    def seconds(self, tasks: Mapping[str, Task | FitTask]) -> float:
        """Measured on 54 species at 56 sites, with 4 conditions, and at ten times each."""
        inputs = cast(_Run, tasks[NAME]).inputs
        sites, settings = inputs.census.arrays(), inputs.settings
        each = 0.002 * settings.splits + 0.13 * joint_splits(sites, settings)
        (places, species), conditions = sites.abundance.shape, sites.table.shape[1]
        size = (places / 56) ** 0.4 * (species / 54) ** 1.2 * (conditions / 4) ** 0.75
        return len(settings.train_fractions) * each * size


@dataclass(frozen=True, eq=False)
class _Run:
    inputs: Inputs
    survey: Survey
    new_sites: NewSites | None

    def __call__(self, context: Context, folder: Path) -> Tables:
        result = self.inputs.analyse(context.threads)
        result.save(folder / "models" / f"{NAME}.sympatry")
        plan = result.survey_list(**self.survey.model_dump(), jobs=context.threads)
        tables = result.tables() | {
            f"{NAME}_survey": plan.table,
            f"{NAME}_targets": plan.by_target.assign(predicted_by=plan.model),
            f"{NAME}_survey_notes": pd.DataFrame({"text": plan.notes}),
        }
        notes = tables[f"{NAME}_notes"]
        notes["code"] = pd.Series([Code.SITES_LEFT_OUT.value] * self.inputs.site_notes, dtype=str)
        if self.new_sites:
            targets = result.census.target_numbers(plan.targets)
            ranks = rank_sites(
                result.census, targets, self.new_sites, result.settings, context.threads
            )
            tables[f"{NAME}_sites"] = ranks.assign(predicted_by=ranks.attrs["model"])
        return tables
