"""Text summaries of a design, a model or a comparison.

The results are plain text, which the caller must escape for Markdown or HTML.
"""

from lrdash.analysis.fitted_model import FittedModel, LinearModel
from lrdash.analysis.model_selection.comparison import SELECTED_NAME, Comparison
from lrdash.data.clusters import count_distinct
from lrdash.data.design.matrix import Design
from lrdash.data.design.notes import describe_centring
from lrdash.data.expressions import format_conditions, format_definitions
from lrdash.data.spec import CONDITION_FIELDS, DesignSpec
from lrdash.report import tables
from lrdash.report.dependence_descriptions import (
    COVARIANCE_LABELS,
    describe_structure,
    describe_validation_target,
)
from lrdash.utils.formatting import (
    format_count,
    format_list,
    format_number,
    format_rows,
)
from lrdash.utils.records import get_field_values

MAX_SETTING_ITEMS = 50

_SCALING_LABELS = {"sd": "standard deviation", "variance": "variance", "none": "nothing"}
_RULE_LABELS = {"min": "minimum error", "1se": "within 1 standard error"}
_FIELD_LABELS = {
    "errors": "standard errors",
    "also": "other curves",
    "structure": "how the rows are related",
    "l1_ratio": "L1 share",
    "log": "logs",
    "selected": "terms chosen by a search",
    "log1p": "logs of 1 + x",
    "leave_out": "rows left out",
    "missing": "rows with missing values",
    "holdout": "share held out",
    "pairs": "interacting pairs",
    "derived": "derived columns",
    "centre": "centring",
    "keep": "predictors always kept",
    "where": "filter",
    "absorb": "fixed effects",
    "holdout_where": "rows held out",
}
# Labels that apply only in the table of `describe_settings`.
_SETTINGS_TABLE_LABELS = {"tuning_value": "model", "scaling": "predictors scaled by"}


def _format_tuning_value(model: FittedModel) -> str:
    """Return text such as "λ = 1.2", or "" for a method with no tuning parameter."""
    parameter = model.method.tuning_parameter
    return parameter.describe_value(model.tuning_value) if parameter else ""


def describe_result(model: FittedModel) -> str:
    """Return the headline for `model`: its tuning value, term count and cross-validated RMSE."""
    if model.has_diverged:
        return "The descent diverged, so this model is of no use."
    design = model.design
    tuning_text = _format_tuning_value(model)
    text = f"At {tuning_text} the model" if tuning_text else "The model"
    if term_text := _describe_term_count(model):
        text += f" {term_text} and"
    text += (
        f" predicts {design.target.name} for {describe_validation_target(model.folds)} with an "
        f"RMSE of {format_number(model.cv_rmse, 3)}"
    )
    validated_path = model.validated_path
    if validated_path.curve.mse[model.index] >= validated_path.baseline.mean_predictor_mse:
        text += ", no better than predicting the mean"
    text += "."
    if design.periods is not None:
        naive_rmse = format_number(model.folds.naive_forecast_rmse, 3)
        text += f" Repeating the last value (a naive forecast) gives {naive_rmse}."
    if model.has_unpenalised_terms:
        text += f" Always kept, with no penalty: {format_list(design.spec.keep)}."
    return text


def _describe_term_count(model: FittedModel) -> str:
    """Return text such as "keeps 6 of 10 terms", or "" if the count would not be informative."""
    nonzero_count = model.nonzero_term_count
    term_count = len(model.design.terms)
    if nonzero_count is None:
        return ""
    if nonzero_count < term_count:
        return f"keeps {nonzero_count:,} of {format_count(term_count, 'term')}"
    if term_count == 1:
        return ""
    return "uses both terms" if term_count == 2 else f"uses all {term_count:,} terms"


def describe_lars_exits(model: LinearModel) -> str:
    """Return the terms that leave the active set along a LARS path, with their steps."""
    events = tables.list_lars_events(model).itertuples(index=False)
    exits = [f"{term} at step {step}" for step, event, term in events if event == "leaves"]
    if not exits:
        return "No term leaves."
    return f"{format_count(len(exits), 'exit')}: {format_list(exits, 10)}."


def format_rows_used(design: Design) -> str:
    """Return text such as "80 of 100 rows" or "all 6 rows, which stand for 90 observations"."""
    row_count = len(design.raw_columns.row_labels)
    train_count = count_distinct(design.train_rows)
    share = "all" if train_count == row_count else f"{train_count:,} of"
    text = f"{share} {row_count:,} rows"
    if design.spec.has_counts:
        text += f", which stand for {len(design.train_rows):,} observations"
    return text


def describe_rows_used(design: Design) -> str:
    """Return text such as "Uses 80 of 100 rows, with 20 held out"."""
    text = f"Uses {format_rows_used(design)}"
    if len(design.test_rows):
        text += f", with {len(design.test_rows):,} held out"
    return text


def format_weights(spec: DesignSpec) -> str:
    """Return the formula of the row weights, such as "1/conc^2", or "" if there are none."""
    if spec.has_counts:
        return f"{spec.weights} (counts)"
    return spec.weighting.replace("x", spec.weights) if spec.weights else ""


def describe_design_status(design: Design) -> str:
    """Return the status line of every page: the rows in use, and any transforms of the terms."""
    spec = design.spec
    sentences = [f"{describe_rows_used(design)}."]
    if spec.where:
        sentences.append(f"Filter: {format_conditions(spec.where)}.")
    largest_drop = max(design.dropped, key=lambda dropped: len(dropped.rows), default=None)
    if largest_drop and len(largest_drop.rows) > len(design.train_rows) / 10:
        row_count_text = format_count(len(largest_drop.rows), "row")
        sentences.append(f"{largest_drop.column} {largest_drop.reason} in {row_count_text}.")
    if spec.leave_out:
        sentences.append(f"You left out {format_rows(spec.leave_out)}.")
    if transforms := _list_transforms(spec):
        sentences.append(f"With {format_list(transforms)} from the Data page.")
    if design.absorbed:
        sentences.append(describe_fixed_effects(design))
    if spec.weights in design.encoders and len(design.encoders) > 1:
        sentences.append(f"{spec.weights} is both the weights and a predictor.")
    return " ".join(sentences)


def describe_fixed_effects(design: Design) -> str:
    """Return text such as "Fixed effects: state (48 groups) and year (7 groups).", or ""."""
    if not design.fixed_effects:
        return ""
    counts = design.fixed_effects.level_counts.items()
    phrases = [f"{name} ({format_count(count, 'group')})" for name, count in counts]
    return f"Fixed effects: {format_list(phrases)}."


def _list_transforms(spec: DesignSpec) -> list[str]:
    transforms = []
    if spec.log_offsets:
        transforms.append("logs")
    if spec.centre:
        transforms.append("centring")
    if spec.powers:
        transforms.append("powers")
    if spec.splines:
        transforms.append("splines")
    if spec.seasons:
        transforms.append("seasons")
    if spec.weights:
        counts_text = f"each row counted {spec.weights} times"
        transforms.append(counts_text if spec.has_counts else f"weights of {format_weights(spec)}")
    if spec.pairs or len(spec.interactions) > 1:
        transforms.append("interactions")
    return transforms


def has_curves_or_interactions(design: Design) -> bool:
    """Return whether some predictor's effect is spread over terms that change together."""
    return any(len(term.factors) > 1 or term.is_curved for term in design.terms)


def explain_estimates(design: Design) -> str:
    """Return the caption that says how to interpret the coefficient table."""
    if has_curves_or_interactions(design):
        text = (
            "With powers, splines or interactions, one estimate is not a predictor's effect, "
            "since its terms move together. Effects has that."
        )
    else:
        text = (
            f"Each estimate is the change in {design.target.label} per unit of its term, with the "
            "others held constant."
        )
        if design.target.log:
            text += " Effects has it in percent."
    return f"{text} β is in standard deviations of both the term and the target."


def list_reference_levels(design: Design) -> list[str]:
    """Return text such as "site = A" for each category that has a reference level."""
    # With no intercept, one category has a term for every level, so it has no reference.
    fully_encoded = {term.columns for term in design.terms if term.level == 0}
    return [
        f"{name} = {encoder.levels[0]}"
        for name, encoder in design.encoders.items()
        if len(encoder.levels) > 1 and name not in design.absorbed and (name,) not in fully_encoded
    ]


def describe_encoding(design: Design) -> list[str]:
    """Return notes on the fixed effects, reference levels and centring, if the design has them."""
    notes = [describe_fixed_effects(design)] if design.absorbed else []
    if reference_levels := list_reference_levels(design):
        notes.append(f"Reference levels: {format_list(reference_levels)}.")
    if design.spec.centre:
        notes.append(f"Centring subtracts {describe_centring(design.encoders)}.")
    return notes


def get_setting_label(field: str) -> str:
    """Return the on-screen name of a field of a spec or a method."""
    return _FIELD_LABELS.get(field, field.replace("_", " "))


def describe_settings(model: FittedModel) -> dict[str, str]:
    """Return the rows of a report's settings table: each value as text, by on-screen name."""
    values = _collect_model_settings(model) | _collect_design_settings(model)
    rows = {}
    for field, value in values.items():
        if value not in (None, ""):
            label = _SETTINGS_TABLE_LABELS.get(field) or get_setting_label(field)
            rows[label] = format_setting_value(value)
    return rows


def _collect_model_settings(model: FittedModel) -> dict[str, object]:
    """Return the target, the predictors and the method's settings, by field name."""
    design = model.design
    values: dict[str, object] = {
        "method": model.method.title,
        "target": design.target.label,
        "predictors": tuple(encoder.label for encoder in design.encoders.values()),
    }
    tuning_parameter = model.method.tuning_parameter
    for field, value in get_field_values(model.resolved_method).items():
        if not tuning_parameter or field != tuning_parameter.name:
            values[field] = value
    if model.covariance_type:
        values["errors"] = COVARIANCE_LABELS[model.covariance_type]
    tuning_text = _format_tuning_value(model)
    if model.spec.is_tuned:
        tuning_text += f", by cross-validation ({_RULE_LABELS[model.spec.rule]})"
    values["tuning_value"] = tuning_text
    values["scaling"] = _SCALING_LABELS[model.spec.scaling]
    return values


def _collect_design_settings(model: FittedModel) -> dict[str, object]:
    """Return the other `DesignSpec` fields that affect the model, by field name."""
    spec = model.spec.design
    values: dict[str, object] = {}
    for field, value in get_field_values(spec).items():
        # False and 0 are meaningful for "intercept" and "seed". For the others they mean "unset".
        is_set = bool(value) or field in ("intercept", "seed")
        if is_set and field not in ("target", "predictors"):
            values[field] = value
    values["folds"] = len(model.folds.subsets)
    for field in CONDITION_FIELDS:
        values[field] = format_conditions(getattr(spec, field))
    values["derived"] = "; ".join(format_definitions(spec.derived).values())
    values["structure"] = (
        f"{describe_structure(model.structure)}; "
        f"validated for {describe_validation_target(model.folds)}"
    )
    if not model.method.is_regularized:
        values.pop("keep", None)
    if spec.weights is None:
        del values["weighting"]
    return values


def format_setting_value(value: object) -> str:
    """Return the value of a field of a spec or a method as text."""
    if isinstance(value, dict):
        items = [f"{key}: {format_setting_value(item)}" for key, item in value.items()]
        return format_list(items, MAX_SETTING_ITEMS)
    if isinstance(value, tuple):
        # A nested tuple is a pair of interacting predictors.
        items = [
            " × ".join(item) if isinstance(item, tuple) else format_setting_value(item)
            for item in value
        ]
        return format_list(items, MAX_SETTING_ITEMS)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return format_number(value) if isinstance(value, float) else str(value)


def describe_recommendation(comparison: Comparison) -> str:
    """Return which method to use, with its error and how it compares with the others."""
    recommendation = comparison.recommendation
    recommended = recommendation.recommended
    scores = comparison.cv_scores
    target_name = comparison.design.target.name
    first_model = next(iter(comparison.models.values()))
    validation_target = describe_validation_target(first_model.folds)
    error_label = "an RMSE" if comparison.design.weights is None else "a weighted RMSE"
    baseline_rmse = format_number(comparison.baseline.rmse, 3)
    if recommended is None:
        return (
            f"Nothing beats the mean. For {validation_target}, predicting the mean of "
            f"{target_name} has {error_label} of {baseline_rmse}, and no method does "
            "significantly better."
        )

    subject = comparison.recommended
    if recommended == SELECTED_NAME:
        subject = "the selected model, whose terms the Start page lists"
    text = (
        f"Use {subject}. It predicts {target_name} for {validation_target} with "
        f"{error_label} of {format_number(scores[recommended].rmse, 3)}, against {baseline_rmse} "
        "for the mean."
    )
    tied_titles = [comparison.titles[name] for name in recommendation.tied if name != recommended]
    if tied_titles:
        if len(tied_titles) == len(scores) - 1 and len(tied_titles) > 2:
            tied_text = "the other methods"
        else:
            tied_text = format_list(tied_titles, 8)
        text += f" Its differences from {tied_text} are small, or not statistically significant."
        if recommended != recommendation.best:
            text += " It is the simplest of those closest to the best."
    elif len(scores) > 1:
        text += " It is clearly ahead of the others."
    return text
