"""Reading results off a fitted model's parts: a hurdle has two, and any other model one."""

from numbers import Integral

import numpy as np
import pandas as pd

from sympatry.core.errors import InputError
from sympatry.core.geo import Floats
from sympatry.core.map_kinds import MapName
from sympatry.inla.inference.fitting import Result
from sympatry.inla.inference.posterior import Posterior
from sympatry.inla.inference.summaries import COLUMNS, Marginal, fixed_of, reported
from sympatry.inla.latent.effects import Clusters, Curve, Fixed, Groups
from sympatry.inla.latent.field import Field
from sympatry.inla.latent.vector import Effect
from sympatry.inla.observations.predictions import Z95
from sympatry.inla.places import Rows

MAX_SAMPLED_VALUES = 200_000_000


def _named(part: str, name: str) -> str:
    return f"{part}.{name}" if part else name


def gathered(parts: dict[str, dict[str, Marginal]]) -> dict[str, Marginal]:
    return {_named(part, name): each for part, own in parts.items() for name, each in own.items()}


def summary_table(marginals: dict[str, Marginal]) -> pd.DataFrame:
    rows = np.reshape([each.summary for each in marginals.values()], (-1, len(COLUMNS)))
    return pd.DataFrame(rows, pd.Index(list(marginals), dtype=str), COLUMNS)


def scales(parts: dict[str, Posterior]) -> Floats:
    """The training sd of each fixed effect's column; 1 for an intercept."""
    fixed = [each for part in parts.values() for each in reported(part).values()]
    return np.concatenate([np.r_[[1.0] * each.intercept, each.scales] for each in fixed])


def joint_criteria(results: list[Result], y: Floats) -> tuple[dict[str, float], Floats]:
    """The criteria and each row's CPO. A hurdle's second part covers the positive rows."""
    log_cpo = results[0].log_cpo.copy()
    for amounts in results[1:]:
        log_cpo[:, y > 0] += amounts.log_cpo
    totals = {name: sum(r.criteria[name] for r in results) for name in results[0].criteria}
    robust, classic = (-log_cpo.mean(axis=1)).tolist()
    return totals | {"lcpo": classic, "lcpo_robust": robust}, np.exp(log_cpo[0])


def term_names(parts: dict[str, Posterior]) -> dict[str, tuple[Posterior, str]]:
    return {
        _named(label, name): (part, name)
        for label, part in parts.items()
        for name, effect in part.effects.items()
        if not isinstance(effect, Fixed)
    }


def _is_spatial(effect: Effect) -> bool:
    return isinstance(effect, Field) or isinstance(getattr(effect, "source", None), Clusters)


def predicted_terms(part: Posterior, rows: Rows, effort: list[str], field: bool) -> list[str]:
    """The terms that go into a prediction at these rows."""

    def is_left_out(name: str, effect: Effect) -> bool:
        column = effect.column if isinstance(effect, Curve) else None
        if isinstance(effect, Groups) and isinstance(effect.source, str):
            if not rows.has(effect.source):
                return True
            column = effect.source
        return (
            name in (*effort, *part.sampling)
            or column in effort
            or (not field and _is_spatial(effect))
        )

    return [name for name, effect in part.effects.items() if not is_left_out(name, effect)]


def term_maps(part: Posterior, rows: Rows, effort: list[str]) -> dict[str, Floats]:
    """The sum of the fields, each effect that varies over space, and how far casual records stray
    from the species."""
    plain = [n for n, e in part.effects.items() if isinstance(e, Field) and e.by is None]
    mapped = [name for name in plain if name not in (*effort, *part.sampling)]
    maps = {"field": _mean_of(part, rows, mapped)} if mapped else {}
    for name, effect in part.effects.items():
        if isinstance(effect, Field) and effect.by and name not in effort:
            slopes = one_term(part, name, rows)["mean"].to_numpy()
            maps[MapName.of("varying-effect", f"effect of {effect.by.column}")] = slopes
    fields = [name for name in part.sampling if isinstance(part.effects.get(name), Field)]
    for name, effect in reported(part).items():
        if effect.hyperparameters:
            title = MapName.of("source-bias", f"bias of {name.rpartition('.')[0]}")
            maps[title] = _mean_of(part, rows, [name, *fields])
    return maps


def _mean_of(part: Posterior, rows: Rows, names: list[str]) -> Floats:
    out = np.empty(len(rows))
    for where, chunk in rows.chunks():
        out[where] = part.mean(part.project(chunk, names))
    return out


def one_term(part: Posterior, term: str, rows: Rows) -> pd.DataFrame:
    """A random term's summaries. A smooth comes with its straight line.

    A field that multiplies a column gives the column's whole effect there, per unit.
    """
    moments, effect, fixed = np.empty((2, len(rows))), part.effects[term], fixed_of(part)
    names, by = fixed.design.columns, effect.by if isinstance(effect, Field) else None
    if by:
        rows = Rows(rows.table.assign(**{by.column: by.centre + 1}))
    for where, chunk in rows.chunks():
        projection = part.project(chunk, [term])
        if isinstance(effect, Curve) and effect.column in names:
            j = names.index(effect.column)
            line = (chunk.values(effect.column) - fixed.centres[j]) / fixed.scales[j]
            projection.dense[:, j - len(names)] = line
        elif by and by.column in names:
            j = names.index(by.column)
            projection.dense[:, j - len(names)] = 1 / fixed.scales[j]
        moments[:, where] = part.moments(projection)
    mean, sd = moments[0], np.sqrt(moments[1])
    values = np.column_stack([mean, sd, mean - Z95 * sd, mean + Z95 * sd])
    return pd.DataFrame(values, rows.table.index, COLUMNS)


def require_sample_size(n: int, rows: int) -> None:
    if not isinstance(n, Integral) or not 1 <= n <= MAX_SAMPLED_VALUES / max(rows, 100):
        raise InputError(
            f"Cannot draw {n!r} samples of {rows:,} rows: n must be a whole number from 1 to "
            f"{MAX_SAMPLED_VALUES // max(rows, 100):,}. Ask for fewer draws or fewer rows."
        )
