"""Works as a user would: in a folder outside the checkout, with none of our settings."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.support import machine

HERE = Path(__file__).parent
_OUR_VARIABLES = ("PYTHONPATH", "GRAPHLEASE_BUILD_DIR")


def packaged(pattern: str) -> Path:
    """What `./dev package` made."""
    found = list((machine.ROOT / "build" / "dist").glob(pattern))
    if len(found) != 1:
        raise FileNotFoundError(f"build/dist has no {pattern}: run ./dev test-install")
    return found[0]


def setting_of(build: str, name: str) -> str:
    """A CMake cache variable of the "package" or the "wheel" build."""
    cache = (machine.ROOT / "build" / build / "CMakeCache.txt").read_text()
    return str(re.findall(rf"^{name}:\w+=(.+)$", cache, re.MULTILINE)[0])


def attempt(script: str, folder: Path, **variables: object) -> subprocess.CompletedProcess[str]:
    environment = {name: text for name, text in os.environ.items() if name not in _OUR_VARIABLES}
    environment.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", str(len(os.sched_getaffinity(0))))
    environment["CMAKE_GENERATOR"] = "Ninja"
    # With relative paths, ccache recognizes a copy of the checkout under this folder.
    environment["CCACHE_BASEDIR"] = str(folder)
    environment |= {name: str(value) for name, value in variables.items()}
    return subprocess.run(
        ["bash", "-euc", script],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def shell(script: str, folder: Path, **variables: object) -> str:
    """The output of a script that must succeed."""
    result = attempt(script, folder, **variables)
    if result.returncode != 0:
        raise RuntimeError(f"{script}\nended with status {result.returncode}:\n{result.stdout}")
    return result.stdout


def make_project(name: str, folder: Path, *samples: str) -> Path:
    """Copies a consumer's CMake project and its sources into `folder`."""
    shutil.copytree(HERE / name, folder, dirs_exist_ok=True)
    for source in [HERE / "probe.cc", *(machine.ROOT / "samples" / path for path in samples)]:
        shutil.copy(source, folder)
    return folder


def check_probe(output: str) -> None:
    assert "INVALID_ARGUMENT" in output and "fits none" in output
    assert "guarded" in output
    assert ("violations: 1" if machine.gpu_name() else "UNAVAILABLE") in output


def loaded_libraries(binary: Path) -> dict[str, Path]:
    """Where the loader finds each library of ours and of Abseil."""
    lines = [line.strip() for line in shell('ldd "$FILE"', HERE, FILE=binary).splitlines()]
    assert not [line for line in lines if "not found" in line]
    pairs = [line.split(" => ") for line in lines if line.startswith(("libabsl", "libgraphlease"))]
    return {name: Path(place.rpartition(" (")[0]).resolve() for name, place in pairs}
