"""The results computed from one table, cached between reruns.

Streamlit's caches hash only a sample of large data, so data is never used as a key. Instead, each
table has its own cache, keyed by spec. A result is therefore reachable only by a session that
holds that cache, and is released with it. The cache of a built-in sample is shared by all users.

A cache is a tree: table, design, path, model. Evicting a node evicts all that was derived from it.
"""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from lrdash.analysis.fitted_model import FittedModel, LinearModel, select_model_on_path
from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.spec import ModelSpec
from lrdash.analysis.validation.validated_path import ValidatedPath
from lrdash.data.columns import Columns, extract_columns
from lrdash.data.design.builder import build_design
from lrdash.data.design.matrix import Design
from lrdash.data.preprocessing.transforms import prepare_columns
from lrdash.data.spec import DesignSpec
from lrdash.readers.table import Table
from lrdash.ui.runtime import memory_budget
from lrdash.utils.lazy import compute_once, lazy_property

T = TypeVar("T")

DEFAULT_MAX_ENTRIES = 12
MAX_PREPARED_TABLES = 3
MAX_MODELS_PER_PATH = 5
# From these sizes, fewer designs and fewer paths are cached.
LARGE_TABLE_CELLS = 1_000_000
LARGE_DESIGN_TERMS = 500

_FLOAT_BYTES = 8
_lock = threading.Lock()


class _CacheNode:
    """One cached result, with child nodes for the results derived from it."""

    def __init__(self) -> None:
        self.reservation: memory_budget.MemoryReservation | None = None
        self._storage: dict[str, Any] = {}  # for `compute_once`
        self._children: dict[Hashable, OrderedDict[Hashable, _CacheNode]] = defaultdict(OrderedDict)

    def get_child(self, namespace: Hashable, key: Hashable, max_entries: int) -> "_CacheNode":
        """Return the child for `key`, creating it if necessary.

        Each namespace retains only its `max_entries` most recently used children.
        """
        with _lock:
            children = self._children[namespace]
            child = children.setdefault(key, _CacheNode())
            children.move_to_end(key)
            while len(children) > max_entries:
                children.popitem(last=False)
            return child

    def get_result(self, compute: Callable[[], T]) -> T:
        return _copy_result(compute_once(self._storage, "result", compute))


def _copy_result(result: Any) -> Any:
    """Copy tables, arrays and their containers. Frozen records and figures are never mutated."""
    if type(result) in (list, tuple):
        return type(result)(map(_copy_result, result))
    if isinstance(result, pd.DataFrame):
        return result.copy(deep=False)  # pandas copies on write
    if isinstance(result, dict | np.ndarray):
        return result.copy()
    return result


class ResultCache:
    """A thread-safe cache. A request for a result that is being computed waits for it.

    reservation: the memory reserved for `table`, which is released with the cache.
    identity: a token for this cache, for use in a key that must not keep the table alive.
    """

    def __init__(
        self, table: Table, reservation: memory_budget.MemoryReservation | None = None
    ) -> None:
        self.table = table
        self.identity = object()
        self._root = _CacheNode()
        self._root.reservation = reservation

    @lazy_property
    def raw_columns(self) -> Columns:
        """The columns before missing-value codes, formulas and the filter are applied."""
        return extract_columns(self.table.frame)

    def get_or_compute(
        self,
        namespace: Hashable,
        key: Hashable,
        compute: Callable[[], T],
        max_entries: int = DEFAULT_MAX_ENTRIES,
    ) -> T:
        """Return `compute()`, cached with the table and not with any one design or model.

        max_entries: the number of most recently used keys to retain in `namespace`.
        """
        return self._root.get_child(namespace, key, max_entries).get_result(compute)

    def get_columns(self, spec: DesignSpec) -> Columns:
        """Return the columns with the missing-value codes, formulas and filter of `spec` applied.

        All designs that agree on those three fields share the result.
        """
        key = (spec.missing_codes, spec.derived, spec.where)
        node = self._root.get_child(Columns, key, MAX_PREPARED_TABLES)

        def compute_columns() -> Columns:
            row_count, column_count = self.table.frame.shape
            new_column_count = len(spec.derived)
            if spec.where:  # a filter copies every column
                new_column_count += column_count
            if new_column_count:
                size = _FLOAT_BYTES * row_count * new_column_count
                node.reservation = memory_budget.reserve_memory(size)
            return prepare_columns(self.raw_columns, spec)

        return node.get_result(compute_columns)

    def get_folds(self, spec: DesignSpec) -> Folds:
        """Return the design that `spec` describes, split into its folds."""
        node = self._get_design_node(spec)

        def compute_folds() -> Folds:
            design = build_design(self.raw_columns, spec, self.get_columns(spec))
            size = _estimate_design_bytes(design)
            if not memory_budget.can_reserve(size):
                # Evict this table's other designs before any other session's data.
                self._root.get_child(Folds, spec, max_entries=1)
            node.reservation = memory_budget.reserve_memory(size)
            return Folds.from_design(design)

        return node.get_result(compute_folds)

    def get_path(self, spec: ModelSpec) -> ValidatedPath:
        """Return the path of `spec`, which all specs that differ only in tuning value share."""
        folds = self.get_folds(spec.design)
        node = self._get_path_node(spec)
        return node.get_result(lambda: ValidatedPath.from_folds(folds, spec.path_spec))

    def get_model(self, spec: ModelSpec) -> FittedModel:
        node = self._get_model_node(spec)
        return node.get_result(lambda: select_model_on_path(self.get_path(spec), spec))

    def get_linear_model(self, spec: ModelSpec) -> LinearModel:
        """Return `get_model(spec)` for a spec whose method is linear."""
        model = self.get_model(spec)
        assert isinstance(model, LinearModel)
        return model

    def call_cached(
        self,
        function: Callable[..., T],
        owner: Design | Folds | ValidatedPath | FittedModel,
        *args: Any,
    ) -> T:
        """Return `function(owner, *args)`, cached until `owner` is evicted.

        `function` and `args` form the key, so they must be hashable and stable across reruns.
        """
        node = self._get_node(owner.spec).get_child(function, args, DEFAULT_MAX_ENTRIES)
        return node.get_result(lambda: function(owner, *args))

    def _get_node(self, spec: DesignSpec | ModelSpec) -> _CacheNode:
        if isinstance(spec, DesignSpec):
            return self._get_design_node(spec)
        return self._get_model_node(spec)

    def _get_design_node(self, spec: DesignSpec) -> _CacheNode:
        max_designs = 8 if self.table.frame.size < LARGE_TABLE_CELLS else 4
        return self._root.get_child(Folds, spec, max_designs)

    def _get_path_node(self, spec: ModelSpec) -> _CacheNode:
        term_count = len(self.get_folds(spec.design).design.terms)
        # Compare needs one path for each of the eight methods.
        max_paths = 16 if term_count < LARGE_DESIGN_TERMS else 8
        design_node = self._get_design_node(spec.design)
        return design_node.get_child(ValidatedPath, spec.path_spec, max_paths)

    def _get_model_node(self, spec: ModelSpec) -> _CacheNode:
        return self._get_path_node(spec).get_child(FittedModel, spec, MAX_MODELS_PER_PATH)


def _estimate_design_bytes(design: Design) -> int:
    """Estimate the memory that a design's folds and the paths fitted on them will hold."""
    spec = design.spec
    row_count = len(design.train_rows)
    # The two extra columns are the intercept and the target.
    factor_width = len(design.terms) + len(design.missing_masks) + 2
    fold_factor_rows = 2 * min(row_count, spec.folds * factor_width)  # the QR factors and merges
    path_factor_rows = 8 * min(row_count, factor_width)  # the copies that a few paths make
    factor_cells = factor_width * (fold_factor_rows + path_factor_rows)

    new_column_count = 2 + len(spec.log_offsets) + len(spec.derived)
    if spec.where:  # a filter copies every column
        new_column_count += len(design.raw_columns.by_name)
    return _FLOAT_BYTES * (factor_cells + row_count * new_column_count)
