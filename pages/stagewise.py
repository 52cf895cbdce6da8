"""The forward stagewise page."""

import streamlit as st

from lrdash import Stagewise
from lrdash.methods.stagewise import STEP_SIZE, compute_default_step_size
from lrdash.report.charts import paths
from lrdash.ui import shell
from lrdash.ui.components import controls
from lrdash.ui.views.lessons import steps
from lrdash.ui.views.model import tabs

page = shell.open_method_page(Stagewise)
with st.sidebar:
    problem = page.get_linear_model().fitted_path.penalised_problem
    if problem.z.size:  # it is empty if every term is unpenalised
        default_step_size = compute_default_step_size(problem)
        step_size = page["step_size"].value or default_step_size
        options = controls.list_round_values(default_step_size / 10, default_step_size * 100)
        controls.render_parameter_slider(page, STEP_SIZE, options, step_size)
    controls.render_tuning_controls(page)
    model = page.get_linear_model()
    controls.render_scaling_control(page)
    controls.render_textbook_button(
        page,
        "variance scaling, and 5,000 steps of 0.001.",
        scaling="variance",
        step_size=0.001,
        steps=5000,
    )
    controls.render_advanced_settings(page)

tabs.render_model_tabs(
    page,
    build_figures=lambda: [paths.plot_coefficient_trace(model), paths.plot_validation_curve(model)],
    render_lesson=steps.render_stagewise_lesson,
)
