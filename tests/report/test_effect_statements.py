"""Effects of two-valued numbers, turning points, and means under a log target."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import lrdash
from lrdash import OLS
from lrdash.analysis.fit import get_fitted_model
from lrdash.analysis.inspection import marginal_effects, slices
from lrdash.analysis.inspection.model_margins import make_margins
from lrdash.report.charts.effects import plot_effect
from lrdash.report.effect_descriptions import describe_effect
from lrdash.utils.formatting import format_number


def fit_margins(frame, method=None, **keywords):
    return make_margins(get_fitted_model(lrdash.fit(frame, "y", method or OLS(), **keywords)))


@pytest.fixture
def trial():
    """A rare 0/1 treatment that reverses a rise between two periods, which are coded 1 and 3."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"treated": rng.random(600) < 0.1, "phase": rng.choice([1, 3], 600)})
    frame = frame.astype(int).assign(x=rng.normal(size=600))
    noise = rng.normal(size=600)
    return frame.assign(y=frame.x + (frame.phase == 3) * (1 - 4 * frame.treated) + noise)


def test_two_valued_numbers_are_groups_in_sentences_slopes_and_charts(trial):
    margins = fit_margins(trial, pairs=[("treated", "phase")])
    reference = smf.ols("y ~ x + treated * C(phase)", trial).fit()
    interaction = "treated:C(phase)[T.3]"
    numbers = (reference.params[interaction], *reference.conf_int().loc[interaction])
    sentence = describe_effect(margins, "phase")
    assert sentence.startswith("Compared with 1, phase = 3 goes with")
    assert (
        "difference in differences is {} ({} to {})".format(*map(format_number, numbers))
        in sentence
    )

    slopes = marginal_effects.compute_simple_slopes(margins, "phase").estimate
    assert list(slopes.index) == ["phase, at treated = 0", "phase, at treated = 1"]
    assert 2 * slopes.diff().iloc[1] == pytest.approx(reference.params[interaction])
    untreated, treated = plot_effect(margins, "phase").data
    assert np.diff(untreated.y) > 0 > np.diff(treated.y)


def test_lwlr_slice_uses_only_the_observed_values_of_a_two_valued_number(trial):
    model = get_fitted_model(lrdash.fit(trial, "y", lrdash.LWLR(2)))
    curves = slices.compute_local_curves(model.fitted_path, "phase", np.array([2.0]))
    assert list(curves.x) == [1, 3]
    assert slices.find_top_correlated_axis(model.folds) == "x"


@pytest.mark.parametrize(("sign", "verb"), [(-1, "peaks"), (1, "is lowest")])
def test_sentence_gives_turning_point_of_a_quadratic(sign, verb):
    x = np.linspace(0, 10, 50)
    frame = pd.DataFrame({"x": x, "y": sign * (x - 6.25) ** 2})
    assert f"y {verb} where x is 6.25." in describe_effect(fit_margins(frame, degree=2), "x")
    monotonic = frame[frame.x < 6]
    assert verb not in describe_effect(fit_margins(monotonic, degree=2), "x")


def test_adjusted_means_under_log_target_are_means_and_agree_with_sentence():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"arm": rng.choice(["a", "b"], 20_000), "x": rng.normal(size=20_000)})
    is_b = frame.arm == "b"
    frame["y"] = np.exp(0.3 * is_b + 0.8 * is_b * frame.x + 0.7 * rng.normal(size=20_000))
    margins = fit_margins(frame, log=["y"], pairs=[("arm", "x")])

    means = marginal_effects.compute_adjusted_means(margins, "arm").estimate
    lognormal_means = np.exp([0.7**2 / 2, 0.3 + (0.8**2 + 0.7**2) / 2])
    assert_allclose(means, lognormal_means, rtol=0.03)
    assert f"+{100 * (means.b / means.a - 1):.3g}%" in describe_effect(margins, "arm")
    assert margins.model.predict(frame)["mean"].mean() == pytest.approx(frame.y.mean(), rel=0.02)


def test_error_bars_of_probabilities_end_at_the_clipped_interval():
    frame = pd.DataFrame({"arm": ["a"] * 20 + ["b"] * 20, "y": [1] + [0] * 19 + [1] * 19 + [0]})
    (markers,) = plot_effect(fit_margins(frame, OLS("classical")), "arm").data
    reference = smf.ols("y ~ 0 + arm", frame).fit().conf_int().clip(0, 1)
    assert_allclose(markers.y - markers.error_y.arrayminus, reference[0], atol=1e-12)
    assert_allclose(markers.y + markers.error_y.array, reference[1])
