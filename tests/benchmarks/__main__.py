"""Times sessions beside plain CUDA, then models beside PyTorch. See docs/performance.md."""

import argparse
import importlib.metadata
import json
import sys
from pathlib import Path
from typing import Any

from tests.benchmarks import session_program, timing
from tests.benchmarks.workloads import WORKLOADS
from tests.support import machine

_JSON_VERSION = 1


def _print_table(workload: str, results: dict[str, dict[str, Any]]) -> None:
    print(f"{workload:28}{'median us':>10}{'p99 us':>10}{'cosine':>10}{'kernels':>9}")
    for name, result in results.items():
        kernels = sum(graph["kernels"] for graph in result.get("graphs", [])) or ""
        print(
            f"  {name:26}{result['median_us']:10.1f}{result['p99_us']:10.1f}"
            f"{result['cosine']:10.5f}{kernels:>9}"
        )


def _time_models(arguments: argparse.Namespace) -> tuple[dict[str, str], dict[str, Any]]:
    # PyTorch comes before the plugin, so that both use the cuBLAS that PyTorch ships.
    from tests.benchmarks import measurement

    versions = {name: importlib.metadata.version(name) for name in ("torch", "transformers")}
    versions["onnxruntime"] = importlib.import_module("onnxruntime").__version__
    print(f"{machine.gpu_name()}; " + ", ".join(" ".join(pair) for pair in versions.items()))
    results = {}
    for name in arguments.model or WORKLOADS:
        print(f"preparing {name}", file=sys.stderr)
        workload = WORKLOADS[name]()
        results[name] = measurement.measure(workload, arguments.rounds, not arguments.no_peers)
        _print_table(name, results[name])
    return versions, results


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    add = parser.add_argument
    add("--session", action="store_true", help="only the session, unless --model is given too")
    add("--model", action="append", choices=WORKLOADS, help="only this one; may be repeated")
    add("--no-peers", action="store_true", help="time only graphlease")
    add("--rounds", type=int, default=20, help=f"of {timing.CALLS_PER_TURN} calls each")
    add("--json", type=Path, metavar="FILE", help="write the results there too")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if machine.gpu_name() is None:
        sys.exit("bench: there is no GPU here")

    session = session_program.run() if arguments.session or not arguments.model else {}
    versions: dict[str, str] = {}
    results: dict[str, Any] = {}
    if arguments.model or not arguments.session:
        versions, results = _time_models(arguments)
    if arguments.json:
        content = {
            "version": _JSON_VERSION,
            "gpu": machine.gpu_name(),
            "packages": versions,
            "results": results,
            "session": session,
        }
        arguments.json.write_text(json.dumps(content, indent=2) + "\n")


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"bench: {error}")
