"""The Columns, Correlations and Charts tabs of the Data page."""

from functools import partial

import pandas as pd
import streamlit as st

from lrdash.analysis.inspection import descriptives
from lrdash.data.columns import NUMERIC_KINDS, Columns
from lrdash.data.detection.defaults import list_target_columns
from lrdash.data.preprocessing.row_selection import repeat_rows
from lrdash.data.spec import DesignSpec
from lrdash.report import tables
from lrdash.report.charts import overview
from lrdash.report.descriptive_tables import build_correlation_table
from lrdash.report.exports import table_formats
from lrdash.ui.components import widgets
from lrdash.ui.components.display import render_chart, render_chart_grid, render_table
from lrdash.ui.components.downloads import render_download_button
from lrdash.ui.state.workspace import Workspace
from lrdash.ui.views.data import import_report
from lrdash.utils.formatting import format_count, format_number

MAX_LISTED_COLUMNS = 200
CHARTS_PER_PAGE = 12
DEFAULT_CORRELATED_COUNT = 6

# The dimensions of the column summary, in pixels
_HEADER_HEIGHT = 38
_ROW_HEIGHT = 35
_MAX_TABLE_HEIGHT = 560


def render_columns_tab(workspace: Workspace) -> None:
    """Render the control for a column's type, and a table that summarises each column."""
    import_report.render_type_control(workspace.dataset)
    names = list(workspace.columns.by_name)
    if len(names) > MAX_LISTED_COLUMNS:
        names = _render_column_search(workspace, names)
    roles = {name: f"left out: {reason}" for name, reason in workspace.excluded_columns.items()}
    if workspace.design_spec.weights:
        roles[workspace.design_spec.weights] = "weights"
    roles.update(dict.fromkeys(workspace.predictors, "predictor"))
    roles.update(dict.fromkeys(workspace.design_spec.absorb, "fixed effects"))
    roles[workspace.target] = "target"
    summary = tables.summarize_columns(workspace.columns, names[:MAX_LISTED_COLUMNS], roles)
    statistics = workspace.call_on_columns(
        _describe_numbers, tuple(summary.index), workspace.design_spec
    )
    for position, (name, values) in enumerate(statistics.items(), start=3):
        summary.insert(position, name, values)
    if labels := workspace.dataset.table.labels:
        summary.insert(0, "label", [labels.get(name, "") for name in summary.index])
    render_table(
        summary,
        column_config={
            "histogram": st.column_config.BarChartColumn(y_min=0, color="blue"),
            **dict.fromkeys(("mean", "SD"), st.column_config.TextColumn(alignment="right")),
        },
        height=min(_HEADER_HEIGHT + _ROW_HEIGHT * len(summary), _MAX_TABLE_HEIGHT),
        row_height=_ROW_HEIGHT,
    )


def _describe_numbers(columns: Columns, names: tuple[str, ...], spec: DesignSpec) -> pd.DataFrame:
    """Return the n of each of `names`, and a number's mean and SD as text."""
    rows = repeat_rows(columns.row_indices, columns, spec)
    table = descriptives.describe_columns(columns, names, rows)
    is_numeric = [columns[name].kind in NUMERIC_KINDS for name in names]
    texts = table[["mean", "sd"]].map(format_number).rename(columns={"sd": "SD"})
    return pd.concat([table["n"], texts[is_numeric]], axis=1).fillna("")


def render_correlations_tab(workspace: Workspace) -> None:
    """Render the correlations between chosen columns, each with its p-value and its n."""
    columns = workspace.columns
    setting = workspace.view["correlate"]
    model_columns = [workspace.target, *workspace.list_predictors(*NUMERIC_KINDS)]
    default = model_columns[:DEFAULT_CORRELATED_COUNT]
    names = widgets.render_multiselect(
        setting._replace(value=default if setting.value is None else setting.value),
        "Columns",
        workspace.call_on_columns(list_target_columns),
    )
    if len(names) < 2:
        st.info("Choose two or more columns.")
        return
    rows = repeat_rows(columns.row_indices, columns, workspace.design_spec)
    table = build_correlation_table(columns, names, rows, has_p_values=True)
    st.html(table_formats.to_html(table))
    render_download_button("Excel", "correlations.xlsx", partial(table_formats.to_xlsx, table))


def _render_column_search(workspace: Workspace, names: list[str]) -> list[str]:
    """Render a search box, and return the `names` that contain its text, ignoring case."""
    query = widgets.render_text_input(
        workspace.view["find"], "Find columns", placeholder="Part of a name"
    )
    matches = [name for name in names if query.casefold() in name.casefold()]
    listed_count = min(len(matches), MAX_LISTED_COLUMNS)
    st.caption(f"Showing {listed_count} of {format_count(len(matches), 'column')}.")
    return matches


def render_charts_tab(workspace: Workspace) -> None:
    """Render the correlation matrix, and a chart of the target against each predictor."""
    design = workspace.design
    if any(encoder.kind != "category" for encoder in design.encoders.values()):
        render_chart(workspace.cache.call_cached(overview.plot_correlations, design))
    st.subheader("The target against each predictor", anchor=False)
    names = list(design.encoders)
    predictors = widgets.render_pagination(
        workspace.view["first_chart"],
        "Predictors",
        names,
        CHARTS_PER_PAGE,
        format_page=lambda span: f"{names[span.start]} to {names[span.stop - 1]}",
        width=360,
    )
    if len(design.train_rows) > overview.MAX_SCATTER_POINTS:
        st.caption(
            f"Each shows about {overview.MAX_SCATTER_POINTS} of {len(design.train_rows):,} rows: "
            "a sample, with the extremes."
        )
    figures = [
        workspace.cache.call_cached(overview.plot_target_against_predictor, design, predictor)
        for predictor in predictors
    ]
    render_chart_grid(figures, column_count=3)
