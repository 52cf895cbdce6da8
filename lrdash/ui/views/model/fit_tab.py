"""The Fit tab: the summary and metrics, the method's main charts, the equation and the scores."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from lrdash.analysis.fitted_model import FittedModel, LinearModel
from lrdash.analysis.inspection.diagnostics import check_against_mean_predictor
from lrdash.analysis.inspection.slices import simulate_refits
from lrdash.report import equations, summaries
from lrdash.report.charts import scatter
from lrdash.ui.components import chart_selection, widgets
from lrdash.ui.components.display import (
    escape_markdown,
    render_bullets,
    render_chart,
    render_chart_grid,
    render_table,
)
from lrdash.ui.state.method_page import MethodPage
from lrdash.ui.state.selected_model import apply_changes, find_optional_improvement
from lrdash.utils.formatting import format_count, format_list, format_number

MAX_INLINE_EQUATION_TERMS = 2
MAX_LISTED_TERMS = 10
MAX_COUNTED_CELLS = 300_000  # counting errors refits every fold, at each move of a slider
MAX_REFITS = 40
REFITS_PER_CLICK = 5


def render_fit_tab(
    page: MethodPage,
    model: FittedModel,
    build_figures: Callable[[], list[go.Figure]],
    method_warnings: Sequence[str],
) -> None:
    """Render the tab.

    build_figures: returns the main charts. It is called after the summary is on screen.
    method_warnings: plain-text warnings to show after those that every method has.
    """
    _render_summary(model, method_warnings)
    offer_container = _render_metrics(model)
    _render_sampling_variation(page, model)
    _render_main_charts(page, build_figures())
    _render_equation(model)
    _render_score_table(model)
    with offer_container:  # it is filled last, since it needs a search
        _render_improvement_offer(page, model)


def _render_summary(model: FittedModel, method_warnings: Sequence[str]) -> None:
    # One container holds all the text, so that adding a warning does not re-render the charts.
    with st.container():
        equation = _format_inline_equation(model)
        st.markdown(equation + escape_markdown(summaries.describe_result(model)))
        if model.method.selects_terms:
            _render_selected_terms(model)
        warnings = [*_list_model_warnings(model), *method_warnings]
        if warnings:
            st.warning("  \n".join(map(escape_markdown, warnings)), icon=":material/warning:")
        if model.model_notes and not model.has_diverged:
            st.markdown(f":material/info: {escape_markdown(' '.join(model.model_notes))}")


def _format_inline_equation(model: FittedModel) -> str:
    """Return Markdown that opens the summary with the equation, or "" unless it is a short one."""
    if not isinstance(model, LinearModel) or model.has_diverged:
        return ""
    if len(model.design.terms) > MAX_INLINE_EQUATION_TERMS:
        return ""
    return f"**{escape_markdown(equations.format_equation(model))}** &nbsp; "


def _list_model_warnings(model: FittedModel) -> list[str]:
    """Return what the user must act on. Other notes are only for information."""
    warnings = []
    if model.design.leakage_warning:
        warnings.append(model.design.leakage_warning)
    baseline_finding = check_against_mean_predictor(model)
    if baseline_finding:
        warnings.append(baseline_finding.text)
    return [*warnings, *model.model_notes] if model.has_diverged else warnings


def _render_selected_terms(model: FittedModel) -> None:
    """List the nonzero terms by decreasing standardised coefficient, and any few zero terms."""
    path = model.fitted_path
    magnitudes = np.abs(path.get_global_slopes(model.index)) * path.scaling.sd
    names = pd.Index(model.design.term_names)[np.argsort(-magnitudes, kind="stable")]
    selected_count = np.count_nonzero(magnitudes)
    text = (
        f"**Selected, by standardised coefficient:** {_format_term_list(names[:selected_count])}."
    )
    dropped_names = names[selected_count:]
    if len(dropped_names) <= MAX_LISTED_TERMS:
        text += f" **Dropped:** {_format_term_list(dropped_names)}."
    st.markdown(text)


def _format_term_list(names: pd.Index) -> str:
    return escape_markdown(format_list(names, MAX_LISTED_TERMS)) or "none"


def _explain_rmse(model: FittedModel) -> str:
    """Return the definition of the RMSE and, if they are quick to count, the larger errors."""
    text = "Root mean squared error: the typical size of an error on rows left out of the fit."
    cell_count = len(model.design.train_rows) * len(model.design.terms)
    if cell_count > MAX_COUNTED_CELLS or model.fitted_path.is_memory_based or model.has_diverged:
        return text
    return f"{text} {model.out_of_fold.fraction_above_rmse:.0%} of the errors are larger."


def _render_metrics(model: FittedModel) -> DeltaGenerator:
    """Render the row of metrics, and return it."""
    r2_scores = model.scores["r2"]
    r2_label = "R² of log" if model.design.target.log else "R²"
    r2_definition = "The share of the target's variation that the model explains"
    render_metric = partial(st.metric, width="content")
    row = st.container(horizontal=True, gap="large", vertical_alignment="center")
    with row:
        render_metric(
            "RMSE (cross-validated)",
            format_number(model.cv_rmse),
            help=_explain_rmse(model),
        )
        render_metric(
            f"{r2_label} (cross-validated)",
            format_number(r2_scores["cross-validation"]),
            help=f"{r2_definition} on rows left out of the fit, in cross-validation.",
        )
        render_metric(
            f"{r2_label} (training)",
            format_number(r2_scores["training"]),
            help=f"{r2_definition} on the rows that it was fitted to, which is optimistic.",
        )
        if "held out" in r2_scores:
            render_metric("RMSE (held out)", format_number(model.test_rmse))
            render_metric(f"{r2_label} (held out)", format_number(r2_scores["held out"]))
    return row


def _render_improvement_offer(page: MethodPage, model: FittedModel) -> None:
    changes = find_optional_improvement(model)
    if not changes:
        return
    label = f"Much lower error with {format_count(len(changes), 'change')}"
    with st.popover(label, icon=":material/lightbulb:", key="improvement"):
        render_bullets([change.text for change in changes])
        on_click = partial(apply_changes, page.workspace, model.design, changes)
        widgets.render_button("Apply to every method", on_click, type="primary")


def _render_sampling_variation(page: MethodPage, model: FittedModel) -> None:
    """For generated data, compare refits on new samples with the true function."""
    recipe = page.workspace.dataset.recipe
    if not recipe or model.design.spec.target != "y":  # the true function is known only for y
        return
    setting = page.workspace.view["draws"]
    refit_count = widgets.match_option(setting.value, range(MAX_REFITS + 1), default=0)
    refits = page.cache.call_cached(simulate_refits, model, recipe, refit_count)
    chart_column, text_column = st.columns([3, 1])
    with chart_column:
        render_chart(scatter.plot_sampling_variation(model, refits, recipe.predictor_names[0]))
    with text_column:
        st.markdown(
            "Fit the same settings to fresh samples. A rigid model has the same error each "
            "time (bias). A flexible one changes from sample to sample (variance)."
        )
        add_refits = partial(setting.set, min(refit_count + REFITS_PER_CLICK, MAX_REFITS))
        widgets.render_button(
            "Draw again", add_refits, disabled=refit_count == MAX_REFITS, type="primary"
        )
        if refit_count:
            bias, sd = map(format_number, refits.bias_and_sd)
            st.markdown(f"Over {refit_count + 1} fits: bias **{bias}**, spread (SD) **{sd}**.")
            widgets.render_button("Clear", partial(setting.set, None))


def _render_main_charts(page: MethodPage, figures: list[go.Figure]) -> None:
    selected_rows: set[int] = set()
    render_chart_grid(
        figures,
        column_count=3 if len(figures) > 3 else 2,
        render_figure=partial(
            chart_selection.render_selectable_chart, page, selected_rows=selected_rows
        ),
    )
    with st.container(horizontal=True):
        if selected_rows:
            chart_selection.render_selected_rows(page, selected_rows)


def _render_equation(model: FittedModel) -> None:
    if isinstance(model, LinearModel):
        st.subheader("Equation, in the data's units", anchor=False)
        st.code(equations.format_equation(model), language=None, wrap_lines=True)
    else:
        st.caption(
            f"{model.method.title} has no single equation: it fits a new line at every point."
        )


def _render_score_table(model: FittedModel) -> None:
    heading = "scores"
    if model.design.target.log:
        heading += " of log"
    if model.design.weights is not None:
        heading += " (weighted)"
    render_table(model.scores.rename_axis(heading), width="content")
