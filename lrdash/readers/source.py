"""Loading of a data file or a saved study from a path or an open file."""

import math
import os
from typing import BinaryIO

from lrdash.utils import checks
from lrdash.utils.errors import DataError
from lrdash.utils.limits import FILE_MB, MB

Source = str | os.PathLike | BinaryIO


def load_bytes(source: Source) -> bytes:
    """Return the contents of `source`. Raises `DataError` if it is unreadable, empty or too large.

    source: a local path, or a file open in binary mode. A seekable file is read from its start.
    """
    if isinstance(source, str | os.PathLike):
        with _open_path(source) as file:
            return _read_file(file)
    if not hasattr(source, "read"):
        expected = "a path or an open binary file. Wrap a file's bytes in io.BytesIO"
        raise checks.make_type_error("source", source, expected)
    return _read_file(source)


def _open_path(path: str | os.PathLike) -> BinaryIO:
    try:
        return open(path, "rb")
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "the name is not valid"
        raise DataError(f"Cannot open {str(path)!r}: {cause}. Check the path.") from None


def _read_file(file: BinaryIO) -> bytes:
    max_size = FILE_MB.value * MB
    size = max_size
    if file.seekable():
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
    # The extra byte reveals an unseekable file that exceeds the limit. Reading all of a BytesIO in
    # one call does not copy its buffer.
    data = file.read(size + 1) if size <= max_size else b""
    size_mb = math.ceil(max(size, len(data)) / MB)
    FILE_MB.check_amount(size_mb, "The file has", "Save fewer rows or columns.")
    if not isinstance(data, bytes):
        raise DataError("The file is open as text. Open it in binary mode, 'rb'.")
    if not data:
        raise DataError("The file is empty. Check that the data was saved.")
    return data
