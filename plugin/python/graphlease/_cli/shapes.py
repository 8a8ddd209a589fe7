"""Settles a shape for each input, from what the user gave and what the model declares."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

from graphlease._cli.model_file import Input
from graphlease._cli.text import InputError, shape_text

Shape = tuple[int, ...]
# The name of an input or an axis, or none, and its shape.
Entry = tuple[str, Shape]

_MOST_BYTES = 2**62
_UNNAMED = "?"
_DEFAULT_LENGTH = 32
_DEFAULT_SIDE = 224
_DEFAULT_CHANNELS = 3
# One second of speech.
_DEFAULT_SAMPLES = 16000


_TIMES = r"\s*[xX\u00d7*]\s*"
# With one kind of separator, so that "1x8,2x8" is two shapes.
_SHAPE = (
    rf"(?:\[[^\]]*\]|\([^)]*\)|\d+(?:{_TIMES}\d+)+|\d+(?:\s*,\s*\d+)+|\d+(?:\s+\d+)*)"
    rf"(?!{_TIMES}\d)(?=$|[\s,;|])"
)


def unbracketed(text: str) -> str:
    text = text.strip()
    return text[1:-1].strip() if text[:1] + text[-1:] in ("[]", "()") else text


def parse_shape(text: str) -> Shape:
    """1x128, 1,128, [1, 128] or (1, 128); [] for a scalar."""
    inner = unbracketed(text).removesuffix(",")
    words = re.split(r"\s*[xX\u00d7*,]\s*|\s+", inner) if inner else []
    if not text.strip() or not all(word.isdecimal() and len(word) < 100 for word in words):
        raise InputError(f"'{text}' is not a shape: write it as 1x128, 1,128 or [1, 128]")
    return tuple(map(int, words))


def entries_of(argument: str, names: Iterable[str]) -> list[Entry]:
    """The names and shapes of "ids=1x8", or of a list as the option prepare_shapes takes it."""
    # A name may hold any character, so those of the model are tried first.
    known = "".join(f"{re.escape(name)}|" for name in sorted(names, key=len, reverse=True) if name)
    name = rf"""["']?(?P<name>{known}[^\s\d,;|:=\[("'][^\s,;|:=\[("']*)["']?"""
    entry = re.compile(rf"(?:{name}\s*(?:[:=]\s*|(?=[\[(])))?(?P<shape>{_SHAPE})[\s,;|]*")
    text = argument.strip()
    text = text[1:-1].strip() if text[:1] + text[-1:] == "{}" else text
    found, position = [], 0
    while match := entry.match(text, position):
        found.append((match["name"] or "", match["shape"]))
        position = match.end()
    if found and position == len(text):
        return [(each, parse_shape(shape)) for each, shape in found]
    one_name, _, shape = argument.rpartition("=")
    return [(one_name, parse_shape(shape))]


def names_in(inputs: Mapping[str, Input]) -> list[str]:
    """Those of the tensors, and then of their named axes."""
    tensors = [each for each in inputs.values() if each.is_tensor]
    axes = {a for each in tensors for a in each.axes or () if isinstance(a, str)}
    return [*(each.name for each in tensors), *sorted(axes - {_UNNAMED})]


class Shapes:
    """Inputs that share a named axis share its extent."""

    def __init__(self, inputs: Mapping[str, Input]) -> None:
        self._inputs = {name: each for name, each in inputs.items() if each.is_tensor}
        self._given: dict[str, Shape] = {}
        self.extents: dict[str, int] = {}

    def give(self, name: str, shape: Shape) -> None:
        axes = self._inputs[name].axes
        if math.prod(filter(None, shape)) * self._inputs[name].dtype.itemsize >= _MOST_BYTES:
            raise InputError(
                f"input '{name}' of shape {shape_text(shape)} is too much for any memory"
            )
        if self._given.setdefault(name, shape) != shape:
            both = f"{shape_text(self._given[name])} and {shape_text(shape)}"
            raise InputError(f"input '{name}' was given two shapes, {both}")
        if axes is None:
            return
        if not _fits(shape, axes):
            raise InputError(
                f"input '{name}' has shape {shape_text(axes)}, not {shape_text(shape)}"
            )
        for axis, extent in zip(axes, shape, strict=True):
            if isinstance(axis, str) and axis != _UNNAMED:
                self.extents.setdefault(axis, extent)

    def offer(self, name: str, shape: Shape) -> None:
        """Gives the shape if the input has none yet, and can take it."""
        axes = self._inputs[name].axes
        if self._is_open(name) and (axes is None or _fits(shape, axes)):
            self.give(name, shape)

    def give_entries(self, entries: Sequence[Entry]) -> None:
        """Those of --shape. A shape without a name serves what the others leave open."""
        # Inputs, then axes, then the rest.
        for name, shape in sorted(entries, key=lambda e: (e[0] not in self._inputs, not e[0])):
            if name in self._inputs:
                self.give(name, shape)
            elif name:
                self._give_axis(name, shape)
            else:
                self._give_to_all(shape)

    def settle(self) -> tuple[dict[str, Shape], set[str]]:
        """The shapes of all inputs that have a rank, and the inputs with a guessed extent."""
        guessed = {name for name in self._inputs if self._is_open(name)}
        # The mask of a decoder covers its cache and its new tokens, so those come first.
        for name in sorted(self._inputs, key=lambda name: _is_mask(self._inputs[name])):
            if name not in self._given and self._inputs[name].axes is not None:
                self.give(name, self._complete(self._inputs[name]))
        shapes = {name: self._given[name] for name in self._inputs if name in self._given}
        return shapes, guessed & shapes.keys()

    def past_length(self) -> int:
        """Of a decoder's cache that grows, or zero."""
        inputs = self._inputs.values()
        lengths = {axis for each in inputs if _is_cache(each) for axis in (each.axes or ())[2:3]}
        # A cache that is as long as its mask has room for the new tokens already.
        lengths -= {axis for each in inputs if _is_mask(each) for axis in each.axes or ()}
        return next((n for axis, n in self.extents.items() if _is_past(axis) or axis in lengths), 0)

    def token_count(self) -> int:
        """The length of the first input that looks like [batch, tokens]."""
        for name, declared in self._inputs.items():
            shape = self._given.get(name, ())
            if len(shape) == 2 and declared.dtype.kind == "i":
                return shape[1]
        return _DEFAULT_LENGTH

    def _is_open(self, name: str) -> bool:
        axes = self._inputs[name].axes
        return name not in self._given and (
            axes is None or any(isinstance(a, str) and a not in self.extents for a in axes)
        )

    def _give_axis(self, name: str, shape: Shape) -> None:
        if name not in names_in(self._inputs):
            known = ", ".join(names_in(self._inputs)) or "none"
            raise InputError(f"the model has no input or axis '{name}'; it has {known}")
        if len(shape) != 1:
            raise InputError(f"'{name}' is an axis, and takes one number, not {shape_text(shape)}")
        if (earlier := self.extents.setdefault(name, shape[0])) != shape[0]:
            raise InputError(f"axis '{name}' was given two extents, {earlier} and {shape[0]}")

    def _give_to_all(self, shape: Shape) -> None:
        left = [each for name, each in self._inputs.items() if name not in self._given]
        fitting = [each.name for each in left if each.axes is None or _fits(shape, each.axes)]
        if not fitting:
            declared = ", ".join(f"{each.name} {shape_text(each.axes or ())}" for each in left)
            raise InputError(
                f"{shape_text(shape)} fits no input that is left: {declared or 'none'}"
            )
        for name in fitting:
            self.give(name, shape)

    def _complete(self, declared: Input) -> Shape:
        shape = []
        for position, axis in enumerate(declared.axes or ()):
            if isinstance(axis, int):
                shape.append(axis)
            elif axis in self.extents:
                shape.append(self.extents[axis])
            else:
                shape.append(self._guess(declared, position, axis.lower()))
        return tuple(shape)

    def _guess(self, declared: Input, position: int, axis: str) -> int:
        rank = len(declared.axes or ())
        covers_cache = _is_mask(declared) and 0 < position == rank - 1 and self.past_length() > 0
        if covers_cache or "+" in axis or "total" in axis:
            return self.past_length() + self.token_count()
        for other, shape in self._given.items():
            axes = self._inputs[other].axes or ()
            is_alike = len(axes) == rank and self._inputs[other].dtype == declared.dtype
            if is_alike and isinstance(axes[position], str):
                return shape[position]
        if position == 0 or "batch" in axis:
            return 1
        name = declared.name.lower()
        if rank == 4 and not _is_cache(declared) and not _is_mask(declared):
            last = (declared.axes or ())[-1]
            channels_are_last = last in (1, 3, 4) or "channel" in str(last).lower()
            is_channels = position == (3 if channels_are_last else 1)
            return _DEFAULT_CHANNELS if is_channels else _DEFAULT_SIDE
        if rank == 2 and declared.dtype.kind == "f" and re.search("input_values|wav|audio", name):
            return _DEFAULT_SAMPLES
        return _DEFAULT_LENGTH


def _is_mask(declared: Input) -> bool:
    return "mask" in declared.name.lower()


def _is_cache(declared: Input) -> bool:
    return re.search("past|cache|key", declared.name.lower()) is not None


def _is_past(axis: str) -> bool:
    return "past" in axis.lower() and "+" not in axis


def _fits(shape: Shape, axes: Sequence[int | str]) -> bool:
    return len(shape) == len(axes) and all(
        isinstance(axis, str) or axis == extent for axis, extent in zip(axes, shape, strict=True)
    )
