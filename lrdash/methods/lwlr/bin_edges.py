"""Local linear fits at the edges of bins, for many bandwidths at once.

The bins around every edge are at the same offsets from it, so the local sums at all edges are a
convolution of the power sums with one filter per bandwidth (Fan and Marron, 1994).
"""

from math import comb

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lrdash.methods.lwlr.bins import (
    FIRST_Y_ROW,
    LOCAL_SUM_COUNT,
    MAX_REFINEMENT,
    MIN_BINS_PER_BANDWIDTH,
    POWER_SUM_COUNT,
    Bins,
    compute_window_radius,
    solve_binned_fits,
    to_moment_matrices,
)
from lrdash.methods.lwlr.local_fits import MIN_KERNEL_WEIGHT, LocalFits
from lrdash.utils.arrays import Array, iter_blocks

# For each of Σw, Σwx, Σwx², Σwy and Σwxy: its first row in `Bins.sums`, and its power of x.
_LOCAL_SUM_TERMS = ((0, 0), (0, 1), (0, 2), (FIRST_Y_ROW, 0), (FIRST_Y_ROW, 1))


def fit_bin_edges(bins: Bins, edge_keys: Array, bandwidths: Array, cutoff: float) -> LocalFits:
    """Return the (bandwidths, edges) fits that `Bins.fit_points` gives at bin edges.

    edge_keys: the ascending keys of the bins at whose lower edges to fit. They may be empty bins.
    cutoff: the distance at which the kernel is truncated, in bandwidths.
    """
    all_keys = np.union1d(bins.keys, edge_keys)
    refinements = (bandwidths / bins.width // MIN_BINS_PER_BANDWIDTH).clip(1, MAX_REFINEMENT)
    max_radius = np.max(compute_window_radius(cutoff, refinements) * bandwidths)
    half_window = int(min(np.ceil(max_radius / bins.width), np.ptp(all_keys) + 1))  # in bins
    if half_window > 4 * len(bins.keys):  # a convolution would mostly multiply empty bins
        points = edge_keys * bins.width
        fits_by_bandwidth = [
            bins.fit_points(points, bandwidth, cutoff, refinement=refinement)[None]
            for bandwidth, refinement in zip(bandwidths, refinements, strict=True)
        ]
        return LocalFits.concatenate_fits(fits_by_bandwidth, axis=0)

    filters = _build_filters(half_window, bins.width, bandwidths)
    filtered = _apply_filters(bins, edge_keys, all_keys, half_window, filters)
    # Reorder from (edges, sums, bandwidths) to one row for each bandwidth and edge.
    sums_by_edge = filtered.reshape(len(edge_keys), LOCAL_SUM_COUNT, len(bandwidths))
    local_sums = sums_by_edge.transpose(2, 0, 1).reshape(-1, LOCAL_SUM_COUNT)
    fits = solve_binned_fits(
        to_moment_matrices(local_sums),
        offsets=np.zeros(len(local_sums)),
        bandwidth=np.repeat(bandwidths, len(edge_keys)),
        refinement=np.repeat(refinements, len(edge_keys)),
    )
    return fits[np.arange(len(local_sums)).reshape(len(bandwidths), -1)]


def _apply_filters(
    bins: Bins, edge_keys: Array, all_keys: Array, half_window: int, filters: Array
) -> Array:
    """Return the product of `filters` with the window of power sums around each edge."""
    # Lay the bins out densely. A run of empty bins is shortened to the length that a window spans.
    key_steps = np.minimum(np.diff(all_keys, prepend=all_keys[0]), half_window + 1)
    dense_indices = key_steps.cumsum().astype(np.intp)
    bin_indices = dense_indices[np.searchsorted(all_keys, bins.keys)]
    edge_indices = dense_indices[np.searchsorted(all_keys, edge_keys)]
    dense_sums = np.zeros((dense_indices[-1] + 2 * half_window, POWER_SUM_COUNT))
    dense_sums[half_window + bin_indices] = bins.sums.T

    window_size = 2 * half_window * POWER_SUM_COUNT
    windows = sliding_window_view(dense_sums.ravel(), window_size)[::POWER_SUM_COUNT]
    blocks = iter_blocks(len(edge_keys), window_size, min_rows=16)
    return np.concatenate([windows[edge_indices[block]] @ filters for block in blocks])


def _build_filters(half_window: int, width: float, bandwidths: Array) -> Array:
    """Return the matrix that maps the power sums around an edge to the local sums about it.

    Its shape is (2 · half_window · 9, 5 · bandwidths).
    """
    centres = np.arange(-half_window, half_window)[:, None] + 0.5  # in widths from the edge
    precision = (width / bandwidths) ** 2  # the kernel's inverse variance, in widths
    kernel = np.exp(np.maximum(-precision * centres**2 / 2, np.log(MIN_KERNEL_WEIGHT)))
    linear_term = -precision * centres * kernel
    quadratic_term = ((precision * centres) ** 2 - precision) / 2 * kernel
    taylor_coefficients = np.stack([kernel, linear_term, quadratic_term], axis=1)

    filters = np.zeros((2 * half_window, POWER_SUM_COUNT, LOCAL_SUM_COUNT, len(bandwidths)))
    # With x = (centre + t) · width, the binomial theorem expands xᵐ in the powers tʲ.
    for sum_index, (first_row, m) in enumerate(_LOCAL_SUM_TERMS):
        for j in range(m + 1):
            factor = comb(m, j) * width**m * centres[:, None] ** (m - j)
            rows = slice(first_row + j, first_row + j + 3)
            filters[:, rows, sum_index] += factor * taylor_coefficients
    return filters.reshape(2 * half_window * POWER_SUM_COUNT, -1)
