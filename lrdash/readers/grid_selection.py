"""Opening a file of any format, and choosing the sheet and the columns that hold its table."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import pyarrow as pa

from lrdash.readers import table_search
from lrdash.readers.formats.columnar import detect_columnar_format, open_columnar_file
from lrdash.readers.formats.delimited_text import open_text_file
from lrdash.readers.formats.workbooks import WORKBOOK_SIGNATURES, Workbook
from lrdash.readers.grid import Grid, transpose_grid
from lrdash.readers.import_log import ImportLog
from lrdash.readers.layout.column_bands import find_column_bands
from lrdash.readers.options import ReadOptions
from lrdash.readers.table import Reading, Table
from lrdash.readers.table_search import Region
from lrdash.utils.errors import DataError, SizeLimitError
from lrdash.utils.formatting import quote_text

TableT = TypeVar("TableT", bound=Table)

MAX_SEARCHED_SHEETS = 50
_MAX_COVER_SCORE = 4  # a sheet with no higher score is a cover sheet, not data


@dataclass(frozen=True)
class GridReader(Generic[TableT]):
    """Opens a file as a grid, and passes the likeliest part of it to `build`.

    build: is called on the next likeliest part if it raises `DataError`.
    expected_names: normalized names known to be in the header, which help to detect the separator.
    splits_columns: whether tables that lie side by side are separated.
    is_streamed: whether `build` holds only one batch at a time, and so needs little memory.
    """

    options: ReadOptions
    build: Callable[[ReadOptions, Grid, Reading, ImportLog], TableT]
    expected_names: frozenset[str] = frozenset()
    splits_columns: bool = False
    is_streamed: bool = False

    def read_file(self, data: bytes) -> TableT:
        try:
            # The grid is local to this call, so it is freed before Arrow releases unused memory.
            return self._read_any_format(data)
        except MemoryError:
            raise DataError("There is not enough memory for this file. Save fewer rows.") from None
        finally:
            pa.default_memory_pool().release_unused()

    @property
    def _can_split(self) -> bool:
        return self.splits_columns and not (self.options.has_column_range or self.options.transpose)

    def _read_any_format(self, data: bytes) -> TableT:
        options = self.options
        log = ImportLog()
        if file_format := detect_columnar_format(data):
            return self._build_table(*open_columnar_file(data, file_format, options, log), log)
        if data.startswith(WORKBOOK_SIGNATURES):
            with closing(Workbook(data)) as workbook:
                return self._read_workbook(workbook)
        grid, reading = open_text_file(data, options, self.expected_names, log, self.is_streamed)
        if self._can_split and grid.head and find_column_bands(grid.head, options.anchor_row):
            regions = self._find_regions(grid, None, is_hidden=False)
            best_region = table_search.rank_regions(regions)[0]
            return self._build_region(grid, reading, log, best_region, regions)
        return self._build_table(grid, reading, log)

    def _find_regions(self, grid: Grid, sheet: str | None, *, is_hidden: bool) -> list[Region]:
        anchor_row = self.options.anchor_row
        return table_search.find_regions(
            grid, sheet, anchor_row, can_split=self._can_split, is_hidden=is_hidden
        )

    def _read_workbook(self, workbook: Workbook) -> TableT:
        opened: dict[str, tuple[Grid, ImportLog]] = {}  # only the last sheet that was read
        size_messages: list[str] = []
        errors: list[DataError] = []

        def open_sheet(name: str) -> tuple[Grid, ImportLog]:
            if name not in opened:
                opened.clear()
                log = ImportLog()
                if len(workbook.sheet_names) > 1:
                    count = len(workbook.sheet_names)
                    log.add_note(f"Read the sheet {quote_text(name)}, one of {count}.")
                opened[name] = (workbook.read_sheet(name, self.options, log), log)
            return opened[name]

        regions: list[Region] = []
        for name in workbook.select_sheets(self.options.sheet)[:MAX_SEARCHED_SHEETS]:
            is_hidden = workbook.is_hidden_by_name[name]
            try:
                regions += self._find_regions(open_sheet(name)[0], name, is_hidden=is_hidden)
            except SizeLimitError as error:
                size_messages.append(f"Sheet {quote_text(name)} was skipped. {error}")
            except DataError as error:
                errors.append(workbook.add_sheet_context(error, name))
            is_decided = any(region.score >= table_search.DECISIVE_SCORE for region in regions)
            if is_decided and not self.expected_names:
                break

        # An oversized sheet is more likely the data than a cover sheet that could be read.
        if size_messages and not any(region.score > _MAX_COVER_SCORE for region in regions):
            raise DataError(f"{size_messages[0]} {workbook.describe_sheets()}")
        for region in table_search.rank_regions(regions) if regions else ():
            name = str(region.sheet)
            reading = Reading(workbook.file_format, sheet=name, sheets=workbook.sheet_names)
            grid, log = open_sheet(name)
            opened.clear()
            for message in size_messages:
                log.add_note(message)
            try:
                return self._build_region(grid, reading, log, region, regions)
            except DataError as error:
                errors.append(workbook.add_sheet_context(error, name))
        raise errors[0]

    def _build_region(
        self, grid: Grid, reading: Reading, log: ImportLog, region: Region, regions: list[Region]
    ) -> TableT:
        grid = replace(grid, other_tables=table_search.list_other_tables(regions, region))
        return self._build_table(grid, reading, log, region.columns)

    def _build_table(
        self, grid: Grid, reading: Reading, log: ImportLog, columns: tuple[int, ...] = ()
    ) -> TableT:
        """Call `build` on the range `columns`, or if that is empty on the options' range."""
        options = self.options
        first_column, last_column = columns or (options.first_column, options.last_column)
        if first_column or last_column:
            grid = grid.select_columns(first_column, last_column)
        if options.transpose:
            grid = transpose_grid(grid, options.anchor_row, log)
        reading = replace(
            reading, decimal=options.decimal, first_column=first_column, last_column=last_column
        )
        return self.build(options, grid, reading, log)
