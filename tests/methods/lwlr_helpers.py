"""Data generators and helper functions for the tests of locally weighted linear regression."""

import numpy as np
import pytest

import lrdash
from lrdash.analysis.fit import get_fitted_model
from tests.common import make_frame


def draw_binary_columns(rng, shape):
    """Return 0/1 columns in which the probability of a 1 falls from 0.5 to 0.01."""
    probabilities = np.geomspace(0.5, 0.01, shape[1])
    return (rng.random(shape) < probabilities).astype(float)


# Functions that draw a matrix of predictors, by name.
MULTIVARIATE_DISTRIBUTIONS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "uniform": lambda rng, shape: rng.uniform(-2, 2, shape),
    "lognormal": lambda rng, shape: rng.lognormal(0, 0.7, shape),
    "ordinal": lambda rng, shape: rng.integers(1, 6, shape).astype(float),
    "binary": draw_binary_columns,
    "student_t": lambda rng, shape: rng.standard_t(2, shape),
    "large_offset": lambda rng, shape: 1e7 + rng.normal(size=shape),
}


def compute_true_response(x):
    """Return a noise-free target: linear in the last column, and nonlinear in the first two."""
    return x[:, -1] + 2 * np.sin(1.5 * x[:, 0]) * np.tanh(x[:, 1])


def make_nonlinear_frame(row_count, term_count, seed=0, distribution="normal", noise_sd=1):
    """Return a frame whose target is `compute_true_response` plus Gaussian noise."""
    rng = np.random.default_rng(seed)
    x = MULTIVARIATE_DISTRIBUTIONS[distribution](rng, (row_count, term_count))
    y = compute_true_response(x - x.mean(axis=0)) + noise_sd * rng.normal(size=row_count)
    return make_frame(x, y)


def fit_lwlr_model(frame, k=None, **options):
    """Return the `FittedModel` of LWLR with bandwidth `k`. `options` are for `lrdash.fit`."""
    return get_fitted_model(lrdash.fit(frame, "y", lrdash.LWLR(k), **options))


def mark_slow_except(values, quick_values):
    """Return `values` as pytest parameters, marked as slow unless they are in `quick_values`."""
    return [
        value if value in quick_values else pytest.param(value, marks=pytest.mark.slow)
        for value in values
    ]
