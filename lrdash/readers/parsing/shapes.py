"""Cell shapes. A shape is the text with every digit replaced by 9, except for a leading zero.

"$1,250.05" has the shape "$9,999.09". A million numbers or dates have only a few distinct shapes,
so the format rules run in Python once per shape, and NumPy applies the result to the cells.
"""

import re

import numpy as np
import pyarrow as pa

ASCII_ZERO = ord("0")
ASCII_NINE = ord("9")
# No number or date is longer. This also bounds the running time of every regular expression.
MAX_VALUE_LENGTH = 80


def compute_shape(text: str) -> str:
    return re.sub("(?<=[0-9])0|[1-8]", "9", text)


def get_string_buffers(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the (strings + 1,) offsets of a string array, and a view of its UTF-8 bytes."""
    _, offset_buffer, data_buffer = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(strings) + 1, strings.offset * 4)
    data = np.frombuffer(data_buffer or b"", np.uint8)
    return offsets - offsets[0], data[offsets[0] : offsets[-1]]


def make_string_array(
    offsets: np.ndarray, data: np.ndarray, validity_bitmap: pa.Buffer | None = None
) -> pa.Array:
    """Return a string array over `offsets` and `data`, without copying them."""
    return pa.StringArray.from_buffers(
        len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data), validity_bitmap
    )


def factorize_shapes(strings: pa.Array) -> tuple[np.ndarray, list[str]]:
    """Return each string's index into the distinct shapes, and the distinct shapes."""
    offsets, data = get_string_buffers(strings)
    is_digit = data - ASCII_ZERO < 10  # smaller bytes wrap around
    follows_digit = np.append(False, is_digit)
    follows_digit[offsets] = False
    is_replaced = is_digit & ((data != ASCII_ZERO) | follows_digit[:-1])
    # Multiplying by the mask is branch-free, and so faster than np.where.
    shapes = make_string_array(offsets, data + (ASCII_NINE - data) * is_replaced)
    encoded = shapes.dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
