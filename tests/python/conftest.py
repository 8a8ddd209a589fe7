from collections.abc import Iterator
from pathlib import Path

import onnxruntime as ort
import pytest

from tests.python.helpers import CommandLine

_WARNING = 2


@pytest.fixture
def cli(capfd: pytest.CaptureFixture[str], tmp_path: Path) -> Iterator[CommandLine]:
    yield CommandLine(capfd, tmp_path)
    # The commands silence ONNX Runtime's log for the whole process.
    ort.set_default_logger_severity(_WARNING)
