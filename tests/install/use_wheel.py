"""Runs a small model with the installed package, or plans it if there is no GPU."""

import re
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

import graphlease

MODEL = """
<ir_version: 10, opset_import: ["": 21]>
squares (float[rows, 4] x) => (float[rows, 4] y) { s = Mul(x, x) y = Add(s, x) }
"""


def main() -> None:
    onnx.save(onnx.parser.parse_model(MODEL), "model.onnx")
    graphlease.register()
    if any(device.ep_name == graphlease.get_ep_name() for device in ort.get_ep_devices()):
        session = graphlease.session("model.onnx")
        for step in range(5):
            x = np.full((2, 4), step, np.float32)
            np.testing.assert_array_equal(session.run(None, {"x": x})[0], x * x + x)
        print("replays:", graphlease.stats(session).replays)

    maps = Path("/proc/self/maps").read_text()
    loaded = {Path(path) for path in re.findall(r"/.*/lib(?:absl|graphlease).*", maps)}
    assert Path(graphlease.get_library_path()).resolve() in loaded
    assert all(path.is_relative_to(Path(sys.prefix).resolve()) for path in loaded), loaded
    print("version:", graphlease.__version__)


if __name__ == "__main__":
    main()
