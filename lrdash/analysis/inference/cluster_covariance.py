"""Cluster-robust estimators of the covariance of least-squares coefficients.

The notation is that of `covariance`, with G groups. With nested fixed effects, only the r columns
of Q that follow the intercept are used. A group's rows of those columns
are decomposed as U F, where U is orthonormal and F Fᵀ = Λ is diagonal, with k eigenvalues from 0 to
1. The group's leverage is their sum.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lrdash.analysis.inference.cluster_tests import ClusterCovariance, SatterthwaiteCovariance
from lrdash.analysis.inference.covariance import ResidualBlock, SandwichInput
from lrdash.analysis.models.base import has_unit_leverage
from lrdash.utils.arrays import EPSILON, Array, Indices, Mask, compute_column_norms, iter_blocks

# If no group has more leverage, CR1 is within 0.5% of CR2, and every test has 200 or more
# Satterthwaite degrees of freedom.
MAX_CR1_LEVERAGE = 0.005
MIN_SINGLE_GROUP_LEVERAGE = 0.5  # crossed fixed effects can have the remainder
MAX_STORED_FACTOR_CELLS = 2_000_000


class _GroupBatch(NamedTuple):
    """The decompositions of some groups of equal size, less their single-group directions.

    groups: (groups,), their numbers.
    factors: (groups, k, r), each F.
    eigenvalues: (groups, k).
    residuals: (groups, k), each Uᵀe.
    single_group_directions: (directions, r), the rows of F whose eigenvalue was 1.
    """

    groups: Indices
    factors: Array
    eigenvalues: Array
    residuals: Array
    single_group_directions: Array

    def sum_score_products(self, exponent: float) -> Array:
        """Return the (r, r) sum of s sᵀ, where s = Fᵀ (I − Λ)^`exponent` Uᵀe."""
        adjusted_residuals = self.residuals * (1 - self.eigenvalues) ** exponent
        scores = np.einsum("gk,gkr->gr", adjusted_residuals, self.factors)
        return scores.T @ scores


def estimate_cr1(data: SandwichInput) -> ClusterCovariance:
    """Return G / (G − 1) · (n − 1) / (n − K) Σ s sᵀ (Liang and Zeger, 1986).

    Here s is the sum of one group's scores. K is the number of coefficients, in which all the fixed
    effects that are nested in the groups count as one, as in fixest.
    """
    group_count = _count_groups(data)
    meat, leverage = _sum_scores_and_leverage(data)
    batches = _iter_group_batches(data, leverage > MIN_SINGLE_GROUP_LEVERAGE)
    directions = np.vstack([meat[:0], *(batch.single_group_directions for batch in batches)])

    parameter_count = data.row_count - data.residual_df
    if data.absorption:
        parameter_count -= data.absorption.nested_df
    if len(directions) >= group_count:  # the terms include the groups' indicators
        parameter_count -= len(directions) - 1
    meat *= group_count / (group_count - 1)
    meat *= (data.row_count - 1) / (data.row_count - parameter_count)
    return ClusterCovariance(
        meat=_add_fixed_effects(data, meat),
        df=min(group_count - 1, data.residual_df),
        absorbed_count=data.absorbed_count,
        is_reliable=bool(leverage.max() <= MAX_CR1_LEVERAGE),
        single_group_directions=directions,
    )


def estimate_cr2(data: SandwichInput) -> SatterthwaiteCovariance:
    """Return Σ s sᵀ, where s = Fᵀ (I − Λ)^(−½) Uᵀe (Bell and McCaffrey, 2002).

    It is unbiased for independent errors, however few or unbalanced the groups are.
    """
    assert data.groups is not None
    group_count = _count_groups(data)
    column_count = data.within_column_count
    max_rank = min(int(np.bincount(data.groups).max()), column_count)
    stored_count = min(MAX_STORED_FACTOR_CELLS // max(max_rank * column_count, 1) + 1, group_count)
    leverage_ranks = np.arange(group_count)
    if stored_count < group_count:
        _, leverage = _sum_scores_and_leverage(data)
        leverage_ranks = np.argsort(np.argsort(-leverage))

    meat = np.zeros((column_count, column_count))
    factors = np.zeros((stored_count, max_rank, column_count))
    eigenvalues = np.zeros((stored_count, max_rank))
    directions = []
    for batch in _iter_group_batches(data, np.ones(group_count, dtype=bool)):
        meat += batch.sum_score_products(exponent=-0.5)
        directions.append(batch.single_group_directions)
        indices = leverage_ranks[batch.groups]
        is_stored = indices < stored_count
        rank = batch.eigenvalues.shape[1]
        factors[indices[is_stored], :rank] = batch.factors[is_stored]
        eigenvalues[indices[is_stored], :rank] = batch.eigenvalues[is_stored]
    return SatterthwaiteCovariance(
        meat=_add_fixed_effects(data, meat),
        df=min(group_count - 1, data.residual_df),
        absorbed_count=data.absorbed_count,
        single_group_directions=np.vstack(directions),
        factors=factors,
        eigenvalues=eigenvalues,
        group_count=group_count,
    )


def estimate_cr3(data: SandwichInput) -> ClusterCovariance:
    """Return (G − 1) / G Σ d dᵀ, the jackknife (MacKinnon, Nielsen and Webb, 2023).

    Here d = Fᵀ (I − Λ)⁻¹ Uᵀe is the change in the coefficients when one group is left out.
    """
    group_count = _count_groups(data)
    column_count = data.within_column_count
    meat = np.zeros((column_count, column_count))
    directions = []
    for batch in _iter_group_batches(data, np.ones(group_count, dtype=bool), is_jackknife=True):
        meat += batch.sum_score_products(exponent=-1)
        directions.append(batch.single_group_directions)
    return ClusterCovariance(
        meat=_add_fixed_effects(data, meat * (group_count - 1) / group_count),
        df=min(group_count - 1, data.residual_df),
        absorbed_count=data.absorbed_count,
        single_group_directions=np.vstack(directions),
    )


def compute_mean_leverage(data: SandwichInput) -> float:
    """Return the mean leverage of a group, which needs no pass over the rows."""
    return data.within_column_count / _count_groups(data)


def _count_groups(data: SandwichInput) -> int:
    assert data.groups is not None
    return int(data.groups.max()) + 1


def _add_fixed_effects(data: SandwichInput, within_meat: Array) -> Array:
    """Return the (p, p) meat, given its (r, r) part.

    Clustering cannot estimate the variance of the fixed effects' mean, so it gets the classical
    one. That enters only the intervals of fitted means.
    """
    meat = np.eye(data.coefficient_count) * data.sigma**2
    meat[data.absorbed_count :, data.absorbed_count :] = within_meat
    return meat


def _sum_scores_and_leverage(data: SandwichInput) -> tuple[Array, Array]:
    """Return the (r, r) sum of s sᵀ for the groups' summed scores s, and their (G,) leverages."""
    assert data.groups is not None
    column_count = data.within_column_count

    def make_columns(block: ResidualBlock) -> Array:
        q = block.q[:, data.absorbed_count :]
        columns = np.empty((column_count + 1, len(q)))
        np.multiply(q.T, block.residual, out=columns[:-1])
        columns[-1] = compute_column_norms(q.T) ** 2
        return columns.T

    meat = np.zeros((column_count, column_count))
    leverage = []
    for sums in data.iter_cluster_sums(data.groups, make_columns):
        meat += sums[:, :-1].T @ sums[:, :-1]
        leverage.append(sums[:, -1].copy())
    return meat, np.concatenate(leverage)


def _iter_group_batches(
    data: SandwichInput, is_selected: Mask, is_jackknife: bool = False
) -> Iterator[_GroupBatch]:
    """Decompose the groups in the (G,) mask `is_selected`, in batches of equal size.

    Fixed effects that cross the groups add a leverage δ to each row. Dividing Q by √(1 − δ) allows
    for that in CR2, exactly if the panel is balanced. The jackknife divides the residuals too.
    """
    assert data.groups is not None
    positions = np.flatnonzero(is_selected[data.groups])
    groups = data.groups[positions]
    group_sizes = np.bincount(data.groups)
    positions = positions[np.lexsort((groups, group_sizes[groups]))]

    start = 0
    for size, count in zip(*np.unique(group_sizes[is_selected], return_counts=True), strict=True):
        group_positions = positions[start : start + size * count].reshape(count, size)
        start += size * count
        for batch in iter_blocks(count, size * data.coefficient_count, min_rows=1):
            batch_positions = group_positions[batch]
            block = data.take_rows(batch_positions.ravel())
            q = block.q.reshape(-1, size, data.coefficient_count)[..., data.absorbed_count :]
            residuals = block.residual.reshape(-1, size, 1)
            if data.absorption:
                leverage = data.absorption.take_crossed_leverage(batch_positions.ravel())
                divisors = np.sqrt(np.maximum(1 - leverage, EPSILON)).reshape(-1, size, 1)
                q = q / divisors
                residuals = residuals / divisors if is_jackknife else residuals
            yield _decompose_groups(data.groups[batch_positions[:, 0]], q, residuals)


def _decompose_groups(groups: Indices, q: Array, residuals: Array) -> _GroupBatch:
    """Decompose the smaller Gram matrix of each group.

    q: (groups, rows, r), each group's rows of Q.
    residuals: (groups, rows, 1).
    """
    _, row_count, column_count = q.shape
    if row_count <= column_count:
        eigenvalues, left_vectors = np.linalg.eigh(q @ q.mT)
        factors = left_vectors.mT @ q
        residuals = left_vectors.mT @ residuals
    else:
        eigenvalues, right_vectors = np.linalg.eigh(q.mT @ q)
        singular_values = np.sqrt(np.maximum(eigenvalues, EPSILON**2))[..., None]
        factors = singular_values * right_vectors.mT
        residuals = right_vectors.mT @ (q.mT @ residuals) / singular_values

    is_single_group = has_unit_leverage(eigenvalues)
    directions = factors[is_single_group]
    factors[is_single_group] = 0
    eigenvalues[is_single_group] = 0
    return _GroupBatch(groups, factors, eigenvalues, residuals[..., 0], directions)
