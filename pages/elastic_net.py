"""The elastic net page."""

import streamlit as st

from lrdash import ElasticNet
from lrdash.methods.elastic_net import L1_RATIO
from lrdash.report.charts import paths
from lrdash.ui import shell
from lrdash.ui.components import controls
from lrdash.ui.views.lessons import penalties
from lrdash.ui.views.model import tabs

L1_RATIO_OPTIONS = [step / 20 for step in range(21)]  # 0, 0.05, …, 1

page = shell.open_method_page(ElasticNet)
with st.sidebar:
    controls.render_parameter_slider(page, L1_RATIO, L1_RATIO_OPTIONS, page["l1_ratio"].value)
    controls.render_tuning_controls(page)
    model = page.get_linear_model()
    controls.render_scaling_control(page)
    controls.render_advanced_settings(page)

tabs.render_model_tabs(
    page,
    build_figures=lambda: [paths.plot_coefficient_trace(model), paths.plot_validation_curve(model)],
    render_lesson=penalties.render_elastic_net_lesson,
)
