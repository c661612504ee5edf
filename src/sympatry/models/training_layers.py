"""How a model's layers were read, so that new ones can be checked and read alike."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import pandas as pd

from sympatry.core.storage import added, storable
from sympatry.core.storage.declarations import State
from sympatry.data.layers.layers import Layers
from sympatry.data.places import Environment
from sympatry.data.rasters.alignment import overlap
from sympatry.data.rasters.grid import Grid
from sympatry.data.rasters.layer_names import match, require_one_each
from sympatry.data.rasters.legends import Legend
from sympatry.data.survey import Survey
from sympatry.data.units import check_profile, layer_profile, unit_profile

Profile = dict[str, list[float]]  # each predictor's quantiles


@storable("models.TrainingLayers", upgrades=[added(grid=None)])
@dataclass(frozen=True)
class TrainingLayers:
    """What a fitted model remembers of its layers.

    Attributes
    ----------
    dated, time
        Whether any layer changed with time, and the time that stood for the present.
    at_records, over_area
        The predictors' quantiles, by which layers in other units are recognised.
    grid
        Layers that lie wholly off it show another region, where no spatial field holds.
    """

    categorical: list[str] = field(default_factory=list)
    legends: dict[str, Legend] = field(default_factory=dict)
    lookback_months: int | None = None
    dated: bool = False
    time: float | None = None
    at_records: Profile = field(default_factory=dict)
    over_area: Profile = field(default_factory=dict)
    grid: Grid | None = None

    @classmethod
    def of(cls, survey: Survey) -> Self:
        layers = survey.environment.layers
        sets = [own for own in (layers, *survey.environment.sources.values()) if own is not None]
        return cls(
            sorted({name for own in sets for name in own.categorical}),
            {name: own.legend(name) for own in sets[::-1] for name in own.raw_names},
            None if layers is None else layers.lookback_months,
            layers is not None and bool(layers.times),
            survey.environment.time,
        )

    def profiled(self, survey: Survey, species: str, used: Sequence[str]) -> Self:
        """With what only the values tell, which a refit has no use for.

        Some `used` layers may be none of the survey's predictors, as a chain's levels' may be.
        """
        raw = [key for key in survey.predictors if isinstance(key, str)]
        table = survey.sample(species).points.table(raw)[1]
        classes, at_records = table.select_dtypes("category"), unit_profile(table)
        coded = [
            str(name)
            for name, column in classes.items()
            if pd.api.types.is_numeric_dtype(column.cat.categories)
        ]
        main, months = survey.environment.layers, self.lookback_months
        over_area: Profile = {}
        for layers in filter(None, [*survey.environment.sources.values(), main]):
            if names := [
                name for name in layers.raw_names if match(name, used or list(at_records))
            ]:
                over_area |= _over_area(survey, layers, names)
                months = months or layers.lookback_months
        return replace(
            self,
            lookback_months=months,
            categorical=sorted({*self.categorical, *classes}),
            legends=dict.fromkeys(coded, Legend()) | self.legends,
            at_records=over_area | at_records,
            over_area=over_area,
            grid=None if main is None else main.grid,
        )

    def matched(
        self, environment: Environment, used: Sequence[str], confirm: Collection[str]
    ) -> Environment:
        """New layers, read as those of the fit were, once the `used` ones pass each check."""
        if (given := environment.layers) is None:
            return environment
        used = used or list(self.at_records)
        require_one_each(used, given.names)
        theirs = [name for source in environment.sources.values() for name in source.names]
        own = {
            n: at for n, at in self.at_records.items() if match(n, used) and not match(n, theirs)
        }
        known = [name for name in given.names if match(name, used) or match(name, self.legends)]
        given, *others = (
            each.coded_like(self.legends, self.categorical)
            for each in (given.only(known or given.names), *environment.sources.values())
        )
        check_profile([own, self.over_area], given, confirm, self.legends)
        time = environment.time
        if time is None and self.time is not None and given.times and given.covers([self.time])[0]:
            time = self.time
        sources = dict(zip(environment.sources, others, strict=True))
        if self.grid is not None and overlap(self.grid, given.grid) is None:
            environment = replace(environment, elsewhere=True, keep_field=False)
        return replace(environment, layers=given, sources=sources, time=time)


def gathered(state: State) -> State:
    """The upgrade of a version 1 model, which knew no labels and mapped its layers' last year."""
    if "profile_" not in state:
        return state
    classes = state.pop("categorical_")
    trained_on = TrainingLayers(
        classes,
        dict.fromkeys(classes, Legend()),
        state.pop("lookback_months_"),
        state.pop("dated_layers_"),
        at_records=state.pop("profile_"),
    )
    return state | {"trained_on_": trained_on, "responses_": None}


def _over_area(survey: Survey, layers: Layers, names: Sequence[str]) -> Profile:
    return survey.once(("profile", layers, *names), lambda: layer_profile(layers.select(names)))
