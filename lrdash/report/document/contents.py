"""Assembly of a model's report from its sections."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
import plotly.graph_objects as go

from lrdash.analysis.fitted_model import FittedModel, LinearModel
from lrdash.analysis.inspection import importance
from lrdash.analysis.inspection.diagnostics import diagnose_residuals
from lrdash.analysis.inspection.model_margins import make_margins
from lrdash.report import dependence_descriptions, effect_descriptions, equations, summaries, tables
from lrdash.report.answer import plot_drivers, write_answer
from lrdash.report.charts import bars, diagnostics, effects, scatter
from lrdash.report.document.applications import build_calibration_section, is_calibration_line
from lrdash.report.document.blocks import Block, Bullets, Charts, Code, Report, Section
from lrdash.report.document.paper import build_paper_sections
from lrdash.report.model_table import ModelTable
from lrdash.report.text_table import SectionedTable
from lrdash.utils.formatting import format_count
from lrdash.utils.threads import single_threaded_blas

MAX_EFFECTS = 6
MAX_EQUATION_TERMS = 200


@dataclass(frozen=True)
class ReportInput:
    """What a report shows besides the model itself.

    source_name: the name of the data set, for the title.
    import_notes: sentences about how the file was read.
    data_warnings: sentences about anomalous values, listed before the residual diagnostics.
    script: Python code that reproduces the model.
    figures: the model's main charts. The default is the predicted against the actual values.
    applications: sections to put before the model's own.
    model_table: the regression table, which ends with the model. The default has it alone.
    """

    source_name: str = ""
    import_notes: Sequence[str] = ()
    data_warnings: Sequence[str] = ()
    script: str = ""
    figures: Sequence[go.Figure] = ()
    applications: Sequence[Section] = ()
    model_table: ModelTable | None = None


@single_threaded_blas
def build_report(model: FittedModel, report_input: ReportInput) -> Report:
    """Return every section of the report of `model`."""
    design = model.design
    summary = []
    paper = []
    analysis = [
        _build_accuracy(model, report_input.figures),
        _build_diagnostics(model, report_input.data_warnings),
    ]
    applications = {section.heading: section for section in report_input.applications}
    if not model.has_diverged:
        ranking = importance.rank_predictors(model)
        summary.append(
            Section(
                "Summary",
                [Bullets(write_answer(model, ranking)), Charts(lambda: plot_drivers(ranking))],
            )
        )
        paper = build_paper_sections(model, report_input.model_table)
        if ranking.names:
            analysis.insert(0, _build_effects(model, ranking))
    if is_calibration_line(model):
        calibration = build_calibration_section(model)
        applications.setdefault(calibration.heading, calibration)

    data_notes = [
        *report_input.import_notes,
        *design.notes,
        f"{summaries.describe_rows_used(design)}.",
    ]
    appendix = [Section("What was done to the data", [Bullets(data_notes)])]
    if model.model_notes:
        appendix.append(Section("Technical notes", [Bullets(model.model_notes)]))
    reproduction = []
    if isinstance(model, LinearModel):
        reproduction.append(_build_coefficients(model))
        reproduction.append(
            Section("Equation", [Code(equations.format_equation(model, MAX_EQUATION_TERMS))])
        )
    settings = pd.Series(summaries.describe_settings(model)).to_frame("value")
    reproduction.append(Section("Settings", [SectionedTable.from_frame(settings)]))
    if report_input.script:
        reproduction.append(Section("To repeat it in Python", [Code(report_input.script)]))
    title = (
        f"{design.target.name} in {report_input.source_name}"
        if report_input.source_name
        else f"Regression of {design.target.name}"
    )
    return Report(
        title, summary, list(applications.values()), paper, analysis, appendix, reproduction
    )


def _build_accuracy(model: FittedModel, figures: Sequence[go.Figure]) -> Section:
    result = f"{summaries.describe_result(model)} {summaries.describe_rows_used(model.design)}."
    charts = Charts(lambda: figures or [scatter.plot_predicted_against_actual(model)])
    return Section(
        "Accuracy",
        [f"{model.method.title}. {result}", charts, SectionedTable.from_frame(model.scores)],
    )


def _build_effects(model: FittedModel, ranking: importance.ImportanceRanking) -> Section:
    """Return the sentences, charts and tables for the most important predictors."""
    names = ranking.names[:MAX_EFFECTS]
    margins = make_margins(model)
    sentences = []
    for name in names:
        effect_text = effect_descriptions.describe_effect(margins, name)
        importance_text = effect_descriptions.describe_importance(ranking.rmse_increase.get(name))
        sentences.append(f"{effect_text} {importance_text}")
    omitted_count = len(ranking.names) - len(names)
    if omitted_count:
        sentences.append(f"Not listed: {format_count(omitted_count, 'less important predictor')}.")

    blocks: list[Block] = [
        Bullets(sentences),
        Charts(lambda: [effects.plot_effect(margins, name) for name in names]),
    ]
    for name in names:
        for title, table in tables.build_effect_tables(margins, name).items():
            blocks.append(
                SectionedTable.from_frame(table, f"{name}: {title[0].lower()}{title[1:]}")
            )
    return Section("Effects", blocks)


def _build_coefficients(model: LinearModel) -> Section:
    design = model.design
    table, notes = tables.drop_zero_coefficients(tables.build_coefficient_table(model))
    notes += [summaries.explain_estimates(design), *summaries.describe_encoding(design)]
    if model.inference:
        notes.append(dependence_descriptions.describe_standard_errors(model))
    blocks: list[Block] = [
        Charts(lambda: [bars.plot_coefficients(model)]),
        SectionedTable.from_frame(table),
        Bullets(notes),
    ]
    if model.inference:
        blocks.append(SectionedTable.from_frame(tables.build_f_test_table(model)))
        blocks.append(
            SectionedTable.from_frame(tables.build_statistics_table(model).set_axis([""]))
        )
    return Section("Coefficients", blocks)


def _build_diagnostics(model: FittedModel, data_warnings: Sequence[str]) -> Section:
    diagnosis = diagnose_residuals(model)
    findings = [*data_warnings, *(finding.text for finding in diagnosis.findings)]
    charts = Charts(lambda: diagnostics.plot_residual_diagnostics(model.design, diagnosis))
    return Section("Diagnostics", [Bullets(findings or ["Nothing stands out."]), charts])
