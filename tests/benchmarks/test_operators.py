"""The benchmark of operator families, as far as it goes without a GPU."""

import numpy as np
import pytest

from tests.benchmarks import operators
from tests.benchmarks.operators_cases import FAMILIES
from tests.support import provider

CASES = [case for cases in FAMILIES.values() for case in cases]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.title)
def test_each_case_is_planned_on_tuned_kernels(case):
    inputs = {
        name: np.zeros(each.shape, each.dtype)
        for name, each in zip(case.input_names, case.inputs, strict=True)
    }
    (subgraph,) = provider.plan(case.model(), inputs)["subgraphs"]
    assert [
        kernel["slow_reason"] for kernel in subgraph["plan"]["kernels"] if kernel["slow_reason"]
    ] == []


def test_a_family_is_judged_by_its_worst():
    timings = [
        operators.Timing("Add", "small", 10, 10),
        operators.Timing("Mul", "large", 2100, 1000),
        operators.Timing("Sub", "usual", 5000, 4000),
    ]
    line = operators.line_of("Elementwise", timings)
    assert (line["value"], line["met"]) == (2.1, False)
    assert line["beside"].endswith("Mul at the large size: 2,100 and 1,000 µs")
