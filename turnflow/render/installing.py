"""`hooks breaker`, `hooks wrap` and `hooks unwrap` as terminal text and JSON."""

import shlex
from collections.abc import Iterator, Sequence
from difflib import unified_diff
from itertools import groupby
from pathlib import Path
from typing import Any

from turnflow.config.breaker import BreakerChange
from turnflow.config.editing import ConfigChange
from turnflow.config.projects import is_tracked
from turnflow.config.wrapping import FiledHook, Wrapping
from turnflow.hosts import HOSTS
from turnflow.places import hook_run_folder, path_text
from turnflow.render.listing import why_skipped
from turnflow.render.text import Tone, clip, paint, plural, safe

_TONES: dict[str, Tone] = {"+": "good", "-": "bad", "@": "faint"}
_OBSTACLES = {
    "managed": "it is managed, so only its administrator can change it",
    "plugin": "it belongs to a plugin, whose files its updates replace and its trust covers",
    "mcp_tool": "MCP hooks have no command",
    "read-only": "it is read-only",
    "tracked": "git tracks it. To change it all the same: turnflow hooks {action} {file}",
    "trust-tracked": "git tracks the file that holds their trust. "
    "To change both: turnflow hooks {action} {files}",
}
_OPEN_SESSIONS = {"codex": " A session that is already open keeps its old hooks.", "claude": ""}


def change_lines(changes: Sequence[ConfigChange], program: Path | None = None) -> Iterator[str]:
    """Every line that changes, uncut, and none around it: those may hold secrets."""
    for change in changes:
        verb = "Create" if change.before is None else "Delete" if change.after is None else "Change"
        remarks = [
            *["the breaker's program, which needs only Python"] * (change.path == program),
            *["git tracks it"] * is_tracked(change.path),
            *["its other hard links keep the old text"]
            * (verb == "Change" and change.path.stat().st_nlink > 1),
        ]
        yield paint(f"{verb} {safe(change.path)}", "strong") + "".join(f" ({each})" for each in remarks)
        if change.path != program:
            yield from (f"  {paint(safe(line.expandtabs(4)), _TONES[line[0]])}" for line in _diff(change))
    yield ""


def breaker_lines(done: BreakerChange) -> Iterator[str]:
    title = HOSTS[done.host].title
    others = (f"For {host.title}, add --host {name}." for name, host in HOSTS.items() if name != done.host)
    if done.max_blocks is None:
        if done.changes:
            yield f"Removed the breaker from {title}.{_OPEN_SESSIONS[done.host]}"
        else:
            yield " ".join((f"{title} has no breaker.", *others))
        return
    limits = f"hooks have sent back {plural(done.max_blocks, 'time')}"
    limits += f", or that has spent {done.max_tokens:,} tokens" if done.max_tokens else ""
    if not done.changes:
        yield f"Nothing to change: the breaker in {title} already ends a turn that {limits}."
        return
    yield f"The breaker in {title} now ends a turn that {limits}.{_OPEN_SESSIONS[done.host]}"
    yield (
        "It acts only when the model tries to stop. It cannot end a model that keeps calling tools, "
        "nor a chain of new turns, such as a Codex goal's."
    )
    if done.host == "codex":
        yield "`codex exec` shows no hook's message. There, `turnflow why` tells if the breaker acted."
    yield " ".join((f"To undo: turnflow hooks breaker --remove --host {done.host}.", *others))


def breaker_json(done: BreakerChange) -> dict[str, Any]:
    return {
        "host": done.host,
        "installed": done.max_blocks is not None,
        "max_blocks": done.max_blocks,
        "max_tokens": done.max_tokens,
        "switched_off": done.switched_off and path_text(done.switched_off),
        "changed_files": [path_text(change.path) for change in done.changes],
    }


def wrapping_lines(done: Wrapping, action: str) -> Iterator[str]:
    for (file, _), members in groupby(done.left, lambda hook: (hook.file, hook.obstacle)):
        hooks = list(members)
        yield f"Not {action}ped in {safe(file.document.path)}: {safe(_why_left(hooks[0], done, action))}"
        yield from (f"  {hook.declaration.event}  {clip(_label(hook))}" for hook in hooks)
    for path in done.elsewhere:
        yield f"Still wrapped in another file: turnflow hooks unwrap {safe(shlex.quote(str(path)))}"
    if done.changes:
        yield f"{action.title()}ped {plural(len(done.changed), 'hook')}.{_OPEN_SESSIONS['codex']}"
        kept = "Their runs will be kept in" if action == "wrap" else "The records stay in"
        yield f"{kept} {safe(hook_run_folder())}." + " To undo: turnflow hooks unwrap" * (action == "wrap")
    elif done.wrote_recorder:
        yield f"Renewed the recorder of {plural(done.already, 'wrapped hook')}. It was gone or out of date."
    elif action == "wrap" and done.already:
        yield f"Nothing to change: {plural(done.already, 'hook is', 'hooks are')} wrapped already."
    else:
        yield f"Nothing to change: no {'other ' * bool(done.left)}hook of Codex's here is left to {action}."


def wrapping_json(done: Wrapping, action: str) -> dict[str, Any]:
    def entry(hook: FiledHook) -> dict[str, str]:
        key, file = hook.file.key_of(hook.declaration), hook.file.document.path
        return {
            "key": path_text(key),
            "file": path_text(file),
            "event": hook.declaration.event,
            "handler": _label(hook),
        }

    return {
        f"{action}ped": list(map(entry, done.changed)),
        "left": [
            {**entry(hook), "reason": hook.obstacle, "message": path_text(_why_left(hook, done, action))}
            for hook in done.left
        ],
        "elsewhere": list(map(path_text, done.elsewhere)),
        "changed_files": [path_text(change.path) for change in done.changes],
    }


def _diff(change: ConfigChange) -> list[str]:
    before, after = (
        text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []
        for text in (change.before, change.after)
    )
    return list(unified_diff(before, after, n=0, lineterm=""))[2:]


def _why_left(hook: FiledHook, done: Wrapping, action: str) -> str:
    if hook.obstacle == "not-loaded":
        return f"Codex does not load it, as {why_skipped(hook.file)}"
    path = str(hook.file.document.path)
    files = shlex.join(dict.fromkeys((path, str(done.config))))
    return _OBSTACLES[hook.obstacle or ""].format(action=action, file=shlex.quote(path), files=files)


def _label(hook: FiledHook) -> str:
    target = hook.declaration.mcp_target
    return f"{target.server}/{target.tool}" if target else hook.declaration.command or ""
