"""Smoke tests of the commands: the wheel's `lrdash` script and `python -m benchmarks`."""

import os
import subprocess
import sys
import zipfile
from configparser import ConfigParser

import psutil
import pytest

from tests.browser.driver import ROOT, BrowserUser, run_server


def build_and_extract_wheel(output_directory):
    """Return the directory that holds the wheel's contents."""
    options = ["--wheel", "--no-isolation", "--outdir", output_directory]
    subprocess.run([sys.executable, "-m", "build", *options, ROOT], check=True, capture_output=True)
    site_directory = output_directory / "site"
    with zipfile.ZipFile(next(output_directory.glob("*.whl"))) as wheel:
        wheel.extractall(site_directory)
    return site_directory


def test_wheel_console_script_serves_on_loopback_from_any_directory(browser, tmp_path):
    site_directory = build_and_extract_wheel(tmp_path)
    entry_points = ConfigParser()
    entry_points.read(site_directory.glob("*.dist-info/entry_points.txt"), encoding="utf-8")
    module_name, function_name = entry_points["console_scripts"]["lrdash"].split(":")
    script = (
        f"import {module_name} as cli\n"
        f"assert cli.__file__.startswith({str(site_directory)!r})\n"
        f"cli.{function_name}()\n"
    )
    command = [sys.executable, "-c", script]
    with (
        run_server(command, cwd=tmp_path, PYTHONPATH=str(site_directory)) as (url, process),
        BrowserUser(browser, url) as user,
    ):
        listening_addresses = {
            connection.laddr.ip
            for connection in psutil.Process(process.pid).net_connections()
            if connection.status == "LISTEN"
        }
        assert listening_addresses
        assert listening_addresses <= {"127.0.0.1", "::1"}

        user.load_url("ridge?sample=abalone")
        assert "predicts rings" in user.get_text()
        # This size comes from .streamlit/config.toml, so the wheel's copy of it was loaded.
        assert user.page.evaluate("getComputedStyle(document.documentElement).fontSize") == "15px"


@pytest.mark.usefixtures("browser")  # Without Chromium, the browser suite would be skipped.
def test_benchmarks_pass_in_smoke_mode():
    """The benchmarks themselves fail if a result differs from the reference library's."""
    result = subprocess.run(
        [sys.executable, "-m", "benchmarks", "--smoke"],
        cwd=ROOT,
        env=os.environ | {"PYTHONIOENCODING": "utf-8"},
        capture_output=True,
        encoding="utf-8",
    )
    print(result.stdout)
    assert result.returncode == 0, result.stderr
    assert "Peak memory" in result.stdout
