"""Opens ONNX Runtime sessions on the provider."""

from __future__ import annotations

import collections
import io
import os
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from graphlease import _lease, _native, _provider, _stats
from graphlease._stream import Stream, StreamLike

if TYPE_CHECKING:
    import onnxruntime as ort

Model: TypeAlias = str | os.PathLike[str] | bytes

FATAL_ONLY = 4
_OPERATORS_IN_ERROR = 20
# Parts of the names of the operators that only quantized models have.
_QUANTIZED = ("Quantize", "Dequantize", "QLinear", "Integer", "NBits")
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
            such node raises a RuntimeError that counts them by operator.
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
    if settings.optimized_model_filepath:
        raise ValueError(
            "optimized_model_filepath cannot be used, because graphlease replaces the model's "
            "nodes with ones that ONNX Runtime cannot save: leave it out, and open the original "
            "model each time"
        )
    _set_up(settings, device, {name: str(options[name]) for name in options}, allow_cpu_nodes)
    # With its fallback, ONNX Runtime answers any error of ours by using the CPU instead.
    try:
        opened = runtime.InferenceSession(model, settings, enable_fallback=0)
    except Exception as error:
        if counts := _count_cuda_only_nodes(model):
            raise RuntimeError(
                "neither graphlease nor the CPU provider has these operators, which ONNX Runtime's "
                f"optimizers write for the CUDA provider: {counts}. Open the model as it was "
                "before it was optimized"
            ) from error
        raise
    if not allow_cpu_nodes:
        _refuse_cpu_nodes(opened)
    return opened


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
        settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")


def _count_cuda_only_nodes(model: Model) -> str:
    """Empty if there are none, or if the model cannot be read."""
    import onnx
    from google.protobuf.message import DecodeError

    source = io.BytesIO(model) if isinstance(model, bytes) else model
    try:
        nodes = onnx.load(source, "protobuf", load_external_data=False).graph.node
    except (OSError, DecodeError, TypeError):
        return ""
    state = _provider.onnxruntime().capi.onnxruntime_pybind11_state
    on_cpu = {each.op_name for each in state.get_all_opkernel_def() if "CPU" in each.provider}
    cuda_only = {each.name for each in state.get_all_operator_schema()} - on_cpu
    counts = collections.Counter(
        node.op_type
        for node in nodes
        if node.domain == "com.microsoft" and node.op_type in cuda_only
    )
    return ", ".join(f"{count} {operator}" for operator, count in counts.most_common())


def _refuse_cpu_nodes(opened: ort.InferenceSession) -> None:
    """ONNX Runtime can refuse them too, but names none."""
    parts = opened.get_provider_graph_assignment_info()
    on_cpu = [part for part in parts if part.ep_name == "CPUExecutionProvider"]
    if on_cpu:
        # Only the report has the reasons. It is empty if ONNX Runtime dropped the provider's claim.
        nodes = _stats.report(opened)["left_out"] or [
            {"node": node.name, "op_type": node.op_type, "reason": "see ONNX Runtime's log"}
            for part in on_cpu
            for node in part.get_nodes()
        ]
        raise RuntimeError(_describe_cpu_nodes(nodes))


def _describe_cpu_nodes(nodes: list[dict[str, Any]]) -> str:
    counts = collections.Counter(node["op_type"] for node in nodes)
    examples = {node["op_type"]: node for node in reversed(nodes)}
    lines = ["part of this model would run on the CPU:"]
    for operator, count in counts.most_common(_OPERATORS_IN_ERROR):
        noun, example = "node" if count == 1 else "nodes, such as", examples[operator]
        lines.append(f"  {count} {operator} {noun} {example['node']!r}: {example['reason']}")
    if len(counts) > _OPERATORS_IN_ERROR:
        lines.append(f"  and {len(counts) - _OPERATORS_IN_ERROR} more operators")
    if any(word in operator for operator in counts for word in _QUANTIZED):
        lines.append("The model is quantized: use its fp32 or fp16 file, to stay on the GPU.")
    if counts.keys() & {"If", "Loop", "Scan"}:
        lines.append(
            "Of such control flow, only the control runs on the CPU, and the bodies on the GPU."
        )
    lines.append(
        "Pass allow_cpu_nodes=True to accept these nodes, at the cost of copies and waits around "
        "them. `graphlease explain` shows what runs where."
    )
    return "\n".join(lines)
