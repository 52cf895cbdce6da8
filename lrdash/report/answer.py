"""The three sentences that answer a user's question. Start and the report both open with them."""

from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.inspection.diagnostics import list_findings
from lrdash.analysis.inspection.importance import RMSE_RESOLUTION, ImportanceRanking
from lrdash.analysis.inspection.model_margins import make_margins
from lrdash.data.detection.defaults import detect_missing_codes
from lrdash.report.charts.bars import plot_importance
from lrdash.report.dependence_descriptions import describe_validation_target
from lrdash.report.effect_descriptions import describe_effect
from lrdash.utils.formatting import format_list, format_number

MIN_USEFUL_R2 = 0.02
MAX_NAMED_DRIVERS = 3


class Answer(NamedTuple):
    """How well the target can be predicted, what matters most, and what to be careful about."""

    accuracy: str
    drivers: str
    caution: str


def write_answer(model: FittedModel, ranking: ImportanceRanking) -> Answer:
    """Return the summary of `model`, whose predictors `ranking` orders."""
    rmse = model.cv_rmse
    design = model.design
    name = design.target.name
    variance = np.var(design.target.decode(design.y[model.folds.validation_rows]))
    r2 = 1 - rmse**2 / variance if variance else 0.0
    error_text = (
        f"for {describe_validation_target(model.folds)}, the cross-validated error (RMSE) is "
        f"{format_number(rmse, 3)}"
    )
    if r2 < MIN_USEFUL_R2:
        accuracy = f"The model predicts {name} no better than its mean does: {error_text}."
    else:
        percentage = "over 99%" if r2 > 0.99 else f"{r2:.0%}"
        accuracy = f"The model predicts {percentage} of the variation in {name}: {error_text}."
    return Answer(accuracy, _describe_drivers(model, ranking), _choose_caution(model))


def plot_drivers(ranking: ImportanceRanking) -> list[go.Figure]:
    """Return the chart of importance, unless there is only one bar to draw."""
    return [plot_importance(ranking)] if len(ranking.rmse_increase) > 1 else []


def _list_drivers(ranking: ImportanceRanking) -> list[str]:
    """Return the predictors without which the error is clearly larger, the most important first."""
    if not ranking.rmse_increase:  # an exact fit
        return ranking.names
    return [name for name in ranking.names if ranking.rmse_increase.get(name, 0) > RMSE_RESOLUTION]


def _describe_drivers(model: FittedModel, ranking: ImportanceRanking) -> str:
    drivers = _list_drivers(ranking)[:MAX_NAMED_DRIVERS]
    if not drivers:
        return "No single predictor stands out: the model does as well without any one of them."
    leader, *others = drivers
    effect_text = describe_effect(make_margins(model), leader, is_brief=True)
    if len(model.design.encoders) == 1:
        return effect_text
    followers = f", followed by {format_list(others)}" if others else ""
    return f"{leader} matters most{followers}. {effect_text}"


def _choose_caution(model: FittedModel) -> str:
    """Return the most serious problem of the data or of the residuals, or a general caution."""
    design = model.design
    if design.leakage_warning:
        return design.leakage_warning
    for name, code in detect_missing_codes(design.columns).items():
        if name in (design.target.name, *design.predictors):
            return (
                f"{name} contains {format_number(code, 10)}, which looks like a code for a missing "
                "value. It was used as a number, which may make this whole result wrong."
            )
    if findings := list_findings(model):
        return findings[0].text
    return "An association does not show a cause, and the model may fail outside the data's range."
