"""LWLR's importance and training error on a table that is too large to score exactly."""

import numpy as np
import pandas as pd
import pytest

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.analysis.inspection.importance import rank_predictors


def make_frame(row_count, predictor_count):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(row_count, predictor_count))).add_prefix("x")
    return frame.assign(y=frame["x0"] + frame["x1"] ** 2 + rng.normal(size=row_count))


@pytest.mark.parametrize("bandwidth", [0.7, 2.5])
def test_ranking_error_is_within_10_percent_of_exact_error(bandwidth):
    model = get_fitted_model(
        lrdash.fit(make_frame(30_000, 6), "y", lrdash.LWLR(bandwidth), grid=[bandwidth])
    )
    path = model.fitted_path
    rows = np.arange(300)
    assert path.is_sampled
    exact_rss = model.design.compute_rss(rows, path.predict_rows(rows, 0))
    assert path.compute_ranking_rss(rows) == pytest.approx(exact_rss, rel=0.1)


def test_purely_curved_predictor_is_measured_among_many():
    frame = make_frame(600, 26)
    frame["x1"] = np.tile(frame["x1"][:300], 2) * np.repeat([1, -1], 300)
    frame["y"] = np.tile(3 * frame["x1"][:300] ** 2, 2)  # so its linear slope is about zero
    ranking = rank_predictors(
        get_fitted_model(lrdash.fit(frame, "y", lrdash.LWLR(3.0), grid=[3.0]))
    )
    assert (ranking.names[0], len(ranking.rmse_increase)) == ("x1", 26)
