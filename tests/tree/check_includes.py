"""Fails if an include points up the layers of docs/architecture.md, or leaves its layer's world."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]
_INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
_SUFFIXES = (".h", ".cc", ".cu", ".cuh", ".inc")

# From the bottom up.
_LAYERS = (
    "src/base",
    "src/cuda",
    "src/runtime",
    "src/lease",
    "src/memory",
    "src/session",
    "src/ops",
    "src/guard",
    "src/testing",
    "src/model",
    "src/executor",
    "plugin",
)
# A public header belongs to the layer that implements it. The first match counts.
_PUBLIC_HEADERS = {
    "graphlease/internal/abseil_check.h": "src/base",
    "graphlease/internal/export.h": "src/base",
    "graphlease/runtime.h": "src/runtime",
    "graphlease/stream_lease.h": "src/lease",
    "graphlease/violation.h": "src/lease",
    "graphlease/arena.h": "src/memory",
    "graphlease/ops/": "src/ops",
    "graphlease/testing/": "src/testing",
    "graphlease/": "src/session",
}
_WITHOUT_CUDA = ("src/base", "src/model")
_CUDA_HEADER = re.compile(r"cu(da|blas|dnn|pti)|nvtx|(driver|vector)_types")
_OWN_FOLDERS = ("src/", "plugin/", "tests/", "samples/", "include/", ".")


def _layer_of(path: str) -> str | None:
    for start, layer in _PUBLIC_HEADERS.items():
        if path.startswith(start):
            return layer
    return next((layer for layer in _LAYERS if path.startswith(f"{layer}/")), None)


def _objection(file: str, header: str) -> str | None:
    layer, target = _layer_of(file), _layer_of(header)
    if layer is None:
        return "its folder is in no layer"
    if target is None and header.startswith(_OWN_FOLDERS):
        return f"{header} is in no layer"
    if target is not None and _LAYERS.index(target) > _LAYERS.index(layer):
        return f"{header} is in {target}, above {layer}"
    if file.startswith("graphlease/") and header.startswith(_OWN_FOLDERS):
        return f"{header} is not installed"
    uses_cuda = target not in _WITHOUT_CUDA if target else _CUDA_HEADER.match(header)
    if layer in _WITHOUT_CUDA and uses_cuda:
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
