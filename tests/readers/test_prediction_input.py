"""Parsing of rows to predict in the training table's formats, and export of their predictions."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from numpy import nan

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.analysis.prediction import calibration
from lrdash.readers.prediction_input import ExpectedColumns, parse_typed_value, read_new_rows
from lrdash.report.exports import csv_export, predictions
from tests.readers.helpers import make_csv, read_content, serialize_frame, to_bytes


def make_xlsx(**columns):
    return serialize_frame(pd.DataFrame(columns), index=False)


# Training files, named for the format of the column x.
DECIMAL_POINT = "x,z\n1.5,1\n2.5,0\n4.5,7\n8.5,2\n9,3\n"
DECIMAL_COMMA = "x;z\n1,5;1\n2,25;0\n4,5;7\n8,5;2\n"
PERCENT = "x,z\n5%,1\n12.5%,0\n30%,7\n41%,2\n"
FRACTIONS = make_xlsx(x=[0.05, 0.125, 0.3, 0.41], z=[1, 0, 7, 2])
KILOGRAMS = "x,z\n5 kg,1\n12 kg,0\n30 kg,7\n41 kg,2\n"
HOURS_MINUTES_SECONDS = "x,z\n1:22:14,1\n1:40:00,0\n2:12:22,7\n1:50:30,2\n"
HOURS_MINUTES = "x,z\n1:30,1\n2:15,0\n3:45,7\n2:00,2\n"


def fit_doubling_model(table, **fit_options):
    """Return the `FittedModel` of y = 2x, whose predictions reveal how x was parsed."""
    frame = table.frame.assign(y=2 * table.frame["x"])
    fit_options.setdefault("predictors", ["x"])
    return get_fitted_model(lrdash.fit(frame, "y", lrdash.OLS(), **fit_options))


def predict_file(training_content, new_content, **fit_options):
    """Return the `PredictionTable` of `new_content`, and the frame of its predictions."""
    training_table = read_content(training_content)
    model = fit_doubling_model(training_table, **fit_options)
    kinds = {name: encoder.kind for name, encoder in model.design.input_encoders.items()}
    new_table = read_new_rows(to_bytes(new_content), ExpectedColumns(training_table, kinds))
    return new_table, predictions.predict_new_rows(model, new_table, level=0.95)


def format_test_id(value):
    """Return a short ID. A workbook's bytes contain a timestamp, so they would be unstable."""
    return "xlsx" if isinstance(value, bytes) else repr(value)[:30]


@pytest.mark.parametrize(
    ("training_content", "new_content", "expected_x"),
    [
        (DECIMAL_POINT, "id,x\na,1\n\nb\n,\nc,3\n", [1, nan, nan, nan, 3]),
        (DECIMAL_POINT, "x\n\n1\n\n2", [nan, 1, nan, 2]),
        (DECIMAL_POINT, "id,x\nsite\na,1\nb,2\nTotal,3\nSource: me\n", [nan, 1, 2, 3, nan]),
        (DECIMAL_POINT, "Next week\n\n X \tid\n1\ta\n", [1]),
        (DECIMAL_POINT, "id,x\na,\nb,\n", [nan, nan]),
        (DECIMAL_POINT, "x,id\n1,a\n2,5,7\n3,c\n4,d\n5,e\n6,f\n", [1, nan, 3, 4, 5, 6]),
        (DECIMAL_POINT, "x\n5 mg\n10 mg\n", [5, 10]),
        (DECIMAL_POINT, "x\n1,210\n", [1210]),
        (DECIMAL_COMMA, "x\n1,210\n", [1.21]),
        (DECIMAL_COMMA, "x\n1.210\n", [1210]),
        (DECIMAL_COMMA, "x\n1.210\n2.5\n", [1.21, 2.5]),
        ("x;z\n1;1,5\n2;0\n4;7\n8;2\n", "x\n1,210\n", [1.21]),
        (PERCENT, "x\n10%\n20\n", [10, 20]),
        (PERCENT, make_xlsx(x=[0.1, 0.25]), [10, 25]),
        (FRACTIONS, "x\n10%\n0.2\n", [0.1, 0.2]),
        (KILOGRAMS, "x\n10 kg\n20\n30 lb\n", [10, 20, nan]),
        (HOURS_MINUTES_SECONDS, "x\n1:45\n", [6300]),
        (HOURS_MINUTES_SECONDS, "x\n59:30\n1:45:00\n105\n", [3570, 6300, 105]),
        (HOURS_MINUTES_SECONDS, "x\n0:01:45\n", [105]),
        (HOURS_MINUTES, "x\n2:30\n", [2.5]),
        (HOURS_MINUTES, "x\n2:30:00\n", [2.5]),
    ],
    ids=format_test_id,
)
def test_every_new_row_is_parsed_in_training_format(training_content, new_content, expected_x):
    _, results = predict_file(training_content, new_content)
    np.testing.assert_allclose(results["prediction"] / 2, expected_x)
    for note in results["note"][results["prediction"].isna()]:
        assert isinstance(note, str)
        assert note != ""


def test_missing_cell_is_imputed_but_unparsable_cell_is_not():
    _, results = predict_file(DECIMAL_POINT, "x\n1\nheavy\nNA\n", missing="fill")
    assert results["note"].tolist()[1:] == ["x is not a number", "x was missing and is imputed"]
    assert results["prediction"].isna().tolist() == [False, True, False]


def test_ambiguous_date_uses_training_day_month_order():
    training_text = "x,day\n1,13/01/2024\n2,20/01/2024\n4,27/02/2024\n3,28/03/2024\n"
    new_table, _ = predict_file(training_text, "x,day\n1,02/03/2024\n", predictors=["x", "day"])
    assert new_table.frame["day"].iloc[0] == pd.Timestamp("2024-03-02")
    assert new_table.doubts == ()


def test_csv_export_preserves_input_cells():
    input_rows = [
        ["id", "ok", "x", "note", "prediction"],
        ["101", "Y", "5%", "NA", "-1.50"],
        ["102b", "n", "7.50%", "two\nlines", "007"],
        ["", "", "", "", ""],
        ["103", "N", "9%", "", "-"],
    ]
    new_table, results = predict_file(PERCENT, make_csv(input_rows))
    data = csv_export.to_csv(predictions.join_results(new_table.raw_cells, results), index=False)
    exported_rows = list(csv.reader(io.StringIO(data.decode("utf-8-sig"))))
    assert [row[:5] for row in exported_rows] == input_rows
    assert exported_rows[0][5:] == ["prediction (lrdash)", "lower", "upper", "note (lrdash)"]


def test_csv_export_uses_decimal_mark_of_input():
    new_table, results = predict_file(DECIMAL_COMMA, "x;note\n1,25;a\n")
    joined = predictions.join_results(new_table.raw_cells, results)
    data = csv_export.to_csv(joined, index=False, decimal=new_table.reading.decimal)
    exported = pd.read_csv(io.BytesIO(data), sep=";", decimal=",")
    np.testing.assert_allclose(exported[["x", "prediction"]], [[1.25, 2.5]])


def test_training_row_export_has_raw_cells_and_split_labels():
    rows = [[row_id, row_id % 7] for row_id in range(1, 61)]
    rows[3][0] = "4b"  # is missing in the parsed table, since the other IDs are numbers
    rows.append([61, ""])
    text = make_csv([["id", "x"], *rows])
    table = read_content(text)
    model = fit_doubling_model(table, holdout=0.25)
    raw_cells = read_new_rows(text.encode(), ExpectedColumns(table, {})).raw_cells

    results = predictions.TrainingRowPredictor(model).predict_batch(raw_cells, slice(None))
    assert results.loc[5, "id"] == "4b"
    expected_counts = {"training": 45, "held out": 15, "not used": 1}
    assert results["used for"].value_counts().to_dict() == expected_counts


@pytest.mark.parametrize(
    ("training_content", "text", "expected"),
    [
        (DECIMAL_COMMA, "1,210", 1.21),
        (DECIMAL_POINT, "1,210", 1210),
        (DECIMAL_POINT, "15,5", 15.5),
        (FRACTIONS, "10%", 0.1),
    ],
    ids=format_test_id,
)
def test_typed_value_is_parsed_in_training_format(training_content, text, expected):
    assert parse_typed_value(text, read_content(training_content), "x") == expected


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [("1,210", "could be 1210 or 1.21"), ("NA", "not a number"), ('"', "not a number")],
)
def test_ambiguous_or_non_numeric_typed_value_is_rejected(text, expected_message):
    training_table = read_content(FRACTIONS)
    with pytest.raises(lrdash.DataError, match=expected_message):
        parse_typed_value(text, training_table, "x")


def test_calibration_limits_recoveries_and_unknowns_match_reference(shared):
    """The expected recoveries and estimates invert the line that `np.polyfit` fits."""
    table = lrdash.read_table(shared / "reference" / "studies" / "calibration.csv")
    predictor, target = table.frame.columns[-2:]
    fit = lrdash.fit(table.frame, target, lrdash.OLS(), predictors=[predictor])
    model = get_fitted_model(fit)
    slope, intercept = np.polyfit(table.frame[predictor], table.frame[target], 1)

    detection_limits = calibration.compute_detection_limits(model.calibration_inference)
    np.testing.assert_allclose(detection_limits, [5.0208, 15.2145], atol=5e-5)

    standard_estimates = (table.frame.groupby(predictor)[target].mean() - intercept) / slope
    expected_recoveries = 100 * standard_estimates / standard_estimates.index
    expected_recoveries.iloc[0] = nan  # undefined for the blank, whose nominal value is 0
    recoveries = calibration.compute_recoveries(model.calibration_inference)["recovery"]
    np.testing.assert_allclose(recoveries, expected_recoveries)

    text = f"id,{target}\na,90\nb,\nc,8\nd,25\ne,500\nf,90\n"
    unknowns = read_new_rows(text.encode(), ExpectedColumns(table, {target: "number"}))
    results = predictions.calibrate_unknowns(model, unknowns, repeats=1, level=0.95)
    expected_estimates = (np.array([90, nan, 8, 25, 500, 90]) - intercept) / slope
    np.testing.assert_allclose(results.iloc[:, 0], expected_estimates)
    np.testing.assert_allclose(results.iloc[0, :3].astype(float), fit.calibrate(90))
    assert results["note"].tolist() == [
        "",
        f"no usable {target}",
        "below the limit of detection",
        "below the limit of quantitation",
        "extrapolation: outside the standards",
        "",
    ]
