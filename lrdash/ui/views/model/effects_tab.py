"""The Effects tab: a sentence and a chart for each predictor, in order of importance."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.inspection import importance
from lrdash.analysis.inspection.model_margins import make_margins
from lrdash.analysis.inspection.within_contrast import list_panel_factors
from lrdash.report import effect_descriptions, tables
from lrdash.report.charts import effects as effect_charts
from lrdash.ui.components import widgets
from lrdash.ui.components.display import escape_markdown, render_chart, render_table
from lrdash.ui.state.method_page import MethodPage
from lrdash.ui.state.workspace import Workspace
from lrdash.utils import progress
from lrdash.utils.formatting import format_list

CARDS_PER_PAGE = 6


@dataclass(frozen=True, eq=False)
class _EffectCard:
    predictor: str
    description: str
    figure: go.Figure
    tables: dict[str, pd.DataFrame]  # by heading


def _build_cards(model: FittedModel, predictors: tuple[str, ...]) -> list[_EffectCard]:
    margins = make_margins(model)
    return [
        _EffectCard(
            predictor,
            effect_descriptions.describe_effect(margins, predictor),
            effect_charts.plot_effect(margins, predictor),
            tables.build_effect_tables(margins, predictor),
        )
        for predictor in progress.track_items(predictors)
    ]


def render_effects_tab(page: MethodPage, model: FittedModel) -> None:
    """Render the effects of `CARDS_PER_PAGE` predictors, with a selector for the other pages."""
    if model.has_diverged:
        st.info("The descent diverged, so its effects mean nothing. The Fit tab says what to do.")
        return
    ranking = page.cache.call_cached(importance.rank_predictors, model)
    st.caption(_describe_averaging(model))
    if ranking.unused:
        st.markdown(f"**Not in this model:** {escape_markdown(format_list(ranking.unused, 10))}.")
    render_absorb_button(page.workspace, model)
    predictors = widgets.render_pagination(
        page.view["effects"],
        "By importance",
        ranking.names,
        CARDS_PER_PAGE,
        format_page=lambda span: f"{span.start + 1} to {span.stop}: {ranking.names[span.start]}, …",
        width=260,
    )
    for start in range(0, len(predictors), 2):  # each pair shows as soon as it is ready
        cards = page.cache.call_cached(_build_cards, model, tuple(predictors[start : start + 2]))
        columns = st.columns(2, gap="large")
        for column, card in zip(columns, cards, strict=False):
            with column:
                _render_card(card, ranking.rmse_increase.get(card.predictor))


def render_absorb_button(workspace: Workspace, model: FittedModel) -> None:
    """Render a button that absorbs a panel's fixed effects, if they would change an effect."""
    names = effect_descriptions.describe_within_contrasts(model.folds)
    if names:
        factors = list_panel_factors(model.design)
        widgets.render_button(
            escape_markdown(f"Absorb {format_list(factors)}"),
            partial(
                workspace.update_design,
                absorb=factors,
                predictors=[name for name in workspace.predictors if name not in factors],
            ),
            icon=":material/flag:",
            help=escape_markdown(
                f"The effect of {format_list(names)} differs within each {factors[0]}. Fixed "
                "effects give that estimate."
            ),
        )


def _describe_averaging(model: FittedModel) -> str:
    row_count = len(make_margins(model).rows)
    is_sampled = row_count < len(model.design.train_rows)
    rows_text = f"a sample of {row_count:,} rows" if is_sampled else "the rows"
    sentences = [f"Averaged over {rows_text}, with the other predictors as they are."]
    if model.inference:
        sentences.append("Brackets and bands are 95% intervals.")
    sentences.append("An association does not show a cause.")
    return " ".join(sentences)


def _render_card(card: _EffectCard, rmse_increase: float | None) -> None:
    st.subheader(escape_markdown(card.predictor), anchor=False)
    importance_text = effect_descriptions.describe_importance(rmse_increase)
    st.markdown(escape_markdown(f"{card.description} {importance_text}"))
    is_estimable = any(np.isfinite(trace.y).any() for trace in card.figure.data)
    if not is_estimable:
        return
    render_chart(card.figure, key=f"effect of {card.predictor}")
    for heading, frame in card.tables.items():
        with st.expander(escape_markdown(heading)):
            render_table(frame)
