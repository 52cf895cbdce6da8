"""A model's least-squares problem restricted to two coefficients, so that its loss can be plotted.

The other coefficients are fixed at the model's values, so a least-squares model is the optimum of
its own planes. The solvers run on the restricted problem as on any other.
"""

from dataclasses import dataclass

import numpy as np

from lrdash.analysis.models.linear import LinearPath
from lrdash.analysis.models.scaling import Scaling
from lrdash.data.design.terms import INTERCEPT
from lrdash.methods.linalg import qr
from lrdash.methods.path import LeastSquaresProblem, ScaledRows
from lrdash.utils.arrays import Array, Indices, Mask, compute_column_norms
from lrdash.utils.errors import DataError

CONTOUR_POINT_COUNT = 121
COLLINEARITY_TOLERANCE = 1e-10


@dataclass(frozen=True, eq=False)
class CoefficientPlane:
    """A problem in two coefficients w, one for each axis of the plane.

    The fit to the partial residuals is `target_offset + Σ w (x − centre) / divisor`, where x is 1
    on an intercept axis.

    scaling: the scaling of the full model.
    fixed_slopes: (terms,) the model's slopes in the data's units, with zeros for the axes' terms.
    term_indices: the term of each axis. An intercept axis repeats that of the second axis.
    has_intercept_axis: whether the first axis is the intercept.
    names: the name of each axis.
    centre, divisor: (2,) the scaling of each axis.
    means: (2,) the weighted mean of x on each axis, in the data's units.
    optimum: (2,) the least-squares solution of `problem`.
    """

    scaling: Scaling
    fixed_slopes: Array
    term_indices: list[int]
    has_intercept_axis: bool
    problem: LeastSquaresProblem
    names: tuple[str, str]
    centre: Array
    divisor: Array
    target_offset: float
    means: Array
    optimum: Array

    def compute_partial_residuals(self, rows: Indices) -> tuple[Array, Array]:
        """Return the second axis's term at (n,) `rows`, and the target less the fixed terms."""
        design = self.scaling.subset.design
        x = design.encode_rows(rows)
        partial_residuals = design.within_y[rows] - self.scaling.centre_terms(x) @ self.fixed_slopes
        return x[:, self.term_indices[1]], partial_residuals

    def project_slopes(self, slopes: Array) -> Array:
        """Return the (2,) coordinates of a model, from its (terms,) `slopes` in data units."""
        if not self.has_intercept_axis:
            return slopes[self.term_indices] * self.divisor
        slope = slopes[self.term_indices[1]]
        target_centre = self.scaling.centre[-1]
        intercept = target_centre - slope * (self.means[1] - self.centre[1])
        return np.array([intercept, slope * self.divisor[1]])

    def to_line(self, w: Array, axis: int) -> tuple[float, float]:
        """Return the intercept and slope, in the data's units, of the fit at coordinates `w`.

        axis: 0 or 1, the axis whose term varies. The other term is fixed at its mean.
        """
        slopes = w / self.divisor
        other_axis = 1 - axis
        fixed_part = slopes[other_axis] * (self.means[other_axis] - self.centre[other_axis])
        intercept = self.target_offset + fixed_part - slopes[axis] * self.centre[axis]
        return float(intercept), float(slopes[axis])

    def compute_contour(self, w: Array) -> Array:
        """Return (points, 2) coordinates on the ellipse where the loss equals that at `w`."""
        r_factor = np.linalg.qr(self.problem.z, mode="r")
        radius = np.linalg.norm(r_factor @ (w - self.optimum))
        angles = np.linspace(0, 2 * np.pi, CONTOUR_POINT_COUNT)
        circle = radius * np.array([np.cos(angles), np.sin(angles)])
        return self.optimum + np.linalg.solve(r_factor, circle).T


def mask_collinear_terms(path: LinearPath, term: int) -> Mask:
    """Return the (terms,) mask of the terms that span no plane with `term`, including itself."""
    varying_terms = np.flatnonzero(path.scaling.is_varying)
    unit_columns = path.problem.z / compute_column_norms(path.problem.z)
    cosines = unit_columns[:, np.searchsorted(varying_terms, term)] @ unit_columns
    is_collinear = np.ones(len(path.scaling.is_varying), dtype=bool)
    is_collinear[varying_terms] = np.abs(cosines) > 1 - COLLINEARITY_TOLERANCE
    return is_collinear


def make_coefficient_plane(
    scaling: Scaling,
    slopes: Array,
    first_term: int | None,
    second_term: int,
    is_scaled: bool = True,
) -> CoefficientPlane:
    """Return the plane of two coefficients. Raise `DataError` if their terms are collinear.

    scaling: the scaling of the full model.
    slopes: (terms,) the model's slopes in the data's units.
    first_term: the term index of the first axis, or None for the intercept.
    second_term: the term index of the second axis.
    is_scaled: whether the axes keep the model's scaling, or are in the data's units.
    """
    subset = scaling.subset
    design = subset.design
    has_intercept_axis = first_term is None
    if first_term is None:
        terms = [second_term, second_term]
        first_name = INTERCEPT
        target_offset = 0.0
    else:
        terms = [first_term, second_term]
        first_name = design.term_names[first_term]
        target_offset = float(scaling.centre[-1])
    names = (first_name, design.term_names[second_term])
    is_term_axis = np.array([not has_intercept_axis, True])
    is_centred_axis = is_term_axis & (is_scaled or not has_intercept_axis)
    centre = np.where(is_centred_axis, scaling.centre[terms], 0.0)
    divisor = np.where(is_term_axis & is_scaled, scaling.divisor[terms], 1)
    fixed_slopes = slopes.copy()
    fixed_slopes[terms] = 0

    # The columns of the factor have the same inner products as the weighted columns of
    # [1, terms − shift, target − shift], so the problem is built without a pass over the rows.
    factor = subset.factor
    shift = subset.qr.shift
    ones = factor[:, 0]
    term_columns = factor[:, 1:][:, terms]
    means = np.where(is_term_axis, ones @ term_columns / subset.total_weight + shift[terms], 1)
    x = term_columns + np.outer(ones, shift[terms] - centre)
    x = np.where(is_term_axis, x, ones[:, None])
    y = factor[:, -1] - factor[:, 1:-1] @ fixed_slopes
    y += ones * (scaling.offset[:-1] @ fixed_slopes + shift[-1] - target_offset)

    def take_rows(indices: Indices | slice) -> tuple[Array, Array, Array]:
        rows = design.train_rows[indices]
        all_terms = design.encode_rows(rows)
        z = np.where(is_term_axis, all_terms[:, terms] - centre, 1) / divisor
        partial_residuals = design.within_y[rows] - scaling.centre_terms(all_terms) @ fixed_slopes
        return z, partial_residuals - target_offset, design.get_weights(rows)

    uncentred_norms = compute_column_norms(x + np.outer(ones, centre)) / divisor
    y_mean = ones @ y / subset.total_weight
    y_sd = float(np.linalg.norm(y - ones * y_mean) / np.sqrt(subset.total_weight))
    is_centred = design.spec.intercept and not has_intercept_axis
    scaled_rows = ScaledRows(subset.row_count, subset.total_weight, take_rows)
    problem = LeastSquaresProblem(x / divisor, y, uncentred_norms, y_sd, is_centred, scaled_rows)
    optimum, is_retained = qr.solve_least_squares(problem)
    if not has_intercept_axis and not is_retained.all():
        raise DataError(f"{names[0]} and {names[1]} are perfectly collinear. Choose another pair.")
    return CoefficientPlane(
        scaling=scaling,
        fixed_slopes=fixed_slopes,
        term_indices=terms,
        has_intercept_axis=has_intercept_axis,
        problem=problem,
        names=names,
        centre=centre,
        divisor=divisor,
        target_offset=target_offset,
        means=means,
        optimum=optimum,
    )
