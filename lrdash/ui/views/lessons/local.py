"""The lesson on locally weighted regression."""

import plotly.graph_objects as go
import streamlit as st

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.models.local import LocalPath
from lrdash.report.lessons import kernel
from lrdash.ui.components.display import escape_markdown, render_chart, render_chart_grid
from lrdash.ui.state.method_page import MethodPage
from lrdash.ui.views.lessons.common import render_explanation


def render_lwlr_lesson(page: MethodPage, axis_name: str | None) -> None:
    """Render an animation of the local fit at a moving query point.

    axis_name: the predictor on the x axis of the Fit tab, or None if no predictor is numeric.
    """
    model = page.get_model()
    if axis_name:
        _render_charts(page, model, axis_name)
    else:
        st.info("This picture needs a number predictor. Add one in the sidebar.")
    render_explanation(
        r"\min_{b,\,w}\ \sum_i K_i\,(y_i - b - z_i^\top w)^2,\quad K_i = e^{-\lVert z_i - "
        r"z\rVert^2/2k^2}",
        r"\hat y(z) = z^\top (Z^\top K Z)^{-1} Z^\top K y",
        "To predict at one point, LWLR fits a line in which nearby rows count most, reads off one "
        "value, and throws the line away. The band shows noise only, not the bias of smoothing. "
        "**Use it** when the relation bends in a way that you cannot name. **It fails** with many "
        "predictors, where no row is near, and when k is so small that the curve chases noise: "
        "training error keeps falling while the error on left-out rows climbs.",
    )


def _render_charts(page: MethodPage, model: FittedModel, axis_name: str) -> None:
    if len(model.design.encoders) > 1:
        caption = (
            f"The query moves along {axis_name}, with the other predictors typical. A row's "
            "weight falls with its distance over all of them."
        )
        st.caption(escape_markdown(caption))
    animation, *statistics_figures = page.cache.call_cached(_build_figures, model, axis_name)
    render_chart(animation)
    render_chart_grid(statistics_figures)


def _build_figures(model: FittedModel, axis_name: str) -> list[go.Figure]:
    path = model.fitted_path
    assert isinstance(path, LocalPath)
    return [
        kernel.plot_moving_query(model.folds, path, model.index, axis_name),
        *kernel.plot_smoother_statistics(path, model.index),
    ]
