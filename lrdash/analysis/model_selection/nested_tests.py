"""Compact summaries of models for a side-by-side table, and the F test between nested models."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.inference.sampling_distribution import FTest, SamplingDistribution
from lrdash.utils.arrays import Array


@dataclass(frozen=True, eq=False)
class ModelSummary:
    """A model's results without its data, so that many models fit in memory at once.

    coefficients: the coefficient table, which is empty for LWLR.
    r2: the training R².
    is_centred: whether `r2` is measured from the mean, or from zero.
    rows_digest: a hash of the training rows' labels.
    problem_digest: a hash of those labels, the target and the weights.
    distribution: None unless the model is least squares with residual degrees of freedom.
    """

    coefficients: pd.DataFrame
    r2: float
    is_centred: bool
    rows_digest: bytes
    problem_digest: bytes
    distribution: SamplingDistribution | None

    @staticmethod
    def from_model(model: FittedModel) -> "ModelSummary":
        """Return the summary of `model`."""
        design = model.design
        inference = model.inference
        coefficients = model.coefficients
        if coefficients is None:
            coefficients = pd.DataFrame(columns=["estimate"])
        rows = design.train_rows
        label_hashes = pd.util.hash_pandas_object(design.get_row_labels(rows)).to_numpy()
        return ModelSummary(
            coefficients=coefficients,
            r2=float(model.scores.loc["training", "r2"]),
            is_centred=model.validated_path.baseline.is_centred,
            rows_digest=_hash_arrays(label_hashes),
            problem_digest=_hash_arrays(
                label_hashes, design.within_y[rows], design.get_weights(rows)
            ),
            distribution=inference.distribution if inference and inference.residual_df else None,
        )

    def compare_with_nested(self, reduced: "ModelSummary") -> FTest | None:
        """Return the Wald F test that the terms which this model adds to `reduced` are all zero.

        The test uses this model's covariance. The result is None unless both models are least
        squares on the same problem, and the terms of `reduced` are a proper subset of this one's.
        """
        if self.distribution is None or reduced.distribution is None:
            return None
        term_names = self.coefficients.index
        reduced_term_names = reduced.coefficients.index
        is_nested = set(reduced_term_names) < set(term_names)
        if self.problem_digest != reduced.problem_digest or not is_nested:
            return None

        is_added = ~term_names.isin(reduced_term_names)
        return self.distribution.test_contrasts(np.eye(len(term_names))[is_added])


def _hash_arrays(*arrays: Array) -> bytes:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).digest()
