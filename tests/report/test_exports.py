"""Exported Python scripts and CSV files."""

import csv
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.data import samples
from lrdash.data.generator import Recipe
from lrdash.report import tables
from lrdash.report.exports import csv_export
from lrdash.report.exports.script import LoadingCode, build_script, build_sklearn_script
from tests.common import METHODS, get_scaled_coefficients, make_regression_frame

# Non-default options of `lrdash.fit` for the penguins data, which a script must reproduce.
PENGUIN_OPTIONS = {
    "predictors": ["species", "bill_length_mm", "flipper_length_mm", "sex"],
    "log": ["body_mass_g", "flipper_length_mm"],
    "powers": {"bill_length_mm": 2},
    "pairs": [("species", "bill_length_mm")],
    "references": {"species": "Gentoo"},
    "pool_below": 100,
    "missing": "fill",
    "leave_out": [7],
    "holdout": 0.2,
    "folds": 5,
    "seed": 3,
    "rule": "1se",
    "weights": "bill_depth_mm",
}


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.title)
def test_script_reproduces_scores_from_original_file(method, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file_name = "it's here.csv"  # the script must quote the apostrophe
    read_options = {"decimal": ",", "types": {"year": "category"}}
    samples.load("penguins").to_csv(file_name, sep=";", decimal=",", index=False, encoding="utf-8")
    frame = lrdash.read_table(file_name, **read_options).frame
    fit = lrdash.fit(frame, "body_mass_g", method, **PENGUIN_OPTIONS)

    code = build_script(get_fitted_model(fit), LoadingCode.from_file(file_name, read_options))
    namespace = {}
    exec(code, namespace)
    pd.testing.assert_frame_equal(namespace["fit"].scores, fit.scores, check_exact=True)


@pytest.mark.parametrize(
    "sample",
    [pytest.param("wave", marks=pytest.mark.slow), Recipe(predictors=3)],
    ids=["bundled", "generated"],
)
def test_script_for_sample_prints_coefficients_in_new_process(sample):
    frame = samples.load(sample) if isinstance(sample, str) else sample.draw()
    fit = lrdash.fit(frame, "y", lrdash.Lasso()).at(0.0123)
    code = build_script(get_fitted_model(fit), LoadingCode.from_sample(sample, ()))
    output = subprocess.check_output([sys.executable, "-X", "utf8", "-c", code], encoding="utf-8")
    assert fit.coefficients.to_string() in output


@pytest.mark.parametrize(
    "method", [lrdash.Ridge(5), lrdash.Lasso(0.2), lrdash.ElasticNet(0.2, 0.3)], ids=repr
)
@pytest.mark.parametrize("term_count", [1, 4])
@pytest.mark.parametrize(
    "options",
    [{}, {"scaling": "variance", "weights": "w"}, {"scaling": "none", "intercept": False}],
    ids=str,
)
def test_scikit_learn_script_reproduces_coefficients(method, term_count, options):
    frame = make_regression_frame(term_count=term_count).assign(w=np.linspace(1, 3, 60))
    fit = lrdash.fit(frame, "y", method, predictors=frame.columns[:term_count], **options)
    loading_code = LoadingCode(imports="", expression="input_frame")
    namespace = {"input_frame": frame}
    exec(build_sklearn_script(get_fitted_model(fit), loading_code), namespace)
    assert_allclose(namespace["model"].coef_, get_scaled_coefficients(fit), atol=1e-7)


def test_csv_escapes_formulas_and_keeps_full_precision():
    formula_names = ["=1+1", "+x", "-2+3", "@SUM(A1)", " =cmd"]
    quoted_name = 'say "hi", twice\n'
    frame = make_regression_frame(term_count=6)
    frame.columns = [*formula_names, quoted_name, "y"]
    fit = lrdash.fit(frame, "y", lrdash.OLS())

    data = csv_export.to_csv(tables.build_coefficient_table(get_fitted_model(fit)))
    _header, *rows = csv.reader(io.StringIO(data.decode("utf-8-sig")))
    _intercept, *term_names = [row[0] for row in rows]
    escaped_names = [f"'{name}" for name in formula_names]
    assert term_names == [*escaped_names, quoted_name]
    assert [float(row[1]) for row in rows] == fit.coefficients["estimate"].tolist()
