"""Loading, unloading and exit, each in a process of its own."""

import os
import subprocess

import pytest

from tests.plugin.process import run
from tests.support import provider


def symbols(which):
    listing = subprocess.check_output(
        ["nm", "--dynamic", which, "--format=posix", provider.library_path()], text=True
    )
    return {line.split()[0] for line in listing.splitlines()}


def test_only_the_entry_points_are_exported():
    for_python = {f"GraphLease{name}" for name in ("FindDevice", "Borrow", "Release", "Free")}
    assert symbols("--defined-only") - for_python == {"CreateEpFactories", "ReleaseEpFactory"}


def test_no_kernel_is_registered_with_a_runtime_that_outlives_the_library():
    imported = symbols("--undefined-only")
    assert any(name.startswith("dlopen") for name in imported)
    assert not [name for name in imported if name.lstrip("_").startswith("cuda")]


def test_loading_alone_starts_neither_cuda_nor_a_thread():
    run("""
        threads = set(pathlib.Path("/proc/self/task").iterdir())
        ctypes.CDLL(str(provider.library_path()))
        assert set(pathlib.Path("/proc/self/task").iterdir()) <= threads
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        assert provider.devices() == []
    """)


def test_without_a_gpu_it_registers_and_says_why_it_has_no_device():
    result = run("assert provider.devices() == []", CUDA_VISIBLE_DEVICES="")
    assert "GraphLeaseExecutionProvider has no device" in result.stderr


def test_unregistering_the_plan_only_device_unmaps_the_library():
    run("""
        for _ in range(5):
            ort.register_execution_provider_library("x.plan_only", str(provider.library_path()))
            session = open_session()
            try:
                session.run(None, models.rows(2))
            except Exception as error:
                assert "plan-only device" in str(error)
            assert provider.report(session)["subgraphs"][0]["plans_made"] == 1
            assert is_mapped("libgraphlease_ort")
            del session
            gc.collect()
            ort.unregister_execution_provider_library("x.plan_only")
            assert not is_mapped("libgraphlease_ort")
    """)


# Makes a use of freed memory show.
POISON = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0", "MALLOC_PERTURB_": "165"}
REGISTRATIONS = ["x.plan_only", pytest.param("x", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("name", REGISTRATIONS)
def test_a_session_a_binding_a_tensor_and_the_registration_end_in_any_order(name):
    script = f"""
        import itertools
        for order in itertools.permutations(["session", "binding", "value", "registration"]):
            ort.register_execution_provider_library({name!r}, str(provider.library_path()))
            alive = dict(session=open_session())
            alive["binding"] = alive["session"].io_binding()
            alive["binding"].bind_cpu_input("x", models.rows(2)["x"])
            vendor = 0xFFFF if "plan_only" in {name!r} else 0x10DE
            alive["value"] = ort.OrtValue.ortvalue_from_shape_and_type([4], 1, "gpu", 0, vendor)
            for ending in order:
                if alive.pop(ending, None) is None:
                    ort.unregister_execution_provider_library({name!r})
                gc.collect()
    """
    run(script, **POISON)


@pytest.mark.gpu
def test_a_session_runs_on_after_its_registration_has_ended():
    script = """
        from tests.plugin.checks import assert_close, expected
        ort.register_execution_provider_library("x", str(provider.library_path()))
        used, unused = open_session(models.counter()), open_session(models.counter())
        used.run(None, models.rows(2))
        ort.unregister_execution_provider_library("x")
        for session in [used, unused] * 3:
            assert (session.run(None, models.rows(2))[0] == models.rows(2)["x"] + 1).all()
    """
    run(script, **POISON)


def test_an_onnx_runtime_that_is_too_old_is_refused_with_the_remedy():
    run("""
        said = []
        Address = ctypes.c_void_p

        @ctypes.CFUNCTYPE(Address, ctypes.c_int, ctypes.c_char_p)
        def create_status(code, message):
            said.append(message.decode())
            return 1

        api = (Address * 1)(ctypes.cast(create_status, Address))
        version = ctypes.create_string_buffer(b"1.27.1")
        get_api = ctypes.CFUNCTYPE(Address, ctypes.c_uint32)(lambda _: ctypes.addressof(api))
        get_version = ctypes.CFUNCTYPE(Address)(lambda: ctypes.addressof(version))
        base = (Address * 2)(ctypes.cast(get_api, Address), ctypes.cast(get_version, Address))
        plugin = ctypes.CDLL(str(provider.library_path()))
        assert plugin.CreateEpFactories(b"x", base, None, None, 0, None) == 1
        (message,) = said
        assert "1.28" in message and "1.27.1" in message and "--upgrade" in message, message
    """)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "case", ["perceptron(), models.rows(2)", "convolutions(), models.images()"]
)
def test_unregistering_after_use_unmaps_the_library(case):
    run(f"""
        model, inputs = models.{case}
        outputs = []
        for _ in range(3):
            ort.register_execution_provider_library("x", str(provider.library_path()))
            session = open_session(model)
            outputs += [session.run(None, inputs)[0] for _ in range(3)]
            assert provider.report(session)["counters"]["replays"] == 1
            del session
            gc.collect()
            ort.unregister_execution_provider_library("x")
            assert not is_mapped("libgraphlease_ort")
        assert all((output == outputs[0]).all() for output in outputs)
    """)


@pytest.mark.gpu
def test_exit_with_a_leaked_session_and_runs_in_flight_is_clean():
    result = run("""
        session = provider.session(models.perceptron())
        binding = session.io_binding()
        binding.bind_cpu_input("x", models.rows(4096)["x"])
        binding.bind_output("y", "cuda")
        options = ort.RunOptions()
        options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((session, binding)))
        for _ in range(200):
            session.run_with_iobinding(binding, options)
    """)
    assert "graphlease" not in result.stderr


@pytest.mark.gpu
def test_a_child_forked_before_registering_runs_and_one_forked_after_is_told_why_not():
    run("""
        import pytest

        def in_child(work):
            if os.fork() == 0:
                work()
                os._exit(0)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 0

        def use():
            provider.session(models.perceptron()).run(None, models.rows(2))

        ctypes.CDLL(str(provider.library_path()))
        in_child(use)
        provider.register()
        in_child(lambda: pytest.raises(Exception, use).match("forked"))
        use()
    """)


@pytest.mark.gpu
def test_a_forked_child_gets_a_clear_error_and_the_parent_runs_on():
    run("""
        session = provider.session(models.perceptron())
        outputs = [session.run(None, models.rows(2))[0] for _ in range(3)]
        if os.fork() == 0:
            try:
                session.run(None, models.rows(2))
            except Exception as error:
                os._exit(0 if "fork" in str(error) else 2)
            os._exit(1)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 0
        assert (session.run(None, models.rows(2))[0] == outputs[0]).all()
    """)


@pytest.mark.gpu
@pytest.mark.parametrize("validate", [False, True])
def test_after_a_fault_in_a_replay_every_run_fails_and_the_session_still_ends(validate):
    run(f"""
        import numpy as np, pytest
        session = provider.session(models.counter(), validate={validate})
        for _ in range(3):
            session.run(None, models.rows(2))
        binding = session.io_binding()
        binding.bind_input("x", "cuda", 0, np.float32, (2, models.WIDTH), 4096)
        binding.bind_output("y", "cuda")
        with pytest.raises(Exception, match="illegal") as fault:
            session.run_with_iobinding(binding)
        assert ("The fault is in kernel" in str(fault.value)) == {validate}, fault.value
        with pytest.raises(Exception, match="graphlease"):
            session.run(None, models.rows(2))
        del binding, session
        gc.collect()
    """)


CONVOLVE = """
    from tests.plugin.checks import assert_close, counters, expected
    model = models.convolutions()
    session = provider.session(model, use_tf32=0, **options)
    for seed in range(3):
        inputs = models.images(seed)
        assert_close(session.run(None, inputs)[0], expected(model, inputs))
    assert counters(session, "replays") == [1]
    assert not is_mapped("libcudnn")
"""


@pytest.mark.gpu
def test_convolutions_can_do_without_cudnn():
    assert "cuDNN" not in run('    options = {"enable_cudnn": 0}' + CONVOLVE).stderr


@pytest.mark.gpu
def test_a_cudnn_that_cannot_be_loaded_is_mentioned_once_and_only_for_convolutions(tmp_path):
    (tmp_path / "libcudnn.so.9").touch()
    path = os.pathsep.join([str(tmp_path), os.environ.get("LD_LIBRARY_PATH", "")])
    encode = "provider.session(models.encoder()).run(None, models.tokens(2, 8))"
    assert "cuDNN" not in run(encode, LD_LIBRARY_PATH=path).stderr
    log = run("    options = {}" + CONVOLVE * 2, LD_LIBRARY_PATH=path).stderr
    assert log.count("cannot open cuDNN") == 1, log
