"""Lesson animations that step through least-angle regression (LARS) and forward stagewise."""

import numpy as np
import plotly.graph_objects as go

from lrdash.analysis.fitted_model import LinearModel
from lrdash.methods.lars import LARS
from lrdash.report import style
from lrdash.report.charts.bars import make_bar_trace
from lrdash.report.charts.paths import format_coefficient_title, select_leading_terms
from lrdash.report.lessons.animation import Frame, compute_axis_range, include_index, make_animation
from lrdash.report.style import GREY, RED, Trace
from lrdash.utils.arrays import Array, Indices, Mask
from lrdash.utils.formatting import format_count, format_list

MAX_BARS = 14
MAX_LINES = 8
MAX_LARS_STEPS = 30
ZOOM_THRESHOLD = 0.3  # the x axis zooms in when the longest bar is below this fraction of it
EXACT_FIT_TOLERANCE = 1e-6
MAX_STAGEWISE_POINTS = 160
STAGEWISE_FRAME_COUNT = 36


class _LarsFrameBuilder:
    """Makes the frames of `plot_lars_correlations`.

    Term indices and masks refer to the solver's columns, which exclude the constant terms.
    """

    def __init__(self, model: LinearModel) -> None:
        path = model.fitted_path
        problem = path.problem
        self._problem = problem
        self._coefficients = path.solution.coefficients
        self._last_step = len(self._coefficients) - 1
        # LARS equalises inner products, which are correlations only for standardised terms.
        self._is_standardised = model.spec.scaling == "sd" and model.design.spec.intercept
        self._has_unpenalised_terms = model.has_unpenalised_terms
        self._max_norm = np.linalg.norm(problem.z, axis=0).max()

        self._term_names = model.design.term_names
        self._term_colours = style.assign_term_colours(model.design)
        self._design_indices = np.flatnonzero(path.scaling.is_varying)

        self._is_active = self._coefficients != 0  # (steps, terms)
        is_ever_active = self._is_active.any(axis=0)
        first_active_steps = self._is_active.argmax(axis=0)
        self._entry_steps = np.where(is_ever_active, first_active_steps, self._last_step + 1)
        # Terms that never enter are ordered by their correlation with the target.
        self._entry_order = np.lexsort((-np.abs(problem.y @ problem.z), self._entry_steps))

    def make_frames(self, steps: range) -> list[Frame]:
        """Return a frame for each of `steps`, rescaling the x axis as the correlations change."""
        frames: list[Frame] = []
        x_limit = 1.0
        for step in steps:
            correlations = self._compute_correlations(step)
            max_correlation = correlations.max()
            # The last step's correlations are only rounding error, so the axis does not follow.
            should_zoom = max_correlation < ZOOM_THRESHOLD * x_limit and step != self._last_step
            if not frames or should_zoom or max_correlation > x_limit:
                x_limit = 1.05 * max_correlation or 1
            frames.append(self._make_frame(step, correlations, x_limit))
        return frames

    def _compute_correlations(self, step: int) -> Array:
        residuals = self._problem.y - self._problem.z @ self._coefficients[step]
        # An exact fit leaves only rounding error, which is not scaled up.
        min_norm = EXACT_FIT_TOLERANCE * np.linalg.norm(self._problem.y)
        residual_norm = max(np.linalg.norm(residuals), min_norm)
        return np.abs(residuals @ self._problem.z) / residual_norm / self._max_norm

    def _make_frame(self, step: int, correlations: Array, x_limit: float) -> Frame:
        is_active = self._is_active[step]
        is_entering = self._is_active[min(step + 1, self._last_step)] & ~is_active
        is_leaving = self._is_active[max(step - 1, 0)] & ~is_active
        terms = self._select_terms(step, is_entering | is_leaving)

        colours = []
        for term in terms:
            if is_active[term] or is_entering[term]:
                colours.append(self._term_colours[self._design_indices[term]])
            else:
                colours.append(style.with_opacity(GREY, 0.4))
        traces = [
            make_bar_trace(correlations[terms], colours),
            _make_max_correlation_line(correlations.max(), len(terms)),
        ]
        quantity = "|correlation|" if self._is_standardised else "relative |inner product|"
        x_title = f"{quantity} with the residual; the axis zooms in as it falls"
        layout = {
            "xaxis": style.make_axis(x_title, range=[0, x_limit]),
            "yaxis": style.make_label_axis(self._format_labels(terms)),
        }
        event, detail = self._describe_step(step, is_entering, is_leaving)
        return Frame(str(step), f"Step {step}: {event}", detail, traces, layout)

    def _select_terms(self, step: int, is_changing: Mask) -> Indices:
        """Return up to `MAX_BARS` terms in order of entry.

        Terms that enter or leave at `step` have priority, then those that enter just before or
        just after it.
        """
        entered_count = np.count_nonzero(self._entry_steps <= step)
        rank_distances = np.abs(np.arange(len(self._entry_order)) - entered_count)
        priority_order = np.lexsort((rank_distances, ~is_changing[self._entry_order]))
        return self._entry_order[np.sort(priority_order[:MAX_BARS])]

    def _describe_step(self, step: int, is_entering: Mask, is_leaving: Mask) -> tuple[str, str]:
        """Return the event at `step`, and a sentence that explains it."""
        if step == self._last_step:
            return "least squares", "No correlation is left."
        if is_leaving.any():
            names = format_list(self._format_labels(is_leaving), 3)
            return f"{names} leaves", "Its coefficient has come back to zero."
        names = format_list(self._format_labels(is_entering), 3)
        if step == 0:
            reference = "the kept terms' residual" if self._has_unpenalised_terms else "the target"
            measure = "correlation" if self._is_standardised else "inner product"
            return f"{names} enters first", f"It has the largest {measure} with {reference}."
        return f"{names} enters next", "It has caught up with the terms already in."

    def _format_labels(self, terms: Indices | Mask) -> list[str]:
        return style.make_labels([self._term_names[j] for j in self._design_indices[terms]], 28)


def _make_max_correlation_line(max_correlation: float, bar_count: int) -> Trace:
    return style.make_line(
        [max_correlation, max_correlation],
        [-0.5, bar_count - 0.5],
        RED,
        "the level that the terms in the model share",
        width=1.5,
        dash="dash",
    )


def select_lars_steps(model: LinearModel) -> range:
    """Return the steps to animate: all of them, or a window around the model's step."""
    path_length = len(model.fitted_path.tuning_values)
    centred_start = model.index - MAX_LARS_STEPS // 2
    latest_start = path_length - MAX_LARS_STEPS - 1
    start = max(min(centred_start, latest_start), 0)
    return range(start, min(start + MAX_LARS_STEPS + 1, path_length))


def plot_lars_correlations(model: LinearModel) -> go.Figure:
    """Animate each term's absolute correlation with the residual over the steps of LARS."""
    steps = select_lars_steps(model)
    frames = _LarsFrameBuilder(model).make_frames(steps)
    start_index = steps.index(model.index)
    return make_animation([], frames, "", "", start_index, frame_duration_ms=1200)


def describe_animation_range(
    model: LinearModel, plotted_term_count: int, steps: range | None = None
) -> str:
    """Return a caption that says which terms and steps an animation shows, if not all.

    steps: the animated steps, or None if the animation covers the whole path.
    """
    term_count = len(model.fitted_path.retained_terms)
    last_step = len(model.fitted_path.tuning_values) - 1
    subsets = []
    if plotted_term_count < term_count:
        subsets.append(f"{plotted_term_count} of the {term_count:,} terms")
    if steps is not None and len(steps) <= last_step:
        subsets.append(f"steps {steps[0]:,} to {steps[-1]:,} of {last_step:,}")
    caption = "It opens at your step."
    if subsets:
        caption += f" It shows {format_list(subsets)}."
    return caption


def plot_stagewise_with_lasso(model: LinearModel) -> go.Figure:
    """Animate the forward stagewise path over the lasso path.

    Both are plotted against the L1 norm of the coefficients, the scale on which they coincide.
    """
    path = model.fitted_path
    terms = np.sort(select_leading_terms(model, MAX_LINES))
    colours = style.assign_term_colours(model.design)
    labels = style.make_labels([model.design.term_names[term] for term in terms], 24)
    sampled_indices = style.select_path_indices(len(path.tuning_values), MAX_STAGEWISE_POINTS)
    path_indices, model_position = include_index(sampled_indices, model.index)
    coefficients = path.coefficients[path_indices]
    l1_norms = np.abs(coefficients).sum(axis=1)

    spaced_positions = np.linspace(0, len(path_indices) - 1, STAGEWISE_FRAME_COUNT).astype(int)
    frame_positions, start_index = include_index(spaced_positions, model_position)
    frames = []
    for position in frame_positions:
        x = l1_norms[: position + 1]
        traces = [
            style.make_line(x, coefficients[: position + 1, term], colours[term], label, width=1.8)
            for term, label in zip(terms, labels, strict=True)
        ]
        step_text = f"{path.tuning_values[path_indices[position]]:,.0f}"
        active_count = int(np.count_nonzero(coefficients[position]))
        detail = f"{format_count(active_count, 'term')} in the model"
        frames.append(Frame(step_text, f"Step {step_text}", detail, traces))

    x_axis = style.make_axis(
        "total size of the coefficients, Σ|w|", range=compute_axis_range(l1_norms, padding=0.02)
    )
    y_axis = style.make_axis(
        format_coefficient_title(model),
        zeroline=True,
        range=compute_axis_range(0, coefficients[:, terms]),
    )
    lasso_lines = _make_lasso_lines(model, terms, colours)
    return make_animation(lasso_lines, frames, x_axis, y_axis, start_index)


def _make_lasso_lines(model: LinearModel, terms: Indices, colours: list[str]) -> list[Trace]:
    """Return the exact lasso path of each of `terms`. The lines share one legend entry."""
    coefficients = model.fitted_path.refit_path(LARS(lasso=True), None).coefficients
    l1_norms = np.abs(coefficients).sum(axis=1)
    lines = []
    for position, term in enumerate(terms):
        colour = style.with_opacity(colours[term], 0.3)
        label = "lasso (pale)" if position == 0 else ""
        lines.append(style.make_line(l1_norms, coefficients[:, term], colour, label, width=7))
    return lines
