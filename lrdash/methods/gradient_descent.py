"""Gradient descent: minimise J = ‖y − Zw‖² / 2n from w = 0 by the update w ← w − η ∇J.

The gradient is taken over all rows (Cauchy, 1847) or a mini-batch (Robbins and Monro, 1951).

`curvature` holds the eigenvalues h of the Hessian ZᵀZ / n, in descending order. Along each
eigenvector, a full-batch step multiplies the distance from the least-squares solution by 1 − ηh.
So the full-batch path has a closed form, and it is stable while η < 2 / max h.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dtrtrs

from lrdash.methods.base import LinearMethod, Parameter, check_steps, make_steps_parameter
from lrdash.methods.descent_convergence import (
    STABILITY_MARGIN,
    LearningRates,
    compute_contraction_factors,
    diagnose_convergence,
)
from lrdash.methods.linalg.spectrum import compute_spectrum
from lrdash.methods.path import CoefficientPath, LeastSquaresProblem, make_step_grid
from lrdash.utils import checks, limits
from lrdash.utils.arrays import Array, Indices, Mask, iter_blocks
from lrdash.utils.errors import ParameterError

# With `steps=None`, the descent stops at this fraction of the initial distance to least squares.
FULL_BATCH_TOLERANCE = 1e-10
MINI_BATCH_TOLERANCE = 1e-3
MIN_DEFAULT_STEPS = 10
UNSTABLE_DEFAULT_STEPS = 1_000  # enough to show the divergence
# With `steps=None`, mini-batch descent stops at the later of these two budgets.
MINI_BATCH_ROW_BUDGET = 200_000
MINI_BATCH_STEP_BUDGET = 5_000

# Bounds on the RSS relative to its value at step 0.
MAX_RELATIVE_RSS = 1e60  # above it, later computations could overflow
MAX_DIVERGED_RELATIVE_RSS = 1e12  # a divergent path is truncated here
MAX_FINAL_RELATIVE_RSS = 10  # a descent that ends above it has diverged
MAX_EARLY_RELATIVE_RSS = 1_010  # the same, if it ends within `EARLY_STEPS`
EARLY_STEPS = 100

MAX_ROWS_PER_SOLVE = 64  # consecutive small batches are combined into one triangular solve

RATE = Parameter(name="rate", label="Rate η", symbol="η", low=1 / checks.MAX_MAGNITUDE)
FLOOR = Parameter(name="floor", label="Lowest rate a", symbol="a")
BATCH_SIZE = Parameter(
    name="batch_size",
    label="Rows in a batch",
    symbol="batch",
    low=1,
    is_integer=True,
    is_scale_dependent=False,
)
SEED = Parameter(
    name="seed", label="Seed for batches", symbol="seed", is_integer=True, is_scale_dependent=False
)


class _Schedule(NamedTuple):
    """Step number t = 1, 2, ... has the learning rate `decaying_rate / t + floor`."""

    decaying_rate: float  # 0 for a constant rate
    floor: float
    max_stable_rate: float

    def compute_step_rates(self, step_numbers: np.ndarray) -> Array:
        return self.decaying_rate / step_numbers + self.floor


@dataclass(frozen=True)
class GradientDescent(LinearMethod):
    """Gradient descent: minimise RSS / 2n on the scaled terms, starting from zero.

    rate: η, the learning rate. None chooses a stable rate from the data.
    steps: the number of steps. None takes as many as convergence needs.
    decay: use the decaying rate `rate / (t + 1) + floor` at step t.
    floor: the limit of a decaying rate. None chooses it from the data.
    batch_size: the number of rows per step: 1 is stochastic descent, and None is all rows.
    seed: the seed for shuffling the rows into batches.
    """

    rate: float | None = None
    steps: int | None = None
    decay: bool = False
    floor: float | None = None
    batch_size: int | None = None
    seed: int = 0

    name = "gradient_descent"
    title = "Gradient descent"
    summary = "Reaches least squares by walking downhill, as large models are trained."
    use_case = "To see how learning by small steps works, and how it fails."
    tuning_parameter = make_steps_parameter("By default, as many as it takes to converge.")
    other_parameters = (RATE, FLOOR, BATCH_SIZE, SEED)
    is_cross_validated = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_steps(self.steps, self._step_limit)
        if self.batch_size is not None:
            _check_sampled_row_count(self.batch_size, self.steps)

    @property
    def _step_limit(self) -> limits.Limit:
        return limits.STEPS if self.decay or self.batch_size else limits.BATCH_STEPS

    def _get_batch_size(self, problem: LeastSquaresProblem) -> int:
        return self.batch_size or problem.rows.row_count

    def _is_mini_batch(self, problem: LeastSquaresProblem) -> bool:
        return self._get_batch_size(problem) < problem.rows.row_count

    def compute_rates(self, problem: LeastSquaresProblem) -> LearningRates:
        """Return the learning rates for `problem`, with defaults for those that are None."""
        curvature = compute_spectrum(problem).eigenvalues / problem.total_weight
        return self._choose_rates(problem, curvature)

    def _choose_rates(self, problem: LeastSquaresProblem, curvature: Array) -> LearningRates:
        batch_size = self._get_batch_size(problem)
        max_stable_rate = 2 / _compute_batch_smoothness(problem, curvature, batch_size)
        constant_rate = max_stable_rate / 2
        if self._is_mini_batch(problem):
            # Gradient noise leaves a relative excess loss of about η Σh / (2 batch_size).
            # Cap that at 0.5%.
            constant_rate = min(constant_rate, 0.01 * batch_size / curvature.sum())
        if not self.decay:
            rate = self.rate or constant_rate
            return LearningRates(rate, rate, max_stable_rate)
        floor = constant_rate / 2 if self.floor is None else self.floor
        return LearningRates(self.rate or max_stable_rate / 2, floor, max_stable_rate)

    def resolve_defaults(self, problem: LeastSquaresProblem) -> Self:
        rates = self.compute_rates(problem)
        return replace(self, rate=rates.rate, floor=rates.floor)

    def solve_path(
        self, problem: LeastSquaresProblem, tuning_values: Array | None = None
    ) -> CoefficientPath:
        spectrum = compute_spectrum(problem)
        curvature = spectrum.eigenvalues / problem.total_weight
        schedule = self._make_schedule(problem, curvature)
        steps = tuning_values
        if steps is None:
            step_count = self._choose_step_count(problem, curvature, schedule)
            steps = make_step_grid(step_count, problem.z.shape[1])

        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            if self._is_mini_batch(problem):
                batch_size = self._get_batch_size(problem)
                coefficients = _run_mini_batches(problem, steps, schedule, batch_size, self.seed)
            else:
                contraction = _compute_scheduled_contraction(curvature, steps, schedule)
                coefficients = spectrum.apply_filter(1 - contraction)
            relative_rss = problem.compute_rss(coefficients) / (problem.y @ problem.y or 1)

        has_diverged = _has_diverged(schedule, curvature, steps[-1], relative_rss[-1])
        is_usable = _mask_usable_steps(relative_rss, has_diverged=has_diverged)
        if tuning_values is None:
            steps = steps[is_usable]
            coefficients = coefficients[is_usable]
        elif not is_usable.all():  # the caller expects a model for every requested step
            coefficients = _fill_forward(coefficients, is_usable)
        return CoefficientPath(steps, coefficients, intercepts=0, has_diverged=has_diverged)

    def _make_schedule(self, problem: LeastSquaresProblem, curvature: Array) -> _Schedule:
        rates = self._choose_rates(problem, curvature)
        decaying_rate = rates.rate if self.decay else 0.0
        return _Schedule(decaying_rate, rates.floor, rates.max_stable_rate)

    def _choose_step_count(
        self, problem: LeastSquaresProblem, curvature: Array, schedule: _Schedule
    ) -> int:
        """Return `steps`, or if it is None the number that convergence needs, within the limits."""
        if self.steps is not None:
            return self.steps
        if self._is_mini_batch(problem):
            batch_size = self._get_batch_size(problem)
            budget = max(MINI_BATCH_ROW_BUDGET // batch_size, MINI_BATCH_STEP_BUDGET)
            max_steps = min(budget, self._step_limit.value, limits.CELLS.value // batch_size)
            tolerance = MINI_BATCH_TOLERANCE
        else:
            max_steps = min(self._step_limit.default, self._step_limit.value)
            tolerance = FULL_BATCH_TOLERANCE

        decaying_rate, floor, max_stable_rate = schedule
        step_count = _count_steps_to_converge(floor, curvature, tolerance, max_steps)
        if floor < max_stable_rate < decaying_rate + floor:
            # The rate is unstable at first. Allow ten times the length of that phase to recover.
            recovery_steps = math.ceil(10 * decaying_rate / (max_stable_rate - floor))
            step_count = min(step_count + recovery_steps, max_steps)
        return step_count

    def describe_model(
        self, problem: LeastSquaresProblem, path: CoefficientPath, index: int
    ) -> list[str]:
        return diagnose_convergence(
            problem,
            path,
            index,
            self.compute_rates(problem),
            has_decay=self.decay,
            is_mini_batch=self._is_mini_batch(problem),
        )


def _check_sampled_row_count(batch_size: int, steps: int | None) -> None:
    """Raise `ParameterError` if `batch_size` × `steps` exceeds the limit on cells."""
    limit = limits.CELLS
    if not steps:
        limit.check_parameter("batch_size", batch_size, "Use smaller batches.")
    elif batch_size * steps > limit.value:
        problem = (
            f"× {steps:,} steps is {batch_size * steps:,} rows, which exceeds the limit of "
            f"{limit.value:,} (LRDASH_MAX_{limit.name}). Use smaller batches or fewer steps."
        )
        raise ParameterError("batch_size", batch_size, problem)


def _compute_batch_smoothness(
    problem: LeastSquaresProblem, curvature: Array, batch_size: int
) -> float:
    """Return the expected smoothness constant of the loss of one batch (Gower et al., 2019).

    It ranges from the largest ‖zᵢ‖² for a batch of one row to the largest curvature for all rows.
    """
    row_count = problem.rows.row_count
    if batch_size >= row_count:
        return float(curvature[0])
    fraction = (row_count - batch_size) / (batch_size * (row_count - 1))
    return float(fraction * problem.rows.max_squared_norm + (1 - fraction) * curvature[0])


def _count_steps_to_converge(
    rate: float, curvature: Array, tolerance: float, max_steps: int
) -> int:
    """Return the number of steps that contracts every eigenvector's error to `tolerance`."""
    slowest_contraction = np.abs(1 - rate * curvature).max()
    if slowest_contraction >= 1 - 1e-15:
        is_unstable = rate * curvature[0] >= 2 * STABILITY_MARGIN
        return min(max_steps, UNSTABLE_DEFAULT_STEPS) if is_unstable else max_steps
    step_count = np.ceil(np.log(tolerance) / np.log(max(slowest_contraction, 1e-300)))
    return int(min(max(step_count, MIN_DEFAULT_STEPS), max_steps))


def _has_diverged(
    schedule: _Schedule, curvature: Array, step_count: float, final_relative_rss: float
) -> bool:
    if step_count == 0:
        return False
    if schedule.floor >= STABILITY_MARGIN * 2 / curvature[0]:
        return True
    if schedule.decaying_rate and schedule.floor < schedule.max_stable_rate:
        # A decaying rate recovers from any overshoot that does not overflow.
        threshold = MAX_RELATIVE_RSS
    elif step_count < EARLY_STEPS:
        threshold = MAX_EARLY_RELATIVE_RSS
    else:
        threshold = MAX_FINAL_RELATIVE_RSS
    return math.isnan(final_relative_rss) or bool(final_relative_rss >= threshold)


def _mask_usable_steps(relative_rss: Array, *, has_diverged: bool) -> Mask:
    """Return which steps have coefficients that are small enough to compute with."""
    if has_diverged:
        return np.logical_and.accumulate(relative_rss < MAX_DIVERGED_RELATIVE_RSS)
    return relative_rss < MAX_RELATIVE_RSS


def _fill_forward(coefficients: Array, is_usable: Mask) -> Array:
    """Replace each unusable row of `coefficients` by the last usable one, or else by zeros."""
    usable_indices = np.where(is_usable, np.arange(len(is_usable)), -1)
    last_usable = np.maximum.accumulate(usable_indices)
    return np.where(last_usable[:, None] < 0, 0, coefficients[last_usable])


def _locate_block_steps(steps: Array, block: slice) -> tuple[Mask, Indices]:
    """Return which of `steps` are in (`block.start`, `block.stop`], and their offsets in it."""
    is_in_block = (steps > block.start) & (steps <= block.stop)
    return is_in_block, steps[is_in_block].astype(int) - block.start - 1


def _compute_scheduled_contraction(curvature: Array, steps: Array, schedule: _Schedule) -> Array:
    """Return the (steps, rank) fraction of the error that full-batch descent leaves."""
    if not schedule.decaying_rate:
        return compute_contraction_factors(curvature, steps, schedule.floor)
    contraction = np.ones((len(steps), len(curvature)))
    running_product = np.ones(len(curvature))
    for block in iter_blocks(int(steps[-1]), len(curvature)):
        rates = schedule.compute_step_rates(np.arange(block.start + 1, block.stop + 1))
        products = running_product * np.cumprod(1 - np.outer(rates, curvature), axis=0)
        is_in_block, offsets = _locate_block_steps(steps, block)
        contraction[is_in_block] = products[offsets]
        running_product = products[-1]
    return contraction


def _run_mini_batches(
    problem: LeastSquaresProblem, steps: Array, schedule: _Schedule, batch_size: int, seed: int
) -> Array:
    """Return the (steps, p) coefficients of mini-batch descent, with a shuffle for each epoch."""
    term_count = problem.z.shape[1]
    rng = np.random.default_rng(seed)
    coefficients = np.zeros((len(steps), term_count))
    w = np.zeros(term_count)
    row_queue = np.zeros(0, dtype=np.intp)
    for block in iter_blocks(int(steps[-1]), batch_size * term_count, min_rows=1):
        row_count = (block.stop - block.start) * batch_size
        while len(row_queue) < row_count:
            row_queue = np.concatenate([row_queue, rng.permutation(problem.rows.row_count)])
        z, y = problem.rows.take_weighted_rows(row_queue[:row_count])
        row_queue = row_queue[row_count:]

        step_rates = schedule.compute_step_rates(np.arange(block.start + 1, block.stop + 1))
        row_rates = np.repeat(step_rates, batch_size) / batch_size
        unit_updates = z * row_rates[:, None]
        initial_w = w.copy()
        residuals = _apply_batches(w, z, y, unit_updates, batch_size)

        # With every residual known, the path within the block is a cumulative sum.
        row_updates = unit_updates * residuals[:, None]
        step_updates = row_updates.reshape(-1, batch_size, term_count).sum(axis=1)
        is_in_block, offsets = _locate_block_steps(steps, block)
        coefficients[is_in_block] = initial_w + step_updates.cumsum(axis=0)[offsets]
    return coefficients


def _apply_batches(w: Array, z: Array, y: Array, unit_updates: Array, batch_size: int) -> Array:
    """Update `w` in place by consecutive batches, and return each row's residual at its step.

    A row's residual depends linearly on the residuals of earlier batches. So several small batches
    are one triangular solve, which is faster than a loop over them.

    unit_updates: (rows, p) change in `w` per unit of each row's residual.
    """
    batches_per_solve = max(MAX_ROWS_PER_SOLVE // batch_size, 1)
    rows_per_solve = batches_per_solve * batch_size
    is_earlier_batch = None
    if batches_per_solve > 1:
        batch_indices = np.arange(rows_per_solve) // batch_size
        is_earlier_batch = batch_indices[:, None] > batch_indices

    all_residuals = np.empty(len(y))
    for start in range(0, len(y), rows_per_solve):
        rows = slice(start, start + rows_per_solve)
        residuals = y[rows] - z[rows] @ w
        if is_earlier_batch is not None:
            size = len(residuals)
            coupling = z[rows] @ unit_updates[rows].T * is_earlier_batch[:size, :size]
            residuals = dtrtrs(coupling.T, residuals, trans=1, unitdiag=1)[0]
        all_residuals[rows] = residuals
        w += residuals @ unit_updates[rows]
    return all_residuals
