"""Median imputation per training set, so that no validation fold leaks into its own fill values.

Changing a column's fill value by δ adds δ times its missing-value indicator to the column. The one
pass over the rows therefore includes those indicators, and the factor for any other fill value is
a linear combination of the columns of the resulting factor.
"""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from lrdash.data.design.matrix import Design
from lrdash.data.design.terms import Term, TermFactor
from lrdash.utils.arrays import Array, Indices, compute_column_norms, subsample_rows
from lrdash.utils.lazy import lazy_property

MAX_MEDIAN_SAMPLE_ROWS = 50_000
# A value below this fraction of the adjustment that produced it is treated as rounding error.
ROUNDING_TOLERANCE = 1e-12
# Prepended to a column's name, to name its missing-value indicator without a collision.
_INDICATOR_PREFIX = "\0"


class _Adjustment(NamedTuple):
    """Add an indicator term to a model term, times the product of δ over `changed_factors`."""

    term_index: int
    indicator_index: int
    changed_factors: tuple[TermFactor, ...]


class FoldImputer:
    """Computes a training set's fill values, and applies them to a factor.

    indicator_terms: the extra columns for the pass over the rows.
    indicator_values: the missing-value masks that those columns are evaluated from, by name.
    """

    def __init__(self, design: Design) -> None:
        self.design = design
        self.indicator_values: dict[str, np.ndarray] = {
            _INDICATOR_PREFIX + name: mask for name, mask in design.missing_masks.items()
        }
        self.indicator_terms: tuple[Term, ...] = ()
        self._adjustments: list[_Adjustment] = []
        if design.missing_masks:
            self.indicator_terms, self._adjustments = _build_adjustments(design)

    def compute_medians(self, folds: Indices, fold_indices: np.ndarray) -> dict[str, float]:
        """Return the median of each imputed column over the rows in `folds`, on the model's scale.

        fold_indices: (training rows,), the fold of each training row.

        A column with no observed value in those rows is omitted.
        """
        positions, values = self._sample
        is_selected = np.isin(fold_indices[positions], folds)
        sorted_values = np.sort(values[:, is_selected], axis=1)  # NaN sorts last.
        medians = {}
        for name, column in zip(self.design.missing_masks, sorted_values, strict=True):
            observed_count = np.searchsorted(column, np.nan)
            if not observed_count:
                continue
            encoder = self.design.encoders[name]
            lower_median = column[(observed_count - 1) // 2]
            upper_median = column[observed_count // 2]
            if encoder.kind == "yes/no":
                median = lower_median
            else:
                median = lower_median / 2 + upper_median / 2
            medians[name] = encoder.transform_scalar(median)
        return medians

    def impute_factor(self, factor: Array, fill_values: Mapping[str, float]) -> Array:
        """Return the factor of √w [1 X y] with `fill_values` in the missing cells.

        factor: the factor of √w [1 X y indicators], with the design's fill values.
        fill_values: the new fill value of each column, on the model's scale.

        The result has terms + 2 columns, and at most that many rows.
        """
        column_count = len(self.design.terms) + 2
        imputed = factor[:, :column_count].copy()
        column_norms = compute_column_norms(factor)
        adjustment_norms = np.zeros(column_count)
        adjustments = self._adjustments if fill_values else []
        for term_index, indicator_index, changed_factors in adjustments:
            deltas = [self._compute_delta(changed, fill_values) for changed in changed_factors]
            multiplier = np.prod(deltas)
            term_column = 1 + term_index
            indicator_column = column_count + indicator_index
            imputed[:, term_column] += multiplier * factor[:, indicator_column]
            adjustment_norms[term_column] += abs(multiplier) * column_norms[indicator_column]

        # If the new fill value makes a term constant, make it exactly so. A solver would otherwise
        # fit the rounding error that is left.
        tolerances = ROUNDING_TOLERANCE * adjustment_norms
        ones = imputed[:, 0]
        means = ones @ imputed / (ones @ ones)
        means[np.abs(means) * column_norms[0] < tolerances] = 0
        is_constant = compute_column_norms(imputed - np.outer(ones, means)) < tolerances
        imputed[:, is_constant] = np.outer(ones, means[is_constant])

        if len(imputed) > column_count:
            return qr(imputed, mode="r")[0][:column_count]
        return imputed

    @lazy_property
    def _sample(self) -> tuple[Indices, Array]:
        """(n,) positions among the training rows, and the (imputed columns, n) raw values there."""
        design = self.design
        positions = subsample_rows(
            np.arange(len(design.train_rows)), MAX_MEDIAN_SAMPLE_ROWS, design.spec.seed
        )
        rows = design.train_rows[positions]
        values = np.array([design.columns[name].values[rows] for name in design.missing_masks])
        return positions, values

    def _compute_delta(self, term_factor: TermFactor, fill_values: Mapping[str, float]) -> float:
        """Return δ, the change that `fill_values` makes to `term_factor` in a missing cell."""
        encoder = self.design.encoders[term_factor.column]
        assert encoder.fill_value is not None
        old_fill = encoder.transform_scalar(encoder.fill_value)
        new_fill = fill_values.get(term_factor.column, old_fill)
        old_value, new_value = term_factor.evaluate_factor(np.array([old_fill, new_fill]))
        return float(new_value - old_value)


def _build_adjustments(design: Design) -> tuple[tuple[Term, ...], list[_Adjustment]]:
    """Return the distinct indicator terms of `design`, and the adjustments that use them.

    A term has at most two factors. With indicators i and j, the product a b becomes
    (a + δ₁ i)(b + δ₂ j), so it needs one adjustment per imputed factor and one for the pair.
    """
    indicator_indices: dict[frozenset[TermFactor], int] = {}
    adjustments = []
    for term_index, term in enumerate(design.terms):
        imputed = [factor for factor in term.factors if factor.column in design.missing_masks]
        for changed in (*combinations(imputed, 1), *combinations(imputed, 2)):
            factors = frozenset(
                _make_indicator(factor) if factor in changed else factor for factor in term.factors
            )
            indicator_index = indicator_indices.setdefault(factors, len(indicator_indices))
            adjustments.append(_Adjustment(term_index, indicator_index, changed))
    terms = tuple(Term("", tuple(sorted(factors, key=str))) for factors in indicator_indices)
    return terms, adjustments


def _make_indicator(term_factor: TermFactor) -> TermFactor:
    return TermFactor(_INDICATOR_PREFIX + term_factor.column, level=1)
