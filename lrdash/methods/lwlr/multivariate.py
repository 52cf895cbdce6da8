"""Minimise the kernel-weighted squared error on several predictors, exactly and from every row.

This is the multivariate local regression of Cleveland and Devlin (1988), with a Gaussian kernel.
"""

from dataclasses import dataclass

import numpy as np

from lrdash.methods.lwlr.local_fits import SQRT_HALF, LocalFits, solve_local_fits
from lrdash.methods.lwlr.moments import MAX_ROWS_PER_TASK, QUERY_BLOCK_SIZE, compute_local_moments
from lrdash.methods.path import ScaledRows
from lrdash.utils import progress
from lrdash.utils.arrays import BLOCK_CELLS, Array, make_slices
from lrdash.utils.threads import map_in_threads

MAX_BATCH_CELLS = 32 * BLOCK_CELLS  # in the moments of one batch of queries
MIN_BATCH_SIZE = 16
MAX_BATCH_SIZE = 4 * QUERY_BLOCK_SIZE


@dataclass(frozen=True, eq=False)
class MultivariateSmoother:
    """Exact local linear fits.

    rows: the training rows, with z in SDs.
    distance_scales: (p,) factors that convert z to the units of the bandwidth.
    slope_index: the predictor whose slope is returned.
    """

    rows: ScaledRows
    distance_scales: Array
    has_intercept: bool
    slope_index: int = 0

    def fit_queries(
        self, queries: Array, bandwidths: Array, with_variance: bool = False
    ) -> LocalFits:
        """Return the (bandwidths, queries) fits at `queries` (queries, p), which are in SDs."""
        moment_bandwidths = bandwidths
        if with_variance:
            moment_bandwidths = np.concatenate([bandwidths, bandwidths * SQRT_HALF])
        moment_bandwidths = _sort_unique_descending(moment_bandwidths)
        result = LocalFits.make_empty(len(bandwidths), len(queries))

        def fit_batch(batch: slice) -> None:
            moments = compute_local_moments(
                self.rows, self.distance_scales, queries[batch], moment_bandwidths
            )

            def get_moments(bandwidth: float) -> Array:
                return moments[np.abs(moment_bandwidths - bandwidth).argmin()]

            for index, bandwidth in enumerate(bandwidths):
                fits = solve_local_fits(
                    get_moments(bandwidth),
                    queries[batch],
                    get_moments(bandwidth * SQRT_HALF) if with_variance else None,
                    has_intercept=self.has_intercept,
                    slope_index=self.slope_index,
                )
                result.assign_fits((index, batch), fits)

        batches = make_slices(len(queries), self._choose_batch_size(len(moment_bandwidths)))
        if self.rows.row_count <= MAX_ROWS_PER_TASK:
            list(map_in_threads(fit_batch, batches))
        else:  # `compute_local_moments` uses the threads, for partitions of the rows
            for batch in progress.track_items(batches):
                fit_batch(batch)
        return result

    def _choose_batch_size(self, bandwidth_count: int) -> int:
        cells_per_query = bandwidth_count * (len(self.distance_scales) + 2) ** 2
        return max(min(MAX_BATCH_CELLS // cells_per_query, MAX_BATCH_SIZE), MIN_BATCH_SIZE)


def _sort_unique_descending(bandwidths: Array) -> Array:
    """Sort in descending order, and drop values that differ only by rounding error."""
    bandwidths = np.sort(bandwidths)[::-1]
    is_distinct = np.append(True, bandwidths[1:] < bandwidths[:-1] * (1 - 1e-12))
    return bandwidths[is_distinct]
