"""Helpers that build file contents in memory, read them and convert the result for comparison."""

import csv
import io

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from lrdash.readers import read_table


def to_bytes(content):
    """Return `content` encoded as UTF-8 if it is a string, and otherwise unchanged."""
    return content.encode("utf-8") if isinstance(content, str) else content


def read_content(content, **options):
    """Return the `Table` that `read_table` reads from a file that contains `content`."""
    return read_table(io.BytesIO(to_bytes(content)), **options)


def read_columns(content, **options):
    """Return the table in `content` in the form that `to_lists` returns."""
    return to_lists(read_content(content, **options))


def to_lists(table):
    """Return a list of values by column name, with None if missing and dates as ISO strings."""
    return {
        name: [_normalize_value(value) for value in column.tolist()]
        for name, column in table.frame.items()
    }


def _normalize_value(value):
    if pd.isna(value):
        return None
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return value


def make_csv(rows, separator=",", line_ending="\n", quoting=csv.QUOTE_MINIMAL):
    """Return the text of a CSV file that contains `rows`."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=separator, lineterminator=line_ending, quoting=quoting)
    writer.writerows(rows)
    return buffer.getvalue()


def make_parquet(columns, **options):
    """Return the bytes of a Parquet file. `options` are passed to `pq.write_table`."""
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer, **options)
    return buffer.getvalue()


def serialize_workbook(workbook):
    """Return the bytes of an openpyxl or xlwt workbook."""
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def serialize_frame(frame, **options):
    """Return the bytes of the workbook that `frame.to_excel(**options)` writes."""
    buffer = io.BytesIO()
    frame.to_excel(buffer, **options)
    return buffer.getvalue()
