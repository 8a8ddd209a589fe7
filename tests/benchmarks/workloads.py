"""What is timed: the models, their sizes and inputs, and the goal for each."""

import dataclasses

import numpy as np

from tests.zoo.decoders import Decoder
from tests.zoo.encoders import Encoder
from tests.zoo.model import Export, Feed
from tests.zoo.vision import Classifier

Network = Encoder | Decoder | Classifier

MINILM = Encoder("minilm", layers=6, width=384, pooler=False)
BERT = Encoder("bert", pooler=False)
RESNET = Classifier("resnet50", gain=1.2)
# The sizes of SmolLM2-135M.
GROWING_LLAMA = Decoder("llama", "Llama", 30, 9, 3, 576, 1536, 49152)
FIXED_LLAMA = dataclasses.replace(GROWING_LLAMA, capacity=256)


@dataclasses.dataclass(frozen=True)
class Compilation:
    """One way to call torch.compile."""

    mode: str
    frozen_weights: bool = True
    coordinate_descent: bool = False
    # With "eager", the compiler sees attention's products and may make its own kernels of them.
    attention: str = "sdpa"
    # Of the compiler; by default half of the cores.
    threads: int | None = None

    def __str__(self) -> str:
        return self.mode if self.attention == "sdpa" else f"{self.mode}, {self.attention} attention"


_MODES = ("default", "max-autotune-no-cudagraphs")


@dataclasses.dataclass(frozen=True)
class Workload:
    title: str
    network: Network
    batch: int
    # An encoder's tokens, an image's side, or the tokens already in a decoder's cache.
    size: int
    # How many times as fast as the best compilation graphlease should be.
    goal: float
    compilations: tuple[Compilation, ...] = tuple(Compilation(mode) for mode in _MODES)

    def feed(self) -> Feed:
        return feed(self.network, self.batch, self.size)


def with_attention(network: Network, attention: str) -> Network:
    if isinstance(network, Classifier):
        return network
    return dataclasses.replace(network, attention=attention)


def export_of(network: Network) -> Export:
    # The legacy exporter would widen "sdpa" attention, and the product after it, to fp32.
    return Export(with_attention(network, "eager"), precision="fp16")


def feed(network: Network, batch: int, size: int) -> Feed:
    """Seeded inputs without padding. A decoder's are one token, and a cache of noise."""
    random = np.random.default_rng([batch, size])

    def noise(*shape: int) -> np.typing.NDArray[np.float16]:
        return random.standard_normal(shape, np.float32).astype(np.float16)

    if isinstance(network, Classifier):
        return {"pixels": noise(batch, 3, size, size)}
    if isinstance(network, Encoder):
        ids = random.integers(0, network.vocabulary, (batch, size))
        return {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
    attended = np.arange(network.capacity or size + 1) <= size
    return {
        "input_ids": random.integers(0, network.vocabulary, (batch, 1)),
        "attention_mask": np.tile(attended, (batch, 1)).astype(np.int64),
        "cache_position": np.array([size]),
    } | {name: noise(*empty.shape) for name, empty in network.cache(batch, size).items()}


WORKLOADS = {
    "minilm-fp16-1x128": Workload("MiniLM-L6, 1 x 128 tokens", MINILM, 1, 128, goal=1.2),
    "bert-fp16-1x128": Workload("BERT-base, 1 x 128 tokens", BERT, 1, 128, goal=1.3),
    "bert-fp16-8x128": Workload("BERT-base, 8 x 128 tokens", BERT, 8, 128, goal=1.1),
    # Autotuning its convolutions takes over five minutes.
    "resnet50-fp16-1x224": Workload(
        "ResNet-50, 1 image", RESNET, 1, 224, goal=1.1, compilations=(Compilation("default"),)
    ),
    "llama-fp16-decode": Workload(
        "SmolLM2-135M sizes, 1 decode step",
        FIXED_LLAMA,
        batch=1,
        size=128,
        goal=1.5,
        compilations=tuple(
            Compilation(mode, frozen_weights=False, coordinate_descent=True, attention=attention)
            for mode in _MODES
            for attention in ("sdpa", "eager")
        ),
    ),
}
