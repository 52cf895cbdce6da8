"""The Data page: the import report, column summaries, and the terms and rows of every model."""

import streamlit as st

from lrdash.ui import shell
from lrdash.ui.components import widgets
from lrdash.ui.components.display import escape_markdown
from lrdash.ui.state.control_labels import describe_error
from lrdash.ui.views.data import columns, implausible_zeros, import_report, rows, terms
from lrdash.utils.errors import UserFacingError

TAB_LABELS = {
    "table": "Table",
    "columns": "Columns",
    "correlations": "Correlations",
    "charts": "Charts",
    "terms": "Terms",
    "rows": "Rows",
}

workspace = shell.open_page()
with st.container():
    try:
        shell.render_heading(
            workspace,
            "Data",
            "Check how it was read, and shape it. What you set here applies to every method.",
        )
    except UserFacingError as error:
        # The design cannot be built. The page continues, since its controls can correct that.
        st.error(escape_markdown(describe_error(error)))
        has_design = False
    else:
        has_design = True
    implausible_zeros.render_implausible_zeros(workspace)

tab_id, tab_container = widgets.render_tabs(workspace.view["data_tab"], TAB_LABELS)
with tab_container:
    if tab_id == "table":
        import_report.render_import_report(workspace.dataset.source, workspace.dataset.table)
    elif tab_id == "columns":
        columns.render_columns_tab(workspace)
    elif tab_id == "correlations":
        columns.render_correlations_tab(workspace)
    elif tab_id == "charts":
        if has_design:
            columns.render_charts_tab(workspace)
    elif tab_id == "terms":
        terms.render_controls(workspace)
        if has_design:
            terms.render_summary(workspace.design)
    else:
        rows.render_controls(workspace)
        if has_design:
            rows.render_summary(workspace.design)
