"""Building blocks for every Plotly figure: colours, layout, traces, escaping and downsampling.

A trace is a plain dict in Plotly's schema. Text from the user's data must go through
`escape_plotly` before it is passed to any other function in this module.
"""

import html
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from lrdash.data.design.matrix import Design
from lrdash.data.seasons import SECONDS_PER_DAY
from lrdash.utils.arrays import Array, Indices, subsample_rows
from lrdash.utils.formatting import abbreviate_common_prefixes

Trace = dict[str, Any]
Axis = dict[str, Any]

# Okabe and Ito's palette, then Paul Tol's. Both suit colour-blind readers, in either theme.
PALETTE = (
    "#1F83C4",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#999933",
    "#AA4499",
    "#8877DD",
    "#A6761D",
    "#44AA99",
    "#EE6677",
)
BLUE, AMBER, GREEN, RED, PINK = PALETTE[:5]
GREY = "#8A8F98"

MAX_POINTS = 10_000  # a series with more points is downsampled
SAMPLE_POINT_COUNT = 2_000  # the size of a downsampled series
MAX_SVG_POINTS = 1_000  # WebGL renders more points faster than SVG, but is slower to initialise
DEFAULT_HEIGHT = 370  # in pixels, as are all sizes here
LEGEND_MARGIN = 92  # a bottom margin that fits the x axis and the legend

# Values of a trace's `meta`, which tell a click handler what the trace's `customdata` contains.
ROWS_ROLE = "rows"
TUNING_VALUES_ROLE = "tuning_values"


def escape_plotly(text: object, max_length: int = 60) -> str:
    """Return `text` as a one-line label with Plotly's HTML, template and MathJax syntax escaped.

    max_length: longer text is truncated in the middle, as long names often differ only at the end.
    """
    line = " ".join(str(text).split())
    if len(line) > max_length:
        suffix_length = max_length // 3
        prefix_length = max_length - 1 - suffix_length
        line = f"{line[:prefix_length]}…{line[-suffix_length:]}"
    return html.escape(line, quote=False).replace("%{", "&#37;{").replace("$", "&#36;")


def make_labels(names: Sequence[str], max_length: int) -> list[str]:
    """Return `escape_plotly` of each name, shortened so that similar long names stay distinct."""
    abbreviations = abbreviate_common_prefixes(names, max_length)
    labels = [escape_plotly(abbreviations.get(name, name), max_length) for name in names]
    counts = Counter(labels)
    return [
        label if counts[label] == 1 else f"{label} ({index + 1})"
        for index, label in enumerate(labels)
    ]


def make_term_label(design: Design, name: str, max_length: int) -> str:
    """Return the label of a term, predictor or target, distinct from the others of `design`."""
    if len(name) <= max_length:
        return escape_plotly(name, max_length)
    names = list(dict.fromkeys([name, design.target.label, *design.term_names, *design.encoders]))
    return escape_plotly(abbreviate_common_prefixes(names, max_length).get(name, name), max_length)


def format_dates(days: Array) -> list[str | None]:
    """Convert days since 1970 to the ISO timestamps that Plotly reads, with None for NaN."""
    return [
        None if np.isnan(day) else str(np.datetime64(round(day * SECONDS_PER_DAY), "s"))
        for day in days
    ]


def convert_x_to_dates(traces: Sequence[Trace], x_axis: Axis) -> tuple[list[Trace], Axis]:
    """Return `traces` with their x in days as timestamps, and `x_axis` with no number format."""
    date_axis = {key: value for key, value in x_axis.items() if key != "hoverformat"}
    return [trace | {"x": format_dates(trace["x"])} for trace in traces], date_axis


def with_opacity(colour: str, opacity: float) -> str:
    """Convert a "#RRGGBB" colour to a CSS rgba() colour."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def assign_term_colours(design: Design) -> list[str]:
    """Return the colour of each term of `design`.

    Curved terms are assigned last, so that raising the degree does not recolour the other terms.
    """
    order = np.argsort([term.is_curved for term in design.terms], kind="stable")
    return [PALETTE[rank % len(PALETTE)] for rank in np.argsort(order)]


def make_axis(title: str, **options: Any) -> Axis:
    """Return an axis in the default style, overridden by Plotly's axis `options`."""
    defaults = {
        "zeroline": False,
        "exponentformat": "power",
        "minexponent": 7,
        "hoverformat": ".6~g",
        "automargin": True,
    }
    return {"title": {"text": title, "standoff": 12}} | defaults | options


def make_log_axis(title: str, values: Array, **options: Any) -> Axis:
    """Return a logarithmic axis with ticks at powers of ten.

    values: the plotted values. If they span few decades, multiples of 2 and 5 also get ticks.
    """
    exponents = np.log10(values[np.isfinite(values) & (values > 0)])
    low, high = (exponents.min(), exponents.max()) if exponents.size else (0, 0)
    if high - low > 2.5:
        decades_per_tick = int((high - low) // 7) + 1  # at most about 7 ticks
        return make_axis(title, type="log", dtick=decades_per_tick, minexponent=3, **options)
    ticks = np.outer(10 ** np.arange(np.floor(low), high + 1), [1, 2, 5]).ravel()
    return make_axis(title, type="log", tickvals=ticks, tickformat="~g", **options)


def make_label_axis(labels: Sequence[str]) -> Axis:
    """Return a y axis with `labels` at positions 0, 1, ... from the top.

    The axis is numeric because Plotly would parse a category such as "2020" as a number.
    """
    return make_axis(
        "",
        tickvals=list(range(len(labels))),
        ticktext=list(labels),
        range=[len(labels) - 0.5, -0.5],
        showgrid=False,
    )


def make_margin(top: int, bottom: int = 52) -> dict[str, int]:
    """Return figure margins that fit typical axes.

    Plotly enlarges a margin that is too small, but must then render the figure a second time.
    """
    return {"l": 68, "r": 32, "t": top, "b": bottom}


def make_figure(
    traces: Sequence[Trace],
    title: str,
    x_axis: str | Axis,
    y_axis: str | Axis,
    subtitle: str = "",
    frames: Sequence[dict[str, Any]] = (),
    **layout: Any,
) -> go.Figure:
    """Return a figure in the default style.

    x_axis, y_axis: an axis, or the title of a default axis.
    frames: Plotly's animation frames.
    layout: entries that replace those of the default layout.
    """
    # The legend's offset is a fraction of the plot area: the height less about 140 of margins.
    # An offset of 58 pixels clears the x axis and its title.
    legend_y = -58 / (layout.get("height", DEFAULT_HEIGHT) - 140)
    defaults = {
        "title": _make_title(title, subtitle),
        "xaxis": make_axis(x_axis) if isinstance(x_axis, str) else x_axis,
        "yaxis": make_axis(y_axis) if isinstance(y_axis, str) else y_axis,
        "height": DEFAULT_HEIGHT,
        "margin": make_margin(50 if subtitle else 36, LEGEND_MARGIN),
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": legend_y,
            "yanchor": "top",
            "font": {"size": 11},
        },
        "hovermode": "closest",
        # A vertical toolbar lies in the right margin, where it does not cover the title.
        "modebar": {"orientation": "v", "remove": ["lasso", "zoomin", "zoomout", "autoscale"]},
    }
    if any(trace.get("meta") for trace in traces):
        # Streamlit would otherwise set these on a clickable chart, which renders it twice.
        defaults |= {"dragmode": "pan", "clickmode": "event+select"}
    if any(_needs_webgl(trace) for trace in traces):
        # The WebGL layer covers the SVG layer, so lines that cross the points need WebGL too.
        traces = [_convert_to_webgl(trace) for trace in traces]
    return _construct_figure(data=list(traces), layout=defaults | layout, frames=list(frames))


def _make_title(title: str, subtitle: str) -> dict[str, Any]:
    if subtitle:
        title += f'<br><span style="font-size:11px;font-weight:400;color:{GREY}">{subtitle}</span>'
    return {
        "text": title,
        "font": {"size": 14},
        "x": 0,
        "xref": "container",
        "y": 1,
        "yanchor": "top",
        "pad": {"t": 15 if subtitle else 4},
    }


def _needs_webgl(trace: Trace) -> bool:
    return trace.get("mode") == "markers" and len(trace["x"]) > MAX_SVG_POINTS


def _convert_to_webgl(trace: Trace) -> Trace:
    return trace | {"type": "scattergl"} if trace["type"] == "scatter" else trace


def _construct_figure(**arguments: Any) -> go.Figure:
    """Skip Plotly's validation, which dominates construction time. The tests validate instead."""
    return go.Figure(**arguments, _validate=False)


def make_line(
    x: Any,
    y: Any,
    colour: str,
    name: str = "",
    width: float = 2.5,
    dash: str = "solid",
    **overrides: Any,
) -> Trace:
    """Return a line trace.

    name: the legend entry. A line with no name is a guide, with no legend entry or tooltip.
    overrides: Plotly trace attributes that replace the defaults.
    """
    return {
        "type": "scatter",
        "mode": "lines",
        "x": x,
        "y": y,
        "name": name,
        "showlegend": bool(name),
        "line": {"color": colour, "width": width, "dash": dash},
        "hoverinfo": "x+y+name" if name else "skip",
        "hoverlabel": {"namelength": -1},
    } | overrides


def make_polyline(
    points: Array, colour: str, name: str = "", width: float = 2.5, **overrides: Any
) -> Trace:
    """Return a line trace through the (n, 2) `points`."""
    return make_line(points[:, 0], points[:, 1], colour, name, width, **overrides)


def make_markers(
    x: Any,
    y: Any,
    colour: Any,
    name: str = "",
    size: float = 11,
    symbol: str = "circle",
    **overrides: Any,
) -> Trace:
    """Return a marker trace. `name` and `overrides` are as in `make_line`.

    colour: one colour, or one for each marker.
    """
    marker = {"color": colour, "size": size, "symbol": symbol}
    return make_line(x, y, GREY, name, mode="markers", marker=marker) | overrides


def make_row_markers(
    design: Design, rows: Indices, x: Any, y: Array, colour: str = GREY, tooltip: str = "%{x}, %{y}"
) -> Trace:
    """Return selectable markers for data rows, whose tooltips start with the row's label.

    rows: (n,) row indices into `design`.
    x, y: (n,) coordinates of those rows.
    tooltip: the Plotly template of the tooltip's other lines.
    """
    if len(rows) > 2000:
        opacity, size = 0.3, 4
    elif len(rows) > 300:
        opacity, size = 0.45, 5
    else:
        opacity, size = 0.75, 7
    labels = design.get_row_labels(rows).to_numpy()
    # A click handler reads the labels from `customdata`, so text is displayed from an escaped copy.
    escaped_labels = list(map(escape_plotly, labels)) if labels.dtype == object else None
    label_field = "%{hovertext}" if escaped_labels else "%{customdata}"
    return make_markers(
        x,
        y,
        with_opacity(colour, opacity),
        size=size,
        meta=ROWS_ROLE,
        selected={"marker": {"color": RED, "size": 10}},
        unselected={"marker": {"opacity": 0.7}},
        customdata=labels,
        hovertext=escaped_labels,
        hoverinfo=None,
        hovertemplate=f"row {label_field}<br>{tooltip}<extra></extra>",
    )


def make_band(
    x: Array, lower: Array, upper: Array, colour: str, name: str, opacity: float = 0.2
) -> Trace:
    """Return the filled area from `lower` to `upper`, with a break wherever one is not finite."""
    is_finite = np.isfinite(lower + upper)
    boundaries = np.flatnonzero(np.diff(is_finite)) + 1
    runs = [run for run in np.split(np.arange(len(x)), boundaries) if is_finite[run[0]]]
    outline_x = join_polylines([np.concatenate([x[run], x[run][::-1]]) for run in runs])
    outline_y = join_polylines([np.concatenate([lower[run], upper[run][::-1]]) for run in runs])
    fill = {"fill": "toself", "fillcolor": with_opacity(colour, opacity), "hoverinfo": "skip"}
    return make_line(outline_x, outline_y, colour, name, width=0) | fill


def join_polylines(polylines: Any) -> Array:
    """Concatenate one coordinate of several polylines, with a NaN after each to break the line.

    Plotly renders one long trace far faster than many short ones.
    """
    terminated = [np.append(coordinates, np.nan) for coordinates in polylines]
    return np.concatenate(terminated) if terminated else np.zeros(0)


def make_vertical_line(x: float) -> dict[str, Any]:
    """Return a layout shape that spans the height of the plot area at `x`."""
    position = {"type": "line", "x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "paper"}
    return position | {"line": {"color": GREY, "width": 1.5}}


def make_jitter(point_count: int) -> Array:
    """Return seeded offsets that separate points plotted at the same integer position."""
    return np.random.default_rng(0).uniform(-0.2, 0.2, point_count)


def select_points(*series: Array, max_points: int | None = None) -> Indices:
    """Return the sorted indices to plot: all, or a seeded sample plus each series' extremes.

    series: (n,) arrays whose smallest and largest values must be included.
    max_points: by default, more than `MAX_POINTS` are downsampled to `SAMPLE_POINT_COUNT`.
    """
    point_count = len(series[0])
    if point_count <= (max_points or MAX_POINTS):
        return np.arange(point_count)
    sample_size = max_points or SAMPLE_POINT_COUNT
    tail_size = max(sample_size // 100, 2)
    tails = []
    for values in series:
        order = np.argpartition(values, [tail_size, -tail_size])
        tails += [order[:tail_size], order[-tail_size:]]
    extremes = np.concatenate(tails)
    sample = subsample_rows(np.arange(point_count), sample_size - len(extremes))
    return np.union1d(extremes, sample)


def describe_sampling(plotted_count: int, total_count: int, fitted_count: int | None = None) -> str:
    """Return the subtitle of a downsampled chart, or "" if every row is plotted.

    fitted_count: the number of rows that have a fitted value. If some have none, the extremes of
        all rows are unknown, so the subtitle does not claim to include them.
    """
    if plotted_count >= total_count:
        return ""
    subtitle = f"Showing {plotted_count:,} of {total_count:,} rows: a sample"
    if fitted_count in (None, total_count):
        subtitle += ", with the extremes"
    return subtitle


def select_path_indices(path_length: int, max_count: int = 150) -> Indices:
    """Return up to `max_count` sorted indices along a path, spaced more densely at its start."""
    if path_length <= max_count:
        return np.arange(path_length)
    linear = np.linspace(1, path_length, max_count * 2 // 3)
    geometric = np.geomspace(1, path_length, max_count // 3)
    return np.unique(np.append(linear, geometric).round().astype(np.intp)) - 1
