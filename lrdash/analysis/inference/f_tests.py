"""Wald F tests on several least-squares coefficients, with the covariance type in use.

In array shapes, p is the number of coefficients, including any intercept.
"""

import numpy as np
import pandas as pd

from lrdash.analysis.inference.covariance_selection import VARIABLE_DF_TYPES
from lrdash.analysis.inference.ols_inference import OLSInference
from lrdash.analysis.inference.sampling_distribution import FTest, compute_wald_statistic
from lrdash.utils.arrays import Array, compute_column_norms
from lrdash.utils.formatting import deduplicate_labels
from lrdash.utils.threads import single_threaded_blas


def compute_overall_test(inference: OLSInference) -> FTest:
    """Test the model against its null model.

    That is the fixed effects if there are any, else the mean if there is a constant, else zero.
    """
    contrasts = np.eye(inference.coefficient_count)
    constant = inference.constant_coefficients
    if constant is not None:
        # The null hypothesis is that β is a multiple of `constant`. Eliminate that multiple with
        # the coefficient that is largest relative to its standard error.
        unit_std_errors = compute_column_norms(inference.solution.inverse_root.T)
        pivot = int(np.abs(constant / unit_std_errors).argmax())
        contrasts[:, pivot] -= constant / constant[pivot]
        contrasts = np.delete(contrasts, pivot, axis=0)
    return inference.distribution.test_contrasts(contrasts)


@single_threaded_blas
def compute_type_ii_tests(inference: OLSInference) -> pd.DataFrame:
    """Return the table that `Fit.anova` documents.

    Each effect, which is a predictor or an interaction, is tested given all the others except the
    interactions that contain it. Partial η² uses sums of squares, whatever the covariance type.
    """
    design = inference.design
    effects = _group_coefficients_by_effect(inference)
    interactions = {columns: indices for columns, indices in effects.items() if len(columns) > 1}
    identity = np.eye(inference.coefficient_count)

    table_rows = {}
    for columns, indices in effects.items():
        contrasts = identity[indices]
        first_term = design.terms[inference.retained_terms[indices[0] - inference.term_offset]]
        if first_term.level == 0:  # There is no reference level, so test that all levels are equal.
            contrasts = contrasts[1:] - contrasts[0]
        if not len(contrasts):
            continue

        higher_order_indices = []
        for interaction_columns, interaction_indices in interactions.items():
            if set(columns) < set(interaction_columns):
                higher_order_indices += interaction_indices
        test, sum_of_squares = _test_effect(inference, contrasts, identity[higher_order_indices])
        terms = inference.retained_terms[np.subtract(indices, inference.term_offset)]
        table_rows[columns] = (
            test.df,
            test.statistic,
            np.nan if design.is_selected[terms].any() else test.p_value,
            sum_of_squares / (sum_of_squares + inference.solution.rss or np.nan),
            sum_of_squares,
            test.denominator_df,
        )

    headings = ["df", "f", "p_value", "partial_eta2", "sum_of_squares", "denominator_df"]
    labels = deduplicate_labels([" × ".join(columns) for columns in table_rows])
    table = pd.DataFrame(table_rows.values(), index=labels, columns=headings)
    if inference.covariance_type not in VARIABLE_DF_TYPES:
        table = table.drop(columns="denominator_df")
    return table.rename_axis("predictor")


def _group_coefficients_by_effect(inference: OLSInference) -> dict[tuple[str, ...], list[int]]:
    """Return the indices of each effect's coefficients, keyed by the effect's column names."""
    effects: dict[tuple[str, ...], list[int]] = {}
    for index, term in enumerate(inference.retained_terms, inference.term_offset):
        effects.setdefault(inference.design.terms[term].columns, []).append(index)
    return effects


def _test_effect(
    inference: OLSInference, contrasts: Array, higher_order_contrasts: Array
) -> tuple[FTest, float]:
    """Return the type II test of `contrasts`, and its sum of squares.

    higher_order_contrasts: the contrasts of the interactions that contain the effect.
    """
    distribution = inference.distribution
    inverse_root = distribution.inverse_root
    # With (XᵀWX)⁻¹ as the covariance, the Wald statistic is the extra sum of squares.
    tested = _decorrelate_contrasts(contrasts, higher_order_contrasts, inverse_root)
    sum_of_squares = compute_wald_statistic(tested @ distribution.estimates, tested @ inverse_root)
    # Degrees of freedom that depend on the contrast assume that the residuals did not choose it.
    if inference.residual_df and inference.covariance_type not in VARIABLE_DF_TYPES:
        root = distribution.covariance_root
        tested = _decorrelate_contrasts(contrasts, higher_order_contrasts, root)
    return distribution.test_contrasts(tested), sum_of_squares


def _decorrelate_contrasts(contrasts: Array, others: Array, covariance_root: Array) -> Array:
    """Return `contrasts` less their regression on the contrasts `others`.

    covariance_root: (p, p), a matrix S such that S Sᵀ is the covariance of the coefficients.
    """
    if not len(others):
        return contrasts
    other_roots = others @ covariance_root
    std_errors = np.maximum(compute_column_norms(other_roots.T), 1e-300)[:, None]
    slopes = np.linalg.lstsq((other_roots / std_errors).T, (contrasts @ covariance_root).T)[0]
    return contrasts - (slopes / std_errors).T @ others
