"""Is the hook trusted and enabled?"""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from turnflow.analysis.doctor.finding import DoctorFinding, Site
from turnflow.config.hookset import ListedHook
from turnflow.config.layers import Config


class Approvals:
    def __init__(self, config: Config, listed: Sequence[ListedHook]) -> None:
        self._states = config.states
        current = {hook.key: _declared(hook) for hook in listed}
        self._stranded: dict[str, list[str]] = defaultdict(list)
        for key, state in self._states.items():
            if state.get("trusted_hash", current.get(key)) != current.get(key):
                self._stranded[state["trusted_hash"]].append(key)
        self._self_trusted = {
            key
            for layer in config.layers
            if layer.source != "user"
            for key in layer.document.data.get("hooks", {}).get("state", {})
        }
        self._user_config = config.user.path

    def findings(self, site: Site, hook: ListedHook) -> Iterator[DoctorFinding]:
        event, key = hook.declaration.event, shlex.quote(hook.key)
        if not hook.enabled:
            message = f"This {event} hook is disabled in {self._user_config}, so it never runs."
            yield site.finding("warning", "hook-disabled", message, f"turnflow hooks enable {key}")
        elif not hook.runs:
            code, message = self._why_not(hook)
            yield site.finding("error", code, message, f"Review it, then: turnflow hooks trust {key}")

    def _why_not(self, hook: ListedHook) -> tuple[str, str]:
        name = f"This {hook.declaration.event} hook"
        until = "turnflow fails each run of the hook until it is trusted again; Codex would still run it."
        if hook.damaged_pins:
            return (
                "pins-damaged",
                f"The record of this hook's pins, {hook.damaged_pins}, cannot be read. {until}",
            )
        if hook.changed:
            return "script-changed", f"{', '.join(hook.changed)} has changed since it was pinned. {until}"
        outcome = "each run fails without starting" if hook.definition.modified else "it never runs"
        source = hook.key.rsplit(":", 3)[0]
        for old in self._stranded.get(_declared(hook), ()):
            if old.rsplit(":", 3)[0] == source:
                return "trust-shifted", (
                    f"{name} was trusted at position {old.removeprefix(f'{source}:')} and has moved to "
                    f"{hook.key.removeprefix(f'{source}:')}. Trust is stored by position, so {outcome}."
                )
        if hook.trust == "untrusted":
            misplaced = f" Only hooks.state in {self._user_config} counts." * (hook.key in self._self_trusted)
            return "hook-untrusted", f"{name} is not trusted, so {outcome}.{misplaced}"
        if hook.file.plugin and self._states[hook.key]["trusted_hash"] == _declared(hook):
            changed = f"The files of the plugin {hook.file.plugin.id} were modified"
            return "plugin-changed", f"{changed} after this hook was trusted, so {outcome}."
        return "hook-modified", f"{name} was modified after its position was trusted, so {outcome}."


def _declared(hook: ListedHook) -> str:
    return hook.hash.partition("/")[0]
