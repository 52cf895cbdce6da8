"""Method comparison: nested cross-validation, the recommendation and selection frequencies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.analysis.model_selection.comparison import (
    compute_selection_frequencies,
    recommend_method,
    score_nested,
)
from lrdash.analysis.validation.scores import CVScore, score_mean_predictor
from lrdash.data import samples
from tests.common import METHODS, make_frame, make_regression_frame, predict_values


def compute_recommendation(frame, target, methods):
    models = [get_fitted_model(lrdash.fit(frame, target, method)) for method in methods]
    scores = {model.method.title: score_nested(model) for model in models}
    return recommend_method(scores, score_mean_predictor(models[0].folds))


def test_nested_cross_validation_matches_scikit_learn():
    frame = make_regression_frame(row_count=40, term_count=15, noise=4)
    grid = [300, 30, 3, 0.3]
    model = get_fitted_model(lrdash.fit(frame, "y", lrdash.Ridge(), folds=5, grid=grid))
    fold_indices = model.folds.all_rows.qr.fold_indices
    x = frame.drop(columns="y")
    pipelines = [make_pipeline(StandardScaler(), Ridge(penalty)) for penalty in grid]

    expected_fold_mse = []
    for fold in range(5):
        is_training = fold_indices != fold
        x_train = x[is_training]
        y_train = frame.y[is_training]
        inner_split = PredefinedSplit(fold_indices[is_training])
        inner_errors = [
            cross_val_predict(pipeline, x_train, y_train, cv=inner_split) - y_train
            for pipeline in pipelines
        ]
        best_index = np.square(inner_errors).mean(axis=1).argmin()
        best_pipeline = pipelines[best_index].fit(x_train, y_train)
        outer_errors = best_pipeline.predict(x[~is_training]) - frame.y[~is_training]
        expected_fold_mse.append(np.mean(outer_errors**2))

    assert_allclose(score_nested(model).fold_mse, expected_fold_mse)


def test_scores_with_log_target_are_on_response_scale():
    frame = make_regression_frame(noise=0.1)
    frame["y"] = np.exp(frame.y / 3)
    fit = lrdash.fit(frame, "y", lrdash.OLS(), log=["y"], holdout=0.25)
    model = get_fitted_model(fit)
    train_frame = frame.iloc[model.design.train_rows]
    test_frame = frame.iloc[model.design.test_rows]
    score = score_nested(model)

    test_errors = predict_values(fit, test_frame) - test_frame.y
    assert score.test_mse == pytest.approx(np.mean(test_errors**2))

    baseline_errors = train_frame.y.mean() - test_frame.y
    assert score_mean_predictor(model.folds).test_mse == pytest.approx(np.mean(baseline_errors**2))

    is_first_fold = model.folds.all_rows.qr.fold_indices == 0
    refit = lrdash.fit(train_frame[~is_first_fold], "y", lrdash.OLS(), log=["y"])
    fold_errors = predict_values(refit, train_frame[is_first_fold]) - train_frame.y[is_first_fold]
    assert score.fold_mse[0] == pytest.approx(np.mean(fold_errors**2))


def test_recommendation_is_lwlr_for_nonlinear_data_and_ols_for_linear_data():
    methods = [lrdash.OLS(), lrdash.LWLR(), lrdash.Ridge()]
    assert compute_recommendation(samples.load("wave"), "y", methods).tied == ("LWLR",)

    linear = compute_recommendation(make_regression_frame(row_count=200), "y", methods)
    assert linear.recommended == "Least squares"
    assert len(linear.tied) == 3

    small_frame = make_frame(np.arange(6.0), [4, 21.2, 44.6, 61.8, 78, 105.2])
    assert compute_recommendation(small_frame, "y", [lrdash.OLS()]).recommended == "Least squares"


@pytest.mark.parametrize(("corrected_t", "expected"), [(2.2, None), (2.33, "ols")])
def test_recommendation_requires_significant_nadeau_bengio_t_test(corrected_t, expected):
    """The corrected t is the paired t over √(1 + k · test rows / training rows), for k folds.

    With 10 folds, its critical value at the 5% level is 2.262.
    """
    deviations = np.array([1.0, -1.0] * 5) * 0.001
    corrected_std_error = deviations.std(ddof=1) * np.sqrt(1 / 10 + 1 / 9)
    improvements = deviations + corrected_t * corrected_std_error
    # The uncorrected test is significant in both cases.
    assert stats.ttest_1samp(improvements, 0).pvalue < 0.02

    baseline = CVScore(fold_mse=np.ones(10), weights=np.ones(10), term_count=1)
    score = CVScore(fold_mse=1 - improvements, weights=np.ones(10), term_count=1)
    assert recommend_method({"ols": score}, baseline).recommended == expected


@pytest.mark.slow
def test_gasoline_data_has_recommendation_unless_target_is_permuted(shared):
    frame = lrdash.read_table(shared / "reference/gasoline.csv").frame
    methods = [lrdash.Ridge(), lrdash.LARS()]
    assert compute_recommendation(frame, "octane", methods).recommended == "LARS"
    for seed in range(3):
        permuted = frame.assign(octane=np.random.default_rng(seed).permutation(frame.octane))
        assert compute_recommendation(permuted, "octane", methods).recommended is None


def test_true_terms_have_highest_selection_frequencies():
    fit = lrdash.fit(samples.load("wide"), "y", lrdash.Lasso(), rule="1se")
    frequencies = compute_selection_frequencies(get_fitted_model(fit))
    assert set(np.argsort(-frequencies)[:3]) == {0, 1, 2}
    assert np.median(frequencies) < 0.1


def test_training_set_with_constant_target_predicts_that_constant():
    frame = make_frame(np.arange(4.0), [1.0, 1, 1, 5])
    model = get_fitted_model(lrdash.fit(frame, "y", lrdash.Lasso()))
    last_row_fold = model.folds.all_rows.qr.fold_indices[3]
    assert score_nested(model).fold_mse[last_row_fold] == pytest.approx((5 - 1) ** 2)


def test_compare_scores_every_method_and_mean_baseline():
    frame = samples.load("wave")
    comparison = lrdash.compare(frame, "y", folds=5)
    assert set(comparison.scores.index) == {"Mean", *(method.title for method in METHODS)}
    assert comparison.recommended == "LWLR"
    assert comparison.scores.index[0] == "LWLR"

    expected_rmse = lrdash.fit(frame, "y", lrdash.OLS(), folds=5).scores.rmse["cross-validation"]
    assert comparison.scores.rmse["Least squares"] == pytest.approx(expected_rmse)


def test_compare_labels_repeated_method_by_repr_and_notes_failed_method():
    frame = make_regression_frame(row_count=20, term_count=30)
    comparison = lrdash.compare(frame, "y", [lrdash.OLS(), lrdash.Ridge(1), lrdash.Ridge(9)])
    assert set(comparison.scores.index) == {"Mean", "Ridge(penalty=1.0)", "Ridge(penalty=9.0)"}
    assert comparison.notes[0].startswith("Least squares is left out")


@pytest.mark.parametrize(("sample", "target"), [("co2", "co2"), ("grunfeld", "invest")])
def test_r2_on_dependent_rows_equals_that_of_the_fit(sample, target):
    frame = samples.load(sample)
    expected = lrdash.fit(frame, target, lrdash.OLS()).scores.loc["cross-validation", "r2"]
    scores = lrdash.compare(frame, target, [lrdash.OLS()]).scores
    assert scores.loc["Least squares", "r2"] == pytest.approx(expected)
