"""Multithreading of the numerical work.

The matrices here are small or come in cache-sized blocks. On those, BLAS threads mostly wait for
each other, and take tens of times longer once another user occupies a core. So BLAS is limited to
one thread, and large passes distribute whole blocks over a thread pool.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ContextDecorator
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (SciPy's BLAS must be loaded for the controller to find it)
from threadpoolctl import OpenBLASController, ThreadpoolController

from lrdash.utils import progress

T = TypeVar("T")
R = TypeVar("R")
WORKER_COUNT = min(os.cpu_count() or 1, 4)


class _SingleThreadedBlas(ContextDecorator):
    """Limits BLAS to one thread. The limit is process-wide, so the last exit restores it."""

    def __init__(self) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        self._lock = threading.Lock()
        self._entry_count = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._entry_count:
                self._original_counts = [library.num_threads for library in self._libraries]
                self._set_thread_counts([1] * len(self._libraries))
            self._entry_count += 1

    def __exit__(self, *_: Any) -> None:
        with self._lock:
            self._entry_count -= 1
            if not self._entry_count:
                self._set_thread_counts(self._original_counts)

    def _set_thread_counts(self, counts: list[int]) -> None:
        for library, count in zip(self._libraries, counts, strict=True):
            if library.num_threads != count:
                library.set_num_threads(count)
                # threadpoolctl would now ignore other threads, one of which may exit last.
                OpenBLASController.clear_controlling_thread()


single_threaded_blas = _SingleThreadedBlas()


def map_in_threads(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Yield `function(item)` for each item, computing up to `WORKER_COUNT` items ahead.

    Results keep the order of `items`, so sums of them are reproducible.
    """
    if len(items) == 1:
        yield function(items[0])
        return
    # Each call sets the limit, since this generator may be abandoned while it is suspended.
    function = single_threaded_blas(function)
    with ThreadPoolExecutor(WORKER_COUNT) as pool:
        pending: deque[Future[R]] = deque(
            pool.submit(function, item) for item in items[:WORKER_COUNT]
        )
        for index in progress.track_items(range(len(items))):
            if index + WORKER_COUNT < len(items):
                pending.append(pool.submit(function, items[index + WORKER_COUNT]))
            yield pending.popleft().result()
