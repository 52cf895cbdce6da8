"""Minimise ‖y − Z₁w₁ − Z₂w₂‖² + penalty(w₂) by partialling out the unpenalised terms Z₁.

This is the Frisch–Waugh–Lovell theorem (Frisch and Waugh, 1933; Lovell, 1963). For any w₂, the best
w₁ is the least-squares fit of y − Z₂w₂ on Z₁. So a method needs only the parts of y and Z₂ that are
orthogonal to Z₁, and w₁ follows from its solution.
"""

from dataclasses import dataclass, replace

import numpy as np

from lrdash.methods.linalg import qr
from lrdash.methods.linalg.spectrum import compute_spectrum
from lrdash.methods.path import CoefficientPath, LeastSquaresProblem
from lrdash.utils.arrays import Array, Mask, compute_column_norms


@dataclass(frozen=True, eq=False)
class PartialledProblem:
    """A problem with its unpenalised terms projected out.

    residual_problem: the problem in the penalised terms, orthogonal to the unpenalised ones.
    is_unpenalised, is_penalised: (p,) masks. A term that is aliased with the unpenalised terms is
        in neither, and its coefficient is zero.
    projection: (unpenalised, penalised + 1) coefficients from regressing each penalised term, and
        then y, on the unpenalised terms.
    rank: the rank of the unpenalised terms.
    """

    residual_problem: LeastSquaresProblem
    is_unpenalised: Mask
    is_penalised: Mask
    projection: Array
    rank: int

    def expand_path(self, path: CoefficientPath) -> CoefficientPath:
        """Convert a path of `residual_problem` into the path of the original problem."""
        coefficients = np.zeros((len(path.tuning_values), len(self.is_unpenalised)))
        coefficients[:, self.is_penalised] = path.coefficients
        adjustment = path.coefficients @ self.projection[:, :-1].T
        coefficients[:, self.is_unpenalised] = self.projection[:, -1] - adjustment
        return replace(path, coordinates=coefficients, basis=())


def project_out_terms(problem: LeastSquaresProblem, is_unpenalised: Mask) -> PartialledProblem:
    """Partial the terms in the (p,) mask `is_unpenalised` out of y and the other terms."""
    z = problem.z[:, is_unpenalised]
    norms = compute_column_norms(z)
    unit_z = z / norms
    uncentred_norms = problem.column_norms[is_unpenalised]
    spectrum = compute_spectrum(replace(problem, z=unit_z, column_norms=uncentred_norms / norms))
    rank = len(spectrum.eigenvalues)
    whitening = spectrum.eigenvectors.T / np.sqrt(spectrum.eigenvalues)
    basis = unit_z @ whitening  # orthonormal

    responses = np.column_stack([problem.z[:, ~is_unpenalised], problem.y])
    projection = whitening @ (basis.T @ responses) / norms[:, None]
    # In a basis of the orthogonal complement, the row count excludes the lost degrees of freedom.
    complement = np.linalg.qr(basis, mode="complete")[0][:, rank:]
    residuals = complement.T @ responses
    residual_z = residuals[:, :-1]

    # A residual column inherits the rounding error of the columns that were subtracted from it.
    inherited_norms = uncentred_norms @ np.abs(projection[:, :-1])
    error_scales = problem.column_norms[~is_unpenalised] + inherited_norms
    is_independent = compute_column_norms(residual_z) > qr.ALIASING_TOLERANCE * error_scales
    is_penalised = ~is_unpenalised
    is_penalised[~is_unpenalised] = is_independent
    residual_problem = replace(
        problem,
        z=residual_z[:, is_independent],
        y=residuals[:, -1],
        column_norms=error_scales[is_independent],
    )
    projection = projection[:, np.append(is_independent, True)]
    return PartialledProblem(residual_problem, is_unpenalised, is_penalised, projection, rank)
