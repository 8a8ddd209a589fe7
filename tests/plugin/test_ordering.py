"""What waits for the work that other code has queued on the GPU, and what does not."""

import numpy as np
import pytest

from tests.plugin import cuda, models
from tests.plugin.checks import bind, on_device
from tests.support import provider

pytestmark = pytest.mark.gpu

DEFAULT_STREAM = 0
DEVICE_TO_DEVICE = 3
NOT_READY = 600
ONES = np.ones((4, models.WIDTH), np.float32)


def write_late(stream, to, source):
    cuda.delay(stream, 0.1)
    addresses = to.data_ptr(), source.data_ptr()
    cuda.call("cudaMemcpyAsync", *addresses, ONES.nbytes, DEVICE_TO_DEVICE, stream)


@pytest.mark.parametrize("user_stream", [False, True])
@pytest.mark.parametrize("on_default_stream", [False, True])
def test_synchronize_inputs_waits_for_every_stream(user_stream, on_default_stream):
    with cuda.stream(blocking=False) as own, cuda.stream(blocking=False) as other:
        session = provider.session(models.counter(), user_compute_stream=own if user_stream else 0)
        x, y = on_device(0 * ONES), on_device(0 * ONES)
        binding = bind(session, x.data_ptr(), y.data_ptr(), len(ONES))
        for step in range(1, 5):
            source = on_device(step * ONES)
            write_late(DEFAULT_STREAM if on_default_stream else other, x, source)
            binding.synchronize_inputs()
            session.run_with_iobinding(binding)
            assert (y.numpy() == step + 1).all()


def test_reading_and_writing_a_tensor_follow_the_default_stream():
    x, source = on_device(0 * ONES), on_device(ONES)
    write_late(DEFAULT_STREAM, x, source)
    assert (x.numpy() == 1).all()
    write_late(DEFAULT_STREAM, x, source)
    x.update_inplace(2 * ONES)
    cuda.call("cudaDeviceSynchronize")
    assert (x.numpy() == 2).all()


def test_a_plain_run_waits_for_no_other_stream():
    session = provider.session(models.counter())
    for _ in range(3):
        session.run(None, {"x": ONES})
    cuda.delay(DEFAULT_STREAM, 0.9)
    assert (session.run(None, {"x": ONES})[0] == 2).all()
    assert cuda.try_call("cudaStreamQuery", DEFAULT_STREAM) == NOT_READY
    cuda.call("cudaDeviceSynchronize")
