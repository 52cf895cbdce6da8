"""Minimise the kernel-weighted squared error at each query, by solving the normal equations.

The input is the matrix of weighted moments Σ Kᵢ cᵢcᵢᵀ, where cᵢ = [1, zᵢ, yᵢ]. A fitted value is
linear in y, and its weights on the rows are the equivalent kernel (Fan and Gijbels, 1996).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lrdash.utils.arrays import Array, Mask

# The fraction of a predictor's second moment that is added to its local variance. It is just above
# rounding error, so that a locally constant predictor gets a zero slope and not an arbitrary one.
DAMPING = 1e-14
# The lower bound on a kernel weight, relative to the nearest row's. Such a weight is negligible.
MIN_KERNEL_WEIGHT = 1e-100
# The largest component of a supported query, in SDs, along a direction with no local variance.
MAX_UNSUPPORTED_COMPONENT = 1e-5
SQRT_HALF = 2**-0.5  # the kernel with bandwidth k · SQRT_HALF is the square of the kernel with k


@dataclass(frozen=True, eq=False)
class LocalFits:
    """Local fits as arrays of one shape: (queries,) or (bandwidths, queries).

    fitted_values: the fit, or the kernel-weighted mean of y where the fit is not supported.
    is_supported: whether the nearby rows determine the fit.
    leverage: the weight that a row of weight 1 at the query has in the fitted value.
    variance: the variance of the fit relative to that of one row. It is NaN unless requested.
    slope: the local coefficient of one predictor.
    """

    fitted_values: Array
    is_supported: Mask
    leverage: Array
    variance: Array
    slope: Array

    @staticmethod
    def make_empty(*shape: int) -> "LocalFits":
        """Return fits of this shape that are NaN and unsupported."""
        value, leverage, variance, slope = np.full((4, *shape), np.nan)
        return LocalFits(value, np.zeros(shape, dtype=bool), leverage, variance, slope)

    @staticmethod
    def concatenate_fits(parts: Sequence["LocalFits"], axis: int = -1) -> "LocalFits":
        """Join `parts` along their queries, or with `axis=0` along their bandwidths."""
        arrays_by_field = zip(*(vars(part).values() for part in parts), strict=True)
        return LocalFits(*(np.concatenate(arrays, axis) for arrays in arrays_by_field))

    def assign_fits(self, index: object, fits: "LocalFits") -> None:
        """Overwrite every array at the NumPy `index` with the corresponding array of `fits`."""
        for name, values in vars(self).items():
            values[index] = getattr(fits, name)

    def __getitem__(self, index: object) -> "LocalFits":
        return LocalFits(*(values[index] for values in vars(self).values()))


def solve_local_fits(
    moments: Array,
    queries: Array,
    squared_kernel_moments: Array | None = None,
    *,
    has_intercept: bool = True,
    slope_index: int = 0,
) -> LocalFits:
    """Return the (queries,) local fits.

    moments: (queries, p + 2, p + 2) weighted moments of [1, z, y], with z in SDs.
    queries: (queries, p), with the same origin and units as `moments`.
    squared_kernel_moments: the moments under the squared kernel, if the variance is needed.
    slope_index: the predictor whose slope is returned.
    """
    intercept_term = 1.0 if has_intercept else 0.0
    total_weight = moments[:, 0, 0]
    means = moments[:, 0, 1:] / total_weight[:, None]
    centre = means * intercept_term
    z_centre = centre[:, :-1]
    covariance, damping = _compute_damped_covariance(moments, centre)

    offsets = queries - z_centre
    right_sides = np.stack([offsets, covariance[:, :, -1]], axis=2)
    if queries.shape[1] == 1:
        solutions: np.ndarray = right_sides / covariance[:, :, :1]
    else:
        solutions = np.linalg.solve(covariance[:, :, :-1], right_sides)
    scaled_offsets = solutions[:, :, 0]  # the inverse covariance of z times the offset
    slopes = solutions[:, :, 1]

    # Multiplying by the damping isolates the part of the offset along which z has no variance.
    is_supported = np.abs(damping * scaled_offsets).max(axis=1) < MAX_UNSUPPORTED_COMPONENT
    linear_values = centre[:, -1] + np.einsum("qi,qi->q", offsets, slopes)
    values = np.where(is_supported, linear_values, means[:, -1])
    leverage = (intercept_term + np.einsum("qi,qi->q", scaled_offsets, offsets)) / total_weight

    variance = np.full(len(queries), np.nan)
    if squared_kernel_moments is not None:
        # The equivalent kernel of row i is Kᵢ times the product of [1, zᵢ] with these coefficients.
        constant = intercept_term - np.einsum("qi,qi->q", scaled_offsets, z_centre)
        coefficients = np.column_stack([constant, scaled_offsets]) / total_weight[:, None]
        z_moments = squared_kernel_moments[:, :-1, :-1]
        variance = np.abs(np.einsum("qi,qij,qj->q", coefficients, z_moments, coefficients))
    return LocalFits(values, is_supported, leverage, variance, slopes[:, slope_index])


def _compute_damped_covariance(moments: Array, centre: Array) -> tuple[Array, Array]:
    """Return the (queries, p, p + 1) covariance of z with [z, y], and its (queries, p) damping."""
    covariance = moments[:, 1:-1, 1:] / moments[:, :1, :1]
    diagonal = np.arange(covariance.shape[1])
    # The constant exceeds any variance that comes only from rows at the minimum kernel weight.
    damping = DAMPING * np.abs(covariance[:, diagonal, diagonal]) + MIN_KERNEL_WEIGHT * 1e20
    covariance -= centre[:, :-1, None] * centre[:, None, :]
    covariance[:, diagonal, diagonal] = np.abs(covariance[:, diagonal, diagonal]) + damping
    return covariance, damping
