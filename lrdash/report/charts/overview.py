"""Exploratory charts of the data, which need no fitted model."""

import numpy as np
import plotly.graph_objects as go

from lrdash.data.design.matrix import Design
from lrdash.report import style
from lrdash.report.charts.scatter import select_scatter_rows
from lrdash.report.style import BLUE, RED, escape_plotly
from lrdash.utils.arrays import Array, Indices, select_evenly_spaced, subsample_rows

MAX_SCATTER_POINTS = 500  # in each scatter plot
MAX_LEVEL_TICKS = 12
MAX_HEATMAP_PREDICTORS = 200
MAX_HEATMAP_TICKS = 25
MAX_ANNOTATED_COLUMNS = 14  # a larger heatmap does not print the value in each cell
MAX_CORRELATION_ROWS = 50_000


def plot_correlations(design: Design) -> go.Figure:
    """Plot a heatmap of the Pearson correlations of the numeric predictors and the target."""
    numeric_names = [
        name for name, encoder in design.encoders.items() if encoder.kind != "category"
    ]
    plotted_indices = select_evenly_spaced(len(numeric_names), MAX_HEATMAP_PREDICTORS)
    names = [numeric_names[index] for index in plotted_indices]
    rows = subsample_rows(design.train_rows, MAX_CORRELATION_ROWS)
    encoders = [*(design.encoders[name] for name in names), design.target]
    labels = style.make_labels([encoder.label for encoder in encoders], 24)
    heatmap = {
        "type": "heatmap",
        "z": _compute_correlations(design, names, rows),
        "zmin": -1,
        "zmax": 1,
        "colorscale": [[0, RED], [0.5, "#F4F4F4"], [1, BLUE]],
        "hovertemplate": "%{x}<br>%{y}<br>r = %{z:.3f}<extra></extra>",
        "texttemplate": "%{z:.2f}" if len(labels) <= MAX_ANNOTATED_COLUMNS else "",
        "textfont": {"color": "black"},
        "colorbar": {"thickness": 12},
    }

    # The ticks count back from the last index, so that the target always has one.
    tick_stride = len(labels) // MAX_HEATMAP_TICKS + 1
    ticks = np.arange(len(labels))[::-tick_stride]
    axis_options = {
        "tickvals": ticks,
        "ticktext": [labels[index] for index in ticks],
        "showgrid": False,
        # These make the tooltip name every column, including those that have no tick.
        "labelalias": {str(index): label for index, label in enumerate(labels)},
        "hoverformat": "d",
    }
    x_axis = style.make_axis("", **axis_options)
    y_axis = style.make_axis("", autorange="reversed", **axis_options)

    notes = []
    if len(names) < len(numeric_names):
        notes.append(f"{len(names)} evenly spaced predictors of {len(numeric_names):,}")
    if len(rows) < len(design.train_rows):
        notes.append(f"from a sample of {len(rows):,} rows")
    subtitle = ", ".join(notes)
    return style.make_figure([heatmap], "Correlations", x_axis, y_axis, subtitle, height=480)


def _compute_correlations(design: Design, names: list[str], rows: Indices) -> Array:
    """Return the correlation matrix of `names` and then the target. A constant column gives NaN."""
    values = np.array([*(design.values[name][rows] for name in names), design.y[rows]])
    values -= values.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(values, axis=1, keepdims=True)
    values /= np.where(norms > 0, norms, np.nan)
    return values @ values.T


def plot_target_against_predictor(design: Design, name: str) -> go.Figure:
    """Return a small scatter plot of the target against predictor `name`."""
    encoder = design.encoders[name]
    rows = select_scatter_rows(design, name, MAX_SCATTER_POINTS)
    x = design.values[name][rows]
    x_axis = style.make_axis(style.make_term_label(design, encoder.label, 35))
    if encoder.kind == "category":
        x = x + style.make_jitter(len(rows))
        tick_stride = len(encoder.levels) // MAX_LEVEL_TICKS + 1
        ticks = list(range(0, len(encoder.levels), tick_stride))
        x_axis["tickvals"] = ticks
        x_axis["ticktext"] = [escape_plotly(encoder.levels[code], 14) for code in ticks]
    traces = [style.make_row_markers(design, rows, x, design.y[rows], BLUE)]
    if encoder.kind == "date":
        traces, x_axis = style.convert_x_to_dates(traces, x_axis)
    y_title = escape_plotly(design.target.label, 25)
    margin = style.make_margin(top=10)
    return style.make_figure(traces, "", x_axis, y_title, height=220, margin=margin)
