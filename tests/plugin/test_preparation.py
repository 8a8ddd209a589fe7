"""Option `prepare_shapes`."""

import numpy as np
import pytest
from onnx import TensorProto

from tests.plugin import models
from tests.plugin.checks import assert_close, counters, expected, run_options
from tests.support import provider

ENCODER = models.encoder()


def plans_made(session):
    return sorted(subgraph["plans_made"] for subgraph in provider.report(session)["subgraphs"])


def prepared(model, shapes):
    return provider.session(model, plan_only=True, allow_cpu_nodes=True, prepare_shapes=shapes)


@pytest.mark.parametrize(
    "shapes",
    [
        "ids:1x16,mask:1x16;ids:8x32,mask:8x32",
        " ids = 1 x 16 , mask = 1X16 | ids: 8x32 mask: 8x32 ; ",
        "ids:1x16,mask:1x16,ids:8x32,mask:8x32",
        "ids:1,16;ids:8,32",
        "ids=1 16 mask=1 16; ids=8 32",
        "[1 16] [8 32]",
        "ids=1 \u00d7 16; 8\u00d732",
        "batch=1 1x16; batch=8 8 x 32",
        "ids[1,16],mask[1,16]\nids[8,32],mask[8,32]",
        "batch=1,length=16; batch:8 length:32",
        "1x16,8x32",
        "1x16; 1x16; 8x32",
        [(1, 16), (8, 32)],
        [[1, 16], [8, 32]],
        [{"ids": (1, 16), "mask": [1, 16]}, {"batch": 8, "length": 32}],
    ],
    ids=repr,
)
def test_shapes_are_taken_as_people_type_them(shapes):
    session = prepared(ENCODER, shapes)
    assert plans_made(session) == [2]
    for shape in [(1, 16), (8, 32)]:
        with pytest.raises(Exception, match="plan-only device"):
            session.run(None, models.tokens(*shape))
    assert plans_made(session) == [2]


def test_names_keep_their_case_and_colons_and_fixed_inputs_need_no_shape():
    b = models.Builder()
    model = b.model(b.op("Add", b.input("Serving/X:0", ["n", 3]), b.input("bias", [3])))
    assert plans_made(prepared(model, "Serving/X:0:2x3; Serving/X:0=[4,3]; 5x3")) == [3]


def test_a_shape_without_a_name_serves_the_inputs_that_it_fits():
    b = models.Builder()
    model = b.model(b.op("Add", b.input("x", ["n", "width"]), b.input("bias", ["width"])))
    assert plans_made(prepared(model, "2x3; 4x5")) == [2]


@pytest.mark.parametrize(
    ("model", "shapes", "message"),
    [
        (
            ENCODER,
            "tokens:1x8",
            r"no input or axis 'tokens'; its inputs are 'ids' \[batch,length\]",
        ),
        (ENCODER, "batch=1", r"the shape of input 'ids' \[batch,length\] is missing"),
        (ENCODER, "batch=1x8", "'batch' is an axis"),
        (ENCODER, "ids:8", r"input 'ids' \[batch,length\] cannot be \[8\]"),
        (ENCODER, "ids:2x8,mask:3x5", "node"),
        (ENCODER, f"{2**40}x{2**40}", ""),
        (models.perceptron(), "x:2x63", r"input 'x' \[rows,64\] cannot be \[2,63\]"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_shapes_that_do_not_fit_fail_the_session(model, shapes, message):
    with pytest.raises(Exception, match=f"option 'prepare_shapes', at .*{message}"):
        prepared(model, shapes)


def test_subgraphs_behind_cpu_nodes_and_under_control_flow_are_prepared():
    assert plans_made(prepared(models.cpu_node_in_the_middle(), "x:5x64")) == [1, 1]
    assert plans_made(prepared(models.branches(), "x:5x64")) == [2]


def test_shapes_that_depend_on_values_get_a_warning(capfd):
    assert plans_made(prepared(models.reshaped_by_input(), "rows=2")) == [0]
    assert "its shapes depend on the values of 'shape'" in capfd.readouterr().err


@pytest.mark.gpu
def test_the_first_real_run_only_replays_whatever_else_fills_the_caches():
    session = provider.session(ENCODER, prepare_shapes="1x16;8x32", use_tf32=0, max_cached_graphs=1)
    for length in range(1, 80):
        session.run(None, models.tokens(2, length))
    before = counters(session, "eager_runs", "captures", "updates")
    for graph_id, shape in enumerate([(8, 32), (1, 16)]):
        inputs = models.tokens(*shape)
        (actual,) = session.run(None, inputs, run_options(gpu_graph_id=graph_id))
        assert_close(actual, expected(ENCODER, inputs))
    assert counters(session, "eager_runs", "captures", "updates", "replays") == [*before, 2]


@pytest.mark.gpu
def test_preparing_leaves_no_index_error_behind():
    b = models.Builder()
    index = b.op("Sub", b.input("ids", ["n"], TensorProto.INT64), np.array(100))
    model = b.model(b.op("Gather", b.weight(4, 8), index))
    session = provider.session(model, prepare_shapes="n=2")
    inputs = {"ids": models.ints(100, 103)}
    assert_close(session.run(None, inputs)[0], expected(model, inputs))
