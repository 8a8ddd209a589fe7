"""What a test says about a PyTorch model, and the ways in which one is exported."""

import abc
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]
Precision = Literal["fp32", "fp16", "bf16"]

_FLOAT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class Model(abc.ABC):
    """Subclass it as a frozen dataclass, and import PyTorch only inside `module`."""

    @property
    @abc.abstractmethod
    def name(self) -> str: ...

    @abc.abstractmethod
    def module(self) -> Any:
        """A torch.nn.Module that takes the inputs by position. Its weights are seeded for it."""

    @abc.abstractmethod
    def inputs(self) -> dict[str, dict[int, str]]:
        """Each input's name, and the names of its dynamic axes."""

    def outputs(self) -> list[str]:
        return ["output"]

    @abc.abstractmethod
    def feeds(self) -> list[Feed]:
        """Seeded inputs, floats as float32. The first is traced: no dynamic axis of it may be 1."""

    def answers(self, session: ort.InferenceSession, on_gpu: bool) -> Iterator[NDArray[Any]]:
        """All that is compared with the CPU provider's, in order."""
        for feed in self.feeds():
            yield from run(session, feed)


@dataclasses.dataclass(frozen=True)
class Export:
    model: Model
    exporter: Literal["legacy", "dynamo"] = "legacy"
    opset: int = 17
    precision: Precision = "fp32"
    # The heads and width of a BERT that is then given to onnxruntime.transformers.optimizer.
    optimize_as_bert: tuple[int, int] | None = None

    def __str__(self) -> str:
        optimized = "-optimized" if self.optimize_as_bert else ""
        return f"{self.model.name}-{self.exporter}{self.opset}-{self.precision}{optimized}"


def typed(session: ort.InferenceSession, feed: Mapping[str, NDArray[Any]]) -> Feed:
    """The inputs that the session takes, with floats as its own type."""
    return {
        each.name: feed[each.name].astype(_FLOAT_TYPES.get(each.type, feed[each.name].dtype))
        for each in session.get_inputs()
    }


def run(session: ort.InferenceSession, feed: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
    return list(session.run(None, typed(session, feed)))
