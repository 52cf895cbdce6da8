"""Runs in the worker: reads a workbook's cells with calamine, and other metadata from its XML."""

import datetime
import io
import re
import zipfile
from array import array
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, compress, islice
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import XML, Element

import python_calamine as calamine

BATCH_CELLS = 250_000  # as in `lrdash.readers.grid`, which the worker does not import

_NUMBER, _TEXT, _DATE, _DURATION = range(4)
# A clock time is text, since its format does not say whether it is a time of day or a duration.
_KIND_BY_CELL_TYPE = defaultdict(
    lambda: _TEXT,
    {
        float: _NUMBER,
        int: _NUMBER,
        datetime.date: _DATE,
        datetime.datetime: _DATE,
        datetime.timedelta: _DURATION,
    },
)
_MICROSECOND = datetime.timedelta(microseconds=1)
_UNIX_EPOCH = datetime.datetime(1970, 1, 1)
_XML_CHUNK_BYTES = 1 << 22
_HIDDEN_ROW = rb'<row r="(\d+)"[^>]* hidden="(?:1|true)"'
_MERGED_CELL = rb'<mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"'
_UNCOMPUTED_FORMULA = (
    rb'<c r="([A-Z]+\d+)"(?![^>]* t="str")[^>]*><f\b'
    rb"[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>"
)
_ZERO_FORMULA = rb'<c r="([A-Z]+\d+)"[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)<v>0</v>'
# A spreadsheet's day 0. A duration with a clock format such as h:mm arrives as a date after it.
_SERIAL_EPOCH = datetime.datetime(1899, 12, 31)
_FALSE_LEAP_DAY = datetime.datetime(1900, 3, 1)


class _MergedRange(NamedTuple):
    """The row numbers that a merged cell spans, and the index of its first column."""

    first_row: int
    last_row: int
    column: int


class _SheetMetadata(NamedTuple):
    hidden_rows: list[int]
    merged_ranges: list[_MergedRange]
    uncomputed_cells: list[str]  # the addresses of the formulas that have no saved value
    placeholder_cells: list[str]  # those of all the formulas, if each one's saved value is 0


class WorkbookUnpacker:
    """Answers the worker's requests for one workbook."""

    def __init__(self, data: bytes, file_format: str) -> None:
        self._data = data
        self._file_format = file_format
        self._workbook: Any = None
        with suppress(calamine.PasswordError):
            self._workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))

    def list_sheets(self) -> Iterator[dict[str, bool] | None]:
        """Yield whether each worksheet is hidden, by name, or None if there is a password."""
        if self._workbook is None:
            yield None
            return
        yield {
            sheet.name: sheet.visible != calamine.SheetVisibleEnum.Visible
            for sheet in self._workbook.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
        }

    def read_sheet(self, name: str, skip_hidden: bool) -> Iterator[tuple]:
        """Yield a summary of the sheet, and then batches of rows.

        The summary is (height, width, first column index, hidden rows, uncomputed cells,
        placeholder cells).
        A batch is (row numbers, cells), with the cells as `_pack_cells` returns them.
        """
        sheet, metadata = self._load_sheet(name)
        top, left = sheet.start or (0, 0)
        hidden_rows = [row for row in metadata.hidden_rows if 0 < row - top <= sheet.height]
        formulas = (metadata.uncomputed_cells, metadata.placeholder_cells)
        yield sheet.height, sheet.width, left, hidden_rows, *formulas

        # calamine's rows start at the top of the sheet, but its columns at the first non-empty one.
        vertical_ranges = [
            merged._replace(column=merged.column - left)
            for merged in metadata.merged_ranges
            if merged.last_row > merged.first_row
        ]
        all_rows = sheet.iter_rows(preserve_errors=True) if sheet.start else iter(())
        skipped_rows = set(metadata.hidden_rows) if skip_hidden else set()
        rows = _iter_filled_rows(all_rows, vertical_ranges, skipped_rows)

        while batch := list(islice(rows, BATCH_CELLS // (sheet.width or 1) + 1)):
            row_numbers, cells = zip(*batch, strict=True)
            yield row_numbers, _pack_cells(list(zip(*cells, strict=True)))

    def _load_sheet(self, name: str) -> tuple[Any, _SheetMetadata]:
        if self._file_format == "xls":
            sheet = self._workbook.get_sheet_by_name(name, load_merged_cells=True)
            merged_ranges = [
                _MergedRange(first_index + 1, last_index + 1, column)
                for (first_index, column), (last_index, _) in sheet.merged_cell_ranges
            ]
            return sheet, _SheetMetadata([], merged_ranges, [], [])

        read_metadata = _read_xlsx_metadata if self._file_format == "xlsx" else _read_ods_metadata
        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(read_metadata, zipfile.ZipFile(io.BytesIO(self._data)), name)
            sheet = self._workbook.get_sheet_by_name(name, load_merged_cells=False)
        return sheet, future.result()


def _iter_filled_rows(
    rows: Iterator[list], merged_ranges: list[_MergedRange], skipped_rows: set[int]
) -> Iterator[tuple[int, list]]:
    """Yield the numbered non-empty rows, with a merged cell's value copied to each of its rows."""
    pending_ranges = sorted(merged_ranges, reverse=True)
    active_merges: dict[int, tuple[int, Any]] = {}  # by column, the last row and the value
    for row_number, row in enumerate(rows, 1):
        while pending_ranges and pending_ranges[-1].first_row <= row_number:
            merged = pending_ranges.pop()
            if 0 <= merged.column < len(row):
                active_merges[merged.column] = (merged.last_row, row[merged.column])
        is_empty = row[0] == "" and row.count("") == len(row)
        if is_empty or row_number in skipped_rows:
            continue
        for column, (last_row, value) in active_merges.items():
            if row_number <= last_row:
                row[column] = value
        yield row_number, row


def _pack_cells(columns: list[tuple]) -> tuple[bytes, bytes, list[str], bytes, bytes]:
    """Return each cell's kind in column-major order, and then the cells of each kind.

    Numbers are float64. Dates and durations are int64 microseconds, the dates since 1970.
    """
    cells = list(chain.from_iterable(map(_restore_durations, columns)))
    kinds = bytes(map(_KIND_BY_CELL_TYPE.__getitem__, map(type, cells)))

    def select_cells(kind: int) -> Iterator[Any]:
        return compress(cells, kinds.translate(bytes(code == kind for code in range(256))))

    texts = [cell if type(cell) is str else _format_cell(cell) for cell in select_cells(_TEXT)]
    dates = (_convert_to_datetime(cell) - _UNIX_EPOCH for cell in select_cells(_DATE))
    return (
        kinds,
        array("d", select_cells(_NUMBER)).tobytes(),
        texts,
        array("q", (date // _MICROSECOND for date in dates)).tobytes(),
        array("q", (cell // _MICROSECOND for cell in select_cells(_DURATION))).tobytes(),
    )


def _restore_durations(cells: tuple) -> tuple:
    return tuple(map(_convert_to_duration, cells)) if _has_durations_as_dates(cells) else cells


def _has_durations_as_dates(cells: tuple) -> bool:
    """Return whether a column's dates are all in 1900, and are really times of over 24 hours."""
    cell_types = set(map(type, cells))
    if cell_types.isdisjoint({datetime.date, datetime.datetime}):
        return False
    has_times = not cell_types.isdisjoint({datetime.time, datetime.datetime})
    return has_times and all(cell.year == 1900 for cell in cells if isinstance(cell, datetime.date))


def _convert_to_datetime(cell: datetime.date) -> datetime.datetime:
    if isinstance(cell, datetime.datetime):
        return cell
    return datetime.datetime.combine(cell, datetime.time())


def _convert_to_duration(cell: object) -> object:
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(_SERIAL_EPOCH, cell)
    if not isinstance(cell, datetime.date):
        return cell
    date = _convert_to_datetime(cell)
    return date - _SERIAL_EPOCH + datetime.timedelta(days=date >= _FALSE_LEAP_DAY)


def _format_cell(cell: object) -> str:
    return "#N/A" if isinstance(cell, calamine.CellError) else str(cell)


def _read_xlsx_metadata(archive: zipfile.ZipFile, name: str) -> _SheetMetadata:
    """Search the sheet's XML with regular expressions, which is much faster than parsing it."""
    metadata = _SheetMetadata([], [], [], [])
    formula_count = 0
    with archive.open(_find_xlsx_member(archive, name)) as file:
        for chunk in _iter_xml_chunks(file):
            # Each substring test is faster than the search that it guards.
            if b' hidden="' in chunk:
                metadata.hidden_rows.extend(map(int, re.findall(_HIDDEN_ROW, chunk)))
            if b"<mergeCell " in chunk:
                for letters, first_row, last_row in re.findall(_MERGED_CELL, chunk):
                    merged = _MergedRange(int(first_row), int(last_row), _parse_column(letters))
                    metadata.merged_ranges.append(merged)
            if b"<f" in chunk:
                addresses = re.findall(_UNCOMPUTED_FORMULA, chunk)
                metadata.uncomputed_cells.extend(address.decode() for address in addresses)
                if formula_count == len(metadata.placeholder_cells):
                    zero_addresses = re.findall(_ZERO_FORMULA, chunk)
                    metadata.placeholder_cells.extend(map(bytes.decode, zero_addresses))
                formula_count += chunk.count(b"<f>") + chunk.count(b"<f ")
    if formula_count != len(metadata.placeholder_cells) or formula_count < 2:
        metadata.placeholder_cells.clear()
    return metadata


def _find_xlsx_member(archive: zipfile.ZipFile, sheet_name: str) -> str:
    """Return the path of a sheet's XML in the archive."""

    def get_base_name(path: str) -> str:
        return path.lower().rpartition("/")[2]

    paths = {get_base_name(path): path for path in archive.namelist()}
    sheets = XML(archive.read(paths["workbook.xml"])).iterfind(".//{*}sheet")
    sheet = next(element for element in sheets if element.get("name") == sheet_name)
    relationship_id = _get_attribute(sheet, "id", "1")
    relationships = XML(archive.read(paths["workbook.xml.rels"]))
    relationship = next(
        element for element in relationships if element.get("Id") == relationship_id
    )
    return paths[get_base_name(relationship.attrib["Target"])]


def _iter_xml_chunks(file: IO[bytes]) -> Iterator[bytes]:
    """Yield a sheet's XML in chunks that are cut at the end of a row, where there is one."""
    remainder = b""
    while data := file.read(_XML_CHUNK_BYTES):
        data = remainder + data
        cut = data.rfind(b"</row>") + 1 or len(data)
        yield data[:cut]
        remainder = data[cut:]
    yield remainder


def _parse_column(letters: bytes) -> int:
    """Return the index of a column such as b"AB", counted from 0."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number - 1


def _read_ods_metadata(archive: zipfile.ZipFile, name: str) -> _SheetMetadata:
    metadata = _SheetMetadata([], [], [], [])
    content = archive.read("content.xml")
    # Parse the XML only if some cell spans rows or some row is collapsed or filtered.
    if not re.search(rb'rows-spanned="(?!1")|:visibility="[cf]', content):
        return metadata
    tables = XML(content).iterfind(".//{*}table")
    table = next(element for element in tables if _get_attribute(element, "name", "") == name)
    row_number = 1
    for row in table.iterfind(".//{*}table-row"):
        if _get_attribute(row, "visibility", "visible") in ("collapse", "filter"):
            metadata.hidden_rows.append(row_number)
        column = 0
        for cell in row:
            row_span = int(_get_attribute(cell, "rows-spanned", "1"))
            if row_span > 1:
                last_row = row_number + row_span - 1
                metadata.merged_ranges.append(_MergedRange(row_number, last_row, column))
            column += int(_get_attribute(cell, "columns-repeated", "1"))
        row_number += int(_get_attribute(row, "rows-repeated", "1"))
    return metadata


def _get_attribute(element: Element, suffix: str, default: str) -> str:
    """Return the value of the first namespaced attribute whose name ends in `suffix`."""
    for name, value in element.items():
        if "}" in name and name.endswith(suffix):
            return value
    return default
