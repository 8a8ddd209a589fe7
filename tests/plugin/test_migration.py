"""The migration example of docs/onnxruntime.md."""

import os
import sys

import numpy as np
import pytest

from tests.plugin import models
from tests.plugin.checks import REDUCED_PRECISION_ERROR, assert_close, expected
from tests.support import machine, provider

SAMPLE = machine.ROOT / "samples/migration/migration.py"
PAGE = machine.ROOT / "docs/onnxruntime.md"


@pytest.mark.gpu
def test_a_program_for_the_cuda_provider_runs_with_and_without_its_rules(tmp_path):
    model = models.perceptron()
    path = tmp_path / "model.onnx"
    path.write_bytes(model)
    plugin = os.path.relpath(provider.library_path())
    output = machine.run_on_gpu([sys.executable, SAMPLE, path, "--plugin", plugin])
    requests = [np.full((1 + n % 2, models.WIDTH), n / 8, np.float32) for n in range(8)]
    want = np.array([expected(model, {"x": request}).sum() for request in requests])
    lines = [line.split() for line in output.splitlines()]
    assert [line[0] for line in lines] == ["serve_by_the_rules", "serve_plainly"]
    for line in lines:
        assert_close(np.array(line[1:], float), want, REDUCED_PRECISION_ERROR)


# A bundle has no docs.
if PAGE.exists():

    def test_the_page_lists_every_option():
        options = provider.report(provider.session(models.counter(), plan_only=True))["options"]
        assert [name for name in options if f"| `{name}` |" not in PAGE.read_text()] == []
