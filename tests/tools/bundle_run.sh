#!/usr/bin/env bash
# Runs a graphlease bundle: ./run test|bench|demo [--help]
# Needs Python 3.11 or later with onnxruntime, onnx, cuda-pathfinder, tokenizers and pytest,
# and for `bench` torch and transformers. Set PYTHON to choose the interpreter.
set -euo pipefail

bundle=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
export GRAPHLEASE_BUILD_DIR=$bundle
export PYTHONPATH=$bundle${PYTHONPATH:+:$PYTHONPATH}
export PYTHONDONTWRITEBYTECODE=1
exec "${PYTHON:-python3}" -P -m tests.tools.runner "$@"
