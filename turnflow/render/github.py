"""Findings as the workflow commands from which GitHub Actions makes annotations."""

import os
from pathlib import Path
from typing import Literal

from turnflow.config.projects import checkout_root
from turnflow.render.text import clip, safe

Level = Literal["error", "warning", "notice"]
_LONGEST = 2000


def annotation(level: Level, code: str, *lines: str, file: str | Path | None = None, line: int = 1) -> str:
    """One line, whatever the texts hold. Each of `lines` is a line of the annotation's message."""
    place = {"file": _in_repository(Path(file)), "line": str(line)} if file else {}
    properties = (f"{name}={_property(value)}" for name, value in {**place, "title": code}.items())
    message = "%0A".join(_escaped(clip(text, _LONGEST)) for text in lines if text)
    return f"::{level} {','.join(properties)}::{message}"


def defused(text: str) -> str:
    """The runner also obeys an older form of command, wherever it stands in a line."""
    return text.replace("##[", "##\\[")


def _escaped(text: str) -> str:
    return defused(text).replace("%", "%25")


def _property(text: str) -> str:
    return _escaped(safe(text)).replace(":", "%3A").replace(",", "%2C")


def _in_repository(path: Path) -> str:
    """GitHub shows an annotation beside its line only if the path starts at the repository's root."""
    path = path.absolute()
    root = checkout_root(path.parent) or Path(os.environ.get("GITHUB_WORKSPACE") or ".").resolve()
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
