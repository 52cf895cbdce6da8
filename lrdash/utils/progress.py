"""Progress reporting from long loops. A listener can display it, or raise to cancel the work."""

import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
MIN_TIMED_SECONDS = 1  # before the elapsed time is extrapolated


@dataclass
class _Tracker:
    """The listeners, and the interval within [0, 1] of the innermost loop's current item."""

    on_progress: Callable[[float], None]
    on_estimate: Callable[[float], None]
    start: float = 0.0
    width: float = 1.0


_tracker: ContextVar[_Tracker | None] = ContextVar("progress", default=None)


@contextmanager
def use_listener(
    on_progress: Callable[[float], None], on_estimate: Callable[[float], None] = lambda _: None
) -> Iterator[None]:
    """Report the work done in this context.

    on_progress: receives the completed fraction, from 0 to 1.
    on_estimate: receives the expected remaining time in seconds.
    """
    token = _tracker.set(_Tracker(on_progress, on_estimate))
    try:
        yield
    finally:
        _tracker.reset(token)


def poll_cancellation() -> None:
    """Call the listener without advancing, so that it can cancel work that is waiting."""
    tracker = _tracker.get()
    if tracker:
        tracker.on_progress(min(tracker.start, 1.0))


def report_expected_seconds(seconds: float) -> None:
    """Tell the listener how long the remaining work is expected to take."""
    tracker = _tracker.get()
    if tracker:
        tracker.on_estimate(seconds)


def track_with_estimate(items: Iterable[T], item_count: int) -> Iterator[T]:
    """Yield `items` as `track_items` does, and extrapolate the time of the completed ones."""
    start_time = time.thread_time()  # CPU time, which other users' load does not inflate
    for index, item in enumerate(track_items(items, item_count)):
        if index:
            elapsed = time.thread_time() - start_time
            if elapsed > MIN_TIMED_SECONDS:
                report_expected_seconds(elapsed / index * (item_count - index))
        yield item


def track_items(items: Iterable[T], item_count: int = 1) -> Iterator[T]:
    """Yield `items` and report progress before each. A nested loop subdivides the current item.

    item_count: the number of items, which is used only if `items` has no length.
    """
    tracker = _tracker.get()
    if tracker is None:
        yield from items
        return
    if isinstance(items, Sized):
        item_count = len(items)
    outer_start = tracker.start
    outer_width = tracker.width
    item_width = outer_width / max(item_count, 1)
    try:
        for index, item in enumerate(items):
            tracker.start = outer_start + index * item_width
            tracker.width = item_width
            tracker.on_progress(min(tracker.start, 1.0))
            yield item
    finally:
        tracker.start = outer_start
        tracker.width = outer_width
