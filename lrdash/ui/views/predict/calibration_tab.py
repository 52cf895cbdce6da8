"""The "x from y" tab of the Predict page: inverse prediction from a calibration line."""

from functools import partial

import numpy as np
import pandas as pd
import streamlit as st

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.prediction import calibration
from lrdash.readers.prediction_input import PredictionTable
from lrdash.report.document.applications import build_calibration_section, describe_detection_limits
from lrdash.report.document.contents import ReportInput
from lrdash.report.exports import csv_export, predictions
from lrdash.report.model_descriptions import describe_model
from lrdash.ui.components import widgets
from lrdash.ui.components.column_input import render_target_input
from lrdash.ui.components.display import escape_markdown, render_table
from lrdash.ui.components.downloads import render_download_button
from lrdash.ui.sources import uploads
from lrdash.ui.state.control_labels import CONTROL_LABELS
from lrdash.ui.state.method_page import MethodPage
from lrdash.ui.state.workspace import Workspace
from lrdash.ui.views.model import downloads_tab
from lrdash.ui.views.predict import inputs
from lrdash.utils.formatting import format_count, format_list, format_margin

MAX_PREVIEW_ROWS = 1000
MAX_REPEATS = 10_000
_HEADINGS = {"lower": "from", "upper": "to", "recovery": "recovery, %"}


def render_calibration_tab(page: MethodPage, level: float) -> None:
    """Render the estimate of x for one measured y or for many, and the line's detection limits.

    page: the least-squares page, whose model must have one term.
    level: the coverage of the intervals.
    """
    workspace = page.workspace
    model = page.get_model()
    view = workspace.view.with_prefix("calibrate")
    (predictor,) = model.design.encoders.values()
    target_name = model.design.target.name
    caption = f"Read {predictor.name} off the least-squares line, from a measured {target_name}."
    st.caption(escape_markdown(caption))
    is_batch = view["many"].value is True
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if not is_batch:
            input_label = f"{CONTROL_LABELS['y']} {target_name}"
            measured_y = render_target_input(workspace, view["reading"], model.design, input_label)
        repeat_count = widgets.render_integer_input(
            view["repeats"], CONTROL_LABELS["repeats"], 1, MAX_REPEATS, width=220
        )
        widgets.render_toggle(view["many"], "Many unknowns")
    if is_batch:
        unknowns = _render_batch_estimates(workspace, model, repeat_count, level)
    else:
        unknowns = _render_single_estimate(model, measured_y, repeat_count, level)
    _render_line_quality(page, model)

    def build_report(extension: str) -> bytes:
        report_input = ReportInput(applications=[build_calibration_section(model, unknowns, level)])
        return downloads_tab.build_report_file(workspace, model, report_input, extension)

    with st.container(horizontal=True):
        for extension, label in downloads_tab.REPORT_LABELS.items():
            render_download_button(
                label, f"calibration.{extension}", partial(build_report, extension)
            )


def _render_single_estimate(
    model: FittedModel, measured_y: float, repeat_count: int, level: float
) -> pd.DataFrame:
    """Render the estimate, and return it as a table of one row."""
    (predictor,) = model.design.encoders.values()
    x, lower, upper = calibration.invert_calibration_line(
        model.calibration_inference, measured_y, repeat_count, level
    )
    column = model.design.columns[predictor.name]
    format_x = partial(column.format_value, half_width=(upper - lower) / 2)
    estimate_text = format_x(x)
    is_symmetric = predictor.kind == "number" and not predictor.log
    if is_symmetric:
        estimate_text += f" ± {format_margin(x, upper - x)}"
    interval_text = f"{format_x(lower)} to {format_x(upper)}"
    with st.container(horizontal=True, gap="large", border=True):
        st.metric(escape_markdown(f"Estimated {predictor.name}"), estimate_text, width="content")
        st.metric(f"{level:.0%} interval", interval_text, width="content")
    (note,) = calibration.flag_estimates(model.calibration_inference, np.array([x]))
    if note and note != calibration.EXTRAPOLATION_NOTE:
        st.warning(f"This estimate is {note}.")
    if not predictor.low <= x <= predictor.high:
        range_text = f"{format_x(predictor.low)} to {format_x(predictor.high)}"
        st.warning(f"Extrapolation: the data runs from {range_text}.")
    row = {
        "readings averaged": repeat_count,
        f"estimated {predictor.name}": format_x(x),
        "lower": format_x(lower),
        "upper": format_x(upper),
        "note": note,
    }
    return pd.DataFrame(row, [f"{model.design.target.name} = {measured_y:.15g}"])


def _render_batch_estimates(
    workspace: Workspace, model: FittedModel, repeat_count: int, level: float
) -> pd.DataFrame | None:
    """Render the input for the unknowns, and their estimates. Return those, if there are any."""
    column_names = predictions.list_measured_columns(model)
    noun = "columns" if len(column_names) > 1 else "a column"
    columns_text = f"{noun} named {format_list(column_names)}"
    with st.container(horizontal=True, vertical_alignment="center"):
        source_type = widgets.render_segmented_control(
            workspace.view["calibrate.source"],
            "Source of the unknowns",
            {"paste": "Paste", "upload": "Upload"},
            label_visibility="collapsed",
            width="content",
        )
        caption = f"One row per unknown, with {columns_text}. Other columns are kept."
        st.caption(escape_markdown(caption))
    render_input = uploads.render_uploader if source_type == "upload" else uploads.render_paste_area
    file = render_input("calibration_input", "Unknowns")
    if not file:
        return None
    cache = inputs.load_input_file(workspace, file, dict.fromkeys(column_names, "number"))
    table = cache.table
    assert isinstance(table, PredictionTable)
    cache_key = (workspace.cache.identity, model.spec, repeat_count, level)
    compute_estimates = partial(predictions.calibrate_unknowns, model, table, repeat_count, level)
    estimates = cache.get_or_compute("calibration", cache_key, compute_estimates, max_entries=1)
    results = predictions.join_results(table.raw_cells, estimates)
    estimated_count = estimates.iloc[:, 0].count()
    st.markdown(f"**{estimated_count:,} of {format_count(len(estimates), 'row')} read off.**")
    render_table(results[:MAX_PREVIEW_ROWS], _HEADINGS)
    estimates = estimates.assign(**{"readings averaged": repeat_count})
    annotated = predictions.join_results(
        table.raw_cells, predictions.add_provenance(estimates, model, level)
    )
    build_csv = partial(csv_export.to_csv, annotated, False, table.reading.decimal)
    render_download_button("Results", "unknowns.csv", build_csv, type="primary")
    return results


def _compute_recoveries(model: FittedModel) -> pd.DataFrame:
    return calibration.compute_recoveries(model.calibration_inference)


def _render_line_quality(page: MethodPage, model: FittedModel) -> None:
    """Render the limits of detection and quantitation, and the recovery of each standard."""
    limits = calibration.compute_detection_limits(model.calibration_inference)
    limit_columns = {}
    if limits:
        limit_columns = dict(zip(("detection_limit", "quantitation_limit"), limits, strict=True))
        st.markdown(describe_detection_limits(model))
    with st.expander("Each standard, read back off the line"):
        recoveries = page.cache.call_cached(_compute_recoveries, model)
        render_table(recoveries[:MAX_PREVIEW_ROWS], _HEADINGS)
        build_csv = partial(
            csv_export.to_csv, recoveries.assign(**limit_columns, model=describe_model(model))
        )
        render_download_button("Standards and limits", "standards.csv", build_csv)
