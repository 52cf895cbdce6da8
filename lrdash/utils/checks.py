"""Validation of parameters from the API, a link or a control.

Each check returns a plain Python value, or raises `ParameterError` for the keyword `parameter`.
"""

from collections.abc import Collection, Hashable
from contextlib import suppress
from difflib import get_close_matches
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from lrdash.utils.errors import DataError, ParameterError

T = TypeVar("T")
MAX_MAGNITUDE = 1e250  # as an upper bound it means "none", and its reciprocal means "above 0"


def make_type_error(parameter: str, value: object, expected: str) -> ParameterError:
    """Return the error for a `value` that is not what `expected` describes, such as "a list"."""
    return ParameterError(parameter, value, f"is not allowed: expected {expected}.")


def check_number(parameter: str, value: Any, low: float, high: float = MAX_MAGNITUDE) -> float:
    """Return `value` as a float, if it is a real number from `low` to `high` inclusive."""
    value = value.item() if isinstance(value, np.generic) else value
    if not _is_in_range(value, low, high):
        raise make_type_error(parameter, value, f"a number {_describe_range(low, high)}")
    return float(value)


def check_integer(parameter: str, value: Any, low: float, high: float = MAX_MAGNITUDE) -> int:
    """Return `value` as an int, if it is an integer from `low` to `high` inclusive."""
    value = value.item() if isinstance(value, np.generic) else value
    if not _is_in_range(value, low, high) or value % 1:
        raise make_type_error(parameter, value, f"an integer {_describe_range(low, high)}")
    return int(value)


def check_level(level: Any) -> float:
    """Return the keyword `level`, the coverage of an interval, as a float."""
    return check_number("level", level, 0.01, 0.9999)


def check_choice(parameter: str, value: Any, options: Collection[T]) -> T:
    """Return the element of `options` that equals `value`."""
    # A tuple that holds a list cannot be hashed, and a comparison with pd.NA has no truth value.
    with suppress(TypeError):
        if isinstance(value, Hashable) and value in options:
            return next(option for option in options if option == value)
    raise make_type_error(parameter, value, f"one of {', '.join(map(repr, options))}")


def check_keywords(keywords: Collection[str], allowed: Collection[str]) -> None:
    """Raise `DataError` for the first of `keywords` that is not in `allowed`."""
    for keyword in keywords:
        if keyword not in allowed:
            matches = get_close_matches(keyword, allowed, n=1, cutoff=0.7)
            hint = f" Did you mean {matches[0]!r}?" if matches else ""
            raise DataError(
                f"{keyword!r} is not a keyword.{hint} The keywords are {', '.join(allowed)}."
            )


def _is_in_range(value: Any, low: float, high: float) -> bool:
    is_number: bool = isinstance(value, Real) and not isinstance(value, bool)
    return is_number and low <= value <= high


def _describe_range(low: float, high: float) -> str:
    if low == 1 / MAX_MAGNITUDE:
        return "above 0"
    return f"from {low:g} to {high:g}" if high < MAX_MAGNITUDE else f"of at least {low:g}"
