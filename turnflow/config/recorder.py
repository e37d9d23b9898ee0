"""The program that a wrapped hook runs under."""


def record(records: str, command: str) -> None:
    """Returns in the process that is to become the hook."""
