"""The command line of the benchmarks that take their models from a folder."""

import argparse
from collections.abc import Collection
from pathlib import Path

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
    return arguments.folder, arguments.model or models, card
