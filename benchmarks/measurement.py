"""Measure elapsed time and a server's peak memory."""

import gc
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

import psutil

T = TypeVar("T")
MEMORY_POLL_INTERVAL_SECONDS = 0.02

max_repeats = 7  # The limit on calls per timing. `--smoke` sets it to 1.


def time_repeats(
    function: Callable[[], T], repeat_count: int, budget_seconds: float = math.inf
) -> tuple[float, T]:
    """Call `function` repeatedly, and return the minimum time in seconds and the last result.

    repeat_count: the number of calls.
    budget_seconds: stop early once the calls have taken this long in total.
    """
    if max_repeats > 1:
        gc.collect()
        time.sleep(0.2)  # BLAS threads spin-wait briefly after the previous computation.
    durations: list[float] = []
    while len(durations) < repeat_count and sum(durations) < budget_seconds:
        start_time = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start_time)
    return min(durations), result


def time_function(function: Callable[[], T], budget_seconds: float = 3.0) -> tuple[float, T]:
    """Return the minimum time in seconds of up to `max_repeats` calls, and the last result.

    function: the computation to time.
    budget_seconds: stop early once the calls have taken this long in total.
    """
    return time_repeats(function, max_repeats, budget_seconds)


@dataclass
class PeakMemory:
    """The highest resident set size observed so far."""

    megabytes: float = 0.0


@contextmanager
def track_peak_memory(pid: int) -> Iterator[PeakMemory]:
    """Yield a `PeakMemory` that tracks the total of process `pid` and its children."""
    peak = PeakMemory()
    stop_event = threading.Event()
    parent = psutil.Process(pid)

    def poll_memory() -> None:
        while not stop_event.wait(MEMORY_POLL_INTERVAL_SECONDS):
            with suppress(psutil.NoSuchProcess):
                processes = [parent, *parent.children()]
                total_rss = sum(process.memory_info().rss for process in processes)
                peak.megabytes = max(peak.megabytes, total_rss / 1e6)

    thread = threading.Thread(target=poll_memory)
    thread.start()
    try:
        yield peak
    finally:
        stop_event.set()
        thread.join()
