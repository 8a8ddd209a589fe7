"""Runs the examples that no sample or other test holds."""

import json
import subprocess
import sys

import onnx
import pytest

from tests.support import machine

MODEL = """
<ir_version: 10, opset_import: ["": 21]>
rectify (float[4] x) => (float[4] y) { y = Relu(x) }
"""


@pytest.mark.gpu
def test_the_plugin_is_selected_by_hand_and_writes_its_report(tmp_path):
    (tmp_path / "build").mkdir()
    (tmp_path / "build/release").symlink_to(machine.build_dir())
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "model.onnx")
    example = machine.ROOT / "tests/docs/plugin_by_hand.py"
    subprocess.run([sys.executable, example], cwd=tmp_path, check=True)
    assert len(json.loads((tmp_path / "report.json").read_text())["subgraphs"]) == 1
