"""Run the benchmarks and print their tables as Markdown."""

import argparse
import os
import platform
from importlib.metadata import version

from benchmarks import measurement
from benchmarks.suites import (
    api_latency,
    api_operations,
    browser_latency,
    concurrent_users,
    corrupted_files,
    file_reading,
    forecasting,
    memory_limit,
    model_selection,
    network_outage,
    reference_libraries,
    shape_grid,
    view_latency,
)

SUITES = {
    "peers": reference_libraries.run_suite,
    "grid": shape_grid.run_suite,
    "selection": model_selection.run_suite,
    "forecast": forecasting.run_suite,
    "files": file_reading.run_suite,
    "api": api_latency.run_suite,
    "waits": api_operations.run_suite,
    "browser": browser_latency.run_suite,
    "views": view_latency.run_suite,
    "classroom": concurrent_users.run_suite,
    "small_host": memory_limit.run_suite,
    "outage": network_outage.run_suite,
    "damage": corrupted_files.run_suite,
}
REPORTED_LIBRARIES = ("numpy", "pandas", "streamlit", "scikit-learn", "statsmodels")


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all by default")
    parser.add_argument(
        "--smoke", action="store_true", help="use tiny inputs, to check that the suites run"
    )
    arguments = parser.parse_args()
    for name in arguments.suites:
        if name not in SUITES:
            parser.error(f"unknown suite {name!r}: expected one of {', '.join(SUITES)}")
    return arguments


def _describe_environment() -> str:
    parts = [f"{os.cpu_count()} cores", platform.machine(), f"Python {platform.python_version()}"]
    parts += [f"{name} {version(name)}" for name in REPORTED_LIBRARIES]
    return ", ".join(parts)


def main() -> None:
    """Run the suites that the command line names."""
    arguments = _parse_arguments()
    if arguments.smoke:
        measurement.max_repeats = 1
    print(_describe_environment())
    for name in arguments.suites or SUITES:
        print(f"\n## {name}\n")
        SUITES[name](arguments.smoke)


if __name__ == "__main__":
    main()
