"""Residual diagnostic plots. Every point carries its row number, so that it can be selected."""

from dataclasses import dataclass

import numpy as np
import plotly.graph_objects as go
from scipy import special

from lrdash.analysis.inference.residual_tests import QuantileBins
from lrdash.analysis.inspection.diagnostics import Diagnosis, Influence
from lrdash.data.design.matrix import Design
from lrdash.report import style
from lrdash.report.charts import dependence
from lrdash.report.style import AMBER, BLUE, GREY, RED, Trace, escape_plotly
from lrdash.utils.arrays import Array, Indices

TREND_SAMPLE_SIZE = 50_000  # a trend line uses a strided sample of at least this many rows
TREND_ROWS_PER_BIN = 15
MAX_TREND_BINS = 15


@dataclass(frozen=True, eq=False)
class _ResidualPlotter:
    """Makes diagnostic plots that all show the same sample of rows.

    plotted: the indices of that sample in the arrays of `diagnosis`.
    """

    design: Design
    diagnosis: Diagnosis
    plotted: Indices

    @property
    def _fitted_title(self) -> str:
        return f"fitted {escape_plotly(self.design.target.label, 40)}"

    @property
    def _residual_title(self) -> str:
        return "residual" if self.design.weights is None else "weighted residual"

    def plot_residuals_against_fitted(self) -> go.Figure:
        fitted = self.diagnosis.fitted
        residuals = self.diagnosis.weighted_residuals
        zero_line = style.make_line([fitted.min(), fitted.max()], [0, 0], GREY, width=1)
        return self._make_figure(
            self._make_row_markers(fitted, residuals),
            [zero_line, _make_trend_line(fitted, residuals)],
            "Residuals against fitted",
            self._fitted_title,
            self._residual_title,
        )

    def plot_normal_qq(self) -> go.Figure:
        """Plot the residuals against normal quantiles, with a line through the quartiles."""
        residuals = self.diagnosis.weighted_residuals
        row_count = len(residuals)
        quantiles = np.empty(row_count)
        quantiles[np.argsort(residuals)] = special.ndtri((np.arange(row_count) + 0.5) / row_count)
        q1, q3 = np.quantile(residuals, [0.25, 0.75])
        normal_iqr = 2 * special.ndtri(0.75)
        line_x = np.array([quantiles.min(), quantiles.max()])
        line_y = (q1 + q3) / 2 + line_x * (q3 - q1) / normal_iqr
        return self._make_figure(
            self._make_row_markers(quantiles, residuals),
            [style.make_line(line_x, line_y, AMBER, "normal noise", width=2)],
            "Normal Q-Q",
            "normal quantile",
            self._residual_title,
        )

    def plot_scale_location(self, influence: Influence) -> go.Figure:
        fitted = self.diagnosis.fitted
        root_residuals = np.sqrt(np.abs(influence.standardised_residual))
        return self._make_figure(
            self._make_row_markers(fitted, root_residuals),
            [_make_trend_line(fitted, root_residuals)],
            "Scale-location",
            self._fitted_title,
            "√|standardised residual|",
        )

    def plot_leverage(self, influence: Influence) -> go.Figure:
        row_markers = self._make_row_markers(
            influence.leverage,
            influence.standardised_residual,
            tooltip="leverage %{x}<br>Cook's distance %{text:.4~g}",
        )
        row_markers["text"] = influence.cooks_distance[self.plotted]
        return self._make_figure(
            row_markers,
            _make_cooks_distance_contours(influence),
            "Leverage and Cook's distance",
            "leverage",
            "standardised residual",
        )

    def _make_row_markers(self, x: Array, y: Array, **options: str) -> Trace:
        rows = self.diagnosis.rows[self.plotted]
        return style.make_row_markers(
            self.design, rows, x[self.plotted], y[self.plotted], BLUE, **options
        )

    def _make_flag_markers(self, row_markers: Trace) -> Trace:
        """Return labelled circles around the rows that a finding refers to."""
        row_labels = row_markers["customdata"]
        flagged_labels = [
            label for finding in self.diagnosis.findings for label in finding.row_labels
        ]
        is_flagged = np.isin(row_labels, flagged_labels)
        return style.make_markers(
            row_markers["x"][is_flagged],
            row_markers["y"][is_flagged],
            RED,
            size=13,
            symbol="circle-open",
            mode="markers+text",
            text=list(map(escape_plotly, row_labels[is_flagged])),
            textposition="middle left",
        )

    def _make_figure(
        self, row_markers: Trace, guides: list[Trace], title: str, x_title: str, y_title: str
    ) -> go.Figure:
        traces = [row_markers, *guides, self._make_flag_markers(row_markers)]
        subtitle = style.describe_sampling(
            len(self.plotted), len(self.design.train_rows), len(self.diagnosis.fitted)
        )
        return style.make_figure(
            traces, title, x_title, y_title, subtitle, height=dependence.RESIDUAL_CHART_HEIGHT
        )


def plot_residual_diagnostics(design: Design, diagnosis: Diagnosis) -> list[go.Figure]:
    """Return the diagnostic plots that apply, in display order.

    Every model gets residuals against fitted values and a normal Q-Q plot. Grouped or time-ordered
    rows add a plot before those, and influence measures add scale-location and leverage plots.
    """
    influence = diagnosis.influence
    series = [diagnosis.fitted, diagnosis.weighted_residuals]
    if influence:
        series += [influence.leverage, influence.cooks_distance]
    plotter = _ResidualPlotter(design, diagnosis, style.select_points(*series))

    figures = [plotter.plot_residuals_against_fitted(), plotter.plot_normal_qq()]
    if influence:
        figures += [plotter.plot_scale_location(influence), plotter.plot_leverage(influence)]
    structure_figure = dependence.plot_residuals_by_structure(design, diagnosis)
    if structure_figure is not None:
        figures.insert(0, structure_figure)
    return figures


def _make_trend_line(x: Array, y: Array) -> Trace:
    """Return a line through the means of `x` and `y` in equal-count bins of `x`."""
    stride = max(len(x) // TREND_SAMPLE_SIZE, 1)
    x, y = x[::stride], y[::stride]
    bin_count = np.clip(len(x) // TREND_ROWS_PER_BIN, 2, MAX_TREND_BINS)
    bins = QuantileBins.from_values(x, bin_count)
    return style.make_line(bins.centres, bins.compute_means(y), AMBER, "running mean", width=2)


def _make_cooks_distance_contours(influence: Influence) -> list[Trace]:
    """Return the contours at Cook's distance 0.5 and 1, where they pass near the plotted points.

    At leverage h and with p parameters, distance D has the standardised residual ±√(D·p·(1 − h)/h).
    """
    parameter_count = influence.leverage.sum()
    max_height = 1.15 * np.abs(influence.standardised_residual).max()
    leverages = np.linspace(1e-6, min(influence.leverage.max() * 1.05, 0.999), 200)
    traces = []
    for distance, dash in ((0.5, "dot"), (1, "dash")):
        residuals = np.sqrt(distance * parameter_count * (1 - leverages) / leverages)
        residuals[residuals > max_height] = np.nan
        if np.isfinite(residuals).any():
            x = style.join_polylines([leverages, leverages])
            y = style.join_polylines([residuals, -residuals])
            label = f"Cook's distance {distance}"
            traces.append(style.make_line(x, y, RED, label, width=1.2, dash=dash))
    return traces
