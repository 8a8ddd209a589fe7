"""Spreads many small sessions over the cores."""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

import onnxruntime as ort

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each has a CUDA context, and they share the GPU in turns.
_MOST_WORKERS = 8
_FATAL = 4


def _prepare() -> None:
    # Else every session starts a thread for each core.
    os.environ["ORT_INTRA_OP_NUM_THREADS"] = "1"
    ort.set_default_logger_severity(_FATAL)


def map_over(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    count = min(len(os.sched_getaffinity(0)), _MOST_WORKERS)
    # A forked child could not use CUDA.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(count, context, initializer=_prepare) as pool:
        return list(pool.map(function, items, chunksize=8))
