"""Random graphs agree with the CPU provider, with rewrites on and off."""

import functools

import pytest

from tests.conformance import random_graphs, workers


def check(seeds, plan_only):
    faults = workers.map_over(functools.partial(random_graphs.fault_of, plan_only=plan_only), seeds)
    assert not any(faults), "\n".join(filter(None, faults))


def test_every_graph_is_claimed_whole_and_planned():
    check(range(100), plan_only=True)


@pytest.mark.gpu
def test_every_graph_agrees_with_the_cpu():
    check(range(1000), plan_only=False)
