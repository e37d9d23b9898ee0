"""Words for hooks: their names, what went wrong in a run, and what follows from that."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from turnflow.hooks.event_rules import EventRules, HookEvent
from turnflow.hooks.handler import Handler
from turnflow.hooks.verdict import Fault
from turnflow.hosts import HOSTS, split_hook_id
from turnflow.lifecycle.events import HostName
from turnflow.render.text import clip

if TYPE_CHECKING:
    from turnflow.analysis.untested import Untested
    from turnflow.lifecycle.host import Host

_RUN_FAULTS = {
    "timeout": "timed out and was killed",
    "killed": "was killed before it had answered",
    "not_started": "could not be started: {subject}",
    "too_much_output": "was killed for flooding its {subject}",
    "changed": "was not run, as {subject} has changed since it was trusted (see `turnflow hooks trust`)",
    "mcp_error": "got an error from its MCP server: {subject}",
    "http_error": "got no usable answer from its URL: {subject}",
    "function_error": "{subject}",
    "missing_script": "exited 2, but Claude Code takes these words for a missing script: {subject}",
    "missing_template_field": "has a placeholder for {subject}, which this event's input lacks",
    "reported": "was failed by Codex: {subject}",
    "silent_exit_2": "exited 2 with nothing on stderr, and a block needs a reason there",
}
_OUTPUT_FAULTS = {
    "invalid_json": "printed text that starts with {{ or [ but is not one JSON object",
    "plain_text": "printed plain text, and {event} takes only JSON",
    "unknown_field": "printed the field {subject}, which {event} does not know",
    "missing_field": "left out the field {subject}",
    "wrong_value": "printed a value for {subject} that {host} does not accept",
    "unsupported": "printed {subject}, which Codex does not support for {event}",
    "block_without_reason": "blocked without a non-blank {subject}",
    "reason_without_decision": "printed {subject} without a decision",
    "allow_without_rewrite": 'printed {subject}: "allow", which Codex takes only with updatedInput',
    "rewrite_without_allow": 'printed {subject} without permissionDecision: "allow"',
}
_WHY_UNTESTED = {
    "event": "turnflow does not model {subject}",
    "type": "turnflow does not run {subject} hooks, which ask a model",
    "network": "it calls {subject}, and runs only with --allow-network",
    "async": "it is async, and no file says when its result would have come",
}


def hook_name(hook: str | None) -> str:
    """A command stays as it is. An id is put in words. Not yet `safe`."""
    if not hook:
        return "a hook that the file does not name"
    parts = split_hook_id(hook)
    if parts is None:
        return hook
    # The number in an id counts the hooks of all events and files, so it is no rank among Stop hooks.
    event, _, path = parts
    return f"{event} hook in {path} (id {hook.removesuffix(f':{path}')})"


def describe_fault(event: HookEvent, fault: Fault, host: HostName | None = None) -> str:
    """What the hook did, as a phrase that follows its name. Not yet `safe`."""
    if fault.code != "exit_code":
        words = (_RUN_FAULTS | _OUTPUT_FAULTS)[fault.code]
        return words.format(
            subject=fault.subject, event=event, host=HOSTS[host].title if host else "the host"
        )
    if fault.exit_code is None:
        return f"failed: {fault.subject}" if fault.subject else "failed"
    how = _how_it_exited(fault.exit_code)
    return f"{how}: {fault.subject}" if fault.subject else how


def _how_it_exited(code: int) -> str:
    if code < 0:
        import signal

        if -code < signal.NSIG:
            return f"was killed by a signal ({signal.strsignal(-code)})"
    return f"exited {code}"


def valid_form(event: HookEvent, fault: Fault, host: HostName | None = None) -> str | None:
    """What the host would have accepted, if the fault lies in the output. The hook may have meant either."""
    answer = _rules_of(event, host).valid_answer if fault.code in _OUTPUT_FAULTS else None
    return answer and f"nothing at all, to let things go on, or {answer}"


def after_failure(event: HookEvent, host: HostName | None = None) -> str | None:
    """What the host does after a failed run, since hooks fail open."""
    consequences = _rules_of(event, host).consequences
    return consequences.after_failure if consequences else None


def unset_variable(handler: Handler, host: "Host") -> str | None:
    """A sentence on a variable in the command that only another host sets."""
    provided = {each: each.launch(handler, {"session_id": ""}, "").variables for each in HOSTS.values()}
    for other, variables in provided.items():
        for name in variables.keys() - provided[host].keys():
            if re.search(rf"\$(?:{name}\b|\{{{name}\}})", handler.label):
                return f"{host.title} does not set {name}, as {other.title} does."
    return None


def rules_named(hosts: Iterable["Host"]) -> str:
    return " and ".join(f"{host.title} {host.version}" for host in hosts)


def describe_untested(hook: "Untested") -> str:
    """Not yet `safe`."""
    why = _WHY_UNTESTED[hook.cause].format(subject=hook.subject)
    return f"The {hook.event} hook `{clip(hook.hook, 80)}` was not tested: {why}."


def untested_json(hook: "Untested") -> dict[str, str]:
    return hook.to_json() | {"message": describe_untested(hook)}


def _rules_of(event: HookEvent, host: HostName | None) -> EventRules:
    """Without a host, or if it lacks the event, those of the first that has it."""
    hosts = (HOSTS[host], *HOSTS.values()) if host else HOSTS.values()
    return next(each.events[event] for each in hosts if event in each.events)
