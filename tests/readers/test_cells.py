"""Parsing of numbers, dates, durations, booleans and labels, and inference of column types.

A `cells` parameter holds the cells of one column, separated by "|".
"""

import datetime

import pytest

from tests.readers.helpers import read_columns, read_content, to_lists


def read_cells(cells, separator="\t", **options):
    """Return the table of a file with the quoted `cells` in column "v" and integers in "i"."""
    lines = [f'"{cell}"{separator}{index}' for index, cell in enumerate(cells.split("|"))]
    return read_content("\n".join([f"v{separator}i", *lines]), **options)


def get_values(table):
    """Return the values of the column that `read_cells` filled."""
    return to_lists(table)["v"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("0,435|1,234", [0.435, 1.234]),
        ("1,234|1,234,567", [1234, 1234567]),
        ("1,234|2.5", [1234, 2.5]),
        ("1.234|1.234,5|12", [1234, 1234.5, 12]),
        ("1 234,5|2\u00a0345|3\u202f456", [1234.5, 2345, 3456]),
        ("1'234.5|2’345", [1234.5, 2345]),
        ("12,34,567|1,000", [1234567, 1000]),
        ("$1,234|-$5|$-6.50|($7)|$ (8)", [1234, -5, -6.5, -7, -8]),
        ("1.234,50 €|R$ 2,5|EUR 3", [1234.5, 2.5, 3]),
        ("58.1%|-2 %|(3%)", [58.1, -2, -3]),
        ("−1.5|–2|3-|+4", [-1.5, -2, -3, 4]),
        ("1.5e3|2E-2|1e−1|1.0D+02|1E5", [1500, 0.02, 0.1, 100, 1e5]),
        ("1,5E+03|2", [1500, 2]),
        (".5|-.25|3.| 4 ", [0.5, -0.25, 3, 4]),
        ("１２.５|3", [12.5, 3]),
        ("12 kg|7.5 kg|8kg", [12, 7.5, 8]),
        ("5.4 b|1.8 e|2 ep|3|: c", [5.4, 1.8, 2, 3, None]),
        ("48.4*|91.5#|1.5[12]|2 (p)|3", [48.4, 91.5, 1.5, 2, 3]),
        ("01JAN2020:10:30:00|02JAN2020:00:00:00", ["2020-01-01 10:30:00", "2020-01-02"]),
        ("01|02|12", [1, 2, 12]),
        ("1\x07|2\x1b", [1, 2]),
        ("12.5K|3M|$1.1B|800", [12_500, 3e6, 1.1e9, 800]),
        ("300 K|310 K", [300, 310]),
        ("0:01:30|1:00:00.5|100:00:00", [90, 3600.5, 360_000]),
        ("4:30|12:15|0:45|3:06|31:00", [4.5, 12.25, 0.75, 3.1, 31]),
        ("2020-W53|2021-W01-3|2021w2", ["2020-12-28", "2021-01-06", "2021-01-11"]),
        (
            "19991231|20000101|20000229|20010704",
            ["1999-12-31", "2000-01-01", "2000-02-29", "2001-07-04"],
        ),
        ("20141231|20141299|20150101|20150102", [20141231, 20141299, 20150101, 20150102]),
        ("201911|201912|202001|202002", ["2019-11-01", "2019-12-01", "2020-01-01", "2020-02-01"]),
        ("31/01/48|29/02/72|15/06/03", ["1948-01-31", "1972-02-29", "2003-06-15"]),
        ("1|NA|?|*|--|...|#N/A|#DIV/0!|null|None|nan|inf||2", [1, *[None] * 12, 2]),
        ("1.5|2|about 3|4|1e999", [1.5, 2, None, 4, None]),
        (
            "0.1234567890123456789|2.2250738585072011e-308",
            [0.1234567890123456789, 2.2250738585072011e-308],
        ),
        ("2024-01-31|2024/2/1|2024年3月2日", ["2024-01-31", "2024-02-01", "2024-03-02"]),
        ("31/01/2024|01/02/2024", ["2024-01-31", "2024-02-01"]),
        ("1/31/24|1/2/99", ["2024-01-31", "1999-01-02"]),
        ("31.01.2024|1.2.2024", ["2024-01-31", "2024-02-01"]),
        (
            "31 Jan 2024|Feb 1st, 2024|2-Mar-24|3. März 2024",
            ["2024-01-31", "2024-02-01", "2024-03-02", "2024-03-03"],
        ),
        ("Monday, January 1, 2024|02JAN2024", ["2024-01-01", "2024-01-02"]),
        ("2024-01|Feb 2024|Mar-24|2024Q2|2024M05", [f"2024-0{month}-01" for month in range(1, 6)]),
        (
            "2024-01-31T10:30:15.5|1/31/2024 12:05 AM",
            ["2024-01-31 10:30:15.500000", "2024-01-31 00:05:00"],
        ),
        (
            "2024-01-31 10:00+02:00|2024-01-31T10:00Z",
            ["2024-01-31 10:00:00", "2024-01-31 10:00:00"],
        ),
        (
            "2024-01-31|2024-02-30|NA|soon|2024-03-01",
            ["2024-01-31", None, None, None, "2024-03-01"],
        ),
        ("yes|No|YES|?", [True, False, True, None]),
        ("T|F", [True, False]),
        ("Male| male |MALE|Male|Fe  male", ["Male"] * 4 + ["Fe male"]),
        ("Cé|Ce\u0301", ["Cé", "Cé"]),
        ("red|NA|N/A|?|blue", ["red", None, None, None, "blue"]),
        ("Roach|Roach.|Ｒｏａｃｈ|Roach", ["Roach"] * 4),
        ("M|F|NA", ["M", "F", None]),
        ("YES|NO|NA", [True, False, None]),
    ],
)
def test_unambiguous_cells_are_parsed_without_doubts(cells, expected):
    table = read_cells(cells)
    assert get_values(table) == expected
    assert not table.doubts


@pytest.mark.parametrize(
    "cells",
    [
        "US|NA|DE",
        "None|Mild|Severe",
        "Na|K|Cl",
        "+|-|+",
        "F|F",
        "007|012|120",
        "1E5|2B7|1234|5678",
        "12345678901234567|12345678901234568",
        "1st|2nd|3rd",
        "2B|3B",
        "5 kg|300 g",
        "10-20|20-30",
        "1.2.3|1.2.10",
        "2011-12|2012-13|2013-14|2014-15",
        "10:30|11:45",
        "1|2|1;3|2|3|1|3|2",
        "2019.2/4|2019.3/4",
        "A|B|1.50|C",
        "|".join(["0", "1", "2", "3+"] * 5),
    ],
)
def test_labels_resembling_other_types_stay_categorical(cells):
    table = read_cells(cells)
    assert get_values(table) == cells.split("|")
    assert table.frame["v"].dtype == "category"


def test_each_column_type_has_expected_dtype():
    frame = read_content("a,b,c,d,e,f\n1,1.5,2024-01-01,yes,x,1\n2,2,2024-01-02,no,y,\n").frame
    expected = ["int64", "float64", "datetime64[us]", "boolean", "category", "float64"]
    assert frame.dtypes.astype(str).tolist() == expected


def test_text_in_numeric_column_is_listed_in_notes():
    notes = read_cells("1.5|2|oops|4|5").notes
    assert 'In "v", cells that are not numbers were read as missing: "oops" (row 4).' in notes


@pytest.mark.parametrize(
    ("cells", "separator", "default_values", "alternative_values"),
    [
        ("1,234|5,678", ",", [1234, 5678], [1.234, 5.678]),
        ("1,234|5,678", ";", [1.234, 5.678], [1234, 5678]),
        ("1.234|5.678", ";", [1.234, 5.678], [1234, 5678]),
        ("1.234|950", ";", [1234, 950], [1.234, 950]),
        ("01/02/2024|03/04/2024", ",", ["2024-01-02", "2024-03-04"], ["2024-02-01", "2024-04-03"]),
        ("01.02.2024|03.04.2024", ",", ["2024-02-01", "2024-04-03"], ["2024-01-02", "2024-03-04"]),
    ],
)
def test_ambiguous_format_offers_alternative(cells, separator, default_values, alternative_values):
    table = read_cells(cells, separator)
    (doubt,) = table.doubts
    assert get_values(table) == default_values
    assert doubt.message in table.notes
    assert cells.split("|")[0] in doubt.message
    assert not table.spellings

    alternative = read_cells(cells, separator, types={"v": doubt.other})
    assert get_values(alternative) == alternative_values
    assert alternative.doubts == ()
    assert alternative.spellings == {"v": doubt.other}


def test_other_columns_resolve_ambiguous_format():
    table = read_content("a;b;c;d\n1.234;0,5;01/02/2024;13/02/2024\n")
    assert to_lists(table) == {"a": [1234], "b": [0.5], "c": ["2024-02-01"], "d": ["2024-02-13"]}
    assert table.spellings == {"b": "decimal comma", "d": "day first"}
    assert table.doubts == ()
    assert table.reading.decimal == ","


@pytest.mark.parametrize(("decimal", "expected"), [(",", 1.234), (".", 1234)])
def test_decimal_option_resolves_ambiguous_number(decimal, expected):
    table = read_cells("1,234", decimal=decimal)
    assert get_values(table) == [expected]
    assert table.doubts == ()


@pytest.mark.parametrize(
    ("cells", "column_type", "expected"),
    [
        ("02134|10001|1.50|NA", "category", ["02134", "10001", "1.50", None]),
        ("AA|Aa|aa", "category", ["AA", "Aa", "aa"]),
        ("yes|no", "category", ["yes", "no"]),
        ("2024-01-31|2024-02-01", "category", ["2024-01-31", "2024-02-01"]),
        ("007|012", "number", [7, 12]),
        ("a|b|3", "number", [None, None, 3]),
        ("yes|no", "number", [1, 0]),
        ("|", "number", [None, None]),
        ("|", "category", [None, None]),
        ("|", "date", [None, None]),
        ("45322|45323.5", "date", ["2024-01-31", "2024-02-01 12:00:00"]),
        ("20240131|1", "date", ["2024-01-31", None]),
        ("1999|2000", "date", ["1999-01-01", "2000-01-01"]),
    ],
)
def test_types_option_overrides_inferred_type(cells, column_type, expected):
    """An entry for a column that the file lacks is ignored."""
    table = read_cells(cells, types={"v": column_type, "absent": "date"})
    assert get_values(table) == expected


def test_integers_are_dates_if_column_name_indicates_date():
    assert read_columns("day,n\n45322,45322\n") == {"day": ["2024-01-31"], "n": [45322]}
    assert read_columns("date,n\n20240131,20240131\n") == {"date": ["2024-01-31"], "n": [20240131]}


def test_ambiguous_two_digit_year_offers_other_century():
    future_year = (datetime.date.today().year + 3) % 100
    cells = f"31/01/{future_year - 4}|31/01/{future_year}"
    table = read_cells(cells)
    assert get_values(table)[1] == f"20{future_year}-01-31"

    alternative = read_cells(cells, **table.doubts[0].overrides)
    assert get_values(alternative)[1] == f"19{future_year}-01-31"


def test_note_count_is_bounded_for_wide_file():
    column_count = 900
    header = [f"g{index}" for index in range(column_count)]
    rows = [[cell] * column_count for cell in ("1,234", "2,345", "3,456", "NA")]
    rows.append([f"{index}a{index}" for index in range(column_count)])
    rows.append(["1,234"] * column_count)
    table = read_content("\n".join("\t".join(row) for row in [header, *rows]))
    assert [len(doubt.columns) for doubt in table.doubts] == [column_count]
    assert len(table.notes) < 20


@pytest.mark.parametrize(("common_cell", "common_value"), [("7", 7), ("0.5", 0.5), ("0,5", 0.5)])
def test_irregular_cells_late_in_long_column_are_parsed(common_cell, common_value):
    value_by_irregular_cell = {
        "NA": None,
        "": None,
        "-": None,
        "oops": None,
        "0x10": None,
        " 3 ": 3,
        "$4": 4,
        "(5)": -5,
        "6.25": 6.25,
    }
    cells = [common_cell] * 40_000 + list(value_by_irregular_cell) + [common_cell] * 400
    expected = [value_by_irregular_cell.get(cell, common_value) for cell in cells]
    text = "v;i\n" + "".join(f"{cell};1\n" for cell in cells)
    assert read_columns(text)["v"] == expected


@pytest.mark.parametrize(
    ("cell_texts", "expected"),
    [
        (["1:02.5", "59.75", "1:10.25"], [62.5, 59.75, 70.25]),
        (["1:02.5", "1:10.25"], [62.5, 70.25]),
        (["45", "1:30", "50", "1:15"], [45, 90, 50, 75]),
        (["2", "1:30", "3", "1:15"], [2, 1.5, 3, 1.25]),
        (["2", "1:30:00", "3", "1:15:00"], [2, 1.5, 3, 1.25]),
        (["$12.50", " $-   ", "($3.00)", "- €"], [12.5, 0, -3, 0]),
        (["2003-04", "2004-05", "2005-06"], ["2003-04", "2004-05", "2005-06"]),
        (["2003-04", "2003-05"], ["2003-04-01", "2003-05-01"]),
    ],
)
def test_cells_of_one_column_are_interpreted_consistently(cell_texts, expected):
    """The other cells determine whether 1:30 is minutes or hours, and 2003-04 a month or season."""
    text = "id,x\n" + "".join(f"r{index},{cell}\n" for index, cell in enumerate(cell_texts))
    assert read_columns(text)["x"] == expected
