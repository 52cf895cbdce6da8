"""The "Best settings" tab of the Predict page."""

from functools import partial

import numpy as np
import streamlit as st

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.inspection.optimum import Optimum, find_optimum
from lrdash.report.charts.contours import plot_contours
from lrdash.report.exports import csv_export
from lrdash.report.model_descriptions import describe_model
from lrdash.report.summaries import describe_result
from lrdash.ui.components import widgets
from lrdash.ui.components.column_input import render_target_input
from lrdash.ui.components.display import escape_markdown, render_chart
from lrdash.ui.components.downloads import render_download_button
from lrdash.ui.state.selected_model import apply_changes, find_optional_improvement
from lrdash.ui.state.view_state import ViewState
from lrdash.ui.state.workspace import Workspace

_GOAL_LABELS = {"max": "Highest", "min": "Lowest", "target": "A target"}


def render_optimum_tab(
    workspace: Workspace, model: FittedModel, level: float, is_saved_model: bool
) -> None:
    """Render the goal, the settings that meet it with the prediction there, and a contour plot."""
    if not is_saved_model:
        _render_misfit_warning(workspace, model)
    view = workspace.view.with_prefix("optimum")
    result_column, chart_column = st.columns([2, 3], gap="large")
    with result_column:
        goal = _render_goal(workspace, model, view)
        optimum = workspace.cache.call_cached(find_optimum, model, goal)
        _render_result(optimum, level)
    with chart_column:
        _render_contours(optimum, view)
    st.caption(escape_markdown(f"{model.method.title}. {describe_result(model)}"))


def _render_misfit_warning(workspace: Workspace, model: FittedModel) -> None:
    """Offer the terms that the model clearly lacks, since a plane has no interior optimum."""
    changes = find_optional_improvement(model)
    if not changes:
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.warning("Other terms fit much better than this model's, so these settings may be wrong.")
        widgets.render_button(
            "Use those terms",
            partial(apply_changes, workspace, model.design, changes),
            type="primary",
            help=escape_markdown(" ".join(f"{change.text}." for change in changes)),
        )


def _render_goal(workspace: Workspace, model: FittedModel, view: ViewState) -> str | float:
    name = model.design.target.name
    goal = widgets.render_segmented_control(
        view["goal"], f"Goal for {escape_markdown(name)}", _GOAL_LABELS, width="content"
    )
    if goal != "target":
        return goal
    return render_target_input(workspace, view["value"], model.design, "Target value")


def _render_result(optimum: Optimum, level: float) -> None:
    design = optimum.model.design
    series = optimum.to_series(level)
    *settings, prediction, lower, upper, note = series
    lines = []
    for index, (name, setting) in enumerate(zip(optimum.space.names, settings, strict=True)):
        if design.input_encoders[name].kind == "yes/no":
            setting = "yes" if setting else "no"
        elif not isinstance(setting, str):
            value = optimum.space.decode_input(index, optimum.point[index])
            setting = design.columns[name].format_value(float(value))
        lines.append(f"- {escape_markdown(name)}: **{escape_markdown(setting)}**")
    st.markdown("\n".join(lines))
    format_value = design.columns[design.target.name].format_value
    with st.container(horizontal=True, gap="large", border=True):
        st.metric("Prediction there", format_value(prediction), width="content")
        if np.isfinite(lower):
            interval = f"{format_value(lower)} to {format_value(upper)}"
            st.metric(f"{level:.0%} interval", interval, width="content")
    if limits := optimum.describe_limits(prediction):
        st.warning(escape_markdown(f"{limits[0].upper()}{limits[1:]}."))
    elif optimum.model.fitted_path.is_memory_based:
        st.markdown("The search covers only the settings with enough rows near them.")
    elif isinstance(optimum.goal, str) and optimum.space.continuous_indices:
        st.markdown("The optimum lies inside the data's range.")
    elif len(optimum.space.names) > 1 and not isinstance(optimum.goal, str):
        st.markdown("Other settings along the same contour meet the target too.")
    if other_notes := note.removeprefix(limits).removeprefix("; "):
        st.caption(escape_markdown(f"Note: {other_notes}."))
    table = series.to_frame().T.assign(
        goal=optimum.goal, level=level, model=describe_model(optimum.model)
    )
    render_download_button(
        "Settings", "best-settings.csv", lambda: csv_export.to_csv(table.infer_objects(), False)
    )


def _render_contours(optimum: Optimum, view: ViewState) -> None:
    space = optimum.space
    indices = space.continuous_indices
    if len(indices) < 2:
        return
    if len(indices) > 2:
        names = [space.names[index] for index in indices]
        with st.container(horizontal=True):
            x_name = widgets.render_select(view["x"], "Horizontal axis", names)
            names.remove(x_name)
            y_name = widgets.render_select(view["y"], "Vertical axis", names)
        indices = [space.names.index(name) for name in (x_name, y_name)]
    render_chart(plot_contours(optimum, indices))
