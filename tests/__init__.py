"""Tests use the Python package from its source, in a checkout or in the bundle."""

import sys
from pathlib import Path

PACKAGE_SOURCE = Path(__file__).resolve().parents[1] / "plugin" / "python"
sys.path.insert(0, str(PACKAGE_SOURCE))
