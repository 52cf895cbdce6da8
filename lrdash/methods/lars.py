"""Least-angle regression: reduce ‖y − Zw‖² from w = 0 along the equiangular direction.

The method is that of Efron, Hastie, Johnstone and Tibshirani (2004). The active columns of Z have
equal absolute correlation zⱼᵀ(y − Zw) with the residual. Their coefficients move towards their
least-squares solution, which preserves that equality, until an inactive column reaches the same
correlation and enters. With the lasso modification, a column leaves when its coefficient reaches
zero. The path is linear between these events, which are its knots.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr_delete
from scipy.linalg.lapack import dtrtrs

from lrdash.methods.base import LinearMethod, check_steps, make_steps_parameter
from lrdash.methods.linalg.qr import is_aliased
from lrdash.methods.path import CoefficientPath, LeastSquaresProblem
from lrdash.utils import progress
from lrdash.utils.arrays import EPSILON, Array, Mask, compute_column_norms

# A step length is a fraction of the distance to the least-squares solution on the active columns.
# Events that are closer than this are tied, and share one knot.
TIE_TOLERANCE = 1e-12


@dataclass(frozen=True)
class LARS(LinearMethod):
    """Least-angle regression: terms enter one at a time, by their correlation with the residual.

    steps: the number of steps. None lets cross-validation choose it.
    lasso: drop a term when its coefficient returns to zero, which gives the lasso path.
    """

    steps: int | None = None
    lasso: bool = False

    name = "lars"
    title = "LARS"
    summary = "Least-angle regression brings predictors in one at a time, in order of use."
    use_case = "You want the order in which predictors earn their place."
    is_regularized = True
    tuning_parameter = make_steps_parameter("Each step brings a term in, or lets one leave.")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_steps(self.steps)

    def solve_path(
        self, problem: LeastSquaresProblem, tuning_values: Array | None = None
    ) -> CoefficientPath:
        max_knots = None if tuning_values is None else int(tuning_values.max()) + 1
        knots = islice(_iter_knots(problem, is_lasso=self.lasso), max_knots)
        coefficients = np.array([knot.coefficients for knot in _track_knots(problem, knots)])
        steps = np.arange(float(len(coefficients))) if tuning_values is None else tuning_values
        # Steps beyond the end of the path repeat its last model.
        knot_indices = np.minimum(steps.astype(int), len(coefficients) - 1)
        return CoefficientPath(steps, coefficients[knot_indices], intercepts=0)


def compute_lasso_path(problem: LeastSquaresProblem, l1: Array) -> Array:
    """Minimise ‖y − Zw‖² / 2 + l1‖w‖₁ for each of `l1`, and return the (len(l1), p) coefficients.

    At the solution the active correlation equals l1, so it is interpolated between two knots.
    """
    knots = []
    for knot in _track_knots(problem, _iter_knots(problem, is_lasso=True)):
        knots.append(knot)
        if knot.active_correlation <= l1.min():
            break
    knot_l1 = np.array([knot.active_correlation for knot in knots])  # descending
    coefficients = np.array([knot.coefficients for knot in knots])

    before = np.maximum(np.searchsorted(-knot_l1, -l1) - 1, 0)
    after = np.minimum(before + 1, len(knots) - 1)
    interval = knot_l1[before] - knot_l1[after]
    distance = np.clip(knot_l1[before] - l1, 0, interval)
    fraction = (distance / np.where(interval > 0, interval, 1))[:, None]
    # At the first knot, rounding error must not make a coefficient nonzero.
    fraction[l1 >= knot_l1[0] * (1 - TIE_TOLERANCE)] = 0
    return (1 - fraction) * coefficients[before] + fraction * coefficients[after]


class _Knot(NamedTuple):
    active_correlation: float  # the absolute correlation that the active columns have in common
    coefficients: Array


class _ActiveSet:
    """The active columns, with a QR factorization that is updated as they enter and leave.

    is_candidate: (p,) mask of the columns that are neither active nor known to be aliased.
    """

    def __init__(self, problem: LeastSquaresProblem) -> None:
        max_rank = min(problem.z.shape)
        self.problem = problem
        self.columns: list[int] = []
        self.is_candidate = np.ones(problem.z.shape[1], dtype=bool)
        self.q = np.zeros((len(problem.y), max_rank), order="F")
        self.r = np.zeros((max_rank, max_rank), order="F")

    def add_column(self, column: int) -> bool:
        """Add `column` unless it is aliased with the active columns. Return whether it entered."""
        self.is_candidate[column] = False
        rank = len(self.columns)
        if rank == len(self.r):
            return False
        remainder, r_column = _project_out_basis(self.problem.z[:, column], self.q[:, :rank])
        column_norms = self.problem.column_norms[[*self.columns, column]]
        if is_aliased(self.r[:rank, :rank], r_column, column_norms):
            return False
        self.q[:, rank] = remainder / r_column[rank]
        self.r[: rank + 1, rank] = r_column
        self.columns.append(column)
        return True

    def add_first_entering_column(self, entry_steps: Array, max_step: float) -> float | None:
        """Add the column with the shortest entry step below `max_step`, and return that step.

        Aliased columns are skipped, and a tie goes to the first column. The result is None if no
        column enters. `entry_steps` (p,) is overwritten.
        """
        while True:
            step = entry_steps.min()
            if not step < max_step:
                return None
            column = int(np.argmax(entry_steps <= step + TIE_TOLERANCE * (1 - step)))
            if self.add_column(column):
                return step
            entry_steps[column] = 1.0

    def remove_column(self, index: int) -> int:
        """Remove and return `columns[index]`."""
        rank = len(self.columns)
        q, r = qr_delete(self.q[:, :rank], self.r[:rank, :rank], index, which="col")
        self.q[:, : rank - 1] = q[:, : rank - 1]
        self.r[: rank - 1, : rank - 1] = r[: rank - 1]
        column = self.columns.pop(index)
        # A column that was aliased may be independent of the remaining ones.
        self.is_candidate[:] = True
        self.is_candidate[self.columns] = False
        return column

    def solve_least_squares(self, residual: Array) -> tuple[Array, Array]:
        """Regress `residual` on the active columns. Return the coefficients and fitted values."""
        rank = len(self.columns)
        q = self.q[:, :rank]
        projection = residual @ q
        return dtrtrs(self.r[:, :rank], projection)[0], q @ projection


def _project_out_basis(vector: Array, q: Array) -> tuple[Array, Array]:
    """Return the part of `vector` that is orthogonal to `q` (m, rank), and its column of R.

    Two passes of Gram–Schmidt are as accurate as Householder reflections. One pass is enough if
    it cancels less than half of the squared norm (Kahan's criterion).
    """
    rank = q.shape[1]
    remainder = vector.copy()
    r_column = np.zeros(rank + 1)
    squared_norm = remainder @ remainder
    for _ in range(2):
        projection = remainder @ q
        remainder -= q @ projection
        r_column[:rank] += projection
        if 2 * (remainder @ remainder) > squared_norm:
            break
    r_column[rank] = np.sqrt(remainder @ remainder)
    return remainder, r_column


def _track_knots(problem: LeastSquaresProblem, knots: Iterator[_Knot]) -> Iterator[_Knot]:
    expected_count = min(problem.z.shape) + 1
    return progress.track_items(knots, expected_count)


def _iter_knots(problem: LeastSquaresProblem, *, is_lasso: bool) -> Iterator[_Knot]:
    """Yield the knots of the path, from w = 0 to a least-squares solution."""
    z = problem.z
    residual = problem.y.copy()
    w = np.zeros(z.shape[1])
    correlations = residual @ z
    active_correlation = float(np.abs(correlations).max())
    yield _Knot(active_correlation, w.copy())

    rounding_error = 20 * EPSILON * compute_column_norms(z) * np.linalg.norm(residual)
    active_set = _ActiveSet(problem)
    first = int(np.argmax(np.abs(correlations) >= active_correlation * (1 - TIE_TOLERANCE)))
    if abs(correlations[first]) <= rounding_error[first] or not active_set.add_column(first):
        return

    max_iterations = 20 * min(z.shape) + 20  # guards against cycling
    for _ in range(max_iterations):
        active = np.array(active_set.columns)
        direction, fitted_change = active_set.solve_least_squares(residual)
        correlation_decrease = fitted_change @ z

        # The step ends at the first event: a column leaves, a column enters, or the path ends.
        step = 1.0
        leaving_index = None
        if is_lasso:
            step, leaving_index = _find_zero_crossing(w[active], direction, correlations[active])
        entry_steps = _compute_entry_steps(
            active_correlation,
            correlations,
            correlations - correlation_decrease,
            rounding_error,
            active_set.is_candidate,
        )
        entry_step = active_set.add_first_entering_column(entry_steps, max_step=step)
        if entry_step is not None:
            step = entry_step
            leaving_index = None

        is_new_knot = step > TIE_TOLERANCE
        if is_new_knot:
            w[active] += step * direction
            residual -= step * fitted_change
            correlations -= step * correlation_decrease
            active_correlation *= 1 - step
        if leaving_index is not None:
            w[active_set.remove_column(leaving_index)] = 0
        if is_new_knot:
            yield _Knot(active_correlation, w.copy())
        if entry_step is None and leaving_index is None:
            return


def _compute_entry_steps(
    active_correlation: float,
    correlations: Array,
    final_correlations: Array,
    rounding_error: Array,
    is_candidate: Mask,
) -> Array:
    """Return the (p,) step length at which each column enters, or 1 if it does not.

    Over a full step the active correlation decreases linearly to zero, and the others move linearly
    to `final_correlations`. So a column can only enter with the sign of its final correlation.
    """
    margin = np.maximum(active_correlation - np.sign(final_correlations) * correlations, 0)
    final_magnitudes = np.abs(final_correlations)
    can_enter = is_candidate & (final_magnitudes > rounding_error)
    return np.where(can_enter, margin / np.maximum(margin + final_magnitudes, 1e-300), 1.0)


def _find_zero_crossing(
    w: Array, direction: Array, correlations: Array
) -> tuple[float, int | None]:
    """Return the step length at which the first coefficient reaches zero, and its index.

    The arrays cover the active columns. The result is (1, None) if none does within a full step.
    """
    shrinking_indices = np.flatnonzero(direction * correlations < 0)
    steps = np.abs(w[shrinking_indices] / direction[shrinking_indices])
    if len(steps) and steps.min() < 1:
        return steps.min(), int(shrinking_indices[steps.argmin()])
    return 1.0, None
