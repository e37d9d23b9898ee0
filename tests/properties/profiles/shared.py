"""The profiles that read the same on both hosts."""

from functools import partial

from tests.properties.spaces import COMPACTS, ENDINGS, FAILS, RETRIES, approvals, hook, rulings
from tests.properties.spaces import space as space_of
from turnflow.hosts import HOSTS
from turnflow.testing import answers as a
from turnflow.testing.repertoire import REPERTOIRES


def profiles(host):
    space = partial(space_of, host)
    whole = REPERTOIRES[host]
    return {
        "any one answer of any hook": space(
            *(hook(event, None) for event in HOSTS[host].events),
            script=["shell"],
            answers={"rulings": rulings("needs_approval")},
            surprises=1,
        ),
        "drawn first replies": space(script=[list(whole.replies[:64])], steps=8),
        "starts": space(
            hook("SessionStart", "silent context stop"), hook("UserPromptSubmit"), steers=1, **ENDINGS
        ),
        "prompts": space(
            hook("UserPromptSubmit", "context block stop"), script=["shell"], steers=1, interrupts=1
        ),
        "two steers": space(hook("UserPromptSubmit", "silent block"), script=["shell"], steers=2),
        "two prompt hooks": space(*[hook("UserPromptSubmit", "silent context block stop")] * 2),
        "reviewer": space(
            script=["shell"],
            settings={"review": "on"},
            answers={
                "rulings": rulings("allowed needs_approval forbidden"),
                "approvals": approvals("approve deny cancel pass"),
            },
            late_answers=1,
        ),
        "strict reviewer": space(
            script=["shell"],
            settings={"review": "strict"},
            answers={"rulings": rulings("allowed needs_approval"), "approvals": approvals("approve pass")},
        ),
        "a call is cut short": space(
            hook("PreToolUse"),
            hook("PermissionRequest"),
            hook("PostToolUse"),
            script=["mcp shell"],
            answers={"rulings": rulings("needs_approval")},
            **ENDINGS,
        ),
        "a turn after an interrupted one": space(script=["mcp shell"], prompts=2, interrupts=1),
        "failures": space(
            hook("Stop"),
            script=[[a.replying("shell"), RETRIES, FAILS]],
            answers={"replies": [a.replying(), RETRIES, FAILS]},
            settings={"max_retries": 1},
            steers=1,
        ),
        "two Stop hooks": space(
            *[hook("Stop", "silent block stop")] * 2, settings={"max_stop_continuations": 1}
        ),
        "a cap of 0": space(hook("Stop", "silent long_block"), settings={"max_stop_continuations": 0}),
        "a Stop loop": space(
            hook("Stop", "silent long_block"),
            script=["", "shell |"],
            settings={"max_stop_continuations": 1},
            steers=1,
        ),
        "a Stop loop is cut short": space(
            hook("Stop", "silent block"),
            hook("Interrupt"),
            hook("SessionEnd"),
            settings={"max_stop_continuations": 1},
            steers=1,
            **ENDINGS,
        ),
        "odd replies": space(
            hook("Stop"),
            script=[[a.replying(done=False), a.replying("unknown", "malformed"), a.replying(has_text=False)]],
            answers={"replies": [a.replying(), a.replying(has_text=False)]},
        ),
        "async hooks": space(
            hook("UserPromptSubmit", "context warning exit_2", is_async=True),
            hook("Stop", "context", is_async=True),
            hook("SessionEnd"),
            script=["shell |"],
            closes=1,
            interrupts=1,
        ),
        "async hooks outlive a turn": space(hook("UserPromptSubmit", "context", is_async=True), prompts=2),
        "withheld hooks": space(
            hook("UserPromptSubmit", reason="untrusted"),
            hook("Stop", modified=True),
            hook("SessionEnd", reason="disabled"),
            closes=1,
        ),
        "late answers": space(hook("Stop"), hook("Stop"), steers=1, late_answers=1),
        "late answers after the end": space(hook("SessionEnd"), closes=1, late_answers=1),
        "manual compaction": space(
            hook("PreCompact", "silent stop exit_2"),
            hook("PostCompact", "silent stop"),
            answers={"summaries": [a.summarizing(), FAILS]},
            compactions=1,
            interrupts=1,
        ),
        "compaction within a turn": space(
            hook("PreCompact"),
            hook("SessionStart", "context"),
            script=["shell", a.replying("shell", fills_history=True)],
            settings=COMPACTS,
            **ENDINGS,
        ),
        "compaction between turns": space(
            hook("UserPromptSubmit"),
            script=[a.replying(fills_history=True)],
            answers={"summaries": [a.summarizing(), FAILS]},
            settings=COMPACTS,
            prompts=2,
            interrupts=1,
        ),
        "a subagent": space(
            hook("SubagentStart", "context stop"),
            hook("SubagentStop"),
            script=["spawn"],
            subagent=[[a.replying(), FAILS]],
        ),
        "a subagent is cut short": space(hook("Interrupt"), script=["spawn"], **ENDINGS),
        "a subagent compacts": space(
            hook("SessionStart"),
            script=["spawn"],
            subagent=[a.replying(done=False), a.replying(done=False, fills_history=True)],
            settings=COMPACTS,
        ),
        "resuming": space(hook("SessionStart"), prompts=2, crashes=1, closes=1, resumes=1),
        # The oracles know none of the inputs below.
        "turns without a prompt": space(
            script=[[a.replying(), FAILS]], triggers=1, commands=1, compactions=1, interrupts=1
        ),
        "turn after turn": space(
            answers={"replies": [a.replying(), FAILS]}, prompts=2, compactions=1, interrupts=1
        ),
        "messages": space(hook("Stop"), script=["shell"], messages=1, full_histories=1),
        "an agent's limits": space(
            hook("Stop", "silent block"),
            answers={"replies": [a.replying("shell"), a.replying(), a.failing(overflow=True)]},
            settings={"max_steps": 2},
            steers=1,
        ),
    }
