"""Predictions for new rows: interval coverage, per-row notes and inverse prediction."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lrdash
from lrdash.data import samples
from tests.common import METHODS, make_regression_frame

# Least squares has exact intervals, and ridge represents the methods with conformal intervals.
COVERAGE_METHODS = [
    pytest.param(method, marks=() if method.name in ("ols", "ridge") else pytest.mark.slow)
    for method in METHODS
]


@pytest.mark.parametrize("method", COVERAGE_METHODS, ids=lambda method: method.title)
def test_95_percent_interval_coverage_is_between_93_and_97_percent(method):
    coverages = []
    for seed in range(30):
        frame = make_regression_frame(seed, row_count=600, term_count=3)
        result = lrdash.fit(frame[:100], "y", method).predict(frame[100:])
        coverages.append(frame.y[100:].between(result.lower, result.upper).mean())
    assert 0.93 < np.mean(coverages) < 0.97


def test_predict_preserves_index_and_notes_each_invalid_row():
    predictors = ["species", "flipper_length_mm"]
    fit = lrdash.fit(samples.load("penguins"), "body_mass_g", lrdash.Ridge(), predictors=predictors)
    new_rows = pd.DataFrame(
        {
            " Flipper_Length_MM": [190, None, 190, 400, "long", 190],
            "species": ["Adelie", "Adelie", "Emperor", "Gentoo", "Gentoo", "adelie "],
        },
        index=[9, 3, 3, 1, 0, 7],
    )

    result = fit.predict(new_rows)
    assert list(result.index) == list(new_rows.index)
    assert list(result.prediction.isna()) == [False, True, True, False, True, False]
    assert list(result.note) == [
        "",
        "flipper_length_mm is missing",
        "species is an unseen category",
        "extrapolation: flipper_length_mm is outside 172 to 231",
        "flipper_length_mm is not a number",
        "",
    ]
    # Levels match regardless of case and surrounding whitespace.
    assert result.prediction[9] == result.prediction[7]
    assert fit.predict(new_rows[:0]).empty


def test_predictions_with_log_target_are_on_response_scale():
    frame = make_regression_frame()
    log_scale_result = lrdash.fit(frame, "y", lrdash.OLS()).predict(frame).drop(columns="note")
    fit = lrdash.fit(frame.assign(y=np.exp(frame.y)), "y", lrdash.OLS(), log=["y"])
    result = fit.predict(frame)
    assert_allclose(result[["prediction", "lower", "upper"]], np.exp(log_scale_result))
    smearing_factor = np.exp(frame.y - log_scale_result.prediction).mean()
    assert_allclose(result["mean"], result.prediction * smearing_factor)


def test_calibrate_rejects_nonsignificant_slope():
    frame = pd.DataFrame({"x": range(6), "y": [1, 2, 1, 2, 2, 1]})
    fit = lrdash.fit(frame, "y", lrdash.OLS())
    with pytest.raises(lrdash.DataError, match="slope"):
        fit.calibrate(1.5)


def test_calibrate_ignores_category_with_one_level():
    frame = make_regression_frame(term_count=1, noise=0.1)
    expected = lrdash.fit(frame, "y", lrdash.OLS()).calibrate(1)
    fit = lrdash.fit(frame.assign(batch="A"), "y", lrdash.OLS(), predictors=["batch", "x1"])
    assert_allclose(fit.calibrate(1), expected)


def test_extrapolation_is_flagged_only_for_nonzero_lasso_coefficients():
    frame = make_regression_frame(term_count=8)
    fit = lrdash.fit(frame, "y", lrdash.Lasso(1))
    is_selected = fit.coefficients.estimate.drop("(intercept)") != 0
    assert not is_selected.all()

    for name in is_selected.index:
        out_of_range_row = frame[:1].assign(**{name: 1e3})
        has_note = bool(fit.predict(out_of_range_row).note.item())
        assert has_note == is_selected[name], name
