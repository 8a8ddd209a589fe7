"""Reads the ways in which Python libraries name a CUDA stream."""

import ctypes
import dataclasses
import numbers
from typing import Any, Protocol, TypeAlias

_LEGACY = 1
_PER_THREAD = 2
# Any other handle is a pointer. A number below this is a mistake, such as a device's index.
_LOWEST_ADDRESS = 256


class SupportsCudaStream(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


StreamLike: TypeAlias = SupportsCudaStream | int | ctypes.c_void_p


@dataclasses.dataclass(frozen=True)
class Stream:
    address: int
    # If the object says. It matters for the default stream, of which each device has one.
    device: int | None
    # Destroys the stream when it ends, for all we know.
    owner: object


def _address_of(stream: Any) -> object:
    if isinstance(stream, ctypes.c_void_p):
        return stream.value or 0
    if isinstance(stream, type):
        return None
    if (protocol := getattr(stream, "__cuda_stream__", None)) is not None:
        # It was an attribute before it became a method.
        match protocol() if callable(protocol) else protocol:
            case (0, address):
                return address
            case other:
                raise TypeError(f"__cuda_stream__ gave {other!r}, and not (0, address)")
    # Releases of PyTorch and CuPy from before the protocol.
    if hasattr(stream, "wait_event"):
        return getattr(stream, "cuda_stream", getattr(stream, "ptr", None))
    return stream


def _device_of(stream: object) -> int | None:
    device = getattr(stream, "device", stream)
    ordinal = getattr(device, "index", getattr(device, "device_id", None))
    return ordinal if isinstance(ordinal, int) and ordinal >= 0 else None


def resolve(stream: object) -> Stream:
    found = _address_of(stream)
    if not isinstance(found, numbers.Integral) or isinstance(found, bool):
        raise TypeError(
            "a stream is an object with __cuda_stream__, such as torch.cuda.Stream() or "
            f"cupy.cuda.Stream(), or an address; this is a {type(stream).__name__}"
        )
    address = int(found) or _LEGACY
    if address == _PER_THREAD:
        raise ValueError(
            "the per-thread default stream is a different stream on each thread: "
            "pass a stream that you made"
        )
    if address != _LEGACY and not _LOWEST_ADDRESS <= address < 2**64:
        raise ValueError(f"{address} is not the address of a stream")
    return Stream(address, _device_of(stream), stream)
