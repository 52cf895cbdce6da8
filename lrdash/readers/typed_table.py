"""Conversion of a columnar file's typed columns to a table, with no guess at what is declared."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lrdash.readers.grid import EmptyTableError, Grid, RowBatch, convert_to_text
from lrdash.readers.import_log import ImportLog
from lrdash.readers.options import ReadOptions
from lrdash.readers.parsing.categories import parse_booleans
from lrdash.readers.parsing.category_codes import is_category_code, log_category_doubt
from lrdash.readers.parsing.conversion import (
    ColumnConverter,
    has_only_exact_integers,
    mask_infinite_values,
)
from lrdash.readers.parsing.grid_parser import parse_grid, restore_number_text
from lrdash.readers.parsing.type_inference import (
    DATE_COLUMN_NAME,
    ParsedColumn,
    infer_type,
)
from lrdash.readers.table import DURATION_UNIT, ColumnType, Reading, Table
from lrdash.utils import progress
from lrdash.utils.errors import ParameterError
from lrdash.utils.formatting import quote_text


def build_typed_table(options: ReadOptions, grid: Grid, reading: Reading, log: ImportLog) -> Table:
    """Return the table in `grid.typed_columns`."""
    first_row = options.first_row or 1
    rows = slice(first_row - 1, options.last_row)
    row_numbers = np.arange(1, grid.max_row_count + 1)[rows]
    if not len(row_numbers):
        raise ParameterError(
            "first_row", first_row, f"is after the last row, {grid.max_row_count}."
        )
    table = Table(pd.DataFrame(), reading=reading)
    columns = {}
    for name, array in progress.track_items(grid.typed_columns.items()):
        array = array[rows]
        requested_type = options.types.get(name)
        if array.null_count == len(array) and not requested_type:
            values = None
        elif _needs_parsing(name, array, requested_type):
            values = _parse_column(name, array, row_numbers, options, table, log)
        else:
            values = _convert_column(name, array, requested_type, log)
            if pa.types.is_duration(array.type):
                table.units[name] = DURATION_UNIT
        if values is None:
            log.add_column_note("Empty columns were left out", name)
        else:
            columns[name] = values
    if not columns:
        raise EmptyTableError
    frame = pd.DataFrame(columns, pd.Index(row_numbers, name="row"), copy=False)
    labels = {name: label for name, label in grid.labels.items() if name in columns}
    return replace(
        table, frame=frame, notes=log.to_notes(), doubts=tuple(log.doubts), labels=labels
    )


def _needs_parsing(name: str, array: pa.ChunkedArray, requested_type: ColumnType | None) -> bool:
    """Return whether a column is text, is to have another type, or may be dates like 20240131."""
    if pa.types.is_dictionary(array.type):
        return requested_type not in (None, "category")
    if requested_type or array.type == pa.string():
        return True
    return array.type == pa.float64() and bool(DATE_COLUMN_NAME.search(name))


def _convert_column(
    name: str, array: pa.ChunkedArray, requested_type: ColumnType | None, log: ImportLog
) -> Any:
    if pa.types.is_dictionary(array.type):
        categorical = array.to_pandas().array.remove_unused_categories().as_unordered()
        booleans = parse_booleans(list(categorical.categories)) if not requested_type else None
        if booleans is None:
            return categorical
        return pd.arrays.BooleanArray(booleans[categorical.codes], categorical.codes < 0)
    if array.type == pa.bool_():
        return array.to_pandas().astype("boolean").array
    # Joining several chunks makes the only copy. A single chunk gives a read-only view instead.
    values = np.require(array.to_numpy(), requirements="W")
    if values.dtype.kind == "M":
        return values
    if values.dtype.kind == "m":
        log.add_column_note("Times were read as seconds", name)
        values = values / np.timedelta64(1, "s")
    mask_infinite_values(name, values, log)
    if is_category_code(name, values):
        log_category_doubt(log, name)
    return values.astype(np.int64) if has_only_exact_integers(values) else values


def _parse_column(
    name: str,
    array: pa.ChunkedArray,
    row_numbers: np.ndarray,
    options: ReadOptions,
    table: Table,
    log: ImportLog,
) -> Any:
    """Return a column's values as a text file's would be read, or None if it is empty.

    Text that is all numbers stays a category, with a doubt, since it was stored as text.

    table: receives the column's format and unit.
    """
    batch = RowBatch(row_numbers, [convert_to_text(array.combine_chunks())])
    grid = Grid([], len(array), lambda _: iter([batch]))
    cells = parse_grid(grid, 1)
    requested_type = options.types.get(name)
    if not (cells.tags.any() or requested_type):
        return None
    column = ParsedColumn(0, name, requested_type, cells, century=options.century)
    is_declared_text = array.type == pa.string() and not requested_type
    column.inferred_type = infer_type(column, ImportLog() if is_declared_text else log)
    if is_declared_text and column.inferred_type == "number":
        message = f"{quote_text(name)} has numbers, but is stored as text, so it is a category."
        summary = "These numbers are stored as text"
        log.add_column_doubt(summary, name, message, "number", "Read as a number")
        column.inferred_type = "category"
        column.unit = None
    if column.inferred_type == "category" and column.number_count:
        restore_number_text(cells, [batch], [0])
    converter = ColumnConverter([column], table.reading, log)
    result = converter.convert_column(column)
    table.spellings.update(converter.formats)
    if column.unit:
        table.units[name] = column.unit
    return column.values.view(result) if isinstance(result, np.dtype) else result
