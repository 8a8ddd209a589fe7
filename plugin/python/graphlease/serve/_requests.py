"""Checks requests against a model's inputs, and runs those that are alike as one batch."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

if TYPE_CHECKING:
    import onnxruntime as ort

Tensors = dict[str, npt.NDArray[Any]]

_NUMPY_NAMES = {"float": "float32", "double": "float64", "float16": "float16", "bool": "bool"}
_NUMPY_NAMES |= {f"{u}int{bits}": f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}


class BadRequest(ValueError):
    """A request that the model cannot take. `status` is what HTTP answers."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[0])


def too_large(limit: int) -> BadRequest:
    return BadRequest(f"the request is over the limit of {limit} bytes (max_request_bytes)", 413)


@dataclasses.dataclass(frozen=True)
class Declared:
    type: str
    # An extent, a name, or None. Empty for a scalar, and where even the rank is free.
    shape: list[int | str | None]

    @classmethod
    def of(cls, value: ort.NodeArg) -> Declared:
        name = _NUMPY_NAMES.get(value.type.removeprefix("tensor(").removesuffix(")"))
        if name is None:
            raise ValueError(
                f"'{value.name}' is a {value.type}, and only tensors of NumPy's numbers and "
                "booleans can be served"
            )
        return cls(name, list(value.shape))


class Signature:
    def __init__(self, session: ort.InferenceSession) -> None:
        self.inputs = {each.name: Declared.of(each) for each in session.get_inputs()}
        self.outputs = {each.name: Declared.of(each) for each in session.get_outputs()}

    def require_batch_axis(self) -> None:
        for name, declared in (self.inputs | self.outputs).items():
            is_free = not isinstance(declared.shape[0], int) if declared.shape else None
            if is_free is False or (is_free is None and name in self.inputs):
                raise ValueError(
                    f"requests cannot be joined, as '{name}' of shape {declared.shape} has no "
                    "free first axis: leave max_batch_size at 1"
                )

    def from_json(self, body: bytes, limit: int) -> Tensors:
        try:
            content = json.loads(body)
        except (ValueError, RecursionError):
            raise BadRequest("the body is not valid JSON") from None
        if not isinstance(content, dict) or content.keys() != {"inputs"}:
            raise BadRequest('the body must be {"inputs": {NAME: nested lists of numbers}}')
        return self.checked(content["inputs"], limit)

    def checked(self, given: object, limit: int) -> Tensors:
        """Each input as an array of its declared type."""
        known = ", ".join(self.inputs)
        if not isinstance(given, Mapping):
            raise BadRequest(f"the inputs must be given by name: {known}")
        if unknown := [name for name in given if name not in self.inputs]:
            raise BadRequest(f"the model has no input {unknown[0]!r:.100}; it has {known}")
        tensors = {}
        room = limit
        for name, declared in self.inputs.items():
            if name not in given:
                raise BadRequest(f"input '{name}' is missing; the model has {known}")
            array = _array(name, given[name], declared)
            room -= array.size * np.dtype(declared.type).itemsize
            if room < 0:
                raise too_large(limit)
            tensors[name] = _converted(name, array, np.dtype(declared.type))
        return tensors


def _array(name: str, given: object, declared: Declared) -> npt.NDArray[Any]:
    try:
        array = np.asarray(given, order="C") if _holds_no_text(given) else None
    except (ValueError, TypeError, RecursionError):
        array = None
    if array is None or array.dtype.kind not in "biuf":
        raise BadRequest(f"input '{name}' must be numbers, in lists of equal lengths")
    fits = len(array.shape) == len(declared.shape) and all(
        axis == extent or not isinstance(axis, int)
        for axis, extent in zip(declared.shape, array.shape, strict=True)
    )
    if declared.shape and not fits:
        raise BadRequest(f"input '{name}' has shape {declared.shape}, not {list(array.shape)}")
    return array


def _holds_no_text(given: object) -> bool:
    """NumPy would widen every element to the longest string, at a cost without bound."""
    if not isinstance(given, list | tuple):
        return not isinstance(given, str | bytes)
    kinds = set(map(type, given))
    return kinds <= {int, float, bool} or all(map(_holds_no_text, given))


def _converted(name: str, array: npt.NDArray[Any], wanted: np.dtype[Any]) -> npt.NDArray[Any]:
    """Floats may be rounded, but not to infinity. Nothing else may change."""
    if array.dtype == wanted:
        return array
    with np.errstate(invalid="ignore", over="ignore"):
        converted = array.astype(wanted)
    if wanted.kind == "f":
        is_kept = np.array_equal(np.isfinite(converted), np.isfinite(array))
    else:
        is_kept = np.array_equal(converted, array)
    if not is_kept:
        raise BadRequest(f"input '{name}' is of type {wanted}, which cannot hold these values")
    return converted


def run_batch(
    run: Callable[[Tensors], Tensors], requests: Sequence[Tensors], most_rows: int
) -> list[Tensors | Exception]:
    """Each request's outputs, or its own error."""
    results: dict[int, Tensors | Exception] = {}
    for group in _groups(requests, most_rows):
        members = [requests[index] for index in group]
        together = _run_together(run, members) if len(members) > 1 else None
        results.update(zip(group, together or [_run_alone(run, m) for m in members], strict=True))
    return [results[index] for index in range(len(requests))]


def _rows(request: Tensors) -> int | None:
    """None unless all inputs agree."""
    extents = {array.shape[0] if array.ndim else None for array in request.values()}
    return extents.pop() if len(extents) == 1 else None


def _groups(requests: Sequence[Tensors], most_rows: int) -> Iterator[list[int]]:
    """Indices of requests that differ only in their first axis. Nothing is ever padded."""
    filling: dict[object, tuple[list[int], int]] = {}
    for index, request in enumerate(requests):
        rows = _rows(request)
        if not rows or rows >= most_rows:
            yield [index]
            continue
        key = tuple(array.shape[1:] for array in request.values())
        group, filled = filling.get(key, ([], 0))
        if filled + rows > most_rows:
            yield group
            group, filled = [], 0
        filling[key] = [*group, index], filled + rows
    yield from (group for group, _ in filling.values())


def _run_alone(run: Callable[[Tensors], Tensors], request: Tensors) -> Tensors | Exception:
    try:
        return run(request)
    except Exception as error:
        # ONNX Runtime's errors have no narrower base.
        return error


def _run_together(
    run: Callable[[Tensors], Tensors], requests: Sequence[Tensors]
) -> list[Tensors | Exception] | None:
    """None if the run fails, or if some output does not have a row for each row given."""
    ends = np.cumsum([_rows(request) or 0 for request in requests])
    joined = {name: np.concatenate([each[name] for each in requests]) for name in requests[0]}
    outputs = _run_alone(run, joined)
    if isinstance(outputs, Exception) or _rows(outputs) != ends[-1]:
        return None
    parts = {name: np.split(array, ends[:-1]) for name, array in outputs.items()}
    return [{name: parts[name][index] for name in parts} for index in range(len(requests))]
