"""The patches to Streamlit's internals, and the start-up check that those internals exist.

No other test module may import `streamlit.runtime` or `starlette`. The patches that need a real
server are tested in tests/browser.
"""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import streamlit as st
from starlette.datastructures import Headers
from starlette.formparsers import MultiPartParser
from streamlit.runtime import Runtime, memory_media_file_storage
from streamlit.runtime.app_session import AppSession
from streamlit.runtime.media_file_manager import MediaFileManager
from streamlit.runtime.memory_uploaded_file_manager import MemoryUploadedFileManager
from streamlit.runtime.scriptrunner import ScriptRunContext

from lrdash.ui import shell
from lrdash.ui.runtime import memory_budget, process_memory, streamlit_patches
from tests.common import make_regression_frame
from tests.ui.app import AppDriver

# The class-level and module-level attributes that lrdash patches or uses, with their owners.
REQUIRED_ATTRIBUTES = {
    "AppSession.request_rerun": AppSession,
    "AppSession.request_script_stop": AppSession,
    "MultiPartParser.spool_max_size": MultiPartParser,
    "memory_media_file_storage._calculate_file_id": memory_media_file_storage,
    "MediaFileManager._delete_file": MediaFileManager,
    "MemoryUploadedFileManager.remove_file": MemoryUploadedFileManager,
    "Runtime.close_session": Runtime,
    "Runtime.is_active_session": Runtime,
    "Runtime.media_file_mgr": Runtime,
    "ScriptRunContext.is_history_navigation": ScriptRunContext,
    "ScriptRunContext.session_id": ScriptRunContext,
    "ScriptRunContext.session_state": ScriptRunContext,
    "ScriptRunContext.uploaded_file_mgr": ScriptRunContext,
}


def remove_attribute(monkeypatch, owner, name):
    """Remove an attribute, and its annotation, which is all that a dataclass field may have."""
    monkeypatch.delattr(owner, name, raising=False)
    monkeypatch.delitem(getattr(owner, "__annotations__", {}), name, raising=False)


def test_startup_check_passes_on_installed_streamlit():
    assert streamlit_patches.find_missing_attributes() == []


@pytest.mark.parametrize("qualified_name", REQUIRED_ATTRIBUTES)
def test_missing_attribute_is_named_and_no_uploader_is_rendered(monkeypatch, qualified_name):
    app = AppDriver().set_widget("button_group", "Data", "upload")
    assert app.app_test.get("file_uploader")
    run_shell = shell.run

    def run_shell_without_attribute():
        # Streamlit itself uses some of the attributes before and after the script.
        with monkeypatch.context() as patch:
            name = qualified_name.partition(".")[2]
            remove_attribute(patch, REQUIRED_ATTRIBUTES[qualified_name], name)
            run_shell()

    monkeypatch.setattr(shell, "run", run_shell_without_attribute)
    # Bypass `functools.cache`, so that the start-up code runs as in a new process.
    monkeypatch.setattr(shell, "_initialize_process", shell._initialize_process.__wrapped__)
    monkeypatch.setattr(
        streamlit_patches, "apply_patches", streamlit_patches.apply_patches.__wrapped__
    )
    app.run()

    assert app.get_errors() == [
        f"Streamlit {st.__version__} lacks {qualified_name}, which lrdash needs to keep uploads "
        "private. Install the versions in requirements.txt."
    ]
    assert not app.app_test.get("file_uploader")


def test_large_upload_is_not_spooled_to_disk():
    streamlit_patches.apply_patches()
    size = 3_000_000

    async def iter_request_body():
        yield b'--b\r\nContent-Disposition: form-data; name="f"; filename="f"\r\n\r\n'
        yield b"1" * size + b"\r\n--b--\r\n"

    headers = Headers({"content-type": "multipart/form-data; boundary=b"})
    parser = MultiPartParser(headers, iter_request_body())
    # A browser test may have left a running event loop on the main thread.
    with ThreadPoolExecutor(1) as executor:
        form = executor.submit(asyncio.run, parser.parse()).result()

    assert form["f"].size == size
    assert form["f"].file.name is None  # a `SpooledTemporaryFile` has a name only once on disk


def test_rejected_upload_is_removed_from_streamlit(monkeypatch):
    removed_file_ids = []

    def record_removal(manager, session_id, file_id):
        removed_file_ids.append(file_id)

    monkeypatch.setattr(MemoryUploadedFileManager, "remove_file", record_removal)
    monkeypatch.setenv("LRDASH_MAX_MEMORY_MB", "1000")
    app = AppDriver("ols")
    process_memory.release_memory()  # so that no earlier test's reservation expires later
    reservation = memory_budget.reserve_memory(999e6 - memory_budget.get_reserved_bytes())

    app.upload_file("a.csv", make_regression_frame(row_count=40_000).to_csv().encode())
    assert len(removed_file_ids) == 1
    assert not app.tab_state.files
    del reservation


def test_downloads_differing_in_one_byte_get_distinct_urls_that_expire(monkeypatch):
    """Streamlit's own file id hashes only samples of a large file, which miss that byte."""
    streamlit_patches.apply_patches()
    monkeypatch.setattr(streamlit_patches, "DOWNLOAD_TTL_SECONDS", 0.5)
    storage = memory_media_file_storage.MemoryMediaFileStorage("/media")
    manager = MediaFileManager(storage)
    contents = [bytes(1_000_000) + marker + bytes(9_000_000) for marker in (b"1", b"2")]

    monkeypatch.setattr(Runtime, "instance", lambda: SimpleNamespace(media_file_mgr=manager))
    monkeypatch.setattr(streamlit_patches, "get_session_id", lambda: "dontcare")  # as with no run
    urls = [
        streamlit_patches.publish_download(data, "text/csv", "a.csv", None) for data in contents
    ]
    file_names = [url.rpartition("/")[2] for url in urls]
    manager.clear_session_refs("dontcare")
    for _ in range(3):  # Streamlit calls this after any user's script run
        manager.remove_orphaned_files()
    assert [storage.get_file(name).content for name in file_names] == contents

    time.sleep(1)
    assert not storage._files_by_id
