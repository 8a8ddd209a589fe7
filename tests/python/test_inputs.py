"""What the commands take, what they make up, and how they refuse the rest."""

import argparse
import json

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto

from graphlease._cli import made_up
from graphlease._cli.request import Request
from tests.plugin import models
from tests.python import helpers

COMMANDS = ["explain", "check", "bench"]


def shapes(cli, model, *words):
    inputs = json.loads(cli.output("explain", model, *words, "--format", "json"))["inputs"]
    return {each["name"]: (each["shape"], each["shape_guessed"]) for each in inputs}


def arrays(cli, model, *shape, seed=0, inputs=None):
    path = cli.save(model)
    arguments = argparse.Namespace(model=path, inputs=inputs, shape=shape, value=[], option=[])
    return Request(arguments).arrays(seed)


@pytest.mark.parametrize(
    "words",
    [
        *(["--shape", f"ids={text}"] for text in ("3x128", "3X128", "3,128", "3, 128", "3 128")),
        *(["--shape", f"ids={text}"] for text in ("[3, 128]", "(3, 128)", " 3 \u00d7 128 ")),
        ["--shape", "ids=[3,", "128]"],
        ["--shape=ids=3,", "128"],
        ["--shape", "3x128"],
        ["--shape", "batch=3", "--shape", "length=128"],
        ["--shape", "mask=3x128", "--shape", "ids=3x128"],
        # As the option prepare_shapes takes them.
        *(["--shape", text] for text in ("batch=3,length=128", "batch:3 length:128", "ids:3x128")),
        *(["--shape", text] for text in ("ids:3,128,mask:3,128", "ids[3,128], mask[3,128];")),
        *(["--shape", text] for text in ("ids=3 128 mask=3 128", "batch=3 3 x 128")),
        ["--shape", "{'ids': [3, 128], \"mask\": (3, 128)}"],
        ["--shape", "batch=3,", "length=128"],
    ],
    ids=" ".join,
)
def test_the_ways_to_type_a_shape(cli, words):
    assert shapes(cli, models.encoder(), *words) == dict.fromkeys(
        ["ids", "mask"], ([3, 128], False)
    )


def test_axes_left_open_are_guessed_and_marked(cli):
    assert shapes(cli, models.encoder(), "--shape", "length=9")["ids"] == ([1, 9], True)


@pytest.mark.parametrize(
    ("name", "axes", "guess"),
    [
        ("pixels", ["n", "num_channels", "height", "width"], [1, 3, 224, 224]),
        ("pixels", ["n", "c", "h", "w"], [1, 3, 224, 224]),
        ("pixels", ["n", "h", "w", 3], [1, 224, 224, 3]),
        ("pixels", ["n", "h", "w", "channels"], [1, 224, 224, 3]),
        ("input_values", ["batch", "sequence_length"], [1, 16000]),
    ],
)
def test_images_and_sounds_get_usual_sizes(cli, name, axes, guess):
    b = models.Builder()
    assert shapes(cli, b.model(b.op("Relu", b.input(name, axes)))) == {name: (guess, True)}


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["--shape", "x=1xbanana"], "'1xbanana' is not a shape"),
        (["--shape", "x=-1x64"], "is not a shape"),
        (["--shape", "x=1.5x64"], "is not a shape"),
        (["--shape", "x=1xx64"], "is not a shape"),
        (["--shape", "x=[1, 64"], "is not a shape"),
        (["--shape", "x="], "is not a shape"),
        (["--shape", "x=64"], "input 'x' has shape [rows, 64], not [64]"),
        (["--shape", "x=1x65"], "input 'x' has shape [rows, 64], not [1, 65]"),
        (["--shape", "1x65"], "fits no input"),
        (["--shape", "y=1x64"], "no input or axis 'y'; it has x, rows"),
        (["--shape", "rows=1x2"], "takes one number"),
        (["--shape", "x=1x64", "--shape", "x=2x64"], "two shapes"),
        (["--shape", "x=1x64", "--shape", "rows=2"], "two extents"),
        (["--shape", "rows=2", "--shape", "x=1x64"], "two extents"),
        (["--shape", "rows=2,columns=3"], "no input or axis 'columns'"),
        (["--shape", "x:1x64; x:2x64"], "two shapes"),
        (["--shape", f"x={10**20}x64"], "too much"),
        (["--shape", f"rows={10**20}"], "too much"),
        (["--value", "x=one"], "is not a value"),
        (["--value", "x=1,2"], "was given 2 numbers"),
        (["--value", "y=1"], "inputs are x"),
        (["--option", "precision"], "NAME=VALUE"),
        (["--option", "precision=fp3"], "fp3"),
        (["--option", "user_compute_stream=99999"], "address"),
        (["--inputs", "absent.npz"], "cannot read absent.npz: No such file"),
        (["--format", "xml"], "invalid choice"),
        (["--frobnicate"], "unrecognized"),
    ],
    ids=str,
)
def test_a_bad_argument_gets_one_line(cli, words, reason):
    assert reason in cli.error("explain", models.perceptron(), *words)


def test_a_bad_command_gets_one_line(cli):
    assert "COMMAND" in cli.error()
    assert "invalid choice" in cli.error("explian")
    assert "above zero" in cli.error("bench", models.counter(), "--runs", "0")
    assert "1e-3" in cli.error("check", models.counter(), "--tolerance", "nan")


def test_shapes_that_the_model_cannot_take_name_the_node(cli):
    line = cli.failed_plan(models.encoder(), "--shape", "ids=2x8", "--shape", "mask=2x9")
    assert "cannot plan for these inputs: Add node" in line


@pytest.mark.parametrize("command", COMMANDS)
def test_a_bad_file_gets_one_line(cli, tmp_path, command):
    model = models.perceptron()
    assert "No such file" in cli.error(command, tmp_path / "absent.onnx")
    assert "Is a directory" in cli.error(command, tmp_path)
    assert "is empty" in cli.error(command, b"")
    assert "git lfs pull" in cli.error(command, b"version https://git-lfs.github.com/spec/v1\n")
    for content in (b"<!DOCTYPE html>", b"PK\x03\x04", b'{"a": 1}', bytes(100)):
        assert "is not an ONNX model" in cli.error(command, content)
    for length in (1, 2, len(model) // 2, len(model) - 1):
        assert "is truncated" in cli.error(command, model[:length])


@pytest.mark.parametrize("command", COMMANDS)
def test_external_data_must_be_whole(cli, tmp_path, command):
    path, data = tmp_path / "model.onnx", tmp_path / "poids é.bin"
    proto = onnx.load_from_string(models.perceptron())
    onnx.save(proto, path, save_as_external_data=True, location=data.name)
    data.write_bytes(data.read_bytes()[:-1])
    assert f"{data}, is truncated" in cli.error(command, path)
    data.unlink()
    assert f"{data}, is missing" in cli.error(command, path)


def test_a_model_that_onnx_runtime_refuses_gets_one_line(cli):
    b = models.Builder()
    assert "Frobnicate" in cli.error("explain", b.model(b.op("Frobnicate", b.input("x", [2]))))


@pytest.mark.parametrize(
    "node",
    [
        "Gather<axis = 7>(t, i)",
        "Gather<axis = -7>(t, i)",
        "Gather(t)",
        "com.microsoft.EmbedLayerNormalization(i)",
    ],
)
def test_a_malformed_node_gets_onnx_runtimes_reason(cli, node):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'
        f"g (int64[2] i) => (float[2] y) <float[2] t = {{1, 2}}> {{ y = {node} }}"
    )
    assert "cannot open" in cli.error("explain", model.SerializeToString())


def test_no_damage_to_a_file_shows_a_message_of_pythons(cli):
    b = models.Builder()
    found = b.op("Gather", b.weight(3, 2), b.input("ids", ["n"], TensorProto.INT64), axis=0)
    model = b.model(b.op("Reshape", models.on_cpu(b, found), b.op("Shape", found)))
    for position in range(len(model)):
        damaged = bytearray(model)
        damaged[position] ^= (0x01, 0x10, 0x80)[position % 3]
        outcome = cli.run("explain", bytes(damaged))
        assert outcome.status in (0, 2) and "internal check" not in outcome.err, position


def test_a_fault_of_ours_is_named_as_one(cli, monkeypatch):
    monkeypatch.setattr(made_up, "table_sizes", lambda graph: [][0])
    line = cli.error("explain", models.counter())
    assert "bug in graphlease" in line and "request.py:" in line and "list index" not in line


def test_an_npz_gives_some_inputs_and_the_rest_follow(cli, tmp_path):
    ids = np.asfortranarray(np.arange(6, dtype=np.int32).reshape(2, 3))
    np.savez(tmp_path / "my inputs.npz", ids=ids)
    made = arrays(cli, models.encoder(), inputs=tmp_path / "my inputs.npz")
    assert made["ids"].dtype == np.int64 and np.array_equal(made["ids"], ids)
    assert made["mask"].shape == (2, 3)


@pytest.mark.parametrize(
    ("stored", "reason"),
    [
        ({"arr_0": np.zeros((1, 2))}, "names 'arr_0', and the model's inputs are ids, mask"),
        ({"ids": np.zeros(2, np.int64)}, "has shape [batch, length], not [2]"),
        ({"ids": np.full((1, 2), 0.5)}, "cannot hold"),
        ({"ids": np.full((1, 2), "1")}, "cannot hold"),
        ({"ids": np.full((1, 2), None)}, "cannot read"),
    ],
)
def test_a_bad_npz_gets_one_line(cli, tmp_path, stored, reason):
    np.savez(path := tmp_path / "inputs.npz", **stored)
    assert reason in cli.error("explain", models.encoder(), "--inputs", path)
    path.write_bytes(path.read_bytes()[:-30])
    assert "truncated" in cli.error("explain", models.encoder(), "--inputs", path)


def test_made_up_tokens_are_valid_and_differ_by_seed(cli):
    made = arrays(cli, models.encoder(), "8x200")
    assert set(made["ids"].flat) == set(range(models.VOCABULARY))
    assert (made["mask"] == 1).all()
    later = arrays(cli, models.encoder(), "8x200", seed=2)
    assert not np.array_equal(made["ids"], later["ids"])
    assert np.argwhere(later["mask"] == 0).tolist() == [[7, 198], [7, 199]]
    assert not arrays(cli, helpers.bert_like())["token_type_ids"].any()


def test_a_made_up_cache_is_empty_under_the_padding(cli):
    b = models.Builder()
    model = b.model(b.op("Relu", b.input("past_key", [2, 1, 9, 1])))
    assert arrays(cli, model)["past_key"].all()
    later = arrays(cli, model, seed=2)["past_key"]
    assert np.argwhere(later == 0).tolist() == [[1, 0, 7, 0], [1, 0, 8, 0]]


@pytest.mark.parametrize(
    ("mask_axis", "cache_axis", "mask_length", "positions"),
    [
        ("past_length + length", "past_length", 8, [5, 6, 7]),
        ("s1", "s2", 8, [5, 6, 7]),
        ("capacity", "capacity", 5, [0, 1, 2]),
    ],
)
def test_a_decoders_mask_and_positions_follow_its_cache(
    cli, mask_axis, cache_axis, mask_length, positions
):
    b = models.Builder()
    mask = b.input("attention_mask", ["batch", mask_axis], TensorProto.INT64)
    b.input("input_ids", ["batch", "length"], TensorProto.INT64)
    b.input("position_ids", ["batch", "length"], TensorProto.INT64)
    b.input("past_key", ["batch", 2, cache_axis, 8])
    model = b.model(b.op("Cast", mask, to=b.onnx_type))
    made = arrays(cli, model, "input_ids=2x3", f"{cache_axis}=5")
    assert made["attention_mask"].shape == (2, mask_length)
    assert made["past_key"].shape == (2, 2, 5, 8)
    assert made["position_ids"].tolist() == [positions] * 2
