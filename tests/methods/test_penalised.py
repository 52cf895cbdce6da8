"""Ridge, the lasso, the elastic net and LARS, against scikit-learn and optimality conditions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import linear_model

import lrdash
from lrdash.methods.ridge import TEXTBOOK_PENALTIES
from tests.common import (
    get_scaled_coefficients,
    make_frame,
    make_regression_frame,
    standardize_frame,
)

TALL_AND_WIDE_SHAPES = [(80, 6), (30, 300)]
RANK_DEFICIENT_STRATEGIES = {
    "seed": st.integers(0, 10**6),
    "row_count": st.integers(6, 40),
    "term_count": st.sampled_from([2, 5, 12, 50, 250]),
    "is_binary": st.booleans(),
}


def make_rank_deficient_frame(seed, row_count, term_count, is_binary):
    """Return a frame with a duplicate column, and a column that is the sum of two others.

    is_binary: whether to threshold the data at its medians, which creates many ties.
    """
    frame = make_regression_frame(seed, row_count, term_count, correlation=0.8)
    x = frame.drop(columns="y").to_numpy()
    y = frame.y.to_numpy()
    if is_binary:
        x = (x > np.median(x, axis=0)).astype(float)
        y = (y > np.median(y)).astype(float)
    x = np.column_stack([x, x[:, 0], x[:, 0] + x[:, 1] + 1e-300])
    is_varying = x.std(axis=0) > 0
    return make_frame(x[:, is_varying], y)


def assert_kkt_conditions(frame, path, l1_ratio):
    """Check that each row of `path` minimises the elastic net objective at its penalty."""
    z, y = standardize_frame(frame)
    penalties = path.index.to_numpy()[:, None]
    coefficients = path.to_numpy()
    l1_penalties = penalties * l1_ratio
    l2_penalties = penalties * (1 - l1_ratio) / y.std()
    residuals = y - coefficients @ z.T
    negative_gradients = residuals @ z / len(y) - l2_penalties * coefficients
    l1_subgradients = l1_penalties * np.sign(coefficients)
    is_active = coefficients != 0
    assert_allclose(negative_gradients[is_active], l1_subgradients[is_active], atol=1e-9)
    assert (np.abs(negative_gradients) <= l1_penalties + 1e-9).all()


@pytest.mark.parametrize(("row_count", "term_count"), TALL_AND_WIDE_SHAPES)
def test_ridge_matches_scikit_learn(row_count, term_count):
    frame = make_regression_frame(row_count=row_count, term_count=term_count)
    expected = linear_model.Ridge(3.7).fit(*standardize_frame(frame)).coef_
    fit = lrdash.fit(frame, "y", lrdash.Ridge(3.7))
    assert_allclose(get_scaled_coefficients(fit), expected, atol=1e-10)


def test_ridge_path_on_textbook_grid_matches_closed_form():
    """As in "Machine Learning in Action": terms divided by their variance, and λ = exp(i − 10)."""
    frame = make_regression_frame()
    x = frame.drop(columns="y")
    z = ((x - x.mean()) / x.var(ddof=0)).to_numpy()
    y = frame.y - frame.y.mean()
    penalties = np.exp(np.arange(30) - 10)
    expected = [np.linalg.solve(z.T @ z + penalty * np.eye(4), z.T @ y) for penalty in penalties]
    fit = lrdash.fit(frame, "y", lrdash.Ridge(), scaling="variance", grid=TEXTBOOK_PENALTIES)
    assert_allclose(fit.path[::-1], expected, rtol=1e-9)


def test_unscaled_ridge_at_zero_penalty_matches_ols_with_extreme_column_scales():
    frame = make_regression_frame() * [1e-9, 1, 1e9, 1, 1]
    ridge_fit = lrdash.fit(frame, "y", lrdash.Ridge(0), scaling="none")
    ols_fit = lrdash.fit(frame, "y", lrdash.OLS())
    assert_allclose(ridge_fit.coefficients.estimate, ols_fit.coefficients.estimate, rtol=1e-8)


@pytest.mark.parametrize(
    ("row_count", "term_count"), [(150, 150), (151, 149), (120, 400), (400, 120)]
)
@pytest.mark.parametrize("perturbation", [1e-2, 1e-4, 0])
def test_ridge_path_matches_svd_to_eight_digits_on_ill_conditioned_data(
    row_count, term_count, perturbation
):
    rng = np.random.default_rng(row_count)
    x = rng.normal(size=(row_count, term_count))
    # Make four rows of a wide matrix, or four columns of any other, almost equal.
    vectors = x if term_count > row_count else x.T
    vectors[1:4] = vectors[:1] + perturbation * vectors[1:4]
    frame = make_frame(x, x[:, 0] + rng.normal(size=row_count))
    path = lrdash.fit(frame, "y", lrdash.Ridge(1), structure="independent").path

    z, y = standardize_frame(frame)
    u, singular_values, vt = np.linalg.svd(z, full_matrices=False)
    rank = np.count_nonzero(singular_values > 1e-11 * singular_values[0])
    singular_values = singular_values[:rank]
    penalties = path.index.to_numpy()[:, None]
    gains = singular_values / (singular_values**2 + penalties)
    expected = (gains * (y @ u)[:rank]) @ vt[:rank]
    max_errors = np.abs(path - expected).max(axis=1)
    assert (max_errors < 1e-8 * np.abs(expected).max(axis=1)).all()


@pytest.mark.parametrize(("row_count", "term_count"), TALL_AND_WIDE_SHAPES)
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0.05])
def test_elastic_net_matches_scikit_learn(row_count, term_count, l1_ratio):
    penalty = 0.2
    frame = make_regression_frame(row_count=row_count, term_count=term_count)
    z, y = standardize_frame(frame)
    # Unlike scikit-learn, lrdash divides the L2 penalty by the SD of the target.
    l1_penalty = penalty * l1_ratio
    l2_penalty = penalty * (1 - l1_ratio) / y.std()
    alpha = l1_penalty + l2_penalty
    reference = linear_model.ElasticNet(
        alpha, l1_ratio=l1_penalty / alpha, tol=1e-14, max_iter=10**6
    )
    expected = reference.fit(z, y).coef_
    fit = lrdash.fit(frame, "y", lrdash.ElasticNet(penalty, l1_ratio))
    assert_allclose(get_scaled_coefficients(fit), expected, atol=1e-8)


@given(l1_ratio=st.sampled_from([1, 0.9, 0.1, 0]), **RANK_DEFICIENT_STRATEGIES)
def test_elastic_net_path_satisfies_kkt_conditions_on_rank_deficient_data(
    l1_ratio, seed, row_count, term_count, is_binary
):
    frame = make_rank_deficient_frame(seed, row_count, term_count, is_binary)
    path = lrdash.fit(frame, "y", lrdash.ElasticNet(0.01, l1_ratio)).path
    assert_kkt_conditions(frame, path, l1_ratio)


@pytest.mark.parametrize("shape", [(600, 250), pytest.param((150, 700), marks=pytest.mark.slow)])
@pytest.mark.parametrize("adjacent_correlation", [0, 0.999, 1])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_elastic_net_path_satisfies_kkt_conditions_with_many_terms(
    shape, adjacent_correlation, l1_ratio
):
    rng = np.random.default_rng(4)
    x = rng.normal(size=shape)
    if adjacent_correlation == 1:
        x[:, 1::2] = x[:, ::2]  # pairs of duplicate columns
    else:
        innovation_sd = (1 - adjacent_correlation**2) ** 0.5
        for column in range(1, x.shape[1]):
            x[:, column] = adjacent_correlation * x[:, column - 1] + innovation_sd * x[:, column]
    frame = make_frame(x, x[:, ::20].sum(axis=1) + rng.normal(size=len(x)))
    path = lrdash.fit(frame, "y", lrdash.ElasticNet(1e-3, l1_ratio)).path
    assert_kkt_conditions(frame, path, l1_ratio)


def test_duplicate_column_is_dropped_by_lasso_and_weighted_equally_by_elastic_net():
    frame = make_regression_frame()
    frame["duplicate"] = frame.x1 * 3
    lasso_path = lrdash.fit(frame, "y", lrdash.Lasso()).path
    assert (lasso_path["duplicate"] == 0).all()
    assert lasso_path["x1"].any()
    elastic_net_path = lrdash.fit(frame, "y", lrdash.ElasticNet()).path
    assert_allclose(elastic_net_path["duplicate"], elastic_net_path["x1"], atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_lasso_selects_first_of_duplicate_columns_among_highly_correlated_terms(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(60, 1)) + 0.05 * rng.normal(size=(60, 400)).cumsum(axis=1)
    y = x[:, ::50] @ rng.normal(size=8) + 0.5 * rng.normal(size=60)
    duplicates = x[:, ::3]
    frame = make_frame(np.hstack([x, duplicates]), y)
    path = lrdash.fit(frame, "y", lrdash.Lasso(0.01)).path
    assert path.iloc[:, :400].any(axis=None)
    assert not path.iloc[:, 400:].any(axis=None)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("method", [lrdash.Lasso(), lrdash.ElasticNet()])
def test_default_penalty_grid_recovers_unscaled_term_with_small_variance(method, intercept):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 2)) * [1e5, 0.1]
    true_coefficients = [1e-5, 10]
    frame = make_frame(x, x @ true_coefficients + 0.1 * rng.normal(size=200))
    fit = lrdash.fit(frame, "y", method, scaling="none", intercept=intercept)
    assert_allclose(fit.coefficients.estimate.iloc[-2:], true_coefficients, rtol=0.05)


@given(lasso=st.booleans(), **RANK_DEFICIENT_STRATEGIES)
def test_lars_keeps_active_correlations_equal_and_ends_at_least_squares(
    lasso, seed, row_count, term_count, is_binary
):
    frame = make_rank_deficient_frame(seed, row_count, term_count, is_binary)
    z, y = standardize_frame(frame)
    path = lrdash.fit(frame, "y", lrdash.LARS(steps=1, lasso=lasso)).path.to_numpy()
    for coefficients in path:
        correlations = z.T @ (y - z @ coefficients) / row_count
        # On the lasso path, each active correlation must also have the sign of its coefficient.
        signs = np.sign(coefficients) if lasso else np.sign(correlations)
        is_active = np.abs(coefficients) > 1e-9
        assert_allclose((signs * correlations)[is_active], np.abs(correlations).max(), atol=1e-8)
    ols_coefficients = np.linalg.lstsq(z, y)[0]
    assert_allclose(z @ path[-1], z @ ols_coefficients, atol=1e-7)


def test_lars_lasso_path_matches_scikit_learn():
    frame = make_regression_frame(3, term_count=10, correlation=0.9)
    _, _, expected = linear_model.lars_path(*standardize_frame(frame), method="lasso")
    fit = lrdash.fit(frame, "y", lrdash.LARS(lasso=True))
    assert_allclose(fit.path, expected.T, atol=1e-9)
