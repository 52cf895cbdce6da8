"""Folds, standard errors and intervals for clustered, autocorrelated and heteroskedastic data."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lrdash
from lrdash import OLS, Groups, Time
from lrdash.analysis.fit import get_fitted_model
from lrdash.analysis.inference import covariance
from lrdash.analysis.model_selection.comparison import score_nested
from tests.common import METHODS, make_frame, make_regression_frame, predict_values
from tests.simulate import compute_rejection_rate, simulate_groups, simulate_time_series


def simulate_heteroskedastic_frame(seed, row_count, variance_column_index):
    """Return two predictors, and a target whose noise variance increases with one of them."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 10, (row_count, 2))
    varying_noise = 0.02 * x[:, variance_column_index] ** 2 * rng.normal(size=row_count)
    constant_noise = 0.2 * rng.normal(size=row_count)
    return make_frame(x, 3 * x[:, 0] + varying_noise + constant_noise)


@pytest.mark.parametrize("fold_count", [5, 1000])
def test_no_group_is_split_across_folds_or_test_set(fold_count):
    frame = simulate_groups(0).sample(frac=1, random_state=0)
    model = get_fitted_model(lrdash.fit(frame, "y", OLS(), holdout=0.2, folds=fold_count))
    test_rows = model.design.test_rows
    assert 0.15 < len(test_rows) / len(frame) < 0.25

    subjects = frame.subject.to_numpy()
    for training, validation in model.folds.iter_splits():
        inner_splits = model.folds.make_inner_folds(training).iter_splits()
        inner_fold_rows = [inner_validation.rows for _, inner_validation in inner_splits]
        partition = [validation.rows, test_rows, *inner_fold_rows]
        subject_sets = [set(subjects[rows]) for rows in partition]
        # Each of the 30 subjects is in exactly one set.
        assert len(set.union(*subject_sets)) == 30
        assert sum(map(len, subject_sets)) == 30


@pytest.mark.parametrize("fold_count", [3, 10, 1000])
def test_time_series_validation_rows_are_later_than_training_rows(fold_count):
    frame = pd.concat([simulate_time_series(0, 61), simulate_time_series(1, 61)])
    frame = frame.sample(frac=1, random_state=0)
    fit = lrdash.fit(frame, "y", OLS(), structure=Time("date"), holdout=0.1, folds=fold_count)
    model = get_fitted_model(fit)
    dates = frame.date.to_numpy()
    assert dates[model.design.test_rows].min() > dates[model.design.train_rows].max()

    splits = list(model.folds.iter_splits())
    assert len(splits) == min(fold_count, 28)
    first_training, _ = splits[0]
    inner_splits = list(model.folds.make_inner_folds(first_training).iter_splits())
    for training, validation in splits + inner_splits:
        validation_start = dates[validation.rows].min()
        assert dates[training.rows].max() < validation_start
        assert training.row_count == (dates < validation_start).sum()


@pytest.mark.parametrize("simulate", [simulate_groups, simulate_time_series])
def test_cross_validation_scores_match_scikit_learn_on_same_splits(simulate):
    frame = simulate(0, slope=1)
    fit = lrdash.fit(frame, "y", lrdash.Ridge(9.0), predictors=["x"])
    model = get_fitted_model(fit)

    errors = []
    scored_values = []
    for training, validation in model.folds.iter_splits():
        train_frame = frame.iloc[training.rows]
        validation_frame = frame.iloc[validation.rows]
        reference = make_pipeline(StandardScaler(), Ridge(9.0))
        reference.fit(train_frame[["x"]], train_frame.y)
        errors.extend(validation_frame.y - reference.predict(validation_frame[["x"]]))
        scored_values.extend(validation_frame.y)
    rss = np.square(errors).sum()
    mse = rss / len(errors)
    r2 = 1 - mse / np.var(scored_values)

    assert_allclose(fit.scores.loc["cross-validation"], [rss, np.sqrt(mse), r2])
    assert score_nested(model).mse == pytest.approx(mse)


@pytest.mark.parametrize("is_weighted", [False, True], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("errors", ["hc1", "cr1", "cr3", "hac"])
@pytest.mark.parametrize(
    ("group_count", "noise_term_count"), [(12, 4), pytest.param(1000, 60, marks=pytest.mark.slow)]
)
def test_robust_standard_errors_match_statsmodels(
    errors, is_weighted, group_count, noise_term_count
):
    frame = simulate_groups(1, group_count, size=5)
    frame["t"] = range(len(frame))
    frame["w"] = 1.0 + frame.t % 3 if is_weighted else 1.0
    noise_terms = np.random.default_rng(0).normal(size=(len(frame), noise_term_count))
    frame = frame.join(pd.DataFrame(noise_terms).add_prefix("z"))
    predictors = frame.columns.drop(["subject", "y", "t", "w"])

    cov_type, cov_kwds = {
        "hc1": ("HC1", None),
        "cr1": ("cluster", {"groups": frame.subject}),
        "cr3": ("cluster-crv3", {"groups": frame.subject}),
        "hac": ("HAC", {"maxlags": 7, "use_correction": True}),
    }[errors]
    sqrt_weights = frame.w**0.5
    weighted_x = sm.add_constant(frame[predictors]).mul(sqrt_weights, axis=0)
    reference_model = sm.OLS(frame.y * sqrt_weights, weighted_x)
    reference = reference_model.fit(cov_type=cov_type, cov_kwds=cov_kwds, use_t=True)

    structure = Time("t") if errors == "hac" else Groups("subject")
    shuffled = frame.sample(frac=1, random_state=0)
    method = OLS(errors, lags=7)
    fit = lrdash.fit(shuffled, "y", method, predictors=predictors, weights="w", structure=structure)
    assert fit.errors == errors
    assert_allclose(fit.coefficients.std_error, reference.bse, rtol=1e-8)
    if errors != "hac":  # The HAC p-values of statsmodels are not adjusted for the lags.
        assert_allclose(fit.coefficients.p_value, reference.pvalues, rtol=1e-6)


@pytest.mark.parametrize("batch_cell_count", [6, 30, 10**6])
def test_cr1_standard_errors_match_statsmodels_at_any_batch_size(monkeypatch, batch_cell_count):
    monkeypatch.setattr(covariance, "MAX_SCORE_BATCH_CELLS", batch_cell_count)
    frame = simulate_groups(2, 41, size=7).sample(frac=0.8, random_state=0)
    group_codes, _ = pd.factorize(frame.subject)
    reference_model = sm.OLS(frame.y, sm.add_constant(frame.x))
    reference = reference_model.fit(cov_type="cluster", cov_kwds={"groups": group_codes})

    fit = lrdash.fit(frame, "y", OLS("cr1"), predictors=["x"], structure=Groups("subject"))
    assert_allclose(fit.coefficients.std_error, reference.bse)


@pytest.mark.parametrize("batch_cell_count", [6, 30, 10**6])
def test_panel_hac_matches_driscoll_kraay_at_any_batch_size(monkeypatch, batch_cell_count):
    monkeypatch.setattr(covariance, "MAX_SCORE_BATCH_CELLS", batch_cell_count)
    frame = pd.concat([simulate_time_series(seed, 40) for seed in range(3)], ignore_index=True)
    cov_kwds = {"time": np.tile(np.arange(40), 3), "maxlags": 4, "use_correction": "hac"}
    reference_model = sm.OLS(frame.y, sm.add_constant(frame.x))
    reference = reference_model.fit(cov_type="hac-groupsum", cov_kwds=cov_kwds)

    fit = lrdash.fit(frame, "y", OLS("hac", lags=4), predictors=["x"], structure=Time("date"))
    assert_allclose(fit.coefficients.std_error, reference.bse)


@pytest.mark.slow
@pytest.mark.parametrize(("group_count", "group_size"), [(10, 20), (50, 10), (500, 3)])
def test_type_i_error_rate_on_clustered_data_does_not_exceed_8_percent(group_count, group_size):
    frames = (simulate_groups(seed, group_count, size=group_size) for seed in range(600))
    assert compute_rejection_rate(frames) <= 0.08


def simulate_group_level_predictor(seed, group_count):
    """Return data whose x is nearly constant in a group, so a flexible model can overfit groups."""
    frame = simulate_groups(seed, group_count, share=0.8)
    x = frame.groupby("subject").x.transform("first") + 0.01 * frame.x
    return frame.assign(x=x, y=frame.y + x)


@pytest.mark.parametrize(
    "method", [OLS(), lrdash.Lasso(), pytest.param(lrdash.LWLR(), marks=pytest.mark.slow)], ids=repr
)
def test_cv_rmse_and_interval_coverage_generalize_to_new_groups(method):
    rmse_ratios = []
    coverages = []
    for seed in range(12):
        fit = lrdash.fit(simulate_group_level_predictor(seed, 30), "y", method)
        test_frame = simulate_group_level_predictor(seed + 100, 150)
        result = fit.predict(test_frame)
        test_rmse = np.sqrt(np.mean((result.prediction - test_frame.y) ** 2))
        rmse_ratios.append(fit.scores.rmse["cross-validation"] / test_rmse)
        coverages.append(test_frame.y.between(result.lower, result.upper).mean())
    assert 0.75 < np.mean(rmse_ratios) < 1.25
    assert np.mean(coverages) >= 0.88


@pytest.mark.parametrize(
    "method", [OLS(), pytest.param(lrdash.LWLR(), marks=pytest.mark.slow)], ids=repr
)
@pytest.mark.parametrize("autocorrelation", [0.7, pytest.param(1, marks=pytest.mark.slow)])
def test_forecast_interval_coverage_is_at_least_80_percent(method, autocorrelation):
    coverages = []
    for seed in range(40):
        frame = simulate_time_series(seed, 210, autocorrelation, slope=1)
        result = lrdash.fit(frame[:200], "y", method).predict(frame[200:])
        coverages.append(frame.y[200:].between(result.lower, result.upper).mean())
    assert np.mean(coverages) >= 0.8


def test_interval_beyond_validated_horizon_is_wider_and_has_note():
    frame = simulate_time_series(0)
    dates = frame.date.max() + pd.to_timedelta([10, 40], "D")
    result = lrdash.fit(frame, "y", OLS()).predict(pd.DataFrame({"date": dates, "x": 0}))
    assert list(result.note.str.contains("further ahead")) == [False, True]
    near_width, far_width = result.upper - result.lower
    assert far_width == pytest.approx(2 * near_width)


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.title)
@pytest.mark.parametrize("variance_column_index", [0, 1])
def test_interval_coverage_holds_per_quintile_under_heteroskedasticity(
    method, variance_column_index
):
    train_frame = simulate_heteroskedastic_frame(0, 1000, variance_column_index)
    test_frame = simulate_heteroskedastic_frame(1, 4000, variance_column_index)
    result = lrdash.fit(train_frame, "y", method).predict(test_frame)

    is_covered = test_frame.y.between(result.lower, result.upper)
    quintiles = pd.qcut(test_frame.iloc[:, variance_column_index], 5)
    coverages = is_covered.groupby(quintiles).mean()
    assert coverages.between(0.88, 0.99).all()


def test_interval_uses_conformal_rank_or_t_quantile_if_rows_are_too_few():
    frame = make_regression_frame(row_count=30, term_count=2)
    absolute_errors = []
    for label, y in frame.y.items():
        refit = lrdash.fit(frame.drop(label), "y", lrdash.Ridge(1))
        absolute_errors.append(abs(predict_values(refit, frame.loc[[label]])[0] - y))
    fit = lrdash.fit(frame, "y", lrdash.Ridge(1), folds=30)

    result = fit.predict(frame[:1], level=0.9).iloc[0]
    conformal_rank = 28  # ⌈31 × 0.9⌉
    expected_half_width = sorted(absolute_errors)[conformal_rank - 1]
    assert result.upper - result.prediction == pytest.approx(expected_half_width)
    assert result.note == ""

    # The rank ⌈31 × 0.99⌉ = 31 exceeds the row count.
    result = fit.predict(frame[:1], level=0.99).iloc[0]
    t_half_width = stats.t.ppf(0.995, 30) * np.sqrt(np.mean(np.square(absolute_errors)))
    assert result.upper - result.prediction == pytest.approx(max(t_half_width, *absolute_errors))
    assert "only 30 rows" in result.note


def test_auto_errors_are_hc3_only_if_heteroskedasticity_changes_standard_errors():
    for seed in range(50):
        assert lrdash.fit(make_regression_frame(seed), "y", OLS()).errors == "classical", seed

    x, noise = np.random.default_rng(0).normal(size=(2, 100_000))
    strongly_heteroskedastic = make_frame(x, x * noise)
    assert lrdash.fit(strongly_heteroskedastic[:500], "y", OLS()).errors == "hc3"
    assert lrdash.fit(strongly_heteroskedastic, "y", OLS()).errors == "hc3"
    weakly_heteroskedastic = make_frame(x, (1 + 0.1 * x) * noise)
    assert lrdash.fit(weakly_heteroskedastic, "y", OLS()).errors == "classical"


def test_explicit_classical_errors_and_independent_structure_match_statsmodels():
    frame = simulate_heteroskedastic_frame(0, 300, variance_column_index=0)
    frame["subject"] = np.arange(300) // 10
    reference = sm.OLS(frame.y, sm.add_constant(frame[["x1", "x2"]])).fit()
    expected_upper = reference.get_prediction().summary_frame().obs_ci_upper

    fit = lrdash.fit(frame, "y", OLS("classical"), structure="independent")
    assert_allclose(fit.coefficients.std_error, reference.bse)
    assert_allclose(fit.predict(frame).upper, expected_upper)


@pytest.mark.parametrize("predictors", [["age", "x", "subject"], ["subject", "age", "x"]])
def test_group_column_as_predictor_gives_fixed_effects(predictors):
    frame = simulate_groups(0, slope=2)
    frame["age"] = frame.subject % 7 + 20
    subjects = frame.subject.to_numpy()
    dummy_x = pd.get_dummies(frame[["x", "subject"]], columns=["subject"], dtype=float)
    reference = sm.OLS(frame.y, dummy_x).fit(cov_type="cluster", cov_kwds={"groups": subjects})

    fit = lrdash.fit(frame, "y", OLS("cr1"), predictors=predictors)
    assert_allclose(fit.coefficients.estimate["x"], reference.params.x)
    # Statsmodels counts all 31 coefficients, whereas the 30 nested fixed effects count as one.
    nesting_correction = np.sqrt((len(frame) - 31) / (len(frame) - 2))
    assert_allclose(fit.coefficients.std_error["x"], reference.bse.x * nesting_correction)
    assert_allclose(predict_values(fit, frame), reference.fittedvalues)
    assert "age" not in fit.coefficients.index
    assert fit.notes == (
        "Not estimable beside an effect for each subject, being constant within each: age.",
    )
    assert fit.statistics["groups"] == 30
    assert "unseen category" in fit.predict(frame[:1].assign(subject=1)).note[0]

    # CR3 equals that of the within estimator.
    demeaned = frame[["x", "y"]] - frame.groupby("subject")[["x", "y"]].transform("mean")
    within_model = sm.OLS(demeaned.y, demeaned[["x"]])
    within_reference = within_model.fit(cov_type="cluster-crv3", cov_kwds={"groups": subjects})
    jackknife_fit = lrdash.fit(frame, "y", OLS("cr3"), predictors=predictors)
    assert jackknife_fit.coefficients.std_error["x"] == pytest.approx(within_reference.bse.x)


def test_lags_above_period_count_are_capped_with_note():
    frame = simulate_time_series(0, 40)
    max_lag_fit = lrdash.fit(frame, "y", OLS("hac", lags=39))
    capped_fit = lrdash.fit(frame, "y", OLS("hac", lags=500))
    assert_allclose(capped_fit.coefficients.std_error, max_lag_fit.coefficients.std_error)

    (added_note,) = set(capped_fit.notes) - set(max_lag_fit.notes)
    assert "39 periods apart" in added_note
    assert "not 500" in added_note
