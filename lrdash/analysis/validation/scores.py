"""Per-fold errors on the response scale, and a paired test between two models' errors."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.folds.subsets import RowSubset
from lrdash.analysis.inference.sampling_distribution import compute_critical_value
from lrdash.analysis.models.base import FittedPath
from lrdash.analysis.validation.validated_path import ValidatedPath
from lrdash.utils.arrays import Array
from lrdash.utils.threads import single_threaded_blas

# A smaller relative difference in RMSE is negligible, even if it is statistically significant.
MIN_RELATIVE_DIFFERENCE = 0.01


@dataclass(frozen=True, eq=False)
class CVScore:
    """One model's mean squared errors on the response scale, with any log transform inverted.

    fold_mse: (validation folds,), the error on each fold.
    weights: (validation folds,), the total weight of each fold.
    test_mse: the error on the held-out rows, or None if there are none.
    term_count: the number of nonzero coefficients, or None for LWLR.
    """

    fold_mse: Array
    weights: Array
    test_mse: float | None = None
    term_count: int | None = None

    @staticmethod
    def from_fold_losses(
        losses: Iterable[tuple[float, float]],
        test_mse: float | None = None,
        term_count: int | None = None,
    ) -> "CVScore":
        """Build the score from `losses`, which holds each fold's RSS and total weight."""
        rss, weights = np.transpose(list(losses))
        return CVScore(rss / weights, weights, test_mse, term_count)

    @property
    def mse(self) -> float:
        return float(np.average(self.fold_mse, weights=self.weights))

    @property
    def rmse(self) -> float:
        return self.mse**0.5

    @property
    def std_error(self) -> float:
        """The standard error of the RMSE, by the delta method from the variation between folds."""
        relative_mse = self.fold_mse / (self.mse or 1)
        relative_std_error = np.std(relative_mse, ddof=1) / np.sqrt(len(self.fold_mse))
        return float(self.rmse * relative_std_error / 2)


@single_threaded_blas
def score_tuning_value(validated_path: ValidatedPath, tuning_value: float) -> CVScore:
    """Cross-validate the method of `validated_path` at one fixed `tuning_value`."""

    def score_fold(path: FittedPath, fold: RowSubset) -> tuple[float, float]:
        return path.compute_response_rss(fold, 0), fold.total_weight

    losses = validated_path.cross_validate(score_fold, np.array([tuning_value]))
    return CVScore.from_fold_losses(losses)


def score_mean_predictor(folds: Folds) -> CVScore:
    """Cross-validate the baseline that always predicts the weighted mean of its training set."""
    design = folds.design
    y = design.target.decode(design.y)
    test_mse = None
    if len(design.test_rows):
        mean = np.average(y[design.train_rows], weights=design.get_weights(design.train_rows))
        squared_errors = (y[design.test_rows] - mean) ** 2
        test_mse = float(np.average(squared_errors, weights=design.get_weights(design.test_rows)))
    return CVScore.from_fold_losses(folds.compute_baseline_losses(y), test_mse, term_count=0)


def is_significantly_better(better: CVScore, worse: CVScore) -> bool:
    """Return whether `better` has the lower error, by a two-sided corrected t test at 5%."""
    critical_value = compute_critical_value(len(worse.fold_mse) - 1, 0.95)
    return bool(compute_corrected_t(better, worse) >= critical_value)


def compute_corrected_t(better: CVScore, worse: CVScore) -> float:
    """Return the paired t statistic on the same folds, or 0 unless `better` has the lower error.

    The variance is corrected for the overlap between training sets (Nadeau and Bengio, 2003). The
    result is the larger of the statistics for the differences and for the log ratios, since one
    fold with a large error can dominate the variance of the differences.
    """
    if better.mse >= worse.mse:
        return 0.0
    fold_count = len(better.fold_mse)
    correction = np.sqrt(1 / fold_count + 1 / (fold_count - 1))

    def compute_t(differences: Array) -> float:
        std_error = max(differences.std(ddof=1) * correction, 1e-12)  # Never divide by zero.
        return float(differences.mean() / std_error)

    relative_differences = (worse.fold_mse - better.fold_mse) / worse.mse
    epsilon = 1e-30 * worse.mse  # Keeps the log finite for a fold with no error.
    log_ratios = np.log((worse.fold_mse + epsilon) / (better.fold_mse + epsilon))
    return max(compute_t(relative_differences), compute_t(log_ratios))
