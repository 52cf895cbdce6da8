"""Effect plots: predictive margins against one predictor, with a line per moderator value."""

from itertools import islice
from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go

from lrdash.analysis.inspection import marginal_effects
from lrdash.analysis.inspection.predictive_margins import PredictiveMargins, PredictorValues
from lrdash.analysis.inspection.slices import make_predictor_grid
from lrdash.report import style
from lrdash.report.style import PALETTE, Axis, Trace, escape_plotly
from lrdash.utils.arrays import Array

MAX_LINES = 6
MAX_LEVELS = 40
DODGE_WIDTH = 0.1  # the horizontal offset between the markers of one level


class _Condition(NamedTuple):
    """The legend label of one line, and the moderator value that is fixed along it."""

    label: str
    fixed_values: PredictorValues


class _Intervals(NamedTuple):
    """(points,) margins and their 95% bounds, which are NaN without standard errors."""

    estimate: Array
    lower: Array
    upper: Array


def plot_effect(margins: PredictiveMargins, name: str) -> go.Figure:
    """Plot the mean prediction against predictor `name`.

    A discrete predictor gets markers with error bars, and a continuous one a curve with a band.
    If the predictor interacts with others, there is a line for each value of the first of them.
    """
    encoder = margins.design.encoders[name]
    levels = margins.design.find_discrete_values(name)
    all_conditions = _list_conditions(margins, name)
    conditions = all_conditions[:MAX_LINES]
    grid, x_axis = _make_grid_and_axis(margins, name)

    traces = []
    finite_estimates = []
    for index, condition in enumerate(conditions):
        intervals = _compute_intervals(margins, name, grid, condition)
        finite_estimates += intervals.estimate[np.isfinite(intervals.estimate)].tolist()
        x = np.arange(len(grid), dtype=float) if levels else encoder.decode(grid)
        label = escape_plotly(condition.label, 40)
        if levels:
            offset = DODGE_WIDTH * (index - (len(conditions) - 1) / 2)
            traces.append(_make_level_markers(x + offset, intervals, PALETTE[index], label))
        else:
            traces += _make_curve_traces(x, intervals, PALETTE[index], label)
    if encoder.kind == "date" and not levels:
        traces, x_axis = style.convert_x_to_dates(traces, x_axis)

    subtitle = ""
    if len(levels) > MAX_LEVELS:
        subtitle = f"{MAX_LEVELS} of {len(levels):,} levels"
    elif len(all_conditions) > MAX_LINES:
        subtitle = f"{MAX_LINES} of {len(all_conditions):,} lines"
    top_margin = 34 if subtitle else 8
    if len(conditions) > 1:
        figure_margin = style.make_margin(top_margin, style.LEGEND_MARGIN)
    else:
        figure_margin = style.make_margin(top_margin)
    y_axis = _make_prediction_axis(margins, finite_estimates)
    return style.make_figure(traces, "", x_axis, y_axis, subtitle, height=300, margin=figure_margin)


def _list_conditions(margins: PredictiveMargins, name: str) -> list[_Condition]:
    moderators = marginal_effects.list_moderators(margins, name)
    if not moderators:
        return [_Condition("", {})]
    moderator = moderators[0]
    values = marginal_effects.choose_moderator_values(margins, moderator)
    return [_Condition(label, {moderator: value}) for label, value in values.items()]


def _make_grid_and_axis(margins: PredictiveMargins, name: str) -> tuple[Array, Axis]:
    """Return the predictor values to evaluate, on the model's scale, and the x axis."""
    title = style.make_term_label(margins.design, name, 45)
    groups = dict(islice(margins.design.find_discrete_values(name).items(), MAX_LEVELS))
    if not groups:
        grid = make_predictor_grid(margins.design, name, margins.choose_curve_point_count(name))
        return grid, style.make_axis(title)
    ticks = np.arange(len(groups), dtype=float)
    labels = style.make_labels(list(groups), 20)
    axis = style.make_axis(title, tickvals=ticks, ticktext=labels, range=[-0.5, len(ticks) - 0.5])
    return np.array(list(groups.values())), axis


def _compute_intervals(
    margins: PredictiveMargins, name: str, grid: Array, condition: _Condition
) -> _Intervals:
    if condition.fixed_values or margins.design.find_discrete_values(name):
        grid_margins = margins.compute_margins([{**condition.fixed_values, name: x} for x in grid])
    else:
        _, grid_margins = margins.compute_curve(name)
    intervals = np.array([margins.compute_interval(margin) for margin in grid_margins])
    return _Intervals(*margins.design.clip_probabilities(intervals).T)


def _make_curve_traces(x: Array, intervals: _Intervals, colour: str, label: str) -> list[Trace]:
    hoverinfo = "x+y+name" if label else "x+y"
    curve = style.make_line(x, intervals.estimate, colour, label, hoverinfo=hoverinfo)
    if not np.isfinite(intervals.lower).any():
        return [curve]
    return [style.make_band(x, intervals.lower, intervals.upper, colour, "", opacity=0.15), curve]


def _make_level_markers(x: Array, intervals: _Intervals, colour: str, label: str) -> Trace:
    error_bars = {
        "array": intervals.upper - intervals.estimate,
        "arrayminus": intervals.estimate - intervals.lower,  # a clipped interval is asymmetric
        "color": colour,
        "visible": bool(np.isfinite(intervals.lower).any()),
    }
    return style.make_markers(
        x, intervals.estimate, colour, label, error_y=error_bars, hoverinfo="y"
    )


def _make_prediction_axis(margins: PredictiveMargins, estimates: list[float]) -> Axis:
    """Return a y axis that is centred on `estimates` and spans at least one SD of the target.

    With a plain automatic range, a negligible effect would look as steep as a strong one.
    """
    design = margins.design
    target_sd = design.target.decode(design.y[margins.rows]).std()
    lowest = min(estimates, default=0)
    highest = max(estimates, default=0)
    min_range = (lowest + highest + target_sd * np.array([-1, 1])) / 2
    title = f"predicted {escape_plotly(design.target.name, 30)}"
    return style.make_axis(title, autorangeoptions={"include": min_range.tolist()})
