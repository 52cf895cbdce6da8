"""Translation of a linear model into spreadsheet formulas. `workbook` writes them to a file.

A row of the prediction sheet has the inputs, the prediction, the confidence limits of a
probability, and then these hidden helper columns:

1. each derived column and its operands, with empty text for a missing value;
2. each predictor, as a number on the model's scale or as a level code;
3. the intercept and each term;
4. the validity checks that `FittedModel.predict` makes.

An invalid input makes a helper column, and therefore the prediction, an error value.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from xlsxwriter.utility import xl_col_to_name

from lrdash.analysis.fitted_model import LinearModel
from lrdash.analysis.inference.ols_inference import MAX_EXACT_DF_ROWS
from lrdash.analysis.inference.sampling_distribution import compute_critical_value
from lrdash.data.derivations import Bins
from lrdash.data.design.terms import INTERCEPT
from lrdash.data.expressions import resolve_dependencies
from lrdash.data.preprocessing.encoders import ColumnEncoder
from lrdash.data.seasons import SEASONS, SECONDS_PER_DAY
from lrdash.readers.booleans import FALSE_LABELS, TRUE_LABELS
from lrdash.readers.table import Table
from lrdash.report.exports.workbook_derivations import build_derivation, choose_level_code
from lrdash.utils.arrays import Array, subsample_rows
from lrdash.utils.formatting import normalize_name

COEFFICIENT_SHEET = "Coefficients"
LOOKUP_SHEET = "Lists"
UNIX_EPOCH_SERIAL = 25569  # Excel's serial number for 1970-01-01
EXAMPLE_ROW_COUNT = 5
MAX_INPUT_ROWS = 1000
PLAUSIBLE_RANGE_FACTOR = 3  # an input within this factor of the training range is plausible
CONFIDENCE_LEVEL = 0.95
MAX_INTERVAL_COEFFICIENTS = 200  # the covariance takes the square of this many cells
ROW_PLACEHOLDER = "\0"  # stands for the row number in a formula that is repeated on every row


class HelperColumn(NamedTuple):
    """A formula column of the prediction sheet."""

    heading: str
    formula: str


class LookupList(NamedTuple):
    """A column of constants on the lookup sheet."""

    heading: str
    values: Sequence[Any]


class Dropdown(NamedTuple):
    """The choices for an input column: a list of labels, or a formula for their range."""

    column_index: int
    source: list[str] | str


@dataclass(frozen=True)
class PredictionFormulas:
    """The formulas of one row of the prediction sheet, and the constants that they refer to.

    input_names: the columns that the user fills in, which start at column A.
    prediction: the formula of the next column. It expects the coefficients in column B of the
        coefficient sheet, from row 2, with the intercept first.
    limits: the columns after the prediction, which are visible.
    helper_columns: the columns after those.
    lookup_lists: the columns of the lookup sheet, each with its heading in row 1.
    """

    input_names: list[str]
    prediction: str
    limits: list[HelperColumn]
    helper_columns: list[HelperColumn]
    lookup_lists: list[LookupList]
    dropdowns: list[Dropdown]


def build_prediction_formulas(
    model: LinearModel, table: Table, predictor_names: Sequence[str], term_indices: list[int]
) -> PredictionFormulas:
    """Return the formulas that reproduce the predictions of `model`.

    table: the table that the model was fitted to, which records the units of its columns.
    predictor_names: the predictors to encode. They must include all that the terms use.
    term_indices: the terms to evaluate. All other terms must have zero coefficients.
    """
    return _FormulaBuilder(model, table, predictor_names, term_indices).build_formulas()


def _compute_interval_root(model: LinearModel, term_indices: list[int]) -> Array | None:
    """Return the matrix S for which ‖[1 x] S‖ is the half-width of a probability's interval.

    The result is None if the model has no such interval. Where the degrees of freedom depend on
    the row, they are the fewest among a sample of the training rows.
    """
    design = model.design
    inference = model.inference
    if not (design.has_binary_target and inference) or design.fixed_effects:
        return None
    if inference.coefficient_count > MAX_INTERVAL_COEFFICIENTS:
        return None
    rows = subsample_rows(design.train_rows, MAX_EXACT_DF_ROWS)
    df = np.fmin.reduce(inference.compute_mean_dfs(design.encode_rows(rows)))
    if np.isnan(df):
        return None
    root = pd.DataFrame(inference.distribution.covariance_root, inference.coefficient_names)
    names = [INTERCEPT, *(design.term_names[index] for index in term_indices)]
    critical_value = compute_critical_value(df, CONFIDENCE_LEVEL)
    return critical_value * root.reindex(names, fill_value=0).to_numpy()


def _format_cell(column_index: int) -> str:
    return f"{xl_col_to_name(column_index)}{ROW_PLACEHOLDER}"


def _format_dot_product(row_range: str, column_range: str) -> str:
    return f"SUMPRODUCT(MMULT({row_range},{column_range}))"


class _FormulaBuilder:
    """Accumulates helper columns from left to right, so that each can refer to earlier ones."""

    def __init__(
        self,
        model: LinearModel,
        table: Table,
        predictor_names: Sequence[str],
        term_indices: list[int],
    ) -> None:
        self._path = model.fitted_path
        self._model_index = model.index
        self._design = model.design
        self._table = table
        self._term_indices = term_indices
        self._interval_root = _compute_interval_root(model, term_indices)
        self._encoders = [model.design.encoders[name] for name in predictor_names]
        self._derivations = model.design.columns.row_formulas

        source_names = [encoder.source_column for encoder in self._encoders]
        required_names = resolve_dependencies(source_names, self._derivations)
        self._input_names = [name for name in required_names if name not in self._derivations]
        self._derived_names = [name for name in required_names if name in self._derivations]
        # The cell of each input and, once it has been added, of each derived column.
        self._source_cells = {
            name: _format_cell(index) for index, name in enumerate(self._input_names)
        }
        self._helper_columns: list[HelperColumn] = []
        self._lookup_lists: list[LookupList] = []
        self._dropdowns: list[Dropdown] = []

    def build_formulas(self) -> PredictionFormulas:
        self._add_derived_columns()
        # Derived columns may hold empty text, but all later helper columns must hold numbers.
        first_numeric_index = len(self._helper_columns)
        predictor_cells = self._add_predictor_columns()
        term_range = self._add_term_columns(predictor_cells)
        for condition in self._build_validity_conditions(predictor_cells, term_range):
            self._add_helper_column("check", f"IF({condition},1,NA())")
        last_coefficient_row = len(self._term_indices) + 2  # below the heading and the intercept
        coefficient_range = f"{COEFFICIENT_SHEET}!$B$2:$B${last_coefficient_row}"
        prediction = _format_dot_product(term_range, coefficient_range)
        if fixed_effects := self._design.fixed_effects:
            slopes = self._path.get_slopes(self._model_index)
            for name, values in fixed_effects.estimate_effects(slopes).items():
                effect_range = self._add_lookup_list(f"effect of {name}", values.tolist())
                prediction += f"+INDEX({effect_range},{predictor_cells[name]}+1)"
        limits = self._build_confidence_limits(prediction, term_range)
        return PredictionFormulas(
            self._input_names,
            self._build_result(prediction, first_numeric_index),
            [
                HelperColumn(heading, self._build_result(formula, first_numeric_index))
                for heading, formula in limits.items()
            ],
            self._helper_columns,
            self._lookup_lists,
            self._dropdowns,
        )

    def _add_helper_column(self, heading: str, formula: str) -> str:
        """Append a helper column, and return the reference to its cell."""
        self._helper_columns.append(HelperColumn(heading, formula))
        return self._format_helper_cell(len(self._helper_columns) - 1)

    def _format_helper_cell(self, helper_index: int) -> str:
        prediction_index = len(self._input_names)
        limit_count = 0 if self._interval_root is None else 2
        return _format_cell(prediction_index + 1 + limit_count + helper_index)

    def _add_lookup_list(self, heading: str, values: Sequence[Any]) -> str:
        """Append a column to the lookup sheet, and return the reference to its values."""
        letter = xl_col_to_name(len(self._lookup_lists))
        self._lookup_lists.append(LookupList(heading, values))
        return f"{LOOKUP_SHEET}!${letter}$2:${letter}${len(values) + 1}"

    def _add_derived_columns(self) -> None:
        """Add each derived column after its operands. A missing value is empty text."""
        operand_cells: dict[str, str] = {}
        for name in resolve_dependencies(self._derived_names, self._derivations):
            if name in self._derivations:
                formula = build_derivation(self._derivations[name], operand_cells)
                operand_cells[name] = self._add_helper_column(name, formula)
                self._source_cells[name] = operand_cells[name]
            else:
                unlogged_encoder = self._design.input_encoders[name]._replace(log=False)
                formula = self._build_encoding(unlogged_encoder, if_missing='""')
                operand_cells[name] = self._add_helper_column(name, formula)

    def _add_predictor_columns(self) -> dict[str, str]:
        """Add each encoded predictor, and return their cells by name."""
        cells = {}
        for encoder in self._encoders:
            if_missing = "NA()"
            if encoder.fill_value is not None:
                if_missing = repr(encoder.transform_scalar(encoder.fill_value))
            formula = self._build_encoding(encoder, if_missing)
            cells[encoder.name] = self._add_helper_column(encoder.name, formula)
        return cells

    def _add_term_columns(self, predictor_cells: dict[str, str]) -> str:
        """Add the intercept and each term, and return the reference to their range."""
        cells = [self._add_helper_column(INTERCEPT, "1")]
        for index in self._term_indices:
            formula = self._design.terms[index].to_spreadsheet_formula(predictor_cells)
            cells.append(self._add_helper_column(self._design.term_names[index], formula))
        return f"{cells[0]}:{cells[-1]}"

    def _build_validity_conditions(
        self, predictor_cells: Mapping[str, str], term_range: str
    ) -> list[str]:
        """Return the conditions under which a row's prediction is finite and estimable."""
        conditions = [f"SUMSQ({term_range})<1E+240"]  # no term is near overflow

        # The row must satisfy each linear dependency that all training rows satisfy.
        for dependency in self._path.dependencies:
            constant = -self._path.scaling.centre[:-1] @ dependency.weights
            weights = [constant, *dependency.weights[self._term_indices]]
            weight_range = self._add_lookup_list("linear dependency", weights)
            violation = _format_dot_product(term_range, weight_range)
            conditions.append(f"ABS({violation})<={float(dependency.tolerance)!r}")

        # Some training row must have this row's pair of levels in each interaction.
        for first, second, is_observed in self._design.incomplete_interactions:
            if first.name in predictor_cells and second.name in predictor_cells:
                heading = f"rows of {first.name} × {second.name}"
                flags = self._add_lookup_list(heading, is_observed.ravel().astype(int).tolist())
                row_offset = f"{predictor_cells[first.name]}*{is_observed.shape[1]}"
                position = f"{row_offset}+{predictor_cells[second.name]}+1"
                conditions.append(f"INDEX({flags},{position})=1")
        return conditions

    def _build_confidence_limits(self, prediction: str, term_range: str) -> dict[str, str]:
        """Return the formulas of a probability's lower and upper limits, by heading."""
        if self._interval_root is None:
            return {}
        first_letter = xl_col_to_name(len(self._lookup_lists))
        for column in self._interval_root.T:
            last_range = self._add_lookup_list("covariance root × t", column.tolist())
        matrix_range = f"{LOOKUP_SHEET}!${first_letter}$2:{last_range.partition(':')[2]}"
        half_width = self._add_helper_column(
            "half-width", f"SQRT(SUMPRODUCT(MMULT({term_range},{matrix_range})^2))"
        )
        return {
            f"lower {CONFIDENCE_LEVEL:.0%} limit": f"{prediction}-{half_width}",
            f"upper {CONFIDENCE_LEVEL:.0%} limit": f"{prediction}+{half_width}",
        }

    def _build_result(self, prediction: str, first_numeric_index: int) -> str:
        """Return `prediction` on the response scale, or a blank if all inputs are blank.

        first_numeric_index: the result is #N/A unless the helper columns from here on are numbers.
        """
        prediction = self._design.target.to_inverse_spreadsheet_formula(prediction)
        if self._design.has_binary_target:
            prediction = f"MAX(0,MIN(1,{prediction}))"

        first_cell = self._format_helper_cell(first_numeric_index)
        last_cell = self._format_helper_cell(len(self._helper_columns) - 1)
        numeric_count = len(self._helper_columns) - first_numeric_index
        prediction = f"IF(COUNT({first_cell}:{last_cell})<{numeric_count},NA(),{prediction})"

        input_range = f"{_format_cell(0)}:{_format_cell(len(self._input_names) - 1)}"
        return f'IF(COUNTA({input_range})=0,"",{prediction})'

    def _build_encoding(self, encoder: ColumnEncoder, if_missing: str) -> str:
        """Return the formula for a column's value on the model's scale, or for its level code.

        if_missing: the formula to use in place of a missing value.
        """
        cell = self._source_cells[encoder.source_column]
        if encoder.name in self._derivations:
            value = encoder.to_spreadsheet_formula(cell)
            derivation = self._derivations[encoder.name]
            if isinstance(derivation, Bins):
                value = choose_level_code(encoder, derivation.labels, cell)
            return f'IF({cell}="",{if_missing},{value})'
        source = self._design.input_encoders[encoder.source_column]
        if source.kind in ("category", "yes/no"):
            value = self._build_level_lookup(encoder, cell)
        else:
            value = self._build_numeric_encoding(encoder, source, cell, if_missing)
        return f'IF(TRIM({cell}&"")="",{if_missing},{value})'

    def _build_numeric_encoding(
        self, encoder: ColumnEncoder, source: ColumnEncoder, cell: str, if_missing: str
    ) -> str:
        """Return the formula that encodes a number or a date.

        source: the encoder of the input column. It differs from `encoder` for a date's season.
        """
        number = self._build_unit_conversion(source, cell)
        if encoder.season:
            season = SEASONS[encoder.season[1]]
            level_index = season.spreadsheet_formula.format(f"({number})")
            value = choose_level_code(encoder, season.levels, level_index)
        else:
            value = encoder.to_spreadsheet_formula(number)
        for missing_code in self._design.spec.missing_codes.get(source.name, ()):
            value = f"IF({number}={missing_code!r},{if_missing},{value})"
        return f"IF(ISNUMBER({self._read_number(source, cell)}),{value},NA())"

    def _read_number(self, source: ColumnEncoder, cell: str) -> str:
        """Return the formula for a cell's number. A percentage is typed as text: "20" or "20%"."""
        if source.kind == "number" and self._table.is_percentage(source.name):
            return f'IF(ISTEXT({cell}),VALUE(SUBSTITUTE({cell},"%","")),{cell})'
        return cell

    def _build_unit_conversion(self, source: ColumnEncoder, cell: str) -> str:
        """Return the formula that converts a cell's stored number to the table's units.

        A spreadsheet stores a date as a serial number, 1:45 as a fraction of a day, and 5% as 0.05.
        """
        if source.kind == "date":
            # Excel and LibreOffice disagree about dates before 1900-03-01, serial number 61.
            return f"IF(AND({cell}>=0,{cell}<61),NA(),{cell}-{UNIX_EPOCH_SERIAL})"
        if self._table.is_duration(source.name):
            # As in `predict`, a value far too large to be in days is taken to be in seconds.
            max_days = float(100 * max(abs(source.low), abs(source.high)) / SECONDS_PER_DAY)
            return f"IF(ABS({cell})>{max_days!r},{cell},ROUND({cell}*{SECONDS_PER_DAY},6))"
        if not self._table.is_percent_scale(source.name):
            return cell
        # The CELL function, which could read the format, is missing from Excel for the web.
        max_fraction = min(PLAUSIBLE_RANGE_FACTOR * max(-source.low, source.high) / 100, 1)
        could_be_fraction = f"AND({cell}<>0,ABS({cell})<={max_fraction!r})"
        could_be_plain = f"ABS({cell})>={source.low / PLAUSIBLE_RANGE_FACTOR!r}"
        if self._table.is_percentage(source.name):
            # Larger numbers below the example rows show that a pasted column is not of fractions.
            letter = cell.removesuffix(ROW_PLACEHOLDER)
            pasted_range = f"{letter}${EXAMPLE_ROW_COUNT + 2}:{letter}${MAX_INPUT_ROWS + 1}"
            ambiguous = f"IF(MAX({pasted_range})>{max_fraction!r},{cell},NA())"
            pasted = f"IF({could_be_fraction},IF({could_be_plain},{ambiguous},{cell}*100),{cell})"
            return f"IF(ISTEXT({cell}),{self._read_number(source, cell)},{pasted})"
        return f"IF(AND({could_be_fraction},NOT({could_be_plain})),NA(),{cell})"

    def _build_level_lookup(self, encoder: ColumnEncoder, cell: str) -> str:
        """Return the formula for the code of the label in `cell`, and add the cell's dropdown."""
        codes = self._get_label_codes(encoder)
        label_range = self._add_lookup_list(encoder.name, list(codes))
        code_range = self._add_lookup_list("level code", list(codes.values()))
        choices = ["yes", "no"] if encoder.kind == "yes/no" else f"={label_range}"
        self._dropdowns.append(Dropdown(self._input_names.index(encoder.name), choices))

        # As in `predict`, case and padding are ignored unless two labels differ only in those.
        normalised_labels = {normalize_name(label).rstrip(".") for label in codes}
        text = f'{cell}&""'
        if len(normalised_labels) < len(codes):
            matches = f"EXACT({label_range},{text})"
        else:
            matches = f"EXACT(LOWER(TRIM({label_range})),LOWER(TRIM({text})))"
        return f"IF(SUMPRODUCT({matches}*1)=1,SUMPRODUCT({matches}*{code_range}),NA())"

    def _get_label_codes(self, encoder: ColumnEncoder) -> Mapping[str, int]:
        """Return the level code of each label that the input column accepts."""
        if encoder.kind != "yes/no":
            return encoder.codes
        codes = {"yes": 1, "no": 0, "1": 1, "0": 0}
        codes |= dict.fromkeys(sorted(TRUE_LABELS), 1)
        codes |= dict.fromkeys(sorted(FALSE_LABELS), 0)
        missing_codes = self._design.spec.missing_codes.get(encoder.name, ())
        return {label: code for label, code in codes.items() if code not in missing_codes}
