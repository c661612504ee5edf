"""Reading and writing maxent.jar's `.lambdas` files."""

import math
import re
from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import cast

import numpy as np

from sympatry.core.errors import InputError, listing
from sympatry.core.files import PathLike, whole_file
from sympatry.core.geo import Floats
from sympatry.maxent.terms import (
    ALONE,
    CATEGORY,
    FORWARD,
    LINEAR,
    PRODUCT,
    QUADRATIC,
    REVERSE,
    TERM,
    THRESHOLD,
    Terms,
)

MOST_BYTES = 16 * 2**20
_KEYS = ("linearPredictorNormalizer", "densityNormalizer", "numBackgroundPoints", "entropy")
# The format has no quoting, so a name cannot hold the characters that mark a feature's kind.
_NAME = r"(?![\s(])[^,*^=<'`\"\x00-\x1f\ufeff\ud800-\udfff]+(?<!\s)"
_NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_LABELS = {
    LINEAR: "{first}",
    QUADRATIC: "{first}^2",
    PRODUCT: "{first}*{second}",
    CATEGORY: "({first}={value})",
    FORWARD: "'{first}",
    REVERSE: "`{first}",
    THRESHOLD: "({value}<{first})",
}
_PATTERNS = {
    kind: re.compile(
        re.sub(r"[()*^]", r"\\\g<0>", label).format(
            first=f"(?P<first>{_NAME})",
            second=f"(?P<second>{_NAME})",
            value=f"(?P<value>{_NUMBER})",
        )
    )
    for kind, label in _LABELS.items()
}


@dataclass(frozen=True)
class Lambdas:
    """All that a `.lambdas` file says. `ranges` is (predictors, 2)."""

    terms: Terms
    names: list[str]
    categories: dict[str, list[Hashable]]
    ranges: Floats
    log_normalizer: float
    n_points: int
    entropy: float


def write_lambdas(model: Lambdas, path: PathLike) -> None:
    _require_writable(model)
    # Every predictor is listed first, used or not: that is where readers find the clamping ranges.
    lines: dict[str, tuple[float, ...]] = {}
    for j, name in enumerate(model.names):
        if name in model.categories:
            lines[_label(model, CATEGORY, j, ALONE, 0)] = 0.0, 0.0, 1.0
        elif np.isfinite(model.ranges[j]).all():
            lines[name] = 0.0, *model.ranges[j].tolist()
    others = []
    for kind, first, second, low, high, weight in model.terms.tolist():
        label = _label(model, kind, first, second, low)
        values = (weight, 0.0, 1.0) if kind in (CATEGORY, THRESHOLD) else (weight, low, high)
        if label in lines:
            lines[label] = values
        else:
            others.append((label, *values))
    totals = zip(_KEYS, (model.log_normalizer, 1.0, model.n_points, model.entropy), strict=True)
    rows = [*((label, *values) for label, values in lines.items()), *others, *totals]
    with whole_file(path) as partial:
        partial.write_text("".join(", ".join(map(str, row)) + "\n" for row in rows), "utf-8")


def read_lambdas(path: PathLike) -> Lambdas:
    file = Path(path)
    if not file.is_file():
        raise InputError(f"There is no .lambdas file at {file}.")
    if file.stat().st_size > MOST_BYTES:
        raise InputError(f"{file} is over {MOST_BYTES // 2**20} MB, so it is no .lambdas file.")
    try:
        text = file.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    reader = _Reader()
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                reader.add(*(field.strip() for field in line.split(",")))
        except InputError as fault:
            raise InputError(f"Line {number} of {file}, {line[:80]!r}: {fault}.") from None
    try:
        return reader.finish()
    except InputError as fault:
        raise InputError(f"{file} is not a whole .lambdas file: {fault}.") from None


def _label(model: Lambdas, kind: int, first: int, second: int, low: float) -> str:
    name = model.names[first]
    value = float(cast(Real, model.categories[name][int(low)])) if kind == CATEGORY else low
    return _LABELS[kind].format(first=name, second=model.names[second], value=value)


def _require_writable(model: Lambdas) -> None:
    if bad := [name for name in model.names if name in _KEYS or not re.fullmatch(_NAME, name)]:
        raise InputError(
            f"A .lambdas file cannot hold the predictor names {listing(bad)}. Rename them without "
            ", * ^ = < ' ` \" or a leading bracket or space, or keep the model with sympatry.save."
        )
    for name, known in model.categories.items():
        if unnumbered := [own for own in known if not _is_number(own)]:
            raise InputError(
                f"A .lambdas file holds only numbered categories, but {name!r} has "
                f"{listing(unnumbered, 4)}. Number them and fit again, or use sympatry.save."
            )


def _is_number(value: Hashable) -> bool:
    return isinstance(value, Real) and float(value) == value and math.isfinite(value)


def _number(text: str) -> float:
    if not re.fullmatch(_NUMBER, text) or not abs(float(text)) < 1e150:
        raise InputError(f"{text[:30]!r} is not a finite number")
    return float(text)


class _Reader:
    def __init__(self) -> None:
        self.rows: list[tuple] = []
        self.positions: dict[str, int] = {}
        self.categories: dict[str, dict[float, int]] = {}
        self.continuous: set[str] = set()
        self.ranges: dict[str, tuple[float, float]] = {}
        self.totals: dict[str, float] = {}

    def add(self, label: str, *fields: str) -> None:
        if label in _KEYS and len(fields) == 1:
            if label in self.totals:
                raise InputError("this value was given before")
            self.totals[label] = _number(fields[0])
            return
        if len(fields) != 3:
            raise InputError("expected 'feature, weight, minimum, maximum'")
        for kind, pattern in _PATTERNS.items():
            if match := pattern.fullmatch(label):
                return self._add_feature(kind, match.groupdict(), *map(_number, fields))
        raise InputError("this is no feature that MaxEnt writes")

    def finish(self) -> Lambdas:
        if missing := [key for key in _KEYS if key not in self.totals]:
            raise InputError(f"it lacks {listing(missing)}")
        shift, density, points, entropy = (self.totals[key] for key in _KEYS)
        if density <= 0 or points < 1 or not points.is_integer():
            raise InputError("densityNormalizer must be above 0, and numBackgroundPoints a count")
        if not -50.0 <= entropy <= min(math.log(points) + 1.0, 50.0):
            raise InputError(f"an entropy of {entropy} is impossible on {points:.0f} points")
        if not self.positions:
            raise InputError("it names no predictor")
        if both := sorted(self.continuous & self.categories.keys()):
            raise InputError(f"it uses {listing(both)} both as categorical and as continuous")
        return Lambdas(
            np.array(self.rows, TERM),
            list(self.positions),
            {name: list(known) for name, known in self.categories.items()},
            np.array([self.ranges.get(name, (-np.inf, np.inf)) for name in self.positions]),
            shift + math.log(density),
            int(points),
            entropy,
        )

    def _add_feature(
        self, kind: int, parts: dict[str, str], weight: float, low: float, high: float
    ) -> None:
        name = parts["first"]
        used = [name, name] if kind == QUADRATIC else [name, parts.get("second")]
        first, second = (
            ALONE if each is None else self.positions.setdefault(each, len(self.positions))
            for each in used
        )
        if low > high or 0 < high - low < 1e-150:
            raise InputError("the maximum must lie above the minimum")
        if kind == CATEGORY:
            known = self.categories.setdefault(name, {})
            low = high = known.setdefault(_number(parts["value"]), len(known))
        else:
            self.continuous.update(filter(None, used))
        if kind == THRESHOLD:
            low = high = _number(parts["value"])
        if kind == LINEAR:
            if name in self.ranges:
                raise InputError("this predictor was given before")
            self.ranges[name] = low, high
        if weight and (low < high or kind in (CATEGORY, THRESHOLD)):  # a constant feature is 0
            self.rows.append((kind, first, second, low, high, weight))
