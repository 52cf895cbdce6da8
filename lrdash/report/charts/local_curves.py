"""Locally weighted linear regression (LWLR) curves at several bandwidths."""

from dataclasses import dataclass

import numpy as np
import plotly.graph_objects as go

from lrdash.analysis.folds.partition import Folds
from lrdash.report import style
from lrdash.report.charts import scatter
from lrdash.report.style import AMBER, BLUE, GREEN, PALETTE, PINK, RED, Trace
from lrdash.utils.arrays import Array
from lrdash.utils.formatting import format_list, format_number

COMPARISON_COLOURS = (AMBER, GREEN, PINK, RED, PALETTE[6], PALETTE[8])


@dataclass(frozen=True, eq=False)
class Curve:
    """An LWLR curve along one predictor.

    k: the bandwidth.
    x, y: (points,) coordinates on the model's scale. `y` is NaN where `k` is too small for a fit.
    is_selected: whether `k` is the model's bandwidth, rather than one shown for comparison.
    """

    k: float
    x: Array
    y: Array
    is_selected: bool

    @property
    def label(self) -> str:
        return f"k = {format_number(self.k, 3)}"


def plot_overlaid(
    folds: Folds, name: str, scatter_trace: scatter.ScatterTrace, curves: list[Curve]
) -> go.Figure:
    """Plot all `curves` over one scatter plot of the rows along predictor `name`."""
    # The selected curve is last, so that it is on top. `legendrank` preserves the legend's order.
    lines = _make_curve_lines(curves)
    z_order = sorted(range(len(curves)), key=lambda index: curves[index].is_selected)
    traces = [scatter_trace.markers]
    traces += [lines[index] | {"legendrank": index} for index in z_order]
    title = "Curves for each k" if len(folds.design.encoders) == 1 else "A slice through the fit"
    return scatter.plot_along_predictor(folds, name, traces, title, scatter_trace.subtitle)


def plot_side_by_side(
    folds: Folds, name: str, scatter_trace: scatter.ScatterTrace, curves: list[Curve]
) -> list[go.Figure]:
    """Return one figure per curve along predictor `name`, all with the same y range."""
    markers, subtitle = scatter_trace
    all_y = np.concatenate([markers["y"], *(curve.y for curve in curves)])
    low, high = np.nanmin(all_y), np.nanmax(all_y)
    padding = 0.05 * (high - low)
    figures = []
    for curve, line in zip(curves, _make_curve_lines(curves), strict=True):
        figure = scatter.plot_along_predictor(
            folds, name, [markers, line], curve.label, subtitle, showlegend=False
        )
        figures.append(figure.update_yaxes(range=[low - padding, high + padding]))
    return figures


def _make_curve_lines(curves: list[Curve]) -> list[Trace]:
    comparison_colours = iter(COMPARISON_COLOURS)
    lines = []
    for curve in curves:
        colour = BLUE if curve.is_selected else next(comparison_colours)
        width = 3 if curve.is_selected else 1.8
        lines.append(style.make_line(curve.x, curve.y, colour, curve.label, width))
    return lines


def describe_unsupported_ranges(folds: Folds, name: str, curves: list[Curve]) -> list[str]:
    """Return a note for each curve that is undefined over some range of predictor `name`."""
    encoder = folds.design.encoders[name]
    column = folds.design.columns[name]
    notes = []
    for curve in curves:
        # Each run of NaN has two transitions: at its start, and one past its end.
        transitions = np.flatnonzero(np.diff(np.isnan(curve.y), prepend=False, append=False))
        ranges = []
        for start, stop in transitions.reshape(-1, 2):
            low, high = map(column.format_value, encoder.decode(curve.x[[start, stop - 1]]))
            ranges.append(low if low == high else f"{low} to {high}")
        if ranges:
            notes.append(
                f"{curve.label} is too small where {name} is {format_list(ranges, 3)}: "
                "too few rows lie near, so no curve is drawn there."
            )
    return notes
