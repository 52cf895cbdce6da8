"""The ridge page."""

import streamlit as st

from lrdash import Ridge
from lrdash.methods.ridge import TEXTBOOK_PENALTIES
from lrdash.report.charts import paths
from lrdash.ui import shell
from lrdash.ui.components import controls, widgets
from lrdash.ui.views.lessons import penalties
from lrdash.ui.views.model import tabs

page = shell.open_method_page(Ridge)
with st.sidebar:
    controls.render_tuning_controls(page)
    model = page.get_linear_model()
    controls.render_scaling_control(page)
    controls.render_textbook_button(
        page,
        "variance scaling, and λ = e^(i − 10) for i = 0 to 29.",
        scaling="variance",
        grid=TEXTBOOK_PENALTIES,
    )
    if page.spec.grid:
        # The toggle exists only while it is on, so any change to it clears the grid.
        grid_setting = page["grid"]._replace(
            value=True, set=lambda _: page.update_settings(grid=None)
        )
        widgets.render_toggle(grid_setting, "Only the textbook's 30 penalties")
    controls.render_advanced_settings(page)

tabs.render_model_tabs(
    page,
    build_figures=lambda: [paths.plot_coefficient_trace(model), paths.plot_validation_curve(model)],
    render_lesson=penalties.render_ridge_lesson,
)
