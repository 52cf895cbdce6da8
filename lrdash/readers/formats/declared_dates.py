"""The date and time formats of SPSS, Stata and SAS, which store each value as a count of units."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

_MICROSECONDS = {"ms": 10**3, "s": 10**6, "D": 86_400 * 10**6}
_MAX_MICROSECONDS = 9e17  # about 28,000 years, beyond which a value is missing
_SPSS_EPOCH = "1582-10-14"
_EPOCH = "1960-01-01"  # of Stata and SAS
_STATA_WEEKS_PER_YEAR = 52
# The months, as YYMM, that began just after a leap second.
_LEAP_SECOND_MONTHS = (
    "7207 7301 7401 7501 7601 7701 7801 7901 8001 8107 8207 8307 8507 8801 9001 9101 9207 9307 "
    "9407 9601 9707 9901 0601 0901 1207 1507 1701"
)


class _TimeFormat(NamedTuple):
    """A family of display formats whose values count `step` times `unit`.

    pattern: matches the start of a display format.
    epoch: the date of the count 0, or None for a duration.
    """

    pattern: str
    epoch: str | None
    unit: str
    step: int = 1


# In each list, the first match applies.
_SPSS_FORMATS = (
    _TimeFormat(r"[DM]?TIME", None, "s"),
    _TimeFormat(r"[AEJS]?DATE|YMDHMS|(Q|MO|WK)YR", _SPSS_EPOCH, "s"),
)
_STATA_FORMATS = (
    _TimeFormat(r"%-?t[cC][^CYyJjNnODd]*H[^CYyJjNnODd]*$", None, "ms"),
    _TimeFormat(r"%-?tc", _EPOCH, "ms"),
    _TimeFormat(r"%-?tC", _EPOCH, "ms with leap seconds"),
    _TimeFormat(r"%-?t?d", _EPOCH, "D"),
    _TimeFormat(r"%-?tw", _EPOCH, "week"),
    _TimeFormat(r"%-?tm", _EPOCH, "M"),
    _TimeFormat(r"%-?tq", _EPOCH, "M", 3),
    _TimeFormat(r"%-?th", _EPOCH, "M", 6),
)
_SAS_FORMATS = (
    _TimeFormat(r"TIME|TOD|HHMM|HOUR|MMSS|NLTIM|(B|E|IS)8601(T|LZ)", None, "s"),
    _TimeFormat(r"DATETIME|DATEAMPM|MDYAMPM|DT|NLDATM|EURDFDT|(B|E|IS)8601D[^A]", _EPOCH, "s"),
    _TimeFormat(
        r"DATE|DAY|DOWNAME|DDMMYY|MMDDYY|MMYY|YY|YEAR|MON(YY|TH|NAME)|QTR|WEEK|WORDDAT|JUL"
        r"|NLDATE|EURDF|MINGUO|NENGO|HDATE|(B|E|IS)8601DA",
        _EPOCH,
        "D",
    ),
)
_FORMATS_BY_FILE_FORMAT = {
    "sav": _SPSS_FORMATS,
    "por": _SPSS_FORMATS,
    "dta": _STATA_FORMATS,
    "sas7bdat": _SAS_FORMATS,
    "xport": _SAS_FORMATS,
}


def convert_declared_times(
    counts: np.ndarray, file_format: str, display_format: str
) -> pa.Array | None:
    """Return the (rows,) `counts` as timestamps or durations, or None if they are plain numbers."""
    for time_format in _FORMATS_BY_FILE_FORMAT.get(file_format, ()):
        if re.match(time_format.pattern, display_format):
            return pa.array(_convert_counts(counts * time_format.step, time_format))
    return None


def _convert_counts(counts: np.ndarray, time_format: _TimeFormat) -> np.ndarray:
    _, epoch, unit, _ = time_format
    if unit in ("M", "week"):
        is_valid = np.abs(counts) < 1e5
        counts = np.floor(np.where(is_valid, counts, 0)).astype(np.int64)
        days = np.zeros_like(counts)
        if unit == "week":  # the last week of each year takes its extra days
            years, weeks = np.divmod(counts, _STATA_WEEKS_PER_YEAR)
            counts, days = 12 * years, 7 * weeks
        months = np.datetime64(_EPOCH, "M") + counts.astype("m8[M]")
        dates = months.astype("datetime64[D]") + days.astype("m8[D]")
        return np.where(is_valid, dates, np.datetime64("NaT", "us"))
    if unit == "ms with leap seconds":
        counts = counts - 1000 * np.searchsorted(_list_leap_milliseconds(), counts, side="right")
        unit = "ms"
    is_valid = np.abs(counts) < _MAX_MICROSECONDS / _MICROSECONDS[unit]
    # The two parts are scaled separately, since their sum has more digits than a float.
    integer_part, fraction = np.divmod(np.where(is_valid, counts, 0), 1)
    microseconds = integer_part.astype(np.int64) * _MICROSECONDS[unit]
    microseconds += np.rint(fraction * _MICROSECONDS[unit]).astype(np.int64)
    durations = np.where(is_valid, microseconds.view("m8[us]"), np.timedelta64("NaT", "us"))
    return durations + np.datetime64(epoch, "us") if epoch else durations


def _list_leap_milliseconds() -> np.ndarray:
    """Return the count of milliseconds since 1960 at the end of each leap second."""
    months = [
        f"{19 if text > '70' else 20}{text[:2]}-{text[2:]}" for text in _LEAP_SECOND_MONTHS.split()
    ]
    elapsed = np.array(months, "datetime64[ms]") - np.datetime64(_EPOCH, "ms")
    return elapsed.astype(np.int64) + 1000 * np.arange(1, len(months) + 1)
