"""The exact kernel-weighted moments of [1, z, y] around each query, for several predictors.

For a block of queries and a block of rows, the kernel weights (queries, rows) times the products of
column pairs (rows, pairs) give all the moments in one matrix product. The pairs are in
`triu_indices` order.

The log kernel of a row is −‖q − z‖² / 2, for a bandwidth of 1 and up to a constant for each query.
"""

import math
from collections.abc import Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from lrdash.methods.lwlr.local_fits import MIN_KERNEL_WEIGHT, SQRT_HALF
from lrdash.methods.path import ScaledRows
from lrdash.utils.arrays import BLOCK_CELLS, Array, Indices, make_slices
from lrdash.utils.threads import WORKER_COUNT, map_in_threads

MIN_ROW_BLOCK_SIZE = 1024
QUERY_BLOCK_SIZE = 128
MAX_ROWS_PER_TASK = 16 * MIN_ROW_BLOCK_SIZE  # for one call on a worker thread


class PartialMoments(NamedTuple):
    """The moments over a subset of rows, with weights relative to each query's nearest row."""

    moments: Array  # (bandwidths, queries, pairs)
    max_log_kernel: Array  # (queries,) log kernel of that nearest row


def compute_local_moments(
    rows: ScaledRows, distance_scales: Array, queries: Array, bandwidths: Array
) -> Array:
    """Return the (bandwidths, queries, p + 2, p + 2) moments of [1, z, y].

    Each query's kernel weights are relative to that of its nearest row.

    distance_scales: (p,) factors that convert z to the units of the bandwidths.
    queries: (queries, p), in the units of z.
    bandwidths: in descending order.
    """
    sum_partition = partial(sum_moments, rows, distance_scales, queries, bandwidths)
    partition_sums = map_in_threads(sum_partition, _partition_rows(rows.row_count))
    total = reduce(partial(_merge_moments, bandwidths), partition_sums)
    return unpack_symmetric(total.moments, size=queries.shape[1] + 2)


def sum_moments(
    rows: ScaledRows,
    distance_scales: Array,
    queries: Array,
    bandwidths: Array,
    row_indices: Indices | slice,
) -> PartialMoments:
    """Return the moments over the rows at `row_indices`. See `compute_local_moments`."""
    centre = np.median(queries, axis=0)
    # The log kernel is q · z − ‖z‖² / 2, which is the product of [q, 1] and [z, −‖z‖² / 2].
    query_factors = np.column_stack([(queries - centre) * distance_scales, np.ones(len(queries))])
    z, y, weights = rows.take_rows(row_indices)
    columns = np.vstack([np.ones(len(y)), z.T, y])

    def sum_block(block: slice) -> PartialMoments:
        pair_products = _multiply_column_pairs(columns[:, block], weights[block]).T
        scaled_z = (columns[1:-1, block] - centre[:, None]) * distance_scales[:, None]
        row_factors = np.vstack([scaled_z, -0.5 * np.einsum("ij,ij->j", scaled_z, scaled_z)])
        return _sum_pair_products(pair_products, query_factors, row_factors, bandwidths)

    # With few pairs and kernels, larger blocks amortize the overhead of the NumPy calls.
    cells_per_row = len(columns) ** 2 // 2 + len(queries) * len(bandwidths)
    blocks = make_slices(len(y), max(BLOCK_CELLS // cells_per_row, MIN_ROW_BLOCK_SIZE))
    return reduce(partial(_merge_moments, bandwidths), map(sum_block, blocks))


def _partition_rows(row_count: int) -> list[slice]:
    """Split the rows into contiguous tasks, with equally many for each worker thread."""
    if row_count <= MAX_ROWS_PER_TASK:
        return make_slices(row_count, row_count)
    task_count = WORKER_COUNT * math.ceil(row_count / (WORKER_COUNT * MAX_ROWS_PER_TASK))
    return make_slices(row_count, math.ceil(row_count / task_count))


def _multiply_column_pairs(columns: Array, weights: Array) -> Array:
    """Return the (pairs, rows) weighted products of each pair of `columns` (p + 2, rows)."""
    column_count = len(columns)
    products = np.empty((column_count * (column_count + 1) // 2, len(weights)))
    start = 0
    for index, weighted_column in enumerate(columns * weights):
        stop = start + column_count - index
        np.multiply(columns[index:], weighted_column, out=products[start:stop])
        start = stop
    return products


def _sum_pair_products(
    pair_products: Array, query_factors: Array, row_factors: Array, bandwidths: Array
) -> PartialMoments:
    """Sum `pair_products` (rows, pairs) under the log kernels `query_factors @ row_factors`."""
    query_count = len(query_factors)
    moments = np.empty((len(bandwidths), query_count, pair_products.shape[1]))
    max_log_kernel = np.empty(query_count)
    for block in make_slices(query_count, QUERY_BLOCK_SIZE):
        log_kernel = query_factors[block] @ row_factors
        max_log_kernel[block] = log_kernel.max(axis=1)
        log_kernel -= max_log_kernel[block, None]
        kernels = _iter_kernels(log_kernel, bandwidths)
        if len(log_kernel) * 2 < QUERY_BLOCK_SIZE:
            # A product with so few queries is inefficient, so all bandwidths share one.
            stacked_kernels = np.vstack([kernel.copy() for kernel in kernels])
            sums = stacked_kernels @ pair_products
            moments[:, block] = sums.reshape(len(bandwidths), len(log_kernel), -1)
        else:
            for index, kernel in enumerate(kernels):
                np.matmul(kernel, pair_products, out=moments[index, block])
    return PartialMoments(moments, max_log_kernel)


def _iter_kernels(log_kernel: Array, bandwidths: Array) -> Iterator[Array]:
    """Yield the kernel weights for each bandwidth, in one reused array.

    They are clipped at `MIN_KERNEL_WEIGHT`, because arithmetic that underflows is slow.
    """
    min_log_kernel = log_kernel.min()
    min_exponent = np.log(MIN_KERNEL_WEIGHT)
    kernel = np.empty_like(log_kernel)
    previous_bandwidth = 0.0
    for bandwidth in bandwidths:
        needs_clipping = min_log_kernel / bandwidth**2 < min_exponent
        is_square_of_previous = abs(previous_bandwidth * SQRT_HALF - bandwidth) < 1e-12 * bandwidth
        if is_square_of_previous:  # squaring is faster than exp
            kernel *= kernel
            if needs_clipping:
                kernel.clip(MIN_KERNEL_WEIGHT, 1, out=kernel)
        else:
            np.multiply(log_kernel, 1 / bandwidth**2, out=kernel)
            if needs_clipping:
                kernel.clip(min_exponent, 0, out=kernel)
            np.exp(kernel, out=kernel)
        yield kernel
        previous_bandwidth = bandwidth


def _merge_moments(
    bandwidths: Array, first: PartialMoments, second: PartialMoments
) -> PartialMoments:
    """Rescale two sums to their common nearest row and add them. Both are overwritten."""
    max_log_kernel = np.maximum(first.max_log_kernel, second.max_log_kernel)
    for moments, partial_max in (first, second):
        exponents = (partial_max - max_log_kernel) / bandwidths[:, None] ** 2
        moments *= np.exp(np.maximum(exponents, np.log(MIN_KERNEL_WEIGHT)))[:, :, None]
    np.add(first.moments, second.moments, out=first.moments)
    return PartialMoments(first.moments, max_log_kernel)


def unpack_symmetric(packed: Array, size: int) -> Array:
    """Expand the last axis from an upper triangle to a (size, size) symmetric matrix."""
    upper_triangle = np.triu_indices(size)
    pair_indices = np.zeros((size, size), dtype=np.intp)
    pair_indices[upper_triangle] = np.arange(packed.shape[-1])
    pair_indices.T[upper_triangle] = np.arange(packed.shape[-1])
    return packed[..., pair_indices]
