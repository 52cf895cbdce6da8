"""The least-angle regression page."""

import streamlit as st

from lrdash import LARS
from lrdash.report import summaries, tables
from lrdash.report.charts import paths
from lrdash.ui import shell
from lrdash.ui.components import controls, widgets
from lrdash.ui.components.display import escape_markdown, render_table
from lrdash.ui.views.lessons import steps
from lrdash.ui.views.model import tabs

MAX_UNSCROLLED_STEPS = 40

page = shell.open_method_page(LARS)
with st.sidebar:
    widgets.render_segmented_control(
        page["lasso"],
        "Path",
        {False: "Plain LARS", True: "Lasso"},
        help="With the lasso rule, a term whose coefficient returns to zero leaves the model.",
    )
    controls.render_tuning_controls(page)
    model = page.get_linear_model()
    controls.render_advanced_settings(page)


def render_step_table() -> None:
    st.subheader("Entries and exits", anchor=False)
    step_table = tables.build_lars_step_table(model)
    st.markdown(escape_markdown(summaries.describe_lars_exits(model)))
    is_scrolled = len(step_table) > MAX_UNSCROLLED_STEPS
    render_table(step_table, width="content", height="auto" if is_scrolled else "content")


tabs.render_model_tabs(
    page,
    build_figures=lambda: [paths.plot_lars_path(model), paths.plot_validation_curve(model)],
    render_lesson=steps.render_lars_lesson,
    render_footer=render_step_table,
)
