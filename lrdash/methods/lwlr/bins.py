"""Minimise the kernel-weighted squared error on one predictor, from power sums over narrow bins.

This extends the binning of Fan and Marron (1994) to second order. Across a bin that is much
narrower than the bandwidth, the kernel is almost quadratic in a row's offset t from the bin's
centre. Sums of tᵐ and tᵐy give the exact weighted fit under that quadratic. So the only error is a
slight change in the kernel weights, for any distribution of the rows.

The five local sums at a point are Σw, Σwx, Σwx², Σwy and Σwxy, where w includes the kernel.
A `refinement` says how many times narrower than the default the bins are. The error decreases as
its cube.
"""

from dataclasses import dataclass, field
from math import comb

import numpy as np

from lrdash.methods.lwlr.local_fits import SQRT_HALF, LocalFits, solve_local_fits
from lrdash.utils.arrays import BLOCK_CELLS, Array, Indices, iter_batches_by_length, iter_blocks

MIN_BINS_PER_BANDWIDTH = 16
MAX_REFINEMENT = 16  # for points at which the default bins are inaccurate
MAX_DENSE_BINS = 2**18  # up to this many, empty bins are allocated too, which avoids a sort

# A tile of queries spans this many bandwidths or this many bins, whichever is wider.
TILE_WIDTH_IN_BANDWIDTHS = 3
TILE_WIDTH_IN_BINS = 24
MAX_QUERIES_PER_TILE = 128

# The rows of `Bins.sums` are Σw tᵐ for m = 0..4, followed by Σw tᵐ y for m = 0..3.
X_POWER_COUNT = 5
Y_POWER_COUNT = 4
POWER_SUM_COUNT = X_POWER_COUNT + Y_POWER_COUNT
FIRST_Y_ROW = X_POWER_COUNT

LOCAL_SUM_COUNT = 5
# The index of the local sum for each entry of the moments of [1, x, y]. Σwy² is never read.
MOMENT_LAYOUT = np.array([[0, 1, 3], [1, 2, 4], [3, 4, 0]])
# The row of `Bins.sums` for each Taylor order of the kernel and each local sum.
_TAYLOR_ROWS = np.array([0, 1, 2, FIRST_Y_ROW, FIRST_Y_ROW + 1]) + np.arange(3)[:, None]


@dataclass(frozen=True, eq=False)
class Bins:
    """Power sums over bins of equal width. Empty bins may be omitted.

    keys: (bins,) ascending values of floor(x / width).
    sums: (9, bins) power sums with t in bin widths, or (9, folds, bins) if binned by fold.
    row_bin_indices: (rows,) index into `keys` for each row, if binned by fold.
    """

    width: float
    keys: Array
    sums: Array
    row_bin_indices: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))

    @property
    def centres(self) -> Array:
        return (self.keys + 0.5) * self.width

    def sum_folds(self, folds: Indices) -> "Bins":
        """Add the sums of these folds, and return the bins that are not empty."""
        fold_weights = np.bincount(folds, minlength=self.sums.shape[1]).astype(float)
        sums = fold_weights @ self.sums
        is_occupied = sums[0] > 0
        return Bins(self.width, self.keys[is_occupied], sums[:, is_occupied])

    def merge_to_width(self, width: float) -> "Bins":
        """Return wider bins. `width` must be this width times a power of two, so that bins nest."""
        ratio = self.width / width
        centres = (self.keys + 0.5) * ratio  # in the new widths
        keys = np.floor(centres)
        # The new offset is shift + ratio · t, and the binomial theorem expands its powers.
        shift_powers = (centres - keys - 0.5) ** np.arange(X_POWER_COUNT)[:, None]
        shifted_sums = []
        for sums in (self.sums[:FIRST_Y_ROW], self.sums[FIRST_Y_ROW:]):
            for m in range(len(sums)):
                terms = (
                    comb(m, j) * ratio**j * shift_powers[m - j] * sums[j] for j in range(m + 1)
                )
                shifted_sums.append(sum(terms))
        starts = np.flatnonzero(np.append(True, np.diff(keys) > 0))
        return Bins(width, keys[starts], np.add.reduceat(shifted_sums, starts, axis=-1))

    def fit_points(
        self,
        points: Array,
        bandwidth: float,
        cutoff: float,
        *,
        refinement: int = 1,
        with_variance: bool = False,
    ) -> LocalFits:
        """Return the fits at ascending `points`, supported only where the bins are accurate.

        cutoff: the distance at which the kernel is truncated, in bandwidths.
        """
        radius = float(compute_window_radius(cutoff, refinement)) * bandwidth
        moments, origins = self._compute_moments(points, bandwidth, radius)
        squared_moments = None
        if with_variance:
            squared_moments, squared_origins = self._compute_moments(
                points, bandwidth * SQRT_HALF, radius
            )
            translation = np.tile(np.eye(3), (len(points), 1, 1))
            translation[:, 1, 0] = squared_origins - origins
            squared_moments = translation @ squared_moments @ translation.transpose(0, 2, 1)
        return solve_binned_fits(moments, points - origins, bandwidth, refinement, squared_moments)

    def _compute_moments(
        self, queries: Array, bandwidth: float, radius: float
    ) -> tuple[Array, Array]:
        """Return the (queries, 3, 3) moments from the bins within `radius`, and their origins.

        The ascending queries are grouped into tiles. A tile has one origin and one range of bins,
        so its sums are a matrix product. Tiles are padded to a common shape and batched.
        """
        tile_width = max(TILE_WIDTH_IN_BANDWIDTHS * bandwidth, TILE_WIDTH_IN_BINS * self.width)
        starts, tile_indices = _group_into_tiles(queries, tile_width)
        query_counts = np.diff(starts, append=len(queries))
        origins = queries[starts]
        padded_indices = starts[:, None] + np.arange(query_counts.max())
        padded_indices = np.minimum(padded_indices, len(queries) - 1)
        query_offsets = queries[padded_indices] - origins[:, None]
        query_offsets = query_offsets.clip(max=radius + TILE_WIDTH_IN_BINS * self.width)

        centres = self.centres
        first_bins = np.searchsorted(centres, origins - radius)
        last_queries = queries[starts + query_counts - 1]
        bin_counts = np.searchsorted(centres, last_queries + radius) - first_bins
        # The index −1 refers to an extra empty bin, which pads the tiles.
        centres = np.append(centres, 0)
        taylor_sums = self._compute_taylor_sums(bandwidth)

        local_sums = np.empty((*query_offsets.shape, LOCAL_SUM_COUNT))
        cells_per_bin = query_offsets.shape[1] + _TAYLOR_ROWS.size
        for tiles in iter_batches_by_length(bin_counts, BLOCK_CELLS // 2 // cells_per_bin):
            window = np.arange(bin_counts[tiles[0]])
            is_in_window = window < bin_counts[tiles, None]
            bin_indices = np.where(is_in_window, first_bins[tiles, None] + window, -1)
            bin_offsets = (centres[bin_indices] - origins[tiles, None]) * is_in_window
            local_sums[tiles] = _sum_tiles(
                taylor_sums.take(bin_indices, axis=2), bin_offsets, query_offsets[tiles], bandwidth
            )
        indices_in_tile = np.arange(len(queries)) - starts[tile_indices]
        return to_moment_matrices(local_sums[tile_indices, indices_in_tile]), origins[tile_indices]

    def _compute_taylor_sums(self, bandwidth: float) -> Array:
        """Return the (3, 5, bins + 1) coefficients of g, g · d and g · d² in each local sum.

        For a query at the distance √2 · d · bandwidth from a bin's centre, g = exp(−d²). With
        u = t · width / bandwidth, the kernel is g (1 + √2 d u + (d² − ½) u²) to second order.
        The sums are about each bin's centre and in the units of x. The last bin is empty.
        """
        width = self.width
        order_scales = [1, 2**0.5 * width / bandwidth, (width / bandwidth) ** 2]
        unit_scales = [1, width, width * width, 1, width]
        scales = np.outer(order_scales, unit_scales)
        taylor_sums = np.zeros((*_TAYLOR_ROWS.shape, len(self.keys) + 1))
        taylor_sums[:, :, :-1] = self.sums[_TAYLOR_ROWS] * scales[:, :, None]
        taylor_sums[0] -= taylor_sums[2] / 2
        return taylor_sums


def _group_into_tiles(queries: Array, tile_width: float) -> tuple[Indices, Indices]:
    """Return the index of each tile's first query, and the index of each query's tile."""
    is_first = np.append(True, np.diff(np.floor(queries / tile_width)) > 0)
    is_first[::MAX_QUERIES_PER_TILE] = True
    return np.flatnonzero(is_first), np.cumsum(is_first) - 1


def _sum_tiles(sums: Array, bin_offsets: Array, query_offsets: Array, bandwidth: float) -> Array:
    """Return the (tiles, queries, 5) local sums about each tile's origin.

    sums: (3, 5, tiles, bins) Taylor sums about the bins' centres. They are overwritten.
    bin_offsets, query_offsets: (tiles, bins) and (tiles, queries) distances from the origin.
    """
    # Translate Σwx², Σwx and Σwxy from the bin's centre to the tile's origin.
    sums[:, 2] += bin_offsets * (2 * sums[:, 1] + bin_offsets * sums[:, 0])
    sums[:, 1] += bin_offsets * sums[:, 0]
    sums[:, 4] += bin_offsets * sums[:, 3]

    scale = SQRT_HALF / bandwidth
    distances = (query_offsets * scale)[:, None] - (bin_offsets * scale)[:, :, None]
    kernel = np.square(distances)
    np.negative(kernel, out=kernel)
    np.exp(kernel, out=kernel)
    local_sums = sums[0].swapaxes(0, 1) @ kernel
    for order in (1, 2):
        kernel *= distances
        local_sums += sums[order].swapaxes(0, 1) @ kernel
    return local_sums.mT


def to_moment_matrices(local_sums: Array) -> Array:
    """Arrange (points, 5) local sums as (points, 3, 3) moments. Σw is made positive in place."""
    local_sums[:, 0] = np.maximum(local_sums[:, 0], 1e-300)
    return local_sums[:, MOMENT_LAYOUT]


def compute_window_radius(cutoff: float, refinement: Array | float) -> Array:
    """Return the distance, in bandwidths, within which bins contribute to a supported fit."""
    return np.hypot(cutoff, _compute_max_rms_distance(refinement))


def _compute_max_rms_distance(refinement: Array | float) -> Array | float:
    """Return the weighted RMS distance of the rows, in bandwidths, up to which bins suffice."""
    return 2 * refinement**0.625


def solve_binned_fits(
    moments: Array,
    offsets: Array,
    bandwidth: Array | float,
    refinement: Array | float,
    squared_kernel_moments: Array | None = None,
) -> LocalFits:
    """Return the fits from binned `moments` (points, 3, 3), supported only where they are accurate.

    offsets: (points,) distances of the points from the origins of their moments.
    bandwidth, refinement: one value for all points, or one for each.
    """
    total_weight = moments[:, 0, 0]
    with np.errstate(over="ignore", invalid="ignore"):
        fits = solve_local_fits(moments, offsets[:, None], squared_kernel_moments)
        x_mean = moments[:, 1, 0] / total_weight
        x_variance = moments[:, 1, 1] / total_weight - x_mean**2
        squared_distance = (offsets - x_mean) ** 2

    max_rms_distance = _compute_max_rms_distance(refinement) * bandwidth
    is_near = (total_weight > 1e-140) & (x_variance + squared_distance < max_rms_distance**2)
    # The variance of x must be well above its rounding error, and large enough to extrapolate to
    # the point. That excludes a single row, which has no variance.
    rounding_margin = 1e-8 * (bandwidth**2 + squared_distance)
    extrapolation_margin = squared_distance / (10 * refinement**2)
    fits.is_supported[:] &= is_near & (x_variance > rounding_margin + extrapolation_margin)
    return fits


def choose_fitting_width(bandwidth: float) -> float:
    """Return the default bin width for fits with `bandwidth`, which is a power of two."""
    return float(2 ** np.floor(np.log2(bandwidth / MIN_BINS_PER_BANDWIDTH)))


def bin_rows(
    x: Array,
    y: Array,
    weights: Array,
    width: float,
    fold_indices: np.ndarray | None = None,
    max_bins: float = np.inf,
) -> Bins | None:
    """Return the power sums of the rows, or None if they need more than `max_bins` over all folds.

    x, y, weights: (rows,).
    fold_indices: (rows,) fold of each row, to bin each fold separately.
    """
    first_key = np.floor(x.min() / width)
    last_key = np.floor(x.max() / width)
    fold_count = 1 if fold_indices is None else int(fold_indices.max()) + 1
    is_dense = (last_key - first_key + 1) * fold_count < min(MAX_DENSE_BINS, max_bins)
    keys = np.arange(first_key, last_key + 1) if is_dense else np.unique(np.floor(x / width))
    if len(keys) * fold_count > max_bins:
        return None

    sums = np.zeros((POWER_SUM_COUNT, fold_count * len(keys)))
    row_bin_indices = np.empty(0 if fold_indices is None else len(x), np.int32)
    for block in iter_blocks(len(x), column_count=8):  # about eight temporary values per row
        t = x[block] * (1 / width)
        row_keys = np.floor(t)
        t -= row_keys
        t -= 0.5
        if is_dense:
            bin_indices = (row_keys - first_key).astype(np.intp)
        else:
            bin_indices = np.searchsorted(keys, row_keys)
        if fold_indices is not None:
            row_bin_indices[block] = bin_indices
            bin_indices += fold_indices[block].astype(np.intp) * len(keys)
        _accumulate_power_sums(sums, bin_indices, t, y[block], weights[block], buffer=row_keys)

    bins = Bins(width, keys, sums.reshape(POWER_SUM_COUNT, fold_count, -1), row_bin_indices)
    return bins.sum_folds(np.arange(1)) if fold_indices is None else bins


def _accumulate_power_sums(
    sums: Array, bin_indices: Indices, t: Array, y: Array, weights: Array, buffer: Array
) -> None:
    """Add each row's w tᵐ and w tᵐ y to its bin in `sums`. `buffer` (rows,) is overwritten."""
    weighted_power = weights.copy()
    for m in range(X_POWER_COUNT):
        np.add.at(sums[m], bin_indices, weighted_power)
        if m < Y_POWER_COUNT:
            np.multiply(weighted_power, y, out=buffer)
            np.add.at(sums[FIRST_Y_ROW + m], bin_indices, buffer)
            weighted_power *= t
