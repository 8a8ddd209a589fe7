"""Runs a script that uses the plugin in a process of its own."""

import os
import subprocess
import sys
import textwrap

from tests.support import machine

_PRELUDE = """
import ctypes, gc, os, pathlib
import onnxruntime as ort
from tests.plugin import models
from tests.support import provider

def is_mapped(name):
    return name in pathlib.Path("/proc/self/maps").read_text()

def open_session(model=models.perceptron()):
    settings = ort.SessionOptions()
    devices = [d for d in ort.get_ep_devices() if d.ep_name == provider.NAME]
    settings.add_provider_for_devices(devices[:1], {})
    return ort.InferenceSession(model, settings, enable_fallback=0)
"""


def run(script: str, **environment: str) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(
        [sys.executable, "-c", _PRELUDE + textwrap.dedent(script)],
        cwd=machine.ROOT,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result
