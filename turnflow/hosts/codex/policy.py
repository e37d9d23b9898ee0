"""When Codex runs a call, asks about it or refuses it, with no sandbox."""

from turnflow.hosts.codex.tools import hook_names, is_mcp
from turnflow.lifecycle.values import ApprovalPolicy, Call, Ruling


def ruling(call: Call, policy: ApprovalPolicy, is_preapproved: bool) -> tuple[Ruling, str | None]:
    if policy == "never" and escalates(call):
        return "forbidden", "the approval policy is never, so a command cannot escalate"
    if is_mcp(call.name):
        asks = policy != "never" and not is_preapproved
    else:
        asks = policy == "untrusted" and hook_names(call.name)[0] in ("Bash", "apply_patch")
    return "needs_approval" if asks else "allowed", None


def escalates(call: Call) -> bool:
    """Whether a command asks to leave the sandbox."""
    is_shell = hook_names(call.name) == ("Bash",) and isinstance(call.args, dict)
    return is_shell and call.args.get("sandbox_permissions") == "require_escalated"
