"""Opening a newly received data file, with the settings of the study that it continues."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import streamlit as st

from lrdash.data.spec import EMPTY_MAPPING
from lrdash.readers.formats.columnar import detect_columnar_format
from lrdash.saving import is_archive
from lrdash.ui.components import widgets
from lrdash.ui.components.display import escape_markdown
from lrdash.ui.sources import saved_files, table_opening, uploads
from lrdash.ui.sources.settings_transfer import Transfer
from lrdash.ui.state import fingerprints
from lrdash.ui.state.control_labels import describe_error
from lrdash.ui.state.dataset import DataSource
from lrdash.ui.state.model_settings import ModelSettings
from lrdash.ui.state.study import Study
from lrdash.ui.state.tab_state import Notice, TabState
from lrdash.ui.state.user_file import DATASET_SLOT, FileKey, UserFile
from lrdash.utils.errors import DataError, UserFacingError
from lrdash.utils.formatting import format_list

MAX_INACTIVE_STUDIES = 10  # a tab retains the settings of this many files that are no longer open
MIN_USABLE_SHAPE = (3, 2)  # rows and columns

_UPLOAD_KEY = FileKey(DATASET_SLOT, "upload")
_PREVIOUS_KEY = FileKey(DATASET_SLOT, "previous")


def import_pending_files(tab: TabState) -> None:
    """Open the first pending file, if there is one, and rerun the script to show the result."""
    for file_key, file in list(tab.pending_files.items()):
        tab.notice = None
        try:
            _use_file(tab, file_key, *_import_file(tab, file))
            tab.files.pop(_PREVIOUS_KEY, None)
        except UserFacingError as error:
            _handle_import_error(tab, file_key, file, error)
        if tab.pending_files.get(file_key) is file:  # a concurrent run may have replaced it
            del tab.pending_files[file_key]
        st.rerun()


def _import_file(tab: TabState, file: UserFile) -> tuple[UserFile, Study]:
    """Return the file to use and its study. Raise `DataError` if it has no table to fit."""
    if is_archive(file.data):
        return saved_files.open_archive(tab, file)
    previous_study = _find_related_study(tab, file)
    if previous_study and (study := _continue_study(tab, previous_study, file)):
        if previous_study.settings.checksum != file.checksum:
            _request_summary(tab)
        return file, study
    study = Study(file.study_id, file.name)
    workspace = table_opening.open_table(tab, DataSource(study, file), study.settings).workspace
    shape = workspace.dataset.table.frame.shape
    if any(size < minimum for size, minimum in zip(shape, MIN_USABLE_SHAPE, strict=True)):
        raise DataError("It has no table of at least three rows and two columns.")
    if previous_study and previous_study.history.tables != Study().history.tables:
        tab.toast_messages.append(
            f"{file.name} has other columns, so it starts from the default settings. Those of "
            f"{previous_study.file_name} return with that file."
        )
    _request_summary(tab)
    return file, study


def _request_summary(tab: TabState) -> None:
    is_table_shown = tab.page == "data"
    tab.summary_page = None if is_table_shown else tab.page


def _find_related_study(tab: TabState, file: UserFile) -> Study | None:
    """Return the latest study with a table like the file's first, or else the latest of all."""
    studies = [study for study in tab.list_file_studies() if study.settings.fingerprint]
    for study in studies:
        for settings in study.history.tables:
            if settings.fingerprint and _is_similar(file, settings.fingerprint):
                return study
    return next(iter(studies), None)


def _is_similar(file: UserFile, fingerprint: fingerprints.TableFingerprint) -> bool:
    if fingerprint.checksum == file.checksum:
        return True
    with suppress(DataError):
        frame = uploads.read_cached(file, EMPTY_MAPPING, DATASET_SLOT).table.frame
        return fingerprints.measure_name_overlap(fingerprint, frame) > 0.5
    return False


def _continue_study(tab: TabState, previous: Study, file: UserFile) -> Study | None:
    """Move each table's settings to `file`, and report it. Return None if no table matches.

    The settings of a table that `file` lacks are retained, and return with a file that has it.
    """
    # The result replaces `previous`, unless that stays open as the other kind of source.
    stays_open = any(
        open_file.study_id == previous.id and open_file.is_pasted != file.is_pasted
        for open_file in tab.files.values()
    )
    study_id = file.study_id if stays_open else previous.id
    study = replace(previous.copy(), id=study_id, file_name=file.name)
    source = DataSource(study, file)
    moved: dict[tuple[str | None, str | None], ModelSettings] = {}
    unmatched = []
    transfers = []
    for settings in previous.history.tables:
        result = _move_settings(tab, source, settings)
        if result is None or (result[0].sheet, result[0].table) in moved:
            unmatched.append(settings)
        else:
            moved[result[0].sheet, result[0].table] = result[0]
            transfers.append(result)
    if not moved:
        return None
    study.history.tables = (*moved.values(), *unmatched)
    _report_continuation(tab, file.name, previous.file_name, transfers, unmatched)
    return study


def _move_settings(
    tab: TabState, source: DataSource, settings: ModelSettings
) -> tuple[ModelSettings, Transfer | None] | None:
    """Return `settings` for the same table in `source`, or None if it has no such table."""
    with suppress(DataError):
        opened = table_opening.open_table(tab, source, settings)
        if opened.is_related:
            return opened.workspace.settings, opened.transfer
    return None


def _report_continuation(
    tab: TabState,
    file_name: str,
    previous_name: str,
    transfers: list[tuple[ModelSettings, Transfer | None]],
    unmatched: list[ModelSettings],
) -> None:
    sentences = []
    for settings, transfer in transfers:
        if transfer and transfer.has_changes:
            prefix = f"In {settings.title}: " if settings.title and len(transfers) > 1 else ""
            sentences.append(prefix + transfer.describe_changes())
    titles = [settings.title for settings in unmatched if settings.title]
    if titles:
        sentences.append(f"Not found, so set aside with their models: {format_list(titles)}.")
    if sentences:
        tab.notice = Notice(
            f"{file_name} has the settings of {previous_name}. {' '.join(sentences)}"
        )
    else:
        tab.toast_messages.append(f"Kept all the settings of {previous_name}.")


def _use_file(tab: TabState, file_key: FileKey, file: UserFile, study: Study) -> None:
    """Open `file`, make `study` the most recent, and delete the oldest ones that are not open."""
    tab.studies.pop(study.id, None)
    tab.studies[study.id] = study
    tab.files[file_key] = replace(file, study_id=study.id)
    tab.expired_message = None
    open_ids = {open_file.study_id for open_file in tab.files.values()}
    inactive_ids = [study.id for study in tab.list_file_studies() if study.id not in open_ids]
    for study_id in inactive_ids[MAX_INACTIVE_STUDIES:]:
        del tab.studies[study_id]


def _handle_import_error(
    tab: TabState, file_key: FileKey, file: UserFile, error: UserFacingError
) -> None:
    can_retry = isinstance(error, DataError) and not is_archive(file.data)
    open_file = tab.files.get(file_key)
    if can_retry and (open_file is None or file.is_pasted):
        # The page then shows the error, with the reading options that may fix it.
        _use_file(tab, file_key, file, Study(file.study_id, file.name))
        return
    text = f"{file.name} was not opened. {describe_error(error)}"
    if open_file:
        text += f" {open_file.name} is still in use."
    has_reading_options = can_retry and not detect_columnar_format(file.data)
    tab.notice = Notice(text, is_error=True, file=file if has_reading_options else None)


def render_notice(tab: TabState) -> None:
    """Render the tab's notice, if it has one, with its buttons."""
    notice = tab.notice
    if not notice:
        return
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        render_alert = st.error if notice.is_error else st.warning
        render_alert(escape_markdown(notice.text))
        if notice.file:
            open_file = partial(_open_unreadable_file, tab, notice.file)
            widgets.render_button("Choose how to read it", open_file)
        widgets.render_button("Dismiss", partial(_clear_notice, tab))


def _clear_notice(tab: TabState) -> None:
    tab.notice = None


def _open_unreadable_file(tab: TabState, file: UserFile) -> None:
    """Open `file` so that the user can change its options, with the open file on standby."""
    _clear_notice(tab)
    tab.app_state.set("source", "upload")
    open_file = tab.files.get(_UPLOAD_KEY)
    if open_file and tab.get_study(open_file.study_id).settings.fingerprint:
        tab.files[_PREVIOUS_KEY] = open_file
    _use_file(tab, _UPLOAD_KEY, file, Study(file.study_id, file.name))


def render_previous_file_button(tab: TabState) -> None:
    """Render the button that returns to the file on standby, if there is one."""
    file = tab.files.get(_PREVIOUS_KEY)
    if not file:
        return

    def reopen_file() -> None:
        tab.app_state.set("source", "upload")
        tab.files.pop(_PREVIOUS_KEY, None)
        _use_file(tab, _UPLOAD_KEY, file, tab.get_study(file.study_id))

    label = escape_markdown(f"Back to {file.name}")
    widgets.render_button(label, reopen_file, icon=":material/arrow_back:")
