"""`lrdash.select_model`: the changes that it selects or rejects, and its reported RMSE."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LassoCV, LinearRegression
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.analysis.search import term_search
from lrdash.analysis.search.term_search import get_search_result
from lrdash.data import samples
from lrdash.utils import progress
from tests.common import predict_values


def simulate_linear(seed, row_count=150, predictor_count=5):
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 9, (row_count, predictor_count))
    frame = pd.DataFrame(x).add_prefix("x")
    return frame.assign(y=10 + x[:, :3] @ [1, 0.5, -0.5] + rng.normal(size=row_count))


def simulate_curved(seed, row_count=200):
    frame = simulate_linear(seed, row_count)
    return frame.assign(y=frame.y + 2 * np.sin(frame.x0) + 0.3 * frame.x1 * frame.x2)


def list_changes(fit):
    return fit.selection_steps["change"].tolist()


def compute_rmse(fit, frame):
    return np.sqrt(np.mean((predict_values(fit, frame) - frame.y) ** 2))


def test_factorial_experiment_gets_both_interactions(shared):
    frame = pd.read_csv(shared / "cases/models/factorial.csv")
    fit = lrdash.select_model(frame, "Rate")

    assert list_changes(fit) == [
        "Add the interaction Temp × Conc",
        "Add the interaction Temp × Stir",
    ]
    assert fit.scores.loc["training", "r2"] == pytest.approx(0.97, abs=0.005)


def test_monthly_sales_get_a_season_and_a_negative_price_effect(shared):
    frame = lrdash.read_table(shared / "cases/models/monthly_sales.xlsx").frame
    fit = lrdash.select_model(frame, "Sales")

    assert any(change.startswith("Add a season: the month") for change in list_changes(fit))
    assert fit.effects.loc["Price", "lower"] < -90 < fit.effects.loc["Price", "upper"] < 0


def test_finds_a_curve_and_an_interaction_with_rmse_near_noise_sd():
    fit = lrdash.select_model(simulate_curved(0, 600), "y")

    assert "Add the interaction x1 × x2" in list_changes(fit)
    assert any(change.startswith("Fit a spline to x0") for change in list_changes(fit))
    assert {"x0", "x1", "x2", "x3", "x4"} <= set(fit.coefficients.index)
    assert compute_rmse(fit, simulate_curved(1, 5000)) < 1.05


def test_power_law_is_fitted_as_well_as_by_its_true_curve():
    rng = np.random.default_rng(0)
    mass = rng.lognormal(3, 1, 300)
    frame = pd.DataFrame({"mass": mass, "y": 2 * mass**0.75 * rng.lognormal(0, 0.1, 300)})
    fit = lrdash.select_model(frame, "y")

    assert compute_rmse(fit, frame) < 1.05 * np.sqrt(np.mean((frame.y - 2 * mass**0.75) ** 2))


def test_last_step_has_the_leave_one_out_error_of_the_fit():
    fit = lrdash.select_model(simulate_curved(0, 120), "y")
    x, y, _ = fit.training_data()
    predicted = cross_val_predict(LinearRegression(), x, y, cv=LeaveOneOut())

    expected = np.sqrt(np.mean((y - predicted) ** 2))
    assert fit.selection_steps["rmse"].iloc[-1] == pytest.approx(expected)


def test_added_terms_have_no_p_values_even_after_saving(tmp_path):
    frame = simulate_curved(0)
    fit = lrdash.select_model(frame, "y")
    lrdash.save(tmp_path / "study.lrdash", frame, {"best": fit})
    reloaded = lrdash.load(tmp_path / "study.lrdash").fits["best"]

    for result in (fit, reloaded):
        p_values = result.coefficients["p_value"]
        assert p_values.isna().tolist() == p_values.index.str.contains("spline|×").tolist()
        assert result.anova["p_value"][["x0", "x1 × x2"]].isna().all()
        assert result.anova["p_value"][["x3", "x4"]].notna().all()
    pd.testing.assert_frame_equal(reloaded.predict(frame), fit.predict(frame))
    assert reloaded.typical_miss == pytest.approx(fit.typical_miss)


def test_cv_rmse_is_that_of_repeating_the_selection_in_each_fold():
    frame = simulate_curved(1, 80)
    fit = lrdash.select_model(frame, "y")
    errors = []
    for training, validation in get_fitted_model(fit).folds.iter_splits():
        fold_fit = lrdash.select_model(frame.iloc[np.sort(training.rows)], "y")
        scored = frame.iloc[validation.rows]
        errors += list(predict_values(fold_fit, scored) - scored.y)

    assert fit.typical_miss > 1.05 * get_fitted_model(fit).fixed_terms_cv_rmse
    # The folds' knots differ slightly, since these fits cannot see the other rows' predictors.
    assert fit.typical_miss == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=0.03)
    assert fit.scores.loc["cross-validation", "rmse"] == pytest.approx(fit.typical_miss)


def test_search_runs_once_on_all_rows_and_once_per_fold():
    with mock.patch.object(term_search, "_sample_rows", wraps=term_search._sample_rows) as spy:
        assert lrdash.select_model(simulate_curved(1, 80), "y", folds=4).typical_miss > 0

    assert [len(call.args[0].train_rows) for call in spy.call_args_list] == [80, 60, 60, 60, 60]


def test_changes_that_fail_the_nested_validation_are_dropped():
    frame = samples.load("diabetes")
    design = get_fitted_model(lrdash.fit(frame, "progression", lrdash.OLS())).design

    assert get_search_result(design).steps
    assert lrdash.select_model(frame, "progression").selection_steps.empty


def test_linear_data_gives_the_plain_fit():
    frame = simulate_linear(0)
    fit = lrdash.select_model(frame, "y")
    expected = lrdash.fit(frame, "y", lrdash.OLS())

    assert fit.selection_steps.empty
    assert list(fit.selection_steps.columns) == ["change", "rmse"]
    pd.testing.assert_frame_equal(fit.coefficients, expected.coefficients)
    pd.testing.assert_frame_equal(fit.scores, expected.scores)
    assert fit.typical_miss == pytest.approx(expected.typical_miss)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(1, 1000), st.sampled_from([1e-6, 1, 1e9]))
def test_changes_depend_on_neither_seed_nor_row_order_nor_units(data_seed, seed, scale):
    frame = simulate_curved(data_seed)
    shuffled = scale * frame.sample(frac=1, random_state=seed)

    assert list_changes(lrdash.select_model(shuffled, "y", seed=seed)) == list_changes(
        lrdash.select_model(frame, "y")
    )


def test_held_out_rows_do_not_affect_the_search():
    frame = simulate_linear(0, 300)
    corrupted = frame.assign(y=frame.y + (frame.x4 > 7) * frame.x0**3)

    assert lrdash.select_model(corrupted, "y", holdout_where=[("x4", ">", 7)]).selection_steps.empty


def test_group_effects_are_not_mistaken_for_curves():
    changed_count = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        school = np.repeat(np.arange(15), 40)
        size = rng.normal(size=15)[school]
        y = size + 2 * rng.normal(size=15)[school] + rng.normal(size=600)
        frame = pd.DataFrame({"school": school, "size": size, "y": y})
        fit = lrdash.select_model(frame, "y", structure=lrdash.Groups("school"))
        changed_count += len(fit.selection_steps) > 0

        assert list_changes(lrdash.select_model(frame[["size", "y"]], "y", structure="independent"))
    assert changed_count <= 2


@pytest.mark.parametrize("predictor_count", [35, 120])
def test_many_terms_for_the_rows_get_a_penalty(predictor_count):
    fit = lrdash.select_model(simulate_linear(0, 50, predictor_count), "y")

    assert list_changes(fit)[-1].startswith("Use lasso")
    x, y, _ = fit.training_data()
    new_rows = simulate_linear(1, 2000, predictor_count)
    expected = LassoCV(cv=10, max_iter=10_000).fit(x, y).predict(new_rows[x.columns])
    assert compute_rmse(fit, new_rows) < 1.05 * np.sqrt(np.mean((expected - new_rows.y) ** 2))


def test_cv_rmse_of_large_table_matches_test_rmse():
    fit = lrdash.select_model(simulate_curved(0, 12_000), "y")

    assert fit.typical_miss == pytest.approx(
        compute_rmse(fit, simulate_curved(1, 20_000)), rel=0.03
    )


@pytest.mark.parametrize(
    "keywords",
    [
        {"intercept": False},
        {"weights": "x4", "weighting": "1/x"},
        {"log": ["y", "x0"], "pairs": [("x1", "x2")]},
        {"degree": 2, "centre": ["x1"], "keep": ["x3"]},
        {"missing": "fill", "folds": 200},
        {"where": [("x3", ">", 2)], "derived": {"ratio": ("x3", "/", "x4")}, "holdout": 0.2},
    ],
)
def test_keywords_of_fit_are_kept(keywords):
    frame = simulate_curved(0)
    frame.loc[::17, "x1"] = np.nan
    fit = lrdash.select_model(frame, "y", **keywords)
    plain = lrdash.fit(frame, "y", lrdash.OLS(), **keywords)

    assert fit.training_data()[1].index.equals(plain.training_data()[1].index)
    assert list_changes(fit)
    assert fit.typical_miss < plain.typical_miss


@pytest.mark.parametrize("row_count", [3, 5, 8, 12])
def test_tiny_and_exact_tables_are_fitted(row_count):
    x = np.arange(1.0, row_count + 1)
    fit = lrdash.select_model(
        pd.DataFrame({"dose": x**1.5, "y": 1 + 2 * x**1.5}), "y", predictors=["dose"]
    )

    assert fit.selection_steps.empty
    assert_allclose(fit.coefficients["estimate"], [1, 2])


def test_listener_can_cancel_the_search():
    def cancel_halfway(fraction):
        if fraction >= 0.5:
            raise InterruptedError

    with progress.use_listener(cancel_halfway), pytest.raises(InterruptedError):
        lrdash.select_model(simulate_curved(0), "y")


@pytest.mark.slow
@pytest.mark.parametrize("row_count", [20, 60, 400])
def test_linear_data_is_seldom_changed(row_count):
    fits = [lrdash.select_model(simulate_linear(seed, row_count), "y") for seed in range(200)]
    unchanged_fraction = np.mean([fit.selection_steps.empty for fit in fits])

    assert unchanged_fraction >= 0.9


@pytest.mark.slow
def test_cv_rmse_is_unbiased_and_intervals_have_nominal_coverage():
    error_ratios = []
    is_covered = []
    prediction_coverages = []
    for seed in range(60):
        frame = simulate_curved(seed, 120)
        fit = lrdash.select_model(frame, "y")
        error_ratios.append(
            fit.typical_miss / compute_rmse(fit, simulate_curved(1000 + seed, 2000))
        )
        new_rows = simulate_curved(2000 + seed, 500)
        intervals = fit.predict(new_rows)
        prediction_coverages.append(new_rows.y.between(intervals.lower, intervals.upper).mean())
        true_effects = [
            1 + 2 * np.cos(frame.x0).mean(),
            0.5 + 0.3 * frame.x2.mean(),
            -0.5 + 0.3 * frame.x1.mean(),
            0,
            0,
        ]
        is_covered.append((fit.effects.lower < true_effects) & (true_effects < fit.effects.upper))

    assert 0.9 < np.median(error_ratios) < 1.1
    assert np.mean(is_covered) >= 0.9
    assert 0.94 < np.mean(prediction_coverages) < 0.98
