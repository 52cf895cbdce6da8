"""The `views` suite: the first opening of every view in Chromium, on a small and a large file."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.suites.browser_latency import measure_navigation_latency
from benchmarks.synthetic_data import make_correlated_frame, to_csv_bytes
from benchmarks.table_output import format_duration, print_header, print_row
from lrdash.methods.registry import METHODS
from tests.browser.driver import BrowserUser, find_chromium, launch_browser, run_server

SHAPES = ((400, 7), (200_000, 16))
REFERENCE_VIEW = "Least squares"
LISTED_VIEW_COUNT = 6  # of the slowest


def _iter_view_times(user: BrowserUser, page_titles: list[str]) -> Iterator[tuple[str, float]]:
    """Yield each view's name, and the seconds until it has stopped changing."""
    for title in page_titles:
        yield title, measure_navigation_latency(user, partial(user.open_page, title))
        tabs = user.main_area.get_by_role("tab").all_inner_texts()
        labels = [label.partition(" (")[0] for label in tabs]
        for label in labels[1:]:
            yield (
                f"{title}: {label}",
                measure_navigation_latency(user, partial(user.open_tab, label)),
            )
        if labels:
            user.open_tab(labels[0])


def run_suite(is_smoke_test: bool) -> None:
    """Print the slowest views, the median and the fastest. If `is_smoke_test`, time one page."""
    if not find_chromium():
        print("Skipped: Chromium is not on the PATH.")
        return
    page_titles = [
        *(method.title for method in METHODS.values()),
        "Start",
        "Compare",
        "Predict",
        "Data",
    ]
    with tempfile.TemporaryDirectory() as directory, launch_browser() as browser:
        for row_count, predictor_count in SHAPES[: 1 if is_smoke_test else None]:
            frame = make_correlated_frame(row_count, predictor_count)
            frame["y"] += np.square(frame.iloc[:, -2])
            path = Path(directory, "table.csv")
            path.write_bytes(to_csv_bytes(frame))
            with (
                run_server(LRDASH_MAX_SECONDS="1000") as (url, _),
                BrowserUser(browser, url) as user,
            ):
                user.load_url("ols")  # so that no timing includes loading plotly.js
                user.open_page("Data")
                user.upload_file(path)
                times = dict(_iter_view_times(user, page_titles[: 1 if is_smoke_test else None]))
            names = sorted(times, key=times.__getitem__, reverse=True)
            labels = {
                name: name
                for name in [
                    *names[:LISTED_VIEW_COUNT],
                    "LWLR",
                    "LWLR: Effects",
                    f"{REFERENCE_VIEW}: Effects",
                    REFERENCE_VIEW,
                ]
                if name in times
            }
            labels |= {
                f"The median of {len(names)} views": names[len(names) // 2],
                f"The fastest: {names[-1]}": names[-1],
            }
            print_header(
                f"View, {row_count:,} × {predictor_count}", "Time", "Relative to least squares"
            )
            for label, name in labels.items():
                print_row(
                    label,
                    format_duration(times[name]),
                    f"{times[name] / times[REFERENCE_VIEW]:.1f}×",
                )
            print()
