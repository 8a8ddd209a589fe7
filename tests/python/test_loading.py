"""Importing the package, registering the plugin, and finding CUDA's libraries."""

import dataclasses
import re
import shutil
import textwrap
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


def with_site_packages(folder):
    """Makes it the first place in which wheels are looked for."""
    return f"""
        import ctypes, site, graphlease
        from graphlease import _libraries
        found = site.getsitepackages()
        site.getsitepackages = lambda: [{str(folder)!r}, *found]
    """


def test_only_the_runtime_is_loaded_until_the_plugin_asks_for_more(tmp_path):
    cudnn = stand_in(tmp_path / "dé jà/nvidia/cudnn/lib", "libcudnn.so.9")
    script(
        MAPPED,
        with_site_packages(tmp_path / "dé jà"),
        f"""
        graphlease.register(), graphlease.get_library_path()
        assert mapped("libcudart")
        assert not (mapped("libcudnn") or mapped("libcupti") or mapped("libcublas"))
        core = ctypes.CDLL("libgraphlease.so.0")
        core._ZN10graphlease8internal14RequestLibraryEPKc(b"cudnn")
        assert {str(cudnn)!r} in mapped("libcudnn") and not mapped("libcupti")
        """,
    )


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("model", "options", "loaded"),
    [
        ("perceptron", {}, []),
        ("convolutions", {"enable_cudnn": 0}, []),
        ("convolutions", {}, ["libcudnn"]),
        ("perceptron", {"validate": 1}, ["libcupti"]),
    ],
)
def test_a_session_loads_only_the_libraries_that_it_needs(model, options, loaded):
    script(
        MAPPED,
        f"""
        import graphlease
        from tests.plugin import models
        session = graphlease.session(models.{model}(), **{options})
        for _ in range(3):
            session.run(None, models.{"rows(2)" if model == "perceptron" else "images()"})
        assert [name for name in ("libcudnn", "libcupti") if mapped(name)] == {loaded}
        """,
    )


def test_a_library_that_the_process_has_is_not_loaded_again(tmp_path):
    """As when PyTorch was imported first."""
    runtime = _libraries.load(_libraries.RUNTIME)
    wheel = tmp_path / "nvidia/cu13/lib"
    wheel.mkdir(parents=True)
    shutil.copy(runtime, wheel / "libcudart.so.13")
    for first, expected in [
        (f"ctypes.CDLL({runtime!r})", runtime),
        ("", wheel / "libcudart.so.13"),
    ]:
        script(
            MAPPED,
            with_site_packages(tmp_path),
            f"""
            {first}
            graphlease.register()
            assert mapped("libcudart") == {{{str(Path(expected).resolve())!r}}}, mapped("libcudart")
            """,
        )


def test_a_missing_library_comes_with_its_remedy():
    library = _libraries.Library("", "cutensorMg", 2, "some-wheel")
    with pytest.raises(OSError, match=r"libcutensorMg.so.2 was not found.*install 'some-wheel'"):
        _libraries.load(library)


def test_a_library_of_another_major_version_is_named():
    library = dataclasses.replace(_libraries.RUNTIME, major=99)
    with pytest.raises(OSError, match=r"needs libcudart.so.99, and found only /.*libcudart"):
        _libraries.load(library)


def test_a_broken_library_is_named(tmp_path):
    (tmp_path / "nvidia/cudnn/lib").mkdir(parents=True)
    (tmp_path / "nvidia/cudnn/lib/libcudnn.so.9").write_text("cut short")
    code = textwrap.dedent(with_site_packages(tmp_path)) + "_libraries.load(_libraries.CUDNN)"
    assert re.search(f"cannot be loaded .*{tmp_path}.*pip install", python("-c", code).err)


def test_a_wheel_uses_its_own_plugin_and_a_source_tree_that_of_the_build(tmp_path):
    shutil.copytree(PACKAGE_SOURCE / "graphlease", tmp_path / "graphlease")
    show = "from graphlease import _libraries; print(_libraries.plugin_path())"
    assert script(show, PYTHONPATH=str(tmp_path)).strip() == str(PLUGIN)
    own = stand_in(tmp_path / "graphlease/lib", PLUGIN.name)
    assert script(show, PYTHONPATH=str(tmp_path)).strip() == str(own)
    assert "./dev build" in python("-c", show, GRAPHLEASE_BUILD_DIR=str(tmp_path)).err
