"""Reading of workbooks, Parquet, SPSS, Stata and SAS files, text encodings and input sources."""

import datetime
import decimal
import io
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import xlwt

from lrdash.readers import ENCODINGS, read_table
from lrdash.utils.errors import DataError
from tests.readers.helpers import (
    make_parquet,
    read_columns,
    read_content,
    serialize_frame,
    serialize_workbook,
    to_lists,
)

WORKBOOK_FORMATS = ["xlsx", "xls", "ods"]
PANDAS_ENGINES = {"xlsx": "openpyxl", "ods": "odf"}  # pandas cannot write xls
DATE = datetime.datetime(2024, 1, 31)
SHEET_ROWS = [
    [None],
    [None, "Results"],
    [None, "name", "x", 2020, "day", "ok", "typed"],
    [None, "Ann", 1.234, 10, DATE, True, "1,5"],
    [None, 7.5, 2.345, 20, DATE, False, "2,5"],
    [None, "Cy", 3.456, "n/a", DATE, True, "1.000"],
    [None, "Total", 7.035, 30],
]
SHEET_COLUMNS = {
    "name": ["Ann", "7.5", "Cy"],
    "x": [1.234, 2.345, 3.456],
    "2020": [10, 20, None],
    "day": ["2024-01-31"] * 3,
    "ok": [True, False, True],
    "typed": [1.5, 2.5, 1000],
}


def make_workbook(file_format, rows_by_sheet):
    """Return the bytes of a workbook in one of WORKBOOK_FORMATS."""
    if file_format == "xls":
        return make_xls(rows_by_sheet)
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer, engine=PANDAS_ENGINES[file_format]) as writer:
        for name, rows in rows_by_sheet.items():
            frame = pd.DataFrame([dict(enumerate(row)) for row in rows], dtype=object)
            frame.to_excel(writer, sheet_name=name, header=False, index=False)
    return buffer.getvalue()


def make_xls(rows_by_sheet):
    workbook = xlwt.Workbook()
    date_style = xlwt.easyxf(num_format_str="YYYY-MM-DD")
    for name, rows in rows_by_sheet.items():
        sheet = workbook.add_sheet(name)
        for row_index, row in enumerate(rows):
            for column_index, value in enumerate(row):
                is_date = isinstance(value, datetime.datetime)
                style = date_style if is_date else xlwt.Style.default_style
                sheet.write(row_index, column_index, value, style)
    return serialize_workbook(workbook)


def make_zip(member_name, text):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(member_name, text)
    return buffer.getvalue()


def append_rows(sheet, rows):
    for row in rows:
        sheet.append(row)


@pytest.fixture(scope="module", params=WORKBOOK_FORMATS)
def workbook_format(request):
    return request.param


@pytest.fixture(scope="module")
def multisheet_workbook(workbook_format):
    """The bytes of a workbook whose main table is in the third of four sheets."""
    rows_by_sheet = {
        "Empty": [],
        "Cover": [["About"], ["Year", 2024], ["Author", "Dee"], ["Units", "kg"]],
        "Data": SHEET_ROWS,
        "More": [["a", "b"], [1, 2]],
    }
    return make_workbook(workbook_format, rows_by_sheet)


def test_data_sheet_is_detected(multisheet_workbook, workbook_format):
    table = read_content(multisheet_workbook)
    assert to_lists(table) == SHEET_COLUMNS
    assert table.frame.index.tolist() == [4, 5, 6]
    assert table.reading.format == workbook_format
    assert table.reading.sheet == "Data"
    assert table.reading.header_row == 3
    assert table.reading.sheets == ("Empty", "Cover", "Data", "More")


def test_sheet_option_selects_by_name_or_index(multisheet_workbook):
    expected = {"a": [1], "b": [2]}
    assert read_columns(multisheet_workbook, sheet="More") == expected
    assert read_columns(multisheet_workbook, sheet=3) == expected
    transposed = read_columns(multisheet_workbook, sheet="More", transpose=True, header_row=0)
    assert transposed["column 1"] == ["a", "b"]


@pytest.mark.parametrize(
    ("sheet", "expected_cause"),
    [
        ("Empty", "every cell is empty"),
        ("Nope", "sheet='Nope' matches no sheet"),
        (9, "sheet=9 matches no sheet"),
    ],
)
def test_empty_or_unknown_sheet_error_lists_sheets(multisheet_workbook, sheet, expected_cause):
    with pytest.raises(DataError, match=f'{expected_cause}.*"Cover", "Data"'):
        read_content(multisheet_workbook, sheet=sheet)


def test_truncated_workbook_is_rejected(multisheet_workbook):
    with pytest.raises(DataError, match="damaged"):
        read_content(multisheet_workbook[: len(multisheet_workbook) // 2])


def test_oversized_sheet_is_skipped_if_another_has_data():
    rows_by_sheet = {"Far": [[1]], "Cover": [["About"], ["us"]], "Data": SHEET_ROWS}
    workbook = openpyxl.load_workbook(io.BytesIO(make_workbook("xlsx", rows_by_sheet)))
    workbook["Far"].cell(row=1_000_000, column=16_000, value="x")
    data = serialize_workbook(workbook)
    table = read_content(data)
    assert to_lists(table) == SHEET_COLUMNS
    assert 'Sheet "Far" was skipped' in table.notes[1]
    assert read_columns(data, sheet="Data") == SHEET_COLUMNS
    with pytest.raises(DataError, match="far from the table"):
        read_content(data, sheet="Far")

    del workbook["Data"]
    with pytest.raises(DataError, match="far from the table"):
        read_content(serialize_workbook(workbook))


def test_long_shared_strings_in_xls_are_read_intact():
    labels = [f"{letter * 3000}{index}" for index in range(6) for letter in "aж"]
    rows = [["label", "n"], *([label, 1] for label in labels)]
    assert read_columns(make_xls({"S": rows}))["label"] == labels


def test_hidden_sheet_is_skipped_and_error_cell_is_missing():
    workbook = openpyxl.Workbook()
    hidden_sheet = workbook.active
    visible_sheet = workbook.create_sheet("Shown")
    append_rows(hidden_sheet, [["a", "b"], [9, "#DIV/0!"], [2, 3], [4, 5]])
    append_rows(visible_sheet, [["a", "b"], [1, "#DIV/0!"], [2, 3], [4, 5]])
    hidden_sheet.sheet_state = "hidden"
    workbook.active = 1
    # A formatted cell with no value must not count towards the sheet's size.
    visible_sheet["XFD1048576"].number_format = "0.0"
    assert read_columns(serialize_workbook(workbook)) == {"a": [1, 2, 4], "b": [None, 3, 5]}


def test_merged_label_is_repeated_in_each_row(workbook_format):
    index = pd.MultiIndex.from_product([["oats", "hay"], [1, 2, 3]], names=["feed", "week"])
    frame = pd.DataFrame({"mass": [1.5, 2, 4, 1, 7, 3]}, index)
    expected = frame.reset_index().to_dict("list")
    if workbook_format == "xls":
        workbook = xlwt.Workbook()
        sheet = workbook.add_sheet("S")
        for column_index, name in enumerate(["week", "mass"], 1):
            for row_index, value in enumerate([name, *expected[name]]):
                sheet.write(row_index, column_index, value)
        for first_row, last_row, label in [(0, 0, "feed"), (1, 3, "oats"), (4, 6, "hay")]:
            sheet.write_merge(first_row, last_row, 0, 0, label)
        data = serialize_workbook(workbook)
    else:
        # pandas merges the cells of a MultiIndex's repeated labels.
        data = serialize_frame(frame, engine=PANDAS_ENGINES[workbook_format])
    assert read_columns(data) == expected


def test_hidden_rows_and_uncomputed_formulas_are_reported_as_doubts():
    workbook = openpyxl.Workbook()
    append_rows(workbook.active, [["a", "b"], [1, 5], [2, "=A3*2"], [3, 4], [4, 9]])
    workbook.active.row_dimensions[4].hidden = True
    data = serialize_workbook(workbook)
    formula_doubt, hidden_row_doubt = read_content(data).doubts
    assert "B3 have no saved value" in formula_doubt.message
    assert "row 4" in hidden_row_doubt.message
    assert read_columns(data, **hidden_row_doubt.overrides)["a"] == [1, 2, 4]


def test_long_sheet_preserves_missing_values_and_long_identifiers():
    row_count = 2500
    expected = {
        "x": [index / 8 for index in range(row_count)],
        "id": [str(10**11 + index) for index in range(row_count)],
        "sparse": [None, 1.234] * (row_count // 2),
        "last_missing": [1] * (row_count - 1) + [None],
    }
    written = expected | {
        "id": [int(identifier) for identifier in expected["id"]],
        "last_missing": [1] * (row_count - 1) + ["n/a"],
    }
    rows = [list(written), *zip(*written.values(), strict=True)]
    data = make_workbook("xlsx", {"S": rows})
    assert read_columns(data, types={"id": "category"}) == expected


def test_durations_are_read_as_seconds_from_xlsx_parquet_and_csv():
    durations = pd.to_timedelta(["5min", "26h", "90.5s"])
    rows = [[duration, 1] for duration in durations.to_pytimedelta()]
    workbook = openpyxl.Workbook()
    append_rows(workbook.active, [["t", "n"], *rows])
    frame = pd.DataFrame({"t": durations, "n": 1})
    for content in (serialize_workbook(workbook), frame.to_parquet(), frame.to_csv(index=False)):
        table = read_content(content)
        assert to_lists(table)["t"] == [300, 93_600, 90.5]
        assert table.units == {"t": "seconds"}


def test_parquet_types_are_converted():
    data = make_parquet(
        {
            "x": [1.234, None],
            "n": pa.array([1, 2], pa.int8()),
            "id": [12345678901234567, 12345678901234568],
            "price": [decimal.Decimal("1.234"), decimal.Decimal("2.345")],
            "label": pa.array(["Total", None]).dictionary_encode(),
            "typed": ["1,5", "NA"],
            "when": pa.array([DATE, None], pa.timestamp("ns", "UTC")),
            "day": [DATE.date()] * 2,
            "ok": [True, None],
            "nested": [{"a": "x"}, {"a": "y"}],
            "none": [None, None],
        }
    )
    table = read_content(data)
    assert to_lists(table) == {
        "x": [1.234, None],
        "n": [1, 2],
        "id": ["12345678901234567", "12345678901234568"],
        "price": [1.234, 2.345],
        "label": ["Total", None],
        "typed": ["1,5", None],
        "when": ["2024-01-31", None],
        "day": ["2024-01-31"] * 2,
        "ok": [True, None],
    }
    assert read_columns(data, **table.doubts[0].overrides)["typed"] == [1.5, None]
    assert table.reading.format == "parquet"
    assert table.frame.index.tolist() == [1, 2]
    assert any('"nested"' in note for note in table.notes)
    assert read_columns(data, types={"n": "category"})["n"] == ["1", "2"]
    with pytest.raises(DataError, match="damaged"):
        read_content(data[:-20])


@pytest.mark.parametrize("page_version", ["1.0", "2.0"])
@pytest.mark.parametrize("use_dictionary", [True, False])
def test_parquet_with_many_pages_round_trips(page_version, use_dictionary):
    expected = {"x": [index / 4 for index in range(3000)], "label": ["a", "b", None] * 1000}
    data = make_parquet(
        expected,
        data_page_version=page_version,
        use_dictionary=use_dictionary,
        data_page_size=100,
        row_group_size=2500,
        write_page_checksum=True,
    )
    assert read_columns(data) == expected


def test_transpose_option_applies_to_parquet():
    data = make_parquet({"gene": ["g", "h"], "s1": [1.234, 2.0], "s2": [3.456, 4.0]})
    expected = {"gene": ["s1", "s2"], "g": [1.234, 3.456], "h": [2, 4]}
    assert read_columns(data, transpose=True) == expected


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.Index(["a", "b"]), ["a", "b"]),
        (pd.RangeIndex(2000, 2002), [2000, 2001]),
        (pd.period_range("2020Q1", periods=2, freq="Q"), ["2020-01-01", "2020-04-01"]),
    ],
)
def test_named_parquet_index_becomes_first_column(index, expected):
    data = pd.DataFrame({"y": [1.5, 2]}, index.rename("when")).to_parquet()
    assert list(read_columns(data).items()) == [("when", expected), ("y", [1.5, 2])]


@pytest.mark.parametrize("file_format", [pytest.param("sav", marks=pytest.mark.slow), "dta"])
def test_value_labels_become_categories_and_missing_codes_are_masked(file_format, tmp_path):
    frame = pd.DataFrame({"group": [1.0, 2, 2], "scale": [1.0, 3, 5], "day": [DATE.date()] * 3})
    if file_format == "sav":
        write_file = pyreadstat.write_sav
        frame["pay"] = [1.5, -9, 2]
        missing_options = {"missing_ranges": {"pay": [-9]}}
    else:
        write_file = pyreadstat.write_dta
        frame["pay"] = [1.5, "a", 2.0]
        missing_options = {"missing_user_values": {"pay": ["a"]}}
    frame["age"] = [20.0, 999, 30]
    value_labels = {
        "group": {1: "10", 2: "20 or more"},
        "scale": {1: "never", 5: "always"},  # 3 has no label, so the column stays numeric
        "age": {999: "Refused"},  # it is not declared missing, so it is only a doubt
    }
    path = tmp_path / "data"
    write_file(frame, path, variable_value_labels=value_labels, **missing_options)

    (doubt,) = read_table(path).doubts
    assert '"Refused" in age' in doubt.message
    assert to_lists(read_table(path))["age"] == [20, 999, 30]
    assert to_lists(read_table(path, **doubt.overrides)) == {
        "group": ["10", "20 or more", "20 or more"],
        "scale": [1, 3, 5],
        "day": ["2024-01-31"] * 3,
        "pay": [1.5, None, 2],
        "age": [20, None, 30],
    }
    assert to_lists(read_table(path, types={"group": "number"}))["group"] == [1, 2, 2]
    with pytest.raises(DataError, match="damaged"):
        read_content(path.read_bytes()[:150])


@pytest.mark.parametrize("file_format", ["sav", pytest.param("dta", marks=pytest.mark.slow)])
def test_published_spss_or_stata_file_matches_csv(shared, file_format):
    directory = shared / "reference" / "studies"
    actual = read_table(directory / f"hsb2.{file_format}")
    expected = read_table(directory / "hsb2.csv")
    assert to_lists(actual) == to_lists(expected)


def test_sas_transport_file_round_trips(tmp_path):
    expected = {"x": [1.5, None], "s": ["a", "b"]}
    path = tmp_path / "data"
    pyreadstat.write_xport(pd.DataFrame(expected), path)
    assert to_lists(read_table(path)) == expected


def test_corrupt_sas_file_is_rejected():
    sas7bdat_signature = bytes(12) + b"\xc2\xea\x81\x60"
    with pytest.raises(DataError, match="SAS file is damaged"):
        read_content(sas7bdat_signature + bytes(500))


@pytest.mark.parametrize(
    ("column_name", "codec"),
    [
        ("Größe", "utf-8"),
        ("Größe", "utf-8-sig"),
        ("Größe", "utf-16"),
        ("Größe", "utf-16-le"),
        ("Größe", "utf-16-be"),
        ("Größe", "cp1252"),
        ("élève", "cp1252"),
        ("µg/m³", "cp1252"),
        ("kg/m³", "cp1252"),
        ("地区生产总值", "gb18030"),
        ("身長と体重", "cp932"),
        ("서울특별시 인구수", "cp949"),
        ("Население", "cp1251"),
    ],
)
def test_encoding_is_detected(column_name, codec):
    table = read_content(f"{column_name}\tb\r\n1\t2\r\n3\t4\r\n".encode(codec))
    assert to_lists(table) == {column_name: [1, 3], "b": [2, 4]}
    assert table.reading.encoding == codec.removesuffix("-sig")


def test_encoding_is_detected_from_non_ascii_byte_in_last_row():
    text = "a,b\n" + "tea,1\n" * 60_000 + "café,2\n"
    frame = read_content(text.encode("cp1252")).frame
    assert frame["a"].cat.categories.tolist() == ["café", "tea"]


def test_encoding_option_overrides_detection():
    table = read_content("рост,вес\n1,2\n".encode("cp1251"), encoding="cp1251")
    assert list(table.frame) == ["рост", "вес"]
    for codec in ENCODINGS.values():
        table = read_content("a,b\n1,2\n".encode(codec), encoding=codec)
        assert table.reading.encoding == codec


def test_format_is_detected_from_content_not_extension(tmp_path):
    """The file is CSV, despite its extension and its leading Parquet signature, PAR1."""
    path = tmp_path / "data.xlsx"
    path.write_text("PAR1,b\n1,2\n", encoding="utf-8")
    expected = {"PAR1": [1], "b": [2]}
    assert to_lists(read_table(path)) == expected
    assert to_lists(read_table(str(path))) == expected


def test_file_object_can_be_read_twice():
    file = io.BytesIO(b"a,b\n1,2\n")
    expected = {"a": [1], "b": [2]}
    assert to_lists(read_table(file)) == expected
    assert to_lists(read_table(file)) == expected


def test_missing_file_directory_and_invalid_path_are_rejected(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path, "a\0b"):
        with pytest.raises(DataError, match="Cannot open"):
            read_table(path)


def test_text_mode_file_is_rejected():
    with pytest.raises(DataError, match="binary mode"):
        read_table(io.StringIO("a\n1\n"))


def test_unsupported_format_error_names_format():
    content_by_format = {
        "zip archive": make_zip("data.csv", "a\n1\n"),
        "Word": make_zip("word/document.xml", "<w/>"),
        "SVG": '<?xml version="1.0"?>\n<svg x="1"/>',
    }
    for format_name, content in content_by_format.items():
        with pytest.raises(DataError, match=format_name):
            read_content(content)
