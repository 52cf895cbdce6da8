"""Average marginal effects, which remain meaningful under logs, powers and interactions.

A numeric predictor's effect is its average slope. A level's effect is its average difference from
the reference level. A moderator of a predictor is another predictor that it interacts with.
"""

from functools import partial
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from lrdash.analysis.inspection.predictive_margins import Margin, PredictiveMargins, PredictorValues
from lrdash.data.design.matrix import Design
from lrdash.data.spec import EMPTY_MAPPING
from lrdash.utils import progress
from lrdash.utils.arrays import Array
from lrdash.utils.formatting import deduplicate_labels
from lrdash.utils.threads import single_threaded_blas

INTERVAL_COLUMNS = ["estimate", "lower", "upper"]
MAX_COMPARED_LEVELS = 12  # which make 66 pairs
MAX_MODERATORS = 3  # in a table of simple slopes
MIN_PROMINENCE = 0.05  # of a turning point over both ends of its curve, in SDs of the target


class TurningPoint(NamedTuple):
    """A maximum or a minimum of an effect curve. `position` is in the predictor's units."""

    position: float
    is_peak: bool


class MarginalEffect(NamedTuple):
    """The effect of a predictor. `level` is None unless the predictor is a category."""

    predictor: str
    level: str | None
    margin: Margin

    @property
    def label(self) -> str:
        return self.predictor if self.level is None else f"{self.predictor} = {self.level}"


def list_effect_predictors(design: Design) -> list[str]:
    """Return the predictors that vary, except any absorbed columns."""
    return [
        name
        for name, encoder in design.encoders.items()
        if name not in design.absorbed and (len(encoder.levels) > 1 or encoder.low < encoder.high)
    ]


def list_moderators(margins: PredictiveMargins, name: str) -> list[str]:
    """Return the predictors that predictor `name` interacts with, in the order of the terms."""
    design = margins.design
    terms = (design.terms[index] for index in design.term_indices[name])
    moderators = (column for term in terms for column in term.columns if column != name)
    return list(dict.fromkeys(moderators))


def choose_moderator_values(margins: PredictiveMargins, name: str) -> dict[str, float]:
    """Return the values at which to fix moderator `name`, on the model's scale, by label.

    They are its groups or, if it is continuous, its mean and mean ± 1 SD, clipped to its range.
    """
    design = margins.design
    encoder = design.encoders[name]
    if groups := design.find_discrete_values(name):
        return {f"{name} = {label}": value for label, value in groups.items()}
    observed = design.values[name][design.train_rows]
    values = observed.mean() + observed.std(ddof=1) * np.array([-1, 0, 1])
    format_value = design.columns[name].format_value
    return {
        f"{name} = {format_value(float(encoder.decode(value)))}": float(value)
        for value in values.clip(observed.min(), observed.max())
    }


def compute_predictor_effects(
    margins: PredictiveMargins,
    name: str,
    response_scale: bool = True,
    fixed_values: PredictorValues = EMPTY_MAPPING,
) -> list[MarginalEffect]:
    """Return one effect for a number or a yes/no, or one for each non-reference level.

    name: the predictor.
    response_scale: whether effects are in the data's units, and per unit of a number. Otherwise a
        slope is on the model's scale, and an effect between groups is the difference of their
        adjusted means or, with a log target, the log of their ratio.
    fixed_values: values at which to fix other predictors.
    """
    design = margins.design
    encoder = design.encoders[name]
    groups = design.find_discrete_values(name)
    if not groups:
        slope = _compute_average_slope(margins, name, response_scale, fixed_values)
        return [MarginalEffect(name, None, slope)]
    means = margins.compute_margins([{**fixed_values, name: value} for value in groups.values()])
    if design.target.log and not response_scale:
        means = [mean.to_log(design.target.log_offset) for mean in means]
    differences = [mean - means[0] for mean in means[1:]]
    if encoder.levels:
        return list(map(partial(MarginalEffect, name), encoder.levels[1:], differences))
    unit_count = encoder.high - encoder.low if response_scale else 1
    return [MarginalEffect(name, None, differences[0] * (1 / (unit_count or 1)))]


def find_turning_points(margins: PredictiveMargins, name: str) -> list[TurningPoint]:
    """Return the maximum and the minimum of a predictor's effect curve, if inside its range."""
    if not margins.has_varying_slope(name) or margins.design.find_discrete_values(name):
        return []
    grid, curve = margins.compute_curve(name)
    means = np.array([margin.value for margin in curve])
    target = margins.design.target
    min_prominence = MIN_PROMINENCE * target.decode(margins.design.y[margins.rows]).std()
    points = []
    for is_peak, heights in ((True, means), (False, -means)):
        index = int(heights.argmax())
        if heights[index] - max(heights[0], heights[-1]) > min_prominence:
            # The vertex of the parabola through three grid points is exact for a quadratic.
            before, at, after = heights[index - 1 : index + 2]
            offset = (before - after) / (before - 2 * at + after) / 2
            position = grid[index] + offset * (grid[1] - grid[0])
            decoded = margins.design.encoders[name].decode(np.array(position))
            points.append(TurningPoint(float(decoded), is_peak))
    return sorted(points)


@single_threaded_blas
def build_effects_table(margins: PredictiveMargins) -> pd.DataFrame:
    """Return a row for each effect of each predictor, on the response scale."""
    effects = []
    for name in progress.track_items(list_effect_predictors(margins.design)):
        effects += compute_predictor_effects(margins, name)
    labels = deduplicate_labels([effect.label for effect in effects])
    rows = {label: effect.margin for label, effect in zip(labels, effects, strict=True)}
    return _build_interval_table(margins, rows)


def compute_simple_slopes(margins: PredictiveMargins, name: str) -> pd.DataFrame:
    """Return the effects of predictor `name` at each value of each moderator, with t tests.

    The method must be least squares.
    """
    assert margins.inference
    rows = {}
    for moderator in list_moderators(margins, name)[:MAX_MODERATORS]:
        moderator_values = choose_moderator_values(margins, moderator)
        for condition, value in islice(moderator_values.items(), MAX_COMPARED_LEVELS):
            for effect in compute_predictor_effects(margins, name, fixed_values={moderator: value}):
                rows[f"{effect.label}, at {condition}"] = effect.margin
    table = _build_interval_table(margins, rows)
    std_errors, dfs = _compute_errors(margins, rows)
    t_magnitudes = (table["estimate"] / std_errors).abs()
    p_values = 2 * special.stdtr(dfs, -t_magnitudes)
    return table.assign(std_error=std_errors, p_value=p_values)


def compute_adjusted_means(margins: PredictiveMargins, name: str) -> pd.DataFrame:
    """Return, for each level of predictor `name`, the mean prediction with every row set to it."""
    groups = margins.design.find_discrete_values(name)
    group_margins = margins.compute_margins([{name: value} for value in groups.values()])
    means = dict(zip(groups, group_margins, strict=True))
    table = _build_interval_table(margins, means).rename_axis(name)
    return table.apply(margins.design.clip_probabilities)


def compare_levels(margins: PredictiveMargins, name: str) -> pd.DataFrame:
    """Return the difference in adjusted means for each pair of levels of predictor `name`.

    The 95% intervals and the p-values are Tukey's, which hold for all pairs simultaneously. The
    method must be least squares.
    """
    from scipy.stats import studentized_range  # slow to import, and seldom needed

    assert margins.inference
    levels = margins.design.encoders[name].discrete_levels
    means = [margins.compute_margin({name: code}) for code in range(len(levels))]
    differences = {
        f"{levels[second]} − {levels[first]}": means[second] - means[first]
        for first, second in combinations(range(len(levels)), 2)
    }
    estimates = np.array([margin.value for margin in differences.values()])
    std_errors, dfs = _compute_errors(margins, differences)
    # The studentised range is in standard errors of one mean, not of a difference of two.
    mean_std_errors = std_errors / np.sqrt(2)
    # A quantile is slow to compute, so all pairs use the fewest degrees of freedom of any.
    distribution = studentized_range(len(levels), np.fmin.reduce(dfs))
    half_widths = distribution.ppf(0.95) * mean_std_errors
    q_statistics = np.abs(estimates) / np.where(mean_std_errors > 0, mean_std_errors, np.nan)
    p_values = distribution.sf(q_statistics)
    return pd.DataFrame(
        np.column_stack([estimates, estimates - half_widths, estimates + half_widths, p_values]),
        index=pd.Index(list(differences), name="difference"),
        columns=[*INTERVAL_COLUMNS, "p_value"],
    )


def _compute_average_slope(
    margins: PredictiveMargins, name: str, response_scale: bool, fixed_values: PredictorValues
) -> Margin:
    """Return the mean derivative of the prediction by predictor `name`, by central differences."""
    encoder = margins.design.encoders[name]
    values = margins.values[name]
    scale = values.std()
    if not scale:  # the predictor can be constant in the sampled rows
        scale = encoder.transform_scalar(encoder.high) - encoder.transform_scalar(encoder.low)
    step = scale * margins.derivative_step
    upper_values = values + step
    lower_values = values - step
    if response_scale:
        step_widths = encoder.decode(upper_values) - encoder.decode(lower_values)
    else:
        step_widths = upper_values - lower_values
    grid = [{**fixed_values, name: shifted} for shifted in (upper_values, lower_values)]
    upper_margin, lower_margin = margins.compute_margins(grid, response_scale, 1 / step_widths)
    return upper_margin - lower_margin


def _compute_errors(margins: PredictiveMargins, rows: dict[str, Margin]) -> Array:
    """Return a (2, rows) array of each margin's standard error and degrees of freedom."""
    return np.reshape([margins.compute_error(margin) for margin in rows.values()], (-1, 2)).T


def _build_interval_table(margins: PredictiveMargins, rows: dict[str, Margin]) -> pd.DataFrame:
    """Return each margin's "estimate" by row label, with 95% bounds for least squares."""
    table = pd.DataFrame(
        [margins.compute_interval(margin) for margin in rows.values()],
        index=pd.Index(list(rows), name="effect"),
        columns=INTERVAL_COLUMNS,
        dtype=float,
    )
    return table if margins.inference else table[["estimate"]]
