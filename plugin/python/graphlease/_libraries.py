"""Finds the plugin, and has cuda-pathfinder load the CUDA libraries that it opens by name."""

import atexit
import contextlib
import ctypes
import dataclasses
import functools
import os
from pathlib import Path

_PLUGIN = "libgraphlease_ort.so"
_CORE = "libgraphlease.so.0"
_PACKAGE = Path(__file__).resolve().parent
# graphlease::internal::SetLibraryLoader, in src/core/runtime/library_loader.h.
_SET_LOADER = "_ZN10graphlease8internal16SetLibraryLoaderEPFvPKcE"


@dataclasses.dataclass(frozen=True)
class Library:
    title: str
    # As cuda-pathfinder and the plugin know it.
    name: str
    major: int
    wheel: str

    @property
    def file(self) -> str:
        return f"lib{self.name}.so.{self.major}"

    @property
    def remedy(self) -> str:
        return f"run `pip install '{self.wheel}'`, or set CUDA_HOME to a folder that has it"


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


def _cuda_major() -> int:
    """That of the build, which leaves an empty file of that name beside its libraries."""
    with contextlib.suppress(FileNotFoundError):
        if plugin_path().with_name("cuda-12").exists():
            return 12
    return 13


def _cuda_library(title: str, name: str, wheel: str) -> Library:
    return Library(title, name, CUDA, f"{wheel}-cu12" if CUDA == 12 else f"{wheel}=={CUDA}.*")


CUDA = _cuda_major()
RUNTIME = _cuda_library("CUDA runtime", "cudart", "nvidia-cuda-runtime")
CUBLAS = _cuda_library("cuBLAS", "cublasLt", "nvidia-cublas")
CUDNN = Library("cuDNN", "cudnn", 9, f"nvidia-cudnn-cu{CUDA}==9.*")
CUPTI = _cuda_library("CUPTI", "cupti", "nvidia-cuda-cupti")
ALL = (RUNTIME, CUBLAS, CUDNN, CUPTI)


def load(library: Library) -> str:
    """Loads it for good, and says from where. A later dlopen() by name then finds it."""
    from cuda import pathfinder

    try:
        path = str(pathfinder.load_nvidia_dynamic_lib(library.name).abs_path)
    except pathfinder.DynamicLibNotFoundError:
        raise OSError(f"{library.file} was not found: {library.remedy}") from None
    except RuntimeError as error:
        raise OSError(f"{library.file} cannot be loaded ({error}): {library.remedy}") from None
    # cuda-pathfinder takes any major version, as PyTorch's may be another.
    try:
        ctypes.CDLL(library.file)
    except OSError:
        raise OSError(
            f"this graphlease needs {library.file}, and found only {path}: "
            f"run `pip install '{library.wheel}'`, or put its folder on LD_LIBRARY_PATH"
        ) from None
    return path if Path(path).name.startswith(library.file) else library.file


@ctypes.CFUNCTYPE(None, ctypes.c_char_p)  # type: ignore[untyped-decorator]
def _load_for_plugin(name: bytes) -> None:
    # The plugin says what is missing.
    with contextlib.suppress(OSError):
        load(next(library for library in ALL if library.name == name.decode()))


@functools.cache
def core() -> ctypes.CDLL:
    path = plugin_path().with_name(_CORE)
    load(RUNTIME)
    return ctypes.CDLL(str(path))


@functools.cache
def load_available() -> None:
    """Loads the runtime now, and each other library when a session first needs it."""
    set_loader = core()[_SET_LOADER]
    set_loader(_load_for_plugin)
    atexit.register(set_loader, None)
