"""A model for Triton's Python backend. Save it as 1/model.py, beside 1/model.onnx."""

from pathlib import Path
from typing import Any

import triton_python_backend_utils as triton

import graphlease


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        path = Path(args["model_repository"], args["model_version"], "model.onnx")
        self.session = graphlease.session(path, device_id=args["model_instance_device_id"])

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self.answer(request) for request in requests]

    def answer(self, request: Any) -> Any:
        inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        names = [output.name for output in self.session.get_outputs()]
        try:
            outputs = self.session.run(names, inputs)
        except Exception as error:
            return triton.InferenceResponse(error=triton.TritonError(str(error)))
        return triton.InferenceResponse(list(map(triton.Tensor, names, outputs)))
