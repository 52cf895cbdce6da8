"""Size, memory and time limits of the readers, and their handling of corrupt files."""

import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import psutil
import pyarrow as pa
import pytest
import xlwt

from lrdash import read_table
from lrdash.utils import memory, progress
from lrdash.utils.errors import DataError
from tests.readers.helpers import make_parquet, read_content, serialize_frame, serialize_workbook

PROJECT_ROOT = Path(__file__).parents[2]
MAX_PEAK_MEMORY_MB = 500
XLSX_SHEET_MEMBER = "xl/worksheets/sheet1.xml"
ODS_CONTENT_MEMBER = "content.xml"
NUMBER_CELL = "<c><v>1</v></c>"
NUMBER_ROW = f"<row>{NUMBER_CELL}</row>"
WIDE_ROW = f"<row>{NUMBER_CELL * 9000}</row>"
SHARED_STRING_ROW = '<row><c t="s"><v>0</v></c></row>'

# Reads every file in the directory argv[1] with a 3 GiB data segment limit. Prints each file's
# outcome and the peak resident memory as JSON. Any exception but DataError fails the process.
READ_DIRECTORY_SCRIPT = """
import json, resource, sys
from pathlib import Path
from lrdash.readers import read_table
from lrdash.utils.errors import DataError

resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
outcomes = {}
for path in Path(sys.argv[1]).iterdir():
    try:
        outcomes[path.name] = f"read {read_table(path).frame.shape}"
    except DataError as error:
        outcomes[path.name] = str(error)
status = Path("/proc/self/status").read_text(encoding="utf-8")
peak_memory_mb = int(status.split("VmHWM:")[1].split()[0]) // 1024
print(json.dumps([outcomes, peak_memory_mb]))
"""

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="requires RLIMIT_DATA and /proc")


def read_zip_member(data, name):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return archive.read(name)


def replace_zip_members(data, content_by_name):
    """Return a copy of the zip archive `data` with the given members replaced or added."""
    with zipfile.ZipFile(io.BytesIO(data)) as source:
        members = {name: source.read(name) for name in source.namelist()}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as destination:
        for name, content in (members | content_by_name).items():
            destination.writestr(name, content)
    return buffer.getvalue()


def make_xlsx(rows_xml, shared_string=""):
    members = {
        XLSX_SHEET_MEMBER: f"<worksheet><sheetData>{rows_xml}</sheetData></worksheet>",
        "xl/sharedStrings.xml": f"<sst><si><t>{shared_string}</t></si></sst>",
    }
    return replace_zip_members(serialize_workbook(openpyxl.Workbook()), members)


def make_ods(row_count=1, column_count=1, text="1"):
    """Return an ods file that ends with one cell repeated over `row_count` by `column_count`."""
    table_end = (
        f'<table:table-row table:number-rows-repeated="{row_count}"><table:table-cell '
        f'table:number-columns-repeated="{column_count}" office:value-type="string"><text:p>{text}'
        "</text:p></table:table-cell></table:table-row></table:table>"
    ).encode()
    data = serialize_frame(pd.DataFrame({"a": [1]}), engine="odf")
    xml = read_zip_member(data, ODS_CONTENT_MEMBER).replace(b"</table:table>", table_end)
    return replace_zip_members(data, {ODS_CONTENT_MEMBER: xml})


def make_xls(last_row_index=1, last_column_index=1):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("S")
    sheet.write(0, 0, "a")
    sheet.write(0, 1, "b")
    sheet.write(1, 0, 1)
    sheet.write(last_row_index, last_column_index, 0.123456789)
    return serialize_workbook(workbook)


def make_repeated_string_parquet():
    """Return a Parquet file whose one dictionary entry decodes to 50 GB of strings."""
    column = pa.DictionaryArray.from_arrays(np.zeros(500_000, np.int32), ["x" * 100_000])
    return make_parquet({"a": column}, store_schema=False)


def mutate_bytes(data, rng):
    """Return `data` with three randomly chosen nonzero bytes overwritten."""
    corrupted = bytearray(data)
    nonzero_offsets = np.flatnonzero(np.frombuffer(data, np.uint8))
    for offset in rng.choice(nonzero_offsets, 3):
        corrupted[offset] = rng.choice([0, 1, 48, 57, 127, 255])
    return bytes(corrupted)


def read_files_in_subprocess(directory, data_by_name):
    """Return each file's outcome by name, and the subprocess's peak memory in MB.

    An outcome is "read <shape>", or the message of the `DataError`.
    """
    for name, data in data_by_name.items():
        (directory / name).write_bytes(data)
    command = [sys.executable, "-W", "error", "-c", READ_DIRECTORY_SCRIPT, str(directory)]
    process = subprocess.run(
        command, cwd=PROJECT_ROOT, capture_output=True, encoding="utf-8", timeout=120
    )
    assert process.returncode == 0, process.stderr
    outcomes, peak_memory_mb = json.loads(process.stdout)
    assert set(outcomes) == set(data_by_name)
    return outcomes, peak_memory_mb


def measure_reserved_bytes(data):
    """Return the largest memory reservation that is made while `data` is read."""
    byte_counts = []
    with memory.use_listener(byte_counts.append):
        read_content(data)
    return max(byte_counts)


# By name, a factory for a file whose table would exceed a size limit.
OVERSIZED_FILE_FACTORIES = {
    "xlsx distant cell": lambda: make_xlsx(
        NUMBER_ROW + '<row><c r="XFD1048576"><v>1</v></c></row>'
    ),
    "xlsx distant row": lambda: make_xlsx(WIDE_ROW + f'<row r="1000000">{NUMBER_CELL}</row>'),
    "xlsx implicit coordinates": lambda: make_xlsx(WIDE_ROW + NUMBER_ROW * 100_000),
    "xlsx repeated string": lambda: make_xlsx(SHARED_STRING_ROW * 100_000, "x" * 30_000),
    "xlsx zip bomb": lambda: make_xlsx(SHARED_STRING_ROW, "x" * 300_000_000),
    "ods repeated cell": lambda: make_ods(1_000_000, 16_000),
    "ods repeated string": lambda: make_ods(10_000, 100, "x" * 30_000),
    "xls distant cell": lambda: make_xls(65_535, 255),
    "parquet many rows": lambda: make_parquet({"a": pa.nulls(50_000_100)}),
    "parquet repeated string": make_repeated_string_parquet,
    "csv many columns": lambda: b"1," * 30_000 + b"1\n",
    "csv long line": lambda: b"a,b\n1,2\n" + b"," * 30_000_000,
    "csv ragged rows": lambda: (b"1," * 10_000 + b"1\n") * 30 + b"1\n" * 2_000_000,
}


@linux_only
@pytest.mark.parametrize(
    "names",
    [
        pytest.param(["xlsx distant cell", "csv many columns", "csv long line"], id="subset"),
        pytest.param(list(OVERSIZED_FILE_FACTORIES), id="all", marks=pytest.mark.slow),
    ],
)
def test_oversized_files_are_rejected_in_bounded_memory(tmp_path, names):
    data_by_name = {name: OVERSIZED_FILE_FACTORIES[name]() for name in names}
    outcomes, peak_memory_mb = read_files_in_subprocess(tmp_path, data_by_name)
    for name, outcome in outcomes.items():
        expected_message = "too long" if name == "csv long line" else "limit"
        assert expected_message in outcome, name
    assert peak_memory_mb < MAX_PEAK_MEMORY_MB


@linux_only
@pytest.mark.slow
def test_corrupt_files_return_table_or_raise_data_error(tmp_path):
    copy_count = 25
    rng = np.random.default_rng(0)
    rows_xml = '<row><c r="A1" t="s"><v>0</v></c></row><row><c r="A2"><v>1</v></c></row>'
    intact_files = {
        "xlsx": make_xlsx(rows_xml, "a"),
        "xls": make_xls(),
        "ods": make_ods(),
        "parquet": make_parquet({"a": ["x", "y", None]}),
    }
    corrupt_files = {}
    for file_format, data in intact_files.items():
        for index in range(copy_count):
            corrupt_files[f"{file_format} {index}"] = mutate_bytes(data, rng)
    # Corrupt XML in a valid archive passes the zip checksum, so it reaches the XML parser.
    for file_format, member in [("xlsx", XLSX_SHEET_MEMBER), ("ods", ODS_CONTENT_MEMBER)]:
        data = intact_files[file_format]
        xml = read_zip_member(data, member)
        for index in range(copy_count):
            members = {member: mutate_bytes(xml, rng)}
            corrupt_files[f"{file_format} xml {index}"] = replace_zip_members(data, members)

    outcomes, peak_memory_mb = read_files_in_subprocess(tmp_path, corrupt_files | intact_files)
    for file_format in intact_files:
        assert outcomes[file_format].startswith("read")
    assert peak_memory_mb < MAX_PEAK_MEMORY_MB


@pytest.mark.parametrize(
    ("variable", "exceeded_limit"),
    [("LRDASH_MAX_FILE_MB", 0), ("LRDASH_MAX_COLUMNS", 2), ("LRDASH_MAX_CELLS", 8)],
)
def test_environment_variable_sets_size_limit(monkeypatch, variable, exceeded_limit):
    text = "a,b,c\n1,2,3\n4,5,6\n7,8,9\n"
    monkeypatch.setenv(variable, str(exceeded_limit))
    with pytest.raises(DataError, match=variable):
        read_content(text)
    monkeypatch.setenv(variable, str(exceeded_limit + 1))
    assert read_content(text).frame.shape == (3, 3)


def test_parquet_file_that_crashes_worker_raises_data_error(shared):
    with pytest.raises(DataError, match="damaged"):
        read_table(shared / "cases" / "damaged.parquet")


@pytest.mark.parametrize(
    ("variable", "expected_limit"),
    [("LRDASH_MAX_UNPACKED_MB", "0 MB"), ("LRDASH_MAX_UNPACKING_SECONDS", "0 seconds")],
)
def test_worker_stops_at_memory_or_time_limit(monkeypatch, variable, expected_limit):
    monkeypatch.setenv(variable, "0")
    with pytest.raises(DataError, match=f"the limit of {expected_limit}"):
        read_content(make_parquet({"a": [1.0, 2.0]}))


def test_worker_terminates_when_reading_is_cancelled():
    existing_children = set(psutil.Process().children())
    workers = set()

    def cancel_reading(_fraction):
        workers.update(set(psutil.Process().children()) - existing_children)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), progress.use_listener(cancel_reading):
        read_content(make_xls())
    (worker,) = workers
    assert not worker.is_running()


def test_memory_reservation_scales_with_cell_count():
    """The lower bound of 8 bytes per cell is the size of the resulting float64 frame."""
    cell_count = 2_000_000
    csv_data = b"1,2\n" * (cell_count // 2)
    parquet_data = make_parquet({"a": np.zeros(cell_count)})
    assert 8 * cell_count < measure_reserved_bytes(csv_data) < 150 * cell_count
    assert 8 * cell_count < measure_reserved_bytes(parquet_data) < 200 * cell_count
    assert measure_reserved_bytes(make_ods(300, 300)) > 32 * 300 * 300
    assert measure_reserved_bytes(b"a,b\n1,2\n") < 2_000_000
