"""Time-series charts: the observed history, the fitted values and the forecast."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.forecasting.forecaster import SeriesForecast
from lrdash.analysis.forecasting.series_table import SeriesTable
from lrdash.data.columns import Column, extract_columns
from lrdash.data.design.matrix import Design
from lrdash.report import style
from lrdash.report.style import AMBER, BLUE, GREEN, GREY, Trace, escape_plotly
from lrdash.utils.arrays import Array, Indices

MAX_FITTED_POINTS = 1000
MIN_HISTORY_ROWS = 30
MAX_HISTORY_HORIZONS = 10  # a longer history would leave the forecast too narrow to read
MAX_MARKED_PERIODS = 40  # a longer forecast is a line without markers


def plot_fit_over_time(model: FittedModel, time_name: str) -> go.Figure:
    """Plot the target and its fitted values against the column `time_name`."""
    time_column = model.design.columns[time_name]
    traces, subtitle = _make_history_traces(model, time_column)
    return _make_time_figure(model.design, time_column, traces, "The fit over time", subtitle)


def plot_forecast(
    model: FittedModel, time_column: Column, forecast: pd.DataFrame, level: float
) -> go.Figure:
    """Plot the recent history, followed by the forecast and its prediction band.

    forecast: the columns "prediction", "lower" and "upper", indexed by future period.
    level: the coverage of the prediction band.
    """
    horizon = _to_times(forecast.index)[-1] - time_column.high
    history, subtitle = _make_history_traces(model, time_column, MAX_HISTORY_HORIZONS * horizon)

    band, line = _make_forecast_traces(time_column, forecast, level, "forecast")
    return _make_time_figure(
        model.design, time_column, [band, *history, line], "Forecast", subtitle
    )


def plot_series_forecast(
    table: SeriesTable, baseline: SeriesForecast, scenario: SeriesForecast
) -> go.Figure:
    """Plot the recent history, then the scenario with its band, and the baseline if it differs."""
    time_column = table.grid.column
    y = baseline.model.y
    count = min(len(y), max(MAX_HISTORY_HORIZONS * len(baseline.table), MIN_HISTORY_ROWS))
    periods = baseline.series.last_period + np.arange(1 - count, 1)
    times = _format_times(time_column, _to_times(table.grid.to_index(periods)))
    history = style.make_line(times, y[-count:], BLUE, "history", width=1.5, connectgaps=True)
    name = "forecast" if scenario is baseline else "scenario"
    band, line = _make_forecast_traces(time_column, scenario.table, scenario.level, name)
    traces = [band, history, line]
    if scenario is not baseline:
        predicted = baseline.table["prediction"].to_numpy()
        traces.append(style.make_line(line["x"], predicted, GREY, "baseline", 2, dash="dash"))
    title = f"Forecast for {escape_plotly(baseline.name, 30)}" if baseline.name else "Forecast"
    subtitle = f"With the latest {count:,} of {len(y):,} periods" if count < len(y) else ""
    return _make_time_figure(table.design, time_column, traces, title, subtitle)


def _to_times(index: pd.Index) -> Array:
    return extract_columns(index.to_frame(name="time"))["time"].values


def _make_forecast_traces(
    time_column: Column, forecast: pd.DataFrame, level: float, name: str
) -> tuple[Trace, Trace]:
    """Return the prediction band and the line of `forecast`."""
    times = _to_times(forecast.index)
    predicted, lower, upper = forecast[["prediction", "lower", "upper"]].to_numpy().T
    band = style.make_band(times, lower, upper, AMBER, f"{level:.0%} prediction band")
    band["x"] = _format_times(time_column, band["x"])
    mode = "lines" if len(forecast) > MAX_MARKED_PERIODS else "lines+markers"
    x = _format_times(time_column, times)
    return band, style.make_line(x, predicted, AMBER, name, mode=mode, marker={"size": 4})


def _make_history_traces(
    model: FittedModel, time_column: Column, max_age: float = np.inf
) -> tuple[list[Trace], str]:
    """Return the observed and fitted values, and a subtitle about any omitted rows.

    max_age: rows that precede the latest row by more than this are omitted.
    """
    design = model.design
    times = time_column.values
    all_rows = _sort_by_time(np.union1d(design.train_rows, design.test_rows), time_column)
    recent_rows = all_rows[times[all_rows] >= times[all_rows[-1]] - max_age]
    if len(recent_rows) <= MIN_HISTORY_ROWS:
        recent_rows = all_rows[-MIN_HISTORY_ROWS:]
    plotted_rows = recent_rows[style.select_points(design.y[recent_rows])]

    is_test_row = np.isin(plotted_rows, design.test_rows)
    traces = []
    for rows, colour, label in (
        (plotted_rows[~is_test_row], GREY, ""),
        (plotted_rows[is_test_row], GREEN, "held out"),
    ):
        if len(rows):
            x = _format_times(time_column, times[rows])
            y = design.target.decode(design.y[rows])
            markers = style.make_row_markers(design, rows, x, y, colour)
            traces.append(markers | {"name": label, "showlegend": bool(label)})
    traces.append(_make_fitted_line(model, time_column, plotted_rows))

    subtitle = style.describe_sampling(len(plotted_rows), len(recent_rows))
    if not subtitle and len(recent_rows) < len(all_rows):
        subtitle = f"With the latest {len(recent_rows):,} of {len(all_rows):,} rows"
    return traces, subtitle


def _make_fitted_line(model: FittedModel, time_column: Column, rows: Indices) -> Trace:
    stride = len(rows) // MAX_FITTED_POINTS + 1
    rows = _sort_by_time(model.fitted_path.limit_rows(rows[::stride]), time_column)
    fitted = model.design.target.decode(model.fitted_path.predict_rows(rows, model.index))
    x = _format_times(time_column, time_column.values[rows])
    return style.make_line(x, fitted, BLUE, "fit", width=1.5)


def _sort_by_time(rows: Indices, time_column: Column) -> Indices:
    return rows[np.argsort(time_column.values[rows], kind="stable")]


def _format_times(time_column: Column, times: Array) -> Any:
    return style.format_dates(times) if time_column.kind == "date" else times


def _make_time_figure(
    design: Design, time_column: Column, traces: list[Trace], title: str, subtitle: str
) -> go.Figure:
    x_axis = style.make_axis(escape_plotly(time_column.name), hoverformat="")
    y_title = escape_plotly(design.target.name)
    return style.make_figure(traces, title, x_axis, y_title, subtitle)
