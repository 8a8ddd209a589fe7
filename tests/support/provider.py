"""Opens ONNX Runtime sessions on the plugin, and on the CPU to compare with."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnxruntime as ort
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from graphlease import _libraries, _provider, _session, _stats

NAME = _provider.get_ep_name()
# Unlike the package's public functions, these leave it to the plugin to load cuBLAS and cuDNN.
library_path = _libraries.plugin_path
devices = _provider.devices
report = _stats.report


def register(plan_only: bool = False) -> None:
    """Registers the plugin for the rest of this process."""
    devices(plan_only)


def session(
    model: Path | bytes,
    *,
    plan_only: bool = False,
    allow_cpu_nodes: bool = False,
    **options: object,
) -> ort.InferenceSession:
    """A session with these provider options, which never falls back to the CPU unasked."""
    found = devices(plan_only)
    if not found:
        raise RuntimeError(f"{NAME} found no device")
    if not plan_only and (card := os.environ.get("GRAPHLEASE_TEST_CARD")):
        options.setdefault("card", card)
    return _session.open_on(found[0], model, options, allow_cpu_nodes)


def plan(model: Path | bytes, inputs: Mapping[str, object], **options: object) -> dict[str, Any]:
    """The report after planning for these inputs. Needs no GPU."""
    opened = session(model, plan_only=True, allow_cpu_nodes=False, **options)
    # Keeps the expected failure out of the log.
    quiet = ort.RunOptions()
    quiet.log_severity_level = 4
    try:
        opened.run(None, inputs, quiet)
    except Fail as error:
        if "plan-only device" not in str(error):
            raise
    return report(opened)


def cpu_session(model: Path | bytes) -> ort.InferenceSession:
    return ort.InferenceSession(model, providers=["CPUExecutionProvider"])
