"""Random sequences of user actions cause no internal error and leave no stale result.

The environment variable LRDASH_WALKS sets the number of sequences.
"""

import os
import random

import numpy as np
import pandas as pd
import pytest
import streamlit as st

from lrdash.methods.registry import METHODS
from lrdash.ui.views.model.tabs import TAB_LABELS
from tests.common import make_regression_frame
from tests.simulate import simulate_groups, simulate_time_series
from tests.ui.app import PAGES, AppDriver

pytestmark = pytest.mark.slow

WALK_COUNT = int(os.environ.get("LRDASH_WALKS", "6"))
ACTIONS_PER_WALK = 60

TAB_KEY_BY_PAGE = {"data": "data_tab", "predict": "predict_tab"}  # other pages use "view"
TAB_IDS_BY_KEY = {
    "view": list(TAB_LABELS),
    "data_tab": ["table", "columns", "correlations", "charts", "terms", "rows"],
    "predict_tab": ["type", "ahead", "upload", "paste", "calibrate", "optimum"],
}
WIDGET_TYPES = [
    "selectbox",
    "multiselect",
    "select_slider",
    "button_group",
    "toggle",
    "number_input",
    "text_input",
    "button",
]
NUMBER_INPUT_VALUES = [0, 1, 3, 50]
TEXT_INPUT_VALUES = ["", "0", "1e-9", "0,4", "7", "-3", "1e5", "1e200", "x*"]
SLOW_OPTION_PREFIXES = ("Abalone", "Wide", "Leave one out", "10,000", "100,000")


def make_edge_case_frames():
    row_indices = np.arange(40)
    mixed_frame = make_regression_frame(row_count=40, term_count=2).assign(
        kind=list("abcab") * 8,
        day=pd.date_range("2024-01-01", periods=40, freq="3D"),
        wet=["yes", "no"] * 20,
        incomplete=np.where(row_indices % 7, row_indices**1.5, np.nan),
        constant=1,
    )
    return [
        mixed_frame,
        mixed_frame[:4],
        mixed_frame[["kind", "y"]],
        mixed_frame[["day", "y"]],
        make_regression_frame(row_count=9, term_count=45),
        make_regression_frame(row_count=20, term_count=1) * 1e-9,
        mixed_frame.assign(y=mixed_frame["x1"], x2=mixed_frame["x1"]),
        mixed_frame[["kind"]],
        simulate_groups(0, 8),
        simulate_time_series(0, 40),
    ]


def set_random_widget(app, rng):
    """Give a random enabled widget a random value, without a rerun, and return its label."""
    enabled_widgets = [
        (widget_type, widget)
        for widget_type in WIDGET_TYPES
        for widget in app.app_test.get(widget_type)
        if not widget.disabled
    ]
    widget_type, widget = rng.choice(enabled_widgets)
    if widget_type == "button":
        widget.click()
    elif widget_type == "toggle":
        widget.set_value(not widget.value)
    elif widget_type == "number_input":
        widget.set_value(rng.choice(NUMBER_INPUT_VALUES))
    elif widget_type == "text_input":
        widget.set_value(rng.choice(TEXT_INPUT_VALUES))
    else:
        select_random_options(widget, widget_type, rng)
    return widget.label


def select_random_options(widget, widget_type, rng):
    """Select options by label, as the browser does. AppTest's `set_value` needs their values."""
    labels = [label for label in widget.options if not label.startswith(SLOW_OPTION_PREFIXES)]
    if not labels:
        return
    selection_size = rng.randint(0, min(3, len(labels))) if widget_type == "multiselect" else 1
    selected_labels = rng.sample(labels, selection_size)

    state = widget._widget_state
    if widget_type == "selectbox":
        state.string_value = selected_labels[0]
    else:
        state.string_array_value.data[:] = selected_labels
    # `_widget_state` is a read-only property, so override it in a subclass.
    widget.__class__ = type("WidgetWithFixedState", (type(widget),), {"_widget_state": state})


def run_random_actions(rng):
    frames = make_edge_case_frames()
    page = "ols"
    app = AppDriver(page)
    for _ in range(ACTIONS_PER_WALK):
        draw = rng.random()
        if draw < 0.2:
            page = rng.choice(PAGES)
            app.open_page(page)
        elif draw < 0.35:
            tab_key = TAB_KEY_BY_PAGE.get(page, "view")
            app.open_tab(tab_key, rng.choice(TAB_IDS_BY_KEY[tab_key]))
        elif draw < 0.42:
            app.upload_frame("walk.csv", rng.choice(frames))
        else:
            label = set_random_widget(app, rng)
            print(page, label)  # pytest shows this trace on failure
            app.run()
            if label.startswith("Predict with"):
                page = "predict"
    return app


@pytest.mark.parametrize("seed", range(WALK_COUNT))
def test_results_after_random_actions_match_uncached_session_and_link(seed):
    rng = random.Random(seed)
    app = run_random_actions(rng)
    page = rng.choice(list(METHODS))
    app.open_page(page).open_tab("view", "fit")

    st.cache_resource.clear()  # all sessions share the cached results of the samples
    uncached_tab = app.tab_state.copy()
    uncached_tab.clear_cache()
    uncached_app = AppDriver(page)
    uncached_app.app_test.session_state["tab_state"] = uncached_tab
    uncached_app.run()
    assert uncached_app.get_metrics() == app.get_metrics()
    assert uncached_app.get_charts() == app.get_charts()

    query_params = app.get_query_params()
    if query_params:  # an upload has no link
        linked_app = AppDriver(page, **query_params)
        assert linked_app.get_metrics() == app.get_metrics()
        assert linked_app.get_charts() == app.get_charts()
        assert linked_app.get_query_params() == query_params
