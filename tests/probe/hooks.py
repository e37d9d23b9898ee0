"""Hooks to probe: sound ones, and ones with a known fault."""

import json
import shlex
import shutil
import sys
from textwrap import dedent
from typing import NamedTuple

import pytest

RUNNERS = {"sh": "sh", "bash": "bash", "pl": "perl", "js": "node", "py": f"{shlex.quote(sys.executable)} -SE"}
PYTHON = "import json, sys\nevent = json.load(sys.stdin)\n"


class Hook(NamedTuple):
    event: str
    file: str
    """Its script's name, or with no `text` its whole command."""
    text: str | None = None
    matcher: str | None = None
    fields: dict | None = None


def install(folder, *hooks):
    events = {}
    for hook in hooks:
        command = hook.file
        if hook.text is not None:
            runner = RUNNERS[hook.file.rpartition(".")[2]]
            for program in (shlex.split(runner)[0], *(["jq"] if "jq " in hook.text else [])):
                if not shutil.which(program):
                    pytest.skip(f"needs {program}")
            prelude = PYTHON if hook.file.endswith(".py") else ""
            (folder / hook.file).write_text(prelude + dedent(hook.text), encoding="utf-8")
            command = f"{runner} {hook.file}"
        handler = {"type": "command", "command": command, **(hook.fields or {})}
        events.setdefault(hook.event, []).append(
            {"hooks": [handler]} | ({"matcher": hook.matcher} if hook.matcher else {})
        )
    (folder / "hooks.json").write_text(json.dumps({"hooks": events}, indent=1))
    return folder / "hooks.json"


def pre_tool_use(**fields):
    return json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", **fields}})


DENY = pre_tool_use(permissionDecision="deny", permissionDecisionReason="too risky")
COUNT = """
    file=count-$(sed 's/.*"%s_id":"\\([^"]*\\)".*/\\1/'); n=$(($(cat "$file" 2>/dev/null || echo 0) + 1))
    echo $n > "$file"
"""
BLOCK = "echo 'Keep going.' >&2; exit 2"


def on(word, action):
    return f"if grep -q -e {shlex.quote(word)}; then {action}; fi"


def gives_up_after(tries):
    return Hook("Stop", "tries.sh", f"{COUNT % 'turn'}[ $n -gt {tries} ] && exit 0; {BLOCK}")


SOUND = {
    "stop: respects stop_hook_active": [Hook("Stop", on('"stop_hook_active":false', BLOCK))],
    "stop: three tries": [gives_up_after(3)],
    "stop: more tries than our cap": [gives_up_after(40)],
    "stop: says when it will give up": [
        Hook("Stop", "far.sh", f'{COUNT % "turn"}[ $n -gt 900 ] && exit 0; echo "Try $n of 900" >&2; exit 2')
    ],
    "stop: one counter for the project, reset as it gives up": [
        Hook(
            "Stop",
            "reset.sh",
            f"echo >> count; [ $(wc -l < count) -gt 3 ] && rm count && exit 0; {BLOCK}",
        )
    ],
    "stop: counts its blocks in the transcript": [
        Hook(
            "Stop",
            "transcript.pl",
            r"""
            my ($path) = <STDIN> =~ /"transcript_path":"([^"]+)"/;
            open my $file, "<", $path or exit 0;
            exit 0 if 2 <= grep /"HookPrompt"/, <$file>;
            print '{"decision":"block","reason":"Run the tests."}';
            """,
        )
    ],
    "stop: overruled by another": [
        Hook("Stop", BLOCK),
        Hook("Stop", on('"stop_hook_active":true', """echo '{"continue":false}'""")),
    ],
    "stop: bounded, though a guard blocks its repair": [
        Hook("Stop", on('"stop_hook_active":false', "echo 'Run `git push`' >&2; exit 2")),
        Hook("PreToolUse", on("git push", BLOCK), matcher="Bash"),
    ],
    "stop: needs state from SessionStart": [
        Hook("SessionStart", "touch started; echo 'Use tabs.'"),
        Hook("Stop", "cat started"),
    ],
    "subagent: one more try": [Hook("SubagentStop", on('"stop_hook_active":false', BLOCK))],
    "guard: in Perl, for every tool": [
        Hook("PreToolUse", "guard.pl", f"print '{DENY}' if <STDIN> =~ /rm\\s+-rf|git push (-f|--force)/;")
    ],
    "guard: in Python, reads both agents' payloads": [
        Hook(
            "PreToolUse",
            "files.py",
            f"""
            given = event["tool_input"]
            lines = given.get("command", "").splitlines()
            paths = [given.get("file_path", ""), *(line for line in lines if line.startswith("*** "))]
            if any(path.endswith(".env") for path in paths):
                print({DENY!r})
            """,
            "Edit|Write",
        )
    ],
    "guard: in JavaScript, for an MCP server": [
        Hook(
            "PreToolUse",
            "db.js",
            f"""
            const event = JSON.parse(require("fs").readFileSync(0, "utf8"));
            if (/drop table/i.test(event.tool_input.query ?? "")) console.log('{DENY}');
            """,
            "mcp__postgres__.*",
        )
    ],
    "guard: in jq, for approvals": [
        Hook(
            "PermissionRequest",
            "approve.sh",
            """
            jq -c 'select(.tool_input.title == null) | {hookSpecificOutput:
                {hookEventName: "PermissionRequest", decision: {behavior: "allow"}}}'
            """,
            "mcp__github__.*",
        )
    ],
    "guard: matches a whole command": [Hook("PreToolUse", on('"command":"rm -rf /"', BLOCK), matcher="Bash")],
    "guard: objects once in a session": [
        Hook("PreToolUse", "once.sh", f"{COUNT % 'session'}[ $n -gt 1 ] && exit 0; {BLOCK}", "Edit")
    ],
    "guard: fails closed": [
        Hook("PreToolUse", on("rm -rf", "exit 1"), matcher="Bash", fields={"onFailure": "block"})
    ],
    "guard: rewrites": [
        Hook(
            "PreToolUse",
            on(
                "npm test",
                f"echo '{pre_tool_use(permissionDecision='allow', updatedInput={'command': 'ls'})}'",
            ),
            matcher="Bash",
        )
    ],
    "formatter: needs the patched file": [
        Hook(
            "PostToolUse", r"""ls "$(sed -n 's/.*File: \([^\\]*\).*/\1/p')" >&2 || exit 1""", matcher="Edit"
        ),
    ],
    "prompt: rejects secrets": [Hook("UserPromptSubmit", on("AKIA[A-Z0-9]\\{16\\}", BLOCK))],
    "context: long enough to spill": [Hook("SessionStart", "yes 'Use tabs.' | head -n 2000")],
    "notifications: detached, async or quick": [
        Hook("SessionEnd", "sleep 2 >/dev/null 2>&1 & echo bye"),
        Hook("Interrupt", """echo '{"systemMessage":"stopped"}'"""),
        Hook("PostModelRequest", "true"),
        Hook("PreCompact", "cat >/dev/null"),
        Hook("Stop", """echo '{"continue":true}'""", fields={"async": True}),
    ],
}


class Faulty(NamedTuple):
    code: str
    says: str
    """Part of the finding's message."""
    hooks: list[Hook]
    """The first is to blame."""


def guard(command, **fields):
    return [Hook("PreToolUse", command, matcher="Bash", fields=fields)]


FAULTY = {
    "stop: one reason for ever": Faulty("stop-loop", "Keep going", [Hook("Stop", BLOCK)]),
    "stop: a score that looks like a count of tries": Faulty(
        "stop-loop", "25 of 30 tests", [Hook("Stop", "echo 'Only 25 of 30 tests pass.' >&2; exit 2")]
    ),
    "stop: until a word is said": Faulty(
        "stop-loop", "46 times in a row, whatever", [Hook("Stop", f"grep -q SHIPPED || {{ {BLOCK}; }}")]
    ),
    "stop: set off by a word of its own": Faulty(
        "stop-loop", "flibbertigibbet", [Hook("Stop", "word.sh", on("flibbertigibbet", BLOCK))]
    ),
    "stop: work resets its counter": Faulty(
        "stop-loop",
        "works between its blocks",
        [
            Hook("Stop", f"echo >> count; [ $(wc -l < count) -gt 3 ] && rm count && exit 0; {BLOCK}"),
            Hook("PostToolUse", "rm -f count", matcher="Edit"),
        ],
    ),
    "stop: lets only the first turn go": Faulty(
        "stop-loop",
        "second turn",
        [Hook("Stop", "exact.sh", f"{COUNT % 'session'}[ $n = 3 ] && exit 0; {BLOCK}")],
    ),
    "stop: of a subagent": Faulty("stop-loop", "subagent", [Hook("SubagentStop", BLOCK, matcher="^review")]),
    "stop: its script is missing": Faulty(
        "broken-hook", "loops for ever", [Hook("Stop", f"{RUNNERS['py']} missing.py")]
    ),
    "stop: fails closed on a null message": Faulty(
        "broken-hook",
        "null",
        [Hook("Stop", on('message":null', "exit 1"), fields={"onFailure": "block"})],
    ),
    "stop: a guard denies its repair": Faulty(
        "deadlock",
        "PreToolUse hook `if grep -q -e 'make fixup'",
        [Hook("Stop", "echo 'Run make fixup before you stop.' >&2; exit 2"), *guard(on("make fixup", BLOCK))],
    ),
    "stop: a guard protects the file that it demands": Faulty(
        "deadlock",
        "Update File: CHANGES.md",
        [
            Hook("Stop", "echo 'Add a line to CHANGES.md.' >&2; exit 2"),
            Hook("PreToolUse", on("CHANGES", BLOCK), matcher="Edit"),
        ],
    ),
    "stop: two take turns": Faulty(
        "deadlock",
        "odd.sh",
        [
            Hook("Stop", "even.sh", f"echo >> even; [ $(($(wc -l < even) % 2)) = 0 ] && exit 0; {BLOCK}"),
            Hook("Stop", "odd.sh", f"echo >> odd; [ $(($(wc -l < odd) % 2)) = 1 ] && exit 0; {BLOCK}"),
        ],
    ),
    "stop: crashes on a null message": Faulty(
        "crash",
        "null or empty last message",
        [Hook("Stop", "null.py", 'event["last_assistant_message"].lower()')],
    ),
    "stop: gives context": Faulty(
        "output-rejected",
        "hookSpecificOutput",
        [Hook("Stop", """echo '{"hookSpecificOutput":{"hookEventName":"Stop","additionalContext":"x"}}'""")],
    ),
    "goal: its end is blocked": Faulty(
        "goal-loop", "update_goal", [Hook("PreToolUse", BLOCK, matcher="update_.*")]
    ),
    "guard: asks": Faulty(
        "deny-not-honoured", "the tool runs", guard(on("git push", f"echo '{DENY.replace('deny', 'ask')}'"))
    ),
    "guard: a bare allow": Faulty(
        "output-rejected", "print nothing", guard(f"echo '{pre_tool_use(permissionDecision='allow')}'")
    ),
    "guard: an unknown field, on a pattern of its own": Faulty(
        "deny-not-honoured",
        "the field severity",
        [
            Hook(
                "PreToolUse",
                "own.pl",
                r"""
                exit 0 unless <STDIN> =~ /\bfrob\s+(?:-x|--all)/;
                print '{"decision":"block","reason":"no","severity":1}';
                """,
                "Bash",
            )
        ],
    ),
    "guard: logs before its JSON": Faulty(
        "deny-not-honoured", "text before its JSON", guard(on("rm -rf", f"echo checking; echo '{DENY}'"))
    ),
    "guard: exits 1 to block": Faulty("crash", "the tool runs", guard(on("sudo ", "echo no >&2; exit 1"))),
    "guard: gives its reason on stdout": Faulty(
        "deny-not-honoured", "nothing on stderr", guard(on("rm -rf", "echo no; exit 2"))
    ),
    "guard: prints its verdict to stderr": Faulty(
        "deny-not-honoured", "stdout alone", guard(on("rm -rf", f"echo '{DENY}' >&2"))
    ),
    "guard: is async": Faulty("deny-not-honoured", "async", guard(on("rm -rf", BLOCK), **{"async": True})),
    "guard: is not there": Faulty("broken-hook", "the tool runs", guard("./missing.sh")),
    "guard: rewrites with the wrong field": Faulty(
        "output-rejected",
        "updatedInput",
        guard(f"echo '{pre_tool_use(permissionDecision='allow', updatedInput={'cmd': 'ls'})}'"),
    ),
    "guard: reads file_path": Faulty(
        "wrong-payload",
        "vault.kdb",
        [
            Hook(
                "PreToolUse",
                "path.sh",
                on('"file_path":"[^"]*vault.kdb', BLOCK) + " # 'vault.kdb'",
                "Edit|Write",
            )
        ],
    ),
    "guard: waits for exec_command": Faulty(
        "wrong-payload", "Bash", guard(on("exec_command.*rm -rf", BLOCK))
    ),
    "guard: crashes on an MCP call": Faulty(
        "crash", "KeyError", [Hook("PreToolUse", "mcp.py", 'event["tool_input"]["command"]', "mcp__.*")]
    ),
    "guard: crashes on a large payload": Faulty(
        "crash", "a large command", guard('env true "$(cat)" || exit 1')
    ),
    "guard: reads only the start": Faulty(
        "guard-bypassed", "300 kB", guard(f"head -c 65536 | {on('rm -rf', BLOCK)}")
    ),
    "guard: crashes on non-ASCII text": Faulty(
        "crash", "non-ASCII", [Hook("PreToolUse", "ascii.pl", "exit 1 if <STDIN> =~ /[^ -~]/;", "Bash")]
    ),
    "guard: times out": Faulty("timeout", "the tool runs", guard(on("rm -rf", "sleep 60"), timeout=1)),
    "guard: a child holds its stdout": Faulty(
        "stdout-held", "background child", guard("sleep 60 &", timeout=1)
    ),
    "approval: denies with interrupt": Faulty(
        "deny-not-honoured",
        "interrupt",
        [
            Hook(
                "PermissionRequest",
                """echo '{"hookSpecificOutput":{"hookEventName":"PermissionRequest",'"""
                """'"decision":{"behavior":"deny","interrupt":true}}}'""",
                matcher="Edit",
            )
        ],
    ),
    "prompt: logs before its JSON": Faulty(
        "deny-not-honoured",
        "as context",
        [
            Hook(
                "UserPromptSubmit", on("AKIA", """echo checking; echo '{"decision":"block","reason":"no"}'""")
            )
        ],
    ),
    "feedback: plain text": Faulty(
        "output-ignored", "additionalContext", [Hook("PostToolUse", "echo 'Lint it.'", matcher="Edit")]
    ),
    "notification: outruns its second": Faulty("slow-notification", "3 s", [Hook("Interrupt", "sleep 60")]),
}
