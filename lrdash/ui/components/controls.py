"""The sidebar controls that the method pages share."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import streamlit as st

from lrdash.analysis.fitted_model import FittedModel
from lrdash.methods.base import Parameter
from lrdash.report.style import select_path_indices
from lrdash.ui.components import widgets
from lrdash.ui.state.control_labels import CONTROL_LABELS
from lrdash.ui.state.method_page import MethodPage
from lrdash.ui.state.workspace import LEAVE_ONE_OUT, MAX_SEED, Workspace
from lrdash.utils.formatting import format_number

MAX_SLIDER_OPTIONS = 120
_ROUND_MANTISSAS = (1, 1.5, 2, 3, 5, 7)
_MANUAL_RULE = "manual"  # displayed while a tuning value is set; never stored
_RULE_LABELS = {"min": "Minimum", "1se": "1 SE", _MANUAL_RULE: "Manual"}
_SCALING_LABELS = {"sd": "SD", "variance": "Variance", "none": "None"}


def format_compact(value: float) -> str:
    """Format `value` to three significant digits."""
    return format_number(value, 3)


def list_round_values(low: float, high: float) -> list[float]:
    """Return the values of the series 1, 1.5, 2, 3, 5, 7, 10, 15, … from `low` to `high`."""
    exponents = range(int(np.floor(np.log10(low))), int(np.ceil(np.log10(high))))
    # Parsing gives the nearest float to each decimal, which multiplying by a power of 10 may not.
    values = [
        float(f"{mantissa}e{exponent}") for exponent in exponents for mantissa in _ROUND_MANTISSAS
    ]
    return [value for value in values if low <= value <= high]


def render_scaling_control(page: MethodPage) -> None:
    widgets.render_segmented_control(
        page["scaling"],
        CONTROL_LABELS["scaling"],
        _SCALING_LABELS,
        help="SD treats predictors alike whatever their units. The textbook divides by the "
        "variance.",
    )


def render_intercept_toggle(page: MethodPage) -> None:
    widgets.render_toggle(
        page["intercept"], "Intercept", help="Without one, the fit passes through zero."
    )


def render_parameter_slider(
    page: MethodPage,
    parameter: Parameter,
    options: Sequence[float],
    value: float,
    format_value: Callable[[float], str] | None = None,
) -> None:
    """Render a slider for one parameter of the page's method.

    value: the effective value, whether the user set it or it was computed from the data.
    format_value: formats an option. The default is the parameter's own format.
    """
    widgets.render_slider(
        page[parameter.name]._replace(value=value),
        parameter.label,
        options,
        format_value or parameter.format_value,
        help=parameter.help,
    )


def render_tuning_controls(
    page: MethodPage,
    format_value: Callable[[float], str] | None = None,
    **parameter_overrides: Any,
) -> FittedModel:
    """Render the selection rule and the slider of the tuning parameter, and return the model.

    format_value: formats an option of the slider.
    parameter_overrides: replacements for fields of the `Parameter`, such as `label` and `help`.
    """
    method = page.spec.method
    assert method.tuning_parameter
    parameter = replace(method.tuning_parameter, **parameter_overrides)
    rule_container = st.container()
    model = page.get_model()
    tuning_values = page.get_path().fitted_path.tuning_values
    if method.is_cross_validated:
        with rule_container:
            _render_rule_control(page, parameter, model.tuning_value)
    options = tuning_values[select_path_indices(len(tuning_values), MAX_SLIDER_OPTIONS)].tolist()
    render_parameter_slider(page, parameter, options, model.tuning_value, format_value)
    return model


def _render_rule_control(page: MethodPage, parameter: Parameter, tuning_value: float) -> None:
    def set_rule(rule: str) -> None:
        if rule == _MANUAL_RULE:
            page.update_settings(**{parameter.name: tuning_value, "rule": "min"})
        else:
            page.update_settings(**{parameter.name: None, "rule": rule})

    current_rule = page.spec.rule if page.spec.method.tuning_value is None else _MANUAL_RULE
    article = "the " if parameter.is_integer else ""  # an integer's symbol is a noun, as "step"
    widgets.render_segmented_control(
        page["rule"]._replace(value=current_rule, set=set_rule),
        f"Choose {article}{parameter.symbol} by",
        _RULE_LABELS,
        help="Cross-validation picks the model with the minimum error, or the simplest one "
        "within one standard error (1 SE) of that.",
    )


def render_advanced_settings(
    page: MethodPage, hidden_parameters: Collection[str] = (), show_intercept: bool = True
) -> None:
    """Render an expander with the rarely used controls and an exact input for each parameter.

    hidden_parameters: the names of parameters that have no effect under the current settings.
    show_intercept: False if the page renders the intercept toggle elsewhere.
    """
    with st.expander("More settings"):
        for parameter in page.spec.method.parameters:
            if parameter.name not in hidden_parameters:
                _render_exact_input(page, parameter)
        if page.spec.method.is_regularized:
            render_keep_control(page.workspace)
        if show_intercept:
            render_intercept_toggle(page)
        render_fold_controls(page.workspace)
        widgets.render_button("Reset this page", page.reset_settings, icon=":material/restart_alt:")


def _render_exact_input(page: MethodPage, parameter: Parameter) -> None:
    name = parameter.name
    default = getattr(type(page.spec.method)(), name)
    label = f"Exact {_format_inline_label(parameter.label)}"

    def set_value(value: float | None) -> None:
        with widgets.label_input_errors(label, name):
            page.update_settings(**{name: default if value is None else value})

    # The parameter's slider is bound under the setting's name, so this input needs another.
    setting = page[name]._replace(name=f"{page[name].name} exactly", set=set_value)
    widgets.render_number_input(setting, label, placeholder="automatic")


def _format_inline_label(label: str) -> str:
    """Return `label` for use inside a sentence: in lower case, except for a symbol like "L1"."""
    return label[0].lower() + label[1:] if label[1].islower() else label


def render_keep_control(workspace: Workspace) -> None:
    widgets.render_multiselect(
        workspace["keep"],
        CONTROL_LABELS["keep"],
        workspace.predictors,
        placeholder="Such as age or sex",
        help="Ridge, the lasso, the elastic net, LARS and stagewise never shrink or drop these.",
    )


def render_fold_controls(workspace: Workspace) -> None:
    """Render the controls for the number of folds and the seed, which all methods share."""
    fold_labels = {
        fold_count: "Leave one out" if fold_count == LEAVE_ONE_OUT else str(fold_count)
        for fold_count in workspace.fold_counts
    }
    widgets.render_select(
        workspace["folds"], CONTROL_LABELS["folds"], fold_labels, help="The same for every method."
    )
    widgets.render_integer_input(workspace["seed"], "Seed for folds and held-out rows", 0, MAX_SEED)


def render_textbook_button(
    page: MethodPage, description: str, toggles: Collection[str] = (), **page_values: Any
) -> None:
    """Render a button that replaces the page's settings by those of a textbook experiment.

    description: the end of the help text, which describes the experiment.
    toggles: the keys of the page's view state to turn on.
    page_values: the experiment's settings, as `MethodPage.update_settings` takes them.
    """
    tab = page.workspace.tab
    current_study = page.workspace.study

    def apply_experiment() -> None:
        study = current_study
        if study.id == "abalone":  # the textbook uses its own encoding of this sample
            study = tab.get_study("abalone-book")
            tab.app_state.set("sample", study.id)
        settings = study.settings.without_page(page.name).with_page(page.name, **page_values)
        study.history.push_settings(settings)
        for toggle in toggles:
            study.view.with_prefix(page.name).set(toggle, True)

    widgets.render_button(
        "Textbook settings",
        apply_experiment,
        page.name,
        icon=":material/menu_book:",
        width="stretch",
        help=f"As in *Machine Learning in Action*, chapter 8: {description}",
    )
