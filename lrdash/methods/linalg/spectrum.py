"""The eigendecomposition of ZᵀZ, on which ridge and full-batch descent are spectral filters."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from lrdash.methods.path import LeastSquaresProblem
from lrdash.utils.arrays import EPSILON, Array, compute_column_norms
from lrdash.utils.lazy import lazy_property

# With this many rows and columns the SVD dominates a fit's time, so the Gram matrix is tried first.
MIN_SIZE_FOR_GRAM = 100
MIN_CELLS_FOR_GRAM = 100_000  # the same for a matrix that is long in only one direction
# An eigenvalue or singular value above this fraction of the largest has nine accurate digits.
MIN_ACCURATE_RATIO = 1e-7


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The decomposition ZᵀZ = V diag(eigenvalues) Vᵀ, without the null space.

    eigenvalues: (rank,) in descending order.
    factors: matrices whose product is Vᵀ, which is slow to form and seldom needed.
    ols_coordinates: (rank,) least-squares solution in the basis V.
    """

    eigenvalues: Array
    factors: tuple[Array, ...]
    ols_coordinates: Array

    @lazy_property
    def eigenvectors(self) -> Array:
        """The (rank, p) matrix Vᵀ."""
        return reduce(np.matmul, self.factors)

    @property
    def ols_coefficients(self) -> Array:
        """The (p,) minimum-norm least-squares solution."""
        return self.apply_filter(np.ones(1))

    def apply_filter(self, filter_factors: Array) -> Array:
        """Return the (models, p) coefficients for the (models, rank) `filter_factors`.

        A filter factor is the fraction of the least-squares solution along one eigenvector.
        """
        return reduce(np.matmul, self.factors, filter_factors * self.ols_coordinates)


def compute_spectrum(problem: LeastSquaresProblem) -> Spectrum:
    """Decompose ZᵀZ, omitting the eigenvalues that are only rounding error."""
    if not problem.z.size:
        return Spectrum(np.zeros(0), (np.zeros((0, 0)),), np.zeros(0))
    if min(problem.z.shape) >= MIN_SIZE_FOR_GRAM or problem.z.size >= MIN_CELLS_FOR_GRAM:
        spectrum = _decompose_gram_matrix(problem)
        if spectrum is not None:
            return spectrum
    return _decompose_by_svd(problem)


def _decompose_by_svd(problem: LeastSquaresProblem) -> Spectrum:
    z = problem.z
    # LAPACK computes small singular values accurately if the largest columns come first.
    order = np.argsort(-compute_column_norms(z), kind="stable")
    if z.shape[1] > len(z):  # it is several times faster on a tall matrix
        v, singular_values, ut = np.linalg.svd(z[:, order].T, full_matrices=False)
        u = ut.T
        vt = v.T
    else:
        u, singular_values, vt = np.linalg.svd(z[:, order], full_matrices=False)
    vt = vt[:, np.argsort(order)]
    rounding_error = 20 * EPSILON * (np.abs(vt) @ problem.column_norms)
    is_nonzero = singular_values > rounding_error
    singular_values = singular_values[is_nonzero]
    ols_coordinates = (problem.y @ u)[is_nonzero] / singular_values
    return Spectrum(singular_values**2, (vt[is_nonzero],), ols_coordinates)


def _decompose_gram_matrix(problem: LeastSquaresProblem) -> Spectrum | None:
    """Use the eigenvectors of the smaller of ZᵀZ and ZZᵀ. Return None if that is inaccurate."""
    z = problem.z
    is_wide = z.shape[1] > len(z)
    tall_z = z.T if is_wide else z
    eigenpairs = _compute_eigenpairs(tall_z, rounding_error=1e-10 * problem.column_norms.min())
    if eigenpairs is None:
        return None
    eigenvalues, eigenvectors = eigenpairs
    if is_wide:  # the eigenvectors are U in Z = U S Vᵀ, so Vᵀ = (U S⁻¹)ᵀ Z
        eigenvectors /= np.sqrt(eigenvalues)
        return Spectrum(eigenvalues, (eigenvectors.T, z), problem.y @ eigenvectors)
    return Spectrum(eigenvalues, (eigenvectors.T,), (problem.y @ z) @ eigenvectors / eigenvalues)


def _compute_eigenpairs(z: Array, rounding_error: float) -> tuple[Array, Array] | None:
    """Return the nonzero eigenvalues of ZᵀZ in descending order, and eigenvectors as columns.

    The result is None if they cannot be computed accurately.

    rounding_error: the largest singular value that counts as zero.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(z.T @ z)
    small_count = np.count_nonzero(eigenvalues <= MIN_ACCURATE_RATIO * eigenvalues[-1])
    if small_count > len(eigenvalues) / 4:
        return None
    small_vectors = eigenvectors[:, :small_count]
    eigenvalues = eigenvalues[small_count:][::-1]
    eigenvectors = eigenvectors[:, small_count:][:, ::-1].copy()

    # The small eigenvectors may span only a null space, such as the one that centring creates.
    # Otherwise, orthogonalize them against the accurate ones and recompute them by an SVD.
    image = z @ small_vectors
    if np.linalg.norm(image) > rounding_error:
        overlap = image.T @ z @ eigenvectors / eigenvalues
        small_vectors = small_vectors - eigenvectors @ overlap.T
        _, singular_values, rotation = np.linalg.svd(z @ small_vectors, full_matrices=False)
        is_accurate = singular_values > MIN_ACCURATE_RATIO * np.sqrt(eigenvalues[0])
        if (singular_values[~is_accurate] > rounding_error).any():
            return None
        eigenvalues = np.append(eigenvalues, singular_values[is_accurate] ** 2)
        eigenvectors = np.hstack([eigenvectors, small_vectors @ rotation[is_accurate].T])
    return eigenvalues, eigenvectors
