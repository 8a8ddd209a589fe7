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


def _dtype(tensor: ort.NodeArg) -> type[np.floating]:
    return np.float16 if tensor.type == "tensor(float16)" else np.float32


def _on_gpu(array: npt.NDArray[np.int64]) -> ort.OrtValue:
    value = ort.OrtValue.ortvalue_from_shape_and_type(array.shape, np.int64, "gpu", 0, NVIDIA)
    value.update_inplace(array)
    return value


def likeliest(logits: npt.NDArray[np.floating]) -> int:
    """NumPy's own argmax is slow in fp16. As integers, only negative floats change their order."""
    bits = logits.view(f"i{logits.itemsize}")
    token = bits.argmax()
    return int(token if bits[token] >= 0 else bits.argmin())


class Decoder:
    """One sequence. Each cache is bound as both past and present, so every token replays."""

    def __init__(self, session: ort.InferenceSession, head_size: int, capacity: int) -> None:
        self.length = 0
        self._capacity = capacity
        self._session = session
        self._binding = session.io_binding()
        self._ones = _on_gpu(np.ones(capacity, np.int64))
        # The GPU reads a single token from here, which saves an upload and its wait.
        self._token = graphlease.pinned((1, 1), np.int64)
        self._takes_positions = any(each.name == "position_ids" for each in session.get_inputs())
        logits = next(each for each in session.get_outputs() if each.name == "logits")
        self._logits = np.empty((1, 0, logits.shape[2]), _dtype(logits))
        for past in session.get_inputs():
            if not past.name.startswith("past_key_values"):
                continue
            shape = (1, past.shape[1], capacity, head_size)
            cache = ort.OrtValue.ortvalue_from_shape_and_type(shape, _dtype(past), "gpu", 0, NVIDIA)
            self._binding.bind_ortvalue_input(past.name, cache)
            self._binding.bind_ortvalue_output(
                past.name.replace("past_key_values", "present"), cache
            )

    def feed(self, tokens: Sequence[int]) -> npt.NDArray[np.floating]:
        """The logits for the token after these. The next call may overwrite them."""
        start, end = self.length, self.length + len(tokens)
        if end == start:
            raise ValueError("there are no tokens")
        if end > self._capacity:
            raise ValueError(f"{end} tokens do not fit a cache of {self._capacity}")
        binding = self._binding
        if self._logits.shape[1] != len(tokens):
            self._resize(len(tokens))
        if len(tokens) == 1:
            self._token[0, 0] = tokens[0]
        else:
            binding.bind_cpu_input("input_ids", np.array([tokens], np.int64))
        binding.bind_input("attention_mask", "cuda", 0, np.int64, (1, end), self._ones.data_ptr())
        if self._takes_positions:
            binding.bind_cpu_input("position_ids", np.arange(start, end)[None])
        self._session.run_with_iobinding(binding)
        self.length = end
        logits: npt.NDArray[np.floating] = self._logits[0, -1]
        return logits

    def _resize(self, count: int) -> None:
        """Binds the tensors for this many tokens."""
        if count == 1:
            address = self._token.ctypes.data
            self._binding.bind_input("input_ids", "cuda", 0, np.int64, (1, 1), address)
        out = np.empty((1, count, self._logits.shape[2]), self._logits.dtype)
        self._binding.bind_output("logits", "cpu", 0, out.dtype, out.shape, out.ctypes.data)
        self._logits = out

    def generate(self, prompt: Sequence[int]) -> Iterator[int]:
        """The likeliest token each time, until the cache is full."""
        token = likeliest(self.feed(prompt))
        yield token
        while self.length < self._capacity:
            yield (token := likeliest(self.feed([token])))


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
