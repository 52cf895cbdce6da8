"""Ridge regression: minimise ‖y − Zw‖² + λ‖w‖² (Hoerl and Kennard, 1970).

The solution is w = (ZᵀZ + λI)⁻¹Zᵀy, so one singular value decomposition of Z serves every λ.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lrdash.methods.base import PENALTY, LinearMethod
from lrdash.methods.linalg.spectrum import compute_spectrum
from lrdash.methods.path import CoefficientPath, LeastSquaresProblem, make_penalty_grid
from lrdash.utils.arrays import Array

# The grid of "Machine Learning in Action" (Harrington, 2012): e⁻¹⁰, e⁻⁹, ..., e¹⁹.
TEXTBOOK_PENALTIES = tuple(np.exp(np.arange(30) - 10.0).tolist())


@dataclass(frozen=True)
class Ridge(LinearMethod):
    """Ridge regression: minimise RSS + λ‖w‖² on the scaled terms, which shrinks every coefficient.

    penalty: λ, the same as scikit-learn's `alpha`. None lets cross-validation choose it.
    """

    penalty: float | None = None

    name = "ridge"
    title = "Ridge"
    summary = "Shrinks every coefficient, to stabilise a fit whose predictors are correlated."
    use_case = "Many predictors are correlated, and all of them may matter a little."
    default_sample = "abalone"
    is_regularized = True
    tuning_parameter = PENALTY

    def solve_path(
        self, problem: LeastSquaresProblem, tuning_values: Array | None = None
    ) -> CoefficientPath:
        spectrum = compute_spectrum(problem)
        eigenvalues = spectrum.eigenvalues
        penalties = self._make_grid(eigenvalues) if tuning_values is None else tuning_values
        coordinates = _compute_filter_factors(eigenvalues, penalties) * spectrum.ols_coordinates
        return CoefficientPath(penalties, coordinates, intercepts=0, basis=spectrum.factors)

    def _make_grid(self, eigenvalues: Array) -> Array:
        """Return penalties from almost total shrinkage along every eigenvector to almost none."""
        max_penalty = eigenvalues[0] * 1e3
        min_penalty = max(eigenvalues[-1] * 1e-4, eigenvalues[0] * 1e-24)
        return make_penalty_grid(max_penalty, min_penalty, self.penalty)

    def compute_shrinkage(self, eigenvalues: Array, tuning_values: Array) -> Array:
        penalties = tuning_values[:, None]
        return penalties / (eigenvalues + penalties)

    def to_sklearn_call(
        self, tuning_value: float, problem: LeastSquaresProblem
    ) -> tuple[str, dict[str, Any]]:
        return "Ridge", {"alpha": tuning_value}


def compute_effective_df(problem: LeastSquaresProblem, penalties: Array) -> Array:
    """Return the trace of the hat matrix at each penalty, not counting the intercept."""
    eigenvalues = compute_spectrum(problem).eigenvalues
    return _compute_filter_factors(eigenvalues, penalties).sum(axis=1)


def _compute_filter_factors(eigenvalues: Array, penalties: Array) -> Array:
    """Return the (penalties, rank) fraction of the least-squares fit along each eigenvector."""
    return eigenvalues / (eigenvalues + penalties[:, None])
