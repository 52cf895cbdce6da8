"""Reading of Parquet, SPSS, Stata and SAS files, which contain only named columns, as a grid.

Each of the grid's columns has the type that the file declares.
"""

import marshal
import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lrdash.readers.formats.declared_types import Declaration, DeclaredTypeConverter
from lrdash.readers.formats.sandbox import worker
from lrdash.readers.formats.sandbox.worker_process import WorkerProcess
from lrdash.readers.grid import BATCH_CELLS, Grid, RowBatch, check_size
from lrdash.readers.import_log import ImportLog
from lrdash.readers.layout.column_names import clean_name, deduplicate_names
from lrdash.readers.options import ReadOptions
from lrdash.readers.table import Reading
from lrdash.utils.arrays import make_slices
from lrdash.utils.errors import DataError, reraise_as_data_error
from lrdash.utils.formatting import quote_text


class _Format(NamedTuple):
    label: str
    signature: bytes  # a regular expression for the start of the file


# A CSV file may start with the same letters as a signature, but no control byte follows them.
_FORMATS = {
    "parquet": _Format("Parquet", rb"PAR1[\x00-\x08\x15]"),
    "sav": _Format("SPSS", rb"\$FL[23]@\(#\)"),
    "por": _Format("SPSS", rb"(?s).{0,200}SPSS PORT FILE.{200,500}SPSSPORT"),
    "dta": _Format("Stata", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"),
    "sas7bdat": _Format("SAS", rb"\0{12}\xc2\xea\x81\x60"),
    "xport": _Format("SAS", rb"HEADER RECORD\*{7}LIB"),
}
MIN_BATCH_ROWS = 1000
_MAX_NUMBER_BYTES = 9  # with its validity bit. Any more of a cell's size is text.


def detect_columnar_format(data: bytes) -> str | None:
    """Return the name of the columnar format whose signature starts `data`, if there is one."""
    for name, file_format in _FORMATS.items():
        if re.match(file_format.signature, data):
            return name
    return None


def open_columnar_file(
    data: bytes, file_format: str, options: ReadOptions, log: ImportLog
) -> tuple[Grid, Reading]:
    """Return the grid of a file whose format `detect_columnar_format` recognized."""
    damaged_message = (
        f"The {_FORMATS[file_format].label} file is damaged or truncated. Save it again."
    )
    table, declarations = _unpack_table(data, file_format, damaged_message, log)
    converter = DeclaredTypeConverter(file_format, options, log)
    names = deduplicate_names([clean_name(name) for name in table.column_names], log)
    declared = [Declaration(**declarations.get(name, {})) for name in table.column_names]
    with reraise_as_data_error(damaged_message, pa.ArrowException):
        arrays = list(map(converter.convert_column, names, table.columns, declared))
    converter.log_label_doubts()
    row_count = len(table)

    def iter_batches(_: int) -> Iterator[RowBatch]:
        for rows in make_slices(row_count, max(BATCH_CELLS // len(arrays), MIN_BATCH_ROWS)):
            row_numbers = np.arange(rows.start, rows.stop) + 1
            yield RowBatch(row_numbers, [array[rows].combine_chunks() for array in arrays])

    declared_by_name = dict(zip(names, declared, strict=True))
    labels = {name: item.label for name, item in declared_by_name.items() if item.label}
    weights = next((name for name, item in declared_by_name.items() if item.is_weight), None)
    if weights:
        log.add_note(f"The file declares {quote_text(weights)} as its case weights.")
    grid = Grid([], row_count, iter_batches, dict(zip(names, arrays, strict=True)), labels)
    return grid, Reading(file_format, case_weights=weights)


def _unpack_table(
    data: bytes, file_format: str, damaged_message: str, log: ImportLog
) -> tuple[pa.Table, dict[str, dict[str, Any]]]:
    """Return the file's supported columns, and the fields of their `Declaration`s by name."""
    size_advice = "Save it again, or with fewer rows."
    with closing(WorkerProcess(file_format, data, damaged_message, size_advice)) as process:
        (message,) = process.send_request(worker.READ_SCHEMA)
        max_row_count, declared_names, declarations = marshal.loads(message)
        width = len(declared_names)
        process.reserve_memory(check_size(max_row_count, width) + 8 * max_row_count * width)

        batches = []
        row_count = 0
        text_bytes = 0
        for message in process.send_request(worker.READ_BATCHES):
            batch = pa.ipc.open_stream(message).read_next_batch()
            row_count += len(batch)
            if row_count > max_row_count or not len(batch):
                raise DataError(damaged_message)
            batches.append(batch)
            text_bytes += max(batch.nbytes - _MAX_NUMBER_BYTES * len(batch) * batch.num_columns, 0)
            required_bytes = check_size(max_row_count, width, text_bytes)
    if not batches or not batches[0].num_columns:
        raise DataError("The file contains no numbers or text. Check how it was saved.")
    process.reserve_memory(required_bytes)
    for name in sorted(set(declared_names) - set(batches[0].schema.names)):
        log.add_column_note("Left out, as they are an unnamed index or hold lists or bytes", name)
    return pa.Table.from_batches(batches), declarations
