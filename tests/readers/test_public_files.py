"""Reading of the published data sets and regression cases in the `LRDASH_SHARED` directory."""

import json

import numpy as np
import pytest

from lrdash.readers import read_table
from tests.readers.helpers import read_content, to_lists


def test_public_files_match_expected_summaries(shared):
    directory = shared / "files"
    summaries = json.loads((directory / "expected.json").read_text(encoding="utf-8"))
    assert len(summaries) == 12
    for file_name, expected in summaries.items():
        table = read_table(directory / file_name)
        frame = table.frame
        assert frame.shape == (expected["rows"], expected["columns"]), file_name
        assert list(frame.select_dtypes("number")) == expected["numeric"], file_name
        for column, expected_mean in expected["mean"].items():
            assert frame[column].mean() == pytest.approx(expected_mean, rel=1e-12), file_name
        expected_doubt_count = 1 if file_name == "Consumo_cerveja.csv" else 0
        assert len(table.doubts) == expected_doubt_count, file_name


@pytest.mark.parametrize("file_name", ["ex0.txt", "ex1.txt", "abalone.txt"])
def test_textbook_file_matches_loadtxt(shared, file_name):
    path = shared / "reference" / "book" / file_name
    np.testing.assert_array_equal(read_table(path).frame, np.loadtxt(path, encoding="utf-8"))


@pytest.mark.parametrize("name", ["Norris", "Pontius", "Filip", "Longley", "Wampler1", "Wampler5"])
def test_nist_preamble_is_skipped(shared, name):
    """The first 60 lines hold the description, the certified values and the column names."""
    path = shared / "reference" / "nist" / f"{name}.dat"
    frame = read_table(path).frame
    np.testing.assert_array_equal(frame, np.loadtxt(path, skiprows=60, encoding="utf-8"))
    assert frame.columns[0] == "y"
    assert frame.index[0] == 61


def test_auto_mpg_has_quoted_labels_and_missing_values(shared):
    frame = read_table(shared / "reference" / "auto-mpg.data").frame
    assert frame.loc[1].tolist() == [18, 8, 307, 130, 3504, 12, 70, 1, "chevrolet chevelle malibu"]
    assert len(frame) == 398
    assert frame["column 4"].count() == 392


def test_gasoline_matches_loadtxt(shared):
    path = shared / "reference" / "gasoline.csv"
    expected = np.loadtxt(path, delimiter=",", skiprows=1, encoding="utf-8")
    np.testing.assert_array_equal(read_table(path).frame, expected)


def test_prostate_has_published_shape_and_training_count(shared):
    frame = read_table(shared / "reference" / "prostate.csv").frame
    assert frame.shape == (97, 11)
    assert frame["train"].sum() == 67


@pytest.mark.parametrize(
    ("file_name", "expected_shape", "column", "expected_first_value"),
    [
        ("second_table.csv", (6, 3), "Mkt", -6.2),
        ("totals_above.csv", (6, 4), "falls", 10),
        ("year_row_under_header.csv", (6, 4), "jobless", 4.8),
        ("qualtrics_header.csv", (5, 4), "Q1 (2)", 2),
        ("comment_header.txt", (5, 3), "TX", 56),
        ("eurostat_keys.tsv", (5, 4), "2020", 124),
        ("stray_quote.csv", (8, 3), "y", 2.1),
        ("dos_end_mark.csv", (3, 2), "y", 2),
        ("merged_groups.xlsx", (12, 3), "feed", "oats"),
        ("two_digit_years.csv", (7, 2), "born", "1945-03-14"),
        ("yyyymmdd.csv", (5, 3), "YYYYMMDD", "2014-12-29"),
        ("quarter_slash.csv", (5, 2), "period", "2019.1/4"),
        ("iso_weeks.csv", (4, 2), "week", "1991-12-16"),
        ("durations.csv", (6, 2), "elapsed", 0),
        ("volume_suffix.csv", (6, 3), "Vol.", 950_100),
        ("multi_select.csv", (7, 2), "choices", "1"),
        ("german_cp1252.csv", (200, 3), "Länge", 2.5),
        ("korean_cp949.csv", (4, 3), "인구", 54),
        ("russian_cp1251.csv", (4, 3), "Площадь", 32),
    ],
)
def test_regression_case_has_expected_shape_and_values(
    shared, file_name, expected_shape, column, expected_first_value
):
    table = read_content((shared / "cases" / file_name).read_bytes())
    values = to_lists(table)[column]
    assert table.frame.shape == expected_shape
    assert values[0] == expected_first_value
    assert None not in values
    expects_doubt = file_name.startswith(("second_table", "year_row_under", "qualtrics"))
    assert bool(table.doubts) == expects_doubt
