"""Time lrdash against reference implementations, and check that their outputs agree."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from benchmarks import measurement
from lrdash.utils.arrays import Array

REPEAT_BUDGET_SECONDS = 2.0  # The total time for repeats of the slower implementation.


@dataclass(frozen=True)
class RCall:
    """A call that is timed inside R, so that starting R and loading the data are excluded.

    package: the R package to load.
    matrix: the (rows, columns) data, which the R code sees as `m`.
    setup_code: untimed R statements to run first.
    timed_code: the R expression to time. Its value is assigned to `fit`.
    output_code: an R expression for the numeric vector to return.
    """

    package: str
    matrix: Array
    setup_code: str
    timed_code: str
    output_code: str = "fit"

    def time_repeats(self, repeat_count: int) -> tuple[float, Array]:
        """Return the minimum time in seconds of `repeat_count` calls, and the output vector."""
        script = f"""
            suppressMessages(library({self.package}))
            m <- matrix(readBin("input.bin", "double", {self.matrix.size}), {len(self.matrix)})
            {self.setup_code}
            min_seconds <- Inf
            for (i in 1:{repeat_count}) {{
                start_time <- Sys.time()
                fit <- {self.timed_code}
                seconds <- as.numeric(Sys.time() - start_time, units = "secs")
                min_seconds <- min(min_seconds, seconds)
            }}
            writeBin(c(min_seconds, as.numeric({self.output_code})), "output.bin")
        """
        with tempfile.TemporaryDirectory() as directory:
            self.matrix.T.tofile(Path(directory, "input.bin"))  # R's matrices are column-major.
            Path(directory, "script.R").write_text(script, encoding="utf-8")
            subprocess.run(["Rscript", "script.R"], cwd=directory, check=True, capture_output=True)
            values = np.fromfile(Path(directory, "output.bin"))
        return values[0], values[1:]


Implementation = Callable[[], Any] | RCall


@cache
def has_r_package(package: str) -> bool:
    """Return whether R is installed and can load `package`."""
    if not shutil.which("Rscript"):
        return False
    result = subprocess.run(["Rscript", "-e", f"library({package})"], capture_output=True)
    return result.returncode == 0


@dataclass(frozen=True)
class Timing:
    """The minimum time and the output of lrdash, and of the fastest reference."""

    lrdash_seconds: float
    lrdash_output: Any
    reference_name: str
    reference_seconds: float
    reference_output: Any

    @property
    def speedup(self) -> float:
        return self.reference_seconds / self.lrdash_seconds


@dataclass(frozen=True)
class Comparison:
    """A timing whose outputs agree within a tolerance."""

    label: str
    timing: Timing
    relative_error: float


def _time_implementation(implementation: Implementation, repeat_count: int) -> tuple[float, Any]:
    if isinstance(implementation, RCall):
        return implementation.time_repeats(repeat_count)
    return measurement.time_repeats(implementation, repeat_count)


def time_against_references(
    run_lrdash: Callable[[], Any], references: Mapping[str, Implementation]
) -> Timing:
    """Return the timing of `run_lrdash` and of the fastest of the named `references`.

    One call of each identifies the fastest reference. It and lrdash are then repeated equally
    often, within `REPEAT_BUDGET_SECONDS`.
    """
    lrdash_seconds, lrdash_output = _time_implementation(run_lrdash, 1)
    first_runs = {name: _time_implementation(call, 1) for name, call in references.items()}
    fastest_name = min(first_runs, key=lambda name: first_runs[name][0])
    reference_seconds, reference_output = first_runs[fastest_name]

    repeats_in_budget = int(REPEAT_BUDGET_SECONDS / max(lrdash_seconds, reference_seconds))
    repeat_count = min(repeats_in_budget, measurement.max_repeats - 1)
    if repeat_count:
        repeat_seconds, _ = _time_implementation(run_lrdash, repeat_count)
        lrdash_seconds = min(lrdash_seconds, repeat_seconds)
        repeat_seconds, _ = _time_implementation(references[fastest_name], repeat_count)
        reference_seconds = min(reference_seconds, repeat_seconds)
    return Timing(lrdash_seconds, lrdash_output, fastest_name, reference_seconds, reference_output)


def compute_relative_error(actual: ArrayLike, expected: ArrayLike) -> float:
    """Return max |`actual` - `expected`| / max |`actual`|, or the numerator if `actual` is 0."""
    max_difference = np.abs(np.asarray(actual) - np.asarray(expected)).max()
    scale = np.abs(np.asarray(actual)).max() or 1
    return float(max_difference / scale)


def check_agreement(
    label: str, timing: Timing, relative_error: float, tolerance: float
) -> Comparison:
    """Return a `Comparison`, or raise `AssertionError` if the outputs disagree.

    label: the description of the case in the printed table.
    timing: the result of `time_against_references`.
    relative_error: the difference between the outputs. NaN is a disagreement.
    tolerance: the maximum allowed `relative_error`.
    """
    if not relative_error <= tolerance:
        raise AssertionError(
            f"{label}: relative_error={relative_error:.2g} against {timing.reference_name} "
            f"exceeds tolerance={tolerance}"
        )
    return Comparison(label, timing, relative_error)
