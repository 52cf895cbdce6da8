"""Local fits on several predictors, at queries that move along one of them, as in an effect curve.

The Gaussian kernel is the product of a factor for that predictor and a factor for all the others.
The rows are binned along the predictor, and one pass sums each bin's moments under the second
factor. A fit at any position then weights the bins by the first factor, and reads no rows.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from lrdash.methods.lwlr.local_fits import MIN_KERNEL_WEIGHT, solve_local_fits
from lrdash.methods.lwlr.moments import MAX_ROWS_PER_TASK, sum_moments, unpack_symmetric
from lrdash.methods.lwlr.multivariate import MultivariateSmoother
from lrdash.utils import memory
from lrdash.utils.arrays import Array, iter_blocks
from lrdash.utils.threads import map_in_threads

BINS_PER_BANDWIDTH = 16
MIN_MEAN_BIN_SIZE = 20  # with fewer rows in each bin, exact fits are as fast
MAX_MOMENT_CELLS = 8_000_000


@dataclass(frozen=True, eq=False)
class BinnedTermSmoother:
    """Approximate local fits at one bandwidth.

    queries: (queries, p), in SDs.
    term_index: the predictor along which the queries move.
    bandwidth: in SDs of that predictor.
    bin_centres: (bins,), its mean in each bin.
    moments: (queries, bins, pairs), each relative to the kernel of the bin's nearest row.
    log_kernels: (queries, bins), the log of that kernel, which omits the predictor's own factor.
    """

    queries: Array
    term_index: int
    bandwidth: float
    has_intercept: bool
    bin_centres: Array
    moments: Array
    log_kernels: Array

    @staticmethod
    def from_smoother(
        smoother: MultivariateSmoother, queries: Array, term_index: int, bandwidth: float
    ) -> "BinnedTermSmoother | None":
        """Bin the rows of `smoother`, or return None if `bandwidth` needs too many bins."""
        rows = smoother.rows
        term_count = queries.shape[1]
        values = np.empty(rows.row_count)
        for block in iter_blocks(rows.row_count, term_count):
            values[block] = rows.take_rows(block)[0][:, term_index]
        order = np.argsort(values)
        term_bandwidth = bandwidth / smoother.distance_scales[term_index]
        bin_numbers = np.floor(values[order] * (BINS_PER_BANDWIDTH / term_bandwidth))
        is_bin_start = np.diff(bin_numbers, prepend=-np.inf) > 0
        is_bin_start[::MAX_ROWS_PER_TASK] = True
        bin_starts = np.flatnonzero(is_bin_start)

        pair_count = (term_count + 2) * (term_count + 3) // 2
        cell_count = len(bin_starts) * len(queries) * pair_count
        if len(bin_starts) * MIN_MEAN_BIN_SIZE > rows.row_count or cell_count > MAX_MOMENT_CELLS:
            return None
        memory.reserve_bytes(2 * cell_count * values.itemsize)

        bins = np.split(order, bin_starts[1:])
        other_scales = np.where(np.arange(term_count) == term_index, 0, smoother.distance_scales)
        sum_bin = partial(sum_moments, rows, other_scales, queries, np.array([bandwidth]))
        sums = list(map_in_threads(sum_bin, bins))
        return BinnedTermSmoother(
            queries,
            term_index,
            term_bandwidth,
            smoother.has_intercept,
            bin_centres=np.array([values[indices].mean() for indices in bins]),
            moments=np.stack([part.moments[0] for part in sums], axis=1),
            log_kernels=np.column_stack([part.max_log_kernel for part in sums]) / bandwidth**2,
        )

    def predict_shifted(self, shifts: Array) -> Array:
        """Return the (queries,) fits after adding the (queries,) `shifts` to the predictor."""
        queries = self.queries.copy()
        queries[:, self.term_index] += shifts
        distances = (queries[:, [self.term_index]] - self.bin_centres) / self.bandwidth
        log_kernels = self.log_kernels - distances**2 / 2
        log_kernels -= log_kernels.max(axis=1, keepdims=True)
        kernels = np.exp(np.maximum(log_kernels, np.log(MIN_KERNEL_WEIGHT)))
        packed_moments = (kernels[:, None] @ self.moments)[:, 0]
        moments = unpack_symmetric(packed_moments, size=queries.shape[1] + 2)
        return solve_local_fits(moments, queries, has_intercept=self.has_intercept).fitted_values
