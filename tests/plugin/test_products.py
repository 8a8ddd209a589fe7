"""Blocks whose gates, scales and sums end in the epilogue of a GEMM, on each kind of card."""

import numpy as np
import onnx
import onnx.parser
import pytest

from tests.plugin.checks import assert_close, expected
from tests.support import provider

pytestmark = pytest.mark.gpu

WIDTH, INNER = 200, 264

# Each computes `m` from `n`, with the step that this should become.
_BLOCKS = {
    "swiglu": (
        "g = MatMul(n, w)  u = MatMul(n, v)  s = Sigmoid(g)  a = Mul(g, s)  m = Mul(a, u)",
        "MatMul+silu+gate",
    ),
    "split_geglu": (
        """p = MatMul(n, w)  g = Add(p, b)  a = Gelu(g)
        q = MatMul(n, v)  u = Add(q, c)  m = Mul(a, u)""",
        "MatMul+bias+gelu+gate",
    ),
    "merged_geglu": (
        """p = MatMul(n, both)  u, g = Split<axis = -1, num_outputs = 2>(p)
        a = Gelu<approximate = "tanh">(g)  m = Mul(u, a)""",
        "MatMul+gelu_tanh+gate",
    ),
    "layer_scale": (
        "e = MatMul(n, v)  t = Softmax(e)  p = MatMul(n, w)  g = Add(p, b)"
        "  a = Mul(c, g)  m = Add(t, a)",
        "MatMul+bias+column_scale+residual",
    ),
}


def noise(seed, *shape):
    size = shape[0] ** -0.5 if len(shape) == 2 and seed else 1
    return (size * np.random.default_rng(seed).standard_normal(shape)).astype(np.float16)


def block(name, dtype):
    kind = "float16" if dtype == np.float16 else "float"
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 23]>
        g ({kind}[rows, {WIDTH}] x) => ({kind}[rows, {WIDTH}] y) {{
            n = LayerNormalization(x, scale)  {_BLOCKS[name][0]}
            d = MatMul(m, down)  sum = Add(x, d)  o = LayerNormalization(sum, scale)
            y = Add(o, sum) }}""")
    shapes = {
        "scale": [WIDTH],
        "w": [WIDTH, INNER],
        "v": [WIDTH, INNER],
        "both": [WIDTH, 2 * INNER],
        "b": [INNER],
        "c": [INNER],
        "down": [INNER, WIDTH],
    }
    read = {value for node in model.graph.node for value in node.input}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(noise(seed, *shape).astype(dtype), key)
        for seed, (key, shape) in enumerate(shapes.items(), 1)
        if key in read
    )
    return model.SerializeToString()


def steps_of(session):
    (subgraph,) = provider.report(session)["subgraphs"]
    return [step["name"] for step in subgraph["plan"]["kernels"]]


@pytest.mark.parametrize("name", _BLOCKS)
@pytest.mark.parametrize(
    ("dtype", "options"),
    [(np.float16, {}), (np.float32, {"precision": "fp16"}), (np.float16, {"card": "RTX 4090"})],
)
def test_a_block_is_fused_and_right_at_every_size(name, dtype, options):
    session = provider.session(block(name, dtype), **options)
    for rows in (37, 1001, 16003):
        x = noise(0, rows, WIDTH)
        reference = expected(block(name, np.float32), {"x": x.astype(np.float32)})
        for _ in range(3):
            assert_close(session.run(None, {"x": x.astype(dtype)})[0], reference, 2e-3)
        if dtype == np.float16:
            assert _BLOCKS[name][1] in steps_of(session)
    assert "MatMul+residual" in steps_of(session)
