"""Parses the command line, and turns every failure into one line."""

import argparse
import importlib
import math
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import graphlease
from graphlease._cli.text import InputError, is_unforeseen, printable, summary_of

_COULD_NOT_RUN = 2


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


def _tolerance(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number such as 1e-3")


def _model_arguments() -> _Parser:
    parser = _Parser(add_help=False)
    parser.add_argument("model", type=Path, help="an ONNX file")
    parser.add_argument("--inputs", type=Path, metavar="FILE.npz", help="some or all of its inputs")
    for flag, form, meaning in [
        (
            "--shape",
            "[NAME=]SHAPE",
            "of an input or a named axis: input_ids=1x128 or batch=8,length=64",
        ),
        ("--value", "NAME=NUMBERS", "of a small input: target_shape=8,16"),
        ("--option", "NAME=VALUE", "of the provider: precision=fp16"),
    ]:
        parser.add_argument(
            flag, action="append", default=[], metavar=form, help=f"{meaning}; may be repeated"
        )
    return parser


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="graphlease", description="Runs ONNX models as CUDA graphs.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {graphlease.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, purpose: str, takes_model: bool = True) -> argparse.ArgumentParser:
        parents = [_model_arguments()] if takes_model else []
        return commands.add_parser(
            name, help=purpose, description=purpose, parents=parents, allow_abbrev=False
        )

    explain = add("explain", "show what runs where, the kernels and the memory; needs no GPU")
    explain.add_argument(
        "--format", choices=("text", "json", "dot"), default="text", help="dot is for Graphviz"
    )
    explain.add_argument(
        "--run-on-cpu",
        action="store_true",
        help="run the model once on the CPU, for the shapes that depend on what it computes",
    )
    check = add("check", "compare the answers with those of ONNX Runtime's CPU provider")
    check.add_argument(
        "--tolerance", type=_tolerance, help="the largest error, over an output's largest value"
    )
    bench = add("bench", "time eager runs against replays, or new shapes against repeated ones")
    bench.epilog = "A range in --shape varies it: input_ids=1x8..256, or 1x3x512..960:32x640."
    bench.add_argument("--runs", type=_count, default=200, help="of each kind (default: 200)")
    bench.add_argument(
        "--distinct", type=_count, metavar="N", help="shapes to draw from ranges (default: 50)"
    )
    add("doctor", "say what this machine lacks, and how to get it", takes_model=False)
    return parser


def _rejoined(words: Sequence[str]) -> list[str]:
    """The shell splits `--shape x=[1, 128]` at the space."""
    joined: list[str] = []
    for word in words:
        last = joined[-1] if joined else ""
        in_list = last.startswith(("--shape=", "--value=")) or joined[-2:-1] in (
            ["--shape"],
            ["--value"],
        )
        if in_list and last.endswith(",") and word.rstrip(",])}").lstrip("-")[-1:].isdigit():
            joined[-1] += word
        else:
            joined.append(word)
    return joined


def _message(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return "the host ran out of memory"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, ModuleNotFoundError):
        package = {"google": "protobuf", "cuda": "cuda-pathfinder"}
        top = (error.name or "").partition(".")[0]
        return f"a package is missing: run `pip install {package.get(top, top)}`"
    if not is_unforeseen(error):
        return summary_of(error)
    package_folder = str(Path(graphlease.__file__).parent)
    frames = traceback.extract_tb(error.__traceback__)
    last = [frame for frame in frames if frame.filename.startswith(package_folder)][-1]
    return (
        f"an internal check failed at {Path(last.filename).name}:{last.lineno}. If "
        "`onnx.checker.check_model` accepts the model, this is a bug in graphlease"
    )


def main(words: Sequence[str] | None = None) -> int:
    for output in (sys.stdout, sys.stderr):
        if hasattr(output, "reconfigure"):
            output.reconfigure(errors="backslashreplace")
    try:
        arguments = _parser().parse_args(_rejoined(sys.argv[1:] if words is None else words))
        # Imported late, so that `doctor` runs where the others' imports are missing.
        command = importlib.import_module(f"graphlease._cli.{arguments.command}")
        status = int(command.run(arguments))
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # Or Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as error:
        # ONNX Runtime's errors have no narrower base.
        print(f"graphlease: {printable(_message(error))}", file=sys.stderr)
        return _COULD_NOT_RUN
