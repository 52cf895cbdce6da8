"""The `classroom` suite: many users move sliders on the samples, against one loopback server.

The clients use Streamlit's WebSocket protocol directly, since 30 browsers would dominate the load.
"""

import asyncio
import random
import time

import numpy as np
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.Element_pb2 import Element
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.asyncio.client import ClientConnection, connect
from websockets.typing import Subprotocol

from benchmarks.measurement import track_peak_memory
from benchmarks.table_output import format_duration, print_header, print_row
from lrdash.methods.registry import METHODS
from lrdash.ui.shell import INTERNAL_ERROR_MESSAGE
from lrdash.utils.arrays import Array
from tests.browser.driver import run_server

SAMPLE_NAMES = ("wave", "diabetes", "penguins", "abalone")
THINK_TIME_RANGE_SECONDS = (1.0, 4.0)  # The pause before each slider move.
RESPONSE_TIMEOUT_SECONDS = 120


def _assert_no_error(element: Element) -> None:
    if element.HasField("exception") or INTERNAL_ERROR_MESSAGE in element.alert.body:
        raise AssertionError("The app displayed an exception or an internal error.")
    if element.HasField("alert") and element.alert.format == element.alert.ERROR:
        raise AssertionError(f"The app displayed an error: {element.alert.body}")


async def _rerun_script(
    websocket: ClientConnection, request: BackMsg
) -> tuple[float, dict[str, list[str]]]:
    """Send `request`, and return the latency in seconds and each slider's options by widget ID.

    The query string in `request` is updated when the app changes it, as a browser's would be.
    """
    options_by_slider = {}
    start_time = time.perf_counter()
    await websocket.send(request.SerializeToString())
    while True:
        payload = await asyncio.wait_for(websocket.recv(decode=False), RESPONSE_TIMEOUT_SECONDS)
        response = ForwardMsg.FromString(payload)
        element = response.delta.new_element
        _assert_no_error(element)
        if element.HasField("slider"):
            options_by_slider[element.slider.id] = list(element.slider.options)
        if response.HasField("page_info_changed"):
            request.rerun_script.query_string = response.page_info_changed.query_string
        if (
            response.HasField("script_finished")
            and response.script_finished == response.FINISHED_SUCCESSFULLY
        ):
            return time.perf_counter() - start_time, options_by_slider


async def simulate_user(url: str, seed: int, move_count: int) -> list[float]:
    """Open a method page and move random sliders. Return each move's latency in seconds.

    url: the server's HTTP URL.
    seed: determines the page, the sample, the moves and the pauses.
    move_count: the number of slider moves.
    """
    rng = random.Random(seed)
    await asyncio.sleep(rng.uniform(0, move_count / 2))  # Stagger the users' start times.
    websocket_url = f"{url.replace('http', 'ws')}/_stcore/stream"
    latencies = []
    async with connect(
        websocket_url, subprotocols=[Subprotocol("streamlit")], max_size=None, proxy=None
    ) as websocket:
        request = BackMsg()
        request.rerun_script.page_name = list(METHODS)[seed % len(METHODS)]
        request.rerun_script.query_string = f"sample={rng.choice(SAMPLE_NAMES)}"
        _, options_by_slider = await _rerun_script(websocket, request)
        for _ in range(move_count):
            await asyncio.sleep(rng.uniform(*THINK_TIME_RANGE_SECONDS))
            slider_id = rng.choice(list(options_by_slider))
            request.rerun_script.ClearField("widget_states")
            widget_state = request.rerun_script.widget_states.widgets.add(id=slider_id)
            widget_state.string_array_value.data.append(rng.choice(options_by_slider[slider_id]))
            latency, options_by_slider = await _rerun_script(websocket, request)
            latencies.append(latency)
    return latencies


def simulate_users(url: str, user_count: int, move_count: int) -> Array:
    """Run concurrent users, and return the (user_count * move_count,) latencies in seconds.

    url: the server's HTTP URL.
    user_count: the number of users.
    move_count: the number of slider moves per user.
    """

    async def gather_users() -> list[list[float]]:
        users = [simulate_user(url, seed, move_count) for seed in range(user_count)]
        return await asyncio.gather(*users)

    return np.concatenate(asyncio.run(gather_users()))


def run_suite(is_smoke_test: bool) -> None:
    """Print the latency percentiles and the peak memory. If `is_smoke_test`, use two users."""
    user_count = 2 if is_smoke_test else 30
    move_count = 1 if is_smoke_test else 20
    with run_server() as (url, process), track_peak_memory(process.pid) as peak_memory:
        latencies = simulate_users(url, user_count, move_count)
    print_header("Users", "Slider moves", "Median latency", "95th percentile", "Peak memory")
    print_row(
        user_count,
        len(latencies),
        format_duration(np.percentile(latencies, 50)),
        format_duration(np.percentile(latencies, 95)),
        f"{peak_memory.megabytes:.0f} MB",
    )
