"""Filters, derived columns, missing-value codes and centring, as set on the pages."""

import io

import pytest

import lrdash
from lrdash.data import samples
from lrdash.methods.registry import METHODS
from lrdash.ui.views.model.tabs import TAB_LABELS
from lrdash.utils.formatting import format_number
from tests.common import make_regression_frame
from tests.ui.app import AppDriver, mark_slow_unless


def test_filter_and_derived_column_apply_to_method_page_and_link():
    app = AppDriver("data", sample="penguins", data_tab="Rows")
    app.set_widget("selectbox", "Use only", "species")
    app.set_widget("multiselect", "Is any of", ["Gentoo"])
    app.set_widget("selectbox", "Use only", "year")
    app.set_widget("text_input", "From", "2008")
    app.open_tab("data_tab", "terms")
    app.set_widget("toggle", "Use it as a predictor", True)
    app.set_widget("text_input", "Name", "shape").click_button("Add it")
    app.open_page("ridge")
    linked_app = AppDriver("ridge", **app.get_query_params())

    fit = lrdash.fit(
        samples.load("penguins"),
        "body_mass_g",
        lrdash.Ridge(),
        where=[("species", "in", ["Gentoo"]), ("year", ">=", 2008)],
        derived={"shape": ("bill_length_mm", "/", "bill_depth_mm")},
    )
    for driver in (app, linked_app):
        assert driver.get_score("cross-validation") == format_number(fit.typical_miss)
        assert "Filter: species is Gentoo and year ≥ 2008" in driver.get_text()


def test_filter_matching_no_rows_is_reported_and_can_be_cleared():
    app = AppDriver("ols", where=[["age", ">=", 500]])
    assert "In \"Filter\", 'age ≥ 500' leaves 0 rows" in app.get_text()

    app.open_page("data").open_tab("data_tab", "rows")
    assert app.find_widget("text_input", "From").value == "500"

    app.open_page("ols").click_button("Clear the filter")
    assert "all 442 rows" in app.get_text()


def test_filter_on_column_absent_from_new_file_is_reported():
    frame = make_regression_frame()
    app = AppDriver("data").upload_frame("a.csv", frame).open_tab("data_tab", "rows")
    app.set_widget("selectbox", "Use only", "x1").set_widget("text_input", "To", "3")

    app.upload_frame("b.csv", frame.drop(columns="x1"))
    assert "filter (x1 ≤ 3)" in app.get_text()


def test_detected_missing_code_is_applied_by_button():
    frame = make_regression_frame()
    frame.loc[:5, "x1"] = -999
    app = AppDriver("ols").upload_frame("a.csv", frame).click_button("−999")
    assert "54 of 60 rows" in app.get_text()


@pytest.mark.parametrize(
    ("method_name", "keep"),
    [
        mark_slow_unless(method_name == quick_method, method_name, keep, id=f"{method_name}-{name}")
        for name, keep, quick_method in [("unpenalised", ["x"], "lasso"), ("centred", [], "lwlr")]
        for method_name in METHODS
    ],
)
def test_every_tab_renders_with_single_centred_and_filtered_predictor(method_name, keep):
    app = AppDriver(method_name, sample="wave", keep=keep, centre=["x"], where=[["x", "<=", 0.7]])
    reduces_to_ols = bool(keep) and METHODS[method_name].is_regularized
    assert ("so this is least squares" in app.get_text()) == reduces_to_ols
    for tab_id in TAB_LABELS:
        assert not app.open_tab("view", tab_id).get_errors()


def open_rows_tab_of_saved_frame(row_labels):
    buffer = io.BytesIO()
    lrdash.save(buffer, make_regression_frame().set_axis(row_labels))
    return AppDriver("data").upload_file("a.lrdash", buffer.getvalue()).open_tab("data_tab", "rows")


def test_rows_tab_filters_a_saved_frame_with_text_labels():
    app = open_rows_tab_of_saved_frame([f"case{index}" for index in range(60)])
    assert not app.get_errors()
    assert "Filter: x1 ≥ 0" in app.set_widget("text_input", "From", "0").get_text()


def test_rows_are_excluded_from_a_saved_frame_with_unsorted_labels():
    app = open_rows_tab_of_saved_frame(range(60, 0, -1))
    assert "57 of 60 rows" in app.set_widget("text_input", "Rows left out", "3-5").get_text()
