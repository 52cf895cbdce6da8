"""In-memory compression of an uploaded file's bytes."""

import tracemalloc

import numpy as np

from lrdash.ui.runtime import compressed_buffer
from lrdash.ui.state.user_file import FileKey
from tests.common import make_regression_frame
from tests.ui.app import AppDriver


def make_random_digits(size):
    rng = np.random.default_rng(0)
    return rng.integers(ord("0"), ord("9") + 1, size, np.uint8).tobytes()


def test_large_text_upload_is_stored_compressed_and_restored_exactly():
    data = make_regression_frame(row_count=90_000).to_csv(index=False).encode()
    app = AppDriver("ridge").upload_file("a.csv", data).open_page("data")
    file = app.tab_state.files[FileKey("dataset", "upload")]
    compressed_size = sum(len(chunk.data) for chunk in file.contents._chunks)
    assert compressed_size < 0.6 * len(data)
    assert not file.contents._prefix.getvalue()

    app.set_widget("selectbox", "Separator", ",")  # parses the file again
    assert len(app.tab_state.cache_slots["dataset"].value.table.frame) == 90_000
    assert file.read_original() == data


def test_compression_never_holds_both_complete_copies(monkeypatch):
    # Each thread holds one chunk, so small chunks keep the peak independent of the thread count.
    monkeypatch.setattr(compressed_buffer, "CHUNK_BYTES", 200_000)
    size = 40_000_000

    tracemalloc.start()
    try:
        buffer = compressed_buffer.CompressibleBuffer(make_random_digits(size))
        tracemalloc.reset_peak()
        buffer.compress_bytes()
        final_bytes, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert final_bytes < 22e6
    assert peak_bytes < size + 0.7 * final_bytes
    assert buffer.get_bytes() == make_random_digits(size)
