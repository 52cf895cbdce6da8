"""The settings of every page's model on one table, as one immutable value.

A page is identified by the name of its method, such as "ridge".
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from lrdash.analysis.spec import ModelSpec
from lrdash.data.spec import EMPTY_MAPPING, UNIT_FIELDS, DesignSpec
from lrdash.methods.registry import METHODS
from lrdash.ui.state.fingerprints import TableFingerprint
from lrdash.ui.state.reading_options import ReadingOptions
from lrdash.utils.records import FrozenDict, get_field_values, get_non_default_fields

T = TypeVar("T")

# With no target and no predictors given, both are selected from the data.
DEFAULT_DESIGN = DesignSpec(target="")
# The fields of `DesignSpec` that are set for each page. All pages share the others.
PER_PAGE_FIELDS = ("intercept", "degree")
FIXED_ROWS_IDENTITY = "leave_out"  # of every data set but a generated one. Links contain it.


def get_per_page_fields(design: DesignSpec) -> dict[str, Any]:
    return {name: getattr(design, name) for name in PER_PAGE_FIELDS}


def strip_shared_design(spec: ModelSpec) -> ModelSpec:
    """Return `spec` with the design fields that all pages share reset to their defaults."""
    return replace(spec, design=replace(DEFAULT_DESIGN, **get_per_page_fields(spec.design)))


class SavedModel(NamedTuple):
    """A complete spec, and the options that its table was read with when it was saved."""

    spec: ModelSpec
    reading: ReadingOptions


@dataclass(frozen=True)
class ModelSettings:
    """What the user has requested, which may name columns and rows that the data now lacks.

    design: the design that all pages share.
    page_specs: by page, its spec. Only the `PER_PAGE_FIELDS` of that spec's design are set.
    overlays: by page, additional tuning values to plot. Their stored name is "also".
    reading: the options that produce the table.
    accepted_doubts: by column name or, for a doubt about the whole file, by message.
    rows_identity: the `Dataset.rows_identity` that `design.leave_out` refers to.
    saved_models: by name.
    fingerprint: the table that these settings were last used with, if they have been.
    """

    design: DesignSpec = DEFAULT_DESIGN
    page_specs: Mapping[str, ModelSpec] = EMPTY_MAPPING
    overlays: Mapping[str, tuple[float, ...]] = EMPTY_MAPPING
    reading: ReadingOptions = EMPTY_MAPPING
    accepted_doubts: tuple[str, ...] = ()
    rows_identity: str = FIXED_ROWS_IDENTITY
    saved_models: Mapping[str, SavedModel] = EMPTY_MAPPING
    fingerprint: TableFingerprint | None = field(default=None, compare=False)

    @property
    def sheet(self) -> str | None:
        """The name of the sheet, whether it was chosen or detected."""
        return self.reading.get("sheet", self.fingerprint.sheet if self.fingerprint else None)

    @property
    def table(self) -> str | None:
        """The name of the sheet's table, whether it was chosen or detected."""
        return self.reading.get("table", self.fingerprint.table if self.fingerprint else None)

    @property
    def checksum(self) -> int | None:
        """That of the file that these settings were last used with."""
        return self.fingerprint.checksum if self.fingerprint else None

    @property
    def title(self) -> str:
        """The sheet and the table that were last used, or "" if the file has only one table."""
        names = (self.fingerprint.sheet, self.fingerprint.table) if self.fingerprint else ()
        return ", ".join(filter(None, names))

    def get_page_spec(self, page: str) -> ModelSpec:
        return self.page_specs.get(page) or ModelSpec(DEFAULT_DESIGN, METHODS[page]())

    def get_page_values(
        self, page: str, get_fields: Callable[[Any], dict[str, Any]] = get_field_values
    ) -> dict[str, Any]:
        """Return the settings of `page` alone, under the keywords that `with_page` takes.

        get_fields: returns the fields to include from a dataclass instance.
        """
        spec = self.get_page_spec(page)
        design_values = {
            name: value
            for name, value in get_fields(spec.design).items()
            if name in PER_PAGE_FIELDS
        }
        spec_values = {
            name: value
            for name, value in get_fields(spec).items()
            if name not in ("design", "method")
        }
        method_values = get_fields(spec.method)
        return design_values | spec_values | method_values | {"also": self.overlays.get(page)}

    def list_non_defaults(self) -> dict[tuple[str, str], Any]:
        """Return the values that differ from their defaults, by (page, name).

        The page of a shared setting is "".
        """
        non_defaults = {
            ("", name): value
            for name, value in get_non_default_fields(self.design).items()
            if value != ""  # the target has no default, so "" stands for one
        }
        for page in {**self.page_specs, **self.overlays}:
            for name, value in self.get_page_values(page, get_non_default_fields).items():
                if value is not None:
                    non_defaults[page, name] = value
        return non_defaults

    def with_model(self, spec: ModelSpec) -> "ModelSettings":
        """Return a copy that has `spec` on its method's page, and its design as the shared one."""
        page = spec.method.name
        design = replace(spec.design, **get_per_page_fields(DEFAULT_DESIGN))
        settings = self
        if not design.has_same_units(self.design):
            settings = settings.reset_scale_dependent_values()
        settings = settings.without_page(page)
        page_specs = FrozenDict({**settings.page_specs, page: strip_shared_design(spec)})
        return replace(settings, design=design, page_specs=page_specs)

    def with_design(self, **values: Any) -> "ModelSettings":
        """Return a copy with these fields of the shared design replaced."""
        changes_units = not UNIT_FIELDS.isdisjoint(values)
        settings = self.reset_scale_dependent_values() if changes_units else self
        return replace(settings, design=replace(self.design, **values))

    def reset_scale_dependent_values(self) -> "ModelSettings":
        """Drop the values, such as penalties, that are meaningless once the units change."""
        page_specs = {
            page: replace(spec, method=spec.method.reset_scale_dependent_parameters())
            for page, spec in self.page_specs.items()
        }
        return replace(self, page_specs=FrozenDict(page_specs), overlays=EMPTY_MAPPING)

    def with_page(self, page: str, **values: Any) -> "ModelSettings":
        """Return a copy with some settings of `page` replaced.

        values: fields of the page's method or spec, `PER_PAGE_FIELDS`, or "also" for its overlay.
        """
        spec = self.get_page_spec(page)
        overlay = self.overlays.get(page)
        if "scaling" in values:
            spec = replace(spec, method=spec.method.reset_scale_dependent_parameters(), grid=None)
            overlay = None
        overlay = values.pop("also", overlay)
        spec = _replace_nested_fields(spec, values)

        settings = self.without_page(page)
        if spec != settings.get_page_spec(page):  # a default spec is not stored
            settings = replace(settings, page_specs=FrozenDict({**settings.page_specs, page: spec}))
        tuning_parameter = spec.method.tuning_parameter
        if overlay is not None and tuning_parameter:
            overlay = tuple(map(tuning_parameter.check_value, overlay))
            settings = replace(settings, overlays=FrozenDict({**settings.overlays, page: overlay}))
        return settings

    def without_page(self, page: str) -> "ModelSettings":
        """Return a copy with the settings of `page` reset to their defaults."""
        return replace(
            self,
            page_specs=_drop_key(self.page_specs, page),
            overlays=_drop_key(self.overlays, page),
        )


def _replace_nested_fields(spec: ModelSpec, values: Mapping[str, Any]) -> ModelSpec:
    """Return `spec` with each of `values` set on its method, its design or itself."""
    spec_values = dict(values)
    method_values = {
        name: spec_values.pop(name) for name in get_field_values(spec.method) if name in spec_values
    }
    design_values = {name: spec_values.pop(name) for name in PER_PAGE_FIELDS if name in spec_values}
    return replace(
        spec,
        method=replace(spec.method, **method_values),
        design=replace(spec.design, **design_values),
        **spec_values,
    )


def _drop_key(mapping: Mapping[str, T], dropped_key: str) -> FrozenDict[str, T]:
    return FrozenDict({key: value for key, value in mapping.items() if key != dropped_key})
