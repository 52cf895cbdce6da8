"""Tests on residuals, for nonlinearity, lack of fit, unequal variance and autocorrelation."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from lrdash.utils.arrays import EPSILON, Array, Indices, compress_codes, compute_group_means

# The numbers of basis functions that the smooth test tries, from a quadratic to a fast oscillation.
SMOOTH_TEST_ORDERS = (1, 2, 4, 8, 16, 32)
SMOOTH_TEST_BIN_COUNT = 96
MIN_LEVENE_BIN_SIZE = 10


class LackOfFitTest(NamedTuple):
    """The result of the lack-of-fit F test."""

    statistic: float
    df: int
    pure_error_df: int
    p_value: float


@dataclass(frozen=True, eq=False)
class QuantileBins:
    """Bins of about equal size along one variable x. Equal values are in the same bin.

    bin_indices: (rows,), the bin of each row.
    row_counts: (bins,), the number of rows in each bin.
    centres: (bins,), the mean of x in each bin.
    """

    bin_indices: Indices
    row_counts: Indices
    centres: Array

    @staticmethod
    def from_values(x: Array, max_bin_count: int) -> "QuantileBins":
        """Bin the (rows,) values `x`. Ties can give fewer than `max_bin_count` bins."""
        _, value_indices, value_counts = np.unique(x, return_inverse=True, return_counts=True)
        midranks = np.cumsum(value_counts) - value_counts / 2
        value_bins = (midranks * (max_bin_count / len(x))).astype(np.intp)
        bin_indices = compress_codes(value_bins)[value_indices]
        row_counts = np.bincount(bin_indices)
        return QuantileBins(bin_indices, row_counts, np.bincount(bin_indices, x) / row_counts)

    def compute_means(self, values: Array) -> Array:
        """Return the (bins,) means of the (rows,) `values`."""
        return np.bincount(self.bin_indices, values) / self.row_counts

    def compute_levene_p_value(self, residuals: Array, clusters: Indices | None) -> float:
        """Return the p-value of Levene's test for equal variance, or 1 if any bin is too small.

        It uses the square roots of the absolute deviations, so that one outlier cannot decide it.

        residuals: (rows,).
        clusters: (rows,), each row's cluster, or None for independent rows. The F statistic is
            divided by the clusters' design effect.
        """
        bin_count = len(self.row_counts)
        if bin_count < 2 or self.row_counts.min() < MIN_LEVENE_BIN_SIZE:
            return 1.0
        deviations = residuals - self.compute_means(residuals)[self.bin_indices]
        root_deviations = np.sqrt(np.abs(deviations))
        statistic = compute_anova_f(root_deviations, self.bin_indices)
        if clusters is not None:
            statistic /= max(compute_anova_f(root_deviations, clusters), 1)
        return float(special.fdtrc(bin_count - 1, len(residuals) - bin_count, statistic))


def compute_f_test(
    explained_squares: float, df: int, residual_squares: float, residual_df: int
) -> tuple[float, float]:
    """Return the F statistic and p-value for two sums of squares, or (0, 1) if F is undefined."""
    if df < 1 or residual_df < 1 or not residual_squares > 0:
        return 0.0, 1.0
    statistic = max(explained_squares, 0) / df / (residual_squares / residual_df)
    return float(statistic), float(special.fdtrc(df, residual_df, statistic))


def compute_anova_f(values: Array, groups: Indices) -> float:
    """Return the one-way ANOVA F statistic of the (rows,) `values` by the (rows,) `groups`.

    If the groups are clusters, it estimates their design effect.
    """
    groups = compress_codes(groups)
    group_sizes = np.bincount(groups)
    group_count = len(group_sizes)
    group_deviations = compute_group_means(groups, values) - values.mean()
    between_squares = float(group_sizes @ group_deviations**2)
    within_squares = float(values.var()) * len(values) - between_squares
    statistic, _ = compute_f_test(
        between_squares, group_count - 1, within_squares, len(values) - group_count
    )
    return statistic


def compute_smooth_test(x: Array, residuals: Array) -> tuple[float, float]:
    """Test whether the (rows,) `residuals` depend nonlinearly on the (rows,) variable `x`.

    As in the smooth test of Neyman (1937), the residuals are regressed on ever more basis
    functions: x², and then cosines of the rank of x.

    Returns the fraction of the sum of squares about a straight line that the most significant order
    explains, and its p-value with a Bonferroni correction for the orders tried.
    """
    row_count = len(x)
    bins = QuantileBins.from_values(x, SMOOTH_TEST_BIN_COUNT)
    max_order = min(len(bins.row_counts) - 2, row_count // 4, SMOOTH_TEST_ORDERS[-1])
    if max_order < 1:
        return 0.0, 1.0

    # An orthonormal (bins, 2 + max_order) basis, whose first two columns span the straight lines.
    quantiles = (np.cumsum(bins.row_counts) - bins.row_counts / 2) / row_count
    z = (bins.centres - x.mean()) / x.std()
    cosines = np.cos(np.pi * np.outer(quantiles, np.arange(2, max_order + 1)))
    sqrt_counts = np.sqrt(bins.row_counts)
    regressors = np.column_stack([np.ones(len(z)), z, z**2, cosines])
    basis = np.linalg.qr(regressors * sqrt_counts[:, None])[0]

    component_squares = ((bins.compute_means(residuals) * sqrt_counts) @ basis) ** 2
    total_squares = residuals @ residuals - component_squares[:2].sum()
    orders = sorted({min(order, max_order) for order in SMOOTH_TEST_ORDERS})
    explained_squares = [component_squares[2 : 2 + order].sum() for order in orders]
    p_values = [
        compute_f_test(explained, order, total_squares - explained, row_count - 2 - order)[1]
        for explained, order in zip(explained_squares, orders, strict=True)
    ]
    best_index = int(np.argmin(p_values))
    fraction = float(explained_squares[best_index] / total_squares) if total_squares > 0 else 0.0
    return fraction, min(p_values[best_index] * len(orders), 1.0)


def compute_lack_of_fit_test(
    predictor_values: Array, residuals: Array, weights: Array, parameter_count: int
) -> LackOfFitTest:
    """Test the mean residuals of replicates against the pure error within them.

    predictor_values: (rows, predictors). Rows with equal values are replicates.
    residuals, weights: (rows,).
    """
    groups = np.unique(predictor_values, axis=0, return_inverse=True)[1]
    group_count = int(groups.max()) + 1
    means = compute_group_means(groups, residuals, weights)[groups]
    lack_of_fit_squares = float(weights @ means**2)
    pure_error_squares = float(weights @ (residuals - means) ** 2)
    if pure_error_squares < EPSILON * lack_of_fit_squares:  # the replicates are exact copies
        pure_error_squares = 0.0
    df = group_count - parameter_count
    pure_error_df = len(groups) - group_count
    statistic, p_value = compute_f_test(lack_of_fit_squares, df, pure_error_squares, pure_error_df)
    return LackOfFitTest(statistic, df, pure_error_df, p_value)


def compute_koenker_test(
    squared_residuals: Array, regressor_blocks: Iterable[Array]
) -> tuple[float, float]:
    """Return the statistic and p-value of the studentized Breusch–Pagan test (Koenker, 1981).

    The statistic is n R², from regressing the squared residuals on the regressors and a constant.

    squared_residuals: (n,).
    regressor_blocks: consecutive (rows, regressors) blocks that cover the n rows. The regressors
        should be of order 1, because the normal equations are solved without scaling.
    """
    centred = squared_residuals - squared_residuals.mean()
    gram = np.zeros(1)  # Both sums broadcast to their full shape in the first iteration.
    cross_products = np.zeros(1)
    start = 0
    for block in regressor_blocks:
        columns = np.column_stack([np.ones(len(block)), block])
        gram = gram + columns.T @ columns
        cross_products = cross_products + centred[start : start + len(block)] @ columns
        start += len(block)

    coefficients, _, rank, _ = np.linalg.lstsq(gram, cross_products, rcond=1e-10)
    explained_squares = coefficients @ cross_products
    total_squares = max(centred @ centred, 1e-300)  # Never divide by zero.
    statistic = float(len(squared_residuals) * explained_squares / total_squares)
    p_value = float(special.chdtrc(rank - 1, statistic)) if rank > 1 else 1.0
    return statistic, p_value


def compute_ljung_box_test(innovations: Array, max_lag: int) -> float:
    """Return the p-value of the Ljung–Box test (1978) on the innovations of an AR(1) fit.

    innovations: (n,), with mean zero.
    max_lag: at least 2, since the fit uses one degree of freedom.
    """
    count = len(innovations)
    lags = np.arange(1, min(max_lag, count - 1) + 1)
    autocovariances = np.array([innovations[lag:] @ innovations[:-lag] for lag in lags])
    autocorrelations = autocovariances / (innovations @ innovations)
    statistic = count * (count + 2) * np.sum(autocorrelations**2 / (count - lags))
    return float(special.chdtrc(max_lag - 1, statistic))
