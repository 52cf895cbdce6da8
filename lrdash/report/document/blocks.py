"""The parts of a report. All text is plain, and each writer escapes it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import plotly.graph_objects as go

from lrdash.report.text_table import SectionedTable


class Bullets(NamedTuple):
    items: Sequence[str]


class Charts(NamedTuple):
    """Interactive charts, which are built only for a format that can hold them."""

    build_figures: Callable[[], Sequence[go.Figure]]


class Code(NamedTuple):
    text: str


Block = str | Bullets | Charts | Code | SectionedTable  # a string is a paragraph


class Section(NamedTuple):
    heading: str
    blocks: Sequence[Block]


class Report(NamedTuple):
    """The sections of a report, in groups that a writer orders for its readers.

    summary: the answer in plain words.
    applications: a calibration, a forecast or a comparison of methods.
    paper: the methods and results, as a journal has them.
    analysis: the effects, accuracy and diagnostics.
    appendix: the steps of preparation, and technical notes.
    reproduction: every coefficient and setting, and a script.
    """

    title: str
    summary: Sequence[Section]
    applications: Sequence[Section]
    paper: Sequence[Section]
    analysis: Sequence[Section]
    appendix: Sequence[Section]
    reproduction: Sequence[Section]
