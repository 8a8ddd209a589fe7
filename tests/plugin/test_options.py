"""Provider options, on the plan-only device."""

import pytest

from tests.plugin import models
from tests.support import provider


def effective(**options):
    session = provider.session(models.perceptron(), plan_only=True, **options)
    return provider.report(session)["options"]


def test_defaults():
    assert effective() == {
        "device_id": "0",
        "disable_rewrites": "none",
        "enable_cuda_graph": "1",
        "has_user_compute_stream": "0",
        "max_cached_graphs": "256",
        "precision": "model",
        "require_lease": "0",
        "use_tf32": "1",
        "user_compute_stream": "0",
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
        ("disable_rewrites", "All", "all"),
        ("device_id", " 0", "0"),
    ],
)
def test_values_are_taken_as_people_write_them(name, text, meaning):
    assert effective(**{name: text})[name] == meaning


def test_an_address_implies_a_user_stream():
    assert effective(user_compute_stream=4096)["has_user_compute_stream"] == "1"


def test_reported_options_can_be_passed_back():
    options = effective(precision="half", user_compute_stream="0x10", require_lease=True)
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
        ("disable_rewrites", "no_such_rewrite"),
    ],
)
def test_a_bad_value_is_refused_by_name(name, text):
    with pytest.raises(Exception, match=f"option '{name}' cannot be '{text}': give "):
        effective(**{name: text})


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
