"""The posterior of a time series' error process, given the residuals of a regression.

The errors are an AR(1) process with autocorrelation ρ, passed through an `ErrorFilter`. The
posterior is the restricted likelihood (Patterson and Thompson, 1971) times the Jeffreys prior
(1 − ρ²)^(−½). In array shapes, T is the number of periods.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import solve_banded, solveh_banded

from lrdash.utils.arrays import Array, iter_blocks

# The posterior is located on this grid of atanh(ρ), and then integrated on a finer one.
SEARCH_GRID = np.linspace(-4, 7, 111)
POSTERIOR_POINT_COUNT = 28
LOG_POSTERIOR_RANGE = 7  # points further below the maximum are negligible
MAX_RETAINED_FILTERS = 5

MOVING_AVERAGE_COEFFICIENTS = (-0.9, -0.8, -0.65, -0.5, -0.3, 0.4, 0.8)
SEASONAL_COEFFICIENTS = (0.3, 0.5, 0.7, 0.85, 0.95)
SEASONAL_LAGS = (2, 4, 7, 12)
MIN_SEASONAL_CYCLES = 3


class ErrorFilter(NamedTuple):
    """The map from an AR(1) process u to the errors: eₜ = φ eₜ₋ₗ + uₜ + θ uₜ₋₁.

    Its first `lag` values are scaled to the stationary variance (Prais and Winsten, 1954).
    """

    theta: float = 0
    phi: float = 0
    lag: int = 1

    def whiten_columns(self, columns: Array) -> Array:
        """Return u for each of the (T, columns) errors."""
        whitened = columns.copy()
        whitened[self.lag :] -= self.phi * columns[: -self.lag]
        whitened[: self.lag] *= np.sqrt(1 - self.phi**2)
        if not self.theta:
            return whitened
        bands = np.repeat([[1], [self.theta]], len(columns), axis=1)
        return solve_banded((1, 0), bands, whitened, check_finite=False)

    def apply_transpose(self, columns: Array) -> Array:
        """Return Fᵀ `columns`, where the (T, T) matrix F maps u to the errors."""
        result = columns.copy()
        result[:-1] += self.theta * columns[1:]
        if not self.phi:
            return result
        bands = np.zeros((self.lag + 1, len(columns)))
        bands[0] = -self.phi
        bands[-1] = 1
        result = solve_banded((0, self.lag), bands, result, check_finite=False)
        result[: self.lag] /= np.sqrt(1 - self.phi**2)
        return result


IDENTITY_FILTER = ErrorFilter()


class ErrorModel(NamedTuple):
    """One point of the posterior. `variance` is that of the innovations."""

    error_filter: ErrorFilter
    rho: float
    variance: float

    def compute_meat(self, q: Array) -> Array:
        """Return the (p, p) covariance of Qᵀe, for the (T, p) matrix `q`."""
        filtered = self.error_filter.apply_transpose(q)
        diagonal = np.full(len(q), 1 + self.rho**2)
        diagonal[[0, -1]] = 1
        precision_bands = np.array([np.full(len(q), -self.rho), diagonal])
        solved = solveh_banded(precision_bands, filtered, check_finite=False)
        return self.variance * (filtered.T @ solved)

    def compute_innovations(self, residuals: Array) -> Array:
        """Return the (T − 1,) innovations of the (T,) `residuals`."""
        whitened = self.error_filter.whiten_columns(residuals)
        return whitened[1:] - self.rho * whitened[:-1]


def list_arma_priors(period_count: int) -> dict[ErrorFilter, float]:
    """Return the prior probability of each filter: a half for none, and a quarter for each kind."""
    moving_averages = [ErrorFilter(theta=theta) for theta in MOVING_AVERAGE_COEFFICIENTS]
    seasonal = [
        ErrorFilter(phi=phi, lag=lag)
        for lag in SEASONAL_LAGS
        for phi in SEASONAL_COEFFICIENTS
        if period_count >= MIN_SEASONAL_CYCLES * lag
    ]
    priors = {
        error_filter: 0.25 / len(filters)
        for filters in (moving_averages, seasonal)
        for error_filter in filters
    }
    return {IDENTITY_FILTER: 0.5} | priors


def compute_posterior(
    basis: Array, residuals: Array, priors: Mapping[ErrorFilter, float]
) -> tuple[list[ErrorModel], Array]:
    """Return error models that cover nearly all of the posterior, and their probabilities.

    basis: (T, rank) orthonormal regressors.
    residuals: (T,).
    priors: the prior probability of each filter.
    """
    columns = np.column_stack([basis, residuals])
    likelihoods = [_RestrictedLikelihood(columns, *item) for item in priors.items()]
    likelihoods.sort(key=lambda likelihood: -special.logsumexp(likelihood.search_densities))
    models = []
    log_masses = []
    for likelihood in likelihoods[:MAX_RETAINED_FILTERS]:
        grid = likelihood.make_posterior_grid()
        log_densities, variances = likelihood.evaluate_posterior(grid)
        log_masses.append(log_densities + np.log(grid[1] - grid[0]))
        models += [
            ErrorModel(likelihood.error_filter, rho, variance)
            for rho, variance in zip(np.tanh(grid), variances, strict=True)
        ]
    return models, special.softmax(np.concatenate(log_masses))


class _RestrictedLikelihood:
    """The posterior of ρ for one filter, from three Gram matrices that do not depend on ρ."""

    def __init__(self, columns: Array, error_filter: ErrorFilter, prior: float) -> None:
        """columns: (T, rank + 1), the orthonormal regressors and then the residuals."""
        self.error_filter = error_filter
        whitened = error_filter.whiten_columns(columns)
        lag_products = whitened[1:].T @ whitened[:-1]
        self._gram = whitened.T @ whitened
        self._lag_gram = lag_products + lag_products.T
        self._interior_gram = whitened[1:-1].T @ whitened[1:-1]
        self._df = len(columns) - columns.shape[1] + 1
        self._log_weight = np.log(prior) + error_filter.lag * np.log(1 - error_filter.phi**2) / 2
        self.search_densities, _ = self.evaluate_posterior(SEARCH_GRID)

    def evaluate_posterior(self, grid: Array) -> tuple[Array, Array]:
        """Return the log posterior density and the innovation variance at each atanh(ρ)."""
        rhos = np.tanh(grid)
        rss = np.empty(len(grid))
        log_determinants = np.empty(len(grid))
        for block in iter_blocks(len(grid), self._gram.size, min_rows=1):
            rho = rhos[block, None, None]
            grams = self._gram - rho * self._lag_gram + rho**2 * self._interior_gram
            regressor_grams = grams[:, :-1, :-1]
            coefficients = np.linalg.solve(regressor_grams, grams[:, :-1, -1:])
            rss[block] = grams[:, -1, -1] - (grams[:, -1:, :-1] @ coefficients).ravel()
            log_determinants[block] = np.linalg.slogdet(regressor_grams)[1]
        rss = np.maximum(rss, 1e-300)  # an exact fit has no finite logarithm
        # The likelihood and the prior each contribute half of log(1 − ρ²).
        log_densities = np.log(1 - rhos**2) - (log_determinants + self._df * np.log(rss)) / 2
        return log_densities + self._log_weight, rss / self._df

    def make_posterior_grid(self) -> Array:
        """Return evenly spaced values of atanh(ρ) that cover nearly all of the posterior."""
        threshold = self.search_densities.max() - LOG_POSTERIOR_RANGE
        plausible = SEARCH_GRID[self.search_densities > threshold]
        step = SEARCH_GRID[1] - SEARCH_GRID[0]
        return np.linspace(plausible[0] - step, plausible[-1] + step, POSTERIOR_POINT_COUNT)
