"""The supported text encodings, and their detection."""

import codecs
import io
import re
from contextlib import suppress
from itertools import islice

import chardet

from lrdash.readers.import_log import ImportLog
from lrdash.utils import checks
from lrdash.utils.errors import DataError
from lrdash.utils.formatting import quote_text

# The codec for each label in the dashboard's list.
ENCODINGS = {
    "UTF-8": "utf-8",
    "UTF-16": "utf-16",
    "Central European (Windows-1250)": "cp1250",
    "Cyrillic (Windows-1251)": "cp1251",
    "Western European (Windows-1252)": "cp1252",
    "Greek (Windows-1253)": "cp1253",
    "Turkish (Windows-1254)": "cp1254",
    "Hebrew (Windows-1255)": "cp1255",
    "Arabic (Windows-1256)": "cp1256",
    "Baltic (Windows-1257)": "cp1257",
    "Vietnamese (Windows-1258)": "cp1258",
    "Thai (Windows-874)": "cp874",
    "Western European (Mac Roman)": "mac-roman",
    "Western European (DOS 850)": "cp850",
    "Simplified Chinese (GB18030)": "gb18030",
    "Traditional Chinese (Big5)": "cp950",
    "Japanese (Shift JIS)": "cp932",
    "Korean (EUC-KR)": "cp949",
}
SUPPORTED_FORMATS_ADVICE = "Save the table as CSV, xlsx, ods or Parquet."

# With more candidates than these, chardet misidentifies ordinary Western European headers. With
# Windows-1250, for example, it reads kg/m³ as kg/mł.
_DETECTABLE_CODECS = [
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "cp1252",
    "gb18030",
    "cp932",
    "cp949",
    "big5hkscs",
    "cp1251",
]
_PREFERRED_CODEC = "cp1252"  # by far the most common, so it wins whenever it is plausible
_MIN_RELATIVE_CONFIDENCE = 0.6  # of a plausible codec, as a fraction of the highest confidence
_ASCII_SAMPLE_BYTES = 3_000_000
_SAMPLE_LINES = 5000
_SIGNATURE_BYTES = 4  # left intact, so that chardet can recognize a binary format
_CONTROLS_TO_SPACES = bytes(32 if 0 < byte < 9 or 13 < byte < 32 else byte for byte in range(256))


def resolve_codec(encoding: object) -> str:
    """Return the canonical codec name for a codec name or a key of `ENCODINGS`.

    Raises `ParameterError` unless it is a character set in which lines end with a line feed byte.
    """
    if isinstance(encoding, str):
        with suppress(LookupError, ValueError):
            codec = codecs.lookup(ENCODINGS.get(encoding, encoding)).name
            if b"\n" in "\n".encode(codec) and not re.search("escape|idna|puny|utf-7", codec):
                return codec
    expected = "the name of a supported text encoding, such as 'utf-8' or 'cp1252'"
    raise checks.make_type_error("encoding", encoding, expected)


def get_encoding_label(codec: str) -> str:
    """Return the name that the user sees for a canonical codec name."""
    for label, candidate in ENCODINGS.items():
        if codecs.lookup(candidate).name == codec:
            return label
    return codec.upper()


def detect_encoding(data: bytes, log: ImportLog) -> str:
    """Return the canonical name of the most likely codec, and log a doubt if others are plausible.

    Raises `DataError` if `data` is not text.
    """
    sample = _sample_text(data)
    results = chardet.detect_all(
        sample, True, include_encodings=_DETECTABLE_CODECS, compat_names=False
    )
    if not results[0]["encoding"]:
        raise _make_binary_file_error(results[0]["mime_type"])

    min_confidence = _MIN_RELATIVE_CONFIDENCE * results[0]["confidence"]
    plausible_codecs = [
        str(result["encoding"]) for result in results if result["confidence"] >= min_confidence
    ]
    best_codec, *other_codecs = sorted(
        plausible_codecs, key=lambda codec: codec != _PREFERRED_CODEC
    )
    if other_codecs:
        _add_encoding_doubt(sample, best_codec, other_codecs, log)
    return codecs.lookup(best_codec).name


def _sample_text(data: bytes) -> bytes:
    """Return the first line and the non-ASCII lines, since only they identify the encoding."""
    if data.isascii():
        sample = data[:_ASCII_SAMPLE_BYTES]
    else:
        numbered_lines = enumerate(io.BytesIO(data))
        lines = (line for index, line in numbered_lines if index == 0 or not line.isascii())
        sample = b"".join(islice(lines, _SAMPLE_LINES))
    # Control characters would make chardet classify the file as binary.
    return sample[:_SIGNATURE_BYTES] + sample[_SIGNATURE_BYTES:].translate(_CONTROLS_TO_SPACES)


def _make_binary_file_error(mime_type: str | None) -> DataError:
    problem = "The file is not in a supported table format"
    if mime_type and "octet" not in mime_type:
        return DataError(f"{problem} (it looks like {mime_type}). {SUPPORTED_FORMATS_ADVICE}")
    return DataError(f"{problem}. {SUPPORTED_FORMATS_ADVICE} If it is text, choose its encoding.")


def _add_encoding_doubt(
    sample: bytes, best_codec: str, other_codecs: list[str], log: ImportLog
) -> None:
    non_ascii_words = (word for word in re.split(rb"[\s,;]", sample) if not word.isascii())
    example = next(non_ascii_words, b"")[:30]

    def decode_example(codec: str) -> str:
        return quote_text(example.decode(codec, "replace"))

    log.add_doubt(
        f"The encoding is not certain. One word was read as {decode_example(best_codec)}. "
        "If no reading looks right, choose the encoding.",
        {f"Read it as {decode_example(codec)}": {"encoding": codec} for codec in other_codecs},
    )
