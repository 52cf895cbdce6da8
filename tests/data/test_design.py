"""Building a design from a table: terms, default predictors, missing values and row selection."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.data import samples
from lrdash.data.columns import extract_columns
from lrdash.data.detection import defaults
from lrdash.data.generator import Recipe
from tests.common import make_regression_frame, predict_values


@pytest.fixture(scope="module")
def penguins():
    return samples.load("penguins")


def get_design(fit):
    return get_fitted_model(fit).design


def test_transformed_terms_match_statsmodels_formula(penguins):
    fit = lrdash.fit(
        penguins,
        "body_mass_g",
        lrdash.OLS(),
        predictors=["species", "bill_length_mm", "flipper_length_mm"],
        log=["body_mass_g", "flipper_length_mm"],
        powers={"bill_length_mm": 2},
        interactions=["species", "bill_length_mm"],
        references={"species": "Gentoo"},
        weights="bill_depth_mm",
        weighting="1/x^2",
    )
    complete_rows = penguins.dropna(subset="body_mass_g")
    formula = (
        "np.log(body_mass_g) ~ C(species, Treatment('Gentoo')) * bill_length_mm"
        " + I(bill_length_mm**2) + np.log(flipper_length_mm)"
    )
    reference = smf.wls(formula, complete_rows, weights=complete_rows.bill_depth_mm**-2).fit()

    # statsmodels orders the terms differently.
    assert_allclose(np.sort(fit.coefficients.estimate), np.sort(reference.params), rtol=1e-7)
    assert list(fit.coefficients.index) == [
        "(intercept)",
        "species = Adelie",
        "species = Chinstrap",
        "bill_length_mm",
        "bill_length_mm^2",
        "log(flipper_length_mm)",
        "species = Adelie × bill_length_mm",
        "species = Chinstrap × bill_length_mm",
    ]


def test_rows_with_missing_values_are_dropped_and_listed_in_note(penguins):
    fit = lrdash.fit(penguins, "body_mass_g", lrdash.OLS())
    assert len(get_design(fit).train_rows) == 333
    assert "rows 4, 9 to 12, 48, 179, 219 and 3 more" in fit.notes[0]


def test_missing_fill_equals_median_imputation():
    frame = make_regression_frame()
    frame["x1"] = frame.x1.mask(frame.index < 5)
    imputed_frame = frame.fillna(frame.median())
    expected = predict_values(lrdash.fit(imputed_frame, "y", lrdash.OLS()), imputed_frame)

    fit = lrdash.fit(frame, "y", lrdash.OLS(), missing="fill")
    assert_allclose(predict_values(fit, frame), expected)


def test_rare_levels_are_pooled_into_one_term():
    frame = make_regression_frame().assign(kind=["a"] * 28 + ["b"] * 28 + ["c", "c", "d", "e"])
    fit = lrdash.fit(frame, "y", lrdash.OLS(), pool_below=3)
    assert list(fit.coefficients.index[-2:]) == ["kind = b", "kind = (rare)"]

    predictions = predict_values(fit, frame.iloc[[0, 0]].assign(kind=["c", "e"]))
    assert predictions[0] == predictions[1]


def test_unusable_columns_are_excluded_with_reasons():
    frame = make_regression_frame(term_count=1).assign(
        CustomerID=range(60),
        year=range(1960, 2020),
        name=[f"n{index}" for index in range(60)],
        comment=[f"some free text {index}" for index in range(60)],
        ones=1,
        rare=[1.0, 2.0] + [None] * 58,
    )
    selection = defaults.select_default_predictors(extract_columns(frame), "y")
    assert selection.included == ("x1", "year")
    assert selection.excluded == {
        "CustomerID": "an identifier",
        "name": "an identifier",
        "comment": "free text",
        "ones": "all ones, which is the intercept",
        "rare": "mostly empty",
    }


def test_default_predictors_retain_half_of_rows_with_scattered_missing_values():
    frame = make_regression_frame(row_count=100, term_count=30)
    missing_mask = np.random.default_rng(0).random((100, 30)) < 0.2
    frame.iloc[:, :30] = frame.iloc[:, :30].mask(missing_mask)
    fit = lrdash.fit(frame, "y", lrdash.OLS())
    assert len(get_design(fit).train_rows) >= 50


@pytest.mark.slow
def test_every_shared_file_fits_with_default_target_and_predictors(shared):
    paths = [path for path in (shared / "files").iterdir() if path.suffix != ".json"]
    assert paths
    for path in paths:
        frame = lrdash.read_table(path).frame
        target = defaults.select_default_target(extract_columns(frame))
        fit = lrdash.fit(frame, target, lrdash.Ridge())
        assert len(get_design(fit).train_rows) >= len(frame) / 3, path.name


def test_date_boolean_and_nullable_integer_columns_are_encoded_as_numbers():
    days = np.arange(20)
    is_wet = days % 2 == 0
    frame = pd.DataFrame(
        {
            "day": pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(days, unit="D"),
            "wet": is_wet,
            "count": pd.array([*(days[:-1] ** 2), None], dtype="Int64"),
            "y": 2.0 * days + np.where(is_wet, 5, 0) + days**2,
        }
    )
    estimates = lrdash.fit(frame, "y", lrdash.OLS()).coefficients.estimate
    assert_allclose(estimates.drop("(intercept)"), [2, 5, 1])


def test_missing_codes_are_detected_and_masked(shared):
    columns = extract_columns(lrdash.read_table(shared / "files/AirQualityUCI.csv").frame)
    codes = defaults.detect_missing_codes(columns)
    assert len(codes) == 13
    masked = columns.mask_missing_codes({"T": [codes["T"]]})
    assert np.nanmean(masked["T"].values) == pytest.approx(18.31782894005116)


def test_range_endpoints_are_not_detected_as_missing_codes():
    """The values 999 and −200 are common missing codes, but here they are not outliers."""
    frame = pd.DataFrame({"count": range(1000), "change": range(-200, 800)})
    assert defaults.detect_missing_codes(extract_columns(frame)) == {}


def test_zero_fish_weight_is_detected_as_implausible(shared):
    columns = extract_columns(lrdash.read_table(shared / "files/Fish.csv").frame)
    row_indices = defaults.find_implausible_zeros(columns, "Weight")
    assert list(columns.row_labels[row_indices]) == [42]


def test_leave_out_does_not_change_train_test_assignment_of_other_rows():
    frame = make_regression_frame()
    original = get_design(lrdash.fit(frame, "y", lrdash.OLS(), holdout=0.2))
    leave_out = [original.train_rows[0]]
    reduced = get_design(lrdash.fit(frame, "y", lrdash.OLS(), holdout=0.2, leave_out=leave_out))
    assert len(original.test_rows) == 12
    assert list(reduced.test_rows) == list(original.test_rows)
    assert list(reduced.train_rows) == list(original.train_rows[1:])


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-01-01", periods=60),
        pd.period_range("2024-01", periods=60, freq="M"),
        pd.Index([f"case {number}" for number in range(60)]),
        pd.Index(np.arange(60) / 4),
        pd.MultiIndex.from_product([["a", "b"], pd.date_range("2024-01-01", periods=30)]),
    ],
    ids=lambda index: str(index.dtype),
)
def test_leave_out_accepts_labels_of_any_index_type(index):
    frame = make_regression_frame().set_axis(index)
    for labels in (index[[3, 40]], index.to_numpy()[[3, 40]]):
        design = get_design(lrdash.fit(frame, "y", lrdash.OLS(), leave_out=labels))
        assert list(np.setdiff1d(range(60), design.train_rows)) == [3, 40]


def test_colliding_term_names_are_made_unique():
    new_names = {"x1": "x", "x2": "x^2", "x3": "(intercept)"}
    frame = make_regression_frame(term_count=3).rename(columns=new_names)
    assert lrdash.fit(frame, "y", lrdash.OLS(), degree=2).coefficients.index.is_unique


def test_generated_data_has_requested_correlation_and_noise():
    recipe = Recipe("wave", 20_000, noise=0.5, predictors=3, correlation=0.7, outliers=0)
    frame = recipe.draw()
    assert frame.x1.corr(frame.x3) == pytest.approx(0.7, abs=0.01)
    noise = frame.y - recipe.compute_true_response(frame[recipe.predictor_names].to_numpy())
    assert noise.std() == pytest.approx(0.5, abs=0.01)


def test_misspelt_references_column_is_rejected_with_closest_match():
    frame = make_regression_frame().assign(region=list("abc") * 20)
    with pytest.raises(lrdash.DataError, match='Did you mean "region"'):
        lrdash.fit(frame, "y", lrdash.OLS(), references={"regoin": "b"})
