"""Opens ONNX Runtime sessions on the plugin, and on the CPU to compare with."""

import functools
from pathlib import Path

import onnxruntime as ort

from tests.support import machine

NAME = "GraphLeaseExecutionProvider"


def library_path() -> Path:
    return machine.built("lib/libgraphlease_ort.so")


@functools.cache
def register() -> None:
    """Registers the plugin for the rest of this process."""
    ort.register_execution_provider_library(NAME, str(library_path()))


def devices() -> list[ort.OrtEpDevice]:
    register()
    return [device for device in ort.get_ep_devices() if device.ep_name == NAME]


def session(
    model: Path | bytes, *, allow_cpu_nodes: bool = False, **options: object
) -> ort.InferenceSession:
    """A session with these provider options, which never falls back to the CPU unasked."""
    found = devices()
    if not found:
        raise RuntimeError(f"{NAME} found no device")
    settings = ort.SessionOptions()
    if not allow_cpu_nodes:
        settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings.add_provider_for_devices(found[:1], {key: str(options[key]) for key in options})
    return ort.InferenceSession(model, settings, enable_fallback=0)


def cpu_session(model: Path | bytes) -> ort.InferenceSession:
    return ort.InferenceSession(model, providers=["CPUExecutionProvider"])
