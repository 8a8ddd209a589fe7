"""Exports models and takes the CPU provider's answers, on all cores, and compares with them.

A suite makes one `Zoo` in a module's fixture; its cases then run on the GPU while later exports are
still being written.
"""

import importlib.util
import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

from tests.support import provider
from tests.zoo import export_cache
from tests.zoo.model import Export, Model

# For ‖a - b‖ / ‖b‖. bf16 has three bits fewer than fp16.
TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2, "bf16": 8e-2}


def relative_error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    if actual.shape != expected.shape:
        raise ValueError(f"the shape is {actual.shape}, and should be {expected.shape}")
    return float(np.linalg.norm(actual.astype(np.float32) - expected) / np.linalg.norm(expected))


def every_way(model: Model, legacy: int, dynamo: int, eager: Model | None = None) -> list[Export]:
    """From both exporters, at these opsets, in fp32 and fp16.

    In fp16, the legacy exporter turns most models' `sdpa` attention into a graph whose types
    disagree. `eager` is the same model with the other kind, for that one export.
    """
    return [
        Export(model, "legacy", legacy),
        Export(eager or model, "legacy", legacy, "fp16"),
        Export(model, "dynamo", dynamo),
        Export(model, "dynamo", dynamo, "fp16"),
    ]


class Zoo:
    def __init__(self, exports: Iterable[Export], preload: Sequence[str] = ()) -> None:
        """Starts on what is not cached. `preload` names slow imports that the models need."""
        # One process imports PyTorch, and the workers are forked from it, with no CUDA state.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["torch", "torch._dynamo", "onnxscript", *preload])
        self._pool = ProcessPoolExecutor(len(os.sched_getaffinity(0)), context)
        self._jobs: dict[Path, Future[Path]] = {}
        # The slowest first.
        ordered = sorted(exports, key=lambda export: export.exporter != "dynamo")
        for export in ordered:
            self._start(export_cache.answers_path(export.model), export_cache.answer, export.model)
        for export in ordered:
            self._start(export_cache.model_path(export), export_cache.export, export)

    def _start(self, path: Path, make: Callable[[Any], Path], subject: Export | Model) -> None:
        if not path.exists() and path not in self._jobs:
            self._jobs[path] = self._pool.submit(make, subject)

    def _finished(self, path: Path) -> Path:
        return path if path.exists() else self._jobs[path].result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def path(self, export: Export) -> Path:
        return self._finished(export_cache.model_path(export))

    def expected(self, model: Model) -> list[NDArray[Any]]:
        """The answers of the CPU provider, in fp32 on the same weights."""
        with np.load(self._finished(export_cache.answers_path(model))) as stored:
            return list(stored.values())

    def check(self, export: Export, rounds: int = 3, **options: Any) -> dict[str, Any]:
        """Compares every answer, with no node on the CPU, and returns the provider's report.

        Three rounds see each shape run eagerly, recorded and replayed.
        """
        session = provider.session(self.path(export), **{"use_tf32": 0, **options})
        expected = self.expected(export.model)
        errors = [
            relative_error(actual, wanted)
            for _ in range(rounds)
            for actual, wanted in zip(export.model.answers(session, True), expected, strict=True)
        ]
        report = provider.report(session)
        print(f"{export}: worst error {np.max(errors):.2e}")
        tolerance = TOLERANCES["fp16" if options.get("precision") == "fp16" else export.precision]
        assert np.max(errors) <= tolerance, [f"{error:.1e}" for error in errors]
        assert report["counters"]["fallbacks"] == 0, report["counters"]["last_fallback_reason"]
        return report


def serve(request: pytest.FixtureRequest, preload: Sequence[str] = ()) -> Iterator[Zoo]:
    """The body of a module's fixture: a zoo of the `export` parameters of its selected cases."""
    for name in export_cache.PACKAGES:
        if importlib.util.find_spec(name) is None:
            pytest.skip(f"needs {name}: pip install -r tests/benchmarks/requirements.txt")
    zoo = Zoo(
        [
            item.callspec.params["export"]
            for item in request.session.items
            if item.path == request.path and hasattr(item, "callspec")
            if "export" in item.callspec.params
        ],
        preload,
    )
    yield zoo
    zoo.close()
