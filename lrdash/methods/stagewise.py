"""Forward stagewise regression: reduce ‖y − Zw‖² from w = 0 by greedy steps of ±ε.

See Hastie, Taylor, Tibshirani and Walther (2007). Each step changes the one coefficient that lowers
the RSS most. With the residual r, changing coefficient j by ±ε lowers it by ±2ε zⱼᵀr − ε² zⱼᵀzⱼ.
Only those 2p gains are updated, so the cost of a step does not depend on the number of rows.

A move is encoded as an integer: 2j decreases coefficient j, and 2j + 1 increases it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lrdash.methods.base import LinearMethod, Parameter, check_steps, make_steps_parameter
from lrdash.methods.path import CoefficientPath, LeastSquaresProblem, make_step_grid
from lrdash.utils import progress
from lrdash.utils.arrays import Array, Indices, compute_column_norms
from lrdash.utils.formatting import format_number

DEFAULT_RELATIVE_STEP_SIZE = 0.002  # in SDs of the target, for a predictor whose SD is 1
DEFAULT_MAX_STEPS = 10_000
STEPS_PER_PROGRESS_UPDATE = 1_000
STEP_SIZE = Parameter(
    name="step_size",
    label="Step size ε",
    symbol="ε",
    help="How far one coefficient moves in a step, on the scaled predictors.",
    low=1e-100,
    high=1e100,
)


@dataclass(frozen=True)
class Stagewise(LinearMethod):
    """Forward stagewise: many small steps, each in the one coefficient that lowers the RSS most.

    step_size: ε, the change in a scaled coefficient per step. None is 0.002 of the target's SD.
    steps: the number of steps. None lets cross-validation choose it.
    """

    step_size: float | None = None
    steps: int | None = None

    name = "stagewise"
    title = "Stagewise"
    summary = "Forward stagewise builds a fit from many tiny steps, and stops before it overfits."
    use_case = "To see the idea behind boosting, and its link to the lasso."
    default_sample = "abalone"
    is_regularized = True
    tuning_parameter = make_steps_parameter(
        "Stopping early shrinks the coefficients, as a penalty does."
    )
    other_parameters = (STEP_SIZE,)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_steps(self.steps)

    def resolve_defaults(self, problem: LeastSquaresProblem) -> Self:
        return replace(self, step_size=self.step_size or compute_default_step_size(problem))

    def solve_path(
        self, problem: LeastSquaresProblem, tuning_values: Array | None = None
    ) -> CoefficientPath:
        step_size = self.step_size or compute_default_step_size(problem)
        row_count, term_count = problem.z.shape
        steps = tuning_values
        if steps is None and self.steps is not None:
            steps = make_step_grid(self.steps, term_count)
        max_steps = DEFAULT_MAX_STEPS if steps is None else int(steps.max())
        moves = _select_moves(problem, step_size, max_steps)
        if steps is None:
            steps = make_step_grid(len(moves), term_count)

        notes = []
        if self.steps is None and len(moves) == DEFAULT_MAX_STEPS and row_count > term_count:
            notes.append(
                f"After {DEFAULT_MAX_STEPS:,} steps of {format_number(step_size)} the fit is still "
                "improving. A larger step size goes further."
            )
        coefficients = step_size * _count_net_moves(moves, steps, term_count)
        return CoefficientPath(steps, coefficients, intercepts=0, notes=tuple(notes))


def compute_default_step_size(problem: LeastSquaresProblem) -> float:
    """Return a step size in proportion to the norm of y over the median norm of the columns."""
    median_norm = np.median(compute_column_norms(problem.z))
    step_size = float(DEFAULT_RELATIVE_STEP_SIZE * np.linalg.norm(problem.y) / median_norm)
    return step_size or DEFAULT_RELATIVE_STEP_SIZE


def _select_moves(problem: LeastSquaresProblem, step_size: float, max_steps: int) -> Indices:
    """Return the greedy moves, up to the first that reverses the previous one.

    A tie goes to the move with the lowest code.
    """
    z = problem.z
    signs = np.array([-1.0, 1.0])
    # The decrease in the RSS for each move, divided by 2ε.
    quadratic_terms = step_size / 2 * compute_column_norms(z)[:, None] ** 2
    gains = (np.outer(problem.y @ z, signs) - quadratic_terms).ravel()
    gain_updates: dict[int, Array] = {}  # by move, computed on first use
    moves: list[int] = []
    reverse_move = -1  # of the previous move
    for start in progress.track_items(range(0, max_steps, STEPS_PER_PROGRESS_UPDATE)):
        for _ in range(min(STEPS_PER_PROGRESS_UPDATE, max_steps - start)):
            move = int(gains.argmax())
            moves.append(move)
            if move == reverse_move:
                return np.array(moves, dtype=np.intp)
            if move not in gain_updates:
                correlation_decrease = step_size * signs[move % 2] * (z[:, move // 2] @ z)
                gain_updates[move] = np.outer(correlation_decrease, signs).ravel()
            gains -= gain_updates[move]
            reverse_move = move ^ 1
    return np.array(moves, dtype=np.intp)


def _count_net_moves(moves: Indices, steps: Array, term_count: int) -> Array:
    """Return the (steps, terms) count of increases minus decreases after each of `steps`."""
    # Once a move reverses the previous one, the two alternate indefinitely.
    alternating_moves = np.resize(moves[-2:], int(steps.max()) - len(moves))
    moves = np.concatenate([moves, alternating_moves])
    # Each move is counted at the first stored step that includes it.
    step_indices = np.searchsorted(steps, np.arange(1, len(moves) + 1))
    term_indices = moves // 2
    signs = moves % 2 * 2 - 1
    counts = np.zeros((len(steps), term_count))
    np.add.at(counts, (step_indices, term_indices), signs)
    return counts.cumsum(axis=0)
