"""Usage: check_compile_errors.py SOURCE COMPILER [FLAG...]

Compiles SOURCE once with MUST_NOT_COMPILE defined. Each line that ends in `// error: TEXT` must be
blamed by the compiler, and must account for one error that has TEXT.
"""

import collections
import re
import subprocess
import sys
from pathlib import Path


def main(source: Path, compiler: list[str]) -> int:
    expected = {
        number: found[1]
        for number, line in enumerate(source.read_text().splitlines(), 1)
        if (found := re.search(r"; +// error: (.+)$", line))
    }
    command = [*compiler, "-fsyntax-only", "-w", "-DMUST_NOT_COMPILE", str(source)]
    output = subprocess.run(command, capture_output=True, text=True).stderr
    errors = re.findall(r"^\S+:\d+: error: .*$", output, re.MULTILINE)

    problems = [] if expected else [f"{source} marks no line"]
    problems += [
        f"{source}:{number} compiles" for number in expected if f"{source}:{number}:" not in output
    ]
    for text, count in collections.Counter(expected.values()).items():
        if (seen := sum(text in error for error in errors)) != count:
            problems.append(f"{seen} errors say '{text}', and {count} should")
    print("\n".join([output, *problems]) if problems else f"{len(expected)} misuses are refused")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
