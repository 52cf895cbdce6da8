"""The fast paths for large problems, against the general algorithms and other libraries."""

from unittest import mock

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge, RidgeCV

import lrdash
from lrdash.analysis.folds import fold_qr
from lrdash.analysis.validation import validated_path
from tests.common import get_scaled_coefficients, make_regression_frame, standardize_frame


@pytest.mark.parametrize("term_count", [6, 260])
def test_ridge_leave_one_out_curve_matches_scikit_learn(term_count):
    row_count = 220
    frame = make_regression_frame(row_count=row_count, term_count=term_count)
    cv = lrdash.fit(frame, "y", lrdash.Ridge(), folds=row_count).cv

    z, y = standardize_frame(frame)
    squared_errors = RidgeCV(cv.index.to_numpy(), store_cv_results=True).fit(z, y).cv_results_
    assert_allclose(cv.mse, squared_errors.mean(axis=0), rtol=1e-6)
    assert_allclose(cv.std_error, squared_errors.std(axis=0, ddof=1) / row_count**0.5, rtol=1e-6)


@pytest.mark.parametrize("method", [lrdash.OLS("hc3"), lrdash.Ridge(20)], ids=repr)
@pytest.mark.parametrize("has_singleton_level", [False, True], ids=["regular", "singleton level"])
@pytest.mark.parametrize("intercept", [True, False])
def test_closed_form_leave_one_out_equals_refitting(method, has_singleton_level, intercept):
    frame = make_regression_frame(row_count=200).assign(w=np.linspace(0.2, 3, 200), indicator=0.0)
    if has_singleton_level:
        frame.loc[5, "indicator"] = 1  # Under least squares, this row has a leverage of 1.
    keywords = {"folds": 200, "weights": "w", "scaling": "none", "intercept": intercept}

    # Results are lazy, so each must be read before the threshold changes.
    with mock.patch.object(validated_path, "MIN_CLOSED_FORM_ROWS", np.inf):
        refitted = lrdash.fit(frame, "y", method, **keywords)
        expected_cv = refitted.cv
        expected_rmse = refitted.typical_miss

    closed_form = lrdash.fit(frame, "y", method, **keywords)
    assert_allclose(closed_form.cv, expected_cv, rtol=1e-8)
    assert closed_form.typical_miss == pytest.approx(expected_rmse, rel=1e-9)


@settings(max_examples=12)
@given(
    seed=st.integers(0, 999),
    shape=st.sampled_from([(3000, 110), (12_000, 20)]),
    correlation=st.sampled_from([0, 0.9, 0.999999, 1 - 1e-12]),
    noise=st.sampled_from([1, 1e-7]),
)
def test_cholesky_qr_is_as_accurate_as_householder_qr(seed, shape, correlation, noise):
    frame = make_regression_frame(seed, *shape, correlation, noise)
    keywords = {"structure": "independent", "predictors": frame.columns[:-1]}

    # Results are lazy, so each must be read before the threshold changes.
    with mock.patch.object(fold_qr, "MIN_CHOLESKY_QR_CELLS", np.inf):
        householder_fit = lrdash.fit(frame, "y", lrdash.OLS("classical"), **keywords)
        expected_mse = householder_fit.cv.mse
        expected = householder_fit.coefficients

    cholesky_fit = lrdash.fit(frame, "y", lrdash.OLS("classical"), **keywords)
    standardised_errors = (
        cholesky_fit.coefficients.estimate - expected.estimate
    ) / expected.std_error
    assert standardised_errors.abs().max() < 1e-11 / noise / (1 - correlation) ** 0.5
    assert_allclose(cholesky_fit.cv.mse, expected_mse, rtol=1e-7)


@pytest.mark.slow
def test_ols_with_150_terms_matches_statsmodels():
    frame = make_regression_frame(row_count=4000, term_count=150)
    reference = sm.OLS(frame.y, sm.add_constant(frame.drop(columns="y"))).fit()
    coefficients = lrdash.fit(frame, "y", lrdash.OLS()).coefficients
    assert_allclose(coefficients.estimate, reference.params, atol=1e-12)
    assert_allclose(coefficients.std_error, reference.bse, atol=1e-12)


@pytest.mark.parametrize(("row_count", "term_count"), [(120, 400), (400, 120), (150, 150)])
@pytest.mark.parametrize("correlation", [0.3, 1 - 1e-9])
def test_large_ridge_path_matches_scikit_learn_svd(row_count, term_count, correlation):
    frame = make_regression_frame(1, row_count, term_count, correlation)
    z, y = standardize_frame(frame)
    fit = lrdash.fit(frame, "y", lrdash.Ridge(1), predictors=frame.columns[:-1])
    for penalty in fit.path.index[[0, 50, -1]]:
        expected = Ridge(penalty, solver="svd").fit(z, y).coef_
        actual = get_scaled_coefficients(fit.at(penalty))
        assert_allclose(actual, expected, atol=1e-6 * np.abs(expected).max())
