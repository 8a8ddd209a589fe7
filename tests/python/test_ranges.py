"""Ranges in `graphlease bench --shape`."""

import re

import numpy as np
import pytest

from graphlease._cli.model_file import Input
from graphlease._cli.ranges import Ranges
from tests.plugin import models
from tests.python import helpers

INPUTS = {
    name: Input(name, np.dtype(np.float32), axes, "float32")
    for name, axes in [
        ("ids", ("batch", "length")),
        ("mask", ("batch", "total")),
        ("input_1:0", (1, "height", "width")),
        ("layer2-3", ("batch",)),
    ]
}


def drawn(*arguments, most=1000):
    return [dict(entries) for entries in Ranges(arguments, INPUTS).draw(most)]


@pytest.mark.parametrize(
    "text",
    [
        *("ids=1x8..10", "ids=1x8...10", "ids=1x8-10", "ids=1x8:10", "ids=1x8\u201310"),
        *("ids=1,8..10", "ids=[1, 8 .. 10]", "ids=(1, 8 to 10)", "ids:1x8:10", "ids[1,8-10]"),
        *("{'ids': [1, 8..10]}", "ids=1x8..=10", "ids=1..1x8..10"),
    ],
)
def test_a_range_has_both_its_ends(text):
    assert sorted(each["ids"] for each in drawn(text)) == [(1, 8), (1, 9), (1, 10)]


@pytest.mark.parametrize("text", ["32..100:32", "32:96:32", "32-96/32", "32 to 96 step 32"])
def test_a_range_may_have_a_step(text):
    assert sorted(each["length"] for each in drawn(f"length={text}")) == [(32,), (64,), (96,)]


def test_ranges_vary_apart_but_inputs_share_an_equal_one():
    assert len({each["input_1:0"] for each in drawn("input_1:0=1x1..3x1..3")}) == 9
    assert len(drawn("height=1..3,width=1..3")) == 9
    shared = drawn("ids=1..2x5..9", "mask=1..2x5..9")
    assert len(shared) == 10 and all(each["ids"] == each["mask"] for each in shared)


def test_a_name_is_no_range():
    assert drawn("input_1:0:1x2x3", "layer2-3=4") == [{"input_1:0": (1, 2, 3), "layer2-3": (4,)}]


def test_a_draw_is_of_different_shapes_and_always_the_same():
    text = f"ids=1..{10**17}x1..{10**17}"
    shapes = [each["ids"] for each in drawn(text, most=50)]
    assert len(set(shapes)) == 50 and shapes[:5] == [each["ids"] for each in drawn(text, most=5)]


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("--shape 1x64..8", "'64..8' ends before it begins"),
        ("--shape 1x8..", "'8..' needs both ends"),
        ("--shape 1x..8", "'..8' needs both ends"),
        ("--shape 1x8..64:0", "step of zero"),
        ("--shape 1x8..64y", "'1x8..64y' is not a shape"),
        ("--shape 1x8..1x64", "'8..1' ends before it begins"),
        ("--shape length=8..64", "no input or axis 'length'"),
        ("--shape input_ids=8..64", "has shape [batch_size, sequence_length]"),
        (f"--shape 1x8..{10**15}", "too much"),
        (f"--shape 1x8..{10**30}", "too much"),
        ("--shape 1x8..64 --distinct 0", "above zero"),
        ("--shape 1x8..64 --distinct 1000000000", "at most 10,000"),
        ("--shape 1x8 --distinct 5", "give a range"),
    ],
)
def test_a_bad_range_gets_one_line(cli, words, reason):
    assert reason in cli.error("bench", helpers.bert_like(), *words.split())


@pytest.mark.parametrize("command", ["explain", "check"])
def test_other_commands_take_one_shape(cli, command):
    assert "only `bench`" in cli.error(command, helpers.bert_like(), "--shape", "1x8-64")


@pytest.mark.gpu
def test_new_and_repeated_shapes_are_counted_apart(cli):
    output = cli.output("bench", helpers.bert_like(), "--shape=input_ids=2x3..9", "--runs=10")
    assert re.search(r"attention_mask +int64 +\[2, 3\.\.9\]", output)
    counts = re.findall(r"^  (new|second run|repeated) +(\d+) ", output, re.MULTILINE)
    assert counts == [("new", "6"), ("second run", "6"), ("repeated", "10")]
    assert "Not every run replayed" not in output


@pytest.mark.gpu
def test_a_shape_that_the_model_refuses_is_named(cli):
    b = models.Builder()
    model = b.model(b.op("Neg", b.op("Reshape", b.input("x", ["n"]), np.array([-1, 4]))))
    assert re.search(r"on x \[[567]\].*a step", cli.error("bench", model, "--shape=4..8"))
    assert "over 2 shapes" in cli.output("bench", model, "--shape=4..12:4", "--runs=3")
