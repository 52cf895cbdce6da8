"""The "Next periods" tab of the Predict page: a forecast, its scenario and its backtest."""

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.forecasting.forecaster import SeriesForecast
from lrdash.analysis.forecasting.series_table import MAX_HORIZON
from lrdash.report import forecast_summary
from lrdash.report.charts.forecast import plot_series_forecast
from lrdash.report.exports import csv_export, predictions
from lrdash.ui.components import widgets
from lrdash.ui.components.display import escape_markdown, render_chart, render_table
from lrdash.ui.components.downloads import render_download_button
from lrdash.ui.state.forecasts import PageForecast
from lrdash.ui.state.workspace import Workspace
from lrdash.ui.views.model import downloads_tab
from lrdash.ui.views.predict.scenario_editor import render_scenario_editor
from lrdash.utils import progress
from lrdash.utils.errors import DataError
from lrdash.utils.formatting import format_count, format_list, format_number

SCORE_HEADINGS = {"mae": "MAE", "rmse": "RMSE"}


def render_source_control(workspace: Workspace, model: FittedModel) -> bool:
    """Render the choice between the forecast and the equation. Return whether it is the first."""
    source = widgets.render_segmented_control(
        workspace.view["forecast_with"],
        "After the last observation, use",
        {"forecast": "Forecast", "equation": model.method.title},
        width="content",
        help="The forecast follows the series' latest level, trend and season. A method's "
        "equation weighs all of the history alike.",
    )
    return source == "forecast"


def render_period_input(workspace: Workspace, default: int) -> int:
    return widgets.render_integer_input(
        workspace.view["periods"], "Periods ahead", 1, MAX_HORIZON, default, width=150
    )


def render_forecast_tab(
    page: PageForecast, model: FittedModel, control_row: DeltaGenerator
) -> None:
    """Render the forecast of the series in view, and add its controls to `control_row`."""
    baseline = page.compute_baseline(page.series_name)
    try:
        forecast = page.compute_scenario(baseline)
    except DataError as error:  # the grid must stay in view, to correct the value
        st.error(escape_markdown(error))
        forecast = baseline
    with control_row:
        _render_controls(page, model, forecast)
    _render_totals(page, baseline, forecast)
    figure = plot_series_forecast(page.table, baseline, forecast)
    if len(forecast.series.terms):
        chart_column, grid_column = st.columns([3, 2])
        with chart_column:
            render_chart(figure)
        with grid_column:
            render_scenario_editor(page, forecast)
    else:
        render_chart(figure)
    _render_backtest(page, forecast)
    st.markdown("**Each period,** with the parts that add up to its prediction")
    table = pd.concat([forecast.table, forecast.parts.add_suffix(" part")], axis=1)
    render_table(table.set_axis(table.index.astype(str)), {}, width="content")


def _render_controls(page: PageForecast, model: FittedModel, forecast: SeriesForecast) -> None:
    workspace = page.workspace
    names = list(page.table.rows_by_name)
    render_period_input(workspace, len(forecast.table))
    if page.table.keys:
        label = escape_markdown(format_list(page.table.keys))
        widgets.render_select(workspace.view["series"], label, names, width=180)

    def build_csv(series_names: list[str]) -> bytes:
        forecasts = [
            page.compute_scenario(page.compute_baseline(name))
            for name in progress.track_items(series_names)
        ]
        rows = predictions.tabulate_forecasts(page.table, forecasts)
        return csv_export.to_csv(rows, False, workspace.dataset.table.reading.decimal)

    render_download_button(
        "Forecast (CSV)", "forecast.csv", lambda: build_csv([forecast.name]), type="primary"
    )
    if len(names) > 1:
        render_download_button(f"All {len(names):,}", "forecasts.csv", lambda: build_csv(names))
    downloads_tab.render_report_button(workspace, model, level=page.level)


def _render_totals(page: PageForecast, baseline: SeriesForecast, forecast: SeriesForecast) -> None:
    total, lower, upper = forecast.total
    metrics = {
        f"Total over {format_count(len(forecast.table), 'period')}": format_number(total),
        f"{page.level:.0%} prediction interval": f"{format_number(lower)} to "
        f"{format_number(upper)}",
    }
    if forecast is not baseline:
        metrics["Baseline total"] = format_number(baseline.total["prediction"])
        metrics["Difference"] = forecast_summary.format_difference(baseline, forecast)
    with st.container(horizontal=True, gap="large"):
        for label, value in metrics.items():
            st.metric(label, value, width="content")


def _render_backtest(page: PageForecast, forecast: SeriesForecast) -> None:
    text_column, table_column = st.columns([3, 2])
    sentences = [forecast_summary.describe_backtest(forecast)]
    sentences += forecast_summary.list_caveats(page.table, forecast)
    text_column.markdown(escape_markdown(" ".join(sentences)))
    if len(forecast.model.scores):
        with table_column:
            render_table(forecast.model.scores, SCORE_HEADINGS)
