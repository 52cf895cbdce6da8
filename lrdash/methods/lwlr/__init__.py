"""Locally weighted linear regression: at each query q, minimise Σ Kᵢ (yᵢ − a − zᵢ · b)².

The Gaussian kernel Kᵢ = exp(−‖zᵢ − q‖² / 2k²) has the bandwidth k, and multiplies the row's weight.
The prediction is a + q · b (Cleveland, 1979; Cleveland and Devlin, 1988).

Every smoother computes the kernel-weighted moments of [1, z, y], which `local_fits` solves.

    Predictors   Predictions                 Validation on many rows         Effects on many rows
    one          `univariate`, `bins`        `binned_scoring`, `bin_edges`
    several      `multivariate`, `moments`   `sampled`                       `binned_term`
"""

from dataclasses import dataclass

import numpy as np

from lrdash.methods.base import Method, Parameter
from lrdash.methods.path import include_value
from lrdash.utils.arrays import Array

# The bandwidths of "Machine Learning in Action" (Harrington, 2012).
TEXTBOOK_BANDWIDTHS = (1.0, 0.01, 0.003)
MAX_GRID_SIZE = 40
BANDWIDTH = Parameter(
    name="k",
    label="Bandwidth k",
    symbol="k",
    help="How far away a row still counts.",
    low=1e-120,
    high=1e120,
    is_log_scale=True,
)


@dataclass(frozen=True)
class LWLR(Method):
    """Locally weighted regression: minimise a kernel-weighted RSS around each prediction point.

    k: the bandwidth of the Gaussian kernel, in the units of the scaled terms. A smaller k follows
        the data more closely. None lets cross-validation choose it.
    """

    k: float | None = None

    name = "lwlr"
    title = "LWLR"
    summary = "Locally weighted regression follows a curve by fitting a line around each point."
    use_case = "The relation bends, and you have only a few predictors."
    default_sample = "wave"
    tuning_parameter = BANDWIDTH
    requires_overdetermined = True

    def make_bandwidth_grid(
        self, radius: float, robust_radius: float, row_count: int, term_count: int
    ) -> Array:
        """Return bandwidths that descend by factors of √2, and that include `k` if it is set.

        They range from an almost global linear fit to a few times the spacing of the rows.

        radius: the RMS distance of the rows from their centre.
        robust_radius: an estimate of `radius` that ignores outliers.
        """
        if term_count == 1:
            spacing_multiple = 2.0
            max_bandwidth = radius * 4
        else:
            spacing_multiple = 0.5
            max_bandwidth = radius * 2**1.5
        relative_spacing = row_count ** (-1 / term_count)
        min_bandwidth = robust_radius * np.clip(spacing_multiple * relative_spacing, 1 / 128, 1 / 8)
        grid_size = min(int(2 * np.log2(max_bandwidth / min_bandwidth) + 1.5), MAX_GRID_SIZE)
        # If distant outliers make the range too long for the grid, keep its small bandwidths.
        max_bandwidth = min(max_bandwidth, min_bandwidth * 2 ** (grid_size / 2))
        return include_value(max_bandwidth * 2 ** (-np.arange(grid_size) / 2), self.k)
