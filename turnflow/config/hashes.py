"""Codex's trust hashes, of a declaration and of a plugin's folder, and ours of a script."""

import hashlib
import json
import os
import re
import stat
from pathlib import Path
from typing import Any

from turnflow.config.declarations import Declaration
from turnflow.config.documents import Number
from turnflow.hooks.event_rules import spelled
from turnflow.hooks.handler import DEFAULT_TEXT_LIMIT

ABSENT = "absent"
"""The digest of a script that is not there, or cannot be read."""


def declaration_hash(hook: Declaration) -> str:
    written = hook.written
    handler = {"type": written["type"], "timeout": hook.timeout}
    if hook.command is not None:
        handler |= {"command": hook.stored_command, "async": hook.declared_async}
    else:
        handler |= {"server": written["server"], "tool": written["tool"]}
        handler["input"] = _boxed(written.get("input", {}))
    handler |= {key: written[key] for key in ("statusMessage", "onFailure") if written.get(key) is not None}
    if hook.context_limit != DEFAULT_TEXT_LIMIT:
        handler["additionalContextLimit"] = hook.context_limit
    identity = {"event_name": spelled(hook.event, "_"), "hooks": [handler]}
    if hook.matcher is not None:
        identity["matcher"] = hook.matcher
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def _boxed(value: Any) -> Any:
    """Codex's serializer hashes each number as text in a wrapper, and a TOML date as text."""
    if isinstance(value, dict):
        return {key: _boxed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_boxed(item) for item in value]
    if isinstance(value, str | bool):
        return value
    if isinstance(value, int | float):
        return {"$serde_json::private::Number": _spelling(value)}
    return value.isoformat().replace("+00:00", "Z")


def _spelling(number: float) -> str:
    if isinstance(number, Number):
        return re.sub(r"e(?=\d)", "e+", number.text.lower())
    # From TOML, which keeps no spelling. Rust turns to an exponent one place later than Python.
    digits, _, exponent = repr(number).partition("e")
    if exponent == "-05":
        return re.sub(r"(\d)\.?", r"0.0000\1", digits, count=1)
    return f"{digits}e{int(exponent):+}" if exponent else digits


def bundle_hash(root: Path) -> str:
    """Raises OSError if the folder cannot be read, or holds anything but files and folders."""
    digest = hashlib.sha256(b"codex-plugin-bundle-v1")
    pending = [""]
    while pending:
        relative = pending.pop()
        path = os.path.join(root, relative) if relative else root
        digest.update(length_prefixed(relative))
        found = os.lstat(path)
        if stat.S_ISDIR(found.st_mode):
            digest.update(b"directory")
            names = sorted(filter(_is_hashed, os.listdir(path)), key=os.fsencode, reverse=True)
            pending += (os.path.join(relative, name) for name in names)
        elif stat.S_ISREG(found.st_mode):
            digest.update(b"file" + found.st_size.to_bytes(8, "little"))
            with open(path, "rb") as file:
                while chunk := file.read(2**16):
                    digest.update(chunk)
        else:
            raise OSError(f"{path} is a symbolic link or a special file")
    return f"sha256:{digest.hexdigest()}"


def _is_hashed(name: str) -> bool:
    return name not in ("__pycache__", ".venv") and not name.endswith((".pyc", ".egg-info"))


def script_hash(path: str) -> str:
    if not os.path.isfile(path):  # opening a pipe would hang
        return ABSENT
    try:
        with open(path, "rb") as file:
            return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
    except OSError:
        return ABSENT


def name_for(*parts: str | Path) -> str:
    """A file name that stands for `parts`, made as Codex makes those in `.hook-trust`."""
    return hashlib.sha256(b"".join(map(length_prefixed, parts))).hexdigest()


def length_prefixed(text: str | Path) -> bytes:
    raw = os.fsencode(text)
    return len(raw).to_bytes(8, "little") + raw
