"""Runs the package as its users do: in a process of its own, or by its command line."""

import dataclasses
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto

from graphlease._cli.main import main
from tests import PACKAGE_SOURCE
from tests.plugin import models
from tests.support import machine

# More than the ids in the samples.
VOCABULARY = 8000


@dataclasses.dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str


def python(*arguments: object, **variables: str) -> Outcome:
    paths = [str(PACKAGE_SOURCE), str(machine.ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), **variables}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    return Outcome(done.returncode, done.stdout, done.stderr)


def script(*parts: str, **variables: str) -> str:
    """Its output. It must succeed."""
    outcome = python("-c", "\n".join(map(textwrap.dedent, parts)), **variables)
    assert outcome.status == 0, outcome.out + outcome.err
    return outcome.out


class CommandLine:
    """In this process, which is quicker. What the libraries print is caught too."""

    def __init__(self, capture: pytest.CaptureFixture[str], folder: Path) -> None:
        self._capture = capture
        self._folder = folder

    def save(self, model: bytes, name: str = "model.onnx") -> Path:
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(model)
        return path

    def run(self, *words: object) -> Outcome:
        paths = [self.save(word) if isinstance(word, bytes) else word for word in words]
        self._capture.readouterr()
        status = main(list(map(str, paths)))
        return Outcome(status, *self._capture.readouterr())

    def output(self, *words: object) -> str:
        outcome = self.run(*words)
        assert (outcome.status, outcome.err) == (0, ""), outcome.out
        return outcome.out

    def failed_plan(self, *words: object) -> str:
        """The error of an `explain` that still shows the partition."""
        outcome = self.run("explain", *words)
        assert outcome.status == 2 and "GPU subgraph 1:" in outcome.out, outcome
        (line,) = outcome.err.splitlines()
        return line

    def error(self, *words: object) -> str:
        """The one line that a refusal consists of."""
        outcome = self.run(*words)
        assert (outcome.status, outcome.out) == (2, "")
        (line,) = outcome.err.splitlines()
        assert line.startswith("graphlease: ") and line.isprintable()
        return line


def bert_like() -> bytes:
    """With the inputs of all-MiniLM-L6-v2."""
    b = models.Builder()
    ids, mask, types = (
        b.input(name, ["batch_size", "sequence_length"], TensorProto.INT64)
        for name in ("input_ids", "attention_mask", "token_type_ids")
    )
    words = b.op("Gather", b.weight(VOCABULARY, 16), ids)
    x = b.op("Add", words, b.op("Gather", b.weight(2, 16), types))
    kept = b.op("Cast", b.op("Unsqueeze", mask, np.array([2])), to=b.onnx_type)
    return b.model(b.op("Mul", b.op("Tanh", b.linear(x, 16, 16)), kept, name="hidden"))
