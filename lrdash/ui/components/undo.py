"""The Undo and Redo buttons, which cover the model settings and the data source's options."""

from functools import partial

import streamlit as st

from lrdash.methods.registry import METHODS
from lrdash.report.summaries import get_setting_label
from lrdash.ui.components import widgets
from lrdash.ui.state import tab_state
from lrdash.ui.state.model_settings import ModelSettings
from lrdash.ui.state.study import Study
from lrdash.utils.formatting import format_list


def render_undo_buttons(study: Study) -> None:
    """Render both buttons, even if disabled, so that neither moves between repeated clicks."""
    history = study.history
    with st.container(horizontal=True, width="content"):
        widgets.render_button(
            "Undo",
            partial(_move_in_history, study, is_undo=True),
            icon=":material/undo:",
            type="tertiary",
            disabled=not history.undo_stack,
        )
        widgets.render_button(
            "Redo",
            partial(_move_in_history, study, is_undo=False),
            icon=":material/redo:",
            type="tertiary",
            disabled=not history.redo_stack,
        )


def _move_in_history(study: Study, is_undo: bool) -> None:
    """Undo or redo one change, and name it in a toast, since it can be on another page."""
    tab = tab_state.current_tab.get()
    before = study.settings
    study.history.undo_or_redo(is_undo)
    after = study.settings
    study.follow_renamed_models(before.saved_models)
    tab.notice = None  # it may describe the change that is no longer in effect
    changes = _list_changed_settings(before, after)
    if before.saved_models != after.saved_models:
        changes.append("the kept models")
    if (before.reading, before.accepted_doubts) != (after.reading, after.accepted_doubts):
        changes = ["how the data is read"]
    if changes:
        verb = "Undid" if is_undo else "Redid"
        tab.toast_messages.append(f"{verb} the change to {format_list(changes)}.")


def _list_changed_settings(before: ModelSettings, after: ModelSettings) -> list[str]:
    """Return the label of each setting that differs, with its method's title if it has one."""
    old_values = before.list_non_defaults()
    new_values = after.list_non_defaults()
    labels = []
    for key in old_values | new_values:
        if old_values.get(key) != new_values.get(key):
            method_name, setting_name = key
            label = get_setting_label(setting_name)
            labels.append(f"{label} ({METHODS[method_name].title})" if method_name else label)
    return labels
