"""Warnings about a few zero or negative values in a column of positive measurements."""

from functools import partial

import streamlit as st

from lrdash.data.detection import defaults
from lrdash.ui.components import widgets
from lrdash.ui.components.display import escape_markdown
from lrdash.ui.state.workspace import Workspace
from lrdash.utils.formatting import format_rows

MAX_CHECKED_COLUMNS = 50


def find_implausible_zeros(workspace: Workspace) -> dict[str, list[int]]:
    """Return, by column, the labels of the affected rows that the user has not yet excluded."""
    rows_by_column = {}
    for column_name in [workspace.target, *workspace.predictors][:MAX_CHECKED_COLUMNS]:
        indices = workspace.call_on_columns(defaults.find_implausible_zeros, column_name)
        row_labels = workspace.columns.row_labels[indices].tolist()
        rows = [row for row in row_labels if row not in workspace.design_spec.leave_out]
        if rows:
            rows_by_column[column_name] = rows
    return rows_by_column


def describe_implausible_zeros(column_name: str, rows: list[int]) -> str:
    """Return the plain-text warning for one column."""
    return (
        f"{column_name} is zero or less in {format_rows(rows)}, and well above zero in all the "
        "others. Is that possible?"
    )


def render_implausible_zeros(workspace: Workspace) -> None:
    """Render a warning for each affected column, with a button that excludes its rows."""
    for column_name, rows in find_implausible_zeros(workspace).items():
        with st.container(horizontal=True, vertical_alignment="center"):
            warning = escape_markdown(describe_implausible_zeros(column_name, rows))
            st.markdown(f":orange[:material/flag:] {warning}")
            widgets.render_button(
                f"Leave out {format_rows(rows)}",
                partial(workspace.exclude_rows, rows),
                key_prefix=f"zeros in {column_name}",
            )
