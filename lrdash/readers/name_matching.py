"""Matching of expected column names to the names in a file of new rows."""

import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from lrdash.utils.errors import DataError
from lrdash.utils.formatting import format_list, normalize_name

_IDENTIFIER_WORDS = frozenset(["id", "no", "nr", "number", "sample", "vial", "tube", "well", "run"])


def guess_only_column(required_name: str, numbers_by_name: Mapping[str, np.ndarray]) -> str | None:
    """Return the column that stands for the one required column, if the choice is clear.

    numbers_by_name: the numbers of each mostly numeric column. None has `required_name`.
    """
    names = list(numbers_by_name)
    required_words = _split_words(required_name)
    similar_names = [name for name in names if _split_words(name) == required_words]
    measurement_names = [name for name in names if not _is_identifier(name, numbers_by_name[name])]
    for candidates in (similar_names, names, measurement_names):
        if len(candidates) == 1:
            return candidates[0]
    return None


def _split_words(name: str) -> list[str]:
    """Return the words of a column name, without any unit in brackets."""
    return re.findall(r"[^\W_]+", re.sub(r"[(\[].*", "", normalize_name(name)))


def _is_identifier(name: str, numbers: np.ndarray) -> bool:
    is_counter = len(numbers) > 1 and bool((np.diff(numbers) == 1).all())
    return is_counter or not _IDENTIFIER_WORDS.isdisjoint(_split_words(name))


def match_column_names(
    required_names: Collection[str], optional_names: Iterable[str], actual_names: list[str]
) -> dict[str, int]:
    """Return the index in `actual_names` of each required name and each optional name present.

    An exact match takes precedence over one that ignores case and whitespace. Raises `DataError`
    if a required name has no match.
    """
    # Iterate in reverse, so that the first occurrence of a duplicate name wins.
    exact_indices = {str(name): index for index, name in reversed(list(enumerate(actual_names)))}
    normalized_indices = {
        normalize_name(name): index
        for name, index in exact_indices.items()
        if name not in required_names
    }
    indices = {}
    for name in [*required_names, *optional_names]:
        index = exact_indices.get(name, normalized_indices.get(normalize_name(name)))
        if index is not None:
            indices[name] = index

    missing_names = [name for name in required_names if name not in indices]
    if missing_names:
        raise DataError(
            f"The new rows have no column for {format_list(missing_names)}. Columns are matched by "
            f"name, and these rows have {format_list(actual_names) or 'none'}."
        )
    return indices
