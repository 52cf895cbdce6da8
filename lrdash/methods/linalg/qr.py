"""Minimise ‖y − Zw‖² by Householder QR decomposition (Golub, 1965), without aliased columns.

A column is aliased if it is a linear combination of earlier columns, to within rounding error.
"""

import numpy as np
from scipy.linalg import bandwidth, qr, qr_delete, solve_triangular

from lrdash.methods.path import LeastSquaresProblem
from lrdash.utils import progress
from lrdash.utils.arrays import EPSILON, Array, Mask

# A column is aliased if its residual is within the rounding error of the columns that explain it.
# The factor covers sums that were saved to 15 digits, as spreadsheets save them.
ALIASING_TOLERANCE = 100 * EPSILON
# A column whose residual exceeds this fraction of its norm is independent with no further test.
INDEPENDENCE_THRESHOLD = 1e-4


def solve_least_squares(problem: LeastSquaresProblem) -> tuple[Array, Mask]:
    """Return the (p,) coefficients and the (p,) mask of retained columns. Aliased ones get 0."""
    r, is_retained = factorize_problem(problem)
    rank = int(is_retained.sum())
    coefficients = np.zeros(len(is_retained))
    coefficients[is_retained] = solve_triangular(r[:rank, :rank], r[:rank, -1])
    return coefficients, is_retained


def factorize_problem(problem: LeastSquaresProblem) -> tuple[Array, Mask]:
    """Return the factor R of [Z y] without aliased columns, and the (p,) mask of retained ones."""
    r = np.column_stack([problem.z, problem.y])
    lower_bandwidth, _ = bandwidth(r)
    if lower_bandwidth:  # a compressed problem is often triangular already
        r = qr(r, mode="r", check_finite=False)[0]
    column_count = len(problem.column_norms)
    is_retained = np.ones(column_count, dtype=bool)
    if len(r) >= column_count:
        residual_norms = np.abs(r.diagonal()[:column_count])
        if (residual_norms > INDEPENDENCE_THRESHOLD * problem.column_norms).all():
            return r, is_retained

    rank = 0
    for column in progress.track_items(range(column_count)):
        if rank == len(r):  # the retained columns span all rows, so the remaining ones are aliased
            is_retained[column:] = False
            return np.column_stack([r[:, :rank], r[:, -1]]), is_retained
        if is_aliased(r[:rank, :rank], r[: rank + 1, rank], problem.column_norms[is_retained]):
            is_retained[column] = False
            r = qr_delete(np.eye(len(r)), r, rank, which="col")[1]
        else:
            rank += 1
    return r, is_retained


def is_aliased(r: Array, r_column: Array, column_norms: Array) -> bool:
    """Return whether a new column is a linear combination of the earlier ones.

    r: (rank, rank) triangular factor of the earlier columns.
    r_column: (rank + 1,) column that extends the factor.
    column_norms: the norms before centring of the earlier columns, followed by the new column's.
    """
    rank = len(r)
    residual_norm = abs(r_column[rank])
    if residual_norm > INDEPENDENCE_THRESHOLD * column_norms[rank]:
        return False
    coefficients = solve_triangular(r, r_column[:rank], check_finite=False)
    error_scale = column_norms[rank] + np.abs(coefficients) @ column_norms[:rank]
    return bool(residual_norm <= ALIASING_TOLERANCE * error_scale)
