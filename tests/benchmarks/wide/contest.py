"""One workload of the wide set with all its contenders, which share a worker and a stream."""

import contextlib
import dataclasses
import functools
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from tests.benchmarks import agreement, contenders, gpu, timing
from tests.benchmarks.results import COMPILED, GRAPH, OURS, PROVIDER
from tests.benchmarks.wide import building
from tests.benchmarks.wide.workloads import Workload
from tests.benchmarks.workloads import Compilation

_CALLS_PER_TURN = 15


class Contest:
    def __init__(self, workload: Workload, with_peers: bool) -> None:
        self._export = workload.export
        gpu.use_new_stream()
        torch.backends.cuda.matmul.allow_tf32 = True
        network, inputs = building.build(workload.export, workload.size)
        self._inputs = building.converted(inputs, building.file_type(workload.export))
        if "pixels" in inputs or "image" in inputs:
            network.to(memory_format=torch.channels_last)
            name = next(iter(inputs))
            inputs[name] = inputs[name].contiguous(memory_format=torch.channels_last)

        forward = functools.partial(network.fastest, workload.size)
        self._expected = contenders.call_aside(lambda: forward(inputs)).cpu().numpy()
        self._contenders: dict[str, contenders.Contender] = {}
        self._failures: dict[str, str] = {}
        if with_peers:
            # Freezing would copy a decoder's weights, and gains it nothing.
            how = Compilation("default", frozen_weights=not workload.size.capacity, threads=1)
            with self._may_fail(GRAPH):
                self._contenders[GRAPH] = contenders.Captured(lambda: forward(inputs))
            with self._may_fail(COMPILED):
                self._contenders[COMPILED] = contenders.Compiled(forward, inputs, how)
        torch.cuda.empty_cache()

    @contextlib.contextmanager
    def _may_fail(self, contender: str) -> Iterator[None]:
        """The others go on without it."""
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self._contenders.pop(contender, None)
            self._failures[contender] = traceback.format_exception_only(error)[0].strip()

    def open(self, folder: Path, with_provider: bool) -> None:
        path = building.model_path(folder, self._export)
        narrowed = self._export.precision == "narrowed"
        precision = "fp16" if narrowed else "model"
        with self._may_fail(OURS):
            self._contenders[OURS] = contenders.Plugin(path, self._inputs, precision=precision)
        # It has no such option, and so would do other work.
        if with_provider and not narrowed:
            with self._may_fail(PROVIDER):
                self._contenders[PROVIDER] = contenders.CudaProvider(path, self._inputs)

    def run(self, rounds: int) -> tuple[dict[str, dict[str, Any]], dict[str, str]]:
        """The figures of the contenders whose output is right, and what is wrong with the rest."""
        for name in list(self._contenders):
            with self._may_fail(name):
                self._contenders[name].settle()
        turns = {
            name: functools.partial(contender.turn, _CALLS_PER_TURN)
            for name, contender in self._contenders.items()
        }
        cells = {}
        for name, summary in timing.interleave(turns, rounds).items():
            contender = self._contenders[name]
            with self._may_fail(name):
                cosine = agreement.checked_cosine(contender.answer(), self._expected)
                cells[name] = dataclasses.asdict(summary) | {"cosine": cosine} | contender.details()
        return cells, self._failures

    def profile(self) -> dict[str, list[dict[str, Any]]]:
        present = (name for name in (OURS, COMPILED) if name in self._contenders)
        return {name: self._contenders[name].profile() for name in present}
