"""Validation of keywords that hold column names, lists or dicts.

As in `lrdash.utils.checks`, each check returns a normalised value, or raises `ParameterError` for
the keyword `parameter`. `expected` describes the allowed shape and ends with an example.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from lrdash.utils.checks import make_type_error
from lrdash.utils.errors import ParameterError
from lrdash.utils.records import FrozenDict

T = TypeVar("T")


def is_list_like(value: object) -> bool:
    """Return whether `value` is an iterable other than a string."""
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def check_list(parameter: str, value: Any, expected: str) -> list[Any]:
    """Return the elements of `value`, which may be any iterable other than a string."""
    if not is_list_like(value):
        raise make_type_error(parameter, value, expected)
    return list(value)


def check_tuples(parameter: str, value: Any, length: int, expected: str) -> list[tuple[Any, ...]]:
    """Return `value` as a list of tuples that each have `length` elements."""
    tuples = []
    for element in check_list(parameter, value, expected):
        if not is_list_like(element):
            # The usual cause is one tuple with no list around it, so report the whole value.
            raise make_type_error(parameter, value, expected)
        parts = tuple(element)
        if len(parts) != length:
            raise make_type_error(parameter, [element], expected)
        tuples.append(parts)
    return tuples


def check_mapping(
    parameter: str, value: Any, check_entry: Callable[[str, Any], T], expected: str
) -> FrozenDict[str, T]:
    """Return `value` with its keys as strings and its values normalised.

    check_entry: takes `parameter` and one of the dict's values. Its `ParameterError` is raised
        again with the key included.
    """
    if not hasattr(value, "items"):  # a pandas Series is accepted, but is not a Mapping
        raise make_type_error(parameter, value, expected)
    checked = {}
    for key, entry in value.items():
        try:
            checked[str(key)] = check_entry(parameter, entry)
        except ParameterError as error:
            raise ParameterError(parameter, {key: entry}, error.problem) from None
    return FrozenDict(checked)


def check_column_name(parameter: str, value: Any) -> str:
    """Return `value` as a string. Any hashable value can name a column of a DataFrame."""
    if not isinstance(value, Hashable):
        raise make_type_error(parameter, value, "the name of one column, such as 'age'")
    return str(value)


def check_column_names(parameter: str, value: Any) -> tuple[str, ...]:
    """Return the distinct names in `value`, in order. A string counts as a list of one name."""
    if isinstance(value, str):
        return (value,)
    expected = "a list of column names, such as ['age', 'income']"
    names = check_list(parameter, value, expected)
    if not all(isinstance(name, Hashable) for name in names):
        raise make_type_error(parameter, value, expected)
    return tuple(dict.fromkeys(map(str, names)))
