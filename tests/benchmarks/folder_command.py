"""What the benchmarks that take their models from a folder have in common."""

import argparse
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnxruntime as ort

from tests.support import machine


def start(description: str | None, models: Collection[str]) -> tuple[Path, Collection[str], str]:
    """The folder, the chosen models and the card. Raises OSError if there is no GPU."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="has NAME/model.onnx for what is not on the Hub")
    parser.add_argument("--model", action="append", choices=models, help="may be repeated")
    arguments = parser.parse_args()
    card = machine.gpu_name()
    if card is None:
        raise OSError("there is no GPU here")
    ort.set_default_logger_severity(3)
    return arguments.folder, arguments.model or models, card.removeprefix("NVIDIA ")


def existing(path: Path, page: str) -> Path:
    if not path.exists():
        raise OSError(f"{path} is missing; {page} says where it comes from")
    return path


def relative_error(actual: npt.NDArray[Any], expected: npt.NDArray[Any]) -> float:
    return float(np.linalg.norm(actual.astype(np.float64) - expected) / np.linalg.norm(expected))


def check(actual: npt.NDArray[Any], expected: npt.NDArray[Any], limit: float, whose: str) -> None:
    if actual.shape != expected.shape:
        raise ValueError(f"the output's shape is {actual.shape}, and {whose} {expected.shape}")
    if not (error := relative_error(actual, expected)) <= limit:
        raise ValueError(f"the output is not {whose}: relative error {error:.1e}")
