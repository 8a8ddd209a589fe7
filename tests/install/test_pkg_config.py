"""The C interface, from an unpacked archive, with pkg-config alone."""

import re
import shutil

import pytest

from tests.install import consumer
from tests.install.consumer import attempt, shell
from tests.support import machine


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    shell('tar xf "$FILE" --strip-components=1', folder, FILE=consumer.packaged("*.tar.gz"))
    return folder


def test_a_c99_program_builds_with_the_guard(prefix, tmp_path):
    shutil.copy(consumer.HERE / "probe.c", tmp_path)
    output = shell(
        """
        export PKG_CONFIG_PATH="$PREFIX/lib/pkgconfig"
        cc -std=c99 -o probe probe.c $(pkg-config --cflags --libs graphlease)
        cc -std=c99 -pedantic -Wall -Wextra -Werror -c probe.c $(pkg-config --cflags graphlease)
        ./probe
        pkg-config --modversion graphlease
        objdump --disassemble=main probe
        """,
        tmp_path,
        PREFIX=prefix,
    )
    version = re.search(r"built with (\S+), runs with \1\n", output)[1]
    assert version in output.splitlines()
    assert "<__wrap_cudaStreamDestroy>" in output
    assert ("violations: 1" if machine.gpu_name() else "code 14") in output


def test_the_cxx17_engine_builds_with_make(prefix, tmp_path):
    shutil.copytree(machine.ROOT / "samples/make_engine", tmp_path, dirs_exist_ok=True)
    shell("make", tmp_path, PKG_CONFIG_PATH=prefix / "lib/pkgconfig")
    result = attempt("./engine", tmp_path)
    if machine.gpu_name():
        assert "10 steps right: 8 replays" in result.stdout
    else:
        assert result.returncode == 1 and "CUDA" in result.stdout


def test_each_cxx_header_tells_cxx17_where_to_go(prefix):
    headers = {path.name for path in prefix.glob("include/graphlease/*.h")}
    for header in headers - {"c_api.h", "version.h"}:
        result = attempt(
            f"c++ -std=c++17 -fsyntax-only -Iinclude -xc++ include/graphlease/{header}", prefix
        )
        errors = re.findall(r"error: .*", result.stdout)
        assert len(errors) == 1 and "use graphlease/c_api.h" in errors[0], header


def test_a_program_with_another_abseil_does_not_link(prefix, tmp_path):
    shell('cp -r "$PREFIX"/lib*/graphlease/include theirs', tmp_path, PREFIX=prefix)
    options = tmp_path / "theirs/absl/base/options.h"
    options.write_text(
        re.sub(r"(?m)(^#define \w+_NAMESPACE_NAME) .*", r"\1 lts_1", options.read_text())
    )
    (tmp_path / "main.cc").write_text(
        '#include "graphlease/graphlease.h"\n'
        "int main() { return graphlease::RoundUpToBucket(5, {4, 16}).ok(); }\n"
    )
    result = attempt(
        "c++ -std=c++20 -Itheirs main.cc $(pkg-config --cflags --libs graphlease)",
        tmp_path,
        PKG_CONFIG_PATH=prefix / "lib/pkgconfig",
    )
    assert re.search(r"undefined reference to .*RoundUpToBucket.*abseil_lts_1", result.stdout)
