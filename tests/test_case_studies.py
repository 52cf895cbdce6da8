"""Default settings give valid results on public grouped, time-series and heteroskedastic data."""

import numpy as np
import pandas as pd
import pytest

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.data.columns import extract_columns
from lrdash.data.detection import defaults
from lrdash.report import summaries

# The lowest acceptable empirical coverage of a 95% prediction interval.
MIN_COVERAGE = 0.88


def read_study(shared, name):
    return lrdash.read_table(shared / f"reference/studies/{name}.csv").frame


def is_within_interval(values, predictions):
    return values.between(predictions["lower"], predictions["upper"])


def test_parkinsons_no_method_beats_mean_baseline_for_new_subjects(shared):
    comparison = lrdash.compare(read_study(shared, "parkinsons"), "total_UPDRS")
    assert comparison.recommended is None
    assert comparison.scores.loc["Mean", "rmse"] == pytest.approx(11.0, abs=0.3)
    recommendation = summaries.describe_recommendation(comparison)
    assert recommendation.startswith("Nothing beats the mean. For a new subject")


def test_parkinsons_intervals_cover_new_subjects(shared):
    frame = read_study(shared, "parkinsons")
    is_covered = []
    for fold in range(3):
        is_test = frame["subject#"] % 3 == fold
        test_rows = frame[is_test]
        fit = lrdash.fit(frame[~is_test], "total_UPDRS", lrdash.Lasso())
        is_covered.extend(is_within_interval(test_rows["total_UPDRS"], fit.predict(test_rows)))
    assert np.mean(is_covered) >= MIN_COVERAGE


@pytest.mark.parametrize("method", [lrdash.OLS(), lrdash.LWLR()], ids=repr)
def test_airline_intervals_cover_held_out_final_year(shared, method):
    frame = read_study(shared, "airline")
    final_year = frame[-12:]
    fit = lrdash.fit(frame[:-12], "Passengers", method)
    assert fit.structure == lrdash.Time("Month")
    predictions = fit.predict(final_year)
    assert is_within_interval(final_year["Passengers"], predictions).mean() >= 0.8
    final_month_passengers = 432
    assert predictions["lower"].iloc[-1] < final_month_passengers < predictions["upper"].iloc[-1]

    full_model = get_fitted_model(lrdash.fit(frame, "Passengers", method))
    assert "the next 7 months" in summaries.describe_result(full_model)


def test_airline_seasonal_model_suggests_log_target(shared):
    frame = read_study(shared, "airline")
    fit = lrdash.fit(frame, "Passengers", lrdash.OLS(), seasons={"Month": ["month"]})
    assert "Take the log of Passengers" in fit.suggestions["change"].tolist()


def test_airline_holdout_rmse_with_log_target_is_on_response_scale(shared):
    frame = read_study(shared, "airline")
    fit = lrdash.fit(
        frame,
        "Passengers",
        lrdash.OLS(),
        seasons={"Month": ["month"]},
        log="Passengers",
        holdout_where=[("Month", ">=", "1960-01-01")],
    )
    final_year = frame[-12:]
    residuals = final_year["Passengers"] - fit.predict(final_year)["prediction"]
    assert get_fitted_model(fit).test_rmse == pytest.approx(np.sqrt((residuals**2).mean()))


@pytest.mark.parametrize(
    ("covariance_type", "expected_std_error"), [("classical", 0.0052374), ("cr1", 0.0110822)]
)
def test_wagepan_pooled_estimate_matches_reference(shared, covariance_type, expected_std_error):
    frame = read_study(shared, "wagepan").astype({"year": "category"})
    education = lrdash.fit(frame, "lwage", lrdash.OLS(covariance_type)).coefficients.loc["educ"]
    assert education["estimate"] == pytest.approx(0.0913498, abs=5e-8)
    assert education["std_error"] == pytest.approx(expected_std_error, abs=5e-8)


def test_wagepan_fixed_effects_estimates_match_reference(shared):
    frame = read_study(shared, "wagepan").astype({"year": "category"})
    # In reverse order, the person identifier "nr" follows the time-invariant columns it absorbs.
    predictors = frame.columns.drop("lwage")[::-1]
    fit = lrdash.fit(frame, "lwage", lrdash.OLS(), predictors=predictors)
    assert fit.structure == lrdash.Groups("nr")
    assert fit.errors == "cr2"
    estimates = fit.coefficients["estimate"]
    assert estimates["union"] == pytest.approx(0.080002, abs=5e-7)
    assert estimates["married"] == pytest.approx(0.046680, abs=5e-7)
    assert "hisp, black and educ" in fit.notes[0]


def test_bikes_trend_and_newey_west_standard_error_match_reference(shared):
    fit = lrdash.fit(read_study(shared, "bikes-daily"), "cnt", lrdash.OLS(lags=30))
    assert fit.errors == "hac"
    trend = fit.coefficients.loc["dteday"]
    assert trend["estimate"] == pytest.approx(4.969594, abs=5e-7)
    assert trend["std_error"] == pytest.approx(0.630167, abs=5e-7)


@pytest.mark.parametrize("method", [lrdash.OLS(), lrdash.Lasso()], ids=repr)
def test_ames_intervals_cover_each_quintile_of_predicted_and_actual_price(shared, method):
    frame = read_study(shared, "ames").dropna()
    fold_predictions = []
    for fold in range(4):
        test_rows = frame[fold::4]
        fit = lrdash.fit(frame.drop(test_rows.index), "price", method)
        fold_predictions.append(fit.predict(test_rows))
    predictions = pd.concat(fold_predictions).dropna()
    prices = frame.loc[predictions.index, "price"]
    is_covered = is_within_interval(prices, predictions)
    for values in (predictions["prediction"], prices):
        coverage_by_quintile = is_covered.groupby(pd.qcut(values, 5)).mean()
        assert coverage_by_quintile.min() >= MIN_COVERAGE


def test_insurance_suggests_interaction_and_no_log_transform(shared):
    suggestions = lrdash.fit(read_study(shared, "insurance"), "charges", lrdash.OLS()).suggestions
    best = suggestions.iloc[0]
    assert best["change"] == "Add the interaction bmi × smoker"
    assert best["before"] == pytest.approx(6083, abs=5)
    assert best["rmse"] == pytest.approx(4870, abs=5)
    assert not suggestions["change"].str.contains("log").any()


def test_sleepstudy_default_target_is_reaction_time(shared):
    columns = extract_columns(read_study(shared, "sleepstudy"))
    assert defaults.select_default_target(columns) == "Reaction"


def test_calibration_first_finding_is_lack_of_fit(shared):
    fit = lrdash.fit(read_study(shared, "calibration"), "signal", lrdash.OLS())
    assert "F = 14.2 on 4 and 24" in fit.findings[0]


def test_ex0_first_finding_is_nonlinearity(shared):
    frame = lrdash.read_table(shared / "reference/book/ex0.txt").frame
    fit = lrdash.fit(frame, "column 3", lrdash.OLS())
    assert "nonlinear pattern" in fit.findings[0]
