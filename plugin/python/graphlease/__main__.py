"""`graphlease` and `python -m graphlease`."""

import sys

from graphlease._cli.main import main

__all__ = ["main"]

if __name__ == "__main__":
    sys.exit(main())
