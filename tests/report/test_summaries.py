"""Equations, notes, tables and displayed numbers agree with the model that they describe."""

import re

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.data import samples
from lrdash.data.columns import extract_columns
from lrdash.report import equations, summaries, tables
from lrdash.report.text_table import SectionedTable
from tests.common import make_frame, make_regression_frame, predict_values
from tests.ui.app import AppDriver

DIABETES = samples.load("diabetes")


def test_equation_formats_negative_coefficients_as_subtraction():
    frame = pd.DataFrame({"x": [0.0, 1, 2, 3], "y": [-2, -3.5, -5, -6.5]})
    model = get_fitted_model(lrdash.fit(frame, "y", lrdash.OLS()))
    assert equations.format_equation(model) == "y = −2 − 1.5 · x"


def test_equation_has_enough_digits_to_reproduce_predictions():
    """The terms of a quadratic in calendar years almost cancel, which amplifies rounding errors."""
    years = np.arange(1990.0, 2021)
    noise = np.random.default_rng(0).normal(size=len(years))
    frame = make_frame(years, (years - 2000) ** 2 + noise)
    fit = lrdash.fit(frame, "y", lrdash.OLS(), degree=2)

    equation = equations.format_equation(get_fitted_model(fit))
    python_operators = str.maketrans({"−": "-", "·": "*", "^": "**", ",": ""})
    expression = equation.removeprefix("y = ").translate(python_operators)
    assert_allclose(eval(expression, {"x1": years}), predict_values(fit, frame), atol=0.2)


def test_zero_penalty_has_non_uniqueness_note_only_on_wide_data():
    wide_frame = make_regression_frame(row_count=40, term_count=300, correlation=0.1)
    assert "no unique answer" in lrdash.fit(wide_frame, "y", lrdash.Lasso(0)).notes[-1]
    assert not lrdash.fit(DIABETES, "progression", lrdash.Lasso(0)).notes


def test_lars_summary_and_step_table_report_dropped_term():
    model = get_fitted_model(lrdash.fit(DIABETES, "progression", lrdash.LARS(lasso=True)))
    assert summaries.describe_lars_exits(model) == "1 exit: s3 at step 10."
    assert tables.build_lars_step_table(model).loc[10, "leaves"] == "s3"


def test_encoding_description_omits_category_with_no_reference_level():
    """With no intercept, the first category has a term for every level."""
    penguins = samples.load("penguins")
    fit = lrdash.fit(
        penguins, "body_mass_g", lrdash.OLS(), predictors=["species", "sex"], intercept=False
    )
    design = get_fitted_model(fit).design
    assert summaries.describe_encoding(design) == ["Reference levels: sex = female."]


def test_list_formatting_preserves_names_that_contain_and():
    frame = make_regression_frame().rename(columns={"x1": "Research and development"})
    frame.iloc[0, 0] = np.nan
    fit = lrdash.fit(frame, "y", lrdash.OLS())
    assert "where Research and development is" in fit.notes[0]

    columns = extract_columns(pd.DataFrame({"country": ["Trinidad and Tobago", "Peru"]}))
    summary = tables.summarize_columns(columns, ["country"], roles={})
    assert summary.loc["country", "values"] == "2: Peru, Trinidad and Tobago"


def test_prediction_and_calibration_are_rounded_to_precision_of_interval():
    x = np.linspace(1000, 1003, 12)
    y = 2 * x + np.random.default_rng(0).normal(0, 0.02, len(x))
    data = make_frame(x, y).to_csv(index=False).encode("utf-8")
    app = AppDriver("predict").upload_file("line.csv", data).open_page("predict")

    interval_text = list(app.get_metrics().values())[1]
    lower, upper = map(float, interval_text.replace(",", "").split(" to "))
    assert 0.02 < upper - lower < 0.2

    app.open_tab("predict_tab", "calibrate")
    app.set_widget("text_input", "Measured", "2002.6")
    assert re.fullmatch(r"1001\.(29|3)\d* ± 0\.0\d\d?", app.get_metrics()["Estimated x1"])


def test_estimate_and_bounds_share_one_count_of_decimals():
    frame = pd.DataFrame({"estimate": [9.5, 0.25], "lower": [-10.5, 0.125], "upper": [8.25, 0.5]})
    _, rows = SectionedTable.from_frame(frame).sections
    assert rows == [["0", "9.50", "−10.50", "8.25"], ["1", "0.25", "0.12", "0.50"]]


def test_table_formats_a_nullable_integer_column():
    frame = pd.DataFrame({"count": pd.array([1200, None], "Int64")})
    assert SectionedTable.from_frame(frame).sections[1] == [["0", "1,200"], ["1", ""]]
