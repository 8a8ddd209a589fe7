"""`graphlease bench`."""

from __future__ import annotations

import argparse
import functools
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

import graphlease
from graphlease._cli import bench_shapes, values
from graphlease._cli.request import Request
from graphlease._cli.text import InputError, printable, table

if TYPE_CHECKING:
    import onnxruntime as ort

_NVIDIA = 0x10DE
_WARM_UP_RUNS = 5
# The run option `gpu_graph_id` of each way to run.
_GRAPH_IDS = {"eager": "-1", "replay": "0"}


def _on_device(
    request: Request, session: ort.InferenceSession, feeds: dict[str, object], device_id: int
) -> values.Call:
    def upload(value: ort.OrtValue) -> ort.OrtValue:
        copy = request.runtime.OrtValue.ortvalue_from_shape_and_type(
            value.shape(), value.element_type(), "gpu", device_id, _NVIDIA
        )
        request.runtime.copy_tensors([value], [copy])
        return copy

    inputs = values.as_values(feeds)
    answers = session.run_with_ort_values(None, inputs)
    binding = session.io_binding()
    for name, value in inputs.items():
        binding.bind_ortvalue_input(name, upload(value))
    for output, answer in zip(session.get_outputs(), answers, strict=True):
        binding.bind_ortvalue_output(output.name, upload(answer))
    return functools.partial(session.run_with_iobinding, binding)


def _time(request: Request, call: values.Call, runs: int) -> list[str]:
    """Eager runs and replays take turns, so that both meet the same clocks and caches."""
    samples: dict[str, list[float]] = {way: [] for way in _GRAPH_IDS}
    options = {way: request.runtime.RunOptions() for way in _GRAPH_IDS}
    for way, graph_id in _GRAPH_IDS.items():
        options[way].add_run_config_entry("gpu_graph_id", graph_id)
    for _ in range(_WARM_UP_RUNS + runs):
        for way in _GRAPH_IDS:
            start = time.perf_counter()
            call(options[way])
            samples[way].append(1e6 * (time.perf_counter() - start))
    eager, replay = (np.percentile(samples[way][_WARM_UP_RUNS:], [50, 90]) for way in _GRAPH_IDS)
    times = ["{:.1f} ({:.1f})".format(*each) for each in (eager, replay)]
    return [*times, f"{eager[0] / replay[0]:.2f}x"]


def _measure(
    request: Request, session: ort.InferenceSession, report: Mapping[str, Any], runs: int
) -> tuple[float, list[str]]:
    """The seconds of the session's first run, and the table."""
    feeds = request.feeds()
    rows = [["tensors", *_GRAPH_IDS, "speed-up"]]
    with request.blaming_inputs("run the model"):
        from_host = values.call_on_host(session, feeds)
        start = time.perf_counter()
        from_host(None)
        first_run = time.perf_counter() - start
        # The inputs and outputs of CPU nodes belong on the host.
        if not report["left_out"]:
            bound = _on_device(request, session, feeds, int(report["options"]["device_id"]))
            rows.append(["on the GPU", *_time(request, bound, runs)])
        rows.append(["on the host", *_time(request, from_host, runs)])
    heading = f"Microseconds for a call from Python, median (90th percentile) of {runs}:"
    return first_run, [heading, *table(rows)]


def run(arguments: argparse.Namespace) -> int:
    request = Request(arguments, may_vary=True)
    count = arguments.distinct or bench_shapes.DEFAULT_COUNT
    if count > bench_shapes.MOST_COUNT:
        raise InputError(f"--distinct is at most {bench_shapes.MOST_COUNT:,}")
    # One more, for the session's first run.
    requests = request.variations(count + 1)
    if arguments.distinct and len(requests) == 1:
        raise InputError("--distinct needs shapes that vary: give a range, as in --shape 1x8..256")
    session, report = request.open_on_gpu()
    if len(requests) > 1:
        first_run, lines = bench_shapes.measure(session, requests, arguments.runs)
    else:
        first_run, lines = _measure(request, session, report, arguments.runs)

    print(*request.heading(report), *lines, sep="\n")
    print(f"The first run, which plans and uploads the weights, took {1e3 * first_run:.0f} ms.")
    stats = graphlease.stats(session)
    if stats.replays < arguments.runs:
        reasons = ", ".join(f"{name} {n}" for name, n in stats.eager_reasons.items() if n)
        print(
            printable(
                f"Not every run replayed. Eager runs: {reasons}. {stats.last_fallback_reason}"
            )
        )
    return 0
