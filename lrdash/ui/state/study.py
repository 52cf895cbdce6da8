"""A study: all of the user's work on one file or one sample."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from lrdash.data.spec import EMPTY_MAPPING
from lrdash.readers.options import RANGE_OPTIONS
from lrdash.ui.state.binding import Setting
from lrdash.ui.state.model_settings import ModelSettings, SavedModel
from lrdash.ui.state.reading_options import TABLE_OPTIONS, freeze_options
from lrdash.ui.state.view_state import ViewState

MAX_UNDO_STEPS = 200
# In the stored "predict_with" value, this prefix distinguishes a saved model from a method.
SAVED_MODEL_PREFIX = "kept: "

# The settings of each table that has been opened. The open one is first.
Tables = tuple[ModelSettings, ...]


@dataclass
class History:
    """The settings of a study's tables, with the stacks for Undo and Redo."""

    tables: Tables = (ModelSettings(),)
    undo_stack: tuple[Tables, ...] = ()
    redo_stack: tuple[Tables, ...] = ()

    @property
    def current(self) -> ModelSettings:
        return self.tables[0]

    def push_tables(self, tables: Tables) -> None:
        """Replace `self.tables` as one undoable step, unless nothing would change."""
        if tables != self.tables:
            self.undo_stack = (*self.undo_stack, self.tables)[-MAX_UNDO_STEPS:]
            self.tables = tables
            self.redo_stack = ()

    def push_settings(self, settings: ModelSettings) -> None:
        """Replace the open table's settings as one undoable step."""
        self.push_tables((settings, *self.tables[1:]))

    def amend_settings(self, expected: ModelSettings, settings: ModelSettings) -> bool:
        """Replace the open table's settings within the current step, and return whether it did.

        expected: the current settings. If a concurrent run has replaced them, nothing changes.
        """
        if self.current is not expected:
            return False
        self.tables = (settings, *self.tables[1:])
        return True

    def undo_or_redo(self, is_undo: bool) -> None:
        """Undo or redo one step, if there is one."""
        if is_undo and self.undo_stack:
            self.redo_stack += (self.tables,)
            self.tables = self.undo_stack[-1]
            self.undo_stack = self.undo_stack[:-1]
        elif not is_undo and self.redo_stack:
            self.undo_stack += (self.tables,)
            self.tables = self.redo_stack[-1]
            self.redo_stack = self.redo_stack[:-1]


def generate_id() -> str:
    return uuid4().hex


@dataclass(eq=False)
class Study:
    """The settings of each table of one source, and the display choices that they share.

    id: the name of a sample, or a random string for a file.
    file_name: the name of the data file. It is "" for a sample and for a file of rows to predict.
    view_values: the values of `view`.
    """

    id: str = field(default_factory=generate_id)
    file_name: str = ""
    history: History = field(default_factory=History)
    view_values: dict[str, Any] = field(default_factory=dict)

    @property
    def settings(self) -> ModelSettings:
        return self.history.current

    @property
    def view(self) -> ViewState:
        return ViewState(f"view of {self.id}", self.view_values)

    def copy(self) -> "Study":
        return replace(self, history=replace(self.history), view_values=deepcopy(self.view_values))

    def get_option(self, name: str) -> Setting:
        """Return the setting for one reading option. Its value is None if it is automatic."""
        return Setting(
            f"{self.id}/{name}",
            self.settings.reading.get(name),
            lambda value: self.update_reading({name: value}),
        )

    def update_reading(self, values: Mapping[str, Any]) -> None:
        """Change reading options, as one undoable step. None makes an option automatic.

        A sheet or a table in `values` opens that table, which has settings of its own.
        """
        tables = self.history.tables
        if not values.keys().isdisjoint(TABLE_OPTIONS):
            sheet = values.get("sheet", self.settings.sheet)
            tables = _open_table(tables, sheet, values.get("table"))
        settings = tables[0]
        changes = {name: value for name, value in values.items() if name not in TABLE_OPTIONS}
        if changes:
            # The sheet is named, since other options could make another one look more like data.
            reading = freeze_options({**settings.reading, "sheet": settings.sheet, **changes})
            settings = replace(settings, reading=reading)
        self.history.push_tables((settings, *tables[1:]))

    def accept_doubts(self, keys: list[str]) -> None:
        accepted_doubts = tuple(dict.fromkeys([*self.settings.accepted_doubts, *keys]))
        self.history.push_settings(replace(self.settings, accepted_doubts=accepted_doubts))

    def follow_renamed_models(self, old_models: Mapping[str, SavedModel]) -> None:
        """Update the choices that name one of `old_models`, if it now has another name."""
        name_by_model = {model: name for name, model in self.settings.saved_models.items()}
        for key, prefix in (("predict_with", SAVED_MODEL_PREFIX), ("kept_model", "")):
            for old_name, model in old_models.items():
                if self.view[key].value == prefix + old_name and model in name_by_model:
                    self.view.set(key, prefix + name_by_model[model])
                    break


def _open_table(tables: Tables, sheet: str | None, table: str | None) -> Tables:
    """Return `tables` with the settings of a table first.

    A table that is opened for the first time starts from the open one's settings.

    table: None for the one that was last used on `sheet`.
    """
    for index, settings in enumerate(tables):
        if settings.sheet == sheet and table in (None, settings.table):
            return (settings, *tables[:index], *tables[index + 1 :])
    current = tables[0]
    options = {**current.reading, **dict.fromkeys(RANGE_OPTIONS), "sheet": sheet, "table": table}
    options.update(long_form=None, combine_date=None, frequency=None)
    if sheet != current.sheet:
        options["transpose"] = None
    reading = freeze_options(options)
    opened = replace(current, reading=reading, accepted_doubts=(), saved_models=EMPTY_MAPPING)
    return (opened, *tables)
