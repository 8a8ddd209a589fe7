"""What the scenarios share."""

import abc
import ctypes
import dataclasses
import mmap
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from tests.benchmarks import agreement, gpu, results, torch_models, workloads
from tests.zoo import export_cache
from tests.zoo.model import Feed

MIB = 2**20
Figures = list[dict[str, Any]]

# Memory counts as level if it grows by no more than this.
_LEVEL_MIB = 32


class Scenario(abc.ABC):
    def __init__(self, network: workloads.Network) -> None:
        """Does the slow work on the host, and does not start CUDA."""
        self.network = network
        self.peer = torch_models.TorchModel(network)
        self.path = export_cache.export(workloads.export_of(network))

    def run(self, with_peers: bool) -> Figures:
        torch_models.expect_changing_shapes()
        with gpu.exclusive():
            return self.measure(with_peers)

    @abc.abstractmethod
    def measure(self, with_peers: bool) -> Figures:
        """Raises ValueError if an answer is not PyTorch's."""

    def feed(self, batch: int, size: int) -> Feed:
        return workloads.feed(self.network, batch, size)

    def check(self, feed: Feed, answer: NDArray[Any]) -> None:
        self.peer.move_to_gpu()
        agreement.checked_cosine(answer, self.peer.answer(feed))


@dataclasses.dataclass(frozen=True)
class MemoryUse:
    host_bytes: int
    device_bytes: int

    @classmethod
    def now(cls) -> "MemoryUse":
        # Otherwise what the allocator merely keeps would count.
        ctypes.CDLL(None).malloc_trim(0)
        resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
        return cls(resident_pages * mmap.PAGESIZE, gpu.used_bytes())

    def growth_since(self, earlier: "MemoryUse", when: str, device_allowance: int = 0) -> Figures:
        host = (self.host_bytes - earlier.host_bytes) / MIB
        device = (self.device_bytes - earlier.device_bytes) / MIB
        device_limit = _LEVEL_MIB + device_allowance / MIB
        return [
            results.figure(f"Growth of host memory, {when}", host, "MiB", at_most=_LEVEL_MIB),
            results.figure(f"Growth of device memory, {when}", device, "MiB", at_most=device_limit),
        ]
