"""Packed weights and 8-bit products against the CPU provider."""

import re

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


def test_the_scratch_of_a_large_product_does_not_grow_with_its_terms():
    def scratch(terms):
        node = Node(
            "MatMulInteger",
            [np.ones((2048, terms), np.uint8), np.ones((terms, 4096), np.uint8)],
            constants={1},
        )
        return int(re.search(r"(\d+) bytes of scratch", node.steps())[1])

    assert scratch(8192) < 1.2 * scratch(4096)


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(
    ("x_shape", "w_shape", "attributes"),
    [
        ((2, 40, 9, 8), (16, 40, 3, 3), {"pads": [1, 0, 2, 1], "strides": [2, 1]}),
        ((1, 128, 50), (8, 128, 7), {"pads": [9, 9], "dilations": [3]}),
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


@pytest.mark.parametrize(("low", "high"), [(-3, 5), (1, 2), (-2, -1), (0, 0)])
def test_dynamic_quantization(low, high, random, gpu):
    x = random.uniform(low, high, (3, 50, 70)).astype(np.float32)
    check(Node("DynamicQuantizeLinear", [x], outputs=3), gpu)
