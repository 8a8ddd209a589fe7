"""Builds samples/libtorch against the libtorch inside the PyTorch package."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.support import machine
from tests.tools.runner import environment


@pytest.mark.gpu
def test_the_hooks_keep_libtorchs_temporaries_from_other_tensors(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")

    package = Path(torch.__file__).parent
    cuda = Path(environment.cuda_tool("nvcc")).resolve().parents[1]
    includes = [machine.ROOT / "include", package / "include", cuda / "include"]
    folders = [machine.build_dir() / "lib", package / "lib", cuda / "lib64"]
    libraries = "graphlease absl_status absl_statusor torch_cuda torch_cpu c10_cuda c10 cudart"
    program = tmp_path / "libtorch"
    subprocess.run(
        [
            *("c++", "-std=c++20", "-o", program, machine.ROOT / "samples/libtorch/libtorch.cc"),
            *(f"-I{folder}" for folder in includes),
            *(f"-L{folder}" for folder in folders),
            *(f"-Wl,-rpath,{folder}" for folder in folders),
            "-Wl,--no-as-needed",
            *(f"-l{library}" for library in libraries.split()),
        ],
        check=True,
    )
    for validate in "01":
        monkeypatch.setenv("GRAPHLEASE_VALIDATE", validate)
        # A pool's first recording may get other blocks than its later ones.
        assert re.search("12 answers right: (9|10) replays", machine.run_on_gpu([program]))
