"""Feeds a decoder a prompt and then one token at a time, carrying its cache along."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from tests.zoo import model
from tests.zoo.model import Feed

TOKENS = 64
BATCHES_AND_PROMPTS = [(1, 1), (2, 50), (3, 61)]

_NVIDIA = 0x10DE


def tokens(vocabulary: int, batch: int) -> NDArray[np.int64]:
    return np.random.default_rng(batch).integers(0, vocabulary, (batch, TOKENS))


def step(ids: NDArray[np.int64], past: int, length: int, capacity: int | None) -> Feed:
    """The inputs besides the cache. Row i has padding at positions 1 to i, so masks matter."""
    positions = np.arange(capacity or past + length)
    padding = (positions > 0) & (positions <= np.arange(len(ids))[:, None])
    return {
        "input_ids": np.ascontiguousarray(ids[:, past : past + length]),
        "attention_mask": ((positions < past + length) & ~padding).astype(np.int64),
        "cache_position": np.arange(past, past + length),
    }


def logits(
    session: ort.InferenceSession,
    ids: NDArray[np.int64],
    prompt: int,
    cache: Feed,
    capacity: int | None,
    on_gpu: bool,
) -> Iterator[NDArray[Any]]:
    """Those of every step. On the GPU, a fixed cache is bound as both input and output."""
    feeds = [step(ids, 0, prompt, capacity)]
    feeds += [step(ids, past, 1, capacity) for past in range(prompt, TOKENS)]
    if capacity is None or not on_gpu:
        for feed in feeds:
            result, *present = model.run(session, feed | cache)
            cache = dict(zip(cache, present, strict=True))
            yield result
        return

    binding = session.io_binding()
    binding.bind_output("logits")
    initial = model.typed(session, feeds[0] | cache)
    held = [ort.OrtValue.ortvalue_from_numpy(initial[name], "gpu", 0, _NVIDIA) for name in cache]
    for name, output, value in zip(cache, session.get_outputs()[1:], held, strict=True):
        binding.bind_ortvalue_input(name, value)
        binding.bind_ortvalue_output(output.name, value)
    for feed in feeds:
        for name, values in feed.items():
            binding.bind_cpu_input(name, values)
        # Bound anew, because the last step's logits may be of another shape.
        binding.bind_output("logits")
        session.run_with_iobinding(binding)
        yield binding.get_outputs()[0].numpy()
