"""Opening the table that some settings describe, and moving them to it if it has changed.

Another file, sheet, table, header or column type all arrive here, as settings whose fingerprint is
of another table.
"""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from lrdash.data.expressions import ROW_NUMBER
from lrdash.data.spec import EMPTY_MAPPING
from lrdash.ui.sources import datasets, reading_transfer, settings_transfer
from lrdash.ui.sources.settings_transfer import Transfer
from lrdash.ui.state import fingerprints
from lrdash.ui.state.dataset import Dataset, DataSource
from lrdash.ui.state.fingerprints import RowSamples, TableFingerprint
from lrdash.ui.state.model_settings import DEFAULT_DESIGN, ModelSettings
from lrdash.ui.state.reading_options import freeze_options
from lrdash.ui.state.tab_state import Notice, TabState
from lrdash.ui.state.workspace import Workspace

_MAX_CACHED_ROW_SAMPLES = 3


class OpenedTable(NamedTuple):
    """The result of `open_table`.

    transfer: None if the settings were already for this table.
    is_related: False if they were for a file that has nothing in common with this one.
    """

    workspace: Workspace
    transfer: Transfer | None
    is_related: bool


def open_workspace(tab: TabState, source: DataSource) -> Workspace:
    """Open the study's current table, and tell the user if that changes any setting."""
    before = source.study.settings
    workspace, transfer, _ = open_table(tab, source, before)
    is_stored = source.study.history.amend_settings(before, workspace.settings)
    if is_stored and transfer and transfer.has_changes:
        old_title = before.title
        new_title = workspace.settings.title
        introduction = "This reading changes the model."
        if old_title and new_title and old_title != new_title:
            introduction = f"Opened {new_title}, starting from the settings of {old_title}."
        report_transfer(tab, introduction, transfer, before)
    return workspace


def report_transfer(
    tab: TabState, introduction: str, transfer: Transfer, before: ModelSettings
) -> None:
    """Post the message, which stays until it is dismissed if the user had changed the design."""
    message = f"{introduction} {transfer.describe_changes()}"
    if before.design == DEFAULT_DESIGN and before.page_specs == transfer.settings.page_specs:
        tab.notice = None
        tab.toast_messages.append(message)
    else:
        tab.notice = Notice(message)


def open_table(tab: TabState, source: DataSource, settings: ModelSettings) -> OpenedTable:
    """Load the table of `settings`, and return them adapted to it. The study is not changed.

    Raises `DataError` if the table cannot be read, or has no possible target.
    """
    old = settings.fingerprint
    is_related = True
    if old and source.file and old.checksum != source.file.checksum:
        match = reading_transfer.find_matching_reading(source.file, old)
        is_related = match is not None
        new_base = match.reading if match else EMPTY_MAPPING
        reading = reading_transfer.rebase_reading(settings.reading, old.reading, new_base)
        settings = replace(settings, reading=reading)
        if not (match and match.similarity.has_same_rows):
            settings = replace(settings, accepted_doubts=())

    dataset = datasets.load_dataset(source, settings.reading)
    workspace = Workspace(tab, dataset, settings)
    transfer = None
    if old and _needs_transfer(old, dataset):
        new_names = _find_renamed_columns(old, dataset)
        types = settings.reading.get("types", {})
        if not new_names.keys().isdisjoint(types):
            types = {new_names.get(name, name): kind for name, kind in types.items()}
            reading = freeze_options({**settings.reading, "types": types})
            dataset = datasets.load_dataset(source, reading)
            workspace = Workspace(tab, dataset, replace(settings, reading=reading))
        transfer = settings_transfer.transfer_settings(workspace, old, new_names)
        workspace = replace(workspace, settings=transfer.settings)
    elif old and not old.rows:
        workspace = _pin_changed_defaults(workspace, old)
    settings = replace(workspace.settings, fingerprint=make_fingerprint(workspace))
    return OpenedTable(replace(workspace, settings=settings), transfer, is_related)


def _needs_transfer(old: TableFingerprint, dataset: Dataset) -> bool:
    if old.checksum != dataset.checksum:
        return not dataset.recipe  # a recipe's controls say what they do to the columns
    return old.reading != dataset.reading


def _find_renamed_columns(old: TableFingerprint, dataset: Dataset) -> dict[str, str]:
    if old.rows and settings_transfer.has_same_row_numbers(old, dataset):
        return fingerprints.find_renamed_columns(old.rows.complete, dataset.table.frame)
    return {}


def _pin_changed_defaults(workspace: Workspace, stored: TableFingerprint) -> Workspace:
    """Make explicit each default that resolved to something else when the settings were stored."""
    for field in ("target", "structure", "predictors"):
        stored_value = getattr(stored.design, field)
        if getattr(workspace.design_spec, field) != stored_value:
            design = replace(workspace.settings.design, **{field: stored_value})
            workspace = replace(workspace, settings=replace(workspace.settings, design=design))
    return workspace


def make_fingerprint(workspace: Workspace) -> TableFingerprint:
    dataset = workspace.dataset
    frame = dataset.table.frame
    labels = _list_named_rows(workspace)
    sample_rows = partial(RowSamples.from_frame, frame, labels)
    return TableFingerprint(
        checksum=dataset.checksum,
        reading=dataset.reading,
        sheet=dataset.sheet_name,
        table=dataset.table_name,
        columns=tuple(frame.columns),
        design=workspace.design_spec,
        rows=dataset.cache.get_or_compute(RowSamples, labels, sample_rows, _MAX_CACHED_ROW_SAMPLES),
    )


def _list_named_rows(workspace: Workspace) -> tuple:
    """Return the labels of the rows that any design leaves out, or names in a condition."""
    saved_designs = [model.spec.design for model in workspace.settings.saved_models.values()]
    labels: list[Hashable] = []
    for design in (workspace.design_spec, *saved_designs):
        labels += design.leave_out
        for name, _, value in (*design.where, *design.holdout_where):
            if name == ROW_NUMBER and isinstance(value, int | float):
                labels.append(int(value))
    return tuple(dict.fromkeys(labels))
