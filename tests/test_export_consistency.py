"""The Predict page and every export give the same predictions as `Fit.predict`."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.report.exports.workbook import build_workbook
from tests.common import fill_workbook, predict_values, read_numeric_column
from tests.ui.app import AppDriver

# These names and levels need quoting or escaping in CSV, Python, Markdown or a spreadsheet formula.
PREDICTOR_NAMES = ["cost ($)", "=kind", "it's on", "when", "a & b"]
CATEGORY_LEVELS = ["-ve", "1.50", "Trinidad and Tobago", 'say "hi"', "Ünï"]
ROW_COUNT = 70
MISSING_FRACTION = 0.1

METHOD_CASES = [
    pytest.param(lrdash.OLS(), marks=pytest.mark.slow),
    pytest.param(lrdash.Ridge(3), marks=pytest.mark.slow),
    lrdash.Lasso(0.02),
    pytest.param(lrdash.ElasticNet(0.02, 0.3), marks=pytest.mark.slow),
    pytest.param(lrdash.LARS(4), marks=pytest.mark.slow),
    pytest.param(lrdash.Stagewise(steps=200), marks=pytest.mark.slow),
    pytest.param(lrdash.GradientDescent(steps=40), marks=pytest.mark.slow),
]
FIT_KEYWORDS = st.fixed_dictionaries(
    {
        "log": st.lists(st.sampled_from(["y", "cost ($)"]), unique=True),
        "powers": st.sampled_from([{}, {"a & b": 2}]),
        "pairs": st.sampled_from([[], [("=kind", "it's on")], [("cost ($)", "a & b")]]),
        "references": st.sampled_from([{}, {"=kind": "Ünï"}]),
        "seasons": st.sampled_from([{}, {"when": ["quarter"]}]),
        "pool_below": st.sampled_from([0, 12]),
        "missing": st.sampled_from(["drop", "fill"]),
        "holdout": st.sampled_from([0, 0.2]),
        "weights": st.sampled_from([None, "y"]),
        "intercept": st.booleans(),
        "centre": st.sampled_from([[], ["cost ($)", "a & b"]]),
        "keep": st.sampled_from([[], [], ["=kind"]]),
        "where": st.sampled_from([[], [("when", ">=", "2021-04-15"), ("row", "<", 70)]]),
        "derived": st.sampled_from(
            [{}, {"z": ("a & b", "*", "it's on"), "=1/z": ("cost ($)", "/", "z")}]
        ),
        "scaling": st.sampled_from(["sd", "sd", "variance", "none"]),
    }
)


def make_mixed_type_csv(seed, separator):
    """Return CSV text with formatted numbers, categories, booleans, dates and missing values.

    With `separator=";"`, the numbers have decimal commas.
    """
    rng = np.random.default_rng(seed)
    costs = rng.lognormal(7, 1, ROW_COUNT)
    level_codes = rng.integers(0, 5, ROW_COUNT)
    fractions = rng.random(ROW_COUNT)
    noise = rng.normal(0, 0.1, ROW_COUNT)
    y = np.exp(1 + np.log(costs) / 5 + level_codes / 7 + fractions + noise)

    def format_number(value, format_spec):
        text = format(value, format_spec)
        if separator == ";":
            return text.translate(str.maketrans(".,", ",."))
        return text

    def format_with_missing(values, format_spec, missing_text):
        return [
            format_number(value, format_spec) if rng.random() > MISSING_FRACTION else missing_text
            for value in values
        ]

    candidate_dates = pd.date_range("2021-03-01", periods=900).strftime("%Y-%m-%d")
    columns = [
        format_with_missing(costs, ",.2f", missing_text=""),
        [CATEGORY_LEVELS[code] + rng.choice(["", " "]) for code in level_codes],
        rng.choice(["Y", "N"], ROW_COUNT),
        candidate_dates[rng.permutation(900)[:ROW_COUNT]],
        format_with_missing(fractions, ".1%", missing_text="-999"),
        [format_number(value, ".4f") for value in y],
    ]
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=separator)
    writer.writerow([*PREDICTOR_NAMES, "y"])
    writer.writerows(zip(*columns, strict=True))
    return buffer.getvalue()


def predict_pasted_rows(app, method, csv_text):
    app.open_page("predict")
    app.set_widget("selectbox", "Method", method.name)
    app.open_tab("predict_tab", "paste")
    app.set_widget("text_area", "New rows", csv_text)
    return app.app_test.dataframe[-1].value["prediction"]


def run_displayed_script(app, prefix):
    """Execute the page's code block that starts with `prefix`, and return its global variables."""
    script = next(code.value for code in app.app_test.code if code.value.startswith(prefix))
    namespace = {}
    exec(script, namespace)
    return namespace


@pytest.mark.parametrize("method", METHOD_CASES, ids=lambda method: method.name)
@settings(max_examples=3, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(0, 999), separator=st.sampled_from(",;\t"), keywords=FIT_KEYWORDS)
def test_page_scripts_and_workbook_match_api_predictions(
    method, recalculate, tmp_path, monkeypatch, seed, separator, keywords
):
    # The exported scripts load study.lrdash from the working directory.
    monkeypatch.chdir(tmp_path)
    csv_text = make_mixed_type_csv(seed, separator)
    Path("data.csv").write_bytes(csv_text.encode())
    table = lrdash.read_table("data.csv")
    frame = table.frame
    fit = lrdash.fit(
        frame,
        "y",
        method,
        predictors=[*PREDICTOR_NAMES, *keywords["derived"]],
        missing_codes={"a & b": [-999]},
        **keywords,
    )
    expected = predict_values(fit, frame)
    assert np.isfinite(expected).sum() > 15

    lrdash.save("study.lrdash", table, {"model": fit})
    app = AppDriver("predict").upload_file("study.lrdash", Path("study.lrdash").read_bytes())
    assert_allclose(predict_pasted_rows(app, method, csv_text), expected, rtol=1e-12)

    app.open_page(method.name).open_tab("view", "downloads")
    script_fit = run_displayed_script(app, "import lrdash")["fit"]
    assert_allclose(predict_values(script_fit, frame), expected, rtol=1e-12)

    # scikit-learn cannot exempt a predictor from the penalty, as `keep` does.
    is_penalised = isinstance(method, lrdash.Ridge | lrdash.Lasso | lrdash.ElasticNet)
    if is_penalised and not keywords["keep"]:
        namespace = run_displayed_script(app, "import numpy")
        scaled_terms = namespace["Z"]
        sklearn_predictions = namespace["model"].predict(scaled_terms)
        if "y" in keywords["log"]:
            sklearn_predictions = np.exp(sklearn_predictions)
        training_predictions = predict_values(fit, frame.loc[scaled_terms.index])
        assert_allclose(sklearn_predictions, training_predictions, atol=1e-5 * frame["y"].std())

    workbook = build_workbook(get_fitted_model(fit), table)
    filled_workbook, prediction_column = fill_workbook(workbook, frame)
    [sheet] = recalculate(filled_workbook)
    assert_allclose(read_numeric_column(sheet, prediction_column), expected, rtol=1e-9)
