"""Integer codes for the group or the time period of each row."""

import re

import numpy as np
import pandas as pd

from lrdash.data.columns import Column
from lrdash.utils.arrays import Indices
from lrdash.utils.errors import ParameterError

_YEAR_PATTERN = re.compile(r"(?<!\d)((?:1[5-9]|20)\d\d)(?!\d)")  # 1500 to 2099
_MAX_CHECKED_LEVELS = 100


def has_period_labels(column: Column) -> bool:
    """Return whether the levels of a categorical column contain years, as "2019 Q1" does."""
    return all(map(_YEAR_PATTERN.search, column.levels[:_MAX_CHECKED_LEVELS]))


def encode_periods(column: Column) -> Indices:
    """Return the (rows,) period codes, from 0 for the earliest, with −1 for a missing value."""
    if column.kind != "category":
        return column.ranks
    if not has_period_labels(column):
        problem = "is not allowed: the column has no time order. Read it as a date or a number."
        raise ParameterError("structure", column.name, problem)
    codes, level_indices = pd.factorize(column.values)
    order = _sort_period_labels([column.levels[int(index)] for index in level_indices])
    return np.append(np.argsort(order), -1)[codes]


def _sort_period_labels(labels: list[str]) -> Indices:
    """Return the indices that sort `labels`, which are in order of appearance, by time.

    Within a year, labels such as "2019 Q1" and "03/2019" sort by their one other number. Others,
    such as "Spring 2019", keep their order, reversed if the years decrease.
    """
    texts = pd.Series(labels, dtype=object)
    years = texts.str.extract(_YEAR_PATTERN)[0].to_numpy(dtype=float)
    remainders = texts.str.replace(_YEAR_PATTERN, "", n=1, regex=True)
    parts = remainders.str.extract(r"^(?P<prefix>\D*)(?P<number>\d+)(?P<suffix>\D*)$")
    has_one_format = len(parts.drop_duplicates(["prefix", "suffix"])) == 1
    if has_one_format and parts["number"].notna().all():
        subperiods = parts["number"].to_numpy(dtype=float)
    else:
        subperiods = np.arange(len(labels)) * (-1.0 if years[0] > years[-1] else 1.0)
    return np.lexsort((subperiods, years))


def count_distinct(codes: Indices) -> int:
    """Return the number of distinct values among non-negative `codes`."""
    return int(np.count_nonzero(np.bincount(codes)))


def has_same_groups(group_column: Column, other: Column) -> bool:
    """Return whether `other` is `group_column`, or a category that partitions the rows like it.

    An example is a country's name and its code.
    """
    if other is group_column:
        return True
    if other.kind != "category":
        return False
    codes = group_column.ranks + 1  # 0 stands for a missing value
    group_count = codes.max()
    if len(other.levels) != group_count:
        return False
    pair_codes = codes * (len(other.levels) + 1) + other.ranks + 1
    return len(pd.unique(pair_codes)) <= group_count + 1
