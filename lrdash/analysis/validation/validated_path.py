"""A method's whole path on a design, with the cross-validation loop that all methods share.

Nothing here depends on which model of the path is selected, so moving a slider reuses it all.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.folds.splitters import Split
from lrdash.analysis.folds.subsets import RowSubset
from lrdash.analysis.inference.ols_inference import OLSInference
from lrdash.analysis.models.base import FittedPath, FoldLoss, ValidationCurve
from lrdash.analysis.models.linear import LinearPath, fit_least_squares
from lrdash.analysis.models.local import LocalPath, fit_local_path
from lrdash.analysis.models.scaling import fit_scaling
from lrdash.analysis.spec import ModelSpec
from lrdash.analysis.validation.sampled import SampledValidation
from lrdash.data.design.terms import CONSTANT_PREDICTORS_MESSAGE
from lrdash.methods.lwlr import LWLR
from lrdash.methods.ols import OLS
from lrdash.utils import memory, progress
from lrdash.utils.arrays import Array
from lrdash.utils.errors import DataError
from lrdash.utils.formatting import format_count
from lrdash.utils.lazy import lazy_property
from lrdash.utils.threads import WORKER_COUNT, map_in_threads, single_threaded_blas

T = TypeVar("T")

# Closed-form leave-one-out keeps the scaling fixed. With fewer rows, one row can change it.
MIN_CLOSED_FORM_ROWS = 200

# The cost model for one fit on a wide table, where decomposing the factor dominates.
WORKING_FACTOR_COPIES = 10
SECONDS_PER_MULTIPLICATION = 3e-10
BYTES_PER_FLOAT = 8

# Splits run in threads only if a fit is mostly linear algebra, which releases the GIL, yet is short
# enough to wait for, since a running thread cannot be cancelled.
THREADED_TERM_THRESHOLD = 300
MIN_THREADED_FACTOR_CELLS = 5e4
MAX_THREADED_FACTOR_CELLS = 5e6
MAX_THREADED_SPLITS = 20


class UnderdeterminedError(DataError):
    """The method needs at least as many rows as coefficients. Ridge and the lasso do not."""


class Baseline(NamedTuple):
    """The reference errors for R².

    is_centred: whether R² is relative to the mean, or to zero as for a model with no constant.
    mean_square: the weighted mean square of the training target about that reference.
    validation_mean_square: the same for the rows that validation scores, about their own mean.
    mean_predictor_mse: the error of predicting the mean, on the rows that validation scores.
    """

    is_centred: bool
    mean_square: float
    validation_mean_square: float
    mean_predictor_mse: float


@dataclass(frozen=True, eq=False)
class ValidatedPath:
    """A fitted path and its cross-validation, which runs on first use.

    fitted_path: the path of `spec.method`, fitted on all the rows of `folds`.
    """

    folds: Folds
    spec: ModelSpec
    fitted_path: FittedPath

    @staticmethod
    def from_folds(folds: Folds, spec: ModelSpec) -> "ValidatedPath":
        """Fit the path of `spec` on all the rows of `folds`. Raises `DataError` if it cannot."""
        _check_row_count(folds, spec)
        factor_rows, factor_columns = _get_factor_shape(folds.all_rows)
        fit_seconds = SECONDS_PER_MULTIPLICATION * factor_rows**2 * factor_columns
        progress.report_expected_seconds(fit_seconds * (len(folds.validation_folds) + 1))
        path = fit_path(folds.all_rows, spec)
        if not path.scaling.is_varying.any():
            raise DataError(CONSTANT_PREDICTORS_MESSAGE)
        return ValidatedPath(folds, spec, path)

    @single_threaded_blas
    def with_tuning_value(self, tuning_value: float | None) -> "ValidatedPath":
        """Return this path if it covers `tuning_value`, or else refit it to include that value."""
        tuning_values = self.fitted_path.tuning_values
        if (
            tuning_value is None
            or tuning_value == self.spec.method.tuning_value
            or tuning_value in tuning_values
        ):
            return self

        spec = self.spec.with_tuning_value(tuning_value)
        parameter = spec.method.tuning_parameter
        if parameter and parameter.is_integer and tuning_value < tuning_values[-1]:
            # Keep the original method. Given this step, the solver would truncate the path there.
            steps = np.union1d(tuning_values, [tuning_value])
            path = self.fitted_path.refit_path(self.spec.method, steps)
        else:
            path = self.fitted_path.refit_path(spec.method, _make_requested_grid(spec))
        return replace(self, spec=spec, fitted_path=path)

    def find_nearest_index(self, tuning_value: float) -> int:
        """Return the index nearest to `tuning_value`. It is exact unless the path ended earlier."""
        return int(np.abs(self.fitted_path.tuning_values - tuning_value).argmin())

    def select_index(self, spec: ModelSpec) -> int:
        """Return the index that the spec's tuning value or rule selects, or else the last one."""
        if spec.method.tuning_value is not None:
            return self.find_nearest_index(spec.method.tuning_value)
        if spec.is_tuned:
            return self.curve.select_index(spec.rule)
        return len(self.fitted_path.tuning_values) - 1

    def cross_validate(
        self, score_fold: Callable[[FittedPath, RowSubset], T], tuning_values: Array | None
    ) -> Iterator[T]:
        """Fit a path on each split's training set, and yield its score, in the order of the splits.

        score_fold: takes that path and the split's validation fold.
        tuning_values: the grid for each path, or None for the default of `fit_path`.
        """

        def score_split(split: Split) -> T:
            # Fit on a copy of the subset, so that its cached factor is freed after scoring.
            path = fit_path(replace(split.training), self.spec, tuning_values)
            return score_fold(path, split.validation)

        if tuning_values is not None and self._should_use_threads():
            memory.reserve_bytes(WORKER_COUNT * _estimate_working_bytes(self.folds.all_rows))
            return map_in_threads(score_split, list(self.folds.iter_splits()))
        return map(score_split, self.folds.iter_splits())

    @lazy_property
    @single_threaded_blas
    def training_mse(self) -> Array:
        """(tuning values,), the weighted mean squared errors on the training rows."""
        all_rows = self.folds.all_rows
        if self.sampled_validation:
            loss = self.sampled_validation.compute_training_loss()
        else:
            loss = self.fitted_path.compute_loss(all_rows)
        return loss.rss / all_rows.total_weight

    @lazy_property
    @single_threaded_blas
    def sampled_validation(self) -> SampledValidation | None:
        """The cross-validation of LWLR on too many rows to score them all, or else None."""
        if isinstance(self.fitted_path, LocalPath) and self.fitted_path.is_sampled:
            return SampledValidation.from_folds(self.folds, self.fitted_path)
        return None

    @lazy_property
    @single_threaded_blas
    def curve(self) -> ValidationCurve:
        """The cross-validated error at each tuning value."""
        tuning_values = self.fitted_path.tuning_values
        residuals = self.compute_leave_one_out_residuals(tuning_values)
        if residuals is not None:
            design = self.folds.design
            batch = _LossBatch(
                fold_weights=design.get_weights(design.train_rows),
                fold_mse=residuals**2,
                unsupported_fraction=np.zeros(len(tuning_values)),
                scored_row_count=len(residuals),
            )
            return _aggregate_batches([batch])

        if self.sampled_validation:
            losses = self.sampled_validation.compute_fold_losses()
            return aggregate_fold_losses(zip(self.folds.validation_folds, losses, strict=True))

        def score_fold(path: FittedPath, fold: RowSubset) -> tuple[RowSubset, FoldLoss]:
            return fold, path.compute_loss(fold)

        return aggregate_fold_losses(self.cross_validate(score_fold, tuning_values))

    def compute_leave_one_out_residuals(self, tuning_values: Array) -> Array | None:
        """Return the (rows, tuning values) out-of-fold residuals in closed form.

        The result is None unless the folds are leave-one-out and the closed form is valid.
        """
        row_count = self.folds.all_rows.row_count
        is_leave_one_out = row_count == len(self.folds.validation_folds)
        is_imputed = bool(self.folds.design.missing_masks)  # Each split then has different medians.
        if not is_leave_one_out or is_imputed or row_count < MIN_CLOSED_FORM_ROWS:
            return None
        return self.fitted_path.compute_leave_one_out_residuals(self.spec.method, tuning_values)

    @lazy_property
    @single_threaded_blas
    def baseline(self) -> Baseline:
        design = self.folds.design
        is_centred = design.spec.intercept or self._has_implicit_intercept()
        variance = design.compute_mean_square(design.train_rows, is_centred=True)
        mean_square = variance
        if not is_centred:
            mean_square = design.compute_mean_square(design.train_rows, is_centred=False)
        if design.clusters is None:
            return Baseline(is_centred, mean_square, mean_square, variance)
        validation_mean_square = design.compute_mean_square(self.folds.validation_rows, is_centred)
        # New groups and later periods have different means, so the mean is cross-validated too.
        rss, total_weight = np.sum(self.folds.compute_baseline_losses(design.y), axis=0)
        return Baseline(is_centred, mean_square, validation_mean_square, float(rss / total_weight))

    def _has_implicit_intercept(self) -> bool:
        """Return whether the terms span a constant column, other than by outnumbering the rows."""
        design = self.folds.design
        if len(design.terms) >= len(design.train_rows):
            return False
        inference = OLSInference(fit_least_squares(self.folds.all_rows), OLS("classical"))
        return inference.constant_coefficients is not None

    def _should_use_threads(self) -> bool:
        term_count = len(self.folds.design.terms)
        factor_cells = term_count * min(term_count, self.folds.all_rows.row_count)
        return (
            term_count > THREADED_TERM_THRESHOLD
            and MIN_THREADED_FACTOR_CELLS < factor_cells < MAX_THREADED_FACTOR_CELLS
            and len(self.folds.validation_folds) <= MAX_THREADED_SPLITS
        )


@single_threaded_blas
def fit_path(
    subset: RowSubset,
    spec: ModelSpec,
    tuning_values: Array | None = None,
    excluded_terms: Sequence[int] = (),
) -> FittedPath:
    """Fit the path of `spec.method` on `subset`.

    tuning_values: the grid. The default is `spec.grid` or, if that is None, the method's grid.
    excluded_terms: the indices of terms to drop.
    """
    if tuning_values is None:
        tuning_values = _make_requested_grid(spec)
    memory.reserve_bytes(_estimate_working_bytes(subset))
    if isinstance(spec.method, LWLR):
        return fit_local_path(subset, spec.method, spec.scaling, tuning_values, excluded_terms)
    scaling, problem = fit_scaling(subset, spec.scaling, excluded_terms=excluded_terms)
    return LinearPath.from_problem(scaling, problem, spec.method, tuning_values)


def _check_row_count(folds: Folds, spec: ModelSpec) -> None:
    """Raise `UnderdeterminedError` if the method needs more rows than `folds` has."""
    row_count = folds.all_rows.row_count
    coefficient_count = len(folds.design.terms)
    if spec.design.intercept:
        coefficient_count += 1
    if spec.method.requires_overdetermined and coefficient_count > row_count:
        raise UnderdeterminedError(
            f"{spec.method.title} has no unique solution: {format_count(row_count, 'row')} cannot "
            f"determine {coefficient_count:,} coefficients, so infinitely many fits match the data "
            "exactly. Use ridge or lasso, which are designed for this, or choose fewer predictors."
        )


def _make_requested_grid(spec: ModelSpec) -> Array | None:
    """Return `spec.grid` and any given tuning value in decreasing order, or None with no grid."""
    if spec.grid is None:
        return None
    values = list(spec.grid)
    if spec.method.tuning_value is not None:
        values.append(spec.method.tuning_value)
    return np.unique(values)[::-1]


def _get_factor_shape(subset: RowSubset) -> tuple[int, int]:
    column_count = len(subset.design.terms) + 2
    return min(subset.row_count, column_count), column_count


def _estimate_working_bytes(subset: RowSubset) -> int:
    row_count, column_count = _get_factor_shape(subset)
    return WORKING_FACTOR_COPIES * BYTES_PER_FLOAT * row_count * column_count


class _LossBatch(NamedTuple):
    """The losses on one or more validation folds.

    fold_weights: (folds,), the total weight of each fold.
    fold_mse: (folds, tuning values).
    unsupported_fraction, scored_row_count: as in `FoldLoss`, over all these folds.
    """

    fold_weights: Array
    fold_mse: Array
    unsupported_fraction: Array | float
    scored_row_count: int


def aggregate_fold_losses(fold_losses: Iterable[tuple[RowSubset, FoldLoss]]) -> ValidationCurve:
    """Return the validation curve, from pairs of a validation fold and the loss on it."""
    return _aggregate_batches(
        _LossBatch(
            fold_weights=np.array([fold.total_weight]),
            fold_mse=loss.rss[None] / fold.total_weight,
            unsupported_fraction=loss.unsupported_fraction,
            scored_row_count=loss.scored_row_count,
        )
        for fold, loss in fold_losses
    )


def _aggregate_batches(batches: Iterable[_LossBatch]) -> ValidationCurve:
    """Return the weighted mean of the folds' errors, and its standard error.

    The mean and variance are updated incrementally (West, 1979), because all the errors of
    leave-one-out on a long path would not fit in memory.
    """
    # These broadcast to (tuning values,) in the first iteration.
    scale = np.ones(1)
    mean = np.zeros(1)
    sum_of_squares = np.zeros(1)
    unsupported_weight = np.zeros(1)
    total_weight = 0.0
    scored_row_count = 0
    fold_count = 0

    for batch in batches:
        if not total_weight:
            # The errors are divided by the first batch's maximum, so their squares stay in range.
            scale = np.where(batch.fold_mse.any(axis=0), batch.fold_mse.max(axis=0), 1)
        scaled_mse = batch.fold_mse / scale
        batch_weight = batch.fold_weights.sum()
        batch_mean = batch.fold_weights @ scaled_mse / batch_weight
        total_weight += batch_weight
        scored_row_count += batch.scored_row_count
        fold_count += len(batch.fold_weights)

        delta = batch_mean - mean
        mean = mean + delta * (batch_weight / total_weight)
        between_squares = batch_weight * delta * (batch_mean - mean)
        within_squares = batch.fold_weights @ (scaled_mse - batch_mean) ** 2
        sum_of_squares = sum_of_squares + between_squares + within_squares
        unsupported_fraction = np.broadcast_to(batch.unsupported_fraction, batch_mean.shape)
        unsupported_weight = unsupported_weight + unsupported_fraction * batch_weight

    std_error = np.sqrt(np.abs(sum_of_squares) / total_weight / (fold_count - 1))
    return ValidationCurve(
        mse=mean * scale,
        std_error=std_error * scale,
        unsupported_fraction=unsupported_weight / total_weight,
        scored_row_count=scored_row_count,
    )
