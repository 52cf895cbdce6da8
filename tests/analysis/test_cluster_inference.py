"""Clustered standard errors and degrees of freedom, against clubSandwich and by simulation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lrdash
from lrdash import OLS, Groups, Time
from lrdash.analysis.inference import cluster_covariance, cluster_tests
from lrdash.data import samples
from tests.simulate import compute_rejection_rate, simulate_groups, simulate_policy_panel


@pytest.fixture
def unbalanced_frame():
    """Groups with fewer and with more rows than terms, a group-level arm and a row-level site."""
    frame = simulate_groups(3, 24, slope=0.3, size=6)
    rng = np.random.default_rng(0)
    frame["arm"] = np.array(list("aaaabc"))[frame.subject % 6]
    frame["side"] = rng.choice(list("pqr"), len(frame))
    return frame.sample(frac=1, random_state=0)


def fit_clustered(frame, predictors, errors="auto", **keywords):
    return lrdash.fit(
        frame, "y", OLS(errors), predictors=predictors, structure=Groups("subject"), **keywords
    )


def test_default_t_tests_f_tests_and_effects_match_club_sandwich(
    unbalanced_frame, run_club_sandwich
):
    code = (
        "m <- lm(y ~ x + arm + side, d); v <- vcovCR(m, d$subject, 'CR2'); t <- coef_test(m, v);"
        "f <- function(i) unlist(Wald_test(m, constrain_zero(i), v)[c('Fstat', 'p_val')]);"
        "cat(t$SE, t$df_Satt, t$p_Satt, f(3:4), f(5:6), f(2:6))"
    )
    expected = run_club_sandwich(unbalanced_frame, code)
    std_errors, dfs, p_values, f_tests = np.reshape(expected, (4, 6))

    fit = fit_clustered(unbalanced_frame, ["x", "arm", "side"])
    assert fit.errors == "cr2"
    assert_allclose(fit.coefficients.std_error, std_errors, rtol=1e-8)
    assert_allclose(fit.coefficients.df, dfs, rtol=1e-8)
    assert_allclose(fit.coefficients.p_value, p_values, rtol=1e-8)
    assert_allclose(
        fit.anova.loc[["arm", "side"], ["f", "p_value"]].to_numpy().ravel(), f_tests[:4]
    )
    assert_allclose(fit.statistics[["f", "f_p_value"]], f_tests[4:])
    half_widths = stats.t.ppf(0.975, dfs) * std_errors
    assert_allclose(fit.effects.upper - fit.effects.estimate, half_widths[1:], rtol=1e-6)

    reduced = fit_clustered(unbalanced_frame, ["x", "arm"])
    table = lrdash.model_table({"reduced": reduced, "full": fit})
    assert table.full["F change"].startswith(f"{f_tests[2]:.4g} on 2 and")


def test_fixed_effects_tests_match_club_sandwich(unbalanced_frame, run_club_sandwich):
    code = (
        "m <- lm(y ~ x + side + factor(subject), d);"
        "t <- coef_test(m, 'CR2', cluster=d$subject, coefs=2:4); cat(t$SE, t$df_Satt)"
    )
    std_errors, dfs = np.reshape(run_club_sandwich(unbalanced_frame, code), (2, 3))
    table = fit_clustered(unbalanced_frame, ["x", "side", "subject"]).coefficients[-3:]
    assert_allclose(table.std_error, std_errors, rtol=1e-7)
    assert_allclose(table.df, dfs, rtol=1e-7)


@pytest.mark.parametrize(
    ("module", "limit", "value"),
    [
        (cluster_covariance, "MAX_STORED_FACTOR_CELLS", 100),
        (cluster_tests, "MAX_PAIR_TERM_CELLS", 0),
    ],
)
def test_approximate_df_of_large_models_is_within_20_percent(monkeypatch, module, limit, value):
    frame = simulate_groups(0, 200, size=5)
    frame["treated"] = frame.subject < 104
    exact = fit_clustered(frame, ["x", "treated"]).coefficients
    monkeypatch.setattr(module, limit, value)
    approximate = fit_clustered(frame, ["x", "treated"]).coefficients
    assert_allclose(approximate.std_error, exact.std_error)
    assert not np.array_equal(approximate.df, exact.df)
    assert_allclose(approximate.df["treated"], exact.df["treated"], rtol=0.2)
    # Where no group dominates, the critical value hardly depends on the degrees of freedom.
    assert_allclose(approximate.upper - exact.estimate, exact.upper - exact.estimate, rtol=0.2)


@pytest.mark.parametrize("errors", ["auto", "cr1", "cr3"])
def test_coefficient_determined_by_one_group_has_no_test_and_a_reason(shared, errors):
    frame = pd.read_csv(shared / "cases/models/one_treated_group.csv")
    fit = lrdash.fit(frame, "y", OLS(errors), predictors=["policy", "state", "year"])
    assert np.isfinite(fit.coefficients.estimate["policy"])
    assert fit.coefficients.loc["policy", ["std_error", "p_value", "lower"]].isna().all()
    assert np.isnan(fit.effects.lower["policy"])
    assert np.isnan(fit.anova.p_value["policy"])
    assert np.isfinite(fit.coefficients.p_value["year"])
    assert any("test for policy: one group of state alone" in note for note in fit.notes)


def test_cr1_does_not_count_nested_fixed_effects(shared):
    frame = pd.read_csv(shared / "cases/models/fixed_effects_cr1.csv")
    fit = lrdash.fit(frame, "y", OLS("cr1"), predictors=["x", "firm"], structure=Groups("firm"))
    assert fit.coefficients.std_error["x"] == pytest.approx(0.276, abs=5e-4)
    assert fit.coefficients.p_value.drop("x").isna().all()

    copied = frame.assign(name="name of " + frame.firm)
    copy_fit = lrdash.fit(
        copied, "y", OLS("cr1"), predictors=["x", "name"], structure=Groups("firm")
    )
    assert_allclose(copy_fit.coefficients.std_error["x"], fit.coefficients.std_error["x"])

    pooled = lrdash.fit(frame, "y", OLS("cr1"), predictors=["x"], structure=Groups("firm"))
    table = lrdash.model_table({"pooled": pooled, "within": fit})
    assert "F change" not in table.index  # clustering cannot test the fixed effects


def test_default_is_cr1_only_if_no_group_has_much_leverage():
    frame = simulate_groups(0, 20_000, size=3)
    frame["treated"] = frame.subject < 102
    fast = fit_clustered(frame, ["x"])
    assert fast.errors == "cr1"
    exact = fit_clustered(frame, ["x"], "cr2")
    assert_allclose(fast.coefficients.upper, exact.coefficients.upper, rtol=0.005)
    assert fit_clustered(frame, ["x", "treated"]).coefficients.df["treated"] < 1.1


def test_time_order_on_a_panel_keeps_clustered_errors():
    frame = simulate_policy_panel(0, treated_count=10)
    grouped = lrdash.fit(frame, "y", OLS(), predictors=["x"])
    ordered = lrdash.fit(frame, "y", OLS(), predictors=["x"], structure=Time("year"))
    assert grouped.structure == Groups("state")
    assert_allclose(ordered.coefficients, grouped.coefficients)


@pytest.mark.slow
@pytest.mark.parametrize("treated_count", [1, 2, 3, 10])
@pytest.mark.parametrize("predictors", [["x", "year"], ["x", "state", "year"]])
def test_type_i_error_rate_with_few_treated_groups_does_not_exceed_8_percent(
    treated_count, predictors
):
    frames = (simulate_policy_panel(seed, treated_count) for seed in range(300))
    assert compute_rejection_rate(frames, predictors=predictors) <= 0.08


@pytest.mark.slow
@pytest.mark.parametrize("group_count", [6, 10, 20])
def test_type_i_error_rate_with_weak_group_effects_does_not_exceed_8_percent(group_count):
    frames = (simulate_groups(seed, group_count, share=0.1) for seed in range(400))
    assert compute_rejection_rate(frames) <= 0.08


@pytest.mark.slow
def test_power_on_balanced_groups_is_close_to_that_of_t_test_on_group_means():
    frames = [simulate_policy_panel(seed, 10, effect=1) for seed in range(200)]
    p_values = []
    for frame in frames:
        period_means = frame.groupby(["state", frame.year >= 2015]).y.mean().unstack()
        changes = period_means[True] - period_means[False]
        p_values.append(stats.ttest_ind(changes[:10], changes[10:]).pvalue)
    reference_power = np.mean(np.array(p_values) < 0.05)
    power = compute_rejection_rate(frames, predictors=["x", "state", "year"])
    assert reference_power > 0.5
    assert power >= reference_power - 0.05


def test_panel_in_time_order_accepts_each_type_of_clustered_error():
    firms = samples.load("grunfeld")
    method = lrdash.OLS("cr1")
    keywords = {"predictors": ["value", "capital"]}
    by_time = lrdash.fit(firms, "invest", method, structure=lrdash.Time("year"), **keywords)
    by_firm = lrdash.fit(firms, "invest", method, structure=lrdash.Groups("firm"), **keywords)
    pd.testing.assert_frame_equal(by_time.coefficients, by_firm.coefficients)
