"""The worker process. It runs as a script and never imports lrdash, so that it starts quickly.

Every message is its 8-byte length and then its bytes. The parent sends the settings, the file, and
then any number of requests. The worker answers each with a series of messages and an empty one.
"""

import importlib
import marshal
import os
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import IO, Any

# The requests. `_create_handlers` gives the method that answers each.
LIST_SHEETS = "list_sheets"
READ_SHEET = "read_sheet"
READ_SCHEMA = "read_schema"
READ_BATCHES = "read_batches"

EXIT_UNREADABLE = 1
EXIT_LIMIT_EXCEEDED = 2

_WORKBOOK_FORMATS = ("xlsx", "xls", "ods")
_LENGTH_BYTES = 8
_MARSHAL_VERSION = 2  # later versions spend time searching for repeated objects
# What only pandas can restore from a Parquet file's metadata: periods, and a named RangeIndex.
_PANDAS_METADATA = rb'"period\[|"kind": "range", "name": [^n]'
_PARQUET_FOOTER_BYTES = 1 << 22


def send_message(pipe: IO[bytes], message: Any) -> None:
    """Write a bytes-like `message` to `pipe`."""
    pipe.write(len(message).to_bytes(_LENGTH_BYTES, "little"))
    pipe.write(message)
    pipe.flush()


def receive_message(pipe: IO[bytes]) -> bytes:
    """Read one message. Raises `EOFError` if `pipe` closes first."""
    prefix = pipe.read(_LENGTH_BYTES)
    length = int.from_bytes(prefix, "little")
    message = pipe.read(length)
    if len(prefix) < _LENGTH_BYTES or len(message) < length:
        raise EOFError
    return message


def _set_resource_limits(max_bytes: int, max_seconds: int) -> None:
    """Have the operating system enforce the limits where it can. The parent monitors them too."""
    if sys.platform != "win32":
        import resource

        limits = {
            resource.RLIMIT_CORE: 0,
            resource.RLIMIT_FSIZE: 0,
            resource.RLIMIT_CPU: max_seconds,
            resource.RLIMIT_DATA: max_bytes,
        }
        for resource_id, limit in limits.items():
            with suppress(ValueError, OSError):  # the limit is already lower, or macOS rejects it
                resource.setrlimit(resource_id, (limit, limit))


def _has_pandas_only_types(parquet_data: bytes) -> bool:
    return re.search(_PANDAS_METADATA, parquet_data[-_PARQUET_FOOTER_BYTES:]) is not None


def _create_handlers(file_format: str, data: bytes) -> dict[str, Callable[..., Iterable[Any]]]:
    """Open the file, and return the generator method for each request that its format supports."""
    # Import the sibling modules as top-level ones, since importing their package loads all lrdash.
    sys.path.append(os.path.dirname(__file__))
    if file_format in _WORKBOOK_FORMATS:
        workbook = importlib.import_module("unpack_sheets").WorkbookUnpacker(data, file_format)
        return {LIST_SHEETS: workbook.list_sheets, READ_SHEET: workbook.read_sheet}

    use_pandas = file_format != "parquet" or _has_pandas_only_types(data)
    if not use_pandas:
        # Block these imports, which Arrow would otherwise attempt and which are slow.
        sys.modules.update(pandas=None, numpy=None)  # type: ignore[call-overload]
    module = importlib.import_module("unpack_columns")
    columns = module.ColumnarUnpacker(data, file_format, use_pandas=use_pandas)
    return {READ_SCHEMA: columns.read_schema, READ_BATCHES: columns.read_batches}


def _serve_requests() -> None:
    input_pipe = sys.stdin.buffer
    output_pipe = sys.stdout.buffer
    file_format, module_paths, max_bytes, max_seconds = marshal.loads(receive_message(input_pipe))
    sys.path[:] = module_paths
    _set_resource_limits(max_bytes, max_seconds)
    handlers = _create_handlers(file_format, receive_message(input_pipe))
    while True:
        request, arguments = marshal.loads(receive_message(input_pipe))
        for result in handlers[request](*arguments):
            # Record batches are already serialized.
            message = result if request == READ_BATCHES else marshal.dumps(result, _MARSHAL_VERSION)
            send_message(output_pipe, message)
        send_message(output_pipe, b"")


if __name__ == "__main__":
    try:
        _serve_requests()
    except Exception as error:
        # calamine has limits of its own, but no exception type for them.
        is_over_limit = isinstance(error, MemoryError) or "limit exceeded" in str(error)
        sys.exit(EXIT_LIMIT_EXCEEDED if is_over_limit else EXIT_UNREADABLE)
