"""Thread-safe memoization: a value is computed once, however many threads request it."""

import threading
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Generic, TypeVar

from lrdash.utils import progress

S = TypeVar("S")
T = TypeVar("T")
_in_progress: dict[tuple[int, Hashable], threading.Lock] = {}


def compute_once(cache: dict[Any, Any], key: Hashable, compute: Callable[[], T]) -> T:
    """Return `cache[key]`, which is set to `compute()` if it is absent.

    A concurrent caller waits for the first, and takes over if the first fails or is cancelled.
    """
    task = (id(cache), key)
    lock = threading.Lock()
    with lock:
        while (owner_lock := _in_progress.setdefault(task, lock)) is not lock:
            if owner_lock.acquire(timeout=0.1):
                owner_lock.release()
            progress.poll_cancellation()
        try:
            if key not in cache:
                cache[key] = compute()
            return cache[key]
        finally:
            del _in_progress[task]


def cache_per_instance(compute: Callable[[S], T]) -> Callable[[S], T]:
    """Decorate a function of one immutable object, so that the object stores the result.

    It is the `lazy_property` of a class that is defined in a lower layer.
    """
    key = f"{compute.__module__}.{compute.__qualname__}"

    @wraps(compute)
    def get_result(instance: S) -> T:
        return compute_once(vars(instance), key, lambda: compute(instance))

    return get_result


class lazy_property(Generic[T]):
    """Like `functools.cached_property`, but with one lock per instance and property.

    Python 3.11 shares one lock among all instances, so one user's long computation would block all
    other users. Python 3.12 has no lock, so concurrent users would repeat the computation.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        name = self.compute.__name__
        return compute_once(instance.__dict__, name, lambda: self.compute(instance))
