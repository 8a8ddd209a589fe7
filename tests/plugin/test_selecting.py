"""Selecting the provider by its own name and by the CUDA provider's, in processes of their own."""

import pytest

from tests.plugin.process import run

NAMES = ["GraphLeaseExecutionProvider", "CUDAExecutionProvider"]


@pytest.mark.parametrize("plan_only", [True, pytest.param(False, marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", NAMES)
def test_every_option_arrives_by_name(name, plan_only):
    run(f"""
        import pytest
        provider.devices({plan_only}, {name!r})

        def by_name(options):
            providers = [({name!r}, options) if options else {name!r}, "CPUExecutionProvider"]
            model = models.cpu_node_in_the_middle()
            session = ort.InferenceSession(model, providers=providers, enable_fallback=0)
            assert session.get_providers()[0] == {name!r}
            assert session.get_provider_options()[{name!r}]["device_id"] == "0"
            return session

        defaults = provider.report(by_name(dict()))["options"]
        changed = dict(
            disable_rewrites="all", enable_cuda_graph=0, enable_cudnn=0, gpu_mem_limit=2**30,
            has_user_compute_stream=1, max_cached_graphs=7, precision="fp16", use_tf32=0,
            use_ep_level_unified_stream=1, device_id=0,
        )
        report = provider.report(by_name(defaults | changed))
        assert report["options"] == defaults | dict((k, str(v)) for k, v in changed.items())
        assert (len(report["subgraphs"]), len(report["left_out"])) == (2, 1)
        with pytest.raises(Exception, match="no option 'no_such'"):
            by_name(dict(no_such=1))
    """)


def test_the_cuda_providers_name_is_taken_only_on_request_and_from_nobody():
    run("""
        import graphlease, pytest
        graphlease.register()
        assert "CUDAExecutionProvider" not in ort.get_available_providers()
        ort.get_available_providers = lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"]
        with pytest.raises(RuntimeError, match="Microsoft's provider has it.*uninstall"):
            graphlease.register(as_cuda=True)
    """)


@pytest.mark.gpu
def test_a_program_for_the_cuda_provider_runs_unchanged():
    run("""
        import graphlease
        from tests.plugin.checks import assert_close, asynchronous, expected, on_device
        for _ in range(2):
            graphlease.register(as_cuda=True)
        assert ort.get_available_providers()[0] == "CUDAExecutionProvider"
        # Among many rows, rounding would tip one value over the CPU node's threshold.
        for model, rows in ((models.perceptron(), 4096), (models.cpu_node_in_the_middle(), 8)):
            providers = [("CUDAExecutionProvider", {"device_id": 0, "use_tf32": 0})]
            session = ort.InferenceSession(model, providers=providers)
            for seed in range(3):
                inputs = models.rows(rows, seed)
                binding = session.io_binding()
                binding.bind_ortvalue_input("x", on_device(inputs["x"]))
                binding.bind_output(session.get_outputs()[0].name, "cuda")
                session.run_with_iobinding(binding, asynchronous())
                assert_close(binding.get_outputs()[0].numpy(), expected(model, inputs))
            assert graphlease.stats(session).replays > 0
        assert graphlease.session(models.counter()).get_providers()[0] == provider.NAME
    """)
