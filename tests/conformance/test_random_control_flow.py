"""Seeded nests of If and Loop, whose bodies read, swap and overwrite their states in any order."""

import itertools

import numpy as np
import onnx
import pytest

from tests.plugin import checks
from tests.support import provider

SEEDS = range(60)
SIDE = 16
# Each keeps its values within [-1, 1], and does not amplify an error much.
FORMULAS = [
    "{y} = Identity({a})",
    "{y} = Transpose({a})",
    "{y} = Sin({a})",
    "{y} = Mul({a}, {b})",
    "{y} = Max({a}, {b})",
    "{y} = Softmax({a})",
    "{t} = Sub({a}, {b}) {y} = Mul({t}, half)",
    "{t} = MatMul({a}, w) {y} = Tanh({t})",
    "{t} = Softmax({a}) {y} = MatMul({t}, {b})",
    "{t} = Gather({a}, {i}) {y} = Mul({t}, {b})",
    "{t} = Gather({a}, {i}) {u} = Unsqueeze({i}, axis) {y} = ScatterND({b}, {u}, {t})",
    "{t} = Slice({a}, middle, end) {u} = Slice({b}, axis, middle) {y} = Concat<axis = 0>({t}, {u})",
    "{t} = ReduceMax({a}, axis) {y} = Expand({t}, shape)",
]
CONSTANTS = f"""float half = {{0.5}}, int64 two = {{2}}, int64[1] axis = {{0}},
    int64[1] middle = {{5}}, int64[1] end = {{{SIDE}}}, int64[2] shape = {{{SIDE}, {SIDE}}}"""


class Writer:
    def __init__(self, seed):
        self._random = np.random.default_rng(seed)
        self._names = (f"v{number}" for number in itertools.count())

    def names(self, count):
        return [next(self._names) for _ in range(count)]

    def pick(self, items):
        return items[self._random.integers(len(items))]

    def block(self, values, rounds, depth, results):
        """Gives some nodes, and the names of their results."""
        values, lines = list(values), []
        for _ in range(self.pick([1, 2, 4])):
            if depth < 2 and self._random.random() < (0.8, 0.3)[depth]:
                line, made = self.pick([self.branch, self.loop])(values, rounds, depth + 1)
            else:
                y, t, u = self.names(3)
                a, b, i = self.pick(values[-5:]), self.pick(values), self.pick(rounds)
                line, made = self.pick(FORMULAS).format(y=y, t=t, u=u, a=a, b=b, i=i), [y]
            lines.append(line)
            values += made
        outputs = self.names(results)
        lines += [f"{name} = Identity({self.pick(values[-4:])})" for name in outputs]
        return "\n".join(lines), outputs

    def condition(self, rounds):
        """It is exact, so that rounding cannot change the path."""
        gate, holds = self.names(2)
        return f"{gate} = Gather(gates, {self.pick(rounds)}) {holds} = Less({gate}, half)", holds

    def branch(self, values, rounds, depth):
        test, holds = self.condition(rounds)
        made, bodies = self.names(self.pick([1, 2])), []
        for attribute in ("then_branch", "else_branch"):
            nodes, outputs = self.block(values, rounds, depth, len(made))
            bodies.append(f"{attribute} = b () => ({declared(outputs)}) {{ {nodes} }}")
        return f"{test} {', '.join(made)} = If({holds}) <{', '.join(bodies)}>", made

    def loop(self, values, rounds, depth):
        i, on, more = self.names(3)
        states = self.names(self.pick([1, 2, 3]))
        nodes, outputs = self.block(values + states, [*rounds, i], depth, len(states))
        test, holds = self.pick([self.condition([i]), ("", on)])
        count = self.pick([*rounds, "count"])
        first = ", ".join(self.pick(values) for _ in states)
        made = self.names(len(states))
        return (
            f"""{", ".join(made)} = Loop({count}, "", {first}) <
              body = b (int64 {i}, bool {on}, {declared(states)})
                  => (bool {more}, {declared(outputs)}) {{
                {nodes} {test} {more} = Identity({holds})
              }}>""",
            made,
        )


def declared(names):
    return ", ".join(f"float[{SIDE}, {SIDE}] {name}" for name in names)


def model_of(seed):
    nodes, outputs = Writer(seed).block(["x", "z"], ["two"], 0, 3)
    model = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["": 18]>
        g ({declared("xz")}, float[{SIDE}] gates, int64 count) => ({declared(outputs)})
            <{CONSTANTS}> {{ {nodes} }}"""
    )
    weight = np.random.default_rng(seed).standard_normal((SIDE, SIDE), np.float32) / SIDE
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    return model.SerializeToString()


def feeds_of(seed):
    random = np.random.default_rng(seed)
    x, z = random.uniform(-1, 1, (2, SIDE, SIDE)).astype(np.float32)
    gates = random.uniform(0, 0.8, SIDE).astype(np.float32)
    return {"x": x, "z": z, "gates": gates, "count": np.array(seed % 5)}


@pytest.mark.parametrize("seed", SEEDS)
def test_each_is_one_plan(seed):
    (subgraph,) = provider.plan(model_of(seed), feeds_of(0))["subgraphs"]
    assert subgraph["plan"]["kernels"]


@pytest.mark.gpu
@pytest.mark.parametrize("seed", SEEDS)
def test_each_agrees_with_the_cpu_on_every_path(seed):
    model = model_of(seed)
    session, cpu = provider.session(model, use_tf32=0), provider.cpu_session(model)
    for feeds in map(feeds_of, range(1, 11)):
        for actual, expected in zip(session.run(None, feeds), cpu.run(None, feeds), strict=True):
            checks.assert_close(actual, expected)
    captures, replays = checks.counters(session, "captures", "replays")
    assert captures == 1 and replays >= 7
