"""Where a run's time on the GPU goes, kernel by kernel."""

import collections
import re
from collections.abc import Sequence
from typing import Any

_NAME_LENGTH = 80


def _short_name(name: str) -> str:
    name = re.sub(r"^void |\(anonymous namespace\)::|graphlease::(kernels::)?", "", name)
    return re.sub(r"(?<=\S)\([^()]*\)$", "", name)[:_NAME_LENGTH]


def summarize(kernels: Sequence[tuple[float, float, str]], calls: int) -> list[dict[str, Any]]:
    """Means for one call, the costliest name first, from each kernel's start, end and name.

    Kernels overlap under programmatic edges, where a duration includes waiting. So each is also
    charged `added_us`: how far it moves the end of its call's work, the gap before it included.
    """
    per_call = max(1, round(len(kernels) / calls))
    sums: dict[str, list[float]] = collections.defaultdict(lambda: [0, 0, 0])
    finished = 0.0
    for index, (start, end, name) in enumerate(kernels):
        if index % per_call == 0:
            finished = start
        for field, amount in enumerate((1, end - start, max(0, end - finished))):
            sums[_short_name(name)][field] += amount
        finished = max(finished, end)
    return [
        {
            "kernel": name,
            "count": count / calls,
            "duration_us": duration / calls,
            "added_us": added / calls,
        }
        for name, (count, duration, added) in sorted(sums.items(), key=lambda item: -item[1][2])
    ]
