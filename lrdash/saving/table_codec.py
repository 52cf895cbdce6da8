"""Lossless encoding of a DataFrame as a CSV of numbers and a JSON schema.

The CSV has no header. Its first column holds the row numbers, and a missing value is empty. The
keys of the schema and the values of "kind" are a stored format, which docs/saving.md specifies.
"""

from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from pandas.api import types

from lrdash.data.columns import infer_kind, to_float_array
from lrdash.data.spec import serialize_row_label
from lrdash.utils.arrays import iter_blocks

Schema = dict[str, Any]

_INTEGER_KIND = "whole"
_TIMESTAMP_UNITS = ("s", "ms", "us", "ns")
_CSV_BLOCK_BYTES = 1 << 22


def encode_table(frame: pd.DataFrame, file: IO[bytes]) -> Schema:
    """Write `frame` to `file` as CSV, and return the schema that `decode_table` needs."""
    has_integer_index = types.is_integer_dtype(frame.index)
    column_schemas = []
    arrays = [pa.array(frame.index if has_integer_index else np.arange(len(frame)))]
    for name, series in frame.items():
        column_schema, array = _encode_column(str(name), series)
        column_schemas.append(column_schema)
        arrays.append(array)
    options = pyarrow.csv.WriteOptions(include_header=False)
    table = pa.table(arrays, names=[""] * len(arrays))
    for block in iter_blocks(len(frame), len(arrays)):
        pyarrow.csv.write_csv(table[block], file, options)
    return {
        "rows": len(frame),
        "index": None if frame.index.name is None else str(frame.index.name),
        "labels": None if has_integer_index else list(map(serialize_row_label, frame.index)),
        "columns": column_schemas,
    }


def _encode_column(name: str, series: pd.Series) -> tuple[Schema, pa.Array]:
    kind, series = infer_kind(name, series)
    schema: Schema = {"name": name, "kind": kind}
    if kind == "yes/no":
        return schema, pa.array(series, pa.bool_()).cast(pa.int64())
    if types.is_integer_dtype(series) and not series.hasnans:
        return schema | {"kind": _INTEGER_KIND}, pa.array(series, pa.int64())
    if kind == "number":
        return schema, pa.array(to_float_array(series), from_pandas=True)
    if kind == "date":
        return schema | {"unit": series.dt.unit}, pa.array(series).cast(pa.int64())
    categorical = series.astype("category").cat
    schema["levels"] = [str(level) for level in categorical.categories]
    return schema, pa.array(categorical.codes, mask=categorical.codes.to_numpy() < 0)


def decode_table(schema: Schema, csv_bytes: bytes) -> pd.DataFrame:
    """Return the DataFrame that `encode_table` wrote.

    Malformed input raises a built-in or Arrow exception, which the caller must convert.
    """
    # Only the declared row count was checked against the size limits, so it must be the true one.
    if csv_bytes.count(b"\n") != schema["rows"] or b"\r" in csv_bytes:
        raise ValueError(f"The CSV does not have the {schema['rows']} rows that were declared.")
    column_schemas = schema["columns"]
    row_numbers, *arrays = _parse_csv(csv_bytes, column_schemas)
    if schema["labels"] is None:
        index = pd.Index(row_numbers.to_numpy())
    else:
        index = pd.Index([serialize_row_label(label) for label in schema["labels"]])
    columns = {
        str(column_schema["name"]): _decode_column(column_schema, array)
        for column_schema, array in zip(column_schemas, arrays, strict=True)
    }
    if len(columns) < len(column_schemas):
        raise ValueError("The schema has a duplicate column name.")
    return pd.DataFrame(columns, index.set_names([schema["index"]] * index.nlevels), copy=False)


def _parse_csv(csv_bytes: bytes, column_schemas: list[Schema]) -> list[pa.ChunkedArray]:
    """Return the row numbers, followed by one array for each of `column_schemas`."""
    arrow_types = [pa.int64()]
    for column_schema in column_schemas:
        arrow_types.append(pa.float64() if column_schema["kind"] == "number" else pa.int64())
    types_by_name = {str(index): arrow_type for index, arrow_type in enumerate(arrow_types)}
    read_options = pyarrow.csv.ReadOptions(
        column_names=list(types_by_name), use_threads=False, block_size=_CSV_BLOCK_BYTES
    )
    convert_options = pyarrow.csv.ConvertOptions(column_types=types_by_name)
    return pyarrow.csv.read_csv(
        pa.BufferReader(csv_bytes), read_options, convert_options=convert_options
    ).columns


def _decode_column(schema: Schema, array: pa.ChunkedArray) -> Any:
    kind = schema["kind"]
    if kind == "category":
        levels = pd.Index([str(level) for level in schema["levels"]], dtype="str")
        return pd.Categorical.from_codes(array.fill_null(-1).to_numpy(), levels)
    if kind == "yes/no":
        return array.cast(pa.bool_()).to_pandas().astype("boolean").array
    if kind == "date":
        if schema["unit"] not in _TIMESTAMP_UNITS:
            raise ValueError(f"Unknown timestamp unit {schema['unit']!r}.")
        return array.cast(pa.timestamp(schema["unit"])).to_numpy()
    if kind in (_INTEGER_KIND, "number"):
        return array.to_numpy()
    raise ValueError(f"Unknown column kind {kind!r}.")
