"""The validation error Σw (y − f)² of a local linear fit f on one predictor, from binned folds.

Both the training and the validation rows are binned (Fan and Marron, 1994). Across a bin that is a
quarter of a bandwidth wide, f is almost quadratic, so its squared error is a linear combination of
the bin's power sums. Where f is not smooth enough, narrower bins are tried, and the rows of any
remaining bins are fitted individually.

The explained sum of squares is Σwy² minus the squared error, which is Σw (2yf − f²).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lrdash.methods.lwlr.bin_edges import fit_bin_edges
from lrdash.methods.lwlr.bins import (
    FIRST_Y_ROW,
    MAX_REFINEMENT,
    Bins,
    bin_rows,
    choose_fitting_width,
)
from lrdash.methods.lwlr.univariate import (
    KERNEL_CUTOFF,
    UnivariateSmoother,
    estimate_sd,
    find_nearest,
    make_stencils,
)
from lrdash.utils import progress
from lrdash.utils.arrays import Array, Indices, Mask

# It is just below 4, since the default bandwidths are powers of √2 that vary slightly by fold.
MIN_SCORING_BINS_PER_BANDWIDTH = 3.9
MAX_BIN_WIDTH = 1 / 32  # in SDs, so that the edges of a bin are near its rows
MAX_BINS = 200_000  # over all folds
MAX_WEIGHT_RATIO = 1e3  # more unequal row weights would need narrower bins
EDGE_KERNEL_CUTOFF = 6.5  # in bandwidths, where the kernel weight is 10⁻⁹
MAX_THIRD_DIFFERENCE = 0.01  # in SDs of y, at which the quadratic's error is 0.00008 SDs
MAX_INDIVIDUAL_ROWS = 100  # up to this many are faster to fit individually than from narrower bins

# Maps the values at t = −1½, −½, ½, 1½ to the coefficients of 1, t, t² in a quadratic that passes
# through the middle two.
_QUADRATIC_FROM_VALUES = np.array([[-1, 9, 9, -1], [0, -16, 16, 0], [4, -4, -4, 4]]) / 16


class _BinScores(NamedTuple):
    """Arrays of (bandwidths, bins). A score is accurate if the fit is supported and smooth."""

    explained_squares: Array
    is_supported: Mask
    is_smooth: Mask


class _PendingPoints(NamedTuple):
    """The validation rows that bins could not score, aggregated by their distinct values of x."""

    x: Array
    row_counts: Indices
    weight_sums: np.ndarray
    weighted_y_sums: np.ndarray
    is_pending: Mask  # (bandwidths, points)

    def compute_explained_squares(self, indices: Indices, fitted: Array) -> float:
        """Return Σw (2yf − f²) over the points at `indices`, whose fitted values are `fitted`."""
        weighted_fitted = fitted * self.weight_sums[indices]
        return float(fitted @ (2 * self.weighted_y_sums[indices] - weighted_fitted))


def choose_scoring_width(bandwidth: float) -> float:
    """Return the bin width for scoring `bandwidth`, which is a power of two. Both are in SDs."""
    max_width = min(bandwidth / MIN_SCORING_BINS_PER_BANDWIDTH, MAX_BIN_WIDTH)
    return float(2 ** np.floor(np.log2(max_width)))


class FoldBins:
    """The rows binned once by fold, to score every split and bandwidth.

    take_rows: returns x (rows, 1) in SDs, y (rows,) and the weights (rows,) at the given indices.
    fold_indices: (rows,) fold of each row.
    width: the width of `finest_bins`, a power of two. If `finest_bins` is None, the rows are not
        suitable for binning and cannot be scored.
    """

    def __init__(
        self,
        take_rows: Callable[[Indices | slice], tuple[Array, Array, Array]],
        fold_indices: np.ndarray,
        width: float,
    ) -> None:
        self._take_rows = take_rows
        self._fold_indices = fold_indices
        z, y, weights = take_rows(slice(None))
        self._y_sd = estimate_sd(y)
        self._mean_weight = weights.mean()
        bins = bin_rows(z[:, 0], y, weights, width, fold_indices, MAX_BINS)
        has_similar_weights = weights.max() < MAX_WEIGHT_RATIO * weights.min()
        self.finest_bins = bins if has_similar_weights else None
        self._bins_by_width = {width: bins} if bins else {}

    def _get_bins(self, width: float) -> Bins:
        if width not in self._bins_by_width:
            self._bins_by_width[width] = self._get_bins(width / 2).merge_to_width(width)
        return self._bins_by_width[width]

    def compute_explained_squares(
        self, training_folds: Indices, validation_folds: Indices, bandwidths: Array
    ) -> tuple[Array, Array]:
        """Score the fit to `training_folds` on `validation_folds`, for `bandwidths` in SDs.

        It returns two (bandwidths,) arrays: the explained sum of squares, and the number of
        validation rows with an unsupported fit.
        """
        explained, is_bin_pending = self._score_by_bins(
            training_folds, validation_folds, bandwidths
        )
        if not is_bin_pending.any():
            return explained, np.zeros(len(bandwidths))
        points = self._collect_pending_points(validation_folds, is_bin_pending)
        refined_explained = self._score_from_refined_bins(training_folds, points, bandwidths)
        exact_explained, unsupported_counts = self._score_from_rows(
            training_folds, points, bandwidths
        )
        return explained + (refined_explained + exact_explained), unsupported_counts

    def _score_by_bins(
        self, training_folds: Indices, validation_folds: Indices, bandwidths: Array
    ) -> tuple[Array, Mask]:
        """Score entire bins, and halve their width while too many rows remain.

        It returns the explained squares, and the (bandwidths, finest bins) mask of unscored bins.
        """
        finest = self.finest_bins
        assert finest is not None
        explained = np.zeros(len(bandwidths))
        is_finest_pending = np.ones((len(bandwidths), len(finest.keys)), dtype=bool)
        next_widths = np.array([choose_scoring_width(bandwidth) for bandwidth in bandwidths])
        while next_widths.max() >= finest.width:
            progress.poll_cancellation()
            width = float(next_widths.max())
            has_width = next_widths == width
            bins = self._get_bins(width)
            parent_keys = np.floor((finest.keys + 0.5) * (finest.width / width))

            validation = bins.sum_folds(validation_folds)
            first_children = np.searchsorted(parent_keys, validation.keys)
            is_pending = is_finest_pending[has_width][:, first_children]
            is_needed = is_pending.any(axis=0)
            validation = Bins(width, validation.keys[is_needed], validation.sums[:, is_needed])
            is_pending = is_pending[:, is_needed]

            training = bins.sum_folds(training_folds)
            scores = self._compute_bin_scores(training, validation, bandwidths[has_width])
            is_accurate = scores.is_supported & scores.is_smooth
            is_scored = is_pending & is_accurate
            explained[has_width] += scores.explained_squares.sum(axis=1, where=is_scored)
            is_finest_pending[has_width] = [
                np.isin(parent_keys, validation.keys[is_unscored])
                for is_unscored in is_pending & ~is_accurate
            ]

            # Narrower bins help only where the fit is supported. A width of 0 ends the refinement.
            is_refinable = is_pending & scores.is_supported & ~scores.is_smooth
            refinable_rows = is_refinable @ validation.sums[0] / self._mean_weight
            next_widths[has_width] = np.where(refinable_rows > MAX_INDIVIDUAL_ROWS, width / 2, 0)
        return explained, is_finest_pending

    def _compute_bin_scores(
        self, training: Bins, validation: Bins, bandwidths: Array
    ) -> _BinScores:
        """Score each validation bin with a quadratic through the fits at the edges around it."""
        edge_keys, stencils = make_stencils(validation.keys)
        fits = fit_bin_edges(training, edge_keys, bandwidths, EDGE_KERNEL_CUTOFF)
        # Three third differences cover the six edges of a stencil.
        is_small_difference = (
            np.abs(np.diff(fits.fitted_values, 3)) < MAX_THIRD_DIFFERENCE * self._y_sd
        )
        is_smooth = np.all(is_small_difference[:, stencils[:, :3].T], axis=1)
        inner_edges = stencils[:, 1:5].T
        is_supported = np.all(fits.is_supported[:, inner_edges], axis=1)

        edge_values = np.where(is_supported[:, None], fits.fitted_values[:, inner_edges], 0)
        quadratics = _QUADRATIC_FROM_VALUES @ edge_values  # (bandwidths, 3, bins)
        t_moments = validation.sums[np.add.outer(range(3), range(3))]  # Σw tⁱ⁺ʲ
        y_sums = validation.sums[FIRST_Y_ROW : FIRST_Y_ROW + 3]  # Σw tⁱ y
        fitted_sums = np.einsum("ijb,kjb->kib", t_moments, quadratics)  # Σw tⁱ f
        explained = np.einsum("kib,kib->kb", quadratics, 2 * y_sums - fitted_sums)
        return _BinScores(explained, is_supported, is_smooth)

    def _collect_pending_points(
        self, validation_folds: Indices, is_bin_pending: Mask
    ) -> _PendingPoints:
        assert self.finest_bins is not None
        row_bin_indices = self.finest_bins.row_bin_indices
        rows = self._select_rows(np.any(is_bin_pending, axis=0), validation_folds)
        z, y, weights = self._take_rows(rows)
        x, first_indices, inverse = np.unique(z[:, 0], return_index=True, return_inverse=True)
        return _PendingPoints(
            x=x,
            row_counts=np.bincount(inverse),
            weight_sums=np.bincount(inverse, weights),
            weighted_y_sums=np.bincount(inverse, weights * y),
            is_pending=is_bin_pending[:, row_bin_indices[rows[first_indices]]],
        )

    def _select_rows(self, bin_mask: Mask, folds: Indices) -> Indices:
        """Return the rows of `folds` that are in the finest bins that `bin_mask` selects."""
        assert self.finest_bins is not None
        rows = np.flatnonzero(bin_mask[self.finest_bins.row_bin_indices])
        return rows[np.isin(self._fold_indices[rows], folds)]

    def _score_from_refined_bins(
        self, training_folds: Indices, points: _PendingPoints, bandwidths: Array
    ) -> Array:
        """Fit the pending points from narrower training bins, and return the explained squares.

        The points at which those bins are accurate are cleared from `points.is_pending`.
        """
        assert self.finest_bins is not None
        explained = np.zeros(len(bandwidths))
        for index in np.flatnonzero(points.is_pending.any(axis=1)).tolist():
            default_width = choose_fitting_width(bandwidths[index])
            width = max(default_width / MAX_REFINEMENT, self.finest_bins.width)
            if width > default_width:  # even the finest bins are too wide
                continue
            pending = np.flatnonzero(points.is_pending[index])
            training = self._get_bins(width).sum_folds(training_folds)
            refinement = int(default_width / width)
            fits = training.fit_points(
                points.x[pending], bandwidths[index], KERNEL_CUTOFF, refinement=refinement
            )
            scored = pending[fits.is_supported]
            fitted = fits.fitted_values[fits.is_supported]
            explained[index] = points.compute_explained_squares(scored, fitted)
            points.is_pending[index, scored] = False
        return explained

    def _score_from_rows(
        self, training_folds: Indices, points: _PendingPoints, bandwidths: Array
    ) -> tuple[Array, Array]:
        """Fit the pending points from the rows. Return explained squares and unsupported counts."""
        explained = np.zeros(len(bandwidths))
        unsupported_counts = np.zeros(len(bandwidths))
        pending = np.flatnonzero(points.is_pending.any(axis=0))
        if not len(pending):
            return explained, unsupported_counts

        # Each point needs the training rows within the range of its largest pending bandwidth.
        descending = np.argsort(-bandwidths)
        is_pending = points.is_pending[descending]
        max_bandwidths = bandwidths[descending[is_pending[:, pending].argmax(axis=0)]]
        radii = (KERNEL_CUTOFF + 4) * max_bandwidths
        smoother = self._make_local_smoother(training_folds, points.x[pending], radii)

        # The smallest bandwidth is first, since the smoother merges wider bins from narrower ones.
        for index in reversed(descending[is_pending.any(axis=1)].tolist()):
            pending = np.flatnonzero(points.is_pending[index])
            fits = smoother.fit_queries(points.x[pending, None], bandwidths[[index]])[0]
            explained[index] = points.compute_explained_squares(pending, fits.fitted_values)
            unsupported_counts[index] = points.row_counts[pending] @ ~fits.is_supported
        return explained, unsupported_counts

    def _make_local_smoother(
        self, training_folds: Indices, points: Array, radii: Array
    ) -> UnivariateSmoother:
        """Return a smoother on the training rows up to `radii` beyond each point's nearest one."""
        assert self.finest_bins is not None
        centres = self.finest_bins.centres
        training_centres = self.finest_bins.sum_folds(training_folds).centres
        nearest_centres = training_centres[find_nearest(training_centres, points)]
        radii = abs(nearest_centres - points) + radii

        # A bin is needed if more of the points' intervals have started than ended at its centre.
        starts = np.searchsorted(centres, points - radii)
        stops = np.searchsorted(centres, points + radii)
        start_counts = np.bincount(starts, minlength=len(centres) + 1)
        stop_counts = np.bincount(stops, minlength=len(centres) + 1)
        is_needed = np.cumsum(start_counts - stop_counts) > 0
        z, y, weights = self._take_rows(self._select_rows(is_needed, training_folds))
        return UnivariateSmoother(lambda: (z[:, 0], y, weights), distance_scale=1)
