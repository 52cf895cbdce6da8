"""Columns whose name or layout identifies groups or periods clearly enough to need no test.

A test of the residuals misses weak dependence, which is enough to invalidate standard errors.
"""

import numpy as np

from lrdash.data.columns import Column, Columns
from lrdash.data.detection import candidates

# A number in shuffled rows could be a count or a rating, unless it has many values of similar
# frequency.
MIN_SHUFFLED_GROUPS = 10
_QUANTITY_NAMES = ("school", "family", "household", "child", "kid", "mother", "doctor", "hospital")
MAX_QUANTITY_MINIMUM = 100  # years of schooling, family sizes and counts of visits start lower
MAX_GROUP_SIZE_RATIO = 4  # the largest group over the mean
# The steps of a regular series vary with the lengths of months, weekends and holidays.
MIN_STEP_RATIO = 0.85
MAX_STEP_RATIO = 4
MIN_REGULAR_STEP_FRACTION = 0.95


def is_evident_group(columns: Columns, column: Column) -> bool:
    """Return whether a result of `find_group_candidates` cannot plausibly be a predictor."""
    if candidates.is_group_identifier(column):
        return True
    if candidates.is_named_group_column(column):
        return column.kind == "category" or _is_numeric_label(column)
    if column.kind != "category" and not candidates.is_label_sequence(column):
        return False
    return any(
        candidates.is_panel_index(column, other)
        for other in columns.by_name.values()
        if other is not column and (candidates.is_time_index(other) or other.has_year_range)
    )


def _is_numeric_label(column: Column) -> bool:
    if candidates.has_contiguous_values(column):
        return True
    if column.name.lower() in _QUANTITY_NAMES and column.low < MAX_QUANTITY_MINIMUM:
        return False
    group_sizes = np.bincount(column.ranks[column.ranks >= 0])
    is_balanced = group_sizes.max() <= MAX_GROUP_SIZE_RATIO * group_sizes.mean()
    return len(group_sizes) >= MIN_SHUFFLED_GROUPS and bool(is_balanced)


def is_regular_series(column: Column) -> bool:
    """Return whether a result of `find_time_candidates` has enough periods, at regular steps."""
    periods = column.find_distinct_values()
    if len(periods) < candidates.MIN_PERIODS:
        return False
    if column.kind == "category":  # labels such as "2019 Q1"
        return True
    steps = np.diff(periods)
    ratios = steps / np.median(steps)
    is_regular = (ratios >= MIN_STEP_RATIO) & (ratios <= MAX_STEP_RATIO)
    return bool(is_regular.mean() >= MIN_REGULAR_STEP_FRACTION)


def list_panel_groups(columns: Columns, time_column: Column) -> list[Column]:
    """Return the columns that identify groups observed repeatedly along `time_column`."""
    return [
        column
        for column in candidates.find_group_candidates(columns)
        if column is not time_column
        and (is_evident_group(columns, column) or candidates.is_panel_index(column, time_column))
    ]


def has_panel_groups(columns: Columns, time_name: str) -> bool:
    """Return whether `list_panel_groups` finds any column along the time column `time_name`."""
    return bool(list_panel_groups(columns, columns[time_name]))


def is_period_column(column: Column) -> bool:
    """Return whether `column` holds dates or years, or is named like a time."""
    return column.kind == "date" or candidates.is_time_index(column) or column.has_year_range


def find_panel_time(columns: Columns, group_column: Column) -> Column | None:
    """Return the column of the periods in which the groups of `group_column` are observed."""
    for column in columns.by_name.values():
        is_usable = column is not group_column and column.name not in columns.derived
        if (
            is_usable
            and is_period_column(column)
            and candidates.is_panel_index(group_column, column)
        ):
            return column
    return None


def list_factor_columns(columns: Columns) -> list[str]:
    """Return the columns that could have fixed effects: labels or periods that repeat."""
    group_columns = candidates.find_group_candidates(columns)
    return [
        name
        for name, column in columns.by_name.items()
        if (column.kind == "category" or column in group_columns or is_period_column(column))
        and 0 < column.ranks.max(initial=0) < len(column.values) / 2
    ]
