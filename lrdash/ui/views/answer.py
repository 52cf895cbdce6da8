"""The top of the start page: the selected model, what it shows, and what to do with it."""

from functools import partial

import plotly.graph_objects as go
import streamlit as st

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.inspection.importance import rank_predictors
from lrdash.analysis.inspection.model_margins import make_margins
from lrdash.analysis.model_selection.selection import describe_method_change
from lrdash.analysis.spec import ModelSpec
from lrdash.methods.ols import OLS
from lrdash.report import summaries
from lrdash.report.answer import Answer, plot_drivers, write_answer
from lrdash.report.charts import effects
from lrdash.report.charts.forecast import plot_series_forecast
from lrdash.ui.components import widgets
from lrdash.ui.components.display import escape_markdown, render_chart_grid
from lrdash.ui.state import forecasts, selected_model
from lrdash.ui.state.binding import Setting
from lrdash.ui.state.selected_model import SelectedModel
from lrdash.ui.state.tab_state import MODEL_PREFIX
from lrdash.ui.state.workspace import Workspace
from lrdash.ui.views.compare import saved_models
from lrdash.ui.views.model import downloads_tab, effects_tab
from lrdash.utils.formatting import format_count, format_number

CHART_COUNT = 3
CHART_HEIGHT = 300


def render_answer(workspace: Workspace) -> None:
    """Render the selected model's summary, actions and charts. The plain fit shows until then."""
    cache = workspace.cache
    folds = selected_model.get_plain_folds(workspace)
    plain_model = None
    if len(folds.design.terms) < len(folds.design.train_rows):
        plain_model = cache.get_model(ModelSpec(folds.spec, OLS()))
    preview = st.empty()

    def render_preview() -> None:
        with preview.container():
            st.markdown(":material/search: Searching for logs, curves, seasons and interactions…")
            if plain_model:
                st.markdown(escape_markdown(summaries.describe_result(plain_model)))

    selection = selected_model.get_selected_model(workspace, render_preview)
    model = cache.get_model(selection.spec)
    answer, figures = cache.call_cached(_build_content, model)
    page = forecasts.get_page_forecast(workspace, model.design)
    if isinstance(page, forecasts.PageForecast):
        baseline = page.compute_baseline(page.series_name)
        figure = plot_series_forecast(page.table, baseline, baseline)
        figure.update_layout(height=CHART_HEIGHT, showlegend=False, margin_b=52)
        figures = [figure, *figures][:CHART_COUNT]
    preview.empty()
    _render_sentences(answer)
    with st.container(horizontal=True, vertical_alignment="center"):
        _render_actions(workspace, model, is_dated=not isinstance(page, str))
        effects_tab.render_absorb_button(workspace, model)
        _render_changes(workspace, selection, model, plain_model)
    render_chart_grid(figures, CHART_COUNT)


def _build_content(model: FittedModel) -> tuple[Answer, list[go.Figure]]:
    """Return the sentences, the chart of importance, and the leading predictors' effect charts."""
    ranking = rank_predictors(model)
    margins = make_margins(model)
    figures = plot_drivers(ranking)
    names = ranking.names[: CHART_COUNT - len(figures)]
    figures += [effects.plot_effect(margins, name) for name in names]
    return write_answer(model, ranking), figures


def _render_sentences(answer: Answer) -> None:
    headings = ("Accuracy", "Main drivers", "Caution")
    lines = [
        f"**{heading}.** {escape_markdown(sentence)}"
        for heading, sentence in zip(headings, answer, strict=True)
    ]
    st.markdown("  \n".join(lines))


def _render_actions(workspace: Workspace, model: FittedModel, is_dated: bool) -> None:
    downloads_tab.render_report_button(workspace, model)
    if is_dated:
        saved_models.render_predict_button(workspace, model.spec, "Forecast", "ahead")
    else:
        saved_models.render_predict_button(workspace, model.spec, "Predict with it")
    help_text = "Every method's page then uses these terms. Undo restores your own."
    if st.button(f"Open in {model.method.title}", icon=":material/edit:", help=help_text):
        workspace.history.push_settings(workspace.settings.with_model(model.spec))
        st.switch_page(f"pages/{model.method.name}.py")


def _render_changes(
    workspace: Workspace,
    selection: SelectedModel,
    model: FittedModel,
    plain_model: FittedModel | None,
) -> None:
    """Render the error before and after the changes, on a popover with a toggle for each."""
    changes, used_changes, _ = selection
    method_change = describe_method_change(model.method)
    if not changes and not method_change:
        st.markdown("The search made no change to the plain fit.")
        return
    label = format_count(len(used_changes) + bool(method_change), "change")
    if plain_model:
        before, after = (format_number(item.cv_rmse, 3) for item in (plain_model, model))
        label += f": RMSE {before} → {after}"

    with st.popover(label, type="tertiary", icon=":material/auto_fix_high:", key="changes"):
        for change in changes:
            set_used = partial(selected_model.set_change_used, workspace, change)
            setting = Setting(
                f"{MODEL_PREFIX}change {change.key}", change in used_changes, set_used
            )
            widgets.render_toggle(setting, escape_markdown(change.text))
        if method_change:
            st.markdown(f"{method_change}.")
        st.caption("The error allows for the changes having been chosen on these rows.")
