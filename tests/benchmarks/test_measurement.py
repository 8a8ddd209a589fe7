"""The benchmark's own machinery, with real worker processes and fake contenders."""

import dataclasses

import numpy as np
import pytest

from tests.benchmarks import agreement, publish, session_table, tables, workers, workloads
from tests.benchmarks.measurement import Race
from tests.benchmarks.results import COMPILED, CONTENDERS, NO_GRAPHS, OURS, QUEUED, Results, figure

PEAKS = {"bytes_per_second": 2e12, "flops_per_second": 5e14}
PAGE = "".join(f"Prose.\n\n<!-- {part.__name__} -->\n<!-- end -->\n" for part in publish.PARTS)


def run(modes, goal=1.2, with_peers=True, with_provider=False):
    workload = workloads.Workload(
        "A <tiny> model", workloads.MINILM, 1, 8, goal, tuple(map(workloads.Compilation, modes))
    )
    results = Results(gpu="NVIDIA H100", peaks=PEAKS)
    on_failure = results.failures.__setitem__
    race = Race(
        "tiny", workload, with_peers, on_failure, "tests.benchmarks.fake_entrants", with_provider
    )
    everyone = list(race.workers.values())
    try:
        workers.await_all([each for each in everyone if "hangs" not in each.label], timeout=120)
        workers.await_all([each for each in everyone if "hangs" in each.label], timeout=0.01)
        results.results["tiny"] = race.run(rounds=3)
        results.workloads["tiny"] = race.verdict(results.results["tiny"], PEAKS)
    finally:
        workers.close_all(everyone)
    return results


@pytest.fixture(scope="module")
def results():
    workers.preload(["tests.benchmarks.fake_entrants"])
    return run(["slow", "refuses", "fast", "hangs", "crashes", "miscomputes"])


def test_the_best_compilation_that_is_right_is_the_peer(results):
    cells = results.results["tiny"]

    assert [cells[name]["median_us"] for name in CONTENDERS] == [1000, 400, 150, 500, 125, 100]
    assert cells[COMPILED]["compilation"] == "fast"
    assert list(cells[COMPILED]["compilations"]) == ["slow", "fast"]
    assert cells[OURS]["samples"] == 6


def test_each_failure_is_named_with_its_reason(results):
    reasons = {label.rpartition("(")[2][:-1]: why for label, why in results.failures.items()}

    assert reasons == {
        "refuses": "RuntimeError: no such backend",
        "hangs": "ran out of time",
        "crashes": "its process ended with status 3",
        "miscomputes": "the output is not the peer's: cosine 1.00000, error 1.0e+00",
    }


def test_the_verdict_has_the_goal_and_the_higher_floor(results):
    verdict = results.workloads["tiny"]

    assert (verdict["speedup"], verdict["of"], verdict["met"]) == (1.5, QUEUED, True)
    assert "1.20 x, queued 1.50 x" in tables.latency(results)
    assert (verdict["floor_us"], verdict["limited_by"]) == (pytest.approx(10), "bandwidth")
    assert "≥ 1.6 x compiled | **missed**" in tables.goals(run(["fast"], goal=1.6))


def test_without_peers_only_graphlease_is_timed_and_no_goal_is_judged(results):
    alone = run(["fast"], with_peers=False)

    assert list(alone.results["tiny"]) == [NO_GRAPHS, OURS, QUEUED]
    assert "met" not in alone.workloads["tiny"]
    assert "PyTorch" not in tables.latency(alone)


@pytest.mark.parametrize(
    "actual", [[[1, 2], [4, -3]], [[0, 0], [0, 0]], [[1, 2], [3, np.nan]], [[1, 2]]], ids=str
)
def test_a_wrong_output_is_refused(actual):
    with pytest.raises(ValueError, match="the peer's"):
        agreement.checked_cosine(np.array(actual), np.array([[1, 2], [3, 4]]))


def test_a_scenario_shows_each_goal_as_met_or_missed():
    figures = [
        figure("Start", 2.5, "s", at_most=2),
        figure("Speed", 5.25, "x", "a peer", at_least=5),
        figure("p99", 1234.5, "µs"),
    ]
    results = Results(scenarios={"some": figures})

    def cells(table):
        return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]

    assert cells(tables.scenarios(results)) == [
        ["`some`", "Start", "2.50 s", ""],
        ["", "Speed", "5.25 x", "a peer"],
        ["", "p99", "1,234 µs", ""],
    ]
    assert cells(tables.goals(results)) == [
        ["some: Start", "≤ 2", "**missed**"],
        ["some: Speed", "≥ 5", "met"],
    ]


def test_the_cuda_provider_is_timed_on_the_plain_and_the_fused_file():
    _, _, plain, fused = tables.provider(run(["fast"], with_provider=True)).splitlines()

    assert [cell.strip() for cell in plain.split("|")[2:-1]] == ["750", "refused", "125", "6.00 x"]
    assert [cell.strip() for cell in fused.split("|")[2:-1]] == ["250", "yes", "125", "2.00 x"]


def test_publishing_rewrites_only_the_marked_parts(results, tmp_path):
    page = tmp_path / publish.PAGE
    page.write_text(publish.filled(PAGE, Results(gpu="older card")))
    publish.publish(results, tmp_path)

    assert Results.load(tmp_path / publish.JSON) == results
    assert tables.latency(results) in page.read_text()
    assert "older card" not in page.read_text()
    assert page.read_text().count("Prose.") == PAGE.count("Prose.")
    with pytest.raises(ValueError, match="lacks <!-- floors -->"):
        publish.filled(PAGE.replace("floors", "other"), results)


@pytest.mark.parametrize(
    ("measure", "nodes", "session", "cell"),
    [
        ("replay_host_us", "1000", 2.5, "2.50 / 2 (+0.50)"),
        ("replay_host_us", "1000", 2.6, "2.60 / 2 (+0.60)"),
        ("new_addresses_idle_us", "4", 2.2, "2.20 / 2 (1.100 x)"),
        ("new_addresses_idle_us", "100", 2.2, "2.20 / 2 (1.100 x)"),
        ("8_threads_per_ms", "10", 2.2, "2.20 / 2 (1.100 x)"),
        ("8_threads_per_ms", "10", 1.7, "1.70 / 2 (0.850 x)"),
    ],
)
def test_the_session_table_gives_the_excess_or_the_ratio(measure, nodes, session, cell):
    results = Results(gpu="a card", session={measure: {nodes: {"session": session, "peer": 2}}})
    _, _, row = session_table.sessions(results).splitlines()

    assert cell in map(str.strip, row.split("|"))


def test_results_of_another_version_are_refused(results, tmp_path):
    dataclasses.replace(results, version=2).save(tmp_path / "results.json")
    with pytest.raises(ValueError, match="version 1"):
        Results.load(tmp_path / "results.json")
