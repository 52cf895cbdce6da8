"""Filters on columns with missing values, and the migration of saved files that have them."""

import io
import json
import zipfile

import numpy as np
import pytest

import lrdash
from tests.common import make_regression_frame
from tests.ui.app import AppDriver


@pytest.fixture
def frame():
    flags = np.array(["test", "check", None, None, None])
    return make_regression_frame(term_count=2).assign(flag=np.tile(flags, 12))


def fit_filtered(frame, condition):
    return lrdash.fit(frame, "y", lrdash.OLS(), predictors=["x1"], where=[condition])


def list_training_rows(fit):
    _, y, _ = fit.training_data()
    return list(y.index)


@pytest.mark.parametrize(
    ("condition", "query"),
    [
        (("flag", "!=", "test"), "flag != 'test'"),
        (("flag", "not in", ["test", "check"]), "flag not in ['test', 'check']"),
        (("flag", "==", "test"), "flag == 'test'"),
        (("flag", "is missing"), "flag.isna()"),
        (("flag", "is not missing"), "flag.notna()"),
    ],
)
def test_filter_selects_same_rows_as_pandas_before_and_after_saving(frame, condition, query):
    fit = fit_filtered(frame, condition)
    lrdash.save(file := io.BytesIO(), frame, {"base": fit})
    expected = list(frame.query(query).index)
    assert list_training_rows(fit) == expected
    assert list_training_rows(lrdash.load(file).fits["base"]) == expected


def test_reference_level_removed_by_filter_is_replaced_by_the_next(frame):
    frame["site"] = np.tile(list("abc"), 20)
    keywords = {"references": {"site": "a"}, "where": [("site", "!=", "a")]}
    fit = lrdash.fit(frame, "y", lrdash.OLS(), predictors=["site"], **keywords)
    means = frame.groupby("site").y.mean()
    assert fit.coefficients.estimate["site = c"] == pytest.approx(means.c - means.b)
    assert "The filter removes site = a, so the reference is b." in fit.notes


def test_version_1_file_keeps_its_rows(frame):
    saved = io.BytesIO()
    lrdash.save(saved, frame, {"base": fit_filtered(frame, ("flag", "!=", "test"))})
    version_1 = io.BytesIO()
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(version_1, "w") as destination:
        for name in source.namelist():
            data = source.read(name)
            if name == "study.json":
                data = json.dumps(json.loads(data) | {"version": 1})
            destination.writestr(name, data)
    fit = lrdash.load(version_1).fits["base"]
    assert list_training_rows(fit) == list(frame.query("flag == 'check'").index)


def test_data_page_filters_on_missing_values():
    app = AppDriver("data", "penguins", data_tab="Rows", where_by="sex")
    app.set_widget("selectbox", "Missing values", "is not missing")
    assert json.loads(app.get_query_params()["where"]) == [["sex", "is not missing", None]]
