"""The estimated sampling distribution of least-squares coefficients, and Wald tests on it.

Nothing here holds the data. In array shapes, p is the number of coefficients and q the number of
contrasts. Q is the basis in which the weighted columns of the model are orthonormal.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from lrdash.utils import progress
from lrdash.utils.arrays import Array, compute_column_norms
from lrdash.utils.lazy import lazy_property
from lrdash.utils.threads import single_threaded_blas


class NullDistribution(NamedTuple):
    """The distribution of a Wald statistic W of q contrasts: `scale` · W / q follows F(q, `df`).

    df: NaN if no test is possible.
    """

    df: float
    scale: float = 1


NO_TEST = NullDistribution(np.nan, np.nan)


@dataclass(frozen=True, eq=False, kw_only=True)
class CovarianceEstimate:
    """An estimate of the coefficients' covariance in the basis Q.

    meat: (p, p), the covariance of Qᵀe for the errors e.
    df: the degrees of freedom of tests. A subclass may give each contrast fewer.
    absorbed_count: 1 if the intercept is the mean of nested fixed effects, and so gets no test.
    is_reliable: False if the estimator's own check finds that the data violates its assumptions.
    """

    meat: Array
    df: float
    absorbed_count: int = 0
    is_reliable: bool = True

    @lazy_property
    @single_threaded_blas
    def root(self) -> Array:
        """(p, p), a matrix N such that N Nᵀ is `meat`."""
        is_diagonal = not (np.abs(np.triu(self.meat, 1)) > 0).any()
        if is_diagonal:
            return np.diag(np.sqrt(self.meat.diagonal()))
        eigenvalues, eigenvectors = np.linalg.eigh(self.meat)
        return eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))

    def find_null_distribution(self, contrasts: Array) -> NullDistribution:
        """Return the null distribution for the (q, p) `contrasts`, which are in the basis Q."""
        return NullDistribution(self.df)

    def compute_dfs(self, contrasts: Array) -> Array:
        """Return the (q,) degrees of freedom of a t test on each of the (q, p) `contrasts`."""
        return np.full(len(contrasts), self.df, dtype=float)


class VariableDfCovariance(CovarianceEstimate):
    """An estimate whose `find_null_distribution` depends on the contrasts."""

    def compute_dfs(self, contrasts: Array) -> Array:
        rows = progress.track_items(range(len(contrasts)))
        return np.array([self.find_null_distribution(contrasts[[row]]).df for row in rows])


class FTest(NamedTuple):
    """The result of an F test, which is NaN if none is possible. `df` is the numerator's."""

    statistic: float
    df: int
    denominator_df: float
    p_value: float


@dataclass(frozen=True, eq=False)
class SamplingDistribution:
    """The estimates and their covariance.

    estimates: (p,).
    inverse_root: (p, p), which maps coordinates in the basis Q to coefficients.
    """

    estimates: Array
    inverse_root: Array
    covariance: CovarianceEstimate

    @lazy_property
    @single_threaded_blas
    def covariance_root(self) -> Array:
        """(p, p), a matrix S such that S Sᵀ is the covariance of the coefficients."""
        return self.inverse_root @ self.covariance.root

    @lazy_property
    @single_threaded_blas
    def coefficient_dfs(self) -> Array:
        """(p,), the degrees of freedom of each coefficient's t test, or NaN if it has none."""
        absorbed_count = self.covariance.absorbed_count
        dfs = self.covariance.compute_dfs(self.inverse_root[absorbed_count:])
        return np.append(np.full(absorbed_count, np.nan), dfs)

    @property
    def std_errors(self) -> Array:
        """(p,), the standard errors, which are NaN for a coefficient that has no test."""
        std_errors = compute_column_norms(self.covariance_root.T)
        return np.where(np.isnan(self.coefficient_dfs), np.nan, std_errors)

    def compute_contrast_error(self, contrast: Array) -> tuple[float, float]:
        """Return the standard error and degrees of freedom of one (p,) `contrast`, or NaNs."""
        (df,) = self.covariance.compute_dfs(contrast[None] @ self.inverse_root)
        if np.isnan(df):
            return np.nan, np.nan
        return float(np.linalg.norm(contrast @ self.covariance_root)), float(df)

    @single_threaded_blas
    def test_contrasts(self, contrasts: Array) -> FTest:
        """Test the hypothesis C β = 0, for the (q, p) matrix C of `contrasts`."""
        contrast_count = len(contrasts)
        df, scale = NO_TEST
        if contrast_count and not contrasts[:, : self.covariance.absorbed_count].any():
            df, scale = self.covariance.find_null_distribution(contrasts @ self.inverse_root)
        if np.isnan(df):
            return FTest(np.nan, contrast_count, np.nan, np.nan)
        wald_statistic = compute_wald_statistic(
            contrasts @ self.estimates, contrasts @ self.covariance_root
        )
        statistic = scale * wald_statistic / contrast_count
        p_value = float(special.fdtrc(contrast_count, df, statistic))
        return FTest(statistic, contrast_count, df, p_value)


def compute_wald_statistic(estimates: Array, covariance_root: Array) -> float:
    """Return the squared Mahalanobis distance of the (q,) `estimates` from zero.

    covariance_root: a matrix S with q rows, such that S Sᵀ is the covariance of `estimates`.
    """
    if not len(covariance_root):
        return 0
    std_errors = compute_column_norms(covariance_root.T)
    if not (std_errors > 0).all():
        return np.inf
    correlation_root = covariance_root / std_errors[:, None]
    whitened = np.linalg.lstsq(correlation_root, estimates / std_errors, rcond=1e-15)[0]
    return float(whitened @ whitened)


def compute_critical_value(df: Array | float, level: float) -> Array:
    """Return the t quantile for a two-sided interval at confidence `level`."""
    return special.stdtrit(df, (1 + level) / 2)


def orthonormalize_contrasts(contrasts: Array) -> Array:
    """Return a (p, q) orthonormal basis of the space that the (q, p) `contrasts` span."""
    return np.linalg.qr(contrasts.T)[0]
