"""What this machine has: a GPU, ONNX Runtime, and a build of graphlease."""

import ctypes
import functools
import importlib.util
import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

# The checkout or the bundle.
ROOT = Path(__file__).resolve().parents[2]
# Names the folder into which the runner has unpacked a bundle's archive.
UNPACKED_VARIABLE = "GRAPHLEASE_UNPACKED_DIR"


def build_dir() -> Path:
    """The folder that holds bin/ and lib/."""
    return Path(os.environ.get("GRAPHLEASE_BUILD_DIR", ROOT / "build" / "release")).resolve()


def built(relative_path: str) -> Path:
    """A product of the build, such as "bin/quickstart"."""
    path = build_dir() / relative_path
    if not path.exists() and UNPACKED_VARIABLE in os.environ:
        path = Path(os.environ[UNPACKED_VARIABLE], relative_path)
    if not path.exists():
        raise FileNotFoundError(
            f"{path} is missing: run ./dev build, or set GRAPHLEASE_BUILD_DIR to another build"
        )
    return path


def cache_dir() -> Path:
    """Where what is slow to make is kept between runs."""
    shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("GRAPHLEASE_CACHE_DIR") or shared / "graphlease")


def onnxruntime_library() -> Path:
    """The Python package's libonnxruntime, which C++ programs open at run time."""
    package = importlib.util.find_spec("onnxruntime")
    if package is not None and package.origin is not None:
        for library in (Path(package.origin).parent / "capi").glob("libonnxruntime.so.*"):
            return library
    raise FileNotFoundError("libonnxruntime is missing: install the Python package onnxruntime")


@functools.cache
def gpu_name() -> str | None:
    """The name of the first GPU, or None if there is no GPU or no driver."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    device = ctypes.c_int()
    name = ctypes.create_string_buffer(256)
    failed = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDeviceGetName(name, len(name), device)
    )
    return None if failed else name.value.decode()


def gpu_memory_bytes() -> int:
    """Of the first GPU, or 0 if there is none."""
    size = ctypes.c_size_t()
    if gpu_name() is not None:
        ctypes.CDLL("libcuda.so.1").cuDeviceTotalMem_v2(ctypes.byref(size), 0)
    return size.value


def gpu_is_required() -> bool:
    """Whether a skipped test counts as a failure."""
    return os.environ.get("GRAPHLEASE_REQUIRE_GPU") == "1"


def run_on_gpu(command: Sequence[str | Path], stdin: str = "") -> str:
    """Runs a GPU program, under compute-sanitizer if `test --sanitize` asks, for its output."""
    sanitizer = shlex.split(os.environ.get("GRAPHLEASE_SANITIZER", ""))
    result = subprocess.run([*sanitizer, *command], input=stdin, capture_output=True, text=True)
    print(result.stdout + result.stderr)
    if result.returncode != 0:
        raise RuntimeError(
            f"{command[0]} ended with status {result.returncode}:\n{result.stdout}{result.stderr}"
        )
    # The sanitizer's own lines are not the program's; its findings set the status.
    return re.sub(r"(?m)^=========.*\n", "", result.stdout) if sanitizer else result.stdout
