"""find_package(graphlease), on an archive that has been unpacked and then moved."""

import os
import re
import shlex
from pathlib import Path

import pytest

from tests.install import consumer
from tests.install.consumer import attempt, shell
from tests.support import machine


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    (folder / consumer.packaged("*.tar.gz").name).symlink_to(consumer.packaged("*.tar.gz"))
    shell(
        """
        mkdir "$PREFIX" && tar xf graphlease-*.tar.gz --strip-components=1 -C "$PREFIX"
        """,
        folder,
        PREFIX=folder / "first",
    )
    return (folder / "first").rename(folder / "moved hère")


@pytest.fixture(scope="module")
def built(prefix, tmp_path_factory):
    samples = ["quickstart/quickstart.cu", "teardown_order/teardown_order_test.cc"]
    project = consumer.make_project("package_consumer", tmp_path_factory.mktemp("app"), *samples)
    # As on a host that has no Abseil.
    (project / "build").mkdir()
    (project / "build/CMakeCache.txt").write_text("CMAKE_DISABLE_FIND_PACKAGE_absl:BOOL=ON\n")
    shell(
        """
        cmake -S . -B build -DCMAKE_PREFIX_PATH="$PREFIX"
        cmake --build build
        """,
        project,
        PREFIX=prefix,
    )
    return project / "build"


def small_project(folder, prefix, lines, options=""):
    """Configures and builds a project of these lines, which may use probe.cc."""
    consumer.make_project("package_consumer", folder)
    header = "cmake_minimum_required(VERSION 3.25)\nproject(small LANGUAGES CXX)\n"
    (folder / "CMakeLists.txt").write_text(header + lines)
    script = f'cmake -B build -DCMAKE_PREFIX_PATH="$PREFIX" {options}; cmake --build build'
    return attempt(script, folder, PREFIX=prefix)


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*")}


def test_the_quickstart_runs(built):
    result = attempt("./quickstart", built)
    if machine.gpu_name():
        assert "5 right results: 1 eager, 1 recorded, 3 replayed" in result.stdout
    else:
        assert result.returncode == 1 and "CUDA" in result.stdout


def test_a_users_googletest_runs(built):
    outcome = "PASSED  ] 1 test" if machine.gpu_name() else "SKIPPED ] 1 test"
    assert outcome in shell("./teardown_order_test", built)


@pytest.mark.parametrize("runtime", ["shared", "static"])
def test_the_guard_wraps_either_cuda_runtime(built, runtime):
    program = built / f"probe_{runtime}_runtime"
    # Only a copy of the runtime names the driver's library.
    assert (b"libcuda.so" in program.read_bytes()) == (runtime == "static")
    consumer.check_probe(shell(f"./{program.name}", built))


def test_everything_loads_from_the_package(prefix, built):
    plugin = Path((built / "plugin_path").read_text())
    assert plugin.is_relative_to(prefix) and plugin.name == "libgraphlease_ort.so"
    for binary in [
        built / "quickstart",
        built / "probe_static_runtime",
        *plugin.parent.glob("*.so"),
    ]:
        libraries = consumer.loaded_libraries(binary)
        assert any(name.startswith("libabsl_status") for name in libraries)
        assert [path for path in libraries.values() if not path.is_relative_to(prefix)] == []


def test_the_package_holds_no_path_of_the_checkout(prefix):
    for path in prefix.rglob("*"):
        if path.suffix == ".cmake":
            assert str(machine.ROOT) not in path.read_text(), path
        elif path.suffix == ".so":
            assert str(machine.ROOT) not in shell('readelf -d "$FILE"', prefix, FILE=path)


@pytest.mark.skipif("CUDAARCHS" in os.environ, reason="CUDAARCHS chose the GPUs")
@pytest.mark.parametrize("build", ["package", "wheel"])
def test_kernels_are_compiled_for_every_supported_gpu(build):
    architectures = consumer.setting_of(build, "CMAKE_CUDA_ARCHITECTURES").split(";")
    assert architectures == ["80-real", "89-real", "90-real", "100-real", "120"]


def test_no_later_gpu_can_run_kernels_that_lack_waits_and_clusters(tmp_path):
    shell(
        """
        cmake -S "$ROOT" -B . -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \\
          -DGRAPHLEASE_BUILD_TESTS=OFF -DGRAPHLEASE_BUILD_SAMPLES=OFF
        """,
        tmp_path,
        ROOT=machine.ROOT,
        CUDAARCHS="80;86-virtual;100",
    )
    commands = (tmp_path / "compile_commands.json").read_text()
    lists = re.findall(r"code=\[(.+?)\]", commands)
    assert set(",".join(lists).split(",")) == {"sm_80", "sm_86", "sm_90a", "sm_100", "compute_100"}


def test_cmake_install_gives_what_the_archive_holds(prefix, tmp_path):
    shell('cmake --install build/package --prefix "$PREFIX"', machine.ROOT, PREFIX=tmp_path)
    assert files_in(tmp_path) == files_in(prefix)
    assert Path("share/doc/graphlease/LICENSE.abseil") in files_in(prefix)


def test_the_core_installs_alone_and_serves_a_project_with_its_own_abseil(tmp_path):
    core = tmp_path / "core"
    shell('cmake --install build/package --prefix "$P" --component core', machine.ROOT, P=core)
    assert {path.name for path in core.glob("lib*/*.so")} == {"libgraphlease.so"}
    result = small_project(
        tmp_path / "app",
        core,
        """
        find_package(absl REQUIRED)
        find_package(graphlease REQUIRED OPTIONAL_COMPONENTS ops)
        add_executable(probe probe.cc)
        target_link_libraries(probe PRIVATE graphlease::graphlease absl::str_format)
        message(STATUS "ops: <${graphlease_ops_FOUND}>")
        """,
        shlex.quote(f"-Dabsl_DIR={consumer.setting_of('package', 'absl_DIR')}"),
    )
    assert result.returncode == 0 and "ops: <>" in result.stdout, result.stdout
    consumer.check_probe(shell("build/probe", tmp_path / "app"))
    assert "graphlease/libabsl" not in (tmp_path / "app/build/build.ninja").read_text()


def test_another_abseil_is_refused_while_compiling(prefix, tmp_path):
    shell('cp -r "$PREFIX"/lib*/graphlease/include theirs', tmp_path, PREFIX=prefix)
    options = tmp_path / "theirs/absl/base/options.h"
    options.write_text(
        re.sub(r"(?m)(^#define \w+_NAMESPACE_NAME) .*", r"\1 lts_1", options.read_text())
    )
    result = small_project(
        tmp_path,
        prefix,
        """
        foreach(name status statusor)
          add_library(absl::${name} INTERFACE IMPORTED)
          target_include_directories(absl::${name} INTERFACE ${PROJECT_SOURCE_DIR}/theirs)
        endforeach()
        find_package(graphlease REQUIRED)
        add_executable(probe probe.cc)
        target_link_libraries(probe PRIVATE graphlease::graphlease)
        """,
    )
    assert "built with another Abseil" in result.stdout


def test_a_project_that_asks_for_an_earlier_release_gets_this_one(prefix, tmp_path):
    result = small_project(
        tmp_path,
        prefix,
        """
        find_package(GTest REQUIRED)
        find_package(graphlease 0.1 REQUIRED COMPONENTS core ops testing ort_plugin)
        add_executable(probe probe.cc)
        target_link_libraries(probe PRIVATE
          graphlease::graphlease graphlease::ops graphlease::testing)
        """,
    )
    assert result.returncode == 0, result.stdout
    consumer.check_probe(shell("build/probe", tmp_path))


@pytest.mark.parametrize(
    ("wish", "options", "message"),
    [
        ("99", "", 'compatible with requested version "99"'),
        ("COMPONENTS opz", "", "The component opz is not installed"),
        ("COMPONENTS testing", "-DCMAKE_DISABLE_FIND_PACKAGE_GTest=ON", "needs GTest::gtest"),
    ],
)
def test_what_the_package_cannot_give_is_refused(prefix, tmp_path, wish, options, message):
    result = small_project(tmp_path, prefix, f"find_package(graphlease {wish} REQUIRED)", options)
    assert result.returncode != 0
    assert message in " ".join(result.stdout.split())
