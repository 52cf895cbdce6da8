"""Lesson charts for fitting one line, manually or by gradient descent.

They show a `CoefficientPlane`: two coefficients vary while all the others stay fixed.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go

from lrdash.analysis.fitted_model import LinearModel
from lrdash.analysis.inspection.coefficient_plane import CoefficientPlane
from lrdash.data.design.terms import INTERCEPT, evaluate_terms
from lrdash.methods.gradient_descent import GradientDescent
from lrdash.methods.path import CoefficientPath
from lrdash.report import style
from lrdash.report.lessons.animation import Frame, compute_axis_range, include_index, make_animation
from lrdash.report.style import AMBER, BLUE, GREEN, GREY, PINK, RED, Axis, Trace, escape_plotly
from lrdash.utils.arrays import Array, Indices
from lrdash.utils.formatting import format_number

MAX_SCATTER_POINTS = 300
MIN_DESCENT_STEPS = 40
MAX_DESCENT_STEPS = 20_000
CONVERGENCE_TOLERANCE = 1e-3  # the distance to the optimum, relative to that from the origin
CONVERGENCE_TIME_CONSTANTS = 7  # exp(−7) is just below the tolerance
CONSECUTIVE_FRAME_COUNT = 12  # the first steps are the largest, so each gets a frame
SPACED_FRAME_COUNT = 36
CONTOUR_RADII = (0.1, 0.25, 0.45, 0.7, 1, 1.35)  # relative to the contour through the origin
RIGHT_PANEL: dict[str, Any] = {"xaxis": "x2", "yaxis": "y2"}


class DescentVariant(NamedTuple):
    """A kind of gradient descent in the animation.

    batch_size: the number of rows in each step, or None for all of them.
    rate_divisor: divides a stable learning rate, so that the gradient noise averages out.
    """

    label: str
    colour: str
    batch_size: int | None
    rate_divisor: int = 1


FULL_BATCH = DescentVariant("batch", BLUE, batch_size=None)
MINI_BATCH = DescentVariant("mini-batch", AMBER, batch_size=16)
STOCHASTIC = DescentVariant("stochastic", PINK, batch_size=1, rate_divisor=4)
DESCENT_VARIANTS = (FULL_BATCH, MINI_BATCH, STOCHASTIC)


def make_partial_residual_markers(plane: CoefficientPlane, max_points: int) -> Trace:
    """Return markers for the partial residuals of the training rows against the second term."""
    design = plane.scaling.subset.design
    term = design.terms[plane.term_indices[1]]
    x = evaluate_terms(
        (term,), design.values, design.train_rows, np.empty((1, len(design.train_rows)))
    )[0]
    plotted = style.select_points(x, design.y[design.train_rows], max_points=max_points)
    rows = design.train_rows[plotted]
    return style.make_row_markers(design, rows, *plane.compute_partial_residuals(rows))


def make_loss_contours(plane: CoefficientPlane, optimum_label: str) -> list[Trace]:
    """Return the contours of the loss, and a marker at their centre, the least-squares optimum."""
    contours = np.array(
        [plane.compute_contour(plane.optimum * (1 - radius)) for radius in CONTOUR_RADII]
    )
    x = style.join_polylines(contours[..., 0])
    y = style.join_polylines(contours[..., 1])
    optimum_marker = style.make_markers(
        plane.optimum[:1], plane.optimum[1:], GREEN, optimum_label, size=15, symbol="star"
    )
    return [style.make_line(x, y, style.with_opacity(GREY, 0.45), width=1), optimum_marker]


def plot_line_with_residuals(
    plane: CoefficientPlane, row_markers: Trace, coefficients: Array, title: str, colour: str
) -> go.Figure:
    """Plot a line and its residuals, with the residual sum of squares in the title.

    plane: the unscaled plane of the intercept and one term.
    row_markers: the result of `make_partial_residual_markers` for `plane`.
    coefficients: (2,) the line's intercept and slope.
    """
    intercept, slope = coefficients
    x, y = row_markers["x"], row_markers["y"]
    residual_segments = style.make_line(
        style.join_polylines(np.column_stack([x, x])),
        style.join_polylines(np.column_stack([y, intercept + slope * x])),
        style.with_opacity(colour, 0.45),
        "residuals",
        width=1,
        hoverinfo="skip",
    )
    x_range = np.array([x.min(), x.max()])
    equation = _format_line_equation(intercept, slope, plane.names[1])
    line = style.make_line(x_range, intercept + slope * x_range, colour, equation, width=3)
    rss = float(plane.problem.compute_rss(coefficients))
    y_axis = style.make_axis(
        _format_target_title(plane, 40), range=compute_axis_range(y, padding=0.15)
    )
    return style.make_figure(
        [residual_segments, row_markers, line],
        f"{title}: RSS = {format_number(rss)}",
        escape_plotly(plane.names[1]),
        y_axis,
        style.describe_sampling(len(x), plane.problem.rows.row_count),
    )


def plot_descent_trajectories(
    model: LinearModel, plane: CoefficientPlane, rate_fraction: float, scaling_label: str
) -> go.Figure:
    """Animate gradient descent on the loss contours, beside the line that each iterate gives.

    Each of `DESCENT_VARIANTS` optimises only the two coefficients of `plane`. The trajectory of
    `model`, which optimises all coefficients, is projected onto the plane.

    rate_fraction: each variant's learning rate, as a fraction of its largest stable rate.
    scaling_label: the units of the coefficients, such as "per SD", or "" if they are unscaled.
    """
    variant_paths = _solve_descent_variants(plane, rate_fraction, model.tuning_value)
    steps = np.union1d(variant_paths[FULL_BATCH].tuning_values, [model.tuning_value])
    model_trajectory = _project_model_path(model, plane, steps)
    row_markers = make_partial_residual_markers(plane, MAX_SCATTER_POINTS)
    x_range = np.array([row_markers["x"].min(), row_markers["x"].max()])

    step_indices, start_index = _select_frame_steps(steps, model.tuning_value)
    frames = [
        _make_descent_frame(plane, variant_paths, model_trajectory, x_range, index, steps[index])
        for index in step_indices
    ]
    left_x_axis, left_y_axis = _make_coefficient_axes(plane, scaling_label)
    right_x_axis = style.make_axis(
        escape_plotly(plane.names[1], 40),
        domain=[0.52, 1],
        anchor="y2",
        range=compute_axis_range(x_range),
    )
    right_y_axis = style.make_axis(
        _format_target_title(plane, 20),
        anchor="x2",
        side="right",
        range=compute_axis_range(row_markers["y"]),
    )
    return make_animation(
        _make_static_traces(plane, row_markers, x_range),
        frames,
        left_x_axis | {"domain": [0, 0.48]},
        left_y_axis,
        start_index,
        xaxis2=right_x_axis,
        yaxis2=right_y_axis,
    )


def _solve_descent_variants(
    plane: CoefficientPlane, rate_fraction: float, model_step: float
) -> dict[DescentVariant, CoefficientPath]:
    """Run each variant on the plane's problem. All paths record the same steps.

    model_step: a step that the paths must include, up to `MAX_DESCENT_STEPS`.
    """
    problem = plane.problem
    is_stable = rate_fraction < 1
    rates = {}
    for variant in DESCENT_VARIANTS:
        method = GradientDescent(batch_size=variant.batch_size)
        rate = rate_fraction * method.compute_rates(problem).max_stable_rate
        rates[variant] = rate / variant.rate_divisor if is_stable else rate

    step_count: float = MIN_DESCENT_STEPS
    if is_stable:
        # The slowest component of the error decays as exp(−rate · curvature · step).
        min_curvature = np.linalg.svd(problem.z, compute_uv=False)[-1] ** 2 / problem.total_weight
        required_steps = CONVERGENCE_TIME_CONSTANTS / (min(rates.values()) * min_curvature)
        step_count = np.clip(required_steps, MIN_DESCENT_STEPS, MAX_DESCENT_STEPS)
    model_step = min(model_step, MAX_DESCENT_STEPS)
    first_steps = np.arange(MIN_DESCENT_STEPS, dtype=float)
    log_spaced_steps = np.geomspace(1, max(step_count, model_step), 220).round()
    steps = np.union1d(first_steps, [*log_spaced_steps, model_step])
    return {
        variant: GradientDescent(rate, batch_size=variant.batch_size).solve_path(problem, steps)
        for variant, rate in rates.items()
    }


def _project_model_path(model: LinearModel, plane: CoefficientPlane, steps: Array) -> Array:
    """Return the (steps, 2) position of the model's last recorded iterate at each of `steps`."""
    path = model.fitted_path
    indices = np.searchsorted(path.tuning_values, steps, "right") - 1
    return np.array([plane.project_slopes(path.get_slopes(index)) for index in indices])


def _select_frame_steps(steps: Array, model_step: float) -> tuple[Indices, int]:
    """Return the indices of the `steps` that get a frame, and the frame index of `model_step`."""
    consecutive = np.arange(CONSECUTIVE_FRAME_COUNT)
    spaced = np.linspace(CONSECUTIVE_FRAME_COUNT, len(steps) - 1, SPACED_FRAME_COUNT).astype(int)
    return include_index(np.append(consecutive, spaced), int(np.searchsorted(steps, model_step)))


def _make_static_traces(plane: CoefficientPlane, row_markers: Trace, x_range: Array) -> list[Trace]:
    """Return the left panel's contours, and the right panel's rows and least-squares line."""
    intercept, slope = plane.to_line(plane.optimum, 1)
    equation = _format_line_equation(intercept, slope, plane.names[1])
    line = style.make_line(x_range, intercept + slope * x_range, GREEN, width=7, opacity=0.45)
    contours = make_loss_contours(plane, f"least squares: {equation}")
    return [*contours, row_markers | RIGHT_PANEL, line | RIGHT_PANEL]


def _make_descent_frame(
    plane: CoefficientPlane,
    variant_paths: Mapping[DescentVariant, CoefficientPath],
    model_trajectory: Array,
    x_range: Array,
    step_index: int,
    step: float,
) -> Frame:
    """Return the frame with every trajectory up to `step_index`, inclusive."""
    traces = []
    for variant in reversed(DESCENT_VARIANTS):  # the noisiest is drawn first, beneath the others
        points = variant_paths[variant].coefficients[: step_index + 1]
        traces += _make_trajectory_traces(plane, points, x_range, variant.label, variant.colour)
    points = model_trajectory[: step_index + 1]
    traces += _make_trajectory_traces(plane, points, x_range, "your model, all terms moving", RED)

    step_text = f"{step:,.0f}"
    _, slope = plane.to_line(points[-1], 1)
    model_term = f"{format_number(slope)} · {escape_plotly(plane.names[1], 20)}"
    status = _describe_convergence(plane, variant_paths[FULL_BATCH], step_index)
    return Frame(
        step_text,
        f"Step {step_text}: your model has {model_term}",
        f"On these two alone, batch descent {status}.",
        traces,
    )


def _make_trajectory_traces(
    plane: CoefficientPlane, points: Array, x_range: Array, label: str, colour: str
) -> list[Trace]:
    """Return the trajectory through the (n, 2) `points`, and the line that its last point gives."""
    marker_sizes = [0] * (len(points) - 1) + [11]  # only the last point has a visible marker
    marker = {"size": marker_sizes, "opacity": 1, "color": colour}
    trajectory = style.make_polyline(
        points, colour, label, width=1.8, mode="lines+markers", marker=marker
    )
    intercept, slope = plane.to_line(points[-1], 1)
    line = style.make_line(x_range, intercept + slope * x_range, colour, width=2)
    return [trajectory, line | RIGHT_PANEL]


def _describe_convergence(plane: CoefficientPlane, path: CoefficientPath, step_index: int) -> str:
    """Return the state of `path` at `step_index`, or at its last step if it ends earlier."""
    if path.has_diverged:
        return "diverges"
    coefficients = path.coefficients[min(step_index, len(path.tuning_values) - 1)]
    relative_error = np.linalg.norm(coefficients - plane.optimum) / np.linalg.norm(plane.optimum)
    if relative_error < CONVERGENCE_TOLERANCE:
        return "has converged"
    return f"has {relative_error:.0%} still to go"


def _make_coefficient_axes(plane: CoefficientPlane, scaling_label: str) -> list[Axis]:
    """Return the x and y axes of the contour plot, which span the origin and the optimum."""
    if scaling_label:
        # Scaled coefficients have the same units, so both axes extend equally around the optimum.
        radii = np.full(2, np.abs(plane.optimum).max() * 0.45)
    else:
        radii = np.abs(plane.optimum) * 0.5
    axes = []
    for name, optimum, radius in zip(plane.names, plane.optimum, radii, strict=True):
        title = style.make_term_label(plane.scaling.subset.design, name, 30)
        if scaling_label and name != INTERCEPT:
            title += f" ({scaling_label})"
        limits = compute_axis_range(0, optimum, optimum - radius, optimum + radius, padding=0.15)
        axes.append(style.make_axis(title, range=limits))
    return axes


def _format_target_title(plane: CoefficientPlane, max_length: int) -> str:
    title = escape_plotly(plane.scaling.subset.design.target.label, max_length)
    if plane.fixed_slopes.any():
        title += ", less the other terms"
    return title


def _format_line_equation(intercept: float, slope: float, term_name: str) -> str:
    """Return text such as "3 − 2 · x", omitting an intercept of zero."""
    slope_term = f"{format_number(abs(slope))} · {escape_plotly(term_name, 20)}"
    if not intercept:
        return f"−{slope_term}" if slope < 0 else slope_term
    sign = "−" if slope < 0 else "+"
    return f"{format_number(intercept)} {sign} {slope_term}"
