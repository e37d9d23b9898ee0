"""The last links: do a placeholder, the timeout and the mode mean what was meant?"""

import re
from collections.abc import Iterator, Sequence

from turnflow.analysis.doctor.finding import DoctorFinding, Site
from turnflow.config.hookset import ListedHook
from turnflow.hooks.handler import Handler, McpTarget
from turnflow.hosts.template import expand
from turnflow.lifecycle.host import Host

_ALWAYS_SUCCEEDS = re.compile(r"""(\|\||;) ?\s*(true|:|exit 0)[;'"\s]*$""")
_HOUR = 3600


def unknown_placeholder(target: McpTarget, stdin: Sequence[str]) -> str | None:
    """Only whole fields are checked, as what lies within one depends on the call."""
    try:
        expand(re.sub(r"(\$\{[^{}.]+)\.[^{}]*\}", r"\1}", repr(target.input)), dict.fromkeys(stdin, ""))
    except KeyError as error:
        return str(error.args[0])
    return None


def timeout_findings(site: Site, listed: ListedHook) -> Iterator[DoctorFinding]:
    given, hook = listed.declaration.written.get("timeout"), listed.definition
    if given == 0:
        message = f"A timeout of 0 is not unlimited: this {hook.event} hook is killed after {hook.timeout} s."
        yield (site / "timeout").finding(
            "warning", "timeout-zero", message, "Give the seconds that it needs."
        )
    # Whole hours up to a day were more likely meant as written.
    elif given == hook.timeout >= 1000 and (given > 24 * _HOUR or (given % 500 == 0 and given % _HOUR)):
        span = f"{given / _HOUR:,.1f} hours" if given >= 2 * _HOUR else f"{given // 60} minutes"
        message = (
            f"timeout is in seconds, and {given} looks like milliseconds: "
            f"if this {hook.event} hook hangs, it is killed only after {given} s ({span})."
        )
        fix = f"Set timeout to {-(-given // 1000)}."
        yield (site / "timeout").finding(
            "warning", "timeout-in-milliseconds", message, fix, str(site.document.path)
        )


def blocking_findings(site: Site, hook: Handler, host: Host) -> Iterator[DoctorFinding]:
    rules = host.events[hook.event]
    if hook.is_async and not hook.wakes and (rules.exit_2_blocks or rules.can_stop):
        message = (
            f"This {hook.event} hook is async, so it cannot block, stop or rewrite. That is often meant."
        )
        yield (site / "async").finding(
            "note", "async-cannot-block", message, "If it must, remove async.", "async"
        )
    elif rules.exit_2_blocks and (ending := _ALWAYS_SUCCEEDS.search((hook.command or "")[-100:])):
        words = f"{ending[1]} {ending[2]}"
        message = (
            f"The command ends in `{words}`, so this {hook.event} hook cannot block by its exit code, "
            "and hides its failures. That is often meant."
        )
        yield (site / "command").finding(
            "note",
            "exit-code-hidden",
            message,
            f"If it must, remove `{words}`.",
            words,
        )
