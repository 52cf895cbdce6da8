"""Validation and evaluation of the formulas of derived columns on a table."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from lrdash.data.clusters import encode_periods, has_period_labels
from lrdash.data.columns import NUMERIC_KINDS, Column, Columns, make_column
from lrdash.data.derivations import Bins, Derivation, Difference, RowMean, Shift
from lrdash.data.detection.series_layout import MAX_REPEATED_FRACTION, find_time_and_group
from lrdash.data.expressions import OPERATORS, Formula, format_formula, get_operand_columns
from lrdash.data.periods import PeriodGrid
from lrdash.utils import limits
from lrdash.utils.arrays import Array, Indices
from lrdash.utils.errors import DataError, ParameterError


def add_derived_columns(
    columns: Columns, formulas: Mapping[str, Formula], structure: object = "auto"
) -> Columns:
    """Return `columns` with one more for each formula. A formula can use the earlier ones.

    The result's `derived` has the formulas with every default resolved, to replay on new rows.

    structure: that of the rows, which gives a lag's default time and group.
    """
    cell_count = len(columns.row_labels) * (len(columns.by_name) + len(formulas))
    limits.CELLS.check_amount(
        cell_count, "With its derived columns, the table has", "Derive fewer columns."
    )
    for name, formula in formulas.items():
        check_formula(columns, name, formula)
        formula = _resolve_defaults(columns, formula, structure)
        by_name = columns.by_name | {name: evaluate_formula(name, formula, columns.by_name)}
        columns = replace(columns, by_name=by_name, derived={**columns.derived, name: formula})
    return columns


def check_formula(columns: Columns, name: str, formula: Formula) -> None:
    """Raise `ParameterError` unless `formula` can add a new column `name` to `columns`."""
    if name in columns.by_name:
        problem = "is already a column. Give the new column another name."
        raise ParameterError("derived", name, problem)
    kinds = [
        columns.require_column("derived", operand).kind for operand in get_operand_columns(formula)
    ]
    advice = "Use columns of numbers."
    if isinstance(formula, Shift):
        time = columns[formula.time] if formula.time else None
        has_time_order = not time or time.kind != "category" or has_period_labels(time)
        is_valid = kinds[0] in NUMERIC_KINDS and has_time_order
        advice = "Use a column of numbers, and a column of times."
    elif isinstance(formula, Derivation):
        is_valid = set(kinds) <= set(NUMERIC_KINDS)
    else:
        is_date_difference = kinds == ["date", "date"] and formula[1] == "-"
        is_valid = set(kinds) <= set(NUMERIC_KINDS) or is_date_difference
        advice = (
            "Use columns of numbers, or subtract one date from another to get the days between "
            "them."
        )
    if not is_valid:
        raise ParameterError("derived", format_formula(formula), f"cannot be computed. {advice}")


def select_valid_formulas(columns: Columns, formulas: Mapping[str, Formula]) -> dict[str, Formula]:
    """Return the `formulas` that `add_derived_columns` would accept."""
    valid_formulas: dict[str, Formula] = {}
    for name, formula in formulas.items():
        with suppress(DataError):
            check_formula(columns, name, formula)
            # A placeholder cannot be checked as a time or a group.
            if isinstance(formula, Shift) and valid_formulas.keys().isdisjoint(
                [formula.time, formula.group]
            ):
                _resolve_defaults(columns, formula, "auto")
            valid_formulas[name] = formula
            # Later formulas need only the kind, so nothing is evaluated.
            placeholder = make_column(
                name,
                "category" if isinstance(formula, Bins) else "number",
                np.zeros(len(columns.row_labels), dtype=bool),
            )
            columns = replace(columns, by_name=columns.by_name | {name: placeholder})
    return valid_formulas


def _resolve_defaults(columns: Columns, formula: Formula, structure: object) -> Formula:
    if isinstance(formula, RowMean) and formula.reverse and formula.scale is None:
        items = [columns[name] for name in formula.items if columns[name].low < columns[name].high]
        low = min((item.low for item in items), default=0)
        return replace(formula, scale=(low, max((item.high for item in items), default=1)))
    if not isinstance(formula, Shift):
        return formula
    time, group = find_time_and_group(columns, structure, formula.time, formula.group)
    if time is None:
        problem = "cannot be computed: no column holds times. Name one (time=column)."
        raise ParameterError("derived", format_formula(formula), problem)
    formula = replace(formula, time=time, group=group)
    keys = _encode_series_periods(formula, columns.by_name, columns[time])
    keys = keys[~np.isnan(keys)]
    if len(pd.unique(keys)) < (1 - MAX_REPEATED_FRACTION) * len(keys):
        problem = (
            f"cannot be computed: several rows have the same {time}. Name the column that tells "
            "their series apart (group=column)."
        )
        raise ParameterError("derived", format_formula(formula), problem)
    return formula


def evaluate_formula(name: str, formula: Formula, by_name: Mapping[str, Column]) -> Column:
    """Return the derived column `name`. A division by zero gives a missing value.

    formula: one whose defaults are resolved.
    """
    if isinstance(formula, RowMean):
        return make_column(name, "number", _compute_row_means(formula, by_name))
    if isinstance(formula, Shift):
        return evaluate_shift(name, formula, by_name, by_name[str(formula.time)])
    if isinstance(formula, Bins):
        values = by_name[formula.column].values
        codes = np.where(np.isnan(values), np.nan, np.digitize(values, formula.edges))
        return make_column(name, "category", codes, formula.labels)
    assert isinstance(formula, tuple)
    left, symbol, right = formula
    left_values = by_name[left].values if isinstance(left, str) else left
    right_values = by_name[right].values if isinstance(right, str) else right
    with np.errstate(all="ignore"):
        return make_column(name, "number", OPERATORS[symbol](left_values, right_values))


def take_item_scores(formula: RowMean, by_name: Mapping[str, Column]) -> Array:
    """Return the (items, rows) answers, after any reversal."""
    scores = np.array([by_name[name].values for name in formula.items])
    is_reversed = np.isin(formula.items, formula.reverse)
    scores[is_reversed] = formula.reversal_sum - scores[is_reversed]
    return scores


def _compute_row_means(formula: RowMean, by_name: Mapping[str, Column]) -> Array:
    scores = take_item_scores(formula, by_name)
    counts = np.count_nonzero(~np.isnan(scores), axis=0)
    return np.nansum(scores, axis=0) / np.where(counts < formula.required_count, np.nan, counts)


def evaluate_shift(
    name: str, formula: Shift, by_name: Mapping[str, Column], grid_column: Column
) -> Column:
    """Return a lag or a difference. Of several values for one period, the last is used.

    grid_column: the times that set the length of a period.
    """
    values = by_name[formula.column].values
    keys = _encode_series_periods(formula, by_name, grid_column)
    history = pd.Series(values, keys)[~np.isnan(keys) & ~np.isnan(values)]
    history = history[~history.index.duplicated(keep="last")]
    lagged = history.reindex(keys - formula.periods).to_numpy()
    return make_column(
        name, "number", values - lagged if isinstance(formula, Difference) else lagged
    )


def _encode_series_periods(
    formula: Shift, by_name: Mapping[str, Column], grid_column: Column
) -> Array:
    """Return (rows,) keys that count periods, and lie far apart for different groups."""
    time_column = by_name[str(formula.time)]
    is_dated = ~np.isnan(time_column.values)
    keys = np.full(len(is_dated), np.nan)
    if not is_dated.any():
        return keys
    keys[is_dated] = _count_periods(time_column, grid_column)
    if formula.group:
        groups = by_name[formula.group].ranks
        span = np.ptp(keys[is_dated]) + formula.periods + 1
        keys += np.where(groups < 0, np.nan, groups * span)
    return keys


def _count_periods(time_column: Column, grid_column: Column) -> Indices:
    """Return the period of each row that has a time."""
    is_dated = ~np.isnan(time_column.values)
    if time_column.kind == "category":
        return encode_periods(time_column)[is_dated]
    grid = PeriodGrid.from_column(grid_column)
    steps = np.diff(grid_column.find_distinct_values())
    if grid_column.kind != "date" and len(steps) and not (steps % 1).any() and steps.max() < 1e15:
        # Survey waves can be one year apart at first, and two later.
        grid = replace(grid, step=float(np.gcd.reduce(steps.astype(np.int64))))
    return grid.to_periods(time_column.values[is_dated])
