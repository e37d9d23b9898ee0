"""What is left of a total of tokens."""

from attrs import astuple

from turnflow.lifecycle.values import Usage


def beyond(total: Usage, counted: Usage) -> Usage:
    """A total may leave out a request that was cut off, so no count goes below zero."""
    return Usage(
        *(max(whole - part, 0) for whole, part in zip(astuple(total), astuple(counted), strict=True))
    )
