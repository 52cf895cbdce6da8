"""Array type aliases and NumPy helpers that every layer shares."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from lrdash.utils import progress

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

EPSILON = float(np.finfo(float).eps)
BLOCK_CELLS = 2**18  # the elements in one block of work, which then fits in the CPU cache


def make_slices(length: int, size: int) -> list[slice]:
    """Return consecutive slices of `size` that cover `range(length)`. The last may be shorter."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def iter_blocks(row_count: int, column_count: int, min_rows: int = 256) -> Iterator[slice]:
    """Yield cache-sized row slices of a (row_count, column_count) matrix, reporting progress."""
    block_rows = max(BLOCK_CELLS // max(column_count, 1), min_rows)
    return progress.track_items(make_slices(row_count, block_rows))


def iter_batches_by_length(lengths: Indices, max_cells: int) -> Iterator[Indices]:
    """Yield batches of indices into `lengths`, longest first.

    A batch has about `max_cells` elements once each item is padded to the length of its first.
    """
    order = np.argsort(-lengths)
    start = 0
    while start < len(order):
        padded_length = max(lengths[order[start]], 1)
        batch_size = max(max_cells // padded_length, 1)
        yield order[start : start + batch_size]
        start += batch_size


def compute_column_norms(matrix: Array) -> Array:
    """Return the (columns,) Euclidean norms of a (rows, columns) matrix."""
    return np.sqrt(np.einsum("ij,ij->j", matrix, matrix))


def compute_group_means(groups: Indices, values: Array, weights: Array | None = None) -> Array:
    """Return the (group count,) means of the (rows,) `values`, optionally weighted.

    groups: each row's group, numbered consecutively from 0.
    """
    weighted = values if weights is None else weights * values
    return np.bincount(groups, weighted) / np.bincount(groups, weights)


def select_evenly_spaced(length: int, max_count: int) -> Indices:
    """Return at most `max_count` evenly spaced indices of `range(length)`, including both ends."""
    return np.linspace(0, length - 1, min(length, max_count)).astype(np.intp)


def compress_codes(codes: Indices) -> Indices:
    """Renumber non-negative `codes` consecutively from 0, preserving their order."""
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


def subsample_rows(rows: Indices, max_count: int, seed: int = 0) -> Indices:
    """Return a seeded random sample of at most `max_count` of `rows`, in their original order."""
    if len(rows) <= max_count:
        return rows
    chosen = np.random.default_rng(seed).choice(len(rows), max_count, replace=False)
    return rows[np.sort(chosen)]
