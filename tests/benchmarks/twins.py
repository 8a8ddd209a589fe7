"""Times control flow and 8-bit files beside plainer twins, and rewrites their rows of models.md."""

import dataclasses
import functools
import itertools
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from tests.benchmarks import folder_command, named_models, tables, timing
from tests.benchmarks.named_models import Array, Feed
from tests.plugin import checks
from tests.support import provider

Source = Callable[[Path], Path | bytes]

_HEADS = ("Name", "Twin", "Call", "Median µs", "Twin's", "Ratio", "Card")
_ROUNDS = 4
_LOOP_ROUNDS = 100
_BOUND = "Bound"
# What TF32 may cost, as a share of the answer's norm.
_GREATEST_ERROR = 0.01


@dataclasses.dataclass(frozen=True)
class Pair:
    model: Source
    twin_title: str
    twin: Source
    # Each of the two takes the inputs that it declares.
    make_feed: Callable[[np.random.Generator], Feed]
    call: str = _BOUND
    is_quantized: bool = False


def _file(name: str, file: str = "model.onnx") -> Source:
    if name in named_models.MODELS:
        return lambda folder: named_models.locate(folder, name)
    return lambda folder: folder_command.existing(folder / name / file, "docs/models.md")


def _small(nodes: str) -> Source:
    text = f"""<ir_version: 9, opset_import: ["": 18]>
        g (float[8, 64] x, float least) => (float[8, 64] y) {{ {nodes} }}"""
    model: bytes = onnx.parser.parse_model(text).SerializeToString()
    return lambda _: model


def _silero_at_16_khz(folder: Path) -> bytes:
    """Without the input `sr`, its test, and the `If` on that."""
    model = onnx.load(named_models.locate(folder, "silero"))
    graph, nodes = model.graph, [node for node in model.graph.node if "sr" not in node.input]
    index = next(i for i, node in enumerate(nodes) if node.op_type == "If")
    branch = onnx.helper.get_node_attr_value(nodes[index], "then_branch")
    results = zip(branch.output, nodes[index].output, strict=True)
    copies = [onnx.helper.make_node("Identity", [inner.name], [outer]) for inner, outer in results]
    nodes[index : index + 1] = [*branch.node, *copies]
    constants = [*graph.initializer, *branch.initializer]
    inputs = [each for each in graph.input if each.name != "sr"]
    alone = onnx.helper.make_graph(nodes, graph.name, inputs, graph.output, constants)
    model = onnx.helper.make_model(
        alone, opset_imports=model.opset_import, ir_version=model.ir_version
    )
    return bytes(model.SerializeToString())


def _whisper_step(random: np.random.Generator) -> Feed:
    feed: Feed = {
        "input_ids": np.array([[5]]),
        "cache_position": np.array([16]),
        "use_cache_branch": np.array([True]),
        "encoder_hidden_states": random.standard_normal((1, 1500, 384), np.float32),
    }
    return feed | {
        f"past_key_values.{layer}.{side}.{kind}": random.standard_normal((1, 6, n, 64), np.float32)
        for layer in range(4)
        for side, n in (("decoder", 16), ("encoder", 1500))
        for kind in ("key", "value")
    }


def _rows(random: np.random.Generator) -> Feed:
    return {"x": random.standard_normal((8, 64), np.float32), "least": np.zeros((), np.float32)}


_TEST = "t = Softmax(x) top = ReduceMax<keepdims = 0>(t) large = Greater(top, least)"
_IF = f"""{_TEST} y = If(large) <then_branch = u () => (float[8, 64] a) {{ a = Exp(t) }},
                                 else_branch = v () => (float[8, 64] b) {{ b = Neg(t) }}>"""
_WHERE = f"{_TEST} a = Exp(t) b = Neg(t) y = Where(large, a, b)"
_LOOP = f"""count = Constant<value = int64 {{{_LOOP_ROUNDS}}}>() go = Constant<value = bool {{1}}>()
    y = Loop(count, go, x) <body = b (int64 i, bool on, float[8, 64] s)
        => (bool more, float[8, 64] t) {{
      p = Softmax(s) t = Add(s, p) top = ReduceMax<keepdims = 0>(p)
      more = Greater(top, least) }}>"""
_STATES = ["x", *(f"s{i}" for i in range(1, _LOOP_ROUNDS)), "y"]
_UNROLLED = " ".join(
    f"p{a} = Softmax({a}) {b} = Add({a}, p{a})" for a, b in itertools.pairwise(_STATES)
)


def _quantized(name: str, batch: int) -> Pair:
    feed = functools.partial(named_models.sentences, batch=batch)
    return Pair(_file(name), "`minilm`", _file("minilm"), feed, f"{_BOUND}, {batch} x 128", True)


_SILERO = Pair(
    _file("silero"),
    "Its 16 kHz branch",
    _silero_at_16_khz,
    named_models.MODELS["silero"].make_feed,
)
PAIRS = {
    "whisper-merged": Pair(
        _file("whisper", "decoder_model_merged.onnx"),
        "The decoder with a past",
        _file("whisper", "decoder_with_past_model.onnx"),
        _whisper_step,
        f"{_BOUND}, 16 tokens cached",
    ),
    "silero": dataclasses.replace(_SILERO, call="NumPy arrays"),
    "silero-bound": _SILERO,
    "if": Pair(_small(_IF), "A `Where`", _small(_WHERE), _rows),
    "loop": Pair(_small(_LOOP), f"Its {_LOOP_ROUNDS} rounds unrolled", _small(_UNROLLED), _rows),
    "minilm-int8": _quantized("minilm-int8", 1),
    "minilm-int8-32": _quantized("minilm-int8", 32),
    "minilm-qdq": _quantized("minilm-qdq", 1),
    "minilm-qdq-32": _quantized("minilm-qdq", 32),
}


def _on_device(array: Array) -> ort.OrtValue:
    # A value made from an array takes a scalar for a vector.
    value = ort.OrtValue.ortvalue_from_shape_and_type(
        array.shape, array.dtype, "gpu", 0, checks.NVIDIA
    )
    if array.size:
        value.update_inplace(array)
    return value


def _inputs(session: ort.InferenceSession, feed: Feed) -> Feed:
    return {each.name: feed[each.name] for each in session.get_inputs()}


def answer_on_cpu(model: Path | bytes, feed: Feed) -> Array:
    session = provider.cpu_session(model)
    return np.asarray(session.run(None, _inputs(session, feed))[0])


def _prepare(model: Path | bytes, feed: Feed, bound: bool) -> tuple[Callable[[], object], Array]:
    """A call, and its first output."""
    session = provider.session(model)
    feed = _inputs(session, feed)
    outputs = session.run(None, feed)
    if not bound:
        return functools.partial(session.run, None, feed), outputs[0]
    binding = session.io_binding()
    for name, array in feed.items():
        # The caller chooses the branch, so it has the flag on the host.
        if name == "use_cache_branch":
            binding.bind_cpu_input(name, array)
        else:
            binding.bind_ortvalue_input(name, _on_device(array))
    for declared, array in zip(session.get_outputs(), outputs, strict=True):
        if array.size:
            binding.bind_ortvalue_output(declared.name, _on_device(np.zeros_like(array)))
        else:
            binding.bind_output(declared.name, "cuda")
    # The last of them replays.
    for _ in range(3):
        session.run_with_iobinding(binding)
    return functools.partial(session.run_with_iobinding, binding), binding.get_outputs()[0].numpy()


def measure(pair: Pair, folder: Path) -> tuple[float, float]:
    """The medians of the model and of its twin, in µs. Raises ValueError if one is wrong."""
    feed = pair.make_feed(np.random.default_rng(0))
    models = {"model": pair.model(folder), "twin": pair.twin(folder)}
    expected = {name: answer_on_cpu(model, feed) for name, model in models.items()}
    limit = _GREATEST_ERROR
    if pair.is_quantized:
        # Quantizing amplifies rounding, up to a part of its own error.
        limit += folder_command.relative_error(*expected.values())
    else:
        folder_command.check(expected["model"], expected["twin"], limit, "its twin's")
    turns = {}
    for name, model in models.items():
        run, actual = _prepare(model, feed, pair.call.startswith(_BOUND))
        folder_command.check(actual, expected[name], limit, "the CPU provider's")
        turns[name] = functools.partial(timing.turn, run, tuple)
    ours, twins = timing.interleave(turns, _ROUNDS).values()
    return ours.median_us, twins.median_us


def row(name: str, ours: float, twins: float, card: str) -> list[str]:
    pair, times = PAIRS[name], [f"{ours:,.0f}", f"{twins:,.0f}", f"{ours / twins:.2f}"]
    return [f"`{name}`", pair.twin_title, pair.call, *times, card]


def filled(page: str, rows: Mapping[str, list[str]]) -> str:
    return tables.with_rows(page, "twins", _HEADS, PAIRS, rows)


def main() -> None:
    folder, names, card = folder_command.start(__doc__, PAIRS)
    for name in names:
        cells = row(name, *measure(PAIRS[name], folder), card)
        print(" | ".join(cells), flush=True)
        named_models.PAGE.write_text(filled(named_models.PAGE.read_text(), {name: cells}))


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError) as error:
        sys.exit(f"twins: {error}")
