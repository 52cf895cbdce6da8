"""CSV export at full precision, protected against spreadsheet formula injection."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lrdash.utils import memory
from lrdash.utils.arrays import iter_blocks

_BYTE_ORDER_MARK = "\ufeff"  # Excel needs it to detect UTF-8
_NUMERIC_DTYPE_KINDS = "fiub"  # float, signed integer, unsigned integer and boolean
_FORMULA_PREFIX_PATTERN = r"^(?:[\p{Z}\p{Cc}]*[=+\-@]|[\t\r])"
_SIGNED_NUMBER_PATTERN = r"^ *[-+](?:[$€£]?[0-9.,][0-9., ]*(?:[eE][-+]?[0-9]+)? ?[%$€£]?)? *$"


class CsvWriter:
    """Builds a UTF-8 CSV file in memory, from consecutive parts of a table.

    index: whether to write the index as the first columns.
    decimal: the decimal mark of the user's file. "," gives decimal commas and a semicolon
        delimiter, and any other value gives decimal points and a comma delimiter.
    """

    def __init__(self, index: bool = True, decimal: str | None = ".") -> None:
        self._has_index = index
        self._has_decimal_comma = decimal == ","
        self._needs_header = True
        self._buffer = memory.ReservingBuffer()
        self._buffer.write(_BYTE_ORDER_MARK.encode())

    def write_rows(self, table: pd.DataFrame) -> None:
        for block in iter_blocks(max(len(table), 1), table.shape[1]):
            self._write_block(table.iloc[block])

    def _write_block(self, table: pd.DataFrame) -> None:
        if self._has_index:
            table = table.reset_index(allow_duplicates=True)
        columns = [_convert_to_arrow(column) for _, column in table.items()]
        if self._has_decimal_comma:
            columns = [_use_decimal_comma(column) for column in columns]
        column_names = _escape_formulas(pd.Series(table.columns)).to_pylist()
        options = pyarrow.csv.WriteOptions(
            include_header=self._needs_header, delimiter=";" if self._has_decimal_comma else ","
        )
        pyarrow.csv.write_csv(pa.table(columns, column_names), self._buffer, options)
        self._needs_header = False

    def get_bytes(self) -> bytes:
        return self._buffer.getvalue()


def to_csv(table: pd.DataFrame, index: bool = True, decimal: str | None = ".") -> bytes:
    """Return `table` as a CSV file. The other parameters are those of `CsvWriter`."""
    writer = CsvWriter(index, decimal)
    writer.write_rows(table)
    return writer.get_bytes()


def _convert_to_arrow(column: pd.Series) -> pa.Array:
    if column.dtype.kind not in _NUMERIC_DTYPE_KINDS:
        return _escape_formulas(column)
    return pa.array(column, from_pandas=True)


def _escape_formulas(cells: pd.Series) -> pa.Array:
    """Return `cells` as text, with an apostrophe before any that a spreadsheet would evaluate.

    A signed number is harmless and is not escaped, because it would then be read as text.
    """
    texts = pa.array(cells.astype("str"), pa.string())
    is_formula = pc.and_not(
        pc.match_substring_regex(texts, _FORMULA_PREFIX_PATTERN),
        pc.match_substring_regex(texts, _SIGNED_NUMBER_PATTERN),
    )
    if not pc.any(is_formula).as_py():
        return texts
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)


def _use_decimal_comma(column: pa.Array) -> pa.Array:
    if not pa.types.is_floating(column.type):
        return column
    return pc.replace_substring(column.cast(pa.string()), ".", ",")
