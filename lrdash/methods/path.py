"""The input and output types of the linear solvers, and the grids of tuning values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from lrdash.utils.arrays import Array, Indices, Mask, compute_column_norms, iter_blocks
from lrdash.utils.lazy import lazy_property
from lrdash.utils.threads import single_threaded_blas

PENALTY_GRID_SIZE = 100
# An iterative method stores every step while the path has at most this many coefficients.
MAX_PATH_CELLS = 1_000_000
# Bounds on the number of steps that follows from `MAX_PATH_CELLS`.
MIN_STEP_CAPACITY = 100
MAX_STEP_CAPACITY = 20_001
MAX_SUBSAMPLED_STEPS = 1_000  # that a longer path stores


@dataclass(frozen=True, eq=False)
class ScaledRows:
    """Access to the individual rows, for a method that needs more than their squared error.

    take_rows: returns z (rows, p), y (rows,) and the weights (rows,) at the given indices.
    """

    row_count: int
    total_weight: float
    take_rows: Callable[[Indices | slice], tuple[Array, Array, Array]]

    def take_weighted_rows(self, indices: Indices | slice) -> tuple[Array, Array]:
        """Return z (rows, p) and y (rows,), each row multiplied by √(weight / mean weight)."""
        z, y, weights = self.take_rows(indices)
        sqrt_weights = np.sqrt(weights * (self.row_count / self.total_weight))
        return np.multiply(z, sqrt_weights[:, None], order="C"), y * sqrt_weights

    @lazy_property
    def max_squared_norm(self) -> float:
        """The largest ‖zᵢ‖² among the weighted rows."""
        term_count = self.take_rows(slice(1))[0].shape[1]
        block_maxima = []
        for block in iter_blocks(self.row_count, term_count):
            z, _ = self.take_weighted_rows(block)
            block_maxima.append(compute_column_norms(z.T).max())
        return max(block_maxima) ** 2


@dataclass(frozen=True, eq=False)
class LeastSquaresProblem:
    """A compressed system with the same squared error ‖y − Zw‖² as all the rows, for every w.

    z: (m, p), where m can be far below the number of rows. No column is zero.
    y: (m,).
    column_norms: (p,) norms before centring, which determine each column's rounding error.
    has_intercept: if true, the rows are centred.
    """

    z: Array
    y: Array
    column_norms: Array
    y_sd: float
    has_intercept: bool
    rows: ScaledRows

    @property
    def total_weight(self) -> float:
        """The sum of the row weights, which is the row count for unweighted data."""
        return self.rows.total_weight

    def compute_rss(self, coefficients: Array) -> Array:
        """Return the residual sum of squares for (p,) coefficients, or for each of (models, p)."""
        return np.square(self.y - coefficients @ self.z.T).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class CoefficientPath:
    """One model y ≈ intercept + z · w per tuning value, from the simplest to the most flexible.

    coordinates: the (models, p) coefficients, or their (models, rank) coordinates in `basis`.
    intercepts: one per model, or one for all. It is 0 in a problem with no intercept, and under
        squared error, whose optimum passes through the means. Any other loss must estimate it.
    aliased_mask: (p,) mask of the terms that least squares dropped. None for other methods.
    basis: matrices whose product maps `coordinates` to coefficients.
    """

    tuning_values: Array
    coordinates: Array
    intercepts: Array | float
    notes: tuple[str, ...] = ()
    aliased_mask: Mask | None = None
    has_diverged: bool = False
    basis: tuple[Array, ...] = ()

    @lazy_property
    @single_threaded_blas
    def coefficients(self) -> Array:
        """The (models, p) coefficients."""
        return reduce(np.matmul, self.basis, self.coordinates)

    def compute_fitted_values(self, z: Array) -> Array:
        """Return the (models, rows) fitted values for `z` (rows, p), without the intercepts."""
        if len(z) >= len(self.tuning_values):
            return self.coefficients @ z.T
        # For few rows, projecting them on the basis is cheaper than forming the coefficients.
        projected = z
        for factor in reversed(self.basis):
            projected = projected @ factor.T
        return self.coordinates @ projected.T


def include_value(grid: Array, value: float | None) -> Array:
    """Return a copy of the descending `grid` that contains `value`, unless that is None.

    The value replaces the nearest entry on a log scale. It never replaces the first, where the path
    starts, so a chart's line from a larger value stays level until there.
    """
    if value is None or value == grid[0]:
        return grid.copy()
    log_distances = np.abs(np.log(grid) - np.log(max(value, grid[-1])))
    index = int(log_distances.argmin())
    others = np.delete(grid, index) if index else grid
    return np.sort(np.append(others, value))[::-1]


def make_penalty_grid(max_penalty: float, min_penalty: float, requested: float | None) -> Array:
    """Return a descending geometric grid of penalties that includes `requested`."""
    return include_value(np.geomspace(max_penalty, min_penalty, PENALTY_GRID_SIZE), requested)


def make_step_grid(step_count: int, term_count: int) -> Array:
    """Return the ascending step numbers, from 0 to `step_count`, at which a path is stored.

    A short path stores every step. A long one stores the union of a linear and a geometric grid.
    """
    capacity = MAX_PATH_CELLS // max(term_count, 1)
    capacity = min(max(capacity, MIN_STEP_CAPACITY), MAX_STEP_CAPACITY)
    if step_count < capacity:
        return np.arange(step_count + 1.0)
    grid_size = min(capacity, MAX_SUBSAMPLED_STEPS) // 2
    linear_grid = np.linspace(0, step_count, grid_size).round()
    geometric_grid = np.geomspace(1, step_count, grid_size).round()
    return np.union1d(linear_grid, geometric_grid)
