"""Codex's way of counting tokens, and of cutting a long text to its two ends."""


def count_tokens(text: str) -> int:
    return -(-(len(text) if text.isascii() else len(text.encode())) // 4)


def truncate(text: str, limit: int) -> str:
    """`text`, or its head and tail in `limit` tokens under a note of what was cut."""
    tokens = count_tokens(text)
    if tokens <= limit:
        return text
    data, half = text.encode(), 2 * limit
    head = data[:half].decode(errors="ignore")
    tail = data[len(data) - half :].decode(errors="ignore")
    lines = text.count("\n") + (not text.endswith("\n"))
    return (
        f"Warning: truncated output (original token count: {tokens})\nTotal output lines: {lines}\n\n"
        f"{head}…{tokens - limit} tokens truncated…{tail}"
    )


def spill_preview(text: str, limit: int, path: str) -> str:
    """What the model sees of a hook's text that was saved whole at `path`."""
    footer = f"\n\nFull hook output saved to: {path}"
    return truncate(text, max(0, limit - count_tokens(footer))) + footer
