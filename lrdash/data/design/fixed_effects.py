"""Absorption of fixed effects by demeaning, which needs no indicator columns.

A factor is a column with one effect per level. Regressing the demeaned target on the demeaned
terms gives the slopes and residuals of the regression with indicators (Frisch, Waugh and Lovell).
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg

from lrdash.utils.arrays import Array, Indices, Mask
from lrdash.utils.errors import DataError
from lrdash.utils.lazy import lazy_property
from lrdash.utils.threads import map_in_threads

SOLVER_TOLERANCE = 1e-12  # relative to the largest possible sum of a column within one level
MAX_SOLVER_ITERATIONS = 10_000
MAX_DENSE_CELLS_PER_ROW = 4
MAX_DENSE_GRAPH_LEVELS = 200
MIN_WITHIN_FRACTION = 1e-10  # a column with less of its variance left is absorbed


class Demeaner:
    """Weighted least squares of any column on some factors.

    The factor with the most levels is eliminated by taking its means. The others are solved for by
    conjugate gradients on the Schur complement.

    codes: each factor's (rows,) levels, numbered consecutively from 0.
    weights: (rows,), or None for equal weights.
    """

    def __init__(self, codes: Sequence[Indices], weights: Array | None) -> None:
        self.codes = codes
        self.weights = weights
        self.level_weights = [np.bincount(levels, weights).astype(float) for levels in codes]
        self.total_weight = float(self.level_weights[0].sum())
        self.largest_factor = int(np.argmax([len(levels) for levels in self.level_weights]))
        # Unlike `bincount`, a product with these (levels, rows) matrices releases the GIL.
        ones, row_starts = np.ones(len(codes[0])), np.arange(len(codes[0]) + 1)
        self._indicators = [sparse.csc_array((ones, levels, row_starts)) for levels in codes]
        self._others = [index for index in range(len(codes)) if index != self.largest_factor]
        self._cross_weights = {
            (first, second): self._build_cross_table(first, second)
            for first in range(len(codes))
            for second in self._others
            if first != second
        }

    def _build_cross_table(self, first: int, second: int) -> Array | sparse.csr_array:
        """Return the total weight of each pair of levels of two factors."""
        first_codes, second_codes = self.codes[first], self.codes[second]
        shape = len(self.level_weights[first]), len(self.level_weights[second])
        weights = np.ones(len(first_codes)) if self.weights is None else self.weights
        if math.prod(shape) > MAX_DENSE_CELLS_PER_ROW * len(weights):
            return sparse.csr_array((weights, (first_codes, second_codes)))
        return np.bincount(
            first_codes * shape[1] + second_codes, weights, math.prod(shape)
        ).reshape(shape)

    @lazy_property
    def rank(self) -> int:
        """The number of estimable effects besides a constant.

        It is exact for up to two factors, and otherwise may be slightly too large.
        """
        rank = len(self.level_weights[self.largest_factor]) - 1
        for other in self._others:
            links = self._cross_weights[self.largest_factor, other]
            # Each connected set of levels makes one effect redundant.
            rank += links.shape[1] - _count_components(links)
        return int(rank)

    def solve_effects(self, column: Array) -> tuple[list[Array], float]:
        """Return each factor's (levels,) centred effects, and the fraction of variance left."""
        centred = column - np.average(column, weights=self.weights)
        weighted = centred if self.weights is None else centred * self.weights
        total_squares = float(np.einsum("i,i", centred, weighted))
        sums = [indicators @ weighted for indicators in self._indicators]
        effects = self._solve_other_effects(sums, total_squares) if self._others else {}
        effects[self.largest_factor] = self._solve_largest(sums[self.largest_factor], effects)
        ordered = [
            effects[index] - np.average(effects[index], weights=level_weights)
            for index, level_weights in enumerate(self.level_weights)
        ]
        explained_squares = sum(map(np.dot, ordered, sums))
        return ordered, 1 - explained_squares / total_squares if total_squares else 1.0

    def demean_column(self, column: Array) -> Array:
        """Return the (rows,) `column` less its effects, or zeros if they determine it."""
        effects, within_fraction = self.solve_effects(column)
        if within_fraction < MIN_WITHIN_FRACTION:
            return np.zeros(len(column))
        return column - sum(map(np.take, effects, self.codes))

    def _solve_largest(self, sums: Array, effects: Mapping[int, Array]) -> Array:
        """Return the largest factor's effects, given its `sums` and the others' `effects`."""
        for other, values in effects.items():
            sums = sums - self._cross_weights[self.largest_factor, other] @ values
        return sums / self.level_weights[self.largest_factor]

    def _predict_other_sums(self, largest_sums: Array, effects: Mapping[int, Array]) -> Array:
        """Return the fitted sums of the other factors' levels, concatenated."""
        largest_effects = self._solve_largest(largest_sums, effects)
        parts = []
        for index in self._others:
            sums = self._cross_weights[self.largest_factor, index].T @ largest_effects
            for other, values in effects.items():
                is_own = other == index
                weights = self.level_weights[index]
                sums += weights * values if is_own else self._cross_weights[index, other] @ values
            parts.append(sums)
        return np.concatenate(parts)

    def _solve_other_effects(self, sums: list[Array], total_squares: float) -> dict[int, Array]:
        weights = np.concatenate([self.level_weights[index] for index in self._others])
        bounds = np.cumsum([len(sums[index]) for index in self._others])[:-1]
        largest_sums = sums[self.largest_factor]

        def split_effects(vector: Array) -> dict[int, Array]:
            return dict(zip(self._others, np.split(vector, bounds), strict=True))

        def multiply_vector(vector: Array) -> Array:
            return self._predict_other_sums(0 * largest_sums, split_effects(vector))

        other_sums = np.concatenate([sums[index] for index in self._others])
        solution, has_failed = cg(
            LinearOperator((len(weights), len(weights)), multiply_vector, dtype=float),
            other_sums - self._predict_other_sums(largest_sums, {}),
            rtol=0,
            atol=SOLVER_TOLERANCE * np.sqrt(total_squares * weights.max()),
            maxiter=MAX_SOLVER_ITERATIONS,
            M=sparse.diags_array(1 / weights),
        )
        if has_failed:
            raise DataError("The fixed effects did not converge. Absorb fewer columns.")
        return split_effects(solution)

    def sum_level_shares(self, positions: Indices | slice, factors: Sequence[int]) -> Array:
        """Return, at some rows, the sum over `factors` of the row's share of its level's weight."""
        shares = np.zeros(len(self.codes[0][positions]))
        for index in factors:
            shares += 1 / self.level_weights[index][self.codes[index][positions]]
        return shares if self.weights is None else shares * self.weights[positions]

    def compute_leverage(self, positions: Indices | slice) -> Array:
        """Return the leverage that the factors add to that of a constant, at some rows.

        It is exact for one factor or a balanced panel, and otherwise approximate.
        """
        weights = 1 if self.weights is None else self.weights[positions]
        shares = self.sum_level_shares(positions, range(len(self.codes)))
        return shares - len(self.codes) * weights / self.total_weight


def _count_components(links: Array | sparse.csr_array) -> int:
    """Return the connected components of the graph that joins two factors' levels by `links`."""
    if isinstance(links, np.ndarray) and links.shape[1] <= MAX_DENSE_GRAPH_LEVELS:
        graph = links.T @ links > 0  # joins the smaller factor's levels directly
    else:
        links = sparse.csr_array(links)
        graph = sparse.block_array([[None, links], [sparse.csr_array(links.shape[::-1]), None]])
    return int(connected_components(graph, directed=False)[0])


@dataclass(frozen=True, eq=False)
class FixedEffects:
    """The effects that demeaning subtracts, as fitted on the training rows.

    names: the factors' columns.
    demeaner: for the training rows.
    term_effects: for each factor, (terms, levels).
    target_effects: for each factor, (levels,).
    """

    names: tuple[str, ...]
    demeaner: Demeaner
    term_effects: list[Array]
    target_effects: list[Array]

    @property
    def level_counts(self) -> dict[str, int]:
        """The number of levels of each factor, by name."""
        return dict(zip(self.names, map(len, self.target_effects), strict=True))

    def subtract_term_effects(
        self, columns: Array, values: Mapping[str, Array], rows: Indices | slice
    ) -> None:
        """Demean the (terms, rows) `columns` in place. `values` has each factor's levels."""
        for name, effects in zip(self.names, self.term_effects, strict=True):
            columns -= effects.take(values[name][rows].astype(np.intp), axis=1)

    def sum_target_effects(self, values: Mapping[str, Array]) -> Array:
        """Return the (rows,) part of the target that demeaning removes, NaN for an unseen level."""
        # `fmax` turns NaN into −1, which selects the appended NaN.
        return reduce(
            np.add,
            (
                np.append(effects, np.nan)[np.fmax(values[name], -1).astype(np.intp)]
                for name, effects in zip(self.names, self.target_effects, strict=True)
            ),
        )

    def estimate_effects(self, slopes: Array) -> dict[str, Array]:
        """Return each factor's (levels,) effects on the target, given the (terms,) `slopes`."""
        tables = zip(self.names, self.target_effects, self.term_effects, strict=True)
        return {name: target - slopes @ terms for name, target, terms in tables}

    def list_nested_factors(self, groups: Indices) -> list[int]:
        """Return the factors whose every level lies within one of the training rows' `groups`."""
        nested = []
        for index, levels in enumerate(self.demeaner.codes):
            group_of_level = np.zeros(len(self.target_effects[index]), dtype=np.intp)
            group_of_level[levels] = groups
            if np.array_equal(group_of_level[levels], groups):
                nested.append(index)
        return nested

    @lazy_property
    def error_inflation(self) -> float:
        """The RMSE of a new row of a known level, over that of the demeaned training rows.

        Demeaning leaves a row of leverage h with 1 − h of the noise variance, whereas predicting
        it from the other rows has 1 / (1 − h) of it.
        """
        complements = 1 - self.demeaner.compute_leverage(slice(None))
        complements -= 1 / len(complements)
        predictable = complements[complements > 1e-9]
        if not len(predictable):
            return 1.0
        return float(np.sqrt(np.mean(1 / predictable) * len(complements) / predictable.sum()))


def fit_fixed_effects(
    names: tuple[str, ...],
    demeaner: Demeaner,
    y: Array,
    evaluate_term: Callable[[int], Array],
    term_count: int,
) -> tuple[FixedEffects, Mask]:
    """Return the effects of the terms that are not absorbed, and the (terms,) mask of those.

    y: the target in the training rows.
    evaluate_term: returns the term at an index in the training rows.
    """

    def solve_column(index: int) -> tuple[list[Array], float]:
        return demeaner.solve_effects(y if index == term_count else evaluate_term(index))

    *term_results, (target_effects, within_fraction) = map_in_threads(
        solve_column, range(term_count + 1)
    )
    is_retained = np.array([fraction >= MIN_WITHIN_FRACTION for _, fraction in term_results])
    if within_fraction < MIN_WITHIN_FRACTION or not is_retained.any():
        subject = "the target" if is_retained.any() else "every predictor"
        raise DataError(
            f"The fixed effects of {' and '.join(names)} determine {subject}, so there is nothing "
            "left to estimate. Absorb fewer columns, or use ones that vary within the groups."
        )
    retained = [effects for effects, fraction in term_results if fraction >= MIN_WITHIN_FRACTION]
    term_effects = [np.array(factor_effects) for factor_effects in zip(*retained, strict=True)]
    return FixedEffects(names, demeaner, term_effects, target_effects), is_retained
