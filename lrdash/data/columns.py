"""The columns of a DataFrame as float arrays, which share the frame's memory where possible."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from lrdash.data.derivations import Shift
from lrdash.data.expressions import Formula
from lrdash.data.seasons import SEASONS, SECONDS_PER_DAY
from lrdash.data.spec import EMPTY_MAPPING, serialize_row_label
from lrdash.readers.table import ColumnKind
from lrdash.utils import checks, limits
from lrdash.utils.arrays import Array, Indices, Mask, compress_codes
from lrdash.utils.errors import DataError, ParameterError
from lrdash.utils.formatting import choose_digit_count, format_list, format_number, format_rows
from lrdash.utils.lazy import lazy_property

NUMERIC_KINDS = ("number", "yes/no")
MIN_YEAR = 1500
MAX_YEAR = 2100

# The results of `pandas.api.types.infer_dtype` for which an object column counts as numbers.
_INFERRED_NUMERIC_TYPES = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_ZONE_PATTERN = r"(:[0-9.]+) ?[-+][0-9:]{2,5}$"
# A frame that is small or wide by these bounds is faster to copy at once than column by column.
_MAX_BULK_COPY_CELLS = 200_000
_MAX_BULK_COPY_ROWS_PER_COLUMN = 10


@dataclass(frozen=True, eq=False)
class Column:
    """One column and its summary statistics.

    values: (rows,) floats, with NaN for a missing value. Depending on `kind`, they are numbers,
        days since 1970-01-01, 0 and 1, or indices into `levels`.
    low, high: the minimum and the maximum of `values`, or NaN if all are missing.
    levels: the labels of a categorical column.
    """

    name: str
    kind: ColumnKind
    values: Array
    missing_count: int
    low: float
    high: float
    levels: tuple[str, ...] = ()

    @property
    def has_year_range(self) -> bool:
        """Whether these are numbers in the plausible range of years."""
        return self.kind == "number" and self.low >= MIN_YEAR and self.high <= MAX_YEAR

    def format_value(self, value: float, half_width: float | None = None) -> str:
        """Format a number or a date of this column for display.

        half_width: that of the interval which the digits must resolve. It defaults to half of the
            column's range.
        """
        if self.kind == "date":
            timestamp = np.datetime64(round(value * SECONDS_PER_DAY), "s")
            return str(timestamp).removesuffix("T00:00:00")
        if abs(value) < 10_000 and value % 1 == 0:  # possibly a year, so no thousands separator
            return f"{value:.0f}".replace("-", "−")
        digit_count = choose_digit_count(value, half_width or (self.high - self.low) / 2)
        return format_number(value, digit_count)

    @lazy_property
    def ranks(self) -> Indices:
        """The (rows,) dense ranks of the values, from 0, with −1 for a missing value."""
        # Integers in a narrow range, such as level indices, are faster to count than to hash.
        if not self.missing_count and self.high - self.low < 2 * len(self.values):
            offsets = (self.values - self.low).astype(np.intp)
            if (offsets + self.low == self.values).all():
                return compress_codes(offsets)
        # Values that are already sorted, as dates often are, need no hashing either.
        differences = np.diff(self.values)
        if len(differences) and (differences >= 0).all():
            return np.append(0, np.cumsum(differences > 0))
        return pd.factorize(self.values, sort=True)[0]

    def find_distinct_values(self) -> Array:
        """Return the distinct values that are not missing, in increasing order."""
        return np.unique(self.values[~np.isnan(self.values)])

    def extract_season(self, season_name: str) -> "Column":
        """Return a feature of this date column, such as its "month", as a categorical column."""
        if self.kind != "date":
            problem = f"is a {self.kind} column, but only a date column has a {season_name}."
            raise ParameterError("seasons", self.name, problem)
        season = SEASONS[season_name]
        codes = season.to_level_codes(self.values)
        return make_column(f"{season_name} of {self.name}", "category", codes, season.levels)

    def decode_values(self, values: Array) -> Any:
        """Convert `values` from this column's representation to that of a DataFrame."""
        if self.kind == "date":
            return pd.to_datetime(np.round(values * SECONDS_PER_DAY), unit="s").array
        if self.kind == "category":
            codes = np.nan_to_num(values, nan=-1).astype(np.intp)
            return pd.array([*self.levels, None], "str")[codes]
        return pd.array(values, "boolean") if self.kind == "yes/no" else values

    def to_category(self) -> "Column":
        """Return a categorical column with one level for each distinct value."""
        if self.kind == "category":
            return self
        codes = self.ranks
        distinct_values = np.zeros(codes.max(initial=-1) + 2)  # the last is for a missing value
        distinct_values[codes] = self.values
        numbers = distinct_values[:-1]
        if self.kind == "date":
            levels = tuple(map(self.format_value, numbers.tolist()))
        elif (numbers % 1 == 0).all() and (np.abs(numbers) < 1e15).all():  # the same text, faster
            levels = tuple(map(str, numbers.astype(np.int64).tolist()))
        else:
            levels = tuple(map("{:.15g}".format, numbers.tolist()))
        return make_column(self.name, "category", np.where(codes < 0, np.nan, codes), levels)


def make_column(name: str, kind: ColumnKind, values: Array, levels: tuple[str, ...] = ()) -> Column:
    """Return a `Column` of the (rows,) `values`. Infinite values become missing."""
    if len(values):
        low = values.min()
        high = values.max()
        if -np.inf < low <= high < np.inf:  # false if any value is NaN
            return Column(name, kind, values, 0, float(low), float(high), levels)
    if np.isinf(values).any():
        values = np.where(np.isinf(values), np.nan, values)
    return Column(
        name=name,
        kind=kind,
        values=values,
        missing_count=int(np.isnan(values).sum()),
        low=float(np.fmin.reduce(values, initial=np.nan)),
        high=float(np.fmax.reduce(values, initial=np.nan)),
        levels=levels,
    )


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns of one table.

    frame: a shallow copy of the source. While it exists pandas copies on write, so later edits to
        the source do not change the arrays in `by_name`.
    derived: the formulas of the columns that are in `by_name` but not in `frame`.
    """

    by_name: dict[str, Column]
    frame: pd.DataFrame
    derived: Mapping[str, Formula] = EMPTY_MAPPING

    @property
    def row_labels(self) -> pd.Index:
        """The frame's index. For a table from a file, it holds the row numbers in that file."""
        return self.frame.index

    @lazy_property
    def row_formulas(self) -> dict[str, Formula]:
        """The formulas that need only one row. To a model, a lag or a difference is an input."""
        return {
            name: formula
            for name, formula in self.derived.items()
            if not isinstance(formula, Shift)
        }

    @lazy_property
    def row_indices(self) -> Indices:
        """The indices of all rows, as one array shared by the designs that use every row."""
        return np.arange(len(self.frame))

    def __getitem__(self, name: str) -> Column:
        if name not in self.by_name:
            raise DataError(f'There is no column "{name}". {self._suggest_column(name)}')
        return self.by_name[name]

    def require_column(self, parameter: str, name: str) -> Column:
        """Return column `name`, or raise `ParameterError` for the keyword that refers to it."""
        if name not in self.by_name:
            raise ParameterError(parameter, name, f"is not a column. {self._suggest_column(name)}")
        return self.by_name[name]

    def _suggest_column(self, name: str) -> str:
        if matches := get_close_matches(name, self.by_name, n=1):
            return f'Did you mean "{matches[0]}"?'
        return f"The columns are {format_list(self.by_name)}."

    def mask_rows(self, labels: Collection[Hashable]) -> Mask:
        """Return the (rows,) mask of the rows in `labels`, which is a `DesignSpec.leave_out`."""
        index = self.row_labels
        if index.dtype.kind not in "iu":
            serialized = [serialize_row_label(label) for label in index]
            index = pd.Index(serialized, dtype=object, tupleize_cols=False)
        unknown_labels = [label for label in labels if label not in index]
        if unknown_labels:
            problem = (
                f"is not allowed: the table has no {format_rows(unknown_labels)}. "
                "Use labels from its index."
            )
            raise ParameterError("leave_out", unknown_labels, problem)
        return index.isin(labels)

    def mask_missing_codes(self, missing_codes: Mapping[str, Sequence[float]]) -> "Columns":
        """Return these columns with sentinel values, such as −999, replaced by NaN.

        missing_codes: the sentinel values, by column name. Other names are ignored.
        """
        replacements = {}
        for name in missing_codes.keys() & self.by_name.keys():
            column = self.by_name[name]
            codes = missing_codes[name]
            if column.kind == "category":
                # Its values are level indices, so look up the levels whose labels are the codes.
                numeric_labels = pd.to_numeric(pd.Series(column.levels), errors="coerce")
                codes = np.flatnonzero(numeric_labels.isin(codes)).tolist()
            values = np.where(np.isin(column.values, codes), np.nan, column.values)
            replacements[name] = make_column(name, column.kind, values, column.levels)
        return replace(self, by_name=self.by_name | replacements) if replacements else self


def extract_columns(frame: pd.DataFrame) -> Columns:
    """Convert every column of `frame` to a `Column`. The frame is not modified."""
    if not isinstance(frame, pd.DataFrame):
        raise checks.make_type_error("frame", frame, "a DataFrame, such as table.frame")
    row_count, column_count = frame.shape
    limits.COLUMNS.check_amount(
        column_count, "The table has", "Keep only the columns that you need."
    )
    limits.CELLS.check_amount(frame.size, "The table has", "Keep fewer rows or columns.")
    frame = frame.copy(deep=False)
    names = check_unique_names(frame)
    is_small = frame.size < _MAX_BULK_COPY_CELLS
    is_wide = row_count < _MAX_BULK_COPY_ROWS_PER_COLUMN * column_count
    converted = _convert_numeric_columns(frame, names) if is_small or is_wide else {}
    by_name = {
        name: converted.get(name) or _convert_series(name, frame.iloc[:, index])
        for index, name in enumerate(names)
    }
    return Columns(by_name, frame)


def check_unique_names(frame: pd.DataFrame) -> list[str]:
    """Return the column names as strings, or raise `DataError` if any is duplicated."""
    names = [str(name) for name in frame.columns.tolist()]
    if len(set(names)) < len(names):
        index = pd.Index(names)
        duplicates = index[index.duplicated()].unique()
        raise DataError(f"More than one column is named {format_list(duplicates)}. Rename them.")
    return names


def _convert_numeric_columns(frame: pd.DataFrame, names: list[str]) -> dict[str, Column]:
    """Convert the numeric columns whose values are all finite, with one copy for all of them."""
    indices = [
        index
        for index, dtype in enumerate(frame.dtypes)
        if isinstance(dtype, np.dtype) and dtype.kind in "fiu"
    ]
    if not indices or not len(frame):
        return {}
    numeric_frame = frame if len(indices) == len(names) else frame.iloc[:, indices]
    matrix = np.ascontiguousarray(numeric_frame.to_numpy(dtype=float).T)
    lows = matrix.min(axis=1).tolist()
    highs = matrix.max(axis=1).tolist()
    return {
        names[index]: Column(names[index], "number", values, 0, low, high)
        for index, values, low, high in zip(indices, matrix, lows, highs, strict=True)
        if -np.inf < low <= high < np.inf
    }


def _convert_series(name: str, series: pd.Series) -> Column:
    kind, series = infer_kind(name, series)
    if kind == "category":
        return make_category_column(name, series)
    values = to_epoch_days(series) if kind == "date" else to_float_array(series)
    return make_column(name, kind, values)


def infer_kind(name: str, series: pd.Series) -> tuple[ColumnKind, pd.Series]:
    """Return the kind of column `name`, and `series` with durations in days and local dates."""
    is_object = series.dtype == object
    inferred_type = types.infer_dtype(series) if is_object else ""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return "category", series
    if types.is_bool_dtype(series.dtype) or inferred_type == "boolean":
        return "yes/no", series
    if types.is_complex_dtype(series.dtype):
        raise DataError(f"{name} holds complex numbers. Split it into two real columns.")
    if types.is_numeric_dtype(series.dtype) or inferred_type in _INFERRED_NUMERIC_TYPES:
        return "number", series.infer_objects() if is_object else series
    if series.dtype.kind == "m":
        return "number", series / pd.Timedelta(days=1)
    if series.dtype.kind == "M" or inferred_type in ("date", "datetime"):
        if is_object:
            series = series.map(lambda value: pd.Timestamp(value).tz_localize(None))
        return "date", pd.to_datetime(series).dt.tz_localize(None)
    return "category", series.astype("str") if is_object else series


def to_float_array(series: pd.Series) -> Array:
    """Return the values as float64, with NaN where missing. A float64 series is not copied."""
    if series.dtype == np.float64:
        return series.to_numpy()
    return series.to_numpy(dtype=float, na_value=np.nan)


def parse_local_times(texts: pd.Series) -> pd.Series:
    """Parse ISO 8601 `texts` as their local clock times, with NaT for any other text."""
    texts = texts.astype("str").str.replace(_ZONE_PATTERN, r"\1", regex=True)
    return pd.to_datetime(texts, errors="coerce", format="ISO8601", utc=True).dt.tz_localize(None)


def to_epoch_days(timestamps: pd.Series) -> Array:
    """Convert timestamps with no zone to fractional days since 1970-01-01."""
    elapsed = timestamps.dt.as_unit("us") - pd.Timestamp(0).as_unit("us")
    return (elapsed / pd.Timedelta(days=1)).to_numpy(dtype=float)


def make_category_column(name: str, series: pd.Series) -> Column:
    """Return a categorical `Column` whose levels are the sorted distinct values of `series`."""
    if series.dtype == object:
        series = series.astype("str")
    codes, distinct_values = pd.factorize(series, sort=True)
    levels = tuple(str(value) for value in distinct_values.tolist())
    return make_column(name, "category", np.where(codes < 0, np.nan, codes), levels)
