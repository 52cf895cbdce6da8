"""The home page, and the tabs of each method's page."""

import re

import numpy as np
import pytest

import lrdash
from lrdash.data import samples
from lrdash.methods.registry import METHODS
from lrdash.ui.components.display import escape_markdown
from lrdash.ui.views.model import tabs
from lrdash.utils.formatting import format_number
from tests.common import make_regression_frame
from tests.ui.app import AppDriver, mark_slow_unless

# These methods need more rows than terms, which the sample "wide" does not have.
OVERDETERMINED_METHODS = ("ols", "lwlr")


def list_method_and_sample_cases():
    """Return every fittable pair. The quick suite has each method once, and each sample."""
    quick_samples = {"ols": "wave", "lwlr": "wave", "lars": "wide"}
    return [
        mark_slow_unless(sample == quick_samples.get(method_name, "penguins"), method_name, sample)
        for method_name in METHODS
        for sample in ("wave", "penguins", "wide")
        if sample != "wide" or method_name not in OVERDETERMINED_METHODS
    ]


def test_home_page_shows_three_charts_and_use_case_of_each_method():
    app = AppDriver()
    assert len(app.get_charts()) == 3
    for method_class in METHODS.values():
        assert method_class.use_case in app.get_text()


@pytest.mark.parametrize(("method_name", "sample"), list_method_and_sample_cases())
def test_method_page_matches_api_and_renders_every_tab(method_name, sample):
    app = AppDriver(method_name, sample=sample)
    frame = samples.load(sample)
    fit = lrdash.fit(frame, frame.columns[-1], METHODS[method_name]())
    expected = fit.scores.loc["cross-validation"]
    assert app.get_score("cross-validation") == format_number(expected["rmse"])
    assert app.get_metrics()["R² (cross-validated)"] == format_number(expected["r2"])

    for tab_id in tabs.TAB_LABELS:
        app.open_tab("view", tab_id)
        assert not app.get_errors()
        if tab_id == "downloads":
            assert app.download_file("Script")
        else:
            assert app.get_charts()


@pytest.mark.parametrize("method_name", OVERDETERMINED_METHODS)
def test_underdetermined_model_is_explained(method_name):
    text = AppDriver(method_name, sample="wide").get_text()
    assert f"{METHODS[method_name].title} has no unique solution" in text


def test_default_sample_follows_method_until_settings_change():
    app = AppDriver("lwlr", sample=None)
    assert app.get_query_params()["sample"] == "wave"
    assert app.open_page("compare").get_query_params()["sample"] == "wave"
    assert app.open_page("lars").get_query_params()["sample"] == "diabetes"

    app.set_widget("selectbox", "Target", "bmi")
    assert app.open_page("lwlr").get_query_params()["sample"] == "diabetes"

    linked_app = AppDriver("lwlr", sample=None, **{"lwlr.k": 2})
    assert linked_app.get_query_params()["sample"] == "diabetes"


def test_resampling_shows_bias_variance_tradeoff():
    def read_bias_and_spread(degree):
        app = AppDriver("ols", sample="generator", **{"ols.degree": degree})
        text = app.click_button("Draw again").get_text()
        match = re.search(r"bias \*\*(.+?)\*\*.+?\*\*(.+?)\*\*", text, re.DOTALL)
        return float(match[1]), float(match[2])

    linear_bias, linear_spread = read_bias_and_spread(degree=1)
    polynomial_bias, polynomial_spread = read_bias_and_spread(degree=10)
    assert linear_bias > 5 * polynomial_bias
    assert polynomial_spread > linear_spread


def test_target_leakage_is_reported_on_fit_tab():
    frame = make_regression_frame()
    frame = frame.assign(y=frame["x1"] + frame["x2"], constant=np.pi)
    app = AppDriver("lasso").upload_frame("a.csv", frame)
    assert "x1 and x2 add up to y" in app.get_text()


@pytest.mark.parametrize("cell_limit", [0, 10**9], ids=["deferred", "eager"])
def test_diagnostics_tab_label_shows_finding_count(monkeypatch, cell_limit):
    monkeypatch.setattr(tabs, "EAGER_DIAGNOSTICS_CELL_LIMIT", cell_limit)
    app = AppDriver("ols", sample="wave")
    assert "Diagnostics (1)" in [tab.label for tab in app.app_test.tabs]

    app.open_page("lwlr")
    assert "Diagnostics" in [tab.label for tab in app.app_test.tabs]


@pytest.mark.slow
def test_outlier_excluded_from_diagnostics_tab_is_excluded_on_other_pages():
    app = AppDriver("ols", sample="abalone", view="Diagnostics")
    app.click_button("Leave out row 2052")
    assert "You left out row 2052" in app.open_page("lasso").get_text()
    assert "all 4,177 rows" in app.click_button("Put back").get_text()


def test_applied_suggestion_gives_advertised_rmse_and_can_be_undone():
    app = AppDriver("ols", sample="co2", view="Diagnostics")
    initial_text = app.get_text()
    advertised_rmse = app.find_widget("button", "Add a season").label.split("**")[1]

    app.click_button("Add a season").open_tab("view", "fit")
    assert app.get_score("cross-validation") == advertised_rmse
    app.open_page("data").open_tab("data_tab", "terms")
    assert app.get_control_values()["Seasons"] == ["month of date"]

    app.click_button("Undo").open_page("ols").open_tab("view", "diagnostics")
    assert app.get_text() == initial_text


@pytest.mark.parametrize("sample", ["co2", pytest.param("abalone", marks=pytest.mark.slow)])
def test_each_api_suggestion_has_button_that_gives_its_rmse(sample):
    frame = samples.load(sample)
    suggestions = lrdash.fit(frame, frame.columns[-1], lrdash.OLS()).suggestions
    assert len(suggestions)
    for change, rmse in zip(suggestions["change"], suggestions["rmse"], strict=True):
        app = AppDriver("ols", sample=sample, view="Diagnostics")
        app.click_button(escape_markdown(change)).open_tab("view", "fit")
        assert f"an RMSE of {format_number(rmse, 3)}" in app.get_text()


def test_suggestions_after_the_best_three_are_in_a_popover():
    app = AppDriver("ols", sample="abalone", view="Diagnostics")
    labels = [button.label for button in app.app_test.button if ": **" in button.label]
    (popover,) = (
        popover
        for popover in app.app_test.get("popover")
        if popover.proto.popover.label == f"{len(labels) - 3} more changes"
    )
    assert [button.label for button in popover.button] == labels[3:]


def test_effects_and_charts_are_paginated():
    app = AppDriver("ols", view="effects")
    assert app.find_widget("selectbox", "By importance").options[1].startswith("7 to 10: ")
    assert len(app.set_widget("selectbox", "By importance", 6).get_charts()) == 4

    app = AppDriver("data", sample="wide", data_tab="Charts", first_chart=192)
    assert app.find_widget("selectbox", "Predictors").options[-1] == "x193 to x200"
    assert len(app.get_charts()) == 1 + 8  # the first is the correlation matrix
