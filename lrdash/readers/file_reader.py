"""`lrdash.read_table`."""

from dataclasses import replace
from typing import Any

from lrdash.readers.grid import Grid
from lrdash.readers.grid_selection import GridReader
from lrdash.readers.import_log import ImportLog
from lrdash.readers.options import ALL_TABLES, RANGE_OPTIONS, ReadOptions
from lrdash.readers.reshaping import reshape_table
from lrdash.readers.source import Source, load_bytes
from lrdash.readers.table import Reading, Table
from lrdash.readers.table_builder import build_table
from lrdash.readers.typed_table import build_typed_table
from lrdash.utils import checks
from lrdash.utils.formatting import format_list


def read_table(source: Source, **overrides: Any) -> Table:
    """Read a table from a text file, a workbook, or a Parquet, SPSS, Stata or SAS file.

    A setting that is omitted or None is detected from the file.

    source: a local path, or a file open in binary mode.
    encoding: Python's name for a text file's codec, such as "cp1252".
    separator: the character between cells. " " stands for any run of spaces.
    decimal: the decimal mark, "." or ",".
    header_row: the row of column names, counted from 1 as in the file. 0 means no header.
    sheet: a workbook's sheet, by name or by index from 0.
    transpose: swap rows and columns, for a file with one variable in each row.
    types: by column name, "number", "category", "date", "decimal point", "decimal comma",
        "day first" or "month first".
    header_rows: the number of rows, starting at `header_row`, that are joined to form the names.
    first_row: the first row of data, counted from 1 as in the file.
    last_row: the last row of data.
    first_column: the table's first column, as letters such as "C" or counted from 1.
    last_column: its last column.
    table: one of a sheet's tables, by name or by index from 0. "all" stacks the tables that have
        the same column names.
    odd_rows: "keep" or "skip" the rows that may not be data, such as a total that does not add up.
    hidden_rows: "keep" or "skip" a workbook's hidden rows.
    century: the century of the earliest two-digit year, such as 1900.
    frequency: "year", "quarter" or "month": the rows to keep, if the first column has several.
    dashes: whether a dash among numbers is "zero" or "missing".
    missing_labels: the value labels, in an SPSS or Stata file, whose codes are missing values.
    long_form: turn one column per year into the columns "year" and "value".
    combine_date: replace the columns of the year, the month and any day by one "date".

    Returns a `Table`. Its `frame` is the data, its `notes` list every guess, and its `doubts` are
    the guesses that have a plausible alternative.
    """
    options = ReadOptions.from_keywords(overrides)
    data = load_bytes(source)
    # Rows and columns that the user gave apply to the table that `table` names, not to the first.
    automatic_range: dict[str, Any] = dict.fromkeys(RANGE_OPTIONS)
    is_named = options.table not in (None, ALL_TABLES)
    first_options = replace(options, **automatic_range) if is_named else options
    table = GridReader(first_options, _build_any_table, splits_columns=True).read_file(data)

    # The first pass lists the sheet's tables. Another is selected by rereading from its header row.
    first = table.reading
    index = _find_table_index(first, options.table)
    is_other_table = index is not None and first.tables[index] != first.table
    if is_other_table or options != first_options:
        options = replace(options, sheet=first.sheet)
        if index is not None:
            options = replace(options, table_row=first.table_rows[index])
            if first.table_columns[index] and not options.has_column_range:
                first_column, last_column = first.table_columns[index]
                options = replace(options, first_column=first_column, last_column=last_column)
        del table
        table = GridReader(options, _build_any_table, splits_columns=True).read_file(data)
        reading = replace(
            table.reading,
            tables=first.tables,
            table_rows=first.table_rows,
            table_columns=first.table_columns,
        )
        table = replace(table, reading=reading)
    return reshape_table(table, options)


def _build_any_table(options: ReadOptions, grid: Grid, reading: Reading, log: ImportLog) -> Table:
    build = build_typed_table if grid.typed_columns else build_table
    return build(options, grid, reading, log)


def _find_table_index(reading: Reading, requested_table: str | int | None) -> int | None:
    """Return the index of `requested_table` in `reading.tables`, or None for the default table."""
    for index, name in enumerate(reading.tables):
        if requested_table in (index, name):
            return index
    if requested_table in (None, ALL_TABLES, 0):
        return None
    if reading.tables:
        expected = f"a table's name or index. The tables are {format_list(reading.tables)}"
    else:
        expected = f"0 or {ALL_TABLES!r}, since there is only one table"
    raise checks.make_type_error("table", requested_table, expected)
