"""A new method, with its own loss and tuning parameter, works once it is in the registry.

Huber regression is the example that docs/architecture.md refers to.
"""

import io
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.methods.base import LinearMethod, Parameter
from lrdash.methods.path import CoefficientPath, include_value
from lrdash.methods.registry import METHODS
from lrdash.readers.table import Table
from lrdash.report import summaries, tables
from lrdash.report.charts import paths
from lrdash.report.document.contents import ReportInput, build_report
from lrdash.report.exports import csv_export, html_report, script, workbook
from lrdash.utils.formatting import format_number
from tests.common import (
    fill_workbook,
    make_frame,
    predict_values,
    read_numeric_column,
    serialize_and_parse,
)
from tests.ui.app import AppDriver

PREDICTORS = ["x1", "x2"]


@dataclass(frozen=True)
class Huber(LinearMethod):
    """Squared error for residuals up to `threshold`, and absolute error for larger ones."""

    threshold: float | None = None

    name = "huber"
    title = "Huber"
    has_page = False
    tuning_parameter = Parameter("threshold", "Threshold δ", "δ", low=1e-9, is_log_scale=True)

    def solve_path(self, problem, tuning_values=None):
        """Fit each threshold by iteratively reweighted least squares, with warm starts."""
        if tuning_values is None:
            grid = problem.y_sd * np.geomspace(10, 0.05, 8)
            tuning_values = include_value(grid, self.threshold)
        z, y, row_weights = problem.rows.take_rows(slice(None))
        # With no intercept, this column is zero, so its minimum-norm coefficient is zero too.
        intercept_column = np.full(len(y), float(problem.has_intercept))
        x = np.column_stack([intercept_column, z])

        solutions = np.zeros((len(tuning_values), x.shape[1]))
        weights = row_weights
        for index, threshold in enumerate(tuning_values):
            for _ in range(40):
                gram = (x.T * weights) @ x
                solutions[index] = np.linalg.lstsq(gram, (x.T * weights) @ y)[0]
                residuals = y - x @ solutions[index]
                weights = row_weights * threshold / np.maximum(np.abs(residuals), threshold)
        return CoefficientPath(tuning_values, solutions[:, 1:], intercepts=solutions[:, 0])


@pytest.fixture(autouse=True)
def huber_registration(monkeypatch):
    monkeypatch.setitem(METHODS, Huber.name, Huber)


@pytest.fixture
def frame():
    """y = 3 + 2 x1 − x2 + noise, where every tenth row is an outlier by +50."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 2)) * [1, 5] + [4, -20]
    y = 3 + x @ [2, -1] + 0.1 * rng.normal(size=100)
    y[::10] += 50
    return make_frame(x, y)


def fit_huber_with_scipy(frame, threshold, intercept=True):
    """Return the reference coefficients, with the intercept first if there is one."""
    x = frame[PREDICTORS].to_numpy()
    y = frame["y"].to_numpy()
    if intercept:
        x = np.column_stack([np.ones(len(x)), x])
    result = optimize.least_squares(
        lambda coefficients: x @ coefficients - y,
        x0=np.linalg.lstsq(x, y)[0],
        jac=lambda _: x,
        loss="huber",
        f_scale=threshold,
        xtol=1e-15,
        ftol=1e-15,
        gtol=1e-15,
    )
    return result.x


@pytest.mark.parametrize("intercept", [True, False])
def test_coefficients_and_predictions_match_scipy(frame, intercept):
    fit = lrdash.fit(frame, "y", Huber(1.0), intercept=intercept)
    expected_coefficients = fit_huber_with_scipy(frame, 1.0, intercept)
    assert_allclose(fit.coefficients["estimate"], expected_coefficients, rtol=1e-6)

    expected_predictions = frame[PREDICTORS] @ expected_coefficients[-2:]
    if intercept:
        expected_predictions += expected_coefficients[0]
    assert_allclose(predict_values(fit, frame), expected_predictions, rtol=1e-6)
    expected_rss = ((frame["y"] - expected_predictions) ** 2).sum()
    assert fit.scores.loc["training", "rss"] == pytest.approx(expected_rss)

    intervals = fit.predict(frame, level=0.8)
    coverage = frame["y"].between(intervals["lower"], intervals["upper"]).mean()
    assert 0.75 <= coverage <= 0.9


def test_cross_validation_matches_refitting_each_fold_with_scipy(frame):
    fit = lrdash.fit(frame, "y", Huber(), grid=[1, 30], folds=4)
    fold_indices = get_fitted_model(fit).folds.all_rows.qr.fold_indices
    for threshold in (1, 30):
        residuals = []
        for fold in range(4):
            coefficients = fit_huber_with_scipy(frame[fold_indices != fold], threshold)
            validation_rows = frame[fold_indices == fold]
            predictions = coefficients[0] + validation_rows[PREDICTORS] @ coefficients[1:]
            residuals.extend(validation_rows["y"] - predictions)
        assert fit.cv["mse"][threshold] == pytest.approx(np.mean(np.square(residuals)))
    assert fit.knob == fit.cv["mse"].idxmin()
    assert fit.cv.index.name == "threshold"


def test_charts_and_summary_use_custom_tuning_parameter(frame):
    fit = lrdash.fit(frame, "y", Huber())
    model = get_fitted_model(fit)

    trace_figure = paths.plot_coefficient_trace(model)
    assert trace_figure.layout.xaxis.title.text == "threshold δ"
    assert trace_figure.layout.xaxis.type == "log"
    x1_line = trace_figure.data[0]
    x1_sd = frame["x1"].std(ddof=0)
    expected = [fit_huber_with_scipy(frame, threshold)[1] * x1_sd for threshold in x1_line.x]
    assert_allclose(x1_line.y, expected, rtol=1e-5)

    validation_line = paths.plot_validation_curve(model).data[2]
    assert_allclose(validation_line.y, np.sqrt(fit.cv["mse"]))

    summary = summaries.describe_result(model)
    assert summary.startswith(f"At δ = {format_number(fit.knob)} the model")


def test_compare_and_predict_pages_include_custom_method(frame):
    fit = lrdash.fit(frame, "y", Huber())
    expected_coefficients = fit_huber_with_scipy(frame, fit.knob)

    app = AppDriver("compare").upload_file("outliers.csv", frame.to_csv(index=False).encode())
    _import_preview, ranking, coefficients = (element.value for element in app.app_test.dataframe)
    # The page uses nested cross-validation, so its RMSE differs slightly.
    cv_rmse = fit.scores.loc["cross-validation", "rmse"]
    assert ranking.loc["Huber", "rmse"] == pytest.approx(cv_rmse, rel=0.05)
    assert_allclose(coefficients["Huber"], expected_coefficients, rtol=1e-5)

    app.open_page("predict")
    app.set_widget("selectbox", "Method", "huber")
    app.set_widget("text_input", "x1", "0")
    app.set_widget("text_input", "x2", "0")
    assert app.get_metrics()["Predicted y"] == format_number(expected_coefficients[0])


def test_exports_contain_custom_method_coefficients(frame, tmp_path, recalculate):
    fit = lrdash.fit(frame, "y", Huber(1.0))
    model = get_fitted_model(fit)
    expected = fit_huber_with_scipy(frame, 1.0)
    assert serialize_and_parse(model.spec) == model.spec

    coefficient_csv = csv_export.to_csv(tables.build_coefficient_table(model))
    assert_allclose(pd.read_csv(io.BytesIO(coefficient_csv))["estimate"], expected, rtol=1e-6)
    assert tables.build_path_table(model).index.name == "threshold"

    workbook_bytes = workbook.build_workbook(model, Table(frame))
    new_row = pd.DataFrame({"x1": [1], "x2": [10]})
    filled_workbook, prediction_column = fill_workbook(workbook_bytes, new_row)
    [sheet] = recalculate(filled_workbook)
    assert read_numeric_column(sheet, prediction_column) == pytest.approx([expected @ [1, 1, 10]])

    data_path = tmp_path / "data.csv"
    frame.to_csv(data_path, index=False, encoding="utf-8")
    code = script.build_script(model, script.LoadingCode.from_file(str(data_path), {}))
    namespace = {}
    exec(code, namespace)
    assert_allclose(namespace["fit"].coefficients["estimate"], expected, rtol=1e-6)
    assert script.build_sklearn_script(model, script.LoadingCode("", "")) is None

    figures = [paths.plot_coefficient_trace(model)]
    report = html_report.to_html(
        build_report(model, ReportInput("data.csv", script=code, figures=figures))
    ).decode()
    assert f"y = {format_number(expected[0])} + " in report
    assert "δ = 1" in report
