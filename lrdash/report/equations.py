"""A linear model's equation as text, with as many digits as its predictions need."""

from typing import NamedTuple

import numpy as np

from lrdash.analysis.fitted_model import LinearModel
from lrdash.data.design.notes import describe_centring
from lrdash.utils.formatting import (
    choose_digit_count,
    format_count,
    format_list,
    format_number,
)


class _EquationTerm(NamedTuple):
    """One summand of an equation. `name` is None for the intercept."""

    name: str | None
    coefficient: float
    digit_count: int


def format_equation(model: LinearModel, max_terms: int = 14) -> str:
    """Return the model's equation, such as "y = 1.5 + 2 · x − 3 · [site = B]".

    max_terms: the number of nonzero coefficients to show, after which the rest are only counted.
    """
    design = model.design
    terms = _list_equation_terms(model)
    if len(terms) == max_terms + 1:
        max_terms += 1  # the last term is no longer than "+ 1 more term"
    summands = [
        _format_equation_term(term, is_first=index == 0)
        for index, term in enumerate(terms[:max_terms])
    ]
    if len(terms) > max_terms:
        summands.append(f"+ {format_count(len(terms) - max_terms, 'more term')}")
    if design.absorbed:
        operator = "+ " if summands else ""
        summands.append(f"{operator}an effect for each {format_list(design.absorbed)}")
    text = f"{design.target.label} = {' '.join(summands) or '0'}"

    date_names = [name for name, encoder in design.encoders.items() if encoder.kind == "date"]
    if date_names:
        text += f", with {format_list(date_names)} in days since 1970"
    if design.spec.centre:
        text += f", after taking {describe_centring(design.encoders)}"
    return text


def _list_equation_terms(model: LinearModel) -> list[_EquationTerm]:
    """Return the nonzero coefficients.

    Each has four significant digits, or as many as it needs for the effect of rounding on a
    prediction to be small compared with the training RMSE.
    """
    design = model.design
    path = model.fitted_path
    training_rmse = np.sqrt(model.validated_path.training_mse[model.index])
    # Predictions keep two digits of this precision. Its floor limits the digits of an exact fit.
    precision = max(training_rmse, 1e-6 * path.problem.y_sd) / 2
    term_magnitudes = np.abs(path.scaling.centre[:-1]) + 2 * path.scaling.sd
    slopes = path.get_slopes(model.index)

    # These two lists have an element for each row of the coefficient table.
    names: list[str | None] = []
    digit_counts = []
    if design.spec.intercept:
        names.append(None)
        digit_counts.append(choose_digit_count(path.get_intercept(model.index), precision))
    for index in path.retained_terms:
        names.append(design.term_names[index])
        digit_counts.append(choose_digit_count(slopes[index], precision / term_magnitudes[index]))

    estimates = model.coefficients["estimate"].to_numpy()
    return [
        _EquationTerm(names[row], float(estimates[row]), digit_counts[row])
        for row in np.flatnonzero(estimates)
    ]


def _format_equation_term(term: _EquationTerm, is_first: bool) -> str:
    """Return a term with its operator or, if it is the first, with only a minus sign."""
    text = format_number(abs(term.coefficient), term.digit_count)
    if term.name is not None:
        # This tests the name, not whether the term is an indicator: any " = " would read as a
        # second equals sign, including one in the name of a numeric column.
        text += f" · [{term.name}]" if " = " in term.name else f" · {term.name}"
    is_negative = term.coefficient < 0
    if is_first:
        return f"−{text}" if is_negative else text
    return f"− {text}" if is_negative else f"+ {text}"
