"""Optional changes to a table's shape: one date from its parts, and one row per year."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from lrdash.readers.grid import check_size
from lrdash.readers.import_log import ImportLog
from lrdash.readers.layout.column_names import deduplicate_names
from lrdash.readers.options import ReadOptions
from lrdash.readers.parsing.dates import MONTH_NUMBERS
from lrdash.readers.table import Table
from lrdash.utils.errors import ParameterError
from lrdash.utils.formatting import format_list

MIN_YEAR_COLUMNS = 2

# Such as 2020, X2020, 2020 (p) or 2020 [YR2020].
_YEAR_COLUMN_NAME = re.compile(r"[A-Za-z]{0,2}((?:18|19|20)\d\d)(?: ?[\[(*].*| ?[a-z年])?")
_DATE_PART_NAMES = {
    "year": "year|yr|yyyy|jahr|ann[ée]e|año|an+o|jaar|rok|год|年",
    "month": "month|mo|mon|mnth|mm|monat|mois|m[eê]s|mese|maand|месяц|月",
    "quarter": "quarter|qtr|quartal|trimestre",
    "day": "day|dd|tag|jour|d[ií]a|giorno|dag|день|日",
}


def reshape_table(table: Table, options: ReadOptions) -> Table:
    """Apply `options.long_form`, and then `options.combine_date`."""
    if options.long_form:
        table = _convert_to_long_form(table, options)
    return _combine_date(table) if options.combine_date else table


def find_year_columns(frame: pd.DataFrame) -> dict[str, int]:
    """Return the year of each numeric column that is named by one, or {} if there are too few."""
    years = {
        name: int(match[1])
        for name, dtype in frame.dtypes.items()
        if dtype.kind in "if" and (match := _YEAR_COLUMN_NAME.fullmatch(name))
    }
    return years if len(set(years.values())) == len(years) >= MIN_YEAR_COLUMNS else {}


def _convert_to_long_form(table: Table, options: ReadOptions) -> Table:
    years = find_year_columns(table.frame)
    if not years:
        problem = "needs two or more numeric columns that are named by years, such as 2020."
        raise ParameterError("long_form", True, problem)
    identifiers = table.frame.drop(columns=list(years))
    check_size(len(identifiers) * len(years), identifiers.shape[1] + 2)
    *_, year_name, value_name = deduplicate_names([*identifiers, "year", "value"], ImportLog())
    frame = identifiers.iloc[np.arange(len(identifiers)).repeat(len(years))]
    frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))
    frame[year_name] = np.tile(list(years.values()), len(identifiers))
    if options.types.get(year_name) == "category":
        frame[year_name] = frame[year_name].astype("str").astype("category")
    frame[value_name] = table.frame[list(years)].to_numpy().ravel()
    note = (
        f"The {len(years)} columns of years became {year_name} and {value_name}, and the rows were "
        "numbered again from 1."
    )
    units = {table.units.get(name, "") for name in years}
    value_units = {value_name: units.pop()} if len(units) == 1 and "" not in units else {}
    return replace(table, frame=frame, notes=(*table.notes, note), units=table.units | value_units)


def find_date_parts(frame: pd.DataFrame) -> dict[str, str]:
    """Return the name of the year's column, of the month's or quarter's, and of any day's.

    The keys are those of `_DATE_PART_NAMES`. The result is {} if the columns give no date.
    """
    parts: dict[str, str] = {}
    for part, pattern in _DATE_PART_NAMES.items():
        name = next((name for name in frame if re.fullmatch(pattern, name.lower())), None)
        if name and _parse_part(frame[name], part).notna().mean() > 0.9:
            parts[part] = name
    parts.pop("quarter" if "month" in parts else "day", None)
    return parts if "year" in parts and len(parts) > 1 else {}


def _parse_part(column: pd.Series, part: str) -> pd.Series:
    """Return the numbers in `column`, with NaN where a value is impossible for `part`."""
    if column.dtype == "category":
        labels = column.cat.categories.str.lower().str.strip(". ")
        numbers = [MONTH_NUMBERS.get(label, label.strip("qm")) for label in labels]
        values = np.append(pd.to_numeric(numbers, errors="coerce"), np.nan)
        column = pd.Series(values[column.cat.codes], column.index)
    low, high = {"year": (1200, 2500), "month": (1, 12), "quarter": (1, 4), "day": (1, 31)}[part]
    if column.dtype.kind not in "if":
        return pd.Series(np.nan, column.index)
    return column.where(column.between(low, high) & (column % 1 == 0))


def _combine_date(table: Table) -> Table:
    names = find_date_parts(table.frame)
    if not names:
        problem = 'needs a column named "year", and one named "month" or "quarter".'
        raise ParameterError("combine_date", True, problem)
    parts = {part: _parse_part(table.frame[name], part) for part, name in names.items()}
    if "quarter" in parts:
        parts["month"] = 3 * parts.pop("quarter") - 2
    dates = pd.to_datetime(pd.DataFrame({"day": 1} | parts), errors="coerce").dt.as_unit("us")
    position = min(table.frame.columns.get_loc(name) for name in names.values())
    frame = table.frame.drop(columns=list(names.values()))
    date_name = deduplicate_names([*frame, "date"], ImportLog())[-1]
    frame.insert(position, date_name, dates)
    note = f"{format_list(names.values())} were combined into {date_name}."
    return replace(table, frame=frame, notes=(*table.notes, note))
