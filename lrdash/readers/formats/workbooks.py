"""Reading of the sheets of xlsx, xls and ods workbooks as grids."""

import io
import marshal
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing
from functools import partial

import numpy as np
import pyarrow as pa

from lrdash.readers.formats.sandbox import worker
from lrdash.readers.formats.sandbox.worker_process import WorkerProcess
from lrdash.readers.grid import Grid, NumberedRow, RowBatch, check_size, take_head
from lrdash.readers.import_log import ImportLog
from lrdash.readers.options import ReadOptions
from lrdash.utils.errors import DataError, ParameterError, reraise_as_data_error
from lrdash.utils.formatting import format_list, format_rows, quote_text
from lrdash.utils.lazy import lazy_property

_ZIP_SIGNATURE = b"PK\x03\x04"
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"  # older or encrypted Office documents
WORKBOOK_SIGNATURES = (_ZIP_SIGNATURE, _OLE_SIGNATURE)

# The first of these stream names or member patterns that a container has determines its format.
_FORMAT_BY_OLE_STREAM = {
    "EncryptedPackage": "encrypted",
    "Workbook": "xls",
    "WordDocument": "word",
    "PowerPoint Document": "powerpoint",
}
_FORMAT_BY_ZIP_MEMBER = {
    r".*workbook\.bin$": "xlsb",
    r"study\.json": "study",
    r"content\.xml": "ods",
    r".*workbook\.xml$": "xlsx",
    "word/": "word",
    "ppt/": "powerpoint",
}
_UNSUPPORTED_FORMAT_MESSAGES = {
    "encrypted": "The workbook has a password. Save a copy without one.",
    "word": "The file is a Word document. Copy its table and paste it.",
    "powerpoint": "The file is a PowerPoint document. Copy its table and paste it.",
    "xlsb": "Binary xlsb workbooks cannot be read. Save it as xlsx or CSV.",
    "study": "The file was saved from lrdash. Open it with lrdash.load, or as your data.",
    "zip": "The file is a zip archive, not a workbook. Extract it first.",
}
_DAMAGED_MESSAGE = (
    "The workbook is damaged, truncated or nonstandard. Open it in a spreadsheet and save it again."
)
_SIZE_ADVICE = "Clear any cells far from the table, or save the table as CSV."
_MAX_LISTED_SHEETS = 50
_MESSAGE_BYTES_PER_CELL = 9  # subtracted from the size of the messages to estimate that of the text


class Workbook:
    """An open workbook. Close it after use."""

    def __init__(self, data: bytes) -> None:
        self.file_format = _detect_workbook_format(data)
        damaged_message = _DAMAGED_MESSAGE
        if self.file_format == "ods":  # calamine does not report why an ods file failed to open
            damaged_message += f" Or it exceeds the limit on empty cells. {_SIZE_ADVICE}"
        self._process = WorkerProcess(self.file_format, data, damaged_message, _SIZE_ADVICE)

    def close(self) -> None:
        self._process.close()

    @lazy_property
    def is_hidden_by_name(self) -> dict[str, bool]:
        (message,) = self._process.send_request(worker.LIST_SHEETS)
        is_hidden_by_name = marshal.loads(message)
        if is_hidden_by_name is None:
            raise DataError(_UNSUPPORTED_FORMAT_MESSAGES["encrypted"])
        if not is_hidden_by_name:
            raise DataError(
                "The workbook has no worksheets, only charts. Save the data in a worksheet."
            )
        return is_hidden_by_name

    @property
    def sheet_names(self) -> tuple[str, ...]:
        return tuple(self.is_hidden_by_name)

    def select_sheets(self, requested_sheet: str | int | None) -> list[str]:
        """Return the name of `requested_sheet`, or all the names with the hidden sheets last."""
        sheets = enumerate(self.sheet_names)
        names = [name for index, name in sheets if requested_sheet in (None, index, name)]
        if not names:
            problem = f"matches no sheet by name or by index. {self.describe_sheets()}"
            raise ParameterError("sheet", requested_sheet, problem)
        return sorted(names, key=self.is_hidden_by_name.__getitem__)

    def read_sheet(self, name: str, options: ReadOptions, log: ImportLog) -> Grid:
        self._process.received_bytes = 0  # the previous sheet's cells have been freed
        skip_hidden = options.hidden_rows == "skip"
        batches = []
        with closing(self._process.send_request(worker.READ_SHEET, name, skip_hidden)) as messages:
            summary = marshal.loads(next(messages))
            height, width, column_offset, hidden_rows, uncomputed_cells, placeholder_cells = summary
            required_bytes = check_size(height, width)
            for row_numbers, cells in map(marshal.loads, messages):
                text_bytes = self._process.received_bytes - _MESSAGE_BYTES_PER_CELL * height * width
                required_bytes = check_size(height, width, max(text_bytes, 0))
                batches.append(RowBatch(np.array(row_numbers), [_unpack_cells(*cells)]))
        self._process.reserve_memory(required_bytes)

        _log_formula_doubts(uncomputed_cells, placeholder_cells, log)
        if skip_hidden:
            log.add_skipped_rows("hidden", hidden_rows)
        elif hidden_rows and not options.hidden_rows:
            log.add_doubt(
                f"Hidden rows were read like the others: {format_rows(hidden_rows)}.",
                {"Skip them": {"hidden_rows": "skip"}},
            )
        head = take_head(_iter_rows(batches), options.anchor_row)
        return Grid(head, height, partial(_truncate_batches, batches), column_offset=column_offset)

    def describe_sheets(self) -> str:
        names = ", ".join(map(quote_text, self.sheet_names[:_MAX_LISTED_SHEETS]))
        return f"The sheets are {names}."

    def add_sheet_context(self, error: DataError, name: str) -> DataError:
        """Return a copy of `error` that names its sheet and lists the others."""
        if isinstance(error, ParameterError):
            parameter, value, problem = error.args
            problem = f"{problem} The sheet read was {quote_text(name)}. {self.describe_sheets()}"
            return ParameterError(parameter, value, problem)
        return DataError(f"Sheet {quote_text(name)}: {error} {self.describe_sheets()}")


def _detect_workbook_format(data: bytes) -> str:
    """Return "xlsx", "xls" or "ods" from the names in the container, without decompressing it."""
    if data.startswith(_OLE_SIGNATURE):
        file_format = _detect_ole_format(data)
    else:
        file_format = _detect_zip_format(data)
    if file_format in _UNSUPPORTED_FORMAT_MESSAGES:
        raise DataError(_UNSUPPORTED_FORMAT_MESSAGES[file_format])
    return file_format


def _detect_ole_format(data: bytes) -> str:
    for stream_name, file_format in _FORMAT_BY_OLE_STREAM.items():
        if stream_name.encode("utf-16-le") in data:
            return file_format
    return "xls"


def _detect_zip_format(data: bytes) -> str:
    with reraise_as_data_error(_DAMAGED_MESSAGE, zipfile.BadZipFile, NotImplementedError):
        member_names = zipfile.ZipFile(io.BytesIO(data)).namelist()
    for pattern, file_format in _FORMAT_BY_ZIP_MEMBER.items():
        if any(re.match(pattern, name, re.IGNORECASE) for name in member_names):
            return file_format
    return "zip"


def _log_formula_doubts(
    uncomputed_cells: list[str], placeholder_cells: list[str], log: ImportLog
) -> None:
    if uncomputed_cells:
        log.add_doubt(
            f"The formulas in {format_list(uncomputed_cells)} have no saved value, and were read "
            "as empty. Open the file in a spreadsheet, and save it again."
        )
    if placeholder_cells:
        log.add_doubt(
            f"Every formula has the saved value 0 ({format_list(placeholder_cells)}), so they may "
            "never have been calculated. Open the file in a spreadsheet, and save it again."
        )


def _unpack_cells(
    kinds: bytes, numbers: bytes, texts: list[str], dates: bytes, durations: bytes
) -> pa.UnionArray:
    """Return the array for a batch from the worker, in which each cell has its own type."""
    children = [
        pa.array(np.frombuffer(numbers)),
        pa.array(texts, pa.string()),
        pa.array(np.frombuffer(dates, "M8[us]")),
        pa.array(np.frombuffer(durations, "m8[us]")),
    ]
    codes = np.frombuffer(kinds, np.int8)
    offsets = np.empty(len(codes), np.int32)
    for code, child in enumerate(children):
        offsets[codes == code] = np.arange(len(child))
    return pa.UnionArray.from_dense(pa.array(codes), pa.array(offsets), children)


def _iter_rows(batches: list[RowBatch]) -> Iterator[NumberedRow]:
    for batch in batches:
        cells = batch.to_text().to_pylist()
        row_count = len(batch.row_numbers)
        for index, row_number in enumerate(batch.row_numbers.tolist()):
            yield row_number, cells[index::row_count]


def _truncate_batches(batches: list[RowBatch], width: int) -> Iterator[RowBatch]:
    for batch in batches:
        yield batch.select_columns(0, width)
