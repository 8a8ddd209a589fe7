"""The wide set's schedule, figures and chart, with real worker processes and fake contenders."""

import xml.etree.ElementTree as ElementTree

import pytest

from tests.benchmarks import chart, tables, workers
from tests.benchmarks.results import Results
from tests.benchmarks.schedule import Settings
from tests.benchmarks.wide.schedule import WideSchedule
from tests.benchmarks.wide.standing import Standing
from tests.benchmarks.wide.workloads import Export, Size, Workload

FAKES = "tests.benchmarks.fake_entrants"


@pytest.fixture(scope="module")
def results():
    workers.preload([FAKES])
    batches = {"slow": 200, "crashes": 13, "<fast>": 25, "wrong": 0, "good": 50}
    workloads = {name: Workload(name, Export("one"), Size(n)) for name, n in batches.items()}
    results = Results(gpu="a card")
    WideSchedule(workloads, Settings(), f"{FAKES}:write", f"{FAKES}:Contest").run(results, tuple)
    return results


def test_the_mean_is_geometric_and_over_the_better_peer(results):
    standing = Standing.of(results)

    assert list(standing.speedups.items()) == [("<fast>", 4), ("good", 2), ("slow", 0.5)]
    assert standing.mean == pytest.approx(4 ** (1 / 3))


def test_the_summary_has_the_best_the_worst_and_what_is_left_out(results):
    summary = " ".join(tables.wide(results).split())

    assert "Over 3 workloads, graphlease is 1.59 times as fast" in summary
    assert "best is 4.00 (<fast>), and the worst 0.50 (slow). 2 more lack a figure." in summary
    assert "worst | ≥ 1 | **missed**" in " ".join(tables.goals(results).split())


def test_a_failure_loses_only_its_own_figure(results):
    assert results.failures == {
        "crashes": "its process ended with status 3",
        "wrong: graphlease": "wrong",
    }


def test_the_chart_is_to_scale_and_marks_the_peer(results):
    drawing = ElementTree.fromstring(chart.draw(results))
    _, fast, good, slow = drawing.findall("{*}rect")
    peer_x = float(drawing.find("{*}path").get("d")[1:].split()[0])

    assert [float(bar.get("width")) for bar in (fast, good, slow)] == [400, 200, 50]
    assert peer_x - float(slow.get("x")) == 100
    assert fast.get("fill") == good.get("fill") != slow.get("fill")
    assert "<fast>" in [text.text for text in drawing.findall("{*}text")]


def test_results_without_the_wide_set_still_open(tmp_path):
    (tmp_path / "old.json").write_text('{"version": 1, "gpu": "a card", "results": {}}')

    assert tables.wide(Results.load(tmp_path / "old.json")) == ""
