"""Recurrent layers, Fourier transforms and random numbers."""

import numpy as np
import onnx
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from tests.conformance.single_nodes import Node, check
from tests.support import provider

CELLS = {
    "tanh": ("RNN", 1, {}),
    "relu": ("RNN", 1, {"activations": ["Relu", "Relu"]}),
    "gru": ("GRU", 3, {}),
    "gru_linear": ("GRU", 3, {"linear_before_reset": 1}),
    "lstm": ("LSTM", 4, {}),
}


def recurrent(random, cell, direction, has_all, dtype=np.float32, lengths=(9, 3, 0, 1, 9, 8)):
    op_type, gates, attributes = CELLS[cell]
    directions, batch, hidden = 2 if direction == "bidirectional" else 1, len(lengths), 37

    def uniform(*shape):
        return random.uniform(-0.3, 0.3, shape).astype(dtype)

    inputs = [uniform(9, batch, 20) * 5]
    inputs += [uniform(directions, gates * hidden, width) for width in (20, hidden)]
    if has_all:
        inputs += [uniform(directions, 2 * gates * hidden), np.array(lengths, np.int32)]
        inputs += [uniform(directions, batch, hidden)]
    if has_all and op_type == "LSTM":
        inputs += [uniform(directions, batch, hidden), uniform(directions, 3 * hidden)]
    attributes = attributes | {"direction": direction, "hidden_size": hidden}
    if "activations" in attributes:
        attributes["activations"] = attributes["activations"][:directions]
    return Node(op_type, inputs, attributes, 3 if op_type == "LSTM" else 2, {1, 2, 3, 7})


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("has_all", [False, True])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("cell", CELLS)
def test_recurrent_layers(cell, direction, has_all, dtype, random, gpu):
    check(recurrent(random, cell, direction, has_all, dtype), gpu)


@pytest.mark.gpu
@pytest.mark.parametrize("length", [-1, 10])
def test_a_length_out_of_range_fails_the_run(length, random):
    with pytest.raises((errors.Fail, errors.InvalidArgument), match="range at node 'subject'"):
        recurrent(random, "lstm", "reverse", True, lengths=(4, length)).on_gpu()


def as_pairs(z):
    return np.stack([z.real, z.imag], -1).astype(np.float32)


@pytest.mark.parametrize("length", [1, 7, 20, 400, 1024, 2 * 1031, 3**7])
def test_dft_agrees_with_numpy(length, random, gpu):
    z = random.standard_normal((2, length, 3)) + 1j * random.standard_normal((2, length, 3))
    axis = np.array(1)
    for inverse, transform in enumerate([np.fft.fft, np.fft.ifft]):
        node = Node("DFT", [as_pairs(z), None, axis], {"inverse": inverse}, constants={2})
        check(node, gpu, [as_pairs(transform(z, axis=1))])
    for n in (length + 5, length // 2 + 1):
        node = Node("DFT", [as_pairs(z)[..., :1], np.array(n), axis], {"onesided": 1}, 1, {1, 2})
        check(node, gpu, [as_pairs(np.fft.rfft(z.real, n, axis=1))])


@pytest.mark.parametrize(("length", "hop"), [(20, 5), (400, 160)])
def test_stft_agrees_with_numpy(length, hop, random, gpu):
    x = random.standard_normal((2, 1603)).astype(np.float32)
    window = np.hanning(length).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(x, length, 1)[:, ::hop]
    node = Node("STFT", [x[..., None], np.array(hop), window, np.array(length)], constants={1, 3})
    check(node, gpu, [as_pairs(np.fft.rfft(frames * window))])


def draws(node, runs=4):
    session = provider.session(node.model())
    results = np.stack([session.run(None, node.feeds())[0] for _ in range(runs)])
    assert provider.report(session)["counters"]["replays"] >= runs - 2
    return results.reshape(runs, -1)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        (Node("RandomNormal", [], {"shape": [301, 333], "mean": 2.0, "scale": 3.0}), 2, 3),
        (Node("RandomUniform", [], {"shape": [100003], "low": -1.0, "high": 5.0}), 2, 3**0.5),
        (Node("RandomNormalLike", [np.zeros((100, 1000), np.float32)]), 0, 1),
        (Node("RandomUniformLike", [np.zeros(10**5, np.int32)], {"dtype": 1}), 0.5, 12**-0.5),
    ],
    ids=lambda value: getattr(value, "op_type", ""),
)
def test_each_replay_draws_new_numbers(node, mean, deviation):
    numbers = (draws(node) - mean) / deviation
    # Seven standard errors.
    bound = 7 / numbers.shape[1] ** 0.5
    np.testing.assert_allclose(numbers.mean(1), 0, atol=bound)
    np.testing.assert_allclose(numbers.std(1), 1, atol=bound)
    shifted = np.concatenate([numbers, np.roll(numbers, 1, 1)])
    np.testing.assert_allclose(np.corrcoef(shifted), np.eye(len(shifted)), atol=bound)
    assert (np.abs(numbers).max() > 3) == ("Normal" in node.op_type)


@pytest.mark.gpu
def test_a_uniform_number_stays_below_its_bound():
    numbers = draws(Node("RandomUniformLike", [np.zeros(50000, np.float16)]))
    assert numbers.min() >= 0 and 0.999 < numbers.max() < 1


@pytest.mark.gpu
def test_only_a_seed_repeats_a_sessions_runs():
    def numbers(**seed):
        return draws(Node("RandomUniform", [], {"shape": [50], **seed}))

    np.testing.assert_array_equal(numbers(seed=1.0), numbers(seed=1.0))
    assert (numbers(seed=1.0) != numbers(seed=2.0)).all()
    assert (numbers() != numbers()).any()


@pytest.mark.parametrize("periodic", [0, 1])
@pytest.mark.parametrize("size", [3, 400])
@pytest.mark.parametrize("op_type", ["BlackmanWindow", "HammingWindow", "HannWindow"])
def test_windows(op_type, size, periodic, gpu):
    check(Node(op_type, [np.array(size)], {"periodic": periodic}), gpu)


def phases(to):
    """As PyTorch exports an angle."""
    return onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["": 18]>
        g (float[1, n, 1] signal, float[m] window) => (float[] phase, float[] other)
            <int64 hop = {{5}}, int64 first = {{0}}, int64 second = {{1}},
             float wide_zero = {{0}}, float wide_pi = {{3.14159265}}> {{
          zero = Cast<to = {to}>(wide_zero)
          pi = Cast<to = {to}>(wide_pi)
          wide = STFT(signal, hop, window)
          bins = Cast<to = {to}>(wide)
          turned = Transpose<perm = [0, 2, 1, 3]>(bins)
          real = Gather<axis = 3>(turned, first)
          imaginary = Gather<axis = 3>(turned, second)
          slope = Div(imaginary, real)
          angle = Atan(slope)
          above = Greater(imaginary, zero)
          left = Less(real, zero)
          upper = Add(angle, pi)
          lower = Sub(angle, pi)
          turn = Where(above, upper, lower)
          whole = Where(left, turn, angle)
          phase = Cast<to = 1>(whole)
          ones = Div(signal, signal)
          other = Atan(ones)
        }}"""
    ).SerializeToString()


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, {"precision": "fp16"}, {"disable_rewrites": "all"}])
@pytest.mark.parametrize("to", [onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16])
@pytest.mark.parametrize("length", [16, 20, 512])
def test_every_bin_has_the_phase_of_atan2(length, to, options, random):
    """A vocoder divides the parts of each bin, also where its source is constant."""
    session = provider.session(phases(to), **options)
    window = np.hanning(length + 1)[:-1].astype(np.float32)

    def run(signal):
        return session.run(None, {"signal": np.float32(signal)[None, :, None], "window": window})

    for level in (1, -0.0114, 0.3):
        assert np.isfinite(run(np.full(2 * length, level))[0]).all()
    phase, other = run(np.zeros(length))
    assert not phase.any() and np.isnan(other).all()
    # The first and the last bin are real and negative.
    signal = random.standard_normal(length) - np.resize([4, 0], length)
    bins = np.fft.rfft(signal * window)
    np.testing.assert_allclose(run(signal)[0].ravel(), np.angle(bins), atol=4e-3)


def test_a_phase_is_found_in_the_plan():
    feeds = {"signal": np.ones((1, 40, 1), np.float32), "window": np.ones(20, np.float32)}
    for to in (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16):
        (subgraph,) = provider.plan(phases(to), feeds)["subgraphs"]
        assert "less_or_equal" in subgraph["plan"]["text"] and "and" in subgraph["plan"]["text"]
