"""Finds the plugin, and the CUDA libraries that it opens by name."""

import contextlib
import ctypes
import dataclasses
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

_PLUGIN = "libgraphlease_ort.so"
_PACKAGE = Path(__file__).resolve().parent
_FOLDERS_IN_WHEELS = ("nvidia/cu13/lib", "nvidia/cudnn/lib", "torch/lib")
_FOLDERS_IN_TOOLKITS = ("lib64", "lib", "extras/CUPTI/lib64")
_RTLD_DI_LINKMAP = 2


@dataclasses.dataclass(frozen=True)
class Library:
    title: str
    file: str
    wheel: str

    @property
    def remedy(self) -> str:
        return f"run `pip install '{self.wheel}'`, or set CUDA_HOME to a folder that has it"


RUNTIME = Library("CUDA runtime", "libcudart.so.13", "nvidia-cuda-runtime==13.*")
CUBLAS = Library("cuBLAS", "libcublasLt.so.13", "nvidia-cublas==13.*")
CUDNN = Library("cuDNN", "libcudnn.so.9", "nvidia-cudnn-cu13==9.*")
CUPTI = Library("CUPTI", "libcupti.so.13", "nvidia-cuda-cupti==13.*")
ALL = (RUNTIME, CUBLAS, CUDNN, CUPTI)


def plugin_path() -> Path:
    """The wheel's own; or, for a package run from its source, that of a build or a bundle."""
    if (_PACKAGE / "lib").is_dir():
        folders = [_PACKAGE]
    elif build := os.environ.get("GRAPHLEASE_BUILD_DIR"):
        folders = [Path(build).resolve()]
    else:
        root = _PACKAGE.parent.parent.parent
        folders = [root / "build" / "release", root]
    paths = [folder / "lib" / _PLUGIN for folder in folders]
    for path in paths:
        if path.is_file():
            return path
    raise FileNotFoundError(
        f"{paths[0]} is missing: install graphlease again, or in a checkout run ./dev build"
    )


def _toolkits() -> list[Path]:
    nvcc = shutil.which("nvcc")
    named = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")]
    found = [*named, nvcc and Path(nvcc).resolve().parent.parent, "/usr/local/cuda"]
    versions = sorted(Path("/usr/local").glob("cuda-13*"), reverse=True)
    return [*(Path(path) for path in found if path), *versions]


def _candidates(file: str) -> Iterator[str]:
    # A process gets one library of each name. PyTorch needs those of its wheels, and may be
    # imported later, so they come before the loader's choice.
    for entry in filter(os.path.isabs, sys.path):
        yield from (os.path.join(entry, folder, file) for folder in _FOLDERS_IN_WHEELS)
    yield file
    for toolkit in _toolkits():
        yield from (str(toolkit / folder / file) for folder in _FOLDERS_IN_TOOLKITS)


def load(library: Library) -> ctypes.CDLL:
    """Loads it for good, unless the process has it. A later dlopen() by name then finds it."""
    with contextlib.suppress(OSError):
        return ctypes.CDLL(library.file, os.RTLD_NOLOAD)
    problem = f"{library.file} was not found"
    for candidate in _candidates(library.file):
        try:
            return ctypes.CDLL(candidate)
        except OSError as error:
            if os.path.isfile(candidate):
                problem = f"{library.file} cannot be loaded ({error})"
    raise OSError(f"{problem}: {library.remedy}")


def load_available() -> None:
    """The plugin says what is missing when a model first needs it."""
    for library in ALL:
        with contextlib.suppress(OSError):
            load(library)


def path_of(loaded: ctypes.CDLL) -> str:
    # A link_map starts with the load address and the path.
    link_map = ctypes.POINTER(ctypes.c_char_p)()
    ctypes.CDLL("libdl.so.2").dlinfo(
        ctypes.c_void_p(loaded._handle), _RTLD_DI_LINKMAP, ctypes.byref(link_map)
    )
    return os.fsdecode(link_map[1])
