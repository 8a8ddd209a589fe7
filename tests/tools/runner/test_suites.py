"""However a suite goes wrong, the runner must count a failure."""

import dataclasses
import functools
import sys

import pytest

from tests.support import machine
from tests.tools.runner import catalog, environment, suites, testing

# Speaks GoogleTest's protocol. Each argument names a case for how it ends.
PROGRAM = """
import atexit, os, sys, time
cases = [word for word in sys.argv[1:] if not word.startswith("--")]
if "--gtest_list_tests" in sys.argv:
    print("Suite.  # TypeParam = int", *(f"  {case}  # 1" for case in cases), sep="\\n")
    sys.exit()
if "no_gpu" in cases:
    sys.exit(77)
chosen = open(sys.argv[-1].partition("=")[2]).read().split("filter=")[1].strip().split(":")
for name in chosen:
    print(f"[ RUN      ] {name}", flush=True)
    if name == "Suite.crashes":
        os.kill(os.getpid(), 9)
    if name == "Suite.hangs":
        time.sleep(600)
    if name == "Suite.exits":
        sys.exit(0)
    if name == "Suite.breaks_exit":
        atexit.register(os._exit, 3)
    end = {"Suite.fails": "  FAILED  ", "Suite.skips": "  SKIPPED "}.get(name, "       OK ")
    print(f"[{end}] {name} (0 ms)", flush=True)
sys.exit("Suite.fails" in chosen)
"""


@pytest.fixture
def program(tmp_path):
    path = tmp_path / "bin" / "a program"
    path.parent.mkdir()
    path.write_text(f"#!/usr/bin/env python3\n{PROGRAM}")
    path.chmod(0o755)
    return lambda cases: catalog.Program("program", [str(path), *cases.split()], is_googletest=True)


def outcomes(report):
    return " ".join(case.outcome.value for case in report.cases)


@pytest.mark.parametrize(
    ("cases", "expected"),
    [
        ("passes fails skips", "passed failed skipped"),
        ("passes crashes passes_too", "passed failed passed"),
        ("passes exits", "passed failed"),
        ("passes breaks_exit", "passed passed failed"),
        ("no_gpu passes", "skipped skipped"),
        ("", "failed"),
    ],
)
def test_each_case_of_a_program_is_counted(program, cases, expected):
    assert outcomes(suites.run_program(program(cases), suites.Settings(60))) == expected


def test_a_hang_is_a_failure(program):
    report = suites.run_program(program("hangs passes"), suites.Settings(3))
    assert set(outcomes(report).split()) == {"failed"}
    assert "ran out of time" in report.cases[0].output


def test_cases_are_selected_by_name(program):
    settings = suites.Settings(60, case_text="pass")
    assert outcomes(suites.run_program(program("fails passes"), settings)) == "passed"


@pytest.mark.parametrize(("code", "expected"), [(0, "passed"), (1, "failed"), (77, "skipped")])
def test_any_other_command_is_one_case(code, expected):
    command = catalog.Program("command", [sys.executable, "-c", f"exit({code})"], False)
    assert outcomes(suites.run_program(command, suites.Settings(60))) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("def test_a(): pass\ndef test_b(): assert False", "passed failed"),
        ("import no_such_module", "failed"),
        ("import os\ndef test_a(): os._exit(3)", "failed"),
        ("import os\ndef test_a(): os._exit(0)", "failed"),
    ],
)
def test_each_python_case_is_counted(tmp_path, source, expected):
    (tmp_path / "test_it.py").write_text(source)
    assert outcomes(suites.run_pytest(tmp_path / "test_it.py", suites.Settings(60))) == expected


@pytest.mark.parametrize(
    ("required", "closing_line", "status"),
    [("0", "1 passed, 0 failed, 1 skipped", 0), ("1", "1 passed, 1 failed, 0 skipped", 1)],
)
def test_a_skip_fails_only_when_a_gpu_is_required(
    program, tmp_path, monkeypatch, capsys, required, closing_line, status
):
    catalog.save([program("passes skips").replacing(str(tmp_path), "${build}")], tmp_path)
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    monkeypatch.setenv("GRAPHLEASE_BUILD_DIR", str(tmp_path))
    monkeypatch.setenv("GRAPHLEASE_REQUIRE_GPU", required)
    monkeypatch.setenv(machine.UNPACKED_VARIABLE, "")
    assert testing.main([]) == status
    assert capsys.readouterr().out.splitlines()[-1] == closing_line


def test_a_helper_in_the_archive_is_found_beside_the_other_files(tmp_path, monkeypatch):
    bundle, scratch = tmp_path / "bundle", tmp_path / "scratch"
    (bundle / "lib").mkdir(parents=True)
    scratch.mkdir()
    for name in ("helper.so", "product.so"):
        (bundle / "lib" / name).write_text(name)
    monkeypatch.setenv("GRAPHLEASE_BUILD_DIR", str(bundle))
    monkeypatch.setenv(machine.UNPACKED_VARIABLE, "")
    catalog.save([], bundle, [bundle / "lib/helper.so"])
    assert not (bundle / "lib/helper.so").exists()

    catalog.load(bundle, scratch)
    helper = machine.built("lib/helper.so")
    assert helper.read_text() == "helper.so"
    assert helper.with_name("product.so").read_text() == "product.so"
    assert machine.built("lib/product.so").parent == bundle / "lib"


@pytest.mark.parametrize(("jobs", "processes"), [(1, 1), (6, 3), (16, 8)])
def test_a_divided_program_runs_each_case_once(
    program, tmp_path, monkeypatch, capsys, jobs, processes
):
    divisible = dataclasses.replace(program("a b fails d e"), divisible=True)
    catalog.save([divisible.replacing(str(tmp_path), "${build}")], tmp_path)
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    monkeypatch.setenv("GRAPHLEASE_BUILD_DIR", str(tmp_path))
    monkeypatch.setenv(machine.UNPACKED_VARIABLE, "")
    log = tmp_path / "log"
    assert testing.main(["-j", str(jobs), "--log", str(log)]) == 1
    assert capsys.readouterr().out.splitlines()[-1] == "4 passed, 1 failed, 0 skipped"
    assert log.read_text().count("===== program") == processes
    assert all(f"RUN      ] Suite.{case}\n" in log.read_text() for case in "abde")


def test_suites_have_the_gpu_to_themselves_under_the_sanitizer(tmp_path, monkeypatch, capsys):
    # Stands in for the sanitizer, and fails if it meets another copy of itself.
    sanitizer = tmp_path / "sanitizer"
    sanitizer.write_text('#!/bin/sh\nmkdir "$0.busy" && sleep 1 && rmdir "$0.busy"\n')
    sanitizer.chmod(0o755)
    monkeypatch.setattr(environment, "cuda_tool", lambda _: str(sanitizer))
    run = functools.partial(suites.run_program, catalog.Program("program", ["true"]))
    suite = testing._Suite("program", run, can_be_sanitized=True)
    monkeypatch.setattr(testing, "_all_suites", lambda _: [suite, suite])
    testing.main(["--sanitize", "-j", "2"])
    assert capsys.readouterr().out.splitlines()[-1] == "2 passed, 0 failed, 0 skipped"
