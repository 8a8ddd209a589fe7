"""Importing the package, registering the plugin, and finding CUDA's libraries."""

import shutil
from pathlib import Path

import pytest

import graphlease
from graphlease import _libraries
from tests import PACKAGE_SOURCE
from tests.python.helpers import python, script
from tests.support import machine

PLUGIN = machine.built("lib/libgraphlease_ort.so")
MAPPED = """
    def mapped(name):
        return {line.split(None, 5)[5].strip() for line in open("/proc/self/maps") if name in line}
"""


def stand_in(folder, file):
    """Any shared library will do, where only its path is looked at."""
    folder.mkdir(parents=True)
    return Path(shutil.copy(machine.built("lib/libgraphlease.so.0"), folder / file))


def test_the_public_names():
    assert sorted(graphlease.__all__) == [n for n in dir(graphlease) if not n.startswith("_")]
    assert graphlease.get_ep_names() == [graphlease.get_ep_name()]
    assert graphlease.__version__[0].isdigit()


def test_importing_loads_nothing():
    script(
        MAPPED,
        """
        import os, sys
        before = dict(os.environ)
        import graphlease
        assert not {"onnxruntime", "numpy", "onnx"} & sys.modules.keys()
        assert not mapped("libcu") and not mapped("libgraphlease")
        assert len(os.listdir("/proc/self/task")) == 1 and dict(os.environ) == before
        """,
    )


def test_the_path_and_the_name_are_those_of_the_plugin():
    script(
        """
        import graphlease, onnxruntime as ort
        ort.register_execution_provider_library("mine.plan_only", graphlease.get_library_path())
        assert graphlease.get_ep_name() in [device.ep_name for device in ort.get_ep_devices()]
        """
    )


def test_registering_may_be_repeated_from_any_thread_and_after_unregistering():
    script(
        """
        import concurrent.futures, graphlease, onnxruntime as ort
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: graphlease.register(), range(8)))
        for _ in range(2):
            # Fails unless it is registered.
            ort.unregister_execution_provider_library("graphlease")
            graphlease.register()
        """
    )


@pytest.mark.gpu
def test_the_applications_own_registration_is_used():
    script(
        """
        import graphlease, onnxruntime as ort
        ort.register_execution_provider_library("mine", graphlease.get_library_path())
        ep_name = graphlease.get_ep_name()
        devices = [device for device in ort.get_ep_devices() if device.ep_name == ep_name]
        graphlease.register()
        assert 0 < len(devices) == [d.ep_name for d in ort.get_ep_devices()].count(ep_name)
        """
    )


@pytest.mark.parametrize(
    ("places", "winner"),
    [
        (["toolkit/lib64"], 0),
        (["toolkit/extras/CUPTI/lib64"], 0),
        (["toolkit/lib64", "loader"], 1),
        (["toolkit/lib64", "loader", "site/nvidia/cu13/lib"], 2),
        (["loader", "site/nvidia/cudnn/lib"], 1),
    ],
)
def test_wheels_come_before_the_loader_and_that_before_a_toolkit(tmp_path, places, winner):
    folder = tmp_path / "dé jà"
    files = [stand_in(folder / place, "libstandin.so.13") for place in places]
    found = script(
        f"""
        import ctypes, sys
        from graphlease import _libraries
        _libraries.load(_libraries.RUNTIME)
        ctypes.CDLL({str(PLUGIN)!r})
        sys.path.append({str(folder / "site")!r})
        print(_libraries.path_of(_libraries.load(_libraries.Library("", "libstandin.so.13", ""))))
        """,
        CUDA_HOME=str(folder / "toolkit"),
        LD_LIBRARY_PATH=f"{folder / 'loader'}:{_loader_path()}",
    )
    assert found.strip() == str(files[winner])


def _loader_path():
    return Path(_libraries.path_of(_libraries.load(_libraries.RUNTIME))).parent


def test_a_library_that_the_process_has_is_not_loaded_again(tmp_path):
    """As when PyTorch was imported first."""
    runtime = _libraries.path_of(_libraries.load(_libraries.RUNTIME))
    wheel = tmp_path / "nvidia/cu13/lib"
    wheel.mkdir(parents=True)
    shutil.copy(runtime, wheel)
    for first, expected in [
        (f"ctypes.CDLL({runtime!r})", runtime),
        ("", wheel / "libcudart.so.13"),
    ]:
        script(
            MAPPED,
            f"""
            import ctypes, sys, graphlease
            sys.path.insert(0, {str(tmp_path)!r})
            {first}
            graphlease.register()
            assert mapped("libcudart") == {{{str(Path(expected).resolve())!r}}}, mapped("libcudart")
            """,
        )


def test_a_missing_or_broken_library_comes_with_its_remedy(tmp_path, monkeypatch):
    library = _libraries.Library("", "libabsent.so.13", "some-wheel")
    with pytest.raises(OSError, match=r"libabsent.so.13 was not found.*pip install 'some-wheel'"):
        _libraries.load(library)
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / library.file).write_text("cut short")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    with pytest.raises(OSError, match=f"cannot be loaded .*{tmp_path}"):
        _libraries.load(library)


def test_a_wheel_uses_its_own_plugin_and_a_source_tree_that_of_the_build(tmp_path):
    shutil.copytree(PACKAGE_SOURCE / "graphlease", tmp_path / "graphlease")
    show = "from graphlease import _libraries; print(_libraries.plugin_path())"
    assert script(show, PYTHONPATH=str(tmp_path)).strip() == str(PLUGIN)
    own = stand_in(tmp_path / "graphlease/lib", PLUGIN.name)
    assert script(show, PYTHONPATH=str(tmp_path)).strip() == str(own)
    assert "./dev build" in python("-c", show, GRAPHLEASE_BUILD_DIR=str(tmp_path)).err
