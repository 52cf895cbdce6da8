"""Returning freed memory to the operating system, which counts it against the host's limit."""

import ctypes
import gc
import platform

import pyarrow as pa

# The parameters of glibc's mallopt.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def configure_allocator() -> None:
    """Make glibc return freed memory. Call it once, at start-up.

    Every run has a new thread, and by default each thread's arena keeps its own freed memory. The
    `small_host` benchmark then has too little left for an upload. Both thresholds are above the
    size of a block of rows, so that loops over blocks reuse their memory.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_TRIM_THRESHOLD, 6_000_000)
        mallopt(_M_MMAP_THRESHOLD, 7_000_000)


def release_memory() -> None:
    """Collect garbage, then return the free pages of Arrow's pool and of the C heap."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def freeze_imported_objects() -> None:
    """Exclude the objects that exist now from garbage collection. Call it once, at start-up.

    Each full collection would otherwise traverse all imported libraries.
    """
    gc.collect()
    gc.freeze()
