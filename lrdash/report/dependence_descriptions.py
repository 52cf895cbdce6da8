"""Text about the dependence between rows, and its effect on validation and standard errors."""

import re

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.inference.covariance_selection import VARIABLE_DF_TYPES
from lrdash.data.detection import candidates
from lrdash.data.seasons import DAYS_PER_UNIT
from lrdash.data.structure import INDEPENDENT, Groups, Structure, Time
from lrdash.utils.formatting import format_count, format_number

COVARIANCE_LABELS = {
    "classical": "classical",
    "hc1": "robust (HC1)",
    "hc3": "robust (HC3)",
    "cr1": "clustered (CR1)",
    "cr2": "clustered (CR2)",
    "cr3": "clustered (CR3)",
    "ar1": "autoregressive (AR(1))",
    "arma": "autoregressive (ARMA)",
    "hac": "Newey–West",
}
_INDEPENDENT_COVARIANCE_TYPES = ("classical", "hc1", "hc3")  # these assume independent rows


def describe_structure(structure: Structure) -> str:
    """Return a phrase that completes "the rows are", such as "grouped by subject"."""
    if isinstance(structure, Groups):
        return f"grouped by {structure.column}"
    if isinstance(structure, Time):
        return f"in time order by {structure.column}"
    return "independent"


def describe_folds(folds: Folds) -> str:
    """Return text such as "10 folds, grouped by subject"."""
    design = folds.design
    fold_count = len(folds.validation_folds)
    is_leave_one_out = fold_count == len(design.train_rows)
    text = "leave-one-out" if is_leave_one_out else format_count(fold_count, "fold")
    if design.structure == INDEPENDENT:
        return text
    return f"{text}, {describe_structure(design.structure)}"


def get_group_noun(column: str) -> str:
    """Return the noun for one group of `column`, such as "subject" for "subject_id"."""
    # The entity name drops punctuation, which would turn "firm's id" into "firm s".
    has_only_words = re.fullmatch(r"[\w\s.#()-]+", column)
    entity_name = candidates.extract_entity_name(column) if has_only_words else ""
    return entity_name or f"group ({column})"


def describe_validation_target(folds: Folds) -> str:
    """Return what cross-validation predicts, such as "a new subject" or "the next 7 months"."""
    design = folds.design
    structure = design.structure
    if isinstance(structure, Groups):
        noun = get_group_noun(structure.column)
        is_known = structure.column in design.absorbed
        return f"a new row of a known {noun}" if is_known else f"a new {noun}"
    if isinstance(structure, Time):
        unit_count, unit = _measure_horizon(folds, structure.column)
        duration = format_count(round(unit_count), unit) if unit_count >= 1.5 else unit
        return f"the next {duration}"
    return "a new row"


def _measure_horizon(folds: Folds, time_column: str) -> tuple[float, str]:
    """Return the length of a validation fold, as a count and a calendar unit or "period"."""
    column = folds.design.columns[time_column]
    if column.kind == "date":
        horizon_days = folds.horizon
    elif column.has_year_range:
        horizon_days = folds.horizon * DAYS_PER_UNIT["year"]
    else:
        return folds.periods_per_fold, "period"
    # Use the largest unit that fits 2.5 times in the horizon, or about once in a period.
    max_unit_days = max(horizon_days / 2.5, 1.1 * horizon_days / folds.periods_per_fold)
    unit = next((unit for unit, days in DAYS_PER_UNIT.items() if days <= max_unit_days), "minute")
    return horizon_days / DAYS_PER_UNIT[unit], unit


def describe_standard_errors(model: FittedModel) -> str:
    """Return which standard errors a least-squares `model` uses, and why."""
    inference = model.inference
    assert inference
    covariance_type = inference.covariance_type
    group_column = model.design.group_column
    structure_text = describe_structure(Groups(group_column) if group_column else model.structure)
    has_dependent_rows = isinstance(model.structure, Groups | Time)

    text = f"Standard errors are {COVARIANCE_LABELS[covariance_type]}"
    if covariance_type == "hac":
        text += f", over {format_count(inference.sandwich_input.lags, 'lag')}"
    if inference.method.errors == "auto" and covariance_type != "classical":
        if covariance_type == "hc3":
            reason = "the variance is clearly uneven (heteroskedasticity)"
        else:
            reason = f"the rows are {structure_text}, and correlated rows carry less information"
        text += f", because {reason}"
    elif has_dependent_rows and covariance_type in _INDEPENDENT_COVARIANCE_TYPES:
        text += f", which ignores that the rows are {structure_text}"
    text += "."
    if covariance_type != "classical":
        text += " The classical ones are beside them."
    test_df = inference.distribution.covariance.df
    if covariance_type in VARIABLE_DF_TYPES:
        text += " Each test has its own degrees of freedom (df)."
    elif test_df < inference.residual_df:
        text += f" Tests have {format_number(test_df, 3)} degrees of freedom."
    return text


def describe_interval_method(model: FittedModel) -> str:
    """Return a phrase that says whether the prediction intervals are exact or conformal."""
    if model.design.has_binary_target:
        return "for the probability"
    if model.noise_model is model.inference:
        return "exact for normal noise"
    text = f"from the cross-validated errors for {describe_validation_target(model.folds)}"
    if model.out_of_fold.scale_profiles:
        text += ", scaled to the uneven variance"
    return text


def describe_random_fold_leakage(model: FittedModel, independent_model: FittedModel) -> str:
    """Return why random folds understate the error, with the RMSE under each kind of fold.

    model: a model of grouped or time-ordered rows.
    independent_model: the same model with its rows treated as independent.
    """
    structure = model.structure
    assert isinstance(structure, Groups | Time)
    if isinstance(structure, Groups):
        leaked_rows = f"other rows of the same {get_group_noun(structure.column)}"
    else:
        leaked_rows = "the rows just before and after it"
    return (
        f"Random folds score each row with a model that has seen {leaked_rows}. That is an easier "
        "job than the real one, most of all for a flexible method. Here they put the RMSE "
        f"at {format_number(independent_model.cv_rmse, 3)}; for "
        f"{describe_validation_target(model.folds)} it is {format_number(model.cv_rmse, 3)}."
    )
