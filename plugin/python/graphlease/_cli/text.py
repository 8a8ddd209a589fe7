"""Makes names and numbers fit to print."""

import re
from collections.abc import Iterable, Sequence


class InputError(Exception):
    """Something that the user can put right. Its text is all that is shown."""


def printable(text: object) -> str:
    """One line, with nothing that a terminal would act on."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def is_unforeseen(error: BaseException) -> bool:
    """Whether it is one of Python's own, whose text would mean nothing to the user."""
    built_in = (LookupError, ArithmeticError, AttributeError, AssertionError, NameError, TypeError)
    return isinstance(error, (*built_in, MemoryError, RecursionError, UnicodeEncodeError))


def summary_of(error: BaseException) -> str:
    """Without the layers that ONNX Runtime wraps around a message."""
    message = str(error)
    if isinstance(error, UnicodeDecodeError):
        # In place of an error of ONNX Runtime's that quotes a name which is not UTF-8.
        message = error.object.decode(errors="backslashreplace")
    message = message.rpartition("Status Message: ")[2]
    message = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", message)
    message = re.sub(
        r"/\S+\.(?:cc|h):\d+ .*?\)(?: const)?(?: \[with .*?\])? ", "", message, count=1
    )
    return " ".join(message.replace("graphlease: ", "", 1).split()) or type(error).__name__


def shape_text(shape: Iterable[object] | None) -> str:
    return "[...]" if shape is None else f"[{', '.join(map(str, shape))}]"


def size_text(size: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.2f} GiB"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def table(rows: Iterable[Sequence[object]]) -> list[str]:
    """Indented lines, in columns."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
