"""Sets up torch.compile in a worker, beside others that compile and autotune too."""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.utils import counters
from torch._inductor import config, select_algorithm
from torch._inductor.runtime.benchmarking import benchmarker

from tests.benchmarks import gpu
from tests.benchmarks.workloads import Compilation


def compile_as(compilation: Compilation, function: Callable[..., Any]) -> Callable[..., Any]:
    """Changes PyTorch's settings for the whole process."""
    config.freezing = compilation.frozen_weights
    config.coordinate_descent_tuning = compilation.coordinate_descent
    config.compile_threads = compilation.threads or max(2, len(os.sched_getaffinity(0)) // 2)
    config.max_autotune_report_choices_stats = False
    select_algorithm.PRINT_AUTOTUNE = False
    # On a busy host, Inductor's own timer measures the host, and so picks candidates by chance.
    benchmarker.benchmark_gpu = lambda run, **_: gpu.least_milliseconds(run)
    compiled: Callable[..., Any] = torch.compile(
        function, mode=compilation.mode, dynamic=False, fullgraph=True
    )
    return compiled


def came_from_cache() -> bool:
    return bool(counters["inductor"]["fxgraph_cache_hit"])
