"""Every choice and cut-off of the analysis, the paper's own wherever it has one."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Annotated, Any

from pandas.api.types import is_list_like

from sympatry.core.errors import InputError, require_choice
from sympatry.core.storage import added, storable

MAX_SPLITS = 100_000
MAX_FRACTIONS = 20
PROTOCOLS, EVIDENCE = ("nested", "paper"), ("observed", "predicted")
SPLITS = ("auto", "random", "spatial")


@storable(
    "analysis.Settings", upgrades=[added(split="random", blocks=10, curves=False, joint_splits=0)]
)
@dataclass(frozen=True)
class Settings:
    """The keyword arguments of `predictor_species`.

    Parameters
    ----------
    train_fractions
        The shares of the sites to fit on.
    splits
        How many splits each share gets.
    protocol
        "nested" learns each split's network from its training sites. "paper" learns one from all
        the sites, and has random splits and straight lines.
    evidence
        "observed" gives the models the other species as surveyed at a test site, and "predicted"
        only their eGLM probabilities.
    seed
        Fixes everything. In a study it is the study's, unless given.
    formula
        The conditions' terms, as in a GLM. By default, every column.
    categorical
        Conditions that are numbered classes.
    threshold
        The size of correlation that an edge must exceed, or "knee" to choose it from the data.
    chance_parents
        The parents that an average species may get by chance, under the nested protocol.
    direction
        Edges run down by "abundance", by "occupancy", or along a list of all the species.
    sglm_parents
        The sGLM takes only this many of a species' strongest parents.
    group_fraction
        The training share that defines the groups.
    min_gain
        The mean ΔAUC that a co-responsive species must exceed in a set of splits.
    sets
        Into how many equal sets the splits are divided for that test.
    min_share_of_sets
        The share of the sets in which a co-responsive species must pass.
    min_children
        A predictor species has edges to this many co-responsive species, or to such a predictor.
    umbrella_occupancy
        An umbrella species is found at this share of the sites or more.
    indicator_companions
        An indicator species is found with this many others on average. By default, the richness
        that 27% of the sites reach, which is how the paper arrived at its 20.
    partial_splits
        Outer splits for the partial network: a 25th of `splits`, at least 10. 0 skips it.
    topology_steps
        The longest path that counts toward topological importance.
    trees
        How many boosted trees rank the species' properties.
    split
        "random", "spatial", or "auto" for spatial splits where the sites have places.
    blocks
        How many patches of neighbouring sites a spatial split divides the survey into.
    curves
        Whether the eGLM's responses may bend. By default they do, unless there is a formula.
    joint_splits
        On how many splits the joint model is fitted: 20, or fewer for a large survey. 0 skips it.
    """

    train_fractions: Sequence[float] = (0.25, 0.5, 0.75)
    splits: int = 1000
    protocol: Annotated[str, PROTOCOLS] = "nested"
    evidence: Annotated[str, EVIDENCE] = "observed"
    seed: int = 1
    formula: str | None = None
    categorical: Sequence[str] = ()

    threshold: float | str = 0.35
    chance_parents: float = 0.25
    direction: str | Sequence[str] = "abundance"
    sglm_parents: int = 20

    group_fraction: float = 0.5
    min_gain: float = 0.08
    sets: int = 10
    min_share_of_sets: float = 0.9
    min_children: int = 2
    umbrella_occupancy: float = 0.75
    indicator_companions: float | None = None

    partial_splits: int | None = None
    topology_steps: int = 3
    trees: int = 1000

    split: Annotated[str, SPLITS] = "auto"
    blocks: int = 10
    curves: bool | None = None
    joint_splits: int | None = None

    def __post_init__(self) -> None:
        require_choice("protocol", self.protocol, PROTOCOLS)
        require_choice("evidence", self.evidence, EVIDENCE)
        require_choice("split", self.split, SPLITS)
        if not isinstance(self.curves, bool | None):
            raise InputError(f"curves must be true or false, not {self.curves!r}.")
        if isinstance(self.direction, str):
            require_choice("direction", self.direction, ("abundance", "occupancy"))
        else:
            object.__setattr__(self, "direction", tuple(map(str, _several(self.direction))))
        if isinstance(self.threshold, str):
            require_choice("threshold", self.threshold, ("knee",))
        else:
            require_number("threshold", self.threshold, 0, 1)
        object.__setattr__(self, "categorical", tuple(map(str, _several(self.categorical))))
        self._check_fractions()
        for name in ("splits", "sglm_parents", "sets", "min_children", "trees"):
            require_number(name, getattr(self, name), 1, MAX_SPLITS, whole=True)
        for name in ("group_fraction", "min_gain", "min_share_of_sets", "umbrella_occupancy"):
            require_number(name, getattr(self, name), 0, 1)
        require_number("seed", self.seed, 0, whole=True)
        require_number("topology_steps", self.topology_steps, 1, 100, whole=True)
        require_number("chance_parents", self.chance_parents, 0)
        if self.indicator_companions is not None:
            require_number("indicator_companions", self.indicator_companions, 0)
        require_number("blocks", self.blocks, 2, 1000, whole=True)
        for name in ("partial_splits", "joint_splits"):
            if getattr(self, name) is not None:
                require_number(name, getattr(self, name), 0, MAX_SPLITS, whole=True)

    def _check_fractions(self) -> None:
        fractions = _several(self.train_fractions)
        if not 1 <= len(fractions) <= MAX_FRACTIONS:
            raise InputError(f"train_fractions must hold from 1 to {MAX_FRACTIONS} shares.")
        for fraction in fractions:
            require_number("Each of train_fractions", fraction, 0, 1)
        object.__setattr__(self, "train_fractions", tuple(sorted(set(map(float, fractions)))))

    @property
    def nested(self) -> bool:
        return self.protocol == "nested"

    @property
    def curved(self) -> bool:
        return (self.nested and self.formula is None) if self.curves is None else self.curves


def _several(given: Any) -> list[Any]:
    return list(given) if is_list_like(given) else [given]


def require_number(
    name: str, value: object, least: float, most: float = float("inf"), whole: bool = False
) -> None:
    is_number = isinstance(value, Integral) or not whole
    if not (isinstance(value, Real) and is_number and least <= float(value) <= most):
        bounds = f"from {least} to {most:,}" if most < float("inf") else f"of {least} or more"
        raise InputError(f"{name} must be a {'whole ' * whole}number {bounds}, not {value!r}.")
