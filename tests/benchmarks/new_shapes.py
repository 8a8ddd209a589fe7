"""Times shapes that a session has not seen, and rewrites their rows of shapes.md."""

import dataclasses
import functools
import statistics
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnxruntime as ort

from tests.benchmarks import folder_command, named_models, tables, timing
from tests.support import machine, provider
from tests.zoo import export_cache
from tests.zoo.decoders import Decoder
from tests.zoo.model import Export, Feed

Array = npt.NDArray[Any]

PAGE = machine.ROOT / "docs/shapes.md"
_HEADS = ("Name", "Shapes", "New, median", "New, mean", "Second run", "Replay", "Card")
_SHAPES = 40
_PROMPT = 32
_TOKENS = 512
# What TF32 or fp16 may cost, as a share of the answer's norm.
_GREATEST_ERROR = 0.05


@dataclasses.dataclass(frozen=True)
class Times:
    """Of each run, in nanoseconds."""

    new: list[int]
    second: list[int] = dataclasses.field(default_factory=list)
    replayed: list[int] = dataclasses.field(default_factory=list)


def _check(actual: Array, expected: Array) -> None:
    folder_command.check(actual, expected, _GREATEST_ERROR, "the CPU provider's")


@dataclasses.dataclass(frozen=True)
class Requests:
    """Runs with NumPy arrays in and out. The first shape is not timed, and no other repeats it."""

    shapes: str
    make_feeds: Callable[[np.random.Generator], list[Feed]]

    def locate(self, folder: Path, name: str) -> Path:
        if name in named_models.MODELS:
            return named_models.locate(folder, name)
        return folder_command.existing(folder / name / "model.onnx", "docs/shapes.md")

    def prepare(self, path: Path) -> Callable[[], Times]:
        first, *feeds = self.make_feeds(np.random.default_rng(0))
        session = provider.session(path)
        _check(session.run(None, first)[0], provider.cpu_session(path).run(None, first)[0])

        def one_pass() -> list[int]:
            runs = [functools.partial(session.run, None, feed) for feed in feeds]
            return [timing.nanoseconds_of(run) for run in runs]

        return lambda: Times(one_pass(), one_pass(), one_pass())


@dataclasses.dataclass(frozen=True)
class OptimumDecoder(Decoder):
    """With the inputs that Optimum gives a model of the task text-generation-with-past."""

    def module(self) -> Any:
        module = super().module()
        forward = module.forward
        module.forward = lambda ids, mask, positions, *past: forward(ids, mask, positions[0], *past)
        return module

    def inputs(self) -> dict[str, dict[int, str]]:
        ids, mask, _, *cache = super().inputs().items()
        return dict([ids, mask, ("position_ids", ids[1]), *cache])

    def feed(self, batch: int, past: int, length: int) -> Feed:
        feed = super().feed(batch, past, length)
        feed["position_ids"] = np.tile(feed.pop("cache_position"), (batch, 1))
        return feed


def _step(tokens: list[int], past: int) -> Feed:
    return {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, past + len(tokens)), np.int64),
        "position_ids": np.arange(past, past + len(tokens))[None],
    }


def _empty_cache(session: ort.InferenceSession) -> Feed:
    return {
        each.name: np.zeros((1, each.shape[1], 0, each.shape[3]), np.float32)
        for each in session.get_inputs()
        if each.name.startswith("past")
    }


def generate(session: ort.InferenceSession, prompt: list[int]) -> Iterator[Array]:
    """The logits of each token of a greedy loop, whose cache stays on the device."""
    cache = {n: ort.OrtValue.ortvalue_from_numpy(x) for n, x in _empty_cache(session).items()}
    logits_name, *present_names = (each.name for each in session.get_outputs())
    binding = session.io_binding()
    tokens, past = prompt, 0
    while True:
        for name, array in _step(tokens, past).items():
            binding.bind_cpu_input(name, array)
        for name, value in cache.items():
            binding.bind_ortvalue_input(name, value)
        binding.bind_output(logits_name)
        for name in present_names:
            binding.bind_output(name, "cuda")
        session.run_with_iobinding(binding)
        output, *present = binding.get_outputs()
        cache = dict(zip(cache, present, strict=True))
        logits = output.numpy()[0, -1]
        tokens, past = [int(logits.argmax())], past + len(tokens)
        yield logits


@dataclasses.dataclass(frozen=True)
class Generation:
    """Tokens of a decoder whose cache grows, so that no shape comes twice."""

    shapes: str
    seeded: OptimumDecoder

    def locate(self, folder: Path, name: str) -> Path:
        path = folder / name / "model.onnx"
        return path if path.exists() else export_cache.export(Export(self.seeded, opset=18))

    def prepare(self, path: Path) -> Callable[[], Times]:
        session, cpu = provider.session(path, precision="fp16"), provider.cpu_session(path)
        prompt = np.random.default_rng(0).integers(0, 100, _PROMPT).tolist()
        steps = generate(session, prompt)
        token = int(next(steps).argmax())
        (expected,) = cpu.run(["logits"], _step([*prompt, token], 0) | _empty_cache(cpu))
        _check(next(steps), expected[0, -1])
        return lambda: Times([timing.nanoseconds_of(steps.__next__) for _ in range(_TOKENS)])


def _phonemes(random: np.random.Generator) -> list[Feed]:
    lengths = [64, *random.permutation([n for n in range(32, 129) if n != 64])[:_SHAPES]]
    # Without noise, so that a length always gives as many samples.
    scales = np.array([0, 1, 0], np.float32)
    return [
        {"input": random.integers(1, 60, (1, n)), "input_lengths": np.array([n]), "scales": scales}
        for n in lengths
    ]


def _pages(random: np.random.Generator) -> list[Feed]:
    sides = range(512, 961, 32)
    sizes = [(h, w) for h in sides for w in sides if (h, w) != (736, 736)]
    feeds = []
    for height, width in [(736, 736), *random.permutation(sizes)[:_SHAPES]]:
        # Lines of dark marks on white, which the detector takes for text.
        marks = random.random((height // 2, width // 2)).repeat(2, 0).repeat(2, 1) < 0.4
        marks &= np.arange(height)[:, None] % 48 < 16
        feeds.append({"x": np.tile(np.where(marks, -1, 1).astype(np.float32), (1, 3, 1, 1))})
    return feeds


MODELS: dict[str, Requests | Generation] = {
    "piper": Requests("32 to 128 phonemes", _phonemes),
    "ocr-detector": Requests("sides of 512 to 960", _pages),
    "smollm2-optimum": Generation(
        f"a token, with {_PROMPT + 1} to {_PROMPT + _TOKENS} cached",
        OptimumDecoder("smollm2", "Llama", 30, 9, 3, 576, 1536, 49152),
    ),
}


def row(name: str, times: Times, card: str) -> list[str]:
    figures = [statistics.median(times.new), statistics.mean(times.new)]
    figures += [statistics.median(each) if each else 0 for each in (times.second, times.replayed)]
    cells = [f"{each / 1000:,.0f}" if each else "" for each in figures]
    return [f"`{name}`", MODELS[name].shapes, *cells, card]


def filled(page: str, rows: Mapping[str, list[str]]) -> str:
    return tables.with_rows(page, "new shapes", _HEADS, MODELS, rows)


def main() -> None:
    folder, names, card = folder_command.start(__doc__, MODELS)
    paths = {name: MODELS[name].locate(folder, name) for name in names}
    for name, path in paths.items():
        cells = row(name, MODELS[name].prepare(path)(), card)
        print(" | ".join(cells), flush=True)
        PAGE.write_text(filled(PAGE.read_text(), {name: cells}))


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError) as error:
        sys.exit(f"new_shapes: {error}")
