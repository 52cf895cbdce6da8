"""Seeded data sets. The target is always the last column, "y"."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv


def make_correlated_frame(
    row_count: int, predictor_count: int, seed: int = 0, correlation: float = 0.3
) -> pd.DataFrame:
    """Return equicorrelated predictors on different scales, and a target linear in the first ten.

    row_count, predictor_count: the shape of the predictor matrix.
    seed: the random seed.
    correlation: the correlation between every pair of predictors.
    """
    rng = np.random.default_rng(seed)
    z = (1 - correlation) ** 0.5 * rng.normal(size=(predictor_count, row_count))
    z += correlation**0.5 * rng.normal(size=row_count)
    coefficients = rng.normal(size=min(predictor_count, 10))
    y = coefficients @ z[:10] + 2 * rng.normal(size=row_count)
    scales = rng.uniform(0.5, 5, (predictor_count, 1))
    offsets = rng.normal(size=(predictor_count, 1))
    x = z * scales + offsets
    predictor_names = [f"x{j + 1}" for j in range(predictor_count)]
    return pd.DataFrame(np.vstack([x, y]).T, columns=[*predictor_names, "y"])


def make_spectra_frame(row_count: int, predictor_count: int, seed: int = 0) -> pd.DataFrame:
    """Return predictors that resemble spectra, and a target linear in ten random ones.

    The columns follow an AR(1) process, so that adjacent ones have a correlation of 0.999.

    row_count, predictor_count: the shape of the predictor matrix.
    seed: the random seed.
    """
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(predictor_count, row_count))
    for j in range(1, predictor_count):
        x[j] = 0.999 * x[j - 1] + (1 - 0.999**2) ** 0.5 * x[j]
    coefficients = rng.normal(size=10)
    active_indices = rng.choice(predictor_count, 10)
    y = coefficients @ x[active_indices] + 0.5 * rng.normal(size=row_count)
    frame = pd.DataFrame(x.T).add_prefix("x").assign(y=y)
    frame.attrs["dataset_name"] = "spectra"
    return frame


def make_wave_frame(row_count: int, seed: int = 0) -> pd.DataFrame:
    """Return one predictor "x", and a target that is a line plus a sine wave plus noise.

    row_count: the number of points.
    seed: the random seed.
    """
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=row_count)
    y = 3 + 1.7 * x + 0.1 * np.sin(30 * x) + 0.1 * rng.normal(size=row_count)
    return pd.DataFrame({"x": x, "y": y})


def make_sales_frame(row_count: int, seed: int = 0) -> pd.DataFrame:
    """Return ten predictors of mixed kinds, and a skewed target with a curve and an interaction.

    row_count: the number of rows, of which about 2% have a missing value.
    seed: the random seed.
    """
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, 4))).add_prefix("score ")
    frame["area"] = rng.lognormal(4.5, 0.4, row_count)
    frame["age"] = rng.integers(0, 90, row_count)
    frame["rooms"] = rng.poisson(3, row_count) + 1
    frame["garden"] = rng.random(row_count) < 0.3
    frame["region"] = rng.choice(["north", "south", "east", "west", "centre"], row_count)
    frame["distance"] = np.where(
        rng.random(row_count) < 0.02, np.nan, rng.exponential(5, row_count)
    )
    log_price = (
        0.8 * np.log(frame["area"])
        + ((frame["age"] - 50) / 80) ** 2
        + 0.1 * frame["score 0"] * frame["garden"]
        + 0.3 * (frame["region"] == "centre")
    )
    return frame.assign(y=np.exp(log_price + 0.15 * rng.normal(size=row_count)))


def to_csv_bytes(frame: pd.DataFrame, decimals: int = 4) -> bytes:
    """Return `frame` as a CSV file with no index, rounded to `decimals` decimal places."""
    table = pa.Table.from_pandas(frame.round(decimals), preserve_index=False)
    buffer = io.BytesIO()
    pyarrow.csv.write_csv(table, buffer)
    return buffer.getvalue()
