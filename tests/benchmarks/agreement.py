"""Whether an output is the peer's, to within what fp16 allows."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LEAST_COSINE = 0.999
# How far apart two unit vectors with that cosine are. A cosine alone would miss a wrong scale.
_GREATEST_ERROR = math.sqrt(2 * (1 - _LEAST_COSINE))


def checked_cosine(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """The worst over vectors along the last axis. Raises ValueError if the two disagree."""
    if actual.shape != expected.shape:
        raise ValueError(f"the output's shape is {actual.shape}, and the peer's {expected.shape}")
    a, b = actual.astype(np.float64), expected.astype(np.float64)
    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1)
        cosine = float(np.min((a * b).sum(axis=-1) / lengths))
        error = float(np.linalg.norm(a - b) / np.linalg.norm(b))
    if not (cosine >= _LEAST_COSINE and error <= _GREATEST_ERROR):
        raise ValueError(f"the output is not the peer's: cosine {cosine:.5f}, error {error:.1e}")
    return cosine
