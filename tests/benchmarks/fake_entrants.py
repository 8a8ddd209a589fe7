"""Contenders without PyTorch or a GPU. A compiled one does what its mode says."""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tests.benchmarks.results import COMPILED, GRAPH, NO_GRAPHS, OURS, QUEUED
from tests.benchmarks.wide import workloads as wide
from tests.benchmarks.workloads import Compilation, Workload


class TorchEager:
    microseconds = 1000
    scale = 1.0

    def __init__(self, workload: Workload) -> None:
        pass

    def settle(self) -> None:
        self._times = [1000 * self.microseconds] * 2

    def turn(self) -> list[int]:
        return self._times

    def answer(self) -> NDArray[Any]:
        return self.scale * np.arange(1.0, 9.0).reshape(2, 4)

    def details(self) -> dict[str, Any]:
        return {}

    def work(self) -> dict[str, int]:
        return {"bytes": 20_000_000, "flops": 1_000_000_000}


class TorchGraph(TorchEager):
    microseconds = 400


class TorchCompiled(TorchEager):
    def __init__(self, workload: Workload, compilation: Compilation) -> None:
        self._mode = compilation.mode
        if self._mode == "refuses":
            raise RuntimeError("no such backend")
        if self._mode == "hangs":
            time.sleep(600)
        self.microseconds = {"fast": 150, "slow": 200}.get(self._mode, 1)
        self.scale = 2.0 if self._mode == "miscomputes" else 1.0

    def turn(self) -> list[int]:
        if self._mode == "crashes":
            os._exit(3)
        return super().turn()

    def details(self) -> dict[str, Any]:
        return {"first_call_s": 16.0, "from_cache": False}


class GraphLease(TorchEager):
    def __init__(self, workload: Workload, way: str) -> None:
        self.microseconds = {NO_GRAPHS: 500, OURS: 125, QUEUED: 100}[way]

    def details(self) -> dict[str, Any]:
        return {"graphs": [{"kernels": 44}]}


class CudaProvider(TorchEager):
    def __init__(self, workload: Workload, fused: bool) -> None:
        self._fused = fused
        self.microseconds = 250 if fused else 750

    def details(self) -> dict[str, Any]:
        return {"has_graph": self._fused}


def write(export: wide.Export, folder: Path) -> None:
    """Fails if it is asked twice."""
    (folder / str(export)).mkdir()


class Contest:
    """graphlease takes a µs for each row. With no rows it is wrong, and with 13 it crashes."""

    def __init__(self, workload: wide.Workload, with_peers: bool) -> None:
        self._workload = workload

    def open(self, folder: Path, with_provider: bool) -> None:
        (folder / str(self._workload.export)).stat()

    def run(self, rounds: int) -> tuple[dict[str, dict[str, Any]], dict[str, str]]:
        batch = self._workload.size.batch
        if batch == 13:
            os._exit(3)
        cells = {GRAPH: {"median_us": 100}, COMPILED: {"median_us": 120}}
        return (cells | {OURS: {"median_us": batch}}, {}) if batch else (cells, {OURS: "wrong"})
