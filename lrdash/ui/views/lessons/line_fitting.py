"""The lessons on least squares and gradient descent."""

from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from lrdash.analysis.fitted_model import LinearModel
from lrdash.analysis.inspection.coefficient_plane import CoefficientPlane, make_coefficient_plane
from lrdash.analysis.models.scaling import fit_scaling
from lrdash.data.design.terms import INTERCEPT
from lrdash.methods.linalg.spectrum import compute_spectrum
from lrdash.report import style
from lrdash.report.charts.paths import SCALING_LABELS
from lrdash.report.lessons import line_fitting
from lrdash.ui.components import widgets
from lrdash.ui.components.controls import format_compact
from lrdash.ui.components.display import escape_markdown, render_chart, render_chart_grid
from lrdash.ui.state.binding import Setting
from lrdash.ui.state.method_page import MethodPage
from lrdash.ui.views.lessons.common import (
    describe_fixed_terms,
    list_terms_by_size,
    render_explanation,
    render_term_selector,
)
from lrdash.ui.views.model.learning_rates import compute_descent_rates
from lrdash.utils.formatting import format_count, format_number

MAX_MARKERS = 150
SLIDER_OPTION_COUNT = 201
MIN_RATE_FRACTION = 0.001  # of the largest stable learning rate
MAX_STABLE_RATE_FRACTION = 0.9


class _SliderRange(NamedTuple):
    """A slider's range, which is symmetric about its default value."""

    default: float
    half_width: float


class _LineSliders(NamedTuple):
    """The sliders for the user's line, which is given by its slope and its height at `pivot_x`."""

    pivot_x: float
    height: _SliderRange
    slope: _SliderRange


def render_ols_lesson(page: MethodPage) -> None:
    """Render a line that the user fits manually, beside the least-squares line."""
    model = page.get_linear_model()
    design = model.design
    has_intercept = model.spec.design.intercept
    _render_ols_explanation(has_intercept)
    term_column, height_column, slope_column = st.columns([2, 3, 3], gap="medium")
    with term_column:
        term_name = render_term_selector(page, "term", "One term", list_terms_by_size(model))
    term_index = design.term_names.index(term_name)
    plane = page.cache.call_cached(_make_intercept_slope_plane, model, term_index)
    markers = page.cache.call_cached(_make_residual_markers, model, term_index)
    if has_intercept:
        ols_line = plane.optimum
    else:
        ols_line = np.array([0, model.fitted_path.get_slopes(0)[term_index]])

    sliders = _compute_line_sliders(plane, markers, float(ols_line[1]), has_intercept)
    view = page.view.with_prefix(f"by_hand.{design.target.label}.{term_name}")
    height = None
    if has_intercept:
        with height_column:
            label = _format_height_label(term_name, sliders.pivot_x)
            height = _render_line_slider(view["height"], label, sliders.height)
    with slope_column:
        slope = _render_line_slider(view["slope"], "Slope", sliders.slope)
    intercept = 0.0 if height is None else height - slope * sliders.pivot_x
    user_line = np.array([intercept, slope])

    fixed_terms_note = describe_fixed_terms(model, plotted_count=1)
    if fixed_terms_note:
        st.caption(fixed_terms_note)
    plot_line = line_fitting.plot_line_with_residuals
    render_chart_grid(
        [
            plot_line(plane, markers, user_line, "Your line", style.AMBER),
            plot_line(plane, markers, ols_line, "Least squares", style.BLUE),
        ]
    )


def _make_intercept_slope_plane(model: LinearModel, term_index: int) -> CoefficientPlane:
    path = model.fitted_path
    return make_coefficient_plane(
        path.scaling, path.get_slopes(0), None, term_index, is_scaled=False
    )


def _make_residual_markers(model: LinearModel, term_index: int) -> style.Trace:
    plane = _make_intercept_slope_plane(model, term_index)
    return line_fitting.make_partial_residual_markers(plane, MAX_MARKERS)


def _compute_line_sliders(
    plane: CoefficientPlane, markers: style.Trace, ols_slope: float, has_intercept: bool
) -> _LineSliders:
    """Return slider ranges that include the least-squares line, but do not start on it."""
    x_range = np.ptp(markers["x"])
    y_range = np.ptp(markers["y"])
    x_mean = plane.means[1]
    # If x is far from zero, any rotation about the intercept moves the line off the chart.
    pivot_x = float(x_mean) if abs(x_mean) > 2 * x_range else 0.0
    height = _SliderRange(
        default=float(plane.optimum @ plane.means),  # the mean of y
        half_width=y_range / 2 + 1.2 * abs(plane.optimum[1] * (x_mean - pivot_x)),
    )
    slope = _SliderRange(
        # With no intercept, a horizontal line is at y = 0, which can be off the chart.
        default=0.0 if has_intercept else 0.8 * ols_slope,
        half_width=max(2 * y_range / (x_range or 1), 1.5 * abs(ols_slope)),
    )
    return _LineSliders(pivot_x, height, slope)


def _format_height_label(term_name: str, pivot_x: float) -> str:
    if not pivot_x:
        return "Intercept"
    return f"Height at {escape_markdown(term_name)} = {format_compact(pivot_x)}"


def _render_line_slider(setting: Setting, label: str, slider_range: _SliderRange) -> float:
    offsets = slider_range.half_width * np.linspace(-1, 1, SLIDER_OPTION_COUNT)
    options = (slider_range.default + offsets).tolist()
    is_in_range = widgets.is_number(setting.value, options[0], options[-1])
    value = setting.value if is_in_range else slider_range.default
    widgets.render_slider(
        setting._replace(value=value), label, options, lambda option: format_number(option, 5)
    )
    return value


def _render_ols_explanation(has_intercept: bool) -> None:
    if has_intercept:
        objective = r"\min_{b,\,w}\ \text{RSS} = \sum_i (y_i - b - x_i^\top w)^2"
    else:
        objective = r"\min_w\ \text{RSS} = \sum_i (y_i - x_i^\top w)^2"
    render_explanation(
        objective,
        r"w = (X^\top X)^{-1} X^\top y",
        "Each vertical line is a residual. Least squares makes the sum of their squares as small "
        "as it can be: try to beat it. **Use it** when rows far outnumber predictors and you want "
        "effects with error bars. **It fails** when predictors are so collinear that coefficients "
        "swing, and a single far-off row can drag it, because squaring magnifies large residuals.",
    )
    st.markdown(
        "**How lrdash computes it.** Forming $X^\\top X$ can lose half of the digits, so lrdash "
        "factors $X = QR$ and solves $Rw = Q^\\top y$, which gives the same $w$. "
        + ("Here $X$ includes a column of ones, for the intercept." if has_intercept else "")
    )


def render_descent_lesson(page: MethodPage) -> None:
    """Render the trajectories of batch, mini-batch and stochastic descent on two coefficients."""
    model = page.get_linear_model()
    term_names = list_terms_by_size(model)
    intercept_names = [INTERCEPT] if model.spec.design.intercept else []
    coefficient_names = intercept_names + term_names
    if len(coefficient_names) < 2:
        st.info("This picture needs two coefficients. Add a predictor or the intercept.")
    else:
        _render_trajectories(page, model, term_names, coefficient_names)
    render_explanation(
        r"\min_w\ J(w) = \frac{1}{2n}\lVert y - Zw\rVert^2",
        r"w \leftarrow w + \frac{\eta}{n}\,Z^\top(y - Zw)",
        "Red is your model. The other routes move only these two coefficients, at the sidebar's "
        "learning rate as a share of their own stable limits. "
        "Each step goes straight downhill, across the contours. Batch descent measures the slope "
        "on every row; mini-batch on 16 and stochastic on one, so their steps are cheap but "
        "wander. **Use it** when data is too large for anything else. **It fails** when the rate "
        "is too high, and crawls when predictors are unscaled or collinear.",
    )


def _render_trajectories(
    page: MethodPage, model: LinearModel, term_names: list[str], coefficient_names: list[str]
) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        second_name = render_term_selector(page, "term", "Coefficient", term_names)
        other_names = [name for name in coefficient_names if name != second_name]
        first_name = render_term_selector(page, "other", "Against", other_names)
        is_scaled = widgets.render_toggle(
            page.view["scaled"],
            "Scale predictors",
            default=model.spec.scaling != "none",
            help="Unscaled, the bowl becomes a long thin valley and descent crawls along it.",
        )
    plotted_count = 1 if first_name == INTERCEPT else 2
    fixed_count = len(term_names) - plotted_count
    if fixed_count > 0:
        st.caption(f"The contours hold {format_count(fixed_count, 'more term')} at least squares.")
    first_index = None if first_name == INTERCEPT else model.design.term_names.index(first_name)
    second_index = model.design.term_names.index(second_name)
    figure = page.cache.call_cached(_plot_trajectories, model, first_index, second_index, is_scaled)
    render_chart(figure)


def _plot_trajectories(
    model: LinearModel,
    first_index: int | None,
    second_index: int,
    is_scaled: bool,
) -> go.Figure:
    """Plot descent on two coefficients, with the others fixed at their least-squares values.

    first_index: a term's index, or None for the intercept.
    """
    path = model.fitted_path
    ols_coefficients = compute_spectrum(path.problem).ols_coefficients
    ols_slopes = path.expand_coefficients(ols_coefficients) / path.scaling.divisor
    scaling_name = model.spec.scaling
    scaling = path.scaling
    if scaling_name == "none":  # the lesson's toggle still needs a scaling to turn on
        scaling_name = "sd"
        scaling = fit_scaling(path.subset, "sd")[0]
    plane = make_coefficient_plane(scaling, ols_slopes, first_index, second_index, is_scaled)
    units = SCALING_LABELS[scaling_name] if is_scaled else ""
    rates = compute_descent_rates(model)
    rate_fraction = max(rates.rate / rates.max_stable_rate, MIN_RATE_FRACTION)
    if not model.has_diverged:  # a rate that decays may start above the limit
        rate_fraction = min(rate_fraction, MAX_STABLE_RATE_FRACTION)
    return line_fitting.plot_descent_trajectories(model, plane, rate_fraction, units)
