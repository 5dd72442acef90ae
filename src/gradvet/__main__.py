"""`python -m gradvet` is the `gradvet` command."""

import sys

from .runners.cli import main

if __name__ == "__main__":
    sys.exit(main())
