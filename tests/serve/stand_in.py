"""Takes the GPU's place in a replica. Files in a folder tell what it did, and steer it."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnxruntime as ort

import graphlease

FOLDER_VARIABLE = "GRAPHLEASE_STAND_IN_FOLDER"


def events(folder: Path) -> list[tuple[int, str]]:
    """Each replica's process id, and what happened."""
    lines = (folder / "events").read_text().splitlines()
    return [(int(pid), event) for pid, event in (line.split(" ", 1) for line in lines)]


class CpuSession:
    def __init__(self, model: bytes, options: Mapping[str, object]) -> None:
        self._folder = Path(os.environ[FOLDER_VARIABLE])
        self._session = ort.InferenceSession(model, providers=["CPUExecutionProvider"])
        self.get_inputs, self.get_outputs = self._session.get_inputs, self._session.get_outputs
        self.session = self
        self._runs = 0
        self._note(f"open {options.get('precision')}")

    def run(self, names: None, inputs: Mapping[str, Any]) -> Any:
        self._note(f"run {len(inputs['ids'])}")
        while (self._folder / "hold").exists():
            time.sleep(0.02)
        self.check()
        self._runs += 1
        return self._session.run(names, inputs)

    def check(self) -> None:
        if (self._folder / f"dead-{os.getpid()}").exists():
            raise OSError("CUDA_ERROR_ILLEGAL_ADDRESS")

    def stats(self) -> graphlease.Stats:
        zeros: dict[str, Any] = dict.fromkeys(graphlease.Stats.__dataclass_fields__, 0)
        zeros.update(replays=self._runs, device_bytes=4096)
        return graphlease.Stats(**zeros)

    def close(self) -> None:
        self._note("close")

    def _note(self, event: str) -> None:
        with (self._folder / "events").open("a") as file:
            file.write(f"{os.getpid()} {event}\n")
