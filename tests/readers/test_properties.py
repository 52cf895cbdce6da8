"""Round-trip and fuzz tests of the delimited text reader."""

import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lrdash
from lrdash.data import samples
from lrdash.readers.formats import delimited_text
from lrdash.utils.errors import DataError
from tests.readers.helpers import make_csv, read_content

# These are exact for numbers with at most two decimals.
TWO_DECIMAL_FORMATTERS = {
    "plain": repr,
    "exponent": "{:.16e}".format,
    "decimal comma": lambda x: f"{x:.2f}".replace(".", ","),
    "thousands": "{:,.2f}".format,
    "thousands points": lambda x: f"{x:,.2f}".translate(str.maketrans(",.", ".,")),
    "thousands spaces": lambda x: f"{x:,.2f} €".translate(str.maketrans(",.-", "\u00a0,−")),
    "accounting": lambda x: f"(${-x:,.2f})" if x < 0 else f"${x:,.2f}",
}
# These are exact for any float.
LOSSLESS_FORMATTERS = {
    "plain": repr,
    "exponent": "{:.16E}".format,
    "decimal comma": lambda x: repr(x).replace(".", ","),
    "thousands": "{:,}".format,
    "thousands points": lambda x: f"{x:,}".translate(str.maketrans(",.", ".,")),
    "thousands apostrophes": lambda x: f"{x:,}".replace(",", "'"),
    "currency": lambda x: f"(${-x:,})" if x < 0 else f"${x:,}",
}
TARGET_BY_SAMPLE = {
    "penguins": "body_mass_g",
    "diabetes": "progression",
    "abalone": "rings",
    "wave": "y",
}

LABELS = st.sampled_from(["red", "dark blue", "Lee, A", "a;b", 'say "hi"'])
AMOUNTS = st.integers(-(10**9), 10**9).map(lambda cents: cents / 100)
SEPARATORS = st.sampled_from(",;\t|")
LINE_ENDINGS = st.sampled_from(["\n", "\r\n", "\r"])


@pytest.mark.slow
@settings(max_examples=150)
@given(
    rows=st.lists(st.tuples(LABELS, AMOUNTS, AMOUNTS), min_size=1, max_size=12),
    number_format=st.sampled_from(list(TWO_DECIMAL_FORMATTERS)),
    separator=SEPARATORS,
    line_ending=LINE_ENDINGS,
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    codec=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    title_rows=st.sampled_from([[], [["Report 2024"]], [["Run:", "7"], []]]),
    footer_rows=st.sampled_from([[], [[], ["Source: our survey"]]]),
)
def test_table_round_trips_in_any_csv_dialect(
    rows, number_format, separator, line_ending, quoting, codec, title_rows, footer_rows
):
    format_number = TWO_DECIMAL_FORMATTERS[number_format]
    header = ["label", "x", "größe"]
    data_rows = [[label, *map(format_number, amounts)] for label, *amounts in rows]
    file_rows = [*title_rows, header, *data_rows, *footer_rows]
    text = make_csv(file_rows, separator, line_ending, quoting)

    frame = read_content(text.encode(codec)).frame
    assert list(frame) == header
    assert list(frame.itertuples(index=False, name=None)) == rows
    assert frame.index[0] == len(title_rows) + 2


@pytest.fixture(
    scope="module",
    params=[
        "penguins",
        pytest.param("diabetes", marks=pytest.mark.slow),
        pytest.param("abalone", marks=pytest.mark.slow),
        pytest.param("wave", marks=pytest.mark.slow),
    ],
)
def fitted_sample(request):
    """A sample's frame, its target's name and its OLS coefficients."""
    frame = samples.load(request.param)
    target = TARGET_BY_SAMPLE[request.param]
    return frame, target, lrdash.fit(frame, target, lrdash.OLS()).coefficients


@settings(max_examples=15)
@given(
    number_format=st.sampled_from(list(LOSSLESS_FORMATTERS)),
    missing_marker=st.sampled_from(["", "NA", "?", "#N/A"]),
    separator=SEPARATORS,
    line_ending=LINE_ENDINGS,
    codec=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title_rows=st.sampled_from([[], [["Données, été 2024"]], [["# a comment"], ["Run:", "7"], []]]),
    footer_rows=st.sampled_from([[], [["* provisional"]], [[], ["Source: our survey, 2024"]]]),
)
def test_ols_coefficients_are_invariant_to_csv_dialect(
    fitted_sample,
    number_format,
    missing_marker,
    separator,
    line_ending,
    codec,
    title_rows,
    footer_rows,
):
    def format_cell(value):
        if isinstance(value, str):
            return value
        if pd.isna(value):
            return missing_marker
        return LOSSLESS_FORMATTERS[number_format](value)

    frame, target, expected = fitted_sample
    data_rows = [list(map(format_cell, row)) for row in frame.astype(object).to_numpy().tolist()]
    file_rows = [*title_rows, list(frame), *data_rows, *footer_rows]
    data = make_csv(file_rows, separator, line_ending).encode(codec)

    table = read_content(data)
    if number_format == "thousands points" and separator == "," and target == "body_mass_g":
        # In a comma-separated file, 3.750 may be 3.75 or 3750, so the reader must report a doubt.
        assert table.doubts[-1].columns == ["year", target]
        table = read_content(data, **table.doubts[-1].overrides)
    assert all("left outside the table" in doubt.message for doubt in table.doubts)
    assert bool(table.doubts) <= bool(title_rows or footer_rows)
    actual = lrdash.fit(table.frame, target, lrdash.OLS()).coefficients
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-9)


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ","), (" ", ".")])
def test_multichunk_file_round_trips_exactly(monkeypatch, separator, decimal):
    """Later chunks have a change of type, an invalid number, a repeated header and a blank line."""
    monkeypatch.setattr(delimited_text, "CHUNK_SIZE", 1 << 17)
    rng = np.random.default_rng(0)
    row_count = 20_000
    expected = pd.DataFrame(
        {
            "x": rng.normal(size=row_count) * 10.0 ** rng.integers(-20, 20, row_count),
            "n": rng.integers(-999, 999, row_count),
            "code": rng.integers(0, 9, row_count).astype(str),
            "day": pd.Timestamp("2000-01-01") + pd.to_timedelta(np.arange(row_count), "D"),
        }
    )
    expected.loc[5_000:, "code"] = rng.choice(["a", "b"], row_count - 5_000)
    header, *lines = expected.to_csv(sep=separator, decimal=decimal, index=False).splitlines()
    lines[9_000] = separator.join(["oops", *lines[9_000].split(separator)[1:]])
    expected.loc[9_000, "x"] = np.nan
    lines[12_000:12_000] = [header, ""]

    actual = read_content("\n".join(["Title", header, *lines, "Source: us"])).frame
    assert actual.index.tolist() == [*range(3, 12_003), *range(12_005, row_count + 5)]
    for name in expected:
        np.testing.assert_array_equal(actual[name], expected[name])


def test_quoted_line_breaks_may_span_chunks(monkeypatch):
    monkeypatch.setattr(delimited_text, "CHUNK_SIZE", 64)
    rows = [[index, "one\ntwo, three\n\nfour" if index % 7 else "plain"] for index in range(300)]
    frame = read_content(make_csv([["n", "note"], *rows])).frame
    assert frame["n"].tolist() == list(range(300))
    assert frame.index.tolist() == list(range(2, 302))
    assert frame["note"].cat.categories.tolist() == ["one two, three four", "plain"]


# Repeated characters are drawn more often.
SYNTAX_TOKENS = list('\n\n\n\n,,,;;\t\t|  ""#.-%$()')
CELL_TOKENS = [
    *"\r\0é９",
    *["1", "0", "23", "1.5", "1,234", "1e999", "2020", "2021", "007", "9" * 20, "5 kg", "NA", "a"],
    *["b", "Total", "yes", "2024-01-31", "1/2/24", "31/31/99", "10:30", "sep=", "---", "cm", "x:"],
]
FUZZ_TEXTS = st.lists(st.sampled_from(SYNTAX_TOKENS + CELL_TOKENS), max_size=60).map("".join)
FUZZ_ROWS = st.lists(st.sampled_from(["", *CELL_TOKENS]), max_size=4)
FUZZ_CSV_TEXTS = st.lists(FUZZ_ROWS, max_size=9).map(make_csv)
FUZZ_OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "separator": st.sampled_from(", \t"),
        "decimal": st.sampled_from(".,"),
        "header_row": st.integers(0, 3),
        "transpose": st.booleans(),
        "types": st.dictionaries(
            st.sampled_from(["a", "column 1"]), st.sampled_from(["number", "date", "category"])
        ),
    },
)
SUPPORTED_DTYPES = {"int64", "float64", "datetime64[us]", "boolean", "category"}


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@settings(max_examples=600)
@given(
    data=st.binary(max_size=60) | (FUZZ_TEXTS | FUZZ_CSV_TEXTS).map(str.encode),
    options=FUZZ_OPTIONS,
)
def test_arbitrary_bytes_return_valid_table_or_raise_data_error(data, options):
    try:
        frame = read_content(data, **options).frame
    except DataError as error:
        assert str(error).endswith(".")  # noqa: PT017 (the error is one of two valid outcomes)
        return
    assert frame.size > 0
    assert frame.columns.is_unique
    assert frame.index.is_unique
    assert frame.index.is_monotonic_increasing
    assert set(frame.dtypes.astype(str)) <= SUPPORTED_DTYPES
