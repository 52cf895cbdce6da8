"""Seeded simulations of clustered and autocorrelated data."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import lrdash

BURN_IN_LENGTH = 50


def simulate_groups(seed, groups=30, share=0.5, slope=0.0, size=10):
    """Return a random-intercept data set with the columns "subject", "x" and "y".

    groups: the number of groups.
    share: the intraclass correlation of the noise. That of x is 0.5.
    slope: the true coefficient of x.
    size: the median of the log-normal group sizes.
    """
    rng = np.random.default_rng(seed)
    group_sizes = rng.lognormal(np.log(size), 0.5, groups).round().astype(int)
    group_indices = np.repeat(np.arange(groups), np.maximum(group_sizes, 2))

    def draw_clustered_values(intraclass_correlation):
        row_effects = rng.normal(size=len(group_indices))
        group_effects = rng.normal(size=groups)[group_indices]
        between_sd = intraclass_correlation**0.5
        within_sd = (1 - intraclass_correlation) ** 0.5
        return between_sd * group_effects + within_sd * row_effects

    x = draw_clustered_values(0.5)
    noise = draw_clustered_values(share)
    return pd.DataFrame({"subject": group_indices + 100, "x": x, "y": slope * x + noise})


def simulate_time_series(seed, rows=200, correlation=0.7, slope=0.0):
    """Return a daily series with the columns "date", "x" and "y". x and the noise are AR(1).

    rows: the number of days.
    correlation: the lag-1 autocorrelation of the noise. That of x is 0.7.
    slope: the true coefficient of x.
    """
    rng = np.random.default_rng(seed)

    def draw_ar1_series(autocorrelation):
        innovations = rng.normal(size=rows + BURN_IN_LENGTH)
        return lfilter([1], [1, -autocorrelation], innovations)[BURN_IN_LENGTH:]

    x = draw_ar1_series(0.7)
    noise = draw_ar1_series(correlation)
    dates = pd.date_range("2020-01-01", periods=rows)
    return pd.DataFrame({"date": dates, "x": x, "y": slope * x + noise})


def simulate_policy_panel(seed, treated_count, effect=0.0):
    """Return 20 states over 10 years, with the columns "state", "year", "x" and "y".

    treated_count: the number of states in which x changes from 0 to 1 in 2015.
    effect: the true coefficient of x.
    """
    rng = np.random.default_rng(seed)
    states, years = np.indices((20, 10))
    noise = lfilter([1], [1, -0.5], rng.normal(size=states.shape)) + rng.normal(size=(20, 1))
    x = (states < treated_count) & (years >= 5)
    return pd.DataFrame(
        {
            "state": [f"s{state:02}" for state in states.ravel()],
            "year": 2010 + years.ravel(),
            "x": x.ravel().astype(int),
            "y": (effect * x + noise).ravel(),
        }
    )


def compute_rejection_rate(frames, **keywords):
    """Return the fraction of `frames` in which the default test of x rejects at the 5% level."""
    fits = (lrdash.fit(frame, "y", lrdash.OLS(), **keywords) for frame in frames)
    return np.mean([fit.coefficients.p_value["x"] < 0.05 for fit in fits])
