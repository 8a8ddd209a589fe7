"""Runs other people's ONNX files beside the CPU provider, and rewrites their rows of models.md."""

import dataclasses
import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime as ort

from samples.generate.generate import Decoder
from tests.benchmarks import folder_command, tables, timing
from tests.support import machine, provider

Array = npt.NDArray[Any]
Feed = dict[str, Array]

PAGE = machine.ROOT / "docs/models.md"
_HEADS = ("Name", "Input", "Median µs", "Against the CPU provider", "Card")
# "Why is the sky blue?" in SmolLM2's chat form.
_PROMPT = (1, 4093, 198, 6129, 314, 260, 6376, 4461, 47, 2, 198, 1, 520, 9531, 198)
_TOKENS = 64


def _cosine(a: Array, b: Array) -> float:
    a, b = a.astype(np.float64).ravel(), b.astype(np.float64).ravel()
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b)))


def _elements(actual: Array, expected: Array) -> str:
    return f"relative error {folder_command.relative_error(actual, expected):.1e}"


def _detections(actual: Array, expected: Array) -> str:
    """As sets, since close scores have no order."""
    distances = np.abs(expected[0, :, None] - actual[0, None]).max(2).min(1)
    return f"{(distances < 1e-3).sum()} of {len(distances)} detections within 0.001"


def _on_gpu(model: Path | bytes, feed: Feed) -> list[Array]:
    session = provider.session(model, use_tf32=0)
    # Eager, recorded and replayed.
    return [list(session.run(None, feed)) for _ in range(3)][-1]


@dataclasses.dataclass(frozen=True)
class Model:
    """One run of a file, with NumPy arrays in and out."""

    # On the Hugging Face Hub, or None if the folder must have it.
    source: tuple[str, str] | None
    input: str
    make_feed: Callable[[np.random.Generator], Feed] = lambda _: {}
    compare: Callable[[Array, Array], str] = _elements

    def error(self, path: Path) -> str:
        feed = self.make_feed(np.random.default_rng(0))
        return self.judge(_on_gpu(path, feed)[0], provider.cpu_session(path).run(None, feed)[0])

    def judge(self, actual: Array, expected: Array) -> str:
        if not np.isfinite(actual).all():
            return "not finite"
        if actual.shape != expected.shape:
            return f"shape {actual.shape} for {expected.shape}"
        return self.compare(actual, expected)

    def runner(self, path: Path) -> Callable[[], object]:
        session, feed = provider.session(path), self.make_feed(np.random.default_rng(0))
        return lambda: session.run(None, feed)


class LanguageModel(Model):
    """A token in the loop of samples/generate."""

    def _decoder(self, path: Path) -> tuple[Decoder, int]:
        config = json.loads(path.with_name("genai_config.json").read_text())
        head_size = config["model"]["decoder"]["head_size"]
        return Decoder(provider.session(path), head_size, capacity=1024), head_size

    def error(self, path: Path) -> str:
        (decoder, head_size), cpu = self._decoder(path), provider.cpu_session(path)
        caches = {
            each.name: np.zeros((1, each.shape[1], 0, head_size), np.float16)
            for each in cpu.get_inputs()
            if each.name.startswith("past")
        }
        presents = [name.replace("past_key_values", "present") for name in caches]
        tokens, least = list(_PROMPT), 1.0
        for _ in range(_TOKENS):
            mask = np.ones((1, decoder.length + len(tokens)), np.int64)
            feed = {"input_ids": np.array([tokens]), "attention_mask": mask, **caches}
            logits, *grown = cpu.run(["logits", *presents], feed)
            caches = dict(zip(caches, grown, strict=True))
            least = min(least, _cosine(decoder.feed(tokens), logits[0, -1]))
            tokens = [int(logits[0, -1].argmax())]
        return f"least cosine of {_TOKENS} tokens {least:.5f}"

    def runner(self, path: Path) -> Callable[[], object]:
        return self._decoder(path)[0].generate(_PROMPT).__next__


class Vocoder(Model):
    """It reads the phases of a source that is constant in places, which come from rounding there.

    So its sound is compared with the CPU provider's phases put in place of its own.
    """

    PHASES = "/decoder/decoder/generator/Where_1_output_0"

    def error(self, path: Path) -> str:
        feed, proto = self.make_feed(np.random.default_rng(0)), onnx.load(path)
        if not np.isfinite(_on_gpu(path, feed)[0]).all():
            return "not finite"
        graph = proto.graph
        graph.output.append(onnx.ValueInfoProto(name=self.PHASES))
        expected, phases = provider.cpu_session(proto.SerializeToString()).run(None, feed)
        for node in graph.node:
            node.input[:] = ["given" if name == self.PHASES else name for name in node.input]
        graph.input.append(
            onnx.helper.make_tensor_value_info("given", onnx.TensorProto.FLOAT, None)
        )
        actual = _on_gpu(proto.SerializeToString(), feed | {"given": phases})[0]
        return f"{self.judge(actual, expected)}, given its phases"


class VoiceDetector(Model):
    """It hears Piper speak between two pauses, and carries its state from call to call."""

    RATE, PIPERS_RATE, CHUNK, CONTEXT = 16000, 22050, 512, 64

    def _chances(self, session: ort.InferenceSession, sound: Array) -> Array:
        feed, chances = self.make_feed(np.random.default_rng(0)), []
        for start in range(self.CONTEXT, len(sound) - self.CHUNK, self.CHUNK):
            feed["input"] = sound[None, start - self.CONTEXT : start + self.CHUNK]
            chance, feed["state"] = session.run(None, feed)
            chances.append(chance.item())
        return np.array(chances)

    def error(self, path: Path) -> str:
        piper = provider.cpu_session(locate(path.parents[1], "piper"))
        speech = piper.run(None, _piper(np.random.default_rng(0)))[0].ravel()
        times = np.arange(0, len(speech) - 1, self.PIPERS_RATE / self.RATE)
        sound = np.pad(np.interp(times, np.arange(len(speech)), speech), self.RATE)
        actual, expected = (
            self._chances(session, sound.astype(np.float32)) > 0.5
            for session in (provider.session(path), provider.cpu_session(path))
        )
        same = (actual == expected).sum()
        return f"{same} of {len(expected)} decisions, {expected.sum()} for speech"


def sentences(random: np.random.Generator, batch: int = 1) -> Feed:
    ids = random.integers(1000, 20000, (batch, 128))
    ones = np.ones_like(ids)
    return {"input_ids": ids, "attention_mask": ones, "token_type_ids": 0 * ones}


def _piper(random: np.random.Generator) -> Feed:
    phonemes, no_noise = random.integers(1, 60, (1, 64)), np.array([0, 1, 0], np.float32)
    return {"input": phonemes, "input_lengths": np.array([64]), "scales": no_noise}


def _kokoro(random: np.random.Generator) -> Feed:
    style = random.standard_normal((1, 256), np.float32) / 10
    phonemes = random.integers(1, 150, (1, 360))
    return {"input_ids": phonemes, "style": style, "speed": np.ones(1, np.float32)}


def _silero(random: np.random.Generator) -> Feed:
    sound = random.standard_normal((1, 576), np.float32) / 10
    return {"input": sound, "state": np.zeros((2, 1, 128), np.float32), "sr": np.array(16000)}


def _image(random: np.random.Generator) -> Feed:
    return {"images": random.random((1, 3, 640, 640), np.float32)}


_MINILM = "Xenova/all-MiniLM-L6-v2"
_PIPER = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
_KOKORO = ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
MODELS = {
    "smollm2-fp16": LanguageModel(None, "a token"),
    "smollm2-int4": LanguageModel(None, "a token"),
    "minilm": Model((_MINILM, "onnx/model.onnx"), "128 tokens", sentences),
    "minilm-int8": Model((_MINILM, "onnx/model_quantized.onnx"), "128 tokens", sentences),
    "silero": VoiceDetector(None, "32 ms of sound", _silero),
    "piper": Model(_PIPER, "64 phonemes", _piper),
    "kokoro": Vocoder(_KOKORO, "360 phonemes", _kokoro),
    "rt-detr": Model(None, "an image of 640 x 640", _image, _detections),
}


def locate(folder: Path, name: str) -> Path:
    path, source = folder / name / "model.onnx", MODELS[name].source
    if source is None or path.exists():
        return folder_command.existing(path, "docs/models.md")
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(*source))


def median_us(run: Callable[[], object]) -> float:
    # The first runs plan and record.
    for _ in range(3):
        run()
    return timing.summarize(timing.turn(run, tuple)).median_us


def row(name: str, microseconds: float, error: str, card: str) -> list[str]:
    time = f"{microseconds:,.0f}"
    return [f"`{name}`", MODELS[name].input, time, error, card]


def filled(page: str, rows: Mapping[str, list[str]]) -> str:
    return tables.with_rows(page, "models", _HEADS, MODELS, rows)


def main() -> None:
    folder, names, card = folder_command.start(__doc__, MODELS)
    paths = {name: locate(folder, name) for name in names}
    for name, path in paths.items():
        model = MODELS[name]
        cells = row(name, median_us(model.runner(path)), model.error(path), card)
        print(" | ".join(cells), flush=True)
        PAGE.write_text(filled(PAGE.read_text(), {name: cells}))


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError) as error:
        sys.exit(f"named_models: {error}")
