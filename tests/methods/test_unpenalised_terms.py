"""The `keep` option, which exempts predictors from the penalty or from selection."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lrdash
from tests.common import (
    METHODS,
    get_scaled_coefficients,
    make_regression_frame,
    predict_values,
    standardize_frame,
)

REGULARIZED_METHODS = [method for method in METHODS if method.is_regularized]


@settings(max_examples=60)
@given(
    seed=st.integers(0, 999),
    shape=st.sampled_from([(60, 6), (20, 40)]),
    l1_ratio=st.sampled_from([0, 0.4, 1]),
    penalty=st.sampled_from([0.02, 0.3, 50]),
)
def test_elastic_net_satisfies_kkt_conditions_with_no_penalty_on_kept_terms(
    seed, shape, l1_ratio, penalty
):
    frame = make_regression_frame(seed, *shape)
    z, y = standardize_frame(frame)
    fit = lrdash.fit(frame, "y", lrdash.ElasticNet(penalty, l1_ratio), keep=["x2", "x6"])
    coefficients = get_scaled_coefficients(fit)

    term_penalties = np.full(len(coefficients), float(penalty))
    term_penalties[[1, 5]] = 0
    l1_penalties = term_penalties * l1_ratio
    l2_penalties = term_penalties * (1 - l1_ratio) / y.std()
    negative_gradient = z.T @ (y - z @ coefficients) / len(y) - l2_penalties * coefficients
    l1_subgradient = l1_penalties * np.sign(coefficients)
    is_active = coefficients != 0
    assert_allclose(negative_gradient[is_active], l1_subgradient[is_active], atol=1e-8)
    assert (np.abs(negative_gradient) <= l1_penalties + 1e-8).all()


def test_ridge_with_kept_term_matches_closed_form():
    frame = make_regression_frame()
    z, y = standardize_frame(frame)
    expected = np.linalg.solve(z.T @ z + np.diag([0, 30, 30, 30]), z.T @ y)
    fit = lrdash.fit(frame, "y", lrdash.Ridge(30), keep="x1")
    assert_allclose(get_scaled_coefficients(fit), expected)


@pytest.mark.parametrize("method", [lrdash.LARS(), lrdash.Stagewise()], ids=repr)
def test_path_starts_at_ols_on_kept_terms_and_residuals_stay_orthogonal_to_them(method):
    frame = make_regression_frame(term_count=6)
    z, y = standardize_frame(frame)
    kept_indices = [0, 2]
    path = lrdash.fit(frame, "y", method, keep=["x1", "x3"]).path.to_numpy()

    ols_coefficients = np.linalg.lstsq(z[:, kept_indices], y)[0]
    assert_allclose(path[0, kept_indices], ols_coefficients)
    assert np.count_nonzero(path[0]) == 2
    residuals = y - path @ z.T
    assert_allclose(residuals @ z[:, kept_indices], 0, atol=1e-9)


@pytest.mark.parametrize("method", REGULARIZED_METHODS, ids=lambda method: method.title)
def test_fit_equals_ols_when_kept_terms_span_all_terms(method):
    frame = make_regression_frame(term_count=2)
    frame["total"] = frame.x1 + frame.x2
    ols_fit = lrdash.fit(frame, "y", lrdash.OLS())
    for keep in (["x1", "x2"], ["x1", "x2", "total"]):
        fit = lrdash.fit(frame, "y", method, keep=keep)
        assert_allclose(predict_values(fit, frame), predict_values(ols_fit, frame))
        assert_allclose(fit.scores, ols_fit.scores)
