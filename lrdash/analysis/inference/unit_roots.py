"""Detection of spurious regression between random walks (Granger and Newbold, 1974)."""

from typing import Any

import numpy as np

from lrdash.analysis.inference.covariance_selection import MAX_AR1_CELLS
from lrdash.analysis.inference.ols_inference import OLSInference
from lrdash.analysis.inference.sampling_distribution import compute_critical_value
from lrdash.data.columns import NUMERIC_KINDS
from lrdash.data.derivations import Difference
from lrdash.data.design.matrix import Design
from lrdash.data.structure import Time
from lrdash.utils.arrays import Array, compute_column_norms
from lrdash.utils.lazy import cache_per_instance
from lrdash.utils.threads import single_threaded_blas

MIN_PERIODS = 20
# A test cannot reject a unit root in a short stationary series, so persistence is required too.
MIN_AUTOCORRELATION = 0.7
# Asymptotic 1% critical values (MacKinnon, 2010): for one series with a constant, and for the
# residuals of a regression on one other series.
DICKEY_FULLER_CRITICAL_VALUE = -3.43
ENGLE_GRANGER_CRITICAL_VALUE = -3.90


@cache_per_instance
@single_threaded_blas
def find_spurious_regression(inference: OLSInference) -> dict[str, tuple[float, float, float]]:
    """Return the terms that have a unit root, if the target and the residuals have one too.

    Each has its estimate and 95% bounds from the same regression in first differences. The result
    is empty unless the rows are one series in time order.
    """
    design = inference.design
    data = inference.sandwich_input
    is_single_series = data.period_codes is not None and data.period_count == data.row_count
    is_too_large = data.row_count * len(design.terms) > MAX_AR1_CELLS
    if not is_single_series or is_too_large or data.residual_df < MIN_PERIODS:
        return {}
    rows = design.train_rows[np.argsort(data.periods)]
    y = design.y[rows]
    residuals = y - inference.path.predict_rows(rows, 0)
    if inference.is_exact_fit or not _has_unit_root(residuals, ENGLE_GRANGER_CRITICAL_VALUE):
        return {}
    if not _has_unit_root(y, DICKEY_FULLER_CRITICAL_VALUE):
        return {}

    terms = [design.terms[index] for index in inference.retained_terms]
    x = design.encode_rows(rows)[:, inference.retained_terms]
    indices = [
        index
        for index, term in enumerate(terms)
        if term.is_linear_numeric
        and _is_stochastic(x[:, index])
        and _has_unit_root(x[:, index], DICKEY_FULLER_CRITICAL_VALUE)
    ]
    intervals = _fit_differences(x, y).tolist()
    return {terms[index].name: tuple(intervals[index]) for index in indices}


def make_differenced_fields(design: Design) -> dict[str, Any]:
    """Return the `DesignSpec` fields that refit a time series in first differences.

    The time column is dropped, since its trend becomes the intercept.
    """
    assert isinstance(design.structure, Time)
    time_name = design.structure.column
    predictors = [name for name in design.predictors if name != time_name]
    new_names = {
        name: f"change in {name}"
        for name in (design.target.name, *predictors)
        if design.columns[name].kind in NUMERIC_KINDS
    }
    formulas = {new_name: Difference(name, time=time_name) for name, new_name in new_names.items()}
    return {
        "derived": {**design.spec.derived, **formulas},
        "target": new_names[design.target.name],
        "predictors": [new_names.get(name, name) for name in predictors],
        "structure": design.structure,
    }


def _is_stochastic(series: Array) -> bool:
    """Return whether most steps differ, unlike those of a date, a counter or an indicator."""
    steps = np.diff(series)
    is_typical_step = np.isclose(steps, np.median(steps), rtol=0.1, atol=0)
    return bool(is_typical_step.mean() < 0.5)


def _has_unit_root(series: Array, critical_value: float) -> bool:
    """Return whether `series` is persistent, and the Dickey–Fuller test does not reject."""
    lagged = series[:-1] - series[:-1].mean()
    steps = np.diff(series)
    steps -= steps.mean()
    if not lagged.any():
        return False
    slope = lagged @ steps / (lagged @ lagged)
    std_error = np.std(steps - slope * lagged, ddof=2) / np.linalg.norm(lagged)
    return bool(1 + slope > MIN_AUTOCORRELATION and slope > critical_value * std_error)


def _fit_differences(x: Array, y: Array) -> Array:
    """Return the (terms, 3) estimates and 95% bounds, regressing Δy on Δx and a constant."""
    x_steps = np.diff(x, axis=0)
    norms = np.maximum(compute_column_norms(x_steps), 1e-300)
    x_steps = (x_steps - x_steps.mean(axis=0)) / norms
    y_steps = np.diff(y)
    y_steps -= y_steps.mean()
    pseudoinverse = np.linalg.pinv(x_steps, rcond=1e-9)
    estimates = pseudoinverse @ y_steps
    df = len(y_steps) - 1 - round(np.sum(pseudoinverse.T * x_steps))  # the trace is the rank
    sigma = np.linalg.norm(y_steps - x_steps @ estimates) / np.sqrt(df)
    half_widths = compute_critical_value(df, 0.95) * sigma * compute_column_norms(pseudoinverse.T)
    return (estimates[:, None] + np.outer(half_widths, [0, -1, 1])) / norms[:, None]
