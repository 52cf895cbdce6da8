"""The predictions on the Predict page, for a single row and for a batch."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import streamlit as st

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.forecasting.forecaster import Forecaster
from lrdash.methods.registry import METHODS
from lrdash.readers.prediction_input import PredictionTable
from lrdash.report import dependence_descriptions
from lrdash.report.exports import csv_export, predictions
from lrdash.ui.components import widgets
from lrdash.ui.components.display import escape_markdown, render_table
from lrdash.ui.components.downloads import render_download_button
from lrdash.ui.state.control_labels import describe_error
from lrdash.ui.state.method_page import MethodPage
from lrdash.ui.state.user_file import UserFile
from lrdash.ui.state.workspace import Workspace
from lrdash.ui.views.predict import inputs
from lrdash.utils import progress
from lrdash.utils.errors import DataError
from lrdash.utils.formatting import (
    choose_digit_count,
    format_count,
    format_duration,
    format_list,
    format_number,
)

MAX_TYPED_INPUTS = 40  # a model with more inputs has no form
MAX_PREVIEW_ROWS = 1000
MAX_PREVIEW_COLUMNS = 30


def _describe_interval(model: FittedModel, level: float) -> str:
    interval_method = dependence_descriptions.describe_interval_method(model)
    kind = "confidence" if model.design.has_binary_target else "prediction"
    return f"{level:.0%} {kind} interval, {interval_method}"


def render_single_prediction(
    workspace: Workspace, model: FittedModel, level: float, forecaster: Forecaster | None
) -> None:
    """Render a form for one row, and its prediction with an interval of coverage `level`.

    forecaster: if given, it predicts a row that is dated after the last observation.
    """
    with st.container(horizontal=True):
        row = inputs.render_row_form(workspace, model)
    results = model.predict(row, level)
    if forecaster:
        results = predictions.apply_forecast(results, forecaster, row, level)
    result = results.iloc[0]
    if pd.notna(result["prediction"]):
        _render_prediction_metrics(workspace, model, result, level)
    if result["note"] not in ("", predictions.FORECAST_NOTE):
        st.warning(escape_markdown(result["note"]))
    if widgets.render_toggle(workspace.view["every_method"], "Show every method"):
        results_by_method = _predict_with_all_methods(workspace, row, level)
        render_table(results_by_method, {"lower": "from", "upper": "to"})


def _render_prediction_metrics(
    workspace: Workspace, model: FittedModel, result: pd.Series, level: float
) -> None:
    target_name = model.design.target.name
    values = result[["prediction", "lower", "upper"]].to_numpy(float)
    if workspace.dataset.table.is_duration(target_name) and np.isfinite(values).all():
        texts = [format_duration(value) for value in values]
    else:
        half_width = (result["upper"] - result["lower"]) / 2
        digit_count = choose_digit_count(result["prediction"], half_width)
        texts = [format_number(value, digit_count) for value in values]
    prediction, lower, upper = texts
    with st.container(horizontal=True, gap="large", border=True):
        label = "Probability of" if model.design.has_binary_target else "Predicted"
        st.metric(escape_markdown(f"{label} {target_name}"), prediction, width="content")
        if pd.notna(result["lower"]):
            interval_label = _describe_interval(model, level)
            if result["note"] == predictions.FORECAST_NOTE:
                interval_label = f"{level:.0%} prediction interval, from the forecast"
            st.metric(escape_markdown(interval_label), f"{lower} to {upper}", width="content")
        if pd.notna(result.get("mean")):
            st.metric("Mean of such rows", format_number(result["mean"]), width="content")


def _predict_with_all_methods(
    workspace: Workspace, row: pd.DataFrame, level: float
) -> pd.DataFrame:
    """Return each method's prediction for `row`. A method that fails has its error as a note."""
    results = {}
    for name, method_class in progress.track_items(METHODS.items()):
        try:
            model = MethodPage(workspace, name).get_model()
            results[method_class.title] = model.predict(row, level).iloc[0].to_dict()
        except DataError as error:
            results[method_class.title] = {"note": describe_error(error)}
    frame = pd.DataFrame.from_dict(results, orient="index").rename_axis("method")
    return frame.reindex(columns=["prediction", "lower", "upper", "note"])


def render_batch_prediction(
    workspace: Workspace,
    model: FittedModel,
    level: float,
    forecaster: Forecaster | None,
    render_file_input: Callable[[str, str], UserFile | None],
) -> None:
    """Render an input for a file of new rows, and their predictions.

    level: the coverage of the prediction intervals.
    forecaster: as in `render_single_prediction`.
    render_file_input: renders an uploader or a paste area, given its slot and its label.
    """
    input_names = escape_markdown(format_list(model.design.input_encoders))
    st.caption(f"One row per prediction, with columns named {input_names}. Other columns are kept.")
    file = render_file_input("prediction_input", "New rows")
    if not file:
        return
    cache = inputs.load_input_file(workspace, file)
    table = cache.table
    assert isinstance(table, PredictionTable)
    cache_key = (workspace.cache.identity, model.spec, level, forecaster is None)

    def predict_rows() -> pd.DataFrame:
        results = predictions.predict_new_rows(model, table, level)
        if not forecaster:
            return results
        return predictions.apply_forecast(results, forecaster, table.frame, level)

    results = cache.get_or_compute("predictions", cache_key, predict_rows, max_entries=1)
    interval_text = _describe_interval(model, level)
    if (results["note"] == predictions.FORECAST_NOTE).any():
        interval_text = f"{level:.0%} prediction interval"
    st.markdown(
        f"**{results['prediction'].count():,} of {format_count(len(results), 'row')} predicted.** "
        f"Lower and upper are the {escape_markdown(interval_text)}."
    )
    render_table(_build_preview(results, table.raw_cells), headings={})

    def build_csv() -> bytes:
        joined = predictions.join_results(
            table.raw_cells, predictions.add_provenance(results, model, level)
        )
        return csv_export.to_csv(joined, False, table.reading.decimal)

    render_download_button("Predictions", "predictions.csv", build_csv, type="primary")


def _build_preview(results: pd.DataFrame, input_cells: pd.DataFrame) -> pd.DataFrame:
    """Return the first results beside their input cells, with unique column names."""
    input_cells = input_cells.iloc[:MAX_PREVIEW_ROWS, :MAX_PREVIEW_COLUMNS]
    input_cells = input_cells.rename(
        columns=lambda name: f"{name} (yours)" if name in results else name
    )
    preview = pd.concat([results[:MAX_PREVIEW_ROWS], input_cells], axis=1)
    return preview.loc[:, ~preview.columns.duplicated()]
