"""The samples, and life beside PyTorch and CuPy."""

import importlib.util

import numpy as np
import onnx
import pytest

from tests.plugin.checks import REDUCED_PRECISION_ERROR, assert_close, expected
from tests.python import helpers
from tests.support import machine

pytestmark = pytest.mark.gpu


def needs(package):
    return pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"needs {package}")


@pytest.mark.parametrize(
    "sample",
    [
        "samples/python/quickstart.py",
        pytest.param("samples/python/torch_stream.py", marks=needs("torch")),
    ],
)
def test_the_sample_replays_and_agrees_with_the_cpu(sample, tmp_path):
    model = helpers.bert_like()
    onnx.save(onnx.shape_inference.infer_shapes(onnx.load_from_string(model)), tmp_path / "m.onnx")
    outcome = helpers.python(machine.ROOT / sample, tmp_path / "m.onnx")
    assert outcome.status == 0, outcome.err
    counters, values = outcome.out.splitlines()
    assert counters == "1 1 8"
    ids = np.array([[101, 7592, 2088, 102]])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    want = expected(model, inputs)[0, 0, :4]
    assert_close(np.array(values.split(), np.float32), want, REDUCED_PRECISION_ERROR)


@needs("torch")
@pytest.mark.parametrize("order", ["use_torch(); use_ours()", "use_ours(); use_torch()"])
def test_pytorch_may_be_imported_before_or_after(order):
    helpers.script(
        f"""
        import numpy as np
        from tests.plugin import models

        def use_ours():
            import graphlease
            b = models.Builder()
            image = b.op("Conv", b.input("x", [8, 32, 32, 32]), np.ones((32, 32, 1, 1), np.float32))
            rows = b.op("Reshape", image, models.ints(-1, 1024))
            session = graphlease.session(b.model(b.op("MatMul", rows, np.ones((1024, 1024), "f"))))
            for _ in range(3):
                assert (session.run(None, dict(x=np.ones((8, 32, 32, 32), "f")))[0] == 2**15).all()

        def use_torch():
            import torch
            x = torch.ones(8, 8, 8, 8, device="cuda")
            assert (torch.nn.functional.conv2d(x, x).flatten(1) @ x[0, 0] == 2**12).all()

        {order}
        use_ours()
        files = {{line.split()[-1] for line in open("/proc/self/maps")}}
        for name in ("libcudart.so", "libcublasLt.so", "libcudnn.so", "libcudnn_graph.so"):
            assert len([file for file in files if name in file]) == 1, (name, files)

        import torch, graphlease
        for stream in (torch.cuda.Stream(), torch.cuda.default_stream()):
            with graphlease.lease(stream):
                session = graphlease.session(models.counter())
                session.run(None, models.rows(1))
        """
    )


@needs("cupy")
def test_cupy_streams_and_arrays_even_when_the_process_exits_under_the_lease():
    helpers.script(
        """
        import cupy, numpy as np, graphlease
        from tests.plugin import models
        from tests.plugin.checks import asynchronous, bind

        x = cupy.asarray(np.zeros((2, models.WIDTH), np.float32))

        def count(stream):
            session = graphlease.session(models.counter(), stream=stream)
            binding = bind(session, x.data.ptr, x.data.ptr, rows=2)
            for _ in range(100):
                session.run_with_iobinding(binding, asynchronous())
            return session

        cupy.cuda.Device().synchronize()
        for rounds, make in enumerate([lambda: cupy.cuda.Stream(non_blocking=True),
                                       lambda: cupy.cuda.Stream.null], 1):
            with graphlease.lease(make()) as lease:
                session = count(lease)
            assert (x.get() == 100 * rounds).all()
        try:
            graphlease.lease(cupy.cuda.Stream.ptds)
        except ValueError:
            lease = graphlease.lease(cupy.cuda.Stream())
        session = count(lease)
        """
    )
