"""A process-wide store that lets a browser tab's state outlive its Streamlit session.

Each state is stored under a secret that only its tab knows. The secret is in the tab's
sessionStorage, and travels only over that tab's connection. Stored beside it is a snapshot of the
settings, for use when the server no longer has the state.
"""

import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import streamlit as st

from lrdash.ui.runtime import process_memory, streamlit_patches
from lrdash.ui.state.tab_state import TabState

RETENTION_MINUTES = 30  # how long a state is retained after its tab disconnects
MAX_DISCONNECTED_TABS = 500

# Given `data.new_item`, this component writes it to sessionStorage. Otherwise it reads the item and
# sends it to the server. Open tabs already hold an item, so its name "lrdash" and its keys "secret"
# and "memo" (the snapshot) must not change.
_STORAGE_COMPONENT_JS = """
export default function ({ data, setStateValue }) {
    let storedItem = null;
    try {
        if (data.new_item) sessionStorage.setItem("lrdash", JSON.stringify(data.new_item));
        else storedItem = JSON.parse(sessionStorage.getItem("lrdash"));
    } catch {
        // The storage can be disabled or full, and the app must work without it.
    }
    if (!data.new_item) return setStateValue("stored_item", storedItem ?? {});

    // Trigger a rerun on reconnecting. Streamlit does not, so a new session would miss a click.
    const app = document.querySelector("[data-testid=stApp]");
    const attribute = "data-test-connection-state";
    const observer = new MutationObserver(() => {
        if (app.getAttribute(attribute) === "CONNECTED") setStateValue("connected_at", Date.now());
    });
    observer.observe(app, { attributeFilter: [attribute] });
    return () => observer.disconnect();
}
"""


@dataclass
class _StoreEntry:
    tab: TabState
    session_id: str  # of the last session that used `tab`
    group_id: str  # shared by a browser tab and its duplicates


_entry_by_secret: dict[str, _StoreEntry] = {}  # ordered from least to most recently used
_lock = threading.RLock()


@cache
def _get_storage_component() -> Callable[..., Any]:
    return st.components.v2.component("lrdash_tab", js=_STORAGE_COMPONENT_JS)


def resume_tab(restore_snapshot: Callable[[TabState, Any], None]) -> TabState | None:
    """Return the current tab's state, or None until the browser has sent its stored item.

    restore_snapshot: called with a new state and the tab's snapshot, which is unvalidated and may
        be None, if the store has no state for this tab.
    """
    if not streamlit_patches.has_browser():
        return st.session_state.setdefault("tab_state", TabState())
    streamlit_patches.register_disconnect_handler(_handle_session_close)
    secret = st.session_state.get("tab_secret", "")
    session_id = streamlit_patches.get_session_id()
    with _lock:
        entry = _entry_by_secret.get(secret)
        if entry and entry.session_id == session_id:
            _entry_by_secret[secret] = _entry_by_secret.pop(secret)  # mark as most recently used
            return entry.tab
    stored_item = _read_stored_item()
    if not isinstance(stored_item, dict):
        return None
    return _attach_session(session_id, stored_item, restore_snapshot)


def _read_stored_item() -> Any:
    """Ask the browser for its item. The result is None until the reply has triggered a rerun."""
    key = st.session_state.setdefault("storage_reader_key", secrets.token_hex(8))
    result = _get_storage_component()(key=key, data={}, on_stored_item_change=lambda: None)
    return result.get("stored_item")


def _attach_session(
    session_id: str, stored_item: dict[str, Any], restore_snapshot: Callable[[TabState, Any], None]
) -> TabState:
    """Give a session a copy of the state under the secret in `stored_item`, or a new state."""
    query_params = st.query_params.to_dict()
    secret = str(stored_item.get("secret"))
    with _lock:
        previous_entry = _entry_by_secret.get(secret)
        if previous_entry:
            tab = previous_entry.tab.copy()
            group_id = previous_entry.group_id
        else:
            tab = TabState()
            group_id = secrets.token_hex(8)
        # A duplicated tab inherits the original's secret, so it needs a new one to be independent.
        if not previous_entry or _is_used_by_other_session(previous_entry, session_id):
            secret = secrets.token_urlsafe(32)
        _entry_by_secret.pop(secret, None)  # so that the new entry is the most recently used
        _entry_by_secret[secret] = _StoreEntry(tab, session_id, group_id)
    if not previous_entry:
        restore_snapshot(tab, stored_item.get("memo"))
    if query_params != tab.query_params:  # the user followed a link, and did not just reload
        tab.query_params = None
        if query_params:
            tab.app_state.set("source", None)
    # With a new key, any later read asks the browser again and does not reuse this reply.
    st.session_state.update(tab_secret=secret, storage_reader_key=secrets.token_hex(8))
    return tab


def _is_used_by_other_session(entry: _StoreEntry, session_id: str) -> bool:
    return entry.session_id != session_id and streamlit_patches.is_connected(entry.session_id)


def store_snapshot(snapshot: Any) -> None:
    """Write the tab's secret and the JSON value `snapshot` to its sessionStorage."""
    if secret := st.session_state.get("tab_secret"):
        _get_storage_component()(
            key="storage_writer",
            data={"new_item": {"secret": secret, "memo": snapshot}},
            on_connected_at_change=lambda: None,
        )


def _list_disconnected_secrets() -> list[str]:
    """Return them from least to most recently used. The caller must hold `_lock`."""
    return [
        secret
        for secret, entry in _entry_by_secret.items()
        if not streamlit_patches.is_connected(entry.session_id)
    ]


def _delete_entry(secret: str) -> None:
    """Delete an entry with its data and its downloads. The caller must hold `_lock`."""
    entry = _entry_by_secret.pop(secret)
    entry.tab.delete_user_data()
    streamlit_patches.delete_downloads(entry.session_id)


def _handle_session_close(session_id: str) -> None:
    """Release a closed session's parsed tables now, and schedule the deletion of its files."""
    with _lock:
        tabs = [entry.tab for entry in _entry_by_secret.values() if entry.session_id == session_id]
        had_cached_values = any(tab.cache_slots for tab in tabs)
        for tab in tabs:
            tab.clear_cache()
        for secret in _list_disconnected_secrets()[:-MAX_DISCONNECTED_TABS]:
            _delete_entry(secret)
    remaining_seconds = RETENTION_MINUTES * 60 - streamlit_patches.RECONNECT_GRACE_SECONDS
    streamlit_patches.schedule_call(remaining_seconds, partial(_expire_session, session_id))
    if had_cached_values:
        process_memory.release_memory()


def _expire_session(session_id: str) -> None:
    """Delete the entries of a closed session that no later session has taken over."""
    with _lock:
        for secret, entry in list(_entry_by_secret.items()):
            if entry.session_id == session_id:
                _delete_entry(secret)


def evict_session() -> bool:
    """Free memory that a disconnected session holds, and return whether there was any.

    It evicts the parsed tables of the least recently used session that has some. If none has, it
    deletes the least recently used session that has files.
    """
    with _lock:
        entries = {secret: _entry_by_secret[secret] for secret in _list_disconnected_secrets()}
        for entry in entries.values():
            if entry.tab.cache_slots:
                entry.tab.clear_cache()
                streamlit_patches.delete_downloads(entry.session_id)
                return True
        for secret, entry in entries.items():
            # A notice can hold a file that could not be read.
            if entry.tab.files or entry.tab.pending_files or entry.tab.notice:
                _delete_entry(secret)
                return True
        return False


def delete_user_data(tab: TabState) -> None:
    """Delete the user's files and all that derives from them, in `tab` and in its duplicates."""
    with _lock:
        group_ids = {entry.group_id for entry in _entry_by_secret.values() if entry.tab is tab}
        for secret, entry in list(_entry_by_secret.items()):
            if entry.tab is tab:
                streamlit_patches.delete_downloads(entry.session_id)
            elif entry.group_id in group_ids:
                _delete_entry(secret)
    tab.delete_user_data()
    process_memory.release_memory()
