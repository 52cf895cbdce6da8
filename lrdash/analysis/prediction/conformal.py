"""Conformal prediction intervals, calibrated on out-of-fold residuals.

The conformity score of a row is its absolute weighted residual divided by an estimate of the local
noise scale, so intervals are wider where the noise is larger (Lei et al., 2018).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lrdash.analysis.folds.subsets import RowSubset
from lrdash.analysis.inference.residual_tests import QuantileBins
from lrdash.analysis.inference.sampling_distribution import compute_critical_value
from lrdash.analysis.models.base import FittedPath
from lrdash.analysis.prediction.subgroups import (
    SubgroupTree,
    compute_conformal_rank,
    compute_design_effect,
    find_split,
)
from lrdash.analysis.validation.validated_path import ValidatedPath
from lrdash.data.design.matrix import Design
from lrdash.data.structure import Groups
from lrdash.utils.arrays import Array, Indices, compress_codes, subsample_rows
from lrdash.utils.formatting import format_count
from lrdash.utils.lazy import lazy_property
from lrdash.utils.threads import single_threaded_blas

MAX_RESIDUAL_COUNT = 100_000  # enough for a 95% quantile's coverage to be accurate to about 0.1%

# The noise scale is estimated from a sample of at most this many rows × terms.
MAX_SCALE_SAMPLE_CELLS = 400_000
MAX_SCREENED_TERMS = 100
MAX_TERM_PROFILES = 2
HETEROSKEDASTICITY_ALPHA = 0.001  # the significance level at which the scale is allowed to vary
MIN_RELATIVE_SCALE = 0.05  # keeps a bin of near-zero residuals from inflating its scores


class ScaleProfile(NamedTuple):
    """The relative noise scale as a piecewise linear function of one term or of the prediction.

    term_index: the term that the scale depends on, or None for the prediction.
    bin_centres: (bins,) increasing values of that term or of the prediction.
    scales: (bins,) each bin's mean absolute residual, relative to the overall mean.
    """

    term_index: int | None
    bin_centres: Array
    scales: Array

    def interpolate_scales(self, x: Array, predicted: Array) -> Array:
        """Return the (n,) relative scales for (n, terms) `x` and its (n,) predictions.

        Beyond an outer bin, a scale that is increasing is extrapolated linearly. One that is
        decreasing stays constant.
        """
        values = predicted if self.term_index is None else x[:, self.term_index]
        scales = np.interp(values, self.bin_centres, self.scales)
        for outer, inner in ((0, 1), (-1, -2)):
            bin_spacing = self.bin_centres[outer] - self.bin_centres[inner]
            bins_beyond_edge = np.maximum((values - self.bin_centres[outer]) / bin_spacing, 0)
            scales += bins_beyond_edge * max(self.scales[outer] - self.scales[inner], 0)
        return scales


class ScoreQuantile(NamedTuple):
    """A quantile of the conformity scores, with a note for the user if it is approximated."""

    value: float
    note: str = ""


@dataclass(frozen=True, eq=False)
class OutOfFoldResiduals:
    """Rows with predictions from models that were not trained on them.

    rows: (n,) row indices into the design.
    predicted: (n,) predictions on the model's scale.
    """

    design: Design
    rows: Indices
    predicted: Array

    @lazy_property
    def rmse(self) -> float:
        """The unweighted RMSE on the response scale."""
        return float(np.sqrt(np.mean(self._compute_response_errors() ** 2)))

    @lazy_property
    def fraction_above_rmse(self) -> float:
        """The fraction of the rows whose absolute error exceeds `rmse`."""
        return float(np.mean(np.abs(self._compute_response_errors()) > self.rmse))

    def _compute_response_errors(self) -> Array:
        target = self.design.target
        return target.decode(self.design.y[self.rows]) - target.decode(self.predicted)

    @lazy_property
    @single_threaded_blas
    def scale_profiles(self) -> tuple[ScaleProfile, ...]:
        """The factors whose product is the local noise scale. Empty for homoskedastic residuals.

        The prediction is tested first, then the terms. Each profile is fitted to the residuals
        divided by the earlier profiles.
        """
        design = self.design
        sample = self._sample_positions
        residuals = self._weighted_residuals[sample]
        predicted = self.predicted[sample]
        # A bin needs 25 rows. Beyond four bins, each further one takes 400 more rows.
        bin_count = min(len(sample) // 25, 4 + len(sample) // 400, 12)
        # The residuals of an exact fit are only rounding error.
        if bin_count < 2 or not residuals.std() > 1e-9 * design.y[self.rows].std():
            return ()
        x = design.encode_rows(self.rows[sample])
        clusters = None if self._clusters is None else self._clusters[sample]

        profiles = []
        profile = _fit_scale_profile([None], x, predicted, residuals, clusters, bin_count)
        if profile is not None:
            profiles.append(profile)
            residuals = residuals / profile.interpolate_scales(x, predicted)
        term_indices = range(min(x.shape[1], MAX_SCREENED_TERMS))
        for _ in range(MAX_TERM_PROFILES):
            profile = _fit_scale_profile(term_indices, x, predicted, residuals, clusters, bin_count)
            if profile is None:
                break
            profiles.append(profile)
            residuals = residuals / profile.interpolate_scales(x, predicted)
        return tuple(profiles)

    def compute_quantile(self, level: float) -> ScoreQuantile:
        """Return the ⌈(n + 1) · level⌉-th smallest of the n conformity scores.

        For clustered residuals, the design effect replaces the +1. If the rank exceeds n, the
        result is the larger of Student's t quantile and the empirical one, with a note.
        """
        scores = self._sorted_scores
        design_effect = self._design_effect
        score_count = len(scores)
        rank = compute_conformal_rank(score_count, level, design_effect)
        if rank <= score_count:
            return ScoreQuantile(float(scores[rank - 1]))

        critical_value = compute_critical_value(score_count / design_effect, level)
        parametric_quantile = critical_value * np.sqrt(np.mean(scores**2))
        empirical_rank = min(int(np.ceil((score_count + 1) * level)), score_count)
        if design_effect > 1:
            reason = "too few groups"
        else:
            reason = f"only {format_count(score_count, 'row')}"
        return ScoreQuantile(
            float(max(parametric_quantile, scores[empirical_rank - 1])),
            f"{reason} to go by, so the interval assumes normal noise",
        )

    def compute_half_width(
        self, x: Array, predicted: Array, weights: Array | float, level: float
    ) -> Array:
        """Return the (n,) half-widths of the prediction intervals, on the model's scale.

        x: (n, terms) encoded new rows.
        predicted: their (n,) predictions.
        weights: their (n,) weights, or one weight for all.
        level: the coverage of the intervals.
        """
        features = _select_features(x, predicted)
        overall_quantile = self.compute_quantile(level).value
        quantile = self._subgroups.compute_quantiles(features, level, overall_quantile)
        return quantile * self._compute_scales(x, predicted) / np.sqrt(weights)

    @lazy_property
    def _sample_positions(self) -> Indices:
        """The positions in `rows` from which the noise scale and the subgroups are estimated."""
        max_rows = max(MAX_SCALE_SAMPLE_CELLS // max(len(self.design.terms), 20), 500)
        return subsample_rows(np.arange(len(self.rows)), max_rows)

    @lazy_property
    def has_uniform_noise(self) -> bool:
        """Whether neither the scale nor the tail of the residuals differs between rows."""
        if self.scale_profiles:
            return False
        scores = self._scores[self._sample_positions]
        return find_split(self._encode_sample(), scores, HETEROSKEDASTICITY_ALPHA) is None

    def _encode_sample(self) -> Array:
        sample = self._sample_positions
        return _select_features(self.design.encode_rows(self.rows[sample]), self.predicted[sample])

    @lazy_property
    def _subgroups(self) -> SubgroupTree:
        sample = self._sample_positions
        clusters = None if self._clusters is None else self._clusters[sample]
        return SubgroupTree.from_scores(self._encode_sample(), self._scores[sample], clusters)

    @lazy_property
    def _weighted_residuals(self) -> Array:
        residuals = self.design.y[self.rows] - self.predicted
        return residuals * np.sqrt(self.design.get_weights(self.rows))

    @lazy_property
    def _clusters(self) -> Indices | None:
        """Codes that join rows with correlated residuals: a group, or a block of periods."""
        design = self.design
        if design.clusters is None or design.group_column in design.absorbed:
            return None
        codes = compress_codes(design.clusters[self.rows])
        if isinstance(design.structure, Groups):
            return codes
        periods_per_block = max(int(codes.max() ** 0.5) // 2, 1)
        return codes // periods_per_block

    def _compute_scales(self, x: Array, predicted: Array) -> Array:
        factors = [profile.interpolate_scales(x, predicted) for profile in self.scale_profiles]
        return np.prod([np.ones(len(predicted)), *factors], axis=0)

    @lazy_property
    def _scores(self) -> Array:
        """The (n,) conformity scores."""
        needs_terms = any(profile.term_index is not None for profile in self.scale_profiles)
        x = self.design.encode_rows(self.rows if needs_terms else self.rows[:0])
        return np.abs(self._weighted_residuals) / self._compute_scales(x, self.predicted)

    @lazy_property
    def _sorted_scores(self) -> Array:
        return np.sort(self._scores)

    @lazy_property
    def _design_effect(self) -> float:
        is_grouped = isinstance(self.design.structure, Groups)
        return compute_design_effect(self._scores, self._clusters if is_grouped else None)


def _select_features(x: Array, predicted: Array) -> Array:
    """Return the (n, features) columns that can define a subgroup: terms and the prediction."""
    return np.column_stack([x[:, :MAX_SCREENED_TERMS], predicted])


def _fit_scale_profile(
    term_indices: Sequence[int | None],
    x: Array,
    predicted: Array,
    residuals: Array,
    clusters: Indices | None,
    bin_count: int,
) -> ScaleProfile | None:
    """Return the profile along the candidate with the clearest heteroskedasticity, if any.

    The result is None unless Levene's test is significant after a Bonferroni correction.

    term_indices: the candidate columns of `x`, where None stands for `predicted`.
    """
    bins_by_term = {
        index: QuantileBins.from_values(predicted if index is None else x[:, index], bin_count)
        for index in term_indices
    }
    p_values = {
        index: bins.compute_levene_p_value(residuals, clusters)
        for index, bins in bins_by_term.items()
    }
    if not p_values:
        return None
    term_index = min(p_values, key=p_values.__getitem__)
    if not p_values[term_index] < HETEROSKEDASTICITY_ALPHA / len(term_indices):
        return None
    bins = bins_by_term[term_index]
    absolute_residuals = np.abs(residuals)
    scales = bins.compute_means(absolute_residuals) / absolute_residuals.mean()
    return ScaleProfile(term_index, bins.centres, np.maximum(scales, MIN_RELATIVE_SCALE))


@single_threaded_blas
def compute_out_of_fold_residuals(
    validated_path: ValidatedPath, tuning_value: float
) -> OutOfFoldResiduals:
    """Return the cross-validated predictions of the model at `tuning_value`.

    Closed-form leave-one-out residuals or stored sampled fits are used where the path has them.
    Otherwise each fold is refitted, and a seeded sample of its rows is predicted.
    """
    design = validated_path.folds.design
    tuning_values = np.array([tuning_value])

    residuals = validated_path.compute_leave_one_out_residuals(tuning_values)
    if residuals is not None:
        predicted = design.y[design.train_rows] - residuals[:, 0]
        return OutOfFoldResiduals(design, design.train_rows, predicted)

    sampled = validated_path.sampled_validation
    if sampled:
        index = validated_path.find_nearest_index(tuning_value)
        predicted = np.concatenate([fits.fitted_values[index] for fits in sampled.fits])
        rows = np.concatenate(sampled.rows)
        return OutOfFoldResiduals(design, rows, design.add_fixed_effects(predicted, rows))

    max_rows_per_fold = max(MAX_RESIDUAL_COUNT // len(validated_path.folds.validation_folds), 1)

    def predict_fold(path: FittedPath, fold: RowSubset) -> tuple[Indices, Array]:
        rows = subsample_rows(fold.rows, max_rows_per_fold, design.spec.seed)
        return rows, path.predict_rows(rows, 0)

    fold_results = validated_path.cross_validate(predict_fold, tuning_values)
    fold_rows, fold_predictions = zip(*fold_results, strict=True)
    return OutOfFoldResiduals(design, np.concatenate(fold_rows), np.concatenate(fold_predictions))
