"""Comparison of a panel's pooled effects with those within its groups.

They differ if a predictor is correlated with the groups' own levels of the target, in which case
the pooled effect mostly compares one group with another.
"""

from dataclasses import replace
from typing import NamedTuple

from lrdash.analysis.fitted_model import fit_model_on_folds
from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.inspection.marginal_effects import (
    compute_predictor_effects,
    list_effect_predictors,
)
from lrdash.analysis.inspection.model_margins import make_margins
from lrdash.analysis.inspection.predictive_margins import Margin, PredictiveMargins
from lrdash.analysis.spec import ModelSpec
from lrdash.data.design.builder import build_design
from lrdash.data.design.matrix import Design
from lrdash.data.detection import panels
from lrdash.methods.ols import OLS
from lrdash.utils.errors import DataError

MAX_COMPARED_TERMS = 100
MIN_RELATIVE_DIFFERENCE = 0.5  # of the larger effect


class WithinContrast(NamedTuple):
    """The within effects that disagree with the pooled ones, by predictor, and their margins."""

    margins: PredictiveMargins
    effects: dict[str, Margin]


def list_panel_factors(design: Design) -> list[str]:
    """Return the columns to absorb for a within estimate, or none unless a panel is pooled."""
    group_name = design.group_column
    if not group_name or group_name in design.encoders:
        return []
    time_column = panels.find_panel_time(design.columns, design.columns[group_name])
    if not time_column or time_column.name == design.target.name:
        return []
    # A time that is a predictor, such as the day of a trial, may be the effect of interest.
    is_calendar = time_column.kind == "date" or time_column.has_year_range
    factors = [group_name, *design.absorbed]
    if time_column.name not in design.predictors or (is_calendar and len(design.predictors) > 1):
        factors.append(time_column.name)
    return list(dict.fromkeys(factors))


def find_within_contrast(folds: Folds) -> WithinContrast | None:
    """Return the numeric effects whose pooled estimate is far outside their within interval."""
    design = folds.design
    factors = list_panel_factors(design) if len(design.terms) <= MAX_COMPARED_TERMS else []
    if not factors:
        return None
    try:
        within_design = build_design(
            design.raw_columns, replace(design.resolved_spec, absorb=factors), design.columns
        )
        within, pooled = (
            make_margins(fit_model_on_folds(model_folds, ModelSpec(model_folds.spec, OLS())))
            for model_folds in (Folds.from_design(within_design), folds)
        )
    except DataError:  # nothing varies within the groups, or there are too few rows
        return None
    effects = {}
    for name in list_effect_predictors(within_design):
        if within_design.encoders[name].levels or name not in design.encoders:
            continue
        pooled_effect, within_effect = (
            compute_predictor_effects(margins, name, response_scale=False)[0].margin
            for margins in (pooled, within)
        )
        pooled_interval = pooled.compute_interval(pooled_effect)
        within_interval = within.compute_interval(within_effect)
        if _has_large_difference(pooled_interval, within_interval):
            effects[name] = within_effect
    return WithinContrast(within, effects) if effects else None


def _has_large_difference(
    pooled: tuple[float, float, float], within: tuple[float, float, float]
) -> bool:
    """Return whether two (estimate, lower, upper) triples differ significantly and by much."""
    pooled_estimate = pooled[0]
    within_estimate, within_lower, within_upper = within
    is_outside = pooled_estimate < within_lower or pooled_estimate > within_upper
    has_clear_effect = any(lower * upper > 0 for _, lower, upper in (pooled, within))
    min_difference = MIN_RELATIVE_DIFFERENCE * max(abs(pooled_estimate), abs(within_estimate))
    is_large = abs(pooled_estimate - within_estimate) > min_difference
    return is_outside and has_clear_effect and is_large
