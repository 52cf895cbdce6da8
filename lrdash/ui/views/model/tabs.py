"""The tab bar of a method's page, which dispatches to the open tab."""

from collections.abc import Callable, Sequence

import plotly.graph_objects as go
import streamlit as st

from lrdash.analysis.fitted_model import FittedModel, LinearModel
from lrdash.ui.components import widgets
from lrdash.ui.state.method_page import MethodPage
from lrdash.ui.views.model import (
    coefficients_tab,
    diagnostics_tab,
    downloads_tab,
    effects_tab,
    fit_tab,
)

TAB_LABELS = {
    "fit": "Fit",
    "effects": "Effects",
    "coefficients": "Coefficients",
    "diagnostics": "Diagnostics",
    "lesson": "How it works",
    "downloads": "Downloads",
}
# Below this many cells of the design matrix, findings are counted before the charts are rendered.
EAGER_DIAGNOSTICS_CELL_LIMIT = 300_000


def render_model_tabs(
    page: MethodPage,
    build_figures: Callable[[], list[go.Figure]],
    render_lesson: Callable[[MethodPage], None],
    render_footer: Callable[[], None] = lambda: None,
    list_warnings: Callable[[], Sequence[str]] = lambda: (),
) -> None:
    """Render the tab bar, and compute and render only the open tab.

    build_figures: returns the method's main charts, for the Fit tab and the report.
    render_lesson: renders the "How it works" tab.
    render_footer: renders more content at the bottom of the Fit tab.
    list_warnings: returns more plain-text warnings for the top of the Fit tab.
    """
    model = page.get_model()
    tab = page.workspace.tab
    tab.last_method_page = page.name
    open_tab_setting = tab.app_state["view"]
    is_diagnostics_open = open_tab_setting.value == "diagnostics"

    # If counting the findings would delay the charts, the label shows the previous run's count.
    if is_diagnostics_open or _is_quick_to_diagnose(model):
        tab.finding_counts[page.name] = diagnostics_tab.count_findings(page, is_diagnostics_open)
    displayed_count = tab.finding_counts.get(page.name, 0)
    with st.container(key="views"):
        tab_id, _ = widgets.render_tabs(open_tab_setting, _make_tab_labels(model, displayed_count))

    # The content is outside the tabs' own containers. A new count creates a new tabs widget, which
    # would make the browser render everything inside it twice.
    with st.container():
        if model.has_diverged and tab_id in ("coefficients", "downloads"):
            st.warning(
                "The descent diverged, so its coefficients and predictions mean nothing. The Fit "
                "tab says what to do."
            )
        if tab_id == "fit":
            fit_tab.render_fit_tab(page, model, build_figures, list_warnings())
            render_footer()
        elif tab_id == "effects":
            effects_tab.render_effects_tab(page, model)
        elif tab_id == "coefficients" and isinstance(model, LinearModel):
            coefficients_tab.render_coefficients_tab(model)
        elif tab_id == "diagnostics":
            diagnostics_tab.render_diagnostics_tab(page, model)
        elif tab_id == "lesson":
            render_lesson(page)
        else:
            downloads_tab.render_downloads_tab(page.workspace, model, build_figures())

    # For a model that is too costly to score on every row, counting would slow each slider move.
    finding_count = 0
    if is_diagnostics_open or not model.fitted_path.is_sampled:
        finding_count = diagnostics_tab.count_findings(page, is_diagnostics_open)
    tab.finding_counts[page.name] = finding_count
    if finding_count != displayed_count:
        st.rerun()


def _is_quick_to_diagnose(model: FittedModel) -> bool:
    cell_count = len(model.design.train_rows) * len(model.design.terms)
    return cell_count < EAGER_DIAGNOSTICS_CELL_LIMIT and not model.fitted_path.is_memory_based


def _make_tab_labels(model: FittedModel, finding_count: int) -> dict[str, str]:
    labels = dict(TAB_LABELS)
    if not isinstance(model, LinearModel):
        del labels["coefficients"]
    if finding_count:
        labels["diagnostics"] += f" ({finding_count})"
    return labels
