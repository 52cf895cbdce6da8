"""Null distributions for tests with a cluster-robust covariance.

The notation is that of `cluster_covariance`. Each of q contrasts is normalised to unit variance
under independent errors, so the variance that a group contributes is its share of the total.
"""

from dataclasses import dataclass

import numpy as np

from lrdash.analysis.inference.sampling_distribution import (
    NO_TEST,
    NullDistribution,
    VariableDfCovariance,
    orthonormalize_contrasts,
)
from lrdash.utils.arrays import Array

# Clustered errors omit the variance along a single-group direction. A contrast gets no test if
# that is over this share of its variance.
MAX_SINGLE_GROUP_SHARE = 0.05
# Above either limit, the terms for pairs of groups in the degrees of freedom are approximated.
MAX_PAIR_TERM_CELLS = 4e6
MAX_PAIR_TERM_MULTIPLICATIONS = 2e9
MIN_DENOMINATOR_DF = 1e-6  # less than this is rounding error around zero


@dataclass(frozen=True, eq=False, kw_only=True)
class ClusterCovariance(VariableDfCovariance):
    """A cluster-robust covariance whose tests all have `df` degrees of freedom.

    single_group_directions: (directions, r) orthonormal rows, along which one group has all of the
        leverage. Its residuals are then zero, whatever its errors.
    """

    single_group_directions: Array

    def find_null_distribution(self, contrasts: Array) -> NullDistribution:
        # A covariance from G groups has rank at most G − 1, which limits the contrasts.
        if len(contrasts) > self.df:
            return NO_TEST
        basis = orthonormalize_contrasts(contrasts)[self.absorbed_count :]
        loadings = self.single_group_directions @ basis
        if loadings.size and np.linalg.norm(loadings, 2) ** 2 > MAX_SINGLE_GROUP_SHARE:
            return NO_TEST
        return self._match_moments(basis)

    def _match_moments(self, basis: Array) -> NullDistribution:
        """Return the null distribution for a testable (r, q) `basis` of contrasts."""
        return NullDistribution(self.df)


@dataclass(frozen=True, eq=False, kw_only=True)
class SatterthwaiteCovariance(ClusterCovariance):
    """The CR2 covariance, whose tests have degrees of freedom that depend on the contrast.

    The estimate is approximated by a Wishart distribution with the same mean and total variance.
    For one contrast that gives the Satterthwaite degrees of freedom of Bell and McCaffrey (2002),
    and for several the HTZ test of Pustejovsky and Tipton (2018).

    factors: (stored groups, k, r), each F padded with zeros and without single-group directions.
    eigenvalues: (stored groups, k), the squared norms of their rows.
    group_count: the number of groups. Those that are not stored have the least leverage.
    """

    factors: Array
    eigenvalues: Array
    group_count: int

    def _match_moments(self, basis: Array) -> NullDistribution:
        contrast_count = basis.shape[1]
        loadings = self.factors @ basis
        variance = _sum_squared_shares(loadings)
        omitted_count = self.group_count - len(self.factors)
        if omitted_count or not self._can_sum_pair_terms(contrast_count):
            variance = self._approximate_variance(variance, basis, loadings, omitted_count)
        else:
            variance += self._sum_pair_terms(loadings)

        # The variance is zero for a contrast among fixed effects alone.
        min_variance = contrast_count * (contrast_count + 1) / self.group_count
        wishart_df = max(self.group_count * min_variance / max(variance, min_variance), 1)
        df = wishart_df - contrast_count + 1
        return NullDistribution(df, df / wishart_df) if df > MIN_DENOMINATOR_DF else NO_TEST

    def _can_sum_pair_terms(self, contrast_count: int) -> bool:
        group_count, _, column_count = self.factors.shape
        cell_count = (column_count * contrast_count) ** 2
        return (
            cell_count <= MAX_PAIR_TERM_CELLS
            and group_count * cell_count <= MAX_PAIR_TERM_MULTIPLICATIONS
        )

    def _sum_pair_terms(self, loadings: Array) -> float:
        """Return Σ tr(P P) + tr(P)² over pairs of distinct groups i and j, where P = Bᵢᵀ Bⱼ.

        B is Fᵀ (I − Λ)^(−½) times the group's `loadings`. Summing the outer products of each B with
        itself first makes the cost linear in the number of groups.
        """
        b = self.factors.mT @ (loadings / np.sqrt(1 - self.eigenvalues)[..., None])
        group_count, column_count, contrast_count = b.shape
        flat_b = b.reshape(group_count, -1)
        moments = (flat_b.T @ flat_b).reshape((column_count, contrast_count) * 2)
        all_pairs = np.sum(moments * (moments + moments.swapaxes(1, 3)))
        return float(all_pairs - _sum_squared_shares(b))

    def _approximate_variance(
        self, stored_variance: float, basis: Array, loadings: Array, omitted_count: int
    ) -> float:
        """Add the omitted groups as equal shares, and the pair terms as in a balanced design."""
        variance = stored_variance
        flat_loadings = loadings.reshape(-1, basis.shape[1])
        if omitted_count:
            remainder = basis.T @ basis - flat_loadings.T @ flat_loadings
            variance += (np.sum(remainder**2) + np.trace(remainder) ** 2) / omitted_count
        mean_eigenvalue = np.mean(self.eigenvalues.ravel() @ flat_loadings**2)
        return float(variance / (1 - mean_eigenvalue))


def _sum_squared_shares(loadings: Array) -> float:
    """Return Σ tr(D D) + tr(D)² over the groups, where D = Lᵀ L for each L of `loadings`."""
    if loadings.shape[1] < loadings.shape[2]:  # L Lᵀ is smaller, and has the same traces
        loadings = loadings.mT
    shares = loadings.mT @ loadings
    return float(np.sum(shares**2) + np.sum(np.trace(shares, axis1=1, axis2=2) ** 2))
