"""The elastic net: minimise ‖y − Zw‖² / 2n + λ (r‖w‖₁ + (1 − r)‖w‖² / 2s) (Zou and Hastie, 2005).

Here r is `l1_ratio` and s is the SD of the target. Dividing by s makes the balance of the two
penalties independent of the target's units.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lrdash.methods.base import PENALTY, LinearMethod, Parameter
from lrdash.methods.lars import compute_lasso_path
from lrdash.methods.linalg import qr
from lrdash.methods.linalg.active_set import MAX_UNSCREENED_COLUMNS, ActiveSetSolver
from lrdash.methods.path import CoefficientPath, LeastSquaresProblem, make_penalty_grid
from lrdash.methods.ridge import Ridge
from lrdash.utils import progress
from lrdash.utils.arrays import Array, Indices

L1_RATIO = Parameter(
    name="l1_ratio",
    label="L1 share r",
    symbol="r",
    help="1 is the lasso and 0 is ridge.",
    high=1,
    is_scale_dependent=False,
)
# With these, scikit-learn's coordinate descent reproduces the exact solution.
SKLEARN_TOLERANCES = {"tol": 1e-10, "max_iter": 100_000}
MIN_GRID_L1_RATIO = 1e-3  # keeps the largest penalty of the grid finite as r approaches 0
MIN_WARM_START_RATIO = 1e-12  # of the L1 penalty at which the first term enters


@dataclass(frozen=True)
class ElasticNet(LinearMethod):
    """The elastic net: minimise RSS / 2n plus a mix of L1 and L2 penalties on the scaled terms.

    penalty: λ, the strength of the combined penalty. None lets cross-validation choose it.
    l1_ratio: r, the fraction of it that is L1, from 0 (ridge) to 1 (the lasso).
    """

    penalty: float | None = None
    l1_ratio: float = 0.5

    name = "elastic_net"
    title = "Elastic net"
    summary = "The lasso's selection with ridge's stability on correlated predictors."
    use_case = "You want a shortlist that keeps correlated predictors together."
    default_sample = "wide"
    is_regularized = True
    tuning_parameter = PENALTY
    other_parameters = (L1_RATIO,)

    @property
    def selects_terms(self) -> bool:
        return self.l1_ratio > 0

    def to_sklearn_call(
        self, tuning_value: float, problem: LeastSquaresProblem
    ) -> tuple[str, dict[str, Any]]:
        l1 = tuning_value * self.l1_ratio
        l2 = (tuning_value - l1) / problem.y_sd
        alpha = l1 + l2
        l1_ratio = l1 / alpha if alpha else 1.0
        return "ElasticNet", {"alpha": alpha, "l1_ratio": l1_ratio, **SKLEARN_TOLERANCES}

    def solve_path(
        self, problem: LeastSquaresProblem, tuning_values: Array | None = None
    ) -> CoefficientPath:
        penalties = self._make_grid(problem) if tuning_values is None else tuning_values
        # The solvers minimise n times the objective: ‖y − Zw‖² / 2 + l1‖w‖₁ + l2‖w‖² / 2.
        l1 = problem.total_weight * penalties * self.l1_ratio
        l2 = problem.total_weight * penalties * (1 - self.l1_ratio) / (problem.y_sd or 1)
        term_count = problem.z.shape[1]
        if self.l1_ratio == 0:
            coefficients = Ridge().solve_path(problem, l2).coefficients
        elif self.l1_ratio == 1 and term_count <= MAX_UNSCREENED_COLUMNS:
            # With few terms the lasso path has few knots, so LARS is faster.
            coefficients = compute_lasso_path(problem, l1)
        else:
            coefficients = _solve_with_warm_starts(problem, penalties, l1, l2)
        return CoefficientPath(penalties, coefficients, intercepts=0)

    def _make_grid(self, problem: LeastSquaresProblem) -> Array:
        """Return descending penalties, starting from the one at which the first term enters."""
        row_count, term_count = problem.z.shape
        l1_ratio = max(self.l1_ratio, MIN_GRID_L1_RATIO)
        max_penalty = (_compute_entry_penalty(problem) or problem.y_sd or 1) / l1_ratio

        min_penalty_ratio = 1e-4 if row_count > term_count else 1e-3
        # A small r raises the start of the grid, so the grid must be longer to reach its usual end.
        min_penalty_ratio *= min(l1_ratio * 10, 1)
        # Without scaling, a term with a small norm enters at a proportionally smaller penalty.
        norms = np.linalg.norm(problem.z, axis=0)
        min_norm = norms.min(where=norms > 0, initial=np.inf)
        min_penalty_ratio *= np.clip(10 * min_norm / (norms.max() or 1), 1e-12, 1)
        return make_penalty_grid(max_penalty, max_penalty * min_penalty_ratio, self.penalty)


def _compute_entry_penalty(problem: LeastSquaresProblem) -> float:
    """Return the smallest λr at which every coefficient is zero."""
    return np.abs(problem.y @ problem.z).max() / problem.total_weight


def _solve_with_warm_starts(
    problem: LeastSquaresProblem, penalties: Array, l1: Array, l2: Array
) -> Array:
    """Return the (penalties, p) coefficients from the active-set solver."""
    coefficients = np.zeros((len(penalties), problem.z.shape[1]))
    is_unpenalised = penalties == 0
    if is_unpenalised.any():
        coefficients[is_unpenalised] = qr.solve_least_squares(problem)[0]

    entry_l1 = _compute_entry_penalty(problem) * problem.total_weight
    schedule = list(_iter_warm_starts(l1, np.flatnonzero(penalties), entry_l1))
    indices = [index for index, _ in schedule]
    multipliers = [multiplier for _, multiplier in schedule]
    solver = ActiveSetSolver(problem.z, problem.y)
    solutions = solver.solve_path(l1[indices] * multipliers, l2[indices] * multipliers)
    # The last solution for an index has the multiplier 1, and overwrites the intermediate ones.
    for index, w in zip(indices, progress.track_items(solutions, len(schedule)), strict=True):
        coefficients[index] = w
    return coefficients


def _iter_warm_starts(l1: Array, indices: Indices, entry_l1: float) -> Iterator[tuple[int, float]]:
    """Yield (index, multiplier of its penalty) so that the penalty at most halves at each solve.

    The solver is fast only from a nearby solution, so intermediate penalties are inserted before
    each of `l1[indices]`. The sequence starts from `entry_l1`, above which the solution is zero.
    """
    min_l1 = MIN_WARM_START_RATIO * entry_l1
    previous_l1 = entry_l1
    for index in indices.tolist():
        intermediate_l1 = previous_l1 / 2
        while intermediate_l1 > max(l1[index], min_l1):
            yield index, intermediate_l1 / l1[index]
            intermediate_l1 /= 2
        yield index, 1
        previous_l1 = min(l1[index], entry_l1)
