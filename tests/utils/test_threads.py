"""The process-wide limit on BLAS threads, when several Python threads use it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import OpenBLASController, threadpool_info, threadpool_limits

from lrdash.utils.threads import map_in_threads, single_threaded_blas

TIMEOUT_SECONDS = 10


def get_blas_thread_counts():
    libraries = threadpool_info()
    return {library["num_threads"] for library in libraries if library["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_blas_threads():
    limits = threadpool_limits(2, "blas")
    OpenBLASController.clear_controlling_thread()
    yield
    limits.restore_original_limits()


def test_blas_thread_count_is_restored_when_another_thread_exits_last():
    worker_entered = threading.Event()
    main_exited = threading.Event()

    @single_threaded_blas
    def get_counts_after_main_exits():
        worker_entered.set()
        assert main_exited.wait(TIMEOUT_SECONDS)
        return get_blas_thread_counts()

    with ThreadPoolExecutor(1) as pool:
        with single_threaded_blas:
            future = pool.submit(get_counts_after_main_exits)
            assert worker_entered.wait(TIMEOUT_SECONDS)
        main_exited.set()
        assert future.result() == {1}
    assert get_blas_thread_counts() == {2}


def test_another_thread_can_set_blas_limit_after_context_exits():
    def get_counts_under_limit():
        with threadpool_limits(1, "blas"):
            return get_blas_thread_counts()

    with single_threaded_blas:
        assert get_blas_thread_counts() == {1}
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(get_counts_under_limit).result() == {1}


def test_worker_threads_limit_blas_only_while_they_compute():
    results = map_in_threads(lambda _: get_blas_thread_counts(), range(2))
    assert [next(results), next(results)] == [{1}, {1}]
    assert get_blas_thread_counts() == {2}  # although the generator is still suspended
