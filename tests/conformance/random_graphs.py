"""Seeded graphs of every operator family, and of the patterns that rewrites look for."""

import math

import numpy as np
from onnx import TensorProto

from tests.conformance.sketch import Array, Sketch, Value
from tests.support import provider

_SMOOTH = [
    *("Asinh", "Atan", "Celu", "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu"),
    *("Mish", "Selu", "Sigmoid", "Softplus", "Softsign", "Tanh"),
]
_REDUCTIONS = ["L1", "L2", "LogSumExp", "Mean", "Sum", "SumSquare", "Max", "Min"]
# Keeps a norm of nearly equal elements from magnifying their rounding.
_EPSILON = 0.05
_ERROR = 1e-4


def _float(s: Sketch, x: Value) -> Value:
    # ONNX Runtime fuses a cast straight before a norm into an invalid node.
    return s.op("Neg", s.op("Cast", x, to=TensorProto.FLOAT))


def _unary(s: Sketch) -> Value:
    if s.flag():
        return s.op(s.random.choice(_SMOOTH), s.pick(rank=0), rounds=True)
    return s.op(s.random.choice(["Abs", "Neg", "Relu"]), s.pick(rank=0))


def _binary(s: Sketch) -> Value:
    x = s.pick(rank=0)
    operands = s.random.sample([x, s.partner(x)], 2)
    return s.op(s.random.choice(["Add", "Add", "Sub", "Mul", "Mul", "Max", "Min"]), *operands)


def _step_function(s: Sketch) -> Value:
    x = s.pick_exact()
    if s.flag():
        return s.op(s.random.choice(["Ceil", "Floor", "Round", "Sign", "Hardmax"]), x)
    condition = s.op(s.random.choice(["Less", "GreaterOrEqual", "Equal"]), x, s.partner(x))
    return s.op("Where", condition, s.partner(x), s.partner(x))


def _other_types(s: Sketch) -> Value:
    to = s.random.choice([TensorProto.INT32, TensorProto.INT64, TensorProto.DOUBLE])
    x = s.op("Cast", s.op("Clip", s.pick_exact(), -9.0, 9.0), to=to)
    divisor = s.op("Cast", s.constant(s.random.choice([-3, 2]), np.int64), to=to)
    fmod = 1 if to == TensorProto.DOUBLE else s.flag()
    return _float(s, s.op("Mod", s.op("Mul", x, divisor if s.flag() else x), divisor, fmod=fmod))


def _reshape(s: Sketch) -> Value:
    x = s.pick()
    if s.flag():
        return s.op("Transpose", x, perm=s.random.sample(range(x.rank), x.rank))
    return s.op("Reshape", x, [*s.random.sample(x.shape, s.random.randrange(x.rank)), -1])


def _slice(s: Sketch) -> Value:
    x = s.pick()
    axis = s.axis(x)
    if x.shape[axis] > 1 and s.flag():
        return s.op("Split", x, axis=axis, num_outputs=2, outputs=2)
    step = s.random.choice([1, 2, -1, -3])
    return s.op("Slice", x, [s.random.randrange(x.shape[axis])], [99 * step], [axis], [step])


def _enlarge(s: Sketch) -> Value:
    x = s.pick()
    kind = s.random.choice(["Concat", "Expand", "Tile", "constant", "edge", "reflect"])
    if kind == "Concat":
        return s.op(kind, x, s.op("Neg", x), x, axis=s.axis(x))
    if kind == "Expand":
        return s.op(kind, x, [2, *(3 if n == 1 else n for n in x.shape)])
    if kind == "Tile":
        return s.op(kind, x, [s.random.choice([1, 1, 2]) for _ in x.shape])
    return s.op("Pad", x, [s.random.randrange(min(n, 3)) for n in x.shape * 2], mode=kind)


def _reduce(s: Sketch) -> Value:
    x = s.pick()
    axes = s.random.sample(range(x.rank), s.random.randint(1, min(x.rank, 2)))
    kind = s.random.choice(_REDUCTIONS)
    return s.op(f"Reduce{kind}", x, axes, keepdims=s.flag(), rounds=kind not in ("Max", "Min"))


def _along_an_axis(s: Sketch) -> Value:
    x = s.pick()
    if s.flag():
        return s.op(s.random.choice(["Softmax", "LogSoftmax"]), x, axis=s.axis(x), rounds=True)
    return s.op("CumSum", x, s.axis(x), reverse=s.flag(), exclusive=s.flag(), rounds=True)


def _rank(s: Sketch) -> Value:
    x = s.pick_exact()
    axis = s.axis(x)
    if s.flag():
        kind = s.random.choice(["ArgMax", "ArgMin"])
        return _float(s, s.op(kind, x, axis=axis, keepdims=s.flag(), select_last_index=s.flag()))
    k = s.random.randint(1, x.shape[axis])
    return _float(s, s.op("TopK", x, [k], axis=axis, largest=s.flag(), outputs=2))


def _tuples(s: Sketch, x: Value) -> Array:
    extents = np.array(x.shape[: s.random.randint(1, x.rank)])
    return s.arrays.integers(-extents, extents, (3, len(extents)))


def _gather(s: Sketch) -> Value:
    x = s.pick()
    axis = s.axis(x)
    kind = s.random.choice(["Gather", "GatherElements", "GatherND"])
    if kind == "GatherND":
        return s.op(kind, x, s.leaf(_tuples(s, x)))
    shape = (2, 3)[s.flag() :] if kind == "Gather" else x.shape
    return s.op(kind, x, s.leaf(s.arrays.integers(-x.shape[axis], x.shape[axis], shape)), axis=axis)


def _scatter(s: Sketch) -> Value:
    x = s.pick()
    if s.flag():
        tuples = _tuples(s, x)
        tuples = np.unique(tuples % x.shape[: tuples.shape[1]], axis=0)
        updates = s.floats(len(tuples), *x.shape[tuples.shape[1] :])
        return s.op("ScatterND", x, s.leaf(tuples), s.leaf(updates))
    axis = s.axis(x)
    indices = s.leaf(s.arrays.integers(0, x.shape[axis], x.shape))
    reduction = s.random.choice(["add", "max", "min"])
    return s.op("ScatterElements", x, indices, x, axis=axis, reduction=reduction, rounds=True)


def _triangle(s: Sketch) -> Value:
    return s.op("Trilu", s.pick(rank=2), s.random.randint(-2, 2), upper=s.flag())


def _project(s: Sketch, x: Value, width: int) -> Value:
    weights = s.floats(x.shape[-1], width) / np.float32(math.sqrt(x.shape[-1]))
    product = s.op("MatMul", x, s.constant(weights), rounds=True)
    return s.op("Add", product, s.constant(s.floats(width))) if s.flag() else product


def _linear(s: Sketch) -> Value:
    x = s.pick()
    y = _project(s, x, s.random.choice([s.extent(), x.shape[-1]]))
    if y.shape == x.shape and s.flag():
        return s.op("Add", y, x)
    if s.flag():
        return s.op(s.random.choice(["Relu", "Gelu", "Identity"]), y)
    bell = s.op("Add", s.op("Erf", s.op("Div", y, math.sqrt(2))), 1.0)
    return s.op("Mul", s.op("Mul", y, bell), 0.5)


def _einsum(s: Sketch) -> Value:
    x = s.pick(rank=2)
    labels = "abcde"[: x.rank]
    other = s.random.sample(labels, 2)
    y = s.leaf(s.floats(*(x.shape[labels.index(label)] for label in other), 3) / np.float32(4))
    result = s.random.sample(f"{labels}z", s.random.randint(x.rank - 1, x.rank))
    equation = f"{labels},{''.join(other)}z->{''.join(result)}"
    return s.op("Einsum", x, y, equation=equation, rounds=True)


def _norm(s: Sketch) -> Value:
    x = s.pick()
    if s.flag():
        x = s.op("Add", x, s.partner(x))
    scale, shift = (s.constant(s.floats(x.shape[-1])) for _ in range(2))
    if s.flag():
        return s.op("LayerNormalization", x, scale, shift, epsilon=_EPSILON, rounds=True)
    if s.flag():
        x = s.op("Sub", x, s.op("ReduceMean", x, [-1], rounds=True))
    variance = s.op("ReduceMean", s.op("Pow", x, 2.0), [-1], rounds=True)
    normal = s.op("Div", x, s.op("Sqrt", s.op("Add", variance, _EPSILON)))
    return s.op("Add", s.op("Mul", normal, scale), shift)


def _attention(s: Sketch) -> Value:
    x = s.op("Tanh", s.pick(lambda x: x.rank == 3, rank=3), rounds=True)
    length, heads, size = x.shape[-2], s.random.randint(1, 3), s.random.choice([3, 8, 16])
    q, k, v = (
        s.op(
            "Transpose",
            s.op("Reshape", _project(s, x, heads * size), [-1, length, heads, size]),
            perm=order,
        )
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    scores = s.op("Div", s.op("MatMul", q, k), math.sqrt(size))
    if s.flag():
        scores = s.op("Add", scores, s.leaf(s.floats(s.random.choice([1, length]), length)))
    return s.op("Transpose", s.op("MatMul", s.op("Softmax", scores), v), perm=[0, 2, 1, 3])


_MOVES = [
    *(_unary, _binary, _binary, _step_function, _other_types, _reshape, _reshape, _slice),
    *(_enlarge, _reduce, _along_an_axis, _rank, _gather, _scatter, _triangle, _linear, _einsum),
    *(_norm, _attention),
]


def make(seed: int) -> tuple[bytes, dict[str, Array]]:
    sketch = Sketch(seed)
    for _ in range(sketch.random.randint(3, 9)):
        sketch.pool.append(sketch.random.choice(_MOVES)(sketch))
    return sketch.finish(), sketch.feeds


def assert_close(actual: list[Array], expected: list[Array]) -> None:
    for index, (a, b) in enumerate(zip(actual, expected, strict=True)):
        assert a.shape == b.shape, f"output {index} has shape {a.shape}, not {b.shape}"
        # Terms near one may cancel, and leave their rounding.
        error = np.linalg.norm(a - b) / (np.linalg.norm(b) + math.sqrt(max(b.size, 1)))
        assert error <= _ERROR, f"output {index} is off by {error}"


def fault_of(seed: int, plan_only: bool) -> str:
    """What went wrong with or without rewrites, or else nothing."""
    model, feeds = make(seed)
    # Indices stay, so that they remain in range.
    negated = {name: np.array(-x) if x.dtype == np.float32 else x for name, x in feeds.items()}
    expected = provider.cpu_session(model).run(None, feeds)
    for disabled in ("none", "all"):
        try:
            if plan_only:
                report = provider.plan(model, feeds, disable_rewrites=disabled)
                assert report["subgraphs"][0]["plan"]
                continue
            session = provider.session(model, use_tf32=0, disable_rewrites=disabled)
            assert_close(session.run(None, feeds), expected)
            # On other values, so that a replay of the answer before cannot pass.
            recorded = session.run(None, negated)
            assert_close(session.run(None, feeds), expected)
            assert_close(session.run(None, negated), recorded)
        except Exception as error:
            return f"seed {seed}, disable_rewrites={disabled}: {error!r}"
    return ""
