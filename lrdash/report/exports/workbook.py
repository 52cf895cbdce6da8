"""An xlsx workbook whose formulas reproduce a linear model's predictions.

Its three sheets hold the user's inputs with their predictions, the coefficients, and lookup lists.
`workbook_formulas` builds the formulas, and this module lays out the sheets.
"""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import xlsxwriter

from lrdash.analysis.fitted_model import LinearModel
from lrdash.analysis.prediction.predictor import decode_predictions
from lrdash.data.design.terms import INTERCEPT
from lrdash.data.seasons import SECONDS_PER_DAY
from lrdash.readers.table import Table
from lrdash.report import summaries
from lrdash.report.exports.workbook_formulas import (
    COEFFICIENT_SHEET,
    EXAMPLE_ROW_COUNT,
    LOOKUP_SHEET,
    MAX_INPUT_ROWS,
    ROW_PLACEHOLDER,
    UNIX_EPOCH_SERIAL,
    build_prediction_formulas,
)
from lrdash.utils.errors import DataError

MAX_EXCEL_COLUMNS = 16_384
MAX_UNPRUNED_TERMS = 200  # a model with more terms is exported without its zero coefficients
MAX_HELPER_CELLS = 20_000  # a model with many helper columns gets fewer input rows

INPUT_CELL_STYLE = {"bg_color": "#FFF8E1", "border": 1, "border_color": "#DDDDDD"}
NUMBER_FORMATS = {"category": "@", "date": "yyyy-mm-dd", "number": "General", "yes/no": "General"}
DURATION_FORMAT = "[h]:mm:ss.00"


def select_workbook_terms(model: LinearModel) -> list[int]:
    """Return the indices of the terms to export, of which there is at least one.

    Raise `DataError` if they may need more columns than a worksheet has.
    """
    path = model.fitted_path
    term_indices = np.arange(len(model.design.terms))
    # Checking a linear dependency needs every term, including those with zero coefficients.
    if len(term_indices) > MAX_UNPRUNED_TERMS and not path.dependencies:
        term_indices = term_indices[path.coefficients[model.index] != 0]
    # Allow each term an input, an encoded predictor and its value, and each dependency a check.
    # The 5 covers the columns that every workbook has.
    column_count = 3 * len(term_indices) + len(path.dependencies) + 5
    if column_count > MAX_EXCEL_COLUMNS:
        raise DataError(
            f"This model has too many terms for a workbook: {len(term_indices):,} terms need up to "
            f"{column_count:,} columns, and Excel's limit is {MAX_EXCEL_COLUMNS:,}. "
            "Download its coefficients instead."
        )
    return term_indices.tolist() or [0]


def build_workbook(model: LinearModel, table: Table) -> bytes:
    """Return the xlsx file for `model`.

    table: the table that the model was fitted to, which records the units of its columns.
    """
    buffer = io.BytesIO()
    options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(buffer, options) as workbook:
        _WorkbookWriter(workbook, model, table).write_sheets()
    return buffer.getvalue()


def _select_predictors(model: LinearModel, term_indices: list[int]) -> list[str]:
    """Return all predictors of a small model, and otherwise those that the exported terms use."""
    design = model.design
    if len(design.terms) <= MAX_UNPRUNED_TERMS:
        return list(design.encoders)
    used_names = {name for index in term_indices for name in design.terms[index].columns}
    return [name for name in design.encoders if name in used_names or name in design.absorbed]


class _WorkbookWriter:
    """Writes the three sheets. Row and column indices start at 0, and row 0 holds headings."""

    def __init__(self, workbook: xlsxwriter.Workbook, model: LinearModel, table: Table) -> None:
        self._workbook = workbook
        self._model = model
        self._design = model.design
        self._table = table
        self._prediction_sheet = workbook.add_worksheet("Predict")
        self._coefficient_sheet = workbook.add_worksheet(COEFFICIENT_SHEET)
        self._lookup_sheet = workbook.add_worksheet(LOOKUP_SHEET)
        self._heading_format = workbook.add_format({"bold": True, "bottom": 1})

        self._term_indices = select_workbook_terms(model)
        predictor_names = _select_predictors(model, self._term_indices)
        self._formulas = build_prediction_formulas(
            model, table, predictor_names, self._term_indices
        )
        self._example_rows = model.design.train_rows[:EXAMPLE_ROW_COUNT]
        row_limit = MAX_HELPER_CELLS // len(self._formulas.helper_columns)
        self._row_count = int(np.clip(row_limit, EXAMPLE_ROW_COUNT, MAX_INPUT_ROWS))

    def write_sheets(self) -> None:
        self._write_lookup_lists()
        self._write_coefficients()
        self._write_model_description()
        self._write_prediction_headings()
        self._write_input_cells()
        self._write_formula_cells()
        self._add_dropdowns()

    def _write_lookup_lists(self) -> None:
        sheet = self._lookup_sheet
        for column_index, (heading, values) in enumerate(self._formulas.lookup_lists):
            sheet.write_string(0, column_index, heading, self._heading_format)
            sheet.set_column(column_index, column_index, width=18)
            for row_index, value in enumerate(values, start=1):
                _write_value(sheet, row_index, column_index, value)

    def _write_coefficients(self) -> None:
        sheet = self._coefficient_sheet
        estimates = self._model.coefficients["estimate"].to_dict()
        names = [INTERCEPT, *(self._design.term_names[index] for index in self._term_indices)]
        sheet.write_row(0, 0, ["term", "coefficient"], self._heading_format)
        for row_index, name in enumerate(names, start=1):
            sheet.write_string(row_index, 0, name)
            sheet.write_number(row_index, 1, estimates.get(name, 0))
        max_name_length = max(map(len, names))
        sheet.set_column(0, 0, width=min(max_name_length + 3, 60))
        sheet.set_column(1, 1, width=18)

    def _write_model_description(self) -> None:
        """Write notes and instructions in column D, beside the coefficients."""
        lines = [
            f"{self._model.method.title}. {summaries.describe_result(self._model)}",
            f"{self._design.target.label} is the sum of each term times its coefficient.",
            *(
                f"The effect of each {name}, on the {LOOKUP_SHEET} sheet, is added."
                for name in self._design.absorbed
            ),
            *summaries.describe_encoding(self._design),
            *self._design.notes,
            "On the Predict sheet, fill in the shaded cells. For more rows, copy a whole row.",
            "#N/A means a missing value, a value of the wrong type, or a new level or combination.",
        ]
        for row_index, line in enumerate(lines, start=1):
            self._coefficient_sheet.write_string(row_index, 3, line)

    def _write_prediction_headings(self) -> None:
        """Write and freeze the headings, set the column widths, and hide the helper columns."""
        sheet = self._prediction_sheet
        target_name = self._design.target.name
        prefix = "probability of " if self._design.has_binary_target else ""
        prediction_heading = f"predicted {prefix}{target_name}"
        if self._table.is_duration(target_name):
            prediction_heading += " (seconds)"
        limit_headings = [column.heading for column in self._formulas.limits]
        visible_headings = [*self._formulas.input_names, prediction_heading, *limit_headings]
        helper_headings = [f"working: {column.heading}" for column in self._formulas.helper_columns]
        headings = visible_headings + helper_headings
        for column_index, heading in enumerate(headings):
            sheet.write_string(0, column_index, heading, self._heading_format)
        for column_index, heading in enumerate(visible_headings):
            sheet.set_column(column_index, column_index, width=min(max(len(heading) + 3, 12), 40))
        hidden_group = {"hidden": True, "level": 1}
        sheet.set_column(len(visible_headings), len(headings) - 1, width=14, options=hidden_group)
        sheet.freeze_panes(1, 0)

    def _write_input_cells(self) -> None:
        """Write the shaded input cells: the example rows, and then blank rows."""
        formats_by_kind = {
            kind: self._add_input_format(number_format)
            for kind, number_format in NUMBER_FORMATS.items()
        }
        duration_format = self._add_input_format(DURATION_FORMAT)
        for column_index, name in enumerate(self._formulas.input_names):
            kind = self._design.input_encoders[name].kind
            is_duration = kind == "number" and self._table.is_duration(name)
            cell_format = duration_format if is_duration else formats_by_kind[kind]
            if kind == "number" and self._table.is_percentage(name):
                cell_format = formats_by_kind["category"]  # as text, 20% is not converted to 0.2
            values = list(self._iter_example_values(name))
            values += [None] * (self._row_count - len(values))
            for row_index, value in enumerate(values, start=1):
                _write_value(self._prediction_sheet, row_index, column_index, value, cell_format)

    def _add_input_format(self, number_format: str) -> Any:
        return self._workbook.add_format(INPUT_CELL_STYLE | {"num_format": number_format})

    def _iter_example_values(self, name: str) -> Iterator[str | float | None]:
        """Yield column `name` of the example rows, as a spreadsheet stores its values."""
        column = self._design.columns[name]
        labels = ("no", "yes") if column.kind == "yes/no" else column.levels
        for value in column.values[self._example_rows].tolist():
            if np.isnan(value):
                yield None
            elif labels:
                yield labels[int(value)]
            elif column.kind == "date":
                yield value + UNIX_EPOCH_SERIAL
            elif self._table.is_duration(name):
                yield value / SECONDS_PER_DAY
            elif abs(value) <= 1 and self._table.is_percentage(name):
                yield f"{value:.15g}%"  # as a number, it could be read as a fraction
            else:
                yield value

    def _write_formula_cells(self) -> None:
        """Write the prediction and the helper columns on every input row."""
        # A viewer that does not recalculate shows the cached results, which would default to 0.
        predicted = self._model.fitted_path.predict_rows(self._example_rows, self._model.index)
        cached_results = decode_predictions(self._design, predicted).tolist()
        cached_results += [""] * (self._row_count - len(cached_results))

        sheet = self._prediction_sheet
        prediction_index = len(self._formulas.input_names)
        later_columns = self._formulas.limits + self._formulas.helper_columns
        bold_format = self._workbook.add_format({"bold": True})
        for row_index, cached_result in enumerate(cached_results, start=1):
            row_number = str(row_index + 1)
            formula = self._formulas.prediction.replace(ROW_PLACEHOLDER, row_number)
            sheet.write_formula(row_index, prediction_index, formula, bold_format, cached_result)
            for offset, column in enumerate(later_columns, start=1):
                formula = column.formula.replace(ROW_PLACEHOLDER, row_number)
                sheet.write_formula(row_index, prediction_index + offset, formula, value="")

    def _add_dropdowns(self) -> None:
        for column_index, source in self._formulas.dropdowns:
            validation = {"validate": "list", "source": source}
            self._prediction_sheet.data_validation(
                1, column_index, MAX_INPUT_ROWS, column_index, validation
            )


def _write_value(
    sheet: Any, row_index: int, column_index: int, value: Any, cell_format: Any = None
) -> None:
    """Write a blank, a string or a number. `sheet.write` would treat some strings as formulas."""
    if value is None:
        sheet.write_blank(row_index, column_index, None, cell_format)
    elif isinstance(value, str):
        sheet.write_string(row_index, column_index, value, cell_format)
    else:
        sheet.write_number(row_index, column_index, float(value), cell_format)
