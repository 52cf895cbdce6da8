"""Which columns of a table give the time of each row, and the series that it belongs to."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lrdash.data.columns import Column, Columns
from lrdash.data.detection import candidates, panels
from lrdash.data.periods import PeriodGrid
from lrdash.data.structure import Groups, Time
from lrdash.utils.arrays import Indices
from lrdash.utils.errors import DataError, ParameterError

MAX_REPEATED_FRACTION = 0.05  # of the rows, as when an hour recurs at the end of summer time
MAX_KEY_COLUMNS = 3
MAX_SEARCHED_KEYS = 10
MIN_ROWS_PER_SERIES = 3


class SeriesLayout(NamedTuple):
    """The periods of a table, and the columns that together identify one of its series."""

    grid: PeriodGrid
    keys: tuple[str, ...]


def find_time_column(columns: Columns, target: str, structure: object) -> Column | None:
    """Return the column of a `Time` structure, or else the likeliest date, year or counter."""
    if isinstance(structure, Time):
        column = columns.require_column("structure", structure.column)
        return column if column.kind in ("date", "number") else None
    years = list(filter(candidates.is_calendar_year, columns.by_name.values()))
    usable = (
        column
        for column in [*candidates.find_time_candidates(columns), *years]
        if column.name != target and column.kind != "category" and column.low < column.high
    )
    return next(usable, None)


def find_time_and_group(
    columns: Columns, structure: object, time: str | None, group: str | None
) -> tuple[str | None, str | None]:
    """Return `time` and `group`, with any None replaced from `structure` or from the layout."""
    if isinstance(structure, Time):
        time = time or structure.column
    elif isinstance(structure, Groups):
        group = group or structure.column
    for name in filter(None, (time, group)):
        columns.require_column("structure", name)
    if time and group:
        return time, group
    group_columns = [columns[group]] if group else candidates.find_group_candidates(columns)
    if not time:
        panel_times = (panels.find_panel_time(columns, column) for column in group_columns)
        panel_time = next(filter(None, panel_times), None)
        time_column = panel_time or find_time_column(columns, "", structure)
        time = time_column.name if time_column else None
    if not time or group:
        return time, group
    row_count = len(columns.row_labels) - columns[time].missing_count
    if columns[time].ranks.max() + 1 >= (1 - MAX_REPEATED_FRACTION) * row_count:
        return time, None  # a single series
    keys = (
        column.name
        for column in _list_key_columns(columns, structure)
        if candidates.is_panel_index(column, columns[time])
    )
    return time, next(keys, None)


def detect_series_layout(columns: Columns, target: str, structure: object) -> SeriesLayout:
    """Return the layout in which each series has one row per period, or raise `DataError`."""
    time_column = find_time_column(columns, target, structure)
    if time_column is None:
        problem = (
            "gives no column of dates or of increasing numbers, which a forecast needs. Add one, "
            "and set it as the time order (structure=lrdash.Time(column))."
        )
        raise ParameterError("structure", structure, problem)
    grid = PeriodGrid.from_column(time_column)
    rows = np.flatnonzero(~np.isnan(time_column.values))
    codes = pd.factorize(grid.to_periods(time_column.values[rows]))[0]
    keys: list[str] = []
    key_columns = _list_key_columns(columns, structure)
    while _count_codes(codes) < (1 - MAX_REPEATED_FRACTION) * len(rows):
        if not key_columns or len(keys) == MAX_KEY_COLUMNS:
            raise DataError(
                f"A forecast needs one row for each period of a series, but the values of "
                f"{time_column.name} repeat or are irregular. Total the rows by period first, or "
                "combine a year and a month into one date."
            )
        combined = {column.name: _combine_codes(codes, column, rows) for column in key_columns}
        keys.append(max(combined, key=lambda name: _count_codes(combined[name])))
        codes = combined[keys[-1]]
        key_columns.remove(columns[keys[-1]])
    return SeriesLayout(grid, tuple(keys))


def _list_key_columns(columns: Columns, structure: object) -> list[Column]:
    """Return the columns that could name a series, that of a `Groups` structure first."""
    groups = [columns[structure.column]] if isinstance(structure, Groups) else []
    groups += candidates.find_group_candidates(columns)
    labels = [
        column
        for column in columns.by_name.values()
        if column.kind == "category" or candidates.is_named_group_column(column)
    ]
    usable = [
        column
        for column in dict.fromkeys([*groups, *labels])
        if not candidates.is_subperiod(column) and not candidates.is_calendar_year(column)
    ]
    max_count = len(columns.row_labels) / MIN_ROWS_PER_SERIES
    return [column for column in usable[:MAX_SEARCHED_KEYS] if column.ranks.max() < max_count]


def _combine_codes(codes: Indices, column: Column, rows: Indices) -> Indices:
    return pd.factorize(codes * (column.ranks.max() + 2) + column.ranks[rows])[0]


def _count_codes(codes: Indices) -> int:
    return int(codes.max(initial=-1)) + 1
