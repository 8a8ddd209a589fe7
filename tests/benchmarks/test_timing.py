import itertools
import time

import pytest

from tests.benchmarks import kernel_profile, timing


@pytest.mark.parametrize(("call_ms", "untimed"), [(100, 5), (7, 9)])
def test_each_call_is_waited_for_and_a_turn_warms_up_by_count_and_by_time(
    monkeypatch, call_ms, untimed
):
    events = []
    monkeypatch.setattr(time, "perf_counter_ns", lambda: events.count("wait") * call_ms * 10**6)
    times = timing.turn(lambda: events.append("run"), lambda: events.append("wait"))

    assert events == ["run", "wait"] * (untimed + timing.CALLS_PER_TURN)
    assert times == [call_ms * 10**6] * timing.CALLS_PER_TURN


def test_contenders_take_turns_in_rotating_order():
    order = []
    turns = {name: lambda name=name: order.append(name) or [1, 2] for name in "abc"}
    results = timing.interleave(turns, rounds=2)

    assert order == list("abcbca")
    assert [summary.samples for summary in results.values()] == [4] * 3


def test_a_contender_that_fails_a_turn_has_no_time_and_no_further_turn():
    failing = iter([[1], None])
    results = timing.interleave({"a": failing.__next__, "b": itertools.repeat([1]).__next__}, 4)

    assert {name: summary.samples for name, summary in results.items()} == {"b": 4}


def test_a_summary_is_in_microseconds():
    assert timing.summarize(range(0, 101_000, 1000)) == timing.Summary(50, 99, 101)


def test_a_profile_counts_overlap_once_and_leaves_out_the_time_between_calls():
    product = "void graphlease::kernels::(anonymous namespace)::Multiply<16>(std::byte const*)"
    call = [(0, 4, product), (1, 6, "norm"), (7, 9, product), (7, 8, "norm")]
    kernels = [(at + start, at + end, name) for at in (0, 500) for start, end, name in call]

    assert kernel_profile.summarize(kernels, calls=2) == [
        {"kernel": "Multiply<16>", "count": 2, "duration_us": 6, "added_us": 7},
        {"kernel": "norm", "count": 2, "duration_us": 6, "added_us": 2},
    ]
