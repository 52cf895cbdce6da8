"""Runs in the worker: unpacks Parquet, SPSS, Stata and SAS files as Arrow batches.

It reports what the file declares about each column, and leaves the interpretation to the parent.
Slow imports are deferred until a format needs them.
"""

import io
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

# The row count, the column names, and by name the fields of each column's `Declaration`.
Schema = tuple[int, list[str], dict[str, dict[str, Any]]]

_BATCH_CELLS = 1_000_000
# The offsets of two 32-bit fields in the header of an SPSS file.
_SAV_LAYOUT_OFFSET = 64
_SAV_WEIGHT_OFFSET = 76


class ColumnarUnpacker:
    """Answers the worker's requests for one file. `read_schema` must precede `read_batches`.

    use_pandas: read Parquet through pandas, to restore the types in its pandas metadata.
    """

    def __init__(self, data: bytes, file_format: str, *, use_pandas: bool) -> None:
        self._data = data
        self._file_format = file_format
        self._use_pandas = use_pandas
        self._batches: Iterator[pa.RecordBatch] = iter(())

    def read_schema(self) -> Iterator[Schema]:
        if self._file_format == "parquet":
            yield self._open_parquet()
        else:
            yield self._open_statistical_file()

    def read_batches(self) -> Iterator[pa.Buffer]:
        """Yield each batch of rows as an Arrow IPC stream."""
        for batch in self._batches:
            batch.validate(full=True)
            stream = pa.BufferOutputStream()
            with pa.ipc.new_stream(stream, batch.schema) as writer:
                writer.write_batch(batch)
            yield stream.getvalue()

    def _open_parquet(self) -> Schema:
        import pyarrow.parquet

        file = pyarrow.parquet.ParquetFile(pa.BufferReader(self._data))
        schema = file.schema_arrow
        names = [
            field.name
            for field in schema
            if _is_supported_type(field.type) and "__index_level_" not in field.name
        ]
        # Move the columns of a named index to the front.
        index_names = (schema.pandas_metadata or {}).get("index_columns", [])
        names = sorted(dict.fromkeys(names), key=lambda name: name not in index_names)
        if self._use_pandas:
            self._batches = _read_parquet_with_pandas(self._data, names)
        else:
            batch_size = _BATCH_CELLS // len(schema)
            self._batches = file.iter_batches(batch_size, columns=names, use_threads=False)
        row_groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        row_count = sum(max(row_group.num_rows, 0) for row_group in row_groups)
        declarations = {
            str(column.get("field_name")): {"measure": "categorical"}
            for column in (schema.pandas_metadata or {}).get("columns", [])
            if column.get("pandas_type") == "categorical"
        }
        return row_count, schema.names, declarations

    def _open_statistical_file(self) -> Schema:
        """Read raw values. The library replaces the declared missing values by NaN."""
        import pyreadstat

        read_file = getattr(pyreadstat, f"read_{self._file_format}")
        frame, metadata = read_file(io.BytesIO(self._data), disable_datetime_conversion=True)
        weight_name = _find_sav_weights(self._data, metadata) if self._file_format == "sav" else ""
        declarations = {
            name: {
                "label": metadata.column_names_to_labels.get(name) or "",
                "display_format": metadata.original_variable_types.get(name) or "",
                "measure": metadata.variable_measure.get(name) or "",
                "value_labels": metadata.variable_value_labels.get(name, {}),
                "is_single_precision": metadata.readstat_variable_types.get(name) == "float",
                "is_weight": name == weight_name,
            }
            for name in frame
        }
        self._batches = _iter_frame_batches(frame)
        return len(frame), list(frame), declarations


def _find_sav_weights(data: bytes, metadata: Any) -> str:
    """Return the name of the case weights, or "". The header counts 8-byte slots from 1."""
    is_little_endian = data[_SAV_LAYOUT_OFFSET] != 0
    field = data[_SAV_WEIGHT_OFFSET : _SAV_WEIGHT_OFFSET + 4]
    weight_slot = int.from_bytes(field, "little" if is_little_endian else "big")
    slot = 1
    for name in metadata.column_names:
        if slot == weight_slot:
            return name
        # A string of over 255 bytes is stored in segments that take 32 slots for 252 bytes.
        width = metadata.variable_storage_width[name]
        segment_count, last_width = divmod(width - 1, 252) if width > 256 else (0, width - 1)
        slot += 32 * segment_count + last_width // 8 + 1
    return ""


def _read_parquet_with_pandas(data: bytes, names: list[str]) -> Iterator[pa.RecordBatch]:
    import pandas as pd

    frame = pd.read_parquet(io.BytesIO(data), columns=names, use_threads=False)
    frame = frame.reset_index([name for name in frame.index.names if name is not None])
    for name, column in frame.items():
        if isinstance(column.dtype, pd.PeriodDtype):
            frame[name] = column.dt.start_time
    yield from _iter_frame_batches(frame)


def _iter_frame_batches(frame: Any) -> Iterator[pa.RecordBatch]:
    table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
    yield from table.to_batches(_BATCH_CELLS // table.num_columns)


def _is_supported_type(data_type: pa.DataType) -> bool:
    """Return False for nested and binary types, and extension types other than pandas's period."""
    if pa.types.is_dictionary(data_type):
        data_type = data_type.value_type
    if pa.types.is_nested(data_type):
        return False
    return not re.search("binary|extension<(?!pandas.per)", str(data_type))
