"""Download buttons, whose files are built by the script run that follows the click.

The browser sends any pending edit with the click, so that run has the state that the user meant.
It also has the `Job` that reserves memory and shows progress. `st.download_button` has neither: it
builds its file outside any run, from the state of the previous one.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import streamlit as st

from lrdash.ui.components.jobs import Job
from lrdash.ui.runtime import memory_budget, streamlit_patches
from lrdash.ui.state.control_labels import describe_error
from lrdash.ui.state.download_queue import Download
from lrdash.ui.state.tab_state import Notice, TabState, current_tab
from lrdash.utils.errors import UserFacingError

_SERVING_MEMORY_FACTOR = 1.5  # the server makes a compressed copy of each response
_KEY_PREFIX = "download "
_MIME_TYPES = {
    "csv": "text/csv",
    "html": "text/html",
    "tex": "text/plain",
    "py": "text/x-python",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    "lrdash": "application/zip",
}
# Later runs send a URL again, in case the first was superseded, so each is followed only once. The
# URL is made relative, since the app may be served below a path.
_TRIGGER_COMPONENT_JS = """
export default function ({ data }) {
    const followedUrls = (window.lrdashDownloads ??= new Set());
    if (followedUrls.has(data.url)) return;
    followedUrls.add(data.url);
    Object.assign(document.createElement("a"), { href: "." + data.url, download: "" }).click();
}
"""


@cache
def _get_trigger_component() -> Callable[..., Any]:
    return st.components.v2.component("lrdash_download", js=_TRIGGER_COMPONENT_JS)


def render_download_button(
    label: str, file_name: str, build_contents: Callable[[], bytes | str], **button_options: Any
) -> None:
    """Render a button that downloads the result of `build_contents` as `file_name`.

    button_options: passed on to `st.button`.
    """
    if key := render_button(label, current_tab.get().page, **button_options):
        queue_download(key, file_name, build_contents)


def collect_clicks(tab: TabState) -> None:
    """Record the clicks on download buttons. Call it at the start of a run."""
    keys = streamlit_patches.pop_clicked_keys()
    tab.downloads.clicked_keys.update(key for key in keys if key.startswith(_KEY_PREFIX))


def render_button(label: str, page: str, **button_options: Any) -> str | None:
    """Render a download button, and return its key if a click on it awaits `queue_download`.

    The key is constant, so that a click still counts if the edit before it has changed the data.

    page: the page that has the button, or "" if every page has it.
    """
    key = f"{_KEY_PREFIX}{page} {label}"
    is_clicked = st.button(label, key, icon=":material/download:", **button_options)
    if streamlit_patches.has_browser():
        is_clicked = key in current_tab.get().downloads.clicked_keys
    return key if is_clicked else None


def queue_download(key: str, file_name: str, build_contents: Callable[[], bytes | str]) -> None:
    """Answer the click on the button `key`. The file is built once the page is complete."""
    queue = current_tab.get().downloads
    queue.pending[key] = Download(file_name, build_contents)
    queue.clicked_keys.discard(key)


def send_downloads(tab: TabState, job: Job) -> None:
    """Build each queued file, and have the browser fetch it. Call it after the page."""
    queue = tab.downloads
    queue.urls[:] = filter(streamlit_patches.has_download, queue.urls)
    unanswered_keys = queue.clicked_keys.copy()
    st.empty()  # this stops a superseded run, which must leave the newer clicks to the next one
    for url in queue.urls.copy():
        _render_trigger(url)
    failures = []
    if unanswered_keys:
        queue.clicked_keys.difference_update(unanswered_keys)
        failures.append("Nothing was downloaded: the page no longer has that result.")
        tab.notice = Notice(" ".join(failures), is_error=True)
    for key, download in list(queue.pending.items()):
        try:
            with job.track_task(f"Preparing {download.file_name}…", queue.pending.clear):
                _send_download(tab, key, download)
        except UserFacingError as error:
            failures.append(f"{download.file_name} was not made. {describe_error(error)}")
            tab.notice = Notice(" ".join(failures), is_error=True)
    if failures:
        st.rerun()


def _send_download(tab: TabState, key: str, download: Download) -> None:
    """Build and publish one file. It stays in the queue only if a newer run interrupts this one."""
    queue = tab.downloads
    try:
        contents = download.build_contents()
    except Exception:
        queue.pending.pop(key, None)
        raise
    if not queue.pending.pop(key, None):  # a concurrent run has sent or cancelled it
        return
    data = contents.encode() if isinstance(contents, str) else contents
    mime_type = _MIME_TYPES[download.file_name.rpartition(".")[2]]
    reservation = memory_budget.record_allocation(_SERVING_MEMORY_FACTOR * len(data))
    url = streamlit_patches.publish_download(data, mime_type, download.file_name, reservation)
    queue.urls.append(url)
    _render_trigger(url)


def _render_trigger(url: str) -> None:
    if streamlit_patches.has_browser():
        _get_trigger_component()(key=url, data={"url": url})
