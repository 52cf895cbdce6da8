"""Slices of a model: its predictions along one predictor, with the others at typical values."""

from dataclasses import dataclass, replace

import numpy as np

from lrdash.analysis.fitted_model import FittedModel, fit_model
from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.models.linear import fit_least_squares
from lrdash.analysis.models.local import MAX_RELATIVE_VARIANCE, LocalPath
from lrdash.analysis.models.scaling import fit_scaling
from lrdash.data.columns import extract_columns
from lrdash.data.design.matrix import Design
from lrdash.data.generator import Recipe
from lrdash.methods.lwlr.local_fits import LocalFits
from lrdash.utils import progress
from lrdash.utils.arrays import Array, Indices, compute_column_norms

SIMULATION_POINT_COUNT = 120
SIMULATION_SEED_STRIDE = 10_000


def list_slice_axes(design: Design) -> list[str]:
    """Return the predictors that a slice can follow: those that vary and are not categories."""
    return [
        name
        for name, encoder in design.encoders.items()
        if encoder.kind != "category" and encoder.low < encoder.high
    ]


def rank_terms_by_correlation(folds: Folds) -> list[int]:
    """Return the indices of the varying terms, by decreasing |correlation| with the target.

    All numeric terms come before the indicators of categories.
    """
    scaling, problem = fit_scaling(folds.all_rows, "sd")
    scaled_correlations = np.abs(problem.y @ problem.z) / compute_column_norms(problem.z)
    order = np.argsort(-scaled_correlations, kind="stable")
    term_indices = np.flatnonzero(scaling.is_varying)[order].tolist()
    terms = folds.design.terms
    return sorted(term_indices, key=lambda index: terms[index].level is not None)


def find_top_correlated_axis(folds: Folds) -> str | None:
    """Return the slice axis that is most correlated with the target, or None if there is none.

    An axis with only two values is selected only if all are like that.
    """
    all_axes = set(list_slice_axes(folds.design))
    axes = {name for name in all_axes if not folds.design.find_discrete_values(name)} or all_axes
    terms = folds.design.terms
    ranked_names = (terms[index].columns[0] for index in rank_terms_by_correlation(folds))
    return next((name for name in ranked_names if name in axes), None)


def find_typical_row(model: FittedModel) -> dict[str, float]:
    """Return a typical value of each predictor, on the model's scale.

    If the model cannot predict that combination of values, the result is instead the training row
    with the median target.
    """
    design = model.design
    typical = {name: np.array([value]) for name, value in design.typical_values.items()}
    is_observed = design.has_observed_cells(typical, 1)
    if is_observed and model.fitted_path.mask_estimable_rows(design.encode_values(typical))[0]:
        return design.typical_values
    median_rank = len(design.train_rows) // 2
    median_index = np.argpartition(design.y[design.train_rows], median_rank)[median_rank]
    row = design.train_rows[median_index]
    return {name: float(values[row]) for name, values in design.values.items()}


def make_predictor_grid(design: Design, name: str, point_count: int) -> Array:
    """Return evenly spaced values over a predictor's training range, on the model's scale.

    A predictor with only two values has no others, so the result is those two.
    """
    if discrete_values := design.find_discrete_values(name):
        return np.array(list(discrete_values.values()))
    values = design.values[name][design.train_rows]
    return np.linspace(values.min(), values.max(), point_count)


def compute_partial_residuals(folds: Folds, name: str, rows: Indices) -> Array:
    """Return the target at (n,) `rows`, adjusted to typical values of all predictors but `name`.

    The adjustment uses a least-squares fit. It is skipped if there are too few rows for one.
    """
    design = folds.design
    if len(design.encoders) == 1 or len(design.terms) >= len(design.train_rows):
        return design.y[rows]
    ols_path = fit_least_squares(folds.all_rows)
    slice_predictions = ols_path.predict(design.encode_along(name, design.values[name][rows]), 0)
    return design.y[rows] - ols_path.predict_rows(rows, 0) + slice_predictions


@dataclass(frozen=True, eq=False)
class LocalCurves:
    """Slices of LWLR at several bandwidths.

    x: (points,) values of the predictor.
    fits: the local fits, as (bandwidths, points) arrays.
    """

    x: Array
    fits: LocalFits

    def mask_unreliable(self, index: int, weight: float) -> Array:
        """Return one (points,) curve, with NaN wherever its bandwidth covers too few rows.

        index: the index of the bandwidth.
        weight: the weight of a typical row.
        """
        fits = self.fits[index]
        is_reliable = fits.is_supported & (fits.variance * weight < MAX_RELATIVE_VARIANCE)
        return np.where(is_reliable, fits.fitted_values, np.nan)


def compute_local_curves(path: LocalPath, name: str, bandwidths: Array) -> LocalCurves:
    """Return the slice along predictor `name` at each bandwidth, with variances and slopes."""
    design = path.design
    # With several terms, each point takes a pass over the training rows.
    if len(design.terms) == 1:
        point_count = 400
    elif len(design.train_rows) < 50_000:
        point_count = 80
    else:
        point_count = 30
    x = make_predictor_grid(design, name, point_count)
    retained_columns = [design.terms[index].columns for index in path.retained_terms]
    slope_index = retained_columns.index((name,))
    with_variance = True
    fits = path.fit_queries(design.encode_along(name, x), bandwidths, with_variance, slope_index)
    return LocalCurves(x, fits)


@dataclass(frozen=True, eq=False)
class SamplingVariation:
    """Slices along the first predictor of synthetic data, on the response scale.

    x: (points,) values of that predictor.
    truth: (points,) the true regression function.
    predicted: (points,) the model's predictions.
    refit_curves: (samples, points) the predictions of its refits on new samples.
    """

    x: Array
    truth: Array
    predicted: Array
    refit_curves: Array

    @property
    def bias_and_sd(self) -> tuple[float, float]:
        """The bias and the standard deviation of the predictions, each as an RMS over `x`."""
        curves = np.vstack([self.predicted, self.refit_curves])
        is_finite = np.isfinite(curves).all(axis=0)
        curves = curves[..., is_finite]
        truth = self.truth[is_finite]
        if not truth.size:
            return np.nan, np.nan
        squared_bias = np.mean((curves.mean(axis=0) - truth) ** 2)
        variance = curves.var(axis=0, ddof=1).mean()
        return float(np.sqrt(squared_bias)), float(np.sqrt(variance))


def simulate_refits(model: FittedModel, recipe: Recipe, sample_count: int) -> SamplingVariation:
    """Refit `model`, at its own tuning value, on `sample_count` new samples from `recipe`."""
    # The generator's predictors lie from 0 to 1. All but the first are fixed at the midpoint.
    x = np.full((SIMULATION_POINT_COUNT, recipe.predictors), 0.5)
    x[:, 0] = np.linspace(0.005, 0.995, len(x))
    frame = recipe.make_frame(x)

    def predict_slice(fitted_model: FittedModel) -> Array:
        return fitted_model.predict(frame, level=None)["prediction"].to_numpy()

    spec = model.spec
    if model.method.tuning_parameter:
        spec = spec.with_tuning_value(model.tuning_value)
    # Rows that the user excluded belong to the original sample only.
    spec = replace(spec, design=replace(spec.design, leave_out=()))
    refit_curves = []
    for sample_index in progress.track_items(range(sample_count)):
        seed = recipe.seed + SIMULATION_SEED_STRIDE * (sample_index + 1)
        columns = extract_columns(replace(recipe, seed=seed).draw())
        refit_curves.append(predict_slice(fit_model(columns, spec)))
    return SamplingVariation(
        x=x[:, 0],
        truth=recipe.compute_true_response(x),
        predicted=predict_slice(model),
        refit_curves=np.reshape(refit_curves, (sample_count, len(x))),
    )
