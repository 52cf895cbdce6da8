"""Files whose table, types or spellings are easy to misread, with model-labelled answers."""

import numpy as np
import pandas as pd
import pytest

import lrdash
from lrdash.readers.prediction_input import ExpectedColumns, read_new_rows
from tests.readers.helpers import make_csv, read_columns, read_content, to_lists
from tests.readers.test_formats import make_workbook
from tests.ui.app import AppDriver

DATA_ROWS = [["length", "mass"], *([x, 3 * x + x % 3] for x in range(10, 40))]


@pytest.fixture
def read_case(shared):
    return lambda name, **options: lrdash.read_table(shared / "cases/import" / name, **options)


@pytest.mark.parametrize(
    ("name", "shape", "column", "index", "expected"),
    [
        ("negative_durations.xlsx", (24, 2), "overtime", 0, -900),
        ("negative_durations.parquet", (24, 2), "delay", 0, -900),
        ("long_durations.sav", (40, 2), "stay", 0, 243_720),
        ("stata_monthly.dta", (48, 2), "ym", 1, "2010-02-01"),
        ("spss_monthly.sav", (48, 2), "ym", 1, "2020-02-01"),
        ("value_labels.sav", (40, 5), "teeth", 0, 0),
        ("scale_with_labels.sav", (60, 2), "agreement", 0, 4),
        ("float32.dta", (40, 2), "dose", 2, 0.3),
        ("declared_types.parquet", (40, 5), "when", 0, "2024-01-01"),
        ("declared_types.parquet", (40, 5), "site", 0, "1"),
        ("dst_hours.csv", (671, 2), "time", -1, "2023-04-08 23:00:00"),
        ("offset_months.csv", (48, 2), "time", -1, "2023-12-01"),
        ("output_beside_data.xlsx", (40, 2), "mass", 0, 114.6),
        ("index_sheet_first.xlsx", (60, 5), "Price index ; North", 0, 99.1),
        ("two_tables_side_by_side.xlsx", (5, 2), "abs", 0, 1.147),
        ("plate_settings_line.csv", (8, 13), "1", 0, 0.1601),
        ("short_header.xlsx", (20, 9), "height", 0, 167),
        ("names_over_rows.xlsx", (24, 8), "Retail Price Index RPI", 0, 2.15),
        ("survey_second_header.csv", (30, 4), "Do you cycle?", 0, True),
        ("mixed_frequencies.csv", (48, 2), "Title", 1, "2020-02-01"),
        ("month_unpadded.csv", (48, 3), "Tarih", 9, "2020-10-01"),
        ("year_point_month.csv", (48, 2), "时间", 9, "2020-10-01"),
        ("zone_name.csv", (24, 2), "Timestamp", 0, "2021-05-03 13:10:02"),
        ("dash_is_zero.csv", (30, 5), "week 1", 0, 0),
    ],
)
def test_case_has_expected_shape_and_value_by_default(
    read_case, name, shape, column, index, expected
):
    table = read_case(name)
    assert table.frame.shape == shape
    assert to_lists(table)[column][index] == expected


@pytest.mark.parametrize(
    ("name", "offer", "column", "row_count"),
    [
        ("two_tables_side_by_side.xlsx", "Read", "uptake", 5),
        ("output_beside_data.xlsx", "RESIDUAL", "Residuals", 40),
        ("mixed_frequencies.csv", "quarters", "Rate", 16),
        ("two_trials.xlsx", "Main trial", "Bed", 30),
        ("two_trials.xlsx", "Year2", "growth", 25),
    ],
)
def test_doubt_overrides_select_other_table(read_case, name, offer, column, row_count):
    doubt = next(doubt for doubt in read_case(name).doubts if offer in doubt.offer)
    assert read_case(name, **doubt.overrides).frame[column].count() == row_count


def test_declared_labels_weights_and_levels_are_honoured(read_case):
    table = read_case("value_labels.sav")
    assert table.labels == {"y": "Outcome score"}
    assert list(table.frame.region.cat.categories[:4]) == ["North", "South", "East", "West"]
    weighted_frame = read_case("case_weights.sav").frame
    coefficients = lrdash.fit(weighted_frame, "y", lrdash.OLS()).coefficients
    assert list(coefficients.index) == ["(intercept)", "x"]


def test_negative_duration_in_pandas_format_is_parsed():
    text = "t,y\n-1 days +23:45:00,1\n0 days 01:30:00,2\n-0:15:00,3\n"
    assert read_columns(text)["t"] == [-900, 5400, -900]


def test_output_and_pivot_sheets_before_the_data_are_skipped():
    residual_rows = [[index, index * 1.5, 0.1, 0.2] for index in range(30)]
    sheets = {
        "Sheet4": [["RESIDUAL OUTPUT"], [], ["Observation", "Y", "e", "z"], *residual_rows],
        "Sheet3": [["Row Labels", "Sum of mass"], *DATA_ROWS[1:]],
        "Sheet1": DATA_ROWS,
    }
    table = read_content(make_workbook("xlsx", sheets))
    assert (table.reading.sheet, table.reading.cell_range) == ("Sheet1", "A1:B31")
    assert table.doubts[0].preview[0] == ("Observation", "Y", "e", "z")


@pytest.mark.parametrize(
    "side_rows",
    [
        [[None, "mean", 24.5], [None, "SD", 8.8]],
        [["SUMMARY OUTPUT"], [], ["Regression Statistics"], ["Multiple R", 0.99]],
        [[None, "dose", "uptake"], *([None, index, 2.5] for index in range(8))],
    ],
)
@pytest.mark.parametrize("file_format", ["xlsx", "csv"])
def test_cells_beside_the_data_are_left_out_with_a_doubt(side_rows, file_format):
    padded_rows = [*side_rows, *[[]] * len(DATA_ROWS)]
    rows = [
        (row + side + [None] * 3)[:5] for row, side in zip(DATA_ROWS, padded_rows, strict=False)
    ]
    content = make_csv(rows) if file_format == "csv" else make_workbook("xlsx", {"S": rows})
    table = read_content(content)
    assert [list(table.frame), *table.frame.to_numpy().tolist()] == DATA_ROWS
    assert table.doubts


def test_spacer_columns_do_not_split_a_table():
    rows = [["site", "", "a", "", "b", "c"]]
    rows += [[f"site {x}", "", x, "", x % 7 if x > 15 else "", x / 2] for x in range(10, 30)]
    assert list(read_columns(make_csv(rows))) == ["site", "a", "b", "c"]


def test_column_options_count_from_the_sheets_first_column():
    data = make_workbook("xlsx", {"S": [[None, None, *row, row[0]] for row in DATA_ROWS]})
    table = read_content(data, first_column="c", last_column=4)
    assert (list(table.frame), table.reading.cell_range) == (["length", "mass"], "C1:D31")
    with pytest.raises(lrdash.DataError, match="last_column='C' is before the first column, D"):
        read_content(data, first_column="D", last_column="C")


def test_rows_of_changes_below_a_series_are_left_out_with_a_doubt():
    text = make_csv([*DATA_ROWS, [], ["Latest three", 330], ["% change", 5]])
    (doubt,) = read_content(text).doubts
    assert doubt.message == "Numbers in rows 33 and 34 were left outside the table."
    assert len(read_content(text, **doubt.overrides).frame) == 32


def test_one_thousands_mark_is_one_doubt():
    text = 'a,b,c\n"1,200","2,400","3,100"\n"1,300","2,500","7,200"\n'
    (doubt,) = read_content(text).doubts
    assert read_content(text, **doubt.overrides).frame.iloc[0].tolist() == [1.2, 2.4, 3.1]


def test_year_columns_become_long_form_as_in_pandas():
    values = np.random.default_rng(0).normal(size=(4, 3)).round(2)
    wide = pd.DataFrame(values, columns=[2019, 2020, 2021]).assign(country=list("wxyz"))
    expected = wide.melt("country", var_name="year").sort_values(["country", "year"])
    text = wide.set_index("country").to_csv()
    assert read_columns(text, long_form=True) == expected.to_dict("list")

    app = AppDriver("ols").upload_file("a.csv", text.encode())
    assert "Read 4 rows and 4 columns** from A1:D5" in app.get_text()
    assert "Uses all 12 rows" in app.set_widget("toggle", "One row per year", True).get_text()
    assert len(app.open_tab("view", "downloads").download_file("Predictions").splitlines()) == 13


def test_year_column_of_long_form_can_be_a_category():
    text = "country,2019,2020\nw,1.5,2\nx,3,4\n"
    columns = read_columns(text, long_form=True, types={"year": "category"})
    assert columns["year"] == ["2019", "2020", "2019", "2020"]


@pytest.mark.parametrize("months", [("12", "1"), ("Dec", "January")])
def test_year_and_month_are_combined(months):
    text = "Year,Month,y\n2020,{},5\n2021,{},7\n".format(*months)
    assert read_columns(text, combine_date=True) == {
        "date": ["2020-12-01", "2021-01-01"],
        "y": [5, 7],
    }


@pytest.mark.parametrize(
    "text",
    [
        "Sample ID\tSignal (mV)\tDilution\nS1\t0.25\t10\nS2\t1.5\t20\n",
        "0,25\n1,5\n",
        "reading\n0,25\n1,5\n",
        "S1\t0,25\nS2\t1,5\n",
        "S1 0,25\nS2 1,5\n",
        "1;0,25\n2;1,5\n",
        "vial,Abs\n104,0.25\n230,1.5\n",
    ],
)
def test_list_of_unknowns_is_read_from_the_right_column(text):
    training = read_content("conc,Signal\n1,0.5\n2,1.1\n3,1.4\n")
    table = read_new_rows(text.encode(), ExpectedColumns(training, {"Signal": "number"}))
    assert table.frame["Signal"].tolist() == [0.25, 1.5]


def test_central_european_text_is_read_with_its_encoding_chosen(read_case):
    assert read_case("cp1250.csv").frame.shape == (36, 3)
    assert read_case("cp1250.csv", encoding="cp1250").frame["obec"].iloc[0] == "Horní Třešňov"
