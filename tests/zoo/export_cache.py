"""Exported models and the CPU provider's answers, each made once by whichever process is first."""

import fcntl
import hashlib
import importlib.metadata
import inspect
import shutil
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime as ort

from tests.support import machine
from tests.zoo.model import Export, Model

PACKAGES = ("torch", "transformers", "onnxscript")
_COMMON_SOURCES = ("exporting.py", "generation.py", "model.py")


def _folder(wanted: Export, kind: str) -> Path:
    """Named after all that its content depends on, so that none is ever stale."""
    sources = [Path(__file__).with_name(name) for name in _COMMON_SOURCES]
    sources.append(Path(inspect.getfile(type(wanted.model))))
    facts = [source.read_text() for source in sources] + [repr(wanted)]
    facts += [importlib.metadata.version(name).partition("+")[0] for name in PACKAGES]
    digest = hashlib.sha256("\0".join(facts).encode()).hexdigest()[:12]
    return machine.cache_dir() / "zoo" / f"{wanted}-{kind}-{digest}"


def model_path(wanted: Export) -> Path:
    return _folder(wanted, "model") / "model.onnx"


def answers_path(model: Model) -> Path:
    return _folder(Export(model), "answers") / "answers.npz"


def _write_once(path: Path, write: Callable[[Path], None]) -> Path:
    """The whole folder appears at once, as a model's weights may lie in a second file."""
    folder = path.parent
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            start = time.monotonic()
            partial = Path(f"{folder}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            write(partial / path.name)
            partial.rename(folder)
            print(f"made {folder.name} in {time.monotonic() - start:.1f} s", flush=True)
    return path


def export(wanted: Export) -> Path:
    """Makes `model_path(wanted)` if need be. This imports PyTorch."""
    from tests.zoo import exporting

    return _write_once(model_path(wanted), lambda path: exporting.write(wanted, path))


def answer(model: Model) -> Path:
    """Makes `answers_path(model)` if need be, from an fp32 export."""

    def write(path: Path) -> None:
        settings = ort.SessionOptions()
        settings.intra_op_num_threads = 2
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = ort.InferenceSession(
            export(Export(model)), settings, providers=["CPUExecutionProvider"]
        )
        np.savez(path, *model.answers(session, on_gpu=False))

    return _write_once(answers_path(model), write)
