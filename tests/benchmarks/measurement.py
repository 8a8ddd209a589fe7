"""Checks and times the contenders of one workload."""

import dataclasses
import sys
from typing import Any

import torch

from tests.benchmarks import contenders, timing
from tests.benchmarks.workloads import Workload

_LEAST_COSINE = 0.999


def _checked_cosine(name: str, contender: contenders.Contender, track: contenders.Track) -> float:
    """The worst cosine with PyTorch's eager output, over vectors along the last axis."""
    # Cleared, so that a run that writes nothing cannot pass.
    contender.run().zero_()
    actual, expected = contender.run().float(), track.expected.float()
    cosine = float(torch.nn.functional.cosine_similarity(actual, expected, dim=-1).min())
    if not cosine >= _LEAST_COSINE:
        sys.exit(f"bench: the output of '{name}' is wrong: cosine {cosine} with PyTorch's")
    return cosine


def measure(workload: Workload, rounds: int, with_peers: bool) -> dict[str, dict[str, Any]]:
    makers = {**(contenders.PEERS if with_peers else {}), **contenders.OURS}
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream), torch.inference_mode():
        track = contenders.Track(workload, stream)
        ready = {}
        for name, make in makers.items():
            print(f"  preparing {name}", file=sys.stderr)
            ready[name] = make(track)
        print(f"  timing {rounds} rounds", file=sys.stderr)
        runs = {name: contender.run for name, contender in ready.items()}
        times = timing.interleave(runs, stream.synchronize, rounds)
        return {
            name: {
                **dataclasses.asdict(times[name]),
                "cosine": _checked_cosine(name, contender, track),
                **contender.details(),
            }
            for name, contender in ready.items()
        }
