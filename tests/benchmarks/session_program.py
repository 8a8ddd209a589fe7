"""Runs the Google Benchmark program in session/, which prints its own table."""

import json
import subprocess
import tempfile
from pathlib import Path

from tests.support import machine


def run() -> dict[str, dict[str, dict[str, float]]]:
    """The figures by measure, by number of nodes, and by "session" or "peer"."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "results.json"
        program = machine.built("bin/session_benchmark")
        if subprocess.run([program, f"--benchmark_out={output}"]).returncode != 0:
            raise OSError(f"{program} failed")
        runs = json.loads(output.read_text())["benchmarks"]
    figures: dict[str, dict[str, dict[str, float]]] = {}
    for each in runs:
        nodes = each["name"].split("/")[1].removeprefix("nodes:")
        for counter, value in each.items():
            measure, _, contender = counter.partition(".")
            if contender:
                figures.setdefault(measure, {}).setdefault(nodes, {})[contender] = value
    return figures
