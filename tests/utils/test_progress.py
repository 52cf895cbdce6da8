"""Progress reporting and cancellation during cross-validation."""

import pytest

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.analysis.validation.validated_path import ValidatedPath
from lrdash.utils import progress
from tests.common import METHODS, make_regression_frame


class Cancelled(BaseException):
    """Not an `Exception`, like the one that Streamlit raises to interrupt a script run."""


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.title)
def test_cross_validation_reports_progress_and_can_be_rerun_after_cancellation(method):
    fit = lrdash.fit(make_regression_frame(), "y", method)
    model = get_fitted_model(fit)
    path = ValidatedPath.from_folds(model.folds, model.spec)
    reported_fractions = []

    def cancel_after_half(fraction):
        reported_fractions.append(fraction)
        if fraction > 0.5:
            raise Cancelled

    with pytest.raises(Cancelled), progress.use_listener(cancel_after_half):
        _ = path.curve  # a lazy property, which runs the cross-validation

    assert len(reported_fractions) > 5
    assert list(path.curve.mse) == list(fit.cv.mse)
