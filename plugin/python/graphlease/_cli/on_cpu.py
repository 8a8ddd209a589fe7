"""Asks ONNX Runtime's CPU provider about one node, or about the values inside a model."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np
import onnx

from graphlease import _provider
from graphlease._cli.made_up import Array
from graphlease._cli.model_file import ModelFile
from graphlease._cli.request import Request
from graphlease._cli.text import summary_of
from graphlease._cli.values import is_numpy_type

if TYPE_CHECKING:
    import onnxruntime as ort

# Before this version, a graph's initializers must be among its inputs.
_OLDEST_IR_VERSION = 4


@dataclasses.dataclass(frozen=True)
class Tensor:
    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]


class Refused(Exception):
    """With ONNX Runtime's reason."""


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        # ONNX Runtime's errors have no narrower base.
        raise Refused(summary_of(error)) from None


def _open(model: ModelFile, proto: onnx.ModelProto, is_one_node: bool) -> ort.InferenceSession:
    runtime = _provider.onnxruntime()
    settings = runtime.SessionOptions()
    settings.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(model.path.absolute().parent)
    )
    if is_one_node:
        # No thread is started, and no constant is folded.
        settings.intra_op_num_threads = 1
        settings.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    content = proto.SerializeToString()
    return runtime.InferenceSession(content, settings, providers=["CPUExecutionProvider"])


def _open_node(
    model: ModelFile,
    node: onnx.NodeProto,
    inputs: Mapping[str, Tensor],
    values: Mapping[str, Array],
) -> ort.InferenceSession:
    """Beside each output it gives a copy's shape, as a scalar and an unknown rank look alike."""
    make = onnx.helper
    outputs = [name for name in node.output if name]
    graph = make.make_graph(
        [node, *(make.make_node("Shape", [name], [_shape_of(name)]) for name in outputs)],
        "node",
        [
            make.make_tensor_value_info(name, make.np_dtype_to_tensor_dtype(each.dtype), each.shape)
            for name, each in inputs.items()
            if name not in values
        ],
        [onnx.ValueInfoProto(name=each) for name in outputs for each in (name, _shape_of(name))],
        [onnx.numpy_helper.from_array(value, name) for name, value in values.items()],
    )
    opsets = {each.domain: each for each in [make.make_opsetid("", 17), *model.proto.opset_import]}
    proto = make.make_model(
        graph,
        ir_version=max(model.proto.ir_version, _OLDEST_IR_VERSION),
        opset_imports=list(opsets.values()),
        functions=model.proto.functions if node.domain else [],
    )
    return _open(model, proto, is_one_node=True)


def _shape_of(name: str) -> str:
    return f"{name}:shape"


def infer(
    model: ModelFile,
    node: onnx.NodeProto,
    inputs: Mapping[str, Tensor],
    values: Mapping[str, Array],
) -> dict[str, Tensor]:
    """The outputs whose shapes follow from those of `inputs`, and from `values`. Runs nothing."""
    try:
        with _refusals():
            session = _open_node(model, node, inputs, values)
    except Refused:
        return {}
    outputs = {each.name: each for each in session.get_outputs()}
    found = {}
    for name in filter(None, node.output):
        shape, kind = outputs[name].shape, outputs[name].type
        has_rank = outputs[_shape_of(name)].shape == [len(shape)]
        if has_rank and all(isinstance(extent, int) for extent in shape):
            element = onnx.TensorProto.DataType.Value(kind[len("tensor(") : -1].upper())
            dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(element))
            found[name] = Tensor(dtype, tuple(shape))
    return found


def compute(
    model: ModelFile, node: onnx.NodeProto, values: Mapping[str, Array], output: str
) -> Array:
    with _refusals():
        return np.asarray(_open_node(model, node, {}, values).run([output], {})[0])


def run_model(request: Request, wanted: set[str]) -> dict[str, Array]:
    """Those of `wanted` that a node of the file's main graph makes, and that NumPy can hold."""
    proto = onnx.ModelProto()
    proto.CopyFrom(request.model.proto)
    names = wanted & {name for node in proto.graph.node for name in node.output}
    declared = {output.name for output in proto.graph.output}
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(names - declared))
    with _refusals():
        feeds = request.feeds()
        session = _open(request.model, proto, is_one_node=False)
        readable = [
            each.name
            for each in session.get_outputs()
            if each.name in names and each.type.startswith("tensor") and is_numpy_type(each.type)
        ]
        values = session.run(readable, feeds) if readable else []
    return dict(zip(readable, map(np.asarray, values), strict=True))
