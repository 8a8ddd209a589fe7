"""Times sessions beside plain CUDA, then models beside PyTorch. See docs/performance.md."""

import argparse
import importlib.metadata
import signal
import sys
from pathlib import Path

import onnxruntime

from tests.benchmarks import chart, language, operators, session_program, tables
from tests.benchmarks.results import Results
from tests.benchmarks.scenarios import SCENARIOS
from tests.benchmarks.schedule import Schedule, Settings, prepare_for_workers
from tests.benchmarks.wide import workloads as wide
from tests.benchmarks.wide.schedule import WideSchedule
from tests.benchmarks.workloads import WORKLOADS
from tests.support import machine


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench",
        description=__doc__,
        epilog="Unless parts are named, it runs the session, models, scenarios and wide set.",
    )
    add = parser.add_argument
    add("--session", action="store_true", help="the session beside plain CUDA")
    add("--model", action="append", choices=WORKLOADS, default=[], help="may be repeated")
    add("--scenario", action="append", choices=SCENARIOS, default=[], help="may be repeated")
    add(
        "--wide",
        action="append",
        choices=["all", *wide.WORKLOADS],
        default=[],
        help="a workload of the wide set; may be repeated",
    )
    add(
        "--language",
        action="append",
        choices=["all", *language.MODELS],
        default=[],
        help="a language model in the model builder's form; may be repeated",
    )
    add("--operators", action="store_true", help="each family of operators beside eager PyTorch")
    add("--no-peers", action="store_true", help="time only graphlease")
    add("--profile", action="store_true", help="show each model's time by kernel")
    add("--rounds", type=int, default=20, help="in which every contender has one turn")
    add(
        "--prepare-timeout",
        type=float,
        default=1800,
        metavar="SECONDS",
        help="go on without the contenders that take longer to export or compile",
    )
    add("--json", type=Path, metavar="FILE", help="write the results there too, as they come")
    add("--chart", type=Path, metavar="FILE", help="draw the speed over PyTorch there, as SVG")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not 0 < arguments.prepare_timeout < 1e6:
        parser.error("--prepare-timeout must be between 0 and a million seconds")
    parts = (arguments.model, arguments.scenario, arguments.wide, arguments.language)
    if not (arguments.session or arguments.operators or any(parts)):
        arguments.session, arguments.model, arguments.scenario = True, WORKLOADS, SCENARIOS
        arguments.wide = ["all"]
    if "all" in arguments.wide:
        arguments.wide = wide.WORKLOADS
    return arguments


def main() -> None:
    arguments = _parse()
    if machine.gpu_name() is None:
        sys.exit("bench: there is no GPU here")
    results = Results(gpu=machine.gpu_name())

    def save() -> None:
        if arguments.json:
            results.save(arguments.json)
        if arguments.chart:
            arguments.chart.write_text(chart.draw(results))

    # A path that cannot be written should fail now.
    save()
    if arguments.session:
        try:
            results.session = session_program.run()
        except OSError as error:
            results.failures["session"] = str(error)
        save()
    has_provider = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    settings = Settings(
        with_peers=not arguments.no_peers,
        with_provider=has_provider and not arguments.no_peers,
        with_profile=arguments.profile,
        rounds=arguments.rounds,
        prepare_timeout_seconds=arguments.prepare_timeout,
    )
    if arguments.model or arguments.scenario or arguments.wide:
        results.packages = {n: importlib.metadata.version(n) for n in ("torch", "transformers")}
        results.packages["onnxruntime"] = onnxruntime.__version__
        prepare_for_workers()
    WideSchedule({name: wide.WORKLOADS[name] for name in arguments.wide}, settings).run(
        results, save
    )
    Schedule(
        {name: WORKLOADS[name] for name in arguments.model},
        {name: SCENARIOS[name] for name in arguments.scenario},
        settings,
    ).run(results, save)
    # Last, because this process keeps the device memory that it has used.
    if arguments.operators:
        try:
            results.operators = operators.measure()
        except ValueError as error:
            results.failures["operators"] = str(error)
        save()
    for name in language.MODELS if "all" in arguments.language else arguments.language:
        try:
            results.language[name] = language.measure(language.MODELS[name], settings.with_provider)
        except ValueError as error:
            results.failures[name] = str(error)
        save()
    print(tables.everything(results))
    if results.failures:
        sys.exit("\n".join(f"bench: {what}: {why}" for what, why in results.failures.items()))


if __name__ == "__main__":
    # Ends the workers too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except OSError as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
