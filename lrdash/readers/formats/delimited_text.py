"""Reading of delimited and fixed-width text as a grid."""

import codecs
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count, islice

from lrdash.readers.formats.chunk_splitter import count_bytes, split_chunk
from lrdash.readers.formats.line_splitter import LineSplitter
from lrdash.readers.formats.separators import choose_splitter
from lrdash.readers.grid import (
    MAX_HEAD_ROWS,
    Grid,
    NumberedRow,
    RowBatch,
    iter_row_batches,
    take_head,
)
from lrdash.readers.import_log import ImportLog
from lrdash.readers.options import ReadOptions
from lrdash.readers.table import Reading
from lrdash.readers.text_encodings import (
    SUPPORTED_FORMATS_ADVICE,
    detect_encoding,
    get_encoding_label,
    resolve_codec,
)
from lrdash.utils import memory
from lrdash.utils.errors import DataError
from lrdash.utils.limits import CELLS, COLUMNS, MB

CHUNK_SIZE = 3_000_000  # the bytes or characters that are split or decoded at a time

_MAX_LINE_BYTES_PER_COLUMN = 400
_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_SEPARATOR_DIRECTIVE = re.compile(r'"?sep=([ -!#-~\t])"?[,;\t ]*\r?\n', re.IGNORECASE)  # Excel's
# The pattern that starts each kind of text document, and its description.
_UNSUPPORTED_DOCUMENTS = (
    (r"(?s)\s*<.*?svg\b", "an SVG picture"),
    (r"\{\\rtf", "an RTF document"),
    (r"\s*<(!doctype|html|\?xml|table|head|meta)", "a web page or XML"),
    (r'\s*+((\[\s*+)?\{\s*+"|[\[{]\s*\n)', "JSON"),
)
_STREAMING_BYTES = 60 * MB  # for one chunk and what is made from it


def open_text_file(
    data: bytes,
    options: ReadOptions,
    expected_names: frozenset[str],
    log: ImportLog,
    is_streamed: bool,
) -> tuple[Grid, Reading]:
    """Return the grid of a text file, and its encoding and separator.

    expected_names: normalized names known to be in the header, which help to detect the separator.
    """
    memory.reserve_bytes(
        _STREAMING_BYTES if is_streamed and len(data) > MB else _estimate_memory(data)
    )
    codec = resolve_codec(options.encoding) if options.encoding else detect_encoding(data, log)
    if codec in ("ascii", "utf-8-sig"):
        codec = "utf-8"
    data = _convert_to_utf8(data, codec)
    prefix = data[:1000].decode(errors="ignore").lstrip("\ufeff")
    for pattern, description in _UNSUPPORTED_DOCUMENTS:
        if re.match(pattern, prefix, re.IGNORECASE):
            raise DataError(f"The file is {description}, not a table. {SUPPORTED_FORMATS_ADVICE}")

    separator = options.separator
    skipped_line_count = 0
    if directive := _SEPARATOR_DIRECTIVE.match(prefix):
        separator = separator or directive[1]
        skipped_line_count = 1
        log.add_skipped_rows("a line that names the separator", [1])
    text = _TextFile(data, skipped_line_count)
    sample = text.sample_lines(options.anchor_row or 1)
    splitter = choose_splitter(sample, separator, expected_names)

    log.add_note(f"The text's encoding is {get_encoding_label(codec)}.")
    if splitter.separator:
        separator_name = _SEPARATOR_NAMES.get(splitter.separator, repr(splitter.separator))
        log.add_note(f"Columns are separated by {separator_name}.")
    head = take_head(text.iter_rows(splitter), options.anchor_row)
    grid = Grid(head, text.line_count, lambda width: text.iter_batches(splitter, width))
    return grid, Reading("text", codec, splitter.separator)


def _estimate_memory(data: bytes) -> int:
    """Return the approximate bytes needed to read `data`, extrapolated from its start."""
    sample = data[: MB // 4]
    line_count = max(count_bytes(data, b"\n"), count_bytes(data, b"\r")) + 1
    separator_count = max(map(sample.count, b",;\t|")) or len(sample.split())
    cell_count = min(separator_count * len(data) // (len(sample) + 1) + line_count, CELLS.value)
    text_fraction = len(sample.translate(None, b"0123456789.,;\t|- \r\n")) / (len(sample) + 1)
    text_bytes = min(20 * text_fraction, 5) * len(data)
    working_bytes = min(60 * len(data), 130 * MB) + MB  # for the chunks being split and parsed
    return int(working_bytes + 10 * cell_count + 60 * line_count + text_bytes)


def _discard_items(iterator: Iterable[object]) -> None:
    deque(iterator, maxlen=0)


def _convert_to_utf8(data: bytes, codec: str) -> bytes:
    """Return `data` as UTF-8 in which every line ends in a line feed, with no copy if it is so."""
    stream = io.TextIOWrapper(io.BytesIO(data), codec)
    chunks = iter(lambda: stream.read(CHUNK_SIZE), "")
    try:
        if codec == "utf-8" and count_bytes(data, b"\r") == count_bytes(data, b"\r\n"):
            if not data.isascii():
                _discard_items(chunks)  # decode only to validate
            return data
        memory.reserve_bytes(_estimate_memory(data) + 3 * len(data))
        return b"".join(map(str.encode, chunks))
    except UnicodeError as error:
        # The error's `start` is relative to the buffer that was being decoded.
        offset = data.find(getattr(error, "object", b"")) + getattr(error, "start", 0)
        line_number = max(data.count(b"\n", 0, offset), data.count(b"\r", 0, offset)) + 1
        raise DataError(
            f"The file is not {codec} text at line {line_number}. Choose the encoding that it was "
            "saved in, or save it as CSV UTF-8."
        ) from None


class _TextFile:
    """UTF-8 text that can be iterated repeatedly, always after the first `skipped_line_count`."""

    def __init__(self, data: bytes, skipped_line_count: int) -> None:
        self.line_count = count_bytes(data, b"\n") + 1
        self._data = data
        self._first_line = skipped_line_count + 1
        self._max_line_length = COLUMNS.value * _MAX_LINE_BYTES_PER_COLUMN

    def _open_at_line(self, line_number: int) -> io.BytesIO:
        stream = io.BytesIO(self._data)
        if self._data.startswith(codecs.BOM_UTF8):
            stream.seek(len(codecs.BOM_UTF8))
        _discard_items(islice(stream, line_number - 1))
        return stream

    def _read_through_line_end(self, stream: io.BytesIO, size: int = 0) -> bytes:
        """Read `size` bytes and then the remainder of the line."""
        chunk = stream.read(size)
        remainder = stream.readline(self._max_line_length)
        if len(remainder) == self._max_line_length:
            raise DataError(
                f"A line is over {self._max_line_length:,} characters long, too long for a row of "
                "a table. Save the table with one row per line."
            )
        return chunk + remainder

    def _iter_lines(self, stream: io.BytesIO) -> Iterator[str]:
        while line := self._read_through_line_end(stream):
            yield line.decode().replace("\r\n", "\n")

    def sample_lines(self, start_line: int) -> list[str]:
        """Return enough lines to detect the separator, from the line number `start_line` on."""
        stream = self._open_at_line(max(self._first_line, min(start_line, self.line_count)))
        lines = []
        size = 0
        for line in islice(self._iter_lines(stream), MAX_HEAD_ROWS):
            lines.append(line)
            size += len(line)
            # A very wide file gets a larger budget until the sample has enough lines to compare.
            max_size = CHUNK_SIZE // 8 if len(lines) > 5 else 2 * CHUNK_SIZE
            if size > max_size:
                break
        return lines

    def iter_rows(self, splitter: LineSplitter) -> Iterator[NumberedRow]:
        lines = self._iter_lines(self._open_at_line(self._first_line))
        return enumerate(splitter.split_lines(lines), self._first_line)

    def iter_batches(self, splitter: LineSplitter, width: int) -> Iterator[RowBatch]:
        """Split each chunk with Arrow if possible, or else with the slower `splitter`."""
        stream = self._open_at_line(self._first_line)
        separator = splitter.separator
        is_plain_dialect = splitter == LineSplitter(separator)
        should_try_arrow = is_plain_dialect and len(self._data) > CHUNK_SIZE // 32
        row_number = self._first_line
        chunk_size = CHUNK_SIZE // 16  # titles may force the first chunk onto the slow path
        while chunk := self._read_through_line_end(stream, chunk_size):
            chunk_size = CHUNK_SIZE
            batch = split_chunk(chunk, separator, width, row_number) if should_try_arrow else None
            if batch:
                row_number += len(batch.row_numbers)
                yield batch
                continue
            # A quoted cell may continue past the chunk, into later lines of the stream.
            rows = splitter.split_lines(
                self._iter_lines(io.BytesIO(chunk)), self._iter_lines(stream)
            )
            # With `rows` first in the zip, the counter stops at the first unused number.
            counter = count(row_number)
            numbered_rows = ((number, cells) for cells, number in zip(rows, counter, strict=False))
            yield from iter_row_batches(numbered_rows, width)
            row_number = next(counter)
