"""A design's training rows partitioned into folds, and the cross-validation splits over them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from lrdash.analysis.folds.fold_qr import FoldQR
from lrdash.analysis.folds.splitters import Split, Splitter, make_splitter
from lrdash.analysis.folds.subsets import RowSubset, join_subsets
from lrdash.data.clusters import count_distinct
from lrdash.data.design.matrix import Design
from lrdash.data.spec import DEFAULT_FOLDS, DesignSpec
from lrdash.data.structure import Time
from lrdash.utils import progress
from lrdash.utils.arrays import Array, Indices, compute_group_means
from lrdash.utils.lazy import lazy_property


@dataclass(frozen=True, eq=False)
class Folds:
    """A partition of training rows for cross-validation.

    subsets: the rows of each fold.
    splitter: the strategy that pairs each validation fold with a training set.
    max_splits: if given, only the first `max_splits` splits are used, to bound the cost.
    """

    subsets: tuple[RowSubset, ...]
    splitter: Splitter
    max_splits: int | None = None

    @staticmethod
    def from_design(design: Design, fold_count: int | None = None) -> "Folds":
        """Partition the training rows of `design` in the way that its structure requires.

        fold_count: the number of validation folds. The default is `design.spec.folds`.
        """
        splitter = make_splitter(design, fold_count or design.spec.folds)
        qr = FoldQR(design, splitter.assign_folds(design))
        subsets = tuple(RowSubset(qr, np.array([fold])) for fold in range(qr.fold_count))
        return Folds(subsets, splitter)

    @property
    def design(self) -> Design:
        return self.subsets[0].design

    @property
    def spec(self) -> DesignSpec:
        return self.design.spec

    @lazy_property
    def all_rows(self) -> RowSubset:
        """The union of the folds."""
        return join_subsets(self.subsets)

    @property
    def validation_folds(self) -> Sequence[RowSubset]:
        """The folds that are scored, one per split."""
        return self.splitter.select_validation_folds(self.subsets)[: self.max_splits]

    @property
    def validation_rows(self) -> Indices:
        """The rows of all validation folds."""
        fold_indices = np.concatenate([fold.folds for fold in self.validation_folds])
        return self.design.train_rows[np.isin(self.all_rows.qr.fold_indices, fold_indices)]

    @lazy_property
    def naive_forecast_rmse(self) -> float:
        """Time-ordered rows only: the validation RMSE of repeating the last period's mean.

        In a panel, each group repeats its own last value. The RMSE is on the response scale.
        """
        design = self.design
        assert design.periods is not None
        rows = design.train_rows
        y = design.target.decode(design.y[rows])
        periods = design.periods[rows]
        groups = np.zeros_like(rows) if design.groups is None else design.groups[rows]
        fold_indices = self.all_rows.qr.fold_indices
        first_validation_fold = len(self.subsets) - len(self.validation_folds)

        last_values = np.full(groups.max() + 1, np.nan)
        errors = []
        for fold in range(len(self.subsets)):  # the folds are in time order
            positions = np.flatnonzero(fold_indices == fold)
            if fold >= first_validation_fold:
                last_values[np.isnan(last_values)] = np.nanmean(last_values)  # for a new group
                errors.append(y[positions] - last_values[groups[positions]])
            last_periods = np.zeros(len(last_values), dtype=np.intp)
            np.maximum.at(last_periods, groups[positions], periods[positions])
            latest = positions[periods[positions] == last_periods[groups[positions]]]
            latest_groups, codes = np.unique(groups[latest], return_inverse=True)
            last_values[latest_groups] = compute_group_means(codes, y[latest])
        return float(np.sqrt(np.mean(np.concatenate(errors) ** 2)))

    @lazy_property
    def periods_per_fold(self) -> float:
        """Time-ordered rows only: the mean number of periods in a fold."""
        design = self.design
        assert design.clusters is not None
        return count_distinct(design.clusters[design.train_rows]) / len(self.subsets)

    @lazy_property
    def horizon(self) -> float:
        """Time-ordered rows only: the mean length of a fold, in the units of the time column."""
        design = self.design
        assert isinstance(design.structure, Time)
        times = design.columns[design.structure.column].values[design.train_rows]
        # The range from the first period to the last is one period shorter than all the folds.
        range_in_folds = len(self.subsets) - 1 / self.periods_per_fold
        return float(np.ptp(times)) / range_in_folds

    def iter_unimputed_splits(self) -> Iterator[Split]:
        """Yield each split, with missing cells left at the fill values of the full model."""
        return islice(self.splitter.iter_splits(self.subsets), len(self.validation_folds))

    def iter_splits(self) -> Iterator[Split]:
        """Yield each split, with missing cells imputed from its training set. Reports progress."""
        splits = self.iter_unimputed_splits()
        if self.design.missing_masks:
            splits = map(_impute_split, splits)
        return progress.track_with_estimate(splits, len(self.validation_folds))

    def compute_baseline_losses(self, y: Array) -> list[tuple[float, float]]:
        """Return each validation fold's RSS and total weight, predicting by the training mean.

        y: (rows of the table,), the target on the scale to score.
        """
        rows = self.design.train_rows
        fold_indices = self.all_rows.qr.fold_indices
        centred_y = y[rows] - y[rows].mean()
        weights = self.design.get_weights(rows)
        # Σw, Σwy and Σwy² for each fold.
        fold_weights = np.bincount(fold_indices, weights)
        fold_sums = np.bincount(fold_indices, weights * centred_y)
        fold_squares = np.bincount(fold_indices, weights * centred_y**2)

        losses = []
        for training, validation in self.iter_splits():
            mean = fold_sums[training.folds].sum() / fold_weights[training.folds].sum()
            total_weight = fold_weights[validation.folds].sum()
            y_sum = fold_sums[validation.folds].sum()
            sum_of_squares = fold_squares[validation.folds].sum()
            rss = sum_of_squares - 2 * mean * y_sum + mean**2 * total_weight
            losses.append((max(rss, 0), total_weight))
        return losses

    def make_inner_folds(self, training: RowSubset, max_splits: int | None = None) -> "Folds":
        """Return the folds for nested cross-validation within `training`.

        They are merged so that at most `DEFAULT_FOLDS` of them are scored.
        """
        training_folds = [self.subsets[fold] for fold in np.sort(training.folds)]
        merged_folds = self.splitter.merge_folds(training_folds, DEFAULT_FOLDS)
        return Folds(tuple(merged_folds), self.splitter, max_splits)


def _impute_split(split: Split) -> Split:
    """Return `split` with the training set's medians in the missing cells of both sets."""
    training, validation = split
    qr = training.qr
    medians = qr.imputer.compute_medians(training.folds, qr.fold_indices)
    design = replace(qr.design, fold_fill_values=medians)
    return Split(training.with_imputed_design(design), validation.with_imputed_design(design))
