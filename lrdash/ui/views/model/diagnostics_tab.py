"""The Diagnostics tab: findings, suggested changes, and residual plots with selectable rows."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import plotly.graph_objects as go
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.inference.covariance_selection import reset_invalid_covariance
from lrdash.analysis.inference.unit_roots import make_differenced_fields
from lrdash.analysis.inspection.diagnostics import (
    Finding,
    Remedy,
    diagnose_residuals,
    list_findings,
)
from lrdash.analysis.model_selection.suggestions import Suggestion, suggest_changes
from lrdash.data.structure import INDEPENDENT
from lrdash.report import dependence_descriptions
from lrdash.report.charts.dependence import plot_fold_assignment
from lrdash.report.charts.diagnostics import plot_residual_diagnostics
from lrdash.ui.components import chart_selection, navigation, widgets
from lrdash.ui.components.display import escape_markdown, render_chart
from lrdash.ui.state.method_page import MethodPage
from lrdash.ui.state.workspace import Workspace
from lrdash.ui.views.data import implausible_zeros
from lrdash.utils.formatting import format_count, format_number, format_rows

MAX_VISIBLE_SUGGESTIONS = 3  # the others are in a popover


class _DiagnosticsContent(NamedTuple):
    """What the tab displays. It is cached in place of the diagnosis, which has per-row arrays."""

    findings: tuple[Finding, ...]
    figures: list[go.Figure]
    breusch_pagan: tuple[float, float] | None  # the test statistic and its p-value


def _build_content(model: FittedModel) -> _DiagnosticsContent:
    diagnosis = diagnose_residuals(model)
    breusch_pagan = diagnosis.influence.breusch_pagan if diagnosis.influence else None
    figures = plot_residual_diagnostics(model.design, diagnosis)
    return _DiagnosticsContent(diagnosis.findings, figures, breusch_pagan)


def count_findings(page: MethodPage, is_tab_open: bool) -> int:
    """Return the number of findings that the tab lists.

    is_tab_open: whether to share the tab's cached content, rather than skip building its figures.
    """
    model = page.get_model()
    if is_tab_open:
        findings = page.cache.call_cached(_build_content, model).findings
    else:
        findings = page.cache.call_cached(list_findings, model)
    return len(findings) + len(implausible_zeros.find_implausible_zeros(page.workspace))


def render_diagnostics_tab(page: MethodPage, model: FittedModel) -> None:
    """Render the tab. The suggestions need many refits, so their container is filled last."""
    content = page.cache.call_cached(_build_content, model)
    with st.container():
        _render_findings(page, content.findings)
    suggestions_container = st.container()
    # The height is fixed so that selecting a point does not move the charts.
    selection_bar = st.container(
        horizontal=True, vertical_alignment="center", height=44, border=False
    )
    selected_rows: set[int] = set()
    last_grid_cell = _render_residual_plots(page, content.figures, selected_rows)
    with selection_bar:
        if selected_rows:
            chart_selection.render_selected_rows(page, selected_rows)
        else:
            st.caption("Click a point to see its row, or to leave it out. Shift-click for more.")
    if content.breusch_pagan:
        statistic, p_value = map(format_number, content.breusch_pagan)
        st.caption(
            f"Breusch-Pagan test of constant variance: χ² = {statistic}, p = {p_value}. A small p "
            "means that the variance is uneven (heteroskedasticity)."
        )
    if model.has_diverged:
        return
    with suggestions_container:
        has_findings = count_findings(page, is_tab_open=True)
        if not has_findings and not page.cache.call_cached(suggest_changes, model):
            st.success("Nothing stands out in the residuals.")
        render_suggestions(page.workspace, model)
    if model.structure != INDEPENDENT and not model.design.absorbed:
        with last_grid_cell:  # it is empty, since dependent rows have an odd number of plots
            _render_random_fold_comparison(page, model)


def _render_findings(page: MethodPage, findings: tuple[Finding, ...]) -> None:
    implausible_zeros.render_implausible_zeros(page.workspace)
    for index, finding in enumerate(findings):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f":orange[:material/flag:] {escape_markdown(finding.text)}")
            for remedy in finding.remedies:
                _render_remedy(page, finding, remedy, key_prefix=f"finding {index}")


def _render_remedy(page: MethodPage, finding: Finding, remedy: Remedy, key_prefix: str) -> None:
    if remedy == Remedy.RIDGE:
        navigation.render_method_link("ridge")
    elif remedy == Remedy.ROBUST_ERRORS:
        use_robust_errors = partial(page.update_settings, errors="hc3")
        widgets.render_button("Use robust errors", use_robust_errors, key_prefix)
    elif remedy == Remedy.DIFFERENCES:
        fields = make_differenced_fields(page.get_model().design)
        use_differences = partial(page.workspace.update_design, **fields)
        widgets.render_button("Fit the differences", use_differences, key_prefix)
    else:
        exclude_rows = partial(page.workspace.exclude_rows, finding.row_labels)
        widgets.render_button(
            f"Leave out {format_rows(finding.row_labels)}", exclude_rows, key_prefix
        )


def _render_residual_plots(
    page: MethodPage, figures: list[go.Figure], selected_rows: set[int]
) -> DeltaGenerator:
    """Render the non-empty `figures` in two columns, and return the grid's bottom right cell."""
    for start in range(0, len(figures), 2):
        columns = st.columns(2)
        for column, figure in zip(columns, figures[start : start + 2], strict=False):
            with column:
                chart_selection.render_selectable_chart(page, figure, selected_rows)
    return columns[-1]


def render_suggestions(workspace: Workspace, model: FittedModel) -> None:
    """Render a button for each single change of terms that lowers the cross-validated error."""
    suggestions = workspace.cache.call_cached(suggest_changes, model)
    if not suggestions:
        st.caption("No single log, curve, season or interaction clearly lowers the RMSE.")
        return
    st.markdown(f"The RMSE is {format_number(model.cv_rmse)}. Each of these changes lowers it:")
    with st.container(horizontal=True):
        _render_suggestion_buttons(workspace, suggestions[:MAX_VISIBLE_SUGGESTIONS])
        if remaining := suggestions[MAX_VISIBLE_SUGGESTIONS:]:
            with st.popover(format_count(len(remaining), "more change")):
                _render_suggestion_buttons(workspace, remaining)


def _render_suggestion_buttons(workspace: Workspace, suggestions: list[Suggestion]) -> None:
    for text, fields, rmse in suggestions:
        widgets.render_button(
            f"{escape_markdown(text)}: **{format_number(rmse)}**",
            partial(workspace.update_design, **fields),
            key_prefix="suggestion",
        )


def _render_random_fold_comparison(page: MethodPage, model: FittedModel) -> None:
    """Show how much random folds would understate the error of grouped or time-ordered rows."""
    spec = replace(model.spec, design=replace(model.spec.design, structure=INDEPENDENT))
    random_fold_model = page.cache.get_model(reset_invalid_covariance(spec))
    explanation = dependence_descriptions.describe_random_fold_leakage(model, random_fold_model)
    st.markdown(f"**Why not random folds?** {escape_markdown(explanation)}")
    render_chart(page.cache.call_cached(plot_fold_assignment, model.folds, random_fold_model.folds))
