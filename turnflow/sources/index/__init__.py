"""The cache: what a reading of a file has come to, kept so that the next one need not start again.

A *mark* is a snapshot of a reader and of the view that it feeds, taken between two blocks of the file. A
view that jumps to a mark goes on with the same code, the same state and the same blocks as if it had read
up to there. So nothing here knows any format, and no answer depends on the cache.
"""

from turnflow.sources.index.marks import SessionIndex

__all__ = ["SessionIndex"]
