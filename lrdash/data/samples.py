"""The sample datasets. docs/data.md has their full credits and licences."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from lrdash.data.generator import Recipe
from lrdash.readers import read_table
from lrdash.utils import checks

_BUNDLED_DIRECTORY = Path(__file__).parent / "bundled"


@dataclass(frozen=True)
class Sample:
    """A sample dataset, which is read or generated only when `load_frame` is called."""

    title: str
    description: str
    load_frame: Callable[[], pd.DataFrame]


def _read_bundled_csv(name: str) -> pd.DataFrame:
    frame = read_table(_BUNDLED_DIRECTORY / f"{name}.csv").frame
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))


def _read_textbook_abalone() -> pd.DataFrame:
    frame = _read_bundled_csv("abalone")
    return frame.assign(sex=frame["sex"].map({"M": 1, "F": -1, "I": 0}).astype(float))


SAMPLES = {
    "wave": Sample(
        "Wave (synthetic)",
        "Synthetic: y = 3 + 1.7x + 0.1 sin 30x, with noise.",
        Recipe("wave", rows=200, noise=0.03).draw,
    ),
    "abalone": Sample(
        "Abalone",
        "Age of 4,177 shellfish, in rings. Nash et al. (1994), UCI, CC BY 4.0.",
        partial(_read_bundled_csv, "abalone"),
    ),
    "abalone-book": Sample(
        "Abalone, textbook coding",
        "Abalone with sex as M = 1, F = −1, I = 0. Nash et al. (1994), UCI, CC BY 4.0.",
        _read_textbook_abalone,
    ),
    "diabetes": Sample(
        "Diabetes",
        "Progression of diabetes in 442 patients over a year. Efron et al. (2004).",
        partial(_read_bundled_csv, "diabetes"),
    ),
    "penguins": Sample(
        "Penguins",
        "344 penguins, with categories and missing values. Horst, Hill and Gorman (2020), CC0.",
        partial(_read_bundled_csv, "penguins"),
    ),
    "grunfeld": Sample(
        "Firms' investment (grouped)",
        "Investment by 11 US firms in each of 20 years. Grunfeld (1958), public domain.",
        partial(_read_bundled_csv, "grunfeld"),
    ),
    "co2": Sample(
        "Carbon dioxide (dated)",
        "Monthly CO₂ in ppm at Mauna Loa, 1958 to 2001. Keeling and Whorf (2004), public domain.",
        partial(_read_bundled_csv, "co2"),
    ),
    "wide": Sample(
        "Wide and sparse (synthetic)",
        "Synthetic: 80 rows and 200 predictors, of which only x1 to x4 matter.",
        Recipe("line", rows=80, noise=0.1, predictors=200, correlation=0.2).draw,
    ),
}


def load(name: str) -> pd.DataFrame:
    """Return the sample whose key in `SAMPLES` is `name`, with its rows numbered from 1."""
    return SAMPLES[checks.check_choice("name", name, SAMPLES)].load_frame()
