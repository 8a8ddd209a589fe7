"""The checker, on a small project. CTest runs it on this one, which a bundle lacks."""

import pytest

from tests.docs.check_code_blocks import stray_blocks


@pytest.mark.parametrize(
    ("block", "is_stray"),
    [
        ("Open(1);\nRun(2);", False),
        ("Open(1);\n// ...\nClose(3);", False),
        ("Open(1);\nRun(5);", True),
        ("Open(1);\nClose(3);", True),
        ("Close(3);\n// ...\nOpen(1);", True),
        ("Unbuilt();", True),
    ],
)
def test_only_excerpts_of_built_files_pass(tmp_path, block, is_stray):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/CMakeLists.txt").write_text("add_executable(program built.cc)")
    (tmp_path / "tests/built.cc").write_text("  Open(1);\n  Run(2);\n  Close(3);\n")
    (tmp_path / "tests/other.cc").write_text("Unbuilt();\n")
    (tmp_path / "README.md").write_text(f"Text\n```cpp\n{block}\n```\n")
    assert stray_blocks(tmp_path) == (["README.md:2"] if is_stray else [])
