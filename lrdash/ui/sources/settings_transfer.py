"""The one rule that moves settings from one table to another, and the report of what it did.

Settings refer to columns by name, and to rows by their contents. A setting whose column is absent
has no effect, and applies again if the column returns.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from lrdash.data.expressions import ROW_NUMBER, format_conditions
from lrdash.data.spec import COLUMN_FIELDS, CONDITION_FIELDS, DesignSpec
from lrdash.methods.registry import METHODS
from lrdash.report.summaries import get_setting_label
from lrdash.ui.sources.reading_transfer import rebase_reading
from lrdash.ui.state import fingerprints
from lrdash.ui.state.dataset import Dataset
from lrdash.ui.state.fingerprints import TableFingerprint
from lrdash.ui.state.model_settings import ModelSettings, SavedModel
from lrdash.ui.state.reading_options import omit_options
from lrdash.ui.state.workspace import Workspace
from lrdash.utils.formatting import format_list, format_rows
from lrdash.utils.records import FrozenDict, get_non_default_fields

_SCALAR_FIELDS = ("missing", "pool_below", "holdout", "folds", "seed")


@dataclass(frozen=True)
class Transfer:
    """Settings for a new table. The other fields are phrases such as "logs (age)"."""

    settings: ModelSettings
    kept: list[str]
    dropped: list[str]
    added: list[str]
    renamed: list[str]
    refitted: list[str]

    @property
    def has_changes(self) -> bool:
        return bool(self.dropped or self.added or self.renamed or self.refitted)

    def describe_changes(self) -> str:
        phrases_by_heading = {
            "Dropped": self.dropped,
            "Added": self.added,
            "Renamed": self.renamed,
            "Fitted again to the new data": self.refitted,
            "Kept": self.kept,
        }
        return " ".join(
            f"{heading}: {'; '.join(phrases)}."
            for heading, phrases in phrases_by_heading.items()
            if phrases
        )


def has_same_row_numbers(old: TableFingerprint, dataset: Dataset) -> bool:
    """Return whether `dataset` is read from the same cells, so that a row keeps its number."""
    if (old.checksum, old.sheet) != (dataset.checksum, dataset.sheet_name):
        return False
    if "long_form" in old.reading | dataset.reading:  # its rows are numbered in the result
        return omit_options(old.reading, "types") == omit_options(dataset.reading, "types")
    return old.reading.get("transpose") == dataset.reading.get("transpose")


@dataclass(frozen=True)
class _RowMapping:
    """The new label of each row that settings name, or None if all rows keep their labels.

    are_rows_unmoved: whether a condition on row numbers still selects the same rows.
    """

    new_labels: Mapping[Any, int] | None
    are_rows_unmoved: bool

    @staticmethod
    def from_tables(old: TableFingerprint, dataset: Dataset) -> "_RowMapping":
        frame = dataset.table.frame
        if has_same_row_numbers(old, dataset):
            is_same_table = not old.rows or old.rows.spaced.index.isin(frame.index).any()
            return _RowMapping(None, bool(is_same_table))
        if not old.rows:
            return _RowMapping({}, are_rows_unmoved=False)
        rows = pd.concat([old.rows.spaced, old.rows.named])
        rows = rows[~rows.index.duplicated()]
        new_labels = fingerprints.match_rows(rows, frame)
        if 2 * len(new_labels) < len(rows):
            return _RowMapping({}, are_rows_unmoved=False)
        return _RowMapping(new_labels, list(new_labels) == list(new_labels.values()))

    def map_design(self, design: DesignSpec, frame: pd.DataFrame) -> DesignSpec:
        """Return `design` for the new `frame`, without the rows that cannot be identified in it."""
        changes: dict[str, Any] = {}
        if self.new_labels is not None:
            found_labels = self.new_labels.keys() & set(design.leave_out)
            changes["leave_out"] = sorted({self.new_labels[label] for label in found_labels})
        if not self.are_rows_unmoved and ROW_NUMBER not in frame:
            for field in CONDITION_FIELDS:
                changes[field] = [item for item in getattr(design, field) if item[0] != ROW_NUMBER]
        return replace(design, **changes)

    def list_lost_rows(self, design: DesignSpec, frame: pd.DataFrame) -> list[Any]:
        if self.new_labels is None:
            return [label for label in design.leave_out if label not in frame.index]
        return [label for label in design.leave_out if label not in self.new_labels]


def transfer_settings(
    workspace: Workspace, old: TableFingerprint, new_names: Mapping[str, str]
) -> Transfer:
    """Return the settings of `workspace`, which were used with `old`, adapted to its data set.

    It changes nothing, and raises `DataError` if the data set has no possible target.

    new_names: the new name of each column that another header row has renamed.
    """
    dataset = workspace.dataset
    frame = dataset.table.frame
    is_new_file = old.checksum != dataset.checksum
    old_design = old.design.rename_columns(new_names)
    row_mapping = _RowMapping.from_tables(old, dataset)
    design = row_mapping.map_design(workspace.settings.design.rename_columns(new_names), frame)
    is_new_table = is_new_file or (old.sheet, old.table) != (dataset.sheet_name, dataset.table_name)
    if is_new_table and not design.target and old_design.target in frame:
        # The default target is the last column, which may now be another one.
        design = replace(design, target=old_design.target)
    settings = replace(workspace.settings, design=design)
    new_design = replace(workspace, settings=settings).design_spec
    if not new_design.has_same_units(old_design):
        settings = settings.reset_scale_dependent_values()

    old_entries = _list_entries(old_design, workspace.settings)
    new_entries = _list_entries(new_design, settings)
    kept = _describe_entries([entry for entry in old_entries if entry in new_entries])
    dropped = _describe_entries([entry for entry in old_entries if entry not in new_entries])
    added = _describe_entries([entry for entry in new_entries if entry not in old_entries])
    lost_rows = row_mapping.list_lost_rows(old_design, frame)
    if lost_rows:
        dropped.append(f"{format_rows(lost_rows)} left out")
    if new_design.leave_out:
        has_more_rows = len(new_design.leave_out) > len(old_design.leave_out) - len(lost_rows)
        (added if has_more_rows else kept).append(f"{format_rows(new_design.leave_out)} left out")

    refitted = []
    if is_new_file:
        dropped += _describe_lost_options(old, dataset)
        saved_models = {}
        for name, (spec, reading) in settings.saved_models.items():
            moved_design = row_mapping.map_design(spec.design, frame)
            dropped += _describe_lost_rows(name, spec.design, moved_design)
            reading = rebase_reading(reading, old.reading, dataset.reading)
            saved_models[name] = SavedModel(replace(spec, design=moved_design), reading)
        settings = replace(settings, saved_models=FrozenDict(saved_models))
        refitted = list(saved_models)
    renamings = [f"{old_name} to {new_name}" for old_name, new_name in new_names.items()]
    renamed = [format_list(renamings)] if renamings else []
    return Transfer(settings, kept, dropped, added, renamed, refitted)


def _list_entries(design: DesignSpec, settings: ModelSettings) -> dict[tuple[str, str], None]:
    """Return an ordered set of (label, value) for each part of `design` and of the pages' specs."""
    entries = []
    for field in (*COLUMN_FIELDS, "derived"):
        value = getattr(design, field) or ()
        for item in [value] if isinstance(value, str) else value:
            entries.append((field, item if isinstance(item, str) else " × ".join(item)))
    for field in CONDITION_FIELDS:
        entries += [(field, format_conditions([item])) for item in getattr(design, field)]
    if not isinstance(design.structure, str):
        entries.append(("structure", design.structure.column))
    non_defaults = get_non_default_fields(design)
    entries += [(name, str(non_defaults[name])) for name in _SCALAR_FIELDS if name in non_defaults]
    labelled = [(get_setting_label(field), value) for field, value in entries]
    for page, name in settings.list_non_defaults():
        if page:
            labelled.append((METHODS[page].title, get_setting_label(name)))
    return dict.fromkeys(labelled)


def _describe_entries(entries: list[tuple[str, str]]) -> list[str]:
    values_by_label: dict[str, list[str]] = {}
    for label, value in entries:
        values_by_label.setdefault(label, []).append(value)
    return [f"{label} ({format_list(values)})" for label, values in values_by_label.items()]


def _describe_lost_rows(model_name: str, old: DesignSpec, new: DesignSpec) -> list[str]:
    """Return a phrase for each way in which a saved model no longer selects the same rows."""
    phrases = []
    if lost_count := len(old.leave_out) - len(new.leave_out):
        phrases.append(f"{lost_count:,} of the rows left out of {model_name}")
    if (old.where, old.holdout_where) != (new.where, new.holdout_where):
        phrases.append(f"the condition on row numbers in {model_name}")
    return phrases


def _describe_lost_options(old: TableFingerprint, dataset: Dataset) -> list[str]:
    phrases = [
        f"the {name.replace('_', ' ')} that you set"
        for name in old.reading
        if name not in dataset.reading and name != "types"
    ]
    new_types = dataset.reading.get("types", ())
    lost_type_columns = [
        column
        for column in old.reading.get("types", ())
        if column in old.columns and (column not in new_types or column not in dataset.table.frame)
    ]
    if lost_type_columns:
        phrases.append(f"the type of {format_list(lost_type_columns)}")
    return phrases
