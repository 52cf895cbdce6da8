"""The interface of a regression method.

A method declares its parameters and capabilities here, so that callers need not branch on its type.
"""

from abc import ABC, abstractmethod
from dataclasses import Field, dataclass, fields, replace
from typing import Any, ClassVar, Self

from lrdash.methods.linalg.spectrum import compute_spectrum
from lrdash.methods.path import CoefficientPath, LeastSquaresProblem
from lrdash.utils import checks, limits
from lrdash.utils.arrays import Array
from lrdash.utils.errors import ParameterError
from lrdash.utils.formatting import format_number
from lrdash.utils.records import set_frozen_fields


@dataclass(frozen=True)
class Parameter:
    """The allowed range and the display text of one numeric field of a method."""

    name: str  # of the field, which is also the API keyword
    label: str  # for its slider and its chart axis
    symbol: str  # for a sentence: "λ", or a noun such as "step" for an integer
    help: str = ""
    low: float = 0
    high: float = checks.MAX_MAGNITUDE
    is_integer: bool = False
    is_log_scale: bool = False
    # Whether a value becomes meaningless when the target, a log transform or the scaling changes.
    is_scale_dependent: bool = True

    def check_value(self, value: object) -> float:
        """Return `value` as an int or a float, or raise `ParameterError` if it is not allowed."""
        check = checks.check_integer if self.is_integer else checks.check_number
        return check(self.name, value, self.low, self.high)

    def format_value(self, value: float, digits: int = 3) -> str:
        """Format an integer in full, and any other number to `digits` significant digits."""
        return f"{value:,.0f}" if self.is_integer else format_number(value, digits)

    def describe_value(self, value: float) -> str:
        """Return the symbol with the value, such as "λ = 1.234" or "step 12"."""
        separator = " " if self.is_integer else " = "
        return f"{self.symbol}{separator}{self.format_value(value, digits=4)}"


PENALTY = Parameter(
    name="penalty",
    label="Penalty λ",
    symbol="λ",
    help="A larger penalty shrinks the coefficients more.",
    is_log_scale=True,
)


def make_steps_parameter(help_text: str) -> Parameter:
    """Return the tuning parameter of an iterative method."""
    return Parameter(name="steps", label="Steps", symbol="step", help=help_text, is_integer=True)


def check_steps(steps: int | None, limit: limits.Limit = limits.STEPS) -> None:
    """Raise `ParameterError` if `steps` exceeds `limit`."""
    if steps is not None:
        limit.check_parameter("steps", steps, "Take fewer, larger steps.")


@dataclass(frozen=True)
class Method:
    """The settings of a method. A value of its tuning parameter selects one model of its path."""

    name: ClassVar[str]  # the key in JSON and links, and the file name and URL path of its page
    title: ClassVar[str]
    summary: ClassVar[str] = ""  # the first sentence of its page
    use_case: ClassVar[str] = ""  # when to choose it
    default_sample: ClassVar[str] = "diabetes"  # the sample data set that demonstrates it best
    has_page: ClassVar[bool] = True  # a method without a page still appears in Compare and Predict
    tuning_parameter: ClassVar[Parameter | None] = None
    other_parameters: ClassVar[tuple[Parameter, ...]] = ()
    # Whether cross-validation chooses a tuning value of None. If not, the last model is used.
    is_cross_validated: ClassVar[bool] = True
    # Whether it needs more rows than coefficients.
    requires_overdetermined: ClassVar[bool] = False
    # Whether it shrinks or selects terms under squared error, so that `keep` can exempt terms.
    is_regularized: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for field in fields(self):
            set_frozen_fields(self, **{field.name: self._check_field(field)})

    def _check_field(self, field: Field[Any]) -> Any:
        """Return the field's value, validated and converted if it is boolean or numeric."""
        value = getattr(self, field.name)
        if isinstance(field.default, bool):
            return checks.check_choice(field.name, value, (True, False))
        is_optional = field.default is None
        if is_optional and value is None:
            return None
        for parameter in self.parameters:
            if parameter.name == field.name:
                return parameter.check_value(value)
        return value

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The numeric fields, with the tuning parameter first."""
        if self.tuning_parameter is None:
            return self.other_parameters
        return (self.tuning_parameter, *self.other_parameters)

    @property
    def tuning_value(self) -> float | None:
        """The value of the tuning parameter, if one was given."""
        return getattr(self, self.tuning_parameter.name) if self.tuning_parameter else None

    @property
    def selects_terms(self) -> bool:
        """Whether the method is used for variable selection."""
        return False

    def with_tuning_value(self, tuning_value: float | None) -> Self:
        """Return a copy with this tuning value. None lets the value be chosen automatically."""
        if self.tuning_parameter:
            return replace(self, **{self.tuning_parameter.name: tuning_value})
        if tuning_value is not None:
            # `knob` is the keyword of `Fit.at`.
            problem = f"is not allowed: {self.title} has no tuning parameter and only one model."
            raise ParameterError("knob", tuning_value, problem)
        return self

    def reset_scale_dependent_parameters(self) -> Self:
        """Return a copy with every scale-dependent parameter at its default."""
        default_method = type(self)()
        defaults = {
            parameter.name: getattr(default_method, parameter.name)
            for parameter in self.parameters
            if parameter.is_scale_dependent
        }
        return replace(self, **defaults)

    def resolve_defaults(self, problem: LeastSquaresProblem) -> Self:
        """Return the method with each default that depends on `problem` replaced by its value."""
        return self

    def describe_model(
        self, problem: LeastSquaresProblem, path: CoefficientPath, index: int
    ) -> list[str]:
        """Return notes for the user about the model at `index` of `path`."""
        is_unpenalised = self.tuning_parameter is PENALTY and path.tuning_values[index] == 0
        if is_unpenalised:
            rank = len(compute_spectrum(problem).eigenvalues)
            term_count = problem.z.shape[1]
            if rank < term_count:
                return [
                    f"At λ = 0 there is no unique answer: the rows determine only {rank:,} of the "
                    f"{term_count:,} coefficients, so infinitely many others fit just as well. "
                    "Use a penalty above zero."
                ]
        return list(path.notes)

    def compute_shrinkage(self, eigenvalues: Array, tuning_values: Array) -> Array | None:
        """Return the fraction of the least-squares fit that is removed along each eigenvector.

        The result is (tuning values, rank), and gives leave-one-out residuals without refitting.
        It is None unless the method's fitted values are linear in y.

        eigenvalues: (rank,) nonzero eigenvalues of ZᵀZ.
        """
        return None

    def to_sklearn_call(
        self, tuning_value: float, problem: LeastSquaresProblem
    ) -> tuple[str, dict[str, Any]] | None:
        """Return the name and keywords of the equivalent `sklearn.linear_model` class, if any."""
        return None


class LinearMethod(Method, ABC):
    """A method whose models are linear in the terms, with one coefficient vector each."""

    @abstractmethod
    def solve_path(
        self, problem: LeastSquaresProblem, tuning_values: Array | None = None
    ) -> CoefficientPath:
        """Fit one model for each tuning value.

        tuning_values: (models,) in order from the simplest model to the most flexible. With None,
            the method chooses a grid that includes its `tuning_value`.
        """
