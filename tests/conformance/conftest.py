"""Runs a test twice: for its plan alone, and on the GPU."""

import numpy as np
import pytest


@pytest.fixture(params=[False, pytest.param(True, marks=pytest.mark.gpu)], ids=["plan", "gpu"])
def gpu(request: pytest.FixtureRequest) -> bool:
    return bool(request.param)


@pytest.fixture
def random() -> np.random.Generator:
    return np.random.default_rng(0)
