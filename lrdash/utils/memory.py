"""A hook through which a large computation declares its memory before allocating it."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_BUFFER_GROWTH_FACTOR = 1.25

_listener: ContextVar[Callable[[float], None] | None] = ContextVar("memory", default=None)


@contextmanager
def use_listener(listener: Callable[[float], None]) -> Iterator[None]:
    """Pass each `reserve_bytes` call in this context to `listener`, which raises to refuse it."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def reserve_bytes(byte_count: float) -> None:
    """Declare the peak working memory of the current step. It replaces the previous declaration."""
    listener = _listener.get()
    if listener:
        listener(byte_count)


class ReservingBuffer(io.BytesIO):
    """An output buffer that declares its size as the step's working memory, ahead of its growth."""

    _reserved_bytes = 0

    def write(self, data: Any, /) -> int:
        required_bytes = self.tell() + len(data)
        if required_bytes > self._reserved_bytes:
            self._reserved_bytes = int(_BUFFER_GROWTH_FACTOR * required_bytes)
            reserve_bytes(self._reserved_bytes)
        return super().write(data)
