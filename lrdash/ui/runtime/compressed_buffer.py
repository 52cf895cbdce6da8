"""An in-memory buffer for a file's bytes, which are rarely needed once the file has been parsed."""

import io
import threading
from typing import NamedTuple

import pyarrow as pa

from lrdash.utils.threads import map_in_threads

CHUNK_BYTES = 4_000_000
_CODEC = "zstd"


class _CompressedChunk(NamedTuple):
    data: bytes
    uncompressed_size: int


class CompressibleBuffer:
    """Bytes that can be stored compressed until they are next read. It is thread-safe."""

    def __init__(self, data: bytes) -> None:
        # The contents are `_prefix` followed by `_chunks`. `BytesIO` shares `data` with no copy.
        self._prefix = io.BytesIO(data)
        self._chunks: list[_CompressedChunk] = []
        self._lock = threading.Lock()
        self.size = len(data)

    def get_bytes(self) -> bytes:
        """Return the contents, which stay decompressed until the next `compress_bytes`."""
        with self._lock:
            self._prefix.seek(0, io.SEEK_END)
            while self._chunks:
                self._prefix.write(_decompress_chunk(self._chunks[0]))
                del self._chunks[0]
            return self._prefix.getvalue()

    def compress_bytes(self) -> None:
        """Compress the contents in place, if they are larger than `CHUNK_BYTES`.

        It works backwards from the end, so that the complete contents are never in memory in both
        forms. Each pass removes three fifths of the prefix, because `BytesIO` frees memory only
        when it is truncated by more than half.
        """
        if self.size <= CHUNK_BYTES:
            return
        with self._lock:
            prefix_size = self._prefix.seek(0, io.SEEK_END)
            while prefix_size:
                offset = prefix_size * 2 // 5 if prefix_size > CHUNK_BYTES else 0
                # No reference to the view may remain, or `truncate` would copy the buffer.
                self._chunks[:0] = _compress_in_chunks(memoryview(self._prefix.getvalue())[offset:])
                self._prefix.truncate(offset)
                prefix_size = offset


def _compress_in_chunks(data: memoryview) -> list[_CompressedChunk]:
    chunks = [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]
    return list(map_in_threads(_compress_chunk, chunks))


def _compress_chunk(data: memoryview) -> _CompressedChunk:
    return _CompressedChunk(pa.compress(data, _CODEC, asbytes=True), len(data))


def _decompress_chunk(chunk: _CompressedChunk) -> pa.Buffer:
    return pa.decompress(chunk.data, chunk.uncompressed_size, _CODEC)
