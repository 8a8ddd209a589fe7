"""The table of docs/shapes.md, and the inputs behind it."""

import numpy as np
import pytest

from tests.benchmarks import new_shapes


def test_the_page_is_as_the_command_writes_it():
    page = new_shapes.PAGE.read_text()
    assert new_shapes.filled(page, {}) == page


def test_a_new_row_replaces_only_its_own():
    page = new_shapes.PAGE.read_text()
    times = new_shapes.Times([1_000_000, 2_000_000, 6_000_000], replayed=[7000])
    row = new_shapes.row("piper", times, "L4")
    before, after = (
        [line.split() for line in text.splitlines() if "--" not in line]
        for text in (page, new_shapes.filled(page, {"piper": row}))
    )
    (changed,) = (new for old, new in zip(before, after, strict=True) if new != old)
    assert " ".join(changed).endswith("phonemes | 2,000 | 3,000 | | 7 | L4 |")


@pytest.mark.parametrize("name", ["piper", "ocr-detector"])
def test_no_shape_comes_twice(name):
    feeds = new_shapes.MODELS[name].make_feeds(np.random.default_rng(0))
    shapes = [tuple(array.shape for array in feed.values()) for feed in feeds]
    assert len(set(shapes)) == len(shapes) > 20


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(OSError, match=r"ocr-detector/model\.onnx is missing"):
        new_shapes.MODELS["ocr-detector"].locate(tmp_path, "ocr-detector")
