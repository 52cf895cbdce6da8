"""Shareable links: the URL's query parameters hold the settings and the view of a sample.

The URL holds nothing about a user's own data. A link is a stored format, now at version 1, so the
parameter names and values in this module must never change.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import streamlit as st

from lrdash.data.expressions import serialize_formulas
from lrdash.data.structure import serialize_structure
from lrdash.methods.registry import METHODS
from lrdash.methods.ridge import TEXTBOOK_PENALTIES
from lrdash.ui.components import predictor_selector
from lrdash.ui.components.widgets import is_number
from lrdash.ui.runtime import streamlit_patches
from lrdash.ui.sources import datasets
from lrdash.ui.state.dataset import DataSource
from lrdash.ui.state.model_settings import DEFAULT_DESIGN, PER_PAGE_FIELDS, ModelSettings
from lrdash.ui.state.reading_options import freeze_options
from lrdash.ui.state.tab_state import PendingLink, TabState
from lrdash.ui.state.workspace import (
    DEGREES,
    HOLDOUT_FRACTIONS,
    LEAVE_ONE_OUT,
    MAX_POOL_BELOW,
    MAX_SEED,
    Workspace,
)
from lrdash.utils.errors import DataError
from lrdash.utils.records import get_field_values

MAX_LINK_PARAMETERS = 200

# By parameter, the internal values that a link represents differently: {internal: in a link}.
_LINK_VALUES: dict[str, dict[Any, Any]] = {
    "view": {
        "fit": "Fit",
        "coefficients": "Coefficients",
        "diagnostics": "Diagnostics",
        "downloads": "Downloads",
        "lesson": "How it works",
    },
    "data_tab": {
        "table": "Table",
        "columns": "Columns",
        "charts": "Charts",
        "terms": "Terms",
        "rows": "Rows",
    },
    "predict_tab": {
        "type": "Type values",
        "upload": "Upload rows",
        "paste": "Paste rows",
        "calibrate": "x from y",
    },
    "skip": {
        **{name: name.replace("_", " ").capitalize() for name in METHODS},
        "ols": "Least squares",
        "lwlr": "LWLR",
        "lars": "LARS",
    },
    "folds": {LEAVE_ONE_OUT: 0},
}
_SHARED_DESIGN_DEFAULTS = {
    name: value
    for name, value in get_field_values(DEFAULT_DESIGN).items()
    if name not in PER_PAGE_FIELDS
}
_ALLOWED_VALUES = {"holdout": HOLDOUT_FRACTIONS, "degree": DEGREES}
_MAX_VALUES = {"seed": MAX_SEED, "pool_below": MAX_POOL_BELOW}
# Leftover parameters with these prefixes are not view state. They list the excluded rows of another
# recipe, or the predictors, which the design already has.
_NON_VIEW_PREFIXES = ("leave_out", "except", "only")


def _decode_parameter(name: str, text: str) -> Any:
    value = _parse_json_or_text(text)
    if name not in _LINK_VALUES:
        return value
    pairs = [(link_value, internal) for internal, link_value in _LINK_VALUES[name].items()]
    return _translate_value(name, value, pairs)


def _encode_parameter(name: str, value: Any) -> str:
    if name in _LINK_VALUES:
        value = _translate_value(name, value, _LINK_VALUES[name].items())
    # A string needs no quotes unless it would be parsed as JSON.
    if isinstance(value, str) and _parse_json_or_text(value) == value:
        return value
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def _parse_json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _translate_value(name: str, value: Any, pairs: Iterable[tuple[Any, Any]]) -> Any:
    """Return the replacement for `value`, or `value` itself if it has none.

    pairs: (original, replacement). They are searched linearly, since `value` may be unhashable.
    """
    if name == "skip" and isinstance(value, list):
        return [_translate_value(name, str(item), pairs) for item in value]
    for original, replacement in pairs:
        if original == value:
            return replacement
    return value


def read_link(tab: TabState) -> None:
    """Read the URL into `tab.pending_link`, if the user followed a link or went Back or Forward.

    In any other run the URL is one that the server wrote, and it may be out of date.
    """
    query_params = st.query_params.to_dict()
    uses_sample = tab.app_state.get("source", str, "sample") == "sample"
    is_new_link = tab.query_params is None
    if not is_new_link and not streamlit_patches.is_history_navigation():
        return
    # Navigating the browser's history must not replace a file that the user has open.
    if uses_sample and (query_params or is_new_link):
        items = list(query_params.items())[:MAX_LINK_PARAMETERS]
        link = {name: _decode_parameter(name, text) for name, text in items}
        tab.pending_link = _apply_source_parameters(tab, link)
    tab.query_params = query_params


def _apply_source_parameters(tab: TabState, link: dict[str, Any]) -> PendingLink:
    """Apply the parameters that are needed before the data is loaded, and return the others."""
    if link and link.keys() != {"view"}:
        # A link's settings are for one sample, which must not then change with the page.
        link.setdefault("sample", tab.default_sample)
    app_state = tab.app_state
    for name in ("sample", "view"):
        app_state.set(name, link.pop(name, None))
    study = tab.get_study(datasets.get_sample_name())
    options: dict[str, Any] = {}
    types = link.pop("types", None)
    if isinstance(types, dict):
        options["types"] = {name: kind for name, kind in types.items() if kind == "category"}
    for name in [name for name in link if name.startswith(f"{datasets.GENERATOR}.")]:
        value = link.pop(name)
        if study.id == datasets.GENERATOR and isinstance(value, str | int | float):
            options[name] = value
    previous = study.settings
    study.history.amend_settings(previous, replace(previous, reading=freeze_options(options)))
    return PendingLink(link, previous)


def apply_link(tab: TabState, source: DataSource, pending_link: PendingLink) -> None:
    """Replace the settings and view state of a sample by those of `pending_link`.

    A parameter with an invalid value is left at its default. Saved models are retained.
    """
    link = dict(pending_link.parameters)
    previous = pending_link.previous_settings
    history = source.study.history
    dataset = datasets.load_dataset(source, history.current.reading)
    default_settings = ModelSettings(reading=dataset.reading, saved_models=previous.saved_models)
    workspace = Workspace(tab, dataset, default_settings)
    settings = _parse_design_parameters(workspace, link)
    settings = _parse_page_parameters(settings, link)
    view_values = {
        name: value for name, value in link.items() if not name.startswith(_NON_VIEW_PREFIXES)
    }
    workspace.view.clear()
    workspace.view.values.update(view_values)
    if previous.fingerprint:  # the sample was open before, so Undo can return to those settings
        history.amend_settings(history.current, previous)
        history.push_settings(settings)
    else:
        history.amend_settings(history.current, settings)
    tab.pending_link = None


def _parse_design_parameters(workspace: Workspace, link: dict[str, Any]) -> ModelSettings:
    """Return `workspace.settings` with the shared design's parameters, popped from `link`."""
    settings = replace(workspace.settings, rows_identity=workspace.dataset.rows_identity)
    link["leave_out"] = link.pop(workspace.dataset.rows_identity, None)
    selects_by_rule = predictor_selector.has_many_columns(workspace)
    if selects_by_rule:
        link.pop("predictors", None)
    for name in _SHARED_DESIGN_DEFAULTS:
        value = link.pop(name, None)
        if _is_allowed_value(name, value):
            with suppress(DataError, RecursionError):
                settings = settings.with_design(**{name: value})

    mode = str(link.get("pick", "except"))
    if selects_by_rule and mode in predictor_selector.SELECTION_MODES:
        rule = link.get(mode)
        expected_type = str if mode == "pattern" else list
        if rule and isinstance(rule, expected_type):
            linked_workspace = replace(workspace, settings=settings)
            predictors = predictor_selector.resolve_selection(linked_workspace, mode, rule)
            settings = settings.with_design(predictors=predictors)
    return settings


def _parse_page_parameters(settings: ModelSettings, link: dict[str, Any]) -> ModelSettings:
    """Return `settings` with every "page.name" model parameter, popped from `link`."""
    # The only grid that a link can request is ridge's textbook one.
    uses_textbook_grid = link.pop("ridge.textbook", None) is True
    link["ridge.grid"] = TEXTBOOK_PENALTIES if uses_textbook_grid else None
    for page in METHODS:
        for name in _list_page_parameters(settings, page):
            value = link.pop(f"{page}.{name}", None)
            if _is_allowed_value(name, value) and (name != "grid" or page == "ridge"):
                with suppress(DataError):
                    settings = settings.with_page(page, **{name: value})
    return settings


def _list_page_parameters(settings: ModelSettings, page: str) -> list[str]:
    """Return the names of a page's settings, in the order in which they must be applied.

    The scaling is first, because it resets other settings. The tuning parameter is last, because
    its allowed range can depend on the others.
    """
    tuning_parameter = METHODS[page].tuning_parameter
    tuning_name = tuning_parameter.name if tuning_parameter else None
    names = settings.get_page_values(page)
    return sorted(names, key=lambda name: (name != "scaling", name == tuning_name))


def _is_allowed_value(name: str, value: Any) -> bool:
    """Apply the checks that a spec's own validation lacks.

    A spec would accept a dict in place of a list, and values that the controls do not offer.
    """
    if name in ("predictors", "also") or isinstance(_SHARED_DESIGN_DEFAULTS.get(name), tuple):
        return isinstance(value, list)
    if name in _MAX_VALUES:
        return is_number(value, 0, _MAX_VALUES[name])
    if name in _ALLOWED_VALUES:
        return value in _ALLOWED_VALUES[name]
    return value is not None


def is_url_current(tab: TabState) -> bool:
    """Return whether the browser's URL is the last one written. Changing page clears its query."""
    return tab.query_params == st.query_params.to_dict()


def write_link(tab: TabState, workspace: Workspace | None) -> None:
    """Write `workspace` to the URL if its data is a sample, and otherwise clear the query."""
    values = {}
    if workspace and workspace.dataset.source.sample:
        values = _collect_link_values(workspace)
    query_params = {
        name: _encode_parameter(name, value) for name, value in values.items() if value is not None
    }
    # `st.query_params` is the URL as it was when the browser requested this run, and the server's
    # last update may still be in transit. The new URL must therefore be compared with both.
    if query_params != tab.query_params or not is_url_current(tab):
        st.query_params.from_dict(query_params)
    tab.query_params = query_params


def _collect_link_values(workspace: Workspace) -> dict[str, Any]:
    """Return the unencoded parameters of a link. None marks a parameter to omit."""
    source = workspace.dataset.source
    model_values = _collect_model_values(workspace)
    view_values = _collect_view_values(workspace)
    app_values = {"sample": source.sample, "view": workspace.tab.app_state["view"].value}
    return app_values | workspace.dataset.reading | model_values | view_values


def _collect_model_values(workspace: Workspace) -> dict[str, Any]:
    requested = workspace.settings.design
    design = replace(workspace.design_spec, structure=workspace.requested_structure)
    non_defaults = replace(workspace.settings, design=design).list_non_defaults()
    values = {}
    for (page, name), value in non_defaults.items():
        parameter = f"{page}.{name}" if page else name
        values[parameter] = value

    # `design_spec` names the target and the predictors even if they are the defaults.
    if requested.target != workspace.target:
        del values["target"]
    if requested.predictors is None or predictor_selector.has_many_columns(workspace):
        del values["predictors"]
    if "structure" in values:
        values["structure"] = serialize_structure(values["structure"])
    if "derived" in values:
        values["derived"] = serialize_formulas(values["derived"])
    if excluded_rows := values.pop("leave_out", None):
        values[workspace.dataset.rows_identity] = excluded_rows
    if missing_codes := values.get("missing_codes"):
        values["missing_codes"] = {
            column: codes[0] if len(codes) == 1 else codes
            for column, codes in missing_codes.items()
        }
    if values.pop("ridge.grid", None):
        values["ridge.textbook"] = True
    return values


def _collect_view_values(workspace: Workspace) -> dict[str, Any]:
    values = {
        name: value
        for name, value in workspace.view.values.items()
        if name not in ("pick", "pattern")
    }
    if predictor_selector.has_many_columns(workspace):
        mode, rule = predictor_selector.get_selection_rule(workspace)
        values["pick"] = None if mode == "except" else mode
        values[mode] = rule or None
    return values
