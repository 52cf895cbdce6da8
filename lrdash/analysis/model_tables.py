"""The coefficient table and the score table of one model on a path."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lrdash.analysis.inference.covariance_selection import VARIABLE_DF_TYPES
from lrdash.analysis.inference.ols_inference import OLSInference
from lrdash.analysis.models.linear import LinearPath
from lrdash.analysis.validation.validated_path import ValidatedPath
from lrdash.data.design.terms import INTERCEPT
from lrdash.utils.threads import single_threaded_blas


class _Loss(NamedTuple):
    """A model's mean squared error on one set of rows, and the baseline for its R²."""

    mse: float
    total_weight: float
    baseline_mse: float

    def compute_scores(self) -> tuple[float, float, float]:
        """Return the RSS, the RMSE and R²."""
        r2 = 1 - self.mse / self.baseline_mse if self.baseline_mse else np.nan
        return self.mse * self.total_weight, np.sqrt(self.mse), r2


@single_threaded_blas
def build_coefficient_table(
    path: LinearPath, index: int, inference: OLSInference | None
) -> pd.DataFrame:
    """Return the table that `Fit.coefficients` documents, for model `index` of `path`.

    inference: for least squares, the source of the estimates and their t tests. Otherwise None.
    """
    terms = path.retained_terms
    slopes = path.get_slopes(index)[terms]
    intercept = path.get_intercept(index)
    if inference:  # Its estimates may have been refined in extended precision.
        estimates = inference.solution.estimates
        slopes = estimates[inference.term_offset :]
        intercept = estimates[0]

    scaled_slopes = slopes * path.scaling.divisor[terms]
    standardized_slopes = slopes * path.scaling.sd[terms] / (path.problem.y_sd or np.nan)
    term_names = path.design.term_names
    names = [INTERCEPT, *(term_names[j] for j in terms.tolist())]

    # Each column is built with an entry for the intercept, which is skipped if there is none.
    first_row = 0 if path.design.spec.intercept else 1
    columns = {
        "estimate": np.append(intercept, slopes)[first_row:],
        "scaled": np.append(path.centred_intercepts[index], scaled_slopes)[first_row:],
    }
    if inference:
        columns |= inference.compute_t_tests()
        is_selected = np.append(False, path.design.is_selected[terms])[first_row:]
        for name in ("t", "p_value", "lower", "upper"):
            columns[name] = np.where(is_selected, np.nan, columns[name])
    columns["beta"] = np.append(np.nan, standardized_slopes)[first_row:]
    if inference and inference.covariance_type in VARIABLE_DF_TYPES:
        columns["df"] = inference.distribution.coefficient_dfs
    terms_index = pd.Index(names[first_row:], "str", name="term")
    return pd.DataFrame(np.array(list(columns.values())).T, terms_index, list(columns))


def build_score_table(
    validated_path: ValidatedPath, index: int, optimism_factor: float
) -> pd.DataFrame:
    """Return the table that `Fit.scores` documents, for model `index` of `validated_path`.

    optimism_factor: multiplies the cross-validated RMSE.
    """
    folds = validated_path.folds
    baseline = validated_path.baseline
    cv_weight = sum(fold.total_weight for fold in folds.validation_folds)

    cv_mse = validated_path.curve.mse[index] * optimism_factor**2
    labels = ["training", "cross-validation"]
    losses = [
        _Loss(
            validated_path.training_mse[index], folds.all_rows.total_weight, baseline.mean_square
        ),
        _Loss(cv_mse, cv_weight, baseline.validation_mean_square),
    ]
    if len(folds.design.test_rows):
        labels.append("held out")
        losses.append(_compute_test_loss(validated_path, index))
    scores = [loss.compute_scores() for loss in losses]
    return pd.DataFrame(scores, index=labels, columns=["rss", "rmse", "r2"])


def _compute_test_loss(validated_path: ValidatedPath, index: int) -> _Loss:
    design = validated_path.folds.design
    weights = design.get_weights(design.test_rows)
    baseline_mse = design.compute_mean_square(design.test_rows, validated_path.baseline.is_centred)
    mse = validated_path.fitted_path.compute_rss(design.test_rows, index) / weights.sum()
    return _Loss(mse, weights.sum(), baseline_mse)
