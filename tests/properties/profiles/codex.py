"""The profiles for what only Codex does."""

from functools import partial

from tests.properties import spaces
from tests.properties.spaces import COMPACTS, ENDINGS, FAILS, RETRIES, approvals, hook, rulings
from turnflow.testing import answers as a

space = partial(spaces.space, "codex")

PROFILES = {
    "two guards": space(
        *[hook("PreToolUse", "context deny_call rewrite unfit_rewrite")] * 2,
        hook("PostToolUse"),
        script=["shell"],
    ),
    "three guards": space(*[hook("PreToolUse", "silent deny_call")] * 3, script=["shell"], interrupts=1),
    "guards that fail": space(
        hook("PreToolUse", "silent silent_exit_2 unknown_field crash timeout"),
        hook("PreToolUse", "silent timeout", fails_closed=True),
        script=["shell"],
    ),
    "matchers": space(
        *(hook("PreToolUse", matcher=matcher) for matcher in ("bash", "Bash", "Edit|Agent", "^mcp__")),
        script=["shell | patch | mcp | spawn"],
    ),
    "two approval hooks": space(
        *[hook("PermissionRequest", "silent allow deny")] * 2,
        script=["shell"],
        answers={"rulings": rulings("needs_approval"), "approvals": approvals("approve deny")},
    ),
    "results": space(
        hook("PostToolUse", "context block stop"),
        script=["shell | mcp"],
        answers={"results": [a.returning(0), a.returning(1), a.returning(1, is_error=True)]},
    ),
    "parallel calls": space(hook("PreToolUse", "silent deny_call"), script=["shell shell patch"]),
    "a patch in a shell call": space(
        hook("PreToolUse", "silent deny_call"),
        script=["patch_in_shell | bad_patch_in_shell"],
        **ENDINGS,
    ),
    "observers": space(
        hook("PreModelRequest"),
        hook("PostModelRequest"),
        script=[[a.replying("shell"), RETRIES]],
        settings={"max_retries": 1},
        steers=1,
    ),
    "observers are cut short": space(
        hook("PreModelRequest"),
        hook("PostModelRequest"),
        script=[a.replying("shell", fills_history=True)],
        settings=COMPACTS,
        steers=1,
        **ENDINGS,
    ),
    "a full history and a last answer": space(
        script=[a.replying(fills_history=True)], settings=COMPACTS, steers=1
    ),
    "more async hooks than slots": space(
        *[hook("UserPromptSubmit", "", is_async=True)] * 7,
        *[hook("UserPromptSubmit", is_async=True)] * 2,
        hook("PostModelRequest", is_async=True),
        script=["shell"],
        closes=1,
    ),
    "mail comes before a request": space(hook("PreModelRequest"), script=["spawn"]),
    "waiting and closing": space(script=["spawn", "wait | close"], subagent=[[a.replying(), FAILS]], steps=8),
    "scripts": space(hook("PreToolUse"), script=["script"], inner_calls=1, interrupts=1),
}
