"""Detection of multiple tables, summary rows and extra header rows, and the related options."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lrdash.readers.prediction_input import visit_cell_text
from lrdash.readers.raw_cells import read_raw_cells
from lrdash.utils.errors import DataError
from tests.readers.helpers import make_csv, read_columns, read_content, to_lists

TWO_TABLES = "North\nday,rain\n1,4.5\n2,0.5\n3,7.5\n\nSouth\nday,rain\n1,2.5\n2,3.5\n"
ADJACENT_TABLES = "a,b,,,c,d\n1,0.5,,,3,0.25\n2,1.5,,,4,2.25\n3,4.5,,,5,4.25\n"
REGION_HEADER = "region,people,shops"
REGION_LINES = ["Alba,1520,31", "Bute,2741,58", "Cara,983,17", "Dune,4410,96", "Eden,3057,44"]
TOTAL_PEOPLE = 12711
TOTAL_SHOPS = 246


def read_alternative(content, offer_text):
    """Reread `content` with the overrides of the first doubt whose offer contains `offer_text`."""
    doubts = read_content(content).doubts
    doubt = next(doubt for doubt in doubts if offer_text in doubt.offer)
    return read_content(content, **doubt.overrides)


def make_census_csv(rows):
    """Return a CSV file whose `rows` each have a label and three numbers."""
    return make_csv([["place", "people", "shops", "area"], *rows])


def test_first_of_two_tables_is_read_by_default():
    table = read_content(TWO_TABLES)
    assert to_lists(table)["rain"] == [4.5, 0.5, 7.5]
    assert table.reading.tables == ("North", "South")


def test_second_table_is_selected_by_offer_or_index():
    expected = {"day": [1, 2], "rain": [2.5, 3.5]}
    table = read_alternative(TWO_TABLES, "South")
    assert to_lists(table) == expected
    assert table.doubts == ()
    assert table.reading.tables == ("North", "South")
    assert read_columns(TWO_TABLES, table=1) == expected


def test_stacked_tables_get_column_of_table_names():
    table = read_alternative(TWO_TABLES, "Stack")
    assert to_lists(table)["table"] == ["North"] * 3 + ["South"] * 2
    assert table.doubts == ()


def test_unknown_table_name_error_lists_tables():
    with pytest.raises(DataError, match=r"table='East' is not allowed.*North and South"):
        read_content(TWO_TABLES, table="East")


def test_small_table_above_main_table_is_offered_as_alternative():
    text = "Key\nsite,lat,lon\nA,1.5,2\nB,2.5,3\nC,3,4\n\nReadings\nt,u,v\n" + "1,2.5,3\n" * 12
    assert read_content(text).frame.shape == (12, 3)
    assert list(read_alternative(text, "Key").frame) == ["site", "lat", "lon"]


def test_page_break_does_not_start_new_table():
    table = read_content("Report, page 1\na,b\n1,2\n3,4\n\nReport page 2\na,b\n5,6\n")
    assert len(table.frame) == 3
    assert table.reading.tables == ()


def test_section_titles_become_column():
    columns = read_columns("age,a,b\nMen\nyoung,1,2\nold,3,5\n\nWomen\nyoung,4,2\nold,7,6\n")
    assert columns["section"] == ["Men", "Men", "Women", "Women"]


@pytest.mark.parametrize("total_index", range(6))
@pytest.mark.parametrize("label", ["Total", "Scotia", ""])
def test_total_row_is_skipped_at_any_index(total_index, label):
    """Unless the row is labelled as a total, a doubt offers to keep it."""
    lines = list(REGION_LINES)
    lines.insert(total_index, f"{label},{TOTAL_PEOPLE},{TOTAL_SHOPS}")
    text = "\n".join([REGION_HEADER, *lines])
    table = read_content(text)
    assert table.frame["people"].sum() == TOTAL_PEOPLE
    if label == "Total":
        assert not table.doubts
    else:
        assert table.doubts
        assert len(read_alternative(text, "Keep").frame) == 6


def test_nested_totals_are_skipped():
    lines = [
        "place,people,shops",
        f"World,{TOTAL_PEOPLE},{TOTAL_SHOPS}",
        "West,5244,106",
        *REGION_LINES[:3],
        "East,7467,140",
        *REGION_LINES[3:],
    ]
    assert read_content("\n".join(lines)).frame["people"].sum() == TOTAL_PEOPLE


def test_category_that_sums_other_categories_is_skipped():
    counts = np.random.default_rng(0).integers(100, 9999, (2, 15))
    counts_by_sex = {"f": counts[0], "m": counts[1], "both": counts.sum(axis=0)}
    lines = ["sex,year,n"]
    for sex, yearly_counts in counts_by_sex.items():
        lines += [f"{sex},{year},{count}" for year, count in enumerate(yearly_counts, 2000)]
    assert set(read_content("\n".join(lines)).frame["sex"]) == {"f", "m"}


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        pytest.param("Total,11000,200", "do not give it", id="incorrect total"),
        pytest.param("Fife,2020,2020", "same year", id="row of years"),
    ],
)
def test_suspected_non_data_row_is_skipped_with_doubt(line, expected_message):
    table = read_content("\n".join([REGION_HEADER, *REGION_LINES[:4], line, REGION_LINES[4]]))
    assert len(table.frame) == 5
    assert expected_message in table.doubts[0].message


@pytest.mark.slow
@settings(max_examples=150)
@given(
    seed=st.integers(0, 9999),
    row_count=st.integers(8, 200),
    column_count=st.integers(2, 6),
    scale=st.sampled_from([5, 50, 5000]),
)
def test_random_rows_are_not_detected_as_totals(seed, row_count, column_count, scale):
    rng = np.random.default_rng(seed)
    values = rng.exponential(scale, (row_count, column_count)).round().astype(int)
    header = ["site", *"abcdef"[:column_count]]
    rows = [[f"site {index}", *row] for index, row in enumerate(values)]
    assert len(read_content(make_csv([header, *rows])).frame) == row_count


@pytest.mark.slow
@settings(max_examples=150)
@given(
    seed=st.integers(0, 9999),
    row_count=st.integers(5, 12),
    group_rows=st.sampled_from([[], [["", "Sales", "", ""]], [["", 2021, 2021, 2021]]]),
    unit_rows=st.sampled_from([[], [["", "kg", "%", "EUR"]], [["", 2020, 2020, 2020]]]),
    total_label=st.sampled_from([None, "Total", "Everywhere"]),
    total_index=st.sampled_from([0, 3, 12]),
    second_table=st.sampled_from([None, "same columns", "different columns"]),
    separator=st.sampled_from(",;\t"),
)
def test_data_is_invariant_to_extra_headers_totals_and_tables(
    seed, row_count, group_rows, unit_rows, total_label, total_index, second_table, separator
):
    values = np.random.default_rng(seed).integers(3000, 90_000, (row_count, 3))
    data_rows = [
        [f"Town {chr(ord('a') + index)}", *row] for index, row in enumerate(values.tolist())
    ]
    header_rows = [*group_rows, ["town", "a", "b", "c"], *unit_rows]
    body_rows = list(data_rows)
    if total_label:
        body_rows.insert(total_index, [total_label, *values.sum(axis=0)])
    rows = [["First"], [], *header_rows, *body_rows]
    if second_table == "same columns":
        rows += [[], ["Second"], *header_rows, *data_rows[:3]]
    elif second_table == "different columns":
        rows += [[], ["Second"], ["key", "n"], ["k", 1], ["l", 2]]
    text = make_csv([*rows, [], ["Source: us"]], separator)

    table = read_content(text)
    assert table.frame.to_numpy().tolist() == data_rows
    assert list(table.frame) == ["town", "a", "b", "c"]
    assert table.reading.tables == (("First", "Second") if second_table else ())
    if second_table == "same columns":
        stacked_frame = read_content(text, table="all").frame
        assert stacked_frame["a"].tolist() == [row[1] for row in data_rows + data_rows[:3]]


def test_row_options_override_detected_layout():
    text = "x\n,Sales,Sales\nshop,north,south\nold,9,9\nA,1,2\nTotal,1,2\nB,3,4\nC,5,6\n"
    table = read_content(text, header_row=2, header_rows=2, first_row=6, last_row=7)
    assert to_lists(table) == {"shop": ["Total", "B"], "Sales north": [1, 3], "Sales south": [2, 4]}

    raw_cells = read_raw_cells(text.encode(), table)
    expected_roles = [
        "skipped",
        "header",
        "header",
        "skipped",
        "skipped",
        "data",
        "data",
        "skipped",
    ]
    assert raw_cells["role"].tolist() == expected_roles
    assert raw_cells.loc[4].tolist() == ["skipped", "old", "9", "9"]

    with pytest.raises(DataError, match=r"first_row=2 is not after the header row.*in that order"):
        read_content(text, header_row=3, first_row=2)


@pytest.mark.parametrize(
    ("content", "offer_text", "expected_names"),
    [
        ("Smith,2000\nJones,3\nLee,4\n", "as data", ["column 1", "column 2"]),
        ("Kansas,2000\nReno,3000\nWaco,1450\n", "as the header", ["Kansas", "2000"]),
        ("café,b\n1,2\n".encode("cp1252"), "cafй", ["cafй", "b"]),
    ],
)
def test_ambiguous_header_or_encoding_offers_alternative(content, offer_text, expected_names):
    assert list(read_alternative(content, offer_text).frame) == expected_names


def test_total_of_nonadjacent_rows_is_skipped_in_short_table():
    values = np.random.default_rng(1).integers(1000, 90_000, (8, 3))
    rows = [[f"place {letter}", *row] for letter, row in zip("hbfdcgae", values, strict=True)]
    rows.insert(4, ["England", *values[[0, 2, 6]].sum(axis=0)])
    assert read_columns(make_census_csv(rows))["people"] == values[:, 0].tolist()


def test_labelled_total_of_nonadjacent_rows_is_skipped_without_doubt():
    lines = [REGION_HEADER, *REGION_LINES, "Total,5560,92", "Fife,777,13", "Gower,1999,71"]
    table = read_content("\n".join(lines))
    assert table.frame.index.tolist() == [2, 3, 4, 5, 6, 8, 9]
    assert table.doubts == ()


def test_total_within_each_category_is_skipped():
    # The axes are (category, row, column). Row 2 of each category is the sum of its other rows.
    values = np.random.default_rng(2).integers(1000, 90_000, (4, 5, 3))
    values[:, 2] = values[:, [0, 1, 3, 4]].sum(axis=1)
    rows = [
        [label, *values[category_index, row_index]]
        for row_index in range(5)
        for category_index, label in enumerate("nsew")
    ]
    frame = read_content(make_census_csv(rows)).frame
    assert frame["people"].sum() == values[:, 2, 0].sum()


def test_duplicate_row_is_not_detected_as_total():
    """Each duplicate is within the tolerance of the sum of its category's other two rows."""
    values = np.random.default_rng(2).integers(100_000, 900_000, (6, 3))
    rows = []
    for label, row in zip("abcdef", values, strict=True):
        rows += [[label, *row], [label, *row], [label, 1, 2, 1]]
    assert len(read_content(make_census_csv(rows)).frame) == 18


def test_larger_aggregate_above_total_is_skipped():
    values = np.random.default_rng(3).integers(1000, 90_000, (20, 3))
    totals = values.sum(axis=0)
    rows = [["Britain", *(totals * 9 + 71)], ["Scotland", *totals]]
    rows += [[f"town {index}", *row] for index, row in enumerate(values)]
    assert read_columns(make_census_csv(rows))["people"] == values[:, 0].tolist()


@pytest.mark.parametrize(
    ("insert_index", "labels"), [(20, ["Nation"]), (0, ["Nation"]), (9, ["World", "High income"])]
)
def test_doubt_offers_to_skip_aggregate_averages(insert_index, labels):
    values = np.random.default_rng(4).uniform(10, 90, (20, 3)).round(1)
    rows = [[chr(ord("E") + index) + "land", *row] for index, row in enumerate(values)]
    assert not read_content(make_census_csv(rows)).doubts

    rows[insert_index:insert_index] = [[label, 51.2, 47.7, 60.1] for label in labels]
    table = read_alternative(make_census_csv(rows), "Skip")
    assert table.frame["people"].tolist() == values[:, 0].tolist()


@pytest.mark.parametrize(
    ("header_text", "expected_names"),
    [
        ("v1.1\nFreq (Hz)   Ampl   Bias", ["Freq (Hz)", "Ampl", "Bias"]),
        ("a;b;c", ["a", "b", "c"]),
        ("a,b,C1\n[0],k_b,k_c1", ["a", "b", "C1"]),
        ("Size,Price,\nin,USD/ft,USD/kg", ["Size", "Price USD/ft", "Price USD/kg"]),
        ("a,b,c\n***", ["a", "b", "c"]),
    ],
)
def test_column_names_are_detected_in_irregular_header(header_text, expected_names):
    data_text = "".join(f"{index}.5,{index % 3},7.25\n" for index in range(9))
    frame = read_content(f"{header_text}\n{data_text}").frame
    assert list(frame) == expected_names
    assert len(frame) == 9


def test_short_metadata_rows_below_header_are_skipped():
    text = "a,b,c,d,e,f,g\nNOTE,none\nPERIODS,1,1,Data\n" + "1,2,3,4,5,6,7.5\n" * 9
    assert len(read_content(text).frame) == 9


def test_survey_options_below_question_become_column_names():
    rows = [["Age", "Which do you use?", "", "Rate"], ["Years", "Car", "Bus", "Response"]]
    for age in range(20, 50):
        car_answer = "Car" if age % 2 else ""
        bus_answer = "Bus" if age % 3 else ""
        rows.append([age, car_answer, bus_answer, age % 5])
    frame = read_content(make_csv(rows)).frame
    assert len(frame) == 30
    assert "Bus" in frame.columns[2]


@pytest.mark.parametrize("index", [0, 1])
def test_reading_names_the_selected_one_of_two_adjacent_tables(index):
    reading = read_content(ADJACENT_TABLES, table=index).reading
    assert reading.table == ("Table 1", "Table 2")[index]


@pytest.mark.parametrize(
    ("text", "table_name", "column", "expected"),
    [
        (TWO_TABLES, "South", "rain", ["2.5", "3.5"]),
        (TWO_TABLES, "all", "rain", ["4.5", "0.5", "7.5", "2.5", "3.5"]),
        (ADJACENT_TABLES, "Table 2", "d", ["0.25", "2.25", "4.25"]),
    ],
    ids=["below", "stacked", "adjacent"],
)
def test_cell_text_is_read_with_table_keyword(text, table_name, column, expected):
    table = read_content(text, table=table_name)
    batches = []
    visit_cell_text(text.encode(), table, batches.append, table=table_name)
    (cells,) = batches
    assert cells[column].tolist() == expected
    raw_cells = read_raw_cells(text.encode(), table, table=table_name)
    assert raw_cells.index[raw_cells["role"] == "data"].tolist() == table.frame.index.tolist()
