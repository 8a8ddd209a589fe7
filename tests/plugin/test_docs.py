"""The example of docs/shapes.md."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from tests.support import provider

MODEL = """
<ir_version: 10, opset_import: ["" : 18]>
step (float[1] token, float[n] past) => (float[1] logits, float[m] present) {
    present = Concat<axis = 0>(past, token)
    logits = ReduceSum(present)
}
"""


def decode(session, inputs, cache):
    """`cache` has an OrtValue for each cache input. They are the outputs after the logits."""
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for name, value in cache.items():
        binding.bind_ortvalue_input(name, value)
    for output in session.get_outputs():
        binding.bind_output(output.name, "cuda")
    session.run_with_iobinding(binding)
    logits, *present = binding.get_outputs()
    return logits.numpy(), dict(zip(cache, present, strict=True))


@pytest.mark.gpu
def test_a_growing_cache_stays_on_the_device():
    session = provider.session(onnx.parser.parse_model(MODEL).SerializeToString())
    cache = {"past": ort.OrtValue.ortvalue_from_numpy(np.zeros(1, np.float32))}
    for token in range(1, 20):
        logits, cache = decode(session, {"token": np.array([token], np.float32)}, cache)
        assert logits == [token * (token + 1) / 2]
        assert cache["past"].device_name() != "cpu"
