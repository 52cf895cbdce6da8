"""The editor for row conditions, which define both the filter and the held-out range."""

import datetime
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import streamlit as st

from lrdash.data.columns import Column
from lrdash.data.expressions import (
    IS_MISSING,
    IS_NOT_MISSING,
    MISSING_TESTS,
    ROW_NUMBER,
    Condition,
    format_conditions,
)
from lrdash.data.preprocessing.transforms import get_condition_column
from lrdash.ui.components import widgets
from lrdash.ui.components.column_input import render_column_input
from lrdash.ui.components.display import escape_markdown
from lrdash.ui.state.binding import Setting
from lrdash.ui.state.tab_state import MODEL_PREFIX
from lrdash.ui.state.workspace import Workspace

ConditionField = Literal["where", "holdout_where"]

MAX_LISTED_LEVELS = 2000
_BOUND_INPUT_WIDTH = 130
_MISSING_TEST_LABELS = {"": "Any", IS_MISSING: "Is missing", IS_NOT_MISSING: "Is not missing"}


def render_condition_editor(workspace: Workspace, field: ConditionField, label: str) -> None:
    """Render inputs for the conditions on one column, and a button to remove each condition.

    field: the field of `DesignSpec` that holds the (column, operator, value) conditions.
    label: the label of the column selector.
    """
    conditions: tuple[Condition, ...] = getattr(workspace.design_spec, field)
    columns = workspace.unfiltered_columns if field == "where" else workspace.columns
    column_labels = {ROW_NUMBER: "(row number)"} if workspace.has_row_numbers else {}
    column_labels |= {name: name for name in columns.by_name}
    default_name = conditions[-1][0] if conditions else None
    with st.container(horizontal=True, vertical_alignment="bottom"):
        column_name = widgets.render_select(
            workspace.view[f"{field}_by"], label, column_labels, default_name
        )
        column = get_condition_column(columns, column_name)
        make_setting = partial(_make_condition_setting, workspace, field, column_name)
        if column.kind in ("category", "yes/no"):
            levels = column.levels[:MAX_LISTED_LEVELS] or ("no", "yes")
            widgets.render_multiselect(make_setting("in"), "Is any of", levels, placeholder="Any")
        elif column.kind == "number":
            _render_number_bound(workspace, make_setting(">="), "From", column, column.low)
            _render_number_bound(workspace, make_setting("<="), "To", column, column.high)
        else:
            _render_date_bound(make_setting(">="), "From")
            _render_date_bound(make_setting("<="), "To")
        if column.missing_count:
            _render_missing_test(workspace, field, column_name)
    # A column of the table that has the same name takes precedence over the row number.
    if column_name == ROW_NUMBER and ROW_NUMBER not in columns.by_name:
        _render_numbering_note(workspace)
    _render_remove_buttons(workspace, field, conditions)


def _make_condition_setting(
    workspace: Workspace, field: ConditionField, column_name: str, operator: str
) -> Setting:
    """Return the setting for the value of one condition. None or [] removes the condition."""

    def is_edited(condition: Condition) -> bool:
        return condition[:2] == (column_name, operator)

    def set_value(value: Any) -> None:
        added = [] if value in (None, []) else [(column_name, operator, value)]
        _replace_conditions(workspace, field, column_name, is_edited, added)

    edited_condition = next(filter(is_edited, getattr(workspace.design_spec, field)), None)
    current_value = edited_condition[2] if edited_condition else None
    return Setting(f"{MODEL_PREFIX}{field} {column_name} {operator}", current_value, set_value)


def _render_missing_test(workspace: Workspace, field: ConditionField, column_name: str) -> None:
    """Render the choice between "is missing", "is not missing" and no condition."""

    def is_edited(condition: Condition) -> bool:
        return condition[0] == column_name and condition[1] in MISSING_TESTS

    def set_comparison(comparison: str) -> None:
        added = [(column_name, comparison, None)] if comparison else []
        _replace_conditions(workspace, field, column_name, is_edited, added)

    edited_condition = next(filter(is_edited, getattr(workspace.design_spec, field)), None)
    comparison = edited_condition[1] if edited_condition else ""
    setting = Setting(f"{MODEL_PREFIX}{field} {column_name} missing", comparison, set_comparison)
    widgets.render_select(setting, "Missing values", _MISSING_TEST_LABELS, width=160)


def _replace_conditions(
    workspace: Workspace,
    field: ConditionField,
    column_name: str,
    is_replaced: Callable[[Condition], bool],
    added: list[Condition],
) -> None:
    current_conditions = getattr(workspace.history.current.design, field)
    conditions = [condition for condition in current_conditions if not is_replaced(condition)]
    workspace.view.set(f"{field}_by", column_name)
    workspace.update_design(**{field: conditions + added})


def _render_number_bound(
    workspace: Workspace, setting: Setting, label: str, column: Column, data_bound: float
) -> None:
    is_all_missing = column.missing_count == len(column.values)
    placeholder = "" if is_all_missing else column.format_value(data_bound)
    render_column_input(
        workspace, setting, column.name, label, placeholder=placeholder, width=_BOUND_INPUT_WIDTH
    )


def _render_date_bound(setting: Setting, label: str) -> None:
    """Render a date input for a setting that is an ISO 8601 string. Any time of day is ignored."""
    date = None
    if setting.value:
        date = datetime.date.fromisoformat(setting.value[: len("YYYY-MM-DD")])
    widget = widgets.bind_widget(
        setting, setting.value, serialize=lambda _: date, deserialize=_format_optional_date
    )
    st.date_input(
        label, date, datetime.date.min, datetime.date.max, widget.key, width=_BOUND_INPUT_WIDTH
    )


def _format_optional_date(date: datetime.date | None) -> str | None:
    return str(date) if date else None


def _render_numbering_note(workspace: Workspace) -> None:
    first_row = workspace.unfiltered_columns.row_labels[0]
    if first_row != 1:
        st.markdown(
            f"Rows are numbered as in the file, so the first row of data is **{first_row}**."
        )


def _render_remove_buttons(
    workspace: Workspace, field: ConditionField, conditions: tuple[Condition, ...]
) -> None:
    with st.container(horizontal=True):
        for condition in conditions:
            remaining = [other for other in conditions if other != condition]
            widgets.render_button(
                escape_markdown(format_conditions([condition])),
                partial(workspace.update_design, **{field: remaining}),
                key_prefix=f"{field}{condition!r}",
                help="Remove",
                icon=":material/close:",
            )
