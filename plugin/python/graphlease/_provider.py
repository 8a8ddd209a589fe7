"""Registers the plugin with ONNX Runtime, and finds its devices."""

from __future__ import annotations

import threading
from types import ModuleType
from typing import TYPE_CHECKING

from graphlease import _driver, _libraries

if TYPE_CHECKING:
    import onnxruntime as ort

_OLDEST_ONNXRUNTIME = (1, 24)
_registering = threading.Lock()


def get_ep_name() -> str:
    """The execution provider's name."""
    return "GraphLeaseExecutionProvider"


def get_ep_names() -> list[str]:
    """The names of all execution providers in this package."""
    return [get_ep_name()]


def get_library_path() -> str:
    """The path to give to `onnxruntime.register_execution_provider_library`.

    Loads the CUDA libraries that the plugin needs, so that it finds them wherever they are.
    """
    path = _libraries.plugin_path()
    _libraries.load_available()
    return str(path)


def register() -> None:
    """Registers the plugin with ONNX Runtime, unless it is registered. Needs no GPU."""
    _libraries.load_available()
    devices()


def onnxruntime() -> ModuleType:
    """The package is no dependency of ours, as several distributions provide it."""
    try:
        import onnxruntime as module
    except ImportError as error:
        raise ImportError(
            f"ONNX Runtime cannot be imported ({error}): run `pip install onnxruntime`"
        ) from error
    version = module.__version__
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_ONNXRUNTIME:
        raise ImportError(
            f"ONNX Runtime is {version}, and graphlease needs 1.24 or later: "
            "run `pip install --upgrade onnxruntime`"
        )
    imported: ModuleType = module
    return imported


def devices(plan_only: bool = False) -> list[ort.OrtEpDevice]:
    """The GPUs, or else the device that only plans. Registers the plugin if need be."""
    runtime = onnxruntime()

    def offered() -> list[ort.OrtEpDevice]:
        ours = [device for device in runtime.get_ep_devices() if device.ep_name == get_ep_name()]
        return [device for device in ours if (device.ep_metadata["plan_only"] == "1") == plan_only]

    with _registering:
        # The application may have registered it, under any name.
        if found := offered():
            return found
        path = _libraries.plugin_path()
        _libraries.load(_libraries.RUNTIME)
        name = "graphlease.plan_only" if plan_only else "graphlease"
        try:
            runtime.register_execution_provider_library(name, str(path))
        except Exception as error:
            # So it is, on a machine where it has no device to offer.
            if "already registered" not in str(error):
                raise
        return offered()


def gpu(device_id: int | None = None) -> ort.OrtEpDevice:
    """By CUDA's ordinal, or else the first."""
    register()
    by_id = {int(device.ep_metadata["device_id"]): device for device in devices()}
    if not by_id:
        try:
            _driver.usable_gpus()
        except OSError as error:
            raise RuntimeError(f"there is no GPU to run on: {error}") from None
        raise RuntimeError("there is no GPU to run on: see `graphlease doctor`")
    if device_id is not None and device_id not in by_id:
        raise ValueError(f"graphlease has no device {device_id}, only {sorted(by_id)}")
    return by_id[min(by_id) if device_id is None else device_id]
