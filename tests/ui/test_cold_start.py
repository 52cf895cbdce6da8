"""Concurrent first requests to a new server, whose imports could otherwise deadlock."""

import asyncio

import pytest

from benchmarks.suites.concurrent_users import simulate_user
from tests.browser.driver import run_server

USER_COUNT = 16


@pytest.mark.slow
def test_new_server_serves_concurrent_first_sessions():
    async def run_sessions(url):
        sessions = [simulate_user(url, seed, move_count=1) for seed in range(USER_COUNT)]
        return await asyncio.gather(*sessions)

    with run_server() as (url, _):
        latencies_by_user = asyncio.run(run_sessions(url))

    # Each session makes one slider move, and records its latency.
    assert [len(latencies) for latencies in latencies_by_user] == [1] * USER_COUNT
