"""The computation of one script run: its progress bar, memory reservation and confirmation."""

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

import streamlit as st

from lrdash.ui.components import widgets
from lrdash.ui.components.display import escape_markdown
from lrdash.ui.runtime import memory_budget
from lrdash.ui.state.study import generate_id
from lrdash.ui.state.tab_state import TabState
from lrdash.utils import limits, memory, progress
from lrdash.utils.formatting import format_count

HEAVY_JOB_BYTES = 50_000_000  # a tab runs only one job at a time with more working memory
PROGRESS_DELAY_SECONDS = 0.6  # a shorter job shows no progress bar
PROGRESS_INTERVAL_SECONDS = 0.15
LOCK_POLL_SECONDS = 0.1
_DEFAULT_TEXT = "Working… change any control to stop."


class _ConfirmationRequiredError(Exception):
    """A job is expected to exceed the time limit, and the user has not confirmed it.

    It is not a `DataError`, which the Compare page would report as the failure of one method.
    """

    def __init__(self, expected_seconds: float) -> None:
        super().__init__(expected_seconds)
        self.expected_seconds = expected_seconds


def _format_rough_duration(seconds: float) -> str:
    if seconds < 80:
        return format_count(int(round(seconds, -1)) or 1, "second")
    if seconds < 2 * 3600:
        return format_count(round(seconds / 60), "minute")
    return f"{seconds / 3600:.0f} hours"


class Job:
    """The listener for the progress, time estimates and memory requests of one script run."""

    def __init__(self, tab: TabState) -> None:
        self._tab = tab
        self._reservation = memory_budget.MemoryReservation(0)
        self._holds_job_lock = False
        self._needs_confirmation = False
        container = st.container(key="progress", horizontal=True, vertical_alignment="center")
        self._progress_bar = container.empty()
        self._cancel_area = container.empty()
        self._text = _DEFAULT_TEXT
        self._on_cancel: Callable[[], None] | None = None  # set until its button is rendered
        self._next_update_time = time.monotonic() + PROGRESS_DELAY_SECONDS

    def show_progress(self, fraction: float, text: str = "") -> None:
        """Update the progress bar, at a limited rate.

        An update is also a cancellation point: Streamlit stops the run there if a newer run has
        superseded it or its tab has closed.
        """
        if time.monotonic() > self._next_update_time:
            self._progress_bar.progress(fraction, escape_markdown(text or self._text))
            if self._on_cancel:
                self._cancel_area.button("Cancel", generate_id(), on_click=self._on_cancel)
                self._on_cancel = None
            self._next_update_time = time.monotonic() + PROGRESS_INTERVAL_SECONDS

    def clear_progress(self) -> None:
        self._progress_bar.empty()
        self._cancel_area.empty()

    @contextmanager
    def track_task(self, text: str, on_cancel: Callable[[], None]) -> Iterator[None]:
        """Show `text` and a Cancel button with the progress of the block, then free its memory."""
        self._text = text
        self._on_cancel = on_cancel
        try:
            yield
        finally:
            self._reservation.size = 0

    def reserve_memory(self, byte_count: float) -> None:
        """Resize the job's reservation to `byte_count` bytes of working memory."""
        if byte_count > HEAVY_JOB_BYTES and not self._holds_job_lock:
            self._acquire_job_lock()
        if max(byte_count, self._reservation.size) > memory_budget.MIN_RESERVED_BYTES:
            memory_budget.resize_reservation(self._reservation, byte_count)

    def _acquire_job_lock(self) -> None:
        """Wait for the tab's previous heavy job, which cannot be stopped inside a library call."""
        while not self._tab.job_lock.acquire(timeout=LOCK_POLL_SECONDS):
            self.show_progress(0, "Waiting for your last calculation to stop…")
        self._holds_job_lock = True
        self._next_update_time = 0  # a heavy job shows its progress bar without the delay
        self.show_progress(0)

    def release_resources(self) -> None:
        """Release the memory reservation and the tab's job lock."""
        self._reservation.size = 0
        if self._holds_job_lock:
            self._tab.job_lock.release()

    def check_expected_duration(self, seconds: float) -> None:
        """Interrupt an unconfirmed job that is expected to exceed the time limit."""
        if self._needs_confirmation and seconds > limits.SECONDS.value:
            raise _ConfirmationRequiredError(seconds)

    @contextmanager
    def confirm_if_slow(self, job_key: Hashable) -> Iterator[None]:
        """Stop the block and ask for confirmation if it is expected to exceed the time limit.

        job_key: identifies the computation. One confirmation lasts until the key changes.
        """
        tab = self._tab

        def confirm_job() -> None:
            tab.confirmed_job = job_key

        self._needs_confirmation = tab.confirmed_job != job_key
        try:
            yield
        except _ConfirmationRequiredError as error:
            duration = _format_rough_duration(error.expected_seconds)
            st.info(f"This will take about {duration}. Fewer predictors or folds would be quicker.")
            widgets.render_button("Run it", confirm_job, type="primary")
        finally:
            self._needs_confirmation = False


@contextmanager
def run_job(tab: TabState) -> Iterator[Job]:
    """Yield a `Job` that listens to the computations inside the block."""
    job = Job(tab)
    try:
        with (
            progress.use_listener(job.show_progress, job.check_expected_duration),
            memory.use_listener(job.reserve_memory),
        ):
            yield job
    finally:
        job.release_resources()
    job.clear_progress()
