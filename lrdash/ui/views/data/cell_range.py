"""The controls for a file's header, rows and columns, and a preview of its raw cells."""

import re
from functools import partial
from itertools import zip_longest

import pandas as pd
import streamlit as st

from lrdash.readers.options import format_column_letters, parse_column_number
from lrdash.readers.raw_cells import HEADER, SKIPPED, read_raw_cells
from lrdash.readers.table import Table
from lrdash.report import style
from lrdash.ui.components import widgets
from lrdash.ui.state import tab_state
from lrdash.ui.state.control_labels import CONTROL_LABELS
from lrdash.ui.state.reading_options import ReadingOptions
from lrdash.ui.state.study import Study
from lrdash.ui.state.user_file import UserFile
from lrdash.utils import checks
from lrdash.utils.errors import DataError

MAX_ROW_NUMBER = 1e8
_INPUT_WIDTH = 150
_HELP_BY_KEYWORD = {
    "header_row": "Counted from 1, as in the file. 0 means that there is none.",
    "header_rows": "From the header row down. They are joined as names.",
    "first_row": None,
    "last_row": None,
}
# The reading options that determine how a file is split into cells
_GRID_KEYWORDS = ("encoding", "separator", "sheet", "transpose")
_COLOUR_BY_ROLE = {
    HEADER: style.with_opacity(style.BLUE, 0.25),
    SKIPPED: style.with_opacity(style.AMBER, 0.25),
}


def render_range_controls(study: Study, table: Table | None) -> None:
    """Render an input for each reading option that is a row number or a row count.

    table: the parsed table, or None if the file could not be read.
    """
    detected_values: dict[str, object] = {}
    if table is not None:
        detected_values = {
            "header_row": table.reading.header_row or "none",
            "first_row": table.frame.index[0],
            "last_row": table.frame.index[-1],
        }
    with st.container(horizontal=True):
        for keyword, help_text in _HELP_BY_KEYWORD.items():
            placeholder = "Automatic"
            if keyword in detected_values:
                placeholder += f": {detected_values[keyword]}"
            widgets.render_number_input(
                study.get_option(keyword)._replace(set=partial(_set_row_option, study, keyword)),
                CONTROL_LABELS[keyword],
                placeholder=placeholder,
                width=_INPUT_WIDTH,
                help=help_text,
            )
        range_letters = re.findall("[A-Z]+", table.reading.cell_range or "") if table else []
        for keyword, letters in zip_longest(("first_column", "last_column"), range_letters):
            widgets.render_parsed_input(
                study.get_option(keyword),
                CONTROL_LABELS[keyword],
                partial(_parse_column, keyword),
                lambda number: format_column_letters(number) if number else "",
                placeholder=f"Automatic: {letters}" if letters else "Automatic",
                width=_INPUT_WIDTH,
            )


def _parse_column(keyword: str, text: str) -> int | None:
    text = text.strip()
    if not text:
        return None
    return parse_column_number(keyword, int(text) if re.fullmatch("[0-9]{1,9}", text) else text)


def _set_row_option(study: Study, keyword: str, value: float | None) -> None:
    if value is not None:
        min_value = 0 if keyword == "header_row" else 1
        value = checks.check_integer(keyword, value, min_value, MAX_ROW_NUMBER)
    study.update_reading({keyword: value})


def render_raw_cells(file: UserFile, read_options: ReadingOptions, table: Table | None) -> None:
    """Render the file's unparsed cells, with the header rows and the skipped rows highlighted.

    table: the parsed table, or None if the file could not be read.
    """
    grid_options = {name: read_options[name] for name in _GRID_KEYWORDS if name in read_options}

    def read_cells() -> pd.DataFrame | None:
        try:
            return read_raw_cells(file.read_original() or b"", table, **grid_options)
        except DataError:  # the page already shows this error, from the attempt to read the table
            return None

    cache_key = (file.upload_id, read_options)
    cells = tab_state.current_tab.get().get_or_load(file.raw_cells_slot, cache_key, read_cells)
    if cells is None or cells.empty:
        return
    if table is None:
        st.dataframe(cells.drop(columns="role"), placeholder="")
        return
    st.caption("Empty rows, and the middle of a long run of data, are not shown.")
    row_styles = cells["role"].map(_format_row_css)
    st.dataframe(cells.style.apply(lambda _: row_styles), placeholder="")


def _format_row_css(role: str) -> str:
    return f"background-color: {_COLOUR_BY_ROLE.get(role, 'transparent')}"
