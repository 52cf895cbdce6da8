"""`Design`: a table and a `DesignSpec` as a regression problem.

The design matrix is never stored. Blocks of it are evaluated on demand from the table's columns,
so a design needs almost no additional memory.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lrdash.data.columns import Columns
from lrdash.data.design.fixed_effects import FixedEffects
from lrdash.data.design.interaction_cells import InteractionCells
from lrdash.data.design.terms import Term, evaluate_terms
from lrdash.data.detection import target_leakage
from lrdash.data.preprocessing.encoders import ColumnEncoder
from lrdash.data.preprocessing.row_selection import DroppedRows
from lrdash.data.spec import EMPTY_MAPPING, DesignSpec
from lrdash.data.structure import Structure, Time
from lrdash.utils.arrays import Array, Indices, Mask
from lrdash.utils.lazy import lazy_property

TYPICAL_VALUE_SAMPLE_SIZE = 10_000
TWO_VALUE_SCREEN_SIZE = 100  # a few rows rule out most predictors


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """The terms, the response and the rows of a regression problem.

    Each (rows,) array covers every row of `columns`. `train_rows` and `test_rows` index into them.
    With count weights, they list a row once for each observation.

    raw_columns: the columns as given.
    columns: those after `prepare_columns`, with any absorbed column made categorical.
    input_encoders: the encoders of the table's columns that new rows must supply.
    encoders: the encoders of the predictors and seasons that the terms are built from, and of the
        absorbed columns.
    values: the (rows,) encoded values of each of `encoders`.
    y: the (rows,) target on the model's scale.
    weights: the (rows,) weights, or None if the fit is unweighted.
    clusters: the (rows,) group codes, or period codes from the earliest. None if independent.
    group_column: the column of a `Groups` structure or, under `Time`, of a panel's groups.
    fixed_effects: those that are absorbed, if any. They stay as fitted if `train_rows` is replaced.
    incomplete_interactions: the interactions in which a pair of levels has no training row.
    missing_masks: the (rows,) mask of imputed values, for each numeric predictor that has one in
        a training row.
    fold_fill_values: the values that one fold's model imputes instead, by predictor name.
    source_design: the design that a search changed into this one, if any.
    """

    raw_columns: Columns
    columns: Columns
    spec: DesignSpec
    predictors: tuple[str, ...]
    target: ColumnEncoder
    input_encoders: dict[str, ColumnEncoder]
    encoders: dict[str, ColumnEncoder]
    values: dict[str, Array]
    terms: tuple[Term, ...]
    y: Array
    weights: Array | None
    train_rows: Indices
    test_rows: Indices
    dropped: tuple[DroppedRows, ...]
    notes: tuple[str, ...]
    structure: Structure
    clusters: Indices | None
    group_column: str | None
    fixed_effects: FixedEffects | None
    incomplete_interactions: tuple[InteractionCells, ...]
    missing_masks: dict[str, Mask]
    fold_fill_values: Mapping[str, float] = EMPTY_MAPPING
    source_design: "Design | None" = None

    @property
    def absorbed(self) -> tuple[str, ...]:
        """The names of the columns whose fixed effects are absorbed."""
        return self.fixed_effects.names if self.fixed_effects else ()

    @property
    def lag_names(self) -> list[str]:
        """The inputs that are lags or differences, which one new row alone cannot determine."""
        return [name for name in self.input_encoders if name in self.columns.derived]

    @lazy_property
    def within_y(self) -> Array:
        """The (rows,) target less any fixed effects, which is what the methods fit."""
        if not self.fixed_effects:
            return self.y
        return self.y - self.fixed_effects.sum_target_effects(self.values)

    def add_fixed_effects(self, predicted: Array, rows: Indices) -> Array:
        """Convert (..., rows) predictions of `within_y` to predictions of `y`."""
        return predicted + (self.y[rows] - self.within_y[rows]) if self.fixed_effects else predicted

    @property
    def groups(self) -> Indices | None:
        """The (rows,) codes of `group_column`, if there is one. Missing values share one code."""
        return None if self.group_column is None else self.columns[self.group_column].ranks + 1

    @property
    def periods(self) -> Indices | None:
        """The (rows,) period codes, or None unless the rows are in time order."""
        return self.clusters if isinstance(self.structure, Time) else None

    @property
    def resolved_spec(self) -> DesignSpec:
        """The spec with the selected predictors and the detected structure made explicit."""
        return replace(self.spec, predictors=self.predictors, structure=self.structure)

    def has_observed_cells(self, values: Mapping[str, Array], row_count: int) -> bool:
        """Return whether training rows cover every pair of interacting levels in `values`.

        values: (row_count,) encoded values, by predictor name.
        """
        return all(
            interaction.observed_mask.flat[
                interaction.locate_cells(values, np.arange(row_count))
            ].all()
            for interaction in self.incomplete_interactions
        )

    @lazy_property
    def has_binary_target(self) -> bool:
        """Whether the target is yes/no or 0/1, which makes this a linear probability model."""
        if (self.target.low, self.target.high) != (0, 1):
            return False
        return bool(np.isin(self.y[self.train_rows], (0, 1)).all())

    def clip_probabilities(self, values: Array) -> Array:
        """Return `values` limited to [0, 1] if the target is binary, and otherwise unchanged."""
        return values.clip(0, 1) if self.has_binary_target else values

    @lazy_property
    def leakage_warning(self) -> str | None:
        """A warning that names the predictors which leak the target, or None if none does."""
        return target_leakage.describe_leakage(self.columns, self.target.name, self.predictors)

    @lazy_property
    def is_unpenalised(self) -> Mask:
        """The (terms,) mask of the terms built only from predictors in `spec.keep`."""
        unpenalised_names = set(self.spec.keep)
        if not unpenalised_names:
            return np.zeros(len(self.terms), dtype=bool)
        return np.array([unpenalised_names.issuperset(term.columns) for term in self.terms])

    @lazy_property
    def is_selected(self) -> Mask:
        """The (terms,) mask of the logs, curves, seasons and products that a search chose."""
        names = set(self.spec.selected)
        if not names:
            return np.zeros(len(self.terms), dtype=bool)

        def is_selected_term(term: Term) -> bool:
            encoders = [self.encoders[name] for name in term.columns]
            is_plain = not (term.is_curved or encoders[0].log or encoders[0].season)
            if is_plain and len(encoders) == 1:
                return False
            return all(encoder.source_column in names for encoder in encoders)

        return np.array([is_selected_term(term) for term in self.terms])

    @property
    def has_selected_terms(self) -> bool:
        """Whether a search chose any of the terms, or the log of the target."""
        is_log_selected = self.target.log and self.target.name in self.spec.selected
        return is_log_selected or bool(self.is_selected.any())

    @lazy_property
    def term_names(self) -> list[str]:
        return [term.name for term in self.terms]

    @lazy_property
    def term_indices(self) -> dict[str, list[int]]:
        """The indices of the terms that involve each predictor, by predictor name."""
        indices: dict[str, list[int]] = {name: [] for name in self.encoders}
        for index, term in enumerate(self.terms):
            for name in term.columns:
                indices[name].append(index)
        return indices

    def find_discrete_values(self, name: str) -> dict[str, float]:
        """Return the encoded value of each group that predictor `name` defines, by label.

        The groups are its levels, or the values of a number that has only two. The result is empty
        for a continuous predictor.
        """
        encoder = self.encoders[name]
        if levels := encoder.discrete_levels:
            return {level: float(code) for code, level in enumerate(levels)}
        if not self._has_two_values(name):
            return {}
        values = self.values[name][self.train_rows]
        format_value = self.columns[name].format_value
        return {
            format_value(encoder.low): float(values.min()),
            format_value(encoder.high): float(values.max()),
        }

    def _has_two_values(self, name: str) -> bool:
        if len(np.unique(self.values[name][self.train_rows[:TWO_VALUE_SCREEN_SIZE]])) > 2:
            return False
        return len(pd.unique(self.values[name][self.train_rows])) == 2

    def has_curved_terms(self, name: str) -> bool:
        """Return whether predictor `name` has powers or a spline."""
        return any(self.terms[index].is_curved for index in self.term_indices[name])

    def encode_rows(self, rows: Indices | slice) -> Array:
        """Return the (rows, terms) block of the design matrix, as the methods fit it.

        Any `fold_fill_values` are applied, and any fixed effects are subtracted.
        """
        if self.fixed_effects:
            x = self.encode_values(self.values, rows)
            self.fixed_effects.subtract_term_effects(x.T, self.values, rows)
            return x
        if not self.fold_fill_values:
            return self.encode_values(self.values, rows)
        values = {name: column[rows] for name, column in self.values.items()}
        for name, fill_value in self.fold_fill_values.items():
            values[name] = np.where(self.missing_masks[name][rows], fill_value, values[name])
        return self.encode_values(values)

    def encode_values(self, values: dict[str, Array], rows: Indices | slice = slice(None)) -> Array:
        """Return the (rows, terms) matrix of the terms, in Fortran order and not demeaned.

        values: encoded values by predictor name, all of one length.
        rows: the elements of `values` to use.
        """
        if isinstance(rows, slice):
            first_column = next(iter(values.values()))
            row_count = len(first_column[rows])
        else:
            row_count = len(rows)
        return evaluate_terms(self.terms, values, rows, np.empty((len(self.terms), row_count))).T

    def get_weights(self, rows: Indices) -> Array:
        """Return the weights of `rows`, which are ones if the fit is unweighted."""
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]

    def compute_rss(self, rows: Indices, predicted: Array, response_scale: bool = False) -> Array:
        """Return the weighted residual sum of squares of each model.

        predicted: (rows,) or (models, rows) predictions on the model's scale.
        response_scale: whether to invert a log of the target first.
        """
        actual = self.y[rows]
        if response_scale:
            actual = self.target.decode(actual)
            predicted = self.target.decode(predicted)
        return (actual - predicted) ** 2 @ self.get_weights(rows)

    def compute_mean_square(self, rows: Indices, is_centred: bool) -> float:
        """Return the weighted mean square of the target in `rows`, about its mean or about zero."""
        y = self.y[rows]
        weights = self.get_weights(rows)
        centre = np.average(y, weights=weights) if is_centred else 0.0
        return float(np.average((y - centre) ** 2, weights=weights))

    @lazy_property
    def average_weight(self) -> float:
        """The harmonic mean of the training weights, which gives the mean noise variance."""
        if self.weights is None:
            return 1.0
        return float(1 / np.mean(1 / self.weights[self.train_rows]))

    def get_row_labels(self, rows: Indices) -> pd.Index:
        """Return the labels of `rows` in the frame's index."""
        return self.columns.row_labels[rows]

    @lazy_property
    def typical_values(self) -> dict[str, float]:
        """The mode of each discrete predictor and the median of the others, as encoded."""
        stride = max(len(self.train_rows) // TYPICAL_VALUE_SAMPLE_SIZE, 1)
        rows = self.train_rows[::stride]
        typical_values = {}
        for name, values in self.values.items():
            if self.encoders[name].kind in ("category", "yes/no"):
                typical_values[name] = float(np.bincount(values[rows].astype(np.intp)).argmax())
            elif self._has_two_values(name):
                typical_values[name] = float(np.quantile(values[rows], 0.5, method="lower"))
            else:
                typical_values[name] = float(np.median(values[rows]))
        return typical_values

    def encode_along(self, name: str, values: Array) -> Array:
        """Return the (len(values), terms) matrix in which predictor `name` takes `values`.

        The other predictors are fixed at `typical_values`.
        """
        constants = {
            other: np.full(len(values), value) for other, value in self.typical_values.items()
        }
        return self.encode_values(constants | {name: values})
