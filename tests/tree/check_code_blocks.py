"""Fails if an example in the README or docs/ is not compiled or run by a test.

A C++, Python or CMake block must be an excerpt of a file that is. White space does not count, and
a line `// ...` or `# ...` stands for any amount of code. Each command of a shell block must stand
as a string in a test, unless it is the project's own tooling, which test_commands.py tries.
"""

import ast
import dataclasses
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]
_BLOCK = re.compile(r"^ *```(\S*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
_GAP = re.compile(r"^ *(?://|#) \.\.\.$", re.MULTILINE)
_TOOLING = re.compile(r"(\w+=\S+ )*(\./dev|bundle/run) ")
_SHELLS = ("sh", "bash", "shell")
_NOT_CODE = ("", "text", "json", "mermaid", "dot")


@dataclasses.dataclass(frozen=True)
class Block:
    place: str
    language: str
    text: str

    def commands(self) -> list[str]:
        """Those of a shell block, without comments."""
        lines = self.text.replace("\\\n", "").splitlines() if self.language in _SHELLS else []
        commands = (" ".join(re.sub(r"(^|\s)#.*", "", line).split()) for line in lines)
        return [command for command in commands if command]


def blocks(root: Path) -> Iterator[Block]:
    for page in [root / "README.md", *sorted((root / "docs").rglob("*.md"))]:
        text = page.read_text()
        for block in _BLOCK.finditer(text):
            line = text.count("\n", 0, block.start()) + 1
            yield Block(f"{page.relative_to(root)}:{line}", block[1], block[2])


def is_tooling(command: str) -> bool:
    return _TOOLING.match(command) is not None


def _files(root: Path, pattern: str) -> list[Path]:
    return [path for folder in ("samples", "tests") for path in (root / folder).rglob(pattern)]


def _names(text: str, source: Path) -> bool:
    return re.search(rf"\b{re.escape(source.stem)}\b", text) is not None


def _is_built(source: Path, root: Path) -> bool:
    """Whether the nearest CMakeLists.txt names it or globs it, or a test builds it."""
    path = source.relative_to(root).as_posix()
    if any(f'"{path}"' in test.read_text() for test in _files(root, "test_*.py")):
        return True
    for folder in source.relative_to(root).parents:
        if (lists := root / folder / "CMakeLists.txt").exists():
            text = lists.read_text()
            return _names(text, source) or any(map(source.match, re.findall(r"\*\w+\.cc", text)))
    return False


def _compiled_files(root: Path) -> list[Path]:
    built = [source for source in _files(root, "*.c[cu]") if _is_built(source, root)]
    return [*(root / "include").rglob("*.h"), *built]


def _executed_files(root: Path) -> list[Path]:
    """The tests, and the modules and samples that they name."""
    tests = _files(root, "test_*.py")
    text = "\n".join(test.read_text() for test in tests)
    return [source for source in _files(root, "*.py") if source in tests or _names(text, source)]


_SOURCES: dict[str, Callable[[Path], list[Path]]] = {
    **dict.fromkeys(("cpp", "c++", "cxx", "cc", "cuda"), _compiled_files),
    **dict.fromkeys(("python", "py"), _executed_files),
    "cmake": lambda root: _files(root, "CMakeLists.txt"),
}


def _squeezed(code: str) -> str:
    return "".join(code.split())


def _is_excerpt(block: str, source: str) -> bool:
    position = 0
    for part in map(_squeezed, _GAP.split(block)):
        position = source.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return True


def _tested_commands(root: Path) -> set[str]:
    return {
        " ".join(line.split())
        for file in _executed_files(root)
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        for line in node.value.splitlines()
    }


def untested_examples(root: Path) -> Iterator[str]:
    sources = {
        find: [_squeezed(path.read_text()) for path in find(root)]
        for find in set(_SOURCES.values())
    }
    tested_commands = _tested_commands(root)
    for block in blocks(root):
        if find := _SOURCES.get(block.language):
            if not any(_is_excerpt(block.text, source) for source in sources[find]):
                yield f"{block.place}: copy this block from a tested file under samples/ or tests/"
        elif block.language not in _SHELLS + _NOT_CODE:
            yield f"{block.place}: nothing tests a block of {block.language}"
        for command in block.commands():
            if not is_tooling(command) and command not in tested_commands:
                yield f"{block.place}: no test runs: {command}"


if __name__ == "__main__":
    sys.exit("\n".join(untested_examples(_ROOT)) or 0)
