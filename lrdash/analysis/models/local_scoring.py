"""Approximations that make scoring LWLR feasible on many rows.

With one term, the rows are binned once for all splits. With several, each local fit uses a weighted
sample of the training rows.
"""

import numpy as np

from lrdash.analysis.folds.fold_qr import FoldQR
from lrdash.analysis.folds.subsets import RowSubset
from lrdash.analysis.models.base import FoldLoss
from lrdash.analysis.models.scaling import Scaling, fit_scaling
from lrdash.methods.lwlr import binned_scoring
from lrdash.methods.lwlr.local_fits import LocalFits
from lrdash.methods.lwlr.sampled import SampledSmoother, TrainingSet
from lrdash.utils.arrays import Array, Indices

MIN_BINNED_ROWS = 10_000
# The next three constants are in standard deviations of the term.
MIN_BINNED_BANDWIDTH = 1e-6
MAX_BINNED_BANDWIDTH = 1e6
MAX_BIN_WIDTH = 2**-10  # Fine enough that all the usual bandwidths share one set of bins.


class SampledPredictor:
    """Approximate local fits on several terms, from any subset of a path's training rows.

    scaling: the scaling of all those rows. One copy of the scaled rows serves every subset.
    scaling_exponent: a bandwidth is in units of each term's SD to this power.
    """

    def __init__(
        self,
        scaling: Scaling,
        scaling_exponent: float,
        rows_per_coefficient: int,
        *,
        has_intercept: bool,
    ) -> None:
        design = scaling.subset.design
        weights = design.get_weights(scaling.subset.rows)
        y_range = float(np.ptp(design.y[design.train_rows]))
        self._scaling = scaling
        self._scaling_exponent = scaling_exponent
        self._smoother = SampledSmoother(
            scaling.take_rows, weights, has_intercept, y_range or 1, rows_per_coefficient
        )
        self._row_mask = scaling.subset.row_mask

    def fit_rows(self, rows: Indices, bandwidths: Array, training: RowSubset) -> LocalFits:
        """Return the (bandwidths, rows) local fits at `rows` of the table, using `training`."""
        scaling = self._scaling
        training_scaling, _ = fit_scaling(training, "sd", force_centring=True)
        x = scaling.subset.design.encode_rows(rows)

        # A fit on `training` alone would drop the terms that are constant there. Setting the
        # queries to that constant has the same effect.
        is_constant = scaling.is_varying & ~training_scaling.is_varying
        x[:, is_constant] = training_scaling.centre[:-1][is_constant]

        # Distances are measured with the SDs of `training`, not with those of all rows.
        training_sd = np.where(is_constant, scaling.sd, training_scaling.sd)
        distance_scales = (scaling.sd / training_sd**self._scaling_exponent)[scaling.is_varying]
        factor = scaling.scale_factor(training)
        training_mask = training.row_mask[self._row_mask]
        training_set = TrainingSet(training_mask, distance_scales, factor.T @ factor)

        fits = self._smoother.fit_queries(scaling.transform(x), bandwidths, training_set)
        fits.fitted_values[:] += scaling.centre[-1]
        return fits


def compute_binned_loss(
    training: RowSubset, validation: RowSubset, term: int, bandwidths: Array
) -> FoldLoss | None:
    """Return the loss on `validation` of LWLR on one term, or None if binning is unsuitable.

    term: the index of the only retained term.
    bandwidths: (tuning values,), in the units of that term.
    """
    design = training.design
    # The bins are shared by all splits, so they cannot hold each split's imputed values.
    if design.missing_masks or len(design.train_rows) < MIN_BINNED_ROWS:
        return None

    qr = validation.qr
    shared_scaling = qr.call_cached(_fit_single_term_scaling, term)
    scaled_bandwidths = bandwidths / shared_scaling.sd[term]
    min_bandwidth = scaled_bandwidths.min()
    max_bandwidth = scaled_bandwidths.max()
    is_in_range = min_bandwidth > MIN_BINNED_BANDWIDTH and max_bandwidth < MAX_BINNED_BANDWIDTH
    if not shared_scaling.is_varying[term] or not is_in_range:
        return None

    bin_width = min(binned_scoring.choose_scoring_width(min_bandwidth), MAX_BIN_WIDTH)
    bins = qr.call_cached(_bin_folds, term, bin_width)
    if not bins.finest_bins:
        return None

    explained_squares, unsupported_counts = bins.compute_explained_squares(
        training.folds, validation.folds, scaled_bandwidths
    )
    y = shared_scaling.scale_factor(validation)[:, -1]
    rss = (y @ y - explained_squares).clip(0)
    return FoldLoss(rss, unsupported_counts / validation.row_count, validation.row_count)


def _fit_single_term_scaling(qr: FoldQR, term: int) -> Scaling:
    """Return the scaling of `term` alone over all folds, which every split's bins share."""
    other_terms = [j for j in range(len(qr.design.terms)) if j != term]
    all_rows = RowSubset(qr, np.arange(qr.fold_count))
    scaling, _ = fit_scaling(all_rows, "sd", force_centring=True, excluded_terms=other_terms)
    return scaling


def _bin_folds(qr: FoldQR, term: int, bin_width: float) -> binned_scoring.FoldBins:
    scaling = qr.call_cached(_fit_single_term_scaling, term)
    return binned_scoring.FoldBins(scaling.take_rows, qr.fold_indices, bin_width)
