"""Clickable charts: a point on a validation curve selects a model, and a data point its row."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from lrdash.report.style import ROWS_ROLE, TUNING_VALUES_ROLE
from lrdash.ui.components import widgets
from lrdash.ui.components.display import render_chart
from lrdash.ui.state.binding import Setting
from lrdash.ui.state.method_page import MethodPage
from lrdash.ui.state.tab_state import MODEL_PREFIX
from lrdash.utils.formatting import format_rows

MAX_PREVIEW_ROWS = 200
MAX_PREVIEW_COLUMNS = 40


def render_selectable_chart(page: MethodPage, figure: go.Figure, selected_rows: set[int]) -> None:
    """Render `figure`, with the kind of selection that the roles of its traces allow.

    selected_rows: updated in place with the labels of the rows that are selected in the chart.
    """
    roles = {trace.meta for trace in figure.data}
    parameter = page.spec.method.tuning_parameter
    if TUNING_VALUES_ROLE in roles and parameter:
        _render_tuning_chart(page, figure, parameter.name)
    elif ROWS_ROLE in roles:
        points = render_chart(figure, on_select="rerun").selection.points
        selected_rows.update(_get_selected_values(figure, points, ROWS_ROLE))
    else:
        render_chart(figure)


def _render_tuning_chart(page: MethodPage, figure: go.Figure, parameter_name: str) -> None:
    def get_tuning_value(chart_state: Any) -> float | None:
        points = chart_state["selection"]["points"]
        tuning_values = _get_selected_values(figure, points, TUNING_VALUES_ROLE)
        return tuning_values[0] if tuning_values else None

    def set_tuning_value(tuning_value: float | None) -> None:
        if tuning_value is not None:
            page.update_settings(**{parameter_name: tuning_value, "rule": "min"})

    setting = Setting(f"{MODEL_PREFIX}{page.name} curve", None, set_tuning_value)
    widget = widgets.bind_widget(setting, None, deserialize=get_tuning_value)
    render_chart(figure, key=widget.key, on_select="rerun", selection_mode="points")


def _get_selected_values(figure: go.Figure, points: Sequence[Any], role: str) -> list[Any]:
    """Return the `customdata` of each of `points` that is in a trace with `role`."""
    customdata_by_trace = {
        index: trace.customdata for index, trace in enumerate(figure.data) if trace.meta == role
    }
    values = []
    for point in points:
        customdata = customdata_by_trace.get(point["curve_number"], ())
        index = point["point_index"]
        if index < len(customdata):  # the selection can be from an earlier version of the figure
            values.append(np.asarray(customdata[index]).item())
    return values


def render_selected_rows(page: MethodPage, selected_rows: set[int]) -> None:
    """Render a button that excludes the selected rows, and a popover with their values."""
    workspace = page.workspace
    rows = sorted(selected_rows)
    frame = workspace.dataset.table.frame
    model_columns = [
        name for name in (workspace.target, *workspace.design.input_encoders) if name in frame
    ]
    columns = list(dict.fromkeys([*model_columns, *frame.columns[:MAX_PREVIEW_COLUMNS]]))
    widgets.render_button(
        f"Leave out {format_rows(rows)}", partial(workspace.exclude_rows, rows), "selected"
    )
    label = "See them" if len(rows) > 1 else "See its values"
    with st.popover(label, icon=":material/table_rows:"):
        preview = frame.loc[rows[:MAX_PREVIEW_ROWS], columns[:MAX_PREVIEW_COLUMNS]]
        st.dataframe(preview, width=700, placeholder="")
