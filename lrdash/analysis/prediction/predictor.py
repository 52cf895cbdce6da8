"""Predictions for new rows, with exact least-squares intervals or conformal ones."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.inference.ols_inference import OLSInference
from lrdash.analysis.models.base import FittedPath
from lrdash.analysis.prediction.conformal import OutOfFoldResiduals
from lrdash.data.design.matrix import Design
from lrdash.data.design.new_rows import EncodedRows, encode_new_rows
from lrdash.data.structure import Time
from lrdash.utils.arrays import Array, iter_blocks
from lrdash.utils.threads import single_threaded_blas


class ProbabilityInterval(NamedTuple):
    """The confidence interval of a probability. `inference` is None if the method has none."""

    inference: OLSInference | None


NoiseModel = OLSInference | OutOfFoldResiduals | ProbabilityInterval

MAX_TERM_MAGNITUDE = 1e120  # leaves a margin against overflow when terms are squared
NEGATIVE_TOLERANCE = 1e-9  # relative to the target's maximum; less is rounding error around zero
MAX_HORIZON_RATIO = 1.05  # beyond this multiple of the validated horizon, intervals are widened


def compute_half_width(
    noise_model: NoiseModel, x: Array, predicted: Array, weights: Array | float, level: float
) -> Array:
    """Return the (n,) half-widths of the prediction intervals, on the model's scale.

    x: (n, terms) encoded new rows.
    predicted: their (n,) predictions.
    weights: their (n,) weights, or one weight for all.
    level: the coverage of the intervals.
    """
    if isinstance(noise_model, OutOfFoldResiduals):
        return noise_model.compute_half_width(x, predicted, weights, level)
    if isinstance(noise_model, ProbabilityInterval):
        inference = noise_model.inference
        return inference.compute_mean_half_width(x, level) if inference else predicted * np.nan
    noise_sd = noise_model.sigma / np.sqrt(weights)
    std_errors = np.hypot(noise_model.compute_mean_std_error(x), noise_sd)
    return noise_model.compute_noise_critical_value(level) * std_errors


@single_threaded_blas
def predict_frame(
    folds: Folds,
    path: FittedPath,
    index: int,
    frame: pd.DataFrame,
    noise_model: NoiseModel | None,
    level: float,
    flag_extrapolation: bool = True,
) -> pd.DataFrame:
    """Return "prediction", "lower", "upper" and "note" for each row of `frame`.

    The numbers are on the response scale, and are NaN for a row that cannot be predicted.

    folds: the model's folds, which give the validated horizon of a time series.
    index: the model's index on `path`.
    noise_model: the source of the intervals, or None to omit "lower" and "upper".
    level: the coverage of the intervals.
    flag_extrapolation: whether to note values outside the training range.
    """
    design = path.design
    # These columns get no extrapolation note.
    if flag_extrapolation:
        exempt_columns = _find_unused_predictors(path, index)
    else:
        exempt_columns = {*design.input_encoders, *design.encoders}
    encoded = encode_new_rows(design, frame, exempt_columns)
    weights = np.ones(len(frame))
    if design.weights is not None and noise_model is not None:
        weights = _impute_weights(design, encoded)

    usable_rows = np.flatnonzero(encoded.usable_mask)
    predicted = np.full(len(frame), np.nan)
    half_widths = np.full(len(frame), np.nan)
    fixed_effects = design.fixed_effects
    offsets = fixed_effects.sum_target_effects(encoded.values) if fixed_effects else np.zeros(0)
    with np.errstate(over="ignore", invalid="ignore"):
        for block in iter_blocks(len(usable_rows), len(design.terms), path.min_prediction_batch):
            rows = usable_rows[block]
            x = design.encode_values(encoded.values, rows)
            if fixed_effects:
                fixed_effects.subtract_term_effects(x.T, encoded.values, rows)
            is_computable = np.abs(x).max(axis=1) < MAX_TERM_MAGNITUDE
            encoded.notes.add_note(rows[~is_computable], "a value is too large to compute with")
            if not is_computable.all():
                rows = rows[is_computable]
                x = x[is_computable]
            if not len(rows):
                continue
            predicted[rows], row_flags = path.predict_with_flags(x, index)
            if fixed_effects:
                predicted[rows] += offsets[rows]
            for mask, note in row_flags:
                encoded.notes.add_note(rows[mask], note)
            if noise_model is not None:
                half_widths[rows] = compute_half_width(
                    noise_model, x, predicted[rows], weights[rows], level
                )

    columns = {"prediction": predicted}
    if noise_model is not None:
        if note := _get_interval_note(noise_model, level):
            encoded.notes.add_note(encoded.usable_mask, note)
        _adjust_for_horizon(half_widths, folds, encoded)
        columns["lower"] = predicted - half_widths
        columns["upper"] = predicted + half_widths
    _annotate_impossible_predictions(encoded, design, predicted)
    decoded = {name: decode_predictions(design, values) for name, values in columns.items()}
    return pd.DataFrame(decoded | {"note": encoded.notes.texts}, index=frame.index)


def decode_predictions(design: Design, values: Array) -> Array:
    """Convert predictions or their bounds to the response scale, with probabilities in [0, 1]."""
    return design.clip_probabilities(design.target.decode(values))


def _annotate_impossible_predictions(
    encoded: EncodedRows, design: Design, predicted: Array
) -> None:
    target = design.target
    if design.has_binary_target:
        note = "the equation gives a probability outside 0 to 1, so it is limited to that range"
        encoded.notes.add_note((predicted < 0) | (predicted > 1), note)
    elif target.low >= 0:
        note = f"negative, although {target.name} never is"
        encoded.notes.add_note(target.decode(predicted) < -NEGATIVE_TOLERANCE * target.high, note)


def _find_unused_predictors(path: FittedPath, index: int) -> set[str]:
    """Return the predictors that appear in none of the model's selected terms."""
    design = path.design
    selected_terms = np.flatnonzero(path.mask_selected_terms(index))
    used_columns = {name for j in selected_terms for name in design.terms[j].columns}
    return set(design.predictors) - used_columns


def _impute_weights(design: Design, encoded: EncodedRows) -> Array:
    """Return the new rows' weights, using the average weight and adding a note where missing."""
    if encoded.weights is None:
        weights = np.full(len(encoded.usable_mask), np.nan)
    else:
        weights = encoded.weights.copy()
    missing_mask = np.isnan(weights)
    weights[missing_mask] = design.average_weight
    note = "no weight, so the interval is for average noise"
    encoded.notes.add_note(missing_mask & encoded.usable_mask, note)
    return weights


def _get_interval_note(noise_model: NoiseModel, level: float) -> str:
    """Return the caveat that applies to every interval, or an empty string."""
    if isinstance(noise_model, OutOfFoldResiduals):
        return noise_model.compute_quantile(level).note
    if isinstance(noise_model, ProbabilityInterval):
        return (
            "" if noise_model.inference else "only least squares has an interval for a probability"
        )
    return "" if noise_model.residual_df else "too few rows for an interval"


def _adjust_for_horizon(half_widths: Array, folds: Folds, encoded: EncodedRows) -> None:
    """Widen, in place, the intervals of rows beyond the validated horizon, and add a note.

    The width grows with the square root of the horizon, as that of a random walk does.
    """
    design = folds.design
    if not isinstance(design.structure, Time) or design.structure.column not in encoded.values:
        return
    encoder = (design.input_encoders | design.encoders)[design.structure.column]
    if encoder.kind == "category":
        return
    times = encoder.decode(encoded.values[encoder.name])
    horizon_ratios = (times - encoder.high) / folds.horizon
    is_distant = encoded.usable_mask & (horizon_ratios > MAX_HORIZON_RATIO)
    half_widths[is_distant] *= np.sqrt(horizon_ratios[is_distant])
    note = "further ahead than was validated, so the interval is widened"
    encoded.notes.add_note(is_distant, note)
