"""Runs the test programs and the Python tests, side by side, and counts their cases."""

import argparse
import dataclasses
import functools
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from tests.support import machine
from tests.tools.runner import catalog, environment, suites
from tests.tools.runner.suites import Case, Outcome, Report, Settings

# A broken GPU context fails every later case; the first few tell why.
_FAILURES_SHOWN_PER_SUITE = 3
_CHARACTERS_SHOWN_PER_FAILURE = 1600


@dataclasses.dataclass(frozen=True)
class _Suite:
    name: str
    run: Callable[[Settings], Report]
    can_be_sanitized: bool
    runs_alone: bool = False
    divisible: bool = False


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="test", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="only suites with this in their name")
    add("--skip", action="append", default=[], metavar="SUITE", help="leave these suites out")
    add("-k", default="", metavar="TEXT", help="only cases with this in their name")
    add("--list", action="store_true", help="name the suites and run nothing")
    jobs = min(len(os.sched_getaffinity(0)), 8)
    add("-j", "--jobs", type=int, default=jobs, help="suites at a time; by default up to 8")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="for each suite")
    add("--log", type=Path, metavar="FILE", help="write all output there")
    add("--sanitize", action="store_true", help="samples and GPU programs under compute-sanitizer")
    add("--tool", default="memcheck", choices=["memcheck", "racecheck", "initcheck", "synccheck"])
    return parser


def _all_suites(scratch: Path) -> Iterator[_Suite]:
    for file in sorted((machine.ROOT / "tests").rglob("*.py")):
        if file.is_relative_to(machine.ROOT / "tests" / "install"):
            continue  # They belong to ./dev test-install, which makes their packages.
        if file.match("test_*.py") or file.match("*_test.py"):
            run = functools.partial(suites.run_pytest, file)
            name = str(file.relative_to(machine.ROOT))
            yield _Suite(name, run, file.parent.name == "samples", file.stem.endswith("_alone"))
    for release in sorted(machine.build_dir().glob("onnxruntime/*/onnxruntime-*.dist-info")):
        run = functools.partial(suites.run_under_release, release.parent)
        yield _Suite(f"tests/plugin under {release.stem}", run, can_be_sanitized=False)
    for program in catalog.load(machine.build_dir(), scratch):
        run = functools.partial(suites.run_program, program)
        sanitizable = program.needs_gpu and program.relocatable
        # Those left to CTest may build, and two builds cannot share a folder.
        alone = program.runs_alone or not program.relocatable
        yield _Suite(program.name, run, sanitizable, alone, program.divisible)


def _run(suite: _Suite, settings: Settings) -> tuple[_Suite, Report, float]:
    start = time.monotonic()
    report = suite.run(settings)
    if machine.gpu_is_required():
        report.cases = [
            Case(case.name, Outcome.FAILED, f"{case.output}\nSkipped under GRAPHLEASE_REQUIRE_GPU.")
            if case.outcome == Outcome.SKIPPED
            else case
            for case in report.cases
        ]
    return suite, report, time.monotonic() - start


def _parts(suite: _Suite, settings: Settings, jobs: int) -> list[tuple[_Suite, Settings]]:
    count = jobs // 2 if suite.divisible else 1
    if count < 2:
        return [(suite, settings)]
    return [
        (
            dataclasses.replace(suite, name=f"{suite.name}, part {index + 1} of {count}"),
            dataclasses.replace(settings, share=slice(index, None, count)),
        )
        for index in range(count)
    ]


def _run_all(
    selected: list[_Suite], settings: Settings, jobs: int
) -> Iterator[tuple[_Suite, Report, float]]:
    if settings.sanitizer:
        # Under memcheck, a graph's while node faults if another process uses the GPU.
        selected = [dataclasses.replace(one, runs_alone=not one.divisible) for one in selected]
    # The divisible suites are the long ones, so they start first.
    ordered = sorted(selected, key=lambda suite: not suite.divisible)
    parts = [part for suite in ordered for part in _parts(suite, settings, jobs)]
    for alone in (False, True):
        pool = ThreadPoolExecutor(1 if alone else jobs)
        try:
            runs = [pool.submit(_run, *part) for part in parts if part[0].runs_alone == alone]
            yield from (run.result() for run in as_completed(runs))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            suites.kill_running()


def _counts(cases: list[Case]) -> str:
    return ", ".join(
        f"{sum(case.outcome == outcome for case in cases)} {outcome.value}" for outcome in Outcome
    )


def _shortened(text: str) -> str:
    half = _CHARACTERS_SHOWN_PER_FAILURE // 2
    return text if len(text) <= 2 * half else f"{text[:half]}\n[...]\n{text[-half:]}"


def _print_failures(suite: _Suite, report: Report) -> None:
    failures = [case for case in report.cases if case.outcome == Outcome.FAILED]
    for case in failures[:_FAILURES_SHOWN_PER_SUITE]:
        print(f"--- FAILED {suite.name}: {case.name}\n{_shortened(case.output.strip())}")
    if others := failures[_FAILURES_SHOWN_PER_SUITE:]:
        print(f"--- Also failed: {_shortened(' '.join(case.name for case in others))}")


def _test(words: list[str], scratch: Path) -> int:
    parser = _parser()
    arguments = parser.parse_intermixed_args(words)
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    sanitizer: tuple[str, ...] = ()
    if arguments.sanitize:
        path = environment.cuda_tool("compute-sanitizer")
        if path is None:
            parser.error("compute-sanitizer was not found: set CUDA_HOME to a toolkit that has it")
        sanitizer = (path, f"--tool={arguments.tool}", "--error-exitcode=86", "--print-limit=10")
        # Tests make CUDA calls fail on purpose, and a session asks questions that fail.
        sanitizer += ("--report-api-errors=no",)

    available = [suite for suite in _all_suites(scratch) if suite.can_be_sanitized or not sanitizer]
    for text in arguments.suites:
        if not any(text in suite.name for suite in available):
            parser.error(f"no suite has '{text}' in its name; --list shows them")
    selected = [
        suite
        for suite in available
        if any(text in suite.name for text in arguments.suites or [""])
        and not any(text in suite.name for text in arguments.skip)
    ]
    if arguments.list:
        print("\n".join(suite.name for suite in selected))
        return 0

    print(f"GPU: {machine.gpu_name() or 'none'}", flush=True)
    settings = Settings(arguments.timeout, arguments.k, sanitizer)
    cases: list[Case] = []
    with open(arguments.log or os.devnull, "w") as log:
        for suite, report, seconds in _run_all(selected, settings, arguments.jobs):
            cases += report.cases
            line = f"{suite.name} ({seconds:.1f} s): {_counts(report.cases)}"
            print(f"===== {line}\n{report.log}", file=log, flush=True)
            _print_failures(suite, report)
            print(line, flush=True)
    if not cases:
        print("No test case was selected.")
    print(_counts(cases))
    return 0 if cases and all(case.outcome != Outcome.FAILED for case in cases) else 1


def main(words: list[str]) -> int:
    with tempfile.TemporaryDirectory(prefix="graphlease-") as scratch:
        return _test(words, Path(scratch))
