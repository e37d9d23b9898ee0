"""Which part of a file goes into its copy."""

import sys
from typing import NamedTuple


class Excerpt(NamedTuple):
    first: int = 1
    last: int = sys.maxsize
    """Lines. A log's batches are taken whole."""
    opening: int = 0
    """The earlier line that opens the session, if it does nothing else."""
