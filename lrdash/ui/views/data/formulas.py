"""The editor for derived columns: the controls that every kind shares, and their removal."""

from dataclasses import replace
from functools import partial

import streamlit as st

from lrdash.data.derivations import RowMean
from lrdash.data.design.notes import describe_scale_reliability
from lrdash.data.expressions import (
    Formula,
    format_definitions,
    make_default_name,
    resolve_dependencies,
)
from lrdash.data.preprocessing.derived_columns import add_derived_columns
from lrdash.ui.components import widgets
from lrdash.ui.components.display import escape_markdown
from lrdash.ui.sources import settings_transfer, table_opening
from lrdash.ui.state.control_labels import CONTROL_LABELS
from lrdash.ui.state.view_state import ViewState
from lrdash.ui.state.workspace import Workspace
from lrdash.ui.views.data.formula_forms import FORMULA_FORMS, retain_operands

MAX_NAME_LENGTH = 60


def render_formula_editor(workspace: Workspace) -> None:
    """Render a popover that adds a derived column, and a button to remove each existing one."""
    st.subheader("New columns", anchor=False)
    with st.container(horizontal=True):
        with st.popover(CONTROL_LABELS["derived"], icon=":material/calculate:"):
            _render_formula_form(workspace)
        _render_remove_buttons(workspace)
    for note in workspace.call_on_columns(describe_scale_reliability).values():
        st.markdown(escape_markdown(note))


def _get_form_state(workspace: Workspace) -> ViewState:
    return workspace.view.with_prefix("derive")


def _render_formula_form(workspace: Workspace) -> None:
    form_state = _get_form_state(workspace)
    labels = {kind: form.label for kind, form in FORMULA_FORMS.items()}
    kind = widgets.render_segmented_control(
        form_state["kind"], "Kind", labels, width="content", label_visibility="collapsed"
    )
    formula = FORMULA_FORMS[kind].render(workspace, form_state)
    widgets.render_text_input(
        form_state["name"],
        "Name",
        placeholder=make_default_name(formula) if formula else "",
        max_chars=MAX_NAME_LENGTH,
    )
    widgets.render_toggle(form_state["predictor"], "Use it as a predictor")
    can_add = formula and formula not in workspace.design_spec.derived.values()
    add_column = partial(_add_column, workspace, formula)
    widgets.render_button("Add it", add_column, type="primary", disabled=not can_add)


def _add_column(workspace: Workspace, formula: Formula | None) -> None:
    workspace = workspace.with_latest_settings()
    formulas = workspace.design_spec.derived
    if not formula or formula in formulas.values():  # the second click of a double click
        return
    form_state = _get_form_state(workspace)
    typed_name = " ".join(form_state.get("name", str, "").split())
    name = typed_name or make_default_name(formula)
    add_derived_columns(workspace.unfiltered_columns, {name: formula})  # raises if it is invalid
    is_predictor = form_state.get("predictor", bool, False)
    predictors = list(workspace.predictors)
    advice = "The sidebar offers it as a target or a predictor."
    if is_predictor:
        # Beside its own items, a scale score would be aliased.
        items = formula.items if isinstance(formula, RowMean) else ()
        advice = (
            "It is a predictor."
            if set(items).isdisjoint(predictors)
            else "It replaces its items as a predictor."
        )
        predictors = [*(other for other in predictors if other not in items), name]
    workspace.update_design(derived={**formulas, name: formula}, predictors=predictors)
    retain_operands(form_state, formula)
    form_state.set("name", None)
    workspace.tab.toast_messages.append(f"Added {name}. {advice}")


def _remove_column(workspace: Workspace, name: str) -> None:
    """Remove a derived column, with the columns and settings that depend on it, and report them."""
    workspace = workspace.with_latest_settings()
    before = workspace.settings
    fingerprint = table_opening.make_fingerprint(workspace)
    formulas = workspace.design_spec.derived
    remaining = {
        other_name: formula
        for other_name, formula in formulas.items()
        if name not in resolve_dependencies([other_name], formulas)
    }
    design = before.design.drop_columns(formulas.keys() - remaining.keys())
    workspace = replace(workspace, settings=replace(before, design=design))
    transfer = settings_transfer.transfer_settings(workspace, fingerprint, new_names={})
    workspace.history.push_settings(transfer.settings)
    table_opening.report_transfer(workspace.tab, f"Removed {name}.", transfer, before)


def _render_remove_buttons(workspace: Workspace) -> None:
    """Render a button for each derived column that removes it and those that depend on it."""
    formulas = workspace.design_spec.derived
    for name, definition in format_definitions(formulas).items():
        widgets.render_button(
            escape_markdown(definition),
            partial(_remove_column, workspace, name),
            key_prefix=name,
            help="Remove",
            icon=":material/close:",
        )
