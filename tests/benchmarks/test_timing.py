import itertools

from tests.benchmarks import timing


def test_contenders_take_turns_and_each_call_is_waited_for():
    events = []
    runs = {name: lambda name=name: events.append(name) for name in "abc"}
    results = timing.interleave(runs, lambda: events.append("wait"), rounds=2)

    assert set(events[1::2]) == {"wait"}
    assert [name for name, _ in itertools.groupby(events[::2])] == list("abcbca")
    assert [summary.samples for summary in results.values()] == [2 * timing.CALLS_PER_TURN] * 3


def test_a_summary_is_in_microseconds():
    assert timing.summarize(range(0, 101_000, 1000)) == timing.Summary(50, 99, 101)
