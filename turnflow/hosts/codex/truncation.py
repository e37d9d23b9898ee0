"""Codex's way of cutting a long text to its two ends."""

from turnflow.hooks.values import count_tokens


def truncate(text: str, limit: int) -> str:
    """`text`, or its head and tail in `limit` tokens under a note of what was cut."""
    tokens = count_tokens(text)
    if tokens <= limit:
        return text
    lines = text.count("\n") + (not text.endswith("\n"))
    return (
        f"Warning: truncated output (original token count: {tokens})\nTotal output lines: {lines}\n\n"
        + truncate_tokens(text, limit)
    )


def truncate_tokens(text: str, limit: int) -> str:
    """`text`, or its head and tail in `limit` tokens."""
    if (excess := count_tokens(text) - limit) <= 0:
        return text
    head, tail = _ends(text, 4 * limit)
    return f"{head}…{excess} tokens truncated…{tail}"


def spill_preview(text: str, limit: int, path: str) -> str:
    """What the model sees of a hook's text that was saved whole at `path`."""
    footer = f"\n\nFull hook output saved to: {path}"
    return truncate(text, max(0, limit - count_tokens(footer))) + footer


def truncate_bytes(text: str, limit: int) -> str:
    """`text`, or its head and tail in `limit` bytes."""
    if len(text.encode()) <= limit:
        return text
    head, tail = _ends(text, limit)
    return f"{head}…{len(text) - len(head) - len(tail)} chars truncated…{tail}"


def _ends(text: str, size: int) -> tuple[str, str]:
    data, half = text.encode(), size // 2
    return data[:half].decode(errors="ignore"), data[len(data) - half :].decode(errors="ignore")
