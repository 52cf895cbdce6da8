"""The Predict page: predictions for new rows, forecasts and inverse prediction."""

from contextlib import suppress

import streamlit as st

from lrdash.analysis.inspection import optimum, slices
from lrdash.methods.registry import METHODS
from lrdash.ui import shell
from lrdash.ui.components import widgets
from lrdash.ui.state import forecasts
from lrdash.ui.state.control_labels import CONTROL_LABELS
from lrdash.ui.state.method_page import MethodPage
from lrdash.ui.state.study import SAVED_MODEL_PREFIX
from lrdash.ui.views.compare.saved_models import open_saved_model
from lrdash.ui.views.predict import calibration_tab, dispatch, optimum_tab, results
from lrdash.utils.errors import DataError

INTERVAL_LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)

workspace = shell.open_page()
view = workspace.view
heading_container = st.container()  # the heading describes the model that is selected below
with st.sidebar:
    default_method = "ols"
    with suppress(DataError):  # the heading reports it, unless a saved model is selected
        if len(workspace.design.terms) >= len(workspace.design.train_rows):
            default_method = "lasso"
    model_labels = {name: method_class.title for name, method_class in METHODS.items()}
    for saved_name in workspace.settings.saved_models:
        model_labels[SAVED_MODEL_PREFIX + saved_name] = f"{saved_name} (kept)"
    model_id = widgets.render_select(view["predict_with"], "Method", model_labels, default_method)
    level = widgets.render_option_slider(
        view["level"],
        CONTROL_LABELS["level"],
        INTERVAL_LEVELS,
        default=forecasts.DEFAULT_LEVEL,
        format_value="{:.0%}".format,
        help="The share of new rows that should fall inside it.",
    )

is_saved_model = model_id not in METHODS
if is_saved_model:
    saved_name = model_id.removeprefix(SAVED_MODEL_PREFIX)
    spec = workspace.settings.saved_models[saved_name].spec
    workspace = open_saved_model(workspace, saved_name)
else:
    spec = workspace.get_model_spec(model_id)
with heading_container:
    shell.render_heading(
        workspace, "Predict", "Use a model on new rows: a kept one, or a method as its page has it."
    )
model = workspace.cache.get_model(spec)
design = model.design

tab_labels = {}
if len(design.input_encoders) <= results.MAX_TYPED_INPUTS:
    tab_labels["type"] = "Type values"
if workspace.cache.call_cached(forecasts.is_dated, design):
    tab_labels["ahead"] = "Next periods"
tab_labels["upload"] = "Upload rows"
tab_labels["paste"] = "Paste rows"
if len(design.terms) == len(design.encoders) == 1 and slices.list_slice_axes(design):
    tab_labels["calibrate"] = "x from y"
elif len(design.input_encoders) <= optimum.MAX_INPUTS and design.periods is None:
    tab_labels["optimum"] = "Best settings"

tab_id, tab_container = widgets.render_tabs(view["predict_tab"], tab_labels)
with tab_container:
    if tab_id == "calibrate":  # it uses least squares, whichever model is selected
        calibration_tab.render_calibration_tab(MethodPage(workspace, "ols"), level)
    elif tab_id == "optimum":
        optimum_tab.render_optimum_tab(workspace, model, level, is_saved_model)
    else:
        dispatch.render_prediction_tab(tab_id, workspace, model, level, is_saved_model)
