"""What `./dev` in a checkout and `run` in a bundle both start."""

import argparse
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import machine
from tests.tools.runner import archive, environment, testing


def _command_for(module: str, words: list[str], *packages: str) -> list[str]:
    """What loads the plugin needs a new process: the loader reads its search path only at start."""
    needed = ["onnx", "onnxruntime", "tokenizers", *packages]
    if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
        sys.exit(f"error: {sys.executable} lacks the packages {', '.join(missing)}")
    return [sys.executable, "-P", "-m", module, *words]


def bench(words: list[str]) -> int:
    peers = [] if {"-h", "--help", "--session"} & set(words) else ["torch", "transformers"]
    os.execv(sys.executable, _command_for("tests.benchmarks", words, *peers))


def demo(words: list[str]) -> int:
    command = _command_for("tests.tools.demo", words)
    with tempfile.TemporaryDirectory(prefix="graphlease-") as scratch:
        # Without a GPU it runs the simulator, which a bundle keeps with its tests.
        if (machine.build_dir() / archive.FILE_NAME).exists() and machine.gpu_name() is None:
            archive.unpack(machine.build_dir(), Path(scratch))
        return subprocess.run(command).returncode


def gpu(_: list[str]) -> int:
    print(f"GPU: {machine.gpu_name() or 'none'}")
    return 0 if machine.gpu_name() else 1


def main() -> int:
    commands = {"test": testing.main, "bench": bench, "demo": demo, "gpu": gpu}
    parser = argparse.ArgumentParser(prog="run", epilog="Each command takes --help.")
    parser.add_argument("command", choices=commands)
    command = commands[parser.parse_args(sys.argv[1:2]).command]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    environment.prepare()
    try:
        return command(sys.argv[2:])
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
