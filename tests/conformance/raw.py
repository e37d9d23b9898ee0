"""Saves Codex's rollout files and app-server stream from one run, with neutral paths."""

import re
import shutil

# Two passages of Codex's prompt prose that no setting turns off.
PROSE = [
    (r"Another language model started .*?your own analysis:", "[summary preamble]"),
    (r"(<turn_aborted>\\n).*?(\\n</turn_aborted>)", r"\1[interruption notice]\2"),
]


def save(root, destination):
    shutil.rmtree(destination, ignore_errors=True)
    destination.mkdir(parents=True)
    # A rollout's name ends in a time-ordered id, so the main thread sorts first.
    rollouts = sorted((root / "home").rglob("rollout-*.jsonl"), key=lambda path: path.name)
    names = ["rollout.jsonl", *(f"rollout-subagent-{n}.jsonl" for n in range(1, len(rollouts)))]
    for source, name in [
        *zip(rollouts, names, strict=False),
        (root / "trace/app-server.jsonl", "app-server.jsonl"),
    ]:
        if source.exists():
            (destination / name).write_text(
                neutral(source.read_text(encoding="utf-8"), root), encoding="utf-8"
            )


def neutral(text, root):
    places = {
        "home": "/home/user/.codex",
        "project": "/home/user/project",
        "user": "/home/user",
        "tmp": "/tmp",
    }
    for name, place in places.items():
        text = text.replace(str(root / name), place)
    for pattern, replacement in PROSE:
        text = re.sub(pattern, replacement, text)
    return text
