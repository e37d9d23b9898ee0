"""The warning for hooks that never blocked where the recorded ones did."""

from turnflow.analysis.reproduction import Reproduction
from turnflow.render.text import paint
from turnflow.render.why.words import listing


def unreproduced_lines(blocks: Reproduction) -> list[str]:
    if not blocks.unreproduced:
        return []
    where = f"where the recorded {listing(blocks.unreproduced)} hooks did"
    return [
        paint(f"The incident was not reproduced: the new hooks never blocked {where}.", "warn"),
        "That proves no fix, as a hook may look for a state that is gone. --setup CMD prepares it.",
    ]
