"""The methods and results of a paper, written from a model."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lrdash.analysis.fitted_model import FittedModel, LinearModel
from lrdash.analysis.inference.covariance_selection import CLUSTER_ROBUST_TYPES
from lrdash.analysis.inference.sampling_distribution import FTest
from lrdash.analysis.inspection.descriptives import list_numeric_variables
from lrdash.data.clusters import count_distinct
from lrdash.data.design.matrix import Design
from lrdash.data.design.notes import describe_scale_reliability
from lrdash.data.design.terms import INTERCEPT
from lrdash.data.expressions import format_conditions, format_formula, resolve_dependencies
from lrdash.methods.lars import LARS
from lrdash.methods.stagewise import Stagewise
from lrdash.report import dependence_descriptions, descriptive_tables, summaries
from lrdash.report.document.blocks import Block, Section
from lrdash.report.model_column import ModelColumn
from lrdash.report.model_table import (
    STATISTIC_HEADINGS,
    ModelTable,
    choose_decimals,
    format_f_test,
    format_p_clause,
)
from lrdash.report.text_table import ALPHA
from lrdash.utils.formatting import (
    format_count,
    format_fixed,
    format_list,
    format_number,
    format_rows,
)

MAX_LISTED_NAMES = 20
MAX_REPORTED_TERMS = 8


def build_paper_sections(model: FittedModel, table: ModelTable | None) -> list[Section]:
    """Return the Method and Results of `model`, which is the last of any `table`."""
    design = model.design
    if table is None:
        columns = {"The model": ModelColumn.from_model(model)}
        statistics = tuple(STATISTIC_HEADINGS) if model.inference else ("b", "beta")
        table = ModelTable(columns, statistics, choose_decimals(columns))
    names = list_numeric_variables(design)
    blocks: list[Block] = [
        _write_results(model, table),
        descriptive_tables.build_descriptives_table(design.columns, names, design.train_rows),
    ]
    if len(names) > 1:
        correlations = descriptive_tables.build_correlation_table(
            design.columns, names, design.train_rows, has_p_values=False
        )
        if design.clusters is not None:
            correlations = replace(
                correlations,
                footnote=f"{correlations.footnote} These tests treat the rows as independent.",
            )
        blocks.append(correlations)
    blocks.append(table.to_sections(f"Regression of {design.target.label}"))
    sentences = [*_describe_model(model), *_describe_rows(design), *_describe_inference(model)]
    if table.slope_test:
        sentences.append(
            "The model was also fitted separately for each column of the regression table."
        )
    elif len(table.columns) > 1:
        sentences.insert(
            0,
            f"The table compares {len(table.columns)} models. This describes the last, "
            f"{list(table.columns)[-1]}.",
        )
    return [Section("Method", [" ".join(sentences)]), Section("Results", blocks)]


def _describe_model(model: FittedModel) -> list[str]:
    design = model.design
    labels = [
        encoder.label for name, encoder in design.encoders.items() if name not in design.absorbed
    ]
    title = model.method.title
    method_name = title if title.isupper() else title[0].lower() + title[1:]
    sentences = [
        f"We regressed {design.target.label} on {format_list(labels, MAX_LISTED_NAMES)}, using "
        f"{method_name}."
    ]
    if curved := [name for name in design.encoders if design.has_curved_terms(name)]:
        sentences.append(
            f"The model had powers or splines of {format_list(curved, MAX_LISTED_NAMES)}."
        )
    if pairs := dict.fromkeys(
        " × ".join(term.columns) for term in design.terms if len(term.factors) > 1
    ):
        sentences.append(
            f"It included the interaction{'s' if len(pairs) > 1 else ''} "
            f"{format_list(pairs, MAX_LISTED_NAMES)}."
        )
    sentences += summaries.describe_encoding(design)
    formulas = design.columns.derived
    reliability_notes = describe_scale_reliability(design.columns)
    for name in resolve_dependencies([design.target.name, *design.encoders], formulas):
        if name in formulas:
            sentences.append(f"We computed {name} = {format_formula(formulas[name])}.")
            if name in reliability_notes:
                sentences.append(reliability_notes[name])
    if design.spec.weights:
        sentences.append(f"Rows were weighted by {summaries.format_weights(design.spec)}.")
    return sentences


def _describe_rows(design: Design) -> list[str]:
    spec = design.spec
    sentences = [f"The analysis used {summaries.format_rows_used(design)}."]
    if spec.where:
        filtered_count = len(design.raw_columns.row_labels) - len(design.columns.row_labels)
        sentences.append(
            f"Keeping only the rows where {format_conditions(spec.where)} removed "
            f"{filtered_count:,}."
        )
    entries_by_reason = defaultdict(list)
    for entry in design.dropped:
        entries_by_reason[entry.reason].append(entry)
    for reason, entries in entries_by_reason.items():
        count = count_distinct(np.concatenate([entry.rows for entry in entries]))
        names = format_list([entry.column for entry in entries], MAX_LISTED_NAMES, "or")
        sentences.append(f"We dropped {format_count(count, 'row')} where {names} {reason}.")
    if spec.leave_out:
        sentences.append(f"We left out {format_rows(spec.leave_out)} by choice.")
    if spec.missing == "fill":
        sentences.append(
            "Any missing predictor was imputed with its median, or given a level of its own."
        )
    if len(design.test_rows):
        sentences.append(f"We held out {format_count(len(design.test_rows), 'row')} as a test set.")
    return sentences


def _describe_inference(model: FittedModel) -> list[str]:
    design = model.design
    sentences = []
    if covariance_type := model.covariance_type:
        text = f"Standard errors were {dependence_descriptions.COVARIANCE_LABELS[covariance_type]}"
        sentences.append(
            f"{text} by {design.group_column}."
            if covariance_type in CLUSTER_ROBUST_TYPES
            else f"{text}."
        )
    if parameter := model.method.tuning_parameter:
        source = "chosen by cross-validation" if model.spec.is_tuned else "not tuned"
        sentences.append(
            f"The fit was at {parameter.describe_value(model.tuning_value)}, {source}."
        )
    if design.has_selected_terms:
        sentences.append(
            "An automatic search of these rows selected some of the terms or transformations, so "
            "no p-value is given for a selected term."
        )
    elif model.method.selects_terms or isinstance(model.method, LARS | Stagewise):
        sentences.append(
            f"The method selected {model.nonzero_term_count} of the {len(design.terms):,} terms."
        )
    else:
        sentences.append("No terms were selected automatically.")
    sentences.append(
        "Prediction error was estimated by cross-validation "
        f"({dependence_descriptions.describe_folds(model.folds)})."
    )
    return sentences


def _describe_explained_variance(table: ModelTable, name: str) -> str:
    """Return the R² of model `name`, and its test against any earlier model nested in it."""
    column = table.columns[name]
    quantity = "variance in" if column.summary.is_centred else "uncentred sum of squares of"
    percentage = format_fixed(100 * column.summary.r2, 1)
    text = f"{name} explained {percentage}% of the {quantity} {column.settings['Target']}"
    nested = table.find_nested_test(name)
    if nested and not np.isnan(nested.test.p_value):
        results = _format_results({"ΔR²": nested.r2_change}, nested.test)
        text += f"; compared with {nested.reduced_name}, {results}"
    return f"{text}."


def _format_results(r2_by_label: Mapping[str, float], test: FTest) -> str:
    """Return text such as "ΔR² = 0.120, F(2, 97) = 4.21, p = 0.018", omitting what is NaN."""
    parts = [
        f"{label} = {format_fixed(r2, 3)}" for label, r2 in r2_by_label.items() if not np.isnan(r2)
    ]
    if not np.isnan(test.p_value):
        parts.append(format_f_test(test))
    return ", ".join(parts)


def _write_results(model: FittedModel, table: ModelTable) -> str:
    sentences = [_describe_explained_variance(table, name) for name in table.columns]
    subject = list(table.columns)[-1] if len(table.columns) > 1 else "this model"
    if table.slope_test:  # the table has a column for each level, and none for the model itself
        sentences.append(table.slope_test)
        subject = "all rows together"
    if isinstance(model, LinearModel) and model.inference:
        r2_by_label = {
            "adjusted R²": model.statistics["adjusted_r2"],
            "within R²": model.statistics.get("within_r2", np.nan),
        }
        if results := _format_results(r2_by_label, model.overall_test):
            sentences.append(f"For {subject}, {results}.")
        sentences += _describe_coefficients(model, table)
        if summaries.has_curves_or_interactions(model.design):
            sentences.append(
                "With interactions or curves, one coefficient is not a predictor's average "
                "effect, which the section on effects gives."
            )
    target = dependence_descriptions.describe_validation_target(model.folds)
    sentences.append(
        f"For {target}, the cross-validated RMSE was {format_number(model.cv_rmse, 3)}."
    )
    return " ".join(sentences)


def _describe_coefficients(model: LinearModel, table: ModelTable) -> list[str]:
    """Report the most significant terms, in the order of the table, and name the others."""
    tested = model.coefficients.drop(index=INTERCEPT, errors="ignore").dropna(subset="p_value")
    is_significant = tested["p_value"] < ALPHA
    reported = tested[is_significant] if len(tested) > 2 else tested
    leading = reported[reported["p_value"].rank(method="first") <= MAX_REPORTED_TERMS]
    sentences = []
    for term, row in leading.iterrows():
        estimate, std_error, lower, upper = map(
            table.format_value, row[["estimate", "std_error", "lower", "upper"]]
        )
        verdict = "positive" if row["estimate"] > 0 else "negative"
        sentences.append(
            f"The coefficient of {term} was "
            f"{verdict if row['p_value'] < ALPHA else 'not significant'}, B = {estimate}, SE = "
            f"{std_error}, 95% CI [{lower}, {upper}], {format_p_clause(row['p_value'])}."
        )
    if unlisted_count := len(reported) - len(leading):
        verb = "was" if unlisted_count == 1 else "were"
        sentences.append(f"{format_count(unlisted_count, 'more term')} {verb} significant.")
    others = tested.index.difference(reported.index, sort=False)
    if len(others):
        sentences.append(
            "There was no significant coefficient for "
            f"{format_list(others, MAX_REPORTED_TERMS, 'or')}."
        )
    return sentences
