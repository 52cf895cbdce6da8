"""The validation inside a search: leave-one-out, by groups, or forward in time."""

import math
from dataclasses import replace

import numpy as np

from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.search.candidates import CandidatePool
from lrdash.data.design.matrix import Design
from lrdash.data.spec import DEFAULT_FOLDS
from lrdash.utils.arrays import Array, Indices

RANK_TOLERANCE = 1e-10  # on the eigenvalues of a Gram matrix of unit columns
MIN_LEVERAGE_COMPLEMENT = 1e-6


def compute_row_basis(matrix: Array) -> Array:
    """Return a (rank, rows) orthonormal basis for the unit-length rows of `matrix`."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix @ matrix.T)
    is_retained = eigenvalues > RANK_TOLERANCE
    return (eigenvectors[:, is_retained] / np.sqrt(eigenvalues[is_retained])).T @ matrix


def _compute_leverage_complements(basis: Array) -> Array:
    return 1 - np.einsum("ij,ij->j", basis, basis)


class SearchValidator:
    """Out-of-sample residuals, in the way that the structure of the rows requires.

    scored_positions: the positions among the search's rows that have such a residual.
    """

    def __init__(self, design: Design, rows: Indices, pool: CandidatePool) -> None:
        self._splits: list[tuple[Indices, Indices]] = []
        if design.clusters is None:
            # No other row can predict one of leverage 1, such as the only row of its level.
            basis = compute_row_basis(pool.build_matrix(()))
            is_scored = _compute_leverage_complements(basis) > MIN_LEVERAGE_COMPLEMENT
            self.scored_positions = np.flatnonzero(is_scored)
            self._units = np.arange(len(self.scored_positions))
        else:
            sample = replace(design, train_rows=rows, spec=replace(design.spec, seed=0))
            for training, validation in Folds.from_design(sample, DEFAULT_FOLDS).iter_splits():
                self._splits.append(
                    (np.searchsorted(rows, training.rows), np.searchsorted(rows, validation.rows))
                )
            self.scored_positions = np.concatenate([scored for _, scored in self._splits])
            fold_sizes = [len(scored) for _, scored in self._splits]
            self._units = np.repeat(np.arange(len(fold_sizes)), fold_sizes)
        self.scored_sqrt_weights = pool.sqrt_weights[self.scored_positions]

    def compute_residuals(self, basis: Array, residuals: Array) -> Array:
        """Return the validation residuals of a fit, from its basis and its training residuals."""
        if not self._splits:
            complements = _compute_leverage_complements(basis)[self.scored_positions]
            is_predictable = complements > MIN_LEVERAGE_COMPLEMENT
            ratios = residuals[self.scored_positions] / np.where(is_predictable, complements, 1)
            return np.where(is_predictable, ratios, np.inf)
        parts = []
        for training, scored in self._splits:
            # A direction that the training rows do not span keeps its coefficient from all rows.
            z = basis[:, training]
            gram = z @ z.T + RANK_TOLERANCE * np.eye(len(z))
            corrections = np.linalg.solve(gram, z @ residuals[training])
            parts.append(residuals[scored] - corrections @ basis[:, scored])
        return np.concatenate(parts)

    def is_improvement(self, old_losses: Array, new_losses: Array, min_gain: float) -> bool:
        """Return whether the loss falls by the fraction `min_gain`, and by its standard error."""
        if not new_losses.sum() < (1 - min_gain) * old_losses.sum():
            return False
        gains = np.bincount(self._units, (old_losses - new_losses) / old_losses.sum())
        return bool(gains.mean() > gains.std() / math.sqrt(len(gains)))
