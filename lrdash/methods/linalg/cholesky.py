"""Solve ZᵀZ x = b by a Cholesky factorization that is updated as columns enter and leave."""

from collections.abc import Callable

import numpy as np
from scipy import linalg
from scipy.linalg.lapack import dpotrf, dtrtrs

from lrdash.utils.arrays import Array, Indices

GramBlockGetter = Callable[[Indices, Indices], Array]

FALLBACK_DAMPING = 1e-10  # the relative increase of the diagonal if the factorization fails


class IncrementalCholesky:
    """The upper triangular factor R of ZᵀZ, for a subset of `column_count` columns.

    Columns are factorized in their order of entry. When one leaves, only the later ones are
    factorized again. That is cheap, since the columns that leave are usually recent.
    """

    def __init__(self, column_count: int) -> None:
        self._factorized_columns = np.zeros(0, dtype=np.intp)
        self._r = np.zeros((0, 0), order="F")  # R is its leading block
        self._index_by_column = np.full(column_count, -1)  # scratch space, all −1 between calls

    def solve_system(self, columns: Indices, get_gram_block: GramBlockGetter, b: Array) -> Array:
        """Return (ZᵀZ)⁻¹b for the `columns` of Z. Both `b` and the result are (len(columns),).

        get_gram_block: returns a block of ZᵀZ for row and column indices into `columns`.
        """
        size = len(columns)
        order, reused_count = self._order_columns(columns)
        if not self._extend_factor(order, reused_count, get_gram_block):
            # Rounding error has made ZᵀZ indefinite, so damp it more for this solve only.
            self._factorized_columns = columns[order[:reused_count]]
            gram = get_gram_block(np.arange(size), np.arange(size))
            damped_gram = gram + FALLBACK_DAMPING * np.diag(gram.diagonal())
            return linalg.solve(damped_gram, b, assume_a="gen")
        self._factorized_columns = columns[order]

        r = self._r[:, :size]
        forward_solution = dtrtrs(r, b[order], trans=1)[0]
        solution = np.empty(size)
        solution[order] = dtrtrs(r, forward_solution)[0]
        return solution

    def _order_columns(self, columns: Indices) -> tuple[Indices, int]:
        """Return a permutation of `columns`, and the length of its prefix that R already has."""
        self._index_by_column[columns] = np.arange(len(columns))
        previous_indices = self._index_by_column[self._factorized_columns]
        self._index_by_column[columns] = -1

        # R is valid up to the first column that has left.
        removed = (previous_indices < 0).nonzero()[0]
        reused_indices = previous_indices[: removed[0]] if len(removed) else previous_indices
        is_new = np.ones(len(columns), dtype=bool)
        is_new[reused_indices] = False
        return np.concatenate([reused_indices, is_new.nonzero()[0]]), len(reused_indices)

    def _extend_factor(self, order: Indices, start: int, get_gram_block: GramBlockGetter) -> bool:
        """Compute the columns of R for `order[start:]`. Return whether that succeeded."""
        size = len(order)
        if size > len(self._r):
            capacity = size * 3 // 2
            self._r = np.asfortranarray(np.pad(self._r, (0, capacity - len(self._r))))
        if start == size:
            return True
        block = get_gram_block(order[start:], order).T
        if start:
            upper_block = dtrtrs(self._r[:, :start], block[:start], trans=1)[0]
            self._r[:start, start:size] = upper_block
            block[start:] -= upper_block.T @ upper_block
        diagonal_block, status = dpotrf(block[start:])
        self._r[start:size, start:size] = diagonal_block
        return status == 0
