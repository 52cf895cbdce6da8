"""The `browser` suite: latency in Chromium, against the minimal app in baseline_app.py."""

import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil
from playwright.sync_api import Browser

from benchmarks.measurement import track_peak_memory
from benchmarks.synthetic_data import make_correlated_frame, to_csv_bytes
from benchmarks.table_output import format_duration, print_header, print_row
from lrdash.methods.registry import METHODS
from tests.browser.driver import (
    ROOT,
    BrowserUser,
    find_chromium,
    launch_browser,
    make_streamlit_command,
    run_server,
)
from tests.ui.app import AppDriver

SLIDER_BY_PAGE = {
    "Least squares": "Polynomial degree",
    "Gradient descent": "Steps",
    "LWLR": "Bandwidth k",
    "Ridge": "Penalty",
    "Lasso": "Penalty",
    "Elastic net": "Penalty",
    "LARS": "Step",
    "Stagewise": "Steps",
}
# Positions to move a slider to, as fractions of its track. Few polynomial degrees are useful, and
# each is a new model, so that slider alternates between two.
SLIDER_POSITIONS = [0.35, 0.75, 0.25, 0.6, 0.45]
DEGREE_SLIDER_POSITIONS = [0.12, 0.01] * 3
SLIDER_MARGIN_PIXELS = 6

BASELINE_COMMAND = make_streamlit_command(str(ROOT / "benchmarks/baseline_app.py"))
BASELINE_SLIDER = "Frequency"
CHART_SELECTOR = ".js-plotly-plot"
MAIN_AREA_SELECTOR = "[data-testid=stMain]"

# Times from the first `eventType` event until the last DOM change inside `selector` is painted.
# An animation frame's callbacks run before its paint, which is slow for WebGL, hence `setTimeout`.
_START_TIMER_SCRIPT = """([eventType, selector]) => {
    const timer = {};
    window.latencyTimer = timer;
    document.addEventListener(eventType, () => { timer.start ??= performance.now() }, true);
    window.latencyObserver?.disconnect();
    window.latencyObserver = new MutationObserver(mutations => {
        if (timer.start && mutations.some(mutation => mutation.target.closest?.(selector)))
            requestAnimationFrame(() => setTimeout(() => { timer.end = performance.now() }));
    });
    window.latencyObserver.observe(document.body, {childList: true, subtree: true});
}"""


def _start_timer(user: BrowserUser, event_type: str, selector: str = CHART_SELECTOR) -> None:
    user.page.evaluate(_START_TIMER_SCRIPT, [event_type, selector])


def _wait_for_latency(user: BrowserUser) -> float:
    """Wait until the page has stopped changing, and return the timer's value in seconds."""
    user.page.wait_for_function("() => latencyTimer.end", timeout=300_000, polling=200)
    user.page.wait_for_timeout(400)
    user.wait_until_idle()
    return user.page.evaluate("() => (latencyTimer.end - latencyTimer.start) / 1000")


def _measure_slider_latency(user: BrowserUser, label: str, move_count: int) -> float:
    """Return the median seconds from releasing a slider until the charts are redrawn."""
    page = user.page
    sliders = user.sidebar.get_by_test_id("stSlider")
    slider = sliders.filter(has=page.get_by_role("slider", name=label)).last
    slider.scroll_into_view_if_needed()
    value_label = slider.get_by_test_id("stSliderThumbValue")
    positions = DEGREE_SLIDER_POSITIONS if "degree" in label else SLIDER_POSITIONS
    latencies = []
    for position in positions[:move_count]:
        previous_value = value_label.inner_text()
        slider_box = slider.bounding_box()
        label_box = value_label.bounding_box()
        track_width = slider_box["width"] - 2 * SLIDER_MARGIN_PIXELS
        x = slider_box["x"] + SLIDER_MARGIN_PIXELS + position * track_width
        y = label_box["y"] + label_box["height"] + SLIDER_MARGIN_PIXELS
        page.mouse.move(x, y)
        page.mouse.down()
        page.wait_for_timeout(50)
        _start_timer(user, "pointerup")
        has_moved = value_label.inner_text() != previous_value
        page.mouse.up()
        if has_moved:
            latencies.append(_wait_for_latency(user))
    return statistics.median(latencies)


def measure_navigation_latency(user: BrowserUser, navigate: Callable[[], object]) -> float:
    """Return the seconds from the click that `navigate` makes until the page stops changing."""
    _start_timer(user, "pointerup", MAIN_AREA_SELECTOR)
    navigate()
    return _wait_for_latency(user)


def measure_upload_latency(user: BrowserUser, path: Path) -> float:
    """Return the seconds from selecting the file at `path` until the charts are redrawn."""
    user.show_sidebar_uploader()
    _start_timer(user, "change")
    user.sidebar.locator("input[type=file]").set_input_files(path)
    return _wait_for_latency(user)


def _measure_first_use(
    browser: Browser, command: list[str] | None, relative_url: str, upload_path: Path
) -> tuple[float, float]:
    """Return the seconds from starting a server to its first chart, and then for an upload."""
    start_time = time.perf_counter()
    with run_server(command) as (url, _), BrowserUser(browser, url) as user:
        user.page.goto(f"{url}/{relative_url}")
        user.page.locator(".main-svg").first.wait_for()
        startup_seconds = time.perf_counter() - start_time
        user.wait_until_idle()
        return startup_seconds, measure_upload_latency(user, upload_path)


def _print_first_use_table(browser: Browser, upload_path: Path) -> None:
    baseline_times = _measure_first_use(browser, BASELINE_COMMAND, "", upload_path)
    lrdash_times = _measure_first_use(browser, None, "ols", upload_path)
    labels = (
        "Start the server to first chart",
        f"Upload to first chart, {upload_path.stat().st_size / 1e6:.0f} MB CSV",
    )
    print_header("Action", "lrdash", "Baseline", "Ratio")
    for label, seconds, baseline_seconds in zip(labels, lrdash_times, baseline_times, strict=True):
        print_row(
            label,
            format_duration(seconds),
            format_duration(baseline_seconds),
            f"{seconds / baseline_seconds:.2f}×",
        )


def _measure_slider_against_baseline(
    user: BrowserUser,
    baseline_user: BrowserUser,
    charts_directory: Path,
    page_title: str,
    move_count: int,
) -> tuple[float, float]:
    """Return the median slider latency of lrdash, and of the baseline with the same charts.

    The two are measured alternately, because the machine's speed drifts.
    """
    page_name = next(name for name, method in METHODS.items() if method.title == page_title)
    charts = AppDriver(page_name, sample="abalone").get_charts()
    (charts_directory / f"{page_name}.json").write_text(json.dumps(charts), encoding="utf-8")
    user.open_page(page_title)
    baseline_user.load_url(f"?page={page_name}")
    latencies = []
    baseline_latencies = []
    for _ in range(move_count):
        latencies.append(_measure_slider_latency(user, SLIDER_BY_PAGE[page_title], move_count))
        baseline_latencies.append(
            _measure_slider_latency(baseline_user, BASELINE_SLIDER, move_count)
        )
    return statistics.median(latencies), statistics.median(baseline_latencies)


def _print_slider_table(
    user: BrowserUser,
    abalone_latencies: dict[str, tuple[float, float]],
    row_count: int,
    move_count: int,
) -> None:
    """Time the sliders on the open file of `row_count` rows, next to the times on abalone."""
    print_header(
        "Slider release to redrawn chart",
        "Abalone",
        "Relative to baseline",
        f"{row_count:,} × 20",
        "Relative to abalone",
    )
    for page_title, (abalone_seconds, baseline_seconds) in abalone_latencies.items():
        slider_label = SLIDER_BY_PAGE[page_title]
        user.open_page(page_title)
        large_file_seconds = _measure_slider_latency(user, slider_label, move_count)
        print_row(
            f"{page_title}: {slider_label.lower()}",
            format_duration(abalone_seconds),
            f"{abalone_seconds / baseline_seconds:.2f}×",
            format_duration(large_file_seconds),
            f"{large_file_seconds / abalone_seconds:.2f}×",
        )


def run_suite(is_smoke_test: bool) -> None:
    """Print two latency tables and the server's memory. If `is_smoke_test`, use tiny files."""
    if not find_chromium():
        print("Skipped: Chromium is not on the PATH.")
        return
    page_titles = ["Ridge"] if is_smoke_test else list(SLIDER_BY_PAGE)
    move_count = 1 if is_smoke_test else 5
    frame = make_correlated_frame(1000 if is_smoke_test else 1_000_000, 20)
    with tempfile.TemporaryDirectory() as directory, launch_browser() as browser:
        medium_path = Path(directory, "medium.csv")
        medium_path.write_bytes(to_csv_bytes(frame[:650_000]))  # About 100 MB.
        large_path = Path(directory, "large.csv")
        large_path.write_bytes(to_csv_bytes(frame))
        _print_first_use_table(browser, medium_path)

        with (
            run_server(LRDASH_MAX_SECONDS="1000") as (url, process),
            track_peak_memory(process.pid) as peak_memory,
            BrowserUser(browser, url) as user,
        ):
            user.load_url("?sample=abalone")
            abalone_latencies = {}
            with (
                run_server(BASELINE_COMMAND, CHARTS_DIRECTORY=directory) as (baseline_url, _),
                BrowserUser(browser, baseline_url) as baseline_user,
            ):
                for title in page_titles:
                    abalone_latencies[title] = _measure_slider_against_baseline(
                        user, baseline_user, Path(directory), title, move_count
                    )

            user.open_page("Start")
            measure_upload_latency(user, large_path)  # Only the upload is needed, not its time.
            print()
            _print_slider_table(user, abalone_latencies, len(frame), move_count)

            for title in ("Data", "Predict", "Compare"):
                user.open_page(title)
            user.open_tab("Methods")
            final_rss = psutil.Process(process.pid).memory_info().rss
            print(
                f"\nPeak server memory with a {large_path.stat().st_size / 1e6:.0f} MB CSV, "
                f"after every page: {peak_memory.megabytes:.0f} MB. "
                f"It then holds {final_rss / 1e6:.0f} MB."
            )
