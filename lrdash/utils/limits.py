"""Size limits, which are checked before memory is allocated. docs/limits.md lists them."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from lrdash.utils.errors import ParameterError, SizeLimitError

MB = 10**6  # bytes


@dataclass(frozen=True)
class Limit:
    """A limit whose `default` the environment variable `LRDASH_MAX_<name>` overrides."""

    name: str
    default: int
    unit: str

    @property
    def value(self) -> int:
        variable = f"LRDASH_MAX_{self.name}"
        text = os.environ.get(variable, self.default)
        try:
            return int(float(text))
        except (ValueError, OverflowError):
            raise ValueError(f"{variable}={text!r} is not a number such as 5000 or 2e8.") from None

    def check_parameter(self, parameter: str, value: int, advice: str) -> None:
        """Raise `ParameterError` if the keyword `parameter` has a `value` above the limit."""
        if value > self.value:
            problem = f"exceeds the limit of {self.value:,} (LRDASH_MAX_{self.name}). {advice}"
            raise ParameterError(parameter, value, problem)

    def check_amount(self, amount: float, subject: str, advice: str) -> None:
        """Raise `SizeLimitError` if `amount` is above the limit.

        subject: the start of the message, such as "The file has".
        advice: a sentence that says what to do.
        """
        if amount > self.value:
            raise SizeLimitError(
                f"{subject} {amount:,.0f} {self.unit}; the limit is {self.value:,}. {advice} "
                f"On your own machine, LRDASH_MAX_{self.name} raises the limit."
            )


FILE_MB = Limit("FILE_MB", 200, "MB")
# For the process that unpacks a workbook or another binary file.
UNPACKED_MB = Limit("UNPACKED_MB", 3_000, "MB")
UNPACKING_SECONDS = Limit("UNPACKING_SECONDS", 180, "seconds")
COLUMNS = Limit("COLUMNS", 20_000, "columns")
CELLS = Limit("CELLS", 50_000_000, "cells")
TERMS = Limit("TERMS", 20_000, "terms")
LWLR_TERMS = Limit("LOCAL_TERMS", 100, "terms")
DEGREE = Limit("DEGREE", 20, "powers")
FOLDS = Limit("FOLDS", 5_000, "folds")
STEPS = Limit("STEPS", 200_000, "steps")
# Batch descent at a constant rate has a closed form, whose cost does not grow with the steps.
BATCH_STEPS = Limit("BATCH_STEPS", 100_000_000, "steps")
SECONDS = Limit("SECONDS", 20, "seconds")  # of expected work, before a page asks to confirm


def _detect_host_memory_mb() -> int:
    """Return the physical memory, or the cgroup's limit if that is lower."""
    sizes = [psutil.virtual_memory().total]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):  # no such cgroup, or it has no limit
            sizes.append(int(Path("/sys/fs/cgroup", name).read_text(encoding="ascii")))
    return min(sizes) // MB


HOST_MB = Limit("HOST_MB", _detect_host_memory_mb(), "MB")
# The budget for all users' data and computations. The remainder is for libraries and samples.
MEMORY_MB = Limit("MEMORY_MB", max(HOST_MB.value * 3 // 4 - 250, 50), "MB")
