"""Goodness-of-fit statistics of a least-squares model."""

import numpy as np
import pandas as pd

from lrdash.analysis.inference.ols_inference import OLSInference
from lrdash.analysis.inference.sampling_distribution import FTest
from lrdash.utils.arrays import Array


def compute_fit_statistics(inference: OLSInference, overall_test: FTest) -> pd.Series:
    """Return the series that `Fit.statistics` documents."""
    subset = inference.path.subset
    problem = inference.path.problem
    # The total sum of squares is about the mean if the model has a constant, and else about zero.
    total_squares: Array | float
    if inference.constant_coefficients is not None:
        total_squares = problem.y_sd**2 * subset.total_weight
        total_df = subset.row_count - 1
    else:
        total_squares = problem.y @ problem.y
        total_df = subset.row_count

    design = inference.design
    within_statistics: dict[str, Array | float] = {}
    if design.fixed_effects:
        within_statistics["within_r2"] = 1 - inference.solution.rss / total_squares
        within_statistics["groups"] = design.fixed_effects.level_counts[design.absorbed[0]]
        total_squares = design.compute_mean_square(design.train_rows, True) * subset.total_weight

    deviance = _compute_deviance(inference)
    parameter_count = inference.parameter_count
    return pd.Series(
        {
            "r2": 1 - inference.solution.rss / total_squares,
            "adjusted_r2": 1 - inference.sigma**2 / (total_squares / total_df),
            "sigma": inference.sigma,
            "df": inference.residual_df,
            "f": overall_test.statistic,
            "f_p_value": overall_test.p_value,
            "aic": deviance + 2 * parameter_count,
            "bic": deviance + np.log(subset.row_count) * parameter_count,
            **within_statistics,
        }
    )


def _compute_deviance(inference: OLSInference) -> float:
    """Return −2 times the maximised Gaussian log-likelihood."""
    design = inference.design
    row_count = inference.path.subset.row_count
    rss = inference.solution.rss
    deviance = row_count * (np.log(2 * np.pi * rss / row_count) + 1) if rss else -np.inf
    if design.weights is not None:
        deviance -= np.log(design.weights[design.train_rows]).sum()
    return deviance
