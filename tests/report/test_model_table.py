"""`lrdash.model_table`, the regression table with one column per model, and its exports."""

import io

import openpyxl
import pytest
import statsmodels.formula.api as smf

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.report.exports import table_formats
from lrdash.report.model_column import ModelColumn
from lrdash.report.model_table import ModelTable
from tests.common import make_regression_frame


def fit_nested_models(frame, errors="classical", **full_model_options):
    method = lrdash.OLS(errors)
    return {
        "base": lrdash.fit(frame, "y", method, predictors=["x1"]),
        "full": lrdash.fit(frame, "y", method, predictors=["x1", "x2", "x3"], **full_model_options),
    }


def test_hierarchical_regression_matches_published_hsb2_results(shared):
    frame = lrdash.read_table(shared / "reference/studies/hsb2.csv").frame
    fits = {
        "base": lrdash.fit(frame, "write", lrdash.OLS(), predictors=["read"]),
        "full": lrdash.fit(frame, "write", lrdash.OLS(), predictors=["read", "math"]),
    }
    table = lrdash.model_table(fits)
    assert table.loc["R²"].to_dict() == {"base": "0.3561", "full": "0.4441"}
    assert table.loc["F change"].tolist() == ["", "31.17 on 1 and 197 df"]
    assert table.loc["ΔR²", "full"] == "0.08796"
    assert table.loc["p of the change", "full"] == "<0.001"


@pytest.mark.parametrize(("errors", "cov_type"), [("classical", "nonrobust"), ("hc3", "HC3")])
def test_standard_error_and_f_change_match_statsmodels(errors, cov_type):
    frame = make_regression_frame()
    column = lrdash.model_table(fit_nested_models(frame, errors))["full"]
    reference = smf.ols("y ~ x1 + x2 + x3", frame).fit(cov_type=cov_type, use_t=True)
    expected_f = reference.f_test("x2 = 0, x3 = 0").fvalue
    assert column["x2, standard error"] == f"({reference.bse.x2:#.4g})"
    assert column["F change"].startswith(f"{expected_f:#.4g} on 2")


def test_f_change_is_omitted_for_models_with_different_rows_or_targets():
    frame = make_regression_frame()
    different_rows_table = lrdash.model_table(fit_nested_models(frame, leave_out=[3]))
    assert "The models use different rows." in different_rows_table.attrs["note"]
    assert "F change" not in different_rows_table.index

    positive_frame = frame.assign(y=frame.y.abs())
    different_targets_table = lrdash.model_table(fit_nested_models(positive_frame, log=["y"]))
    assert "F change" not in different_targets_table.index


def test_r2_change_is_omitted_between_centred_and_uncentred_r2():
    frame = make_regression_frame()
    frame["y"] += 500
    fits = {
        "no intercept": lrdash.fit(frame, "y", lrdash.OLS(), intercept=False),
        "intercept": lrdash.fit(frame, "y", lrdash.OLS(), intercept=True),
    }
    table = lrdash.model_table(fits)
    assert table.loc["p of the change", "intercept"] == "<0.001"
    assert "ΔR²" not in table.index


def test_lasso_and_lwlr_columns_omit_undefined_statistics():
    frame = make_regression_frame()
    fits = {
        "lasso": lrdash.fit(frame, "y", lrdash.Lasso()),
        "lwlr": lrdash.fit(frame, "y", lrdash.LWLR()),
    }
    table = lrdash.model_table(fits)
    assert table.loc["x1", "lwlr"] == ""
    assert table.loc["n", "lwlr"] == table.loc["n", "lasso"]
    assert "x1, standard error" not in table.index


@pytest.mark.parametrize("fits", [{}, [], {"a": 1}], ids=repr)
def test_invalid_fits_argument_is_rejected(fits):
    with pytest.raises(lrdash.DataError, match=r"^fits.*a dict of one or more fits by name"):
        lrdash.model_table(fits)


def test_user_text_is_escaped_in_html_latex_and_xlsx():
    name = r"=1+1 <b>&_\input{x}"  # used as the name of both a predictor and the model
    frame = make_regression_frame().rename(columns={"x1": name})
    model = get_fitted_model(lrdash.fit(frame, "y", lrdash.OLS()))
    table = ModelTable(
        {name: ModelColumn.from_model(model), "other": ModelColumn.from_model(model)}
    ).to_sections()

    assert "<b>" not in table_formats.to_html(table)
    assert table_formats.to_latex(table).count(r"=1+1 $<$b$>$\&\_\textbackslash{}input\{x\}") == 2
    sheet = openpyxl.load_workbook(io.BytesIO(table_formats.to_xlsx(table))).active
    for address in ("B1", "A4"):
        assert sheet[address].value == name
        assert sheet[address].data_type == "s"  # a string, not a formula


def test_statistics_and_decimals_are_chosen():
    frame = make_regression_frame()
    table = lrdash.model_table(fit_nested_models(frame), ["b", "beta", "interval", "p"], decimals=2)
    reference = smf.ols("y ~ x1", frame).fit()
    lower, upper = reference.conf_int().loc["x1"]
    column = table["base"].str.replace("−", "-")
    assert column["x1, 95% CI"] == f"[{lower:.2f}, {upper:.2f}]"
    assert column["x1, β"] == f"{frame.x1.corr(frame.y):.2f}"
    assert column["Adjusted R²"] == f"{reference.rsquared_adj:.2f}"
    assert "x1, standard error" not in table.index


def test_common_rows_give_r2_change_despite_missing_values():
    frame = make_regression_frame()
    frame.loc[:9, "x3"] = None
    assert "ΔR²" not in lrdash.model_table(fit_nested_models(frame)).index
    table = lrdash.model_table(fit_nested_models(frame), decimals=6, common_rows=True)
    base, full = (
        smf.ols(formula, frame.dropna()).fit() for formula in ("y ~ x1", "y ~ x1 + x2 + x3")
    )
    assert table.loc["ΔR²", "full"] == f"{full.rsquared - base.rsquared:.6f}"


@pytest.mark.parametrize("levels", [[1, 2], ["a", "b", "c"], [True, False]])
def test_model_for_each_level_and_slope_test_match_statsmodels(levels):
    frame = make_regression_frame().assign(arm=lambda frame: levels * (len(frame) // len(levels)))
    fit = lrdash.fit(frame, "y", lrdash.OLS("classical"), predictors=["x1", "x2", "arm"])
    table = lrdash.model_table({"all": fit}, decimals=4, by="arm")
    slopes = [smf.ols("y ~ x1 + x2", rows).fit().params.x1 for _, rows in frame.groupby("arm")]
    assert [float(cell.strip("*").replace("−", "-")) for cell in table.loc["x1"]] == pytest.approx(
        slopes, abs=1e-4
    )
    reduced, full = (smf.ols(f"y ~ (x1 + x2) {sign} C(arm)", frame).fit() for sign in "+*")
    statistic, _, df = full.compare_f_test(reduced)
    assert f"F({df:.0f}, {full.df_resid:.0f}) = {statistic:.2f}" in table.attrs["note"]


def test_fixed_effects_have_yes_or_no_rows():
    frame = make_regression_frame().assign(unit=lambda frame: frame.index // 5)
    fits = {
        name: lrdash.fit(frame, "y", lrdash.OLS(), predictors=["x1"], absorb=absorb)
        for name, absorb in (("pooled", []), ("within", ["unit"]))
    }
    table = lrdash.model_table(fits)
    assert table.loc["unit fixed effects"].tolist() == ["No", "Yes"]
    assert table.loc["Groups"].tolist() == ["", "12"]


def test_decimals_may_be_a_float_with_an_integer_value():
    fits = fit_nested_models(make_regression_frame())
    assert lrdash.model_table(fits, decimals=2.0).equals(lrdash.model_table(fits, decimals=2))


@pytest.mark.parametrize(
    ("column", "expected"),
    [("FirmID", "firm"), ("firm_id", "firm"), ("firm's id", "group (firm's id)")],
)
def test_note_names_the_groups_without_garbling_their_column(column, expected):
    frame = make_regression_frame().assign(**{column: lambda frame: frame.index // 5})
    fit = lrdash.fit(frame, "y", lrdash.OLS(), predictors=["x1"], structure=lrdash.Groups(column))
    assert f"The RMSE is for a new {expected}." in lrdash.model_table({"base": fit}).attrs["note"]
