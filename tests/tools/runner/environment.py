"""Prepares this process's environment for the programs that it starts."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import machine


def _toolkits() -> list[Path]:
    nvcc = shutil.which("nvcc")
    found = [os.environ.get("CUDA_HOME"), nvcc and Path(nvcc).resolve().parents[1]]
    return [Path(path) for path in [*found, "/usr/local/cuda"] if path]


def cuda_tool(name: str) -> str | None:
    folders = [*os.get_exec_path(), *(str(toolkit / "bin") for toolkit in _toolkits())]
    return shutil.which(name, path=os.pathsep.join(folders))


def _missing_libraries() -> set[str]:
    binaries = [*machine.build_dir().glob("lib/*.so"), *machine.build_dir().glob("bin/*")]
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    return set(re.findall(r"(\S+) => not found", listing))


def _find_cuda_libraries() -> None:
    """Adds a folder only for what the loader lacks, so as not to shadow PyTorch's libraries."""
    folders = [toolkit / "lib64" for toolkit in _toolkits()]
    folders += [wheel for entry in sys.path for wheel in Path(entry).glob("nvidia/*/lib")]
    missing = _missing_libraries()
    for folder in folders:
        if present := {name for name in missing if (folder / name).exists()}:
            missing -= present
            paths = [os.environ.get("LD_LIBRARY_PATH"), str(folder)]
            os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(path for path in paths if path)
    if missing:
        names = ", ".join(sorted(missing))
        print(f"Not found: {names}. Set CUDA_HOME or LD_LIBRARY_PATH.", file=sys.stderr)


def prepare() -> None:
    _find_cuda_libraries()
    os.environ["PYTHONUNBUFFERED"] = "1"
    os.environ["GRAPHLEASE_BUILD_DIR"] = str(machine.build_dir())
    # The tests of the core run without it, and the others say what they lack.
    with contextlib.suppress(FileNotFoundError):
        os.environ.setdefault("GRAPHLEASE_ORT_LIBRARY", str(machine.onnxruntime_library()))
