"""The bandwidth controls, fitted curves and error table of the LWLR page."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.inspection import slices
from lrdash.analysis.models.local import LocalPath
from lrdash.analysis.spec import ModelSpec
from lrdash.analysis.validation.validated_path import ValidatedPath
from lrdash.methods.ols import OLS
from lrdash.report.charts import local_curves, scatter
from lrdash.report.summaries import describe_result
from lrdash.ui.components import widgets
from lrdash.ui.components.controls import format_compact
from lrdash.ui.components.display import escape_markdown, render_chart
from lrdash.ui.state.method_page import MethodPage
from lrdash.utils import limits
from lrdash.utils.formatting import format_number

MAX_OVERLAYS = 5
MIN_PREVIEW_ROWS = 20_000
MAX_POINTS_PER_PANEL = 400  # when the curves are side by side
_OVERLAY_LABEL = "Also draw k ="


def _get_local_path(validated_path: ValidatedPath) -> LocalPath:
    assert isinstance(validated_path.fitted_path, LocalPath)
    return validated_path.fitted_path


def render_axis_selector(page: MethodPage) -> str | None:
    """Return the predictor for the x axis, and render a selector if there is a choice.

    The result is None if every predictor is categorical.
    """
    folds = page.get_path().folds
    axis_names = slices.list_slice_axes(folds.design)
    if len(axis_names) < 2:
        return axis_names[0] if axis_names else None
    strongest_name = page.cache.call_cached(slices.find_top_correlated_axis, folds)
    return widgets.render_select(
        page.view["along"],
        "Slice along",
        axis_names,
        default=strongest_name or axis_names[0],
        help="The other predictors stay at typical values.",
    )


def get_bandwidth_unit(validated_path: ValidatedPath, axis_name: str | None) -> float | None:
    """Return the bandwidth k = 1 in the units of predictor `axis_name`, or None if it has none."""
    for index, term in enumerate(validated_path.folds.design.terms):
        if term.columns[0] == axis_name:
            return float(_get_local_path(validated_path).bandwidth_units[index])
    return None


def render_overlay_selector(page: MethodPage) -> list[float]:
    """Render a multiselect of more bandwidths to plot, and return those that are selected."""
    validated_path = page.get_path()
    setting = page["also"]
    overlays = _list_default_overlays(validated_path) if setting.value is None else setting.value
    # The options are strings, since Streamlit returns an option that the user types as a string.
    selected_by_label = {format_compact(k): k for k in overlays[:MAX_OVERLAYS]}
    path_bandwidths = validated_path.fitted_path.tuning_values.tolist()
    bandwidths = sorted([*path_bandwidths, *selected_by_label.values()], reverse=True)
    bandwidth_by_label = {format_compact(k): k for k in bandwidths} | selected_by_label

    def parse_labels(labels: list[str]) -> list[float | None]:
        with widgets.label_input_errors(_OVERLAY_LABEL):
            return [bandwidth_by_label.get(text) or widgets.parse_number(text) for text in labels]

    def set_overlays(new_overlays: list[float | None]) -> None:
        with widgets.label_input_errors(_OVERLAY_LABEL, "k"):
            setting.set(new_overlays)

    widget = widgets.bind_widget(
        setting._replace(set=set_overlays),
        list(selected_by_label.values()),
        signature=list(bandwidth_by_label),
        serialize=lambda _: list(selected_by_label),
        deserialize=parse_labels,
    )
    st.multiselect(
        _OVERLAY_LABEL,
        list(bandwidth_by_label),
        list(selected_by_label),
        key=widget.key,
        max_selections=MAX_OVERLAYS,
        accept_new_options=True,
        select_all=False,
        help="Choose from the list or type any value.",
    )
    return list(selected_by_label.values())


def _list_default_overlays(validated_path: ValidatedPath) -> list[float]:
    """Return one bandwidth that underfits and one that overfits, where the path has them."""
    bandwidths = validated_path.fitted_path.tuning_values.tolist()  # in decreasing order
    best_index = validated_path.curve.select_index("min")
    overfit_offset = 4 if len(validated_path.folds.design.terms) == 1 else 3
    underfit_index = max(best_index - 7, 0)
    overfit_index = min(best_index + overfit_offset, len(bandwidths) - 1)
    return [bandwidths[index] for index in (underfit_index, overfit_index) if index != best_index]


def _get_path_containing(page: MethodPage, bandwidth: float) -> ValidatedPath:
    """Return the page's path if it includes `bandwidth`, or else a path of only that bandwidth."""
    validated_path = page.get_path()
    if bandwidth in validated_path.fitted_path.tuning_values:
        return validated_path
    return page.cache.get_path(replace(page.spec, grid=(bandwidth,)))


def _compute_path_curves(validated_path: ValidatedPath, axis_name: str) -> slices.LocalCurves:
    """Compute the curves of all bandwidths at once, so that moving the slider hits the cache."""
    path = _get_local_path(validated_path)
    return slices.compute_local_curves(path, axis_name, path.tuning_values)


def render_preview(page: MethodPage) -> DeltaGenerator:
    """Render least squares' result while a large table's k is chosen. The caller clears it."""
    preview = st.empty()
    workspace = page.workspace
    design = workspace.design
    is_slow = len(design.terms) > 1 and len(design.train_rows) > MIN_PREVIEW_ROWS
    is_opening = workspace.tab.last_method_page != page.name
    if is_slow and is_opening and len(design.terms) <= limits.LWLR_TERMS.value:
        model = workspace.cache.get_model(ModelSpec(workspace.design_spec, OLS()))
        with preview.container():
            text = f"Least squares, while LWLR's bandwidth is chosen: {describe_result(model)}"
            st.markdown(escape_markdown(text))
            figure = workspace.cache.call_cached(scatter.plot_predicted_against_actual, model)
            render_chart(figure, key="preview")
    return preview


def compute_curves(
    page: MethodPage, model: FittedModel, axis_name: str, overlays: list[float]
) -> list[local_curves.Curve]:
    """Return the curves along `axis_name` of `model` and of `overlays`, by decreasing bandwidth."""
    curves = []
    for bandwidth in sorted({model.tuning_value, *overlays}, reverse=True):
        validated_path = _get_path_containing(page, bandwidth)
        path_curves = page.cache.call_cached(_compute_path_curves, validated_path, axis_name)
        index = validated_path.find_nearest_index(bandwidth)
        y = path_curves.mask_unreliable(index, model.design.average_weight)
        is_selected = bandwidth == model.tuning_value
        curves.append(local_curves.Curve(bandwidth, path_curves.x, y, is_selected))
    return curves


def plot_curves(
    page: MethodPage, axis_name: str, curves: list[local_curves.Curve], side_by_side: bool
) -> list[go.Figure]:
    """Plot `curves` over the data, in one figure or, if `side_by_side`, in one figure each."""
    folds = page.get_path().folds
    max_points = MAX_POINTS_PER_PANEL if side_by_side else None
    markers = page.cache.call_cached(scatter.make_scatter_trace, folds, axis_name, max_points)
    if side_by_side:
        return local_curves.plot_side_by_side(folds, axis_name, markers, curves)
    return [local_curves.plot_overlaid(folds, axis_name, markers, curves)]


def build_error_table(
    page: MethodPage, bandwidths: list[float], axis_name: str | None
) -> pd.DataFrame:
    """Return the training and cross-validated RMSE of each bandwidth, in decreasing order.

    axis_name: a predictor in whose units each bandwidth is also given.
    """
    rows = []
    for bandwidth in sorted(set(bandwidths), reverse=True):
        validated_path = _get_path_containing(page, bandwidth)
        index = validated_path.find_nearest_index(bandwidth)
        row: dict[str, Any] = {"k": format_number(bandwidth)}
        unit = get_bandwidth_unit(validated_path, axis_name)
        if axis_name and unit:
            axis_label = validated_path.folds.design.encoders[axis_name].label
            row[f"k in units of {axis_label}"] = bandwidth * unit
        row["training RMSE"] = np.sqrt(validated_path.training_mse[index])
        row["cross-validated RMSE"] = np.sqrt(validated_path.curve.mse[index])
        rows.append(row)
    return pd.DataFrame(rows).set_index("k")
