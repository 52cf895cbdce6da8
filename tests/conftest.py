"""The Hypothesis profile and the fixtures for all tests."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import plotly.graph_objects as go
import pytest
import python_calamine
from hypothesis import settings

from lrdash.report import style

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def _skip_or_fail(reason):
    """Skip a test whose requirement is missing, or fail it if `CI` is set."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def shared():
    """The directory of third-party reference data, which is not part of this repository."""
    directory = os.environ.get("LRDASH_SHARED")
    if not directory or not Path(directory).is_dir():
        _skip_or_fail(f"LRDASH_SHARED={directory!r} is not the directory of reference data")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def recalculate(tmp_path_factory):
    """A function that evaluates the formulas of workbooks in LibreOffice.

    It takes the bytes of each workbook, and returns the first sheet of each as a list of rows.
    """
    if not shutil.which("soffice"):
        _skip_or_fail("LibreOffice (soffice) is not on the PATH")
    profile_uri = tmp_path_factory.mktemp("profile").as_uri()

    def evaluate_workbooks(*workbooks):
        input_directory = tmp_path_factory.mktemp("workbooks")
        output_directory = input_directory / "output"
        paths = [input_directory / f"{index}.xlsx" for index in range(len(workbooks))]
        for path, data in zip(paths, workbooks, strict=True):
            path.write_bytes(data)
        command = ["soffice", f"-env:UserInstallation={profile_uri}", "--headless"]
        command += ["--convert-to", "xlsx", "--outdir", output_directory, *paths]
        subprocess.run(command, check=True)
        return [_read_first_sheet(output_directory / path.name) for path in paths]

    return evaluate_workbooks


@pytest.fixture(scope="session")
def run_club_sandwich():
    """A function that runs R code with clubSandwich on a frame `d`, and returns what it prints."""
    command = ["Rscript", "-e", "suppressMessages(library(clubSandwich))"]
    if not shutil.which("Rscript") or subprocess.run(command, check=False).returncode:
        _skip_or_fail("R with the clubSandwich package is not installed")

    def run_code(frame, code):
        arguments = [*command, "-e", "options(digits=15); d <- read.csv('stdin')", "-e", code]
        result = subprocess.run(
            arguments, input=frame.to_csv(), capture_output=True, encoding="utf-8", check=True
        )
        return [float(word) for word in result.stdout.split()]

    return run_code


@pytest.fixture
def compile_latex(tmp_path):
    """A function that compiles the body of a document with pdfLaTeX, and returns the process."""
    if not shutil.which("pdflatex"):
        _skip_or_fail("pdflatex is not on the PATH")

    def compile_body(body):
        document = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
        (tmp_path / "table.tex").write_text(document, encoding="utf-8")
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "table.tex"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)

    return compile_body


def _read_first_sheet(path):
    book = python_calamine.load_workbook(path)
    return book.get_sheet_by_index(0, load_merged_cells=False).to_python()


@pytest.fixture(autouse=True, scope="session")
def _figure_validation():
    """Check that every figure passes Plotly's validation unchanged, since lrdash skips it."""
    construct_unvalidated_figure = style._construct_figure

    def construct_and_validate_figure(**arguments):
        figure = construct_unvalidated_figure(**arguments)
        validated_figure = go.Figure(**arguments)
        assert json.loads(figure.to_json()) == json.loads(validated_figure.to_json())
        return figure

    with mock.patch.object(style, "_construct_figure", construct_and_validate_figure):
        yield
