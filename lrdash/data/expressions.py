"""Validation and formatting of row conditions and of the formulas of derived columns.

A condition is (column, comparison, value), such as ("year", ">=", 2010). A test for missing
values has the value None. A formula is (left, operator, right), where each operand is a column name
or a number, or else a `Derivation`. No text is ever parsed or executed.
`lrdash.data.preprocessing` evaluates them.
"""

import datetime
import operator
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from lrdash.data.container_checks import (
    check_column_name,
    check_mapping,
    check_tuples,
    is_list_like,
)
from lrdash.data.derivations import DERIVATIONS_BY_KIND, Derivation
from lrdash.utils import checks
from lrdash.utils.errors import ParameterError
from lrdash.utils.formatting import format_list
from lrdash.utils.records import FrozenDict

Condition = tuple[str, str, Any]
Formula = tuple[str | float, str, str | float] | Derivation

ROW_NUMBER = "row"  # in a condition it means the frame's index, unless a column has this name
MAX_CONDITIONS = 100
MAX_FORMULAS = 100
MAX_LITERAL_MAGNITUDE = 1e200
MAX_INTEGER_LITERAL = 1e15  # a float64 holds every integer below this exactly

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
OPERATOR_SYMBOLS = {"+": "+", "-": "−", "*": "×", "/": "÷"}
INEQUALITIES = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
NEGATIONS = ("!=", "not in")
IS_MISSING = "is missing"
IS_NOT_MISSING = "is not missing"
MISSING_TESTS = (IS_MISSING, IS_NOT_MISSING)
_COMPARISON_LABELS = {
    "==": "is",
    "!=": "is not",
    "in": "is",
    "not in": "is not",
    "<": "<",
    "<=": "≤",
    ">": ">",
    ">=": "≥",
    IS_MISSING: IS_MISSING,
    IS_NOT_MISSING: IS_NOT_MISSING,
}


def check_conditions(parameter: str, value: Any) -> tuple[Condition, ...]:
    """Return the distinct conditions in `value`, with literals that JSON can hold."""
    expected = "a list of (column, comparison, value) conditions, such as [('year', '>=', 2010)]"
    if isinstance(value, list | tuple) and any(map(_is_missing_test, value)):
        value = [(*item, None) if _is_missing_test(item) else item for item in value]
    conditions = check_tuples(parameter, value, 3, expected)
    if len(conditions) > MAX_CONDITIONS:
        problem = f"has {len(conditions):,} conditions. Use at most {MAX_CONDITIONS}."
        raise ParameterError(parameter, value, problem)
    checked = []
    for condition in conditions:
        try:
            checked.append(_check_condition(parameter, condition))
        except ParameterError as error:
            raise ParameterError(parameter, [condition], error.problem) from None
    return tuple(dict.fromkeys(checked))


def _is_missing_test(item: Any) -> bool:
    """Return whether `item` is a pair such as ("age", "is missing"), which needs no value."""
    is_pair = isinstance(item, list | tuple) and len(item) == 2
    return is_pair and isinstance(item[1], str) and item[1] in MISSING_TESTS


def _check_condition(parameter: str, condition: tuple[Any, ...]) -> Condition:
    column, comparison, value = condition
    name = check_column_name(parameter, column)
    _check_symbol(parameter, comparison, "a comparison", _COMPARISON_LABELS)
    if comparison in MISSING_TESTS:
        if value is not None:
            raise checks.make_type_error(parameter, value, f"no value after {comparison!r}")
        return name, str(comparison), None
    if comparison not in ("in", "not in"):
        if is_list_like(value):
            expected = f"one value after {comparison!r}. For a list, use 'in' or 'not in'"
            raise checks.make_type_error(parameter, value, expected)
        return name, str(comparison), _check_literal(parameter, value)
    members = value if is_list_like(value) else [value]
    return name, str(comparison), tuple(_check_literal(parameter, member) for member in members)


def _check_literal(parameter: str, value: Any) -> str | float:
    """Return a condition's value as JSON can hold it. A date becomes its ISO 8601 text."""
    if isinstance(value, datetime.date | np.datetime64):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, str):
        return str(value)
    return _check_number(parameter, value, "the value to be a string, a date, a boolean")


def check_formulas(parameter: str, value: Any) -> FrozenDict[str, Formula]:
    """Return the formulas in `value`, by the name of the derived column."""
    expected = "a dict of formulas by new column name, such as {'per head': ('gdp', '/', 'people')}"
    formulas = check_mapping(parameter, value, _check_formula_syntax, expected)
    if len(formulas) > MAX_FORMULAS:
        problem = f"has {len(formulas):,} derived columns. Use at most {MAX_FORMULAS}."
        raise ParameterError(parameter, value, problem)
    return formulas


def _check_formula_syntax(parameter: str, value: Any) -> Formula:
    if isinstance(value, Derivation):
        return value
    if isinstance(value, dict) and value.get("kind") in DERIVATIONS_BY_KIND:  # the JSON form
        fields = {name: item for name, item in value.items() if name != "kind"}
        return DERIVATIONS_BY_KIND[value["kind"]](**fields)
    if not isinstance(value, list | tuple) or len(value) != 3:
        expected = (
            "a (left, operator, right) formula, such as ('gdp', '/', 'people'), or a "
            "lrdash.RowMean, Lag, Difference or Bins"
        )
        raise checks.make_type_error(parameter, value, expected)
    left, symbol, right = value
    _check_symbol(parameter, symbol, "an operator", OPERATORS)
    formula = (_check_operand(parameter, left), str(symbol), _check_operand(parameter, right))
    if not get_operand_columns(formula):
        raise checks.make_type_error(parameter, value, "at least one operand to be a column")
    return formula


def _check_operand(parameter: str, value: Any) -> str | float:
    if isinstance(value, str):
        return value
    return _check_number(parameter, value, "each operand to be a column name")


def _check_symbol(parameter: str, value: Any, noun: str, symbols: Collection[str]) -> None:
    if not isinstance(value, str) or value not in symbols:
        options = ", ".join(map(repr, symbols))
        raise checks.make_type_error(parameter, value, f"{noun} that is one of {options}")


def _check_number(parameter: str, value: Any, alternatives: str) -> float:
    """Return `value` as an int or a float. `alternatives` names the other allowed types."""
    bound = MAX_LITERAL_MAGNITUDE
    try:
        number = checks.check_number(parameter, value, -bound, bound)
    except ParameterError:
        expected = f"{alternatives} or a number from {-bound:g} to {bound:g}"
        raise checks.make_type_error(parameter, value, expected) from None
    if number.is_integer() and abs(number) < MAX_INTEGER_LITERAL:
        return int(number)
    return number


def get_operand_columns(formula: Formula) -> list[str]:
    """Return the operands of `formula` that are column names."""
    if isinstance(formula, Derivation):
        return formula.list_columns()
    left, _, right = formula
    return [operand for operand in (left, right) if isinstance(operand, str)]


def rename_operands(formula: Formula, new_names: Mapping[str, str]) -> Formula:
    """Return a formula that refers to each key of `new_names` by the corresponding value."""
    if isinstance(formula, Derivation):
        return formula.rename_columns(new_names)
    left, right = (
        new_names.get(item, item) if isinstance(item, str) else item for item in formula[::2]
    )
    return left, formula[1], right


def serialize_formulas(formulas: Mapping[str, Formula]) -> dict[str, Any]:
    """Return the JSON form of each formula, by name."""
    return {
        name: formula.to_dict() if isinstance(formula, Derivation) else formula
        for name, formula in formulas.items()
    }


def resolve_dependencies(names: Iterable[str], formulas: Mapping[str, Formula]) -> list[str]:
    """Return `names` and all the columns that they are derived from, in topological order."""
    ordered: dict[str, None] = {}

    def visit_column(name: str) -> None:
        if name in formulas and name not in ordered:
            for operand in get_operand_columns(formulas[name]):
                visit_column(operand)
        ordered[name] = None

    for name in names:
        visit_column(name)
    return list(ordered)


def _format_literal(value: str | float) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else f"{value:.15g}"


def format_formula(formula: Formula) -> str:
    """Return text such as "gdp ÷ people"."""
    if isinstance(formula, Derivation):
        return formula.format_definition()
    left, symbol, right = formula
    return f"{_format_literal(left)} {OPERATOR_SYMBOLS[symbol]} {_format_literal(right)}"


def make_default_name(formula: Formula) -> str:
    """Return a name. That of arithmetic has parentheses, which keep its precedence in a term."""
    if isinstance(formula, Derivation):
        return formula.make_name()
    return f"({format_formula(formula)})"


def format_definitions(formulas: Mapping[str, Formula]) -> dict[str, str]:
    """Return text such as "per head = gdp ÷ people" for each derived column, by name."""
    return {
        name: name
        if name == f"({format_formula(formula)})"
        else f"{name} = {format_formula(formula)}"
        for name, formula in formulas.items()
    }


def format_conditions(conditions: Iterable[Condition]) -> str:
    """Return text such as "year ≥ 2010 and region is north or east"."""
    return " and ".join(map(_format_condition, conditions))


def _format_condition(condition: Condition) -> str:
    column, comparison, value = condition
    if comparison in MISSING_TESTS:
        return f"{column} {comparison}"
    if isinstance(value, tuple):
        value_text = format_list(map(_format_literal, value), conjunction="or")
    else:
        value_text = _format_literal(value)
    return f"{column} {_COMPARISON_LABELS[comparison]} {value_text}"
