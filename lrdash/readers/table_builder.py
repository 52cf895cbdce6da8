"""Conversion of a grid to a table: detect the layout, parse the cells and convert the columns."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lrdash.readers.grid import EmptyTableError, Grid
from lrdash.readers.import_log import ImportLog
from lrdash.readers.layout.body_filter import filter_body
from lrdash.readers.layout.column_names import deduplicate_names
from lrdash.readers.layout.table_layout import Layout, detect_layout
from lrdash.readers.options import ALL_TABLES, ReadOptions, format_column_letters
from lrdash.readers.parsing.cell_types import CellType
from lrdash.readers.parsing.cells import ParsedCells
from lrdash.readers.parsing.conversion import ColumnConverter
from lrdash.readers.parsing.dashes import convert_dashes
from lrdash.readers.parsing.frame_builder import build_frame
from lrdash.readers.parsing.grid_parser import parse_grid, restore_number_text
from lrdash.readers.parsing.type_inference import ParsedColumn, infer_type
from lrdash.readers.table import Reading, Table
from lrdash.readers.table_offers import make_table_names, offer_other_tables


def build_table(options: ReadOptions, grid: Grid, reading: Reading, log: ImportLog) -> Table:
    """Return the table in `grid`.

    reading: the settings that the format's reader detected. The result has a completed copy.
    """
    layout = detect_layout(grid, options, log, is_space_separated=reading.separator == " ")
    reading = replace(reading, header_row=layout.header_row, header_rows=tuple(layout.header_cells))
    cells = _parse_data_rows(grid, layout, options, log)
    body = filter_body(cells, layout, options, log)
    cells.filter_rows(body.keep_mask, layout.first_row)
    reading = offer_other_tables(grid, reading, layout, body, options, log)
    section_titles = body.section_titles
    convert_dashes(cells, options.dashes, log)

    is_filled = cells.tags.max(axis=1) > 0
    column_indices = _select_columns(cells, layout, is_filled, log)
    # Unnamed columns are numbered after the empty ones are dropped, as in a clean copy of the file.
    names = [layout.column_names[index] for index in column_indices]
    is_stacked = options.table == ALL_TABLES
    if section_titles:
        names.append("table" if is_stacked else "section")
    names = deduplicate_names(names, log)

    columns = []
    for index, name in zip(column_indices, names, strict=False):
        requested_type = options.types.get(name)
        if is_filled[index] or requested_type:
            column = ParsedColumn(index, name, requested_type, cells, century=options.century)
            column.inferred_type = infer_type(column, log)
            columns.append(column)
        else:
            log.add_column_note("Empty columns were left out", name)
    if not columns:
        raise EmptyTableError
    _restore_numeric_labels(grid, cells, columns)

    converter = ColumnConverter(columns, reading, log)
    frame = build_frame(cells, columns, [converter.convert_column(column) for column in columns])
    if section_titles:
        sections = _label_sections(frame.index, section_titles, is_stacked=is_stacked)
        frame.insert(0, names[-1], sections)
    if reading.format == "text" and not reading.decimal:
        reading = replace(reading, decimal=converter.dominant_decimal_mark)
    if not options.transpose:
        first, last = (
            grid.column_offset + column.index + 1 for column in (columns[0], columns[-1])
        )
        cell_range = f"{format_column_letters(first)}{layout.top_row}:{format_column_letters(last)}"
        reading = replace(reading, cell_range=f"{cell_range}{cells.row_numbers[-1]}")
    units = {column.name: column.unit for column in columns if column.unit}
    return Table(frame, log.to_notes(), reading, tuple(log.doubts), converter.formats, units)


def _parse_data_rows(
    grid: Grid, layout: Layout, options: ReadOptions, log: ImportLog
) -> ParsedCells:
    """Parse the grid, and keep the rows from the first data row to `options.last_row`."""
    cells = parse_grid(grid, len(layout.column_names))
    keep_mask = cells.tags.max(axis=0) > 0
    if options.last_row:
        is_past_end = keep_mask & (cells.row_numbers > options.last_row)
        log.add_skipped_rows("past the last row", cells.row_numbers[is_past_end])
    cells.filter_rows(keep_mask, layout.first_row, options.last_row)
    return cells


def _select_columns(
    cells: ParsedCells, layout: Layout, is_filled: np.ndarray, log: ImportLog
) -> list[int]:
    """Return the indices of the columns that have a name or a value, except for row labels."""
    start = 1 if layout.has_row_names else 0
    names = layout.column_names
    indices = [index for index in range(start, len(names)) if is_filled[index] or names[index]]
    has_row_counter = (
        not layout.has_row_names and len(indices) > 1 and _is_row_counter(cells, layout, indices[0])
    )
    if layout.has_row_names or has_row_counter:
        log.add_note("The first column has no name and only names the rows, so it was left out.")
    return indices[1:] if has_row_counter else indices


def _is_row_counter(cells: ParsedCells, layout: Layout, column_index: int) -> bool:
    """Return whether a column holds the row numbers that R and pandas write under a blank name."""
    if not layout.header_row or layout.column_names[column_index] not in ("", "Unnamed: 0"):
        return False
    is_bare_number = np.isin(cells.tags[column_index], [CellType.INTEGER, CellType.TYPED_NUMBER])
    values = cells.values[column_index]
    return bool(is_bare_number.all() and values[0] in (0, 1) and (np.diff(values) == 1).all())


def _restore_numeric_labels(grid: Grid, cells: ParsedCells, columns: list[ParsedColumn]) -> None:
    """Reread the text of the numbers in categorical columns, since parsing discarded it."""
    column_indices = [
        column.index
        for column in columns
        if column.inferred_type == "category" and column.number_count
    ]
    if column_indices:
        restore_number_text(cells, grid.iter_batches(len(cells.tags)), column_indices)


def _label_sections(
    row_numbers: pd.Index, section_titles: dict[int, str], *, is_stacked: bool
) -> pd.Categorical:
    """Return the title of the section or stacked table that contains each row."""
    titles = (
        make_table_names(list(section_titles.values()))
        if is_stacked
        else list(section_titles.values())
    )
    section_indices = np.searchsorted(list(section_titles), row_numbers).clip(1) - 1
    return pd.Categorical(pd.array(titles, "str")[section_indices])
