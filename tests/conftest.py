"""Gives the `gpu` marker its meaning."""

import pytest

from tests.support import machine


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("gpu") is None or machine.gpu_name() is not None:
        return
    if machine.gpu_is_required():
        pytest.fail("there is no GPU, and GRAPHLEASE_REQUIRE_GPU=1", pytrace=False)
    pytest.skip("needs a GPU")
