"""Packed weights and 8-bit products against the CPU provider."""

import re

import ml_dtypes
import numpy as np
import pytest

from tests.conformance.single_nodes import MICROSOFT, Node, check

both_types = pytest.mark.parametrize("dtype", [np.float32, np.float16])


def integers(random, dtype, *shape):
    limits = np.iinfo(dtype)
    return np.asarray(random.integers(limits.min, limits.max + 1, shape, dtype))


def matmul_nbits(random, dtype, rows, k, n, bits=4, block=32, zeros=None, constant=True):
    blocks = -(-k // block)
    inputs = [
        random.standard_normal((1, rows, k)).astype(dtype),
        integers(random, np.uint8, n, blocks, block * bits // 8),
        random.uniform(-0.02, 0.02, (n, blocks)).astype(dtype),
        {
            None: None,
            "packed": integers(random, np.uint8, n, -(-blocks * bits // 8)),
            "floats": random.uniform(0, 2**bits, (n, blocks)).astype(dtype),
        }[zeros],
        None,
        random.standard_normal(n).astype(dtype),
    ]
    attributes = {"K": k, "N": n, "bits": bits, "block_size": block}
    return Node("MatMulNBits", inputs, attributes, 1, {1, 2, 3, 5} if constant else {5}, MICROSOFT)


@both_types
@pytest.mark.parametrize("rows", [1, 3, 8, 20, 33])
@pytest.mark.parametrize(
    ("k", "n", "bits", "block", "zeros"),
    [
        (576, 96, 4, 32, None),
        (32, 1, 4, 32, "packed"),
        (1184, 35, 4, 64, "packed"),
        (14336, 40, 4, 32, None),
        (32768, 9, 4, 256, "packed"),
        (48, 7, 4, 16, "packed"),
        (4112, 50, 4, 128, "packed"),
        (320, 33, 8, 64, "packed"),
        (2560, 16, 8, 32, None),
        (100, 24, 4, 32, "packed"),
        (256, 24, 4, 64, "floats"),
        (192, 24, 2, 64, "packed"),
    ],
)
def test_matmul_nbits(rows, k, n, bits, block, zeros, dtype, random, gpu):
    check(matmul_nbits(random, dtype, rows, k, n, bits, block, zeros), gpu)


@pytest.mark.parametrize("zeros", [None, "packed"])
@pytest.mark.parametrize(
    ("rows", "k", "n", "block"),
    [
        (2, 256, 60000, 16),
        (2, 256, 60000, 32),
        (1, 2208, 40001, 32),
        (11, 1312, 20000, 64),
        (11, 1344, 20000, 64),
        (1, 2304, 6000, 32),
        (3, 4608, 3000, 32),
        # A warp has several tiles, whose scales and zeros start anywhere in a word.
        (1, 1856, 35003, 64),
        (2, 1664, 34001, 128),
        (1, 1792, 34007, 32),
        (16, 1856, 35003, 64),
    ],
)
def test_many_columns(rows, k, n, block, zeros, random, gpu):
    check(matmul_nbits(random, np.float16, rows, k, n, block=block, zeros=zeros), gpu)


def test_packed_weights_may_be_inputs(random, gpu):
    check(matmul_nbits(random, np.float32, 2, 64, 16, zeros="packed", constant=False), gpu)


@pytest.mark.parametrize(("rows", "step"), [(32, "RowMatMul(int4)+bias"), (33, "Dequantize")])
def test_weights_stay_packed(rows, step, random):
    steps = matmul_nbits(random, np.float16, rows, 1024, 64).steps()
    assert step in steps
    assert f" {64 * (1024 // 2 + 32 * 2 + 2)} bytes of weights" in steps


@both_types
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(("bits", "shape"), [(4, (50, 48)), (8, (50, 64)), (4, (9, 3, 32))])
def test_gather_block_quantized(bits, shape, has_zeros, dtype, random, gpu):
    blocks = shape[-1] * 8 // bits // 32
    inputs = [
        integers(random, np.uint8, *shape),
        random.integers(-9, 9, (2, 5)),
        random.uniform(-1, 1, (*shape[:-1], blocks)).astype(dtype),
        integers(random, np.uint8, *shape[:-1], -(-blocks * bits // 8)) if has_zeros else None,
    ]
    attributes = {"bits": bits, "block_size": 32, "quantize_axis": len(shape) - 1}
    check(Node("GatherBlockQuantized", inputs, attributes, 1, {0, 2, 3}, MICROSOFT), gpu)


def nibbles(random, kind, *shape):
    return random.integers(ml_dtypes.iinfo(kind).min, ml_dtypes.iinfo(kind).max + 1, shape).astype(
        kind
    )


@both_types
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("kind", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("shape", [(51, 96), (9, 3, 64), (20, 40)])
def test_gather_from_int4_tensors(shape, kind, has_zeros, dtype, random, gpu):
    blocks = (*shape[:-1], -(-shape[-1] // 32))
    inputs = [
        nibbles(random, kind, *shape),
        random.integers(-9, 9, (2, 5)),
        random.uniform(-1, 1, blocks).astype(dtype),
        nibbles(random, kind, *blocks) if has_zeros else None,
    ]
    attributes = {"block_size": 32, "quantize_axis": len(shape) - 1}
    check(Node("GatherBlockQuantized", inputs, attributes, 1, {0, 2, 3}, MICROSOFT), gpu)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("kind", [ml_dtypes.int4, ml_dtypes.uint4])
def test_dequantizing_int4_tensors(kind, has_zeros, random, gpu):
    scales = random.uniform(0.1, 1, (3, 7)).astype(np.float32)
    zeros = nibbles(random, kind, 3, 7) if has_zeros else None
    inputs = [nibbles(random, kind, 45, 7), scales, zeros]
    check(Node("DequantizeLinear", inputs, {"axis": 0, "block_size": 16}, 1, {0, 2}), gpu)


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("zeros", ["none", "scalar", "columns"])
@pytest.mark.parametrize("b_type", [np.int8, np.uint8])
@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((2, 17, 384), (384, 40)),
        ((1, 1536), (1536, 24)),
        ((33, 5000), (5000, 9)),
        ((2, 3, 5, 300), (2, 3, 300, 8)),
        ((1, 1, 2, 1, 1, 1, 3, 1100), (1100, 8)),
    ],
)
def test_matmul_integer_is_exact(a_shape, b_shape, b_type, zeros, constant, random, gpu):
    a, b = integers(random, np.uint8, *a_shape), integers(random, b_type, *b_shape)
    # The largest sums that there can be, which float32 does not hold.
    a[..., 0, 1:], b[..., 1:, 0] = 255, np.iinfo(b_type).max
    columns = (*b_shape[:-2], 1, b_shape[-1]) if len(b_shape) > 2 else b_shape[-1:]
    a_zero, b_zero = {
        "none": (np.uint8(0), b_type(0)),
        "scalar": (np.uint8(3), b_type(101)),
        "columns": (np.uint8(131), integers(random, b_type, *columns)),
    }[zeros]
    node = Node("MatMulInteger", [a, b, a_zero, b_zero], constants={1, 3} if constant else ())
    # Some processors saturate in the CPU provider's kernel.
    check(node, gpu, [(a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero)])


@pytest.mark.parametrize("a_type", [np.int8, np.uint8])
@pytest.mark.parametrize(("m", "k", "n"), [(1100, 208, 1030), (1500, 75, 769), (5, 0, 3)])
def test_large_and_empty_products_with_a_zero_for_each_row(m, k, n, a_type, random, gpu):
    a, b = integers(random, a_type, m, k), integers(random, np.uint8, k, n)
    a_zero, b_zero = integers(random, a_type, m), integers(random, np.uint8, n)
    expected = (a - a_zero[:, None].astype(float)) @ (b - b_zero.astype(float))
    node = Node("MatMulInteger", [a, b, a_zero, b_zero], constants={1, 3})
    check(node, gpu, [expected.astype(np.int32)])


def test_a_weight_of_8_bits_takes_one_byte():
    inputs = [np.ones((64, 512), np.uint8), np.ones((512, 256), np.int8)]
    steps = Node("MatMulInteger", inputs, constants={1}).steps()
    assert int(re.search(r"(\d+) bytes of weights", steps)[1]) < 1.01 * 512 * 256


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(
    ("x_shape", "w_shape", "attributes"),
    [
        ((2, 40, 9, 8), (16, 40, 3, 3), {"pads": [1, 0, 2, 1], "strides": [2, 1]}),
        ((1, 128, 50), (8, 128, 7), {"pads": [9, 9], "dilations": [3]}),
        ((3, 32, 60, 50), (72, 32, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((1, 32, 9, 9), (8, 32, 1, 1), {"strides": [2, 2]}),
        ((2, 12, 7, 7), (18, 4, 3, 3), {"group": 3, "auto_pad": "SAME_UPPER"}),
    ],
)
def test_integer_convolutions(x_shape, w_shape, attributes, constant, random, gpu):
    x, w = integers(random, np.uint8, *x_shape), integers(random, np.uint8, *w_shape)
    x_zero, w_zero = np.uint8(120), np.uint8(131)
    inputs = [x, w, x_zero, w_zero]
    check(Node("ConvInteger", inputs, attributes, constants={1, 3} if constant else ()), gpu)

    # Powers of two, so that no order of multiplying rounds differently.
    scales = np.exp2(random.integers(-8, -5, w_shape[0])).astype(np.float32)
    inputs = [x, np.float32(0.25), x_zero, w, scales, np.full(w_shape[0], w_zero)]
    inputs += [np.float32(8), np.uint8(100), random.integers(-9999, 9999, w_shape[0], np.int32)]
    check(Node("QLinearConv", inputs, attributes, constants=range(1, 9) if constant else ()), gpu)


@pytest.mark.parametrize("shape", [(1,), (3, 50, 71), (1500, 1000)])
@pytest.mark.parametrize(("low", "high"), [(-3, 5), (1, 2), (-2, -1), (0, 0)])
def test_dynamic_quantization(low, high, shape, random, gpu):
    x = random.uniform(low, high, shape).astype(np.float32)
    check(Node("DynamicQuantizeLinear", [x], outputs=3), gpu)


def weights(random, *shape):
    """Of 7 bits, so that no processor saturates in the CPU provider's kernel."""
    return integers(random, np.int8, *shape) // 2


@pytest.mark.parametrize("columns", [(), (40,)])
def test_products_with_a_floating_result(columns, random, gpu):
    x, b = random.standard_normal((2, 17, 96), np.float32), weights(random, 96, 40)
    scale, zero = np.asarray(random.uniform(0.1, 1, columns), np.float32), weights(random, *columns)
    bias = random.standard_normal(40, np.float32)
    inputs = [x, b, scale, zero, bias]
    check(Node("DynamicQuantizeMatMul", inputs, {}, 1, range(1, 5), MICROSOFT), gpu)
    a = integers(random, np.uint8, *x.shape)
    inputs = [a, b, np.float32(0.03), scale, np.uint8(77), zero, bias]
    check(Node("MatMulIntegerToFloat", inputs, {}, 1, {1, 3, 5, 6}, MICROSOFT), gpu)


def check_levels(node, gpu):
    """The CPU provider multiplies in another order, so a result near a half may go either way."""
    if not gpu:
        check(node, gpu)
        return
    (actual,), (expected,) = node.on_gpu(), node.on_cpu()
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert len(np.unique(expected)) > 5
    distances = np.abs(actual.astype(int) - expected)
    assert distances.max() <= 1 and distances.mean() < 0.01


@pytest.mark.parametrize("transposes", [0, 1])
def test_qgemm(transposes, random, gpu):
    a, b = integers(random, np.uint8, 48, 48), weights(random, 48, 48)
    scales = random.uniform(0.001, 0.002, 48).astype(np.float32)
    inputs = [a, np.float32(0.021), np.uint8(130), b, scales, np.zeros(48, np.int8)]
    inputs += [random.integers(-9999, 9999, 48, np.int32), np.float32(0.013), np.uint8(99)]
    attributes = {"alpha": 0.7, "transA": transposes, "transB": transposes}
    check(Node("QGemm", inputs[:7], attributes, 1, range(1, 9), MICROSOFT), gpu)
    check_levels(Node("QGemm", inputs, attributes, 1, range(1, 9), MICROSOFT), gpu)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("name", "operands", "scale", "attributes"),
    [
        ("Add", 2, 0.0531, {}),
        ("Mul", 2, 0.0931, {}),
        ("Concat", 3, 0.0431, {"axis": 1}),
        ("LeakyRelu", 1, 0.0231, {"alpha": 0.2}),
        ("Sigmoid", 1, 1 / 256, {}),
        ("Softmax", 1, 1 / 256, {"axis": -1, "opset": 13}),
        ("GlobalAveragePool", 1, 0.0131, {}),
        ("AveragePool", 1, 0.0231, {"kernel_shape": [3, 3], "pads": [1, 1, 0, 0]}),
    ],
)
def test_the_qoperator_form(name, operands, scale, attributes, dtype, random, gpu):
    middle = np.iinfo(dtype).min + 128
    inputs = []
    for i in range(operands):
        inputs += [
            integers(random, dtype, 3, 40, 7, 9),
            np.float32(0.0317 + i / 99),
            dtype(middle + i),
        ]
    result = [np.float32(scale), dtype(middle - 100)]
    inputs = result + inputs if name == "Concat" else inputs + result
    constants = {i for i, x in enumerate(inputs) if x.ndim == 0}
    check_levels(Node(f"QLinear{name}", inputs, attributes, 1, constants, MICROSOFT), gpu)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_max_pool_of_bytes(dtype, random, gpu):
    attributes = {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1], "strides": [2, 2]}
    check(Node("MaxPool", [integers(random, dtype, 2, 8, 9, 11)], attributes), gpu)


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize(
    ("direction", "batch"), [("bidirectional", 1), ("reverse", 1), ("forward", 2)]
)
def test_an_lstm_that_quantizes(direction, batch, by_column, random, gpu):
    """The CPU provider gives each row of so small a batch a thread, and so a range of its own."""
    directions, hidden = 2 if direction == "bidirectional" else 1, 24

    def uniform(low, high, *shape):
        return random.uniform(low, high, shape).astype(np.float32)

    inputs = [uniform(-1, 1, 6, batch, 20)]
    inputs += [weights(random, directions, rows, 4 * hidden) for rows in (20, hidden)]
    inputs += [uniform(-1, 1, directions, 8 * hidden), None]
    inputs += [uniform(-1, 1, directions, batch, hidden) for _ in range(2)] + [None]
    shape = (directions, 4 * hidden) if by_column else (directions,)
    for _ in range(2):
        inputs += [uniform(0.002, 0.01, *shape), np.zeros(shape, np.int8)]
    attributes = {"direction": direction, "hidden_size": hidden}
    constants = {1, 2, 3, 8, 9, 10, 11}
    check(Node("DynamicQuantizeLSTM", inputs, attributes, 3, constants, MICROSOFT), gpu)
