"""Model formulas, such as `poly(temperature, 2) + log(rain) * soil`, turned into matrices."""

from sympatry.formula.design import Design, design_including
from sympatry.formula.frames import Table, as_floats, as_frame, as_list, row_weights, usual
from sympatry.formula.syntax import formula_variables, quoted

__all__ = [
    "Design",
    "Table",
    "as_floats",
    "as_frame",
    "as_list",
    "design_including",
    "formula_variables",
    "quoted",
    "row_weights",
    "usual",
]
