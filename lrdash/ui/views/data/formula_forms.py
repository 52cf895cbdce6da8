"""The inputs for each kind of derived column. A form returns None until it is complete."""

import re
from collections.abc import Callable
from typing import NamedTuple

import streamlit as st

from lrdash.data.columns import NUMERIC_KINDS
from lrdash.data.derivations import MAX_EDGES, MAX_LAG, Bins, Difference, Lag, RowMean
from lrdash.data.detection.panels import list_factor_columns
from lrdash.data.detection.series_layout import find_time_and_group
from lrdash.data.expressions import OPERATOR_SYMBOLS, Formula
from lrdash.ui.components import widgets
from lrdash.ui.state.binding import Setting
from lrdash.ui.state.view_state import ViewState
from lrdash.ui.state.workspace import Workspace

_CONSTANT_OPTION = ""  # it cannot collide with a column's name, which is never empty
_DEFAULT_CONSTANT = 1
_EDGE_SEPARATOR = re.compile(r"[\s;]+|,(?:\s+|$)")  # a comma between digits is a decimal mark
_INTEGER_LIST = re.compile(r"\d+(,\d+){2,}")


class FormulaForm(NamedTuple):
    label: str
    render: Callable[[Workspace, ViewState], Formula | None]


def _list_columns(workspace: Workspace, *kinds: str) -> list[str]:
    return [name for name, column in workspace.columns.by_name.items() if column.kind in kinds]


def _render_arithmetic_form(workspace: Workspace, form_state: ViewState) -> Formula:
    names = _list_columns(workspace, *NUMERIC_KINDS, "date")
    left_operand = _render_operand(form_state, "left", "First", names)
    operator = widgets.render_segmented_control(
        form_state["sign"], "Operator", OPERATOR_SYMBOLS, default="/", width="content"
    )
    rotated_names = names[1:] + names[:1]  # so that the two operands have different defaults
    return left_operand, operator, _render_operand(form_state, "right", "Second", rotated_names)


def _render_operand(
    form_state: ViewState, view_key: str, label: str, column_names: list[str]
) -> str | float:
    """Render the inputs for one operand, and return a column's name or a constant."""
    option_labels = {name: name for name in column_names} | {_CONSTANT_OPTION: "(a number)"}
    option = widgets.render_select(form_state[view_key], label, option_labels, width=300)
    if option != _CONSTANT_OPTION:
        return option
    constant = widgets.render_number_input(
        form_state[f"{view_key}_number"], f"{label} number", _DEFAULT_CONSTANT, width=300
    )
    return _DEFAULT_CONSTANT if constant is None else constant


def retain_operands(form_state: ViewState, formula: Formula) -> None:
    """Update the form after `formula` is added, so that another click has nothing new to add."""
    if isinstance(formula, tuple):
        for key, operand in zip(("left", "right"), formula[::2], strict=True):
            form_state.set(key, operand if isinstance(operand, str) else _CONSTANT_OPTION)
    for key in ("items", "reverse", "min_answered"):
        form_state.set(key, None)


def _render_scale_form(workspace: Workspace, form_state: ViewState) -> Formula | None:
    names = _list_columns(workspace, *NUMERIC_KINDS)
    items = widgets.render_multiselect(
        form_state["items"], "Items", names, placeholder="Choose two or more"
    )
    with st.container(horizontal=True):
        reverse = widgets.render_multiselect(
            form_state["reverse"],
            "Reversed items",
            items,
            placeholder="None",
            help="They are reversed within the range of all the items' answers.",
        )
        if len(items) < 2:
            return None
        min_answered = widgets.render_select(
            form_state["min_answered"],
            "Minimum answered",
            range(1, len(items) + 1),
            RowMean(items).required_count,
            width=140,
        )
    return RowMean(items, reverse, min_answered)


def _render_shift_form(workspace: Workspace, form_state: ViewState) -> Formula:
    default_time, default_group = workspace.call_on_columns(
        find_time_and_group, workspace.structure, None, None
    )
    with st.container(horizontal=True):
        column = widgets.render_select(
            form_state["column"],
            "Source column",
            _list_columns(workspace, *NUMERIC_KINDS),
            workspace.target,
        )
        periods = widgets.render_integer_input(
            form_state["periods"], "Periods back", 1, MAX_LAG, width=140
        )
    with st.container(horizontal=True):
        time = widgets.render_select(
            form_state["time"], "Time", list(workspace.columns.by_name), default_time
        )
        names = filter(None, [default_group, *workspace.call_on_columns(list_factor_columns)])
        group_labels = {"": "(one series)"} | {name: name for name in names}
        group = widgets.render_select(
            form_state["group"], "Within each", group_labels, default_group
        )
    is_difference = form_state.get("kind", str, "") == Difference.kind
    return (Difference if is_difference else Lag)(column, periods, time, group or None)


def _render_bins_form(workspace: Workspace, form_state: ViewState) -> Formula | None:
    column = widgets.render_select(
        form_state["column"], "Source column", _list_columns(workspace, *NUMERIC_KINDS)
    )
    stored = form_state["edges"]
    is_valid = isinstance(stored.value, list) and all(map(widgets.is_number, stored.value))
    edges = stored.value[:MAX_EDGES] if is_valid else []
    widgets.render_parsed_input(
        Setting(stored.name, edges, stored.set),
        "A new band starts at",
        parse_text=_parse_edges,
        format_value=lambda numbers: ", ".join(f"{number:.15g}" for number in numbers),
        placeholder="Such as 30, 50",
    )
    return Bins(column, edges) if edges else None


def _parse_edges(text: str) -> list[float | None]:
    tokens = text.split(",") if _INTEGER_LIST.fullmatch(text) else _EDGE_SEPARATOR.split(text)
    return [widgets.parse_number(token) for token in tokens if token]


FORMULA_FORMS = {
    "arithmetic": FormulaForm("Arithmetic", _render_arithmetic_form),
    RowMean.kind: FormulaForm("Scale score", _render_scale_form),
    Lag.kind: FormulaForm("Lag", _render_shift_form),
    Difference.kind: FormulaForm("Change", _render_shift_form),
    Bins.kind: FormulaForm("Bands", _render_bins_form),
}
