"""Natural cubic splines, in a basis that keeps the predictor's own linear term.

The spline with k degrees of freedom has k + 1 knots, and spans the same functions as R's
`ns(x, df = k)`. Its terms are x and one function for each interior knot, which is 1 at that knot
and 0 at the others. These are much less collinear than truncated powers, which matters to the
penalised and iterative methods.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lrdash.utils.arrays import Array

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

# Knots closer than this fraction of the range count as equal, since the basis would be singular.
MIN_KNOT_SPACING = 1e-9


@dataclass(frozen=True, eq=False)
class SplineFunction:
    """One basis function.

    pieces: its cubic pieces, with a linear piece at each end that extends without limit.
    """

    pieces: "PPoly"

    @property
    def knots(self) -> Array:
        return self.pieces.x[1:-1]

    def evaluate_spline(self, values: Array) -> Array:
        return self.pieces(values)

    def to_spreadsheet_formula(self, cell: str) -> str:
        """Return the function as a formula of `cell`, with one branch for each piece."""
        starts = self.pieces.x[:-1].tolist()
        branches = []
        for start, (cubic, square, linear, constant) in zip(
            starts, self.pieces.c.T.tolist(), strict=True
        ):
            offset = f"({cell}{-start:+})"
            branches.append(
                f"(({cubic}*{offset}{square:+})*{offset}{linear:+})*{offset}{constant:+}"
            )
        formula = branches.pop()
        for end, branch in reversed(list(zip(starts[1:], branches, strict=True))):
            formula = f"IF({cell}<{end},{branch},{formula})"
        return formula


def choose_knots(values: Array, df: int) -> Array:
    """Return up to `df` + 1 increasing knots: the range of `values`, and quantiles within it.

    If ties make two quantiles equal, the quantiles are those of the distinct values.
    """
    min_spacing = MIN_KNOT_SPACING * np.ptp(values)
    distinct_values = np.unique(values)
    distinct_values = distinct_values[np.diff(distinct_values, prepend=-np.inf) > min_spacing]
    if len(distinct_values) <= df + 1:
        return distinct_values
    probabilities = np.linspace(0, 1, df + 1)
    knots = np.quantile(values, probabilities)
    if np.diff(knots).min() > min_spacing:
        return knots
    return np.quantile(distinct_values, probabilities)


def make_spline_functions(knots: Array) -> list[SplineFunction]:
    """Return the basis function of each interior knot."""
    from scipy.interpolate import CubicSpline, PPoly  # slow to import, and seldom needed

    if len(knots) < 3:
        return []
    width = knots[-1] - knots[0]
    breakpoints = np.concatenate([[knots[0] - width], knots, [knots[-1] + width]])
    splines = CubicSpline(knots, np.eye(len(knots))[:, 1:-1], bc_type="natural")
    left_slopes, right_slopes = splines(knots[[0, -1]], nu=1)
    # (4, pieces, functions), from the cubic coefficient to the constant
    coefficients = np.pad(splines.c, [(0, 0), (1, 1), (0, 0)])
    coefficients[2, 0] = left_slopes
    coefficients[3, 0] = -left_slopes * width
    coefficients[2, -1] = right_slopes
    return [
        SplineFunction(PPoly.construct_fast(np.ascontiguousarray(pieces), breakpoints))
        for pieces in np.moveaxis(coefficients, 2, 0)
    ]
