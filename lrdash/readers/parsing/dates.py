"""Recognition of date formats, and vectorized conversion of text and numbers to timestamps."""

import datetime
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from lrdash.readers.parsing.shapes import factorize_shapes, get_string_buffers

NOT_A_TIME = np.datetime64("NaT", "us")

_MONTH_NAMES = (
    "jan january januar janvier janv enero ene janeiro gennaio gen januari",
    "feb february februar février févr febrero fevereiro fev febbraio februari",
    "mar march märz mär mrz mars marzo março maart mrt",
    "apr april avril avr abril abr aprile",
    "may mai mayo maio maggio mag mei",
    "jun june juni juin junio junho giugno giu",
    "jul july juli juillet juil julio julho luglio lug",
    "aug august août agosto ago augustus",
    "sep sept september septembre septiembre setembro set settembre",
    "oct october oktober okt octobre octubre outubro out ottobre ott",
    "nov november novembre noviembre novembro",
    "dec december dezember dez décembre déc diciembre dic dezembro dicembre",
)
MONTH_NUMBERS = {
    name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()
}

# The patterns below match shapes, in which every digit but a leading zero is 9.
_PLACEHOLDERS = {
    "YEAR": r"(?P<year>9\d{3})",
    "YY": r"(?P<year>9\d{3}|\d\d)",
    "MONTH": r"(?P<month>\d\d?)",
    "DAY": r"(?P<day>\d\d?)(?:st|nd|rd|th)?",
    "NAME": r"(?P<month_name>[^\W\d]{3,10})\.?",
}
# The groups `left` and `right` are the day and the month, in either order.
_DATE_TEMPLATES = (
    r"YEAR(?:(?P<mark>[-/])|[.年년] ?)MONTH(?(mark)(?P=mark)|[.月월] ?)DAY[.日일]?",
    r"(?P<left>\d\d?)[-/](?P<right>\d\d?)[-/]YY",
    # The lookahead excludes 1.2.10, which is more often a version or a section than a date.
    r"(?=\d\d\.\d\d|.*\d{4})(?P<left>\d\d?)\. ?(?P<right>\d\d?)\. ?YY",
    r"DAY(?:[-/]|\.? (?:de )?)?NAME(?:[-/]|,? (?:de )?)?YY",
    r"NAME[-/ ]DAY(?:[-/]|,? |,)YY",
    r"YEAR[-/ ]NAME(?:[-/ ]DAY)?",
    r"NAME(?:-|[/ ](?=\d{4}))YY",
    r"YEAR[-/m年]MONTH月?",
    r"MONTH[-/ ]YEAR",
    r"YEAR[- :]?[qt](?P<quarter>9)",
    r"q(?P<quarter>9)[-/ ]YEAR",
    r"YEAR[- ]?w(?P<week>\d\d?)(?:-(?P<weekday>9))?",
)
_OPTIONAL_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_OPTIONAL_TIME = (
    r"(?:(?:[t:]|,? +)(?P<hour>\d\d?)[:.](?P<minute>\d\d)"
    r"(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d{1,6})\d*)?)?\s?(?P<am_pm>[ap]m)?"
    r"(?P<zone> ?(?:z|utc|gmt|(?-i:[A-Z]{1,4}T|MSK))?(?: ?[-+]\d\d?(?::?\d\d)?)?))?"
)


def _compile_template(template: str) -> re.Pattern[str]:
    date_pattern = re.sub("[A-Z]{2,}", lambda match: _PLACEHOLDERS[match[0]], template)
    return re.compile(_OPTIONAL_WEEKDAY + date_pattern + _OPTIONAL_TIME, re.IGNORECASE)


_DATE_PATTERNS = [_compile_template(template) for template in _DATE_TEMPLATES]

_BATCH_SIZE = 100_000
_MIN_VALID_FRACTION = 0.6  # of the date-shaped cells in a column of dates
_MIN_DISTINCT_MONTHS = 6
_PROVISIONAL_CENTURY = 2000  # of a two-digit year, until `resolve_century` replaces it
_UNIX_EPOCH_SERIAL = 25_569  # 1970-01-01 as a spreadsheet's serial day number
_SECONDS_PER_DAY = 86_400
# For YYYY, YYYYMM and YYYYMMDD: the factor and the addend that give YYYYMMDD, and a description.
_DIGIT_FORMATS = (
    (10_000, 101, "years"),
    (100, 1, "year and month"),
    (1, 0, "year, month and day"),
)


class ParsedDates(NamedTuple):
    """The timestamps of some cells under both field orders. Every array has the shape (cells,).

    day_first, month_first: NaT where the date is invalid. They differ only for 01/02/2024.
    is_order_ambiguous: whether the format leaves the order of the day and the month open.
    has_two_digit_year: whether the year was provisionally read as 20xx.
    has_zone: whether the time had a zone or an offset, which is ignored.
    """

    day_first: np.ndarray
    month_first: np.ndarray
    is_order_ambiguous: np.ndarray
    has_two_digit_year: np.ndarray
    has_zone: np.ndarray


def match_date_format(shape: str) -> re.Match[str] | None:
    """Return the match of the first date pattern that fits `shape`, if there is one."""
    if shape.count("9") + shape.count("0") < 2:
        return None
    for pattern in _DATE_PATTERNS:
        match = pattern.fullmatch(shape)
        if match and _get_month_name(match) in MONTH_NUMBERS:
            return match
    return None


def _get_month_name(match: re.Match[str]) -> str:
    """Return the matched month name in lowercase, or January's if the format has none."""
    return match.groupdict().get("month_name", "jan").lower()


def is_date_sample(strings: pa.Array, stored_times: np.ndarray, indices: np.ndarray) -> bool:
    """Return whether the date-shaped `strings[indices]` are mostly valid dates.

    A column of seasons such as 2010-11, or of school terms such as 2020-2, is not.
    """
    parsed = parse_dates(strings, stored_times, indices)
    is_valid = ~(np.isnat(parsed.day_first) & np.isnat(parsed.month_first))
    distinct_texts = strings.take(indices).unique().to_pylist()
    is_season_column = len(distinct_texts) > 1 and all(map(_is_season, distinct_texts))
    is_term_column = all(re.fullmatch(r"\d{4}[-/][1-4]", text) for text in distinct_texts)
    return is_valid.mean() > _MIN_VALID_FRACTION and not (is_season_column or is_term_column)


def _is_season(text: str) -> bool:
    """Return whether `text` is two consecutive years, such as 2010-11, which resembles a month."""
    return text[:4].isdigit() and text[5:] == f"{(int(text[:4]) + 1) % 100:02}"


def parse_dates(strings: pa.Array, stored_times: np.ndarray, indices: np.ndarray) -> ParsedDates:
    """Return the dates of `strings[indices]`. Those with no stored time are parsed, by shape."""
    count = len(indices)
    is_stored = ~np.isnan(stored_times[indices])
    timestamps = np.full(count, NOT_A_TIME)
    timestamps[is_stored] = _mask_implausible(stored_times[indices[is_stored]].astype("M8[us]"))
    result = ParsedDates(
        day_first=timestamps,
        month_first=timestamps.copy(),
        is_order_ambiguous=np.zeros(count, bool),
        has_two_digit_year=np.zeros(count, bool),
        has_zone=np.zeros(count, bool),
    )
    text_positions = np.flatnonzero(~is_stored)
    for start in range(0, len(text_positions), _BATCH_SIZE):
        batch_positions = text_positions[start : start + _BATCH_SIZE]
        batch = strings.take(indices[batch_positions]).cast(pa.string())
        shape_indices, shapes = factorize_shapes(batch)
        order = np.argsort(shape_indices, kind="stable")
        groups = np.split(order, np.bincount(shape_indices).cumsum())
        for shape, group in zip(shapes, groups, strict=False):
            if match := match_date_format(shape):
                fields = _extract_fields(match, batch.take(group))
                positions = batch_positions[group]
                day_first, month_first = _compute_both_orders(match, fields)
                result.day_first[positions] = day_first
                result.month_first[positions] = month_first
                result.is_order_ambiguous[positions] = "left" in fields
                result.has_two_digit_year[positions] = len(match["year"]) == 2
                result.has_zone[positions] = "zone" in fields
    return result


def _extract_fields(match: re.Match[str], strings: pa.Array) -> dict[str, np.ndarray]:
    """Return the (strings,) bytes of each matched group. All `strings` have the matched shape."""
    byte_matrix = get_string_buffers(strings)[1].reshape(len(strings), -1)
    fields = {}
    for name, text in match.groupdict().items():
        if text:
            start = len(match.string[: match.start(name)].encode())
            length = len(text.encode())
            field_bytes = np.ascontiguousarray(byte_matrix[:, start : start + length])
            fields[name] = field_bytes.view(f"S{length}")[:, 0]
    return fields


def _compute_both_orders(
    match: re.Match[str], fields: dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the timestamps with the day first, and with the month first."""
    if "left" not in fields:
        timestamps = _compute_timestamps(match, fields)
        return timestamps, timestamps
    day_first = fields | {"day": fields["left"], "month": fields["right"]}
    month_first = fields | {"day": fields["right"], "month": fields["left"]}
    return _compute_timestamps(match, day_first), _compute_timestamps(match, month_first)


def _parse_field(fields: dict[str, np.ndarray], name: str, default: int = 0) -> Any:
    return fields[name].astype(np.int64) if name in fields else default


def _compute_timestamps(match: re.Match[str], fields: dict[str, np.ndarray]) -> np.ndarray:
    hour = _parse_field(fields, "hour")
    if match["am_pm"]:
        hour = hour % 12 + (12 if match["am_pm"].lower() == "pm" else 0)
    minute = _parse_field(fields, "minute")
    second = _parse_field(fields, "second")
    microseconds = ((hour * 60 + minute) * 60 + second) * 10**6
    microseconds += _parse_field(fields, "fraction") * 10 ** (6 - len(match["fraction"] or ""))

    timestamps = _compute_days(match, fields) + np.asarray(microseconds, "timedelta64[us]")
    is_valid_time = (hour <= 24) & (minute < 60) & (second <= 60)
    return np.where(is_valid_time, timestamps, NOT_A_TIME)


def _compute_days(match: re.Match[str], fields: dict[str, np.ndarray]) -> np.ndarray:
    """Return each date at midnight, by way of a digit format that pandas parses quickly."""
    year = _parse_field(fields, "year")
    if len(match["year"]) == 2:
        year = year + _PROVISIONAL_CENTURY
    if "week" in fields:
        weekday = _parse_field(fields, "weekday", 1)
        return _parse_digits(year * 1000 + _parse_field(fields, "week") * 10 + weekday, "%G%V%u")
    if "quarter" in fields:
        month = 3 * _parse_field(fields, "quarter") - 2
    else:
        month = _parse_field(fields, "month", MONTH_NUMBERS[_get_month_name(match)])
    return _parse_digits(year * 10_000 + month * 100 + _parse_field(fields, "day", 1))


def _parse_digits(digits: np.ndarray, date_format: str = "%Y%m%d") -> np.ndarray:
    """Return the dates that integers such as 20240131 denote, with NaT for an implausible one."""
    codes, distinct_digits = pd.factorize(digits)
    days = pd.to_datetime(distinct_digits.astype(str), format=date_format, errors="coerce")
    return _mask_implausible(days.as_unit("us").to_numpy())[codes]


def _mask_implausible(timestamps: np.ndarray) -> np.ndarray:
    """Return NaT for a date such as 9999-12-31, which stands for a missing value."""
    is_plausible = (timestamps >= np.datetime64("1201")) & (timestamps < np.datetime64("2500"))
    return np.where(is_plausible, timestamps, NOT_A_TIME)


def resolve_century(
    timestamps: np.ndarray, century: int | None, reference_year: int | None
) -> tuple[np.ndarray, int]:
    """Assign centuries to two-digit years, so that they span as few years as possible.

    timestamps: with provisional years 20xx.
    century: that of the earliest year, if the user gave it.
    reference_year: a year that the dates are near. With neither, they are mostly in the past.

    Returns the new timestamps, and a plausible alternative shift in years: 100, -100 or 0 for none.
    """
    current_year = datetime.date.today().year
    months = timestamps.astype("datetime64[M]")
    two_digit_years = (months.astype(int) // 12 + 70) % 100  # months count from 1970
    # The range starts after the longest cyclic interval that contains no year.
    distinct_years = np.unique(two_digit_years)
    intervals = np.diff(distinct_years, prepend=distinct_years[-1] - 100)
    start_year = distinct_years[intervals.argmax()]
    years = np.where(two_digit_years < start_year, two_digit_years + 100, two_digit_years)
    max_median_year = reference_year + 50 if reference_year else current_year + 5
    years += (century or int(max_median_year - np.median(years))) // 100 * 100

    month_shifts = 12 * (years - two_digit_years - _PROVISIONAL_CENTURY)
    shifted = months + month_shifts.astype("timedelta64[M]") + (timestamps - months)
    if century or reference_year:
        return shifted, 0
    if years.max() > current_year + 1:
        return shifted, -100
    could_be_later = years.max() + 100 < current_year + 40
    return shifted, 100 if could_be_later else 0


def is_year_point_month(values: np.ndarray) -> bool:
    """Return whether the numbers are all like 2020.01 to 2020.12, where 2020.1 is October."""
    if not len(values) or not 1800 < values.min() <= values.max() < 2101:
        return False
    months = np.unique(np.round(values % 1 * 100, 6))
    return len(months) >= _MIN_DISTINCT_MONTHS and bool(np.isin(months, range(1, 13)).all())


def convert_numbers_to_dates(values: np.ndarray) -> tuple[np.ndarray, str]:
    """Interpret numbers as dates, in the format that their typical magnitude suggests.

    Returns the timestamps, and a description of the format for the import log.
    """
    if is_year_point_month(values):
        return _parse_digits(np.rint(values * 100).astype(np.int64) * 100 + 1), "year and month"
    is_valid = np.abs(values) < 1e14
    magnitude = np.quantile(np.append(values[is_valid], 0), 0.6, method="higher")
    values = np.where(is_valid, values, 0)
    for factor, addend, description in _DIGIT_FORMATS:
        if 1.2e7 < magnitude * factor < 2.5e7:  # the years 1200 to 2500
            digits = values.astype(np.int64) * factor + addend
            return _parse_digits(np.where(digits > 1e7, digits, 0)), description

    if magnitude < 1e7:
        seconds = (values - _UNIX_EPOCH_SERIAL) * _SECONDS_PER_DAY
        description = "a spreadsheet's count of days"
    else:
        is_milliseconds = magnitude > 1e11
        seconds = values / 1000 if is_milliseconds else values
        description = "Unix time"
    is_valid &= np.abs(seconds) < 2e10  # about 630 years either side of 1970
    milliseconds = np.rint(np.where(is_valid, seconds, 0) * 1000).astype(np.int64)
    return np.where(is_valid, milliseconds.astype("datetime64[ms]"), NOT_A_TIME), description
