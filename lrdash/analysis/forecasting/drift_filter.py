"""A Kalman filter that removes a drifting level, slope and season from every column of a table.

Least squares on the filtered columns is generalised least squares on the original ones. The filter
runs for H candidate drift rates at once. In array shapes, C is the number of columns, and d is the
size of the state: the level, the slope, and one offset for each phase of the cycle.
"""

from collections.abc import Collection, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from lrdash.utils import progress
from lrdash.utils.arrays import Array

LEVEL, SLOPE, FIRST_PHASE = range(3)
SLOPE_DAMPING = 0.8  # per period
# The weight that exponential smoothing would give to the latest period.
SMOOTHING_WEIGHTS = (0.02, 0.1, 0.25, 0.45, 0.7, 0.99)
SLOPE_VARIANCES = (0, 0.01, 0.15)
SEASON_VARIANCES = (0, 0.03, 0.2)


class DriftRates(NamedTuple):
    """The (H,) variances of each kind of shock, relative to a common scale."""

    noise: Array
    level: Array
    slope: Array
    season: Array

    @staticmethod
    def from_grid(has_cycle: bool) -> "DriftRates":
        season_variances = SEASON_VARIANCES if has_cycle else (0,)
        grid = product(SMOOTHING_WEIGHTS, SLOPE_VARIANCES, season_variances)
        weights, slope, season = np.transpose(list(grid))
        return DriftRates(1 - weights, weights**2, slope * weights**2, season)


class FilterState(NamedTuple):
    """The filter after `period_count` periods, of which `row_count` were observed.

    gram: (H, C, C) the cross-products of the filtered columns.
    log_determinant: (H,) that of the covariance of the observed periods.
    means: (H, d, C) each column's state, as predicted for the next period.
    covariances: (H, d, d) those of that state.
    """

    rates: DriftRates
    period_count: int
    row_count: int
    gram: Array
    log_determinant: Array
    means: Array
    covariances: Array

    @property
    def cycle_length(self) -> int:
        return self.means.shape[1] - FIRST_PHASE

    def make_loadings(self, horizon: int) -> Array:
        """Return the (horizon, d) effect of the state on each of the next periods."""
        steps = np.arange(horizon)
        loadings = np.zeros((horizon, self.means.shape[1]))
        loadings[:, LEVEL] = 1
        loadings[:, SLOPE] = (1 - SLOPE_DAMPING**steps) / (1 - SLOPE_DAMPING)
        loadings[steps, FIRST_PHASE + (self.period_count + steps) % self.cycle_length] = 1
        return loadings

    def make_impulse_responses(self, horizon: int) -> Array:
        """Return the (4, horizon) effect of each kind of shock, by the periods since it."""
        lags = np.arange(horizon)
        slope_responses = (1 - SLOPE_DAMPING ** np.maximum(lags - 1, 0)) / (1 - SLOPE_DAMPING)
        is_same_phase = (lags > 0) & (lags % self.cycle_length == 0)
        return np.array([lags == 0, lags > 0, slope_responses, is_same_phase])


def run_filter(
    columns: Array, cycle_length: int, origins: Collection[int]
) -> Iterator[FilterState]:
    """Yield the filter's state after each count of periods in `origins`, in increasing order.

    columns: (periods, C), with NaN in a period that was not observed.
    cycle_length: the periods in the cycle whose shape may drift, or 1 if there is none.
    """
    rates = DriftRates.from_grid(cycle_length > 1)
    rate_count, column_count = len(rates.noise), columns.shape[1]
    state_size = FIRST_PHASE + cycle_length
    means = np.zeros((rate_count, state_size, column_count))
    covariances = np.zeros((rate_count, state_size, state_size))
    covariances[:, SLOPE, SLOPE] = rates.slope / (1 - SLOPE_DAMPING**2)
    transition = np.array([[1, 1], [0, SLOPE_DAMPING]])
    gram = np.zeros((rate_count, column_count, column_count))
    log_determinant = np.zeros(rate_count)
    is_observed = ~np.isnan(columns.sum(axis=1))

    start = 0
    for origin in progress.track_items(sorted(origins)):
        innovations = np.zeros((rate_count, origin - start, column_count))
        variances = np.ones((rate_count, origin - start))
        for offset, period in enumerate(range(start, origin)):
            phase = FIRST_PHASE + period % cycle_length
            if is_observed[period]:
                cross_covariances = covariances[:, LEVEL] + covariances[:, phase]
                variance = cross_covariances[:, LEVEL] + cross_covariances[:, phase] + rates.noise
                innovation = columns[period] - means[:, LEVEL] - means[:, phase]
                gains = (cross_covariances / variance[:, None])[:, :, None]
                means += gains * innovation[:, None]
                covariances -= gains * cross_covariances[:, None]
                innovations[:, offset] = innovation
                variances[:, offset] = variance
            means[:, :FIRST_PHASE] = transition @ means[:, :FIRST_PHASE]
            covariances[:, :FIRST_PHASE] = transition @ covariances[:, :FIRST_PHASE]
            covariances[:, :, :FIRST_PHASE] = covariances[:, :, :FIRST_PHASE] @ transition.T
            covariances[:, LEVEL, LEVEL] += rates.level
            covariances[:, SLOPE, SLOPE] += rates.slope
            covariances[:, phase, phase] += rates.season
        gram = gram + (innovations / variances[:, :, None]).mT @ innovations
        log_determinant = log_determinant + np.log(variances).sum(axis=1)
        row_count = int(is_observed[:origin].sum())
        yield FilterState(
            rates, origin, row_count, gram, log_determinant, means.copy(), covariances.copy()
        )
        start = origin
