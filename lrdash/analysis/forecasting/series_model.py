"""The forecast of one series, and the backtest that can replace it by a naive forecast."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lrdash.analysis.forecasting import extension
from lrdash.analysis.forecasting.drift_regression import (
    DriftRegression,
    Projection,
    fit_drift_regressions,
)
from lrdash.analysis.forecasting.extension import Rule
from lrdash.analysis.forecasting.regressors import Cycle
from lrdash.utils.arrays import Array, Mask, select_evenly_spaced
from lrdash.utils.threads import single_threaded_blas

REGRESSION, NAIVE, SEASONAL_NAIVE = "regression", "naive", "seasonal naive"
BASE_PARTS = ("level", "trend", "season")

MAX_CYCLES = 2
MAX_HARMONICS = 12
MIN_CYCLE_REPEATS = 1.5
UNDATED_CYCLE_LENGTHS = (4, 7, 12, 24)
MIN_CYCLE_AUTOCORRELATION = 0.3
MAX_BACKTEST_ORIGINS = 8
MIN_TRAINING_ROWS = 3
MIN_BACKTEST_HORIZON = 6
MAX_BACKTEST_HORIZON = 12  # unless one cycle is longer

_RULES = {NAIVE: Rule.LAST, SEASONAL_NAIVE: Rule.SEASONAL}


def choose_cycles(y: Array, lengths: Sequence[float] | None) -> list[Cycle]:
    """Return the seasons that the (periods,) `y` is long enough to show, the shortest first.

    lengths: those of the calendar's cycles, or None to look for one in the autocorrelations.
    """
    if lengths is None:
        changes = pd.Series(y).diff().dropna()
        changes = (changes - changes.mean()).reindex(range(len(y)), fill_value=0).to_numpy()
        products = {lag: changes[lag:] @ changes[:-lag] for lag in UNDATED_CYCLE_LENGTHS}
        length = max(products, key=products.__getitem__)
        is_seasonal = products[length] > MIN_CYCLE_AUTOCORRELATION * (changes @ changes)
        lengths = [length] if is_seasonal else []
    usable = [length for length in lengths if 2 <= length <= len(y) / MIN_CYCLE_REPEATS]
    return [Cycle(length, min(int(length // 2), MAX_HARMONICS)) for length in usable[:MAX_CYCLES]]


def get_cycle_length(cycles: list[Cycle]) -> int:
    """Return the periods that a seasonal naive forecast repeats."""
    return round(cycles[0].length) if cycles else 1


@dataclass(frozen=True, eq=False)
class SeriesModel:
    """A fitted series.

    y: (periods,) from the first observation to the last, with NaN in a missing period.
    x: (periods, terms) the predictors' terms, with no missing value.
    term_rules: how to extend each term whose future is not given.
    scores: the backtest's "mae" and "rmse", by method. It is empty if the series is too short.
    """

    y: Array
    x: Array
    cycle_length: int
    term_rules: list[Rule]
    regression: DriftRegression
    scores: pd.DataFrame
    origin_count: int
    backtest_horizon: int

    @property
    def method(self) -> str:
        """The method that gives the forecast."""
        return self.scores["mae"].idxmin() if len(self.scores) else REGRESSION

    @single_threaded_blas
    def compute_projection(
        self, x: Array, assumed_x: Array, is_assumed: Mask, level: float
    ) -> Projection:
        """Return the forecast for the (horizon, terms) future values `x`.

        assumed_x: the values if none were given. A naive forecast is adjusted for the difference.
        is_assumed: (horizon, terms) which of `x` are not known, and so widen the intervals.
        """
        horizon = len(x)
        # A rule's past errors, about its forecast, are a sample of the term's future values.
        errors = [
            extension.compute_rule_errors(values, horizon, rule, self.cycle_length)
            + extension.extend_series(values, horizon, rule, self.cycle_length)
            - future_values
            for values, future_values, rule in zip(self.x.T, x.T, self.term_rules, strict=True)
        ]
        x_errors = np.stack(errors, axis=-1) * is_assumed if errors else np.zeros((1, horizon, 0))
        projection = self.regression.compute_projection(x, x_errors, level)
        if self.method != REGRESSION:
            baseline = self.regression.compute_projection(assumed_x, x_errors, level)
            parts = projection.parts - baseline.parts
            naive = _extend_target(self.y, horizon, self.method, self.cycle_length)
            parts[0] = np.resize(naive, self.cycle_length).mean()
            parts[2] = naive - parts[0]
            projection = projection.with_parts(parts)
        return projection.clip_below(0) if np.nanmin(self.y) >= 0 else projection


def _extend_target(y: Array, horizon: int, method: str, cycle_length: int) -> Array:
    filled = extension.fill_missing_values(y, cycle_length if method == SEASONAL_NAIVE else 1)
    return extension.extend_series(filled, horizon, _RULES[method], cycle_length)


@single_threaded_blas
def fit_series(y: Array, x: Array, is_known: Mask, cycles: list[Cycle]) -> SeriesModel:
    """Fit and backtest a series. `y` and `x` are as in `SeriesModel`.

    is_known: (terms,) whether a term's future is given. If not, the backtest must assume it too.
    """
    cycle_length = get_cycle_length(cycles)
    horizon = min(2 * cycle_length, max(cycle_length, MAX_BACKTEST_HORIZON))
    horizon = max(horizon, MIN_BACKTEST_HORIZON)
    rules = [extension.choose_rule(values, horizon, cycle_length, False) for values in x.T]
    observed = np.flatnonzero(~np.isnan(y))
    first_count = max(len(observed) // 2, MIN_TRAINING_ROWS + x.shape[1], cycle_length + 2)
    origins = observed[first_count:]
    origins = origins[select_evenly_spaced(len(origins), MAX_BACKTEST_ORIGINS)].tolist()

    naive_methods = [NAIVE, SEASONAL_NAIVE] if cycles else [NAIVE]
    errors = []
    regressions = fit_drift_regressions(y, x, cycles, [*origins, len(y)])
    for origin, regression in zip(origins, regressions, strict=False):
        actual = y[origin : origin + horizon]
        future_x = x[origin : origin + horizon].copy()
        for term in np.flatnonzero(~is_known):
            future_x[:, term] = extension.extend_series(
                x[:origin, term], len(actual), rules[term], cycle_length
            )
        predicted = regression.predict(future_x)
        forecasts = [predicted.clip(0) if np.nanmin(y) >= 0 else predicted]
        forecasts += [
            _extend_target(y[:origin], len(actual), method, cycle_length)
            for method in naive_methods
        ]
        errors.append(actual - np.array(forecasts))
    scores = pd.DataFrame({"mae": [], "rmse": []})
    if errors:
        stacked = np.hstack(errors)
        scores = pd.DataFrame(
            {"mae": np.nanmean(np.abs(stacked), axis=1), "rmse": np.nanmean(stacked**2, 1) ** 0.5},
            index=[REGRESSION, *naive_methods],
        )
    horizon = min(horizon, len(y) - min(origins, default=0))
    scores = scores.rename_axis("method")
    return SeriesModel(y, x, cycle_length, rules, next(regressions), scores, len(origins), horizon)
