"""The parent's handle on the worker process, which starts, monitors and stops it."""

import marshal
import os
import subprocess
import sys
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

import psutil

from lrdash.readers.formats.sandbox import worker
from lrdash.utils import memory, progress
from lrdash.utils.errors import DataError, SizeLimitError
from lrdash.utils.limits import MB, UNPACKED_MB, UNPACKING_SECONDS

# The limits grow with the file's size. No real table is compressed more than they allow, so a
# malformed small file is stopped long before the global limits.
_BASE_MEMORY_BYTES = 250 * MB
_MAX_EXPANSION_RATIO = 400
_BASE_SECONDS = 20
_SECONDS_PER_MB = 20
# The operating system limits allocated memory, which exceeds the resident memory that we monitor.
_ALLOCATION_MARGIN_BYTES = 200 * MB
_POLL_SECONDS = 0.01
_PIPE_BYTES = 1 << 20  # the most that Linux allows by default


class WorkerProcess:
    """Unpacks one file in a subprocess, which starts at the first request. Close it after use.

    damaged_message: the error message if the worker cannot read the file.
    size_advice: ends the error message if the worker exceeds its memory limit.
    received_bytes: the size of the responses so far, which counts towards the memory reservation.
    """

    def __init__(
        self, file_format: str, data: bytes, damaged_message: str, size_advice: str
    ) -> None:
        self.received_bytes = 0
        self._file_format = file_format
        self._data = data
        self._damaged_message = damaged_message
        self._size_advice = size_advice
        self._max_bytes = min(
            UNPACKED_MB.value * MB, _BASE_MEMORY_BYTES + _MAX_EXPANSION_RATIO * len(data)
        )
        self._timeout_seconds = min(
            UNPACKING_SECONDS.value, _BASE_SECONDS + _SECONDS_PER_MB * len(data) // MB
        )
        self._elapsed_seconds = 0.0
        self._resident_bytes = 0
        self._process: subprocess.Popen | None = None
        self._pipe_executor = ThreadPoolExecutor(1)  # since a pipe cannot be polled on Windows

    def close(self) -> None:
        self._terminate_worker()
        self._pipe_executor.shutdown()

    def reserve_memory(self, extra_bytes: float) -> None:
        """Reserve memory for the worker, its responses and `extra_bytes` more."""
        memory.reserve_bytes(self._resident_bytes + self.received_bytes + extra_bytes)

    def send_request(self, request: str, *arguments: Any) -> Generator[bytes]:
        """Yield the worker's responses to `request`, one of the constants in `worker`.

        If they are not all consumed, the worker is terminated and the next request starts another.
        """
        messages = [marshal.dumps((request, arguments))]
        if not self._process:
            messages = [self._serialize_settings(), self._data, *messages]
            self._process = _start_worker()
            _set_pipe_sizes(self._process)
        process = self._process
        is_complete = False
        try:
            for message in messages:
                self._run_monitored(process, worker.send_message, process.stdin, message)
            while response := self._run_monitored(process, worker.receive_message, process.stdout):
                self.received_bytes += len(response)
                yield response
            is_complete = True
        finally:
            if not is_complete:
                self._terminate_worker()

    def _serialize_settings(self) -> bytes:
        module_paths = [path for path in sys.path if type(path) is str]  # marshal rejects others
        max_bytes = self._max_bytes + _ALLOCATION_MARGIN_BYTES
        return marshal.dumps(
            (self._file_format, module_paths, max_bytes, self._timeout_seconds + 1)
        )

    def _terminate_worker(self) -> None:
        process = self._process
        if not process:
            return
        self._process = None
        self._resident_bytes = 0
        process.kill()
        with suppress(OSError):  # closing the pipes fails if they hold unread input
            process.__exit__(None, None, None)
        process.wait()

    def _run_monitored(
        self, process: subprocess.Popen, pipe_operation: Callable[..., Any], *arguments: Any
    ) -> Any:
        """Run a blocking `pipe_operation` on another thread, and enforce the limits meanwhile."""
        future = self._pipe_executor.submit(pipe_operation, *arguments)
        is_done = False
        while not is_done:
            start_time = time.monotonic()
            is_done = bool(wait([future], timeout=_POLL_SECONDS).done)
            self._elapsed_seconds += time.monotonic() - start_time
            self._enforce_limits(process)
            progress.poll_cancellation()
        try:
            return future.result()
        except (EOFError, OSError):
            if process.wait() == worker.EXIT_UNREADABLE:
                raise DataError(self._damaged_message) from None
            # The worker exceeded a limit or aborted.
            limit = self._describe_memory_limit()
            raise SizeLimitError(f"The data is damaged, or unpacking it exceeds {limit}") from None

    def _enforce_limits(self, process: subprocess.Popen) -> None:
        with suppress(psutil.Error):
            self._resident_bytes = psutil.Process(process.pid).memory_info().rss
        if self._resident_bytes > self._max_bytes:
            raise SizeLimitError(f"Unpacking the data exceeds {self._describe_memory_limit()}")
        if self._elapsed_seconds > self._timeout_seconds:
            raise SizeLimitError(
                f"Unpacking the data takes longer than the limit of {self._timeout_seconds} "
                "seconds. Save the table as CSV."
            )
        self.reserve_memory(0)

    def _describe_memory_limit(self) -> str:
        limit = f"the limit of {self._max_bytes // MB:,} MB"
        if self._max_bytes < UNPACKED_MB.value * MB:
            return f"{limit} for a file of its size. {self._size_advice}"
        return (
            f"{limit}. {self._size_advice} On your own machine, LRDASH_MAX_UNPACKED_MB raises it."
        )


def _start_worker() -> subprocess.Popen:
    # On Windows a virtual environment's Python is a launcher, so start the real one to monitor it.
    python = getattr(sys, "_base_executable", None) or sys.executable
    return subprocess.Popen(
        [python, "-I", "-S", "-B", worker.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # a traceback could quote the user's data
        # Arrow's other memory pools, and one BLAS thread per core, would reserve gigabytes.
        env=os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"},
    )


def _set_pipe_sizes(process: subprocess.Popen) -> None:
    """Reduce context switches, of which a default pipe needs two for every 64 KiB."""
    if sys.platform == "linux":
        import fcntl

        for pipe in filter(None, (process.stdin, process.stdout)):
            with suppress(OSError):  # the user's pipes exceed the system's quota
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
