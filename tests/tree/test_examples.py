"""Runs the examples that no sample or other test holds."""

import json
import subprocess
import sys

import onnx

from tests.support import machine

MODEL = """
<ir_version: 10, opset_import: ["": 21]>
rectify (float[4] x) => (float[4] y) { y = Relu(x) }
"""


def test_the_plugin_is_selected_by_hand_and_writes_its_report(tmp_path):
    (tmp_path / "build").mkdir()
    (tmp_path / "build/release").symlink_to(machine.build_dir())
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "model.onnx")
    example = machine.ROOT / "tests/tree/plugin_by_hand.py"
    result = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True)
    if machine.gpu_name() is None:
        # It gets as far as choosing a device.
        assert "settings.add_provider_for_devices" in result.stderr
        return
    assert result.returncode == 0, result.stderr
    assert len(json.loads((tmp_path / "report.json").read_text())["subgraphs"]) == 1
