"""Cross-validation strategies, which assign rows to folds and pair folds with training sets."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from lrdash.analysis.folds.fold_qr import BLOCK_ROWS_PER_FOLD
from lrdash.analysis.folds.subsets import RowSubset, join_subsets
from lrdash.data.design.matrix import Design
from lrdash.data.structure import Groups, Time
from lrdash.utils import limits
from lrdash.utils.arrays import Indices, compress_codes


class Split(NamedTuple):
    """The rows that a model is fitted on, and the rows that it is scored on."""

    training: RowSubset
    validation: RowSubset


class Splitter(Protocol):
    """A cross-validation strategy."""

    def assign_folds(self, design: Design) -> np.ndarray:
        """Return the (training rows,) fold indices, numbered from 0 with no fold empty."""

    def select_validation_folds(self, folds: Sequence[RowSubset]) -> Sequence[RowSubset]:
        """Return those of `folds` that are scored."""

    def iter_splits(self, folds: Sequence[RowSubset]) -> Iterator[Split]:
        """Yield one split per validation fold, in order."""

    def merge_folds(self, folds: Sequence[RowSubset], max_count: int) -> list[RowSubset]:
        """Return the same rows in larger folds, of which at most `max_count` are scored."""


def make_splitter(design: Design, fold_count: int) -> Splitter:
    """Return the splitter for the structure of `design`, with up to `fold_count` splits."""
    if isinstance(design.structure, Time):
        return ForwardSplitter(fold_count)
    if isinstance(design.structure, Groups):
        return GroupSplitter(fold_count)
    return RandomSplitter(fold_count)


@dataclass(frozen=True)
class RandomSplitter:
    """Seeded, shuffled k-fold: each fold is scored by a model fitted on all the others."""

    fold_count: int

    def assign_folds(self, design: Design) -> np.ndarray:
        row_count = len(design.train_rows)
        fold_count = _cap_fold_count(self.fold_count, row_count)
        rng = np.random.default_rng(design.spec.seed)

        def shuffle_folds(length: int) -> np.ndarray:
            folds = rng.permutation(np.arange(length) % fold_count)
            return folds.astype(np.min_scalar_type(fold_count))

        # All full blocks of rows have the same assignment, so `FoldQR` has to sort only one.
        block_size = fold_count * BLOCK_ROWS_PER_FOLD
        block_count, remainder = divmod(row_count, block_size)
        block_folds = shuffle_folds(block_size if block_count else 0)
        return np.append(np.tile(block_folds, block_count), shuffle_folds(remainder))

    def select_validation_folds(self, folds: Sequence[RowSubset]) -> Sequence[RowSubset]:
        return folds

    def iter_splits(self, folds: Sequence[RowSubset]) -> Iterator[Split]:
        """Yield the splits by recursive bisection, which costs three factor merges per fold."""
        return _iter_tree_splits(_build_fold_tree(folds), complement=None)

    def merge_folds(self, folds: Sequence[RowSubset], max_count: int) -> list[RowSubset]:
        merged_count = min(len(folds), max_count)
        return [join_subsets(folds[start::max_count]) for start in range(merged_count)]


class GroupSplitter(RandomSplitter):
    """Group k-fold: each group is in one fold, so a model is scored only on unseen groups."""

    def assign_folds(self, design: Design) -> np.ndarray:
        groups = _get_training_clusters(design)
        group_count = int(groups.max()) + 1
        fold_count = _cap_fold_count(self.fold_count, group_count)
        rng = np.random.default_rng(design.spec.seed)
        group_folds = rng.permutation(group_count) % fold_count
        return group_folds.astype(np.min_scalar_type(fold_count))[groups]


@dataclass(frozen=True)
class ForwardSplitter:
    """Expanding-window validation: each fold is scored by a model fitted on all earlier periods.

    The later half of the periods forms the `fold_count` validation folds. The earlier half is split
    into folds too, so that nested cross-validation can run forward within any training set.
    """

    fold_count: int

    def assign_folds(self, design: Design) -> np.ndarray:
        periods = _get_training_clusters(design)
        period_count = int(periods.max()) + 1
        validation_fold_count = _cap_fold_count(self.fold_count, math.ceil(period_count / 2))
        total_fold_count = min(2 * validation_fold_count, period_count)
        folds = periods * total_fold_count // period_count
        return folds.astype(np.min_scalar_type(total_fold_count))

    def select_validation_folds(self, folds: Sequence[RowSubset]) -> Sequence[RowSubset]:
        return folds[len(folds) // 2 :]

    def iter_splits(self, folds: Sequence[RowSubset]) -> Iterator[Split]:
        # The earlier folds are stored in runs whose lengths are decreasing powers of two, as in a
        # binary counter. Each factor is then merged only a logarithmic number of times.
        runs: list[RowSubset] = []
        for index, fold in enumerate(folds):
            if index >= len(folds) // 2:
                yield Split(join_subsets(runs), fold)
            runs.append(fold)
            while len(runs) > 1 and len(runs[-2].folds) <= len(runs[-1].folds):
                runs[-2:] = [join_subsets(runs[-2:])]

    def merge_folds(self, folds: Sequence[RowSubset], max_count: int) -> list[RowSubset]:
        merged_count = min(len(folds), 2 * max_count)  # Only the later half is scored.
        runs = np.array_split(np.arange(len(folds)), merged_count)
        return [join_subsets(folds[run[0] : run[-1] + 1]) for run in runs]


def _cap_fold_count(requested_count: int, max_count: int) -> int:
    """Return `requested_count`, reduced to the `max_count` folds that the data allows.

    The size limit applies to the reduced count, so a large request is valid on a small table.
    """
    fold_count = min(requested_count, max_count)
    if fold_count > limits.FOLDS.value:
        advice = "Use 10 folds, which give nearly the same result."
        limits.FOLDS.check_parameter("folds", requested_count, advice)
    return fold_count


def _get_training_clusters(design: Design) -> Indices:
    """Return each training row's group or period, numbered consecutively from 0."""
    assert design.clusters is not None
    return compress_codes(design.clusters[design.train_rows])


class _FoldTree(NamedTuple):
    """A binary tree whose leaves are folds. `subset` is the union of the leaves below it."""

    subset: RowSubset
    children: "tuple[_FoldTree, _FoldTree] | None"


def _build_fold_tree(folds: Sequence[RowSubset]) -> _FoldTree:
    if len(folds) == 1:
        return _FoldTree(folds[0], None)
    middle = len(folds) // 2
    left = _build_fold_tree(folds[:middle])
    right = _build_fold_tree(folds[middle:])
    return _FoldTree(join_subsets([left.subset, right.subset]), (left, right))


def _iter_tree_splits(tree: _FoldTree, complement: RowSubset | None) -> Iterator[Split]:
    """Yield the split for each leaf of `tree`.

    complement: the union of the folds outside `tree`, or None at the root.
    """
    if tree.children is None:
        assert complement is not None
        yield Split(complement, tree.subset)
        return
    left, right = tree.children
    for child, sibling in ((left, right), (right, left)):
        outside = [sibling.subset] if complement is None else [complement, sibling.subset]
        yield from _iter_tree_splits(child, join_subsets(outside))
