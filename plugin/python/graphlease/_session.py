"""Opens ONNX Runtime sessions on the provider."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias

from graphlease import _lease, _native, _provider, _stats
from graphlease._stream import Stream, StreamLike

if TYPE_CHECKING:
    import onnxruntime as ort

Model: TypeAlias = str | os.PathLike[str] | bytes

FATAL_ONLY = 4
_NODES_IN_ERROR = 5
# ONNX Runtime can neither copy a SessionOptions nor take a provider out of it.
_SET_UP_ENTRY = "graphlease.python.set_up_for"


def session(
    model: Model,
    session_options: ort.SessionOptions | None = None,
    *,
    stream: StreamLike | None = None,
    allow_cpu_nodes: bool = False,
    **options: object,
) -> ort.InferenceSession:
    """An ordinary `onnxruntime.InferenceSession` that runs `model` on the GPU, or an error.

    Args:
        model: A path, or the bytes of an ONNX model.
        session_options: ONNX Runtime's own. The provider is added to them.
        stream: For all of the session's work; the session keeps the object alive. The default is
            that of the enclosing `with lease(...)`, or else streams of the session's own.
        allow_cpu_nodes: Lets the CPU run the nodes that graphlease does not take. Otherwise any
            such node raises a RuntimeError that names it.
        options: The provider's, such as `precision="fp16"` or `device_id=1`.
    """
    options = {name: value for name, value in options.items() if value is not None}
    # Says that there is no GPU before anything asks CUDA about the stream.
    device = _provider.gpu(device_id_in(options))
    chosen = _choose_stream(stream, options)
    if chosen is not None:
        options |= {"user_compute_stream": chosen.address, "has_user_compute_stream": 1}
        if "device_id" not in options:
            device = _provider.gpu(_native.find_device(chosen))
    opened = open_on(device, model, options, allow_cpu_nodes, session_options)
    if chosen is not None:
        opened._graphlease_stream = chosen
    if allow_cpu_nodes and not _stats.report(opened)["subgraphs"]:
        warnings.warn("graphlease takes no node of this model", RuntimeWarning, stacklevel=2)
    return opened


def open_on(
    device: ort.OrtEpDevice,
    model: Model,
    options: Mapping[str, object],
    allow_cpu_nodes: bool,
    settings: ort.SessionOptions | None = None,
) -> ort.InferenceSession:
    runtime = _provider.onnxruntime()
    if settings is None:
        settings = runtime.SessionOptions()
    _set_up(settings, device, {name: str(options[name]) for name in options}, allow_cpu_nodes)
    try:
        # With its fallback, ONNX Runtime answers any error of ours by using the CPU instead.
        return runtime.InferenceSession(model, settings, enable_fallback=0)
    except Exception as error:
        if allow_cpu_nodes or "fallback to CPU EP has been explicitly disabled" not in str(error):
            raise
    raise RuntimeError(_describe_cpu_nodes(device, model))


def device_id_in(options: Mapping[str, object]) -> int | None:
    if "device_id" not in options:
        return None
    text = str(options["device_id"]).strip().lower()
    try:
        return int(text, 16 if text.startswith("0x") else 10)
    except ValueError:
        raise ValueError(f"option 'device_id' is {text!r}, and not a whole number") from None


def _choose_stream(stream: StreamLike | None, options: Mapping[str, object]) -> Stream | None:
    """None also if the CUDA provider's options name the stream."""
    if options.keys() & {"user_compute_stream", "has_user_compute_stream"}:
        if stream is not None:
            raise TypeError("pass the stream as `stream` or as `user_compute_stream`, not both")
        return None
    if stream is None:
        stream = _lease.innermost()
    return None if stream is None else _lease.resolve(stream)


def _set_up(
    settings: ort.SessionOptions,
    device: ort.OrtEpDevice,
    options: dict[str, str],
    allow_cpu_nodes: bool,
) -> None:
    purpose = str(hash(repr([device.ep_metadata, sorted(options.items()), allow_cpu_nodes])))
    if settings.has_providers():
        try:
            if settings.get_session_config_entry(_SET_UP_ENTRY) == purpose:
                return
        except RuntimeError:
            pass
        raise ValueError(
            "these SessionOptions already hold a provider, or graphlease's with other options or "
            "another stream: make new ones for this session"
        )
    settings.add_provider_for_devices([device], options)
    settings.add_session_config_entry(_SET_UP_ENTRY, purpose)
    if not allow_cpu_nodes:
        settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")


def _describe_cpu_nodes(device: ort.OrtEpDevice, model: Model) -> str:
    """ONNX Runtime's error names no node, so this opens the model once more."""
    settings = _provider.onnxruntime().SessionOptions()
    settings.log_severity_level = FATAL_ONLY
    nodes = []
    # It may need the caller's own SessionOptions, as for a custom operator.
    with contextlib.suppress(Exception):
        opened = open_on(device, model, {}, allow_cpu_nodes=True, settings=settings)
        nodes = _stats.report(opened)["left_out"]
    lines = [f"\n  {node['op_type']} node {node['node']!r}: {node['reason']}" for node in nodes]
    if len(lines) > _NODES_IN_ERROR:
        lines[_NODES_IN_ERROR:] = [f"\n  and {len(lines) - _NODES_IN_ERROR} more"]
    listing = f":{''.join(lines)}" if lines else "."
    return (
        f"part of this model would run on the CPU{listing}\n"
        "Pass allow_cpu_nodes=True to accept that. `graphlease explain` shows what runs where."
    )
