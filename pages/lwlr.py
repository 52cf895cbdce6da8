"""The locally weighted regression page."""

from functools import partial

import plotly.graph_objects as go
import streamlit as st

from lrdash import LWLR
from lrdash.methods.lwlr import TEXTBOOK_BANDWIDTHS
from lrdash.report.charts import local_curves, paths, scatter
from lrdash.ui import shell
from lrdash.ui.components import controls, widgets
from lrdash.ui.components.controls import format_compact
from lrdash.ui.components.display import render_table
from lrdash.ui.views.lessons.local import render_lwlr_lesson
from lrdash.ui.views.model import bandwidths, tabs

page = shell.open_method_page(LWLR)
preview = bandwidths.render_preview(page)
with st.sidebar:
    axis_name = bandwidths.render_axis_selector(page)
    axis_unit = bandwidths.get_bandwidth_unit(page.get_path(), axis_name) or 1
    if axis_unit == 1:
        model = controls.render_tuning_controls(page)
    else:
        model = controls.render_tuning_controls(
            page,
            format_value=lambda k: f"{format_compact(k)} ({format_compact(k * axis_unit)})",
            label="Bandwidth k (and in x's units)",
            help="How far away a row still counts. In brackets: the same in the x axis's units.",
        )
    overlays = bandwidths.render_overlay_selector(page)
    side_by_side = widgets.render_toggle(page.view["apart"], "Side by side")
    controls.render_scaling_control(page)
    large_k, medium_k, small_k = TEXTBOOK_BANDWIDTHS
    controls.render_textbook_button(
        page,
        "unscaled, at k = 1, 0.01 and 0.003.",
        toggles=["apart"],
        scaling="none",
        k=medium_k,
        also=[large_k, small_k],
    )
    controls.render_advanced_settings(page)
preview.empty()


def build_figures() -> list[go.Figure]:
    if axis_name:
        curves = bandwidths.compute_curves(page, model, axis_name, overlays)
        figures = bandwidths.plot_curves(page, axis_name, curves, side_by_side)
    else:
        figures = [page.cache.call_cached(scatter.plot_predicted_against_actual, model)]
    return [*figures, paths.plot_validation_curve(model)]


def render_error_table() -> None:
    render_table(bandwidths.build_error_table(page, [model.tuning_value, *overlays], axis_name))


def list_support_warnings() -> list[str]:
    """Return warnings about the ranges of x in which a bandwidth has too few rows to fit."""
    if not axis_name:
        return []
    curves = bandwidths.compute_curves(page, model, axis_name, overlays)
    return local_curves.describe_unsupported_ranges(model.folds, axis_name, curves)


tabs.render_model_tabs(
    page,
    build_figures,
    render_lesson=partial(render_lwlr_lesson, axis_name=axis_name),
    render_footer=render_error_table,
    list_warnings=list_support_warnings,
)
