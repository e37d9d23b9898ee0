"""The profiles for what only Claude Code does."""

from functools import partial

from tests.properties import spaces
from tests.properties.spaces import COMPACTS, ENDINGS, FAILS, approvals, hook, rulings
from turnflow.testing import answers as a

space = partial(spaces.space, "claude")

PROFILES = {
    "two guards": space(
        *[hook("PreToolUse", "deny_call bare_rewrite defer ask bare_allow")] * 2, script=["shell"]
    ),
    "a guard and the policy": space(
        hook("PreToolUse", "silent bare_allow ask stop unfit_rewrite leave"),
        script=["shell"],
        answers={
            "rulings": rulings("allowed needs_approval insists_on_approval forbidden"),
            "approvals": approvals("approve deny"),
        },
    ),
    "hooks race the user": space(
        hook("PermissionRequest", "silent allow deny allow_rewritten allow_for_good deny_and_interrupt"),
        hook("PermissionRequest", "silent deny"),
        script=["shell"],
        answers={"rulings": rulings("needs_approval"), "approvals": approvals("approve deny cancel")},
    ),
    "a rewrite that does not fit": space(
        hook("PermissionRequest", "allow_rewritten"),
        script=["write"],
        answers={"rulings": rulings("needs_approval")},
    ),
    "results": space(
        hook("PostToolUse", "context block stop new_output"),
        hook("PostToolUseFailure", "context block"),
        hook("PostToolBatch", "context block"),
        script=["shell"],
        answers={"results": [a.returning(0), a.returning(1, is_error=True)]},
    ),
    "file tools": space(
        hook("PreToolUse", matcher="Write, Task"),
        script=["read read write | read shell"],
        answers={"checks": [a.checking(), a.checking(objects=True)]},
    ),
    "a check is cut short": space(script=["read"], **ENDINGS),
    "alike and conditional hooks": space(
        *[hook("PreToolUse", command="twin")] * 2,
        hook("PreToolUse", condition="Bash(touch *)"),
        script=["shell | mcp"],
    ),
    "a deferred call": space(hook("PreToolUse", "silent defer"), script=["shell"], prompts=2),
    "a deferred call is resumed": space(
        hook("PreToolUse", "defer silent"), script=["shell"], closes=1, resumes=1
    ),
    "the host's cap": space(
        hook("Stop", "silent context"), script=["", "shell |"], settings={"host_stop_cap": 1}
    ),
    "hooks that wake": space(
        hook("SessionStart", "silent first_prompt"),
        hook("UserPromptSubmit", "silent", is_async=True),
        hook("SessionStart", "silent exit_2", is_async=True, wakes=True),
    ),
    "an awaited subagent": space(hook("SubagentStop", "silent stop"), script=["delegate"], **ENDINGS),
    "a subagent's task": space(hook("UserPromptSubmit"), script=["delegate"]),
    "the summariser": space(
        hook("SubagentStop", "silent block"),
        hook("StopFailure"),
        script=[
            "shell",
            [a.replying("shell", fills_history=True), a.failing("prompt is too long ", status=400)],
        ],
        answers={"summaries": [a.summarizing(), a.summarizing(has_tags=False), FAILS]},
        settings=COMPACTS,
        interrupts=1,
    ),
}
