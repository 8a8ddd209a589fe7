"""The docs' `./dev` and `bundle/run` commands name only what exists.

Running them would run this test again, so each is put to the part that would read it.
"""

import functools
import os
import re
import shlex
import subprocess
import sys

import pytest

from tests.support import machine
from tests.tree.check_code_blocks import blocks, is_tooling

RUNNER = [sys.executable, "-m", "tests.tools.runner"]
PARSERS = {
    "test": [*RUNNER, "test"],
    "bench": [*RUNNER, "bench"],
    "demo": [*RUNNER, "demo"],
    "bundle": [sys.executable, "-m", "tests.tools.make_bundle"],
}


@functools.cache
def output_of(*command):
    variables = {**os.environ, "PYTHONPATH": str(machine.ROOT)}
    result = subprocess.run(
        command, cwd=machine.ROOT, env=variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def targets():
    listing = output_of("cmake", "--build", machine.build_dir(), "--target", "help")
    return set(re.findall(r"[\w-]+", listing))


def is_read(variable):
    search = ["grep", "-rqw", "--exclude-dir=tree", "--exclude-dir=__pycache__", variable]
    folders = ["dev", "cmake", "src", "plugin", "tests"]
    return subprocess.run([*search, *folders], cwd=machine.ROOT).returncode == 0


def check(command):
    words = shlex.split(command)
    while "=" in words[0]:
        assert is_read(words.pop(0).partition("=")[0])
    if words[0].startswith("build/release/bin/"):
        assert words[0].removeprefix("build/release/bin/") in targets()
        return
    program, name, *arguments = words
    usage = output_of("./dev", "help") if program == "./dev" else output_of(*RUNNER, "--help")
    assert re.search(rf"(^  |[{{,]){name}[ ,}}]", usage, re.MULTILINE)

    if name == "build":
        assert set(arguments) <= targets()
    elif name == "test" and "--sanitize" not in arguments:
        assert output_of(*PARSERS[name], *arguments, "--list").strip()
    elif name in PARSERS:
        known = re.findall(r"-[\w-]+", output_of(*PARSERS[name], "--help"))
        assert {word for word in arguments if word.startswith("-")} <= set(known)


@pytest.mark.parametrize(
    "line",
    sorted({c for block in blocks(machine.ROOT) for c in block.commands() if is_tooling(c)}),
)
def test_a_documented_command_is_understood(line):
    for command in line.split(" && "):
        check(command)


@pytest.mark.parametrize(
    "command",
    [
        "./dev tests",
        "bundle/run lint",
        "./dev test no_such_suite",
        "./dev bench --no-such-option",
        "./dev build no_such_target",
        "NO_SUCH_VARIABLE=1 ./dev test",
        "build/release/bin/no_such_program",
    ],
)
def test_a_stale_command_would_be_noticed(command):
    with pytest.raises(AssertionError):
        check(command)
