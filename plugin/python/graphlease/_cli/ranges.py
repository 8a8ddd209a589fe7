"""Reads the ranges in --shape, as in 1x8..256, and draws shapes from them."""

import math
import random
import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

from graphlease._cli.model_file import Input
from graphlease._cli.shapes import Entry, entries_of, names_in
from graphlease._cli.text import InputError

_TO = r"\s*(?:\.\.[.=]?|[-:~\u2013]|to)\s*"
_BY = r"\s*(?:\.\.|[:/]|step|by)\s*"
_RANGE = rf"(?P<first>\d+){_TO}(?P<last>\d+)(?:{_BY}(?P<step>\d+))?"
_OPEN_RANGE = r"\d*\.\.\.?\d*"
_HINT = "write a range as 8..256, or with a step as 512..960:32"
# Numbers from this one on stand in for ranges while the shapes are read. No extent is as large.
_STAND_IN = 10**30
_MOST_DIGITS = 18


class Ranges:
    """Each range varies by itself, but inputs with the same one share its extent."""

    def __init__(self, arguments: Sequence[str], inputs: Mapping[str, Input]) -> None:
        names = names_in(inputs)
        # As they were typed.
        self.texts: list[str] = []
        self._found: list[range] = []
        self._entries = [e for argument in arguments for e in self._read(argument, names)]
        self._variables: dict[int, Hashable] = {}
        self._extents: dict[Hashable, range] = {}
        for name, shape in self._entries:
            seen: Counter[range] = Counter()
            for number in filter(self._stands_in, shape):
                extents = self._found[number - _STAND_IN]
                seen[extents] += 1
                is_axis = bool(name) and name not in inputs
                self._variables[number] = variable = (is_axis and name, extents, seen[extents])
                self._extents[variable] = extents

    def draw(self, most: int) -> list[list[Entry]]:
        """That many different choices, or all that there are, always in the same order."""
        count = min(most, math.prod(map(len, self._extents.values())))
        generator = random.Random(0)
        choices: dict[tuple[int, ...], None] = {}
        while len(choices) < count:
            choices[tuple(map(generator.choice, self._extents.values()))] = None
        return [self._with(dict(zip(self._extents, each, strict=True))) for each in choices]

    def _stands_in(self, number: int) -> bool:
        return 0 <= number - _STAND_IN < len(self._found)

    def _with(self, extents: Mapping[Hashable, int]) -> list[Entry]:
        def extent(number: int) -> int:
            return extents[self._variables[number]] if number in self._variables else number

        return [(name, tuple(map(extent, shape))) for name, shape in self._entries]

    def _read(self, argument: str, names: Sequence[str]) -> list[Entry]:
        # A name may look like a range, as "input_1:0" does.
        known = "".join(f"{re.escape(name)}|" for name in sorted(names, key=len, reverse=True))
        name = rf"""(?<![^\s,;|{{"'])(?:{known}[^\s,;|=]+(?=["']?\s*=))(?=["']?\s*[:=\[(])"""
        before = len(self._found)
        text = re.sub(rf"(?P<name>{name})|{_RANGE}|{_OPEN_RANGE}", self._replace, argument)
        try:
            return entries_of(text, names)
        except InputError:
            if len(self._found) == before:
                raise
            raise InputError(f"'{argument}' is not a shape: {_HINT}, as in 1x8..256") from None

    def _replace(self, match: re.Match[str]) -> str:
        if match["name"] is not None:
            return match["name"]
        if match["first"] is None:
            raise InputError(f"the range '{match[0]}' needs both ends: {_HINT}")
        words = (match["first"], match["last"], match["step"] or "1")
        if max(map(len, words)) > _MOST_DIGITS:
            raise InputError(f"the range '{match[0]}' is too much for any memory")
        first, last, step = map(int, words)
        if last < first:
            raise InputError(f"the range '{match[0]}' ends before it begins: {_HINT}")
        if step == 0:
            raise InputError(f"the range '{match[0]}' has a step of zero")
        self.texts.append(match[0])
        self._found.append(range(first, last + 1, step))
        return str(_STAND_IN + len(self._found) - 1)
