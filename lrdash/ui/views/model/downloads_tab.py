"""The Downloads tab. Each file is built only when its button is clicked."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from lrdash.analysis.fitted_model import FittedModel, LinearModel
from lrdash.readers.prediction_input import visit_cell_text
from lrdash.readers.table import Table
from lrdash.report import tables
from lrdash.report.document.applications import build_forecast_section
from lrdash.report.document.contents import ReportInput, build_report
from lrdash.report.exports import csv_export, predictions, script, workbook
from lrdash.report.exports.report_formats import render_report
from lrdash.ui.components.display import escape_markdown
from lrdash.ui.components.downloads import render_download_button
from lrdash.ui.state import forecasts
from lrdash.ui.state.dataset import Dataset
from lrdash.ui.state.reading_options import ReadingOptions
from lrdash.ui.state.user_file import PASTED_FILE_NAME, UserFile
from lrdash.ui.state.workspace import Workspace
from lrdash.ui.views.data import implausible_zeros
from lrdash.utils import memory
from lrdash.utils.arrays import iter_blocks
from lrdash.utils.errors import DataError

MAX_SLOW_PREDICTION_ROWS = 50_000  # for a model whose every prediction takes a pass over the data
MAX_UNSCROLLED_CODE_LINES = 30
REPORT_LABELS = {"html": "Report (HTML)", "docx": "Report (Word)"}
_DEFAULT_INPUT = ReportInput()
_REPORT_MEMORY_BYTES = 30_000_000  # it embeds plotly.js


def render_report_button(
    workspace: Workspace,
    model: FittedModel,
    report_input: ReportInput = _DEFAULT_INPUT,
    level: float = forecasts.DEFAULT_LEVEL,
    extension: str = "html",
) -> None:
    """Render the download button for the report of `model`.

    report_input: the page's own charts and sections.
    level: the coverage of the forecast's intervals, if the rows are dated.
    extension: "html" or "docx".
    """
    build_contents = partial(build_report_file, workspace, model, report_input, extension, level)
    button_type = "primary" if extension == "html" else "secondary"
    render_download_button(
        REPORT_LABELS[extension], f"report.{extension}", build_contents, type=button_type
    )


def build_report_file(
    workspace: Workspace,
    model: FittedModel,
    report_input: ReportInput,
    extension: str,
    level: float = forecasts.DEFAULT_LEVEL,
) -> bytes:
    """Return the report's file, with the workspace's notes, script and forecast added."""
    memory.reserve_bytes(_REPORT_MEMORY_BYTES)
    dataset = workspace.dataset
    applications = list(report_input.applications)
    page = forecasts.get_page_forecast(workspace, model.design, level)
    if isinstance(page, forecasts.PageForecast) and not model.design.absorbed:
        baseline = page.compute_baseline(page.series_name)
        applications.append(
            build_forecast_section(page.table, baseline, page.compute_scenario(baseline))
        )
    zeros = implausible_zeros.find_implausible_zeros(workspace)
    report_input = replace(
        report_input,
        source_name=dataset.source.title,
        import_notes=[*dataset.table.notes, *workspace.exclusion_notes],
        data_warnings=[
            implausible_zeros.describe_implausible_zeros(*item) for item in zeros.items()
        ],
        script=script.build_script(model, dataset.loading_code),
        applications=applications,
    )
    return render_report(build_report(model, report_input), extension)


def render_downloads_tab(
    workspace: Workspace, model: FittedModel, figures: Sequence[go.Figure]
) -> None:
    """Render the download buttons and the Python scripts. The report includes `figures`."""
    dataset = workspace.dataset
    table = dataset.table
    can_predict_all = (
        not model.fitted_path.is_sampled or len(table.frame) <= MAX_SLOW_PREDICTION_ROWS
    )
    with st.container(horizontal=True):
        render_report_button(workspace, model, ReportInput(figures=figures))
        render_report_button(workspace, model, extension="docx")
        if isinstance(model, LinearModel):
            _render_workbook_button(model, table)
            render_download_button(
                "Coefficients",
                "coefficients.csv",
                lambda: csv_export.to_csv(tables.build_coefficient_table(model)),
            )
        if model.method.tuning_parameter:
            render_download_button(
                "Path", "path.csv", lambda: csv_export.to_csv(tables.build_path_table(model))
            )
        if can_predict_all:
            _render_predictions_button(model, dataset)
    st.caption(_describe_downloads(model, can_predict_all))
    _render_scripts(model, dataset)


def _describe_downloads(model: FittedModel, can_predict_all: bool) -> str:
    sentences = [
        "The HTML report has the charts, and opens with no network. The Word report has methods, "
        "results and tables in APA style."
    ]
    if isinstance(model, LinearModel):
        sentences.append("The workbook predicts from the values that you type in it.")
    sentences.append("CSV files keep every digit.")
    if not can_predict_all:
        sentences.append(
            "With this many rows, the report can take a minute to arrive, and there are too many "
            "to predict them all: give those that you need to the Predict page."
        )
    return " ".join(sentences)


def _render_workbook_button(model: LinearModel, table: Table) -> None:
    """Render the workbook's button, or the reason why `model` cannot be exported as one."""
    try:
        workbook.select_workbook_terms(model)
    except DataError as error:
        st.caption(escape_markdown(error))
    else:
        build_workbook = partial(workbook.build_workbook, model, table)
        render_download_button("Workbook (Excel)", "model.xlsx", build_workbook)


def _render_predictions_button(model: FittedModel, dataset: Dataset) -> None:
    file = dataset.source.file
    build_csv = partial(_build_predictions_csv, model, dataset.table, file, dataset.reading)
    render_download_button("Predictions for these rows", "predictions.csv", build_csv)


def _build_predictions_csv(
    model: FittedModel, table: Table, file: UserFile | None, read_options: ReadingOptions
) -> bytes:
    """Return the table's rows with their predictions, in the original file's text if it is kept."""
    predictor = predictions.TrainingRowPredictor(model)
    writer = csv_export.CsvWriter(decimal=table.reading.decimal)

    def write_predictions(cells: pd.DataFrame) -> None:
        if len(cells):
            positions = table.frame.index.get_indexer(cells.index)
            writer.write_rows(predictor.predict_batch(cells, positions))

    if file and file.has_original and "long_form" not in read_options:
        memory.reserve_bytes(file.contents.size)
        visit_cell_text(file.read_original() or b"", table, write_predictions, **read_options)
    else:
        for block in iter_blocks(*table.frame.shape):
            writer.write_rows(predictor.predict_batch(table.frame.iloc[block], block))
    return writer.get_bytes()


def _render_scripts(model: FittedModel, dataset: Dataset) -> None:
    st.subheader("Python script", anchor=False)
    file = dataset.source.file
    if file:
        # An archive records only the name of its original.
        if file.is_pasted or (file.archive and file.name == PASTED_FILE_NAME):
            instruction = f"Save the pasted cells as {PASTED_FILE_NAME} and run it there"
        else:
            instruction = "Run it beside your original file"
        st.caption(
            f"{instruction}, with lrdash installed (`pip install .` in its folder), to get the "
            "same numbers."
        )
    code = script.build_script(model, dataset.loading_code)
    _render_code(code)
    render_download_button("Script", "fit.py", lambda: code)
    sklearn_code = script.build_sklearn_script(model, dataset.loading_code)
    if sklearn_code:
        st.subheader("The same model in scikit-learn", anchor=False)
        _render_code(sklearn_code)


def _render_code(code: str) -> None:
    is_scrolled = code.count("\n") > MAX_UNSCROLLED_CODE_LINES
    st.code(code, height=300 if is_scrolled else "content")
