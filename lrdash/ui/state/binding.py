"""Two-way binding between widgets and settings, which tolerates late messages from the browser.

The browser sends every widget's value with every rerun, possibly before it has received the result
of the previous run. A stale value cannot be distinguished from the user's input, so the server
never assigns a value to an existing widget:

- A widget is rendered with the setting's value as its default. That works even inside a closed
  popover.
- The user has changed a widget only if its value differs from the last one that it reported.
- If the setting changes in any other way, a widget with a new key replaces the old one.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import uuid4

import streamlit as st

from lrdash.ui.state.control_labels import describe_error
from lrdash.utils.errors import UserFacingError

BUTTON_SIGNATURE = "button"  # the `signature` of every button
# A widget that is no longer rendered stays bound for this many runs, for its late messages.
WIDGET_RETENTION_RUNS = 3

_UNBOUND_KEY = "unbound"  # a key that no widget has
_INVALID_VALUE = object()  # equals no setting's value, so a widget that has it is replaced


class Setting(NamedTuple):
    """A value that a widget can show and change.

    name: identifies the setting within a tab.
    set: stores a new value, or rejects it by raising `DataError`.
    """

    name: str
    value: Any
    set: Callable[[Any], None]


@dataclass
class BoundWidget:
    """The server's record of one widget.

    key: the widget's key in `st.session_state`.
    setting: the bound setting, with the value that the widget currently represents.
    signature: whatever else defines the widget, such as its options.
    deserialize: converts a widget value to a setting value.
    initial_value: the widget value that it was created with.
    widget_value: the last widget value that it reported.
    last_rendered_run: the number of the last run that rendered it.
    """

    key: str
    setting: Setting
    signature: object
    deserialize: Callable[[Any], Any]
    initial_value: Any
    widget_value: Any
    last_rendered_run: int = 0


class _WidgetChange(NamedTuple):
    widget: BoundWidget
    widget_value: Any  # None for a click on a button


class Bindings:
    """The bound widgets of one session."""

    def __init__(self) -> None:
        # This includes replaced widgets, because a message about one can still arrive.
        self._widget_by_key: dict[str, BoundWidget] = {}
        self._key_by_setting_name: dict[str, str] = {}
        self._run_count = 0
        self._lock = threading.Lock()  # a run can start before the previous one has stopped
        # A button's callback only appends its key, so Streamlit holds no reference to the data.
        self.clicked_keys: list[str] = []

    def bind_widget(
        self,
        setting: Setting,
        signature: object = None,
        serialize: Callable[[Any], Any] = lambda value: value,
        deserialize: Callable[[Any], Any] = lambda widget_value: widget_value,
    ) -> BoundWidget:
        """Return the widget to render for `setting`.

        That is the existing widget if it still has the setting's value and the same `signature`,
        and otherwise a new one.

        signature: whatever else defines the widget, such as its options.
        serialize: converts a setting value to a widget value.
        deserialize: the inverse of `serialize`. It may raise `DataError`.
        """
        key = self._key_by_setting_name.get(setting.name, _UNBOUND_KEY)
        # Always access the session state, because that also stops a run that is superseded.
        widget = self._widget_by_key.get(key) if key in st.session_state else None
        with self._lock:  # a superseded run must not overwrite the record of a rejected value
            if not widget or widget.setting.value != setting.value or widget.signature != signature:
                widget_value = serialize(setting.value)
                widget = BoundWidget(
                    key=uuid4().hex,
                    setting=setting,
                    signature=signature,
                    deserialize=deserialize,
                    initial_value=widget_value,
                    widget_value=widget_value,
                )
                self._widget_by_key[widget.key] = widget
                self._key_by_setting_name[setting.name] = widget.key
            widget.setting = setting
            widget.deserialize = deserialize
            widget.last_rendered_run = self._run_count
        return widget

    def apply_changes(self, report_error: Callable[[str], None]) -> None:
        """Pass the user's edits and clicks to their settings. Call it at the start of a run.

        No setter may call Streamlit, and nor may `report_error`: any such call can stop the run,
        which would lose the remaining changes.

        report_error: called with the message for each rejected value.
        """
        with self._lock:
            changes = self._find_edits()
            changes += self._pop_clicks()
            for widget, widget_value in changes:
                _apply_change(widget, widget_value, report_error)

    def _find_edits(self) -> list[_WidgetChange]:
        edits = []
        for widget in list(self._widget_by_key.values()):
            if widget.signature != BUTTON_SIGNATURE:
                widget_value = st.session_state.get(widget.key, widget.widget_value)
                if widget_value != widget.widget_value:
                    edits.append(_WidgetChange(widget, widget_value))
        return edits

    def _pop_clicks(self) -> list[_WidgetChange]:
        clicks = []
        while self.clicked_keys:
            key = self.clicked_keys.pop(0)
            if widget := self._widget_by_key.get(key):
                clicks.append(_WidgetChange(widget, None))
        return clicks

    def finish_run(self) -> None:
        """Count a completed run, and unbind the widgets that no recent run has rendered."""
        self._run_count += 1
        oldest_retained_run = self._run_count - WIDGET_RETENTION_RUNS
        self.remove_widgets(lambda widget: widget.last_rendered_run < oldest_retained_run)

    def remove_widgets(self, should_remove: Callable[[BoundWidget], bool]) -> None:
        # Iterate over copies, because a concurrent run can add entries.
        self._widget_by_key = {
            key: widget
            for key, widget in list(self._widget_by_key.items())
            if not should_remove(widget)
        }
        self._key_by_setting_name = {
            name: key
            for name, key in list(self._key_by_setting_name.items())
            if key in self._widget_by_key
        }


def _apply_change(
    widget: BoundWidget, widget_value: Any, report_error: Callable[[str], None]
) -> None:
    widget.widget_value = widget_value
    value = _INVALID_VALUE
    try:
        value = widget.deserialize(widget_value)
        widget.setting.set(value)
    except UserFacingError as error:
        report_error(describe_error(error))
    # A rejected value differs from the stored one, so `bind_widget` will replace the widget.
    widget.setting = widget.setting._replace(value=value)
