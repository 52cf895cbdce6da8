"""Convergence diagnostics for gradient descent.

A recommended rate, step count or scaling is verified in closed form before it is reported.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lrdash.methods.linalg.spectrum import Spectrum, compute_spectrum
from lrdash.methods.path import CoefficientPath, LeastSquaresProblem
from lrdash.utils import limits
from lrdash.utils.arrays import Array, compute_column_norms
from lrdash.utils.formatting import format_number

CONVERGENCE_TOLERANCE = 1e-3  # on the relative distance from the least-squares solution
# At the stability limit itself the descent oscillates indefinitely. A rate above this fraction of
# the limit counts as unstable, so that rounding error does not decide the case.
STABILITY_MARGIN = 1 - 1e-9
MAX_ROWS_FOR_SD = 10_000


class LearningRates(NamedTuple):
    """The rates of one descent. With no decay, `floor` equals `rate`."""

    rate: float
    floor: float
    max_stable_rate: float  # the largest constant rate at which the descent converges


def compute_contraction_factors(curvature: Array, steps: Array, rate: float) -> Array:
    """Return (1 − ηh)ᵗ: the fraction of the error that full-batch descent leaves at a constant η.

    curvature: (rank,) eigenvalues h of ZᵀZ / n.
    steps: (steps,) step counts t. The result is (steps, rank).
    """
    reduction = rate * curvature
    # Computing 1 − ηh directly would lose the digits of a small ηh.
    factors_from_logs = np.exp(steps[:, None] * np.log1p(-np.minimum(reduction, 0.5)))
    return np.where(reduction < 0.5, factors_from_logs, (1 - reduction) ** steps[:, None])


def diagnose_convergence(
    problem: LeastSquaresProblem,
    path: CoefficientPath,
    index: int,
    rates: LearningRates,
    *,
    has_decay: bool,
    is_mini_batch: bool,
) -> list[str]:
    """Return a note with advice if the model at `index` of `path` has not converged."""
    w = path.coefficients[index]
    if path.has_diverged:
        return [_describe_divergence(rates, has_decay=has_decay)]

    initial_rate = rates.rate + rates.floor if has_decay else rates.rate
    starts_unstable = initial_rate > rates.max_stable_rate
    if starts_unstable and problem.compute_rss(w) > 2 * problem.y @ problem.y:
        advice = _recommend_initial_rate(rates, has_decay=has_decay)
        return [f"The descent is still overshooting: {advice}"]

    spectrum = compute_spectrum(problem)
    distance = float(_compute_relative_distance(problem, spectrum, w))
    if distance < CONVERGENCE_TOLERANCE:
        return []
    constant_rate = None if has_decay or is_mini_batch else rates.rate
    advice = _recommend_settings(problem, spectrum, constant_rate)
    return [
        f"The descent has not converged: {distance:.1%} of its distance to least squares remains. "
        f"{advice}"
    ]


def _describe_divergence(rates: LearningRates, *, has_decay: bool) -> str:
    if not has_decay:
        cause = f"the rate {format_number(rates.rate)}"
    elif rates.floor >= rates.max_stable_rate * STABILITY_MARGIN:
        cause = f"the lowest rate a = {format_number(rates.floor)}"
    else:
        return f"The descent diverged: {_recommend_initial_rate(rates, has_decay=True)}"

    max_rate_text = format_number(rates.max_stable_rate)
    if format_number(rates.floor) == max_rate_text:  # the limit itself is not stable
        bound = f"It must be below {max_rate_text}"
    else:
        bound = f"The largest stable rate for this data is {max_rate_text}"
    recommended_rate = _truncate_to_two_digits(rates.max_stable_rate / 2)
    return f"The descent diverged: {cause} is too high. {bound}: try {recommended_rate:g}."


def _recommend_initial_rate(rates: LearningRates, *, has_decay: bool) -> str:
    max_rate = rates.max_stable_rate
    if has_decay and rates.floor < max_rate:
        max_rate -= rates.floor  # the first step has the rate `rate + floor`
    recommended_rate = _truncate_to_two_digits(max_rate / 2)
    return f"the rate starts too high, at {format_number(rates.rate)}. Try {recommended_rate:g}."


def _recommend_settings(
    problem: LeastSquaresProblem, spectrum: Spectrum, constant_rate: float | None
) -> str:
    """Return the smallest change that converges: more steps, another rate, or scaling.

    constant_rate: the current rate, if the descent is full-batch and has no decay.
    """
    if constant_rate:
        step_count = _find_sufficient_steps(problem, spectrum, constant_rate)
        if step_count:
            return f"It gets there in {step_count:,} steps."
    rate = _truncate_to_two_digits(_compute_default_rate(problem, spectrum))
    if step_count := _find_sufficient_steps(problem, spectrum, rate):
        return f"Batch descent at a constant rate of {rate:g} gets there in {step_count:,} steps."
    if _can_converge_when_standardized(problem):
        return "Scale the predictors by SD, and batch descent gets there at its automatic rate."
    return "The terms are too collinear for descent to get there. Use least squares or ridge."


def _compute_default_rate(problem: LeastSquaresProblem, spectrum: Spectrum) -> float:
    """Return 1 / max h, the default constant rate of full-batch descent."""
    return problem.total_weight / spectrum.eigenvalues[0]


def _can_converge_when_standardized(problem: LeastSquaresProblem) -> bool:
    centred = problem.z
    if not problem.has_intercept:  # the columns are not centred, but the SD is about the mean
        stride = problem.rows.row_count // MAX_ROWS_FOR_SD + 1
        z, _, weights = problem.rows.take_rows(slice(None, None, stride))
        centred = (z - np.average(z, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
    norms = compute_column_norms(centred)
    if not norms.all():
        return False
    standardized = replace(problem, z=problem.z / norms, column_norms=problem.column_norms / norms)
    spectrum = compute_spectrum(standardized)
    rate = _compute_default_rate(standardized, spectrum)
    return _find_sufficient_steps(standardized, spectrum, rate) is not None


def _find_sufficient_steps(
    problem: LeastSquaresProblem, spectrum: Spectrum, rate: float
) -> int | None:
    """Return the first of 1, 2, 5, 10, 20, ... steps that converges within the limit, if any."""
    max_steps = min(limits.BATCH_STEPS.value, limits.BATCH_STEPS.default)
    steps = np.outer(10.0 ** np.arange(12), [1, 2, 5]).ravel()
    steps = steps[steps <= max_steps]
    with np.errstate(over="ignore", invalid="ignore"):
        curvature = spectrum.eigenvalues / problem.total_weight
        contraction = compute_contraction_factors(curvature, steps, rate)
        coefficients = spectrum.apply_filter(1 - contraction)
        distances = _compute_relative_distance(problem, spectrum, coefficients)
        sufficient_steps = steps[distances < CONVERGENCE_TOLERANCE]
    return int(sufficient_steps[0]) if len(sufficient_steps) else None


def _compute_relative_distance(problem: LeastSquaresProblem, spectrum: Spectrum, w: Array) -> Array:
    """Return the distance of `w`, or of each row of it, from least squares, relative to w = 0.

    Coefficients are weighted by their column norms, so the result does not depend on units.
    """
    optimum = spectrum.ols_coefficients
    norms = compute_column_norms(problem.z)
    initial_distance = np.linalg.norm(optimum * norms) or 1
    return np.linalg.norm((w - optimum) * norms, axis=-1) / initial_distance


def _truncate_to_two_digits(value: float) -> float:
    """Round `value` down to two significant digits."""
    value = value * (1 + 1e-9)  # so that rounding error does not turn 0.3 into 0.29
    exponent = math.floor(math.log10(value)) - 1
    digits = math.floor(value / 10.0**exponent)
    return float(f"{digits}e{exponent}")
