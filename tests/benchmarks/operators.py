"""Each family of operators beside eager PyTorch, at three sizes.

Both sides have their inputs and outputs on the device, in ONNX's layout. A time is the median wall
clock from the call until the stream is idle.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tests.benchmarks import timing
from tests.benchmarks.operators_cases import FAMILIES, SCALES, Case, Input
from tests.benchmarks.results import figure
from tests.support import provider

_GOAL = 2.0
_ROUNDS = 3
_CALLS_PER_ROUND = 10
# Both sides run in this process, so its core never sleeps.
_WARM_UP_NANOSECONDS = 0
# Relative to the norm of the result. Each side rounds a few times to fp16.
_GREATEST_ERROR = 4e-3


@dataclasses.dataclass(frozen=True)
class Timing:
    title: str
    size: str
    ours_us: float
    peer_us: float

    @property
    def ratio(self) -> float:
        return self.ours_us / self.peer_us


@dataclasses.dataclass(frozen=True)
class Contest:
    """Two ways to compute one result, which have been checked against each other."""

    title: str
    size: str
    ours: Callable[[], object]
    peer: Callable[[], object]
    wait: Callable[[], object]

    def time(self) -> Timing:
        turns = {
            name: functools.partial(
                timing.turn, run, self.wait, _CALLS_PER_ROUND, _WARM_UP_NANOSECONDS
            )
            for name, run in (("ours", self.ours), ("peer", self.peer))
        }
        ours, peer = (each.median_us for each in timing.interleave(turns, _ROUNDS).values())
        return Timing(self.title, self.size, ours, peer)


def _draw(torch: Any, operand: Input, scale: int) -> Any:
    shape, dtype = operand.shape_at(scale), getattr(torch, operand.dtype)
    if dtype.is_floating_point:
        return torch.randn(shape, dtype=dtype, device="cuda")
    limit = 2 if dtype == torch.bool else operand.limit
    return torch.randint(limit, shape, device="cuda").to(dtype)


def _check(title: str, actual: Any, expected: Any) -> None:
    if expected.is_floating_point():
        error = (actual.double() - expected.double()).norm() / expected.double().norm()
        agrees = error <= _GREATEST_ERROR
    else:
        agrees = actual.equal(expected)
    if not agrees:
        raise ValueError(f"the output of {title} is not PyTorch's")


def contests(case: Case) -> Iterator[Contest]:
    """One for each size. Raises ValueError if an output is not PyTorch's."""
    import torch

    from tests.benchmarks import gpu

    stream = gpu.use_new_stream()
    session = provider.session(case.model(), user_compute_stream=stream.cuda_stream)
    constants = [torch.tensor(each, device=gpu.DEVICE) for each in case.constants]
    torch.manual_seed(0)

    def contest(size: str, scale: int) -> Contest:
        inputs = [_draw(torch, each, scale) for each in case.inputs]
        expected = case.peer(torch, *inputs, *constants)
        output = torch.zeros_like(expected, memory_format=torch.contiguous_format)
        binding = gpu.bind(session, dict(zip(case.input_names, inputs, strict=True)), {"y": output})
        # The first is eager, the second records, and the third replays.
        for _ in range(3):
            output.zero_()
            session.run_with_iobinding(binding)
        _check(f"{case.title} at the {size} size", output, expected)

        def ours() -> object:
            session.run_with_iobinding(binding)
            return output

        def peer() -> object:
            return case.peer(torch, *inputs, *constants)

        return Contest(case.title, size, ours, peer, stream.synchronize)

    for size, scale in SCALES.items():
        yield contest(size, scale)


def line_of(family: str, timings: Iterable[Timing]) -> dict[str, Any]:
    """The family's worst."""
    worst = max(timings, key=lambda each: each.ratio)
    beside = (
        f"of eager PyTorch's time, for {worst.title} at the {worst.size} size: "
        f"{worst.ours_us:,.0f} and {worst.peer_us:,.0f} µs"
    )
    return figure(family, worst.ratio, "x", beside, at_most=_GOAL)


def measure() -> list[dict[str, Any]]:
    """Needs PyTorch. Raises ValueError if an output is not PyTorch's."""
    return [
        line_of(family, (each.time() for case in cases for each in contests(case)))
        for family, cases in FAMILIES.items()
    ]
