"""Text about a predictor's effect. It says "goes with", because a fit cannot show causation."""

import math

import numpy as np

from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.inference.ols_inference import OLSInference
from lrdash.analysis.inspection import marginal_effects
from lrdash.analysis.inspection.marginal_effects import MarginalEffect
from lrdash.analysis.inspection.predictive_margins import Margin, PredictiveMargins
from lrdash.analysis.inspection.within_contrast import find_within_contrast
from lrdash.data.design.matrix import Design
from lrdash.data.preprocessing.encoders import ColumnEncoder
from lrdash.data.seasons import DAYS_PER_UNIT
from lrdash.utils.formatting import format_list, format_number
from lrdash.utils.lazy import compute_once

MAX_DESCRIBED_LEVELS = 3
MIN_LEADING_LEVEL_ROWS = 5
MAX_LISTED_MODERATORS = 3
INTERACTION_ALPHA = 0.05
MAX_LOG_EFFECT = 300  # keeps the exponential of an effect finite
_DATE_UNITS = ("year", "month", "day", "hour")


def describe_effect(margins: PredictiveMargins, name: str, is_brief: bool = False) -> str:
    """Return the average effect of predictor `name`, with its interval and any interactions.

    is_brief: whether to omit the effect at each level of a moderator.
    """
    design = margins.design
    encoder = design.encoders[name]
    effects = marginal_effects.compute_predictor_effects(margins, name, response_scale=False)
    if all(np.isnan(effect.margin.value) for effect in effects):
        return (
            f"These rows cannot give {name} an effect of its own: other predictors determine it, "
            "or it has no rows at some of their levels."
        )
    groups = design.find_discrete_values(name)
    if encoder.levels:
        text = _describe_level_effects(margins, name, effects)
    else:
        increment_text, increment = _choose_increment(encoder, list(groups))
        change = _format_change(margins, effects[0].margin, increment)
        text = f"{increment_text} goes with {change} in {_describe_target(design)}"

    moderators = marginal_effects.list_moderators(margins, name)
    turning_text = _describe_turning_points(margins, name)
    if moderators:
        text += f" on average{_describe_interactions(margins, name, moderators)}"
        if not is_brief:
            text += _describe_difference_in_differences(margins, name, moderators)
    elif turning_text:
        text += " on average"
    elif margins.has_varying_slope(name) and not groups:
        text += " on average, though the slope varies"
    if len(effects) == 1 and not moderators and not design.has_curved_terms(name):
        _, lower, upper = margins.compute_interval(effects[0].margin)
        if lower < 0 < upper:
            text += ". That is not statistically significant"
        elif np.isnan(lower) and margins.inference and design.group_column:
            text += f". It cannot be tested, because one {design.group_column} alone determines it"
    within_text = describe_within_contrasts(margins.model.folds).get(name)
    return f"{turning_text}{text}. {within_text}" if within_text else f"{turning_text}{text}."


def describe_within_contrasts(folds: Folds) -> dict[str, str]:
    """Return a sentence for each predictor whose effect differs within a panel's groups."""

    def write_sentences() -> dict[str, str]:
        contrast = find_within_contrast(folds)
        if not contrast:
            return {}
        design = contrast.margins.design
        group_name, *others = design.absorbed
        scope = f"each {group_name}" + (
            f", allowing for each {format_list(others)}" if others else ""
        )
        sentences = {}
        for name, effect in contrast.effects.items():
            _, increment = _choose_increment(
                design.encoders[name], list(design.find_discrete_values(name))
            )
            change = _format_change(contrast.margins, effect, increment)
            sentences[name] = (
                f"But that mostly compares one {group_name} with another. Within {scope}, it is "
                f"{change}."
            )
        return sentences

    return compute_once(vars(folds), "within_contrasts", write_sentences)


def _describe_turning_points(margins: PredictiveMargins, name: str) -> str:
    """Return a sentence and a space if the effect curve has turning points, and otherwise ""."""
    points = marginal_effects.find_turning_points(margins, name)
    if not points:
        return ""
    format_value = margins.design.columns[name].format_value
    phrases = [
        f"{'peaks' if is_peak else 'is lowest'} where {name} is {format_value(position)}"
        for position, is_peak in points
    ]
    return f"The curve of {margins.design.target.name} {format_list(phrases)}. "


def _describe_difference_in_differences(
    margins: PredictiveMargins, name: str, moderators: list[str]
) -> str:
    """Return a sentence for each two-group moderator, if predictor `name` has two groups too."""
    design = margins.design
    if len(design.find_discrete_values(name)) != 2:
        return ""
    text = ""
    for moderator in moderators[:MAX_LISTED_MODERATORS]:
        groups = design.find_discrete_values(moderator)
        if len(groups) != 2:
            continue
        first, second = (
            marginal_effects.compute_predictor_effects(margins, name, False, {moderator: value})[0]
            for value in groups.values()
        )
        first_label, second_label = groups
        text += (
            f". It is {_format_change(margins, first.margin)} where {moderator} is {first_label}, "
            f"and {_format_change(margins, second.margin)} where it is {second_label}: the "
            f"difference in differences is {_format_change(margins, second.margin - first.margin)}"
        )
    return text


def describe_importance(rmse_increase: float | None) -> str:
    """Return a sentence about a predictor's drop-column importance, or "" if it has none.

    rmse_increase: the relative increase in cross-validated RMSE without the predictor.
    """
    if rmse_increase is None:
        return ""
    if rmse_increase < 0.001:
        return "The cross-validated RMSE is no larger without it."
    percentage = format_number(100 * rmse_increase, 2)
    return f"Without it, the cross-validated RMSE is {percentage}% larger."


def _describe_target(design: Design) -> str:
    name = design.target.log_argument
    return f"the probability of {name}" if design.has_binary_target else name


def _describe_level_effects(
    margins: PredictiveMargins, name: str, effects: list[MarginalEffect]
) -> str:
    """Describe the levels that differ the most from the reference level. Rare ones come last."""
    design = margins.design
    levels = design.encoders[name].levels
    counts = np.bincount(design.values[name][design.train_rows].astype(int), minlength=len(levels))
    is_rare = counts < MIN_LEADING_LEVEL_ROWS
    reference_level = levels[0]
    if is_rare[0] and not is_rare.all():  # a difference from it would be mostly its noise
        common = effects[counts.argmax() - 1]
        first = MarginalEffect(name, reference_level, common.margin * 0)
        others = [effect for effect in (first, *effects) if effect is not common]
        effects = [effect._replace(margin=effect.margin - common.margin) for effect in others]
        reference_level = str(common.level)

    def rank_effect(effect: MarginalEffect) -> tuple[bool, float]:
        return is_rare[levels.index(effect.level)], -abs(np.nan_to_num(effect.margin.value))

    ranked = sorted(effects, key=rank_effect)
    largest, *others = ranked[:MAX_DESCRIBED_LEVELS]
    text = (
        f"Compared with {reference_level}, {largest.label} goes with "
        f"{_format_change(margins, largest.margin)} in {_describe_target(margins.design)}"
    )
    for effect in others:
        text += f"; {effect.level} with {_format_change(margins, effect.margin)}"
    if len(effects) > MAX_DESCRIBED_LEVELS:
        text += f" ({MAX_DESCRIBED_LEVELS} of {len(effects):,} comparisons)"
    return text


def _choose_increment(encoder: ColumnEncoder, group_labels: list[str]) -> tuple[str, float]:
    """Return a round change in a predictor that suits its range: its text, and its encoded size.

    group_labels: the predictor's two values, or an empty list if it is continuous.
    """
    if encoder.kind == "yes/no":
        return f"Yes for {encoder.name}", 1
    if group_labels:
        low, high = group_labels
        return f"Compared with {low}, {encoder.name} = {high}", 1
    if encoder.log:
        text = f"in {encoder.log_argument}" if encoder.log_offset else encoder.name
        return f"10% more {text}", math.log(1.1)
    value_range = encoder.high - encoder.low
    if encoder.kind == "date":
        units = (unit for unit in _DATE_UNITS if value_range >= 2 * DAYS_PER_UNIT[unit])
        unit = next(units, "hour")
        return f"One {unit} later in {encoder.name}", DAYS_PER_UNIT[unit]
    # Where 1 is out of scale, use the largest power of ten that fits three times in the range.
    increment = 1 if 1 <= value_range <= 300 else 10 ** math.floor(math.log10(value_range / 3))
    return f"{format_number(increment)} more in {encoder.name}", increment


def _format_change(margins: PredictiveMargins, effect: Margin, increment: float = 1) -> str:
    """Return text such as "+23.5 (21.2 to 25.9)", in the unit that suits the target."""
    interval = increment * np.array(margins.compute_interval(effect))
    if np.isnan(interval[0]):
        return "an unknown change"
    if interval[0] == 0 and not margins.inference:
        return "no change"
    is_percentage = margins.design.target.log
    if is_percentage:
        interval = 100 * np.expm1(interval.clip(max=MAX_LOG_EFFECT))
    unit = ""
    if margins.design.has_binary_target:
        interval = 100 * interval
        unit = " percentage points"

    def format_signed(value: float) -> str:
        text = f"{format_number(value, 3)}%" if is_percentage else format_number(value)
        return f"+{text}" if value > 0 else text

    estimate, lower, upper = interval
    if not np.isfinite(lower):
        return format_signed(estimate) + unit
    return f"{format_signed(estimate)}{unit} ({format_signed(lower)} to {format_signed(upper)})"


def _describe_interactions(margins: PredictiveMargins, name: str, moderators: list[str]) -> str:
    """Return a clause that names the moderators which the data supports, or says there are none."""
    supported = [other for other in moderators if _is_interaction_supported(margins, name, other)]
    if not supported:
        names = format_list(moderators, MAX_LISTED_MODERATORS, "or")
        return f". There is no clear sign that it depends on {names}"
    names = format_list(supported, MAX_LISTED_MODERATORS)
    if margins.inference:
        return f", but that depends on {names}"
    return f", but in this model that depends on {names}"


def _is_interaction_supported(margins: PredictiveMargins, name: str, moderator: str) -> bool:
    """Return whether the interaction is significant or, for a method with no tests, is in use."""
    term_indices = margins.design.term_indices
    interaction_terms = sorted(set(term_indices[name]) & set(term_indices[moderator]))
    if margins.inference:
        return _is_jointly_significant(margins.inference, interaction_terms)
    return margins.uses_terms(interaction_terms)


def _is_jointly_significant(inference: OLSInference, term_indices: list[int]) -> bool:
    """Apply the joint Wald F test, which for an interaction is its row of the type II table."""
    is_tested = np.isin(inference.retained_terms, term_indices)
    contrasts = np.eye(inference.coefficient_count)[inference.term_offset :][is_tested]
    return inference.distribution.test_contrasts(contrasts).p_value < INTERACTION_ALPHA
