"""The covariance of least-squares coefficients when the errors follow an AR(1) or ARMA process.

A short series says little about its autocorrelation, and a single estimate of it gives tests that
reject too often. Tests are therefore averaged over the posterior that `error_models` computes.

The notation is that of `covariance`, with T periods. The rows of one period are pooled, and their
variation within it is treated as clustered by period.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from lrdash.analysis.inference.covariance import ResidualBlock, SandwichInput
from lrdash.analysis.inference.error_models import (
    IDENTITY_FILTER,
    MAX_RETAINED_FILTERS,
    POSTERIOR_POINT_COUNT,
    ErrorFilter,
    compute_posterior,
    list_arma_priors,
)
from lrdash.analysis.inference.residual_tests import compute_koenker_test, compute_ljung_box_test
from lrdash.analysis.inference.sampling_distribution import (
    CovarianceEstimate,
    NullDistribution,
    VariableDfCovariance,
    compute_critical_value,
    orthonormalize_contrasts,
)
from lrdash.utils import memory, progress
from lrdash.utils.arrays import Array

# The degrees of freedom make a t interval at this level equal to the averaged one.
MATCHED_LEVEL = 0.95
CRITICAL_VALUE_RATIOS = np.geomspace(1, 100, 40)

MISFIT_SIGNIFICANCE = 0.02
MIN_LJUNG_BOX_LAGS = 12
MAX_VARIANCE_REGRESSORS = 20
RANK_TOLERANCE = 1e-8
WORKING_COPIES = 6


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoregressiveCovariance(VariableDfCovariance):
    """The covariance at the posterior median, with degrees of freedom for its uncertainty.

    candidate_meats: (points, p, p), the covariance under each error model.
    probabilities: (points,), the posterior probability of each.
    ar1_probability: the posterior probability that the errors are AR(1).
    """

    candidate_meats: Array
    probabilities: Array
    ar1_probability: float

    def find_null_distribution(self, contrasts: Array) -> NullDistribution:
        dfs = [self._match_df(contrast) for contrast in orthonormalize_contrasts(contrasts).T]
        return NullDistribution(float(len(dfs) / np.sum(np.reciprocal(dfs))))

    def _match_df(self, contrast: Array) -> float:
        """Return the degrees of freedom whose critical value is that of the averaged t test."""
        variances = self.candidate_meats @ contrast @ contrast
        if not (variances > 0).all():
            return float(self.df)
        std_error_ratios = np.sqrt(contrast @ self.meat @ contrast / variances)
        critical_values = compute_critical_value(self.df, MATCHED_LEVEL) * CRITICAL_VALUE_RATIOS
        tail_areas = 2 * special.stdtr(self.df, -np.outer(critical_values, std_error_ratios))
        log_p_values = np.log(np.maximum(tail_areas @ self.probabilities, 1e-300))
        critical_value = np.interp(-np.log(1 - MATCHED_LEVEL), -log_p_values, critical_values)
        return float(min(special.stdtridf((1 + MATCHED_LEVEL) / 2, critical_value), self.df))


def estimate_ar1(data: SandwichInput) -> CovarianceEstimate:
    """Return the covariance under first-order autoregressive errors."""
    return _estimate_covariance(data, {IDENTITY_FILTER: 1})


def estimate_arma(data: SandwichInput) -> CovarianceEstimate:
    """Return the covariance under AR(1) errors that may have a moving-average or seasonal term."""
    return _estimate_covariance(data, list_arma_priors(data.period_count))


def _estimate_covariance(
    data: SandwichInput, priors: Mapping[ErrorFilter, float]
) -> CovarianceEstimate:
    """Return the estimate, which is NaN if the periods leave no degrees of freedom.

    priors: the prior probability of each filter.
    """
    coefficient_count = data.coefficient_count
    point_count = POSTERIOR_POINT_COUNT * min(len(priors), MAX_RETAINED_FILTERS)
    matrix_count = point_count + 3 * len(priors)
    cell_count = WORKING_COPIES * data.period_count + matrix_count * coefficient_count
    memory.reserve_bytes(cell_count * coefficient_count * np.dtype(float).itemsize)
    q, residuals, within_meat = _pool_periods(data)
    left_vectors, singular_values, _ = np.linalg.svd(q, full_matrices=False)
    basis = left_vectors[:, singular_values > RANK_TOLERANCE]
    df = len(residuals) - basis.shape[1]
    if not df:
        return CovarianceEstimate(meat=within_meat * np.nan, df=np.nan, is_reliable=False)

    models, probabilities = compute_posterior(basis, residuals, priors)
    meats = np.empty((len(models), coefficient_count, coefficient_count))
    for index, model in enumerate(progress.track_items(models)):
        meats[index] = model.compute_meat(q) + within_meat

    is_ar1 = np.array([model.error_filter == IDENTITY_FILTER for model in models])
    order = np.argsort([model.rho for model in models])
    median_index = order[np.searchsorted(probabilities[order].cumsum(), 0.5)]
    return AutoregressiveCovariance(
        meat=meats[median_index],
        df=df,
        is_reliable=_is_white_noise(models[median_index].compute_innovations(residuals), q[1:]),
        candidate_meats=meats,
        probabilities=probabilities,
        ar1_probability=float(probabilities[is_ar1].sum()),
    )


def _pool_periods(data: SandwichInput) -> tuple[Array, Array, Array]:
    """Return the (T, p) rows of Q and (T,) residuals, and the (p, p) meat within periods.

    A period of m rows is represented by their sum divided by √m.
    """

    def make_columns(block: ResidualBlock) -> Array:
        return np.column_stack([block.compute_scores(), block.q, block.residual])

    sums = np.vstack(list(data.iter_cluster_sums(data.periods, make_columns)))
    scores = sums[:, : data.coefficient_count]
    pooled = sums[:, data.coefficient_count :] / np.sqrt(np.bincount(data.periods))[:, None]
    q = pooled[:, :-1]
    residuals = pooled[:, -1]
    within_scores = scores - q * residuals[:, None]
    return q, residuals, within_scores.T @ within_scores


def _is_white_noise(innovations: Array, q: Array) -> bool:
    """Return whether the innovations pass tests for autocorrelation and for unequal variance."""
    period_count = len(innovations)
    if not innovations.std():
        return True
    standardized = (innovations - innovations.mean()) / innovations.std()
    long_lag = min(max(round(period_count**0.5), MIN_LJUNG_BOX_LAGS), period_count // 4)
    p_values = [compute_ljung_box_test(standardized, max_lag) for max_lag in (2, max(long_lag, 2))]
    regressors = period_count * q[:, :MAX_VARIANCE_REGRESSORS] ** 2
    p_values.append(compute_koenker_test(standardized**2, [regressors])[1])
    return min(p_values) >= MISFIT_SIGNIFICANCE
