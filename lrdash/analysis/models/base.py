"""The interface that linear and local fitted paths share, and the records of their losses."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from lrdash.analysis.folds.subsets import RowSubset
from lrdash.analysis.models.scaling import Scaling
from lrdash.data.design.matrix import Design
from lrdash.methods.base import Method
from lrdash.utils.arrays import Array, Indices, Mask
from lrdash.utils.lazy import lazy_property

# Cross-validation does not select a model that has no fit for more than this fraction of rows.
MAX_UNSUPPORTED_FRACTION = 0.01
# Errors within this relative distance differ only by rounding, and count as equal.
MSE_TIE_TOLERANCE = 1e-12
UNIT_LEVERAGE_TOLERANCE = 1e-9


class RowFlag(NamedTuple):
    """A note for the predicted rows in `mask`."""

    mask: Mask
    note: str


class FoldLoss(NamedTuple):
    """The loss of each model of a path on one subset of rows.

    rss: (tuning values,), the weighted residual sums of squares.
    unsupported_fraction: the fraction of rows with no fit, for each model or for all of them.
    scored_row_count: the number of rows scored, which is fewer than all if they were sampled.
    """

    rss: Array
    unsupported_fraction: Array | float
    scored_row_count: int


@dataclass(frozen=True, eq=False)
class ValidationCurve:
    """The losses of a path, aggregated over all splits. Each array is (tuning values,)."""

    mse: Array
    std_error: Array
    unsupported_fraction: Array
    scored_row_count: int

    def select_index(self, rule: str) -> int:
        """Return the index of the model that `rule` selects. Ties go to the simpler model.

        rule: "min" for the lowest error, or "1se" for the simplest model within one standard
            error of the lowest.
        """
        max_unsupported = max(MAX_UNSUPPORTED_FRACTION, self.unsupported_fraction.min())
        is_eligible: Mask = self.unsupported_fraction <= max_unsupported
        mse = np.where(is_eligible, self.mse, np.inf)
        best_index = int(mse.argmin())
        min_mse = mse[best_index]
        tolerance = self.std_error[best_index] if rule == "1se" else MSE_TIE_TOLERANCE * min_mse
        return int(np.argmax(mse <= min_mse + tolerance))


@dataclass(frozen=True, eq=False)
class FittedPath(ABC):
    """One model per tuning value, from the simplest to the most flexible, fitted on one subset.

    In the methods, `index` selects a model, `x` is a (rows, terms) matrix of unscaled terms, and
    `rows` holds indices of rows of the table.
    """

    scaling: Scaling
    tuning_values: Array

    # Whether each prediction reads the training rows, which makes scoring expensive.
    is_memory_based: ClassVar[bool] = False

    @property
    def subset(self) -> RowSubset:
        """The rows that the path was fitted on."""
        return self.scaling.subset

    @property
    def design(self) -> Design:
        return self.subset.design

    @property
    def retained_terms(self) -> Indices:
        """The indices of the terms that are neither constant nor aliased."""
        return np.flatnonzero(self.scaling.is_varying)

    @lazy_property
    def is_sampled(self) -> bool:
        """Whether predicting every training row is too expensive, so that scores use a sample."""
        return len(self.limit_rows(self.design.train_rows)) < len(self.design.train_rows)

    @property
    def min_prediction_batch(self) -> int:
        """The minimum number of rows to pass to `predict_with_flags` at once."""
        return 256

    @abstractmethod
    def refit_path(self, method: Method, tuning_values: Array | None) -> Self:
        """Return the path of `method` on the same scaled rows.

        tuning_values: the grid, or None for a default one that includes `method.tuning_value`.
        """

    @abstractmethod
    def predict(self, x: Array, index: int) -> Array:
        """Return the (rows,) predictions at `x`, with a number even for an unsupported row."""

    @abstractmethod
    def predict_with_flags(self, x: Array, index: int) -> tuple[Array, list[RowFlag]]:
        """Return the (rows,) predictions at `x`, NaN where unsupported, and the rows' notes."""

    @abstractmethod
    def predict_rows(self, rows: Indices, index: int) -> Array:
        """Return the (rows,) predictions at `rows`, with a number even for an unsupported row."""

    @abstractmethod
    def compute_loss(self, subset: RowSubset) -> FoldLoss:
        """Return the loss of every model on `subset`, on the model's scale."""

    @abstractmethod
    def describe_model(
        self, method: Method, index: int, get_curve: Callable[[], ValidationCurve]
    ) -> list[str]:
        """Return the notes on one model.

        get_curve: returns the validation curve. It is a function because computing it is expensive.
        """

    @abstractmethod
    def get_global_slopes(self, index: int) -> Array:
        """Return the (terms,) slopes of a linear equation that is, or approximates, the model."""

    def mask_selected_terms(self, index: int) -> Mask:
        """Return the (terms,) mask that is False where the method set a coefficient to zero."""
        return np.ones(len(self.design.terms), dtype=bool)

    def mask_estimable_rows(self, x: Array) -> Mask:
        """Return which rows of the (rows, terms) matrix `x` satisfy every aliasing constraint."""
        return np.ones(len(x), dtype=bool)

    def compute_leave_one_out_residuals(self, method: Method, tuning_values: Array) -> Array | None:
        """Return the (rows, tuning values) residuals in closed form, or None if there is none."""
        return None

    def limit_rows(self, rows: Indices) -> Indices:
        """Return `rows`, or a seeded sample if `predict_rows` would be too slow on all of them."""
        return rows

    def predict_for_scoring(self, rows: Indices, index: int) -> tuple[Indices, Array]:
        """Return `rows` or a sample of them, and their predictions, which may be approximate."""
        return rows, self.predict_rows(rows, index)

    def compute_rss(self, rows: Indices, index: int, response_scale: bool = False) -> float:
        """Return the weighted residual sum of squares on `rows`.

        response_scale: whether to invert a log transform of the target first.
        """
        return float(self.design.compute_rss(rows, self.predict_rows(rows, index), response_scale))

    def compute_ranking_rss(self, rows: Indices) -> float:
        """Return the first model's RSS on `rows`, accurately enough to rank predictors by it."""
        return self.compute_rss(rows, 0)

    def compute_response_rss(self, subset: RowSubset, index: int) -> float:
        """Return the weighted residual sum of squares on `subset`, on the response scale."""
        return self.compute_rss(subset.rows, index, response_scale=True)


def has_unit_leverage(leverage: Array) -> Mask:
    """Return which rows have leverage 1. Their residuals are zero, whatever their noise."""
    return leverage > 1 - UNIT_LEVERAGE_TOLERANCE
