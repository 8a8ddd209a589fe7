"""Reads what the plugin reports of a session."""

from __future__ import annotations

import dataclasses
import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphlease import _provider

if TYPE_CHECKING:
    import onnxruntime as ort


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stats:
    """A session's counters, summed over its subgraphs. Later releases may add fields."""

    captures: int
    """Recordings that became a new graph."""
    replays: int
    """Launches that needed no recording."""
    updates: int
    """Recordings that updated a graph in place."""
    eager_runs: int
    """Runs without a graph."""
    eager_reasons: dict[str, int]
    """`eager_runs` by reason."""
    last_fallback_reason: str
    """Why a recording last broke, or empty."""
    patches: int
    """Graph nodes patched because a tensor had a new address."""
    evictions: int
    """Graphs dropped to stay within `max_cached_graphs`."""
    cached_graphs: int
    device_bytes: int
    """What counts towards `gpu_mem_limit`."""


def stats(session: ort.InferenceSession) -> Stats:
    """The present counters of a session on graphlease's provider, however it was opened."""
    counters = report(session)["counters"]
    counters["eager_reasons"]["fallback"] = counters["fallbacks"]
    return Stats(**{field.name: counters[field.name] for field in dataclasses.fields(Stats)})


def report(session: ort.InferenceSession, key: str = "write_report") -> dict[str, Any]:
    """The JSON that the provider writes for the dynamic option `key`."""
    providers = session.get_providers()
    as_cuda = _provider.CUDA_NAME in providers and _provider.has_cuda_name()
    if _provider.get_ep_name() not in providers and not as_cuda:
        raise ValueError(f"the session runs on {providers}, and not on graphlease")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.json"
        session.set_ep_dynamic_options({f"ep.graphlease.{key}": str(path)})
        # Nothing makes a model's names valid UTF-8.
        return dict(json.loads(path.read_text(encoding="utf-8", errors="replace")))
