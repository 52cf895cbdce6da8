"""The order in which predictors and levels are named, and labels for long names."""

import numpy as np
import pandas as pd
import pytest

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.analysis.inspection.importance import rank_predictors
from lrdash.analysis.inspection.model_margins import make_margins
from lrdash.report.charts import bars, paths
from lrdash.report.effect_descriptions import describe_effect
from lrdash.utils.formatting import choose_decimal_count


def test_tied_predictors_are_ranked_by_size():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(4000, 6))).add_prefix("x")
    frame["y"] = frame.to_numpy() @ [0, 0.02, 0.05, 0.08, 0, 1] + rng.normal(size=4000)
    frame["copy"] = frame.x5 + 1e-4 * rng.normal(size=4000)
    fit = lrdash.fit(frame, "y", lrdash.Ridge(10.0))

    assert set(rank_predictors(get_fitted_model(fit)).names[:2]) == {"x5", "copy"}


@pytest.mark.parametrize("rare_level", ["a", "z"])
def test_sentence_never_leads_with_a_level_of_two_rows(rare_level):
    site = np.array([rare_level] * 2 + ["m"] * 30 + ["n"] * 20)
    y = 50 * (site == rare_level) + 3 * (site == "n") + np.resize([1, -1], 52)
    frame = pd.DataFrame({"site": site, "y": y})
    fit = lrdash.fit(frame, "y", lrdash.OLS(), references={"site": min(rare_level, "m")})

    sentence = describe_effect(make_margins(get_fitted_model(fit)), "site")
    assert sentence.startswith("Compared with m, site = n goes with +3 ")


def test_long_survey_names_stay_distinct_in_legends_and_axes():
    topics = ["price", "delivery", "staff", "website"]
    names = [f"How satisfied were you with the {topic} during your last visit?" for topic in topics]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 4)), columns=names)
    frame["y"] = frame.sum(axis=1) + np.resize([1, -1], 80)
    model = get_fitted_model(lrdash.fit(frame, "y", lrdash.Ridge()))

    legend = [trace.name for trace in paths.plot_coefficient_trace(model).data]
    for labels in (legend, bars.plot_coefficients(model).layout.yaxis.ticktext):
        assert all(any(topic in label for label in labels) for topic in topics)


@pytest.mark.parametrize(
    ("values", "expected"),
    [([5.802, 19.94], 2), ([0.906, 0.04978], 4), ([3, 12_000], 0), ([326.2, 1e-9], None)],
)
def test_column_has_one_count_of_decimals(values, expected):
    assert choose_decimal_count(values, 4) == expected
