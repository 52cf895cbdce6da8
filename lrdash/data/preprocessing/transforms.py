"""Preparation of a table's columns, and evaluation of row filters on them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lrdash.data.columns import (
    Column,
    Columns,
    make_column,
    parse_local_times,
    to_epoch_days,
)
from lrdash.data.expressions import (
    INEQUALITIES,
    IS_MISSING,
    MISSING_TESTS,
    NEGATIONS,
    ROW_NUMBER,
    Condition,
    format_conditions,
)
from lrdash.data.preprocessing.derived_columns import add_derived_columns
from lrdash.data.spec import MIN_ROWS, DesignSpec
from lrdash.readers.booleans import FALSE_LABELS, TRUE_LABELS
from lrdash.utils.arrays import Array, Indices, Mask
from lrdash.utils.errors import DataError, ParameterError, TooFewRowsParameterError
from lrdash.utils.formatting import format_count, format_list, normalize_name


def prepare_columns(table: Columns, spec: DesignSpec) -> Columns:
    """Apply `spec.missing_codes`, `spec.derived` and `spec.where` to `table`."""
    for name in spec.missing_codes:
        table.require_column("missing_codes", name)
    # Missing codes come first, so that no formula or condition treats one as a number.
    columns = table.mask_missing_codes(spec.missing_codes)
    columns = add_derived_columns(columns, spec.derived, spec.structure)
    return filter_rows(columns, spec.where)


def filter_rows(columns: Columns, conditions: Sequence[Condition]) -> Columns:
    """Return the rows that satisfy all `conditions`. Levels that no longer occur are removed."""
    if not conditions:
        return columns
    rows = np.flatnonzero(evaluate_conditions(columns, conditions, "where"))
    if len(rows) < MIN_ROWS:
        problem = (
            f"leaves {format_count(len(rows), 'row')}, but a fit needs at least {MIN_ROWS}. "
            "Widen the filter."
        )
        raise TooFewRowsParameterError("where", format_conditions(conditions), problem)
    by_name = {name: _take_rows(column, rows) for name, column in columns.by_name.items()}
    index_only_frame = columns.frame.iloc[:, :0].take(rows)
    return replace(columns, by_name=by_name, frame=index_only_frame)


def _take_rows(column: Column, rows: Indices) -> Column:
    values = column.values[rows]
    if column.kind != "category":
        return make_column(column.name, column.kind, values, column.levels)
    codes, level_indices = pd.factorize(values, sort=True)
    levels = tuple(column.levels[int(index)] for index in level_indices)
    return make_column(column.name, column.kind, np.where(codes < 0, np.nan, codes), levels)


def select_valid_conditions(columns: Columns, conditions: Sequence[Condition]) -> list[Condition]:
    """Return the `conditions` that apply to `columns`, with absent levels removed from lists."""
    valid_conditions = []
    for name, comparison, value in conditions:
        with suppress(DataError):
            column = get_condition_column(columns, name)
            if isinstance(value, tuple) and column.kind == "category":
                value = tuple(
                    member
                    for member in value
                    if member in column.levels or not isinstance(member, str)
                )
            if value != ():
                # Evaluation on zero rows raises the same errors, at no cost.
                evaluate_condition(replace(column, values=column.values[:0]), comparison, value)
                valid_conditions.append((name, comparison, value))
    return valid_conditions


def get_condition_column(columns: Columns, name: str, parameter: str = "where") -> Column:
    """Return the column that a condition names. `ROW_NUMBER` gives an integer index as a column.

    parameter: the keyword that holds the condition, for the error message.
    """
    if name == ROW_NUMBER and name not in columns.by_name and columns.row_labels.dtype.kind in "iu":
        return make_column(ROW_NUMBER, "number", columns.row_labels.to_numpy(dtype=float))
    return columns.require_column(parameter, name)


def evaluate_conditions(columns: Columns, conditions: Sequence[Condition], parameter: str) -> Mask:
    """Return the (rows,) mask of the rows that satisfy all `conditions`.

    parameter: the keyword that holds the conditions, for the error message.
    """
    mask = np.ones(len(columns.row_labels), dtype=bool)
    for condition in conditions:
        name, comparison, value = condition
        column = get_condition_column(columns, name, parameter)
        try:
            mask &= evaluate_condition(column, comparison, value)
        except DataError as error:
            raise ParameterError(parameter, [condition], f"is not allowed: {error}") from None
    return mask


def evaluate_condition(column: Column, comparison: str, value: Any) -> Mask:
    """Return the (rows,) mask of one condition. A missing value is unequal to every other."""
    if comparison in MISSING_TESTS:
        return np.isnan(column.values) == (comparison == IS_MISSING)
    literals = value if isinstance(value, tuple) else (value,)
    values = column.values
    # A date with no time of day matches that entire day.
    if column.kind == "date" and not any(":" in str(literal) for literal in literals):
        values = np.floor(values)
    if comparison in INEQUALITIES:
        if column.kind == "category":
            return _compare_numeric_levels(column, comparison, value)
        return INEQUALITIES[comparison](values, _encode_literal(column, value))
    mask = np.isin(values, [_encode_literal(column, literal) for literal in literals])
    return ~mask if comparison in NEGATIONS else mask


def _compare_numeric_levels(column: Column, comparison: str, value: Any) -> Mask:
    """Evaluate an inequality on a category whose labels are all numbers, such as years."""
    numbers: Array = pd.to_numeric(pd.Series(column.levels), errors="coerce").to_numpy(float)
    if isinstance(value, str) or np.isnan(numbers).any():
        raise DataError(
            f"{column.name} is a category, so it has no order. Select its levels instead."
        )
    return np.isin(column.values, np.flatnonzero(INEQUALITIES[comparison](numbers, value)))


def _encode_literal(column: Column, value: Any) -> float:
    """Convert a condition's value to the representation in `column.values`."""
    if column.kind == "category":
        # pandas stores integers as floats if any is missing, which turns the label 4 into 4.0.
        for label in (str(value), f"{value}.0"):
            if label in column.levels:
                return column.levels.index(label)
        raise DataError(
            f'{column.name} has no level "{value}". Its levels are {format_list(column.levels)}.'
        )
    if column.kind == "date":
        timestamp = parse_local_times(pd.Series([str(value)]))[0]
        if pd.isna(timestamp) or not re.match(r"\d{4}-\d\d-\d\d", str(value)):
            raise DataError(
                f"{column.name} holds dates. Write {value} as a date, such as 2024-01-31."
            )
        return to_epoch_days(pd.Series([timestamp]))[0]
    if column.kind == "yes/no" and normalize_name(value) in TRUE_LABELS | FALSE_LABELS:
        return normalize_name(value) in TRUE_LABELS
    if isinstance(value, str):
        raise DataError(f'{column.name} holds numbers, so it cannot be compared with "{value}".')
    return value
