"""The sidebar's selectors for the target and the predictors.

In a wide table, the predictors are selected by a rule, which is a mode and a value: all except some
names, only some names, or the names that match a pattern.
"""

from fnmatch import fnmatchcase
from typing import Any

import streamlit as st

from lrdash.data.detection import defaults
from lrdash.ui.components import widgets
from lrdash.ui.state.binding import Setting
from lrdash.ui.state.control_labels import CONTROL_LABELS
from lrdash.ui.state.tab_state import MODEL_PREFIX
from lrdash.ui.state.workspace import Workspace
from lrdash.utils.formatting import format_count

MAX_LISTED_PREDICTORS = 40  # a table with more candidates uses a rule
MAX_RULE_NAMES = 5 * MAX_LISTED_PREDICTORS  # a longer list is replaced by its complement
SELECTION_MODES = {"except": "All except", "only": "Only", "pattern": "Matching"}


def has_many_columns(workspace: Workspace) -> bool:
    """Return whether the predictors are selected by a rule."""
    candidate_count = len(workspace.columns.by_name) - 1  # all but the target
    return candidate_count > MAX_LISTED_PREDICTORS


def resolve_selection(workspace: Workspace, mode: str, value: Any) -> list[str]:
    """Return the predictors that a rule selects.

    mode: a key of `SELECTION_MODES`.
    value: a list of names or, for "pattern", a string of comma-separated glob patterns. An empty
        value selects all the default predictors.
    """
    default_predictors = workspace.default_predictors.included
    if mode == "pattern":
        patterns = _parse_patterns(value)
        return [name for name in default_predictors if _matches_any_pattern(name, patterns)]
    names = set(map(str, value))
    if mode == "only" and names:
        return list(value)
    return [name for name in default_predictors if name not in names]


def _parse_patterns(text: str) -> list[str]:
    """Return case-folded glob patterns. A part of `text` with no wildcard matches a substring."""
    patterns = []
    for part in text.split(","):
        pattern = part.strip().casefold().replace("[", "[[]")  # a bracket matches only itself
        if "*" in pattern or "?" in pattern:
            patterns.append(pattern)
        elif pattern:
            patterns.append(f"*{pattern}*")
    return patterns or ["*"]


def _matches_any_pattern(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name.casefold(), pattern) for pattern in patterns)


def _find_equivalent_rules(workspace: Workspace) -> dict[str, Any]:
    """Return the value, by mode, of each rule that selects exactly the current predictors."""
    predictors = set(workspace.predictors)
    excluded = [name for name in workspace.default_predictors.included if name not in predictors]
    # If two candidates with the same mode both match, the later one is used.
    candidates: list[tuple[str, Any]] = [
        ("except", excluded),
        ("only", workspace.predictors),
        ("only", []),
        ("pattern", ""),
        ("pattern", workspace.view.get("pattern", str, "")),
    ]
    rules = {
        mode: value
        for mode, value in candidates
        if set(resolve_selection(workspace, mode, value)) == predictors
    }
    if "except" in rules and "only" in rules:
        longer_mode = max(("except", "only"), key=lambda mode: len(rules[mode]))
        if len(rules[longer_mode]) > MAX_RULE_NAMES:
            del rules[longer_mode]
    return rules


def get_selection_rule(workspace: Workspace) -> tuple[str, Any]:
    """Return the mode and value of a rule that selects the current predictors.

    The mode is the one that the user chose if possible, or else the one with the shortest value.
    """
    rules = _find_equivalent_rules(workspace)
    mode = workspace.view.get("pick", str, "except")
    if mode not in rules:
        mode = min(rules, key=lambda candidate: len(rules[candidate]))
    return mode, rules[mode]


def render_variable_selectors(workspace: Workspace) -> None:
    """Render the selectors for the target and the predictors."""
    targets = workspace.call_on_columns(defaults.list_target_columns)
    widgets.render_select(workspace["target"], CONTROL_LABELS["target"], targets)
    candidates = [name for name in workspace.columns.by_name if name != workspace.target]
    if has_many_columns(workspace):
        _render_rule_editor(workspace, candidates)
    else:
        widgets.render_multiselect(
            workspace["predictors"], CONTROL_LABELS["predictors"], candidates
        )


def _render_rule_editor(workspace: Workspace, candidates: list[str]) -> None:
    mode, value = get_selection_rule(workspace)

    def set_mode(new_mode: str) -> None:
        workspace.view.set("pick", new_mode)
        if new_mode not in _find_equivalent_rules(workspace):
            workspace.update_design(predictors=None)

    def set_value(new_value: Any) -> None:
        workspace.view.set("pick", mode)
        workspace.view.set("pattern", new_value if mode == "pattern" else None)
        predictors = resolve_selection(workspace, mode, new_value) if new_value else None
        workspace.update_design(predictors=predictors)

    mode_setting = Setting(f"{MODEL_PREFIX}pick", mode, set_mode)
    widgets.render_segmented_control(mode_setting, CONTROL_LABELS["predictors"], SELECTION_MODES)
    value_setting = Setting(MODEL_PREFIX + mode, value, set_value)
    if mode == "pattern":
        widgets.render_text_input(
            value_setting,
            "Pattern",
            max_chars=200,
            placeholder="Such as nm10*, nm12??",
            label_visibility="collapsed",
        )
    else:
        widgets.render_multiselect(
            value_setting,
            "Columns",
            workspace.default_predictors.included if mode == "except" else candidates,
            select_all=False,
            placeholder="Choose columns",
            label_visibility="collapsed",
        )
    st.caption(f"{len(workspace.predictors):,} of {format_count(len(candidates), 'column')}")
