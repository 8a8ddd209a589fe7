"""The operators that optimizers put into transformers, and a cache bound to itself."""

import dataclasses
import functools

import numpy as np
import onnxruntime as ort
import pytest
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

from tests.plugin.checks import assert_close
from tests.support import provider

_random = np.random.default_rng(0)


def floats(*shape):
    return _random.standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int32)


@dataclasses.dataclass
class Case:
    op_type: str
    # None leaves an input out, and False an output.
    operands: list
    attributes: dict = dataclasses.field(default_factory=dict)
    outputs: tuple = (True,)
    domain: str = "com.microsoft"

    @functools.cached_property
    def feed(self):
        return {f"x{i}": x for i, x in enumerate(self.operands) if x is not None}

    @functools.cached_property
    def model(self):
        inputs = [f"x{i}" if x is not None else "" for i, x in enumerate(self.operands)]
        outputs = [f"y{i}" if wanted else "" for i, wanted in enumerate(self.outputs)]
        node = helper.make_node(
            self.op_type, inputs, outputs, domain=self.domain, **self.attributes
        )
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feed.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs if name]
        opsets = [helper.make_opsetid("", 24), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph([node], "case", declared, results)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def attention(*rest, outputs=(True,), width=48, **attributes):
    operands = [floats(2, 5, 12), floats(12, width) / 3, floats(width), *rest]
    return Case("Attention", operands, {"num_heads": 2, **attributes}, outputs)


def multi_head(*rest, keys=(2, 5, 16), outputs=(True,), **attributes):
    operands = [floats(2, 5, 16), floats(*keys), floats(*keys), *rest]
    return Case("MultiHeadAttention", operands, {"num_heads": 2, **attributes}, outputs)


def embed(*rest, segments=True, outputs=(True, True)):
    ids = ints([3, 0, 6, 2, 2], [1, 5, 4, 0, 0])
    operands = [ids, ids % 2 if segments else None, floats(7, 8), floats(9, 8)]
    operands += [floats(2, 8) if segments else None, floats(8), floats(8), *rest]
    return Case("EmbedLayerNormalization", operands, outputs=outputs)


PADDING = ints([1, 1, 1, 0, 0], [1, 1, 1, 1, 0])
WITH_SUM = (True, False, False, True)
CASES = {
    "attention": attention(),
    "attention_lengths": attention(ints(3, 5), scale=0.2),
    "attention_ends_and_starts": attention(ints(4, 5, 1, 2)),
    "attention_padding": attention(PADDING, mask_filter_value=-2.0),
    "attention_all_padding": attention(PADDING * ints([0], [1]), mask_filter_value=-100.0),
    "attention_mask_per_query": attention((floats(2, 5, 5) > -1).astype(np.int32)),
    "attention_bias": attention(PADDING, None, floats(1, 2, 5, 5)),
    "attention_past": attention(None, floats(2, 2, 2, 3, 8), outputs=(True,) * 2, unidirectional=1),
    "attention_wider_values": attention(width=56, qkv_hidden_sizes=[16, 16, 24], unidirectional=1),
    "multi_head": multi_head(floats(48), PADDING, floats(2, 1, 5, 5)),
    "multi_head_cross": multi_head(None, ints(7, 2), keys=(2, 7, 16)),
    "multi_head_split_keys": multi_head(floats(48), keys=(2, 2, 7, 8)),
    "multi_head_past": multi_head(
        *[None] * 3, floats(2, 2, 3, 8), floats(2, 2, 3, 8), outputs=(True,) * 3, unidirectional=1
    ),
    "embed": embed(PADDING),
    "embed_positions": embed(
        None, ints([8, 1, 0, 3, 3]), segments=False, outputs=(True, False, True)
    ),
    "skip_norm": Case(
        "SkipLayerNormalization",
        [floats(2, 3, 8), floats(1, 3, 8), floats(8), floats(8), floats(8)],
        {"epsilon": 0.1},
        WITH_SUM,
    ),
    "skip_rms_norm": Case(
        "SkipSimplifiedLayerNormalization",
        [floats(2, 3, 8), floats(2, 3, 8), floats(8), floats(8)],
        outputs=WITH_SUM,
    ),
    "rms_norm": Case("SimplifiedLayerNormalization", [floats(2, 3, 8), floats(8)], domain=""),
    "gelu": Case("Gelu", [floats(3, 8)]),
    "bias_gelu": Case("BiasGelu", [floats(3, 8), floats(8)]),
    "fast_gelu": Case("FastGelu", [floats(3, 8), floats(8)]),
    "quick_gelu": Case("QuickGelu", [floats(3, 8)]),
    "product": Case("FusedMatMul", [floats(2, 4, 3), floats(5, 4)], {"transA": 1, "transB": 1}),
    "product_of_batches": Case(
        "FusedMatMul",
        [floats(3, 2, 6, 4), floats(5, 2, 6, 4)],
        {"alpha": 0.5, "transBatchA": 1, "transBatchB": 1, "transB": 1},
    ),
}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@each_case
def test_it_is_claimed_and_planned(case):
    assert provider.plan(case.model, case.feed)["subgraphs"][0]["plan"]["steps"] > 0


@pytest.mark.gpu
@pytest.mark.parametrize("disabled", ["none", "all"])
@each_case
def test_it_matches_the_cpu(case, disabled):
    session = provider.session(case.model, use_tf32=0, disable_rewrites=disabled)
    expected = provider.cpu_session(case.model).run(None, case.feed)
    for actual, wanted in zip(session.run(None, case.feed), expected, strict=True):
        assert_close(actual, wanted)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (attention(do_rotary=1), "do_rotary"),
        (attention(np.ones((2, 1, 5, 5), np.int32)), "four dimensions"),
    ],
)
def test_other_forms_are_left_to_the_cpu_with_a_reason(case, reason):
    session = provider.session(case.model, plan_only=True, allow_cpu_nodes=True)
    (left_out,) = provider.report(session)["left_out"]
    assert reason in left_out["reason"]


@pytest.mark.gpu
def test_a_cache_bound_to_itself_is_updated_by_one_kernel_and_survives_a_bad_position():
    cache = floats(2, 2, 6, 8)
    case = Case("TensorScatter", [cache, floats(2, 2, 1, 8), np.array([0, 3])], domain="")
    session = provider.session(case.model)
    held = ort.OrtValue.ortvalue_from_numpy(cache, "gpu", 0, 0x10DE)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x0", held)
    binding.bind_ortvalue_output("y0", held)

    def write(update, positions):
        binding.bind_cpu_input("x1", update)
        binding.bind_cpu_input("x2", np.array(positions))
        session.run_with_iobinding(binding)

    for first, second in [(0, 3), (1, 4), (2, 5)]:
        update = floats(2, 2, 1, 8)
        write(update, [first, second])
        cache[0, :, first], cache[1, :, second] = update[:, :, 0]
        np.testing.assert_array_equal(held.numpy(), cache)
    (subgraph,) = provider.report(session)["subgraphs"]
    assert subgraph["graph"]["nodes"] == subgraph["plan"]["steps"]

    with pytest.raises((Fail, InvalidArgument, RuntimeError), match="out of range"):
        write(floats(2, 2, 1, 8), [6, -1])
    np.testing.assert_array_equal(held.numpy(), cache)

    # Bound apart, the same plan must copy the cache and leave the input alone.
    for _ in range(3):
        (result,) = session.run(None, case.feed)
        np.testing.assert_array_equal(
            result, provider.cpu_session(case.model).run(None, case.feed)[0]
        )
