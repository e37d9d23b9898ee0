"""`hooks list` and `hooks trust` as terminal text."""

import json
import shlex
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from turnflow.config.files import HookFile
from turnflow.config.hashes import ABSENT
from turnflow.config.hookset import HookSet, ListedHook
from turnflow.config.targets import Target
from turnflow.hosts import HOSTS
from turnflow.places import path_text
from turnflow.render.text import labelled, paint, plural, safe

if TYPE_CHECKING:
    from turnflow.config.trust import Approval

_SOURCES = {"legacyManagedConfigFile": "legacy managed"}
HOW_TO_TRUST = {
    "codex": "To review and trust them: turnflow hooks trust KEY... (or --all)",
    "claude": "If you trust this folder, start `claude` here and accept. `claude -p` runs its hooks unasked.",
}
_UNTESTED = "; turnflow does not run or test it"
_RECORDERS = {
    "own": "its runs are recorded",
    "missing": "but the recorder is gone. `turnflow hooks wrap` brings it back.",
    "foreign": "in a recorder that is not yours: {command}",
}
_SKIPS = {
    "feature-off": "the hooks feature is off",
    "managed-only": "only managed hooks are allowed",
    "project-untrusted": "the project is not trusted",
    "worktree-copy": "a linked worktree uses the main checkout's hooks",
    "plugins-off": "the plugins feature is off",
    "plugin-disabled": "the plugin is disabled",
    "plugin-broken": "the plugin does not load",
}


def hook_json(hook: ListedHook) -> dict[str, Any]:
    entry = {**hook.summary(), "key": hook.key, "trust": hook.trust}
    if hook.declaration.is_wrapped:
        entry["wrapped"] = True
    if hook.trust != hook.host_trust:
        entry |= {"changed": hook.changed or [str(hook.damaged_pins)], "codex_would_run": hook.runs_in_host}
    return entry


def listings_json(listings: Sequence[tuple[Target, HookSet]]) -> dict[str, Any]:
    hosts = {hooks.host for _, hooks in listings}
    listed = [
        hook_json(hook)
        | (
            {"host": hooks.host, "file": path_text(hook.file.document.path), "trust": None}
            if target.files
            else {}
        )
        for target, hooks in listings
        for hook in hooks.listed
    ]
    untested = [hook.key for _, hooks in listings for hook in hooks.untested]
    return {"host": hosts.pop() if len(hosts) == 1 else "both", "hooks": listed, "untested": untested}


def listings_lines(listings: Sequence[tuple[Target, HookSet]]) -> Iterator[str]:
    for number, (target, hooks) in enumerate(listings):
        yield from [""] * bool(number)
        yield from _named_lines(target, hooks) if target.files else listing_lines(hooks)


def _named_lines(target: Target, hooks: HookSet) -> Iterator[str]:
    """Whether these hooks will run depends on trust, which a file that is only named does not have."""
    yield from _hook_lines(hooks, lambda hook: "declared" if hook.enabled else "disabled")
    yield from skipped_lines(hooks)
    count, title = plural(len(hooks.listed), "hook"), HOSTS[hooks.host].title
    yield f"{title} would load {count} from {safe(target.place)}. Trust was not looked at."


def _hook_lines(hooks: HookSet, status_of: Callable[[ListedHook], str]) -> Iterator[str]:
    for file, members in groupby(hooks.listed, lambda hook: hook.file):
        yield f"{paint(safe(file.document.path), 'strong')} ({source_name(file)})"
        for hook in members:
            yield f"  {_title(hook)}: {status_of(hook)}{_UNTESTED * (not hook.is_modelled)}"
            yield from labelled([*_details(hook), *_pin_rows(hook)], "    ")
        yield ""


def listing_lines(hooks: HookSet) -> Iterator[str]:
    yield from _hook_lines(hooks, status)
    skipped = skipped_lines(hooks)
    yield from skipped
    running = sum(hook.runs for hook in hooks.listed)
    yield (
        f"{running} of {plural(len(hooks.listed), 'hook')} will run in {HOSTS[hooks.host].title}."
        if hooks.listed
        else f"No hooks are listed for {HOSTS[hooks.host].title}."
    )
    if any(hook.trust in ("untrusted", "modified") for hook in hooks.listed):
        yield HOW_TO_TRUST[hooks.host]
    elif hooks.warnings or skipped or not hooks.listed:
        yield f"For causes and fixes: turnflow hooks doctor --host {hooks.host}"
    if not hooks.files:
        for other in (host for name, host in HOSTS.items() if name != hooks.host):
            yield f"For {other.title}'s hooks: turnflow hooks list --host {other.name}"


def skipped_lines(hooks: HookSet) -> list[str]:
    return [f"Skipped {safe(f.document.path)}: {why_skipped(f)}." for f in hooks.files if f.skipped]


def source_name(file: HookFile) -> str:
    return f"plugin {safe(file.plugin.id)}" if file.plugin else _SOURCES.get(file.source, file.source)


def why_skipped(file: HookFile) -> str:
    return _SKIPS[file.skipped or ""]


def status(hook: ListedHook) -> str:
    if not hook.enabled:
        return paint(f"{hook.trust}, disabled, will not run", "warn")
    if hook.runs:
        return paint(f"{hook.trust}, will run", "good")
    if hook.is_passed_over:
        return paint(f"{hook.trust}, never started on this event", "bad")
    if hook.definition.modified:
        in_codex = "; Codex would still run it" if hook.runs_in_host else ""
        return paint(f"modified, each run fails without starting{in_codex}", "bad")
    return paint(f"{hook.trust}, will not run", "bad")


def approval_lines(approvals: Sequence["Approval"]) -> Iterator[str]:
    """Everything that is about to be trusted, uncut."""
    for approval in approvals:
        hook, plugin = approval.hook, approval.hook.file.plugin
        rows = [*_details(hook), ("from", f"{safe(hook.file.document.path)}:{hook.line}")]
        if plugin:
            rows.append(("pins", f"every file in {safe(plugin.root)}"))
        rows += [("pins", safe(path) + " (changed)" * (path in hook.changed)) for path in approval.scripts]
        if not (plugin or approval.scripts):
            rows.append(("pins", paint("no script could be pinned: only the declaration is trusted", "warn")))
        yield f"{_title(hook)}: {hook.trust} so far{'' if hook.enabled else ', and stays disabled'}"
        yield from labelled(rows)
        yield ""


def _title(hook: ListedHook) -> str:
    handler = hook.definition
    return paint(handler.event, "strong") + (f" [{safe(handler.matcher)}]" if handler.matcher else "")


def _details(hook: ListedHook) -> Iterator[tuple[str, str]]:
    handler = hook.definition
    if handler.mcp:
        yield "calls", safe(f"{handler.label} with {json.dumps(handler.mcp.input, ensure_ascii=False)}")
    elif handler.command is None:
        yield "calls" if handler.http else "asks", safe(hook.label)
    else:
        yield (
            "runs",
            safe(shlex.join((handler.command, *handler.args)) if handler.args else handler.shell_line),
        )
    if hook.recorder:
        # What trust covers must be in view.
        yield "wrapped", _RECORDERS[hook.recorder].format(command=safe(hook.declaration.stored["command"]))
    if handler.condition:
        yield "if", safe(handler.condition)
    if handler.agent_type:
        yield "within", f"the subagent {safe(handler.agent_type)}"
    options = [
        f"timeout {handler.timeout} s",
        *["async"] * handler.is_async,
        *["can wake the model"] * handler.wakes,
    ]
    yield "with", ", ".join(options + ["blocks on failure"] * handler.fails_closed)
    yield "id", safe(handler.id)
    if hook.key != handler.id:
        yield "key", safe(hook.key)


def _pin_rows(hook: ListedHook) -> Iterator[tuple[str, str]]:
    if hook.damaged_pins:
        yield "damaged", f"{safe(hook.damaged_pins)}, the record of its pins"
    for pin in hook.definition.pins:
        if pin.kind == "script" and (pin.path in hook.changed or pin.digest != ABSENT):
            yield "changed" if pin.path in hook.changed else "pinned", safe(pin.path)
