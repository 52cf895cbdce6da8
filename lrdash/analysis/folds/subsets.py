"""Subsets of the training rows that are unions of folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lrdash.analysis.folds.fold_qr import FoldQR, merge_factors
from lrdash.data.design.matrix import Design
from lrdash.utils.arrays import Array, Indices, Mask
from lrdash.utils.lazy import lazy_property


@dataclass(frozen=True, eq=False)
class RowSubset:
    """The training rows in some folds, with their factor as `fold_qr` defines it.

    qr: the factors of all the design's folds.
    folds: the indices of the folds in this subset.
    parts: the subsets that this one was joined from, if any. Its factor is merged from theirs.
    imputed_design: the design with one split's fill values, or None for those of the full model.
    """

    qr: FoldQR
    folds: Indices
    parts: tuple["RowSubset", ...] = ()
    imputed_design: Design | None = None

    @property
    def design(self) -> Design:
        return self.imputed_design or self.qr.design

    def with_imputed_design(self, design: Design) -> "RowSubset":
        """Return the same rows with the fill values of `design`, reusing this subset's factor."""
        return replace(self, parts=(self,), imputed_design=design)

    @lazy_property
    def row_count(self) -> int:
        return int(self.qr.fold_sizes[self.folds].sum())

    @property
    def row_mask(self) -> Mask:
        """(training rows,), True for the rows in this subset."""
        fold_mask = np.zeros(self.qr.fold_count, dtype=bool)
        fold_mask[self.folds] = True
        return fold_mask[self.qr.fold_indices]

    @property
    def rows(self) -> Indices:
        """The indices of this subset's rows in the table."""
        train_rows = self.design.train_rows
        has_all_folds = len(self.folds) == self.qr.fold_count
        return train_rows if has_all_folds else train_rows[self.row_mask]

    @lazy_property
    def total_weight(self) -> float:
        weights = self.design.weights
        return float(self.row_count if weights is None else weights[self.rows].sum())

    @lazy_property
    def factor(self) -> Array:
        """The factor of √w [1 X y]. It has terms + 2 columns, and at most that many rows."""
        imputer = self.qr.imputer
        if imputer.indicator_terms:
            return imputer.impute_factor(self._augmented_factor, self.design.fold_fill_values)
        return self._augmented_factor

    def copy_factor(self) -> Array:
        """Return a copy of `factor` that the caller may modify."""
        if self.row_count <= self.qr.column_count and not self.qr.imputer.indicator_terms:
            # The factor is just the stacked rows, so avoid caching a second copy of them.
            return np.concatenate([self.qr.fold_factors[fold] for fold in self.folds])
        return self.factor.copy(order="K")

    @lazy_property
    def _augmented_factor(self) -> Array:
        """The factor including any missing-value indicator columns."""
        factor = self.qr.factorize_from_gram(self.folds)
        if factor is not None:
            return factor
        if self.parts and self.row_count > self.qr.column_count:
            part_factors = [part._augmented_factor for part in self.parts]
            return merge_factors(part_factors, [part.row_count for part in self.parts])
        fold_factors = [self.qr.fold_factors[fold] for fold in self.folds]
        if len(fold_factors) == 1:
            return fold_factors[0]
        return merge_factors(fold_factors, self.qr.fold_sizes[self.folds].tolist())


def join_subsets(subsets: Sequence[RowSubset]) -> RowSubset:
    """Return the union of disjoint `subsets` of the same design."""
    if len(subsets) == 1:
        return subsets[0]
    folds = np.concatenate([subset.folds for subset in subsets])
    return RowSubset(subsets[0].qr, folds, tuple(subsets))
