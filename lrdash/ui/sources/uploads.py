"""The inputs for an uploaded file or pasted cells, which are parsed once and never written to disk.

`user_file` defines the term slot.
"""

from collections.abc import Callable
from functools import partial

import streamlit as st

from lrdash.readers.prediction_input import PredictionTable
from lrdash.readers.table import Table
from lrdash.ui.components import widgets
from lrdash.ui.runtime import memory_budget, process_memory, streamlit_patches
from lrdash.ui.runtime.compressed_buffer import CompressibleBuffer
from lrdash.ui.state.binding import Setting
from lrdash.ui.state.control_labels import describe_error
from lrdash.ui.state.reading_options import ReadingOptions
from lrdash.ui.state.result_cache import ResultCache
from lrdash.ui.state.study import generate_id
from lrdash.ui.state.tab_state import Notice, current_tab
from lrdash.ui.state.user_file import DATASET_SLOT, PASTED_FILE_NAME, FileKey, UserFile
from lrdash.utils import memory
from lrdash.utils.errors import DataError, MemoryLimitError

# Estimates of the memory that a parsed table takes while it is in use.
_BYTES_PER_CELL = 12  # the table and its columns as floats
_BYTES_PER_ROW = 100  # the per-row arrays of the pages
_BYTES_PER_LEVEL = 150  # a category's label as a Python object
_TEXT_COPY_COUNT = 3


def render_uploader(slot: str, label: str) -> UserFile | None:
    """Render an uploader, and return the uploaded file that is in use in `slot`.

    A new upload is moved out of the widget at once, so that the only reference to its bytes is the
    one that the memory budget counts.
    """
    tab = current_tab.get()
    file_key = FileKey(slot, "upload")
    widget_key = tab.uploader_keys.setdefault(slot, generate_id())
    if upload := st.session_state.get(widget_key):
        tab.uploader_keys[slot] = generate_id()  # only a new key empties the widget
        _receive_file(file_key, upload.name, upload.getvalue())
        streamlit_patches.delete_upload(upload)
    st.file_uploader(
        label,
        key=tab.uploader_keys[slot],
        max_upload_size=memory_budget.get_max_upload_mb(),
        label_visibility="collapsed",
    )
    file = tab.files.get(file_key)
    if file:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.text(f"Using {file.name}")
            if slot != DATASET_SLOT:  # that slot has the Remove button, for all the user's data
                remove_file = partial(tab.remove_file, file_key)
                widgets.render_button(
                    "Clear", remove_file, slot, type="tertiary", icon=":material/close:"
                )
    return file


def render_paste_area(slot: str, label: str) -> UserFile | None:
    """Render a text area for pasted cells, and return the pasted file that is in use in `slot`."""
    tab = current_tab.get()
    file_key = FileKey(slot, "paste")

    def set_text(text: str) -> None:
        if text.strip():
            _receive_file(file_key, PASTED_FILE_NAME, text.encode(errors="replace"))
        else:
            tab.remove_file(file_key)

    file = tab.pending_files.get(file_key) or tab.files.get(file_key)
    text = file.data.decode() if file else ""
    widget = widgets.bind_widget(Setting(f"{slot} paste", text, set_text), text)
    st.text_area(
        label,
        widget.initial_value,
        key=widget.key,
        placeholder="Copy cells in a spreadsheet, paste them here, then click outside the box.",
        label_visibility="collapsed",
    )
    return tab.files.get(file_key)


def _receive_file(file_key: FileKey, file_name: str, data: bytes) -> None:
    """Store a new file in the current tab, or post a notice if there is no memory for it."""
    tab = current_tab.get()
    try:
        reservation = memory_budget.reserve_memory(len(data))
    except MemoryLimitError as error:
        tab.notice = Notice(f"{file_name} was not opened. {error}", is_error=True)
        return
    is_pasted = file_key.source_type == "paste"
    file = UserFile(file_key.slot, file_name, CompressibleBuffer(data), reservation, is_pasted)
    if file_key.slot == DATASET_SLOT:
        # It must not replace the open data set until it is known to be readable.
        tab.pending_files[file_key] = file
    else:
        tab.set_file(file_key, file)


def read_cached(
    file: UserFile,
    options: ReadingOptions,
    slot: str,
    read_table: Callable[[], Table] | None = None,
    reader_key: object = None,
) -> ResultCache:
    """Parse `file`, unless `slot` already has the result. Raise `DataError` if it is unreadable.

    A slot holds one table, so this releases any other. A caller that still refers to the other
    table keeps both in memory.

    options: keywords of `lrdash.read_table`.
    read_table: a custom reader to call instead of `file.read_table(options)`.
    reader_key: the part of the cache key that identifies the custom reader's other inputs.
    """

    def read_or_describe_error() -> ResultCache | str:
        try:
            with st.spinner("Reading the file…"):
                table = read_table() if read_table else file.read_table(options)
        except DataError as error:
            # The message is cached, so that an unreadable file is not parsed on every rerun.
            return describe_error(error)
        finally:
            memory.reserve_bytes(0)  # release the parser's working memory
            process_memory.release_memory()
        return ResultCache(table, memory_budget.reserve_memory(_estimate_table_bytes(table)))

    key = (file.upload_id, options, reader_key)
    result = current_tab.get().get_or_load(slot, key, read_or_describe_error)
    if isinstance(result, str):
        raise DataError(result)
    return result


def _estimate_table_bytes(table: Table) -> int:
    frame = table.frame
    size = _BYTES_PER_CELL * frame.size + _BYTES_PER_ROW * len(frame)
    for dtype in frame.dtypes:
        if dtype == "category":
            levels = dtype.categories
            size += _TEXT_COPY_COUNT * levels.nbytes + _BYTES_PER_LEVEL * len(levels)
    if isinstance(table, PredictionTable):
        size += _TEXT_COPY_COUNT * int(table.raw_cells.memory_usage().sum())
    return size
