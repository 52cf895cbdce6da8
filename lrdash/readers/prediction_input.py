"""Reading of rows to predict. Every row is kept, and each column is parsed as in training."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lrdash.readers.grid import TYPED_NUMBER_PREFIX, Grid
from lrdash.readers.grid_selection import GridReader
from lrdash.readers.import_log import ImportLog
from lrdash.readers.layout.column_names import deduplicate_names
from lrdash.readers.layout.table_layout import Layout, detect_layout
from lrdash.readers.name_matching import guess_only_column, match_column_names
from lrdash.readers.options import ReadOptions
from lrdash.readers.parsing.cell_types import TYPE_BITS, CellType
from lrdash.readers.parsing.cells import ParsedCells
from lrdash.readers.parsing.conversion import ColumnConverter
from lrdash.readers.parsing.grid_parser import parse_grid
from lrdash.readers.parsing.type_inference import ParsedColumn, infer_type
from lrdash.readers.parsing.unit_matching import match_duration_unit, match_percent_scale
from lrdash.readers.table import ColumnKind, ColumnType, Reading, Table
from lrdash.utils.arrays import Mask
from lrdash.utils.errors import DataError
from lrdash.utils.formatting import normalize_name, quote_text

_MAX_TYPED_MAGNITUDE = 1e300


@dataclass(frozen=True, eq=False)
class PredictionTable(Table):
    """Rows to predict. In `frame` the expected columns are parsed and the others are text.

    raw_cells: the original text of every cell.
    overflow_mask: (rows,) whether a row has a value beyond the last column of the header.
    """

    raw_cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    overflow_mask: Mask | bool = False


@dataclass(frozen=True)
class ExpectedColumns:
    """The columns to read from a file of new rows.

    training: the table whose formats, units and labels the new columns must follow.
    kinds: the type of each expected column, by its name in `training`.
    optional: the names in `kinds` that the file may omit.
    """

    training: Table
    kinds: Mapping[str, ColumnKind]
    optional: tuple[str, ...] = ()

    @property
    def required_names(self) -> list[str]:
        return [name for name in self.kinds if name not in self.optional]

    @property
    def normalized_required_names(self) -> frozenset[str]:
        return frozenset(map(normalize_name, self.required_names))


def read_new_rows(data: bytes, expected: ExpectedColumns, **overrides: Any) -> PredictionTable:
    """Read a file of rows to predict. If no column is expected, every cell stays text.

    overrides: keywords of `read_table`.
    """
    options = ReadOptions.from_keywords(overrides)
    build = partial(_build_prediction_table, expected)
    return GridReader(options, build, expected.normalized_required_names).read_file(data)


def visit_cell_text(
    data: bytes, table: Table, visit: Callable[[pd.DataFrame], None], /, **overrides: Any
) -> None:
    """Call `visit` on each batch of the rows of `table`, with the original text of their cells.

    data: the file that `table` was read from, with the keywords `overrides`.
    """
    options = replace(
        ReadOptions.from_keywords(overrides),
        sheet=table.reading.sheet,
        table_row=table.reading.header_row,
        first_column=table.reading.first_column,
        last_column=table.reading.last_column,
    )

    def visit_grid(options: ReadOptions, grid: Grid, reading: Reading, log: ImportLog) -> Table:
        layout = _detect_layout(grid, frozenset(), options, reading, log)
        names = _make_column_names(grid, layout, [], log)

        def iter_table_rows() -> Iterator[pd.DataFrame]:
            for cells in _iter_cell_text(grid, names):
                yield cells[table.frame.index.get_indexer(cells.index) >= 0]

        blank_names = [name for name, text in zip_longest(names, layout.column_names) if not text]
        for cells in iter_table_rows() if blank_names else ():
            blank_names = [name for name in blank_names if cells[name].isna().all()]
        for cells in iter_table_rows():
            visit(cells.drop(columns=blank_names))
        return table

    GridReader(options, visit_grid, is_streamed=True).read_file(data)


def parse_typed_value(text: str, training: Table, name: str) -> float | None:
    """Parse a number that the user typed, as a cell of the column `name` of `training`.

    Returns None if `text` is blank. Raises `DataError` if it is not a number or is ambiguous.
    """
    if not text.strip():
        return None
    data = pd.Series([text], name=name).to_csv(index=False, sep="\t").encode(errors="replace")
    expected = ExpectedColumns(training, {name: "number"})
    options = {"separator": "\t", "header_row": 1, "encoding": "utf-8"}
    table = read_new_rows(data, expected, **options)
    value = table.frame.iloc[0, 0]
    if not (isinstance(value, float) and abs(value) < _MAX_TYPED_MAGNITUDE):
        raise DataError(f'"{text}" is not a number in the format of {name}, so it was not used.')
    if table.doubts:
        alternative = read_new_rows(data, expected, **{**options, **table.doubts[0].overrides})
        other_value = alternative.frame.iloc[0, 0]
        raise DataError(
            f"{text} could be {value:.15g} or {other_value:.15g}. Type the one that you mean."
        )
    return float(value)


def _build_prediction_table(
    expected: ExpectedColumns, options: ReadOptions, grid: Grid, reading: Reading, log: ImportLog
) -> PredictionTable:
    layout = _detect_layout(grid, expected.normalized_required_names, options, reading, log)
    required_names = expected.required_names
    names = _make_column_names(grid, layout, required_names, log)
    cells = parse_grid(grid, len(names))
    cells.filter_rows(cells.tags.max(axis=0) > 0, layout.first_row, options.last_row)
    frame_names = _rename_only_column(cells, names, expected, layout, log)
    column_indices = match_column_names(required_names, expected.optional, frame_names)
    row_index = pd.RangeIndex(layout.first_row, cells.row_numbers[-1] + 1, name="row")
    raw_cells = pd.concat(_iter_cell_text(grid, names)).reindex(row_index)
    extra_types = cells.tags[len(layout.column_names) :] & TYPE_BITS
    has_extra_value = (extra_types >= CellType.DATE).any(axis=0)
    overflow_mask = row_index.isin([*cells.row_numbers[has_extra_value], *cells.overflow_cells])

    # `name` is a column's name in the training table, and `names[index]` its name in this file.
    series_by_name = {}
    columns = {}
    for name, index in column_indices.items():
        series_by_name[names[index]] = _mask_missing_text(
            raw_cells[names[index]], cells, index, expected, name
        )
        has_values = (cells.tags[index] & TYPE_BITS > CellType.MISSING).any()
        if expected.kinds[name] in ("number", "date") and has_values:
            column = _make_column(cells, index, names[index], expected, name, options)
            column.inferred_type = infer_type(column, log)
            columns[name] = column
    converter = ColumnConverter(list(columns.values()), reading, log)
    for name, column in columns.items():
        values = _convert_column(converter, column, raw_cells, expected.training, name, log)
        parsed = pd.Series(values, cells.row_numbers).reindex(row_index)
        series_by_name[column.name] = _restore_unparsed_text(parsed, series_by_name[column.name])

    other_columns = raw_cells.drop(columns=list(series_by_name))
    frame = pd.concat([other_columns, pd.DataFrame(series_by_name, row_index)], axis=1)
    decimal = options.decimal or converter.dominant_decimal_mark
    return PredictionTable(
        frame[names].set_axis(frame_names, axis=1),
        log.to_notes(),
        replace(reading, header_row=layout.header_row, decimal=decimal),
        tuple(log.doubts),
        raw_cells=_drop_blank_columns(raw_cells, layout),
        overflow_mask=overflow_mask,
    )


def _rename_only_column(
    cells: ParsedCells, names: list[str], expected: ExpectedColumns, layout: Layout, log: ImportLog
) -> list[str]:
    """Return `names`, with the name of a single required number given to the column that has it."""
    required_names = expected.required_names
    if len(required_names) != 1 or expected.kinds[required_names[0]] != "number":
        return names
    (required_name,) = required_names
    if normalize_name(required_name) in map(normalize_name, names):
        return names
    is_number = cells.tags & TYPE_BITS >= CellType.INTEGER
    numbers_by_name = {
        name: cells.values[index, is_number[index]]
        for index, name in enumerate(names)
        if is_number[index].mean() > 0.5 and name not in expected.optional
    }
    guessed_name = guess_only_column(required_name, numbers_by_name)
    # The training table's other columns are not this one under another name.
    if guessed_name is None or (layout.header_row and guessed_name in expected.training.frame):
        return names
    message = f"{quote_text(guessed_name)} was read as {quote_text(required_name)}."
    if layout.header_row:
        log.add_doubt(f"{message} Check that they have the same unit.")
    else:
        log.add_note(message)
    return [required_name if name == guessed_name else name for name in names]


def _detect_layout(
    grid: Grid,
    required_names: frozenset[str],
    options: ReadOptions,
    reading: Reading,
    log: ImportLog,
) -> Layout:
    """Take the row that contains `required_names` as the header, and every row below it as data."""
    header_row = options.header_row
    if required_names and header_row is None and not options.first_row:
        matching_rows = (
            row_number
            for row_number, cells in grid.head
            if required_names <= set(map(normalize_name, cells))
        )
        header_row = next(matching_rows, None)
    layout = detect_layout(
        grid,
        replace(options, header_row=header_row),
        log,
        is_space_separated=reading.separator == " ",
    )
    is_first_row_given = options.first_row or options.header_rows
    if header_row and required_names and not is_first_row_given:
        return replace(layout, first_row=header_row + 1)
    return layout


def _make_column_names(
    grid: Grid, layout: Layout, required_names: list[str], log: ImportLog
) -> list[str]:
    """Return a unique name for each column, including those beyond the end of the header."""
    width = len(layout.column_names)
    for _, cells in grid.head:
        last_column = max(number for number, cell in enumerate(cells, 1) if cell.strip())
        width = max(width, last_column)
    padding = [""] * (width - len(layout.column_names))
    names = deduplicate_names(layout.column_names + padding, log)
    if width == 1 and len(required_names) == 1 and not layout.header_row:
        return list(required_names)  # a single unnamed column must be the only required one
    return names


def _iter_cell_text(grid: Grid, names: list[str]) -> Iterator[pd.DataFrame]:
    """Yield the original text of batches of rows, indexed by row number. Empty cells are NaN."""
    for batch in grid.iter_batches(len(names)):
        row_count = len(batch.row_numbers)
        texts = pc.utf8_ltrim(batch.to_text(), TYPED_NUMBER_PREFIX)
        texts = pc.if_else(pc.equal(texts, ""), None, texts)
        columns = [texts.slice(index * row_count, row_count) for index in range(len(names))]
        yield pa.table(columns, names).to_pandas().set_axis(batch.row_numbers)


def _drop_blank_columns(raw_cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Drop the columns that have a blank header cell and no values."""
    blank_names = [
        name
        for name, header_text in zip(raw_cells.columns, layout.column_names, strict=False)
        if not header_text and raw_cells[name].isna().all()
    ]
    return raw_cells.drop(columns=blank_names)


def _mask_missing_text(
    raw_text: pd.Series,
    cells: ParsedCells,
    column_index: int,
    expected: ExpectedColumns,
    training_name: str,
) -> pd.Series:
    """Return the stripped text, with NaN for missing-value markers that are not training labels."""
    text = raw_text.str.strip()
    labels = ()
    if expected.kinds[training_name] == "category":
        labels = expected.training.frame[training_name].dropna().unique()
    is_missing = cells.tags[column_index] & TYPE_BITS <= CellType.MISSING
    return text.mask(text.index.isin(cells.row_numbers[is_missing]) & ~text.isin(labels))


def _make_column(
    cells: ParsedCells,
    column_index: int,
    name: str,
    expected: ExpectedColumns,
    training_name: str,
    options: ReadOptions,
) -> ParsedColumn:
    """Return a number or date column that defaults to the training column's format and unit."""
    training = expected.training
    is_date = expected.kinds[training_name] == "date"
    default_type: ColumnType = "date" if is_date else "number"
    return ParsedColumn(
        column_index,
        name,
        options.types.get(name, default_type),
        cells,
        default_format=training.get_spelling(training_name),
        unit=training.units.get(training_name),
        reference_year=training.frame[training_name].median().year if is_date else None,
    )


def _convert_column(
    converter: ColumnConverter,
    column: ParsedColumn,
    raw_cells: pd.DataFrame,
    training: Table,
    training_name: str,
    log: ImportLog,
) -> Any:
    """Return the column's values as an array. Numbers are rescaled to match the training column."""
    converted = converter.convert_column(column)
    if not isinstance(converted, np.dtype):
        return converted
    values = column.values.view(converted).astype(float)
    values = match_percent_scale(column, values, training, training_name, log)
    colon_counts = raw_cells[column.name].str.count(":").reindex(column.cells.row_numbers)
    return match_duration_unit(values, colon_counts.to_numpy(float), training, training_name, log)


def _restore_unparsed_text(parsed: pd.Series, text: pd.Series) -> pd.Series:
    """Restore the text of the cells that failed to parse, so that `predict` can report them."""
    is_unparsed = parsed.isna() & text.notna()
    return parsed.astype(object).mask(is_unparsed, text) if is_unparsed.any() else parsed
