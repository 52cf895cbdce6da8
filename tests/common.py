"""Data generators and helper functions that are shared by many test modules."""

import io
import json

import numpy as np
import openpyxl
import pandas as pd

import lrdash
from lrdash.analysis.spec import ModelSpec
from lrdash.methods import registry

# One instance of each registered method, with its default settings.
METHODS = [method_class() for method_class in registry.METHODS.values()]


def serialize_and_parse(spec):
    """Return `spec` after a round trip through strict JSON."""
    text = json.dumps(spec.to_dict(), allow_nan=False)
    return ModelSpec.from_dict(json.loads(text))


def make_frame(x, y):
    """Return a frame with the columns of `x`, named "x1", "x2" and so on, and the target "y"."""
    x = np.reshape(x, (len(y), -1))
    predictor_names = [f"x{index + 1}" for index in range(x.shape[1])]
    return pd.DataFrame(x, columns=predictor_names).assign(y=y)


def make_regression_frame(seed=0, row_count=60, term_count=4, correlation=0.5, noise=1.0):
    """Return predictors with different scales, and a target that is linear in the first five.

    correlation: the correlation between any two predictors.
    noise: the standard deviation of the Gaussian noise in the target.
    """
    rng = np.random.default_rng(seed)
    z = np.sqrt(1 - correlation) * rng.normal(size=(row_count, term_count))
    z += np.sqrt(correlation) * rng.normal(size=(row_count, 1))
    coefficients = 2 * rng.normal(size=min(term_count, 5))
    y = 5 + z[:, :5] @ coefficients + noise * rng.normal(size=row_count)
    scales = rng.uniform(0.1, 10, term_count)
    offsets = rng.normal(size=term_count)
    return make_frame(z * scales + offsets, y)


def standardize_frame(frame):
    """Return the predictors with mean 0 and population SD 1, and the centred target, as arrays."""
    x = frame.drop(columns="y").to_numpy()
    y = frame["y"].to_numpy()
    return (x - x.mean(axis=0)) / x.std(axis=0), y - y.mean()


def get_scaled_coefficients(fit):
    """Return the coefficients of the scaled terms as an array, without the intercept."""
    return fit.coefficients["scaled"].drop("(intercept)", errors="ignore").to_numpy()


def predict_values(fit, frame):
    """Return the point predictions for the rows of `frame` as an array."""
    return fit.predict(frame, level=None)["prediction"].to_numpy()


def fill_workbook(workbook, frame):
    """Replace the input rows of an exported prediction workbook by those of `frame`.

    workbook: the bytes of the .xlsx file.

    Returns the new bytes, and the zero-based index of the prediction column.
    """
    book = openpyxl.load_workbook(io.BytesIO(workbook))
    sheet = book.worksheets[0]
    headings = [cell.value for cell in sheet[1]]
    prediction_column = next(
        index for index, heading in enumerate(headings) if heading.startswith("predicted ")
    )
    for column_number, name in enumerate(headings[:prediction_column], start=1):
        for row_number, value in enumerate(frame[name].tolist(), start=2):
            cell = sheet.cell(row_number, column_number)
            cell.value = None if pd.isna(value) else value
            if isinstance(value, str):
                cell.data_type = "s"  # otherwise openpyxl writes "=1+1" as a formula
    sheet.delete_rows(len(frame) + 2, sheet.max_row)
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue(), prediction_column


def read_numeric_column(sheet, column):
    """Return the values below the heading of a column, with NaN for an error or a blank.

    sheet: a list of rows, as the `recalculate` fixture returns.
    column: the zero-based column index.
    """
    values = [row[column] for row in sheet[1:]]
    return np.array([value if type(value) is float else np.nan for value in values])


def save_to_bytes(table, fits=None):
    buffer = io.BytesIO()
    lrdash.save(buffer, table, fits)
    return buffer.getvalue()
