"""The import report: how a file was parsed, what was ambiguous, and the controls to override it."""

from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from lrdash.data.detection import defaults
from lrdash.data.spec import COUNT_WEIGHTING
from lrdash.readers import ENCODINGS, reshaping
from lrdash.readers.options import ALL_TABLES
from lrdash.readers.table import Reading, Table
from lrdash.ui.components import widgets
from lrdash.ui.components.display import escape_markdown, render_bullets
from lrdash.ui.state.binding import Setting
from lrdash.ui.state.control_labels import CONTROL_LABELS
from lrdash.ui.state.dataset import Dataset, DataSource
from lrdash.ui.state.reading_options import TABLE_OPTIONS, omit_options
from lrdash.ui.state.study import Study
from lrdash.ui.state.tab_state import current_tab
from lrdash.ui.state.user_file import UserFile
from lrdash.ui.state.workspace import Workspace
from lrdash.ui.views.data import cell_range
from lrdash.utils.formatting import format_count, format_list

MAX_PREVIEW_ROWS = 200
MAX_PREVIEW_COLUMNS = 100
SUMMARY_ROWS = 3

_OPTION_WIDTH = 175
_GRID_FORMATS = ("text", "xlsx", "xls", "ods")  # those in which the header row must be detected
_WORKBOOK_SIGNATURES = (b"PK", b"\xd0\xcf")  # ZIP for .xlsx and .ods, and OLE for .xls
_PREVIEW_LABELS = {"table": "The table", "cells": "The file's cells"}
_SEPARATOR_LABELS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "spaces"}
_DECIMAL_LABELS = {".": "point", ",": "comma"}
_TYPE_LABELS = {
    "number": "Number",
    "category": "Category",
    "date": "Date",
    "decimal point": "Number like 1,234.5",
    "decimal comma": "Number like 1.234,5",
    "day first": "Date, day first",
    "month first": "Date, month first",
}


def render_import_report(
    source: DataSource, table: Table | None, show_preview: bool = True
) -> None:
    """Render the reading options, the reader's notes and a preview.

    table: the parsed table, or None if the file could not be read. The raw cells are then shown.
    show_preview: whether to preview a table that was read.
    """
    file = source.rereadable_file
    study = source.study
    is_grid = table is None or table.reading.format in _GRID_FORMATS
    if file:
        _render_reading_options(study, file, table.reading if table else None)
    if file and is_grid:
        cell_range.render_range_controls(study, table)
    if file and show_preview:
        with st.container(horizontal=True):
            render_reshaping_options(study, table)
    if table is not None:
        render_bullets(table.notes)
    preview_kind = "cells" if table is None else "table"
    with st.container(horizontal=True, vertical_alignment="center"):
        if file and is_grid and table is not None and show_preview:
            preview_kind = _render_preview_selector(study)
        changed_options = omit_options(study.settings.reading, *TABLE_OPTIONS)
        if file and changed_options:
            widgets.render_button(
                "Undo my changes",
                partial(study.update_reading, dict.fromkeys(changed_options)),
                type="tertiary",
                icon=":material/restart_alt:",
            )
    if file and preview_kind == "cells":
        cell_range.render_raw_cells(file, study.settings.reading, table)
    elif table is not None and show_preview:
        _render_table_preview(table)


def render_reshaping_options(study: Study, table: Table | None) -> None:
    """Render a toggle for each change of shape that is in effect, or that `table` allows."""
    frame = pd.DataFrame() if table is None else table.frame
    options = (
        (
            "long_form",
            reshaping.find_year_columns,
            "Turns the columns of years into year and value.",
        ),
        ("combine_date", reshaping.find_date_parts, "Replaces the year and the month by a date."),
    )
    for keyword, find_columns, help_text in options:
        if keyword in study.settings.reading or find_columns(frame[:MAX_PREVIEW_ROWS]):
            setting = _make_option_setting(study, keyword)
            widgets.render_toggle(setting, CONTROL_LABELS[keyword], help=help_text)


def render_import_summary(workspace: Workspace) -> None:
    """Render the size, the source and the first rows of a table that has just been read."""
    tab = workspace.tab
    table = workspace.dataset.table
    sheet_name = workspace.dataset.sheet_name
    location = [table.reading.cell_range, sheet_name and f"on the sheet {sheet_name}"]
    source_text = " ".join(filter(None, location)) or workspace.dataset.source.title
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"**Read {_format_size(table)}** from {escape_markdown(source_text)}.")
            if workspace.dataset.source.rereadable_file:
                render_reshaping_options(workspace.study, table)
            if st.button("Change", icon=":material/table:"):
                workspace.view.set("data_tab", "table")
                workspace.view.set("preview", "cells")
                st.switch_page("pages/data.py")
            widgets.render_button("Looks right", partial(setattr, tab, "summary_page", None))
        _render_rows(table, SUMMARY_ROWS, row_height=26)


def _format_size(table: Table) -> str:
    row_count, column_count = table.frame.shape
    return f"{format_count(row_count, 'row')} and {format_count(column_count, 'column')}"


def _render_rows(table: Table, max_rows: int, **dataframe_options: Any) -> None:
    preview = table.frame.iloc[:max_rows, :MAX_PREVIEW_COLUMNS]
    # A categorical column would send all its levels to the browser, even those not in the preview.
    string_dtypes = {name: "str" for name, dtype in preview.dtypes.items() if dtype == "category"}
    date_formats = {
        name: st.column_config.DateColumn(format="YYYY-MM-DD")
        for name, values in preview.select_dtypes("datetime").items()
        if values.equals(values.dt.normalize())
    }
    st.dataframe(
        preview.astype(string_dtypes),
        column_config=date_formats,
        placeholder="",
        **dataframe_options,
    )


def _render_preview_selector(study: Study) -> str:
    return widgets.render_segmented_control(
        study.view["preview"],
        "Show",
        _PREVIEW_LABELS,
        label_visibility="collapsed",
        width="content",
    )


def _render_table_preview(table: Table) -> None:
    shown_shape = table.frame.iloc[:MAX_PREVIEW_ROWS, :MAX_PREVIEW_COLUMNS].shape
    cell_range_text = f", from {table.reading.cell_range}" if table.reading.cell_range else ""
    caption = f"{_format_size(table)}{cell_range_text}."
    if shown_shape != table.frame.shape:
        caption += f" Showing the first {shown_shape[0]:,} × {shown_shape[1]}."
    st.caption(caption)
    _render_rows(table, MAX_PREVIEW_ROWS)


def _render_reading_options(study: Study, file: UserFile, reading: Reading | None) -> None:
    """Render the controls that apply to the file's format, or to any format if it is unreadable."""
    render_selector = partial(_render_option_selector, study, reading)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if reading and reading.sheets:
            _render_table_selector(study, "sheet", reading.sheet, list(reading.sheets))
        elif not reading and file.data.startswith(_WORKBOOK_SIGNATURES):
            widgets.render_text_input(
                _make_option_setting(study, "sheet"), CONTROL_LABELS["sheet"], width=_OPTION_WIDTH
            )
        table_name = study.settings.reading.get("table", reading.table if reading else None)
        table_names = reading.tables if reading else ()
        if table_names or table_name:
            _render_table_selector(study, "table", table_name, [*table_names, ALL_TABLES])
        if not reading or reading.format == "text":
            render_selector("encoding", {codec: label for label, codec in ENCODINGS.items()})
            render_selector("separator", _SEPARATOR_LABELS)
        render_selector("decimal", _DECIMAL_LABELS)
        widgets.render_toggle(
            _make_option_setting(study, "transpose"),
            "Transpose",
            help="For a file with one variable in each row.",
        )


def _make_option_setting(study: Study, keyword: str) -> Setting:
    """Return the setting for a keyword of `read_table`. Setting "" or False unsets the keyword."""
    setting = study.get_option(keyword)
    return setting._replace(set=lambda value: setting.set(value or None))


def _render_table_selector(
    study: Study, keyword: str, open_name: str | None, names: list[str]
) -> None:
    """Render the choice of a sheet or of a table. Each has settings of its own."""
    labels = {name: name for name in names}
    if keyword == "table":
        labels[ALL_TABLES] = "All alike, stacked"
    if open_name not in labels:
        labels[open_name or ""] = open_name or "The rows below"

    def open_table(name: str) -> None:
        study.update_reading({keyword: name or None})
        current_tab.get().notice = None
        fingerprint = study.settings.fingerprint
        if fingerprint and fingerprint.reading == study.settings.reading:
            current_tab.get().toast_messages.append(f"{name} has its own settings again.")

    setting = study.get_option(keyword)._replace(value=open_name or "", set=open_table)
    widgets.render_select(setting, CONTROL_LABELS[keyword], labels, width=_OPTION_WIDTH)


def _render_option_selector(
    study: Study, reading: Reading | None, keyword: str, labels: dict[str, str]
) -> None:
    """Render a select box for `keyword`, whose first option is automatic detection."""
    detected_value: Any = None
    if reading and keyword not in study.settings.reading:
        detected_value = getattr(reading, keyword, None)
    automatic_label = "Automatic"
    if detected_value:
        automatic_label += f": {labels.get(detected_value, detected_value)}"
    widgets.render_select(
        _make_option_setting(study, keyword),
        CONTROL_LABELS[keyword],
        {"": automatic_label} | labels,
        width=_OPTION_WIDTH,
    )


def render_type_control(dataset: Dataset) -> None:
    """Render the selectors that override one column's type.

    Without the original file, the only possible override is to a category.
    """
    study = dataset.source.study
    type_labels = _TYPE_LABELS
    if not dataset.source.rereadable_file:
        type_labels = {"category": _TYPE_LABELS["category"]}
    with st.container(horizontal=True):
        column_name = widgets.render_select(
            study.view["retyped"],
            "Change a column's type",
            list(dataset.table.frame.columns),
            width=260,
        )
        column_type = dataset.reading.get("types", {}).get(column_name)
        set_type = partial(_set_column_types, study, [column_name])
        widgets.render_select(
            Setting(f"type of {column_name}", column_type, set_type),
            CONTROL_LABELS["types"],
            {"": "Automatic"} | type_labels,
            width=220,
            help="A postcode or a group number is a category, not a number.",
        )


def _set_column_types(study: Study, column_names: list[str], new_type: str) -> None:
    """Override the type of each of `column_names`, or remove the override if `new_type` is ""."""
    types = study.settings.reading.get("types", {}) | dict.fromkeys(column_names, new_type)
    study.update_reading({"types": types})


def render_case_weights_hint(workspace: Workspace) -> None:
    """Render a button that applies the weights that the file declares, unless some are in use."""
    name = workspace.dataset.table.reading.case_weights
    if name in workspace.columns.by_name and not workspace.design_spec.weights:
        is_integer = not (workspace.columns[str(name)].values % 1 > 0).any()
        widgets.render_button(
            f"The file declares {escape_markdown(name)} as its weights. Weight rows by it",
            partial(
                workspace.update_design,
                weights=name,
                weighting=COUNT_WEIGHTING if is_integer else "x",
            ),
            icon=":material/weight:",
        )


def render_missing_code_hint(workspace: Workspace) -> None:
    """Render a button that treats detected sentinel values, such as -999, as missing."""
    applied_codes = workspace.design_spec.missing_codes
    detected_codes = workspace.call_on_columns(defaults.detect_missing_codes)
    new_codes = {name: code for name, code in detected_codes.items() if name not in applied_codes}
    if not new_codes:
        return
    distinct_codes = dict.fromkeys(new_codes.values())
    codes_text = format_list(f"{code:g}" for code in distinct_codes).replace("-", "−")
    widgets.render_button(
        f"{codes_text} looks like a code for missing. Treat it as missing",
        partial(workspace.update_design, missing_codes={**applied_codes, **new_codes}),
        icon=":material/warning:",
        help=escape_markdown(f"In {format_list(new_codes)}."),
    )
