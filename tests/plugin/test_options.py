"""Provider options, on the plan-only device."""

import re

import pytest

from tests.plugin import models
from tests.plugin.checks import run_options
from tests.support import provider


def effective(**options):
    session = provider.session(models.perceptron(), plan_only=True, **options)
    return provider.report(session)["options"]


def test_defaults():
    assert effective() == {
        "device_id": "0",
        "card": "auto",
        "disable_rewrites": "none",
        "enable_cuda_graph": "1",
        "enable_cudnn": "1",
        "gpu_mem_limit": str(2**64 - 1),
        "has_user_compute_stream": "0",
        "max_cached_graphs": "256",
        "precision": "model",
        "approximate_gelu": "0",
        "prepare_shapes": "none",
        "require_lease": "0",
        "use_ep_level_unified_stream": "0",
        "use_tf32": "1",
        "user_compute_stream": "0",
        "validate": "0",
    }


@pytest.mark.parametrize(
    ("name", "text", "meaning"),
    [
        ("enable_cuda_graph", "0", "0"),
        ("enable_cuda_graph", "False", "0"),
        ("use_tf32", " false ", "0"),
        ("has_user_compute_stream", "True", "1"),
        ("has_user_compute_stream", "ON", "1"),
        ("user_compute_stream", "140737488355328", "140737488355328"),
        ("user_compute_stream", " 0X7fFF0000 ", str(0x7FFF0000)),
        ("max_cached_graphs", "010", "10"),
        ("max_cached_graphs", "0", "0"),
        ("precision", "FP16", "fp16"),
        ("precision", "float16", "fp16"),
        ("card", "rtx-5090", "rtx-5090"),
        ("precision", "bfloat16", "bf16"),
        ("disable_rewrites", "All", "all"),
        ("device_id", " 0", "0"),
        ("validate", "True", "1"),
        ("gpu_mem_limit", "2147483648", str(2**31)),
        ("gpu_mem_limit", 1.5 * 2**30, str(3 * 2**29)),
        ("gpu_mem_limit", "2e+09", "2000000000"),
        ("gpu_mem_limit", " 1.5 GiB", str(3 * 2**29)),
        ("gpu_mem_limit", "512mb", str(2**29)),
    ],
)
def test_values_are_taken_as_people_write_them(name, text, meaning):
    assert effective(**{name: text})[name] == meaning


def test_an_address_implies_a_user_stream():
    assert effective(user_compute_stream=4096)["has_user_compute_stream"] == "1"


def test_reported_options_can_be_passed_back():
    options = effective(
        precision="half",
        user_compute_stream="0x10",
        require_lease=True,
        prepare_shapes="1x64; rows=2",
    )
    assert effective(**options) == options


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("enable_cuda_graph", "2"),
        ("use_tf32", "maybe"),
        ("user_compute_stream", "0x"),
        ("user_compute_stream", "12ab"),
        ("user_compute_stream", "-1"),
        ("user_compute_stream", str(2**64)),
        ("max_cached_graphs", "-3"),
        ("max_cached_graphs", "1.5"),
        ("max_cached_graphs", " "),
        ("device_id", "cuda:0"),
        ("device_id", str(2**32)),
        ("precision", "int8"),
        ("gpu_mem_limit", "-1"),
        ("gpu_mem_limit", "nan"),
        ("gpu_mem_limit", "1e30"),
        ("gpu_mem_limit", "2 gallons"),
        ("gpu_external_alloc", "140737488355328"),
        ("gpu_external_free", "0x10"),
        ("gpu_external_empty_cache", "1"),
        ("arena_extend_strategy", "kDouble"),
        ("cudnn_conv_algo_search", "3"),
        ("prefer_nhwc", "maybe"),
        ("prepare_shapes", "x"),
        ("prepare_shapes", "x:-1x64"),
        ("prepare_shapes", "x:1x"),
        ("prepare_shapes", "x:[1,64"),
        ("prepare_shapes", f"rows={2**64}"),
        ("card", "Voodoo"),
        ("disable_rewrites", "no_such_rewrite"),
    ],
)
def test_a_bad_value_is_refused_by_name(name, text):
    with pytest.raises(Exception, match=re.escape(f"option '{name}' cannot be '{text}': give ")):
        effective(**{name: text})


def test_all_that_the_cuda_provider_reports_is_accepted_with_a_log_line(capfd):
    tuning = {
        "arena_extend_strategy": "kSameAsRequested",
        "cudnn_conv1d_pad_to_nc1d": 0,
        "cudnn_conv_algo_search": "HEURISTIC",
        "cudnn_conv_use_max_workspace": True,
        "do_copy_in_default_stream": 1,
        "enable_skip_layer_norm_strict_mode": 0,
        "fuse_conv_bias": 0,
        "gpu_external_alloc": 0,
        "gpu_external_empty_cache": 0,
        "gpu_external_free": 0,
        "min_num_runs_before_cuda_graph_capture": 2,
        "prefer_nhwc": 0,
        "sdpa_kernel": 0,
        "tunable_op_enable": 0,
        "tunable_op_max_tuning_duration_ms": 0,
        "tunable_op_tuning_enable": 0,
    }
    assert effective(**tuning, gpu_mem_limit=2**64 - 1) == effective()
    (line,) = [line for line in capfd.readouterr().err.splitlines() if "no effect" in line]
    assert ", ".join(tuning) in line


def test_a_bad_run_option_is_refused_by_name():
    name, text = "disable_synchronize_execution_providers", "maybe"
    session = provider.session(models.perceptron(), plan_only=True)
    with pytest.raises(Exception, match=f"run option '{name}' cannot be '{text}': give "):
        session.run(None, models.rows(1), run_options(**{name: text}))


def test_the_memory_limit_covers_the_sessions_tensors_but_not_its_cached_blocks():
    session = provider.session(models.perceptron(), plan_only=True, gpu_mem_limit="1MiB")
    with pytest.raises(Exception, match="gpu_mem_limit"):
        session.run(None, models.rows(4097))
    for count in (1024, 2048, 4096):
        with pytest.raises(Exception, match="plan-only device"):
            session.run(None, models.rows(count))
    assert provider.report(session)["counters"]["device_bytes"] == 2**20


def test_an_unknown_option_is_refused_with_the_known_ones():
    with pytest.raises(Exception, match=r"no option 'enable_graph'.*enable_cuda_graph"):
        effective(enable_graph=1)


def test_device_id_must_be_that_of_the_selected_device():
    with pytest.raises(Exception, match="'device_id' is 3, and the session was given device 0"):
        effective(device_id=3)


def test_a_lease_cannot_be_required_without_a_stream():
    with pytest.raises(Exception, match="'require_lease' needs a stream"):
        effective(require_lease=1)


def test_only_the_providers_own_dynamic_options_are_checked():
    session = provider.session(models.perceptron(), plan_only=True)
    session.set_ep_dynamic_options({"ep.dynamic.workload_type": "Default"})
    with pytest.raises(Exception, match=r"no dynamic option 'ep\.graphlease\.report'"):
        session.set_ep_dynamic_options({"ep.graphlease.report": "x"})


def test_a_report_that_cannot_be_written_says_why(tmp_path):
    session = provider.session(models.perceptron(), plan_only=True)
    with pytest.raises(Exception, match=r"absent/report\.json': No such file"):
        session.set_ep_dynamic_options(
            {"ep.graphlease.write_report": str(tmp_path / "absent" / "report.json")}
        )
