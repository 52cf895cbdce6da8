"""Subgroups of rows that need their own conformal quantile (Mondrian conformal; Vovk et al., 2005).

Dividing by a noise scale equalises the mean score, but not its upper tail where the shape of the
noise differs. A small decision tree finds the subgroups in which large scores are more or less
frequent than elsewhere.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from lrdash.analysis.inference.residual_tests import compute_anova_f
from lrdash.utils.arrays import Array, Indices, Mask

MAX_DEPTH = 3
MIN_SUBGROUP_SIZE = 100
TAIL_FRACTION = 0.05  # the scores that count as large
SPLIT_SIGNIFICANCE = 0.05  # with a Bonferroni correction; a needless split costs little
THRESHOLD_QUANTILES = (0.25, 0.5, 0.75)


@dataclass(frozen=True, eq=False)
class SubgroupTree:
    """A binary tree of rows.

    sorted_scores: (rows,) the conformity scores of this node's rows, in increasing order.
    feature_index, threshold: rows with a feature above the threshold belong to the second child.
    design_effect: the number of these scores that are as informative as an independent one.
    children: empty for a leaf.
    """

    sorted_scores: Array
    design_effect: float
    feature_index: int = 0
    threshold: float = np.nan
    children: tuple["SubgroupTree", ...] = ()

    @staticmethod
    def from_scores(
        features: Array, scores: Array, clusters: Indices | None, depth: int = 0
    ) -> "SubgroupTree":
        """Grow the tree on the (rows, features) `features` and the (rows,) `scores`.

        clusters: (rows,) codes that join correlated rows, or None if the rows are independent.
        """
        leaf = SubgroupTree(np.sort(scores), compute_design_effect(_mask_tail(scores), clusters))
        if depth == MAX_DEPTH:
            return leaf
        split = find_split(features, scores, SPLIT_SIGNIFICANCE, leaf.design_effect)
        if split is None:
            return leaf
        feature_index, threshold = split
        is_above = features[:, feature_index] > threshold
        children = tuple(
            SubgroupTree.from_scores(
                features[mask],
                scores[mask],
                None if clusters is None else clusters[mask],
                depth + 1,
            )
            for mask in (~is_above, is_above)
        )
        return replace(leaf, feature_index=feature_index, threshold=threshold, children=children)

    def compute_quantiles(self, features: Array, level: float, default: float) -> Array:
        """Return the (rows,) conformal quantile of each row's subgroup at coverage `level`.

        default: the quantile for this node. A child with too few rows for `level` inherits it.
        """
        quantiles = np.full(len(features), default)
        if not self.children:
            return quantiles
        is_above = features[:, self.feature_index] > self.threshold
        for child, mask in zip(self.children, (~is_above, is_above), strict=True):
            score_count = len(child.sorted_scores)
            rank = compute_conformal_rank(score_count, level, child.design_effect)
            quantile = child.sorted_scores[rank - 1] if rank <= score_count else default
            quantiles[mask] = child.compute_quantiles(features[mask], level, quantile)
        return quantiles


def compute_conformal_rank(score_count: int, level: float, design_effect: float) -> int:
    """Return ⌈(`score_count` + `design_effect`) · `level`⌉."""
    # The tolerance keeps rounding error from raising an integer rank to the next one.
    return int(np.ceil((score_count + design_effect) * level - 1e-9))


def compute_design_effect(values: Array | Mask, clusters: Indices | None) -> float:
    """Return the number of `values` that carry as much information as one independent value.

    It is estimated by the one-way ANOVA F, and capped to leave three effective observations.
    """
    if clusters is None:
        return 1
    f_statistic = compute_anova_f(values.astype(float), clusters)
    return min(max(1, f_statistic), len(values) / 3)


def _mask_tail(scores: Array) -> Mask:
    return scores > np.quantile(scores, 1 - TAIL_FRACTION)


def find_split(
    features: Array, scores: Array, significance: float, design_effect: float = 1
) -> tuple[int, float] | None:
    """Return the feature and threshold that best separate the large scores, if significant."""
    row_count = len(scores)
    if row_count < 2 * MIN_SUBGROUP_SIZE:
        return None
    is_large = _mask_tail(scores)
    thresholds = np.quantile(features, THRESHOLD_QUANTILES, axis=0, method="lower")
    is_above = features[:, None, :] > thresholds
    above_counts: Indices = is_above.sum(axis=0)
    below_counts = row_count - above_counts
    is_allowed = np.minimum(above_counts, below_counts) >= MIN_SUBGROUP_SIZE
    if not is_allowed.any() or not is_large.any():
        return None

    # Pearson's χ² for each 2 × 2 table.
    excess_counts = is_above[is_large].sum(axis=0) - above_counts * is_large.mean()
    variances = design_effect * is_large.var() * above_counts * below_counts / row_count
    statistics = excess_counts**2 / np.where(is_allowed, variances, np.inf)
    if special.chdtrc(1, statistics.max()) >= significance / is_allowed.sum():
        return None
    quantile_index, feature_index = np.unravel_index(statistics.argmax(), statistics.shape)
    return int(feature_index), float(thresholds[quantile_index, feature_index])
