"""Writes a model as ONNX. Only worker processes import this, and PyTorch with it."""

import warnings
from pathlib import Path
from typing import Any

import torch

from tests.zoo.model import Export

_TYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def disturbed(module: Any) -> Any:
    """Left at zero or one, biases and statistics would hide a term that was dropped."""
    module.eval().requires_grad_(False)
    for name, values in module.named_parameters():
        if values.dim() == 1:
            values.normal_(1 if name.endswith("weight") else 0, 0.1)
    for name, values in module.named_buffers():
        if name.endswith("running_mean"):
            values.normal_(0, 0.1)
        elif name.endswith("running_var"):
            values.uniform_(0.5, 1.5)
    return module


def seeded_module(export: Export) -> Any:
    torch.manual_seed(0)
    module = disturbed(export.model.module())
    # Rounding through both narrow types gives every precision the same weights.
    return module.to(torch.bfloat16).to(torch.float16).to(_TYPES[export.precision])


def _optimize_as_bert(path: Path, heads: int, width: int) -> None:
    from onnxruntime.transformers import optimizer

    optimized = optimizer.optimize_model(str(path), "bert", heads, width, opt_level=0)
    optimized.save_model_to_file(str(path))


def write(export: Export, path: Path) -> None:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    model = export.model
    inputs = model.inputs()
    feed = model.feeds()[0]
    example = [torch.from_numpy(feed[name]) for name in inputs]
    example = [x.to(_TYPES[export.precision]) if x.is_floating_point() else x for x in example]

    module = seeded_module(export)
    if export.exporter == "dynamo":
        shapes = torch.export.ShapesCollection()
        for tensor, axes in zip(example, inputs.values(), strict=True):
            shapes[tensor] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
        dynamic = {"dynamic_shapes": shapes.dynamic_shapes(module, tuple(example))}
    else:
        dynamic = {"dynamic_axes": inputs}
    torch.onnx.export(
        module,
        tuple(example),
        str(path),
        input_names=list(inputs),
        output_names=model.outputs(),
        opset_version=export.opset,
        dynamo=export.exporter == "dynamo",
        verbose=False,
        **dynamic,
    )
    if export.optimize_as_bert:
        _optimize_as_bert(path, *export.optimize_as_bert)
