"""Fails if a C++ block in the README or docs/ is not an excerpt of a file that the build compiles.

White space does not count, and a line `// ...` stands for any amount of code.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]
_BLOCK = re.compile(r"^ *```(?:cpp|c\+\+|cxx|cc|cuda)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
_GAP = re.compile(r"^ *// \.\.\.$", re.MULTILINE)


def _squeezed(code: str) -> str:
    return "".join(code.split())


def _is_built(source: Path, root: Path) -> bool:
    """Whether the nearest CMakeLists.txt names it."""
    for folder in source.relative_to(root).parents:
        if (lists := root / folder / "CMakeLists.txt").exists():
            return re.search(rf"\b{re.escape(source.stem)}\b", lists.read_text()) is not None
    return False


def _compiled_sources(root: Path) -> Iterator[Path]:
    yield from (root / "include").rglob("*.h")
    for folder in ("samples", "tests"):
        for source in (root / folder).rglob("*.c[cu]"):
            if _is_built(source, root):
                yield source


def _is_excerpt(block: str, source: str) -> bool:
    position = 0
    for part in map(_squeezed, _GAP.split(block)):
        position = source.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return True


def stray_blocks(root: Path) -> list[str]:
    """Where each block starts that is in no compiled source."""
    sources = [_squeezed(path.read_text()) for path in _compiled_sources(root)]
    strays = []
    for page in [root / "README.md", *sorted((root / "docs").rglob("*.md"))]:
        text = page.read_text()
        for block in _BLOCK.finditer(text):
            if not any(_is_excerpt(block[1], source) for source in sources):
                line = text.count("\n", 0, block.start()) + 1
                strays.append(f"{page.relative_to(root)}:{line}")
    return strays


if __name__ == "__main__":
    places = stray_blocks(_ROOT)
    for place in places:
        print(f"{place}: copy this block from a compiled file under samples/ or tests/")
    sys.exit(1 if places else 0)
