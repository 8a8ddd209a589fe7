"""The GPU as one worker sees it, through PyTorch."""

import contextlib
import fcntl
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnxruntime as ort
import torch

from tests.benchmarks import timing
from tests.support import machine
from tests.zoo.model import Feed

DEVICE = "cuda"

_WARM_UP_CALLS = 5
_CANDIDATE_CALLS = 25
# About 4 ms, in which the host queues those calls.
_HEAD_START_CLOCKS = 8_000_000
_holder = threading.local()


@contextlib.contextmanager
def exclusive() -> Iterator[None]:
    """Keeps other processes' timings, the autotuner's included, off the GPU. It may be nested."""
    if getattr(_holder, "holds", False):
        yield
        return
    machine.cache_dir().mkdir(parents=True, exist_ok=True)
    with open(machine.cache_dir() / "gpu.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _holder.holds = True
        try:
            yield
        finally:
            _holder.holds = False
            # Closing would not do, if a child has inherited the file.
            fcntl.flock(lock, fcntl.LOCK_UN)


def use_new_stream() -> Any:
    """Makes a stream, and PyTorch's current one in this thread."""
    stream = torch.cuda.Stream()
    torch.cuda.set_stream(stream)
    return stream


def synchronize() -> None:
    torch.cuda.synchronize()


def upload(feed: Feed) -> dict[str, Any]:
    return {name: torch.from_numpy(values).to(DEVICE) for name, values in feed.items()}


def bind(session: ort.InferenceSession, inputs: dict[str, Any], outputs: dict[str, Any]) -> Any:
    """An I/O binding to these dense tensors, which must outlive it."""
    binding = session.io_binding()
    for add, tensors in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
        for name, tensor in tensors.items():
            element_type = np.dtype(str(tensor.dtype).removeprefix("torch."))
            add(name, DEVICE, 0, element_type, list(tensor.shape), tensor.data_ptr())
    return binding


def output_for(
    session: ort.InferenceSession, inputs: dict[str, Any], outputs: dict[str, Any], name: str
) -> Any:
    """A tensor for that output. The run that finds its shape is kept out of any graph."""
    binding = bind(session, inputs, outputs)
    binding.bind_output(name)
    once = ort.RunOptions()
    once.add_run_config_entry("gpu_graph_id", "-1")
    session.run_with_iobinding(binding, once)
    return torch.from_numpy(binding.get_outputs()[-1].numpy()).to(DEVICE)


def capture(run: Callable[[], Any]) -> tuple[Callable[[], None], Any]:
    """What replays `run` as one CUDA graph, and the tensor that it writes."""
    for _ in range(_WARM_UP_CALLS):
        run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        output = run()
    return graph.replay, output


def least_milliseconds(run: Callable[[], object]) -> float:
    """The GPU's own time for `run` from a cold L2 cache, however slowly the host launches it."""
    # This call may compile, which should not hold up other processes.
    run()
    synchronize()
    cache_bytes = torch.cuda.get_device_properties().L2_cache_size
    filler = torch.empty(cache_bytes // 4, dtype=torch.int32, device=DEVICE)
    event = functools.partial(torch.cuda.Event, enable_timing=True)
    spans = [(event(), event()) for _ in range(_CANDIDATE_CALLS)]
    with exclusive():
        torch.cuda._sleep(_HEAD_START_CLOCKS)
        for start, end in spans:
            filler.zero_()
            start.record()
            run()
            end.record()
        synchronize()
    return float(min(start.elapsed_time(end) for start, end in spans))


def used_bytes() -> int:
    """By all processes, so only a difference means anything."""
    synchronize()
    free, total = torch.cuda.mem_get_info()
    return int(total - free)


def peaks() -> dict[str, float]:
    """What a large copy and a large fp16 product reach on this card."""

    def seconds_of(run: Callable[[], object]) -> float:
        def burst() -> None:
            for _ in range(repeats):
                run()

        repeats = 8
        times = [timing.nanoseconds_of(burst, synchronize) for _ in range(4)]
        return min(times) / repeats / 1e9

    side = 8192
    source, target = torch.randn(2, 4, side, side, dtype=torch.float16, device=DEVICE)
    copy = functools.partial(target.copy_, source)
    product = functools.partial(torch.mm, source[0], source[1], out=target[0])
    return {
        "bytes_per_second": 2 * source.nbytes / seconds_of(copy),
        "flops_per_second": 2 * side**3 / seconds_of(product),
    }


def kernels(run: Callable[[], object], calls: int) -> list[tuple[float, float, str]]:
    """The start, the end and the name of all that these calls run on the GPU, in µs."""
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities, acc_events=True) as profiler, exclusive():
        for _ in range(calls):
            run()
            synchronize()
    return sorted(
        (event.time_range.start, event.time_range.end, event.name)
        for event in profiler.events()
        if event.device_type == torch.autograd.DeviceType.CUDA
    )
