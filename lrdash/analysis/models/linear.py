"""A linear method's path on one subset of rows, converted back to the units of the data."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lrdash.analysis.folds.subsets import RowSubset
from lrdash.analysis.models.aliasing import LinearDependency, find_dependencies
from lrdash.analysis.models.base import FittedPath, FoldLoss, RowFlag, ValidationCurve
from lrdash.analysis.models.scaling import Scaling, fit_scaling
from lrdash.methods.base import LinearMethod, Method
from lrdash.methods.linalg.partialling import PartialledProblem, project_out_terms
from lrdash.methods.linalg.spectrum import compute_spectrum
from lrdash.methods.ols import OLS
from lrdash.methods.path import CoefficientPath, LeastSquaresProblem
from lrdash.utils.arrays import Array, Indices, Mask, compute_column_norms, iter_blocks
from lrdash.utils.lazy import lazy_property

# For closed-form leave-one-out, a smaller value of 1 − leverage is treated as rounding error.
MIN_LEVERAGE_COMPLEMENT = 1e-7


@dataclass(frozen=True, eq=False)
class LinearPath(FittedPath):
    """One linear equation per tuning value.

    problem: the least-squares problem on the scaled, varying terms.
    solution: the coefficients of those terms.
    partialled: `problem` with the unpenalised terms projected out, or None if there are none.
    """

    problem: LeastSquaresProblem
    solution: CoefficientPath
    partialled: PartialledProblem | None

    @staticmethod
    def from_problem(
        scaling: Scaling, problem: LeastSquaresProblem, method: Method, tuning_values: Array | None
    ) -> "LinearPath":
        """Solve `problem` with `method`, at `tuning_values` or on the method's default grid."""
        is_unpenalised = scaling.subset.design.is_unpenalised[scaling.is_varying]
        partialled = None
        if method.is_regularized and is_unpenalised.any():
            partialled = project_out_terms(problem, is_unpenalised)

        penalised_problem = partialled.residual_problem if partialled else problem
        if penalised_problem.z.size:
            assert isinstance(method, LinearMethod)
            penalised_solution = method.solve_path(penalised_problem, tuning_values)
        else:
            penalised_solution = _make_empty_solution(method, tuning_values)
        solution = partialled.expand_path(penalised_solution) if partialled else penalised_solution
        return LinearPath(scaling, penalised_solution.tuning_values, problem, solution, partialled)

    def refit_path(self, method: Method, tuning_values: Array | None) -> "LinearPath":
        return self.from_problem(self.scaling, self.problem, method, tuning_values)

    @property
    def penalised_problem(self) -> LeastSquaresProblem:
        """The problem that was passed to the solver."""
        return self.partialled.residual_problem if self.partialled else self.problem

    @property
    def retained_terms(self) -> Indices:
        varying_terms = super().retained_terms
        is_aliased = self.solution.aliased_mask
        return varying_terms if is_aliased is None else varying_terms[~is_aliased]

    def expand_coefficients(self, coefficients: Array) -> Array:
        """Expand (..., varying terms) coefficients to (..., terms), with 0 for constant terms."""
        is_varying = self.scaling.is_varying
        if is_varying.all():
            return coefficients
        expanded = np.zeros((*coefficients.shape[:-1], len(is_varying)))
        expanded[..., is_varying] = coefficients
        return expanded

    @lazy_property
    def coefficients(self) -> Array:
        """(tuning values, terms), the coefficients of the scaled terms."""
        return self.expand_coefficients(self.solution.coefficients)

    @lazy_property
    def centred_intercepts(self) -> Array:
        """(tuning values,), the intercepts for the scaled terms: the predictions at the centre."""
        intercepts = np.broadcast_to(self.solution.intercepts, len(self.tuning_values))
        return intercepts + self.scaling.centre[-1]

    @lazy_property
    def dependencies(self) -> list[LinearDependency]:
        """The constraints that a new row must satisfy. Only least squares has any."""
        is_aliased = self.solution.aliased_mask
        if is_aliased is None:
            return []
        return find_dependencies(self.scaling, self.problem, is_aliased)

    def get_slopes(self, index: int) -> Array:
        """Return the (terms,) coefficients of model `index`, in the units of the data."""
        return self.coefficients[index] / self.scaling.divisor

    def get_intercept(self, index: int) -> float:
        """Return the intercept of model `index`, in the units of the data."""
        term_centres = self.scaling.centre[:-1]
        return float(self.centred_intercepts[index] - term_centres @ self.get_slopes(index))

    def get_global_slopes(self, index: int) -> Array:
        return self.get_slopes(index)

    def predict(self, x: Array, index: int) -> Array:
        slopes = self.get_slopes(index)
        shifted = x - self.subset.qr.shift[:-1]
        return shifted @ slopes - self.scaling.offset[:-1] @ slopes + self.centred_intercepts[index]

    def predict_with_flags(self, x: Array, index: int) -> tuple[Array, list[RowFlag]]:
        predictions = self.predict(x, index)
        if not self.dependencies:
            return predictions, []
        centred = self.scaling.centre_terms(x)
        flags = []
        for dependency in self.dependencies:
            is_violated = np.abs(centred @ dependency.weights) > dependency.tolerance
            is_violated &= ~np.isnan(predictions)  # A row is flagged for its first violation only.
            predictions[is_violated] = np.nan
            flags.append(RowFlag(is_violated, dependency.violation_note))
        return predictions, flags

    def predict_rows(self, rows: Indices, index: int) -> Array:
        predictions = np.empty(len(rows))
        for block in iter_blocks(len(rows), len(self.design.terms)):
            predictions[block] = self.predict(self.design.encode_rows(rows[block]), index)
        return self.design.add_fixed_effects(predictions, rows)

    def mask_selected_terms(self, index: int) -> Mask:
        # Least squares drops aliased terms but selects none.
        if self.solution.aliased_mask is not None:
            return super().mask_selected_terms(index)
        return self.coefficients[index] != 0

    def mask_estimable_rows(self, x: Array) -> Mask:
        predictions, _ = self.predict_with_flags(x, 0)
        return ~np.isnan(predictions)

    def compute_leave_one_out_residuals(self, method: Method, tuning_values: Array) -> Array | None:
        """Return the (rows, tuning values) residuals in closed form, or None if there is none.

        If the fitted values are H y, leaving out row i divides its residual by 1 − hᵢᵢ. The scaling
        remains that of all rows, which one row among hundreds barely changes.
        """
        if self.partialled:
            return None
        is_linear_smoother = method.compute_shrinkage(np.ones(1), tuning_values) is not None
        if not is_linear_smoother:
            return None

        spectrum = compute_spectrum(self.problem)
        z, y, weights = self.scaling.take_rows(slice(None))
        sqrt_weights = np.sqrt(weights)
        # (rows, rank), the left singular vectors of the weighted terms.
        basis = (
            z @ (spectrum.eigenvectors.T / np.sqrt(spectrum.eigenvalues)) * sqrt_weights[:, None]
        )
        y = y * sqrt_weights
        coordinates = y @ basis  # (rank,)
        shrinkage = method.compute_shrinkage(spectrum.eigenvalues, tuning_values)
        assert shrinkage is not None  # (tuning values, rank)

        # The residual and 1 − hᵢᵢ are each a least-squares part plus a part due to the shrinkage.
        # For a row with leverage 1 the first part is exactly zero, so discard its rounding error.
        ols_complement = 1 - compute_column_norms(basis.T) ** 2
        if self.problem.has_intercept:
            ols_complement -= weights / weights.sum()
        has_residual = ols_complement > MIN_LEVERAGE_COMPLEMENT
        ols_complement *= has_residual
        ols_residuals = (y - basis @ coordinates) * has_residual

        leverage_complement = ols_complement[:, None] + basis**2 @ shrinkage.T
        residuals = ols_residuals[:, None] + basis @ (shrinkage * coordinates).T
        if not leverage_complement.all():
            return None
        return residuals / leverage_complement / sqrt_weights[:, None]

    def compute_loss(self, subset: RowSubset) -> FoldLoss:
        """Return the loss of every model on `subset`, from its factor and without its rows."""
        factor = self.scaling.scale_factor(subset)
        ones, z, y = factor[:, 0], factor[:, 1:-1], factor[:, -1]
        residuals = self.solution.compute_fitted_values(z)  # (tuning values, rows of the factor)
        residuals -= y - np.outer(self.solution.intercepts, ones)
        rss = np.einsum("ij,ij->i", residuals, residuals)
        return FoldLoss(rss, unsupported_fraction=0.0, scored_row_count=subset.row_count)

    def compute_response_rss(self, subset: RowSubset, index: int) -> float:
        if self.design.target.log:
            return super().compute_response_rss(subset, index)
        return float(self.compute_loss(subset).rss[index])

    def describe_model(
        self, method: Method, index: int, get_curve: Callable[[], ValidationCurve]
    ) -> list[str]:
        if self.partialled and not self.penalised_problem.z.size:
            return ["Every term is always kept, so this is least squares."]
        return method.describe_model(self.problem, self.solution, index)


def fit_least_squares(subset: RowSubset) -> LinearPath:
    """Fit ordinary least squares on `subset`. The path has one model, at index 0."""
    scaling, problem = fit_scaling(subset, "sd")
    return LinearPath.from_problem(scaling, problem, OLS(), tuning_values=None)


def _make_empty_solution(method: Method, tuning_values: Array | None) -> CoefficientPath:
    """Return the solution for no penalised terms, where all tuning values give the same model."""
    if tuning_values is None:
        tuning_value = method.tuning_value
        if tuning_value is None:
            parameter = method.tuning_parameter
            tuning_value = 1.0 if parameter and parameter.is_log_scale else 0.0
        tuning_values = np.array([tuning_value])
    return CoefficientPath(tuning_values, np.zeros((len(tuning_values), 0)), intercepts=0)
