"""The label of the control for each API keyword, so that an error on a page names the control."""

from lrdash.methods.registry import METHODS
from lrdash.utils.errors import ParameterError, UserFacingError

CONTROL_LABELS = {
    # Keywords of `lrdash.fit`
    "target": "Target: what to predict",
    "predictors": "Predictors",
    "degree": "Polynomial degree",
    "scaling": "Scale predictors by",
    "log": "Take the log of",
    "log1p": "Take log(1 + x) of",
    "powers": "Add powers of",
    "splines": "Fit a spline to",
    "interactions": "Interactions: every pair among",
    "pairs": "Interactions",
    "centre": "Centre",
    "keep": "Always keep, with no penalty",
    "references": "Reference level",
    "pool_below": "Pool levels with fewer rows than",
    "absorb": "Fixed effects of",
    "seasons": "Seasons",
    "weights": "Weight rows by",
    "derived": "Derive a column",
    "where": "Filter",
    "missing": "Where a predictor is missing",
    "leave_out": "Rows left out",
    "structure": "How are the rows related?",
    "holdout": "Hold out",
    "holdout_where": "Hold out",
    "folds": "Cross-validation folds",
    "errors": "Standard errors",
    # Keywords of `Fit.predict` and `Fit.calibrate`
    "level": "Interval",
    "y": "Measured",
    "repeats": "Readings averaged",
    # Keywords of `lrdash.read_table`
    "sheet": "Sheet",
    "table": "Table",
    "encoding": "Encoding",
    "separator": "Separator",
    "decimal": "Decimal mark",
    "types": "Read it as",
    "header_row": "Header row",
    "header_rows": "Rows in the header",
    "first_row": "First row of data",
    "last_row": "Last row of data",
    "first_column": "First column",
    "last_column": "Last column",
    "long_form": "One row per year",
    "combine_date": "Combine into a date",
}


def describe_error(error: UserFacingError) -> str:
    """Return the plain-text message for a page, with a control's label in place of a keyword."""
    if not isinstance(error, ParameterError):
        return str(error)
    method_labels = {
        parameter.name: parameter.label
        for method_class in METHODS.values()
        for parameter in method_class().parameters
    }
    label = (method_labels | CONTROL_LABELS).get(error.parameter)
    return f'In "{label}", {error.value_text} {error.problem}' if label else str(error)
