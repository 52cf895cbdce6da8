"""All the server-side state of one browser tab."""

import threading
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from lrdash.methods.base import Method
from lrdash.ui.runtime import process_memory
from lrdash.ui.state.binding import BUTTON_SIGNATURE, Bindings, BoundWidget
from lrdash.ui.state.download_queue import DownloadQueue
from lrdash.ui.state.model_settings import ModelSettings
from lrdash.ui.state.study import Study
from lrdash.ui.state.user_file import DATASET_SLOT, SECONDARY_SLOT, FileKey, UserFile
from lrdash.ui.state.view_state import ViewState

T = TypeVar("T")
# The name of every `Setting` whose callbacks refer to the data set starts with this. Their widgets
# are unbound when the data set is evicted, so that its memory is freed.
MODEL_PREFIX = "model/"


class Notice(NamedTuple):
    """A message that is shown above every page until it is dismissed.

    file: a file that could not be read, but might be with other reading options.
    """

    text: str
    is_error: bool = False
    file: UserFile | None = None


class PendingLink(NamedTuple):
    """A link's remaining parameters, and the settings that its sample had before."""

    parameters: dict[str, Any]
    previous_settings: ModelSettings


class _CacheEntry(NamedTuple):
    key: Hashable
    value: Any


@dataclass(eq=False)
class TabState:
    """A tab's settings, files and cached tables.

    app_values: the values of `app_state`.
    studies: by id. Those of data files are ordered from least to most recently used.
    files: the files in use.
    pending_files: files that were received but have not been read yet.
    expired_message: asks the user for a file that the server no longer has.
    uploader_keys: by slot, the uploader's widget key, which is replaced after each upload.
    confirmed_job: identifies the slow job that the user has agreed to run.
    job_lock: held by the tab's one memory-intensive job.
    cache_slots: one large value for each slot, such as a file's `ResultCache`.
    toast_messages: the toasts to show on the next run.
    page: the URL path of the current page.
    summary_page: the page that shows what was read from a new file, until the user leaves it.
    last_method_page: the page that the previous run rendered, if it was a method's page.
    default_sample: the sample to show until the user chooses one.
    finding_counts: by page, the number of findings that its Diagnostics tab last had.
    query_params: the query parameters as the server last wrote them. None if the URL has yet to
        be read as a link.
    pending_link: the settings that were read from a link, until its data set is loaded.
    """

    app_values: dict[str, Any] = field(default_factory=dict)
    studies: dict[str, Study] = field(default_factory=dict)
    files: dict[FileKey, UserFile] = field(default_factory=dict)
    pending_files: dict[FileKey, UserFile] = field(default_factory=dict)
    expired_message: str | None = None
    notice: Notice | None = None
    uploader_keys: dict[str, str] = field(default_factory=dict)
    confirmed_job: Hashable = None
    job_lock: threading.Lock = field(default_factory=threading.Lock)
    cache_slots: dict[str, _CacheEntry] = field(default_factory=dict)
    bindings: Bindings = field(default_factory=Bindings)
    downloads: DownloadQueue = field(default_factory=DownloadQueue)
    toast_messages: list[str] = field(default_factory=list)
    page: str = ""
    summary_page: str | None = None
    last_method_page: str = ""
    default_sample: str = Method.default_sample
    finding_counts: dict[str, int] = field(default_factory=dict)
    query_params: dict[str, str] | None = None
    pending_link: PendingLink | None = None

    @property
    def app_state(self) -> ViewState:
        """The data source and the open view."""
        return ViewState("app", self.app_values)

    def get_study(self, study_id: str) -> Study:
        """Return the study with this id, which is created on first use."""
        return self.studies.setdefault(study_id, Study(study_id))

    def list_file_studies(self) -> list[Study]:
        """Return the studies of data files, from most to least recently used."""
        return [study for study in reversed(list(self.studies.values())) if study.file_name]

    def copy(self) -> "TabState":
        """Return a copy for a new session. It shares the files and results, which never change."""
        return replace(
            self,
            app_values=self.app_values.copy(),
            studies={study_id: study.copy() for study_id, study in self.studies.items()},
            files=self.files.copy(),
            pending_files=self.pending_files.copy(),
            cache_slots=self.cache_slots.copy(),
            finding_counts=self.finding_counts.copy(),
            bindings=Bindings(),
            downloads=DownloadQueue(),
            uploader_keys={},
            toast_messages=[],
        )

    def clear_cache(self) -> None:
        """Release everything that can be recomputed from the files."""
        self.cache_slots = {}
        self.bindings = Bindings()  # the setters refer to the tables
        self.downloads.pending.clear()

    def delete_user_data(self) -> None:
        """Delete the user's files, their settings and all that refers to them."""
        study_ids = [study.id for study in self.list_file_studies()]
        for study_id in [*study_ids, *(file.study_id for file in self.files.values())]:
            self.studies.pop(study_id, None)
        self.downloads.pending.clear()
        self.files = {}
        self.pending_files = {}
        self.cache_slots = {}
        self.expired_message = None
        self.notice = None
        self.confirmed_job = None
        self.bindings.remove_widgets(lambda widget: widget.setting.name != "app/source")

    def set_file(self, key: FileKey, file: UserFile) -> None:
        """Use `file`. The study of the one that it replaces is retained if it is a data file's."""
        self._delete_input_study(key)
        self.files[key] = file

    def _delete_input_study(self, key: FileKey) -> None:
        if key in self.files and not self.get_study(self.files[key].study_id).file_name:
            del self.studies[self.files[key].study_id]

    def remove_file(self, key: FileKey) -> None:
        """Remove a file, with its cached table and its cached raw cells."""
        self._delete_input_study(key)
        if file := self.files.pop(key, None):
            self._evict_slot(file.slot)
            self._evict_slot(file.raw_cells_slot)

    def get_or_load(self, slot: str, key: Hashable, load: Callable[[], T]) -> T:
        """Return the value in `slot` if it was loaded for `key`, or else replace it by `load()`.

        The old value is released first, so that the two are never in memory together.
        """
        if slot in self.cache_slots and self.cache_slots[slot].key == key:
            return self.cache_slots[slot].value
        self._evict_slot(slot)
        value = load()
        self.cache_slots[slot] = _CacheEntry(key, value)
        return value

    def _evict_slot(self, slot: str) -> None:
        if self.cache_slots.pop(slot, None) is None:
            return
        if slot == DATASET_SLOT:
            self.bindings.remove_widgets(_can_refer_to_dataset)
            self.cache_slots.pop(SECONDARY_SLOT, None)
            while self.downloads.pending:
                file_name = self.downloads.pending.popitem()[1].file_name
                self.toast_messages.append(f"{file_name} was not made, because the data changed.")
        process_memory.release_memory()


def _can_refer_to_dataset(widget: BoundWidget) -> bool:
    return widget.signature == BUTTON_SIGNATURE or widget.setting.name.startswith(MODEL_PREFIX)


# The shell sets this for the duration of a run.
current_tab: ContextVar[TabState] = ContextVar("current_tab")
