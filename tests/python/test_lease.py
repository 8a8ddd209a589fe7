"""`graphlease.lease`: its arguments, its life on the simulated driver, and its sessions."""

import contextlib
import ctypes
import gc
import types
import weakref

import numpy as np
import pytest

import graphlease
from graphlease import _stream
from tests.plugin import cuda, models
from tests.plugin.checks import asynchronous, bind
from tests.python.helpers import python, script
from tests.support import machine, provider

ADDRESS = 0x5602D1C0
LEGACY = 1


class Foreign:
    """Another library's stream."""

    def __init__(self, address, **attributes):
        self.address = address
        vars(self).update(attributes)

    def __cuda_stream__(self):
        return 0, self.address


@pytest.mark.parametrize(
    ("stream", "address", "device"),
    [
        (ADDRESS, ADDRESS, None),
        (np.uint64(ADDRESS), ADDRESS, None),
        (ctypes.c_void_p(ADDRESS), ADDRESS, None),
        (Foreign(ADDRESS), ADDRESS, None),
        (types.SimpleNamespace(__cuda_stream__=(0, ADDRESS)), ADDRESS, None),
        (types.SimpleNamespace(cuda_stream=ADDRESS, wait_event=None), ADDRESS, None),
        (types.SimpleNamespace(ptr=ADDRESS, wait_event=None, device_id=1), ADDRESS, 1),
        (0, LEGACY, None),
        (ctypes.c_void_p(), LEGACY, None),
        (Foreign(0, device=types.SimpleNamespace(index=1)), LEGACY, 1),
        (Foreign(0, device_id=-1), LEGACY, None),
    ],
)
def test_the_ways_to_name_a_stream(stream, address, device):
    resolved = _stream.resolve(stream)
    assert (resolved.address, resolved.device) == (address, device)


@pytest.mark.parametrize(
    "stream",
    [
        None,
        True,
        1.0,
        "0x5602d1c0",
        np.zeros(1, np.int64),
        Foreign,
        Foreign("an address"),
        types.SimpleNamespace(ptr=ADDRESS),
        types.SimpleNamespace(__cuda_stream__=lambda: (1, ADDRESS)),
        types.SimpleNamespace(__cuda_stream__=lambda: ADDRESS),
    ],
)
def test_what_is_no_stream_is_refused(stream):
    with pytest.raises(TypeError, match="__cuda_stream__"):
        graphlease.lease(stream)


@pytest.mark.parametrize("address", [-1, 2, 7, 2**64])
def test_what_is_no_address_is_refused(address):
    with pytest.raises(ValueError, match="stream"):
        graphlease.lease(address)


def test_without_a_gpu_the_error_says_so():
    outcome = python("-c", "import graphlease; graphlease.lease(0)", CUDA_VISIBLE_DEVICES="")
    assert "RuntimeError" in outcome.err and "NVIDIA GPU" in outcome.err


def on_the_simulator(code):
    """Loaded first, the simulated core is the one whose functions the plugin calls."""
    prelude = f"""
        import ctypes, gc, os, sys, threading, weakref, graphlease
        from graphlease import _native
        path = {str(machine.built("lib/libgraphlease_core_on_sim.so"))!r}
        cuda = ctypes.CDLL(path, os.RTLD_GLOBAL)

        class Stream:
            def __init__(self):
                self.handle = ctypes.c_void_p()
                assert cuda.cudaStreamCreate(ctypes.byref(self.handle)) == 0
            def __cuda_stream__(self):
                return 0, self.handle.value
            def __del__(self, write=os.write):
                write(1, b"destroyed ")

        def release(handle, seconds, release=_native.release):
            release(handle, seconds)
            os.write(1, b"released ")
        _native.release = release
    """
    return script(prelude, code).split()


def test_the_stream_lives_until_the_block_ends_even_by_an_exception():
    assert on_the_simulator(
        """
        try:
            with graphlease.lease(Stream()) as lease:
                gc.collect()
                os.write(1, b"working ")
                raise KeyError
        except KeyError:
            os.write(1, b"caught ")
        lease.release()
        """
    ) == ["working", "released", "destroyed", "caught"]


@pytest.mark.parametrize("ending", ["del lease", "", "sys.exit()", "lease.cycle = lease"])
def test_a_lease_that_is_dropped_or_held_at_exit_is_released_before_its_stream_ends(ending):
    code = f"lease = graphlease.lease(Stream())\n{ending}"
    assert on_the_simulator(code) == ["released", "destroyed"]


def test_threads_release_a_lease_once():
    assert on_the_simulator(
        """
        lease = graphlease.lease(Stream())
        threads = [threading.Thread(target=lease.release) for _ in range(8)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        """
    ) == ["released", "destroyed"]


def test_blocks_nest_and_belong_to_their_thread():
    on_the_simulator(
        """
        from graphlease._lease import innermost
        stream = Stream()
        with graphlease.lease(stream) as outer:
            for other in (stream, outer, Stream(), 0):
                with graphlease.lease(other) as inner:
                    assert innermost() is inner
                assert innermost() is outer
            assert outer.__cuda_stream__() == stream.__cuda_stream__()
            seen = []
            thread = threading.Thread(target=lambda: seen.append(innermost()))
            thread.start()
            thread.join()
            assert seen == [None]
        assert innermost() is None
        """
    )


def test_a_released_lease_refuses_use_and_says_where_it_was_taken():
    on_the_simulator(
        """
        import pytest
        with graphlease.lease(Stream()) as lease:
            with pytest.raises(ValueError, match="timeout"):
                lease.release(-1)
        for use in (lease.__enter__, lease.__cuda_stream__, lambda: graphlease.lease(lease)):
            with pytest.raises(ValueError, match=r"taken at <string>:\\d+ was released"):
                use()
        """
    )


def test_the_default_stream_is_that_of_the_device_named():
    on_the_simulator(
        """
        import pytest, types
        from graphlease._stream import resolve
        def default_of(device):
            return types.SimpleNamespace(__cuda_stream__=(0, 0), device_id=device)
        assert [_native.find_device(resolve(default_of(n))) for n in (-1, 1, 0)] == [0, 1, 0]
        graphlease.lease(default_of(1)).release()
        with pytest.raises(ValueError, match="no device 9"):
            graphlease.lease(default_of(9))
        """
    )


def test_a_forked_child_ends_quietly_and_leaves_the_lease_alone():
    assert on_the_simulator(
        """
        with graphlease.lease(Stream()):
            pass
        lease = graphlease.lease(0)
        if os.fork() == 0:
            sys.exit()
        assert os.wait()[1] == 0
        os.write(1, b"waited ")
        lease.release()
        """
    ) == ["released", "destroyed", "waited", "released"]


@contextlib.contextmanager
def held_run(session, stream):
    """Queues a run that cannot start. Gives its output, and the function that lets it start."""
    shape = (2, models.WIDTH)
    with (
        cuda.pinned_floats(*shape) as x,
        cuda.pinned_floats(*shape) as y,
        cuda.pinned_floats(1) as gate,
    ):
        binding = bind(session, x.ctypes.data, y.ctypes.data, rows=2)
        for _ in range(3):
            session.run_with_iobinding(binding)
        x[:], y[:], gate[:] = 41, 0, 0
        wait = ctypes.CDLL("libcuda.so.1").cuStreamWaitValue32_v2
        assert wait(ctypes.c_void_p(stream), ctypes.c_void_p(gate.ctypes.data), 1, 0) == 0
        try:
            session.run_with_iobinding(binding, asynchronous())
            yield y, lambda: gate.fill(1)
        finally:
            gate.fill(1)


@pytest.mark.gpu
@pytest.mark.parametrize("opened", ["under the lease", "before the lease", "under an outer lease"])
def test_releasing_waits_for_every_session_on_the_stream(opened):
    with cuda.stream() as stream, contextlib.ExitStack() as stack:
        if opened == "under an outer lease":
            stack.enter_context(graphlease.lease(stream))
        if opened == "before the lease":
            session = graphlease.session(models.counter(), stream=stream)
        lease = graphlease.lease(stream)
        if opened != "before the lease":
            session = graphlease.session(models.counter(), stream=lease)
        with held_run(session, stream) as (y, let_it_run):
            with pytest.raises(TimeoutError):
                lease.release(0.1)
            assert not y.any()
            let_it_run()
            lease.release()
            assert (y == 42).all()
        if opened != "under the lease":
            assert (session.run(None, {"x": np.zeros((1, models.WIDTH), np.float32)})[0] == 1).all()


@pytest.mark.gpu
@pytest.mark.parametrize("default_stream", [False, True])
def test_a_session_opened_in_the_block_joins_the_lease_and_ends_with_it(default_stream):
    inputs = models.rows(2)
    with cuda.stream() as made, graphlease.lease(0 if default_stream else made):
        session = graphlease.session(models.counter())
        assert provider.report(session)["lease"] == "application"
        for _ in range(3):
            assert np.array_equal(session.run(None, inputs)[0], inputs["x"] + 1)
    with pytest.raises(Exception, match=r"taken at test_lease.py:\d+.* was released"):
        session.run(None, inputs)
    assert graphlease.stats(session).replays == 1
    assert provider.report(graphlease.session(models.counter()))["lease"] == "owned"


@pytest.mark.gpu
def test_a_session_keeps_its_stream_object_alive():
    with cuda.stream() as address:
        stream = Foreign(address)
        alive = weakref.ref(stream)
        session = graphlease.session(models.counter(), stream=stream)
        del stream
        gc.collect()
        assert alive() is not None
        del session
        gc.collect()
        assert alive() is None
