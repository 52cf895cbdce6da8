"""Caveats about the standard errors and tests of a least-squares fit."""

import numpy as np

from lrdash.analysis.inference.covariance_selection import CLUSTER_ROBUST_TYPES
from lrdash.analysis.inference.ols_inference import OLSInference
from lrdash.analysis.inference.unit_roots import find_spurious_regression
from lrdash.analysis.models.base import has_unit_leverage
from lrdash.utils.formatting import format_list, format_number, format_rows


def list_inference_notes(inference: OLSInference) -> list[str]:
    """Return the caveats as sentences."""
    if not inference.residual_df:
        return ["There are as many coefficients as rows, so no standard error can be estimated."]
    notes = []
    if inference.is_exact_fit:
        notes.append(
            "The fit is exact, so its standard errors and tests reflect only rounding error."
        )
    covariance_type = inference.covariance_type
    if covariance_type in CLUSTER_ROBUST_TYPES:
        notes += _describe_untested_coefficients(inference)
    elif covariance_type == "hac":
        notes += _describe_capped_lags(inference)
    elif covariance_type == "hc3":
        notes += _describe_unit_leverage(inference)
    elif np.isnan(inference.distribution.covariance.df):
        notes.append("There are too few periods for these terms, so there are no standard errors.")
    return notes + _describe_spurious_regression(inference)


def _describe_untested_coefficients(inference: OLSInference) -> list[str]:
    group_column = inference.design.group_column
    absorbed_count = inference.distribution.covariance.absorbed_count
    untested_indices = np.flatnonzero(np.isnan(inference.distribution.coefficient_dfs))
    all_names = inference.coefficient_names
    names = [all_names[index] for index in untested_indices if index >= absorbed_count]
    if not names:
        return []
    return [
        f"No standard error or test for {format_list(names)}: one group of {group_column} "
        "alone determines each, so its effect cannot be told from that group's own variation."
    ]


def _describe_capped_lags(inference: OLSInference) -> list[str]:
    lags = inference.sandwich_input.lags
    requested_lags = inference.method.lags or 0
    if requested_lags <= lags:
        return []
    return [
        f"No two rows are more than {lags:,} periods apart, so Newey–West uses that many lags, "
        f"not {requested_lags:,}."
    ]


def _describe_unit_leverage(inference: OLSInference) -> list[str]:
    _, leverage = inference.compute_residuals_and_leverage()
    rows = inference.design.train_rows[has_unit_leverage(leverage)]
    if not len(rows):
        return []
    return [
        f"Leverage is 1 in {format_rows(inference.design.get_row_labels(rows))}: the fit "
        "is exact there, as for a level with one row. HC3 errors assume the average variance there."
    ]


def _describe_spurious_regression(inference: OLSInference) -> list[str]:
    differenced = find_spurious_regression(inference)
    if not differenced:
        return []
    names = format_list([inference.design.target.label, *differenced])
    results = [
        f"{format_number(estimate)} ({format_number(lower)} to {format_number(upper)}) for {name}"
        for name, (estimate, lower, upper) in differenced.items()
    ]
    return [
        f"{names} wander like random walks, and so do the residuals, so they may move together "
        "only by chance. Fitted to the differences from one period to the next, the coefficient "
        f"is {format_list(results)}."
    ]
