"""Applies the normalisation and the patterns of a case's host to what a subject did."""

from case import host_of
from compare import to_expected
from compare_claude import normalize_claude, to_claude_expected
from normalize import normalize


def comparable(case, result, root):
    """The result without what differs from run to run."""
    result = normalize(result, root)
    return normalize_claude(result) if host_of(case) == "claude" else result


def expected_from(case, result):
    """The `expected` that a comparable result of the real program gives the case."""
    if host_of(case) == "claude":
        return to_claude_expected(result)
    return to_expected(result, case["bypass_hook_trust"])
