"""Quantizing fuses into its neighbours, and the results stay those of the file."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.plugin import checks
from tests.support import provider

RANDOM = np.random.default_rng(0)
X = {"x": RANDOM.standard_normal((2, 37, 96), np.float32)}
CONSTANTS = {
    "w": RANDOM.integers(-64, 64, (96, 96), np.int8),
    "scales": RANDOM.uniform(0.001, 0.003, 96).astype(np.float32),
    "bias": RANDOM.standard_normal(96, np.float32),
    "s": np.float32(0.0173),
    "t": np.float32(0.0291),
    "z": np.uint8(117),
    "y": np.uint8(3),
    "signed": np.int8(-20),
    "heads": np.array([2, 37, 4, 24]),
}


def model(nodes):
    proto = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 20]> '
        f"g (float[2, 37, 96] x) => (float[] out) {{{nodes}}}"
    )
    read = {name for node in proto.graph.node for name in node.input}
    for name in sorted(read & CONSTANTS.keys()):
        proto.graph.initializer.append(numpy_helper.from_array(np.asarray(CONSTANTS[name]), name))
    return proto.SerializeToString()


def dynamic(ending):
    return model(
        f"""levels, scale, zero = DynamicQuantizeLinear(x)
        sums = MatMulInteger(levels, w, zero)
        real = Cast<to = 1>(sums)
        both = Mul(scale, scales)
        scaled = Mul(real, both)
        {ending}"""
    )


def pairs(first, second, back=None):
    return model(
        f"""p = QuantizeLinear(x, {first})
        a = DequantizeLinear(p, {back or first})
        split = Reshape(a, heads)
        turned = Transpose<perm = [0, 2, 1, 3]>(split)
        q = QuantizeLinear(turned, {second})
        out = DequantizeLinear(q, {second})"""
    )


def steps(opened):
    (subgraph,) = provider.plan(opened, X)["subgraphs"]
    return [line.split()[1] for line in subgraph["plan"]["text"].splitlines()[1:]]


DYNAMIC = {
    "gelu": (dynamic("b = Add(bias, scaled) out = Gelu(b)"), ["IntegerMatMul+scale+bias+gelu"]),
    "relu": (dynamic("out = Relu(scaled)"), ["IntegerMatMul+scale+relu"]),
    "residual": (dynamic("out = Add(scaled, x)"), ["IntegerMatMul+scale", "Elementwise(add)"]),
    "late bias": (
        dynamic("b = Relu(scaled) out = Add(b, bias)"),
        ["IntegerMatMul+scale+relu", "Elementwise(add)"],
    ),
}
# With how often the plan rounds.
PAIRS = {
    "same": (pairs("s, z", "s, z"), 1),
    "signed": (pairs("s, signed", "s, signed"), 1),
    "no zero point": (pairs("s", "s"), 1),
    "other scale": (pairs("s, z", "t, z"), 2),
    "other zero point": (pairs("s, z", "s, y"), 2),
    "scaled back otherwise": (pairs("s, z", "s, z", back="t, z"), 2),
    "shifted back otherwise": (pairs("s, z", "s, z", back="s, y"), 2),
}

PAIR = "p = QuantizeLinear(a, s, z) b = DequantizeLinear(p, s, z)"
CHAINS = {
    "bias and gelu": (model(f"c = Add(bias, x) a = Gelu(c) {PAIR} out = Mul(b, t)"), True),
    "residual": (model(f"a = Relu(x) {PAIR} c = Div(b, t) out = Add(x, c)"), True),
    "transposed": (model(f"a = Transpose<perm = [0, 2, 1]>(x) {PAIR} out = Mul(b, t)"), False),
    "by columns": (model(f"a = Transpose<perm = [1, 0, 2]>(x) {PAIR} out = Div(b, scales)"), True),
    "divisor": (model(f"a = Relu(x) {PAIR} c = Add(b, s) out = Div(t, c)"), False),
    "two tensors": (model(f"a = Add(x, bias) {PAIR} out = Mul(b, scales)"), False),
}


@pytest.mark.parametrize("case", CHAINS)
def test_a_chain_around_a_pair_has_a_kernel_of_its_own(case):
    opened, is_taken = CHAINS[case]
    assert ("requantizing elementwise" in str(provider.plan(opened, X))) == is_taken


@pytest.mark.parametrize("case", DYNAMIC)
def test_a_dynamic_product_takes_its_scales(case):
    opened, expected = DYNAMIC[case]
    assert steps(opened) == ["DynamicQuantize", *expected]


@pytest.mark.parametrize("case", PAIRS)
def test_only_a_pair_that_changes_nothing_is_dropped(case):
    opened, roundings = PAIRS[case]
    assert " ".join(steps(opened)).count("round") == roundings


@pytest.mark.gpu
@pytest.mark.parametrize("case", DYNAMIC | PAIRS | CHAINS)
def test_fusing_changes_no_result(case):
    opened, _ = (DYNAMIC | PAIRS | CHAINS)[case]
    (fused,) = provider.session(opened).run(None, X)
    (plain,) = provider.session(opened, disable_rewrites="all").run(None, X)
    np.testing.assert_array_equal(fused, plain)
    checks.assert_close(fused, provider.cpu_session(opened).run(None, X)[0], checks.FP32_ERROR)
