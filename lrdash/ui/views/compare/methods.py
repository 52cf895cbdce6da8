"""The Methods tab of the Compare page: every method, scored on the same folds."""

from dataclasses import replace

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.model_selection.comparison import (
    SELECTED_NAME,
    SELECTED_TITLE,
    SUBSAMPLE_COUNT,
    Comparison,
    compute_selection_frequencies,
    limit_nested_folds,
    score_nested,
)
from lrdash.analysis.validation.scores import CVScore, score_mean_predictor
from lrdash.methods.registry import METHODS
from lrdash.report import summaries, tables
from lrdash.report.charts import bars
from lrdash.report.document.applications import build_comparison_section
from lrdash.report.document.contents import ReportInput
from lrdash.report.exports import csv_export
from lrdash.ui.components import controls, navigation, widgets
from lrdash.ui.components.display import (
    escape_markdown,
    render_chart,
    render_chart_grid,
    render_table,
)
from lrdash.ui.components.downloads import render_download_button
from lrdash.ui.state.control_labels import describe_error
from lrdash.ui.state.method_page import MethodPage
from lrdash.ui.state.selected_model import get_selected_model
from lrdash.ui.state.workspace import Workspace
from lrdash.ui.views.compare import saved_models
from lrdash.ui.views.model import downloads_tab
from lrdash.utils.errors import DataError, ParameterError


def render_method_comparison(workspace: Workspace) -> None:
    """Render the tab and its sidebar controls. Each method has the settings of its own page."""
    titles = {name: method_class.title for name, method_class in METHODS.items()}
    if not workspace.design.has_selected_terms:  # otherwise every method has those terms
        titles[SELECTED_NAME] = SELECTED_TITLE
    with st.sidebar:
        skipped_names = widgets.render_multiselect(
            workspace.view["skip"],
            "Skip methods",
            titles,
            placeholder="None",
            select_all=False,
            help="LWLR is the slow one on a large file.",
        )
        controls.render_fold_controls(workspace)
        limited_spec = limit_nested_folds(workspace.design_spec, len(workspace.columns.row_labels))
        if limited_spec != workspace.design_spec:
            st.caption(f"On this many rows, Compare uses {limited_spec.folds} folds.")
            settings = workspace.settings.with_design(folds=limited_spec.folds)
            workspace = replace(workspace, settings=settings)
    candidates = {name: title for name, title in titles.items() if name not in skipped_names}
    _render_results(workspace, _compare_methods(workspace, candidates))


def _compare_methods(workspace: Workspace, titles: dict[str, str]) -> Comparison:
    if SELECTED_NAME in titles and not get_selected_model(workspace).used_changes:
        titles = {name: title for name, title in titles.items() if name != SELECTED_NAME}

    def fit_and_score(name: str) -> tuple[FittedModel, CVScore]:
        try:
            if name == SELECTED_NAME:
                model = workspace.cache.get_model(get_selected_model(workspace).spec)
            else:
                model = MethodPage(workspace, name).get_model()
            return model, workspace.cache.call_cached(score_nested, model)
        except ParameterError as error:  # the comparison lists the message among its notes
            raise DataError(describe_error(error)) from error

    baseline_score = workspace.cache.call_cached(score_mean_predictor, workspace.folds)
    return Comparison.from_candidates(titles, fit_and_score, baseline_score, "Predict the mean")


def _render_results(workspace: Workspace, comparison: Comparison) -> None:
    recommendation = comparison.recommendation
    summary = summaries.describe_recommendation(comparison)
    render_alert = st.success if recommendation.recommended else st.warning
    render_alert(escape_markdown(summary))
    if workspace.design.leakage_warning:
        st.warning(escape_markdown(workspace.design.leakage_warning))

    score_figure = bars.plot_comparison(comparison)
    scores = comparison.scores
    _render_scores(score_figure, scores)
    # The report needs the figures below, so this container is filled last.
    actions_container = st.container(horizontal=True, vertical_alignment="center")
    _render_notes(comparison)
    coefficients = tables.join_coefficients(comparison)
    if len(coefficients):
        st.subheader("Coefficients, in the data's units", anchor=False)
        render_table(coefficients)
    stability_figures = _render_selection_stability(workspace, comparison)

    section = build_comparison_section(
        summary, [score_figure, *stability_figures], [scores, coefficients]
    )

    model = comparison.models[recommendation.recommended or recommendation.best]
    with actions_container:
        downloads_tab.render_report_button(workspace, model, ReportInput(applications=[section]))
        render_download_button("Errors", "comparison.csv", lambda: csv_export.to_csv(scores))
        render_download_button(
            "Coefficients", "coefficients.csv", lambda: csv_export.to_csv(coefficients)
        )
        if recommendation.recommended == SELECTED_NAME:
            saved_models.render_predict_button(workspace, model.spec, "Predict with it")
        elif recommendation.recommended:
            _render_predict_button(workspace, model)


def _render_scores(figure: go.Figure, scores: pd.DataFrame) -> None:
    chart_column, table_column = st.columns(2)
    with chart_column:
        render_chart(figure)
    with table_column:
        std_error_config = st.column_config.NumberColumn("± SE", format="%.3g")
        render_table(scores, column_config={"std_error": std_error_config})


def _render_notes(comparison: Comparison) -> None:
    st.caption(
        "Errors are in the target's own units, also under a log. A penalty, step or k that "
        "cross-validation chooses is chosen again inside each fold. This is nested "
        "cross-validation, so the errors can differ from those on a method's own page."
    )
    for note in comparison.notes:
        st.caption(escape_markdown(note))


def _render_selection_stability(workspace: Workspace, comparison: Comparison) -> list[go.Figure]:
    """Render and return a chart of selection frequencies for each method that selects terms."""
    sparse_models = [
        model for model in comparison.method_models.values() if model.method.selects_terms
    ]
    if not sparse_models:
        return []
    st.subheader("Selection stability", anchor=False)
    st.caption(
        f"Each is fitted again at its own penalty on {SUBSAMPLE_COUNT} random halves of the rows. "
        "Trust the terms that come back most often."
    )
    figures = []
    for model in sparse_models:
        frequencies = workspace.cache.call_cached(compute_selection_frequencies, model)
        figures.append(bars.plot_selection_frequencies(model, frequencies))
    render_chart_grid(figures)
    return figures


def _render_predict_button(workspace: Workspace, model: FittedModel) -> None:
    if st.button(f"Predict with {model.method.title}", icon=":material/arrow_forward:"):
        navigation.open_predict_page(workspace, model.method.name)
