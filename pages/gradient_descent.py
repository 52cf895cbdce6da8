"""The gradient descent page."""

from dataclasses import replace

import streamlit as st

from lrdash import GradientDescent
from lrdash.methods.gradient_descent import BATCH_SIZE, FLOOR, RATE
from lrdash.report.charts import paths
from lrdash.ui import shell
from lrdash.ui.components import controls, widgets
from lrdash.ui.views.lessons import line_fitting
from lrdash.ui.views.model import tabs
from lrdash.ui.views.model.learning_rates import compute_descent_rates

# Each variant of descent is identified by its initial batch size.
FULL_BATCH = 0
MINI_BATCH = 32
STOCHASTIC = 1
VARIANT_LABELS = {FULL_BATCH: "Batch", MINI_BATCH: "Mini", STOCHASTIC: "Stochastic"}
MINI_BATCH_SIZES = [2**exponent for exponent in range(1, 9)]
DECAY_LABELS = {False: "Constant η", True: "η / (t + 1) + a"}

page = shell.open_method_page(GradientDescent)
batch_size = page["batch_size"].value or FULL_BATCH
variant = MINI_BATCH if batch_size > 1 else batch_size
has_decay = page["decay"].value


# A rate and a step count that suit one variant or schedule do not suit another, so both are reset.
def set_variant(new_variant: int) -> None:
    new_batch_size = None if new_variant == FULL_BATCH else new_variant
    page.update_settings(batch_size=new_batch_size, rate=None, floor=None, steps=None)


def set_decay(decay: bool) -> None:
    page.update_settings(decay=decay, rate=None, steps=None)


with st.sidebar:
    # The batch size slider is bound under the setting's name, so this control needs another.
    variant_setting = page["batch_size"]._replace(
        name=f"{page['batch_size'].name} kind", value=variant, set=set_variant
    )
    widgets.render_segmented_control(
        variant_setting,
        "Each step uses",
        VARIANT_LABELS,
        help="Batch uses all the rows, mini-batch a few, and stochastic one.",
    )
    if variant == MINI_BATCH:
        controls.render_parameter_slider(page, BATCH_SIZE, MINI_BATCH_SIZES, batch_size)
    decay_setting = page["decay"]._replace(set=set_decay)
    widgets.render_segmented_control(decay_setting, "Learning rate schedule", DECAY_LABELS)

    rates = page.cache.call_cached(compute_descent_rates, page.get_linear_model())
    stable_limit = rates.max_stable_rate
    rate_help = f"The largest stable constant rate is {controls.format_compact(stable_limit)}."
    # The slider extends past the stable limit, and further for a rate that decays.
    max_rate = stable_limit * (30 if has_decay else 3)
    rate_options = controls.list_round_values(stable_limit / 1000, max_rate)
    controls.render_parameter_slider(page, replace(RATE, help=rate_help), rate_options, rates.rate)
    if has_decay:
        stable_rates = [rate for rate in rate_options if rate <= stable_limit]
        controls.render_parameter_slider(page, FLOOR, [0, *stable_rates], rates.floor)

    controls.render_tuning_controls(page)
    model = page.get_linear_model()
    controls.render_scaling_control(page)
    hidden_parameters = []
    if not has_decay:
        hidden_parameters.append("floor")
    if variant == FULL_BATCH:
        hidden_parameters.extend(["batch_size", "seed"])
    controls.render_advanced_settings(page, hidden_parameters)

tabs.render_model_tabs(
    page,
    build_figures=lambda: [paths.plot_descent_loss(model), paths.plot_descent_trace(model)],
    render_lesson=line_fitting.render_descent_lesson,
)
