"""One method's part of the workspace. Its page, Compare and Predict all get their model here."""

from dataclasses import dataclass
from typing import Any

from lrdash.analysis.fitted_model import FittedModel, LinearModel
from lrdash.analysis.spec import ModelSpec
from lrdash.analysis.validation.validated_path import ValidatedPath
from lrdash.ui.state.binding import Setting
from lrdash.ui.state.result_cache import ResultCache
from lrdash.ui.state.tab_state import MODEL_PREFIX
from lrdash.ui.state.view_state import ViewState
from lrdash.ui.state.workspace import Workspace
from lrdash.utils.lazy import lazy_property


@dataclass(frozen=True, eq=False)
class MethodPage:
    """The settings and the results of the method called `name`, such as "ridge"."""

    workspace: Workspace
    name: str

    @lazy_property
    def spec(self) -> ModelSpec:
        return self.workspace.get_model_spec(self.name)

    @property
    def cache(self) -> ResultCache:
        return self.workspace.cache

    @property
    def view(self) -> ViewState:
        return self.workspace.view.with_prefix(self.name)

    def get_path(self) -> ValidatedPath:
        return self.cache.get_path(self.spec)

    def get_model(self) -> FittedModel:
        return self.cache.get_model(self.spec)

    def get_linear_model(self) -> LinearModel:
        """Return `get_model()` on the page of any method but LWLR."""
        return self.cache.get_linear_model(self.spec)

    def __getitem__(self, name: str) -> Setting:
        """Return the setting for `name`, which is a key of `ModelSettings.get_page_values`."""
        return Setting(
            f"{MODEL_PREFIX}{self.name}.{name}",
            self.workspace.settings.get_page_values(self.name)[name],
            lambda value: self.update_settings(**{name: value}),
        )

    def update_settings(self, **values: Any) -> None:
        """Apply `values`, as `ModelSettings.with_page` takes them, as one undoable change."""
        history = self.workspace.history
        history.push_settings(history.current.with_page(self.name, **values))

    def reset_settings(self) -> None:
        """Return this page's model settings and view state to their defaults."""
        history = self.workspace.history
        history.push_settings(history.current.without_page(self.name))
        self.view.clear()
