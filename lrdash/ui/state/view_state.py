"""Settings that are not part of a model, such as the open tab or a chart's predictor."""

from dataclasses import dataclass
from typing import Any, TypeVar

from lrdash.ui.state.binding import Setting

T = TypeVar("T")


@dataclass(frozen=True)
class ViewState:
    """A mutable view of one scope's JSON values. A setting that was never changed has no entry.

    A value may be stale or come from a link, so its reader must validate it.

    scope: distinguishes its settings from those of every other view in the tab.
    prefix: prepended to every name, to give a page or a group of controls a namespace.
    """

    scope: str
    values: dict[str, Any]
    prefix: str = ""

    def with_prefix(self, name: str) -> "ViewState":
        """Return a view of the same values, in the nested namespace `name`."""
        return ViewState(self.scope, self.values, f"{self.prefix}{name}.")

    def get(self, name: str, expected_type: type[T], default: T) -> T:
        """Return the value of `name`, or `default` if it is unset or has another type."""
        value = self.values.get(self.prefix + name)
        return value if isinstance(value, expected_type) else default

    def __getitem__(self, name: str) -> Setting:
        """Return the setting for `name`. Its value is not validated, and is None if unset."""
        key = self.prefix + name
        return Setting(
            f"{self.scope}/{key}", self.values.get(key), lambda value: self.set(name, value)
        )

    def set(self, name: str, value: Any) -> None:
        """Store `value`. None restores the default."""
        if value is None:
            self.values.pop(self.prefix + name, None)
        else:
            self.values[self.prefix + name] = value

    def clear(self) -> None:
        """Restore the default of every name in this namespace."""
        keys = [key for key in self.values if key.startswith(self.prefix)]
        for key in keys:
            del self.values[key]
