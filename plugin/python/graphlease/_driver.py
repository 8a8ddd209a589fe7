"""What NVIDIA's driver says of this machine. Each problem is an OSError with its remedy."""

import ctypes
import dataclasses
import os

from graphlease import _libraries

_OLDEST_VERSION, _OLDEST_RELEASE = {12: ((12, 8), 570), 13: ((13, 0), 580)}[_libraries.CUDA]
_OLDEST_CAPABILITY = (8, 0)
_GET_DRIVER = f"install NVIDIA's driver, release {_OLDEST_RELEASE} or later"
_CAPABILITY_ATTRIBUTES = (75, 76)
# What a fractional vGPU may lack, by the attribute that says so.
_FEATURES = {115: "memory pools", 102: "virtual memory management"}


@dataclasses.dataclass(frozen=True)
class Gpu:
    name: str
    capability: tuple[int, ...]
    lacks: tuple[str, ...]

    def __str__(self) -> str:
        facts = "compute capability {}.{}".format(*self.capability)
        if self.lacks:
            facts += f"; no {' and no '.join(self.lacks)}, so freeing memory waits for the device"
        return f"{self.name} ({facts})"


def _call(function: str, *arguments: object) -> None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise OSError(
            f"libcuda.so.1 was not found: {_GET_DRIVER}; start a container with `--gpus all`"
        ) from None
    if code := getattr(driver, function)(*arguments):
        name = ctypes.c_char_p()
        driver.cuGetErrorName(code, ctypes.byref(name))
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        hint = "" if visible is None else f", and CUDA_VISIBLE_DEVICES, which is {visible!r}"
        error = name.value.decode() if name.value else f"error {code}"
        raise OSError(f"{function} gave {error}: check `nvidia-smi`{hint}")


def _ask(function: str, *arguments: object) -> int:
    answer = ctypes.c_int()
    _call(function, ctypes.byref(answer), *arguments)
    return answer.value


def cuda_version() -> str:
    """The newest CUDA that the driver runs."""
    major, rest = divmod(_ask("cuDriverGetVersion"), 1000)
    version = f"{major}.{rest // 10}"
    if (major, rest // 10) < _OLDEST_VERSION:
        raise OSError(f"the driver runs only CUDA {version}: {_GET_DRIVER}")
    return version


def _describe(ordinal: int) -> Gpu:
    device = _ask("cuDeviceGet", ordinal)
    name = ctypes.create_string_buffer(256)
    _call("cuDeviceGetName", name, len(name), device)
    capability = (_ask("cuDeviceGetAttribute", each, device) for each in _CAPABILITY_ATTRIBUTES)
    lacks = (
        _FEATURES[each] for each in _FEATURES if not _ask("cuDeviceGetAttribute", each, device)
    )
    return Gpu(name.value.decode(), tuple(capability), tuple(lacks))


def usable_gpus() -> list[Gpu]:
    """At least one."""
    cuda_version()
    _call("cuInit", 0)
    gpus = [_describe(ordinal) for ordinal in range(_ask("cuDeviceGetCount"))]
    if usable := [gpu for gpu in gpus if gpu.capability >= _OLDEST_CAPABILITY]:
        return usable
    found = ", ".join(map(str, gpus)) or "no GPU"
    raise OSError(f"CUDA sees {found}: graphlease needs compute capability 8.0 or later")
