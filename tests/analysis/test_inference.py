"""Least-squares statistics, intervals and diagnostics, against statsmodels and exact results."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.outliers_influence import variance_inflation_factor

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.analysis.inspection.diagnostics import Remedy, diagnose_residuals
from tests.common import make_frame, make_regression_frame


class RegressionCase(NamedTuple):
    """One model, as a frame and keywords for lrdash, and as `x` and `weights` for statsmodels."""

    frame: pd.DataFrame
    keywords: dict[str, Any]
    x: pd.DataFrame
    weights: np.ndarray


@pytest.fixture(params=["unweighted", "weighted", "no intercept", "implicit intercept"])
def case(request):
    """With "implicit intercept", the indicators of all three groups sum to a constant column."""
    frame = make_regression_frame(row_count=90, term_count=3)
    if request.param != "no intercept":
        frame["group"] = list("abc") * 30

    has_intercept = request.param in ("unweighted", "weighted")
    keywords = {"intercept": has_intercept}
    x = pd.get_dummies(frame.drop(columns="y"), drop_first=has_intercept, dtype=float)
    if has_intercept:
        x = sm.add_constant(x)

    weights = np.ones(90)
    if request.param != "unweighted":
        weights = np.linspace(0.2, 5, 90)
        frame["w"] = weights
        keywords["weights"] = "w"
    return RegressionCase(frame, keywords, x, weights)


@pytest.mark.parametrize(("errors", "cov_type"), [("classical", "nonrobust"), ("hc3", "HC3")])
def test_coefficient_table_and_statistics_match_statsmodels(case, errors, cov_type):
    fit = lrdash.fit(case.frame, "y", lrdash.OLS(errors), **case.keywords)
    reference = sm.WLS(case.frame.y, case.x, case.weights).fit(cov_type=cov_type, use_t=True)

    expected_table = np.column_stack(
        [
            reference.params,
            reference.bse,
            reference.tvalues,
            reference.pvalues,
            reference.conf_int(),
        ]
    )
    assert_allclose(fit.coefficients.drop(columns=["scaled", "beta"]), expected_table, rtol=1e-8)
    assert_allclose(fit.statistics.r2, reference.rsquared)
    assert_allclose(fit.statistics.adjusted_r2, reference.rsquared_adj)
    assert_allclose(fit.statistics.aic, reference.aic)
    assert_allclose(fit.statistics.bic, reference.bic)
    assert_allclose(fit.scores.rss["training"], reference.ssr)
    assert_allclose(fit.scores.r2["training"], reference.rsquared)

    # Each row of a restriction matrix is a combination of coefficients that is tested against 0.
    identity = np.eye(case.x.shape[1])
    if "group_a" in case.x:
        group_restrictions = identity[-2:] - identity[-3]
        overall_restrictions = np.vstack([identity[:3], group_restrictions])
    else:
        group_restrictions = identity[-2:]
        overall_restrictions = identity[1:] if case.keywords["intercept"] else identity

    overall_test = reference.f_test(overall_restrictions)
    assert_allclose(fit.statistics.f, overall_test.fvalue)
    assert_allclose(fit.statistics.f_p_value, overall_test.pvalue)
    if "group" in case.frame:
        group_test = reference.f_test(group_restrictions)
        assert_allclose(fit.anova.f["group"], group_test.fvalue)
        assert_allclose(fit.anova.p_value["group"], group_test.pvalue)


def test_prediction_intervals_match_statsmodels(case):
    reference = sm.WLS(case.frame.y, case.x, case.weights).fit()
    expected = reference.get_prediction(case.x, weights=case.weights).summary_frame(alpha=0.1)
    fit = lrdash.fit(case.frame, "y", lrdash.OLS(), **case.keywords)
    actual = fit.predict(case.frame, level=0.9).drop(columns="note")
    assert_allclose(actual, expected[["mean", "obs_ci_lower", "obs_ci_upper"]])


def test_influence_measures_and_breusch_pagan_match_statsmodels(case):
    fit = lrdash.fit(case.frame, "y", lrdash.OLS(), **case.keywords)
    actual = diagnose_residuals(get_fitted_model(fit)).influence
    sqrt_weights = case.weights**0.5
    reference = sm.OLS(case.frame.y * sqrt_weights, case.x.mul(sqrt_weights, axis=0)).fit()

    expected = reference.get_influence()
    assert_allclose(actual.leverage, expected.hat_matrix_diag)
    assert_allclose(actual.standardised_residual, expected.resid_studentized_internal)
    assert_allclose(actual.cooks_distance, expected.cooks_distance[0])

    variance_regressors = sm.add_constant(case.x.drop(columns="group_a", errors="ignore"))
    statistic, p_value, _, _ = het_breuschpagan(reference.resid, variance_regressors)
    assert_allclose(actual.breusch_pagan, [statistic, p_value])


def test_vif_matches_statsmodels():
    frame = make_regression_frame(correlation=0.9)
    x = sm.add_constant(frame.drop(columns="y")).to_numpy()
    expected = [variance_inflation_factor(x, index) for index in range(1, 5)]
    model = get_fitted_model(lrdash.fit(frame, "y", lrdash.OLS()))
    assert_allclose(model.inference.vif, expected)


def test_aliased_terms_are_dropped_and_named_in_note():
    frame = make_regression_frame()
    frame[["x1", "x2"]] += 1e6
    expected = lrdash.fit(frame, "y", lrdash.OLS()).coefficients

    aliased_frame = frame.assign(difference=frame.x1 - frame.x2, copy=frame.x3 / 7)
    fit = lrdash.fit(aliased_frame, "y", lrdash.OLS())
    pd.testing.assert_frame_equal(fit.coefficients, expected)
    assert "difference and copy" in fit.notes[0]


@pytest.mark.parametrize("correlation", [0, 0.99, 1 - 1e-7, 1 - 1e-12])
def test_tall_table_fit_matches_statsmodels_qr_at_any_condition_number(correlation):
    frame = make_regression_frame(row_count=25_003, term_count=6, correlation=correlation)
    fit = lrdash.fit(frame, "y", lrdash.Ridge(0))
    reference = sm.OLS(frame.y, sm.add_constant(frame.drop(columns="y"))).fit(method="qr")

    standardised_errors = (fit.coefficients.estimate.to_numpy() - reference.params) / reference.bse
    assert np.abs(standardised_errors).max() < 1e-12 / np.sqrt(1 - correlation)
    assert fit.scores.rss["training"] == pytest.approx(reference.ssr, rel=1e-10)
    fold_sizes = np.bincount(get_fitted_model(fit).folds.all_rows.qr.fold_indices)
    assert np.ptp(fold_sizes) == 1


@pytest.mark.parametrize("copy_count", [1, 300])
def test_ill_conditioned_polynomial_is_accurate_to_13_digits(copy_count):
    """The 8th difference is orthogonal to every lower power, so it changes no coefficient."""
    x = np.arange(30.0, 51)
    residuals = 1000.0 * np.pad([(-1) ** j * math.comb(8, j) for j in range(9)], 6)
    frame = make_frame(x, np.polyval(np.ones(8), x) + residuals)

    fit = lrdash.fit(pd.concat([frame] * copy_count), "y", lrdash.OLS(), degree=7)
    assert_allclose(fit.coefficients.estimate, np.ones(8), rtol=1e-13)
    rss = copy_count * (residuals @ residuals)
    residual_df = len(x) * copy_count - 8
    assert fit.statistics.sigma**2 == pytest.approx(rss / residual_df, rel=1e-13)


def test_regularized_fit_has_no_p_values_or_confidence_limits():
    fit = lrdash.fit(make_regression_frame(), "y", lrdash.Lasso())
    assert list(fit.coefficients) == ["estimate", "scaled", "beta"]
    assert list(fit.effects) == ["estimate"]


def compute_ols_findings(x, y):
    fit = lrdash.fit(make_frame(x, y), "y", lrdash.OLS())
    return diagnose_residuals(get_fitted_model(fit)).findings


def test_findings_detect_heteroskedasticity_nonlinearity_outlier_and_collinearity():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 10, 300)
    noise = rng.normal(size=300)
    assert compute_ols_findings(x, 20 + x + noise) == ()
    assert "spread grows" in compute_ols_findings(x, 10 * x + x * noise)[0].text
    assert "nonlinear pattern along x1" in compute_ols_findings(x, x**2 + noise)[0].text

    y_with_outlier = x + noise
    y_with_outlier[17] += 9
    assert compute_ols_findings(x, y_with_outlier)[0].row_labels == (17,)

    collinear_x = np.column_stack([x, x + 0.1 * rng.normal(size=300)])
    assert compute_ols_findings(collinear_x, x + noise)[0].remedies == (Remedy.RIDGE,)


def test_anova_has_rows_for_an_interaction_and_a_column_of_the_same_name():
    frame = make_regression_frame(term_count=3)
    renamed = frame.rename(columns={"x3": "x1 × x2"})
    expected = lrdash.fit(frame, "y", lrdash.OLS(), pairs=[("x1", "x2")]).anova
    actual = lrdash.fit(renamed, "y", lrdash.OLS(), pairs=[("x1", "x2")]).anova
    assert list(actual.index) == ["x1", "x2", "x1 × x2", "x1 × x2 (2)"]
    assert_allclose(actual, expected)
