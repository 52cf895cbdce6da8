"""Invariants that every regression method must satisfy."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lrdash
from lrdash.analysis.fit import get_fitted_model
from tests.common import METHODS, make_frame, make_regression_frame, predict_values

SEEDS = st.integers(0, 10_000)
# Every method with an explicit tuning value, so that cross-validation does not select one.
FIXED_TUNING_METHODS = [
    lrdash.OLS(),
    lrdash.GradientDescent(0.1, 20),
    lrdash.LWLR(1.5),
    lrdash.Ridge(7.0),
    lrdash.Lasso(0.1),
    lrdash.ElasticNet(0.1),
    lrdash.LARS(2),
    lrdash.Stagewise(0.01, 200),
]

parametrize_methods = pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)


def requires_overdetermined_system(method):
    return isinstance(method, lrdash.OLS | lrdash.LWLR)


def make_degenerate_frames():
    """Return rank-deficient, ill-conditioned and otherwise extreme data sets, by name."""
    frame = make_regression_frame(row_count=30, term_count=3)
    row_indices = np.arange(30)
    # Two replicates of a 2³ factorial design, whose columns are orthogonal.
    factorial = np.array(list(itertools.product([-1.0, 1.0], repeat=3)) * 2)
    return {
        "constant_column": frame.assign(constant=4.2),
        "duplicate_columns": frame.assign(duplicate=frame["x1"], multiple=-3 * frame["x2"]),
        "collinear_columns": frame.assign(total=frame["x1"] + frame["x2"]),
        "tied_correlations": make_frame(factorial, factorial.sum(axis=1)),
        "orthogonal_target": make_frame(factorial[:, :2], factorial[:, 2]),
        "exact_fit": frame.assign(y=2 * frame["x1"] + 1),
        "three_rows": frame[["x1", "y"]][:3],
        "single_row_indicator": frame.assign(x3=row_indices == 7),
        "large_offset": frame.assign(x1=frame["x1"] + 1e12),
        "extreme_outlier": frame.assign(x1=np.where(row_indices == 0, 1e9, frame["x1"])),
        "underdetermined": make_regression_frame(row_count=12, term_count=40),
    }


@parametrize_methods
def test_fit_neither_modifies_nor_aliases_input_frame(method):
    frame = make_regression_frame()
    original = frame.copy()
    expected = lrdash.fit(original.copy(), "y", method).predict(original)

    fit = lrdash.fit(frame, "y", method)
    pd.testing.assert_frame_equal(frame, original)
    frame.iloc[:, :] = 0.0
    pd.testing.assert_frame_equal(fit.predict(original), expected)


@parametrize_methods
@settings(max_examples=6)
@given(seed=SEEDS, exponents=st.lists(st.integers(-60, 60), min_size=5, max_size=5))
def test_results_are_equivariant_under_shifting_and_scaling(method, seed, exponents):
    frame = make_regression_frame(seed)
    transformed_frame = (frame + 100) * 10.0 ** np.array(exponents)
    target_scale = 10.0 ** exponents[-1]
    fit = lrdash.fit(frame, "y", method)
    transformed_fit = lrdash.fit(transformed_frame, "y", method)

    columns = ["prediction", "lower", "upper"]
    expected = fit.predict(frame)[columns]
    actual = transformed_fit.predict(transformed_frame)[columns] / target_scale - 100
    assert_allclose(actual, expected, atol=1e-6)
    assert_allclose(transformed_fit.cv / target_scale**2, fit.cv, rtol=1e-5)


@pytest.mark.parametrize(
    "method",
    [
        lrdash.GradientDescent(),
        lrdash.LWLR(1e7),
        lrdash.Ridge(0),
        lrdash.Lasso(0),
        lrdash.Lasso(1e-12),
        lrdash.ElasticNet(1e-12),
        lrdash.LARS(100),
        lrdash.LARS(100, lasso=True),
    ],
    ids=repr,
)
@settings(max_examples=10)
@given(seed=SEEDS, intercept=st.booleans(), term_count=st.integers(1, 6))
def test_limiting_cases_match_least_squares(method, seed, intercept, term_count):
    frame = make_regression_frame(seed, term_count=term_count, correlation=0.9)
    x = frame.drop(columns="y").to_numpy()
    if intercept:
        x = np.column_stack([x, np.ones(len(x))])
    expected = x @ np.linalg.lstsq(x, frame["y"])[0]
    fit = lrdash.fit(frame, "y", method, intercept=intercept)
    assert_allclose(predict_values(fit, frame), expected, atol=1e-7)


def test_stagewise_converges_to_least_squares_within_three_step_sizes():
    frame = make_regression_frame()
    fit = lrdash.fit(frame, "y", lrdash.Stagewise(step_size=1e-4, steps=200_000))
    expected = lrdash.fit(frame, "y", lrdash.OLS()).coefficients["scaled"]
    assert_allclose(fit.coefficients["scaled"], expected, atol=3e-4)


@pytest.mark.parametrize("method", FIXED_TUNING_METHODS, ids=repr)
def test_integer_weights_are_equivalent_to_repeated_rows(method):
    frame = make_regression_frame().assign(weight=np.arange(60) % 3 + 1)
    repeated_frame = frame.loc[frame.index.repeat(frame["weight"])].drop(columns="weight")
    weighted_fit = lrdash.fit(frame, "y", method, weights="weight")
    repeated_fit = lrdash.fit(repeated_frame, "y", method)
    assert_allclose(predict_values(weighted_fit, frame), predict_values(repeated_fit, frame))


@pytest.mark.parametrize("method", FIXED_TUNING_METHODS, ids=repr)
@pytest.mark.parametrize("fold_count", [4, 25], ids=["4_folds", "leave_one_out"])
def test_cross_validation_matches_refitting_each_fold(method, fold_count):
    frame = make_regression_frame(row_count=25).assign(weight=np.arange(25) % 3 + 0.5)
    fit = lrdash.fit(frame, "y", method, folds=fold_count, weights="weight")
    fold_indices = get_fitted_model(fit).folds.all_rows.qr.fold_indices

    fold_mses = []
    fold_weights = []
    for fold in range(fold_count):
        fold_fit = lrdash.fit(frame[fold_indices != fold], "y", method, weights="weight")
        validation_rows = frame[fold_indices == fold]
        residuals = validation_rows["y"] - predict_values(fold_fit, validation_rows)
        fold_mses.append(np.average(residuals**2, weights=validation_rows["weight"]))
        fold_weights.append(validation_rows["weight"].sum())

    expected_mse = np.average(fold_mses, weights=fold_weights)
    mse_variance = np.cov(fold_mses, aweights=fold_weights, ddof=0)
    expected_std_error = np.sqrt(mse_variance / (fold_count - 1))
    assert_allclose(fit.cv.loc[fit.knob, "mse"], expected_mse)
    assert_allclose(fit.cv.loc[fit.knob, "std_error"], expected_std_error)


@parametrize_methods
@pytest.mark.parametrize("case", list(make_degenerate_frames()))
def test_degenerate_data_gives_finite_results(method, case):
    frame = make_degenerate_frames()[case]
    if case == "underdetermined" and requires_overdetermined_system(method):
        with pytest.raises(lrdash.DataError, match=r"no unique solution.*Use ridge or lasso"):
            lrdash.fit(frame, "y", method)
        return

    fit = lrdash.fit(frame, "y", method, predictors=frame.columns.drop("y"))
    assert np.isfinite(fit.predict(frame).drop(columns="note")).all(axis=None)
    assert np.isfinite(fit.cv).all(axis=None)
    min_r2 = 0.999 if case == "exact_fit" else -1e-9
    assert fit.scores.loc["training", "r2"] > min_r2
    if fit.coefficients is not None:
        assert np.isfinite(fit.coefficients[["estimate", "scaled"]]).all(axis=None)


@parametrize_methods
@settings(max_examples=25)
@given(
    seed=SEEDS, row_count=st.integers(1, 9), term_count=st.integers(1, 6), intercept=st.booleans()
)
def test_small_tables_with_ties_are_fitted_unless_invalid(
    method, seed, row_count, term_count, intercept
):
    values = np.random.default_rng(seed).integers(0, 3, (row_count, term_count + 1))
    frame = make_frame(values[:, 1:], values[:, 0])
    is_varying = frame.nunique() > 1
    predictors = [name for name in frame.columns.drop("y") if is_varying[name]]
    coefficient_count = len(predictors) + int(intercept)
    is_underdetermined = requires_overdetermined_system(method) and coefficient_count > row_count
    if row_count < 3 or not is_varying["y"] or not predictors or is_underdetermined:
        with pytest.raises(lrdash.DataError):
            lrdash.fit(frame, "y", method, predictors=predictors, intercept=intercept)
        return

    fit = lrdash.fit(frame, "y", method, predictors=predictors, intercept=intercept)
    assert np.isfinite(predict_values(fit, frame)).all()
    assert np.isfinite(fit.cv).all(axis=None)
    assert all(isinstance(note, str) for note in fit.notes)


@pytest.mark.parametrize("method", [lrdash.Ridge(), lrdash.Lasso(), lrdash.ElasticNet()], ids=repr)
def test_min_and_1se_rules_select_from_100_penalties(method):
    frame = make_regression_frame(term_count=12, noise=3)
    min_fit = lrdash.fit(frame, "y", method, rule="min")
    one_se_fit = lrdash.fit(frame, "y", method, rule="1se")
    cv = min_fit.cv
    assert len(cv) == 100
    assert len(min_fit.path) == 100
    assert min_fit.knob == cv["mse"].idxmin()

    max_mse = cv.loc[min_fit.knob, "mse"] + cv.loc[min_fit.knob, "std_error"]
    assert one_se_fit.knob == cv.index[cv["mse"] <= max_mse].max()
    assert one_se_fit.knob > min_fit.knob
    # A penalty that is not on the grid is used exactly.
    assert min_fit.at(0.123).knob == 0.123


@parametrize_methods
@pytest.mark.parametrize("term_count", [1, 4])
def test_fit_is_picklable_before_and_after_lazy_evaluation(method, term_count):
    frame = make_regression_frame(term_count=term_count)
    fit = lrdash.fit(frame, "y", method, powers={"x1": 1})
    pickled_before = pickle.dumps(fit)
    expected_predictions = fit.predict(frame)
    expected_scores = fit.scores
    pickled_after = pickle.dumps(fit)
    for pickled in (pickled_before, pickled_after):
        restored_fit = pickle.loads(pickled)
        pd.testing.assert_frame_equal(restored_fit.predict(frame), expected_predictions)
        pd.testing.assert_frame_equal(restored_fit.scores, expected_scores)
