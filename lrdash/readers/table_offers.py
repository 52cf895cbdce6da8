"""The doubts about what lies outside the table that was read: other tables, or stray numbers."""

from dataclasses import replace
from typing import Any

from lrdash.readers.grid import Grid
from lrdash.readers.import_log import ImportLog
from lrdash.readers.layout.body_filter import TableBody
from lrdash.readers.layout.column_names import deduplicate_names
from lrdash.readers.layout.table_layout import Layout
from lrdash.readers.options import ALL_TABLES, ReadOptions, format_column_letters
from lrdash.readers.table import Reading
from lrdash.readers.table_search import make_preview
from lrdash.utils.formatting import format_rows, quote_text

MAX_OFFERED_TABLES = 6
_MAX_TITLE_LENGTH = 60


def make_table_names(titles: list[str]) -> list[str]:
    """Return a unique name for each table, as the `table` keyword accepts it."""
    names = [
        title[:_MAX_TITLE_LENGTH].strip(" :") or f"Table {number}"
        for number, title in enumerate(titles, 1)
    ]
    return deduplicate_names(names, ImportLog())


def offer_other_tables(
    grid: Grid,
    reading: Reading,
    layout: Layout,
    body: TableBody,
    options: ReadOptions,
    log: ImportLog,
) -> Reading:
    """Return `reading` with the sheet's tables, and log a doubt unless the user has chosen one."""
    neighbours = [table for table in grid.other_tables if table.sheet == reading.sheet]
    titles = [*body.table_titles.values(), *(table.title for table in neighbours)]
    names = make_table_names(titles)
    header_rows = (*body.table_titles, *(table.header_row for table in neighbours))
    if len(names) > 1:
        first_column, last_column = reading.first_column, reading.last_column
        own_columns = (first_column, last_column) if first_column and last_column else ()
        columns = [own_columns for _ in body.table_titles] + [table.columns for table in neighbours]
        reading = replace(
            reading, tables=tuple(names), table_rows=header_rows, table_columns=tuple(columns)
        )
    table_options = (options.table, options.header_row, options.first_row, options.last_row)
    if any(option is not None for option in table_options):
        return reading

    table_previews = [make_preview(grid, row) for row in body.table_titles]
    table_previews += [table.preview for table in neighbours]
    entries = zip(header_rows, reading.tables, table_previews, strict=False)
    alternatives: dict[str, dict[str, Any]] = {}
    previews = {}
    # A table beside this one comes first.
    for _, name, preview in sorted(entries, key=lambda entry: entry[0] != reading.header_row):
        if name != reading.table:
            label = f"Read {quote_text(name)}"
            alternatives[label] = {"table": name}
            previews[label] = preview
    for table in grid.other_tables:
        if table.sheet != reading.sheet:
            label = f"Read the sheet {quote_text(str(table.sheet))}"
            alternatives[label] = {"sheet": table.sheet}
            previews[label] = table.preview
    _log_outside_numbers(layout, body, log)
    if not alternatives:
        return reading

    table_count = len(alternatives) + 1
    alternatives = dict(list(alternatives.items())[:MAX_OFFERED_TABLES])
    if body.is_stackable:
        alternatives["Stack them"] = {"table": ALL_TABLES}
    if any(table.header_row in layout.header_cells for table in neighbours):
        last_column = max(reading.last_column or 0, *(table.columns[1] for table in neighbours))
        label = f"Read columns A to {format_column_letters(last_column)} as one"
        alternatives[label] = {"first_column": 1, "last_column": last_column}
    subject = (
        quote_text(reading.table) if reading.table else f"that on {quote_text(str(reading.sheet))}"
    )
    message = f"There are {table_count} tables, and only {subject} was read."
    log.add_doubt(message, alternatives, previews)
    return reading


def _log_outside_numbers(layout: Layout, body: TableBody, log: ImportLog) -> None:
    """Log a doubt if rows above or below the table were skipped, although they have numbers."""
    rows = [*layout.numeric_rows_above, *body.numeric_rows_below]
    if not rows:
        return
    alternatives: dict[str, dict[str, Any]] = {}
    if layout.numeric_rows_above:
        first_row = layout.numeric_rows_above[0]
        alternatives[f"Start at row {first_row}"] = {"first_row": first_row}
    if body.numeric_rows_below:
        last_row = body.numeric_rows_below[-1]
        alternatives[f"End at row {last_row}"] = {"last_row": last_row}
    log.add_doubt(f"Numbers in {format_rows(rows)} were left outside the table.", alternatives)
