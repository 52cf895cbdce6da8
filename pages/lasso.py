"""The lasso page."""

import streamlit as st

from lrdash import Lasso
from lrdash.report.charts import paths
from lrdash.ui import shell
from lrdash.ui.components import controls
from lrdash.ui.views.lessons import penalties
from lrdash.ui.views.model import tabs

page = shell.open_method_page(Lasso)
with st.sidebar:
    controls.render_tuning_controls(page)
    model = page.get_linear_model()
    controls.render_scaling_control(page)
    controls.render_advanced_settings(page)

tabs.render_model_tabs(
    page,
    build_figures=lambda: [paths.plot_coefficient_trace(model), paths.plot_validation_curve(model)],
    render_lesson=penalties.render_lasso_lesson,
)
