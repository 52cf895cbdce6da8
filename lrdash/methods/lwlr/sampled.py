"""Minimise a sampled estimate of the kernel-weighted squared error, for validation on many rows.

For several predictors, each query uses all of its nearest rows, about a quarter of those farther
away, a sixteenth of those farther still, and so on. Weights compensate for the omitted rows, by
priority sampling (Duffield, Lund and Thorup, 2007). One sample serves every bandwidth. It adds at
most about the variance of a fit on `ROWS_PER_COEFFICIENT` rows per coefficient.

Each sampling rate is a level. The rows are stored in priority order, so the sample of a level is a
prefix of them, and level 0 is all rows.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lrdash.methods.lwlr.local_fits import MIN_KERNEL_WEIGHT, LocalFits, solve_local_fits
from lrdash.utils import memory
from lrdash.utils.arrays import Array, Indices, Mask, iter_blocks
from lrdash.utils.threads import WORKER_COUNT, map_in_threads

RowGetter = Callable[[slice], tuple[Array, Array, Array]]

ROWS_PER_COEFFICIENT = 160  # that a query uses at each level
LEVEL_SIZE_RATIO = 4
PILOT_ROWS_PER_LEVEL = 16  # expected within each radius, in the sample that estimates the radii
MEDIAN_SAMPLE_SIZE = 500

# A shell is a group of rows at similar distances from the query. Beyond the nearest few shells,
# all rows of a shell have one kernel weight.
SHELL_ROWS_PER_COLUMN = 4
EXACT_SHELL_COUNT = 3

ROW_BLOCK_SIZE = 4096
# A thread processes a batch of queries with about this many rows per level, within the bounds.
BATCH_ROW_BUDGET = 64_000
MIN_BATCH_SIZE = 16
MAX_BATCH_SIZE = 50  # an index into a batch must fit in a uint8

SCALE_TOLERANCE = 0.01  # a smaller relative change in the distance scales is ignored
MAX_COORDINATE = 1e15  # in SDs, so that its square does not overflow in single precision


class TrainingSet(NamedTuple):
    """The subset of a smoother's rows that a fit may use."""

    row_mask: Mask  # (rows,)
    distance_scales: Array  # (p,) factors from z to the units of the bandwidth, for this subset
    moments: Array  # (p + 2, p + 2) moments of [1, z, y] with no kernel


class _Sample(NamedTuple):
    """The rows that one query uses, from the nearest to the farthest."""

    row_indices: Indices  # in priority order
    weights: Array  # adjusted for the omitted rows


class _Neighbours(NamedTuple):
    """The sampled (query, row) pairs of a batch, as parallel arrays."""

    query_indices: np.ndarray
    row_indices: np.ndarray
    distance_keys: np.ndarray


class SampledSmoother:
    """Approximate local linear fits. It holds a copy of the rows, so it should not be cached.

    The copy is in single precision, which halves the time of the neighbour search. It is centred
    on the medians, which minimises the rounding error.

    take_rows: returns z (rows, p) in SDs, y (rows,) and the weights (rows,) for a slice of rows.
    weights: (rows,) weights of all rows.
    y_scale: the approximate magnitude of the target.
    rows_per_coefficient: fewer make the fits faster and noisier.
    """

    def __init__(
        self,
        take_rows: RowGetter,
        weights: Array,
        has_intercept: bool,
        y_scale: float,
        rows_per_coefficient: int = ROWS_PER_COEFFICIENT,
    ) -> None:
        row_count = len(weights)
        z, y, _ = take_rows(slice(None, None, max(row_count // MEDIAN_SAMPLE_SIZE, 1)))
        term_count = z.shape[1]
        self._has_intercept = has_intercept
        self._rows_per_level = rows_per_coefficient * (term_count + 1)
        batch_size = BATCH_ROW_BUDGET // self._rows_per_level
        self._batch_size = min(max(batch_size, MIN_BATCH_SIZE), MAX_BATCH_SIZE)
        self._reserve_memory(row_count, term_count)

        self._level_sizes = _choose_level_sizes(row_count, self._rows_per_level)
        self._order, self._weight_thresholds = _order_by_priority(weights, self._level_sizes)
        self._weights = None if (weights == 1).all() else weights[self._order]

        self._z_origin = np.median(z, axis=0)
        y_origin = np.median(y)
        self._data = self._copy_rows(take_rows, y_origin, y_scale)
        # The matrix that maps [1, z, y] from the units of the copy to the original units.
        self._unscaling = np.diag([*np.ones(term_count + 1), y_scale])
        self._unscaling[1:, 0] = [*self._z_origin, y_origin]
        self._distance_scales = np.zeros(term_count)  # so that the first fit sets the metric

    def _reserve_memory(self, row_count: int, term_count: int) -> None:
        bytes_per_row = 4 * (term_count + 2) + 32  # the copy, and the arrays that order it
        bytes_per_query = 160 * self._rows_per_level  # the neighbours at all levels
        query_count = WORKER_COUNT * self._batch_size
        memory.reserve_bytes(row_count * bytes_per_row + query_count * bytes_per_query)

    def _copy_rows(self, take_rows: RowGetter, y_origin: float, y_scale: float) -> np.ndarray:
        """Return (rows, p + 2) rows [‖z‖² / 2, z, y] in priority order, with the norms unset."""
        row_count = len(self._order)
        column_count = len(self._z_origin) + 2
        ranks = np.empty_like(self._order)
        ranks[self._order] = np.arange(row_count, dtype=ranks.dtype)
        data = np.empty((row_count, column_count), np.float32)

        def copy_block(block: slice) -> None:
            z, y, _ = take_rows(block)
            columns = [np.zeros(len(y)), (z - self._z_origin).T, (y - y_origin) / y_scale]
            data[ranks[block]] = np.vstack(columns, dtype=np.float32).T

        list(map_in_threads(copy_block, list(iter_blocks(row_count, column_count))))
        return data

    def _set_metric(self, distance_scales: Array) -> None:
        """Set the weight of each predictor in squared distances, and recompute the row norms."""
        self._distance_scales = distance_scales
        self._metric = (distance_scales / distance_scales.max()) ** 2
        for block in iter_blocks(*self._data.shape):
            self._data[block, 0] = self._data[block, 1:-1] ** 2 @ np.float32(self._metric / 2)
        self._max_row_norm = np.sqrt(2 * float(self._data[:, 0].max()))

    def fit_queries(self, queries: Array, bandwidths: Array, training: TrainingSet) -> LocalFits:
        """Return the (bandwidths, queries) fits at `queries` (queries, p), without variances."""
        scales = training.distance_scales
        if not np.allclose(scales, self._distance_scales, rtol=SCALE_TOLERANCE, atol=0):
            self._set_metric(scales)
        bandwidths = bandwidths / self._distance_scales.max()  # in the units of the metric
        is_training = training.row_mask[self._order]
        points = (queries - self._z_origin).clip(-MAX_COORDINATE, MAX_COORDINATE)
        # Round as the rows were rounded, so that a query at a training row has the distance 0.
        points = points.astype(np.float32).astype(float)
        result = LocalFits.make_empty(len(bandwidths), len(queries))

        def fit_batch(batch: Indices) -> None:
            fits_by_bandwidth = self._iter_fits(
                points[batch], bandwidths, is_training, training.moments
            )
            for index, fits in enumerate(fits_by_bandwidth):
                result.assign_fits((index, batch), fits)

        list(map_in_threads(fit_batch, self._split_into_batches(len(queries))))
        return result

    def _split_into_batches(self, query_count: int) -> list[Indices]:
        """Return batches of query indices, with equally many for each worker thread."""
        batch_count = WORKER_COUNT * math.ceil(query_count / (WORKER_COUNT * self._batch_size))
        return np.array_split(np.arange(query_count), min(batch_count, query_count))

    def _iter_fits(
        self, points: Array, bandwidths: Array, is_training: Mask, global_moments: Array
    ) -> Iterator[LocalFits]:
        """Yield the fits at a batch of `points` for each bandwidth."""
        samples = self._iter_samples(points, is_training)
        estimates = [
            self._estimate_moments(point, sample, bandwidths)
            for point, sample in zip(points, samples, strict=True)
        ]
        excess_moments = np.stack([moments for moments, _ in estimates], axis=1)
        min_kernels = np.stack([min_kernel for _, min_kernel in estimates], axis=1)
        queries = points + self._z_origin
        for index in range(len(bandwidths)):
            moments = self._unscaling @ excess_moments[index] @ self._unscaling.T
            moments += min_kernels[index, :, None, None] * global_moments
            yield solve_local_fits(moments, queries, has_intercept=self._has_intercept)

    def _iter_samples(self, points: Array, is_training: Mask) -> Iterator[_Sample]:
        """Yield the sample of each of `points`."""
        # A distance key is ‖z‖² / 2 − q · z, which is ‖q − z‖² / 2 up to a constant for each query.
        # It is the product of [1, −q] with a stored row's [‖z‖² / 2, z].
        query_factors = np.pad(-points * self._metric, ((0, 0), (1, 0)), constant_values=1)
        query_factors = query_factors.astype(np.float32)
        radii = self._estimate_level_radii(query_factors, is_training)
        neighbours = self._find_neighbours(query_factors, radii, is_training)

        boundaries = np.bincount(neighbours.query_indices).cumsum()[:-1]
        pairs_by_query = np.split(np.argsort(neighbours.query_indices, kind="stable"), boundaries)
        for pairs, level_radii in zip(pairs_by_query, radii, strict=True):
            distance_keys = neighbours.distance_keys[pairs]
            order = np.argsort(distance_keys)
            level_stops = np.searchsorted(distance_keys, level_radii, sorter=order)
            thresholds = np.repeat(self._weight_thresholds, np.diff(level_stops, prepend=0))
            row_indices = neighbours.row_indices[pairs[order]]
            weights = 1 if self._weights is None else self._weights[row_indices]
            yield _Sample(row_indices, np.maximum(weights, thresholds))

    def _estimate_level_radii(self, query_factors: np.ndarray, is_training: Mask) -> np.ndarray:
        """Return the (queries, levels) distance key up to which each level is used.

        A radius contains about `_rows_per_level` rows of its level, as estimated from a pilot
        sample. The last radius is infinite.
        """
        pilot = slice(None, None, self._rows_per_level // PILOT_ROWS_PER_LEVEL)
        pilot_keys = query_factors @ self._data[pilot, :-1].T
        pilot_keys = np.where(is_training[pilot], pilot_keys, np.inf)
        pilot_keys.sort()
        ranks = pilot_keys.shape[1] * self._rows_per_level // self._level_sizes[:-1]
        return np.pad(pilot_keys[:, ranks], ((0, 0), (0, 1)), constant_values=np.inf)

    def _find_neighbours(
        self, query_factors: np.ndarray, radii: np.ndarray, is_training: Mask
    ) -> _Neighbours:
        """Find the training rows within the radius of the last level that contains them."""
        level_starts = [*self._level_sizes[1:], 0]  # of the rows that are in no later level
        parts = []
        for start, stop, radius in zip(level_starts, self._level_sizes, radii.T, strict=True):
            for block_start in range(start, stop, ROW_BLOCK_SIZE):
                block = slice(block_start, min(block_start + ROW_BLOCK_SIZE, stop))
                keys = query_factors @ self._data[block, :-1].T
                flat_indices = np.flatnonzero((keys < radius[:, None]) & is_training[block])
                query_indices = flat_indices // keys.shape[1]
                row_indices = flat_indices - query_indices * keys.shape[1] + block_start
                part = _Neighbours(
                    query_indices.astype(np.uint8),
                    row_indices.astype(self._order.dtype),
                    keys.take(flat_indices),
                )
                parts.append(part)
        return _Neighbours(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def _estimate_moments(
        self, query: Array, sample: _Sample, bandwidths: Array
    ) -> tuple[Array, Array]:
        """Return the moments under the kernel minus its lower bound, and that bound.

        They are (bandwidths, p + 2, p + 2) and (bandwidths,). The bound is most of the kernel at a
        large bandwidth. Its moments are known exactly, so they add no sampling error.
        """
        row_count = len(sample.row_indices)
        column_count = self._data.shape[1]
        shell_size = SHELL_ROWS_PER_COLUMN * column_count
        exact_size = EXACT_SHELL_COUNT * shell_size

        # Build the rows √w [1, z, y], with zero rows to complete the last shell.
        rows = np.zeros((math.ceil(row_count / shell_size) * shell_size, column_count))
        rows[:row_count] = self._data.take(sample.row_indices, axis=0)
        rows[:row_count, 0] = 1
        exact_count = min(exact_size, row_count)
        squared_distances = (rows[:exact_count, 1:-1] - query) ** 2 @ self._metric
        rows[:row_count] *= np.sqrt(sample.weights)[:, None]
        exact_rows = rows[:exact_count]
        shells = rows[exact_size:].reshape(-1, shell_size, column_count)
        shell_moments = shells.mT @ shells

        kernel, min_kernel = self._evaluate_kernel(
            query, squared_distances, shell_moments, bandwidths
        )
        weighted_columns = kernel[:, None, :exact_count] * exact_rows.T.copy()
        exact_sums = weighted_columns.reshape(-1, exact_count) @ exact_rows
        shell_sums = kernel[:, exact_count:] @ shell_moments.reshape(-1, column_count**2)
        moments = exact_sums.reshape(len(bandwidths), -1) + shell_sums
        return moments.reshape(-1, column_count, column_count), min_kernel

    def _evaluate_kernel(
        self, query: Array, exact_squared_distances: Array, shell_moments: Array, bandwidths: Array
    ) -> tuple[Array, Array]:
        """Return the (bandwidths, exact rows + shells) kernel minus its lower bound, and the bound.

        The kernel is relative to the nearest row's. A shell is at its mean squared distance.
        """
        query_squared_norm = query**2 @ self._metric
        z_sums = shell_moments[:, 0, 1:-1]
        z_square_sums = shell_moments.diagonal(0, 1, 2)[:, 1:-1]
        shell_totals = (z_square_sums - 2 * query * z_sums) @ self._metric
        shell_squared_distances = shell_totals / shell_moments[:, 0, 0] + query_squared_norm
        max_squared_distance = (self._max_row_norm + np.sqrt(query_squared_norm)) ** 2

        squared_distances = np.concatenate(
            [exact_squared_distances, shell_squared_distances, [max_squared_distance]]
        )
        excess = np.maximum(squared_distances - exact_squared_distances.min(), 0)
        exponents = excess / (-2 * bandwidths[:, None] ** 2)
        kernel = np.exp(np.maximum(exponents, np.log(MIN_KERNEL_WEIGHT)))
        min_kernel = kernel[:, -1]
        return np.maximum(kernel[:, :-1] - min_kernel[:, None], 0), min_kernel


def _choose_level_sizes(row_count: int, rows_per_level: int) -> Indices:
    """Return the sample size of each level, descending from all rows to `rows_per_level`."""
    reduction_count = max(round(np.log(row_count / rows_per_level) / np.log(LEVEL_SIZE_RATIO)), 0)
    sizes = np.geomspace(row_count, min(rows_per_level, row_count), reduction_count + 1)
    return sizes.round().astype(np.intp)


def _order_by_priority(weights: Array, level_sizes: Indices) -> tuple[Indices, Array]:
    """Return the row indices by descending priority, and the threshold of each level.

    A row's priority is its weight divided by a uniform random number. A level's threshold is the
    highest priority that it omits, and max(weight, threshold) is an unbiased sampling weight.
    """
    rng = np.random.default_rng(len(weights))
    inverse_priorities = rng.random(len(weights)) / weights
    order = np.argsort(inverse_priorities).astype(np.min_scalar_type(len(weights)))
    thresholds = 1 / inverse_priorities[order[level_sizes[1:]]]
    return order, np.append(0, thresholds)
