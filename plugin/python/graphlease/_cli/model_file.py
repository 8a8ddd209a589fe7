"""Reads an ONNX file, and says what is wrong with one that cannot be read."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from graphlease._cli.text import InputError

_LARGEST_PROTOBUF = 2**31
# A model starts with its first field, ir_version.
_FIRST_BYTE = b"\x08"


@dataclasses.dataclass(frozen=True)
class Input:
    name: str
    dtype: np.dtype[np.generic]
    # An extent, a name, or "?" for a free axis without one. None if even the rank is free.
    axes: tuple[int | str, ...] | None
    # As "float32" or "string"; or as "sequence", for what is not a tensor.
    type_name: str
    is_tensor: bool = True


@dataclasses.dataclass(frozen=True)
class ModelFile:
    path: Path
    proto: onnx.ModelProto
    inputs: dict[str, Input]


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Itself, and the bodies of its control flow."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def stored_tensors(graph: onnx.GraphProto) -> Iterator[tuple[str, onnx.TensorProto]]:
    """Initializers and constants, by the name of their value."""
    for each in graphs_in(graph):
        yield from ((tensor.name, tensor) for tensor in each.initializer)
        for node in each.node:
            if node.op_type == "Constant" and node.output:
                yield from ((node.output[0], a.t) for a in node.attribute if a.HasField("t"))


def read(path: Path) -> ModelFile:
    proto = _parse(path)
    _check_names(path, proto)
    _check_external_data(path, proto)
    with_default = {tensor.name for tensor in proto.graph.initializer}
    inputs = [_input(value) for value in proto.graph.input if value.name not in with_default]
    return ModelFile(path, proto, {each.name: each for each in inputs})


def _parse(path: Path) -> onnx.ModelProto:
    try:
        if path.stat().st_size >= _LARGEST_PROTOBUF:
            raise InputError(f"{path} is not an ONNX model, which is under 2 GiB without its data")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if not content:
        raise InputError(f"{path} is empty")
    if content.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not an ONNX model: run `git lfs pull`")
    proto = onnx.ModelProto()
    try:
        proto.ParseFromString(content)
        if proto.HasField("graph") and proto.opset_import:
            return proto
    except DecodeError:
        pass
    if content.startswith(_FIRST_BYTE):
        raise InputError(f"{path} is truncated or damaged: download or export it again")
    raise InputError(f"{path} is not an ONNX model")


def _check_names(path: Path, proto: onnx.ModelProto) -> None:
    """Protobuf gives bytes for a name that is not UTF-8, and Python cannot pass those on."""
    names: list[object] = [each.domain for each in proto.opset_import]
    for graph in graphs_in(proto.graph):
        for value in (*graph.input, *graph.output):
            names += [value.name, *(axis.dim_param for axis in value.type.tensor_type.shape.dim)]
    for name, tensor in stored_tensors(proto.graph):
        names += [name, *(entry.value for entry in tensor.external_data)]
    for each_name in names:
        if isinstance(each_name, bytes):
            text = each_name.decode(errors="backslashreplace")
            raise InputError(f"{path} is damaged: the name '{text}' is not UTF-8")


def _check_external_data(path: Path, proto: onnx.ModelProto) -> None:
    needed: dict[str, int] = {}
    for _, tensor in stored_tensors(proto.graph):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            entries = {entry.key: entry.value for entry in tensor.external_data}
            location = entries.get("location", "")
            numbers = [entries.get(key, "0") for key in ("offset", "length")]
            if not location or "\0" in location or not all(map(str.isdecimal, numbers)):
                raise InputError(f"{path} is damaged: it cannot locate the data of '{tensor.name}'")
            end = sum(map(int, numbers))
            needed[location] = max(needed.get(location, 0), end)
    for location, end in needed.items():
        file = path.parent / location
        if not file.is_file():
            raise InputError(f"the model's external data, {file}, is missing: copy it there")
        if (size := file.stat().st_size) < end:
            raise InputError(
                f"the model's external data, {file}, is truncated: it has {size} bytes of {end}"
            )


def _input(value: onnx.ValueInfoProto) -> Input:
    tensor = value.type.tensor_type
    if not value.type.HasField("tensor_type"):
        kind = (value.type.WhichOneof("value") or "unknown").removesuffix("_type")
        return Input(value.name, np.dtype(object), None, kind, is_tensor=False)
    if tensor.elem_type not in onnx.helper.get_all_tensor_dtypes():
        raise InputError(
            f"input '{value.name}' has element type {tensor.elem_type}, which onnx "
            f"{onnx.__version__} does not know"
        )
    axes = tuple(
        axis.dim_value
        if axis.HasField("dim_value") and axis.dim_value >= 0
        else axis.dim_param or "?"
        for axis in tensor.shape.dim
    )
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    type_name = "string" if dtype.kind == "O" else dtype.name
    return Input(value.name, dtype, axes if tensor.HasField("shape") else None, type_name)
