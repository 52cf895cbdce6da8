"""Every use of Streamlit's internals, whose defaults do not suit large, private uploads."""

import asyncio
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache, partial, partialmethod
from typing import Any, NamedTuple

import streamlit as st
from starlette.formparsers import MultiPartParser
from streamlit.runtime import Runtime, memory_media_file_storage
from streamlit.runtime.app_session import AppSession
from streamlit.runtime.media_file_manager import MediaFileManager
from streamlit.runtime.memory_uploaded_file_manager import MemoryUploadedFileManager
from streamlit.runtime.scriptrunner import ScriptRunContext, get_script_run_ctx
from streamlit.runtime.state import SafeSessionState, SessionState
from streamlit.runtime.state.common import user_key_from_element_id
from streamlit.runtime.uploaded_file_manager import UploadedFile

# How long a session stays open after its connection drops, so that the browser can reconnect.
RECONNECT_GRACE_SECONDS = 20
# How long the browser has to start fetching a download.
DOWNLOAD_TTL_SECONDS = 60

# After this long it has almost certainly started, so the file can be deleted to free memory.
DOWNLOAD_GRACE_SECONDS = 3


class _PublishedFile(NamedTuple):
    manager: MediaFileManager
    session_id: str
    published_at: float
    reservation: object  # released with this record


_published_files: dict[str, _PublishedFile] = {}  # by file id, from oldest to newest
_clicked_keys_by_session: dict[str, set[str]] = defaultdict(set)


class IncompatibleStreamlitError(RuntimeError):
    """The installed Streamlit lacks a private attribute that this module relies on."""


def find_missing_attributes() -> list[str]:
    """Return the qualified names of the attributes used here that Streamlit does not have."""
    storage = memory_media_file_storage.MemoryMediaFileStorage("/media")
    manager_attributes = ("_delete_file", "_file_metadata", "_files_by_session_and_coord", "_lock")
    owners: list[tuple[str, Collection[str], Sequence[str]]] = [
        ("AppSession", dir(AppSession), ["request_rerun", "request_script_stop"]),
        ("MultiPartParser", dir(MultiPartParser), ["spool_max_size"]),
        ("memory_media_file_storage", dir(memory_media_file_storage), ["_calculate_file_id"]),
        ("MediaFileManager", dir(MediaFileManager(storage)), manager_attributes),
        ("MemoryUploadedFileManager", dir(MemoryUploadedFileManager), ["remove_file"]),
        ("Runtime", dir(Runtime), ["close_session", "is_active_session", "media_file_mgr"]),
        ("SafeSessionState", vars(SafeSessionState(SessionState(), lambda: None)), ["_state"]),
        (
            "ScriptRunContext",
            [*dir(ScriptRunContext), *ScriptRunContext.__annotations__],
            ["is_history_navigation", "session_id", "session_state", "uploaded_file_mgr"],
        ),
    ]
    return [
        f"{owner}.{name}"
        for owner, present, required in owners
        for name in required
        if name not in present
    ]


@cache
def apply_patches() -> None:
    """Patch Streamlit, once per process and before any uploader is rendered.

    Assigning to a renamed attribute would succeed and protect nothing, so this raises
    `IncompatibleStreamlitError` if any attribute is missing.
    """
    missing = find_missing_attributes()
    if missing:
        raise IncompatibleStreamlitError(
            f"Streamlit {st.__version__} lacks {', '.join(missing)}, which lrdash needs to keep "
            "uploads private. Install the versions in requirements.txt."
        )
    # Starlette would write any upload over 1 MB to a temporary file. 0 disables that.
    MultiPartParser.spool_max_size = 0
    # Streamlit derives a download's URL from a hash of parts of it, so two files could collide.
    memory_media_file_storage._calculate_file_id = lambda *_, **__: secrets.token_hex(28)
    AppSession.request_rerun = partialmethod(_record_clicks, AppSession.request_rerun)  # type: ignore[method-assign, assignment]


def _record_clicks(session: AppSession, request_rerun: Callable[..., None], state: Any) -> None:
    """Record the buttons that a message from the browser says were clicked, then start its run.

    Streamlit loses a click if the next message arrives before that run has begun.

    request_rerun: the original `AppSession.request_rerun`.
    """
    for widget in state.widget_states.widgets if state else ():
        if widget.trigger_value and (key := user_key_from_element_id(widget.id)):
            session.request_script_stop()  # so that no run with older values sees the click
            _clicked_keys_by_session[session.id].add(key)
    request_rerun(session, state)


def pop_clicked_keys() -> set[str]:
    """Return the keys of the buttons that the browser has clicked since the last call."""
    return _clicked_keys_by_session.pop(get_session_id(), set())


def _get_file_id(url: str) -> str:
    return url.rpartition("/")[2].partition(".")[0]


def publish_download(data: bytes, mime_type: str, file_name: str, reservation: object) -> str:
    """Serve `data` for `DOWNLOAD_TTL_SECONDS`, and return its URL, which anyone can fetch.

    reservation: held until the file is deleted.
    """
    manager = Runtime.instance().media_file_mgr
    session_id = get_session_id()
    coordinates = secrets.token_hex(8)
    url = manager.add(data, mime_type, coordinates, file_name, is_for_static_download=True)
    file_id = _get_file_id(url)
    _published_files[file_id] = _PublishedFile(manager, session_id, time.monotonic(), reservation)
    # Move the file to a dummy session, since the real one releases its files on its next run.
    with manager._lock:
        manager._files_by_session_and_coord[session_id].pop(coordinates, None)
        manager._files_by_session_and_coord[file_id] = {file_id: file_id}
    timer = threading.Timer(DOWNLOAD_TTL_SECONDS, _delete_download, [manager, file_id])
    timer.daemon = True
    timer.start()
    return url


def has_download(url: str) -> bool:
    return _get_file_id(url) in _published_files


def evict_download() -> bool:
    """Delete the oldest download, once its grace period is over. Return whether there was one."""
    for file_id, file in list(_published_files.items()):
        time.sleep(max(file.published_at + DOWNLOAD_GRACE_SECONDS - time.monotonic(), 0))
        _delete_download(file.manager, file_id)
        return True
    return False


def _delete_download(manager: MediaFileManager, file_id: str) -> None:
    with manager._lock:
        manager._files_by_session_and_coord.pop(file_id, None)
        was_registered = _published_files.pop(file_id, None) is not None
        if was_registered and file_id in manager._file_metadata:
            manager._delete_file(file_id)


def delete_downloads(session_id: str) -> None:
    for file_id, file in list(_published_files.items()):
        if file.session_id == session_id:
            _delete_download(file.manager, file_id)


def _get_run_context() -> ScriptRunContext:
    context = get_script_run_ctx()
    assert context
    return context


def get_session_id() -> str:
    return _get_run_context().session_id


def has_browser() -> bool:
    """Return whether a browser started this run. A test or a script reports no URL."""
    return st.context.url is not None


def is_connected(session_id: str) -> bool:
    return Runtime.exists() and Runtime.instance().is_active_session(session_id)


def is_history_navigation() -> bool:
    """Return whether the browser's Back or Forward button started this run."""
    return _get_run_context().is_history_navigation


def delete_upload(upload: UploadedFile) -> None:
    """Release Streamlit's references to the bytes of `upload`."""
    context = _get_run_context()
    context.uploaded_file_mgr.remove_file(context.session_id, upload.file_id)  # type: ignore[attr-defined]
    upload.close()


def schedule_call(delay_seconds: float, callback: Callable[[], None]) -> None:
    """Schedule `callback` on the server's event loop. On any other thread, do nothing."""
    with suppress(RuntimeError):  # this thread has no running event loop
        asyncio.get_running_loop().call_later(delay_seconds, callback)


# Streamlit releases a session-scoped resource on disconnect, so `on_release` is a disconnect hook.
@st.cache_resource(
    scope="session",
    on_release=lambda callback: schedule_call(RECONNECT_GRACE_SECONDS, callback),
    show_spinner=False,
)
def register_disconnect_handler(_on_close: Callable[[str], None]) -> Callable[[], None]:
    """Close the current session once it has been disconnected for `RECONNECT_GRACE_SECONDS`.

    Streamlit would otherwise keep the session's uploads and state until another user connects.

    _on_close: called with the session's id once it is closed. The underscore excludes this
        parameter from Streamlit's cache key.
    """
    return partial(_close_if_disconnected, _get_run_context(), _on_close)


def _close_if_disconnected(context: ScriptRunContext, on_close: Callable[[str], None]) -> None:
    if is_connected(context.session_id):
        return
    Runtime.instance().close_session(context.session_id)
    # The runtime can still refer to a closed session, so reset the state that holds the data.
    context.session_state._state.__init__()  # type: ignore[misc]
    _clicked_keys_by_session.pop(context.session_id, None)
    delete_downloads(context.session_id)
    on_close(context.session_id)
