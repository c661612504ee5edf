"""How the parents that are present move a child's probability.

Every rule gives `prior + min(prior, 1 - prior) * effect`, with an effect from -1 to 1 that
depends on the parents only through one or more weighted counts, called tallies.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sympatry.core.errors import InputError, listing, require_choice

Floats = NDArray[np.floating]
Integers = NDArray[np.integer]
Shape = float | Callable[[Floats], Floats] | Mapping[str, Sequence[float]]

RULES = ("or", "and", "sum", "full")
MAX_TABLE_PARENTS = 15


def reach(priors: Floats) -> Floats:
    """The furthest that interactions can move a prior, either way."""
    return np.minimum(priors, 1 - priors)


def shifted(priors: Floats, effects: Floats | float) -> Floats:
    """Priors moved by effects that run from -1 to 1."""
    return priors + reach(priors) * effects


def vote(
    rule: str, balance: NDArray, positive: Integers | int = 0, negative: Integers | int = 0
) -> NDArray:
    """The effect under OR or AND of a `balance` of positive less negative parents present.

    AND also needs the numbers of `positive` and `negative` parents in all.
    """
    if rule == "or":
        return np.sign(balance)
    return np.sign(balance) * ((balance == positive) | (balance == -negative))


def posterior_given_parents(
    priors: Floats, present: NDArray, signs: NDArray, rule: str = "or"
) -> Floats:
    """Posteriors where every parent has been observed: one matrix product, and no plan.

    `priors` is (..., places, children), `present` (..., places, parents) holds 0 and 1, and
    `signs` (..., parents, children) holds -1, 0 and 1. Leading axes are separate networks.
    """
    require_choice("rule", rule, ("or", "and"))
    signs = np.asarray(signs, dtype=np.float32)
    balance = np.asarray(present, dtype=np.float32) @ signs
    sides = (signs > 0, signs < 0) if rule == "and" else ()
    return shifted(priors, vote(rule, balance, *(s.sum(axis=-2, keepdims=True) for s in sides)))


@dataclass(frozen=True, eq=False)
class Tally:
    """A weighted count of the parents present, and the effect of each value it can take.

    `effects[count - lowest]` is the effect. If it depends on the child's prior, `curve` gives
    it, as (counts, places), and `effects` only fixes the number of counts.
    """

    parents: Integers
    weights: Integers
    effects: Floats
    curve: Callable[[Floats], Floats] | None = None

    @property
    def lowest(self) -> int:
        return int(self.weights[self.weights < 0].sum())


def vote_tallies(rule: str, parents: Integers, signs: Integers) -> list[Tally]:
    positive, negative = int((signs > 0).sum()), int((signs < 0).sum())
    balances = np.arange(-negative, positive + 1.0)
    return [Tally(parents, signs, vote(rule, balances, positive, negative))]


def states_of(parents: int) -> NDArray[np.bool_]:
    """(states, parents): the binary digits of each state's number, the lowest first."""
    return np.arange(2**parents)[:, None] >> np.arange(parents) & 1 == 1


def gated(tally: Tally, efficacies: Floats) -> Tally:
    """The tally when each parent that is present counts only with this chance."""
    if not (unsure := efficacies < 1).any():
        return tally
    states, sure = states_of(int(unsure.sum())), tally.weights[~unsure]
    others = np.arange(sure[sure < 0].sum(), sure[sure > 0].sum() + 1)
    counts = others[:, None] + states @ tally.weights[unsure] - tally.lowest

    def averaged(effects: Floats) -> Floats:
        values = effects[counts].astype(np.float64)
        for present, chance in zip(states.T, efficacies[unsure], strict=True):
            values[:, present] = chance * values[:, present] + (1 - chance) * values[:, ~present]
        return values.reshape(counts.size, *effects.shape[1:])

    weights, curve = tally.weights * len(states), tally.curve
    weights[unsure] = 2 ** np.arange(unsure.sum())
    varying = None if curve is None else lambda priors: averaged(curve(priors))
    return Tally(tally.parents, weights, averaged(tally.effects), varying)


def log_odds_tally(parents: Integers, shifts: Floats) -> Tally:
    """Each parent present adds to the child's log odds. The tally holds probabilities."""
    from scipy.special import expit, logit

    totals = states_of(len(parents)) @ shifts
    digits = 2 ** np.arange(len(parents))
    return Tally(parents, digits, expit(totals), lambda p: expit(logit(p) + totals[:, None]))


def sum_tallies(
    parents: Integers, weights: Integers, shapes: Mapping[int, tuple[Shape, Shape]], additive: bool
) -> list[Tally]:
    """SUM's tallies. `weights` are signed strengths; `shapes` holds (alpha, beta) by sign.

    `additive` says that every species follows this rule, so that none needs a joint distribution.
    """
    most = max(weights[weights > 0].sum(), -weights[weights < 0].sum())
    if additive and all(shape == 1 for pair in shapes.values() for shape in pair):
        # A straight line adds up parent by parent, so shared ancestors no longer matter.
        return [
            Tally(parents[[i]], np.array([1]), np.array([0.0, weight / most]))
            for i, weight in enumerate(weights)
        ]
    tallies = []
    for sign, pair in shapes.items():
        if (side := weights * sign > 0).any():
            strengths = weights[side] * sign
            curve = partial(_beta_effects, sign, np.arange(strengths.sum() + 1) / most, pair)
            fixed = all(isinstance(shape, Real) for shape in pair)
            typical = curve(np.array([0.5]))[:, 0]
            tallies.append(Tally(parents[side], strengths, typical, None if fixed else curve))
    return tallies


def _beta_effects(sign: int, shares: Floats, pair: tuple[Shape, Shape], priors: Floats) -> Floats:
    from scipy.special import betainc

    alpha, beta = (shape_at(shape, priors) for shape in pair)
    return sign * betainc(alpha, beta, shares[:, None])


def shape_at(shape: Shape, priors: Floats) -> Floats:
    """A beta shape at each prior. It is a number, a function, or points joined by lines."""
    values: object = shape
    if isinstance(shape, Mapping):
        values = np.interp(priors, *_points(shape))
    elif callable(shape):
        values = shape(priors)
    elif not isinstance(shape, Real):
        raise InputError(f"alpha and beta must be numbers or functions of the prior: {shape!r}.")
    shapes = np.broadcast_to(np.asarray(values, dtype=float), priors.shape)
    # A prior of 0 or 1 cannot move, so a shape such as 2 * prior may vanish there.
    shapes = np.where(reach(priors) > 0, shapes, 1.0)
    if (bad := ~(np.isfinite(shapes) & (shapes > 0))).any():
        where = "" if isinstance(shape, Real) else f" at the prior {priors[bad][0]:g}"
        raise InputError(f"alpha and beta must be above 0, but one is {shapes[bad][0]:g}{where}.")
    return shapes


def _points(shape: Mapping[str, Sequence[float]]) -> tuple[Sequence[float], Sequence[float]]:
    priors, values = shape.get("prior", ()), shape.get("value", ())
    if not len(priors) == len(values) > 0 or (np.diff(priors) <= 0).any():
        raise InputError(
            "A shape that follows the prior needs rising priors and a value for each, "
            f"such as {{'prior': [0, 1], 'value': [1, 3]}}, not {shape!r}."
        )
    return priors, values


def table_tally(
    child: Hashable, table: pd.DataFrame, names: Sequence[Hashable], parents: Integers
) -> Tally:
    """A FULL table's tally, in which each parent is one binary digit of the count."""
    what = f"The table of {child!r}"
    if len(names) > MAX_TABLE_PARENTS:
        raise InputError(
            f"{what} has {len(names)} parents, and the limit for a full table is "
            f"{MAX_TABLE_PARENTS}. Use the rule 'or', 'and' or 'sum' for this species."
        )
    columns = set(table.columns) if isinstance(table, pd.DataFrame) else set()
    if columns not in ({*names, "effect"}, {*names, "probability"}):
        raise InputError(
            f"{what} must be a DataFrame with a column for each parent ({listing(names)}) "
            "and one named 'effect' or 'probability'."
        )
    weights = 2 ** np.arange(len(names))
    counts = (table[list(names)] == 1).to_numpy(dtype=int) @ weights
    binary = ((table[list(names)] == 1) | (table[list(names)] == 0)).all(axis=None)
    if not binary or sorted(counts) != list(range(2 ** len(names))):
        raise InputError(
            f"{what} needs one row for each of the {2 ** len(names)} ways in which its parents "
            "can be present (1) or absent (0)."
        )
    column, least = ("effect", -1) if "effect" in columns else ("probability", 0)
    values = pd.to_numeric(table[column], errors="coerce").to_numpy(dtype=float)
    if not ((values >= least) & (values <= 1)).all():
        raise InputError(f"{what} must have every {column} between {least} and 1.")
    return Tally(parents, weights, values[np.argsort(counts)])
