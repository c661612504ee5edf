"""A formula's model matrix, with what it learnt from the training table."""

import ast
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sympatry.core.errors import InputError, suggestion
from sympatry.core.geo import Floats
from sympatry.core.storage import storable
from sympatry.formula.frames import Table, as_frame
from sympatry.formula.syntax import (
    ELEMENTWISE,
    LEARNING,
    OPERATORS,
    call_settings,
    checked_tree,
    column_name,
    function_name,
    parsed_terms,
    quoted,
    text_of,
    variables_of,
)

Column = tuple[str, NDArray[np.float64] | NDArray[np.bool_]]

MAX_COLUMNS = 2000


@storable("formula.Design", holds="formula inputs levels learnt columns intercept terms")
class Design:
    """A formula, with the categories and transforms that it learnt from the training table.

    `None` means every column, linear. Categories are matched by value and coded against their
    first level. One that training never saw is the average of those it did, by their rows.

    >>> table = pd.DataFrame({"rain": [1.0, 2.0, 4.0], "soil": ["clay", "peat", "sand"]})
    >>> Design("log(rain) + soil").fit(table).columns
    ['log(rain)', 'soil[peat]', 'soil[sand]']
    """

    def __init__(self, formula: str | None = None) -> None:
        self.formula = formula

    def fit(self, X: Table) -> "Design":
        table = as_frame(X)
        if table.shape[0] == 0:
            raise InputError("The table of predictors has no rows.")
        self.inputs = list(table.columns)
        if self.formula is None:
            self.intercept, self.terms = True, [[quoted(name)] for name in self.inputs]
        else:
            self.intercept, self.terms = parsed_terms(self.formula, self.inputs)
        self.levels: dict[str, list[Hashable]] = {}
        self.learnt: dict[str, dict[str, Any]] = {}
        reader = _Reader(self, table, learning=True)
        width = sum(math.prod(map(len, parts)) for parts in self._parts(reader))
        if width > MAX_COLUMNS:
            widest = max(self.levels, key=lambda name: len(self.levels[name]), default=None)
            hint = f" {widest} has {len(self.levels[widest]):,} categories." if widest else ""
            raise InputError(
                f"The model has {width:,} columns, and the limit is {MAX_COLUMNS:,}.{hint} "
                "Use fewer terms, and leave out columns that only name the rows."
            )
        self.columns = [name for name, _ in self._columns(reader)]
        return self

    @property
    def variables(self) -> list[str]:
        """The table's columns that the terms use."""
        return variables_of(self.terms)

    @property
    def plain_numbers(self) -> list[str]:
        """The numeric columns that are terms as they stand, and in no other term."""
        uses = Counter(name for term in self.terms for name in variables_of([term]))
        once = [name for name, count in uses.items() if count == 1]
        return [n for n in once if [quoted(n)] in self.terms and quoted(n) not in self.levels]

    def matrix(self, X: Table) -> Floats:
        """The model matrix without the intercept: (rows, columns), column-major."""
        table = as_frame(X, self.inputs)
        transposed = np.empty((len(self.columns), len(table)))
        for row, values in zip(transposed, self._values(table), strict=True):
            row[:] = values
        return transposed.T

    def _values(self, table: pd.DataFrame) -> Iterator[ArrayLike]:
        return (values for _, values in self._columns(_Reader(self, table)))

    def _parts(self, reader: "_Reader") -> Iterator[list[list[Column]]]:
        """Each term's factors, as named columns.

        As in R, a category drops its first level when the rest of its term is in the model.
        """
        spanned: set[frozenset[str]] = {frozenset()} if self.intercept else set()
        for term in self.terms:
            factors = frozenset(term)
            parts = [reader.columns(name, factors - {name} in spanned) for name in term]
            spanned |= {factors} | {factors - {name} for name in term if name in self.levels}
            yield parts

    def _columns(self, reader: "_Reader") -> Iterator[Column]:
        for parts in self._parts(reader):
            for chosen in product(*parts):
                names, columns = zip(*chosen, strict=True)
                yield ":".join(names), reduce(np.multiply, columns)


def design_including(formula: str | None, columns: Sequence[str], table: pd.DataFrame) -> Design:
    """The formula's design, with a plain term for each of these columns that it omits."""
    design = Design(formula).fit(table)
    omitted = [quoted(name) for name in dict.fromkeys(columns) if name not in design.variables]
    return Design(" + ".join([formula or "1", *omitted])).fit(table) if omitted else design


class _Reader:
    """Works out the factors of a design on one table."""

    def __init__(self, design: Design, table: pd.DataFrame, learning: bool = False) -> None:
        self.design, self.table, self.learning = design, table, learning

    def columns(self, factor: str, drop_first: bool) -> list[Column]:
        node = checked_tree(factor)
        label = column_name(node.id) if isinstance(node, ast.Name) else factor
        inner = node.args[0] if isinstance(node, ast.Call) and function_name(node) == "C" else node
        if isinstance(inner, ast.Name):
            column = self._column(inner)
            if self.learning and (inner is not node or not pd.api.types.is_numeric_dtype(column)):
                self.design.levels[factor] = self._levels(column, label)
                shares = column.value_counts(normalize=True).to_dict()
                self.design.learnt[factor] = {
                    "shares": [shares[n] for n in self.design.levels[factor]]
                }
            if factor in self.design.levels:
                return self._indicators(column, factor, label)[drop_first:]
        with np.errstate(all="ignore"):
            values = self._value(node)
        if np.shape(values)[-1:] != (len(self.table),):
            raise InputError(f"The term {factor} names no column. Leave it out of the formula.")
        if not np.isfinite(values).all():
            row = np.argwhere(~np.isfinite(values))[0, -1]
            raise InputError(
                f"{label!r} is NaN or infinite, first in row {row} (counted from 0). Drop or fill "
                "such rows; for the log of a column with zeros, use log1p."
            )
        if values.ndim == 1:
            return [(label, values)]
        return [(f"{label}[{i}]", column) for i, column in enumerate(values, 1)]

    @staticmethod
    def _levels(column: pd.Series, label: str) -> list[Hashable]:
        levels = column.astype("category").cat.remove_unused_categories().cat.categories
        if len(levels) > MAX_COLUMNS:
            raise InputError(
                f"{label!r} has {len(levels):,} categories, and the limit is {MAX_COLUMNS:,}. "
                "Make it numeric, or leave it out if it only names the rows."
            )
        return levels.tolist()

    def _indicators(self, column: pd.Series, factor: str, label: str) -> list[Column]:
        seen = column.astype("category").cat
        if (seen.codes < 0).any():
            raise InputError(f"{label!r} has missing values. Drop or fill such rows.")
        levels = self.design.levels[factor]
        position = {level: i for i, level in enumerate(levels)}
        recoded = np.array([position.get(value, -1) for value in seen.categories], dtype=np.int16)
        codes = recoded[seen.codes.to_numpy()]
        values = [codes == i for i in range(len(levels))]
        if (unseen := codes < 0).any() and factor in self.design.learnt:
            shares = self.design.learnt[factor]["shares"]
            values = [own + share * unseen for own, share in zip(values, shares, strict=True)]
        return [(f"{label}[{level}]", own) for level, own in zip(levels, values, strict=True)]

    def _column(self, node: ast.Name) -> pd.Series:
        name = column_name(node.id)
        if name not in self.table.columns:
            raise InputError(
                f"The model needs the column {name!r}. {suggestion(name, self.table.columns)}"
            )
        return self.table[name]

    def _value(self, node: ast.expr) -> Floats:
        match node:
            case ast.Name():
                return self._numbers(self._column(node))
            case ast.Constant(value=int() | float() as number):
                return np.array(number, dtype=np.float64)
            case ast.UnaryOp(op, operand):
                return OPERATORS[type(op)](self._value(operand))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                result = OPERATORS[type(op)](self._value(left), self._value(right))
                return np.asarray(result, dtype=np.float64)
            case ast.Call() if function_name(node) in ELEMENTWISE:
                return ELEMENTWISE[function_name(node)](self._value(node.args[0]))
            case ast.Call() if function_name(node) in LEARNING:
                return self._transformed(node)
        raise InputError(f"{text_of(node)} must be a whole factor, and hold only a column's name.")

    @staticmethod
    def _numbers(column: pd.Series) -> Floats:
        if not pd.api.types.is_numeric_dtype(column):
            raise InputError(
                f"The model uses {column.name!r} as a number, but it holds {column.dtype} values."
            )
        return column.to_numpy(dtype=np.float64, na_value=np.nan)

    def _transformed(self, call: ast.Call) -> Floats:
        from formulaic import transforms

        name, values, text = function_name(call), self._value(call.args[0]), text_of(call)
        if np.ndim(values) != 1:
            raise InputError(f"{text} needs a single column as its first argument.")
        learnt = self.design.learnt
        state = learnt.setdefault(text, {}) if self.learning else dict(learnt[text])
        settings = call_settings(call)
        try:
            if name == "bs":  # level beyond the training range, where a cubic would run wild
                basis = transforms.basis_spline(
                    values, **settings, extrapolation="clip", _state=state
                )
                return np.array(list(basis.values()))
            return np.asarray(getattr(transforms, name)(values, **settings, _state=state)).T
        except (TypeError, ValueError) as fault:
            raise InputError(f"Cannot work out {text}: {fault}") from None
