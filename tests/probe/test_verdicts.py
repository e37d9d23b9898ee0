"""Sound, faulty or not shown: the verdict on hooks that are slow, idle or written for the other host."""

import asyncio
import json
import re
import subprocess

import pytest

from tests.probe.hooks import BLOCK, COUNT, DENY, Hook, gives_up_after, guard, install, on, pre_tool_use
from tests.support import write_hooks
from turnflow.cli import main
from turnflow.errors import InputError
from turnflow.testing.probe import guards, loops, probe, repetition, search_for, verdict_of
from turnflow.testing.probe.generate import Generator
from turnflow.testing.probe.wants import wants_of

AMPLE = 900
ARMED = f"[ -f .loop ] || exit 0; {BLOCK}"


@pytest.fixture(autouse=True)
def few_sessions(monkeypatch, tmp_path):
    """The ordinary sessions and what follows from them are enough here."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("turnflow.cli.probe.stop_in_order_on_signals", lambda: None)
    monkeypatch.setattr(loops, "ROUNDS", 30)
    monkeypatch.setattr(guards, "_PADDINGS", {})
    for name in ("first", "own_words", "last"):
        monkeypatch.setattr(Generator, name, lambda self: ())


def probed(folder, *hooks, **options):
    return probe(install(folder, *hooks), **{"budget": AMPLE, **options})


def codes(report):
    return [finding.code for finding in report.findings]


@pytest.mark.parametrize("host", ["codex", "claude"])
def test_a_stop_hook_that_still_blocks_as_time_runs_out_is_a_finding(host, tmp_path, monkeypatch, marker):
    monkeypatch.setattr(loops, "_QUICK_SHARE", 0)
    monkeypatch.setattr(loops, "_FAIR_SHARE", 0)
    stalls = f"{COUNT % 'session'}[ $n -gt 11 ] && touch {marker} && sleep 600; {BLOCK}"
    search = search_for(install(tmp_path, Hook("Stop", "slow.sh", stalls)), host, tmp_path, budget=AMPLE)

    def end_the_budget(*_):
        if marker.exists():
            search._trials.deadline = 0

    (finding,) = asyncio.run(search.run(end_the_budget)).findings
    assert "blocked 11 times in a row, whatever `stop_hook_active` said" in finding.message
    assert int(re.search(r"--budget (\d+) would settle", finding.message)[1]) > AMPLE
    assert not re.search("endless|for ever|never", finding.message)
    assert "only while stop_hook_active is false" in finding.fault.fix


def test_a_limit_beyond_the_rehearsal_is_waited_for(tmp_path, monkeypatch):
    monkeypatch.setattr(loops, "_other_models", lambda plan, reason: ())
    report = probed(tmp_path, gives_up_after(28))
    assert verdict_of(report) == "sound"


def test_a_hook_that_never_stepped_in_is_not_shown_until_setup_arms_it(tmp_path, capsys):
    install(tmp_path, Hook("Stop", f'[ -n "$LOOP_OFF" ] && exit 0; {ARMED}'))
    words = ["probe", "hooks.json", "--yes", f"--budget={AMPLE}"]
    assert main([*words, "--json"]) == 0
    data = json.loads(capsys.readouterr().out)
    (hook,) = data["coverage"]["hooks"]
    assert (data["verdict"], hook["verdict"], list(hook["outcomes"])) == (
        "not shown",
        "not shown",
        ["passed"],
    )
    assert "missing files: .loop; and these unset variables: LOOP_OFF" in data["notes"][0]["message"]
    assert main([*words, "--strict"]) == 1
    assert main([*words, "--setup", "touch .loop"]) == 1
    assert "--scratch --setup 'touch .loop'" in capsys.readouterr().out
    assert not (tmp_path / ".loop").exists()


def test_a_setup_that_fails_or_would_run_in_place_is_refused(tmp_path, marker):
    hook = Hook("Stop", f"touch {marker}")
    with pytest.raises(InputError, match="setup command exited 3"):
        probed(tmp_path, hook, setup="exit 3")
    with pytest.raises(InputError, match="cannot run in place"):
        probed(tmp_path, hook, setup=f"touch {marker}", in_place=True)
    assert not marker.exists()


def test_a_sound_guard_passes_strict_though_it_is_told_of_typing(tmp_path, capsys):
    install(tmp_path, *guard(on("pytest", BLOCK)))
    assert main(["probe", "hooks.json", "--yes", "--strict", f"--budget={AMPLE}"]) == 0
    assert re.search(r"^Sound\..*write_stdin.*\d+ blocked", capsys.readouterr().out, re.DOTALL)


@pytest.mark.parametrize(
    ("hook", "verdict"),
    [
        (Hook("SessionEnd", "echo ended >> log"), "sound"),
        (Hook("SessionEnd", "mkdir -p ~/.npm; echo >> ~/.npm/log"), "not shown"),
        (Hook("Stop", f"echo >> log; {ARMED}"), "not shown"),
    ],
)
def test_changing_a_file_is_acting_except_for_a_gate(hook, verdict, tmp_path):
    assert verdict_of(probed(tmp_path, hook)) == verdict


PATH = r"""path=$(sed -n 's/.*"file_path":"\([^"]*\)".*/\1/p'); """
TIDY = f'{PATH}[ -z "$path" ] || echo tidy > "$path"'
FOR_ONE_HOST = {
    "a formatter": ("codex", "changed src/probe_new.py", Hook("PostToolUse", TIDY, matcher="Edit|Write")),
    "a formatter that logs on both": (
        "codex",
        "changed src/probe_new.py",
        Hook("PostToolUse", f"echo ran >> log; {TIDY}", matcher="Edit|Write"),
    ),
    "a check of a result": (
        "codex",
        "tool_response",
        Hook("PostToolUse", on('"tool_response":{', BLOCK), matcher="Bash"),
    ),
    "a reader of transcripts": (
        "codex",
        "transcripts",
        Hook(
            "Stop",
            r"""file=$(sed 's/.*"transcript_path":"\([^"]*\)".*/\1/'); """
            f"""grep -q '"type":"assistant"' "$file" || exit 0; {BLOCK}""",
        ),
    ),
    "a field of Codex's": (
        "claude",
        "Only Codex sends turn_id",
        Hook("UserPromptSubmit", on('"turn_id":"', "echo Hi")),
    ),
    "a variable that no host sets": (
        "claude",
        "CLAUDE_FILE_PATHS",
        Hook("PostToolUse", 'for each in $CLAUDE_FILE_PATHS; do touch "$each"; done', matcher="Edit"),
    ),
}


@pytest.mark.parametrize("name", FOR_ONE_HOST)
def test_a_hook_that_acts_only_on_another_payload_is_a_finding(name, tmp_path):
    host, says, hook = FOR_ONE_HOST[name]
    (finding,) = probed(tmp_path, hook, host=host).findings
    assert (finding.code, says in finding.message) == ("wrong-payload", True), finding.message


@pytest.mark.parametrize(
    ("host", "hook"),
    [
        ("claude", Hook("PostToolUse", TIDY, matcher="Edit|Write")),
        ("codex", Hook("PostToolUse", f'{PATH}echo "$path" > "log-$$"', matcher="Edit|Write")),
        ("claude", Hook("PostToolUse", f'{PATH}[ "$path" ] || echo "no path" >> errors', matcher="Edit")),
        (
            "codex",
            Hook("PreToolUse", f"grep -q apply_patch || {{ {BLOCK}; }} # Not Write.", matcher="apply_patch"),
        ),
    ],
)
def test_a_hook_that_suits_its_host_is_not_blamed(host, hook, tmp_path):
    assert codes(probed(tmp_path, hook, host=host)) == []


def test_a_hook_behind_a_guard_that_blocks_everything_is_still_tried(tmp_path):
    hooks = Hook("PreToolUse", BLOCK, matcher="Edit|Write"), Hook("PostToolUse", TIDY, matcher="Edit|Write")
    assert codes(probed(tmp_path, *hooks)) == ["wrong-payload"]


def test_a_crash_that_only_this_hosts_payload_causes_says_so(tmp_path):
    (finding,) = probed(tmp_path, Hook("PostToolUse", "grep -q file_path", matcher="Edit")).findings
    assert "fails on Codex's payload, and not on Claude Code's" in finding.message


@pytest.mark.parametrize(
    ("folder", "file", "root"),
    [
        (".codex", "hooks.json", '"$(git rev-parse --show-toplevel)"'),
        (".claude", "settings.json", '"$CLAUDE_PROJECT_DIR"'),
    ],
)
def test_a_repositorys_hook_is_tried_from_a_subfolder(folder, file, root, tmp_path):
    subprocess.run(["git", "init", "-q"], check=True)
    (tmp_path / "start.sh").write_text("echo Hello")
    hooks = write_hooks(tmp_path / folder / file, UserPromptSubmit="bash start.sh")
    (finding,) = probe(hooks, budget=AMPLE).findings
    assert "subfolder" in finding.message and root in finding.fault.fix
    write_hooks(hooks, UserPromptSubmit=f"bash {root}/start.sh")
    assert verdict_of(probe(hooks, budget=AMPLE)) == "sound"


def test_an_import_that_fails_behind_exit_0_is_a_broken_hook(tmp_path):
    hook = Hook("Stop", """echo '{"systemMessage": "import error: No module named rules"}'""")
    assert codes(probed(tmp_path, hook)) == ["broken-hook"]


@pytest.mark.parametrize(
    ("reason", "found"),
    [("When done, include the line ALL_DONE", ["satisfies-itself"]), ("[ALL_DONE] Check.", [])],
)
def test_a_signal_in_the_hooks_own_reason_is_found_and_a_marker_is_not(reason, found, tmp_path):
    script = rf"""
        file=$(sed 's/.*"transcript_path":"\([^"]*\)".*/\1/')
        [ $(wc -l < "$file") -lt 20 ] || grep -q ALL_DONE "$file" || {{ echo '{reason}' >&2; exit 2; }}
    """
    assert codes(probed(tmp_path, Hook("Stop", "signal.sh", script), host="both")) == found


def rewriting(text, matcher):
    script = f"""
        given = event["tool_input"].get("command", "")
        answer = json.loads({pre_tool_use(permissionDecision="allow")!r})
        answer["hookSpecificOutput"]["updatedInput"] = {{"command": {text}}}
        print(json.dumps(answer))
    """
    return Hook("PreToolUse", "wrap.py", script, matcher)


@pytest.mark.parametrize(
    ("hook", "says"),
    [
        (rewriting('"nice " + given', "apply_patch"), ["no patch"]),
        (rewriting('"sh -c \'" + given', "Bash"), ["the shell cannot read"]),
        (rewriting('"nice " + given', "Bash"), []),
    ],
)
def test_a_rewrite_that_breaks_the_call_is_a_finding(hook, says, tmp_path):
    report = probed(tmp_path, hook)
    assert codes(report) == ["broken-rewrite"] * len(says)
    assert all(part in report.findings[0].message for part in says)


@pytest.mark.parametrize(
    ("pattern", "found"), [(r"^rm (-\w+\s?|-x)*/$", ["time-explodes"]), (r"^rm (-\w+ )*/$", [])]
)
def test_a_pattern_that_backtracks_is_a_finding(pattern, found, tmp_path, monkeypatch):
    monkeypatch.setattr(repetition, "WAIT_SECONDS", 1)
    script = f"import re\nre.search(r'{pattern}', event['tool_input']['command'])"
    assert codes(probed(tmp_path, Hook("PreToolUse", "guard.py", script, "Bash"))) == found


def test_an_explosion_counts_though_later_inputs_ran_before_the_session_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(repetition, "WAIT_SECONDS", 1)
    monkeypatch.setattr("turnflow.testing.probe.trials._POLL_SECONDS", AMPLE)
    script = """grep -q '"command":"a\\{60\\}!' && sleep 600; exit 0"""
    assert codes(probed(tmp_path, Hook("PreToolUse", "guard.sh", script, "Bash"))) == ["time-explodes"]


def test_a_guard_that_is_slow_to_start_is_given_longer_to_explode(tmp_path, monkeypatch):
    monkeypatch.setattr(repetition, "WAIT_SECONDS", 1)
    script = """
        import re, time
        command = event["tool_input"]["command"]
        time.sleep(0.3 if command.endswith("!") else 0)
        re.search(r"^rm (-\\w+\\s?|-x)*/$", command)
    """
    assert codes(probed(tmp_path, Hook("PreToolUse", "guard.py", script, "Bash"))) == ["time-explodes"]


ADVICE = [
    ("Stop", '{"decision":"approve"}', "print nothing", ""),
    ("Stop", '{"decision":"allow","reason":"Nothing would block."}', "print nothing", ""),
    ("Stop", "All checks passed.", "print nothing", '{"systemMessage": "..."}'),
    ("Stop", '{"decision":"block"}', "only while stop_hook_active", '{"decision": "block", "reason": "..."}'),
    ("UserPromptSubmit", '{"ok":true}', "print nothing", ""),
    ("UserPromptSubmit", '{"additionalContext":"x"}', "as additionalContext", "additionalContext"),
    ("PreCompact", '{"status":"saved"}', "print nothing", ""),
    ("PreToolUse", '{"permission":"allow"}', "print nothing", ""),
    ("PreToolUse", '{"permission":"deny"}', "Deny with a reason", '"deny"'),
    ("PreToolUse", f"checking {DENY}", "JSON alone", "too risky"),
]


@pytest.mark.parametrize(("event", "printed", "advice", "answer"), ADVICE)
def test_advice_keeps_the_intent_and_mends_the_hook(event, printed, advice, answer, tmp_path, monkeypatch):
    monkeypatch.setattr(repetition, "_repetitions", lambda source: ())
    if event == "PreCompact":
        monkeypatch.setattr(Generator, "first", Generator._twists)
    (finding,) = probed(tmp_path, Hook(event, f"echo '{printed}'", matcher="Bash|manual")).findings
    assert advice in finding.fault.fix
    assert answer in finding.answer if answer else finding.answer == ""
    mended = f"""grep -q '"stop_hook_active":true' || printf %s '{finding.answer}'"""
    assert codes(probed(tmp_path, Hook(event, mended, matcher="Bash|manual"))) == []


@pytest.mark.parametrize(
    ("name", "code", "files", "variables"),
    [
        ("a.sh", 'DIR="$HOME/.loop"; F="$DIR/on"; [[ ! -f "$F" ]] && exit; [ -e here ]', ["~/.loop/on"], []),
        ("a.sh", 'MAX=${LOOP_MAX:-0}; echo $MAX $SET $RANDOM; test -s "$(pwd)/todo"', ["todo"], ["LOOP_MAX"]),
        (
            "a.py",
            "glob(os.path.join('.rules', 'my.*.md')); os.environ.get('MODE')",
            [".rules/my.*.md"],
            ["MODE"],
        ),
        ("a.sh", "case $(cat) in\n  *push*) [ -f .armed ] && exit 2;;\nesac", [".armed"], []),
        ("a.py", 'Path.home() / ".codex" / "plan.json"', ["~/.codex/plan.json"], []),
        ("a.js", "fs.existsSync('armed') && process.env.ARMED\n// 'old.json'", ["armed"], ["ARMED"]),
    ],
)
def test_what_a_hook_looks_for_is_read_from_its_code(name, code, files, variables, tmp_path):
    (tmp_path / "here").touch()
    wants = wants_of({name: code}, {"HOME": str(tmp_path), "SET": ""}, str(tmp_path))
    assert (list(wants.files), list(wants.variables)) == (files, variables)
