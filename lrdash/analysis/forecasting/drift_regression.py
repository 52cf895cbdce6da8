"""The regression on filtered columns, averaged over drift rates, season priors and scales.

In array shapes, M is the number of averaged models, p that of the regressors and h the horizon.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from lrdash.analysis.forecasting import drift_filter
from lrdash.analysis.forecasting.drift_filter import FIRST_PHASE, LEVEL, SLOPE, FilterState
from lrdash.analysis.forecasting.regressors import (
    FIRST_SEASON,
    INTERCEPT,
    TREND,
    Cycle,
    Regressors,
    Scale,
    list_scales,
)
from lrdash.analysis.inference.sampling_distribution import compute_critical_value
from lrdash.utils.arrays import Array, Indices
from lrdash.utils.lazy import lazy_property

MAX_MODELS = 24  # the likeliest are averaged
MAX_DRIFTING_CYCLE_LENGTH = 24
# The constants below were chosen on half of the M3 and Tourism series.
LIKELIHOOD_POWER = 0.7  # below 1, it spreads the weight over more models
SCALE_LIKELIHOOD_POWER = 0.04
TREND_FRACTION = 0.55  # of the historical trend that continues at first
TREND_DAMPING = 0.99  # per period
CERTAIN_TREND_T = 12  # a trend with this t statistic gets half of the damping
TREND_SD_FRACTION = 0.3  # how much the future trend may differ from the historical one
MIN_DF = 2


class Projection(NamedTuple):
    """A forecast of h periods, in the target's units.

    parts: (3 + predictors, h) the level, trend, season and each predictor's part, which add up to
        the prediction.
    total_bounds: (2,) the interval of the sum over all h periods.
    """

    parts: Array
    lower: Array
    upper: Array
    total_bounds: Array

    @property
    def prediction(self) -> Array:
        return self.parts.sum(axis=0)

    def with_parts(self, parts: Array) -> "Projection":
        """Return a forecast that has `parts`, and intervals of the same widths as this one's."""
        shifts = parts.sum(axis=0) - self.prediction
        total_bounds = self.total_bounds + shifts.sum()
        return Projection(parts, self.lower + shifts, self.upper + shifts, total_bounds)

    def clip_below(self, floor: float) -> "Projection":
        """Return a forecast with no value below `floor`. The trend takes up any difference."""
        parts = self.parts.copy()
        parts[1] += np.maximum(floor - self.prediction, 0)
        return Projection(parts, *(bounds.clip(floor) for bounds in self.with_parts(parts)[1:]))


@dataclass(frozen=True, eq=False)
class _ScaleFit:
    """The likeliest models on one scale of the target.

    weights: (M,) they add up to 1.
    rate_indices: (M,) each model's index into the filter's drift rates.
    coefficients: (M, p).
    precisions: (M, p, p) those of the coefficients, relative to `variances`.
    variances: (M,) each model's estimate of the common scale of all variances.
    residual_states: (M, d) the filter's state for the residuals.
    """

    scale: Scale
    log_evidence: float
    weights: Array
    rate_indices: Indices
    coefficients: Array
    precisions: Array
    variances: Array
    residual_states: Array


@dataclass(frozen=True, eq=False)
class DriftRegression:
    """The model of a series, as fitted to its first `state.period_count` periods."""

    regressors: Regressors
    state: FilterState
    df: int
    fits: list[_ScaleFit]

    @property
    def scale_weights(self) -> Array:
        log_evidences = np.array([fit.log_evidence for fit in self.fits])
        # A scale that fits several times as closely is right, however short the series.
        log_ratios = (log_evidences - log_evidences.max()) / self.df
        return special.softmax(SCALE_LIKELIHOOD_POWER * log_evidences - log_ratios**2)

    def predict(self, predictors: Array) -> Array:
        """Return the (h,) forecast, given the (h, predictors) future values."""
        x = self._make_future_columns(predictors)
        loadings = self.state.make_loadings(len(x))
        predictions = [
            fit.scale.decode(fit.weights @ _predict_models(fit, x, loadings)) for fit in self.fits
        ]
        return self.scale_weights @ predictions

    def compute_projection(
        self, predictors: Array, predictor_errors: Array, level: float
    ) -> Projection:
        """Return the forecast with its parts, and intervals of coverage `level`.

        predictor_errors: (samples, h, predictors) how far off the future values may be.
        """
        x = self._make_future_columns(predictors)
        quantile = float(compute_critical_value(self.df, level))
        x_errors = predictor_errors / self.regressors.predictor_sds
        projections = [
            self._compute_scale_projection(fit, x, x_errors, quantile) for fit in self.fits
        ]
        parts, lower, upper, total_bounds = (
            np.tensordot(self.scale_weights, np.array(values), 1)
            for values in zip(*projections, strict=True)
        )
        return Projection(parts, lower, upper, total_bounds)

    def _make_future_columns(self, predictors: Array) -> Array:
        steps = np.arange(len(predictors))
        x = self.regressors.make_columns(self.state.period_count + steps, predictors)
        slopes = 1 - self._damping_weight * (1 - TREND_FRACTION * TREND_DAMPING**steps)
        x[:, TREND] = self._last_trend + slopes.cumsum() / self.regressors.period_count
        return x

    @lazy_property
    def _damping_weight(self) -> float:
        """How much of the damping applies, from 0 for an exact trend to 1."""
        t_squares = [
            (fit.weights @ fit.coefficients[:, TREND]) ** 2
            / (fit.weights @ (fit.variances * np.linalg.inv(fit.precisions)[:, TREND, TREND]))
            for fit in self.fits
        ]
        return float(1 / (1 + max(t_squares) / CERTAIN_TREND_T**2))

    @property
    def _last_trend(self) -> float:
        return (self.state.period_count - 1) / self.regressors.period_count

    def _compute_scale_projection(
        self, fit: _ScaleFit, x: Array, x_errors: Array, quantile: float
    ) -> Projection:
        loadings = self.state.make_loadings(len(x))
        # On the log scale, a part is the change from adding it to those before it.
        cumulative = fit.scale.decode(self._split_parts(fit, x, loadings).cumsum(axis=0))
        parts = np.diff(cumulative, axis=0, prepend=0)
        prediction = cumulative[-1]

        errors = x_errors @ (fit.weights @ fit.coefficients)[x.shape[1] - x_errors.shape[2] :]
        covariance = self._compute_covariance(fit, x, loadings) + errors.T @ errors / len(errors)
        sds = np.sqrt(np.diag(covariance))
        centre = fit.weights @ _predict_models(fit, x, loadings)
        lower, upper = (fit.scale.decode(centre + sign * quantile * sds) for sign in (-1, 1))
        correlation = covariance / np.maximum(np.outer(sds, sds), np.finfo(float).tiny)
        below, above = (
            np.sqrt(max(width @ correlation @ width, 0))
            for width in (prediction - lower, upper - prediction)
        )
        return Projection(parts, lower, upper, prediction.sum() + np.array([-below, above]))

    def _split_parts(self, fit: _ScaleFit, x: Array, loadings: Array) -> Array:
        coefficients = fit.weights @ fit.coefficients
        terms = (x * coefficients).T
        states = (loadings * (fit.weights @ fit.residual_states)).T
        first_predictor = len(terms) - len(self.regressors.predictor_centres)
        past_trend = coefficients[TREND] * self._last_trend
        level = terms[INTERCEPT] + past_trend + states[LEVEL]
        trend = terms[TREND] - past_trend + states[SLOPE]
        season = terms[FIRST_SEASON:first_predictor].sum(axis=0) + states[FIRST_PHASE:].sum(axis=0)
        return np.vstack([level, trend, season, terms[first_predictor:]])

    def _compute_covariance(self, fit: _ScaleFit, x: Array, loadings: Array) -> Array:
        """Return the (h, h) covariance of the forecast errors, over all the models of `fit`."""
        state = self.state
        horizon, column_count = x.shape
        weights = fit.weights * fit.variances
        state_covariance = np.tensordot(weights, state.covariances[fit.rate_indices], 1)
        covariance = loadings @ state_covariance @ loadings.T
        for rates, responses in zip(
            state.rates, state.make_impulse_responses(horizon), strict=True
        ):
            shocks = linalg.toeplitz(responses, np.zeros(horizon))
            covariance += weights @ rates[fit.rate_indices] * (shocks @ shocks.T)

        filtered_x = x - loadings @ state.means[fit.rate_indices, :, :column_count]
        roots = np.linalg.solve(np.linalg.cholesky(fit.precisions), filtered_x.mT)
        predictions = _predict_models(fit, x, loadings)
        steps = np.arange(1, horizon + 1) / self.regressors.period_count
        trend = fit.weights @ fit.coefficients[:, TREND]
        factors = [
            (roots * np.sqrt(weights)[:, None, None]).reshape(-1, horizon),
            (predictions - fit.weights @ predictions) * np.sqrt(fit.weights)[:, None],
            TREND_SD_FRACTION * self._damping_weight * trend * steps[None],
        ]
        return covariance + sum(factor.T @ factor for factor in factors)


def _predict_models(fit: _ScaleFit, x: Array, loadings: Array) -> Array:
    """Return the (M, h) forecasts on the scale of `fit`."""
    return fit.coefficients @ x.T + fit.residual_states @ loadings.T


def fit_drift_regressions(
    y: Array, predictors: Array, cycles: Sequence[Cycle], origins: Collection[int]
) -> Iterator[DriftRegression]:
    """Yield the model that each count of periods in `origins` gives, in increasing order.

    y: (periods,), with NaN in a period that was not observed.
    predictors: (periods, predictors), of which none is constant.
    cycles: the possible seasons, the shortest first.
    """
    is_observed = ~np.isnan(y)
    observed = predictors[is_observed]
    # An indicator's part is zero where it is off, and any other predictor's at its mean.
    centres = np.where(np.isin(observed, (0, 1)).all(axis=0), 0, observed.mean(axis=0))
    regressors = Regressors(cycles, len(y), centres, observed.std(axis=0))
    scales = list_scales(y[is_observed])
    x = regressors.make_columns(np.arange(len(y)), predictors)
    columns = np.column_stack([x, *(scale.encode(y) for scale in scales)])
    cycle_length = cycles[0].length if cycles else 1
    if cycle_length % 1 or cycle_length > MAX_DRIFTING_CYCLE_LENGTH:
        cycle_length = 1
    priors = regressors.make_precisions()
    for state in drift_filter.run_filter(columns, int(cycle_length), origins):
        df = max(state.row_count - FIRST_SEASON - predictors.shape[1], MIN_DF)
        yield DriftRegression(regressors, state, df, list(_fit_scales(state, priors, scales, df)))


def _fit_scales(
    state: FilterState, priors: Array, scales: list[Scale], df: int
) -> Iterator[_ScaleFit]:
    """Solve every combination of drift rates and priors, and weight it by its evidence."""
    prior_count, p = priors.shape
    rate_indices = np.repeat(np.arange(len(state.gram)), prior_count)
    precisions = (state.gram[:, None, :p, :p] + priors[:, :, None] * np.eye(p)).reshape(-1, p, p)
    cross_products = state.gram[rate_indices, :p, p:]
    solutions: Any = np.linalg.solve(precisions, cross_products)
    log_determinants = np.linalg.slogdet(precisions)[1].reshape(-1, prior_count)
    log_determinants += state.log_determinant[:, None] - np.log(priors).sum(axis=1)

    for index, scale in enumerate(scales):
        total_squares = state.gram[rate_indices, p + index, p + index]
        rss = total_squares - (cross_products[:, :, index] * solutions[:, :, index]).sum(axis=1)
        # An exact fit leaves only rounding error, which can be negative.
        rss = np.maximum(rss, 1e-12 * total_squares.max() + np.finfo(float).tiny)
        log_evidences = -(log_determinants.ravel() + df * np.log(rss)) / 2
        best = np.argsort(-log_evidences, kind="stable")[:MAX_MODELS]
        coefficients = solutions[best, :, index]
        means = state.means[rate_indices[best]]
        yield _ScaleFit(
            scale=scale,
            log_evidence=float(log_evidences[best[0]]),
            weights=special.softmax(LIKELIHOOD_POWER * log_evidences[best]),
            rate_indices=rate_indices[best],
            coefficients=coefficients,
            precisions=precisions[best],
            variances=rss[best] / df,
            residual_states=means[:, :, p + index]
            - (means[:, :, :p] @ coefficients[..., None])[..., 0],
        )
