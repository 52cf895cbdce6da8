"""Detection of target leakage: predictors that encode the target, so any fit looks perfect."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from lrdash.data.columns import Column, Columns
from lrdash.data.derivations import Difference
from lrdash.data.expressions import Formula, resolve_dependencies
from lrdash.utils.arrays import Array, subsample_rows
from lrdash.utils.formatting import format_list

MAX_SCREENING_ROWS = 40
MAX_COPY_TEST_ROWS = 2000
MAX_REGRESSION_ROWS = 1000
MAX_REGRESSION_PREDICTORS = 200
EXACT_TOLERANCE = 1e-5  # a smaller error, in standard deviations, counts as an exact match
SUM_TOLERANCE = 0.01  # the mean absolute error of a signed sum, in standard deviations

_LOG_FUNCTIONS = (np.log, np.log10, np.log2, np.log1p)


def find_target_copies(target: Column, others: Sequence[Column]) -> list[str]:
    """Return the names of `others` that equal `target` up to rounding, a power of 10 or a log."""
    row_count = len(target.values)
    sampled_rows = np.arange(0, row_count, row_count // MAX_SCREENING_ROWS + 1)
    distinct_values, first_indices = np.unique(target.values[sampled_rows], return_index=True)
    sorted_rows = sampled_rows[first_indices[~np.isnan(distinct_values)]]
    if len(sorted_rows) < 2:
        return []
    # A copy never decreases as the target increases, which cheaply rules out nearly all columns.
    candidates = [column for column in others if column.kind == target.kind]
    for lower_row, upper_row in pairwise(sorted_rows.tolist()):
        candidates = [
            column
            for column in candidates
            if not column.values.item(upper_row) < column.values.item(lower_row)  # NaN passes
        ]
    return [column.name for column in candidates if _is_copy(column.values, target.values)]


def _is_copy(x: Array, y: Array) -> bool:
    rows = subsample_rows(np.flatnonzero(~np.isnan(x + y)), MAX_COPY_TEST_ROWS)
    x = x[rows]
    y = y[rows]
    # A few rows with a few distinct values can match by chance.
    if len(rows) < 40 and len(np.unique(y)) < 6:
        return False
    if not np.ptp(x) or not np.ptp(y):
        return False
    with np.errstate(all="ignore"):
        scale = 10 ** np.round(np.log10(np.abs(x).max() / np.abs(y).max()))
        pairs = [(x, y * scale), (y, x / scale)]
        pairs += [(x, log(y)) for log in _LOG_FUNCTIONS]
        pairs += [(y, log(x)) for log in _LOG_FUNCTIONS]
        return any(_is_rounding_of(rounded, exact) for rounded, exact in pairs)


def _is_rounding_of(rounded: Array, exact: Array) -> bool:
    """Return whether `rounded` is `exact`, possibly rounded to a multiple of a power of 10."""
    max_error = np.abs(rounded - exact).max()
    sd = exact.std()
    if not max_error < sd:  # also true if an undefined log has made either NaN
        return False
    if max_error < EXACT_TOLERANCE * sd:
        return True
    # The largest rounding error approaches half of the rounding unit, and never exceeds that.
    unit = 10 ** np.ceil(np.log10(2 * max_error * (1 - 1e-9)))
    is_on_grid = np.abs(rounded / unit - np.round(rounded / unit)).max() < 1e-4
    return bool(is_on_grid and max_error > 0.35 * unit and unit < sd)


def find_formula_dependencies(columns: Columns, target: str) -> list[str]:
    """Return the columns that `target` is derived from, and those that are derived from it."""
    ancestors = resolve_dependencies([target], _select_same_row_formulas(columns))[:-1]
    return ancestors + _find_descendants(columns, target)


def _select_same_row_formulas(columns: Columns) -> dict[str, Formula]:
    """Return the formulas with only the operands whose value in the same row enters the result."""
    differences = {
        name: Difference(formula.column)
        for name, formula in columns.derived.items()
        if isinstance(formula, Difference)
    }
    return columns.row_formulas | differences


def _find_descendants(columns: Columns, target: str) -> list[str]:
    formulas = _select_same_row_formulas(columns)
    return [
        name
        for name in columns.derived
        if name != target and target in resolve_dependencies([name], formulas)
    ]


def describe_leakage(columns: Columns, target: str, predictors: Sequence[str]) -> str | None:
    """Return a warning that names the `predictors` which leak `target`, or None if none does."""
    target_column = columns[target]
    predictor_columns = [columns[name] for name in predictors]
    descendants = [name for name in _find_descendants(columns, target) if name in predictors]
    if descendants:
        return _format_warning(f"{target} goes into {format_list(descendants)}", "that")
    copies = find_target_copies(target_column, predictor_columns)
    if len(copies) == 1:
        return _format_warning(f"{format_list(copies)} is a copy of {target}", "it")
    if copies:
        return _format_warning(f"{format_list(copies)} are copies of {target}", "them")
    numeric_columns = [column for column in predictor_columns if column.kind != "category"]
    return _describe_linear_identity(target_column, numeric_columns)


def _describe_linear_identity(target: Column, predictors: list[Column]) -> str | None:
    """Return a warning if `target` is a signed sum or an exact linear function of `predictors`."""
    if not 1 < len(predictors) <= MAX_REGRESSION_PREDICTORS:
        return None
    rows = subsample_rows(np.arange(len(target.values)), MAX_REGRESSION_ROWS)
    data = np.array([column.values[rows] for column in (*predictors, target)]).T
    data = data[~np.isnan(data).any(axis=1)]
    if len(data) < len(predictors) + 5:  # too few residual degrees of freedom
        return None
    sds = data.std(axis=0)
    target_sd = sds[-1]
    if not target_sd:
        return None

    standardized = (data - data.mean(axis=0)) / np.where(sds > 0, sds, 1)
    x = standardized[:, :-1]
    y = standardized[:, -1]
    coefficients = np.linalg.lstsq(x, y, rcond=1e-9)[0]
    residual_sd = np.std(y - x @ coefficients)
    support = np.flatnonzero(np.abs(coefficients) > max(1e-6, residual_sd / 2))
    names = format_list([predictors[index].name for index in support])

    if len(support) > 1:
        signs = np.sign(coefficients[support])
        sum_error = np.abs(data[:, support] @ signs - data[:, -1]).mean()
        if sum_error < SUM_TOLERANCE * target_sd:
            if (signs > 0).all():
                return _format_warning(f"{names} add up to {target.name}", "them")
            return _format_warning(f"{target.name} is {names}, added and subtracted", "them")
    if residual_sd < EXACT_TOLERANCE:
        pronoun = "it" if len(support) == 1 else "them"
        return _format_warning(f"{target.name} can be worked out exactly from {names}", pronoun)
    return None


def _format_warning(finding: str, pronoun: str) -> str:
    return f"{finding}, so the fit says nothing new. Take {pronoun} out of the predictors."
