"""Decoding with a cache that grows, so that every token has a new shape."""

import functools
import statistics
from typing import Any

import numpy as np
import onnxruntime as ort
import torch
from numpy.typing import NDArray

from tests.benchmarks import agreement, gpu, timing, torch_models
from tests.benchmarks.results import figure
from tests.benchmarks.scenarios.scenario import Figures, MemoryUse, Scenario
from tests.support import provider
from tests.zoo.model import Feed

_PROMPT = 8
_TOKENS = 2000
# By then the caches of plans are full.
_SETTLED = 500
# PyTorch is too slow to decode them all. It takes this many stretches, spread evenly.
_STRETCHES = 10
_STRETCH_TOKENS = 12


class _Decoding:
    """The cache stays on the device, where each run's outputs become the next one's inputs."""

    def __init__(self, session: ort.InferenceSession, cache: Feed) -> None:
        self._session = session
        self._binding = session.io_binding()
        self._names = list(cache)
        self._output_names = [each.name for each in session.get_outputs()]
        self._cache = [ort.OrtValue.ortvalue_from_numpy(values) for values in cache.values()]

    def step(self, token: NDArray[np.int64], position: int) -> None:
        binding = self._binding
        binding.bind_cpu_input("input_ids", token)
        binding.bind_cpu_input("attention_mask", np.ones((1, position + 1), np.int64))
        binding.bind_cpu_input("cache_position", np.array([position]))
        for name, value in zip(self._names, self._cache, strict=True):
            binding.bind_ortvalue_input(name, value)
        for name in self._output_names:
            binding.bind_output(name, gpu.DEVICE)
        self._session.run_with_iobinding(binding)
        self.logits, *self._cache = binding.get_outputs()

    def cache(self) -> Feed:
        return {name: value.numpy() for name, value in zip(self._names, self._cache, strict=True)}


class GrowingCache(Scenario):
    def measure(self, with_peers: bool) -> Figures:
        feed = self.feed(1, _PROMPT)
        prompt = {name: values for name, values in feed.items() if values.ndim == 4}
        tokens = np.random.default_rng(0).integers(0, 100, (_TOKENS, 1, 1))
        starts = range(0, _TOKENS, _TOKENS // _STRETCHES)
        decoding = _Decoding(provider.session(self.path), prompt)
        times, logits = [], {}
        for index, token in enumerate(tokens):
            if index == _SETTLED:
                settled = MemoryUse.now()
            step = functools.partial(decoding.step, token, _PROMPT + index)
            times.append(timing.nanoseconds_of(step))
            if (start := index + 1 - _STRETCH_TOKENS) in starts:
                logits[start] = decoding.logits.numpy().copy()
        # A run holds the cache twice, as its input and as its output.
        cache_growth = 2 * sum(v.nbytes for v in prompt.values()) // _PROMPT * (_TOKENS - _SETTLED)
        when = f"from token {_SETTLED} to {_TOKENS:,}"
        growth = MemoryUse.now().growth_since(settled, when, cache_growth)
        growth[-1]["beside"] = f"the cache in and out grows by {cache_growth / 2**20:.0f} MiB"

        self.peer.move_to_gpu()
        cache = gpu.upload(decoding.cache())
        peer_times = []
        for start in starts:
            past = {name: values[:, :, : _PROMPT + start] for name, values in cache.items()}
            taken, expected = self._decode_as_peer(past, tokens[start : start + _STRETCH_TOKENS])
            agreement.checked_cosine(logits[start], expected)
            peer_times += taken

        # Only the first run uploads weights. The median spares PyTorch its own warming up.
        ours, theirs = statistics.mean(times[1:]) / 1000, statistics.median(peer_times) / 1000
        if not with_peers:
            return [figure("A token", ours, "µs"), *growth]
        beside = f"{ours:,.0f} µs a token against {theirs:,.0f}"
        return [
            figure("Speed, over PyTorch eager", theirs / ours, "x", beside, at_least=5),
            *growth,
        ]

    def _decode_as_peer(
        self, past: torch_models.Tensors, tokens: NDArray[np.int64]
    ) -> tuple[list[int], NDArray[Any]]:
        """The time of each token, and the last one's logits."""
        logits = []

        def step(token: NDArray[np.int64]) -> None:
            inputs = gpu.upload({"input_ids": token})
            logits.append(self.peer.module.body(**inputs, past_key_values=cache).logits)

        with torch.inference_mode():
            cache = torch_models.growing_cache(past)
            steps = [functools.partial(step, token) for token in tokens]
            times = [timing.nanoseconds_of(each, gpu.synchronize) for each in steps]
            return times, np.asarray(logits[-1].cpu())
