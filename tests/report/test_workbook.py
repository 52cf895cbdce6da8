"""The exported prediction workbook, recalculated in LibreOffice, against `Fit.predict`."""

import io
from typing import NamedTuple

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.data import samples
from lrdash.readers.table import Table
from lrdash.report.exports.workbook import build_workbook
from tests.common import fill_workbook, predict_values, read_numeric_column

# Category levels that a spreadsheet could interpret as numbers, formulas or wildcard patterns.
LEVELS = ["-ve", "1.50", "1.5", "=1+1", 'a "b"', "R&D*"]
PREDICTORS = ["assay", "smoker", "age", "rate"]
PREDICTION_COLUMN = len(PREDICTORS)
MISSING_AGE_CODE = -999


class PredictionCase(NamedTuple):
    training_frame: pd.DataFrame
    target: str
    options: dict
    new_rows: pd.DataFrame
    has_non_estimable_rows: bool


@pytest.fixture
def table():
    """A table with a category, a yes/no column, a missing-value code and a percentage."""
    rng = np.random.default_rng(0)
    lines = [",".join([*PREDICTORS, "y"])]
    for row in range(80):
        level_index = row % len(LEVELS)
        escaped_level = LEVELS[level_index].replace('"', '""')
        smoker = "N" if row % 5 in (1, 3) else "Y"
        age = MISSING_AGE_CODE if row % 11 == 0 else 20 + row % 37
        percentage = rng.uniform(1, 30)
        y = rng.normal() + level_index
        lines.append(f'"{escaped_level}",{smoker},{age},{percentage:.1f}%,{y:.3f}')
    return read_csv_lines(lines)


@pytest.fixture
def fit(table):
    return lrdash.fit(table.frame, "y", lrdash.OLS(), missing_codes={"age": [MISSING_AGE_CODE]})


def read_csv_lines(lines):
    return lrdash.read_table(io.BytesIO("\n".join(lines).encode("utf-8")))


def export_workbook(fit, table):
    return build_workbook(get_fitted_model(fit), table)


def parse_workbook(data):
    return openpyxl.load_workbook(io.BytesIO(data))


def serialize_workbook(book):
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def test_valid_inputs_match_predict_and_invalid_inputs_give_no_number(table, fit, recalculate):
    valid_rows = [(level, "Y", 30, 5.0) for level in LEVELS]
    valid_rows += [(" -VE ", smoker, 30, 5.0) for smoker in ("n", "yes", " No", True, False, 1, 0)]
    invalid_rows = [(level, "Y", 30, 5.0) for level in ("+ve", "R&D?", "R*", None, "1.500")]
    invalid_rows += [("-ve", smoker, 30, 5.0) for smoker in ("maybe", None)]
    invalid_rows += [("-ve", "Y", age, 5.0) for age in (MISSING_AGE_CODE, None, "thirty", " ")]
    new_rows = pd.DataFrame(valid_rows + invalid_rows, columns=PREDICTORS)

    data, prediction_column = fill_workbook(export_workbook(fit, table), new_rows)
    (sheet,) = recalculate(data)
    actual = read_numeric_column(sheet, prediction_column)
    assert_allclose(actual, predict_values(fit, new_rows), rtol=1e-12)
    assert not np.isnan(actual[: len(valid_rows)]).any()
    assert np.isnan(actual[len(valid_rows) :]).all()


@pytest.mark.slow
def test_percent_formatted_input_is_converted_to_training_units(table, fit, recalculate):
    book = parse_workbook(export_workbook(fit, table))
    # Typing "5%" stores 0.05 with a percent format, whereas the training data holds 5.
    cell = book["Predict"]["D2"]
    cell.value /= 100
    cell.number_format = "0.0%"

    # The input cells have the text format, in which a typed percent sign is kept.
    typed_cell = book["Predict"]["D3"]
    assert typed_cell.number_format == "@"
    typed_cell.value = "20%"
    assert not any("CELL(" in str(cell.value) for cell in book["Predict"][2])

    (sheet,) = recalculate(serialize_workbook(book))
    inputs = table.frame.dropna().query("age > 0")[:2]
    inputs.iloc[1, 3] = 20
    assert_allclose(read_numeric_column(sheet, PREDICTION_COLUMN)[:2], predict_values(fit, inputs))


@pytest.mark.slow
def test_time_formatted_input_is_seconds_in_duration_column_and_error_elsewhere(recalculate):
    table = read_csv_lines(
        [
            "duration,kg,y",
            "1:22:14,60,3",
            "1:40:00,75,5",
            "2:12:22,70,9",
            "1:50:30,82,6",
            "1:31:00,66,2",
        ]
    )
    fit = lrdash.fit(table.frame, "y", lrdash.OLS())
    book = parse_workbook(export_workbook(fit, table))
    seconds = 6300
    day_fraction = 1.75 / 24  # how a spreadsheet stores 1:45:00
    inputs = book["Predict"]
    inputs["A2"] = day_fraction
    inputs["A3"] = seconds
    inputs["B4"] = day_fraction  # a time in the column "kg"
    inputs["B4"].number_format = "hh:mm:ss"

    (sheet,) = recalculate(serialize_workbook(book))
    expected_inputs = table.frame.assign(duration=[seconds, seconds, None, 6630, 5460])
    assert_allclose(read_numeric_column(sheet, 2)[:5], predict_values(fit, expected_inputs))


def test_unedited_workbook_has_example_rows_coefficients_and_level_dropdown(
    table, fit, recalculate
):
    data = export_workbook(fit, table)
    (sheet,) = recalculate(data)
    predictions = read_numeric_column(sheet, PREDICTION_COLUMN)
    assert_allclose(predictions[:5], predict_values(fit, table.frame.query("age > 0")[:5]))
    assert np.isnan(predictions[5:]).all()

    book = parse_workbook(data)
    coefficient_rows = book["Coefficients"].iter_rows(min_row=2, max_col=2, values_only=True)
    estimate_by_term = dict(coefficient_rows)
    estimates = [estimate_by_term[term] for term in fit.coefficients.index]
    assert_allclose(estimates, fit.coefficients.estimate)

    dropdown = book["Predict"].data_validations.dataValidation[0]
    level_range = dropdown.formula1.partition("!")[2].replace("$", "")
    level_cells = [cell for (cell,) in book["Lists"][level_range]]
    assert [cell.value for cell in level_cells] == sorted(LEVELS)
    assert {cell.data_type for cell in level_cells} == {"s"}  # strings, not formulas


@pytest.mark.slow
def test_seasons_empty_interaction_cells_and_aliased_terms_match_predict(recalculate):
    co2 = samples.load("co2")
    hourly_co2 = co2[:90].assign(date=pd.date_range("2020-01-01", periods=90, freq="29h"))
    penguins = samples.load("penguins").dropna()[::4]
    aliased = penguins.assign(bill=penguins.bill_length_mm + penguins.bill_depth_mm)
    cases = [
        PredictionCase(
            training_frame=co2,
            target="co2",
            options={"seasons": {"date": ["month"]}, "degree": 2},
            new_rows=co2[::9],
            has_non_estimable_rows=False,
        ),
        PredictionCase(
            training_frame=hourly_co2,
            target="co2",
            options={"seasons": {"date": ["weekday", "hour", "quarter"]}},
            new_rows=hourly_co2,
            has_non_estimable_rows=False,
        ),
        # Half of the new rows lie beyond the splines' end knots.
        PredictionCase(
            training_frame=penguins,
            target="body_mass_g",
            options={
                "splines": {"bill_length_mm": 20, "bill_depth_mm": 3},
                "log1p": ["body_mass_g", "bill_depth_mm"],
            },
            new_rows=penguins.assign(
                bill_length_mm=penguins.bill_length_mm * np.resize([1, 0.5, 1, 1.5], len(penguins))
            ),
            has_non_estimable_rows=False,
        ),
        PredictionCase(
            training_frame=co2,
            target="co2",
            options={"splines": {"date": 5}},
            new_rows=co2[::9],
            has_non_estimable_rows=False,
        ),
        # The training data has no Gentoo penguin on Dream Island.
        PredictionCase(
            training_frame=penguins,
            target="body_mass_g",
            options={"pairs": [("species", "island")]},
            new_rows=penguins.assign(island="Dream"),
            has_non_estimable_rows=True,
        ),
        # Every second new row violates the linear dependency of "bill".
        PredictionCase(
            training_frame=aliased,
            target="body_mass_g",
            options={},
            new_rows=aliased.assign(bill=aliased.bill + np.arange(len(aliased)) % 2),
            has_non_estimable_rows=True,
        ),
    ]
    workbooks = []
    prediction_columns = []
    expected_predictions = []
    for case in cases:
        fit = lrdash.fit(case.training_frame, case.target, lrdash.OLS(), **case.options)
        expected = predict_values(fit, case.new_rows)
        assert np.isnan(expected).any() == case.has_non_estimable_rows
        assert not np.isnan(expected).all()
        expected_predictions.append(expected)

        exported = export_workbook(fit, Table(case.training_frame))
        data, prediction_column = fill_workbook(exported, case.new_rows)
        workbooks.append(data)
        prediction_columns.append(prediction_column)

    sheets = recalculate(*workbooks)  # in one call, since LibreOffice is slow to start
    for sheet, column, expected in zip(
        sheets, prediction_columns, expected_predictions, strict=True
    ):
        assert_allclose(read_numeric_column(sheet, column), expected, rtol=1e-9)


@pytest.mark.slow
def test_fixed_effects_scale_score_and_bands_match_predict(table, recalculate):
    derived = {
        "score": lrdash.RowMean(["age", "rate"], reverse=["rate"]),
        "band": lrdash.Bins("age", [30, 45]),
    }
    fit = lrdash.fit(
        table.frame,
        "y",
        lrdash.OLS(),
        predictors=list(derived),
        derived=derived,
        absorb=["assay", "smoker"],
        missing_codes={"age": [MISSING_AGE_CODE]},
    )
    rows = [
        (30, 5.0, "-ve", "Y"),
        (50, None, "=1+1", "N"),
        (None, 9.0, "1.5", "Y"),
        (20, 7.0, "new", "N"),
    ]
    new_rows = pd.DataFrame(rows, columns=["age", "rate", "assay", "smoker"])
    data, prediction_column = fill_workbook(export_workbook(fit, table), new_rows)
    (sheet,) = recalculate(data)
    expected = predict_values(fit, new_rows)
    assert list(np.isnan(expected)) == [False, False, True, True]
    assert_allclose(read_numeric_column(sheet, prediction_column)[:4], expected, rtol=1e-12)
