"""ONNX's node tests, at their own tolerances: enough run wholly on the GPU, and none is wrong."""

import functools

import pytest

from tests.conformance import node_cases, workers

LEAST_WHOLE = 1305


@pytest.fixture(scope="module")
def cases():
    return node_cases.collect()


def check(cases, plan_only):
    verdicts = workers.map_over(functools.partial(node_cases.judge, plan_only=plan_only), cases)
    baseline = [verdict for verdict in verdicts if verdict.passes_on_cpu]
    whole = sum(verdict.whole and not verdict.fault for verdict in baseline)
    print(f"{whole} whole of the {len(baseline)} cases that the CPU provider passes")
    faults = [f"{verdict.name}: {verdict.fault}" for verdict in verdicts if verdict.fault]
    assert not faults, "\n".join(faults)
    assert whole >= LEAST_WHOLE


def test_every_claimed_case_can_be_planned(cases):
    check(cases, plan_only=True)


@pytest.mark.gpu
def test_every_claimed_case_is_right(cases):
    check(cases, plan_only=False)
