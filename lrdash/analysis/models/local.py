"""Locally weighted linear regression (LWLR) on one subset of rows, over a grid of bandwidths k."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from lrdash.analysis.folds.subsets import RowSubset
from lrdash.analysis.models.bandwidth_grid import (
    compute_distance_scales,
    make_bandwidth_grid,
)
from lrdash.analysis.models.base import (
    FittedPath,
    FoldLoss,
    RowFlag,
    ValidationCurve,
    has_unit_leverage,
)
from lrdash.analysis.models.linear import LinearPath, fit_least_squares
from lrdash.analysis.models.local_scoring import SampledPredictor, compute_binned_loss
from lrdash.analysis.models.scaling import Scaling, fit_scaling
from lrdash.analysis.spec import SCALING_EXPONENTS
from lrdash.data.design.matrix import Design
from lrdash.methods.base import Method
from lrdash.methods.lwlr import LWLR
from lrdash.methods.lwlr.local_fits import LocalFits
from lrdash.methods.lwlr.multivariate import MultivariateSmoother
from lrdash.methods.lwlr.sampled import ROWS_PER_COEFFICIENT
from lrdash.methods.lwlr.univariate import UnivariateSmoother
from lrdash.methods.path import include_value
from lrdash.utils import limits
from lrdash.utils.arrays import Array, Indices, subsample_rows
from lrdash.utils.errors import ParameterError
from lrdash.utils.formatting import format_count, format_number
from lrdash.utils.lazy import lazy_property
from lrdash.utils.threads import single_threaded_blas

# Fitting at every row takes quadratic time. Above this many multiplications per bandwidth, only a
# seeded sample of rows is fitted: a small one exactly, for charts, and a larger one approximately,
# for scores.
MAX_EXACT_MULTIPLICATIONS = 4e9
MIN_EXACT_ROWS = 200
# The bounds on the sample for scores. They decrease above `REFERENCE_TERM_COUNT` terms.
MIN_SCORED_ROWS = 1_000
MAX_SCORED_ROWS = 8_000
REFERENCE_TERM_COUNT = 20
# Up to this many multiplications per query, an exact fit at one bandwidth is faster than sampling.
MAX_UNSAMPLED_QUERY_MULTIPLICATIONS = 5e7
# From this many rows, the bandwidths are scored one at a time to bound the memory.
MIN_SEQUENTIAL_SCORING_ROWS = 20_000
# The rows at each sampling level of a fit that only ranks predictors.
MIN_RANKING_ROWS = 500
MIN_RANKING_ROWS_PER_COEFFICIENT = 20
MAX_STATISTICS_ROWS = 5_000
PREDICTION_BATCH_CELLS = 2**20
# A local fit with at least this many times the noise variance of one row counts as extrapolation.
MAX_RELATIVE_VARIANCE = 25
UNSTABLE_NOTE = "few rows lie near, so the local line is extrapolated and may be unreliable"


class SmootherStatistics(NamedTuple):
    """Statistics of each bandwidth, as (tuning values,) arrays.

    df: the effective degrees of freedom, which is the trace of the smoother matrix.
    row_count: the number of rows that the statistics were estimated from.
    """

    training_rmse: Array
    leave_one_out_rmse: Array
    df: Array
    row_count: int


class SampleSizeBounds(NamedTuple):
    """The minimum and maximum number of rows to score, where the rows are sampled."""

    minimum: int
    maximum: int


@dataclass(frozen=True, eq=False)
class LocalPath(FittedPath):
    """One LWLR model per bandwidth.

    smoother: computes the local fits. Its terms are always standardized.
    scaling_exponent: a bandwidth is in units of each term's SD to this power.
    max_relative_variance: from this multiple of a row's noise variance, a prediction is flagged.
    """

    smoother: UnivariateSmoother | MultivariateSmoother
    scaling_exponent: float
    max_relative_variance: float = MAX_RELATIVE_VARIANCE

    is_memory_based = True

    @property
    def bandwidth_units(self) -> Array:
        """(terms,), the size of k = 1 in the units of each term."""
        return self.scaling.sd**self.scaling_exponent

    @lazy_property
    def default_bandwidths(self) -> Array:
        """The grid for these rows if the user gives neither a grid nor a bandwidth."""
        return make_bandwidth_grid(self.scaling, self.bandwidth_units, LWLR())

    @property
    def min_prediction_batch(self) -> int:
        """A large batch size, since one pass over the training rows serves a whole batch."""
        return PREDICTION_BATCH_CELLS // len(self.design.terms)

    @property
    def sample_size_bounds(self) -> SampleSizeBounds:
        """The bounds for this many terms. A row's cost is quadratic in the columns of [1 z y]."""
        column_ratio = min((REFERENCE_TERM_COUNT + 2) / (len(self.retained_terms) + 2), 1)
        maximum = max(round(MAX_SCORED_ROWS * column_ratio**2), MIN_SCORED_ROWS // 2)
        return SampleSizeBounds(min(MIN_SCORED_ROWS, maximum), maximum)

    @lazy_property
    def ols_reference(self) -> LinearPath:
        """Least squares on the same rows. Its known RSS corrects the sampling error of scores."""
        return fit_least_squares(self.subset)

    def refit_path(self, method: Method, tuning_values: Array | None) -> "LocalPath":
        if tuning_values is None:
            tuning_values = include_value(self.tuning_values, method.tuning_value)
        return replace(self, tuning_values=tuning_values)

    @single_threaded_blas
    def fit_queries(
        self, x: Array, bandwidths: Array, with_variance: bool = False, slope_index: int = 0
    ) -> LocalFits:
        """Return the (bandwidths, rows) local fits at the (rows, terms) matrix `x`.

        with_variance: whether to compute the variance of each fitted value.
        slope_index: the index, among the retained terms, of the term whose slope is returned.
        """
        smoother = self.smoother
        if isinstance(smoother, MultivariateSmoother):
            smoother = replace(smoother, slope_index=slope_index)
        fits = smoother.fit_queries(self.scaling.transform(x), bandwidths, with_variance)
        fits.fitted_values[:] += self.scaling.centre[-1]
        return fits

    def predict(self, x: Array, index: int) -> Array:
        """Return the (rows,) predictions. Where k is too small, this is the nearest rows' mean."""
        return self.fit_queries(x, self.tuning_values[[index]]).fitted_values[0]

    def predict_with_flags(self, x: Array, index: int) -> tuple[Array, list[RowFlag]]:
        bandwidths = self.tuning_values[[index]]
        weight = self.design.average_weight
        fits = self.fit_queries(x, bandwidths)[0]

        # The leverage is already computed and is an upper bound on the variance, so the variance
        # is needed only for the rows with high leverage.
        is_unstable = fits.is_supported & (fits.leverage * weight >= self.max_relative_variance)
        if is_unstable.any():
            variance = self.fit_queries(x[is_unstable], bandwidths, with_variance=True).variance[0]
            is_unstable[is_unstable] = variance * weight >= self.max_relative_variance

        flags = [
            RowFlag(~fits.is_supported, "k is too small: too few rows lie near"),
            RowFlag(is_unstable, UNSTABLE_NOTE),
        ]
        return np.where(fits.is_supported, fits.fitted_values, np.nan), flags

    def predict_rows(self, rows: Indices, index: int) -> Array:
        predicted = self.predict(self.design.encode_rows(rows), index)
        return self.design.add_fixed_effects(predicted, rows)

    def get_global_slopes(self, index: int) -> Array:
        return self.ols_reference.get_slopes(0)

    def limit_rows(self, rows: Indices) -> Indices:
        if isinstance(self.smoother, UnivariateSmoother):
            return rows
        training_count = len(self.design.train_rows)
        column_count = len(self.retained_terms) + 2
        # Each query accumulates one triangle of the Gram matrix of [1 z y] over all training rows.
        query_multiplications = training_count * column_count * (column_count + 1) / 2
        max_query_count = max(MAX_EXACT_MULTIPLICATIONS / query_multiplications, MIN_EXACT_ROWS)
        fraction = max_query_count / training_count
        return subsample_rows(rows, max(round(fraction * len(rows)), 1), self.design.spec.seed)

    def make_sampled_predictor(
        self, rows_per_coefficient: int = ROWS_PER_COEFFICIENT
    ) -> SampledPredictor:
        """Return a faster approximation to `fit_queries`, which holds a copy of the rows."""
        assert isinstance(self.smoother, MultivariateSmoother)
        return SampledPredictor(
            self.scaling,
            self.scaling_exponent,
            rows_per_coefficient,
            has_intercept=self.smoother.has_intercept,
        )

    def compute_ranking_rss(self, rows: Indices) -> float:
        if not self.is_sampled:
            return super().compute_ranking_rss(rows)
        rows_per_coefficient = max(
            MIN_RANKING_ROWS // (len(self.retained_terms) + 1), MIN_RANKING_ROWS_PER_COEFFICIENT
        )
        predictor = self.make_sampled_predictor(rows_per_coefficient)
        predicted = predictor.fit_rows(rows, self.tuning_values[:1], self.subset).fitted_values[0]
        return float(self.design.compute_rss(rows, self.design.add_fixed_effects(predicted, rows)))

    def predict_for_scoring(self, rows: Indices, index: int) -> tuple[Indices, Array]:
        if self.is_sampled:
            sample_size = self.sample_size_bounds.maximum // 4
            rows = subsample_rows(rows, sample_size, self.design.spec.seed)
        predicted = self._fit_for_scoring(rows, self.tuning_values[[index]]).fitted_values[0]
        return rows, self.design.add_fixed_effects(predicted, rows)

    @lazy_property
    def smoother_statistics(self) -> SmootherStatistics:
        """The statistics on a sample of training rows, computed without refitting."""
        design = self.design
        sample_size = self.sample_size_bounds.minimum if self.is_sampled else MAX_STATISTICS_ROWS
        rows = subsample_rows(design.train_rows, sample_size)
        fits = self._fit_for_scoring(rows, self.tuning_values)
        weights = design.get_weights(rows)

        # Each array is (tuning values, rows). Leaving a row out divides its residual by 1 − h.
        residuals = design.within_y[rows] - fits.fitted_values
        leverage = np.clip(fits.leverage * weights, 0, 1)
        leverage_complement = np.where(has_unit_leverage(leverage), np.nan, 1 - leverage)
        return SmootherStatistics(
            training_rmse=_compute_rmse(residuals, weights),
            leave_one_out_rmse=_compute_rmse(residuals / leverage_complement, weights),
            df=leverage.mean(axis=1) * len(design.train_rows),
            row_count=len(rows),
        )

    def compute_loss(self, subset: RowSubset) -> FoldLoss:
        if isinstance(self.smoother, UnivariateSmoother):
            (term,) = self.retained_terms
            bandwidths = self.tuning_values * self.bandwidth_units[term]
            binned_loss = compute_binned_loss(self.subset, subset, term, bandwidths)
            if binned_loss is not None:
                return binned_loss
        if self.is_sampled:
            return self._compute_sampled_loss(subset)
        return self._compute_exact_loss(subset)

    def compute_loss_from_fits(
        self, subset: RowSubset, rows: Indices, fits: LocalFits, response_scale: bool = False
    ) -> FoldLoss:
        """Return the loss on `subset`, from local fits that are already computed.

        rows: the rows of `subset`, or a sample of them.
        fits: the (tuning values, rows) local fits at `rows`.
        response_scale: whether to invert a log transform of the target first.
        """
        rss = self.design.compute_rss(
            rows, self.design.add_fixed_effects(fits.fitted_values, rows), response_scale
        )
        if len(rows) < subset.row_count:
            rss *= self._compute_expansion_factor(rows, subset.rows, response_scale)
        unsupported_fraction = 1 - fits.is_supported.mean(axis=1)
        return FoldLoss(rss, unsupported_fraction, len(rows))

    def compute_rss(self, rows: Indices, index: int, response_scale: bool = False) -> float:
        sample, predictions = self.predict_for_scoring(rows, index)
        sample_rss = float(self.design.compute_rss(sample, predictions, response_scale))
        return sample_rss * self._compute_expansion_factor(sample, rows, response_scale)

    def describe_model(
        self, method: Method, index: int, get_curve: Callable[[], ValidationCurve]
    ) -> list[str]:
        curve = get_curve()
        training_count = len(self.design.train_rows)
        notes = []
        if self.is_sampled and curve.scored_row_count < training_count:
            notes.append(
                f"LWLR is scored on a seeded sample of {curve.scored_row_count:,} of the "
                f"{training_count:,} rows. Its predictions use every row."
            )
        unsupported_fraction = curve.unsupported_fraction[index]
        if unsupported_fraction:
            unsupported_count = max(round(unsupported_fraction * training_count), 1)
            notes.append(
                f"k = {format_number(self.tuning_values[index])} is too small for about "
                f"{format_count(unsupported_count, 'row')}, with too few others near to fit a "
                "line. Cross-validation uses the nearest rows' mean there."
            )
        return notes

    @single_threaded_blas
    def _fit_for_scoring(self, rows: Indices, bandwidths: Array) -> LocalFits:
        """Return the (bandwidths, rows) local fits, approximated if exact ones are too slow."""
        query_multiplications = self.subset.row_count * (len(self.retained_terms) + 2) ** 2
        is_expensive = query_multiplications > MAX_UNSAMPLED_QUERY_MULTIPLICATIONS
        if self.is_sampled and (len(bandwidths) > 1 or is_expensive):
            return self.make_sampled_predictor().fit_rows(rows, bandwidths, self.subset)
        return self.fit_queries(self.design.encode_rows(rows), bandwidths)

    def _compute_sampled_loss(self, subset: RowSubset) -> FoldLoss:
        """Return the loss estimated from the subset's proportional part of the minimum sample."""
        training_count = len(self.design.train_rows)
        sample_size = math.ceil(subset.row_count * self.sample_size_bounds.minimum / training_count)
        rows = subsample_rows(subset.rows, sample_size, self.design.spec.seed)
        fits = self._fit_for_scoring(rows, self.tuning_values)
        return self.compute_loss_from_fits(subset, rows, fits)

    def _compute_exact_loss(self, subset: RowSubset) -> FoldLoss:
        rows = subset.rows
        x = self.design.encode_rows(rows)

        def score_bandwidths(bandwidths: Array) -> FoldLoss:
            return self.compute_loss_from_fits(subset, rows, self.fit_queries(x, bandwidths))

        if len(rows) < MIN_SEQUENTIAL_SCORING_ROWS:
            return score_bandwidths(self.tuning_values)

        # Start with the smallest bandwidth, whose bins the smoother merges for the larger ones.
        losses = [score_bandwidths(bandwidths) for bandwidths in self.tuning_values[::-1, None]]
        rss, unsupported_fractions, _ = zip(*reversed(losses), strict=True)
        return FoldLoss(np.concatenate(rss), np.concatenate(unsupported_fractions), len(rows))

    def _compute_expansion_factor(
        self, sample: Indices, rows: Indices, response_scale: bool
    ) -> float:
        """Return the multiplier that turns the RSS on `sample` into an estimate for `rows`.

        This is a ratio estimator, with the squared residuals of least squares as the auxiliary.
        """
        if len(sample) == len(rows):
            return 1.0
        sample_rss = self.ols_reference.compute_rss(sample, 0, response_scale)
        total_rss = self.ols_reference.compute_rss(rows, 0, response_scale)
        return total_rss / sample_rss if sample_rss else len(rows) / len(sample)


def fit_local_path(
    subset: RowSubset,
    method: LWLR,
    scaling_type: str,
    bandwidths: Array | None,
    excluded_terms: Sequence[int],
) -> FittedPath:
    """Return the LWLR path on `subset`, or a constant linear path if no term varies.

    scaling_type: a key of `SCALING_EXPONENTS`, which sets the units of the bandwidths.
    bandwidths: the grid, or None for a default one that includes `method.k`.
    excluded_terms: the indices of terms to drop.
    """
    _check_term_count(subset.design)
    scaling, problem = fit_scaling(subset, "sd", excluded_terms=excluded_terms)
    if not problem.has_intercept:
        # A constant term is an implicit intercept. If centring drops one, fit an explicit one.
        centred_scaling, centred_problem = fit_scaling(
            subset, "sd", force_centring=True, excluded_terms=excluded_terms
        )
        if 0 < centred_scaling.is_varying.sum() < scaling.is_varying.sum():
            scaling, problem = centred_scaling, centred_problem
    if not scaling.is_varying.any():  # All distances are zero, so the fit is global.
        return LinearPath.from_problem(scaling, problem, method, bandwidths)

    scaling_exponent = SCALING_EXPONENTS[scaling_type]
    bandwidth_units = scaling.sd**scaling_exponent
    distance_scales = compute_distance_scales(scaling, bandwidth_units)
    smoother: UnivariateSmoother | MultivariateSmoother
    if len(distance_scales) == 1 and problem.has_intercept:
        take_rows = partial(_take_univariate_rows, scaling)
        smoother = UnivariateSmoother(take_rows, float(distance_scales[0]))
    else:
        smoother = MultivariateSmoother(problem.rows, distance_scales, problem.has_intercept)
    if bandwidths is None:
        bandwidths = make_bandwidth_grid(scaling, bandwidth_units, method)
    return LocalPath(scaling, bandwidths, smoother, scaling_exponent)


def _check_term_count(design: Design) -> None:
    limit = limits.LWLR_TERMS
    if len(design.terms) > limit.value:
        problem = (
            f"gives {len(design.terms):,} terms, which exceeds LWLR's limit of {limit.value:,} "
            f"(LRDASH_MAX_{limit.name}). Choose fewer predictors, powers or interactions."
        )
        raise ParameterError("predictors", list(design.predictors), problem)


def _take_univariate_rows(scaling: Scaling) -> tuple[Array, Array, Array]:
    """Return the only scaled term, the centred target and the weights, each (rows,)."""
    z, y, weights = scaling.take_rows(slice(None))
    return z[:, 0], y, weights


def _compute_rmse(residuals: Array, weights: Array) -> Array:
    return np.sqrt(residuals**2 @ weights / weights.sum())
