"""The units of LWLR's bandwidths, and a grid of them that suits the rows."""

import numpy as np

from lrdash.analysis.models.scaling import Scaling
from lrdash.methods.lwlr import LWLR
from lrdash.utils.arrays import Array, compute_column_norms

GRID_SAMPLE_ROWS = 2_000


def compute_distance_scales(scaling: Scaling, bandwidth_units: Array) -> Array:
    """Return the (varying terms,) multipliers from standardized terms to the units of k."""
    return (scaling.sd / bandwidth_units)[scaling.is_varying]


def make_bandwidth_grid(scaling: Scaling, bandwidth_units: Array, method: LWLR) -> Array:
    """Return a decreasing grid of bandwidths that suits the spread of the scaled rows."""
    distance_scales = compute_distance_scales(scaling, bandwidth_units)
    rms_radius = float(np.linalg.norm(distance_scales))

    # The median distance from the median gives a second radius that outliers do not inflate.
    row_count = scaling.subset.row_count
    stride = max(row_count // GRID_SAMPLE_ROWS, 1)
    sample = scaling.take_rows(slice(None, None, stride))[0] * distance_scales
    distances = compute_column_norms((sample - np.median(sample, axis=0)).T)
    median_radius = 1.5 * float(np.median(distances))
    robust_radius = min(rms_radius, median_radius or rms_radius)
    return method.make_bandwidth_grid(rms_radius, robust_radius, row_count, len(distance_scales))
