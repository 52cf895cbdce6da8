"""Scores, suggestions and flags say what their labels claim."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import lrdash
from lrdash import OLS, Time
from lrdash.analysis.fit import get_fitted_model
from lrdash.analysis.prediction.calibration import compute_detection_limits, flag_estimates
from tests.common import make_frame, predict_values
from tests.simulate import simulate_policy_panel, simulate_time_series
from tests.ui.app import AppDriver


def test_cross_validated_r2_and_naive_error_of_a_series_match_a_manual_backtest():
    frame = simulate_time_series(0, 40)
    frame["y"] += 0.2 * frame.index
    predicted = []
    naive = []
    for start in range(20, 40, 2):
        training = frame[:start]
        fit = lrdash.fit(training, "y", OLS(), structure="independent")
        predicted.extend(predict_values(fit, frame[start : start + 2]))
        naive += [training.y.iloc[-1]] * 2
    actual = frame.y[20:]

    model = get_fitted_model(lrdash.fit(frame, "y", OLS()))
    assert model.scores.r2["cross-validation"] == pytest.approx(r2_score(actual, predicted))
    assert model.folds.naive_forecast_rmse == pytest.approx(np.sqrt(np.mean((actual - naive) ** 2)))
    errors = np.abs(actual - predicted)
    expected_fraction = np.mean(errors > np.sqrt(np.mean(errors**2)))
    assert model.out_of_fold.fraction_above_rmse == expected_fraction


def test_naive_forecast_of_a_panel_repeats_each_group():
    frame = simulate_policy_panel(0, 10)
    steps = frame.groupby("state").y.diff()[frame.year >= 2015]
    model = get_fitted_model(lrdash.fit(frame, "y", OLS(), structure=Time("year")))
    assert model.folds.naive_forecast_rmse == pytest.approx(np.sqrt(np.mean(steps**2)))


@pytest.mark.parametrize(
    "method", [lrdash.Ridge(150), lrdash.Lasso(0.2), lrdash.GradientDescent(0.01, 50)], ids=repr
)
def test_suggestion_compares_the_current_model_with_the_changed_one(method):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    frame = make_frame(x, x + x**2 + 0.3 * noise)
    fit = lrdash.fit(frame, "y", method)
    suggestion = fit.suggestions.set_index("change").loc["Add the square of x1"]
    assert suggestion.before == pytest.approx(fit.typical_miss)
    changed_fit = lrdash.fit(frame, "y", method, powers={"x1": 2})
    assert suggestion.rmse == pytest.approx(changed_fit.typical_miss)


@pytest.mark.parametrize(("row_count", "folds"), [(40_000, 10), (60, 60)])
def test_suggestion_screened_on_fewer_rows_or_folds_reports_the_full_fit(row_count, folds):
    x, noise = np.random.default_rng(0).normal(size=(2, row_count))
    frame = make_frame(x, x + x**2 + 0.3 * noise)
    fit = lrdash.fit(frame, "y", OLS(), folds=folds)
    suggestion = fit.suggestions.iloc[0]
    assert suggestion.before == fit.typical_miss
    assert suggestion.rmse == lrdash.fit(frame, "y", OLS(), folds=folds, degree=2).typical_miss


def test_calibration_flags_negative_amounts_as_below_detection_limit():
    x = np.repeat([0.0, 10, 20, 40], 3)
    frame = pd.DataFrame({"x": x, "y": 2 * x + np.tile([-0.5, 0, 0.5], 4)})
    inference = get_fitted_model(lrdash.fit(frame, "y", OLS())).calibration_inference
    detection_limit, _ = compute_detection_limits(inference)
    flags = flag_estimates(inference, detection_limit * np.array([-20, -2, 0.5, 2, 20]))
    detection = "below the limit of detection"
    assert list(flags) == [detection, detection, detection, "below the limit of quantitation", ""]

    app = AppDriver("predict").upload_frame("a.csv", frame).open_tab("predict_tab", "calibrate")
    app.set_widget("text_input", "Measured", "-3")
    assert detection in app.get_text()


@pytest.mark.parametrize("tab", ["Coefficients", "Downloads"])
def test_diverged_descent_has_warning_on_every_tab_with_results(tab):
    app = AppDriver("gradient_descent", view=tab, **{"gradient_descent.rate": "50"})
    assert "The descent diverged" in app.get_text()
