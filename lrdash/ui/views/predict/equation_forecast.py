"""The "Next periods" tab with a method's own equation, if its only input is the time column."""

from functools import partial

import numpy as np
import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.forecasting.forecaster import DEFAULT_HORIZON
from lrdash.data.columns import Column
from lrdash.data.detection.series_layout import find_time_column
from lrdash.data.periods import PeriodGrid
from lrdash.report import dependence_descriptions
from lrdash.report.charts.forecast import plot_forecast
from lrdash.report.exports import csv_export, predictions
from lrdash.ui.components import widgets
from lrdash.ui.components.display import escape_markdown, render_chart, render_table
from lrdash.ui.components.downloads import render_download_button
from lrdash.ui.state.workspace import Workspace
from lrdash.ui.views.model import diagnostics_tab
from lrdash.ui.views.predict.forecast_tab import render_period_input
from lrdash.utils.formatting import format_count, format_list, format_number


def render_equation_forecast(
    workspace: Workspace,
    model: FittedModel,
    level: float,
    is_saved_model: bool,
    control_row: DeltaGenerator,
) -> None:
    """Render the forecast for the periods that follow the last observation.

    level: the coverage of the prediction intervals.
    is_saved_model: whether to omit the buttons that change the design, which do not affect a
        saved model.
    control_row: a horizontal container, to which the controls are added.
    """
    design = model.design
    time_column = find_time_column(design.columns, design.target.name, design.structure)
    assert time_column
    other_inputs = [name for name in model.design.input_encoders if name != time_column.name]
    if other_inputs:
        _render_other_inputs_notice(workspace, other_inputs, time_column.name, is_saved_model)
        return
    if len(model.design.test_rows):
        _render_holdout_warning(workspace, model, is_saved_model)
    with control_row:
        grid = PeriodGrid.from_column(time_column)
        last_period = grid.to_periods(
            time_column.values[~np.isnan(design.y + time_column.values)]
        ).max()
        count = render_period_input(workspace, DEFAULT_HORIZON)
        periods = grid.to_index(last_period + 1 + np.arange(count))
        # Every forecast lies outside the training range of the time column.
        forecast = model.predict(periods.to_frame(), level, flag_extrapolation=False)
        results = predictions.join_results(
            periods.to_frame(), predictions.add_provenance(forecast, model, level)
        )
        build_csv = partial(csv_export.to_csv, results, False)
        render_download_button("Forecast (CSV)", "forecast.csv", build_csv, type="primary")
        interval_method = dependence_descriptions.describe_interval_method(model)
        st.caption(escape_markdown(f"The band is {interval_method}."))
    render_chart(plot_forecast(model, time_column, forecast, level))
    if not is_saved_model and not model.has_diverged:
        diagnostics_tab.render_suggestions(workspace, model)
    _render_forecast_table(forecast, periods, time_column)


def _render_other_inputs_notice(
    workspace: Workspace, other_inputs: list[str], time_name: str, is_saved_model: bool
) -> None:
    message = (
        f"This model also needs {format_list(other_inputs)}, which the table has only for the "
        f"past. To try future values, choose Forecast, or upload them. Or use {time_name} alone."
    )
    st.info(escape_markdown(message))
    if not is_saved_model:
        widgets.render_button(
            escape_markdown(f"Predict from {time_name} alone"),
            partial(workspace.update_design, predictors=[time_name]),
            type="primary",
        )


def _render_holdout_warning(workspace: Workspace, model: FittedModel, is_saved_model: bool) -> None:
    rows_text = format_count(len(model.design.test_rows), "row")
    with st.container(horizontal=True, vertical_alignment="center"):
        st.warning(
            f"This model has not seen the {rows_text} held out. Its RMSE on them is "
            f"{format_number(model.test_rmse, 3)}."
        )
        if not is_saved_model:
            clear_holdout = partial(workspace.update_design, holdout=0, holdout_where=())
            widgets.render_button("Forecast from all the rows", clear_holdout, type="primary")


def _render_forecast_table(forecast: pd.DataFrame, periods: pd.Series, time_column: Column) -> None:
    if not forecast["note"].any():
        forecast = forecast.drop(columns="note")
    if time_column.kind == "date":
        row_labels = periods.astype(str)
    else:
        row_labels = [time_column.format_value(period) for period in periods]
    render_table(
        forecast.set_axis(pd.Index(row_labels, name=time_column.name)),
        {"lower": "from", "upper": "to"},
        width="content",
    )
