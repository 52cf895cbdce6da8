"""The least squares page."""

import plotly.graph_objects as go
import streamlit as st

from lrdash import OLS
from lrdash.analysis.inference.covariance_selection import list_covariance_types
from lrdash.analysis.inspection import slices
from lrdash.data.detection.series_layout import find_time_column
from lrdash.report.charts import forecast, scatter
from lrdash.report.dependence_descriptions import COVARIANCE_LABELS
from lrdash.ui import shell
from lrdash.ui.components import controls, widgets
from lrdash.ui.state.control_labels import CONTROL_LABELS
from lrdash.ui.state.workspace import DEGREES
from lrdash.ui.views.lessons import line_fitting
from lrdash.ui.views.model import tabs


def format_covariance_option(covariance_type: str) -> str:
    if covariance_type == "auto":
        return "Automatic"
    label = COVARIANCE_LABELS[covariance_type]
    return label[0].upper() + label[1:]


page = shell.open_method_page(OLS)
with st.sidebar:
    widgets.render_option_slider(
        page["degree"],
        CONTROL_LABELS["degree"],
        DEGREES,
        default=1,
        help="Above 1, powers of each number predictor let the fit bend.",
    )
    controls.render_intercept_toggle(page)
    covariance_types = list_covariance_types(
        page.workspace.structure, page.workspace.is_time_ordered_panel
    )
    requested_covariance = widgets.render_select(
        page["errors"],
        CONTROL_LABELS["errors"],
        {name: format_covariance_option(name) for name in covariance_types},
        help="Automatic is classical unless the rows are related or the variance is clearly "
        "uneven (heteroskedasticity).",
    )
    model = page.get_linear_model()
    if requested_covariance == "auto":
        st.caption(f"Here that is {COVARIANCE_LABELS[str(model.covariance_type)]}.")

    # The main chart is the fitted curve if there is one numeric predictor, a time series if the
    # only input is a time column, and otherwise the added-variable plot of a selected term.
    design = model.design
    axis_names = slices.list_slice_axes(design) if len(design.encoders) == 1 else []
    time_column = find_time_column(design.columns, design.target.name, design.structure)
    if time_column and list(design.input_encoders) != [time_column.name]:
        time_column = None
    if not axis_names and not time_column:
        retained_indices = model.fitted_path.retained_terms
        term_names = [design.term_names[index] for index in retained_indices]
        ranked_indices = page.cache.call_cached(slices.rank_terms_by_correlation, model.folds)
        ranked_names = (design.term_names[index] for index in ranked_indices)
        strongest_name = next(name for name in ranked_names if name in term_names)
        added_term = widgets.render_select(
            page.view["added"], "Show what is added by", term_names, default=strongest_name
        )

    hidden_parameters = [] if model.covariance_type == "hac" else ["lags"]
    controls.render_advanced_settings(page, hidden_parameters, show_intercept=False)


def build_figures() -> list[go.Figure]:
    if axis_names:
        return [page.cache.call_cached(scatter.plot_line_with_bands, model, axis_names[0])]
    if time_column:
        return [page.cache.call_cached(forecast.plot_fit_over_time, model, time_column.name)]
    return [
        page.cache.call_cached(scatter.plot_added_variable, model, added_term),
        page.cache.call_cached(scatter.plot_predicted_against_actual, model),
    ]


tabs.render_model_tabs(page, build_figures, render_lesson=line_fitting.render_ols_lesson)
