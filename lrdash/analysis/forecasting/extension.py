"""Simple rules that extend a series: the naive forecasts, and the values assumed for predictors."""

from enum import Enum, auto

import numpy as np
import pandas as pd

from lrdash.utils.arrays import Array, Indices, select_evenly_spaced

MIN_MEAN_PERIODS = 12
MAX_ORIGINS = 30
MIN_RULE_GAIN = 0.2  # in squared error, for a rule to replace one that comes before it


class Rule(Enum):
    LAST = auto()
    MEAN = auto()  # of the latest periods or, for discrete values, their mode
    SEASONAL = auto()  # the value one cycle earlier
    DRIFT = auto()


def fill_missing_values(values: Array, cycle_length: int) -> Array:
    """Fill each NaN from one cycle earlier or, failing that, from the previous or next period."""
    if not np.isnan(values).any():
        return values
    series = pd.Series(values)
    return series.groupby(series.index % cycle_length).ffill().ffill().bfill().to_numpy()


def extend_series(
    values: Array, horizon: int, rule: Rule, cycle_length: int, is_discrete: bool = False
) -> Array:
    """Return the `horizon` values that follow `values`, none of which is missing."""
    if rule == Rule.SEASONAL and len(values) >= cycle_length:
        return np.resize(values[-cycle_length:], horizon)
    if rule == Rule.DRIFT:
        slope = (values[-1] - values[0]) / max(len(values) - 1, 1)
        return values[-1] + slope * np.arange(1, horizon + 1)
    if rule != Rule.MEAN:
        return np.full(horizon, values[-1])
    recent = values[-max(cycle_length, MIN_MEAN_PERIODS) :]
    if not is_discrete:
        return np.full(horizon, recent.mean())
    distinct_values, counts = np.unique(recent, return_counts=True)
    return np.full(horizon, distinct_values[counts.argmax()])


def _list_origins(period_count: int, horizon: int) -> Indices:
    origins = np.arange(max((period_count - horizon) // 2, 1), period_count - horizon + 1)
    return origins[select_evenly_spaced(len(origins), MAX_ORIGINS)]


def compute_rule_errors(
    values: Array, horizon: int, rule: Rule, cycle_length: int, is_discrete: bool = False
) -> Array:
    """Return the (origins, horizon) errors that `rule` would have made in the past.

    Beyond a third of the history, the errors of the furthest step are repeated.
    """
    known_horizon = min(horizon, max(len(values) // 3, 1))
    errors = [
        values[origin : origin + known_horizon]
        - extend_series(values[:origin], known_horizon, rule, cycle_length, is_discrete)
        for origin in _list_origins(len(values), known_horizon)
    ]
    return np.pad(errors, [(0, 0), (0, horizon - known_horizon)], mode="edge")


def choose_rule(values: Array, horizon: int, cycle_length: int, is_discrete: bool) -> Rule:
    """Return the simplest rule that would have extended `values` about as well as any."""
    best_rule, best_loss = Rule.LAST, np.inf
    for rule in Rule:
        if is_discrete and rule == Rule.DRIFT:
            continue
        errors = compute_rule_errors(values, horizon, rule, cycle_length, is_discrete)
        loss = float(np.mean(errors != 0 if is_discrete else errors**2))
        if loss < (1 - MIN_RULE_GAIN) * best_loss:
            best_rule, best_loss = rule, loss
    return best_rule
