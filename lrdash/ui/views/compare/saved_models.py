"""Saved models ("kept" on screen): saving, opening, renaming and removing one."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import streamlit as st

from lrdash.analysis.spec import ModelSpec
from lrdash.ui.components import navigation, widgets
from lrdash.ui.components.display import escape_markdown
from lrdash.ui.sources import datasets
from lrdash.ui.sources.table_opening import make_fingerprint
from lrdash.ui.state.binding import Setting
from lrdash.ui.state.model_settings import SavedModel
from lrdash.ui.state.study import SAVED_MODEL_PREFIX
from lrdash.ui.state.tab_state import MODEL_PREFIX
from lrdash.ui.state.workspace import Workspace
from lrdash.utils.errors import DataError
from lrdash.utils.records import FrozenDict

MAX_SAVED_MODELS = 12
MAX_NAME_LENGTH = 60
_NAME_LABEL = "Name"


def render_keep_button(workspace: Workspace, method_name: str) -> None:
    """Render the button that saves the current model of a method. It is disabled once saved."""
    model = SavedModel(workspace.get_model_spec(method_name), workspace.dataset.reading)
    saved_name = _find_saved_name(workspace.settings.saved_models, model)
    widgets.render_button(
        f"Kept as {escape_markdown(saved_name)}" if saved_name else "Keep this model",
        partial(_save_page_model, workspace, method_name),
        type="tertiary",
        icon=":material/bookmark_added:" if saved_name else ":material/bookmark_add:",
        disabled=bool(saved_name),
    )


def render_predict_button(
    workspace: Workspace, spec: ModelSpec, label: str, tab_id: str = ""
) -> None:
    """Render a button that saves the model of `spec`, and opens it on the Predict page.

    tab_id: the tab to open there, if not the last one used.
    """
    if st.button(label, icon=":material/arrow_forward:"):
        if tab_id:
            workspace.view.set("predict_tab", tab_id)
        navigation.open_predict_page(workspace, SAVED_MODEL_PREFIX + _save_model(workspace, spec))


def open_saved_model(workspace: Workspace, name: str) -> Workspace:
    """Return a workspace with the table, the design and the method of saved model `name`."""
    spec, reading = workspace.settings.saved_models[name]
    dataset = datasets.load_other_reading(workspace.dataset.source, reading)
    settings = replace(
        workspace.settings.with_model(spec), reading=reading, rows_identity=dataset.rows_identity
    )
    opened = Workspace(workspace.tab, dataset, settings)
    return replace(opened, settings=replace(settings, fingerprint=make_fingerprint(opened)))


def render_model_actions(workspace: Workspace) -> str:
    """Render the selector of one saved model and the actions on it, and return its name."""
    saved_models = workspace.settings.saved_models
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = widgets.render_select(
            workspace.view["kept_model"], "Model", list(saved_models), width=200
        )
        rename_model = partial(_rename_model, workspace, name)
        widgets.render_text_input(
            Setting(f"{MODEL_PREFIX}name of {name}", name, rename_model),
            _NAME_LABEL,
            max_chars=max(MAX_NAME_LENGTH, len(name)),
            width=200,
        )
        if st.button("Reopen", icon=":material/edit:"):
            workspace.history.push_settings(open_saved_model(workspace, name).settings)
            st.switch_page(f"pages/{saved_models[name].spec.method.name}.py")
        if st.button("Predict with it", icon=":material/arrow_forward:"):
            navigation.open_predict_page(workspace, SAVED_MODEL_PREFIX + name)
        widgets.render_button(
            "Remove it",
            partial(_remove_model, workspace, name),
            key_prefix=name,
            icon=":material/delete:",
        )
    return name


# The callbacks below read `history.current`, since `workspace.settings` is from the previous run.


def _save_page_model(workspace: Workspace, method_name: str) -> None:
    _save_model(workspace, workspace.with_latest_settings().get_model_spec(method_name))


def _save_model(workspace: Workspace, spec: ModelSpec) -> str:
    """Add `spec` to the saved models unless it is there already, and return its name."""
    saved_models = workspace.history.current.saved_models
    model = SavedModel(spec, workspace.dataset.reading)
    if name := _find_saved_name(saved_models, model):
        return name
    if len(saved_models) >= MAX_SAVED_MODELS:
        raise DataError(
            f"The limit of {MAX_SAVED_MODELS} kept models is reached. Remove one on the Compare "
            "page."
        )
    name = _make_unused_name(saved_models)
    set_saved_models(workspace, {**saved_models, name: model})
    workspace.view.set("compare_tab", "kept")
    workspace.tab.toast_messages.append(
        f"Kept as {name}. The Compare page sets kept models side by side."
    )
    return name


def _find_saved_name(saved_models: Mapping[str, SavedModel], model: SavedModel) -> str | None:
    return next((name for name, saved in saved_models.items() if saved == model), None)


def _make_unused_name(saved_models: Mapping[str, SavedModel]) -> str:
    number = len(saved_models) + 1
    while f"Model {number}" in saved_models:
        number += 1
    return f"Model {number}"


def _rename_model(workspace: Workspace, old_name: str, text: str) -> None:
    saved_models = workspace.history.current.saved_models
    new_name = " ".join(text.split())
    is_duplicate = new_name != old_name and new_name in saved_models
    if not new_name or is_duplicate:
        raise widgets.make_input_error(
            _NAME_LABEL,
            f'"{new_name}" is not allowed: each kept model needs a unique, non-empty name.',
        )
    renamed = {
        new_name if name == old_name else name: model for name, model in saved_models.items()
    }
    set_saved_models(workspace, renamed)
    workspace.study.follow_renamed_models(saved_models)
    workspace.view.set("kept_model", new_name)


def _remove_model(workspace: Workspace, removed_name: str) -> None:
    saved_models = workspace.history.current.saved_models
    remaining = {name: model for name, model in saved_models.items() if name != removed_name}
    set_saved_models(workspace, remaining)
    workspace.tab.toast_messages.append(f"Removed {removed_name}. Undo brings it back.")


def set_saved_models(workspace: Workspace, saved_models: Mapping[str, SavedModel]) -> None:
    history = workspace.history
    history.push_settings(replace(history.current, saved_models=FrozenDict(saved_models)))
