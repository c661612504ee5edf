"""Reading a formula's text, and refusing all but arithmetic and a short list of functions.

Formulas come from study files and saved models, so Python never evaluates one. formulaic only
splits the text into terms, and a design works them out from their checked syntax trees.
"""

import ast
import keyword
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from sympatry.core.errors import InputError
from sympatry.core.geo import Floats

if TYPE_CHECKING:
    from formulaic.parser.types import Factor

MAX_BASIS = 50  # the largest degree or df of poly() and bs()
_MAX_EXPANSION = 100_000  # products that the parser may have to multiply out
_MASK = re.compile(r"\b_q((?:[0-9a-f]{2})*)q_\b")

OPERATORS: dict[type, Callable[..., Floats]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
}
ELEMENTWISE: dict[str, Callable[..., Floats]] = {
    "I": np.asarray,
    **{
        name: getattr(np, name)
        for name in ("abs", "cos", "exp", "log", "log10", "log1p", "log2", "sin", "sqrt")
    },
}
# The settings that each learning transform takes, in order, after its column.
LEARNING = {"center": (), "scale": (), "poly": ("degree", "raw"), "bs": ("df", "degree", "knots")}
FUNCTIONS = sorted([*ELEMENTWISE, *LEARNING, "C"])
_FROM_R = {
    "offset": 'Name the column, already on the link scale, in the setting offset = "...".',
    "factor": "Write C(column) for categories.",
    **dict.fromkeys(
        ["s", "ns", "f"], "Write bs(column, df=5) for a spline, or give an INLA model terms."
    ),
}


def formula_variables(formula: str, available: Sequence[str] = ()) -> list[str]:
    """The columns that a formula names. A dot in it stands for all of `available`."""
    return variables_of(parsed_terms(formula, available)[1])


def parsed_terms(formula: str, available: Sequence[str]) -> tuple[bool, list[list[str]]]:
    """Whether there is an intercept, and the checked factors of each other term."""
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    if not isinstance(formula, str):
        raise InputError(f"A formula is text, such as 'rain + soil', not {formula!r}.")
    response, _, text = _masked(formula).replace("^", "**").rpartition("~")
    others = [_masked(quoted(name)) for name in available if quoted(name) != response.strip()]
    _refuse_explosion(text, len(others))
    try:
        parsed = Formula(text, _context={"__formulaic_variables_available__": others})
    except (FormulaicError, SyntaxError, ValueError, RecursionError) as fault:
        reason = _unmasked(str(fault).splitlines()[0])
        raise InputError(f"Cannot read the formula {formula!r}: {reason}") from None
    if not all(hasattr(term, "factors") for term in parsed):
        raise InputError(f"The formula {formula!r} has a '|'. Join its terms with '+'.")
    terms = [[_factor(factor) for factor in term.factors] for term in parsed]
    return ["1"] in terms, [term for term in terms if term != ["1"]]


def _refuse_explosion(text: str, columns: int) -> None:
    """Bound the products that `*` and `**` ask for, before the parser multiplies them out."""
    from formulaic.parser.algos.tokenize import tokenize

    def count(tokens: Iterator[str]) -> float:
        total, last, operator = 0.0, 0.0, "+"
        for token in tokens:
            if token in ")]":
                break
            if token[0] in "+-*:/%|":
                operator = token
                continue
            size = count(tokens) if token in "([" else columns if token == "." else 1
            if operator == "**":
                last = max(last, 2) ** min(float(token), 20) if token.isdecimal() else last
            elif operator[0] in "+-":
                total, last = total + last, size
            else:
                last = last * size + (0 if operator == ":" else last + size)
            if total + last > _MAX_EXPANSION:
                raise InputError(
                    f"The formula multiplies out to more than {_MAX_EXPANSION:,} terms. "
                    "Write out the interactions that you need, as in 'a:b'."
                )
        return total + last

    try:
        count(token.token for token in tokenize(text))
    except InputError:
        raise
    except Exception:  # the parser meets the same fault next, and words it
        return


def _factor(factor: "Factor") -> str:
    if factor.eval_method.value == "lookup":
        return quoted(column_name(factor.expr))
    return text_of(checked_tree(_unmasked(factor.expr)))


@lru_cache(maxsize=4096)
def checked_tree(factor: str) -> ast.expr:
    """The factor's syntax tree, once every node of it is known to be harmless."""
    try:
        node = ast.parse(_masked(factor), mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        raise InputError(f"Cannot read {factor} in the formula.") from None
    _names(node)
    return node


def _names(node: ast.expr) -> list[str]:
    """The columns in an expression. Anything but arithmetic and known functions is refused."""
    match node:
        case ast.Name(name):
            return [column_name(name)]
        case ast.Constant(value=int() | float()):
            return []
        case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
            return _names(operand)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            if type(op) in OPERATORS:
                return _names(left) + _names(right)
        case ast.Call(args=[first, *_]) if function_name(node) in FUNCTIONS:
            call_settings(node)
            return _names(first)
        case ast.Call() if function_name(node) in _FROM_R:
            raise InputError(
                f"A formula cannot hold {text_of(node)}. {_FROM_R[function_name(node)]}"
            )
    raise InputError(
        f"A formula cannot hold {text_of(node)}. It takes columns, numbers, arithmetic and the "
        f"functions {', '.join(FUNCTIONS)}. Put an unusual column name in `backticks`."
    )


def function_name(call: ast.Call) -> str:
    return ast.unparse(call.func).removeprefix("np.")


def call_settings(call: ast.Call) -> dict[str, object]:
    """A call's arguments after the first, which must be small plain numbers."""
    known = LEARNING.get(function_name(call), ())
    given = dict(zip(known, call.args[1:], strict=False))
    given |= {str(word.arg): word.value for word in call.keywords}
    try:
        settings = {name: ast.literal_eval(value) for name, value in given.items()}
    except (TypeError, ValueError):
        settings = {}
    sizes = [np.size(value) if name == "knots" else value for name, value in settings.items()]
    if (
        len(settings) != len(call.args) - 1 + len(call.keywords)
        or not set(settings) <= set(known)
        or not all(size is False or size in range(1, MAX_BASIS + 1) for size in sizes)
    ):
        takes = f", then {' or '.join(known)} (sizes from 1 to {MAX_BASIS})" if known else ""
        raise InputError(
            f"Cannot read {text_of(call)}: {function_name(call)} takes one column{takes}."
        )
    return settings


def variables_of(terms: list[list[str]]) -> list[str]:
    return list(
        dict.fromkeys(n for term in terms for part in term for n in _names(checked_tree(part)))
    )


def quoted(name: str) -> str:
    """A column's name as a formula writes it. Within backticks, a backtick is doubled."""
    plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if plain and not _MASK.fullmatch(name) else f"`{name.replace('`', '``')}`"


def _masked(text: str) -> str:
    """Backticked names as plain identifiers, so that no parser looks inside them."""

    def mask(found: re.Match[str]) -> str:
        name = found[1].replace("``", "`")
        return name if quoted(name) == name else f"_q{name.encode().hex()}q_"

    return re.sub(r"`((?:[^`]|``)*)`", mask, text)


def column_name(identifier: str) -> str:
    found = _MASK.fullmatch(identifier)
    return bytes.fromhex(found[1]).decode() if found else identifier


def _unmasked(text: str) -> str:
    return _MASK.sub(lambda found: quoted(column_name(found[0])), text)


def text_of(node: ast.expr) -> str:
    return _unmasked(ast.unparse(node))
