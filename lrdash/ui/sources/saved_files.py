"""The Save and Remove buttons, and opening a saved .lrdash file."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any

import streamlit as st

from lrdash.analysis.spec import ModelSpec
from lrdash.data.spec import EMPTY_MAPPING
from lrdash.methods.registry import METHODS
from lrdash.saving import ArchiveReader, ArchiveWriter
from lrdash.saving.archive import CORRUPT_FILE_MESSAGE
from lrdash.ui.components import downloads, widgets
from lrdash.ui.runtime import memory_budget
from lrdash.ui.runtime.compressed_buffer import CompressibleBuffer
from lrdash.ui.sources import datasets, study_format, table_opening
from lrdash.ui.state import session_store
from lrdash.ui.state.dataset import DataSource
from lrdash.ui.state.model_settings import ModelSettings, SavedModel
from lrdash.ui.state.reading_options import ReadingOptions
from lrdash.ui.state.study import History, Study, Tables
from lrdash.ui.state.tab_state import TabState
from lrdash.ui.state.user_file import INPUT_SLOTS, FileKey, UserFile
from lrdash.ui.state.workspace import Workspace
from lrdash.utils import memory, progress
from lrdash.utils.errors import DataError, reraise_as_data_error
from lrdash.utils.formatting import format_list
from lrdash.utils.records import FrozenDict

_SAVE_HELP = "Your data, every model and the rows to predict, in one file. Upload it to carry on."


def open_archive(tab: TabState, file: UserFile) -> tuple[UserFile, Study]:
    """Return a copy of `file` that has its `archive` set, and the study that it holds.

    It also opens the stored rows to predict. Raises `DataError` if the archive is corrupt.
    """
    archive = ArchiveReader(file.data)
    stored = archive.dashboard
    study = _import_api_models(archive) if stored is None else study_format.parse_study(stored)
    if not archive.has_original:
        study.file_name = file.name
    file = replace(file, name=study.file_name or file.name, archive=archive)
    source = DataSource(study, file)
    current, *others = study.history.tables
    others = [_open_other_table(tab, source, settings) for settings in others]
    study.history.tables = (
        table_opening.open_table(tab, source, current).workspace.settings,
        *others,
    )
    if stored is not None:
        with reraise_as_data_error(CORRUPT_FILE_MESSAGE):
            open_view = stored["tab"]
            inputs = [_read_input(archive, *item) for item in enumerate(stored["inputs"])]
        tab.app_state.set("view", open_view)
        for file_key, input_file, input_study in inputs:
            tab.set_file(file_key, input_file)
            tab.studies[input_study.id] = input_study
        tab.toast_messages.append(f"Opened {file.name} with its saved settings.")
    elif archive.models:
        names = format_list(archive.models)
        tab.toast_messages.append(f"{names}: see the kept models on the Compare page.")
    return file, study


def _is_from_file(settings: ModelSettings, file: UserFile | None) -> bool:
    """Return False for settings that were set aside because `file` does not have their table."""
    return file is not None and settings.checksum == file.checksum


def _open_other_table(tab: TabState, source: DataSource, settings: ModelSettings) -> ModelSettings:
    """Return `settings` with the rows in their fingerprint, which a later file is matched to."""
    if _is_from_file(settings, source.file):
        with suppress(DataError):
            return table_opening.open_table(tab, source, settings).workspace.settings
    return settings


def _import_api_models(archive: ArchiveReader) -> Study:
    """Return a study with the models of an archive from Python as saved models, the first open."""
    saved_models = {name: SavedModel(spec, EMPTY_MAPPING) for name, spec in archive.models.items()}
    settings = ModelSettings(saved_models=FrozenDict(saved_models))
    if archive.models:
        settings = settings.with_model(next(iter(archive.models.values())))
    return Study(history=History((settings,)))


def _read_input(archive: ArchiveReader, index: int, stored: Any) -> tuple[FileKey, UserFile, Study]:
    file_key = FileKey(stored["slot"], stored["source"])
    if file_key.slot not in INPUT_SLOTS or file_key.source_type not in ("upload", "paste"):
        raise DataError(CORRUPT_FILE_MESSAGE)
    data = archive.read_input(index)
    is_pasted = file_key.source_type == "paste"
    if is_pasted:
        data.decode()  # the paste area needs text
    settings = ModelSettings(reading=study_format.parse_reading_options(stored["options"]))
    study = Study(history=History((settings,)))
    reservation = memory_budget.reserve_memory(len(data))
    contents = CompressibleBuffer(data)
    file = UserFile(file_key.slot, str(stored["name"]), contents, reservation, is_pasted, study.id)
    return file_key, file, study


def render_study_buttons(
    tab: TabState, source: DataSource | None, workspace: Workspace | None
) -> None:
    """Render Save for a file that is open, and Remove if the tab has any of the user's data.

    source: None while a file is awaited.
    workspace: None if `source` is None or cannot be used.
    """
    if source and source.file and workspace:
        _render_save_button(tab, source, source.file)
    is_sample = source is not None and source.file is None
    if not is_sample and (tab.files or tab.list_file_studies()):
        with st.popover("Remove", type="tertiary", icon=":material/delete:"):
            st.markdown(
                "Delete your data, settings and kept models from the server? Undo cannot bring "
                "them back. Otherwise they are kept, in memory only, for "
                f"{session_store.RETENTION_MINUTES} minutes after you leave."
            )
            delete_data = partial(session_store.delete_user_data, tab)
            widgets.render_button("Yes, remove everything", delete_data, type="primary")


def _render_save_button(tab: TabState, source: DataSource, file: UserFile) -> None:
    if button_key := downloads.render_button("Save", page="", type="tertiary", help=_SAVE_HELP):
        inputs = {key: file for key, file in tab.files.items() if key.slot in INPUT_SLOTS}
        dashboard = study_format.serialize_study(tab, source.study)
        dashboard["inputs"] = [
            {
                "slot": key.slot,
                "source": key.source_type,
                "name": input_file.name,
                "options": tab.get_study(input_file.study_id).settings.reading,
            }
            for key, input_file in inputs.items()
        ]
        tables = source.study.history.tables
        build = partial(_build_archive, tab, source, tables, dashboard, list(inputs.values()))
        downloads.queue_download(button_key, f"{PurePath(file.name).stem}.lrdash", build)


def _build_archive(
    tab: TabState,
    source: DataSource,
    tables: Tables,
    dashboard: dict[str, Any],
    inputs: list[UserFile],
) -> bytes:
    """Return a saved file that has each distinct table that any of the models is fitted to."""
    file = source.file
    assert file
    saved_specs: dict[ReadingOptions, dict[str, ModelSpec]] = defaultdict(dict)
    page_settings: dict[ReadingOptions, dict[str, ModelSettings]] = defaultdict(dict)
    for index, settings in enumerate(tables):
        if _is_from_file(settings, file):
            prefix = f"{settings.title}: " if index else ""
            page_settings[settings.reading][prefix] = settings
            for name, (spec, reading) in settings.saved_models.items():
                # The pages' models are stored beside these, under their methods' names.
                suffix = " (kept)" if name in METHODS else ""
                saved_specs[reading][prefix + name + suffix] = spec
    if not file.has_original:
        saved_specs.setdefault(EMPTY_MAPPING, {})  # the table that all others are converted from

    writer = ArchiveWriter()

    def add_table(reading: ReadingOptions) -> None:
        dataset = datasets.load_other_reading(source, reading)
        models = saved_specs[reading]
        for prefix, settings in page_settings[reading].items():
            workspace = Workspace(tab, dataset, settings)
            models |= {prefix + page: workspace.get_model_spec(page) for page in METHODS}
        writer.add_table(dataset.table, models, reading)

    # The open table is first. Settings whose table is unusable are still stored, in `dashboard`.
    for reading in progress.track_items([*{**page_settings, **saved_specs}]):
        with suppress(DataError):
            add_table(reading)
    memory.reserve_bytes(file.contents.size + writer.size)
    return writer.finish_archive(file.read_original(), dashboard, [item.data for item in inputs])
