"""The per-table cache of designs, paths and models."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import lrdash
from lrdash.analysis.spec import ModelSpec
from lrdash.data.spec import DesignSpec
from lrdash.readers.table import Table
from lrdash.ui.runtime import memory_budget, process_memory
from lrdash.ui.state.result_cache import ResultCache
from lrdash.utils import progress
from tests.common import make_regression_frame, serialize_and_parse

SPEC = ModelSpec(DesignSpec("y"), lrdash.Ridge())
MAX_CACHED_DESIGNS = 8
TIMEOUT_SECONDS = 10


@pytest.fixture
def cache():
    return ResultCache(Table(make_regression_frame()))


def test_equal_specs_share_model_and_related_specs_share_path_and_folds(cache):
    model = cache.get_model(SPEC)
    assert cache.get_model(serialize_and_parse(SPEC)) is model

    fixed_penalty_spec = SPEC.with_tuning_value(model.fitted_path.tuning_values[3])
    assert cache.get_model(fixed_penalty_spec).validated_path is model.validated_path

    lasso_spec = replace(SPEC, method=lrdash.Lasso())
    assert cache.get_model(lasso_spec).folds is model.folds

    other_cache = ResultCache(Table(make_regression_frame(seed=1)))
    assert other_cache.get_model(SPEC).tuning_value != model.tuning_value


def test_mutating_returned_tables_does_not_change_cache(cache):
    def list_score_tables(model):
        return [model.scores]

    model = cache.get_model(SPEC)
    tables = cache.call_cached(list_score_tables, model)
    tables[0].iloc[:] = 0
    tables.clear()

    (scores,) = cache.call_cached(list_score_tables, model)
    assert (scores != 0).all(axis=None)


@pytest.mark.parametrize(
    ("is_first_cancelled", "expected_call_count"),
    [(False, 1), (True, 2)],
    ids=["done", "cancelled"],
)
def test_concurrent_request_waits_and_recomputes_only_after_cancellation(
    cache, is_first_cancelled, expected_call_count
):
    first_started = threading.Event()
    second_waiting = threading.Event()
    call_count = 0

    def count_calls():
        nonlocal call_count
        call_count += 1
        first_started.set()
        assert second_waiting.wait(TIMEOUT_SECONDS)
        if is_first_cancelled and call_count == 1:
            raise InterruptedError
        return call_count

    with ThreadPoolExecutor(1) as executor:
        executor.submit(cache.get_or_compute, "namespace", "key", count_calls)
        assert first_started.wait(TIMEOUT_SECONDS)
        # A waiting request polls the progress listener.
        with progress.use_listener(lambda _: second_waiting.set()):
            assert cache.get_or_compute("namespace", "key", count_calls) == expected_call_count


def test_evicting_design_frees_its_models_and_reservation(cache):
    process_memory.release_memory()
    initial_bytes = memory_budget.get_reserved_bytes()
    model_reference = weakref.ref(cache.get_model(SPEC))
    bytes_per_design = memory_budget.get_reserved_bytes() - initial_bytes
    assert bytes_per_design > 0

    for seed in range(1, 20):
        cache.get_folds(DesignSpec("y", seed=seed))
    process_memory.release_memory()

    assert model_reference() is None
    reserved_bytes = memory_budget.get_reserved_bytes() - initial_bytes
    assert reserved_bytes == MAX_CACHED_DESIGNS * bytes_per_design
