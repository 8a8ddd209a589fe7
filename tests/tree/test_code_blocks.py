"""The checker, on a small project. CTest runs it on this one, which a bundle lacks."""

import pytest

from tests.tree.check_code_blocks import untested_examples

PROJECT = {
    "CMakeLists.txt": "add_executable(program built.cc)",
    "built.cc": "  Open(1);\n  Run(2);\n  Close(3);\n",
    "other.cc": "Unbuilt();\n",
    "test_it.py": 'import used\nshell("tool --fast model")\n',
    "used.py": "start()\nwork()\nstop()\n",
    "unused.py": 'shell("tool --unused")\n',
}


@pytest.mark.parametrize(
    ("language", "block", "is_tested"),
    [
        ("cpp", "Open(1);\nRun(2);", True),
        ("cpp", "Open(1);\n// ...\nClose(3);", True),
        ("cpp", "Open(1);\nRun(5);", False),
        ("cpp", "Open(1);\nClose(3);", False),
        ("cpp", "Close(3);\n// ...\nOpen(1);", False),
        ("cpp", "Unbuilt();", False),
        ("python", "start()\n# ...\nstop()", True),
        ("python", "start()\nstop()", False),
        ("python", 'shell("tool --unused")', False),
        ("cmake", "add_executable(program built.cc)", True),
        ("cmake", "add_executable(program other.cc)", False),
        ("sh", "# Both work.\ntool --fast \\\n  model  # quickly\nA=1 ./dev test", True),
        ("sh", "tool --fast", False),
        ("sh", "tool --unused", False),
        ("text", "Any output.", True),
        ("rust", "open();", False),
    ],
)
def test_only_tested_examples_pass(tmp_path, language, block, is_tested):
    (tmp_path / "tests").mkdir()
    for name, text in PROJECT.items():
        (tmp_path / "tests" / name).write_text(text)
    (tmp_path / "README.md").write_text(f"Text\n```{language}\n{block}\n```\n")
    places = [finding.split(": ")[0] for finding in untested_examples(tmp_path)]
    assert places == ([] if is_tested else ["README.md:2"])
