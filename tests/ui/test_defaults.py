"""The pages and the API choose the same default predictors and structure."""

import numpy as np
import pytest

import lrdash
from lrdash.data import samples
from lrdash.report.dependence_descriptions import describe_structure
from lrdash.utils.formatting import format_number
from tests.common import make_regression_frame
from tests.simulate import simulate_groups, simulate_time_series
from tests.ui.app import AppDriver

DIABETES_PREDICTORS = ["age", "sex", "bmi", "bp", "s1", "s2", "s3", "s4", "s5", "s6"]


def make_incomplete_frame():
    """Return a frame whose x1 and x2 lack 39 and 40 of 100 values, in different rows."""
    frame = make_regression_frame(row_count=100)
    frame.loc[:38, "x1"] = np.nan
    frame.loc[60:, "x2"] = np.nan
    return frame


def make_frame_with_unusable_columns():
    frame = make_regression_frame(term_count=2)
    identifiers = [f"case{index}" for index in frame.index]
    return frame.assign(name=identifiers, constant=3, duplicate=frame["y"])


def assert_defaults_equal(app, fit, expected_predictors, expected_structure):
    assert list(fit.anova.index) == expected_predictors
    assert app.find_widget("multiselect", "Predictors").value == expected_predictors
    assert fit.structure == expected_structure
    description = describe_structure(expected_structure)
    assert f"Found from the data: the rows are {description}." in app.get_text()
    expected_rmse = format_number(fit.scores.loc["cross-validation", "rmse"])
    assert app.get_score("cross-validation") == expected_rmse


@pytest.mark.parametrize(
    ("frame", "expected_predictors", "expected_structure"),
    [
        pytest.param(simulate_groups(0), ["x"], lrdash.Groups("subject"), id="groups"),
        pytest.param(simulate_time_series(0), ["date", "x"], lrdash.Time("date"), id="time"),
        pytest.param(make_incomplete_frame(), ["x1", "x3", "x4"], "independent", id="missing"),
        pytest.param(
            make_frame_with_unusable_columns(), ["x1", "x2"], "independent", id="unusable"
        ),
    ],
)
def test_defaults_for_upload_match_api(frame, expected_predictors, expected_structure):
    app = AppDriver("ols").upload_frame("a.csv", frame)
    fit = lrdash.fit(frame, "y", lrdash.OLS())
    assert_defaults_equal(app, fit, expected_predictors, expected_structure)


def test_defaults_with_imputation_match_api():
    frame = make_incomplete_frame()
    app = AppDriver("data").upload_frame("a.csv", frame).open_tab("data_tab", "rows")
    app.set_widget("button_group", "Where a predictor is missing", "fill").open_page("ols")
    fit = lrdash.fit(frame, "y", lrdash.OLS(), missing="fill")
    assert_defaults_equal(app, fit, ["x1", "x2", "x3", "x4"], "independent")


@pytest.mark.parametrize(
    ("sample", "target", "keywords", "expected_predictors", "expected_structure"),
    [
        pytest.param(
            "diabetes",
            "progression",
            {"weights": "age"},
            DIABETES_PREDICTORS[1:],
            "independent",
            id="weights",
        ),
        pytest.param(
            "diabetes",
            "progression",
            {"weights": "age", "weighting": "1/x"},
            DIABETES_PREDICTORS,
            "independent",
            id="inverse weights",
        ),
        pytest.param(
            "grunfeld",
            "invest",
            {"weights": "capital"},
            ["year", "value"],
            lrdash.Groups("firm"),
            id="weights and groups",
        ),
    ],
)
def test_defaults_for_weighted_link_match_api(
    sample, target, keywords, expected_predictors, expected_structure
):
    app = AppDriver("ols", sample=sample, **keywords)
    fit = lrdash.fit(samples.load(sample), target, lrdash.OLS(), **keywords)
    assert_defaults_equal(app, fit, expected_predictors, expected_structure)
