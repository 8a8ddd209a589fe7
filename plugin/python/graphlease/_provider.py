"""Registers the plugin with ONNX Runtime, and finds its devices."""

from __future__ import annotations

import ctypes
import os
import threading
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from graphlease import _driver, _libraries

if TYPE_CHECKING:
    import onnxruntime as ort

CUDA_NAME = "CUDAExecutionProvider"
_OLDEST_ONNXRUNTIME = (1, 28)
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


def register(*, as_cuda: bool = False) -> None:
    """Registers the plugin with ONNX Runtime, unless it is registered. Needs no GPU.

    Args:
        as_cuda: Also answers to the name "CUDAExecutionProvider", so that programs and libraries
            written for that provider run on this one. `onnxruntime.get_available_providers()` then
            lists it first. Raises a RuntimeError if another provider has the name.
    """
    _libraries.load_available()
    if as_cuda and CUDA_NAME in onnxruntime().get_available_providers() and not has_cuda_name():
        raise RuntimeError(
            f"graphlease cannot take the name {CUDA_NAME}, because Microsoft's provider has it: "
            "run `pip uninstall onnxruntime-gpu onnxruntime` and `pip install onnxruntime`, and "
            f"register no other plugin of that name. Or select {get_ep_name()}"
        )
    devices()
    if as_cuda:
        devices(name=CUDA_NAME)
        onnxruntime().get_available_providers = _available_providers  # type: ignore[attr-defined]


def _available_providers() -> list[str]:
    """With the CUDA provider first, as in ONNX Runtime's GPU package.

    ONNX Runtime lists plugins after the CPU, and programs take the list as an order of preference.
    """
    listed = onnxruntime().capi._pybind_state.get_available_providers()
    return sorted(listed, key=lambda name: name != CUDA_NAME)


def has_cuda_name() -> bool:
    """Whether the provider of that name is ours."""
    return bool(_offered(CUDA_NAME))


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
            f"ONNX Runtime is {version}, and graphlease needs 1.28 or later: "
            "run `pip install --upgrade onnxruntime`"
        )
    imported: ModuleType = module
    return imported


def _is_loaded(library: Path) -> bool:
    try:
        ctypes.CDLL(str(library), os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def _offered(name: str) -> list[ort.OrtEpDevice]:
    found = onnxruntime().get_ep_devices()
    return [each for each in found if (each.ep_name, each.ep_vendor) == (name, "graphlease")]


def devices(plan_only: bool = False, name: str = get_ep_name()) -> list[ort.OrtEpDevice]:
    """The GPUs, or else the device that only plans. Registers the plugin if need be."""

    def offered() -> list[ort.OrtEpDevice]:
        return [d for d in _offered(name) if (d.ep_metadata["plan_only"] == "1") == plan_only]

    with _registering:
        # The application may have registered it, under any name.
        if found := offered():
            return found
        path = _libraries.plugin_path()
        _libraries.load(_libraries.RUNTIME)
        # The plugin tells from this what to offer.
        registration = CUDA_NAME if name == CUDA_NAME else "graphlease"
        registration += ".plan_only" if plan_only else ""
        try:
            onnxruntime().register_execution_provider_library(registration, str(path))
        except Exception:
            # Without a GPU, an earlier registration shows only in the library being loaded.
            if not _is_loaded(path):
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
