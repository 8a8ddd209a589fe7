"""Runs one test program or one pytest file, and tells how each of its cases ended."""

import contextlib
import dataclasses
import enum
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

from tests.support import machine
from tests.tools.runner.catalog import Program

_SKIPPED_EXIT_CODE = 77
_PYTEST_FOUND_NOTHING = 5
_WHOLE_PROGRAM = "(the program)"
# The sanitizer holds CUPTI itself, and would report a fault that is made on purpose.
_NOT_SANITIZED = r"(Cupti|ThatFaults)\w*\.|/Validating$"


class Outcome(enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    outcome: Outcome
    output: str = ""


@dataclasses.dataclass(frozen=True)
class Settings:
    timeout_seconds: float
    # Only the cases whose names contain it.
    case_text: str = ""
    # The compute-sanitizer command that GPU programs run under, if any.
    sanitizer: tuple[str, ...] = ()
    # Which of a GoogleTest program's cases this process takes.
    share: slice = dataclasses.field(default_factory=lambda: slice(None))


@dataclasses.dataclass
class Report:
    cases: list[Case] = dataclasses.field(default_factory=list)
    log: str = ""


@dataclasses.dataclass(frozen=True)
class _Exit:
    # None if it ran out of time.
    code: int | None
    output: str

    def failure(self, name: str, output: str | None = None) -> Case:
        if self.code is None:
            reason = "ran out of time"
        elif self.code < 0:
            reason = f"was killed: {signal.strsignal(-self.code)}"
        else:
            reason = f"exited with status {self.code}"
        shown = self.output if output is None else output
        return Case(name, Outcome.FAILED, f"{shown}\nThe program {reason}.")


_running_groups: set[int] = set()


def _kill_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


def kill_running() -> None:
    """Each suite has its own process group, which Ctrl-C does not reach."""
    for group in list(_running_groups):
        _kill_group(group)


def _execute(command: list[str], settings: list[str], deadline: float) -> _Exit:
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            ["env", *settings, *command],
            cwd=machine.ROOT,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        )
        _running_groups.add(process.pid)
        try:
            code = process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            code = None
            _kill_group(process.pid)
            process.wait()
        _running_groups.discard(process.pid)
        output.seek(0)
        return _Exit(code, output.read().decode(errors="replace"))


def _listed_cases(listing: str) -> list[str]:
    names, suite = [], ""
    for line in listing.splitlines():
        if heading := re.fullmatch(r"(\S+\.)(  #.*)?", line):
            suite = heading[1]
        elif suite and (case := re.fullmatch(r"  (\S+)(  #.*)?", line)):
            names.append(suite + case[1])
    return names


def _started_cases(result: _Exit, expected: list[str]) -> list[Case]:
    outcomes = {"OK": Outcome.PASSED, "FAILED": Outcome.FAILED, "SKIPPED": Outcome.SKIPPED}
    pieces = re.split(r"\[ RUN      \] (\S+)\n", result.output)[1:]
    cases = []
    for name, output in zip(pieces[::2], pieces[1::2], strict=True):
        if name not in expected:
            continue
        if end := re.search(rf"\[ +(OK|FAILED|SKIPPED) +\] {re.escape(name)}[ ,\n]", output):
            cases.append(Case(name, outcomes[end[1]], output[: end.start()]))
        else:
            cases.append(result.failure(name, output))
    return cases


def _run_googletest(program: Program, settings: Settings, deadline: float) -> Report:
    """After a crash it starts again at the next case, so one run shows every failure."""
    listing = _execute([*program.command, "--gtest_list_tests"], program.environment, deadline)
    listed = _listed_cases(listing.output)
    if listing.code != 0 or not listed:
        return Report([listing.failure("(listing the cases)")], listing.output)
    remaining = [name for name in listed if settings.case_text in name][settings.share]
    if settings.sanitizer:
        remaining = [name for name in remaining if not re.search(_NOT_SANITIZED, name)]
    launcher = list(settings.sanitizer)

    report = Report()
    while remaining:
        with tempfile.NamedTemporaryFile("w") as flags:
            flags.write(f"--gtest_color=no\n--gtest_filter={':'.join(remaining)}\n")
            if settings.sanitizer:
                # It hangs on the clone() with which a death test starts by default.
                flags.write("--gtest_death_test_use_fork\n")
            flags.flush()
            command = [*launcher, *program.command, f"--gtest_flagfile={flags.name}"]
            result = _execute(command, program.environment, deadline)
        report.log += result.output
        cases = _started_cases(result, remaining)
        report.cases += cases
        remaining = [name for name in remaining if all(name != case.name for case in cases)]
        if result.code in (0, _SKIPPED_EXIT_CODE):
            report.cases += [Case(name, Outcome.SKIPPED, result.output) for name in remaining]
            break
        if not cases or result.code is None:
            report.cases += [result.failure(name, "Not run.") for name in remaining]
            remaining = []
        if all(case.outcome != Outcome.FAILED for case in cases):
            report.cases.append(result.failure(_WHOLE_PROGRAM))
    return report


def run_program(program: Program, settings: Settings) -> Report:
    deadline = time.monotonic() + (program.timeout_seconds or settings.timeout_seconds)
    if program.is_googletest:
        return _run_googletest(program, settings, deadline)
    if settings.case_text not in program.name:
        return Report()
    result = _execute([*settings.sanitizer, *program.command], program.environment, deadline)
    if result.code not in (0, _SKIPPED_EXIT_CODE):
        return Report([result.failure(program.name)], result.output)
    # CTest exits with zero after a skip.
    skipped = result.code == _SKIPPED_EXIT_CODE or "***Skipped" in result.output
    outcome = Outcome.SKIPPED if skipped else Outcome.PASSED
    return Report([Case(program.name, outcome, result.output)], result.output)


def _junit_case(element: ElementTree.Element) -> Case:
    name = element.get("name", "")
    if problems := element.findall("failure") + element.findall("error"):
        return Case(name, Outcome.FAILED, "\n".join(problem.text or "" for problem in problems))
    if (skip := element.find("skipped")) is not None:
        return Case(name, Outcome.SKIPPED, skip.get("message", ""))
    return Case(name, Outcome.PASSED)


def run_pytest(file: Path, settings: Settings) -> Report:
    return _run_pytest([str(file), *(["-m", "gpu"] if settings.sanitizer else [])], [], settings)


def run_under_release(packages: Path, settings: Settings) -> Report:
    """The plugin's tests that need no GPU, under the ONNX Runtime that is in `packages`."""
    path = os.pathsep.join(filter(None, [str(packages), os.environ.get("PYTHONPATH")]))
    minilm = "tests/zoo/test_minilm.py::test_the_whole_model_is_planned_with_no_node_on_the_cpu"
    return _run_pytest(["tests/plugin", minilm, "-m", "not gpu"], [f"PYTHONPATH={path}"], settings)


def _run_pytest(selection: list[str], variables: list[str], settings: Settings) -> Report:
    with tempfile.TemporaryDirectory() as folder:
        junit = Path(folder) / "results.xml"
        command = [sys.executable, "-m", "pytest", *selection, f"--junitxml={junit}"]
        command += ["-v", "-rP", "--tb=short", "-k", settings.case_text]
        # Loading whatever pytest plugins a host has can take longer than the tests.
        environment = ["PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", *variables]
        environment += [f"GRAPHLEASE_SANITIZER={shlex.join(settings.sanitizer)}"]
        result = _execute(command, environment, time.monotonic() + settings.timeout_seconds)
        if not junit.exists():
            return Report([result.failure(_WHOLE_PROGRAM)], result.output)
        cases = [_junit_case(element) for element in ElementTree.parse(junit).iter("testcase")]
    explained = any(case.outcome == Outcome.FAILED for case in cases)
    if result.code not in (0, _PYTEST_FOUND_NOTHING) and not explained:
        cases.append(result.failure(_WHOLE_PROGRAM))
    return Report(cases, result.output)
