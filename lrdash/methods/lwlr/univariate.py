"""Minimise the kernel-weighted squared error on one predictor (Cleveland, 1979).

Small problems are solved exactly from the rows. Large ones use bins wherever those are accurate,
and many queries are interpolated between the fits at evenly spaced nodes.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lrdash.methods.lwlr.bins import (
    LOCAL_SUM_COUNT,
    MAX_DENSE_BINS,
    MAX_REFINEMENT,
    MOMENT_LAYOUT,
    Bins,
    bin_rows,
    choose_fitting_width,
)
from lrdash.methods.lwlr.local_fits import SQRT_HALF, LocalFits, solve_local_fits
from lrdash.utils import progress
from lrdash.utils.arrays import BLOCK_CELLS, Array, Indices, iter_batches_by_length
from lrdash.utils.lazy import lazy_property

MAX_EXACT_ROWS = 1_000  # up to this many rows, every fit is exact
# With more rows, fits are still exact within both of these bounds.
MAX_EXACT_ROWS_FOR_FEW_QUERIES = 20_000
MAX_EXACT_KERNEL_EVALUATIONS = 2e7  # for one bandwidth; it is divided by the number of bandwidths

# In bandwidths. A row this much farther than the nearest one has a weight below rounding error.
KERNEL_CUTOFF = 8.5
NODES_PER_BANDWIDTH = 8
MIN_POINTS_PER_INTERVAL = 3  # on average, for interpolation to be faster than fitting each point
MAX_FOURTH_DIFFERENCE = 5e-4  # in SDs of y, for a cubic to be accurate
STENCIL_SIZE = 6  # the nodes around an interval: its two ends and two more on each side
SD_SAMPLE_SIZE = 10_000

# Maps the values at t = −1, 0, 1, 2 to the coefficients of 1, t, t², t³ in the cubic through them.
_CUBIC_FROM_VALUES = np.linalg.inv(np.vander([-1.0, 0, 1, 2], increasing=True)).T


class _TrainingRows(NamedTuple):
    x: Array
    y: Array
    weights: Array
    min_x: float
    max_x: float
    cutoff: float  # of the kernel, in bandwidths
    resolution: float  # how many times closer than the default the bins and nodes must be


class _DistinctRows(NamedTuple):
    """The rows aggregated by their distinct values of x, in ascending order."""

    x: Array
    weight_sums: np.ndarray
    weighted_y_sums: np.ndarray


class UnivariateSmoother:
    """Local linear fits with an intercept, on one predictor.

    load_rows: returns x in SDs, y and the weights, each (rows,). It is called on first use.
    distance_scale: the factor that converts x to the units of the bandwidth.
    """

    def __init__(
        self, load_rows: Callable[[], tuple[Array, Array, Array]], distance_scale: float
    ) -> None:
        self._load_rows = load_rows
        self._distance_scale = distance_scale
        self._bins_by_width: dict[float, Bins] = {}

    @lazy_property
    def _rows(self) -> _TrainingRows:
        x, y, weights = self._load_rows()
        # A row with a large weight matters from farther away, and starts to dominate more abruptly.
        log_weight_ratio = float(np.log(weights.max() / weights.min()))
        cutoff = math.sqrt(KERNEL_CUTOFF**2 + 2 * log_weight_ratio)
        resolution = 1 + min(log_weight_ratio / 10, 3)
        if log_weight_ratio == 0:
            weights = np.broadcast_to(weights[0], len(weights))  # a view that takes no memory
        return _TrainingRows(x, y, weights, float(x.min()), float(x.max()), cutoff, resolution)

    @lazy_property
    def _distinct_rows(self) -> _DistinctRows:
        rows = self._rows
        x, inverse = np.unique(rows.x, return_inverse=True)
        weight_sums = np.bincount(inverse, rows.weights)
        return _DistinctRows(x, weight_sums, np.bincount(inverse, rows.weights * rows.y))

    @lazy_property
    def _y_sd(self) -> float:
        return estimate_sd(self._rows.y)

    def fit_queries(
        self, queries: Array, bandwidths: Array, with_variance: bool = False
    ) -> LocalFits:
        """Return the (bandwidths, queries) fits at `queries` (queries, 1), which are in SDs."""
        points, inverse = np.unique(queries[:, 0], return_inverse=True)
        result = LocalFits.make_empty(len(bandwidths), len(points))
        is_small = self._is_small_problem(len(points), len(bandwidths))
        # With a smaller bandwidth, the bins would be as narrow as the rounding error of x.
        min_binned_bandwidth = 1e-9 * max(-self._rows.min_x, self._rows.max_x)
        # The smallest bandwidth is first, since wider bins are merged from narrower ones.
        for index in progress.track_items(np.argsort(bandwidths)):
            bandwidth = bandwidths[index] / self._distance_scale
            if is_small or bandwidth <= min_binned_bandwidth:
                fits = self._fit_exactly(points, bandwidth, with_variance=with_variance)
            elif with_variance:
                fits = self._fit_with_fallback(points, bandwidth, with_variance=True)
            else:
                fits = self._fit_by_interpolation(points, bandwidth)
            result.assign_fits(index, fits)
        return result[:, inverse]

    def _is_small_problem(self, point_count: int, bandwidth_count: int) -> bool:
        row_count = len(self._rows.x)
        if row_count <= MAX_EXACT_ROWS:
            return True
        if row_count > MAX_EXACT_ROWS_FOR_FEW_QUERIES:
            return False
        evaluation_count = row_count * point_count * bandwidth_count
        return evaluation_count <= MAX_EXACT_KERNEL_EVALUATIONS / bandwidth_count

    def _fit_by_interpolation(self, points: Array, bandwidth: float) -> LocalFits:
        """Interpolate cubics between evenly spaced nodes, where the fitted curve is smooth."""
        spacing = bandwidth / (NODES_PER_BANDWIDTH * self._rows.resolution)
        positions = points / spacing
        intervals = np.floor(positions)
        starts = np.flatnonzero(np.append(True, intervals[1:] > intervals[:-1]))
        has_few_points = len(starts) * MIN_POINTS_PER_INTERVAL > len(points)
        # Beyond 10¹², the fractional part of a position has too few digits.
        if has_few_points or np.abs(positions).max() > 1e12:
            return self._fit_with_fallback(points, bandwidth)

        nodes, stencils = make_stencils(intervals[starts])
        node_fits = self._fit_from_bins(nodes * spacing, bandwidth)[stencils]
        fourth_differences = np.abs(np.diff(node_fits.fitted_values, 4, axis=1)).max(axis=1)
        is_smooth = fourth_differences < MAX_FOURTH_DIFFERENCE * self._y_sd
        is_accurate = node_fits.is_supported.all(axis=1) & is_smooth

        point_counts = np.diff(np.append(starts, len(points)))
        mean_leverage = node_fits.leverage[:, 2:4].mean(axis=1)  # of the interval's two ends
        fits = LocalFits(
            fitted_values=_interpolate_cubics(
                node_fits.fitted_values[:, 1:5], point_counts, positions - intervals
            ),
            is_supported=np.repeat(is_accurate, point_counts),
            leverage=np.repeat(mean_leverage, point_counts),
            variance=np.full(len(points), np.nan),
            slope=np.full(len(points), np.nan),
        )
        if not is_accurate.all():
            pending = np.flatnonzero(~fits.is_supported)
            fits.assign_fits(pending, self._fit_with_fallback(points[pending], bandwidth))
        return fits

    def _fit_with_fallback(
        self, points: Array, bandwidth: float, *, with_variance: bool = False
    ) -> LocalFits:
        """Fit from bins. Where they are inaccurate, use narrower bins, and then the rows."""
        fits = self._fit_from_bins(points, bandwidth, with_variance=with_variance)
        is_pending = ~fits.is_supported
        if is_pending.any() and self._should_refine_bins(bandwidth):
            refined_fits = self._fit_from_bins(
                points[is_pending],
                bandwidth,
                refinement=MAX_REFINEMENT,
                with_variance=with_variance,
            )
            fits.assign_fits(is_pending, refined_fits)
            is_pending = ~fits.is_supported
        if is_pending.any():
            exact_fits = self._fit_exactly(
                points[is_pending], bandwidth, with_variance=with_variance
            )
            fits.assign_fits(is_pending, exact_fits)
        return fits

    def _should_refine_bins(self, bandwidth: float) -> bool:
        refined_bin_count = MAX_REFINEMENT * len(self._get_bins(bandwidth).keys)
        return refined_bin_count < min(len(self._rows.x), MAX_DENSE_BINS / 2)

    def _fit_from_bins(
        self, points: Array, bandwidth: float, *, refinement: int = 1, with_variance: bool = False
    ) -> LocalFits:
        min_bandwidth = bandwidth * SQRT_HALF if with_variance else bandwidth
        bins = self._get_bins(min_bandwidth / refinement)
        return bins.fit_points(
            points, bandwidth, self._rows.cutoff, refinement=refinement, with_variance=with_variance
        )

    def _get_bins(self, bandwidth: float) -> Bins:
        """Return the bins for `bandwidth`: cached, merged from narrower ones, or from the rows."""
        rows = self._rows
        cache = self._bins_by_width
        width = choose_fitting_width(bandwidth / rows.resolution)
        if width in cache:
            return cache[width]
        # The keys are copied, since another thread may add one.
        narrower_widths = [cached_width for cached_width in list(cache) if cached_width < width]
        if narrower_widths:
            source_width = max(narrower_widths)
        else:
            # Narrow bins cost no more to fill than wide ones, and serve smaller bandwidths later.
            source_width = min(width, choose_fitting_width((rows.max_x - rows.min_x) / 256))
            bins = bin_rows(rows.x, rows.y, rows.weights, source_width)
            assert bins is not None
            cache[source_width] = bins
        if width not in cache:
            cache[width] = cache[source_width].merge_to_width(width)
        return cache[width]

    def _fit_exactly(self, points: Array, bandwidth: float, *, with_variance: bool) -> LocalFits:
        """Fit from the rows.

        The moments are about the nearest row, which avoids cancellation when its weight dominates.
        """
        x, weight_sums, weighted_y_sums = self._distinct_rows
        nearest = find_nearest(x, points)
        offsets = points - x[nearest]
        radii = np.hypot(offsets, (self._rows.cutoff + 2) * bandwidth)
        window_starts = np.minimum(np.searchsorted(x, points - radii), nearest)
        window_stops = np.maximum(np.searchsorted(x, points + radii), nearest + 1)
        window_sizes = window_stops - window_starts

        local_sums = np.empty((len(points), LOCAL_SUM_COUNT))
        squared_kernel_sums = np.empty_like(local_sums) if with_variance else None
        for batch in iter_batches_by_length(window_sizes, BLOCK_CELLS // 8):
            window = np.arange(window_sizes[batch[0]])
            rows = np.minimum(window_starts[batch, None] + window, len(x) - 1)
            t = x[rows] - x[nearest[batch], None]
            # The kernel is relative to the nearest row's, and is clipped to avoid underflow.
            exponents = t * (offsets[batch, None] - t / 2) / bandwidth**2
            kernel = np.exp(np.clip(exponents, -200, 0))
            kernel *= window < window_sizes[batch, None]
            local_sums[batch] = _sum_windows(
                t, kernel * weight_sums[rows], kernel * weighted_y_sums[rows]
            )
            if squared_kernel_sums is not None:
                kernel *= kernel
                squared_kernel_sums[batch] = _sum_windows(
                    t, kernel * weight_sums[rows], kernel * weighted_y_sums[rows]
                )

        squared_moments = None
        if squared_kernel_sums is not None:
            squared_moments = squared_kernel_sums[:, MOMENT_LAYOUT]
        return solve_local_fits(local_sums[:, MOMENT_LAYOUT], offsets[:, None], squared_moments)


def _sum_windows(x: Array, w: Array, wy: Array) -> Array:
    """Return the (points, 5) sums Σw, Σwx, Σwx², Σwy and Σwxy of (points, rows) arrays."""
    wx = w * x
    sums = [w.sum(axis=1), wx.sum(axis=1), np.vecdot(wx, x), wy.sum(axis=1), np.vecdot(wy, x)]
    return np.transpose(sums)


def _interpolate_cubics(node_values: Array, point_counts: Indices, t: Array) -> Array:
    """Evaluate each interval's cubic at its points, by Horner's method.

    node_values: (intervals, 4) values at t = −1, 0, 1 and 2.
    point_counts: (intervals,) number of consecutive points in each interval.
    t: (points,) position of each point in its interval, from 0 to 1.
    """
    coefficients = node_values @ _CUBIC_FROM_VALUES
    values = np.repeat(coefficients[:, 3], point_counts)
    for power in (2, 1, 0):
        values *= t
        values += np.repeat(coefficients[:, power], point_counts)
    return values


def find_nearest(sorted_values: Array, points: Array) -> Indices:
    """Return the index in `sorted_values` that is nearest to each point, or the lower on a tie."""
    after = np.searchsorted(sorted_values, points).clip(max=len(sorted_values) - 1)
    before = np.maximum(after - 1, 0)
    is_after_nearer = abs(sorted_values[after] - points) < abs(sorted_values[before] - points)
    return np.where(is_after_nearer, after, before)


def estimate_sd(y: Array) -> float:
    """Return the standard deviation of an evenly spaced sample of `y`."""
    stride = max(len(y) // SD_SAMPLE_SIZE, 1)
    return float(y[::stride].std())


def make_stencils(intervals: Array) -> tuple[Array, Indices]:
    """Return the distinct nodes around the intervals, and (intervals, 6) indices into those nodes.

    intervals: ascending integers. Interval i spans [i, i + 1], and has the nodes i − 2 to i + 3.
    """
    increments = np.minimum(np.diff(intervals, prepend=intervals[0]), STENCIL_SIZE).astype(np.intp)
    stencils = increments.cumsum()[:, None] + np.arange(STENCIL_SIZE)
    nodes = np.empty(stencils[-1, -1] + 1)
    nodes[stencils] = intervals[:, None] + np.arange(-2, STENCIL_SIZE - 2)
    return nodes, stencils
