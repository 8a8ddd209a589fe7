"""Opens ONNX Runtime sessions on the plugin, and on the CPU to compare with."""

import functools
import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnxruntime as ort
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from tests.support import machine

NAME = "GraphLeaseExecutionProvider"


def library_path() -> Path:
    return machine.built("lib/libgraphlease_ort.so")


@functools.cache
def _register(name: str) -> None:
    ort.register_execution_provider_library(name, str(library_path()))


def register(plan_only: bool = False) -> None:
    """Registers the plugin for the rest of this process."""
    _register("graphlease.plan_only" if plan_only else "graphlease")


def devices(plan_only: bool = False) -> list[ort.OrtEpDevice]:
    """The GPUs, or else the device that needs none: it plans a run, then fails it."""
    register(plan_only)
    return [
        device
        for device in ort.get_ep_devices()
        if device.ep_name == NAME and device.ep_metadata["plan_only"] == str(int(plan_only))
    ]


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
    settings = ort.SessionOptions()
    if not allow_cpu_nodes:
        settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings.add_provider_for_devices(found[:1], {key: str(options[key]) for key in options})
    return ort.InferenceSession(model, settings, enable_fallback=0)


def report(opened: ort.InferenceSession) -> dict[str, Any]:
    """The provider's counters, and each subgraph's latest plan and graph."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.json"
        opened.set_ep_dynamic_options({"ep.graphlease.write_report": str(path)})
        return dict(json.loads(path.read_text()))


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
