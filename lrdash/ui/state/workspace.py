"""A data set together with the user's settings, which is the input of every page.

The settings may name columns and rows that the data lacks. The workspace resolves them to specs
that are valid for the data, and leaves the stored settings unchanged.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeVar

from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.inference.covariance_selection import reset_invalid_covariance
from lrdash.analysis.spec import ModelSpec
from lrdash.data.columns import Columns
from lrdash.data.design.matrix import Design
from lrdash.data.design.notes import describe_exclusions
from lrdash.data.detection import defaults
from lrdash.data.detection.panels import has_panel_groups
from lrdash.data.detection.target_leakage import find_formula_dependencies
from lrdash.data.preprocessing.derived_columns import select_valid_formulas
from lrdash.data.preprocessing.transforms import select_valid_conditions
from lrdash.data.spec import DEFAULT_FOLDS, DesignSpec
from lrdash.data.structure import Groups, Structure, Time
from lrdash.ui.state import model_settings
from lrdash.ui.state.binding import Setting
from lrdash.ui.state.dataset import Dataset
from lrdash.ui.state.model_settings import DEFAULT_DESIGN, ModelSettings
from lrdash.ui.state.result_cache import ResultCache
from lrdash.ui.state.study import History, Study
from lrdash.ui.state.tab_state import MODEL_PREFIX, TabState
from lrdash.ui.state.view_state import ViewState
from lrdash.utils import limits
from lrdash.utils.errors import DataError
from lrdash.utils.lazy import lazy_property

T = TypeVar("T")

# The values that the controls offer. A link is restricted to the same values.
HOLDOUT_FRACTIONS = (0, 0.1, 0.2, 0.25, 0.3, 0.5)
DEGREES = range(1, min(limits.DEGREE.value, 10) + 1)
POWER_LABELS = {2: "Square", 3: "Cube", 4: "4th", 5: "5th"}
MAX_SEED = 9999
MAX_POOL_BELOW = 10**6
FOLD_COUNTS = (3, 5, 10, 20)
# A fold count that is at least the row count wherever it is offered, and is not in `FOLD_COUNTS`.
LEAVE_ONE_OUT = max(limits.FOLDS.value, max(FOLD_COUNTS) + 1)

_MAX_CACHED_CALLS = 60  # for each function that is passed to `call_on_columns`
_MAX_ROW_LABEL = 2**62  # a label from a link must fit in a 64-bit index


@dataclass(frozen=True, eq=False)
class Workspace:
    """A data set with its settings as they were when the run started.

    Properties reflect `settings`. Updates apply to `history.current`, which may be newer.
    """

    tab: TabState
    dataset: Dataset
    settings: ModelSettings

    @property
    def study(self) -> Study:
        return self.dataset.source.study

    @property
    def history(self) -> History:
        return self.study.history

    @property
    def view(self) -> ViewState:
        return self.study.view

    @property
    def cache(self) -> ResultCache:
        return self.dataset.cache

    @property
    def has_row_numbers(self) -> bool:
        """Whether the row labels are integers. A table saved from Python may have others."""
        return self.cache.raw_columns.row_labels.dtype.kind in "iu"

    @lazy_property
    def _preprocessing_spec(self) -> DesignSpec:
        """A spec with only the missing-value codes, formulas and filter that the data allows."""
        raw_columns = self.cache.raw_columns
        requested = self.settings.design
        numeric_names = {
            name for name, column in raw_columns.by_name.items() if column.kind == "number"
        }
        missing_codes = {
            name: codes
            for name, codes in requested.missing_codes.items()
            if codes and name in numeric_names
        }
        select_formulas = partial(select_valid_formulas, raw_columns, requested.derived)
        formulas = self.cache.get_or_compute(
            select_valid_formulas, tuple(requested.derived.items()), select_formulas
        )
        spec = replace(DEFAULT_DESIGN, missing_codes=missing_codes, derived=formulas)
        if not requested.where:
            return spec
        conditions = select_valid_conditions(self.cache.get_columns(spec), requested.where)
        return replace(spec, where=conditions)

    @property
    def unfiltered_columns(self) -> Columns:
        return self.cache.get_columns(replace(self._preprocessing_spec, where=()))

    @lazy_property
    def columns(self) -> Columns:
        """The filtered columns, or the unfiltered ones if the filter leaves too few rows.

        In that case `design` raises the error, and the page reports it.
        """
        try:
            return self.cache.get_columns(self._preprocessing_spec)
        except DataError:
            return self.unfiltered_columns

    def call_on_columns(self, function: Callable[..., T], *args: Any) -> T:
        """Return `function(self.columns, *args)`, cached. `args` must be hashable."""
        key = (self._preprocessing_spec, args)
        return self.cache.get_or_compute(
            function, key, lambda: function(self.columns, *args), _MAX_CACHED_CALLS
        )

    @lazy_property
    def target(self) -> str:
        """The requested target if it is usable, and otherwise the default one."""
        requested = self.settings.design.target
        if requested in self.call_on_columns(defaults.list_target_columns):
            return requested
        # Adding a derived column or a filter must not change the default.
        base_spec = replace(self._preprocessing_spec, derived={}, where=())
        select_target = partial(defaults.select_default_target, self.cache.get_columns(base_spec))
        return self.cache.get_or_compute(defaults.select_default_target, base_spec, select_target)

    @property
    def requested_structure(self) -> Structure | Literal["auto"]:
        """The user's choice of structure, or "auto" if its column is absent or is the target."""
        requested = self.settings.design.structure
        if isinstance(requested, str):
            return requested
        if requested.column in self.columns.by_name and requested.column != self.target:
            return requested
        return "auto"

    @lazy_property
    def _selection_spec(self) -> DesignSpec:
        """The settings that decide the predictors and the structure, as they apply to this data."""
        requested = self.settings.design
        requested_names = set(requested.predictors or ()) - {self.target}
        predictors = [name for name in self.columns.by_name if name in requested_names]
        uses_default = not predictors and requested.predictors != ()
        spec = DesignSpec(
            self.target,
            missing=requested.missing,
            structure=self.requested_structure,
            absorb=[
                name
                for name in requested.absorb
                if name in self.columns.by_name and name != self.target
            ],
        )
        if uses_default:
            return replace(spec, weights=requested.weights, weighting=requested.weighting)
        return replace(spec, predictors=predictors)

    def _select_predictors(self, **changes: Any) -> defaults.PredictorSelection:
        spec = replace(self._selection_spec, **changes)
        return self.call_on_columns(defaults.select_predictors, spec)

    @lazy_property
    def _selection(self) -> defaults.PredictorSelection:
        return self._select_predictors()

    @lazy_property
    def default_predictors(self) -> defaults.PredictorSelection:
        """The selection if the user had chosen neither predictors nor weights."""
        return self._select_predictors(predictors=None, weights=None, weighting="x")

    @lazy_property
    def detected_structure(self) -> Structure:
        """The structure detected from the data, whichever the user has chosen."""
        return self._select_predictors(structure="auto").structure

    @property
    def structure(self) -> Structure:
        return self._selection.structure

    @property
    def predictors(self) -> list[str]:
        return list(self._selection.included)

    def list_predictors(self, *kinds: str) -> list[str]:
        """Return the predictors whose column is of one of `kinds`, such as "number".

        The grouping column and absorbed ones are never listed, since they enter as fixed effects.
        """
        columns = self.columns
        return [
            name
            for name in self.predictors
            if columns[name].kind in kinds
            and self.structure != Groups(name)
            and name not in self._selection_spec.absorb
        ]

    @property
    def fold_counts(self) -> list[int]:
        """The fold counts that are offered for this data."""
        if len(self.columns.row_labels) <= limits.FOLDS.value:
            return [*FOLD_COUNTS, LEAVE_ONE_OUT]
        return list(FOLD_COUNTS)

    @lazy_property
    def design_spec(self) -> DesignSpec:
        """The shared design with its defaults filled in, less what does not apply to this data."""
        requested = self.settings.design
        term_fields = self._select_valid_term_fields()
        weight_columns = self.call_on_columns(defaults.list_target_columns)
        weights = requested.weights if requested.weights in weight_columns else None
        holdout_conditions = select_valid_conditions(self.columns, requested.holdout_where)
        return replace(
            requested,
            target=self.target,
            predictors=self.predictors,
            weights=weights,
            weighting=requested.weighting if weights else "x",
            structure=self.structure,
            absorb=self._selection_spec.absorb,
            missing_codes=self._preprocessing_spec.missing_codes,
            derived=self._preprocessing_spec.derived,
            where=self._preprocessing_spec.where,
            holdout_where=holdout_conditions,
            holdout=0 if holdout_conditions else requested.holdout,
            leave_out=self._select_valid_excluded_rows(),
            folds=requested.folds if requested.folds in self.fold_counts else DEFAULT_FOLDS,
            **term_fields,
        )

    def _select_valid_term_fields(self) -> dict[str, Any]:
        """Return the design fields that define terms, restricted to the columns that allow them."""
        requested = self.settings.design
        columns = self.columns
        predictors = set(self.predictors)
        numeric = set(self.list_predictors("number"))
        categorical = set(self.list_predictors("category"))
        continuous = set(self.list_predictors("number", "date"))
        numeric.add(self.target)
        return {
            "log": [name for name in requested.log if name in numeric],
            "log1p": [name for name in requested.log1p if name in numeric],
            "splines": {name: df for name, df in requested.splines.items() if name in continuous},
            "powers": {
                name: power
                for name, power in requested.powers.items()
                if name in continuous and power in POWER_LABELS
            },
            "interactions": [name for name in requested.interactions if name in predictors],
            "pairs": [pair for pair in requested.pairs if predictors.issuperset(pair)],
            "references": {
                name: level
                for name, level in requested.references.items()
                if name in categorical and level in columns[name].levels
            },
            "seasons": {
                name: seasons
                for name, seasons in requested.seasons.items()
                if seasons and name in columns.by_name and columns[name].kind == "date"
            },
            "centre": [name for name in requested.centre if name in continuous],
            "selected": [name for name in requested.selected if name in columns.by_name],
            "keep": [name for name in requested.keep if name in predictors],
        }

    def _select_valid_excluded_rows(self) -> list[Hashable]:
        if self.settings.rows_identity != self.dataset.rows_identity:
            return []
        row_labels = self.cache.raw_columns.row_labels
        return [
            label
            for label in self.settings.design.leave_out
            if type(label) is int and abs(label) < _MAX_ROW_LABEL and label in row_labels
        ]

    @property
    def is_time_ordered_panel(self) -> bool:
        """Whether the rows are in time order, and also have groups to cluster by."""
        structure = self.structure
        return isinstance(structure, Time) and self.call_on_columns(
            has_panel_groups, structure.column
        )

    def get_model_spec(self, page: str) -> ModelSpec:
        """Return the complete spec of the model on `page`, which is a method's name."""
        page_spec = self.settings.get_page_spec(page)
        design = replace(self.design_spec, **model_settings.get_per_page_fields(page_spec.design))
        return reset_invalid_covariance(
            replace(page_spec, design=design), self.is_time_ordered_panel
        )

    @property
    def folds(self) -> Folds:
        return self.cache.get_folds(self.design_spec)

    @property
    def design(self) -> Design:
        return self.folds.design

    @property
    def excluded_columns(self) -> dict[str, defaults.ExclusionReason]:
        """The columns that are excluded by default and that the user has not added."""
        predictors = set(self.predictors)
        return {
            name: reason
            for name, reason in self.default_predictors.excluded.items()
            if name not in predictors
        }

    @property
    def exclusion_notes(self) -> list[str]:
        """The sentences that explain `excluded_columns`."""
        return describe_exclusions(self.excluded_columns)

    def __getitem__(self, name: str) -> Setting:
        """Return the setting for the field `name` of the shared design."""
        return Setting(
            MODEL_PREFIX + name,
            getattr(self.design_spec, name),
            lambda value: self.update_design(**{name: value}),
        )

    def with_latest_settings(self) -> "Workspace":
        """Return a copy with `history.current`, for a callback that runs after other changes."""
        return replace(self, settings=self.history.current)

    def update_design(self, **values: Any) -> None:
        """Replace these fields of the shared design, as one undoable change."""
        before = self.with_latest_settings()
        settings = before.settings.with_design(**values)
        if "leave_out" in values:
            settings = replace(settings, rows_identity=self.dataset.rows_identity)
        if "target" in values and "predictors" not in values and settings.design.predictors:
            # A scale score must not be predicted from its own items.
            linked = find_formula_dependencies(before.columns, values["target"])
            remaining = [name for name in settings.design.predictors if name not in linked]
            settings = settings.with_design(predictors=remaining or None)
        if "weights" in values or "weighting" in values:
            # The default predictors depend on the weights, so pin them if they would change.
            after = replace(self, settings=settings)
            if after.predictors != before.predictors:
                settings = settings.with_design(predictors=before.predictors)
        self.history.push_settings(settings)

    def exclude_rows(self, row_labels: Sequence[int]) -> None:
        """Add `row_labels` to the rows that are left out."""
        excluded_labels: Any = self.with_latest_settings().design_spec.leave_out
        self.update_design(leave_out=sorted({*excluded_labels, *row_labels}))
