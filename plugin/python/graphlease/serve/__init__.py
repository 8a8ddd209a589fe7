"""Serves an ONNX model on Ray Serve, with a replica for each GPU or fraction of one.

Needs the extra `graphlease[serve]`. See docs/serving.md.
"""

try:
    import ray.serve as _ray_serve  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"Ray Serve cannot be imported ({error}): run `pip install 'graphlease[serve]'`"
    ) from error

from graphlease.serve._application import application, build, run
from graphlease.serve._requests import BadRequest

__all__ = ["BadRequest", "application", "build", "run"]
