"""What `explain`, `check` and `bench` share: a model, its inputs and the provider's options."""

from __future__ import annotations

import argparse
import contextlib
import copy
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from graphlease import _provider, _session, _stats
from graphlease._cli import made_up, model_file
from graphlease._cli.made_up import Array
from graphlease._cli.model_file import Input
from graphlease._cli.ranges import Ranges
from graphlease._cli.shapes import Entry, Shape, Shapes, unbracketed
from graphlease._cli.text import InputError, counted, is_unforeseen, shape_text, summary_of, table
from graphlease._cli.values import as_feed

if TYPE_CHECKING:
    import onnxruntime as ort


class Request:
    def __init__(
        self, arguments: argparse.Namespace, needs_all_shapes: bool = True, may_vary: bool = False
    ) -> None:
        """Where --shape has ranges, it has the first of the shapes that `variations` gives."""
        self.model = model_file.read(arguments.model)
        self.options = _options(arguments.option)
        self._stored = self._read_arrays(arguments.inputs) if arguments.inputs else {}
        self._ranges = Ranges(arguments.shape, self.model.inputs)
        if self._ranges.texts and not may_vary:
            raise InputError(f"'{self._ranges.texts[0]}' is a range, which only `bench` takes")
        self._values = dict(self._parse_value(argument) for argument in arguments.value)
        self._needs_all_shapes = needs_all_shapes
        # The least and the greatest extents of each input, among its variations.
        self._bounds: dict[str, tuple[Shape, Shape]] = {}
        self._settle(self._ranges.draw(1)[0])
        self._table_sizes = made_up.table_sizes(self.model.proto.graph)
        self.runtime = _provider.onnxruntime()
        # The commands say what matters, and a failure is one line.
        self.runtime.set_default_logger_severity(_session.FATAL_ONLY)

    def variations(self, most: int) -> list[Request]:
        """The same request at different shapes from its ranges. Without ranges there is one."""
        requests = []
        for entries in self._ranges.draw(most):
            requests.append(request := copy.copy(self))
            request._settle(entries)
            for name, shape in request.shapes.items():
                made_up.check_size(self.model.inputs[name], shape)
                least, greatest = self._bounds.get(name, (shape, shape))
                self._bounds[name] = tuple(map(min, least, shape)), tuple(map(max, greatest, shape))
        return requests

    def varied(self) -> dict[str, Shape]:
        """The shapes of the inputs that differ among the variations."""
        return {name: self.shapes[name] for name, (a, b) in self._bounds.items() if a != b}

    def _settle(self, entries: Sequence[Entry]) -> None:
        values, self.given = self._values, dict(self._stored)
        self._shapes = Shapes(self.model.inputs)
        for name, array in self.given.items():
            self._shapes.give(name, array.shape)
        self._shapes.give_entries(entries)
        for name, array in values.items():
            self._shapes.offer(name, array.shape)
        self.shapes, self.guessed = self._shapes.settle()
        self.extents = self._shapes.extents
        # The inputs that have no shape, and why.
        self.unsettled = {
            name: _why_unsettled(declared)
            for name, declared in self.model.inputs.items()
            if name not in self.shapes
        }
        for name, reason in self.unsettled.items():
            if self._needs_all_shapes or name in values:
                raise InputError(reason)
        for name, array in values.items():
            self.given[name] = self._fill(name, array)

    def array(self, name: str, seed: int = 0) -> Array:
        """One input. The seed changes it if it is made up."""
        declared, shape = self.model.inputs[name], self.shapes[name]
        made_up.check_size(declared, shape)
        if name in self.given:
            return np.asarray(self.given[name], order="C")
        return made_up.make(declared, shape, self._shapes, self._table_sizes.get(name), seed)

    def arrays(self, seed: int = 0) -> dict[str, Array]:
        return {name: self.array(name, seed) for name in self.model.inputs}

    def feeds(self, seed: int = 0) -> dict[str, object]:
        """The same, as ONNX Runtime takes them."""
        return {name: as_feed(array) for name, array in self.arrays(seed).items()}

    def describe_inputs(self) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "type": declared.type_name,
                "shape": list(self.shapes[name]) if name in self.shapes else None,
                "shape_guessed": name in self.guessed,
                "values_made_up": name not in self.given,
            }
            for name, declared in self.model.inputs.items()
        ]

    def open_on(self, device: ort.OrtEpDevice) -> ort.InferenceSession:
        try:
            return _session.open_on(device, self.model.path, self.options, allow_cpu_nodes=True)
        except Exception as error:
            if is_unforeseen(error):
                raise
            path = self.model.path
            reason = summary_of(error).removeprefix(f"Load model from {path} failed:").lstrip()
            raise InputError(f"cannot open {path}: {reason}") from None

    def open_on_gpu(self) -> tuple[ort.InferenceSession, dict[str, Any]]:
        """The session, and its report."""
        opened = self.open_on(_provider.gpu(_session.device_id_in(self.options)))
        report = _stats.report(opened)
        if not report["subgraphs"]:
            raise InputError("no node of this model runs on the GPU: see `graphlease explain`")
        return opened, report

    def heading(self, report: Mapping[str, Any]) -> list[str]:
        inputs = self.describe_inputs()
        for each in inputs:
            if bounds := self._bounds.get(each["name"]):
                each["shape"] = [a if a == b else f"{a}..{b}" for a, b in zip(*bounds, strict=True)]
        lines = [f"On {report['device']}, with these inputs:", *input_lines(inputs)]
        if left_out := report["left_out"]:
            lines.append(
                f"The CPU runs {counted(len(left_out), 'node')}; see `graphlease explain`."
            )
        return lines

    def blame(self, message: str, deciding_shapes: Sequence[str] = ()) -> str:
        """Adds which of the inputs behind a failure were not the user's."""
        if names := [name for name in deciding_shapes if name not in self.given]:
            return (
                f"{message} (shapes depend on the values of '{names[0]}': pass --value or --inputs)"
            )
        if names := [name for name in self.shapes if name in self.guessed]:
            guess = shape_text(self.shapes[names[0]])
            return f"{message} (the shape of '{names[0]}' was guessed as {guess}: pass --shape)"
        return message

    @contextlib.contextmanager
    def blaming_inputs(self, doing: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, InputError) or is_unforeseen(error):
                raise
            raise InputError(self.blame(f"cannot {doing}: {summary_of(error)}")) from None

    def _input(self, name: str, source: object) -> Input:
        if name not in self.model.inputs:
            known = ", ".join(self.model.inputs) or "none"
            raise InputError(f"{source} names '{name}', and the model's inputs are {known}")
        if not self.model.inputs[name].is_tensor:
            raise InputError(_why_unsettled(self.model.inputs[name]))
        return self.model.inputs[name]

    def _read_arrays(self, path: Path) -> dict[str, Array]:
        try:
            with path.open("rb") as file:
                if not zipfile.is_zipfile(file):
                    raise InputError(f"{path} is not an .npz file, or is truncated")
            with np.load(path, allow_pickle=False) as stored:
                arrays = {name: np.asarray(stored[name]) for name in stored.files}
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror or 'it is damaged'}") from None
        except (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
            raise InputError(
                f"cannot read {path}: it is damaged, or holds more than numbers and strings"
            ) from None
        return {name: _converted(arrays[name], self._input(name, path)) for name in arrays}

    def _parse_value(self, argument: str) -> tuple[str, Array]:
        name, equals, text = argument.rpartition("=")
        words = unbracketed(text.lower()).replace(",", " ").split()
        try:
            numbers = [_number(word) for word in words]
        except ValueError:
            numbers = []
        if not equals or not numbers:
            raise InputError(f"'{argument}' is not a value: write it as NAME=8,16")
        return name, _converted(np.array(numbers), self._input(name, "--value"))

    def _fill(self, name: str, numbers: Array) -> Array:
        shape = self.shapes[name]
        if numbers.size not in (1, math.prod(shape)):
            raise InputError(
                f"input '{name}' of shape {shape_text(shape)} was given {numbers.size} numbers"
            )
        # One number fills the input without taking its memory.
        return np.broadcast_to(numbers[0], shape) if numbers.size == 1 else numbers.reshape(shape)


def _why_unsettled(declared: Input) -> str:
    if not declared.is_tensor:
        return f"input '{declared.name}' is not a tensor, and only tensors can be given"
    return f"the model gives input '{declared.name}' no shape: pass --shape"


def input_lines(inputs: Sequence[Mapping[str, Any]]) -> list[str]:
    return table(
        (
            each["name"],
            each["type"],
            shape_text(each["shape"]),
            "(guessed; set it with --shape)" if each["shape_guessed"] else "",
        )
        for each in inputs
    )


def _number(word: str) -> float:
    if word in ("true", "false"):
        return word == "true"
    is_integer = word.lstrip("+-").isdecimal() and abs(float(word)) < 2**64
    return int(word) if is_integer else float(word)


def _converted(array: Array, declared: Input) -> Array:
    """Floats may be rounded. Nothing else may change."""
    wanted = declared.dtype
    if (array.dtype.kind in "OSU") == (wanted.kind == "O") and array.dtype.kind not in "cVmM":
        with np.errstate(invalid="ignore", over="ignore"):
            converted = array.astype(wanted, order="C")
        if wanted.kind not in "biu" or np.array_equal(converted, array):
            return converted
    raise InputError(
        f"input '{declared.name}' is of type {wanted.name}, which cannot hold the "
        f"{array.dtype.name} values given"
    )


def _options(arguments: Sequence[str]) -> dict[str, str]:
    options = {}
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if not name or not equals:
            raise InputError(f"'{argument}' is not an option: write it as NAME=VALUE")
        if name == "user_compute_stream":
            raise InputError(f"option '{name}' is an address, and means nothing to this process")
        options[name] = value
    return options
