"""Lesson charts for LWLR: the kernel-weighted line at each query, and the effect of bandwidth."""

from dataclasses import dataclass

import numpy as np
import plotly.graph_objects as go

from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.inspection import slices
from lrdash.analysis.models.local import LocalPath
from lrdash.report import style
from lrdash.report.charts import scatter
from lrdash.report.lessons.animation import Frame, compute_axis_range, make_animation
from lrdash.report.style import AMBER, BLUE, GREY, RED, Trace, escape_plotly
from lrdash.utils.arrays import Array
from lrdash.utils.formatting import format_number

MAX_SCATTER_POINTS = 400
QUERY_COUNT = 40
EDGE_POINT_COUNT = 5  # grid points at each end of the curve that are not used as queries
NORMAL_QUANTILE_95 = 1.96

# The kernel is plotted in a strip below the rows. Both are fractions of the rows' y range.
KERNEL_STRIP_HEIGHT = 0.2
KERNEL_PEAK_HEIGHT = 0.18


@dataclass(frozen=True, eq=False)
class _QueryScene:
    """The data that all frames of `plot_moving_query` share.

    name, term_index: the predictor on the x axis, and the index of its term.
    k: the bandwidth.
    term_bandwidths: (terms,) the bandwidth in each term's units.
    row_markers, row_terms: the plotted rows, and their (rows, terms) values.
    x, y, slopes: (points,) the curve, and the slope of the local line at each of its points.
    kernel_baseline, kernel_height: the position and size of the kernel on the y axis.
    """

    path: LocalPath
    name: str
    term_index: int
    k: float
    term_bandwidths: Array
    row_markers: Trace
    row_terms: Array
    x: Array
    y: Array
    slopes: Array
    kernel_baseline: float
    kernel_height: float

    @property
    def _bandwidth(self) -> float:
        """The bandwidth in the units of the x axis."""
        return float(self.term_bandwidths[self.term_index])

    def make_frame(self, point_index: int) -> Frame:
        """Return the frame whose query is the curve's point at `point_index`."""
        design = self.path.design
        query = float(self.x[point_index])
        prediction = float(self.y[point_index])
        traces = [
            self._make_weighted_markers(point_index),
            self._make_kernel_band(query),
            self._make_local_line(query, prediction, self.slopes[point_index]),
            style.make_markers([query], [prediction], RED, size=13),
        ]
        encoder = design.encoders[self.name]
        column = design.columns[self.name]
        query_text = column.format_value(float(encoder.decode(self.x[point_index])))
        slider_label = format_number(query, 3)
        if encoder.kind == "date":
            has_daily_queries = np.ptp(self.x) > QUERY_COUNT
            slider_label = query_text = column.format_value(
                round(query) if has_daily_queries else query
            )
            traces, _ = style.convert_x_to_dates(traces, {})
        headline = f"k = {format_number(self.k)}, at {escape_plotly(self.name, 30)} = {query_text}"
        if np.isfinite(prediction):
            detail = f"the weighted line gives {format_number(prediction)}"
        else:
            detail = "too few rows lie near to fit a line"
        return Frame(slider_label, headline, detail, traces)

    def _make_weighted_markers(self, point_index: int) -> Trace:
        """Return the rows, coloured and sized by kernel weight relative to the nearest row."""
        query_terms = self.path.design.encode_along(self.name, self.x[[point_index]])
        scaled_offsets = (self.row_terms - query_terms) / self.term_bandwidths
        squared_distances = (scaled_offsets**2).sum(axis=1)
        weights = np.exp(-0.5 * (squared_distances - squared_distances.min()))
        marker = {
            "color": weights.round(2),
            "colorscale": [[0, style.with_opacity(GREY, 0.6)], [1, AMBER]],
            "cmin": 0,
            "cmax": 1,
            "size": (5 + 5 * weights).round(1),
        }
        return self.row_markers | {"marker": marker}

    def _make_kernel_band(self, query: float) -> Trace:
        """Return the Gaussian kernel within four bandwidths of `query`."""
        start = max(query - 4 * self._bandwidth, self.x[0])
        stop = min(query + 4 * self._bandwidth, self.x[-1])
        x = np.linspace(start, stop, 50)
        weights = np.exp(-0.5 * ((x - query) / self._bandwidth) ** 2)
        lower = np.full(len(x), self.kernel_baseline)
        upper = self.kernel_baseline + self.kernel_height * weights
        return style.make_band(x, lower, upper, AMBER, "kernel: each row's weight", opacity=0.4)

    def _make_local_line(self, query: float, prediction: float, slope: float) -> Trace:
        """Return the local line within two bandwidths of `query`, clipped to a visible length."""
        x_span = np.ptp(self.x)
        half_length = np.clip(2 * self._bandwidth, x_span / 15, x_span / 2)
        x = query + np.array([-1, 1]) * half_length
        return style.make_line(x, prediction + slope * (x - query), RED, "local line", width=3)


def plot_moving_query(folds: Folds, path: LocalPath, index: int, name: str) -> go.Figure:
    """Animate a query that moves along predictor `name`, with any others at typical values.

    index: the index of the bandwidth on `path`.
    """
    design = path.design
    k = path.tuning_values[index]
    term_index = next(j for j, term in enumerate(design.terms) if term.columns == (name,))
    rows = scatter.select_scatter_rows(design, name, MAX_SCATTER_POINTS)
    row_markers = scatter.make_adjusted_markers(folds, name, rows)
    curves = slices.compute_local_curves(path, name, np.array([k]))
    y = curves.mask_unreliable(0, design.average_weight)
    y_low, y_high = compute_axis_range(row_markers["y"])
    scene = _QueryScene(
        path=path,
        name=name,
        term_index=term_index,
        k=k,
        term_bandwidths=k * path.bandwidth_units,
        row_markers=row_markers,
        row_terms=design.encode_rows(rows),
        x=curves.x,
        y=y,
        slopes=curves.fits.slope[0] / path.scaling.sd[term_index],
        kernel_baseline=y_low - KERNEL_STRIP_HEIGHT * (y_high - y_low),
        kernel_height=KERNEL_PEAK_HEIGHT * (y_high - y_low),
    )
    last_query_index = len(curves.x) - 1 - EDGE_POINT_COUNT
    query_indices = np.linspace(EDGE_POINT_COUNT, last_query_index, QUERY_COUNT).astype(int)
    frames = [scene.make_frame(point_index) for point_index in query_indices]

    noise_sd = _estimate_noise_sd(path, index)
    half_width = NORMAL_QUANTILE_95 * noise_sd * np.sqrt(curves.fits.variance[0])
    static_traces = [
        style.make_band(curves.x, y - half_width, y + half_width, BLUE, "95% confidence band"),
        style.make_line(curves.x, y, BLUE, "LWLR curve", width=2),
    ]
    x_range = compute_axis_range(curves.x, padding=0.03)
    x_axis = style.make_axis(escape_plotly(design.encoders[name].label), range=x_range)
    if design.encoders[name].kind == "date":
        date_range = {"range": style.format_dates(np.array(x_range))}
        static_traces, x_axis = style.convert_x_to_dates(static_traces, x_axis | date_range)
    y_axis = style.make_axis(
        scatter.format_adjusted_target(design), range=[scene.kernel_baseline, y_high]
    )
    return make_animation(
        static_traces, frames, x_axis, y_axis, start_index=len(frames) // 3, frame_duration_ms=250
    )


def _estimate_noise_sd(path: LocalPath, index: int) -> float:
    """Return the noise SD at unit weight: the training RMSE corrected for degrees of freedom."""
    statistics = path.smoother_statistics
    row_count = len(path.design.train_rows)
    residual_df_fraction = max(1 - statistics.df[index] / row_count, 1e-3)
    mean_weight = path.subset.total_weight / row_count
    return statistics.training_rmse[index] * np.sqrt(mean_weight / residual_df_fraction)


def plot_smoother_statistics(path: LocalPath, index: int) -> list[go.Figure]:
    """Return two figures against the bandwidth: the RMSE, and the effective degrees of freedom.

    index: the index of the bandwidth to mark.
    """
    design = path.design
    bandwidths = path.tuning_values
    statistics = path.smoother_statistics
    x_axis = style.make_log_axis("bandwidth k", bandwidths)
    subtitle = ""
    if statistics.row_count < len(design.train_rows):
        subtitle = f"From a sample of {statistics.row_count:,} rows"

    rmse_traces = [
        style.make_line(
            bandwidths, statistics.training_rmse, GREY, "training", width=2, dash="dash"
        ),
        style.make_line(bandwidths, statistics.leave_one_out_rmse, BLUE, "leaving one out"),
    ]
    rmse_axis = style.make_axis(f"RMSE of {escape_plotly(design.target.label, 25)}")
    # A very large leave-one-out error at a small bandwidth would flatten the other points.
    rmse_limit = 1.5 * statistics.training_rmse.max()
    if (statistics.leave_one_out_rmse > rmse_limit).any():
        rmse_axis["range"] = [0.9 * statistics.training_rmse.min(), rmse_limit]

    df_traces = [style.make_line(bandwidths, statistics.df, AMBER, "effective degrees of freedom")]
    df_axis = style.make_log_axis("degrees of freedom", statistics.df)

    shapes = [style.make_vertical_line(bandwidths[index])]
    return [
        style.make_figure(traces, title, x_axis, y_axis, subtitle, shapes=shapes, height=310)
        for traces, title, y_axis in (
            (rmse_traces, "Training error is optimistic for a small k", rmse_axis),
            (df_traces, "A small k acts like many coefficients", df_axis),
        )
    ]
