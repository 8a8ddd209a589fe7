"""Runs ONNX models as CUDA graphs, through ONNX Runtime.

Importing this package loads neither ONNX Runtime nor CUDA.
"""

import typing as _typing

from graphlease._lease import Lease, lease
from graphlease._pinned import pinned
from graphlease._provider import get_ep_name, get_ep_names, get_library_path, register
from graphlease._session import session
from graphlease._stats import Stats, stats

__all__ = [
    "Lease",
    "Stats",
    "get_ep_name",
    "get_ep_names",
    "get_library_path",
    "lease",
    "pinned",
    "register",
    "session",
    "stats",
]

if _typing.TYPE_CHECKING:
    __version__: str
else:

    def __getattr__(name: str) -> str:
        if name != "__version__":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        # It takes longer to import than all of this package.
        from importlib import metadata

        try:
            return metadata.version(__name__)
        except metadata.PackageNotFoundError:
            return "0+uninstalled"
