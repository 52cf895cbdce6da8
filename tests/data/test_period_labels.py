"""The time order of text labels such as "2019 Q1"."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lrdash
from lrdash.data.clusters import encode_periods
from lrdash.data.columns import make_category_column


def encode_labels(labels):
    return encode_periods(make_category_column("period", pd.Series(labels))).tolist()


@given(
    template=st.sampled_from(["{year} Q{number}", "{number}/{year}", "FY{year}-W{number:02}"]),
    order=st.permutations(range(36)),
)
def test_numbered_labels_sort_by_time_in_any_row_order(template, order):
    labels = [template.format(year=2018 + index // 12, number=index % 12 + 1) for index in order]
    assert encode_labels([*labels, None]) == [*order, -1]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    "labels",
    [
        ["Spring 2018", "Autumn 2018", "Spring 2019", "Autumn 2019"],
        ["20 Jan 2018", "5 Feb 2018", "20 Jan 2019", "5 Feb 2019"],
    ],
)
def test_named_labels_keep_their_order_within_a_year(labels, step):
    assert encode_labels(labels[::step]) == [0, 1, 2, 3][::step]


def test_lag_follows_time_if_the_first_group_starts_late():
    quarters = [f"{year} Q{quarter}" for year in (2019, 2020, 2021) for quarter in (1, 2, 3, 4)]
    frame = pd.DataFrame({"firm": np.repeat(list("abc"), 12), "quarter": quarters * 3}).iloc[5:]
    frame["y"] = np.random.default_rng(0).normal(size=len(frame))
    lag = lrdash.Lag("y", time="quarter", group="firm")
    fit = lrdash.fit(frame, "y", lrdash.OLS(), derived={"lag": lag}, predictors=["lag"])
    x, _, _ = fit.training_data()
    assert x["lag"].to_dict() == frame.groupby("firm")["y"].shift().dropna().to_dict()
