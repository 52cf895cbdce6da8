"""Suggested changes to a model's terms: those that the search accepts and a refit confirms."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from lrdash.analysis.fitted_model import FittedModel, fit_model
from lrdash.analysis.search.candidates import propose_target_log
from lrdash.analysis.search.changes import Change, make_changed_fields
from lrdash.analysis.search.term_search import get_search_result, is_searchable, list_single_changes
from lrdash.analysis.validation.scores import MIN_RELATIVE_DIFFERENCE
from lrdash.data.design.matrix import Design
from lrdash.data.spec import UNIT_FIELDS
from lrdash.utils import progress
from lrdash.utils.errors import DataError
from lrdash.utils.threads import single_threaded_blas

MAX_SMALL_TABLE_CELLS = 2_000_000
MAX_REFITS_IF_COSTLY = 3  # each takes a fit on all rows
LARGE_GAIN_RMSE_RATIO = 0.85


class Suggestion(NamedTuple):
    """A change's description, the `DesignSpec` fields that it replaces, and the RMSE with it."""

    text: str
    fields: dict[str, Any]
    rmse: float


@single_threaded_blas
def suggest_changes(model: FittedModel) -> list[Suggestion]:
    """Return the single changes that lower the cross-validated RMSE of `model`, the best first."""
    design = model.design
    if is_searchable(design):
        changes = list_single_changes(design)
        max_rmse = model.cv_rmse / (1 + MIN_RELATIVE_DIFFERENCE)
    else:  # no test screens this change, so its gain must be too large for chance
        changes = list(filter(None, [propose_target_log(design)]))
        max_rmse = LARGE_GAIN_RMSE_RATIO * model.cv_rmse
    if model.fitted_path.is_memory_based:  # it already fits curves and interactions
        changes = [change for change in changes if change.is_log or change.field == "seasons"]
    cell_count = len(design.train_rows) * len(design.terms)
    if cell_count > MAX_SMALL_TABLE_CELLS or model.fitted_path.is_sampled:
        changes = changes[:MAX_REFITS_IF_COSTLY]

    suggestions = []
    for change in progress.track_items(changes):
        fields = make_changed_fields(design.resolved_spec, change)
        with suppress(DataError):
            rmse = _refit_model(model, fields).cv_rmse
            if rmse < max_rmse:
                suggestions.append(Suggestion(change.text, fields, rmse))
    return sorted(suggestions, key=lambda suggestion: suggestion.rmse)


def _refit_model(model: FittedModel, fields: dict[str, Any]) -> FittedModel:
    """Return the model that a page has after replacing these `DesignSpec` fields."""
    method = model.method
    if not UNIT_FIELDS.isdisjoint(fields):
        method = method.reset_scale_dependent_parameters()
    design_spec = replace(model.design.resolved_spec, **fields)
    return fit_model(
        model.design.raw_columns, replace(model.spec, design=design_spec, method=method)
    )


def find_large_improvement(design: Design) -> list[Change]:
    """Return the changes that the search selects, or none unless they lower the error greatly."""
    if design.has_selected_terms:
        return []
    steps, rmse_ratio = get_search_result(design)
    return [step.change for step in steps] if rmse_ratio < LARGE_GAIN_RMSE_RATIO else []
