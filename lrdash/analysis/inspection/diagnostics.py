"""Residual diagnostics: influence measures, and findings that name a problem and its remedies."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from scipy import special

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.inference import residual_tests
from lrdash.analysis.inference.ols_inference import OLSInference
from lrdash.analysis.inference.unit_roots import find_spurious_regression
from lrdash.analysis.models.base import has_unit_leverage
from lrdash.data.design.matrix import Design
from lrdash.data.structure import Groups
from lrdash.utils.arrays import (
    Array,
    Indices,
    compress_codes,
    compute_group_means,
    iter_blocks,
    subsample_rows,
)
from lrdash.utils.formatting import format_list, format_number, format_rows
from lrdash.utils.threads import single_threaded_blas

MIN_DIAGNOSED_ROWS = 8
MAX_NONLINEARITY_ROWS = 10_000
MAX_NONLINEARITY_PREDICTORS = 40
MAX_LACK_OF_FIT_PREDICTORS = 5
MAX_LISTED_OUTLIERS = 5
MAX_VIF = 10

# Significance levels are strict, because every model undergoes several tests.
HETEROSKEDASTICITY_ALPHA = 0.01
NONLINEARITY_ALPHA = 0.005


class Remedy(Enum):
    """A fix that a page can offer. Changes of terms are validated first, by `suggest_changes`."""

    ROBUST_ERRORS = auto()
    EXCLUDE_ROWS = auto()
    RIDGE = auto()
    DIFFERENCES = auto()


@dataclass(frozen=True)
class Finding:
    """A problem with a model. `row_labels` identifies the rows that `text` names."""

    text: str
    remedies: tuple[Remedy, ...] = ()
    row_labels: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Influence:
    """Least-squares diagnostics. Each array has a value for each training row.

    breusch_pagan: the statistic and p-value of Koenker's studentised Breusch–Pagan test.
    """

    standardised_residual: Array
    leverage: Array
    cooks_distance: Array
    breusch_pagan: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """The residuals of one model, and the problems that they show.

    rows: (n,) the training rows, or a sample of them.
    fitted: (n,) their fitted values.
    weighted_residuals: (n,) their residuals times √weight, ideally of constant variance.
    influence: None unless the method is least squares and the fit is not exact.
    """

    rows: Indices
    fitted: Array
    weighted_residuals: Array
    influence: Influence | None
    findings: tuple[Finding, ...]


@single_threaded_blas
def diagnose_residuals(model: FittedModel) -> Diagnosis:
    """Return the residuals of `model`, with the finding of each check that it fails."""
    design = model.design
    inference = model.inference
    rows, fitted = model.compute_fitted_values()
    residuals = (design.y[rows] - fitted) * np.sqrt(design.get_weights(rows))
    # The residuals of an exact fit are rounding error, whose patterns mean nothing.
    mean_weight = design.get_weights(rows).mean()
    target_scale = np.sqrt(model.validated_path.baseline.mean_square * mean_weight)
    has_noise = residuals.std() > 1e-10 * target_scale
    if model.has_diverged:
        text = "The descent diverged, so these residuals say nothing of the data."
        return Diagnosis(rows, fitted, residuals, None, (Finding(text),))

    influence = None
    if inference and inference.residual_df and has_noise:
        influence = _compute_influence(inference)
    findings: list[Finding | None] = []
    if design.leakage_warning:
        findings.append(Finding(design.leakage_warning))
    findings.append(check_against_mean_predictor(model))
    if has_noise and len(rows) >= MIN_DIAGNOSED_ROWS:
        if inference and influence:
            findings.append(_check_spurious_regression(inference))
            findings.append(_check_influential_row(inference, influence))
            findings.append(_check_collinearity(inference))
        findings.append(_check_linearity(model, rows, fitted, residuals))
        findings.append(_check_heteroskedasticity(model, fitted, residuals, influence))
        reported_labels = {label for finding in findings if finding for label in finding.row_labels}
        findings.append(_check_outliers(model, rows, residuals, influence, reported_labels))
    return Diagnosis(rows, fitted, residuals, influence, tuple(filter(None, findings)))


def list_findings(model: FittedModel) -> tuple[Finding, ...]:
    """Return only the findings of `diagnose_residuals`, which are small enough to cache."""
    return diagnose_residuals(model).findings


def check_against_mean_predictor(model: FittedModel) -> Finding | None:
    """Return a finding if a model with no intercept has a clearly larger CV error than the mean.

    Such a model's R² is uncentred, so it can be high even though the model is useless.
    """
    baseline = model.validated_path.baseline
    mse = model.validated_path.curve.mse[model.index]
    if baseline.is_centred or not mse > 1.2 * baseline.mean_predictor_mse > 0:
        return None
    rmse_ratio = (mse / baseline.mean_predictor_mse) ** 0.5
    return Finding(
        "With no intercept, the model does worse than predicting the mean: its error is "
        f"{format_number(rmse_ratio, 2)} times as large. Its R² is measured from zero, which "
        "hides that. Turn the intercept on."
    )


def _compute_influence(inference: OLSInference) -> Influence:
    residuals, leverage = inference.compute_residuals_and_leverage()
    breusch_pagan = _compute_breusch_pagan_test(inference, residuals)
    # A row with leverage 1 is fitted exactly. Dividing by infinity gives it zeros instead of 0/0.
    variance_factors = np.where(has_unit_leverage(leverage), np.inf, 1 - leverage)
    standardised = np.divide(residuals, inference.sigma * np.sqrt(variance_factors), out=residuals)
    cooks_distance = standardised**2 * leverage / variance_factors / inference.parameter_count
    return Influence(standardised, leverage, cooks_distance, breusch_pagan)


def _compute_breusch_pagan_test(inference: OLSInference, residuals: Array) -> tuple[float, float]:
    design = inference.design
    basis_scale = inference.path.subset.total_weight**0.5  # gives the basis entries an RMS of 1
    basis_blocks = (
        basis_scale * inference.to_orthonormal_basis(design.encode_rows(design.train_rows[block]))
        for block in iter_blocks(len(residuals), inference.coefficient_count)
    )
    return residual_tests.compute_koenker_test((residuals / inference.sigma) ** 2, basis_blocks)


def _compute_correlation(x: Array, y: Array) -> tuple[float, float]:
    """Return Pearson's r and its two-sided p-value."""
    x_sd = x.std()
    y_sd = y.std()
    if not x_sd or not y_sd:
        return 0.0, 1.0
    r = float(np.clip(np.mean((x - x.mean()) / x_sd * (y - y.mean()) / y_sd), -1, 1))
    df = len(x) - 2
    return r, float(special.betainc(df / 2, 0.5, 1 - r * r))


def _check_heteroskedasticity(
    model: FittedModel, fitted: Array, residuals: Array, influence: Influence | None
) -> Finding | None:
    r, p_value = _compute_correlation(fitted, np.abs(residuals))
    remedies = (Remedy.ROBUST_ERRORS,) if model.covariance_type == "classical" else ()
    if p_value < HETEROSKEDASTICITY_ALPHA and abs(r) > 0.1:
        direction = "grows" if r > 0 else "shrinks"
        return Finding(f"The residual spread {direction} with the fitted value.", remedies)
    if influence and influence.breusch_pagan[1] < HETEROSKEDASTICITY_ALPHA:
        return Finding("The residual spread depends on the predictors.", remedies)
    return None


def _check_linearity(
    model: FittedModel, rows: Indices, fitted: Array, residuals: Array
) -> Finding | None:
    """Test a sample of the rows for lack of fit and, if there is none, for curvature."""
    sample = subsample_rows(np.arange(len(rows)), MAX_NONLINEARITY_ROWS)
    if finding := _check_lack_of_fit(model, rows[sample], residuals[sample]):
        return finding
    return _check_curvature(model.design, rows[sample], fitted[sample], residuals[sample])


def _check_lack_of_fit(model: FittedModel, rows: Indices, residuals: Array) -> Finding | None:
    """Compare the residuals with the pure error of replicates: rows with equal predictors."""
    design = model.design
    has_few_predictors = len(design.values) <= MAX_LACK_OF_FIT_PREDICTORS
    if not model.inference or not has_few_predictors or design.clusters is not None:
        return None
    predictor_values = np.transpose([values[rows] for values in design.values.values()])
    weights = design.get_weights(rows)
    f_statistic, df, pure_error_df, p_value = residual_tests.compute_lack_of_fit_test(
        predictor_values, residuals / np.sqrt(weights), weights, model.inference.parameter_count
    )
    has_enough_replicates = pure_error_df >= len(rows) / 4
    # The excess sum of squares must be more than 2% of the pure error's.
    is_substantial = (f_statistic - 1) * df > 0.02 * pure_error_df
    if not (p_value < NONLINEARITY_ALPHA and has_enough_replicates and is_substantial):
        return None
    return Finding(
        f"Lack of fit: rows with the same {format_list(design.encoders)} agree with each "
        f"other much better than with the model (F = {format_number(f_statistic)} on {df:,} and "
        f"{pure_error_df:,} df)."
    )


def _check_curvature(
    design: Design, rows: Indices, fitted: Array, residuals: Array
) -> Finding | None:
    """Test the residuals for a smooth trend in each numeric predictor and in the fitted value."""
    if isinstance(design.structure, Groups) and design.clusters is not None:
        # Without demeaning, a few outlying groups would look like a curve.
        groups = compress_codes(design.clusters[rows])
        residuals = residuals - compute_group_means(groups, residuals)[groups]

    def measure_correlation(name: str) -> float:
        r, _ = _compute_correlation(design.values[name][rows], fitted)
        return abs(r)

    encoders = design.encoders
    names = [name for name, encoder in encoders.items() if encoder.kind in ("number", "date")]
    if len(names) > MAX_NONLINEARITY_PREDICTORS:
        names.sort(key=lambda name: -measure_correlation(name))
        names = names[:MAX_NONLINEARITY_PREDICTORS]
    axes = [(encoders[name].label, design.values[name][rows]) for name in names]
    if len(encoders) > 1:
        axes.append(("the fitted value", fitted))

    test_results = []
    for label, values in axes:
        explained_fraction, p_value = residual_tests.compute_smooth_test(values, residuals)
        test_results.append((explained_fraction, p_value, label))
    # Dependent rows form patterns by chance, so they need a larger effect.
    min_explained_fraction = 0.01 if design.clusters is None else 0.03
    labels = [
        label
        for explained_fraction, p_value, label in sorted(test_results, reverse=True)
        if p_value < NONLINEARITY_ALPHA / len(axes) and explained_fraction > min_explained_fraction
    ]
    if not labels:
        return None
    return Finding(
        f"The residuals show a nonlinear pattern along {format_list(labels, 4)}, so the fit "
        "misses a curve."
    )


def _check_spurious_regression(inference: OLSInference) -> Finding | None:
    term_names = find_spurious_regression(inference)
    if not term_names:
        return None
    names = format_list([inference.design.target.label, *term_names])
    return Finding(
        f"{names} may be a spurious regression: unrelated random walks often seem correlated.",
        (Remedy.DIFFERENCES,),
    )


def _check_influential_row(inference: OLSInference, influence: Influence) -> Finding | None:
    """Report the row with the largest Cook's distance, and the slope that it changes the most."""
    row_index = int(influence.cooks_distance.argmax())
    # In a small sample, some row nearly always has a distance of 0.5.
    threshold = 0.5 if len(influence.cooks_distance) > 30 else 1
    if influence.cooks_distance[row_index] < threshold:
        return None

    # DFBETA is the change in the estimates that is due to this row. Slopes are compared in
    # proportion to their standard errors, as in DFBETAS.
    inverse_root = inference.solution.inverse_root
    basis_rows, residual, leverage = inference.sandwich_input.take_rows(np.array([row_index]))
    design = inference.design
    copy_count = np.count_nonzero(design.train_rows == design.train_rows[row_index])  # its count
    if has_unit_leverage(copy_count * leverage).any():  # a coefficient rests on this row alone
        return None
    dfbeta = inverse_root @ basis_rows[0] * copy_count * residual / (1 - copy_count * leverage)
    scaled_changes = np.abs(dfbeta / np.linalg.norm(inverse_root, axis=1))
    first_slope_index = inference.term_offset
    coefficient_index = first_slope_index + int(scaled_changes[first_slope_index:].argmax())

    estimate = inference.solution.estimates[coefficient_index]
    estimate_without_row = estimate - dfbeta[coefficient_index]
    verb = _describe_ratio(estimate / estimate_without_row if estimate_without_row else np.inf)
    (label,) = design.get_row_labels(design.train_rows[[row_index]]).tolist()
    return Finding(
        f"Row {label} alone {verb} the {inference.coefficient_names[coefficient_index]} "
        f"coefficient ({format_number(estimate)} with it, "
        f"{format_number(estimate_without_row)} without): leave it out?",
        (Remedy.EXCLUDE_ROWS,),
        (label,),
    )


def _describe_ratio(ratio: float) -> str:
    """Return the verb for multiplying a coefficient by `ratio`."""
    if -np.inf < ratio < 0:
        return "flips"
    if 0.4 < ratio < 0.6:
        return "halves"
    if 1.8 < ratio < 2.3:
        return "doubles"
    return "moves"


def _check_outliers(
    model: FittedModel,
    rows: Indices,
    residuals: Array,
    influence: Influence | None,
    reported_labels: set[int],
) -> Finding | None:
    """Apply the Bonferroni outlier test, skipping rows that another finding already names."""
    if model.inference and influence:
        magnitudes = np.abs(influence.standardised_residual)
        parameter_count = model.inference.parameter_count
    else:
        magnitudes = np.abs(residuals / np.sqrt(np.mean(residuals**2)))
        parameter_count = 1
    df = max(len(rows) - parameter_count, 2)
    # The two-sided 1% critical value t is for externally studentised residuals. The threshold is
    # its equivalent for internally studentised ones.
    t = special.stdtrit(df - 1, 1 - 0.005 / len(rows))
    threshold = t * np.sqrt(df / (df - 1 + t * t))
    outlier_rows = np.unique(rows[magnitudes > threshold])  # a count weight repeats a row
    outlier_labels = model.design.get_row_labels(outlier_rows).tolist()
    labels = tuple(label for label in outlier_labels if label not in reported_labels)
    if not labels:
        return None
    if len(labels) > MAX_LISTED_OUTLIERS:
        return Finding(
            f"{len(labels):,} rows lie much further from the fit than normal noise would put them."
        )
    verb, pronoun = ("lies", "it") if len(labels) == 1 else ("lie", "them")
    text = (
        f"{format_rows(labels)} {verb} far from the fit: check {pronoun}, or leave {pronoun} out?"
    )
    return Finding(text[0].upper() + text[1:], (Remedy.EXCLUDE_ROWS,), labels)


def _check_collinearity(inference: OLSInference) -> Finding | None:
    design = inference.design
    # Powers, interactions and indicators are correlated by construction, which is harmless.
    exempt_columns = {
        name for term in design.terms if not term.is_linear_numeric for name in term.columns
    }
    collinear_names = [
        design.term_names[term_index]
        for term_index, vif in zip(inference.retained_terms, inference.vif, strict=True)
        if vif > MAX_VIF and design.terms[term_index].columns[0] not in exempt_columns
    ]
    if len(collinear_names) < 2 or not inference.has_intercept:
        return None
    return Finding(
        f"{format_list(collinear_names)} are collinear (VIF above {MAX_VIF}), so their separate "
        "coefficients are unstable. Predictions are not harmed; ridge stabilises the coefficients.",
        (Remedy.RIDGE,),
    )
