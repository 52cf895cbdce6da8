"""`ModelSpec`, the immutable description of a model that links, undo, scripts and caches store."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from lrdash.data.container_checks import is_list_like
from lrdash.data.expressions import serialize_formulas
from lrdash.data.spec import DesignSpec
from lrdash.data.structure import serialize_structure
from lrdash.methods.base import Method
from lrdash.methods.registry import METHODS
from lrdash.utils import checks
from lrdash.utils.errors import ParameterError, reraise_as_data_error
from lrdash.utils.records import get_field_values, set_frozen_fields

# For each scaling type, the power of its standard deviation that a term is divided by.
SCALING_EXPONENTS = {"sd": 1, "none": 0, "variance": 2}
SELECTION_RULES = ("min", "1se")
MAX_GRID_SIZE = 1000
_INVALID_SPEC_MESSAGE = "The model specification is corrupt, or was not written by lrdash."


@dataclass(frozen=True)
class ModelSpec:
    """All the settings that, together with a table, determine a fit. `lrdash.fit` documents them.

    The method's tuning value selects one model on the path. If it is None, `rule` selects one.
    """

    # These field names are keys of the saved format. Renaming one breaks saved files and links.
    design: DesignSpec
    method: Method
    scaling: str = "sd"
    rule: str = "min"
    grid: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.method, Method):
            raise checks.make_type_error("method", self.method, "a method such as lrdash.Lasso()")
        set_frozen_fields(
            self,
            scaling=checks.check_choice("scaling", self.scaling, SCALING_EXPONENTS),
            rule=checks.check_choice("rule", self.rule, SELECTION_RULES),
        )
        if self.grid is not None:
            set_frozen_fields(self, grid=_check_grid(self.grid, self.method))

    @property
    def is_tuned(self) -> bool:
        """Whether cross-validation selects the tuning value."""
        return self.method.is_cross_validated and self.method.tuning_value is None

    @property
    def path_spec(self) -> "ModelSpec":
        """This spec with its tuning value and rule reset, which is equal for a whole path."""
        return replace(self, method=self.method.with_tuning_value(None), rule="min")

    def with_tuning_value(self, tuning_value: float | None) -> "ModelSpec":
        """Return a copy with `tuning_value`. None leaves the selection to `rule`."""
        return replace(self, method=self.method.with_tuning_value(tuning_value))

    def to_dict(self) -> dict[str, Any]:
        """Return the spec as a JSON-serializable dict.

        Default values are included, so that changing a default cannot change a stored model.
        """
        method_fields = {"name": self.method.name} | get_field_values(self.method)
        structure = serialize_structure(self.design.structure)
        design_fields = get_field_values(self.design) | {
            "structure": structure,
            "derived": serialize_formulas(self.design.derived),
        }
        return get_field_values(self) | {"design": design_fields, "method": method_fields}

    @staticmethod
    def from_dict(serialized: Any) -> "ModelSpec":
        """Return the spec that `to_dict` serialized. Malformed input raises `DataError`."""
        with reraise_as_data_error(_INVALID_SPEC_MESSAGE):
            spec_fields = {**serialized}
            method_fields = {**spec_fields["method"]}
            method_class = METHODS[method_fields.pop("name")]
            spec_fields["method"] = method_class(**method_fields)
            spec_fields["design"] = DesignSpec(**spec_fields["design"])
            return ModelSpec(**spec_fields)


def _check_grid(grid: Any, method: Method) -> tuple[float, ...]:
    """Return `grid` as a tuple of valid tuning values for `method`, or raise `ParameterError`."""
    parameter = method.tuning_parameter
    if not parameter or parameter.is_integer:
        problem = f"is not allowed: {method.title} has no penalty or bandwidth k. Omit the grid."
        raise ParameterError("grid", grid, problem)

    values = []
    if is_list_like(grid):
        with suppress(TypeError):  # A 0-d array is an `Iterable`, but cannot be iterated.
            # The iterable may be infinite, so read at most one value past the limit.
            values = list(islice(grid, MAX_GRID_SIZE + 1))
    if not 0 < len(values) <= MAX_GRID_SIZE:
        expected = f"a list of 1 to {MAX_GRID_SIZE:,} values of {parameter.name}"
        raise checks.make_type_error("grid", grid, expected)

    checked_values = []
    for value in values:
        try:
            checked_values.append(parameter.check_value(value))
        except ParameterError as error:
            raise ParameterError("grid", value, error.problem) from None
    return tuple(checked_values)
