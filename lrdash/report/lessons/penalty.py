"""Lesson charts for penalised regression: why the lasso gives exact zeros and ridge does not."""

import numpy as np
import plotly.graph_objects as go

from lrdash.analysis.fitted_model import LinearModel
from lrdash.analysis.inspection.coefficient_plane import CoefficientPlane, make_coefficient_plane
from lrdash.methods import ridge
from lrdash.report import style
from lrdash.report.charts.paths import SCALING_LABELS
from lrdash.report.lessons.animation import Frame, compute_axis_range, include_index, make_animation
from lrdash.report.lessons.line_fitting import make_loss_contours
from lrdash.report.style import AMBER, BLUE, GREY, RED, Axis, escape_plotly
from lrdash.utils.arrays import Array, Indices
from lrdash.utils.formatting import format_number

FRAME_COUNT = 36


def compute_penalty_contour(w: Array, l1_ratio: float, y_sd: float) -> Array:
    """Return the (points, 2) closed curve of coefficients that have the same penalty as `w`.

    The penalty is l1_ratio · ‖w‖₁ + (1 − l1_ratio) · ‖w‖² / (2 · y_sd).

    w: (2,) coefficients.
    y_sd: the standard deviation of the target.
    """
    quadratic = (1 - l1_ratio) / (2 * y_sd)
    penalty = l1_ratio * np.abs(w).sum() + quadratic * w @ w
    angles = np.linspace(0, 2 * np.pi, 81)  # includes the four axes, where the corners are
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    linear = l1_ratio * np.abs(directions).sum(axis=1)
    # Solve quadratic · r² + linear · r = penalty, in the form that also holds if quadratic is 0.
    denominators = np.maximum(linear + np.sqrt(linear**2 + 4 * quadratic * penalty), 1e-300)
    radii = 2 * penalty / denominators
    return directions * radii[:, None]


def plot_penalty_geometry(
    model: LinearModel, first_term: int, second_term: int, l1_ratio: float
) -> go.Figure:
    """Animate the contours of the loss and the penalty, which touch at each model on the path.

    first_term, second_term: the indices of the terms on the x and y axes.
    l1_ratio: the L1 fraction of the penalty, from 0 for ridge to 1 for the lasso.
    """
    path = model.fitted_path
    y_sd = path.problem.y_sd
    trajectory = path.coefficients[:, [first_term, second_term]]
    path_indices, model_position = select_frame_indices(model)
    planes = [
        make_coefficient_plane(path.scaling, path.get_slopes(index), first_term, second_term)
        for index in path_indices
    ]
    frames = [
        _make_penalty_frame(plane, trajectory[index], path.tuning_values[index], l1_ratio, y_sd)
        for index, plane in zip(path_indices, planes, strict=True)
    ]
    model_plane = planes[model_position]
    x_axis, y_axis = _make_coefficient_axes(
        model,
        model_plane.names,
        points=np.vstack([trajectory[path_indices], model_plane.optimum]),
        penalty_contour=compute_penalty_contour(trajectory[model.index], l1_ratio, y_sd),
    )
    # The path runs from the largest λ to the smallest. The frames are reversed so that λ increases
    # to the right, as in the other charts.
    return make_animation(
        [style.make_polyline(trajectory, RED, width=1.2, dash="dot")],
        frames[::-1],
        x_axis,
        y_axis | {"scaleanchor": "x"},
        start_index=len(frames) - 1 - model_position,
    )


def select_frame_indices(model: LinearModel) -> tuple[Indices, int]:
    """Return path indices evenly spaced in the L1 norm, and the model's position among them."""
    l1_norms = np.maximum.accumulate(np.abs(model.fitted_path.coefficients).sum(axis=1))
    indices = np.searchsorted(l1_norms, np.linspace(0.03, 0.99, FRAME_COUNT) * l1_norms[-1])
    return include_index(indices, model.index)


def _make_penalty_frame(
    plane: CoefficientPlane, w: Array, penalty: float, l1_ratio: float, y_sd: float
) -> Frame:
    """Return the frame for the model at λ = `penalty`, whose position in `plane` is `w`."""
    penalty_region = style.make_polyline(
        compute_penalty_contour(w, l1_ratio, y_sd),
        AMBER,
        "equal penalty",
        width=2,
        fill="toself",
        fillcolor=style.with_opacity(AMBER, 0.2),
    )
    traces = [
        *make_loss_contours(plane, "best with no penalty on these two"),
        penalty_region,
        style.make_polyline(plane.compute_contour(w), BLUE, "equal loss", width=2),
        style.make_markers(w[:1], w[1:], RED, "the model"),
    ]
    zero_names = [name for name, value in zip(plane.names, w, strict=True) if value == 0]
    if not zero_names:
        status = "both terms are in"
        detail = "The loss touches the shape off the axes."
    elif len(zero_names) == 1:
        status = f"{escape_plotly(zero_names[0], 25)} is exactly 0"
        detail = "The loss touches the shape at a corner."
    else:
        status = "both are exactly 0"
        detail = "The shape has shrunk to a point."
    headline = f"λ = {format_number(penalty)}: {status}"
    return Frame(f"λ {format_number(penalty, 2)}", headline, detail, traces)


def _make_coefficient_axes(
    model: LinearModel, term_names: tuple[str, str], points: Array, penalty_contour: Array
) -> list[Axis]:
    """Return x and y axes that span the origin, the (n, 2) `points` and `penalty_contour`."""
    contour_radius = np.abs(penalty_contour).max()
    max_norm = np.linalg.norm(points, axis=1).max()
    units = SCALING_LABELS[model.spec.scaling]
    radius = max(1.05 * contour_radius, 0.7 * max_norm)
    return [
        style.make_axis(
            f"{style.make_term_label(model.design, name, 30)} ({units})",
            zeroline=True,
            zerolinecolor=GREY,
            showgrid=False,
            range=compute_axis_range(-radius, radius, 1.25 * coordinates, padding=0.02),
        )
        for name, coordinates in zip(term_names, points.T, strict=True)
    ]


def plot_ridge_df(model: LinearModel) -> go.Figure:
    """Plot the effective degrees of freedom of ridge regression against the penalty."""
    path = model.fitted_path
    penalties = path.tuning_values
    unpenalised_df = path.partialled.rank if path.partialled else 0
    df = unpenalised_df + ridge.compute_effective_df(path.penalised_problem, penalties)
    return style.make_figure(
        [style.make_line(penalties, df, AMBER, "effective degrees of freedom, all terms")],
        f"At your λ, ridge acts like {format_number(df[model.index], 3)} free coefficients",
        style.make_log_axis("penalty λ", penalties),
        style.make_axis("degrees of freedom", rangemode="tozero"),
        shapes=[style.make_vertical_line(model.tuning_value)],
        height=310,
    )
