"""Exports models and takes the CPU provider's answers, on all cores, and compares with them.

Both are kept under ~/.cache/graphlease/zoo, or GRAPHLEASE_CACHE_DIR. A suite makes one `Zoo` in a
module's fixture; its cases then run on the GPU while later exports are still being written.
"""

import fcntl
import hashlib
import importlib.metadata
import importlib.util
import inspect
import multiprocessing
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import pytest
from numpy.typing import NDArray

from tests.models.model import Export, Model
from tests.support import provider

# For ‖a - b‖ / ‖b‖. bf16 has three bits fewer than fp16.
TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2, "bf16": 8e-2}

_PACKAGES = ("torch", "transformers", "onnxscript")
_MODEL = "model.onnx"
_ANSWERS = "answers.npz"


def _folder(export: Export, kind: str) -> Path:
    """Named after all that its content depends on, so that none is ever stale."""
    sources = [Path(inspect.getfile(type(export.model))), Path(__file__).with_name("exporting.py")]
    facts = [source.read_text() for source in sources] + [repr(export)]
    facts += [importlib.metadata.version(name).partition("+")[0] for name in _PACKAGES]
    digest = hashlib.sha256("\0".join(facts).encode()).hexdigest()[:12]
    cache = Path(os.environ.get("GRAPHLEASE_CACHE_DIR", Path.home() / ".cache" / "graphlease"))
    return cache / "zoo" / f"{export}-{kind}-{digest}"


def _fill_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            start = time.monotonic()
            partial = Path(f"{folder}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
            print(f"made {folder.name} in {time.monotonic() - start:.1f} s", flush=True)
    return folder


def _make_model(export: Export) -> Path:
    from tests.models import exporting

    return _fill_once(_folder(export, "model"), lambda to: exporting.write(export, to / _MODEL))


def _make_answers(export: Export) -> Path:
    def fill(folder: Path) -> None:
        settings = ort.SessionOptions()
        settings.intra_op_num_threads = 2
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        path = _make_model(export) / _MODEL
        session = ort.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
        np.savez(folder / _ANSWERS, *export.model.answers(session, on_gpu=False))

    return _fill_once(_folder(export, "answers"), fill)


def relative_error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    if actual.shape != expected.shape:
        raise ValueError(f"the shape is {actual.shape}, and should be {expected.shape}")
    return float(np.linalg.norm(actual.astype(np.float32) - expected) / np.linalg.norm(expected))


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
            self._start(
                _folder(Export(export.model), "answers"), _make_answers, Export(export.model)
            )
        for export in ordered:
            self._start(_folder(export, "model"), _make_model, export)

    def _start(self, folder: Path, make: Callable[[Export], Path], export: Export) -> None:
        if not folder.exists() and folder not in self._jobs:
            self._jobs[folder] = self._pool.submit(make, export)

    def _finished(self, folder: Path) -> Path:
        return folder if folder.exists() else self._jobs[folder].result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def path(self, export: Export) -> Path:
        return self._finished(_folder(export, "model")) / _MODEL

    def expected(self, model: Model) -> list[NDArray[Any]]:
        """The answers of the CPU provider, in fp32 on the same weights."""
        with np.load(self._finished(_folder(Export(model), "answers")) / _ANSWERS) as stored:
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
        (subgraph,) = report["subgraphs"]
        print(f"{export}: worst error {np.max(errors):.2e}, {subgraph['plan']['steps']} steps")
        tolerance = TOLERANCES["fp16" if options.get("precision") == "fp16" else export.precision]
        assert np.max(errors) <= tolerance, [f"{error:.1e}" for error in errors]
        assert report["counters"]["fallbacks"] == 0, report["counters"]["last_fallback_reason"]
        return report


def serve(request: pytest.FixtureRequest, preload: Sequence[str] = ()) -> Iterator[Zoo]:
    """The body of a module's fixture: a zoo of the `export` parameters of its selected cases."""
    for name in _PACKAGES:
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
