"""What a hook that fails at every run does to a session."""

from attrs import evolve

from turnflow.hooks.handler import Handler
from turnflow.lifecycle.host import Host


def consequence(host: Host, hook: Handler, exit_code: int = 1, stderr: str = "") -> str:
    """A sentence. Whether an exit 2 blocks can depend on `stderr`."""
    name, rules = f"this {hook.event} hook", host.events[hook.event]
    verdict = host.interpret(evolve(hook, fails_closed=False), exit_code, "", stderr)
    if hook.is_async and (verdict.context or verdict.wake_text):
        return f"So {name} does nothing but hand its error to the model."
    if hook.is_async:
        return f"{host.title} reports no failure of an async hook, so {name} does nothing, in silence."
    if (words := rules.consequences) is None:
        return f"So {name} fails each time, and does nothing."
    if verdict.status == "blocked":
        return f"{host.title} takes exit 2 for a block, so {name} {words.always_blocking}."
    if hook.fails_closed and rules.can_fail_closed:
        return f'With onFailure: "block", {name} {words.always_blocking}.'
    return f"So {name} {words.always_failing}."
