"""Detection of groups, time order and target leakage, and its effect on the default columns."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import lrdash
from lrdash import Groups, Time
from lrdash.analysis.fit import get_fitted_model
from lrdash.data import samples
from lrdash.data.columns import extract_columns, make_column
from lrdash.data.detection import defaults
from tests.common import make_regression_frame
from tests.simulate import simulate_groups, simulate_time_series


def detect_structure(frame, target="y"):
    return defaults.select_default_predictors(extract_columns(frame), target).structure


def simulate_independent_rows(seed):
    """Return independent rows with ambiguous candidates: a rating "mother", and irregular dates.

    Every third seed adds heavy-tailed noise.
    """
    rng = np.random.default_rng(seed)
    frame = make_regression_frame(seed, 200 if seed % 2 else 50, term_count=1)
    frame["mother"] = rng.integers(1, 8, len(frame))
    frame["date"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 999, len(frame)), "D")
    if seed % 3 == 0:
        frame["y"] += rng.standard_t(3, len(frame))
    return frame


@pytest.mark.slow
def test_false_positive_rate_of_structure_detection_does_not_exceed_1_percent():
    structures = [detect_structure(simulate_independent_rows(seed)) for seed in range(1000)]
    assert np.mean([structure != "independent" for structure in structures]) <= 0.01


@pytest.mark.parametrize("name", ["subject", "Patient ID", "userId", "school", "nr", "subject#"])
@pytest.mark.parametrize("has_string_labels", [False, True], ids=["integers", "strings"])
def test_groups_are_detected_by_column_name_in_shuffled_rows(name, has_string_labels):
    frame = simulate_groups(0).sample(frac=1, random_state=0)
    if has_string_labels:
        frame["subject"] = frame.subject.map("S{}".format)
    fit = lrdash.fit(frame.rename(columns={"subject": name}), "y", lrdash.OLS())
    assert fit.structure == Groups(name)
    assert list(fit.coefficients.index) == ["(intercept)", "x"]


def test_groups_with_unrecognized_name_are_detected_by_within_group_counter():
    frame = simulate_groups(0, size=8).rename(columns={"subject": "land"}).astype({"land": str})
    counter = frame.groupby("land").cumcount()
    assert detect_structure(frame) == "independent"
    assert detect_structure(frame.assign(year=2000 + counter)) == Groups("land")
    assert detect_structure(frame.assign(step=counter)) == Groups("land")


@pytest.mark.parametrize("name", ["subject", "land"])
def test_duplicate_group_identifier_is_excluded_from_default_predictors(name):
    frame = simulate_groups(0, size=8).astype({"subject": str}).rename(columns={"subject": name})
    frame["abbreviation"] = "c" + frame[name]
    frame["year"] = frame.groupby(name).cumcount()
    fit = lrdash.fit(frame, "y", lrdash.OLS())
    assert fit.structure == Groups(name)
    assert list(fit.coefficients.index) == ["(intercept)", "x", "year"]


def test_time_is_detected_when_predictors_determine_target_exactly():
    frame = simulate_time_series(0)
    frame["part"] = frame.y - frame.x
    assert detect_structure(frame) == Time("date")


@pytest.mark.parametrize(
    "times",
    [range(50), pd.bdate_range("2020", periods=50), pd.date_range("2020", periods=50, freq="MS")],
    ids=["counter", "business days", "months"],
)
def test_regular_series_is_in_time_order_even_with_independent_noise(times):
    noise = np.random.default_rng(0).normal(size=50)
    frame = pd.DataFrame({"t": times, "y": 9.8 * np.arange(50) + noise})
    assert detect_structure(frame) == Time("t")


@pytest.mark.parametrize("name", ["subject", "school", "clinic_id"])
def test_named_groups_are_detected_even_with_independent_noise(name):
    frame = simulate_groups(0, 12, share=0).sample(frac=1, random_state=0)
    assert detect_structure(frame.rename(columns={"subject": name})) == Groups(name)


@pytest.mark.parametrize(("group", "time"), [("i", "t"), ("a", "b"), ("Kreis", "Jahr")])
def test_panel_is_detected_by_layout_whatever_its_names(shared, group, time):
    frame = pd.read_csv(shared / "cases/models/panel_i_t.csv")
    frame = frame.rename(columns={"i": group, "t": time})
    assert detect_structure(frame, "cost") == Groups(group)


def test_factorial_experiment_and_one_way_anova_are_not_detected_as_panels():
    a, b = np.indices((6, 5)).reshape(2, -1)
    frame = pd.DataFrame({"a": a, "b": b, "y": a**2 + np.random.default_rng(0).normal(size=30)})
    assert detect_structure(frame) == "independent"
    batches = pd.DataFrame({"batch": frame.a.astype(str), "y": frame.y})
    assert detect_structure(batches) == "independent"


@pytest.mark.parametrize("name", ["species", "Neighborhood", "region_id", "dose"])
def test_categorical_predictor_is_not_detected_as_groups(name):
    frame = simulate_groups(0).astype({"subject": str}).rename(columns={"subject": name})
    frame["day"] = frame.groupby(name).cumcount()
    assert detect_structure(frame) == "independent"


def test_numeric_predictor_with_group_like_name_is_not_detected_as_groups():
    frame = make_regression_frame(row_count=3000, term_count=1)
    frame["school"] = np.arange(3000) % 13 + 6  # years of schooling
    frame["y"] += 0.1 * frame.school**2
    fit = lrdash.fit(frame, "y", lrdash.OLS())
    assert fit.structure == "independent"
    assert "school" in fit.coefficients.index


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("sold", pd.date_range("2020", periods=200)),
        ("Year", range(1800, 2000)),
        ("t", range(200)),
        ("quarter", [f"Q{number} {year}" for year in range(1960, 2010) for number in (1, 2, 3, 4)]),
    ],
)
@pytest.mark.parametrize("row_step", [1, -1], ids=["ascending", "descending"])
def test_time_is_detected_and_latest_rows_are_held_out(name, times, row_step):
    frame = simulate_time_series(0).drop(columns="date")
    frame[name] = times
    fit = lrdash.fit(frame[::row_step], "y", lrdash.OLS(), holdout=0.1)
    assert fit.structure == Time(name)
    design = get_fitted_model(fit).design
    assert sorted(design.get_row_labels(design.test_rows)) == list(range(180, 200))


@pytest.mark.parametrize(
    ("dataset_name", "target", "expected"),
    [
        ("grunfeld", "invest", Groups("firm")),
        ("nile", "volume", Time("year")),
        ("sunspots", "SUNACTIVITY", Time("YEAR")),
        ("macrodata", "unemp", Time("year")),
        ("longley", "TOTEMP", Time("YEAR")),
        ("stackloss", "STACKLOSS", "independent"),
        ("fair", "affairs", "independent"),
        ("statecrime", "murder", "independent"),
    ],
)
def test_statsmodels_datasets_have_expected_structure(dataset_name, target, expected):
    frame = getattr(sm.datasets, dataset_name).load_pandas().data
    assert detect_structure(frame, target) == expected


@pytest.mark.parametrize("sample_name", samples.SAMPLES)
def test_bundled_samples_have_expected_default_target_and_structure(sample_name):
    frame = samples.load(sample_name)
    target = frame.columns[-1]
    assert defaults.select_default_target(extract_columns(frame)) == target

    dependent_structures = {"grunfeld": Groups("firm"), "co2": Time("date")}
    assert detect_structure(frame, target) == dependent_structures.get(sample_name, "independent")


def test_default_target_skips_group_identifier_and_within_group_counter():
    grouped = simulate_groups(0)
    counter = grouped.groupby("subject").cumcount()
    frame = pd.DataFrame({"y": grouped.y, "Days": counter, "Subject": grouped.subject})
    assert defaults.select_default_target(extract_columns(frame)) == "y"


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda y: y, id="identity"),
        pytest.param(np.round, id="round to integer"),
        pytest.param(lambda y: y.round(1), id="round to 1 decimal"),
        pytest.param(np.log, id="log"),
        pytest.param(np.log10, id="log10"),
        pytest.param(np.log1p, id="log1p"),
        pytest.param(lambda y: y * 1000, id="rescale"),
    ],
)
@pytest.mark.parametrize("is_target_transformed", [False, True])
def test_target_copy_is_excluded_by_default_and_reported_if_explicit(
    transform, is_target_transformed
):
    frame = make_regression_frame()
    frame["y"] += 30
    frame["duplicate"] = transform(frame.y)
    if is_target_transformed:
        frame = frame.rename(columns={"y": "duplicate", "duplicate": "y"})

    default_fit = lrdash.fit(frame, "y", lrdash.OLS())
    assert default_fit.notes == ("Left out (a copy of the target): duplicate.",)
    explicit_fit = lrdash.fit(frame, "y", lrdash.Lasso(), predictors=["x1", "duplicate"])
    assert explicit_fit.findings[0].startswith("duplicate is a copy of y")


def test_highly_correlated_predictor_is_not_detected_as_target_copy():
    frame = make_regression_frame()
    frame["proxy"] = frame.y + 0.01 * np.random.default_rng(0).normal(size=60)
    assert not lrdash.fit(frame, "y", lrdash.OLS()).notes


def test_target_copy_is_retained_if_it_is_only_predictor():
    y = make_regression_frame().y
    fit = lrdash.fit(pd.DataFrame({"y": y, "x": y}), "y", lrdash.OLS())
    assert fit.coefficients.estimate["x"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("compute_target", "expected_finding"),
    [
        (lambda frame: (frame.x1 + frame.x3).round(2), "x1 and x3 add up to y"),
        (lambda frame: 2 * frame.x2 + 0.3 * frame.x4, "y can be worked out exactly from x2 and x4"),
    ],
    ids=["rounded sum", "linear combination"],
)
def test_predictors_that_determine_target_are_named_in_finding(compute_target, expected_finding):
    frame = make_regression_frame().assign(y=compute_target)
    fit = lrdash.fit(frame, "y", lrdash.Ridge())
    assert fit.findings[0].startswith(expected_finding)


@pytest.mark.parametrize(
    "values",
    [[3, -1, 3, 0], [2.5, 0.5, 1.5], [1, 1e-17, 0, 1], [0.1, 0.1, 0.7], [1e16 + 2, 1e16], [9e9, 1]],
)
def test_column_ranks_match_numpy_unique_inverse(values):
    column = make_column("x", "number", np.array(values, float))
    _, expected = np.unique(values, return_inverse=True)
    assert column.ranks.tolist() == expected.tolist()


def test_category_code_in_the_last_column_is_not_the_default_target():
    frame = make_regression_frame(term_count=2).rename(columns={"y": "weight"})
    frame["race"] = np.arange(len(frame)) % 3 + 1
    assert defaults.select_default_target(extract_columns(frame)) == "weight"
