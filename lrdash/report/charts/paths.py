"""Coefficient paths, loss curves and validation curves against a method's tuning parameter."""

from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go

from lrdash.analysis.fitted_model import FittedModel, LinearModel
from lrdash.analysis.spec import SELECTION_RULES
from lrdash.methods.base import Parameter
from lrdash.methods.linalg.spectrum import compute_spectrum
from lrdash.report import style
from lrdash.report.style import AMBER, BLUE, GREEN, GREY, RED, Axis, Trace, escape_plotly
from lrdash.report.tables import list_lars_events
from lrdash.utils.arrays import Array, Indices, select_evenly_spaced

MAX_LABELLED_TERMS = 12  # a path with up to this many terms has them all in the legend
MAX_LABELLED_TERMS_IF_TRUNCATED = 8
MAX_BACKGROUND_TERMS = 150
MAX_LINEAR_AXIS_STEPS = 300
MAX_UNIT_TICKS = 15  # an integer axis with up to this many values has a tick at each
TERM_COUNT_ANNOTATIONS = 9
MARKER_CLEARANCE = 0.035  # as a fraction of the x axis; about one marker's width
DASH_STYLES = ("solid", "dash", "dot")

SCALING_LABELS = {"sd": "per SD", "none": "data's units", "variance": "per variance"}


class _CoefficientLines(NamedTuple):
    """The lines of a coefficient path, the terms in their legend, and a subtitle on the others."""

    traces: list[Trace]
    labelled_terms: Indices
    subtitle: str


def format_coefficient_title(model: FittedModel) -> str:
    """Return the title of an axis of scaled coefficients, such as "coefficient (per SD)"."""
    return f"coefficient ({SCALING_LABELS[model.spec.scaling]})"


def select_leading_terms(model: LinearModel, max_count: int) -> Indices:
    """Return the indices of up to `max_count` terms that are nonzero somewhere on the path.

    Terms are ranked by their standardised coefficient in `model`, and then by their relative size
    along the whole path.
    """
    path = model.fitted_path
    indices = np.append(style.select_path_indices(len(path.tuning_values), 60), model.index)
    magnitudes = np.abs(path.coefficients[indices]) * path.scaling.sd / path.scaling.divisor
    max_magnitudes = np.maximum(magnitudes.max(axis=1, keepdims=True), 1e-300)  # avoids 0 / 0
    path_scores = (magnitudes / max_magnitudes).sum(axis=0)
    # The last key of lexsort is the primary one.
    sort_keys = (-path_scores, -magnitudes[-1], path_scores == 0)
    return np.lexsort(sort_keys)[: min(max_count, np.count_nonzero(path_scores))]


def plot_coefficient_trace(model: LinearModel) -> go.Figure:
    """Plot the coefficient path and, if the method selects terms, the number that are nonzero."""
    lines = _make_coefficient_lines(model)
    title = _choose_title(model, quantity="Coefficients", default="Coefficient trace")
    if not model.method.selects_terms:
        return _make_coefficient_figure(model, lines.traces, title, lines.subtitle)
    return _make_coefficient_figure(
        model,
        lines.traces,
        title,
        f"Top: the number of selected terms. {lines.subtitle}",
        annotations=_make_term_count_annotations(model),
        margin=style.make_margin(64, style.LEGEND_MARGIN),
    )


def plot_lars_path(model: LinearModel) -> go.Figure:
    """Plot the coefficient path, with a marker wherever a term enters or leaves the active set."""
    traces, _, subtitle = _make_coefficient_lines(model)
    all_events = list_lars_events(model)
    # A term that enters in a step is last zero at the end of the previous step.
    for event, step_offset, symbol, colour in (
        ("enters", -1, "triangle-up", GREEN),
        ("leaves", 0, "x", RED),
    ):
        events = all_events[all_events["event"] == event]
        if len(events):
            markers = style.make_markers(
                events["step"].to_numpy() + step_offset,
                np.zeros(len(events)),
                colour,
                f"a term {event}",
                size=9,
                symbol=symbol,
                text=[f"{escape_plotly(term)} {event}" for term in events["term"]],
                hoverinfo="text",
            )
            traces.append(markers)
    return _make_coefficient_figure(model, traces, "The LARS path", subtitle)


def plot_descent_trace(model: LinearModel) -> go.Figure:
    """Plot the coefficients at each step of gradient descent, and their least-squares values."""
    path = model.fitted_path
    traces, labelled_terms, subtitle = _make_coefficient_lines(model)
    colours = style.assign_term_colours(model.design)
    ols_coefficients = path.expand_coefficients(compute_spectrum(path.problem).ols_coefficients)
    ols_markers = style.make_markers(
        np.full(len(labelled_terms), path.tuning_values[-1]),
        ols_coefficients[labelled_terms],
        [colours[term] for term in labelled_terms],
        "least squares",
        size=10,
        symbol="diamond-open",
    )
    return _make_coefficient_figure(model, [*traces, ols_markers], "Coefficients by step", subtitle)


def plot_descent_loss(model: LinearModel) -> go.Figure:
    """Plot the training loss at each step of gradient descent, and its least-squares minimum."""
    path = model.fitted_path
    problem = path.problem
    indices = _select_plotted_indices(model)
    steps = path.tuning_values[indices]
    losses = model.validated_path.training_mse[indices] / 2
    min_rss = problem.compute_rss(compute_spectrum(problem).ols_coefficients)
    min_loss = min_rss / (2 * problem.total_weight)

    step_range: Any = steps[[0, -1]] if len(steps) else []
    traces = [
        style.make_line(steps, losses, RED if path.solution.has_diverged else BLUE, "descent"),
        style.make_line(
            step_range, [min_loss, min_loss], GREEN, "least squares", width=1.5, dash="dash"
        ),
    ]
    # A log axis suits a wide range of losses, unless their minimum is numerically zero.
    y_title = "loss J = RSS / 2n"
    if len(losses) and losses.max() > 30 * losses.min() and min_loss > 1e-12 * losses[0]:
        y_axis = style.make_log_axis(y_title, losses)
    else:
        y_axis = style.make_axis(y_title)
    return _make_path_figure(model, traces, "Loss by step", y_axis)


def plot_validation_curve(model: FittedModel) -> go.Figure:
    """Plot the training and cross-validated RMSE, and the model that each selection rule picks."""
    tuning_values = model.fitted_path.tuning_values
    curve = model.validated_path.curve
    cv_rmse = np.sqrt(np.maximum(curve.mse, 0))
    lower = np.sqrt(np.maximum(curve.mse - curve.std_error, 0))
    upper = np.sqrt(np.maximum(curve.mse + curve.std_error, 0))

    indices = _select_plotted_indices(model)
    x = tuning_values[indices]
    training_rmse = np.sqrt(model.validated_path.training_mse[indices])
    traces = [
        style.make_band(x, lower[indices], upper[indices], BLUE, "", opacity=0.15),
        style.make_line(
            x, training_rmse, GREY, "training", width=1.5, dash="dash", hoverinfo="skip"
        ),
        style.make_line(x, cv_rmse[indices], BLUE, "cross-validated ± 1 SE", hoverinfo="skip"),
    ]
    for rule, label, colour, symbol in (
        ("min", "minimum error", RED, "circle"),
        ("1se", "within 1 SE", AMBER, "diamond"),
    ):
        selected = [curve.select_index(rule)]
        marker = style.make_markers(
            tuning_values[selected],
            cv_rmse[selected],
            colour,
            label,
            symbol=symbol,
            hoverinfo="skip",
        )
        traces.append(marker)
    clickable = _select_clickable_indices(model, indices)
    traces.append(_make_click_targets(tuning_values[clickable], cv_rmse[clickable]))

    y_axis = style.make_axis(f"RMSE of {escape_plotly(model.design.target.label, 30)}")
    # Overfitted models can be worse by orders of magnitude, which would flatten the other points.
    y_limit = 1.5 * max(cv_rmse[0], 1.5 * cv_rmse.min())
    if upper.max() > y_limit:
        y_axis["range"] = [0.9 * training_rmse.min(), y_limit]
    title = _choose_title(model, quantity="Error", default="Validation curve")
    return _make_path_figure(model, traces, title, y_axis)


def _select_clickable_indices(model: FittedModel, indices: Indices) -> Indices:
    """Return the indices of the rules' markers, and those of `indices` that are not next to one.

    Plotly selects the nearest point, so a neighbour under a marker would take its clicks.
    """
    curve = model.validated_path.curve
    marked = np.unique([curve.select_index(rule) for rule in SELECTION_RULES])
    positions = model.fitted_path.tuning_values
    if _uses_log_axis(model):
        positions = np.log(np.maximum(positions, positions[indices].min()))
    distances = np.abs(positions[indices, None] - positions[marked]).min(axis=1)
    return np.union1d(indices[distances > MARKER_CLEARANCE * np.ptp(positions)], marked)


def _make_click_targets(tuning_values: Array, rmse: Array) -> Trace:
    """Return a transparent marker for each model, because Plotly cannot select part of a line."""
    return style.make_markers(
        tuning_values,
        rmse,
        style.with_opacity(BLUE, 0),
        size=1,
        hoverinfo=None,
        meta=style.TUNING_VALUES_ROLE,
        customdata=tuning_values,
        hovertemplate="%{x}: RMSE %{y}<br>Click to choose this model<extra></extra>",
    )


def _make_coefficient_lines(model: LinearModel) -> _CoefficientLines:
    """Return a coloured line for each leading term, above grey lines for the other terms."""
    path = model.fitted_path
    indices = _select_plotted_indices(model)
    x = path.tuning_values[indices]
    coefficients = path.coefficients[indices]

    leading_terms = select_leading_terms(model, MAX_LABELLED_TERMS + MAX_BACKGROUND_TERMS)
    labelled_count = len(leading_terms)
    if labelled_count > MAX_LABELLED_TERMS:
        candidates = leading_terms[:MAX_LABELLED_TERMS_IF_TRUNCATED]
        labelled_count = int(np.count_nonzero(path.coefficients[model.index, candidates]))
    labelled_terms = np.sort(leading_terms[:labelled_count])
    background_terms = leading_terms[labelled_count:]

    traces = []
    subtitle = ""
    if len(background_terms):
        traces.append(_make_background_lines(x, coefficients, background_terms))
        if labelled_count:
            subtitle = f"{len(background_terms)} smaller ones are grey."
        else:
            subtitle = "This model has no terms to name."

    term_colours = style.assign_term_colours(model.design)
    used_colours: list[str] = []
    for term in labelled_terms:
        colour = term_colours[term]
        # The palette repeats, so terms of the same colour get different dash styles.
        dash = DASH_STYLES[used_colours.count(colour) % len(DASH_STYLES)]
        used_colours.append(colour)
        label = style.make_term_label(model.design, model.design.term_names[term], 28)
        traces.append(style.make_line(x, coefficients[:, term], colour, label, width=2, dash=dash))
    return _CoefficientLines(traces, labelled_terms, subtitle)


def _make_background_lines(x: Array, coefficients: Array, terms: Indices) -> Trace:
    """Return the paths of `terms` as one low-resolution trace."""
    indices = style.select_path_indices(len(x), 40)
    joined_x = style.join_polylines([x[indices]] * len(terms))
    joined_y = style.join_polylines(coefficients[indices][:, terms].T)
    return style.make_line(joined_x, joined_y, style.with_opacity(GREY, 0.35), width=1)


def _make_term_count_annotations(model: LinearModel) -> list[dict[str, Any]]:
    """Return labels above the plot area that give the number of nonzero coefficients."""
    path = model.fitted_path
    indices = _select_plotted_indices(model)
    indices = indices[select_evenly_spaced(len(indices), TERM_COUNT_ANNOTATIONS)]
    positions = path.tuning_values[indices]
    if _uses_log_axis(model):
        positions = np.log10(positions)  # Plotly positions annotations on a log axis by exponent
    term_counts = np.count_nonzero(path.coefficients[indices], axis=1)
    common_options = {
        "y": 1,
        "yref": "paper",
        "yanchor": "bottom",
        "showarrow": False,
        "font": {"size": 11, "color": GREY},
    }
    return [
        {"x": position, "text": str(term_count)} | common_options
        for position, term_count in zip(positions, term_counts, strict=True)
    ]


def _make_coefficient_figure(
    model: FittedModel, traces: list[Trace], title: str, subtitle: str, **layout: Any
) -> go.Figure:
    y_axis = style.make_axis(format_coefficient_title(model), zeroline=True)
    return _make_path_figure(model, traces, title, y_axis, subtitle, **layout)


def _make_path_figure(
    model: FittedModel,
    traces: list[Trace],
    title: str,
    y_axis: Axis,
    subtitle: str = "",
    **layout: Any,
) -> go.Figure:
    """Return a figure against the tuning parameter, with a vertical line at the model's value."""
    if model.tuning_value or not _uses_log_axis(model):  # a log axis has no zero
        layout["shapes"] = [style.make_vertical_line(model.tuning_value)]
    x_axis = _make_tuning_axis(model)
    return style.make_figure(traces, title, x_axis, y_axis, subtitle, **layout)


def _make_tuning_axis(model: FittedModel) -> Axis:
    parameter = _get_tuning_parameter(model)
    tuning_values = model.fitted_path.tuning_values
    if parameter.is_integer:
        title = parameter.symbol
    else:
        title = parameter.label[0].lower() + parameter.label[1:]
    if _uses_log_axis(model):
        return style.make_log_axis(title, tuning_values)
    if parameter.is_integer and len(tuning_values) <= MAX_UNIT_TICKS:
        return style.make_axis(title, dtick=1)
    return style.make_axis(title)


def _select_plotted_indices(model: FittedModel) -> Indices:
    """Return a sample of path indices plus the model's, less any that the x axis cannot show."""
    tuning_values = model.fitted_path.tuning_values
    indices = np.union1d(style.select_path_indices(len(tuning_values)), [model.index])
    if _uses_log_axis(model):
        return indices[tuning_values[indices] > 0]
    return indices


def _uses_log_axis(model: FittedModel) -> bool:
    if _get_tuning_parameter(model).is_log_scale:
        return True
    # A long run to convergence makes nearly all of its progress in its first steps.
    last_step = model.fitted_path.tuning_values[-1]
    return not model.method.is_cross_validated and last_step > MAX_LINEAR_AXIS_STEPS


def _choose_title(model: FittedModel, quantity: str, default: str) -> str:
    """Return a title such as "Error by step" for an integer parameter, and otherwise `default`."""
    parameter = _get_tuning_parameter(model)
    return f"{quantity} by {parameter.symbol}" if parameter.is_integer else default


def _get_tuning_parameter(model: FittedModel) -> Parameter:
    assert model.method.tuning_parameter
    return model.method.tuning_parameter
