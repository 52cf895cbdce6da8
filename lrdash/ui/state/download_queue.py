"""The downloads of one session, from the click to the browser's request for the file."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple


class Download(NamedTuple):
    """A file to build. `build_contents` closes over the state that its page showed."""

    file_name: str
    build_contents: Callable[[], bytes | str]


@dataclass
class DownloadQueue:
    """It outlives a run, since any later click stops the run that is building a file.

    clicked_keys: the buttons that were clicked, and that no run has rendered since.
    pending: the files to build, by the key of their button.
    urls: those of the built files.
    """

    clicked_keys: set[str] = field(default_factory=set)
    pending: dict[str, Download] = field(default_factory=dict)
    urls: list[str] = field(default_factory=list)
