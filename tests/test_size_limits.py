"""A model that exceeds a size limit is rejected before its memory is allocated."""

import subprocess
import sys

import pytest

import lrdash
from lrdash.utils import memory
from lrdash.utils.errors import MemoryLimitError
from tests.common import make_regression_frame

# Runs `call` with at most 2 GiB of memory and 30 CPU seconds, and prints its DataError.
RESOURCE_LIMITED_SCRIPT = """
import os
import resource

os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy as np
import pandas as pd

import lrdash

max_bytes = 2 * 2**30
resource.setrlimit(resource.RLIMIT_DATA, (max_bytes, max_bytes))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
rng = np.random.default_rng(0)
tall = pd.DataFrame(dict(x=rng.normal(size=200_000), y=rng.normal(size=200_000)))
wide = pd.DataFrame(rng.normal(size=(200, 5000))).add_prefix("c")
try:
    {call}
except lrdash.DataError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="requires Linux's RLIMIT_DATA")
@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        pytest.param(
            "lrdash.fit(tall.assign(g=(tall.index // 2).astype(str)), 'y', lrdash.Lasso(), "
            "predictors=['g'])",
            "Pool rare",
            id="category_levels",
        ),
        pytest.param(
            "lrdash.fit(tall.assign(g=(tall.index % 900).astype(str)), 'y', lrdash.OLS(), "
            "predictors=['g'])",
            "Once encoded",
            id="encoded_cells",
        ),
        pytest.param(
            "lrdash.fit(wide, 'c0', lrdash.Lasso(), interactions=wide.columns[1:])",
            "12,497,500 terms",
            id="interaction_terms",
        ),
        pytest.param(
            "lrdash.fit(tall, 'y', lrdash.OLS(), folds=200_000)",
            "folds=200000 exceeds the limit of 5,000 (LRDASH_MAX_FOLDS). Use 10 folds",
            id="folds",
        ),
        pytest.param(
            "lrdash.fit(wide.iloc[:, :150], 'c0', lrdash.LWLR())",
            "gives 149 terms, which exceeds LWLR's limit of 100 (LRDASH_MAX_LOCAL_TERMS). "
            "Choose fewer predictors",
            id="lwlr_terms",
        ),
    ],
)
def test_oversized_model_is_rejected_within_resource_limits(call, expected_message):
    script = RESOURCE_LIMITED_SCRIPT.format(call=call)
    output = subprocess.check_output([sys.executable, "-c", script], encoding="utf-8")
    assert expected_message in output


def test_environment_variable_overrides_limit(monkeypatch):
    with pytest.raises(lrdash.DataError, match="LRDASH_MAX_STEPS"):
        lrdash.Stagewise(steps=300_000)
    monkeypatch.setenv("LRDASH_MAX_STEPS", "300000")
    assert lrdash.Stagewise(steps=300_000).steps == 300_000


def test_memory_limit_error_propagates_from_suggestions_and_is_not_cached():
    frame = make_regression_frame()
    frame["y"] += 20 * frame["x1"] ** 2
    fit = lrdash.fit(frame, "y", lrdash.OLS())

    def reject_reservation(byte_count):
        raise MemoryLimitError

    with memory.use_listener(reject_reservation), pytest.raises(MemoryLimitError):
        _ = fit.suggestions
    assert "Add the square of x1" in set(fit.suggestions["change"])
