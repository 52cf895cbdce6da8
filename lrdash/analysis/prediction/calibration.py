"""Inverse prediction: estimating x from a measured y with a least-squares calibration line.

The standards are the training rows, whose x is known. Every function takes the `inference` of a
model with one numeric predictor.
"""

import numpy as np
import pandas as pd

from lrdash.analysis.inference.ols_inference import OLSInference
from lrdash.data.design.matrix import Design
from lrdash.data.preprocessing.encoders import ColumnEncoder
from lrdash.utils import checks
from lrdash.utils.arrays import Array, compute_group_means
from lrdash.utils.errors import DataError
from lrdash.utils.formatting import format_count, format_list

MAX_MEASURED_MAGNITUDE = 1e100
EXTRAPOLATION_NOTE = "extrapolation: outside the standards"

# ICH Q2 defines each limit as this multiple of the noise SD divided by the slope.
DETECTION_LIMIT_FACTOR = 3.3
QUANTITATION_LIMIT_FACTOR = 10


def invert_calibration_line(
    inference: OLSInference, y: float, repeats: int, level: float
) -> pd.Series:
    """Return the "x" at which the line equals `y`, with its "lower" and "upper" bounds.

    The interval is that of Massart et al. (1997). All three values are in the predictor's units.

    y: the measured value of the target, on the response scale.
    repeats: the number of measurements that `y` is the mean of.
    level: the confidence level of the interval.
    """
    design = inference.design
    min_y = -MAX_MEASURED_MAGNITUDE
    if design.target.log:
        min_y = design.target.min_log_input
    y = checks.check_number("y", y, min_y, MAX_MEASURED_MAGNITUDE)
    repeats = checks.check_integer("repeats", repeats, 1)
    level = checks.check_level(level)
    _check_line_is_invertible(inference, level)

    encoder = _get_predictor_encoder(design)
    intercept, slope = _compute_uncentred_coefficients(inference)
    x = (design.target.transform_scalar(y) - intercept) / slope
    decoded_x = float(encoder.decode(np.array(x)))
    measurement_std_error = _estimate_noise_sd(inference, decoded_x, y) / np.sqrt(repeats)
    line_std_error = inference.compute_mean_std_error(np.array([[x - encoder.origin]]))[0]
    x_std_error = np.hypot(line_std_error, measurement_std_error) / abs(slope)
    half_width = inference.compute_noise_critical_value(level) * x_std_error
    estimate_and_bounds = x + half_width * np.array([0, -1, 1])
    return pd.Series(encoder.decode(estimate_and_bounds), ["x", "lower", "upper"])


def compute_detection_limits(inference: OLSInference) -> tuple[float, float] | None:
    """Return the limits of detection and of quantitation (ICH Q2), in the predictor's units.

    The result is None if the line has no blank (x = 0) as its lower limit, as with a log, a date or
    negative standards, or if there are no residual degrees of freedom to estimate the noise from.
    """
    design = inference.design
    encoder = _get_predictor_encoder(design)
    if encoder.log or design.target.log or encoder.kind != "number" or encoder.low < 0:
        return None
    if not inference.residual_df:
        return None
    intercept, slope = _compute_uncentred_coefficients(inference)
    lowest_standard_sd = _estimate_noise_sd(inference, encoder.low, intercept + slope * encoder.low)
    x_sd = lowest_standard_sd / (abs(slope) or np.nan)
    return DETECTION_LIMIT_FACTOR * x_sd, QUANTITATION_LIMIT_FACTOR * x_sd


def flag_estimates(inference: OLSInference, estimates: Array) -> np.ndarray:
    """Return the first caveat that applies to each of the (n,) `estimates` of x, or ""."""
    encoder = _get_predictor_encoder(inference.design)
    detection_limit, quantitation_limit = compute_detection_limits(inference) or (-np.inf, -np.inf)
    masks_by_note = {
        "below the limit of detection": estimates < detection_limit,
        "below the limit of quantitation": estimates < quantitation_limit,
        EXTRAPOLATION_NOTE: (estimates < encoder.low) | (estimates > encoder.high),
    }
    return np.select(list(masks_by_note.values()), list(masks_by_note), default="")


def compute_recoveries(inference: OLSInference) -> pd.DataFrame:
    """Return a row for each standard, indexed by its nominal x.

    The columns are "readings" (the number of measurements), "found" (their mean back-calculated x)
    and "recovery" (that mean as a percentage of the nominal x, or NaN for a blank).
    """
    design = inference.design
    encoder = _get_predictor_encoder(design)
    intercept, slope = _compute_uncentred_coefficients(inference)
    nominal_x = encoder.decode(design.values[encoder.name][design.train_rows])
    estimated_x = encoder.decode((design.y[design.train_rows] - intercept) / (slope or np.nan))
    table = pd.Series(estimated_x).groupby(nominal_x).agg(readings="size", found="mean")
    table = table.rename_axis("standard")
    return table.assign(recovery=100 * table["found"] / table.index.where(table.index != 0))


def _get_predictor_encoder(design: Design) -> ColumnEncoder:
    """Return the encoder of the one term. A category with one level has an encoder but no term."""
    return design.encoders[design.terms[0].columns[0]]


def _check_line_is_invertible(inference: OLSInference, level: float) -> None:
    """Raise `DataError` unless the model is one numeric term with a significant slope."""
    design = inference.design
    if design.absorbed:
        raise DataError(
            "Predicting x from y needs one line, so the model cannot have fixed effects."
        )
    if len(design.terms) != 1 or design.terms[0].level is not None:
        raise DataError(
            "Predicting x from y needs a straight line in one numeric predictor, but the model "
            f"has {format_count(len(design.terms), 'term')}: {format_list(design.term_names)}."
        )
    if not inference.residual_df or not inference.compute_t_tests(level)["p_value"][-1] < 1 - level:
        raise DataError(
            f"The slope of {design.term_names[0]} is not significantly different from zero at "
            f"the {100 * level:g}% confidence level, so x cannot be estimated from "
            f"{design.target.name}."
        )


def _compute_uncentred_coefficients(inference: OLSInference) -> tuple[float, float]:
    """Return the intercept and slope, with any centring of the predictor undone."""
    encoder = _get_predictor_encoder(inference.design)
    estimates = inference.solution.estimates
    centred_intercept = estimates[0] if inference.has_intercept else 0.0
    slope = estimates[-1]
    return centred_intercept - slope * encoder.origin, slope


def _estimate_noise_sd(inference: OLSInference, x: float, y: float) -> float:
    """Return the SD of one measurement at the point (x, y), which is in the data's units."""
    design = inference.design
    if design.spec.weights == design.target.name:
        standards = design.target.decode(design.y)
        query = y
    else:
        encoder = _get_predictor_encoder(design)
        standards = encoder.decode(design.values[encoder.name])
        query = x
    return inference.sigma * _interpolate_relative_sd(design, standards, query)


def _interpolate_relative_sd(design: Design, standards: Array, query: float) -> float:
    """Return 1/√w at `query`, interpolated from the weights w of the standards.

    The interpolation is on log-log axes where the values allow, which is exact if w is a power of
    the standards' values. Beyond the first or last standard, the result follows the overall trend
    if that increases it, and is otherwise constant.

    standards: for every row of the table, the x or y that its weight depends on.
    """
    if design.weights is None:
        return 1.0
    knots, knot_indices = np.unique(standards[design.train_rows], return_inverse=True)
    relative_variances = 1 / design.get_weights(design.train_rows)
    knot_sds = np.sqrt(compute_group_means(knot_indices, relative_variances))

    is_positive = knots > 0
    # Between a blank and the first positive standard, the blank is needed, and it has no log.
    uses_log_axes = (
        query > 0 and is_positive.sum() > 1 and (knots[0] > 0 or query >= knots[is_positive][0])
    )
    if uses_log_axes:
        knots = np.log(knots[is_positive])
        knot_sds = np.log(knot_sds[is_positive])
        query = np.log(query)

    trend_slope = np.cov(knots, knot_sds)[0, 1] / knots.var(ddof=1)
    extrapolation_distance = query - np.clip(query, knots[0], knots[-1])
    relative_sd = np.interp(query, knots, knot_sds) + max(trend_slope * extrapolation_distance, 0)
    return float(np.exp(relative_sd) if uses_log_axes else relative_sd)
