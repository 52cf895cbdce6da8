"""A compact factor of √w [1 X y] for each fold, computed in one pass over the rows.

A factor of a matrix A is a matrix F with FᵀF = AᵀA, so every linear model has the same residual
sum of squares on F as on A. It is the upper triangle R of the QR decomposition of A, or A itself
if A has no more rows than columns.

Here X holds the terms, y the target and w the weights. If missing values are imputed, the
indicator columns of `FoldImputer` follow y. In array shapes, m is the total number of columns.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtpqrt, dtrtri

from lrdash.analysis.folds.imputation import FoldImputer
from lrdash.data.design.matrix import Design
from lrdash.data.design.terms import evaluate_terms
from lrdash.utils import progress
from lrdash.utils.arrays import BLOCK_CELLS, Array, Indices
from lrdash.utils.lazy import compute_once, lazy_property
from lrdash.utils.threads import map_in_threads, single_threaded_blas

T = TypeVar("T")

# Rows are sorted by fold within blocks of about this many rows per fold, to stay in the CPU cache.
BLOCK_ROWS_PER_FOLD = 1024
SHIFT_SAMPLE_ROWS = 9
# On a smaller matrix, the condition checks of Cholesky QR cost more than the method saves.
MIN_CHOLESKY_QR_CELLS = 200_000
PRECONDITIONER_SAMPLE_ROWS = 2048
MAX_SAMPLE_CONDITION_NUMBER = 1e5
# From this many columns, a condition number is estimated by power iteration instead of an SVD.
MIN_POWER_ITERATION_COLUMNS = 60
POWER_ITERATION_COUNT = 8
TRIANGULAR_PRODUCT_BLOCK_SIZE = 100
# Below this many columns, one QR of all the stacked factors is faster than one update per factor.
STACKED_MERGE_COLUMN_LIMIT = 40


class _Batch(NamedTuple):
    """The rows to encode at once: those of some consecutive folds within one block.

    block_start: the position of the block's first row among the training rows.
    row_offsets: the batch's rows, relative to `block_start` and sorted by fold.
    first_fold: the index of the batch's first fold.
    fold_bounds: the start of each fold, and the end of the last, within the sorted block.
    """

    block_start: int
    row_offsets: Indices
    first_fold: int
    fold_bounds: list[int]


class _FoldGrams(NamedTuple):
    """The Gram matrices for Cholesky QR.

    matrices: (folds, m, m), the Gram matrix of A P⁻¹ for the rows A of each fold.
    preconditioner: the (m, m) upper triangle P, or None for the identity.
    """

    matrices: Array
    preconditioner: Array | None


class _Cholesky(NamedTuple):
    """An upper Cholesky factor, and its condition number after scaling its columns to unit norm."""

    factor: Array
    condition_number: float


class FoldQR:
    """The factors of one design's folds, each computed on first use.

    fold_indices: (training rows,), the fold of each training row, numbered from 0.
    """

    def __init__(self, design: Design, fold_indices: np.ndarray) -> None:
        self.design = design
        self.fold_indices = fold_indices
        self.imputer = FoldImputer(design)
        self.fold_count = int(fold_indices.max()) + 1
        # The 2 counts the column of ones and the target.
        self.column_count = len(design.terms) + 2 + len(self.imputer.indicator_terms)
        self._cached_results: dict[Hashable, Any] = {}
        self._batches = self._build_batches()

        self.fold_sizes = np.zeros(self.fold_count, dtype=np.intp)
        for batch in self._batches:
            row_counts = np.diff(batch.fold_bounds)
            self.fold_sizes[batch.first_fold : batch.first_fold + len(row_counts)] += row_counts

    def call_cached(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """Return `function(self, *arguments)`, computed once for all subsets of these folds."""
        key = (function, arguments)
        return compute_once(self._cached_results, key, lambda: function(self, *arguments))

    @lazy_property
    def shift(self) -> Array:
        """(terms + 1,), a rough median of each term and the target, or zeros with no intercept.

        It is subtracted before factorizing, so that a large mean causes no loss of precision.
        """
        design = self.design
        if not design.spec.intercept:
            return np.zeros(len(design.terms) + 1)
        positions = np.linspace(0, len(design.train_rows) - 1, SHIFT_SAMPLE_ROWS).astype(np.intp)
        rows = design.train_rows[positions]
        sample = np.column_stack([design.encode_rows(rows), design.within_y[rows]])
        return np.sort(sample, axis=0)[SHIFT_SAMPLE_ROWS // 2]

    @lazy_property
    @single_threaded_blas
    def fold_factors(self) -> list[Array]:
        """Each fold's (min(rows, m), m) factor by Householder QR, which is stable for any data."""
        factors = [np.zeros((0, self.column_count))] * self.fold_count
        for batch in progress.track_items(self._batches):
            for fold, block in self._iter_fold_blocks(batch):
                if self.fold_sizes[fold] <= self.column_count:
                    factors[fold] = np.concatenate([factors[fold], block])
                else:
                    factors[fold] = _update_qr(factors[fold], block, is_triangular=False)
        return factors

    @single_threaded_blas
    def factorize_from_gram(self, folds: Indices) -> Array | None:
        """Return the (m, m) factor of the rows in `folds`, by Cholesky QR.

        The result is None if the rows are too few or the columns too ill-conditioned for it.
        """
        grams = self._fold_grams
        if grams is None:
            return None
        factor = np.linalg.cholesky(sum(grams.matrices[fold] for fold in folds), upper=True)
        if grams.preconditioner is None:
            return factor
        # Undo the preconditioning: R P = (Pᵀ Rᵀ)ᵀ.
        return _multiply_transposed_triangle(grams.preconditioner, factor.T).T

    @lazy_property
    @single_threaded_blas
    def _fold_grams(self) -> _FoldGrams | None:
        """The input of preconditioned Cholesky QR, or None if that method is unsuitable.

        It is several times faster than Householder QR, but a Gram matrix has the square of the
        columns' condition number. So the columns are first made nearly orthogonal with the factor
        of a sample of rows, and the condition of each Gram matrix is checked afterwards.
        """
        rows = self.design.train_rows
        column_count = self.column_count
        is_small = len(rows) * column_count < MIN_CHOLESKY_QR_CELLS
        has_short_fold = self.fold_sizes.min() < 2 * column_count + 20
        if is_small or has_short_fold:
            return None

        sample_size = max(PRECONDITIONER_SAMPLE_ROWS, 5 * column_count)
        stride = max(len(rows) // sample_size, 1)
        sample = self._encode_transposed(rows[::stride])  # (m, sampled rows)
        sample_factor, sample_condition = _compute_cholesky(sample @ sample.T)
        if not sample_condition < MAX_SAMPLE_CONDITION_NUMBER:
            return None

        # On a wide table this bound loses about one digit, as rounding does in Householder QR.
        safe_condition = max(15, column_count / 3)
        needs_preconditioner = sample_condition > safe_condition
        inverse_preconditioner = dtrtri(sample_factor)[0] if needs_preconditioner else None
        grams = self._compute_grams(inverse_preconditioner)
        if not all(_compute_cholesky(gram).condition_number < 2 * safe_condition for gram in grams):
            return None
        return _FoldGrams(grams, sample_factor if needs_preconditioner else None)

    def _compute_grams(self, inverse_preconditioner: Array | None) -> Array:
        """Return the (folds, m, m) Gram matrices of the preconditioned rows."""

        def compute_batch_grams(batch: _Batch) -> list[tuple[int, Array]]:
            batch_grams = []
            for fold, block in self._iter_fold_blocks(batch):
                columns = block.T  # (m, rows)
                if inverse_preconditioner is not None:
                    columns = _multiply_transposed_triangle(inverse_preconditioner, columns)
                batch_grams.append((fold, columns @ columns.T))
            return batch_grams

        grams = np.zeros((self.fold_count, self.column_count, self.column_count))
        for batch_grams in map_in_threads(compute_batch_grams, self._batches):
            for fold, gram in batch_grams:
                grams[fold] += gram
        return grams

    def _build_batches(self) -> list[_Batch]:
        """Split the training rows into blocks, and each block into batches of consecutive folds."""
        # A narrow table gets longer blocks, since interpreter overhead would otherwise dominate.
        block_multiplier = max(16 // self.column_count, 1)
        block_size = self.fold_count * BLOCK_ROWS_PER_FOLD * block_multiplier
        batches = []
        previous_folds = self.fold_indices[:0]
        for block_start in range(0, len(self.fold_indices), block_size):
            block_folds = self.fold_indices[block_start : block_start + block_size]
            # A block with the same fold assignment as the previous one reuses its sort order.
            if not np.array_equal(block_folds, previous_folds):
                previous_folds = block_folds
                order = np.argsort(block_folds, kind="stable")
                row_counts = np.bincount(block_folds)
                block_bounds = [0, *row_counts.cumsum().tolist()]
                max_fold_cells = self.column_count * int(row_counts.max())
                folds_per_batch = max(4 * BLOCK_CELLS // max_fold_cells, 1)
            for first_fold in range(0, len(row_counts), folds_per_batch):
                fold_bounds = block_bounds[first_fold : first_fold + folds_per_batch + 1]
                row_offsets = order[fold_bounds[0] : fold_bounds[-1]]
                batches.append(_Batch(block_start, row_offsets, first_fold, fold_bounds))
        return batches

    def _iter_fold_blocks(self, batch: _Batch) -> Iterator[tuple[int, Array]]:
        """Yield each fold that has rows in `batch`, with those rows encoded as (rows, m)."""
        rows = self.design.train_rows[batch.block_start :][batch.row_offsets]
        columns = self._encode_transposed(rows)
        batch_start = batch.fold_bounds[0]
        for fold, (start, stop) in enumerate(pairwise(batch.fold_bounds), batch.first_fold):
            if stop > start:
                yield fold, columns[:, start - batch_start : stop - batch_start].T

    def _encode_transposed(self, rows: Indices) -> Array:
        """Return the (m, rows) transpose of √w [1 X y] at `rows`, with `shift` subtracted."""
        design = self.design
        target_index = len(design.terms) + 1
        columns = np.empty((self.column_count, len(rows)))
        columns[0] = 1
        evaluate_terms(design.terms, design.values, rows, columns[1:target_index])
        if design.fixed_effects:
            design.fixed_effects.subtract_term_effects(columns[1:target_index], design.values, rows)
        design.within_y.take(rows, out=columns[target_index], mode="clip")  # "clip" needs no buffer
        columns[1 : target_index + 1] -= self.shift[:, None]
        if self.imputer.indicator_terms:
            values = design.values | self.imputer.indicator_values
            evaluate_terms(self.imputer.indicator_terms, values, rows, columns[target_index + 1 :])
        if design.weights is not None:
            columns *= np.sqrt(design.weights[rows])
        return columns


def merge_factors(factors: Sequence[Array], row_counts: Sequence[int]) -> Array:
    """Return the (min(total rows, m), m) factor of the union of disjoint sets of rows.

    factors: the factor of each set.
    row_counts: the number of rows in each set. A factor is triangular if its count exceeds m.
    """
    column_count = factors[0].shape[1]
    if sum(row_counts) <= column_count:
        return np.concatenate(factors)

    merged = np.zeros((0, column_count))
    if column_count < STACKED_MERGE_COLUMN_LIMIT and len(factors) > 2:
        return _update_qr(merged, np.concatenate(factors), is_triangular=False)

    dense_factors = []
    for factor, row_count in zip(factors, row_counts, strict=True):
        if row_count > column_count:
            merged = _update_qr(merged, factor, is_triangular=True)
        else:
            dense_factors.append(factor)
    if dense_factors:
        merged = _update_qr(merged, np.concatenate(dense_factors), is_triangular=False)
    return merged


def _update_qr(triangle: Array, block: Array, *, is_triangular: bool) -> Array:
    """Return the (m, m) upper triangle R of `triangle` stacked on `block`.

    triangle: (m, m), or (0, m) for no rows.
    block: (rows, m), the rows to add.
    is_triangular: whether `block` is itself an upper triangle, whose zeros LAPACK can skip.
    """
    column_count = block.shape[1]
    if not len(triangle):
        if is_triangular:
            return block
        triangle = np.zeros((column_count, column_count), order="F")
    triangular_row_count = column_count if is_triangular else 0
    lapack_block_size = 8 if column_count < 200 else 32
    return dtpqrt(triangular_row_count, min(lapack_block_size, column_count), triangle, block)[0]


def _multiply_transposed_triangle(triangle: Array, matrix: Array) -> Array:
    """Return `triangle.T @ matrix`, for an (m, m) upper triangle and an (m, n) matrix.

    The blocked product skips most of the zeros, as BLAS's dtrmm would, but releases the GIL.
    """
    product = np.empty(matrix.shape)
    for start in range(0, len(triangle), TRIANGULAR_PRODUCT_BLOCK_SIZE):
        stop = start + TRIANGULAR_PRODUCT_BLOCK_SIZE
        np.matmul(triangle[:stop, start:stop].T, matrix[:stop], out=product[start:stop])
    return product


def _compute_cholesky(gram: Array) -> _Cholesky:
    """Factorize an (m, m) Gram matrix. The condition number is infinite if that fails."""
    factor, error_code = dpotrf(gram)
    if error_code or not np.isfinite(gram).all():
        return _Cholesky(factor, np.inf)
    normalized_factor = factor / np.sqrt(gram.diagonal())
    return _Cholesky(factor, _estimate_condition_number(normalized_factor))


def _estimate_condition_number(triangle: Array) -> float:
    """Return the 2-norm condition number of an upper triangle R, to within a few per cent."""
    if len(triangle) < MIN_POWER_ITERATION_COLUMNS:
        return float(np.linalg.cond(triangle))
    # Power iteration on RᵀR and on its inverse. The iterates' norms tend to σ_max² and 1 / σ_min².
    iterate = inverse_iterate = np.random.default_rng(0).normal(size=len(triangle))
    for _ in range(POWER_ITERATION_COUNT):
        iterate = (triangle @ (iterate / np.linalg.norm(iterate))) @ triangle
        inverse_iterate = dpotrs(triangle, inverse_iterate / np.linalg.norm(inverse_iterate))[0]
    return float(np.sqrt(np.linalg.norm(iterate) * np.linalg.norm(inverse_iterate)))
