"""Predictive margins: the mean prediction over the training rows with some predictors overridden.

Every average effect, simple slope and effect chart is built from margins (Graubard and Korn, 1999).
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.inference.ols_inference import OLSInference
from lrdash.analysis.inference.sampling_distribution import compute_critical_value
from lrdash.analysis.inspection.slices import make_predictor_grid
from lrdash.data.design.matrix import Design
from lrdash.data.design.terms import evaluate_terms
from lrdash.utils.arrays import Array, Indices, make_slices, subsample_rows
from lrdash.utils.lazy import lazy_property

PredictorValues = Mapping[str, Array | float]  # by predictor name, on the model's scale


@dataclass(frozen=True, eq=False)
class Margin:
    """A mean prediction, or a difference of two.

    gradient: (1 + terms,) derivatives by the intercept and each coefficient, for the delta method.
        It is empty unless the method is least squares.
    """

    value: float
    gradient: Array

    def __sub__(self, other: "Margin") -> "Margin":
        return Margin(self.value - other.value, self.gradient - other.gradient)

    def __mul__(self, factor: float) -> "Margin":
        return Margin(self.value * factor, self.gradient * factor)

    def to_log(self, offset: float) -> "Margin":
        """Return the logarithm of `offset` plus the margin, which must be positive."""
        argument = self.value + offset
        return Margin(float(np.log(argument)), self.gradient / argument)


class _Removal(NamedTuple):
    """The terms that some predictors enter, and their (rows, len(term_indices)) observed values."""

    term_indices: Indices
    term_values: Array
    term_sums: Array


class Override(NamedTuple):
    """Overridden predictors, the terms that they replace, and those that are then not zero.

    term_values: (rows, len(term_indices)).
    """

    predictor_values: PredictorValues
    removal: _Removal
    term_indices: list[int]
    term_values: Array

    def compute_changes(self) -> Array:
        """Return the (rows, removed terms) differences from the observed terms."""
        changes = -self.removal.term_values
        changes[:, self.removal.term_indices.searchsorted(self.term_indices)] += self.term_values
        return changes


@dataclass(frozen=True, eq=False)
class PredictiveMargins(ABC):
    """The margins of one model. It holds a sample of the rows, so it is not cached."""

    model: FittedModel

    batch_size: ClassVar[int]  # the margins that are predicted in one call
    derivative_step: ClassVar[float]  # half the step of a central difference, in SDs

    def choose_curve_point_count(self, name: str) -> int:
        """Return the number of points in the effect chart of predictor `name`."""
        return 40

    @property
    @abstractmethod
    def _max_rows(self) -> int: ...

    @abstractmethod
    def _predict_overrides(self, overrides: Sequence[Override]) -> list[Array]:
        """Return the (rows,) predictions under each override."""

    @abstractmethod
    def _is_estimable(self, override: Override) -> bool:
        """Return whether the margin is the same whichever aliased term is dropped."""

    @abstractmethod
    def uses_terms(self, term_indices: list[int]) -> bool:
        """Return whether any of these terms affects the predictions."""

    @abstractmethod
    def has_varying_slope(self, name: str) -> bool:
        """Return whether the slope of predictor `name` can depend on its own value."""

    @property
    def design(self) -> Design:
        return self.model.design

    @property
    def inference(self) -> OLSInference | None:
        return self.model.inference

    @lazy_property
    def rows(self) -> Indices:
        """The training rows that margins average over."""
        return subsample_rows(self.design.train_rows, self._max_rows)

    @lazy_property
    def values(self) -> dict[str, Array]:
        """Each predictor's observed values in `rows`."""
        return {name: values[self.rows] for name, values in self.design.values.items()}

    @lazy_property
    def _x(self) -> Array:
        return self.design.encode_rows(self.rows)

    @lazy_property
    def _x_sums(self) -> Array:
        return self._x.sum(axis=0)

    @lazy_property
    def _term_indices_by_level(self) -> dict[tuple[str, float | None], list[int]]:
        """The terms of each predictor by their level of it, which is None for a number."""
        indices: dict[tuple[str, float | None], list[int]] = defaultdict(list)
        for index, term in enumerate(self.design.terms):
            for factor in term.factors:
                indices[factor.column, factor.level].append(index)
        return dict(indices)

    @lazy_property
    def _removals(self) -> dict[tuple[str, ...], _Removal]:
        """The latest result of `_remove_predictors`, which the next margins usually share."""
        return {}

    def compute_margin(
        self,
        predictor_values: PredictorValues,
        response_scale: bool = True,
        row_multiplier: Array | float = 1,
    ) -> Margin:
        """Return the mean prediction, which is NaN where it is not estimable.

        predictor_values: a scalar or (rows,) array for each predictor to override.
        response_scale: whether to invert a log of the target, with smearing, before averaging.
        row_multiplier: a scalar or (rows,) factor applied to each prediction.
        """
        return self.compute_margins([predictor_values], response_scale, row_multiplier)[0]

    def compute_margins(
        self,
        grid: Sequence[PredictorValues],
        response_scale: bool = True,
        row_multiplier: Array | float = 1,
    ) -> list[Margin]:
        """Return `compute_margin` at each point of `grid`."""
        margins = []
        for batch in make_slices(len(grid), self.batch_size):
            overrides = [self._make_override(predictor_values) for predictor_values in grid[batch]]
            for override, predicted in zip(
                overrides, self._predict_overrides(overrides), strict=True
            ):
                margins.append(
                    self._average_predictions(override, predicted, response_scale, row_multiplier)
                )
        return margins

    def compute_curve(self, name: str) -> tuple[Array, list[Margin]]:
        """Return a grid over continuous predictor `name`, and the margin at each point, cached."""
        if name not in self._curves:
            grid = make_predictor_grid(self.design, name, self.choose_curve_point_count(name))
            self._curves[name] = grid, self.compute_margins([{name: x} for x in grid])
        return self._curves[name]

    @lazy_property
    def _curves(self) -> dict[str, tuple[Array, list[Margin]]]:
        return {}

    def compute_error(self, margin: Margin) -> tuple[float, float]:
        """Return the delta-method standard error and its degrees of freedom.

        Both are NaN unless the method is least squares and the margin can be tested.
        """
        inference = self.inference
        if not inference or not inference.residual_df or np.isnan(margin.value):
            return np.nan, np.nan
        coefficient_indices = inference.retained_terms + 1
        if inference.has_intercept:
            coefficient_indices = np.append(0, coefficient_indices)
        return inference.distribution.compute_contrast_error(margin.gradient[coefficient_indices])

    def compute_interval(self, margin: Margin) -> tuple[float, float, float]:
        """Return the margin's value, and the lower and upper bounds of its 95% interval."""
        std_error, df = self.compute_error(margin)
        half_width = float(compute_critical_value(df, 0.95)) * std_error
        return margin.value, margin.value - half_width, margin.value + half_width

    def _evaluate_terms(self, term_indices: list[int], predictor_values: PredictorValues) -> Array:
        row_count = len(self.rows)
        terms = tuple(self.design.terms[index] for index in term_indices)
        inputs = {
            name: np.broadcast_to(predictor_values.get(name, self.values[name]), row_count)
            for name in {name for term in terms for name in term.columns}
        }
        return evaluate_terms(terms, inputs, slice(None), np.empty((len(terms), row_count))).T

    def _remove_predictors(self, names: tuple[str, ...]) -> _Removal:
        if names not in self._removals:
            indices = sorted({index for name in names for index in self.design.term_indices[name]})
            values = self._evaluate_terms(indices, {})
            self._removals.clear()
            self._removals[names] = _Removal(
                np.array(indices, dtype=np.intp), values, values.sum(axis=0)
            )
        return self._removals[names]

    def _make_override(self, predictor_values: PredictorValues) -> Override:
        """Evaluate only the terms that can be nonzero, which skips other levels' indicators."""
        term_indices: set[int] = set()
        for name, value in predictor_values.items():
            if self.design.encoders[name].levels and not isinstance(value, np.ndarray):
                term_indices.update(self._term_indices_by_level.get((name, value), ()))
            else:
                term_indices.update(self.design.term_indices[name])
        indices = sorted(term_indices)
        removal = self._remove_predictors(tuple(predictor_values))
        return Override(
            predictor_values, removal, indices, self._evaluate_terms(indices, predictor_values)
        )

    def _average_predictions(
        self,
        override: Override,
        predicted: Array,
        response_scale: bool = True,
        row_multiplier: Array | float = 1,
    ) -> Margin:
        row_weights = np.broadcast_to(row_multiplier / len(predicted), len(predicted))
        derivatives = row_weights  # of the margin by each row's linear predictor
        target = self.design.target
        if response_scale and target.log:
            medians = target.decode(predicted)
            predicted = target.convert_median_to_mean(medians, self.model.smearing_factor)
            derivatives = row_weights * (predicted + target.log_offset)
        gradient = np.zeros(0)
        if self.inference:
            gradient = self._compute_gradient(override, derivatives)
        is_defined = (
            self._has_observed_cells(override.predictor_values)
            and self._is_estimable(override)
            and self._main_effect_names.issuperset(override.predictor_values)
        )
        return Margin(float(row_weights @ predicted) if is_defined else np.nan, gradient)

    def _compute_gradient(self, override: Override, derivatives: Array) -> Array:
        """Return `Margin.gradient`, from the (rows,) derivatives by each linear predictor."""
        removal = override.removal
        if np.ptp(derivatives):
            totals, removed = derivatives @ self._x, derivatives @ removal.term_values
        else:
            totals, removed = derivatives[0] * self._x_sums, derivatives[0] * removal.term_sums
        # Without fixed effects to subtract, a removed term must be exactly zero.
        totals[removal.term_indices] = (
            totals[removal.term_indices] - removed if self.design.fixed_effects else 0
        )
        totals[override.term_indices] += derivatives @ override.term_values
        return np.append(derivatives.sum(), totals)

    @lazy_property
    def _main_effect_names(self) -> set[str]:
        """Predictors with a term of their own. Fixed effects absorb group-level ones."""
        return {term.columns[0] for term in self.design.terms if len(term.factors) == 1}

    def _has_observed_cells(self, predictor_values: PredictorValues) -> bool:
        if not self.design.incomplete_interactions:
            return True
        row_count = len(self.rows)
        overridden = {
            name: np.broadcast_to(value, row_count) for name, value in predictor_values.items()
        }
        return self.design.has_observed_cells(self.values | overridden, row_count)
