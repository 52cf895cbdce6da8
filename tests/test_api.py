"""The public API's argument validation, defensive copies, docstrings and imports."""

import inspect
import io
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pytest

import lrdash
from lrdash.data.spec import DesignSpec
from lrdash.readers.options import ReadOptions
from tests.common import make_regression_frame


def fit_ols(frame, **keywords):
    return lrdash.fit(frame, "y", lrdash.OLS(), **keywords)


# Each function takes a valid frame, and passes one invalid argument to the API.
INVALID_CALLS = {
    "unknown_target": lambda frame: lrdash.fit(frame, "unknown", lrdash.OLS()),
    "method_is_class": lambda frame: lrdash.fit(frame, "y", lrdash.OLS),
    "method_is_string": lambda frame: lrdash.fit(frame, "y", "lasso"),
    "frame_is_array": lambda frame: fit_ols(frame.to_numpy()),
    "empty_frame": lambda frame: fit_ols(frame[:0]),
    "constant_target": lambda frame: fit_ols(frame.assign(y=1)),
    "text_target": lambda frame: fit_ols(frame.assign(y="a")),
    "predictor_magnitude_too_large": lambda frame: fit_ols(frame.assign(x1=frame["x1"] * 1e200)),
    "no_predictors": lambda frame: fit_ols(frame, predictors=[]),
    "target_is_predictor": lambda frame: fit_ols(frame, predictors=["y"]),
    "predictors_is_integer": lambda frame: fit_ols(frame, predictors=3),
    "negative_weights": lambda frame: fit_ols(frame, weights="x1"),
    "one_fold": lambda frame: fit_ols(frame, folds=1),
    "degree_over_limit": lambda frame: fit_ols(frame, degree=10**6),
    "unknown_scaling": lambda frame: fit_ols(frame, scaling="max"),
    "scaling_is_list": lambda frame: fit_ols(frame, scaling=["sd"]),
    "unknown_keyword": lambda frame: fit_ols(frame, colour="red"),
    "unknown_rule": lambda frame: lrdash.fit(frame, "y", lrdash.Lasso(), rule="best"),
    "negative_grid_value": lambda frame: lrdash.fit(frame, "y", lrdash.Ridge(), grid=[-1]),
    "grid_is_scalar": lambda frame: lrdash.fit(frame, "y", lrdash.Ridge(), grid=5),
    "grid_is_string": lambda frame: lrdash.fit(frame, "y", lrdash.Ridge(), grid="12"),
    "grid_for_lars": lambda frame: lrdash.fit(frame, "y", lrdash.LARS(), grid=[1, 2]),
    "unknown_row_label": lambda frame: fit_ols(frame, leave_out=[999]),
    "structure_is_column_name": lambda frame: fit_ols(frame, structure="x1"),
    "unknown_group_column": lambda frame: fit_ols(frame, structure=lrdash.Groups("unknown")),
    "time_column_is_target": lambda frame: fit_ols(frame, structure=lrdash.Time("y")),
    "only_two_groups": lambda frame: fit_ols(
        frame.assign(group=frame["x1"] > 0), structure=lrdash.Groups("group")
    ),
    "categorical_time_column": lambda frame: fit_ols(
        frame.assign(period=list("abcdef") * 10), structure=lrdash.Time("period")
    ),
    "clustered_errors_without_groups": lambda frame: lrdash.fit(frame, "y", lrdash.OLS("cr1")),
    "season_of_numeric_column": lambda frame: fit_ols(frame, seasons={"x1": ["month"]}),
    "unknown_season": lambda frame: fit_ols(frame, seasons={"x1": ["decade"]}),
    "tuning_value_for_ols": lambda frame: fit_ols(frame).at(1),
    "predict_with_missing_columns": lambda frame: fit_ols(frame).predict(frame[["x1"]]),
    "calibrate_with_several_predictors": lambda frame: fit_ols(frame).calibrate(1),
    "compare_no_methods": lambda frame: lrdash.compare(frame, "y", []),
    "compare_methods_is_not_list": lambda frame: lrdash.compare(frame, "y", lrdash.OLS()),
    "compare_unknown_keyword": lambda frame: lrdash.compare(frame, "y", colour="red"),
    "compare_method_keyword": lambda frame: lrdash.compare(frame, "y", method=lrdash.OLS()),
    "select_method_keyword": lambda frame: lrdash.select_model(frame, "y", method=lrdash.OLS()),
    "optimum_with_no_level": lambda frame: fit_ols(frame).find_optimum(level=None),
    "read_bytes": lambda frame: lrdash.read_table(frame.to_csv().encode()),
    "read_dataframe": lambda frame: lrdash.read_table(frame),
    "read_text_stream": lambda _: lrdash.read_table(io.StringIO("x,y")),
    "negative_lags": lambda _: lrdash.OLS(lags=-1),
    "nan_penalty": lambda _: lrdash.Ridge(float("nan")),
    "penalty_is_string": lambda _: lrdash.Lasso("big"),
    "l1_ratio_above_one": lambda _: lrdash.ElasticNet(l1_ratio=2),
    "zero_bandwidth": lambda _: lrdash.LWLR(0),
    "stagewise_steps_over_limit": lambda _: lrdash.Stagewise(steps=10**9),
    "descent_steps_over_limit": lambda _: lrdash.GradientDescent(steps=10**9),
    "fractional_steps": lambda _: lrdash.LARS(1.5),
}


@pytest.mark.parametrize("case", list(INVALID_CALLS))
def test_invalid_argument_raises_data_error(case):
    frame = make_regression_frame()
    with pytest.raises(lrdash.DataError):
        INVALID_CALLS[case](frame)


@pytest.mark.parametrize("name", ["coefficients", "path", "cv", "scores", "statistics", "effects"])
def test_mutating_returned_table_does_not_change_fit(name):
    fit = fit_ols(make_regression_frame())
    expected = getattr(fit, name).to_numpy().copy()
    table = getattr(fit, name)
    table.iloc[:] = 7.0
    np.testing.assert_array_equal(getattr(fit, name), expected)


@pytest.mark.parametrize("name", [name for name in lrdash.__all__ if name != "DataError"])
def test_docstring_documents_every_parameter(name):
    public_callable = getattr(lrdash, name)
    parameters = set(inspect.signature(public_callable).parameters)
    # These two functions forward their variadic keywords to a dataclass.
    if name == "fit":
        parameters.remove("keywords")
        parameters.update(field.name for field in fields(DesignSpec))
    if name == "read_table":
        parameters.remove("overrides")
        parameters.update(field.name for field in fields(ReadOptions))
        parameters.remove("table_row")  # an internal field, which `read_table` rejects
    docstring = inspect.getdoc(public_callable)
    undocumented = [parameter for parameter in parameters if f"\n{parameter}: " not in docstring]
    assert undocumented == []


def test_package_import_does_not_load_streamlit_plotly_or_scipy_stats():
    script = "import sys, lrdash; print({'streamlit', 'plotly', 'scipy.stats'} & set(sys.modules))"
    output = subprocess.check_output([sys.executable, "-c", script], encoding="utf-8")
    assert output == "set()\n"
