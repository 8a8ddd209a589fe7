"""The table of docs/models.md, and the benchmark's language models."""

import dataclasses
import subprocess
import sys

import pytest

from tests.benchmarks import language, named_models
from tests.plugin import language_model
from tests.support import machine


def test_the_page_is_as_the_command_writes_it():
    page = named_models.PAGE.read_text()
    assert named_models.filled(page, {}) == page


def test_a_new_row_replaces_only_its_own():
    page = named_models.PAGE.read_text()
    row = named_models.row("silero", 1234.4, "relative error 1.0e-09", "L4")
    before, after = (
        [line.split() for line in text.splitlines() if "--" not in line]
        for text in (page, named_models.filled(page, {"silero": row}))
    )
    (changed,) = (new for old, new in zip(before, after, strict=True) if new != old)
    assert " ".join(changed).endswith("sound | 1,234 | relative error 1.0e-09 | L4 |")


@pytest.mark.parametrize(
    "command",
    [
        "PYTHONPATH=plugin/python build/venv/bin/python -m tests.benchmarks.named_models FOLDER",
        "PYTHONPATH=plugin/python build/venv/bin/python -m tests.benchmarks.new_shapes FOLDER",
        "PYTHONPATH=plugin/python build/venv/bin/python -m tests.benchmarks.twins FOLDER",
    ],
)
def test_the_command_names_what_it_lacks(command, tmp_path):
    (tmp_path / "piper").mkdir()
    (tmp_path / "piper/model.onnx").touch()
    words = {"build/venv/bin/python": sys.executable, "FOLDER": tmp_path}
    result = subprocess.run(
        ["env", *(words.get(word, word) for word in command.split())],
        cwd=machine.ROOT,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert (".onnx is missing" if machine.gpu_name() else "no GPU") in result.stderr


@pytest.mark.gpu
@pytest.mark.parametrize("calls", [(), (language.Call("A token", 1e6, 2, cached=9, capacity=16),)])
def test_weights_that_share_a_file_are_apart_on_the_device(calls):
    sizes = dataclasses.replace(language_model.SMALL, positions=1024, vocabulary=8192)
    time, weights = language.measure(language.Model(sizes, 4, calls))
    assert time["unit"] == "µs" and 1 <= weights["value"] <= 1.05
