"""`graphlease bench` where --shape has ranges."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from graphlease._cli import values
from graphlease._cli.request import Request
from graphlease._cli.text import InputError, counted, shape_text, table

if TYPE_CHECKING:
    import onnxruntime as ort

DEFAULT_COUNT = 50
MOST_COUNT = 10_000


def _microseconds(session: ort.InferenceSession, requests: Iterable[Request]) -> list[float]:
    samples = []
    for request in requests:
        # Made for each run, so that memory does not grow with the number of shapes.
        call = values.call_on_host(session, request.feeds())
        shapes = ", ".join(f"{name} {shape_text(each)}" for name, each in request.varied().items())
        try:
            with request.blaming_inputs(f"run the model on {shapes}"):
                start = time.perf_counter()
                call(None)
                samples.append(1e6 * (time.perf_counter() - start))
        except InputError as error:
            hint = "If the model takes only some sizes, give the range a step, as in 512..960:32"
            raise InputError(f"{str(error).rstrip('.')}. {hint}") from None
    return samples


def _row(name: str, samples: list[float]) -> list[object]:
    figures = (*np.percentile(samples, [50, 90]), np.mean(samples))
    return [name, len(samples), *(f"{each:.1f}" for each in figures)]


def measure(
    session: ort.InferenceSession, requests: list[Request], runs: int
) -> tuple[float, list[str]]:
    """The seconds of the session's first run, which has the first shapes, and the table."""
    first_run, *new = _microseconds(session, requests)
    second = _microseconds(session, requests[1:])
    later = _microseconds(session, itertools.islice(itertools.cycle(requests[1:]), runs))
    rows: list[Sequence[object]] = [
        ["shape", "runs", "median", "90th percentile", "mean"],
        _row("new", new),
        _row("second run", second),
        _row("repeated", later),
    ]
    heading = f"Microseconds for a call from Python, over {counted(len(new), 'shape')}:"
    return first_run / 1e6, [heading, *table(rows)]
