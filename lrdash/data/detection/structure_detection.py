"""Detection of dependence between rows, by testing candidate columns against OLS residuals.

A group candidate gets an F test for group effects, and a time candidate gets a test for positive
autocorrelation. The significance level has a Bonferroni correction for the number of candidates. If
no test is significant, a candidate is still selected if its name or layout leaves no doubt.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from lrdash.data.clusters import encode_periods, has_same_groups
from lrdash.data.columns import Column, Columns
from lrdash.data.detection import candidates, panels
from lrdash.data.structure import INDEPENDENT, Groups, Structure, Time
from lrdash.utils.arrays import (
    Array,
    Indices,
    compress_codes,
    compute_column_norms,
    compute_group_means,
    subsample_rows,
)
from lrdash.utils.threads import single_threaded_blas

FALSE_POSITIVE_RATE = 0.005  # for a table of independent rows, over all its candidates
# The lags to test, each with its fraction of the significance level.
ALPHA_FRACTION_BY_LAG = {1: 0.7, 4: 0.1, 7: 0.1, 12: 0.1}
# A significant result is ignored unless it also exceeds these effect sizes.
MIN_F_RATIO = 1.1
MIN_AUTOCORRELATION = 0.1
MIN_GROUP_VARIANCE_FRACTION = 0.02  # only for a candidate that may be a quantity

MAX_ROWS = 8_000
MAX_PERIODS = MAX_ROWS // 4
MAX_TERMS = 60
MAX_ENCODED_LEVELS = 30  # a category with more levels is omitted from the regression
MAX_STEP_TERMS = 20  # beyond this many, no further predictor is expanded into steps
STEP_BIN_COUNT = 12
WINSORIZING_SDS = 3
_TINY = 1e-300  # prevents division by zero


class _Projection(NamedTuple):
    residuals: Array
    rank: int


def detect_structure(columns: Columns, target: str, predictors: Sequence[str]) -> Structure:
    """Return the group or time structure that the table shows, or else `INDEPENDENT`.

    The regression uses untransformed columns, so the result does not depend on logs, powers or the
    method. Groups take precedence over time.
    """
    group_columns = [
        column
        for column in candidates.find_group_candidates(columns)
        if column.name != target and list(predictors) != [column.name]  # as in one-way ANOVA
    ]
    time_columns = [
        column for column in candidates.find_time_candidates(columns) if column.name != target
    ]
    if not group_columns and not time_columns:
        return INDEPENDENT
    y = columns[target].values
    predictor_columns = [columns[name] for name in predictors]
    alpha = FALSE_POSITIVE_RATE / (len(group_columns) + len(time_columns))
    with single_threaded_blas:
        f_ratios = {
            column.name: _compute_group_f_ratio(y, predictor_columns, column, alpha)
            for column in group_columns
        }
        if max(f_ratios.values(), default=0) > MIN_F_RATIO:
            return Groups(max(f_ratios, key=f_ratios.__getitem__))
        evident = [column for column in group_columns if panels.is_evident_group(columns, column)]
        if evident:
            # Clustering by the coarsest grouping also covers those nested in it.
            return Groups(min(evident, key=lambda column: column.ranks.max()).name)
        for column in time_columns:
            if panels.is_regular_series(column):
                return Time(column.name)
            if _compute_autocorrelation(y, predictor_columns, column, alpha) > MIN_AUTOCORRELATION:
                return Time(column.name)
    return INDEPENDENT


def _compute_residuals(
    y: Array, predictors: list[Column], rows: Indices, extra_terms: Sequence[np.ndarray] = ()
) -> tuple[Array, Array]:
    """Return the (rows,) winsorised OLS residuals, and the (rows, terms) matrix that was used.

    The response is centred and scaled to unit norm, so the residual sum of squares is about 1 − R².
    The matrix has a constant, and the terms that are most correlated with the response.
    """
    # The zero term keeps the matrix two-dimensional if there is no other.
    terms = [np.zeros(len(rows)), *extra_terms]
    for column in predictors:
        values = column.values[rows]
        if column.kind != "category":
            midrange = column.low / 2 + column.high / 2
            terms.append(np.where(np.isnan(values), midrange, values))
        elif len(column.levels) <= MAX_ENCODED_LEVELS:
            terms += [values == level for level in range(1, len(column.levels))]
    x = np.nan_to_num(np.array(terms, dtype=float).T)
    x = _normalize_columns(x - x.mean(axis=0))
    y = _normalize_columns((y[rows] - y[rows].mean())[:, None])[:, 0]
    term_count = min(MAX_TERMS, len(rows) // 3)
    strongest = np.argsort(-np.abs(y @ x))[:term_count]
    x = np.column_stack([np.full(len(rows), len(rows) ** -0.5), x[:, strongest]])
    residuals = _project_out(x, y).residuals
    if residuals @ residuals < 1e-20:  # an exact fit leaves only rounding error
        return 0 * residuals, x
    bound = WINSORIZING_SDS * residuals.std()
    return _project_out(x, np.clip(residuals, -bound, bound)).residuals, x


def _normalize_columns(x: Array) -> Array:
    # Dividing by the maximum first prevents overflow in the norm.
    x = x / np.maximum(np.abs(x).max(axis=0), _TINY)
    return x / np.maximum(compute_column_norms(x), _TINY)


def _project_out(x: Array, y: Array) -> _Projection:
    """Regress `y` on `x`. The rank's absolute tolerance assumes column norms of at most 1."""
    left_vectors, singular_values, _ = np.linalg.svd(x, full_matrices=False)
    basis = left_vectors[:, singular_values > 1e-8]
    return _Projection(y - basis @ (y @ basis), basis.shape[1])


def _compute_group_f_ratio(
    y: Array, predictors: list[Column], group_column: Column, alpha: float
) -> float:
    """Return the F ratio for adding one effect per group, or 0 if not significant at `alpha`."""
    rows = _sample_group_rows(y, group_column.ranks)
    if len(rows) < 2 * candidates.MIN_GROUPS:
        return 0.0
    groups = compress_codes(group_column.ranks[rows])
    group_sizes = np.bincount(groups)
    group_count = len(group_sizes)
    covariates = [column for column in predictors if not has_same_groups(group_column, column)]
    extra_terms = _make_step_terms(covariates, rows, groups)
    min_ratio = 1.0
    # A number with a smooth effect is a quantity, such as years of schooling, whatever its name.
    # A polynomial in it absorbs that effect.
    if group_column.kind == "number" and not candidates.is_group_identifier(group_column):
        value_range = group_column.high - group_column.low
        scaled = (group_column.values[rows] - group_column.low) / value_range
        degree = min(group_count // 6, 2) + 1
        extra_terms += [scaled**power for power in range(1, degree + 1)]
        min_ratio += MIN_GROUP_VARIANCE_FRACTION * group_sizes.mean()

    residuals, x = _compute_residuals(y, covariates, rows, extra_terms)
    demeaned = np.array(
        [values - compute_group_means(groups, values)[groups] for values in (residuals, *x.T)]
    ).T
    within = _project_out(demeaned[:, 1:], demeaned[:, 0])
    numerator_df = group_count + within.rank - _project_out(x, residuals).rank
    denominator_df = len(rows) - group_count - within.rank
    if numerator_df < 1 or denominator_df < 3 or not residuals.any():
        return 0.0
    within_rss = within.residuals @ within.residuals
    between_mean_square = float((residuals @ residuals - within_rss) / numerator_df)
    within_mean_square = max(float(within_rss) / denominator_df, _TINY)
    ratio = between_mean_square / within_mean_square
    if ratio > min_ratio and special.fdtrc(numerator_df, denominator_df, ratio) < alpha:
        return ratio
    return 0.0


def _sample_group_rows(y: Array, codes: Indices) -> Indices:
    """Return at most `MAX_ROWS` rows that have a group and a response."""
    # With many groups, sample entire groups first, keeping at least 100 of them.
    stride = max(min(len(codes) // MAX_ROWS, codes.max() // 100), 1)
    eligible_mask = (codes >= 0) & (codes % stride == 0) & ~np.isnan(y)
    return subsample_rows(np.flatnonzero(eligible_mask), MAX_ROWS)


def _make_step_terms(predictors: list[Column], rows: Indices, groups: Indices) -> list[np.ndarray]:
    """Return (rows,) step functions of each time or dose that varies mainly within groups.

    Without them, a nonlinear trend would inflate the residuals and hide the group effects.
    """
    steps: list[np.ndarray] = []
    for column in predictors[: candidates.MAX_SEARCHED_COLUMNS]:
        if column.kind == "category" or len(steps) > MAX_STEP_TERMS:
            continue
        values = column.values[rows]
        if candidates.is_time_index(column) or 2 < len(np.unique(values)) <= STEP_BIN_COUNT:
            group_means = compute_group_means(groups, values)
            if group_means[groups].var() < values.var() / 2:
                probabilities = np.linspace(0, 1, STEP_BIN_COUNT + 1)[:-1]
                thresholds = np.quantile(values, probabilities, method="lower")
                steps += [values > threshold for threshold in np.unique(thresholds)]
    return steps


def _compute_autocorrelation(
    y: Array, predictors: list[Column], time_column: Column, alpha: float
) -> float:
    """Return the residual autocorrelation at the first significant lag, or 0 if there is none."""
    codes = encode_periods(time_column)
    first_period = max(codes.max() - MAX_PERIODS, 0)
    rows = subsample_rows(np.flatnonzero((codes >= first_period) & ~np.isnan(y)), MAX_ROWS)
    if len(rows) < candidates.MIN_PERIODS:
        return 0.0
    rows = rows[np.argsort(codes[rows], kind="stable")]
    residuals, _ = _compute_residuals(y, predictors, rows)
    # Predictors that are components or bounds of the target leave too little residual to test.
    if residuals @ residuals < 0.01:
        residuals, _ = _compute_residuals(y, [time_column], rows)
    # Pool the rows of each period. Those of one year are consecutive months, so they stay apart.
    if not time_column.has_year_range:
        periods = compress_codes(codes[rows])
        residuals = np.bincount(periods, residuals) / np.sqrt(np.bincount(periods))
    period_count = len(residuals)
    if period_count < candidates.MIN_PERIODS or not residuals.any():
        return 0.0
    for lag, alpha_fraction in ALPHA_FRACTION_BY_LAG.items():
        if lag >= period_count / 3:
            continue
        autocorrelation = float(residuals[lag:] @ residuals[:-lag] / (residuals @ residuals))
        # Its approximate mean and variance for independent rows (Ljung and Box, 1978).
        null_mean = -1 / period_count
        null_variance = (period_count - lag) / period_count / (period_count + 2)
        z_score = (autocorrelation - null_mean) / np.sqrt(null_variance)
        if special.ndtr(-z_score) < alpha * alpha_fraction:
            return autocorrelation
    return 0.0
