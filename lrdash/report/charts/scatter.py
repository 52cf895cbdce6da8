"""Scatter plots of the training rows together with a fitted model."""

from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go

from lrdash.analysis.fitted_model import FittedModel, LinearModel
from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.inspection import slices
from lrdash.analysis.prediction.predictor import compute_half_width
from lrdash.data.design.matrix import Design
from lrdash.report import style
from lrdash.report.style import AMBER, BLUE, GREEN, GREY, Trace, escape_plotly
from lrdash.utils.arrays import Array, Indices
from lrdash.utils.formatting import format_number

DENSITY_BIN_COUNT = 140  # along each axis
ISOLATED_POINT_COUNT = 60
BAND_LEVEL = 0.95


class ScatterTrace(NamedTuple):
    """Markers for a sample of the training rows, and the subtitle that describes the sample."""

    markers: Trace
    subtitle: str


def select_scatter_rows(design: Design, name: str, max_points: int | None = None) -> Indices:
    """Return the training rows to plot, including the extremes of `name` and of the target."""
    rows = design.train_rows
    x = design.values[name][rows]
    return rows[style.select_points(x, design.y[rows], max_points=max_points)]


def make_adjusted_markers(folds: Folds, name: str, rows: Indices) -> Trace:
    """Return markers for `rows` along predictor `name`, adjusted for any other predictors."""
    y = slices.compute_partial_residuals(folds, name, rows)
    return style.make_row_markers(folds.design, rows, folds.design.values[name][rows], y)


def make_scatter_trace(folds: Folds, name: str, max_points: int | None = None) -> ScatterTrace:
    """Return `make_adjusted_markers` for a sample of the training rows."""
    rows = select_scatter_rows(folds.design, name, max_points)
    subtitle = style.describe_sampling(len(rows), len(folds.design.train_rows))
    return ScatterTrace(make_adjusted_markers(folds, name, rows), subtitle)


def format_adjusted_target(design: Design) -> str:
    """Return the y-axis title of a plot along one predictor, with any others held constant."""
    title = escape_plotly(design.target.label)
    if len(design.encoders) > 1:
        title += ", other predictors typical"
    return title


def plot_along_predictor(
    folds: Folds, name: str, traces: list[Trace], title: str, subtitle: str, **layout: Any
) -> go.Figure:
    """Return a figure of the target against predictor `name`.

    traces: traces whose coordinates are on the model's scale.
    """
    encoder = folds.design.encoders[name]
    x_axis = style.make_axis(escape_plotly(encoder.label))
    if encoder.kind == "date":
        traces, x_axis = style.convert_x_to_dates(traces, x_axis)
    y_title = format_adjusted_target(folds.design)
    return style.make_figure(traces, title, x_axis, y_title, subtitle, **layout)


def plot_line_with_bands(model: LinearModel, name: str) -> go.Figure:
    """Plot a least-squares fit along predictor `name`, with confidence and prediction bands."""
    design = model.design
    inference = model.inference
    assert inference
    x = slices.make_predictor_grid(design, name, 150)
    term_values = design.encode_along(name, x)
    fitted = model.fitted_path.predict(term_values, 0)
    markers, subtitle = make_scatter_trace(model.folds, name)

    traces = []
    if inference.residual_df:
        confidence_half_width = inference.compute_mean_half_width(term_values, BAND_LEVEL)
        bands = [(confidence_half_width, f"{BAND_LEVEL:.0%} confidence band", 0.3)]
        if not design.has_binary_target:
            prediction_half_width = compute_half_width(
                model.noise_model, term_values, fitted, design.average_weight, BAND_LEVEL
            )
            bands.insert(0, (prediction_half_width, f"{BAND_LEVEL:.0%} prediction band", 0.1))
        for half_width, label, opacity in bands:
            traces.append(
                style.make_band(x, fitted - half_width, fitted + half_width, BLUE, label, opacity)
            )
    traces += [markers, style.make_line(x, fitted, BLUE, "fitted line")]
    return plot_along_predictor(model.folds, name, traces, "The least-squares fit", subtitle)


def plot_added_variable(model: FittedModel, term_name: str) -> go.Figure:
    """Plot the residuals of the target against those of one term, each regressed on the others.

    The slope of this added-variable plot is the term's least-squares coefficient.
    """
    design = model.design
    assert model.inference
    x, y, slope = model.inference.compute_added_variable(term_name)
    traces, subtitle = _make_scatter_or_density(design, design.train_rows, x, y)
    x_range = np.array([x.min(), x.max()])
    colour = style.assign_term_colours(design)[design.term_names.index(term_name)]
    label = f"slope {format_number(slope)}: the coefficient"
    traces.append(style.make_line(x_range, slope * x_range, colour, label))
    return style.make_figure(
        traces,
        f"What {style.make_term_label(design, term_name, 30)} adds (added-variable plot)",
        f"{style.make_term_label(design, term_name, 40)}, given the others",
        f"{escape_plotly(design.target.label, 25)}, given the others",
        subtitle,
    )


def plot_predicted_against_actual(model: FittedModel) -> go.Figure:
    """Plot the fitted values of the training rows against their targets, with the identity line."""
    design = model.design
    rows, fitted = model.compute_fitted_values()
    actual = design.y[rows]
    traces, subtitle = _make_scatter_or_density(design, rows, actual, fitted)
    limits = np.array([actual.min(), actual.max()])
    traces.append(
        style.make_line(limits, limits, BLUE, "perfect prediction", width=1.5, dash="dash")
    )
    target = escape_plotly(design.target.label, 35)
    return style.make_figure(
        traces, "Predicted against actual", f"actual {target}", f"predicted {target}", subtitle
    )


def plot_sampling_variation(
    model: FittedModel, variation: slices.SamplingVariation, name: str
) -> go.Figure:
    """Plot the true curve of synthetic data, the model's curve, and refits to new samples.

    name: the generator's first predictor, along which the curves of `variation` run.
    """
    design = model.design
    traces = []
    has_one_predictor = len(design.columns.by_name) == 2  # the other column is the target, "y"
    if has_one_predictor:
        x = design.columns[name].values[design.train_rows]
        y = design.columns["y"].values[design.train_rows]
        plotted = style.select_points(x, y)
        rows = design.train_rows[plotted]
        traces.append(style.make_row_markers(design, rows, x[plotted], y[plotted]))
        subtitle = style.describe_sampling(len(plotted), len(x))
    else:
        subtitle = "The other predictors are at 0.5"
    if len(variation.refit_curves):
        refit_lines = style.make_line(
            style.join_polylines([variation.x] * len(variation.refit_curves)),
            style.join_polylines(variation.refit_curves),
            style.with_opacity(AMBER, 0.5),
            "fits to fresh samples",
            width=1,
        )
        traces.append(refit_lines)
    traces += [
        style.make_line(variation.x, variation.truth, GREEN, "the truth", width=3, dash="dash"),
        style.make_line(variation.x, variation.predicted, BLUE, "this fit"),
    ]
    return style.make_figure(traces, "The truth beside the fit", name, "y", subtitle)


def _make_scatter_or_density(
    design: Design, rows: Indices, x: Array, y: Array
) -> tuple[list[Trace], str]:
    """Return the traces and subtitle for `rows` at the coordinates `x` and `y`.

    Too many rows for markers become a 2-D histogram, with markers only in its sparsest bins.
    """
    if len(rows) <= style.MAX_POINTS:
        subtitle = style.describe_sampling(len(rows), len(design.train_rows), len(rows))
        return [style.make_row_markers(design, rows, x, y)], subtitle
    x_bins, x_bin_width = _assign_bins(x)
    y_bins, y_bin_width = _assign_bins(y)
    cell_indices = y_bins * DENSITY_BIN_COUNT + x_bins
    cell_counts = np.bincount(cell_indices, minlength=DENSITY_BIN_COUNT**2)
    log_counts = np.log1p(cell_counts).reshape(DENSITY_BIN_COUNT, DENSITY_BIN_COUNT)
    heatmap = {
        "type": "heatmap",
        "z": log_counts.astype(np.float32),
        "x0": x.min(),
        "dx": x_bin_width,
        "y0": y.min(),
        "dy": y_bin_width,
        "zsmooth": "fast",
        "showscale": False,
        "hoverinfo": "skip",
        "colorscale": [[0, style.with_opacity(GREY, 0)], [1, style.with_opacity(GREY, 0.95)]],
    }
    order = np.argpartition(cell_counts[cell_indices], ISOLATED_POINT_COUNT)
    isolated = order[:ISOLATED_POINT_COUNT]
    markers = style.make_row_markers(design, rows[isolated], x[isolated], y[isolated])
    subtitle = (
        f"The density of {len(rows):,} rows, "
        f"with the {ISOLATED_POINT_COUNT} most isolated as points"
    )
    return [heatmap, markers], subtitle


def _assign_bins(values: Array) -> tuple[Indices, float]:
    """Return each value's bin index, and the bin width. Bin 0 is centred on the minimum."""
    bin_width = np.ptp(values) / (DENSITY_BIN_COUNT - 1) or 1
    return np.rint((values - values.min()) / bin_width).astype(np.intp), bin_width
