"""The Terms tab of the Data page: transformations, interactions, encodings and weights."""

from collections import defaultdict
from functools import partial

import streamlit as st

from lrdash.data.design.matrix import Design
from lrdash.data.detection import panels
from lrdash.data.detection.defaults import list_target_columns
from lrdash.data.seasons import SEASONS
from lrdash.ui.components import controls, widgets
from lrdash.ui.components.display import escape_markdown
from lrdash.ui.state.binding import Setting
from lrdash.ui.state.control_labels import CONTROL_LABELS
from lrdash.ui.state.tab_state import MODEL_PREFIX
from lrdash.ui.state.workspace import MAX_POOL_BELOW, Workspace
from lrdash.ui.views.data import curves, formulas
from lrdash.utils.formatting import format_count, format_list

MAX_LISTED_TERMS = 60
MAX_LISTED_LEVELS = 2000
MAX_SEASON_COLUMNS = 20
_WEIGHTING_LABELS = {"x": "x", "1/x": "1/x", "1/x^2": "1/x²", "count": "Counts"}


def render_controls(workspace: Workspace) -> None:
    """Render the controls that define the terms and weights for every method."""
    left_column, right_column = st.columns(2, gap="large")
    with left_column:
        st.subheader("Logs and curves", anchor=False)
        curves.render_log_selectors(workspace)
        curves.render_power_controls(workspace)
        curves.render_spline_controls(workspace)
        _render_interaction_controls(workspace)
    with right_column:
        formulas.render_formula_editor(workspace)
        _render_category_controls(workspace)
        _render_absorb_selector(workspace)
        _render_season_selector(workspace)
        _render_weight_controls(workspace)
        st.subheader("Penalties", anchor=False)
        controls.render_keep_control(workspace)


def render_summary(design: Design) -> None:
    """Render the number and names of the terms."""
    st.subheader(f"The model has {format_count(len(design.terms), 'term')}", anchor=False)
    names = [*design.term_names, *(f"an effect for each {name}" for name in design.absorbed)]
    st.text(f"{design.target.label} from {format_list(names, MAX_LISTED_TERMS)}")


def _render_interaction_controls(workspace: Workspace) -> None:
    st.subheader(CONTROL_LABELS["pairs"], anchor=False)
    widgets.render_multiselect(
        workspace["interactions"],
        CONTROL_LABELS["interactions"],
        workspace.predictors,
        placeholder="Choose two or more",
        help="An interaction lets one predictor's effect depend on another.",
    )
    widgets.render_multiselect(
        workspace["centre"],
        CONTROL_LABELS["centre"],
        workspace.list_predictors("number", "date"),
        placeholder="Nothing is centred",
        help="Subtract the mean before powers and interactions. The other coefficients then "
        "describe an average row. Least squares predicts the same either way.",
    )
    _render_pair_buttons(workspace)


def _render_pair_buttons(workspace: Workspace) -> None:
    """Render a button that adds the selection to `pairs`, and one to remove each pair."""
    selected_names = workspace.design_spec.interactions
    pairs = workspace.design_spec.pairs
    with st.container(horizontal=True):
        if len(selected_names) == 2:
            add_pair = partial(
                workspace.update_design, pairs=[*pairs, selected_names], interactions=()
            )
            widgets.render_button("Keep this pair and choose another", add_pair)
        for pair in dict.fromkeys(pairs):
            remaining = [other for other in pairs if other != pair]
            widgets.render_button(
                escape_markdown(" × ".join(pair)),
                partial(workspace.update_design, pairs=remaining),
                key_prefix=repr(pair),
                help="Remove",
                icon=":material/close:",
            )


def _render_category_controls(workspace: Workspace) -> None:
    names = workspace.list_predictors("category")
    st.subheader("Categories", anchor=False)
    if not names:
        st.caption("No predictor is a category. The Columns tab can make one so.")
        return
    with st.container(horizontal=True):
        name = widgets.render_select(workspace.view["category"], "Category", names)
        _render_reference_selector(workspace, name)
    widgets.render_integer_input(
        workspace["pool_below"],
        CONTROL_LABELS["pool_below"],
        low=0,
        high=MAX_POOL_BELOW,
        help='They become one level, "(rare)".',
    )


def _render_reference_selector(workspace: Workspace, name: str) -> None:
    references = workspace.design_spec.references

    def set_reference(level: str) -> None:
        workspace.update_design(references={**references, name: level})

    widgets.render_select(
        Setting(f"{MODEL_PREFIX}reference of {name}", references.get(name), set_reference),
        CONTROL_LABELS["references"],
        workspace.columns[name].levels[:MAX_LISTED_LEVELS],
        help="The other levels are compared with this one.",
    )


def _render_absorb_selector(workspace: Workspace) -> None:
    names = [*workspace.design_spec.absorb, *workspace.call_on_columns(panels.list_factor_columns)]
    options = [name for name in dict.fromkeys(names) if name != workspace.target]
    if options:
        widgets.render_multiselect(
            workspace["absorb"],
            CONTROL_LABELS["absorb"],
            sorted(options, key=list(workspace.columns.by_name).index),
            placeholder="No fixed effects",
            help="Each level gets its own intercept, so effects are estimated within levels.",
        )


def _render_season_selector(workspace: Workspace) -> None:
    """Render a multiselect of (date column, season) pairs, if the table has a date column."""
    columns = workspace.columns.by_name
    date_names = [name for name, column in columns.items() if column.kind == "date"]
    if not date_names:
        return
    option_labels = {
        (name, season): f"{season} of {name}"
        for name in date_names[:MAX_SEASON_COLUMNS]
        for season in SEASONS
    }
    selected_options = [
        (name, season)
        for name, seasons in workspace.design_spec.seasons.items()
        for season in seasons
    ]

    def set_seasons(options: list[tuple[str, str]]) -> None:
        seasons_by_name = defaultdict(list)
        for name, season in options:
            seasons_by_name[name].append(season)
        workspace.update_design(seasons=seasons_by_name)

    widgets.render_multiselect(
        Setting(f"{MODEL_PREFIX}seasons", selected_options, set_seasons),
        CONTROL_LABELS["seasons"],
        option_labels,
        placeholder="No seasons",
        help="Each becomes a category, so that every month or weekday has a level of its own.",
    )


def _render_weight_controls(workspace: Workspace) -> None:
    def set_weight_column(name: str) -> None:
        workspace.update_design(weights=name or None)

    st.subheader("Weights", anchor=False)
    numeric_names = workspace.call_on_columns(list_target_columns)
    with st.container(horizontal=True):
        weight_column = widgets.render_select(
            workspace["weights"]._replace(set=set_weight_column),
            CONTROL_LABELS["weights"],
            {"": "(equal weights)"} | {name: name for name in numeric_names},
            help="A row of twice the weight is taken to have half the noise variance.",
        )
        if weight_column:
            widgets.render_segmented_control(
                workspace["weighting"],
                "As",
                _WEIGHTING_LABELS,
                width="content",
                help="With counts, a row stands for that many identical observations.",
            )
    other_predictors = [name for name in workspace.predictors if name != weight_column]
    if weight_column in workspace.predictors and other_predictors:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(
                f":orange[:material/flag:] {escape_markdown(weight_column)} is a predictor too."
            )
            drop_predictor = partial(workspace.update_design, predictors=other_predictors)
            widgets.render_button("Use it only as weights", drop_predictor)
