"""FetchContent on a git URL, for the core alone, as on a machine without Abseil or CUPTI."""

import json
from pathlib import Path

import pytest

from tests.install import consumer
from tests.install.consumer import shell


def installed_abseils():
    folders = [
        folder
        for prefix in ("/", "/usr", "/usr/local")
        for pattern in ("lib*/cmake/absl", "lib/*/cmake/absl")
        for folder in Path(prefix).glob(pattern)
    ]
    return ";".join(map(str, folders))


@pytest.fixture(scope="module")
def built(git_url, tmp_path_factory):
    project = consumer.make_project("source_consumer", tmp_path_factory.mktemp("my app"))
    shell(
        """
        cmake -S . -B build -DGRAPHLEASE_URL="$URL" \\
          -DCMAKE_IGNORE_PATH="$HIDDEN" -DGRAPHLEASE_CUPTI_INCLUDE_DIR=OFF
        cmake --build build
        """,
        project,
        URL=git_url,
        HIDDEN=installed_abseils(),
        # CMake's defaults, which no other build of ours has.
        CMAKE_GENERATOR="Unix Makefiles",
        CMAKE_CXX_COMPILER_LAUNCHER="",
    )
    return project / "build"


def test_the_program_runs_and_is_guarded(built):
    consumer.check_probe(shell("./app", built))


def test_abseil_was_downloaded(built):
    libraries = consumer.loaded_libraries(built / "app")
    abseil = [path for name, path in libraries.items() if name.startswith("libabsl")]
    assert abseil and all(path.parents[1].name.startswith("abseil-") for path in abseil)


def test_only_the_core_is_built(built):
    ours = built / "_deps/graphlease-build"
    assert {path.name for path in ours.glob("lib/*.so")} == {"libgraphlease.so"}
    assert not [name for name in ("tests", "samples", "plugin") if (ours / name).exists()]
    assert [path.name for path in ours.rglob("watch*.o")] == ["watch_absent.cc.o"]


def test_nothing_else_is_looked_for(built):
    cache = (built / "CMakeCache.txt").read_text()
    for setting in ("ONNXRUNTIME_ROOT", "CUDNN", "Python", "CMAKE_CUDA_COMPILER:"):
        assert setting not in cache
    assert "CMAKE_BUILD_TYPE:STRING=\n" in cache


def test_the_projects_install_gets_nothing_of_ours(built, tmp_path):
    shell('cmake --install . --prefix "$PREFIX"', built, PREFIX=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_static_abseil_of_the_project_is_compiled_fit_for_a_shared_library(git_url, tmp_path):
    lists = consumer.make_project("source_consumer", tmp_path) / "CMakeLists.txt"
    stand_in = """
        foreach(name status statusor strings cord inlined_vector indirect unused)
          add_library(absl_${name} STATIC probe.cc)
          add_library(absl::${name} ALIAS absl_${name})
        endforeach()
        target_link_libraries(absl_cord PRIVATE absl::indirect)
        include(FetchContent)
        """
    lists.write_text(lists.read_text().replace("include(FetchContent)", stand_in))
    script = 'cmake -B build -DGRAPHLEASE_URL="$URL" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON'
    shell(script, tmp_path, URL=git_url)
    entries = json.loads((tmp_path / "build/compile_commands.json").read_text())
    commands = [entry["command"] for entry in entries]
    for name, is_linked in [("status", True), ("indirect", True), ("unused", False)]:
        [command] = [command for command in commands if f"/absl_{name}.dir/" in command]
        assert ("-fPIC" in command) == is_linked
