"""Runs a command in a network namespace that has only loopback, with Ray kept from calling out.

As a program, it is what runs inside the namespace.
"""

import contextlib
import fcntl
import functools
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tests import PACKAGE_SOURCE
from tests.support import machine

_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1
_SWITCHES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray then takes loopback for its address, and does not look for a route to the internet.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Ray then counts no TPU, for which it would ask Google's metadata server.
    "TPU_VISIBLE_CHIPS": "",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
}


@functools.cache
def launcher() -> list[str] | None:
    """None where no namespace can be made, and Ray must not be run."""
    for rights in ([], ["--map-root-user"]):
        command = ["unshare", *rights, "--net", "--uts"]
        if subprocess.run([*command, "true"], capture_output=True).returncode == 0:
            return command
    return None


def run(command: Sequence[str | Path], timeout: float, **variables: str) -> tuple[int, str]:
    """Its status and output."""
    prefix = launcher()
    if prefix is None:
        raise OSError("no network namespace can be made here")
    # Not under pytest's folder, as the paths of Ray's sockets must be short.
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home,
        tempfile.TemporaryFile() as output,
    ):
        # Without this file Ray asks each cloud's metadata server, even with its reports off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.lower().endswith("_proxy") and not name.startswith("RAY_")
        }
        paths = [str(machine.ROOT), str(PACKAGE_SOURCE), *filter(None, sys.path)]
        own = {"HOME": home, "RAY_TMPDIR": home, "PYTHONPATH": os.pathsep.join(paths)}
        process = subprocess.Popen(
            [*prefix, sys.executable, "-P", "-m", __name__, *command],
            cwd=machine.ROOT,
            env=inherited | variables | own | _SWITCHES,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        )
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(timeout)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        status = process.wait()
        output.seek(0)
        return status, output.read().decode(errors="replace")


def is_isolated() -> bool:
    is_quiet = all(os.environ.get(name) == value for name, value in _SWITCHES.items())
    return is_quiet and [name for _, name in socket.if_nameindex()] == ["lo"]


if __name__ == "__main__":
    if not is_isolated():
        sys.exit(f"this namespace has more than loopback: {socket.if_nameindex()}")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    # So that looking up the machine's own name needs no name server.
    socket.sethostname("localhost")
    os.execvp(sys.argv[1], sys.argv[1:])
