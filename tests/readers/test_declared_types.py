"""Typed formats keep their values and types, as written by each format's own library."""

import datetime
import io

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

import lrdash
from lrdash.readers.parsing import cells
from lrdash.readers.table import Table
from tests.readers.helpers import (
    make_parquet,
    read_columns,
    read_content,
    serialize_workbook,
    to_lists,
)

ROW_COUNT = 5
# These would be numbers or missing values in a text file.
LEVELS = ["low", "10", "N/A", "High", "high"]


def make_column_strategy(elements):
    """Return a strategy for a column whose first value is never missing."""
    other_values = st.lists(st.none() | elements, min_size=ROW_COUNT - 1, max_size=ROW_COUNT - 1)
    return st.tuples(elements, other_values).map(lambda parts: [parts[0], *parts[1]])


COLUMNS = st.fixed_dictionaries(
    {
        "amount": make_column_strategy(st.integers(-(10**9), 10**9).map(lambda cents: cents / 100)),
        "when": make_column_strategy(
            st.integers(-(10**9), 2 * 10**9).map(lambda seconds: pd.Timestamp(seconds, unit="s"))
        ),
        "elapsed": make_column_strategy(st.integers(-400_000, 400_000)),
        "grade": make_column_strategy(st.integers(0, len(LEVELS) - 1)),
    }
)


def make_frame(columns):
    return pd.DataFrame(
        {
            "amount": pd.Series(columns["amount"], dtype=float),
            "when": pd.Series(columns["when"], dtype="datetime64[us]"),
            "elapsed": pd.Series(columns["elapsed"], dtype=float),
            "grade": pd.Series(columns["grade"], dtype=float),
        }
    )


def make_expected(frame, has_labels=True):
    if has_labels:
        frame = frame.assign(grade=frame.grade.map(dict(enumerate(LEVELS))))
    return to_lists(Table(frame))


@settings(max_examples=6)
@given(COLUMNS, st.sampled_from([None, "Asia/Tokyo"]))
def test_parquet_round_trips(columns, zone):
    frame = make_frame(columns)
    written = frame.assign(
        when=frame.when.dt.tz_localize(zone, ambiguous=np.ones(ROW_COUNT, bool), nonexistent="NaT"),
        elapsed=pd.to_timedelta(frame.elapsed, "s"),
        grade=pd.Categorical.from_codes(frame.grade.fillna(-1).astype(int), LEVELS),
    )
    table = read_content(written.to_parquet())
    assert to_lists(table) == make_expected(frame)
    used_levels = list(written.grade.cat.remove_unused_categories().cat.categories)
    assert list(table.frame.grade.cat.categories) == used_levels


@pytest.mark.parametrize(
    ("writer", "formats", "elapsed_scale"),
    [
        ("sav", {"elapsed": "TIME12"}, 1),
        pytest.param("por", {"elapsed": "TIME12"}, 1, marks=pytest.mark.slow),
        ("dta", {"elapsed": "%tcHH:MM:SS"}, 1000),
        pytest.param("xport", {"elapsed": "TIME12."}, 1, marks=pytest.mark.slow),
    ],
)
@settings(max_examples=4)
@given(columns=COLUMNS)
def test_statistical_file_round_trips(tmp_path_factory, writer, formats, elapsed_scale, columns):
    frame = make_frame(columns)
    path = tmp_path_factory.mktemp("files") / "data"
    has_labels = writer in ("sav", "dta")
    labels = {"variable_value_labels": {"grade": dict(enumerate(LEVELS))}} if has_labels else {}
    written = frame.assign(elapsed=frame.elapsed * elapsed_scale)
    getattr(pyreadstat, f"write_{writer}")(written, path, variable_format=formats, **labels)
    actual = {name.lower(): values for name, values in read_columns(path.read_bytes()).items()}
    expected = make_expected(frame, has_labels)
    # A portable file holds base-30 digits, and a transport file IBM floats.
    amounts = np.array([actual.pop("amount"), expected.pop("amount")], dtype=float)
    np.testing.assert_allclose(*amounts, rtol=1e-14)
    assert actual == expected


@settings(max_examples=6)
@given(COLUMNS)
def test_workbook_round_trips(columns):
    frame = make_frame(columns).drop(columns="grade").assign(key=range(ROW_COUNT))
    workbook = openpyxl.Workbook()
    workbook.active.append(list(frame))
    for row in frame.assign(elapsed=pd.to_timedelta(frame.elapsed, "s")).astype(object).to_numpy():
        workbook.active.append([None if pd.isna(cell) else cell for cell in row])
    assert read_columns(serialize_workbook(workbook)) == make_expected(frame, has_labels=False)


@pytest.mark.parametrize(
    ("writer", "count", "dates_by_format"),
    [
        (
            "dta",
            105,
            {
                "%td": "1960-04-15",
                "%tw": "1962-01-08",
                "%tm": "1968-10-01",
                "%tq": "1986-04-01",
                "%th": "2012-07-01",
            },
        ),
        # Stata's manual gives 23 leap seconds before 2006.
        ("dta", 1_479_596_223_000, {"%tc": "2006-11-19 22:57:03", "%tC": "2006-11-19 22:56:40"}),
        ("sav", 13_797_216_000, dict.fromkeys(["MOYR8", "QYR8", "WKYR10", "JDATE7"], "2020-01-01")),
        ("xport", 366, {"MONYY7.": "1961-01-01", "DTDATE9.": "1960-01-01 00:06:06"}),
    ],
)
def test_declared_date_format_gives_expected_date(tmp_path, writer, count, dates_by_format):
    formats = {f"v{index}": name for index, name in enumerate(dates_by_format)}
    frame = pd.DataFrame(dict.fromkeys(formats, (float(count),)))
    getattr(pyreadstat, f"write_{writer}")(frame, tmp_path / "data", variable_format=formats)
    columns = read_columns((tmp_path / "data").read_bytes())
    assert [values[0] for values in columns.values()] == list(dates_by_format.values())


def test_clock_format_past_24_hours_is_a_duration():
    workbook = openpyxl.Workbook()
    workbook.active.append(["worked", "y"])
    for index, days in enumerate([0.5, 1.25, 2, 70.5]):
        workbook.active.append([days, index])
        workbook.active.cell(index + 2, 1).number_format = "h:mm"
    hours = np.divide(read_columns(serialize_workbook(workbook))["worked"], 3600)
    assert hours.tolist() == [12, 30, 48, 1692]


def test_workbook_dates_and_durations_are_never_parsed_from_text(monkeypatch):
    frame = pd.DataFrame(
        {
            "when": pd.to_datetime(["2024-02-01 08:30:00.250", "2024-03-01 00:00:00.000"] * 2),
            "elapsed": [0.5, -0.25, 2.0, 0.5],
        }
    )
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer, engine="xlsxwriter") as writer:
        frame.to_excel(writer, index=False)
        duration_format = writer.book.add_format({"num_format": "[h]:mm:ss"})
        writer.sheets["Sheet1"].set_column(1, 1, None, duration_format)
    monkeypatch.setattr(
        cells, "convert_to_text", lambda array: pa.array(["?"] * len(array), "string")
    )

    result = read_content(buffer.getvalue()).frame
    assert result["when"].tolist() == frame["when"].tolist()
    assert result["elapsed"].tolist() == [43_200, -21_600, 172_800, 43_200]


def test_formulas_saved_with_a_placeholder_are_a_doubt():
    with xlsxwriter.Workbook(file := io.BytesIO()) as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate([["a", "b"], [1, "=A2*2"], [5, "=A3*2"], [3, "=A4*2"]]):
            sheet.write_row(index, 0, row)
    (doubt,) = read_content(file.getvalue()).doubts
    assert "saved value 0 (B2, B3 and B4)" in doubt.message


def test_fit_uses_local_clock_time_of_a_frame_with_a_zone():
    times = pd.date_range("2023-03-20", periods=24 * 14, freq="h", tz="Europe/Berlin")
    frame = pd.DataFrame({"time": times, "y": (times.hour == 8) * 5.0})
    fit = lrdash.fit(frame, "y", lrdash.OLS(), seasons={"time": ["hour"]})
    new_times = ["2023-07-01T08:00+02:00", datetime.datetime(2023, 7, 1, 9).isoformat()]
    predictions = fit.predict(pd.DataFrame({"time": new_times})).prediction
    np.testing.assert_allclose(predictions, [5, 0], atol=1e-8)


def test_note_gives_file_row_number_after_first_row():
    data = make_parquet({"a": ["1", "2", "3", "x", "5"]})
    (note,) = read_content(data, first_row=3, types={"a": "number"}).notes
    assert '"x" (row 4)' in note


@pytest.mark.parametrize("types", [{}, {"a": "number"}])
def test_first_row_past_the_end_is_rejected(types):
    with pytest.raises(lrdash.DataError, match="first_row=3 is after the last row, 2"):
        read_content(make_parquet({"a": [1.5, 2.5]}), first_row=3, types=types)


def test_parquet_frame_is_writable():
    times = pd.to_datetime(["2024-01-31", "2024-02-01"])
    columns = {"x": [1.5, 2.5], "when": times, "ok": [True, False], "c": pd.Categorical(["a", "b"])}
    frame = read_content(pd.DataFrame(columns).to_parquet()).frame
    for name, values in columns.items():
        frame.loc[1, name] = values[1]
    assert frame.loc[1].tolist() == frame.loc[2].tolist()


def test_parquet_types_are_converted_across_batches():
    """The worker sends a million cells at a time, so these rows arrive in two batches."""
    index = np.arange(200_000)
    labels = np.array(["a", "b", "c"])[index // 90_000]
    columns = {
        "x": index / 4,
        "id": index // 90_000 + 2**60,
        "level": pd.Categorical(labels),
        "text": labels,
        "ok": index % 2 == 0,
        "when": index.astype("datetime64[s]").astype("datetime64[us]"),
    }
    frame = read_content(pd.DataFrame(columns).to_parquet(row_group_size=50_000)).frame
    for name, values in (columns | {"id": columns["id"].astype(str)}).items():
        np.testing.assert_array_equal(frame[name], values)
