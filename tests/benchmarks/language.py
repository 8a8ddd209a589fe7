"""Language models in the form of ONNX Runtime's model builder, with seeded weights."""

import dataclasses
import functools
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime as ort

from samples.generate.generate import NVIDIA, Decoder
from tests.benchmarks import agreement, timing
from tests.benchmarks.results import OURS, PROVIDER, figure
from tests.plugin import language_model
from tests.plugin.language_model import Sizes
from tests.support import provider

Figures = list[dict[str, Any]]
Sessions = dict[str, ort.InferenceSession]

_SMOL = Sizes(49152, 30, 9, 3, 64, 1536, positions=8192, has_zeros=False)
_LLAMA = Sizes(128256, 16, 32, 8, 64, 8192, positions=8192, has_zeros=False)
_PROMPT = 15
_TOKENS = 512
_ROUNDS = 2
# A prime, so that no two rows of a weight are alike.
_PERIOD = 100_003


@dataclasses.dataclass(frozen=True)
class Call:
    """One run, with all its tensors on the device."""

    title: str
    goal_us: float
    batch: int = 1
    tokens: int = 1
    cached: int = 0
    capacity: int = 4608


@dataclasses.dataclass(frozen=True)
class Model:
    sizes: Sizes
    bits: int | None
    # Without any, it is timed in the loop of samples/generate.
    calls: tuple[Call, ...] = ()


def _prefill(goal_us: float) -> Call:
    return Call("Prefill of 2,048 tokens, all logits", goal_us, tokens=2048, capacity=2048)


MODELS = {
    "smollm2-fp16": Model(_SMOL, None),
    "smollm2-int4": Model(_SMOL, 4),
    "llama-1b-fp16": Model(
        _LLAMA,
        None,
        (
            Call("A token, 128 cached of 4,608", 850, cached=128),
            Call("A token, 4,096 cached of 4,608", 950, cached=4096),
            _prefill(9900),
        ),
    ),
    "llama-1b-int4": Model(
        _LLAMA,
        4,
        (
            Call("A token, 128 cached of 4,608", 480, cached=128),
            Call("Batch 16, 1,024 cached of 1,152", 1000, 16, cached=1024, capacity=1152),
            _prefill(10500),
        ),
    ),
}


class _WeightsInFiles(language_model.Weights):
    """Weights of one distribution read the same file, which is quick to write.

    Each is a tensor of its own on the device.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.total_bytes = 0
        self._folder = folder

    def normal(
        self, dtype: npt.DTypeLike, shape: tuple[int, ...], mean: float, scale: float
    ) -> onnx.TensorProto:
        name = f"normal_{mean}_{scale}"
        return self._tensor(name, dtype, shape, lambda: self.random.normal(mean, scale, _PERIOD))

    def packed(self, shape: tuple[int, ...]) -> onnx.TensorProto:
        return self._tensor("bytes", np.uint8, shape, lambda: self.random.integers(0, 256, _PERIOD))

    def _tensor(
        self,
        name: str,
        dtype: npt.DTypeLike,
        shape: tuple[int, ...],
        draw: Callable[[], npt.NDArray[Any]],
    ) -> onnx.TensorProto:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self.total_bytes += size
        with open(self._folder / name, "ab") as file:
            period = draw().astype(dtype).tobytes() if file.tell() < size else b""
            while file.tell() < size:
                file.write(period)
        return onnx.TensorProto(
            data_type=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)),
            dims=shape,
            data_location=onnx.TensorProto.EXTERNAL,
            external_data=[
                onnx.StringStringEntryProto(key="location", value=name),
                onnx.StringStringEntryProto(key="length", value=str(size)),
            ],
        )


def _on_cuda_provider(path: Path) -> ort.InferenceSession:
    """Without its graph, which cannot follow a mask that grows."""
    ort.preload_dlls()
    settings = ort.SessionOptions()
    settings.log_severity_level = 3
    session = ort.InferenceSession(path, settings, ["CUDAExecutionProvider"], enable_fallback=False)
    if "CUDAExecutionProvider" not in session.get_providers():
        raise ValueError("ONNX Runtime could not load its CUDA provider")
    return session


def open_sessions(model: Model, with_provider: bool) -> tuple[Sessions, int]:
    """The sessions by contender, and the bytes of the file's weights."""
    with tempfile.TemporaryDirectory() as folder:
        weights = _WeightsInFiles(Path(folder))
        path = Path(folder) / "model.onnx"
        proto = language_model.proto(np.float16, model.bits, model.sizes, weights)
        path.write_bytes(proto.SerializeToString())
        sessions = {OURS: provider.session(path)}
        if with_provider:
            sessions[PROVIDER] = _on_cuda_provider(path)
        return sessions, weights.total_bytes


def bind(session: ort.InferenceSession, sizes: Sizes, call: Call) -> ort.IOBinding:
    """The logits are its first output."""
    binding = session.io_binding()
    random = np.random.default_rng(0)
    ids = random.integers(0, sizes.vocabulary, (call.batch, call.tokens))
    binding.bind_cpu_input("input_ids", ids)
    mask = np.ones((call.batch, call.cached + call.tokens), np.int64)
    binding.bind_cpu_input("attention_mask", mask)
    binding.bind_output("logits", "cuda")
    shape = (call.batch, sizes.kv_heads, call.capacity, sizes.head_size)
    entries = np.resize(random.standard_normal(_PERIOD).astype(np.float16), shape)
    for past in session.get_inputs()[2:]:
        cache = ort.OrtValue.ortvalue_from_numpy(entries, "gpu", 0, NVIDIA)
        binding.bind_ortvalue_input(past.name, cache)
        binding.bind_ortvalue_output(past.name.replace("past_key_values", "present"), cache)
    return binding


def _check(logits: npt.NDArray[Any]) -> None:
    if not (np.isfinite(logits).all() and logits.any()):
        raise ValueError("the logits are all zero, or not finite")


def time_call(sessions: Sessions, sizes: Sizes, call: Call) -> Figures:
    bindings = {name: bind(session, sizes, call) for name, session in sessions.items()}
    runs = {
        name: functools.partial(sessions[name].run_with_iobinding, binding)
        for name, binding in bindings.items()
    }
    turns = {name: functools.partial(timing.turn, run, tuple) for name, run in runs.items()}
    times = timing.interleave(turns, _ROUNDS)
    logits = {name: binding.get_outputs()[0].numpy()[:, -1] for name, binding in bindings.items()}
    _check(logits[OURS])
    beside = ""
    if PROVIDER in sessions:
        agreement.checked_cosine(logits[OURS], logits[PROVIDER])
        beside = f"{times[PROVIDER].median_us:,.0f} µs for the CUDA provider"
    return [figure(call.title, times[OURS].median_us, "µs", beside, at_most=call.goal_us)]


def time_loop(session: ort.InferenceSession, sizes: Sizes) -> Figures:
    decoder = Decoder(session, sizes.head_size, capacity=1024)
    tokens = decoder.generate(range(_PROMPT))
    moments = [time.perf_counter_ns() for _ in zip(range(_TOKENS), tokens, strict=False)]
    _check(decoder.feed([0]))
    median = timing.summarize(np.diff(moments).tolist()).median_us
    return [figure(f"A token of {_TOKENS} in the sample's loop", median, "µs", at_most=400)]


def measure(model: Model, with_provider: bool = False) -> Figures:
    """Raises ValueError if the logits are not numbers, or not the CUDA provider's."""
    sessions, file_bytes = open_sessions(model, with_provider and bool(model.calls))
    session = sessions[OURS]
    figures = [line for call in model.calls for line in time_call(sessions, model.sizes, call)]
    figures = figures or time_loop(session, model.sizes)
    held = sum(each["weight_bytes"] for each in provider.report(session)["subgraphs"])
    beside = f"of {file_bytes / 1e6:,.0f} MB in the file"
    return [*figures, figure("Weights on the device", held / file_bytes, "x", beside, at_most=1.05)]
