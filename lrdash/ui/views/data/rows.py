"""The Rows tab of the Data page: the filter, missing values, excluded rows and validation."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import streamlit as st

from lrdash.data.design.matrix import Design
from lrdash.report import tables
from lrdash.ui.components import controls, widgets
from lrdash.ui.components.display import escape_markdown, render_table
from lrdash.ui.state.binding import Setting
from lrdash.ui.state.control_labels import CONTROL_LABELS
from lrdash.ui.state.tab_state import MODEL_PREFIX
from lrdash.ui.state.workspace import HOLDOUT_FRACTIONS, Workspace
from lrdash.ui.views.data import conditions, structure
from lrdash.utils.arrays import Indices
from lrdash.utils.errors import DataError
from lrdash.utils.formatting import format_list

MAX_EXCLUDED_ROWS = 10_000
_HOLDOUT_MODE_LABELS = {"share": "A share of the rows", "range": "A range that I choose"}

_RANGE_SEPARATOR = re.compile(r"\s*(-|–|—|\.\.|\bto\b)\s*")
_TOKEN = re.compile(r"[^\s,;]+")
_ROW_OR_RANGE = re.compile(r"\d{1,12}(-\d{1,12})?")


def render_controls(workspace: Workspace) -> None:
    """Render the controls that choose the rows for every method."""
    left_column, right_column = st.columns(2, gap="large")
    with left_column:
        st.subheader(CONTROL_LABELS["where"], anchor=False)
        conditions.render_condition_editor(workspace, "where", "Use only some rows, by")
        st.subheader("Missing values and excluded rows", anchor=False)
        _render_missing_value_controls(workspace)
        if workspace.has_row_numbers:
            _render_excluded_rows_input(workspace)
    with right_column:
        st.subheader("Validation", anchor=False)
        structure.render_structure_control(workspace, "rows")
        _render_holdout_controls(workspace)
        controls.render_fold_controls(workspace)


def render_summary(design: Design) -> None:
    """Render the number of rows that were dropped because of each column, if any were."""
    if design.dropped:
        st.subheader("Missing values by column", anchor=False)
        render_table(tables.summarize_dropped_rows(design))


def _render_missing_value_controls(workspace: Workspace) -> None:
    widgets.render_segmented_control(
        workspace["missing"],
        CONTROL_LABELS["missing"],
        {"drop": "Drop the row", "fill": "Impute it"},
        width="content",
        help="Numbers get their column's median; categories get a level of their own.",
    )
    codes_by_column = workspace.design_spec.missing_codes
    if codes_by_column:
        column_names = format_list(codes_by_column)
        st.caption(escape_markdown(f"Codes are treated as missing in {column_names}."))
        widgets.render_button(
            "Treat them as numbers again", partial(workspace.update_design, missing_codes={})
        )


def _render_holdout_controls(workspace: Workspace) -> None:
    def set_mode(new_mode: str) -> None:
        workspace.view.set("hold_out", new_mode)
        workspace.update_design(holdout=0, holdout_where=())

    if workspace.design_spec.holdout_where:
        mode = "range"
    elif workspace.design_spec.holdout:
        mode = "share"
    else:
        mode = workspace.view["hold_out"].value
    mode = widgets.render_segmented_control(
        Setting(f"{MODEL_PREFIX}hold out", mode, set_mode),
        CONTROL_LABELS["holdout"],
        _HOLDOUT_MODE_LABELS,
        width="content",
        help="No method sees these rows, so they serve as an independent test set.",
    )
    if mode == "share":
        widgets.render_option_slider(
            workspace["holdout"],
            "Hold out a share of the rows",
            HOLDOUT_FRACTIONS,
            default=0,
            format_value="{:.0%}".format,
            label_visibility="collapsed",
        )
    else:
        conditions.render_condition_editor(workspace, "holdout_where", "Hold out some rows, by")


def _render_excluded_rows_input(workspace: Workspace) -> None:
    widgets.render_parsed_input(
        workspace["leave_out"],
        CONTROL_LABELS["leave_out"],
        parse_text=partial(_parse_excluded_rows, workspace),
        format_value=_format_row_ranges,
        placeholder="Such as 5, 6, 10-15",
        help="Or select points on a method's Diagnostics tab. Delete one here to put it back.",
    )


def _format_row_ranges(rows: Sequence[int]) -> str:
    """Format row labels as "5, 6, 10-15", with a range for three or more consecutive labels."""
    sorted_rows = np.sort(rows)
    run_starts = np.flatnonzero(np.diff(sorted_rows) > 1) + 1
    tokens = []
    for run in np.split(sorted_rows, run_starts):
        if len(run) > 2:
            tokens.append(f"{run[0]}-{run[-1]}")
        else:
            tokens.extend(map(str, run))
    return ", ".join(tokens)


def _parse_excluded_rows(workspace: Workspace, text: str) -> tuple[int, ...]:
    """Return the row labels that a text such as "5, 6, 10-15" names.

    If some tokens match no row, this excludes the rows of the others and then raises `DataError`.
    """
    row_labels = np.sort(workspace.unfiltered_columns.row_labels)
    excluded_mask = np.zeros(len(row_labels), dtype=bool)
    unmatched_tokens = []
    for token in _TOKEN.findall(_RANGE_SEPARATOR.sub("-", text)):
        matched = _match_rows(token, row_labels)
        excluded_mask[matched] = True
        if not len(row_labels[matched]):
            unmatched_tokens.append(f'"{token}"')
    excluded_count = excluded_mask.sum()
    if excluded_count > MAX_EXCLUDED_ROWS:
        raise DataError(
            f"{excluded_count:,} rows exceed the limit of {MAX_EXCLUDED_ROWS:,} that can be left "
            "out. Delete the others from the file."
        )
    rows = tuple(row_labels[excluded_mask].tolist())
    if unmatched_tokens:
        workspace.update_design(leave_out=rows)
        raise DataError(
            f"no row matches {format_list(unmatched_tokens)}. Row numbers run from "
            f"{row_labels[0]} to {row_labels[-1]}: type them like 5, 6, 10-15."
        )
    return rows


def _match_rows(token: str, row_labels: Indices) -> slice:
    """Return the slice of the sorted `row_labels` that a token such as "5" or "10-15" names."""
    if not _ROW_OR_RANGE.fullmatch(token):
        return slice(0, 0)
    bounds = [int(number) for number in token.split("-")]
    start = row_labels.searchsorted(min(bounds))
    stop = row_labels.searchsorted(max(bounds), side="right")
    return slice(start, stop)
