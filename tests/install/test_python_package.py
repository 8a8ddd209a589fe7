"""pip, on the wheel and on a git URL, each into a new environment."""

import re
import shutil
import sys
import zipfile

import pytest

from tests.install import consumer
from tests.install.consumer import shell
from tests.support import machine

WAYS = {
    "wheel": "pip install onnxruntime build/dist/graphlease-*.whl",
    "git": 'pip install onnxruntime "git+$URL"',
}


@pytest.fixture(scope="module", params=WAYS)
def activated(request, git_url, tmp_path_factory):
    """Runs a script in an environment that has the package."""
    folder = tmp_path_factory.mktemp(request.param)
    (folder / "build/dist").mkdir(parents=True)
    shutil.copy(consumer.packaged("*.whl"), folder / "build/dist")
    shutil.copy(consumer.HERE / "use_wheel.py", folder)
    shell('"$PYTHON" -m venv venv', folder, PYTHON=sys.executable)

    def run(script):
        # pip clones under TMPDIR, where ccache then recognizes the sources.
        variables = {"URL": git_url, "TMPDIR": folder}
        return shell(f"source venv/bin/activate\n{script}", folder, **variables)

    run(WAYS[request.param])
    return run


def test_the_package_loads_its_own_libraries_and_the_command_plans_a_model(activated):
    output = activated("python use_wheel.py")
    version = consumer.packaged("*.tar.gz").name.split("-")[1]
    assert f"version: {version}" in output
    assert ("replays: 3" in output) == (machine.gpu_name() is not None)

    plan = activated("graphlease explain model.onnx --shape x=2x4")
    assert "Mul" in plan and "Add" in plan


def test_the_wheel_suits_any_python_and_holds_only_its_own():
    wheel = consumer.packaged("*.whl")
    assert "-py3-none-manylinux_" in wheel.name
    assert wheel.stat().st_size < 30e6
    names = [name for name in zipfile.ZipFile(wheel).namelist() if not name.endswith("/")]
    assert all(re.match(r"graphlease(/|-[\d.]+dist-info/)", name) for name in names)
    assert "graphlease/py.typed" in names
    shipped = {name.removeprefix("graphlease/lib/") for name in names if "/lib/" in name}
    assert {name for name in shipped if not name.startswith(("libabsl_", "cuda-"))} == {
        "LICENSE.abseil",
        "libgraphlease.so.0",
        "libgraphlease_ort.so",
    }
