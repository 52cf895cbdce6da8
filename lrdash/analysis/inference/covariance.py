"""Sandwich estimators for independent rows and for a time series, and their common input.

They work in the basis Q, in which the weighted columns of the model are orthonormal. There the
sandwich's bread is the identity, so each estimates only the meat: the (p, p) covariance of Qᵀe. In
the formulas, n is the number of rows and p the number of coefficients. Row i has the coordinates
qᵢ, the weighted residual eᵢ, the leverage hᵢ = ‖qᵢ‖² and the score qᵢ eᵢ.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import chain
from typing import NamedTuple

import numpy as np

from lrdash.analysis.inference.sampling_distribution import CovarianceEstimate
from lrdash.analysis.models.base import has_unit_leverage
from lrdash.data.design.fixed_effects import FixedEffects
from lrdash.utils.arrays import Array, Indices, iter_blocks
from lrdash.utils.threads import map_in_threads

# The maximum size of an array of row scores or cluster scores.
MAX_SCORE_BATCH_CELLS = 2**20


class ResidualBlock(NamedTuple):
    """The regression quantities of some training rows.

    q: (rows, p), their rows of Q.
    residual: (rows,), their residuals times the square roots of their weights.
    leverage: (rows,).
    """

    q: Array
    residual: Array
    leverage: Array

    def compute_scores(self) -> Array:
        """Return the (rows, p) scores."""
        return self.q * self.residual[:, None]


class Absorption(NamedTuple):
    """What the cluster-robust estimators need to know about absorbed fixed effects.

    nested_df: the number of effects, besides the intercept, that are nested in the groups.
    take_crossed_leverage: returns the leverage of the other effects, at some training positions.
    """

    nested_df: int
    take_crossed_leverage: Callable[[Indices], Array]

    @staticmethod
    def from_effects(effects: FixedEffects, groups: Indices | None) -> "Absorption":
        """Classify the factors of `effects` by the (n,) `groups`, if there are any."""
        demeaner = effects.demeaner
        nested = [] if groups is None else effects.list_nested_factors(groups)
        crossed = [index for index in range(len(effects.names)) if index not in nested]
        crossed_df = sum(len(demeaner.level_weights[index]) - 1 for index in crossed)
        nested_df = max(demeaner.rank - crossed_df, 0) if nested else 0
        return Absorption(nested_df, partial(demeaner.sum_level_shares, factors=crossed))


class SandwichInput(NamedTuple):
    """What the estimators need to know about a least-squares fit.

    take_rows: computes the `ResidualBlock` at some positions among the training rows.
    sigma: the residual standard deviation.
    groups: (n,), each row's group numbered from 0, or None if the rows are not grouped.
    period_codes: (n,), each row's period numbered from 0, or None if there is no time column.
    absorption: None unless fixed effects are absorbed.
    requested_lags: the maximum lag of the Newey–West estimator, or None for the default.
    """

    take_rows: Callable[[Indices | slice], ResidualBlock]
    row_count: int
    coefficient_count: int
    sigma: float
    groups: Indices | None
    period_codes: Indices | None
    residual_df: int
    absorption: Absorption | None
    requested_lags: int | None

    @property
    def absorbed_count(self) -> int:
        """1 if the intercept is the mean of the groups' fixed effects, and otherwise 0."""
        return int(bool(self.absorption and self.absorption.nested_df))

    @property
    def within_column_count(self) -> int:
        """The number of columns of Q that follow any absorbed intercept."""
        return self.coefficient_count - self.absorbed_count

    @property
    def periods(self) -> Indices:
        """(n,), each row's period. With no time column, each row is one period."""
        return np.arange(self.row_count) if self.period_codes is None else self.period_codes

    @property
    def period_count(self) -> int:
        return int(self.periods.max()) + 1

    @property
    def lags(self) -> int:
        """The maximum Newey–West lag, by default 1.3 √T for T periods (Lazarus et al., 2018).

        The textbook rule gives fewer lags, and its tests reject too often.
        """
        lags = self.requested_lags
        if lags is None:
            lags = round(1.3 * self.period_count**0.5)
        return min(lags, self.period_count - 1)

    def iter_blocks(self) -> Iterator[ResidualBlock]:
        """Yield all the training rows in order, in blocks that are computed in threads."""
        blocks = list(iter_blocks(self.row_count, self.coefficient_count))
        return map_in_threads(self.take_rows, blocks)

    def iter_cluster_sums(
        self, clusters: Indices, make_columns: Callable[[ResidualBlock], Array]
    ) -> Iterator[Array]:
        """Yield (clusters, columns) sums within clusters, in batches of consecutive clusters.

        A batch's rows are read in table order, which is several times faster than cluster order.

        clusters: (n,), each row's group or period numbered from 0.
        make_columns: returns the (rows, columns) values to sum.
        """
        cluster_count = int(clusters.max()) + 1
        batch_size = max(MAX_SCORE_BATCH_CELLS // self.coefficient_count, 1)

        def sum_columns(first_cluster: int, positions: Indices) -> Array:
            columns = make_columns(self.take_rows(positions))
            cluster_offsets = clusters[positions] - first_cluster
            sum_count = min(batch_size, cluster_count - first_cluster)
            sums = [np.bincount(cluster_offsets, column, sum_count) for column in columns.T]
            return np.array(sums, float).T

        for first_cluster in range(0, cluster_count, batch_size):
            stop_cluster = first_cluster + batch_size
            positions = np.flatnonzero((clusters >= first_cluster) & (clusters < stop_cluster))
            row_batches = np.array_split(positions, math.ceil(len(positions) / batch_size))
            yield reduce(np.add, map_in_threads(partial(sum_columns, first_cluster), row_batches))


def estimate_classical(data: SandwichInput) -> CovarianceEstimate:
    """Return σ² I, which assumes independent errors of equal variance (the Gauss–Markov model)."""
    meat = np.eye(data.coefficient_count) * data.sigma**2
    return CovarianceEstimate(meat=meat, df=data.residual_df or np.nan)


def estimate_hc1(data: SandwichInput) -> CovarianceEstimate:
    """Return n / (n − p) Σ eᵢ² qᵢ qᵢᵀ (White, 1980; MacKinnon and White, 1985)."""
    block_scores = (block.compute_scores() for block in data.iter_blocks())
    meat = reduce(np.add, (scores.T @ scores for scores in block_scores))
    return CovarianceEstimate(meat=meat * data.row_count / data.residual_df, df=data.residual_df)


def estimate_hc3(data: SandwichInput) -> CovarianceEstimate:
    """Return Σ (eᵢ / (1 − hᵢ))² qᵢ qᵢᵀ (MacKinnon and White, 1985).

    The leave-one-out residual eᵢ / (1 − hᵢ) is undefined for hᵢ = 1, where σ replaces it.
    """
    meat = np.zeros((data.coefficient_count, data.coefficient_count))
    for q, residual, leverage in data.iter_blocks():
        is_undefined = has_unit_leverage(leverage)
        leverage_complement = np.where(is_undefined, 1, 1 - leverage)
        leave_one_out_residual = np.where(is_undefined, data.sigma, residual / leverage_complement)
        scores = q * leave_one_out_residual[:, None]
        meat += scores.T @ scores
    return CovarianceEstimate(meat=meat, df=data.residual_df)


def estimate_hac(data: SandwichInput) -> CovarianceEstimate:
    """Return n / (n − p) Σₜ Σⱼ (1 − |j| / (L + 1)) sₜ sₜ₋ⱼᵀ over |j| ≤ L (Newey and West, 1987).

    Here L is `data.lags`, and sₜ is the sum of the scores in period t. The double sum equals
    Σ m mᵀ / (L + 1) over the moving sums m of L + 1 consecutive sₜ, which are computed as
    differences of cumulative sums.
    """
    coefficient_count = data.coefficient_count
    window_size = data.lags + 1
    meat = np.zeros((coefficient_count, coefficient_count))
    previous_sums = np.zeros((window_size, coefficient_count))
    period_scores = data.iter_cluster_sums(data.periods, ResidualBlock.compute_scores)
    padding = np.zeros((data.lags, coefficient_count))  # For the windows past the last period.
    for scores in chain(period_scores, [padding]):
        cumulative_sums = np.concatenate(
            [previous_sums, previous_sums[-1] + np.cumsum(scores, axis=0)]
        )
        moving_sums = cumulative_sums[window_size:] - cumulative_sums[: len(scores)]
        previous_sums = cumulative_sums[len(scores) :]
        meat += moving_sums.T @ moving_sums
    meat *= data.row_count / data.residual_df / window_size
    # The 5% critical value is then within 1% of the fixed-b one (Kiefer and Vogelsang, 2005).
    df = min(1 + 0.8 * data.period_count / window_size, data.residual_df)
    return CovarianceEstimate(meat=meat, df=df)
