"""The automatic selection for a workspace, which Start and Compare share."""

from collections.abc import Callable
from typing import NamedTuple

from lrdash.analysis.fitted_model import FittedModel, LinearModel
from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.model_selection.selection import fit_best_method, select_terms_and_method
from lrdash.analysis.model_selection.suggestions import find_large_improvement
from lrdash.analysis.search.changes import Change, make_selected_fields, remove_selected_terms
from lrdash.analysis.spec import ModelSpec
from lrdash.data.design.matrix import Design
from lrdash.methods.ols import OLS
from lrdash.ui.state.workspace import Workspace
from lrdash.utils.errors import MemoryLimitError

_REMOVED_SETTING = "removed_changes"


class SelectedModel(NamedTuple):
    """The search's changes, those of them that are switched on, and the model with those."""

    changes: tuple[Change, ...]
    used_changes: tuple[Change, ...]
    spec: ModelSpec


def get_plain_folds(workspace: Workspace) -> Folds:
    """Return the folds of the design that the search starts from."""
    return workspace.cache.get_folds(remove_selected_terms(workspace.design_spec))


def get_selected_model(
    workspace: Workspace, before_search: Callable[[], None] = lambda: None
) -> SelectedModel:
    """Return the cached selection. `before_search` is called only if it must be computed."""
    cache = workspace.cache
    folds = get_plain_folds(workspace)

    def run_search() -> tuple[tuple[Change, ...], ModelSpec]:
        before_search()
        selection = select_terms_and_method(folds, ModelSpec(folds.spec, OLS()))
        # The model is not retained, since the cache reserves memory only for those that it fits.
        return tuple(step.change for step in selection.steps), selection.model.spec

    changes, spec = cache.get_or_compute(select_terms_and_method, folds.spec, run_search)
    removed_keys = workspace.view.get(_REMOVED_SETTING, list, [])
    used_changes = tuple(change for change in changes if change.key not in removed_keys)
    if used_changes != changes:
        spec = cache.call_cached(_choose_spec, folds, used_changes)
    return SelectedModel(changes, used_changes, spec)


def _choose_spec(folds: Folds, changes: tuple[Change, ...]) -> ModelSpec:
    return fit_best_method(folds, ModelSpec(folds.spec, OLS()), changes).spec


def find_optional_improvement(model: FittedModel) -> list[Change]:
    """Return the changes that lower a linear model's error greatly, if there is memory to search.

    The user did not ask for this search, so a busy server must not fail the page for it.
    """
    if not isinstance(model, LinearModel) or model.has_diverged:
        return []
    try:
        return find_large_improvement(model.design)
    except MemoryLimitError:
        return []


def apply_changes(workspace: Workspace, design: Design, changes: list[Change]) -> None:
    """Give every method's page the terms of `design` with `changes`."""
    workspace.update_design(**make_selected_fields(design.resolved_spec, changes))


def set_change_used(workspace: Workspace, change: Change, is_used: bool) -> None:
    keys = [key for key in workspace.view.get(_REMOVED_SETTING, list, []) if key != change.key]
    if not is_used:
        keys.append(change.key)
    workspace.view.set(_REMOVED_SETTING, keys or None)
