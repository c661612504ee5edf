"""`Network`: signed interactions, a rule, and the posteriors that follow from them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Annotated

import numpy as np
import pandas as pd

from sympatry.core import notebook
from sympatry.core.errors import InputError, listing, require_choice, suggestion
from sympatry.core.storage import storable
from sympatry.network import rules
from sympatry.network.edges import break_cycles, fitted_strengths, parents_first, tidy_edges
from sympatry.network.rules import Floats, Integers, Shape, Tally
from sympatry.network.solver import Solver
from sympatry.network.structure import Structure

if TYPE_CHECKING:
    from sympatry.plot.style import Drawn, Target

MAX_SAMPLES = 1_000_000
MAX_EXACT_LIMIT = 20_000_000
_BLOCK_VALUES = 2**15
_PLANS_KEPT = 32

Names = Hashable | Iterable[Hashable]


@storable(
    "network.Network",
    holds="rule edges dropped species alpha beta negative_alpha negative_beta tables exact_limit "
    "samples seed",
)
class Network:
    """A Bayesian network of interactions between species.

    Parameters
    ----------
    edges
        `parent`, `child`, `sign` and optionally `strength` (1, 2 or 3; used by "sum" alone)
        and `evidence` (used to break cycles). A fitted edge also has an `efficacy`, the chance that
        its parent counts when present, or else `log_odds`, which it then adds to the child's.
        An edge with an efficacy of 0 does nothing under any rule.
    rule
        "or", "and", "sum", or "full" if every child has a table.
    alpha, beta, negative_alpha, negative_beta
        The beta shapes of "sum": numbers, functions of an array of the child's priors, or
        points such as `{"prior": [0, 1], "value": [1, 3]}`. Negative edges have the shapes of
        the positive ones, unless given their own.
    tables
        Full tables by child, which replace the rule: a column of 0 and 1 for each parent, and
        either `effect` (-1 to 1) or `probability`.
    cycles
        "error", or "break" to drop the edges with the weakest evidence into `dropped`.
    exact_limit, samples, seed
        Species that do not fit within `exact_limit` multiplications per place are estimated
        from `samples` simulated communities.

    Examples
    --------
    >>> edges = pd.DataFrame({"parent": ["A", "B"], "child": "C", "sign": [1, -1]})
    >>> Network(edges).posterior(pd.DataFrame({"A": [0.7], "B": [0.2], "C": [0.4]})).round(9)
         A    B    C
    0  0.7  0.2  0.6
    """

    def __init__(
        self,
        edges: pd.DataFrame,
        rule: str = "or",
        *,
        alpha: Shape = 1.0,
        beta: Shape = 1.0,
        negative_alpha: Shape | None = None,
        negative_beta: Shape | None = None,
        tables: Mapping[Hashable, pd.DataFrame] | None = None,
        cycles: Annotated[str, ("error", "break")] = "error",
        exact_limit: int = 2_000_000,
        samples: int = 10_000,
        seed: int = 0,
    ) -> None:
        self.rule = str(rule).casefold()
        require_choice("rule", self.rule, rules.RULES)
        require_choice("treatment of cycles", cycles, ("error", "break"))
        self.edges = tidy_edges(edges)
        self.dropped = self.edges.iloc[:0]
        if cycles == "break":
            self.edges, self.dropped = break_cycles(self.edges)
        self.species = parents_first(self.edges)
        self.alpha, self.beta = alpha, beta
        self.negative_alpha = alpha if negative_alpha is None else negative_alpha
        self.negative_beta = beta if negative_beta is None else negative_beta
        self.tables = dict(tables or {})
        self.exact_limit = _whole_number("exact_limit", exact_limit, 0, MAX_EXACT_LIMIT)
        self.samples = _whole_number("samples", samples, 2, MAX_SAMPLES)
        self.seed = _whole_number("seed", seed, 0, 2**64)
        self._check_rule()
        self._structure  # noqa: B018  # a faulty table is refused now, and not at first use
        self.tables = {child: table.copy() for child, table in self.tables.items()}

    def __repr__(self) -> str:
        return f"Network({len(self.species)} species, {len(self.edges)} edges, rule={self.rule!r})"

    def _repr_html_(self) -> str:
        return notebook.summary(repr(self), self.edges)

    def plot(self, groups: Mapping[str, str] | None = None, *, ax: "Target" = None) -> "Drawn":
        """Draw the edges as arrows. `groups` gives species a group, shown by colour and marker."""
        from sympatry.plot import diagrams, style

        return style.shown(diagrams.network(self.edges, groups, ax=ax), ax)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def posterior(
        self,
        priors: pd.DataFrame,
        observed: pd.DataFrame | None = None,
        species: Names | None = None,
    ) -> pd.DataFrame:
        """Each species' probability once interactions count: a row per place, as in `priors`.

        `observed` holds 1, 0 or NaN, and replaces the priors of the *other* species, so no
        species is predicted from its own observation. With `species`, only those are solved,
        and only their ancestors need priors. The result's `attrs` give the `method` and the
        `standard_error`.
        """
        values = _numbers("priors", priors)
        wanted = list(priors.columns) if species is None else _names(species)
        _require_priors(self.species if species is None else self.with_ancestors(wanted), priors)
        seen = None if observed is None else _observations(observed, priors)
        posteriors = self.solve(values, list(priors.columns), wanted, seen)
        columns = priors.columns if species is None else wanted
        result = pd.DataFrame(posteriors.T, index=priors.index, columns=columns, copy=False)
        error = self.standard_error(wanted)
        result.attrs = {"method": "sampled" if error else "exact", "standard_error": error}
        return result

    def solve(
        self,
        priors: Floats,
        names: Sequence[Hashable],
        species: Sequence[Hashable],
        observed: Floats | None = None,
    ) -> Floats:
        """`posterior` on arrays: priors and observations (names, places) to (species, places)."""
        row_of = {name: row for row, name in enumerate(names)}
        solver = self._solver(species)
        needed = [self.species[i] for i in solver.needed]
        rows = [row_of[name] for name in needed]
        linked = np.array([name in self._numbers for name in species], dtype=bool)
        result = np.empty((len(species), priors.shape[1]))
        alone = [name for name in species if name not in self._numbers]
        result[~linked] = _checked(priors[[row_of[name] for name in alone]], alone, 0)
        size = max(256, _BLOCK_VALUES // max(len(rows), 1) // 128 * 128)
        for start in range(0, priors.shape[1] if rows else 0, size):
            block = slice(start, start + size)
            given = _checked(priors[rows, block], needed, start)
            result[linked, block] = solver(
                given, None if observed is None else observed[rows, block]
            )
        return result

    def with_ancestors(self, species: Names) -> list[Hashable]:
        """These species and all that bear on them, parents first."""
        names = _names(species)
        lineage = self._structure.with_ancestors(self._numbered(names))
        return [self.species[i] for i in lineage] + [n for n in names if n not in self._numbers]

    def sampled(self, species: Names | None = None) -> list[Hashable]:
        """The species that are too entangled to be solved exactly. This needs no priors."""
        solver = self._solver(self.species if species is None else _names(species))
        return [self.species[i] for i in solver.sampled]

    @property
    def exact(self) -> bool:
        return not self.sampled()

    def standard_error(self, species: Names | None = None) -> float:
        """The most that the standard error of any posterior can be; 0 if all are exact."""
        return 0.5 / (self.samples - 1) ** 0.5 if self.sampled(species) else 0.0

    def what_if(
        self,
        priors: pd.DataFrame,
        lost: Names = (),
        arrives: Names = (),
        species: Names | None = None,
    ) -> pd.DataFrame:
        """Posteriors if some species were absent everywhere, or present everywhere."""
        fixed = dict.fromkeys(_names(lost), 0.0) | dict.fromkeys(_names(arrives), 1.0)
        if both := [name for name in _names(lost) if fixed[name]]:
            raise InputError(f"{listing(both)} cannot both be lost and arrive.")
        for name in fixed:
            if name not in self._numbers and name not in priors:
                known = [*self.species, *priors.columns]
                raise InputError(f"Unknown species {name!r}. {suggestion(name, known)}")
        priors = priors.copy(deep=False)
        for name in fixed.keys() - set(priors.columns):
            priors[name] = fixed[name]
        result = self.posterior(priors, pd.DataFrame(fixed, index=priors.index), species)
        for name in fixed.keys() & set(result.columns):
            result[name] = result[name].where(result[name].isna(), fixed[name])
        return result

    def influence(self, priors: pd.DataFrame, weights: Floats | None = None) -> pd.DataFrame:
        """How far each parent moves its child, as a mean over places with these weights.

        `shift` is the child's posterior less its posterior were the parent lost, by all paths;
        `absolute_shift` averages the size of that difference, so that signs do not cancel.
        """
        posterior = self.posterior(priors)
        weights = np.ones(len(priors)) if weights is None else np.asarray(weights, dtype=float)
        table = self.edges[["parent", "child", "sign"]].assign(shift=np.nan, absolute_shift=np.nan)
        for parent, own in table.groupby("parent", sort=False):
            children = own["child"].tolist()
            change = posterior[children] - self.what_if(priors, lost=[parent])[children]
            covered = change.notna().mul(weights, axis=0).sum()
            for column, values in (("shift", change), ("absolute_shift", change.abs())):
                table.loc[own.index, column] = (
                    values.mul(weights, axis=0).sum() / covered
                ).to_numpy()
        return table

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return {name: number for number, name in enumerate(self.species)}

    def _numbered(self, names: Iterable[Hashable]) -> list[int]:
        return [self._numbers[name] for name in names if name in self._numbers]

    @cached_property
    def _solvers(self) -> dict[tuple[int, ...], Solver]:
        return {}

    def _solver(self, species: Iterable[Hashable]) -> Solver:
        wanted = tuple(self._numbered(species))
        if (solver := self._solvers.get(wanted)) is None:
            if len(self._solvers) >= _PLANS_KEPT:
                self._solvers.clear()
            solver = Solver(
                self._structure, list(wanted), self.exact_limit, self.samples, self.seed
            )
            self._solvers[wanted] = solver
        return solver

    @cached_property
    def _structure(self) -> Structure:
        parents, children = (
            np.array(self._numbered(self.edges[end].tolist()), dtype=int)
            for end in ("parent", "child")
        )
        weights = self.edges["sign"].to_numpy() * self.edges["strength"].to_numpy()
        order = np.lexsort((parents, children))
        families = np.split(order, np.searchsorted(children[order], range(1, len(self.species))))
        efficacies, shifts = fitted_strengths(self.edges)
        tallies: list[list[Tally]] = []
        absolute = np.array(["probability" in self.tables.get(name, ()) for name in self.species])
        for number, (child, listed) in enumerate(zip(self.species, families, strict=False)):
            own = listed if child in self.tables else listed[efficacies[listed] > 0]
            if np.isfinite(shifts[own]).any():
                tallies.append([rules.log_odds_tally(parents[own], shifts[own])])
                absolute[number] = True
            else:
                plain = self._tallies(child, parents[own], weights[own]) if len(own) else []
                edges = [own[parents[own].searchsorted(tally.parents)] for tally in plain]
                tallies.append(list(map(rules.gated, plain, [efficacies[at] for at in edges])))
        return Structure(tallies, absolute.astype(bool))

    def _tallies(self, child: Hashable, parents: Integers, weights: Integers) -> list[Tally]:
        if child in self.tables:
            names = [self.species[parent] for parent in parents]
            return [rules.table_tally(child, self.tables[child], names, parents)]
        if self.rule == "sum":
            shapes = {1: (self.alpha, self.beta), -1: (self.negative_alpha, self.negative_beta)}
            return rules.sum_tallies(parents, weights, shapes, additive=not self.tables)
        return rules.vote_tallies(self.rule, parents, np.sign(weights))

    def _check_rule(self) -> None:
        shapes = (self.alpha, self.beta, self.negative_alpha, self.negative_beta)
        for shape in shapes:
            rules.shape_at(shape, np.array([0.5]))
        if self.rule != "sum" and any(shape != 1 for shape in shapes):
            raise InputError(f"alpha and beta shape the rule 'sum', but the rule is {self.rule!r}.")
        children = dict.fromkeys(self.edges["child"].tolist())
        for name in self.tables:
            if name not in children:
                raise InputError(
                    f"There is a table for {name!r}, which is no edge's child. "
                    + suggestion(name, children)
                )
        if self.rule == "full" and (bare := [c for c in children if c not in self.tables]):
            raise InputError(f"The rule 'full' needs a table for {listing(bare)}: pass tables=.")


def _whole_number(name: str, value: object, least: int, most: int) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return int(value)


def _names(species: Names) -> list[Hashable]:
    if isinstance(species, Iterable) and not isinstance(species, str):
        return list(species)
    return [species]


def _numbers(what: str, table: pd.DataFrame) -> Floats:
    """A table's values as (species, places), without a copy where it can be avoided."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"The {what} must be a DataFrame with a row per place and a column per species, "
            f"not a {type(table).__name__}."
        )
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()]
        raise InputError(f"The {what} have more than one column for {listing(twice)}.")
    if all(dtype in (np.float32, np.float64) for dtype in set(table.dtypes)):
        return table.to_numpy().T
    values = np.empty(table.shape[::-1])
    for row, (name, column) in zip(values, table.items(), strict=True):
        try:
            row[:] = column.to_numpy(dtype=float, na_value=np.nan)
        except (TypeError, ValueError):
            raise InputError(f"The {what} of {name!r} are not all numbers.") from None
    return values


def _require_priors(species: Iterable[Hashable], priors: pd.DataFrame) -> None:
    known = set(priors.columns)
    if missing := [name for name in species if name not in known]:
        others = f" Also missing: {listing(missing[1:])}." if missing[1:] else ""
        raise InputError(
            f"Unknown species {missing[0]!r}: the priors have no column for it. "
            f"{suggestion(missing[0], priors.columns)}{others}"
        )


def _checked(priors: Floats, names: Sequence[Hashable], first_place: int) -> Floats:
    priors = np.ascontiguousarray(priors, dtype=np.float64)
    if (outside := (priors < 0) | (priors > 1)).any():
        row, place = np.argwhere(outside)[0]
        raise InputError(
            f"Priors must lie between 0 and 1, but that of {names[row]!r} is "
            f"{priors[row, place]} in row {first_place + place + 1}."
        )
    return priors


def _observations(observed: pd.DataFrame, priors: pd.DataFrame) -> Floats:
    """Observations lined up with the priors by name, both of species and of places."""
    values = _numbers("observations", observed)
    _require_priors(observed.columns, priors)
    if (odd := ~((values == 0) | (values == 1) | np.isnan(values))).any():
        row, place = np.argwhere(odd)[0]
        raise InputError(
            f"Observations must be 1, 0 or NaN, but that of {observed.columns[row]!r} is "
            f"{values[row, place]:g} in row {place + 1}."
        )
    places = np.arange(len(priors))
    if not observed.index.equals(priors.index):
        unique = priors.index.is_unique and observed.index.is_unique
        if not unique or ((places := priors.index.get_indexer(observed.index)) < 0).any():
            raise InputError(
                "The observations' rows must be named like the priors' rows, each once. They "
                f"start {listing(observed.index[:3])}, and the priors' {listing(priors.index[:3])}."
            )
    seen = np.full(priors.shape[::-1], np.nan, dtype=np.float32)
    for row, own in zip(priors.columns.get_indexer(observed.columns), values, strict=True):
        seen[row, places] = own
    return seen
