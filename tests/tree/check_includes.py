"""Fails if an include points up the layers of docs/architecture.md, or leaves its layer's world."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]
_INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
_SUFFIXES = (".h", ".cc", ".cu", ".cuh", ".inc")

# From the bottom up. Folders on one line stand side by side, and do not include each other.
_LEVELS = (
    "src/base",
    "src/tensor",
    "src/core/cuda",
    "src/core/runtime",
    "src/core/lease",
    "src/core/memory",
    "src/core/graph",
    "src/core/recorder",
    "src/core/session",
    "src/core/c_api",
    "src/ops src/guard src/testing",
    "src/model/ir",
    "src/model/host",
    "src/model/operators",
    "src/model/lowerer",
    "src/model/support",
    "src/model/rewrites",
    "src/model/layers",
    "src/model/split",
    "src/model",
    "src/kernels/device",
    "src/kernels/launch",
    "src/kernels/elementwise src/kernels/cudnn",
    "src/kernels/reduction src/kernels/random src/kernels/sequence",
    "src/kernels/attention src/kernels/norm src/kernels/matmul src/kernels/indexing",
    "src/kernels/quantized",
    "src/kernels/image",
    "src/kernels",
    "src/executor",
    "plugin",
)
_HEIGHTS = {layer: height for height, level in enumerate(_LEVELS) for layer in level.split()}
# A public header belongs to the layer that implements it. The first match counts.
_PUBLIC_HEADERS = {
    "graphlease/internal/abseil_check.h": "src/base",
    "graphlease/internal/export.h": "src/base",
    "graphlease/internal/needs_cxx20.h": "src/base",
    "graphlease/version.h": "src/base",
    "graphlease/c_api.h": "src/core/c_api",
    "graphlease/runtime.h": "src/core/runtime",
    "graphlease/stream_lease.h": "src/core/lease",
    "graphlease/violation.h": "src/core/lease",
    "graphlease/arena.h": "src/core/memory",
    "graphlease/recorder.h": "src/core/recorder",
    "graphlease/session.h": "src/core/session",
    "graphlease/buckets.h": "src/core/session",
    "graphlease/graphlease.h": "src/core/session",
    "graphlease/ops/": "src/ops",
    "graphlease/testing/": "src/testing",
    "graphlease/": "src/core/graph",
}
# The second lies below the first, and is still out of its reach.
_APART = (("src/model", "src/core"), ("src/kernels", "src/model"))
_WITHOUT_CUDA = ("src/base", "src/tensor", "src/model")
_CUDA_HEADER = re.compile(r"cu(da|blas|dnn|pti)|nvtx|(driver|vector)_types")
_OWN_FOLDERS = ("src/", "plugin/", "tests/", "samples/", "include/", ".")


def _layer_of(path: str) -> str | None:
    for start, layer in _PUBLIC_HEADERS.items():
        if path.startswith(start):
            return layer
    return max(
        (layer for layer in _HEIGHTS if path.startswith((f"{layer}/", f"{layer}."))),
        key=len,
        default=None,
    )


def _objection(file: str, header: str) -> str | None:
    layer, target = _layer_of(file), _layer_of(header)
    if layer is None:
        return "its folder is in no layer"
    if target is None and header.startswith(_OWN_FOLDERS):
        return f"{header} is in no layer"
    if target is not None and target != layer:
        if _HEIGHTS[target] >= _HEIGHTS[layer]:
            place = "above" if _HEIGHTS[target] > _HEIGHTS[layer] else "beside"
            return f"{header} is in {target}, {place} {layer}"
        for upper, lower in _APART:
            if layer.startswith(upper) and target.startswith(lower):
                return f"{upper} and {lower} never include each other"
    if file.startswith("graphlease/") and header.startswith(_OWN_FOLDERS):
        return f"{header} is not installed"
    uses_cuda = not target.startswith(_WITHOUT_CUDA) if target else _CUDA_HEADER.match(header)
    if layer.startswith(_WITHOUT_CUDA) and uses_cuda:
        return f"{header} brings CUDA into {layer}"
    if "onnxruntime" in header and layer != "plugin":
        return "only the plugin includes ONNX Runtime"
    return None


def wrong_includes(root: Path) -> Iterator[str]:
    for folder in ("include", "src", "plugin"):
        for path in sorted((root / folder).rglob("*")):
            if path.suffix not in _SUFFIXES:
                continue
            file = path.relative_to(root).as_posix()
            for number, line in enumerate(path.read_text().splitlines(), start=1):
                include = _INCLUDE.match(line)
                if include and (reason := _objection(file.removeprefix("include/"), include[1])):
                    yield f"{file}:{number}: {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(wrong_includes(_ROOT)) or 0)
