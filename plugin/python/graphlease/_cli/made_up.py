"""Makes up values that a model can take."""

import math
import os
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx

from graphlease._cli.model_file import Input, graphs_in, stored_tensors
from graphlease._cli.shapes import Shape, Shapes
from graphlease._cli.text import InputError, shape_text, size_text

Array = npt.NDArray[Any]

# Operators whose output holds values of their first input.
_KEEP_VALUES = {"Cast", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Squeeze"}
_KEEP_VALUES |= {"Transpose", "Unsqueeze"}
_KEEP_SHAPE = {"Cast", "DequantizeLinear", "Identity"}


def table_sizes(graph: onnx.GraphProto) -> dict[str, int]:
    """For each value that indexes stored tables, the number of entries in the smallest."""
    dims = {name: list(tensor.dims) for name, tensor in stored_tensors(graph)}
    origins: dict[str, str] = {}
    sizes: dict[str, int] = {}
    for node in (node for each in graphs_in(graph) for node in each.node):
        if not node.input or not node.output:
            continue
        source = node.input[0]
        if node.op_type in _KEEP_VALUES:
            origins[node.output[0]] = origins.get(source, source)
        if node.op_type in _KEEP_SHAPE and source in dims:
            dims[node.output[0]] = dims[source]
        # What is malformed is left for ONNX Runtime to refuse.
        if node.op_type == "Gather" and source in dims and len(node.input) == 2:
            axis = next((each.i for each in node.attribute if each.name == "axis"), 0)
            index = origins.get(node.input[1], node.input[1])
            if -len(dims[source]) <= axis < len(dims[source]):
                sizes[index] = min(sizes.get(index, dims[source][axis]), dims[source][axis])
        is_embedding = node.op_type == "EmbedLayerNormalization" and len(node.input) > 2
        if is_embedding and (table := dims.get(node.input[2])):
            sizes[origins.get(source, source)] = table[0]
    return sizes


def make(declared: Input, shape: Shape, shapes: Shapes, entries: int | None, seed: int) -> Array:
    """`entries` is the size of the table that the input indexes, if it is known to."""
    random = np.random.default_rng([seed, *declared.name.encode()])
    name, dtype = declared.name.lower(), declared.dtype
    values: Array
    if dtype.kind == "O":
        return np.full(shape, "0", object)
    if dtype.kind == "b" or "mask" in name:
        values = np.ones(shape, dtype)
        if "mask" in name and len(shape) == 2 and shape[1] > 2 * seed:
            # Padding, so that a mask that is ignored or stale would show.
            values[-1:, shape[1] - seed :] = 0
    elif dtype.kind not in "iu":
        values = random.standard_normal(shape, np.float32)
        if "past" in name and len(shape) == 4 and shape[2] > 2 * seed:
            # As in a real cache. What becomes of entries under the mask's padding is not defined.
            values[-1:, :, shape[2] - seed :] = 0
    elif "type" in name or "segment" in name:
        values = np.zeros(shape, dtype)
    elif "position" in name and shape:
        values = np.broadcast_to(shapes.past_length() + np.arange(shape[-1]), shape)
    elif entries is not None and entries > 0:
        values = random.integers(0, min(entries, np.iinfo(dtype.name).max), shape)
    elif "length" in name:
        values = np.full(shape, shapes.token_count())
    elif dtype.itemsize == 1 and len(shape) > 2:
        values = random.integers(0, 256, shape, np.uint8)
    else:
        values = np.ones(shape, dtype)
    return np.array(values, dtype, order="C")


def check_size(declared: Input, shape: Shape) -> None:
    """Linux would grant the memory, and kill the process when it is used."""
    size = math.prod(shape) * declared.dtype.itemsize
    if 4 * size > os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"):
        raise InputError(
            f"input '{declared.name}' of shape {shape_text(shape)} takes {size_text(size)}, "
            "which is too much for this machine's memory"
        )
