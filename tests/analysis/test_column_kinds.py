"""Yes/no targets, targets that are never negative, and numbers that are codes."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import lrdash
from lrdash import OLS
from lrdash.analysis.fit import get_fitted_model
from lrdash.analysis.inspection.model_margins import make_margins
from lrdash.readers.table import Table
from lrdash.report.effect_descriptions import describe_effect
from lrdash.report.exports.workbook import build_workbook
from tests.common import fill_workbook, make_regression_frame, read_numeric_column
from tests.ui.app import AppDriver

NEW_ROWS = pd.DataFrame({"x": [-5.0, 0.1, 5]})


@pytest.fixture(params=[bool, int])
def binary_frame(request):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    return pd.DataFrame({"x": x, "y": (x > noise).astype(request.param)})


def test_binary_target_gives_probabilities_with_confidence_intervals(binary_frame):
    reference = sm.OLS(binary_frame.y.astype(float), sm.add_constant(binary_frame.x))
    reference = reference.fit(cov_type="HC3", use_t=True)
    expected = reference.get_prediction(sm.add_constant(NEW_ROWS)).summary_frame()
    expected = expected[["mean", "mean_ci_lower", "mean_ci_upper"]].clip(0, 1)

    fit = lrdash.fit(binary_frame, "y", OLS("hc3"))
    result = fit.predict(NEW_ROWS)
    assert_allclose(result[["prediction", "lower", "upper"]], expected)
    assert list(result.note.str.contains("outside 0 to 1")) == [True, False, True]
    assert any("linear probability model" in note and "Logistic" in note for note in fit.notes)
    sentence = describe_effect(make_margins(get_fitted_model(fit)), "x")
    assert f"+{100 * reference.params.x:.4g} percentage points" in sentence


def test_workbook_limits_probabilities_as_predict_does(binary_frame, recalculate):
    fit = lrdash.fit(binary_frame, "y", lrdash.Ridge(1))
    workbook = build_workbook(get_fitted_model(fit), Table(binary_frame))
    filled, prediction_column = fill_workbook(workbook, NEW_ROWS)
    (sheet,) = recalculate(filled)
    result = fit.predict(NEW_ROWS)
    assert list(result.prediction[[0, 2]]) == [0, 1]
    assert result.lower.isna().all()
    assert_allclose(read_numeric_column(sheet, prediction_column), result.prediction)


@pytest.mark.parametrize("intercept", [True, False])
def test_workbook_gives_confidence_limits_of_a_probability(binary_frame, recalculate, intercept):
    x = sm.add_constant(binary_frame.x) if intercept else binary_frame.x
    reference = sm.OLS(binary_frame.y.astype(float), x).fit(cov_type="HC3", use_t=True)
    new_x = sm.add_constant(NEW_ROWS) if intercept else NEW_ROWS.to_numpy()
    expected = reference.get_prediction(new_x).conf_int().clip(0, 1)

    fit = lrdash.fit(binary_frame, "y", OLS("hc3"), intercept=intercept)
    workbook = build_workbook(get_fitted_model(fit), Table(binary_frame))
    filled, prediction_column = fill_workbook(workbook, NEW_ROWS)
    (sheet,) = recalculate(filled)
    limits = [read_numeric_column(sheet, prediction_column + offset) for offset in (1, 2)]
    assert_allclose(np.transpose(limits), expected)


def test_negative_prediction_is_flagged_only_if_target_is_never_negative():
    frame = pd.DataFrame({"x": [0.0, 1, 2, 3, 4], "y": [0, 0, 0, 5, 20]})
    notes = lrdash.fit(frame, "y", OLS()).predict(frame).note
    assert list(notes) == ["negative, although y never is", "", "", "", ""]
    shifted = frame.assign(y=frame.y - 1)
    assert not lrdash.fit(shifted, "y", OLS()).predict(frame).note.any()


def test_small_integers_under_a_category_name_are_a_doubt():
    frame = make_regression_frame(term_count=1)
    frame = frame.assign(race=frame.index % 3 + 1, children=frame.index % 4)
    data = frame.to_csv(index=False).encode()
    (doubt,) = lrdash.read_table(io.BytesIO(data)).doubts
    assert doubt.column == "race"
    table = lrdash.read_table(io.BytesIO(data), **doubt.overrides)
    assert not table.doubts
    assert "race = 3" in lrdash.fit(table.frame, "y", OLS()).coefficients.index
    assert any("like a category: race" in note for note in lrdash.fit(frame, "y", OLS()).notes)


def test_predict_page_gives_a_probability_while_a_category_doubt_is_open(binary_frame):
    frame = binary_frame.assign(race=[1, 2, 3, 4] * 50)[["race", "x", "y"]].astype({"y": int})
    app = AppDriver("predict").upload_frame("a.csv", frame)
    assert "should be a category" in app.get_text()
    assert "Probability of y" in app.get_metrics()


@pytest.mark.parametrize("name", ["district", "distcod", "ZipCode", "county_fips"])
def test_numeric_code_is_not_a_default_predictor(name):
    frame = make_regression_frame(term_count=1)
    codes = np.random.default_rng(0).integers(60_000, 70_000, len(frame))
    frame = frame.assign(**{name: codes, "district_size": codes[::-1]})
    terms = lrdash.fit(frame, "y", OLS()).coefficients.index
    assert list(terms) == ["(intercept)", "x1", "district_size"]
