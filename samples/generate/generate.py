"""Answers a prompt with a model from ONNX Runtime's model builder, with its cache on the GPU.

    python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct \\
        -o smol -p int4 -e cuda
    python generate.py smol "Why is the sky blue?"
"""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnxruntime as ort
from tokenizers import Tokenizer, decoders

import graphlease

CAPACITY = 1024
NVIDIA = 0x10DE
# SmolLM2 and Qwen take this form.
CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"


class Decoder:
    """One sequence. Each cache is bound as both past and present, so every token replays."""

    def __init__(self, session: ort.InferenceSession, head_size: int, capacity: int) -> None:
        self.length = 0
        self._session = session
        self._binding = session.io_binding()
        self._mask = np.ones((1, capacity), np.int64)
        self._takes_positions = any(each.name == "position_ids" for each in session.get_inputs())
        self._binding.bind_output("logits")
        for past in session.get_inputs():
            if not past.name.startswith("past_key_values"):
                continue
            dtype = np.float16 if past.type == "tensor(float16)" else np.float32
            shape = (1, past.shape[1], capacity, head_size)
            cache = ort.OrtValue.ortvalue_from_shape_and_type(shape, dtype, "gpu", 0, NVIDIA)
            self._binding.bind_ortvalue_input(past.name, cache)
            self._binding.bind_ortvalue_output(
                past.name.replace("past_key_values", "present"), cache
            )

    def feed(self, tokens: Sequence[int]) -> npt.NDArray[np.floating]:
        """The logits for the token after these."""
        start, end = self.length, self.length + len(tokens)
        if end > self._mask.size:
            raise ValueError(f"{end} tokens do not fit a cache of {self._mask.size}")
        self._binding.bind_cpu_input("input_ids", np.array([tokens], np.int64))
        self._binding.bind_cpu_input("attention_mask", self._mask[:, :end])
        if self._takes_positions:
            self._binding.bind_cpu_input("position_ids", np.arange(start, end)[None])
        # The last run's logits may have another shape.
        self._binding.bind_output("logits")
        self._session.run_with_iobinding(self._binding)
        self.length = end
        logits: npt.NDArray[np.floating] = self._binding.get_outputs()[0].numpy()[0, -1]
        return logits

    def generate(self, prompt: Sequence[int]) -> Iterator[int]:
        """The likeliest token each time, until the cache is full."""
        token = int(self.feed(prompt).argmax())
        yield token
        while self.length < self._mask.size:
            yield (token := int(self.feed([token]).argmax()))


def main(folder: Path, question: str) -> None:
    config = json.loads((folder / "genai_config.json").read_text())["model"]
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    session = graphlease.session(folder / config["decoder"]["filename"])
    decoder = Decoder(session, config["decoder"]["head_size"], CAPACITY)

    text = decoders.DecodeStream(skip_special_tokens=True)
    times = []
    for token in decoder.generate(tokenizer.encode(CHAT.format(question)).ids):
        times.append(time.perf_counter())
        if token in np.atleast_1d(config["eos_token_id"]):
            break
        print(text.step(tokenizer, token) or "", end="", flush=True)
    print(f"\n\n{len(times)} tokens")
    if len(times) > 1:
        print(f"{1 / np.median(np.diff(times)):.0f} tokens a second, by their median time")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(f"usage: {sys.argv[0]} FOLDER QUESTION")
    main(Path(sys.argv[1]), sys.argv[2])
