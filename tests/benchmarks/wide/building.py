"""Makes a network with seeded weights on the GPU, the same in every process, and exports it."""

import warnings
from pathlib import Path
from typing import Any

import torch

from tests.benchmarks import gpu
from tests.benchmarks.wide import networks
from tests.benchmarks.wide.workloads import Export, Size
from tests.zoo import exporting


def torch_type(export: Export) -> Any:
    return torch.float32 if export.precision == "tf32" else torch.float16


def file_type(export: Export) -> Any:
    return torch.float16 if export.precision == "fp16" else torch.float32


def converted(tensors: networks.Tensors, dtype: Any) -> networks.Tensors:
    """Dense copies, with floats of that type."""
    return {
        name: x.to(dtype if x.is_floating_point() else x.dtype, copy=True).contiguous()
        for name, x in tensors.items()
    }


def build(export: Export, size: Size | None = None) -> tuple[networks.Network, networks.Tensors]:
    """The network and its inputs as PyTorch runs them. Without a size, those that are traced."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with torch.device(gpu.DEVICE):
        network = exporting.disturbed(networks.NETWORKS[export.network]())
    for name, values in network.named_parameters():
        # ConvNeXt starts with 1e-6, which would hide its blocks.
        if name.endswith("layer_scale"):
            values.normal_(0, 0.1)
    # Last, since the count of random numbers that they take depends on the size.
    with torch.device(gpu.DEVICE):
        inputs = network.inputs(size or network.traced)
    network.use_attention(networks.UNMASKED)
    return network.to(torch_type(export)), converted(inputs, torch_type(export))


def model_path(folder: Path, export: Export) -> Path:
    return folder / str(export) / "model.onnx"


def write(export: Export, folder: Path) -> None:
    warnings.simplefilter("ignore")
    network, inputs = build(export)
    # In fp16, the legacy exporter would widen the other kind, and the product after it, to fp32.
    network.use_attention("eager" if export.precision == "fp16" else "sdpa")
    path = model_path(folder, export)
    path.parent.mkdir()
    torch.onnx.export(
        network.to(file_type(export)),
        tuple(converted(inputs, file_type(export)).values()),
        str(path),
        input_names=list(inputs),
        output_names=network.output_names(),
        dynamic_axes={name: network.dynamic_axes(name) for name in inputs},
        opset_version=17,
        dynamo=False,
    )
