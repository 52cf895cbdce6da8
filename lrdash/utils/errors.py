"""Exceptions whose messages are written for the user: plain text that says what to do."""

import re
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager

_SHORT_REPR = reprlib.Repr()
_SHORT_REPR.maxstring = _SHORT_REPR.maxother = 80


class UserFacingError(Exception):
    """The base of every exception whose message may be shown on a page."""


class DataError(UserFacingError, ValueError):
    """The data or a setting cannot be used. The message is plain text and says what to do."""


class ParameterError(DataError):
    """One parameter has a value that is not allowed.

    parameter: the keyword as the Python API spells it. A page replaces it by the control's label.
    value: the rejected value, or the rejected element of a list or dict.
    problem: the rest of the sentence, which ends with what is allowed. For example "is not
        allowed: expected a number from 0 to 1."
    """

    def __init__(self, parameter: str, value: object, problem: str) -> None:
        super().__init__(parameter, value, problem)
        self.parameter = parameter
        self.value_text = re.sub(r"\s*\n\s*", " ", _SHORT_REPR.repr(value))
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.parameter}={self.value_text} {self.problem}"


class TooFewRowsError(DataError):
    """Too few rows remain after filtering, dropping and holding out."""


class TooFewRowsParameterError(ParameterError, TooFewRowsError):
    """One keyword, such as `where`, leaves too few rows, groups or periods."""


class SizeLimitError(DataError):
    """The input exceeds a documented size limit."""


class MemoryLimitError(UserFacingError):
    """The server cannot reserve the memory for a step.

    It is not a `DataError`, so code that skips an unusable sheet, method or candidate lets it
    propagate. Only the dashboard raises it.
    """


@contextmanager
def reraise_as_data_error(message: str, *extra_types: type[Exception]) -> Iterator[None]:
    """Convert the exceptions that malformed stored values cause into `DataError(message)`.

    extra_types: more exception types to convert, such as those of a decoder.
    """
    types = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
    try:
        yield
    except DataError:
        raise
    except types + extra_types as error:
        raise DataError(message) from error
