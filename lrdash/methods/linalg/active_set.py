"""Minimise ‖y − Zw‖² / 2 + l1‖w‖₁ + l2‖w‖² / 2 exactly, by a warm-started active-set method.

The method follows Osborne, Presnell and Turlach (2000). With the signs of the active (nonzero)
coefficients fixed, the objective is a quadratic that one Cholesky solve minimises. Step towards
that minimum, and drop any coefficient that reaches zero first. Then add the columns that violate
the optimality (KKT) condition |zⱼᵀ(y − Zw)| ≤ l1, whose left side is called the correlation. Every
step lowers the objective, so the iteration terminates at the optimum.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg.lapack import dposv

from lrdash.methods.linalg.cholesky import IncrementalCholesky
from lrdash.utils.arrays import EPSILON, Array, Indices, Mask, compute_column_norms
from lrdash.utils.errors import DataError

# The relative increase of the diagonal of ZᵀZ. If the active columns are linearly dependent, it
# gives a long step along their null space, which ends when one coefficient reaches zero.
DAMPING = 1e-13
KKT_TOLERANCE = 1e-11  # relative to l1
MAX_ACTIVE_TO_REFACTORIZE = 80  # with more active columns, updating the factor is faster

# Up to this many columns, all of them are in the working set.
MAX_UNSCREENED_COLUMNS = 200
MAX_UNSCREENED_TALL_COLUMNS = 800  # the same, if Z has at least as many rows as columns
SCREENING_THRESHOLD = 0.95  # a column whose correlation exceeds this × l1 is likely to enter
# One screening admits the candidates with the largest correlations. It also admits local maxima
# and neighbours of active columns, up to the second count in all.
TOP_CANDIDATE_COUNT = 40
MAX_CANDIDATE_COUNT = 90
DUPLICATE_TOLERANCE = 1e-5  # on the ratio of two correlations computed in single precision
FLOAT32_EPSILON = 2.0**-23
MAX_PENALTIES_PER_CHECK = 8  # solved between two checks of the KKT conditions on all columns


class ActiveSetSolver:
    """The solver for `z` (m, p) and `y` (m,), which warm-starts each penalty from the previous one.

    With many columns it iterates only on a working set of those that are likely to enter, and then
    checks the KKT conditions on all of them. For a working set of k columns:

    working_set: (k,) indices of its columns in `z`. Other indices are relative to this array.
    zt, gram, zty: Zᵀ (k, m), ZᵀZ (k, k) and Zᵀy (k,).
    w: (k,) current coefficients.
    rounding_error: (k,) bound on the rounding error of each correlation.
    """

    def __init__(self, z: Array, y: Array) -> None:
        row_count, column_count = z.shape
        self.z = z
        self.y = y
        self.column_norms = compute_column_norms(z)
        self.cholesky = IncrementalCholesky(column_count)

        self.working_set = np.zeros(0, dtype=np.intp)
        self.zt = np.zeros((0, row_count))
        self.gram = np.zeros((0, 0))
        self.zty = np.zeros(0)
        self.w = np.zeros(0)
        self.rounding_error = np.zeros(0)

        max_unscreened = max(MAX_UNSCREENED_COLUMNS, min(row_count, MAX_UNSCREENED_TALL_COLUMNS))
        self.uses_screening = column_count > max_unscreened
        if self.uses_screening:
            # Single precision halves the cost of a full check. The bounds include its error.
            self.unit_columns = np.empty(z.shape, np.float32)
            np.divide(z, self.column_norms, out=self.unit_columns, casting="unsafe")
            self.correlation_bounds = self._compute_correlation_bounds(self.w[None])[0]
        else:
            self._update_working_set(np.zeros(0, dtype=np.intp), np.arange(column_count))

    def solve_path(self, l1: Array, l2: Array) -> Iterator[Array]:
        """Yield the (p,) coefficients for each pair of penalties, which decrease in small steps."""
        if self.uses_screening:
            return self._solve_with_screening(l1, l2)
        return self._solve_on_working_set(l1, l2)

    def _solve_on_working_set(self, l1: Array, l2: Array) -> Iterator[Array]:
        return map(self._minimize_objective, l1.tolist(), l2.tolist())

    def _solve_with_screening(self, l1: Array, l2: Array) -> Iterator[Array]:
        """Solve batches of penalties on a working set, and retry from the first KKT violation."""
        solved_count = 0
        batch_size = 1
        is_retry = False
        while solved_count < len(l1):
            batch = slice(solved_count, solved_count + batch_size)
            self._screen_columns(l1[batch].min(), can_drop=not is_retry)
            solutions = np.array(list(self._solve_on_working_set(l1[batch], l2[batch])))
            bounds = self._compute_correlation_bounds(solutions)
            optimal_count = self._count_optimal_solutions(bounds, l1[batch])

            coefficients = np.zeros((optimal_count, len(self.column_norms)))
            coefficients[:, self.working_set] = solutions[:optimal_count]
            yield from coefficients
            solved_count += optimal_count

            is_retry = optimal_count < len(solutions)
            if is_retry:
                warm_start_index = optimal_count
                batch_size = max(optimal_count, 1)
            else:
                warm_start_index = len(solutions) - 1
                batch_size = min(batch_size + 1, MAX_PENALTIES_PER_CHECK)
            self.w = solutions[warm_start_index]
            self.correlation_bounds = bounds[warm_start_index]

    def _compute_correlation_bounds(self, solutions: Array) -> Array:
        """Return (solutions, p) upper bounds on the absolute correlations of all columns."""
        residuals = self.y - solutions @ self.zt
        residual_norms = np.maximum(compute_column_norms(residuals.T), 1e-300)[:, None]
        unit_residuals = (residuals / residual_norms).astype(np.float32)
        cosines = np.abs(unit_residuals @ self.unit_columns)
        cosines += (len(self.y) + 2) * FLOAT32_EPSILON
        return cosines * (residual_norms * self.column_norms)

    def _count_optimal_solutions(self, correlation_bounds: Array, l1: Array) -> int:
        """Count the solutions before the first that a column outside the working set may enter."""
        is_violation = correlation_bounds > l1[:, None]
        is_violation[:, self.working_set] = False
        failed_indices = np.flatnonzero(is_violation.any(axis=1))
        return int(failed_indices[0]) if len(failed_indices) else len(l1)

    def _screen_columns(self, min_l1: float, *, can_drop: bool) -> None:
        """Choose the working set for the penalties down to `min_l1` (Tibshirani et al., 2012).

        can_drop: whether inactive columns may leave the working set. A retry only adds columns.
        """
        is_active = self.w != 0
        is_candidate = self.correlation_bounds > SCREENING_THRESHOLD * min_l1
        always_retained = self.working_set[is_active] if can_drop else self.working_set
        is_candidate[always_retained] = False
        is_candidate = self._limit_candidates(is_candidate)

        retained_indices = np.flatnonzero(is_candidate[self.working_set] | is_active)
        # Dropping only a few columns would not repay the copy of the Gram matrix.
        if not can_drop or len(retained_indices) > 0.8 * len(self.working_set):
            retained_indices = np.arange(len(self.working_set))
        is_candidate[self.working_set] = False
        self._update_working_set(retained_indices, np.flatnonzero(is_candidate))

    def _limit_candidates(self, is_candidate: Mask) -> Mask:
        """Reduce the (p,) mask of candidates to those that are most likely to enter.

        If neighbouring columns are highly correlated, as the wavelengths of a spectrum are,
        hundreds pass the screening threshold and only a few enter.
        """
        if np.count_nonzero(is_candidate) <= TOP_CANDIDATE_COUNT:
            return is_candidate
        bounds = self.correlation_bounds
        is_active = np.zeros(len(bounds), dtype=bool)
        is_active[self.working_set] = self.w != 0
        threshold = np.partition(bounds[is_candidate], -TOP_CANDIDATE_COUNT)[-TOP_CANDIDATE_COUNT]
        is_preferred = bounds >= threshold
        is_local_maximum = bounds[1:-1] >= np.maximum(bounds[:-2], bounds[2:])
        has_active_neighbour = is_active[:-2] | is_active[2:]
        is_preferred[1:-1] |= is_local_maximum | has_active_neighbour
        admitted_bounds = np.sort(bounds[is_candidate & is_preferred])[-MAX_CANDIDATE_COUNT:]

        # Admit by value, so that all duplicates of a column are admitted and the first one enters.
        candidates = np.flatnonzero(is_candidate)
        start = np.searchsorted(admitted_bounds, bounds[candidates] * (1 - DUPLICATE_TOLERANCE))
        stop = np.searchsorted(admitted_bounds, bounds[candidates] * (1 + DUPLICATE_TOLERANCE))
        is_admitted = np.zeros(len(bounds), dtype=bool)
        is_admitted[candidates] = stop > start
        return is_admitted

    def _update_working_set(self, retained_indices: Indices, new_columns: Indices) -> None:
        """Set the working set to `working_set[retained_indices]` followed by `new_columns`."""
        retained_count = len(retained_indices)
        if retained_count < len(self.working_set):
            self.gram = self.gram.take(retained_indices, axis=0).take(retained_indices, axis=1)
            self.zt = self.zt[retained_indices]
        elif not len(new_columns):
            return
        self.working_set = np.concatenate([self.working_set[retained_indices], new_columns])
        self.w = np.concatenate([self.w[retained_indices], np.zeros(len(new_columns))])
        self.zt = np.concatenate([self.zt, self.z[:, new_columns].T])
        self.zty = self.zt @ self.y
        y_norm = np.sqrt(self.y @ self.y)
        self.rounding_error = 50 * EPSILON * self.column_norms[self.working_set] * y_norm

        new_rows = self.zt[retained_count:] @ self.zt.T
        gram = np.empty((len(self.working_set), len(self.working_set)))
        gram[:retained_count, :retained_count] = self.gram
        gram[retained_count:] = new_rows
        gram[:retained_count, retained_count:] = new_rows[:, :retained_count].T
        self.gram = gram

    def _minimize_objective(self, l1: float, l2: float) -> Array:
        """Move `w` to the optimum over the working set, and return a copy of it."""
        signs = np.sign(self.w)
        correlations = self.zty - self.gram.dot(self.w)
        entry_threshold = l1 * (1 + KKT_TOLERANCE) + self.rounding_error
        max_iterations = 100 + 20 * len(self.w)
        for _ in range(max_iterations):
            active, correlations = self._minimize_with_fixed_signs(signs, correlations, l1, l2)
            is_violation = np.abs(correlations) > entry_threshold
            is_violation[active] = False
            entering = is_violation.nonzero()[0]
            if not len(entering):
                return self.w.copy()
            if len(entering) > 1 and not l2:
                entering = _drop_tied_columns(entering, correlations, l1)
            signs[entering] = np.sign(correlations[entering])
        raise DataError(
            f"The solver did not converge in {max_iterations:,} iterations, because the penalty is "
            "too small for such collinear predictors. Use a larger penalty."
        )

    def _minimize_with_fixed_signs(
        self, signs: Array, correlations: Array, l1: float, l2: float
    ) -> tuple[Indices, Array]:
        """Minimise over the coefficients with nonzero `signs`, and drop those that reach zero.

        It updates `w` and `signs` in place, and returns the active indices and new correlations.
        """
        w = self.w
        active = signs.nonzero()[0]
        while len(active):
            current = w[active]
            active_signs = signs[active]
            negative_gradient = correlations[active] - l1 * active_signs - l2 * current
            step = self._compute_newton_step(active, negative_gradient, l2)
            proposed = current + step
            crossing = (proposed * active_signs <= 0).nonzero()[0]
            if not len(crossing):
                w[active] = proposed
                return active, self.zty - self.gram.dot(w)

            # Stop the step where the first coefficient reaches zero, and drop that coefficient.
            fractions = np.abs(current[crossing]) / np.maximum(np.abs(step[crossing]), 1e-300)
            min_fraction = fractions[fractions.argmin()]  # faster than min() on a short array
            dropped = active[crossing[fractions == min_fraction]]
            w[active] = current + min_fraction * step
            w[dropped] = 0
            signs[dropped] = 0
            active = signs.nonzero()[0]
            correlations = self.zty - self.gram.dot(w)
        return active, correlations

    def _compute_newton_step(self, active: Indices, negative_gradient: Array, l2: float) -> Array:
        """Solve (ZᵀZ + l2 I) step = `negative_gradient` on the active columns."""
        if l2 and len(active) > 1.5 * len(self.y):
            # The Woodbury identity gives a smaller system, with one equation per row of Z.
            zt = self.zt[active]
            row_gram = zt.T @ zt
            if l2 > 1e-6 * row_gram.trace():  # with a smaller l2 the identity loses accuracy
                row_gram += l2 * np.eye(len(row_gram))
                dual_step = dposv(row_gram.T, negative_gradient @ zt, lower=1)[1]
                return (negative_gradient - zt @ dual_step) / l2
        if not l2 and len(active) > MAX_ACTIVE_TO_REFACTORIZE:
            # The lasso's Hessian does not depend on the penalty, so its factor can be reused.
            return self.cholesky.solve_system(
                self.working_set[active],
                lambda rows, columns: self._build_hessian_block(active[rows], active[columns], 0),
                negative_gradient,
            )
        hessian = self._build_hessian_block(active, active, l2)
        return dposv(hessian.T, negative_gradient, lower=1, overwrite_a=1)[1]

    def _build_hessian_block(self, rows: Indices, columns: Indices, l2: float) -> Array:
        """Return a block of the damped ZᵀZ + l2 I. `rows` must be a suffix of `columns`."""
        block = self.gram.take(rows, 0).take(columns, 1)
        diagonal = block.ravel()[len(columns) - len(rows) :: len(columns) + 1]
        diagonal *= 1 + DAMPING
        if l2:
            diagonal += l2
        return block


def _drop_tied_columns(entering: Indices, correlations: Array, l1: float) -> Indices:
    """Keep the first of each group of equally correlated columns, so that no duplicate enters."""
    ratios = (l1 / np.abs(correlations[entering])).round(10)
    # In reverse order, the first column of a group is the last to be assigned to its key.
    first_by_ratio = dict(zip(ratios[::-1].tolist(), entering[::-1].tolist(), strict=True))
    return np.array(list(first_by_ratio.values()))
