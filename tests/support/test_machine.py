"""A sample's test must see the same output under the sanitizer as without it."""

import pytest

from tests.support import machine


@pytest.fixture(autouse=True)
def sanitizer(tmp_path, monkeypatch):
    script = tmp_path / "sanitizer"
    script.write_text('echo "========= BANNER"; "$@"; s=$?; echo "========= SUMMARY"; exit $s')
    monkeypatch.setenv("GRAPHLEASE_SANITIZER", f"sh '{script}'")


def test_the_sanitizers_lines_are_left_out():
    assert machine.run_on_gpu(["echo", "an answer"]) == "an answer\n"


def test_a_failure_shows_them():
    with pytest.raises(RuntimeError, match="========= SUMMARY"):
        machine.run_on_gpu(["false"])
