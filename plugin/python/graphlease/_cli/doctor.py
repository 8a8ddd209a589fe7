"""`graphlease doctor`. It imports nothing that may be missing."""

import argparse
import functools
import importlib
from collections.abc import Callable

import graphlease
from graphlease import _driver, _libraries, _provider, _session
from graphlease._cli.text import summary_of, table

# What is lost without each part that is not required.
_OPTIONAL = {
    "cuDNN": "convolutions are slower without it",
    "CUPTI": "only validation mode uses it",
}


def _onnxruntime() -> str:
    runtime = _provider.onnxruntime()
    runtime.set_default_logger_severity(_session.FATAL_ONLY)
    return str(runtime.__version__)


def _onnx() -> str:
    try:
        return str(importlib.import_module("onnx").__version__)
    except ImportError as error:
        raise ImportError(f"{error}: run `pip install onnx`") from None


def _plugin() -> str:
    return f"{graphlease.__version__}, {_libraries.plugin_path()}"


def _trial_run() -> str:
    import numpy as np
    import onnx.parser

    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]>'
        "square (float[2, 2] x) => (float[2, 2] y) { y = MatMul(x, x) }"
    )
    session = graphlease.session(model.SerializeToString())
    for step in range(3):
        x = np.arange(step, step + 4, dtype=np.float32).reshape(2, 2)
        if not np.array_equal(session.run(None, {"x": x})[0], x @ x):
            raise RuntimeError("a matrix product came out wrong")
    if (stats := graphlease.stats(session)).replays == 0:
        raise RuntimeError(f"nothing was replayed: {stats.last_fallback_reason}")
    return "a small model was recorded and replayed"


def _examine(part: str, probe: Callable[[], str]) -> tuple[str, str, str]:
    try:
        return "ok", part, probe()
    except Exception as error:
        if part in _OPTIONAL:
            return "absent", part, f"{summary_of(error)} ({_OPTIONAL[part]})"
        return "PROBLEM", part, summary_of(error)


def _gpus() -> str:
    try:
        _driver.cuda_version()
    except OSError:
        raise OSError("none can be used without the driver") from None
    return ", ".join(map(str, _driver.usable_gpus()))


def run(arguments: argparse.Namespace) -> int:
    probes: dict[str, Callable[[], str]] = {
        "graphlease": _plugin,
        "ONNX Runtime": _onnxruntime,
        "onnx": _onnx,
        "driver": lambda: f"runs CUDA {_driver.cuda_version()}",
        "GPU": _gpus,
        **{each.title: functools.partial(_libraries.load, each) for each in _libraries.ALL},
    }
    rows = [_examine(part, probe) for part, probe in probes.items()]
    if all(state != "PROBLEM" for state, _, _ in rows):
        rows.append(_examine("trial run", _trial_run))
    print(*table(rows), sep="\n")
    if problems := [part for state, part, _ in rows if state == "PROBLEM"]:
        print(f"Models cannot run here until these are put right: {', '.join(problems)}.")
        if set(problems) <= {"driver", "GPU", "cuBLAS"}:
            print("`graphlease explain` works without them.")
        return 1
    print("graphlease is ready.")
    return 0
