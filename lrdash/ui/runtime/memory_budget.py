"""The memory budget that all sessions share. Large allocations are reserved before they are made.

All sizes are in bytes, unless a name says otherwise.
"""

import threading
from collections.abc import Callable
from weakref import WeakSet

import psutil

from lrdash.ui.runtime import process_memory
from lrdash.utils import limits
from lrdash.utils.errors import MemoryLimitError, SizeLimitError

# A request up to this size is always granted, so that a full server still serves small data sets.
MIN_RESERVED_BYTES = 2_000_000
# The resident size of the process may reach this fraction of the host's memory.
MAX_RESIDENT_FRACTION = 0.85

# Reading a file takes about this multiple of its size, plus a fixed overhead.
_READ_MEMORY_FACTOR = 3
_READ_OVERHEAD_MB = 150


class MemoryReservation:
    """`size` bytes that count against the budget until this object is garbage-collected."""

    def __init__(self, size: float) -> None:
        self.size = size


_reservations: WeakSet[MemoryReservation] = WeakSet()
_lock = threading.RLock()
_evictors: list[Callable[[], bool]] = []


def register_evictor(evict: Callable[[], bool]) -> None:
    """Add a function to call when the budget is full. It returns whether it freed anything."""
    _evictors.append(evict)


def get_reserved_bytes() -> float:
    return sum(reservation.size for reservation in _reservations)


def can_reserve(size: float) -> bool:
    """Return whether `size` more bytes are available without evicting anything.

    Reservations are only estimates, so this also checks the resident size of the process.
    """
    with _lock:
        if size <= MIN_RESERVED_BYTES:
            return True
        if get_reserved_bytes() + size > limits.MEMORY_MB.value * limits.MB:
            return False
        resident_bytes = psutil.Process().memory_info().rss
        return resident_bytes + size <= limits.HOST_MB.value * (MAX_RESIDENT_FRACTION * limits.MB)


def get_max_upload_mb() -> int:
    """Return the size in MB of the largest file that can be read within the budget."""
    budget_mb = limits.MEMORY_MB.value
    readable_mb = (budget_mb - _READ_OVERHEAD_MB) // _READ_MEMORY_FACTOR
    floor_mb = max(budget_mb // 60, 1)  # for a budget too small for the fixed overhead
    return min(limits.FILE_MB.value, max(readable_mb, floor_mb))


def resize_reservation(reservation: MemoryReservation, size: float) -> None:
    """Set `reservation` to `size` bytes, evicting disconnected sessions' data if necessary.

    Raises `MemoryLimitError` if `size` exceeds the budget, or if too little can be evicted.
    """
    if size > reservation.size:
        _check_within_budget(size)
    with _lock:
        if not can_reserve(size - reservation.size):
            process_memory.release_memory()
        while not can_reserve(size - reservation.size):
            if not any(evict() for evict in _evictors):
                raise MemoryLimitError(
                    "The server is busy: other large files are using its memory. Try again in a "
                    "few minutes, use a smaller file, or run lrdash on your own machine."
                )
            process_memory.release_memory()
        reservation.size = size
        _reservations.add(reservation)


def reserve_memory(size: float) -> MemoryReservation:
    """Return a new reservation of `size` bytes, or raise as `resize_reservation` does."""
    reservation = MemoryReservation(0)
    resize_reservation(reservation, size)
    return reservation


def record_allocation(size: float) -> MemoryReservation:
    """Return a reservation for `size` bytes that are already allocated, which cannot be refused."""
    reservation = MemoryReservation(size)
    with _lock:
        _reservations.add(reservation)
    return reservation


def _check_within_budget(size: float) -> None:
    try:
        limits.MEMORY_MB.check_amount(
            size / limits.MB, "This would need about", "Use fewer rows or columns."
        )
    except SizeLimitError as error:
        raise MemoryLimitError(str(error)) from None
