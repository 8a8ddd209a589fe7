"""The examples of docs/onnxruntime.md that use the plugin without the Python package."""

import os

import onnxruntime as ort

# ONNX Runtime would take a relative path from its own folder.
plugin = os.path.abspath("build/release/lib/libgraphlease_ort.so")
ort.register_execution_provider_library("graphlease", plugin)
devices = [d for d in ort.get_ep_devices() if d.ep_name == "GraphLeaseExecutionProvider"]

settings = ort.SessionOptions()
settings.add_provider_for_devices(devices[:1], {"precision": "fp16"})
session = ort.InferenceSession("model.onnx", settings, enable_fallback=0)

session.set_ep_dynamic_options({"ep.graphlease.write_report": "report.json"})
