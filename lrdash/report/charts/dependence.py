"""Charts for grouped or time-ordered rows: their residuals, and their validation folds."""

from enum import IntEnum
from itertools import islice
from typing import Any

import numpy as np
import plotly.graph_objects as go

from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.inspection.diagnostics import Diagnosis
from lrdash.data.design.matrix import Design
from lrdash.data.structure import Groups, Time
from lrdash.report import style
from lrdash.report.dependence_descriptions import get_group_noun
from lrdash.report.style import AMBER, BLUE, GREY, escape_plotly
from lrdash.utils.arrays import Indices, compute_group_means, select_evenly_spaced

MAX_GROUPS = 40
MAX_FOLD_CHART_ROWS = 240
RESIDUAL_CHART_HEIGHT = 340


class _RowRole(IntEnum):
    """How one cross-validation split uses a row."""

    UNUSED = 0
    TRAINING = 1
    VALIDATION = 2


def plot_residuals_by_structure(design: Design, diagnosis: Diagnosis) -> go.Figure | None:
    """Plot the residuals by group or by time, or return None if the rows are independent."""
    if isinstance(design.structure, Groups):
        return _plot_residuals_by_group(design, diagnosis, design.structure.column)
    if isinstance(design.structure, Time):
        return _plot_residuals_by_time(design, diagnosis, design.structure.column)
    return None


def _plot_residuals_by_time(design: Design, diagnosis: Diagnosis, column_name: str) -> go.Figure:
    assert design.clusters is not None
    time_column = design.columns[column_name]
    x_title = escape_plotly(column_name)
    times: Any
    if time_column.kind == "category":
        times = design.clusters[diagnosis.rows] + 1.0  # periods are numbered from 1
        x_title += ", in order"
    else:
        times = time_column.values[diagnosis.rows]

    plotted = style.select_points(times, diagnosis.weighted_residuals)
    plotted = plotted[np.argsort(times[plotted], kind="stable")]
    x = style.format_dates(times[plotted]) if time_column.kind == "date" else times[plotted]
    residuals = diagnosis.weighted_residuals[plotted]
    traces = [
        style.make_row_markers(design, diagnosis.rows[plotted], x, residuals, BLUE),
        style.make_line(x, residuals, style.with_opacity(BLUE, 0.35), width=1),
        style.make_line([x[0], x[-1]], [0, 0], GREY, width=1),
    ]
    x_axis = style.make_axis(x_title, hoverformat="")
    subtitle = style.describe_sampling(len(plotted), len(design.train_rows), len(diagnosis.rows))
    return style.make_figure(
        traces, "Residuals by time", x_axis, "residual", subtitle, height=RESIDUAL_CHART_HEIGHT
    )


def _plot_residuals_by_group(design: Design, diagnosis: Diagnosis, column_name: str) -> go.Figure:
    """Plot up to `MAX_GROUPS` groups, evenly spaced in the order of their mean residuals."""
    assert design.clusters is not None
    _, first_indices, group_codes = np.unique(
        design.clusters[diagnosis.rows], return_index=True, return_inverse=True
    )
    group_means = compute_group_means(group_codes, diagnosis.weighted_residuals)
    group_count = len(group_means)
    plotted_groups = np.argsort(group_means)[select_evenly_spaced(group_count, MAX_GROUPS)]
    tick_positions = np.arange(len(plotted_groups))
    group_positions = np.full(group_count, -1)  # -1 for a group that is not plotted
    group_positions[plotted_groups] = tick_positions

    candidates = np.flatnonzero(group_positions[group_codes] >= 0)
    plotted = candidates[style.select_points(diagnosis.weighted_residuals[candidates])]
    row_markers = style.make_row_markers(
        design,
        diagnosis.rows[plotted],
        group_positions[group_codes[plotted]] + style.make_jitter(len(plotted)),
        diagnosis.weighted_residuals[plotted],
        BLUE,
        tooltip="%{y}",
    )
    zero_line = style.make_line([-0.5, len(plotted_groups) - 0.5], [0, 0], GREY, width=1)
    mean_markers = style.make_markers(
        tick_positions,
        group_means[plotted_groups],
        AMBER,
        "the group's mean",
        size=8,
        symbol="diamond",
        hoverinfo="y",
    )

    group_column = design.columns[column_name].to_category()
    level_codes = group_column.values[diagnosis.rows[first_indices[plotted_groups]]]
    labels = [escape_plotly(group_column.levels[int(code)], 14) for code in level_codes]
    x_axis = style.make_axis(
        escape_plotly(column_name), tickvals=tick_positions, ticktext=labels, tickfont={"size": 10}
    )
    notes = []
    if len(plotted_groups) < group_count:
        notes.append(f"{len(plotted_groups)} of {group_count:,} groups, lowest to highest")
    if len(plotted) < len(candidates):
        notes.append("a sample of their rows")
    return style.make_figure(
        [row_markers, zero_line, mean_markers],
        f"Residuals by {escape_plotly(get_group_noun(column_name), 30)}",
        x_axis,
        "residual",
        "; ".join(notes),
        height=RESIDUAL_CHART_HEIGHT,
    )


def plot_fold_assignment(structured_folds: Folds, random_folds: Folds) -> go.Figure:
    """Plot one split of each scheme, with the rows sorted by group or by time.

    structured_folds: folds that respect the design's groups or time order.
    random_folds: folds of the same rows that ignore that structure.
    """
    design = structured_folds.design
    structure = design.structure
    assert design.clusters is not None
    assert not isinstance(structure, str)
    sorted_rows = design.train_rows[np.argsort(design.clusters[design.train_rows], kind="stable")]
    rows = sorted_rows[select_evenly_spaced(len(sorted_rows), MAX_FOLD_CHART_ROWS)]
    roles = np.array([_assign_row_roles(folds, rows) for folds in (random_folds, structured_folds)])

    traces = []
    for role, colour, label in (
        (_RowRole.TRAINING, BLUE, "fitted on"),
        (_RowRole.VALIDATION, AMBER, "scored"),
        (_RowRole.UNUSED, style.with_opacity(GREY, 0.4), "not yet seen"),
    ):
        y, x = np.nonzero(roles == role)
        if len(x):
            marker = {"symbol": "line-ns", "size": 26, "line": {"color": colour, "width": 2}}
            traces.append(style.make_markers(x, y, colour, label, hoverinfo="skip", marker=marker))

    scheme_label = "forward" if isinstance(structure, Time) else "by group"
    x_axis = style.make_axis(
        f"rows, in order of {escape_plotly(structure.column, 30)}", showticklabels=False
    )
    y_axis = style.make_axis(
        "", tickvals=[0, 1], ticktext=["random", scheme_label], range=[1.6, -0.6], showgrid=False
    )
    return style.make_figure(traces, "One fold of each kind", x_axis, y_axis, height=240)


def _assign_row_roles(folds: Folds, rows: Indices) -> Indices:
    """Return the `_RowRole` of each of `rows` in the middle split of `folds`."""
    middle_index = len(folds.validation_folds) // 2
    training, validation = next(islice(folds.iter_splits(), middle_index, None))
    roles = np.full(len(rows), _RowRole.UNUSED)
    roles[np.isin(rows, training.rows)] = _RowRole.TRAINING
    roles[np.isin(rows, validation.rows)] = _RowRole.VALIDATION
    return roles
