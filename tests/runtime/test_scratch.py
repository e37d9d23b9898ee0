"""Hooks that are run again and again do so in a scratch copy, and ordinary ones still work there."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import turnflow
from tests.backtest.sessions import rollout
from tests.support import hook_set, one_turn, shell, write_hooks, write_json
from turnflow import InputError
from turnflow.runtime.scratch import Scratch, layout
from turnflow.testing import Harness, bash, edit

COMMIT = "git add -A && git commit -qm checkpoint --allow-empty >&2"


def git(folder, *words):
    author = ["-c", "user.name=a", "-c", "user.email=a@example.invalid", "-c", "protocol.file.allow=always"]
    return subprocess.run(
        ["git", *author, *words], cwd=folder, check=True, capture_output=True, text=True
    ).stdout


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        if text.startswith("#!"):
            (folder / name).chmod(0o755)
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def project(scratch_home, monkeypatch):
    """A checkout in the home, with a remote, an ignored folder and unfinished work."""
    folder = write(
        scratch_home / "project",
        {"a.txt": "a\n", "sub/b.txt": "b\n", ".gitignore": "node_modules/\nstate/\n"},
    )
    git(folder, "init", "-qb", "topic")
    git(folder, "remote", "add", "origin", "/nowhere")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "first")
    write(
        folder,
        {"wip.txt": "new\n", "a.txt": "changed\n", "state/count": "0\n", "node_modules/x/i.js": "dep\n"},
    )
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def says(project, tmp_path):
    """What a hook prints in a test's turn."""
    harness = Harness(tmp_path, project)

    def play(command, **options):
        [run] = harness.turn(hooks={"SessionStart": command}, allow_broken="answer", **options).hook_runs
        assert run.exit_code == 0, run.stderr
        harness.recent.clear()  # So the next turn gets the same copy.
        return run.stdout.strip()

    yield play
    harness.close()


def test_the_copy_has_the_same_branch_history_and_changes_and_no_remote(project, says):
    git(project, "add", "wip.txt")
    for words in ("status --porcelain", "branch --show-current", "log --oneline", "diff HEAD"):
        assert says(f"git {words}") == git(project, *words.split()).strip()
    assert says("git remote") == ""
    top = says("git rev-parse --show-toplevel")
    assert top == json.loads(says("cat"))["cwd"] == says("pwd") != str(project)


def test_each_turn_starts_from_the_same_state_and_the_real_files_stay(project, says, scratch_home):
    before = contents(scratch_home)
    look = 'git log --format=%s; git status -s; cat a.txt state/count; ls -A . sub ~ "$TMPDIR"'
    fresh = says(look)
    harms = [
        COMMIT,
        'echo CHANGED > a.txt; echo 1 > state/count; touch ~/audit.log "$TMPDIR/lock"',
        "rm -rf sub .git node_modules; mkdir -p a/b; chmod 0 a/b a",
        f"echo x >> {project}/a.txt; cd {project} && {COMMIT}; echo x > {scratch_home}/log",
        f'rm -r sub; ln -s "$(printf %s {str(project)[:3]} {str(project)[3:]})" sub',
        "cp -p a.txt ~/t; echo CHANGED > a.txt; touch -r ~/t a.txt",
        "cd ..; rm -rf project",
    ]
    for harm in harms:
        says(harm)
        assert says(look) == fresh
    assert contents(scratch_home) == before


def test_a_turn_sees_what_the_test_has_changed(project, says):
    for text in ("one", "two"):
        write(project, {"flag": text})
        assert says("cat flag") == text
    (project / "flag").unlink()
    git(project, "commit", "-qam", "second")
    assert says("ls flag 2>/dev/null; git log -1 --format=%s") == "second"


def test_files_that_no_hook_changed_are_not_copied_again(project, says):
    os.utime(project / "sub/b.txt")
    stamp = "sleep 0.03; ls -i sub/b.txt; ls -lc --full-time sub/b.txt 2>/dev/null; touch a.txt"
    assert [says(stamp) for _ in range(3)][1:] == [says(stamp)] * 2


def test_dependency_folders_are_linked(project, says):
    write(project, {"env/pyvenv.cfg": "", "env/bin/tool": "#!/bin/sh\necho tool"})
    assert says("cat node_modules/x/i.js; env/bin/tool") == "dep\ntool"
    assert says("readlink node_modules env").split() == [f"{project}/node_modules", f"{project}/env"]


def test_a_link_out_of_the_project_leads_to_a_copy(project, says, tmp_path_factory):
    outside = write(tmp_path_factory.mktemp("outside"), {"notes": "real\n"})
    (project / "shared").symlink_to(outside)
    (project / "near").symlink_to(os.path.relpath(outside / "notes", project))
    (project / "own").symlink_to(project / "a.txt")
    assert says("cat shared/notes near; for f in shared/notes near own; do echo x > $f; done") == "real\nreal"
    assert ((outside / "notes").read_text(), (project / "a.txt").read_text()) == ("real\n", "changed\n")


def test_a_worktree_and_its_submodule_get_repositories_of_their_own(project, scratch_home, tmp_path):
    tree = scratch_home / "tree"
    git(project, "worktree", "add", "-qb", "other", tree)
    git(tree, "submodule", "add", "-q", project, "lib")
    before = contents(scratch_home)
    command = f"git branch --show-current; {COMMIT}; cd ../lib && {COMMIT}; git log --format=%s"
    [run] = Harness(tmp_path, tree / "sub").turn(hooks={"SessionStart": command}).hook_runs
    assert run.stdout.split() == ["other", "checkpoint", "first"]
    assert contents(scratch_home) == before


def test_gits_own_variables_do_not_lead_back(project, says, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setenv("GIT_DIR", str(project / ".git"))
        patched.setenv("CLAUDE_PROJECT_DIR", str(project))
        says(f'cd "$CLAUDE_PROJECT_DIR" && {COMMIT}')
    assert git(project, "log", "--format=%s") == "first\n"


@pytest.mark.parametrize("home", ["~", '"$HOME"', "${HOME}", "REAL"])
def test_a_script_under_the_home_is_copied_with_its_folder(says, scratch_home, home):
    script = '#!/bin/sh\ncd "$(dirname "$0")"; cat data/*; echo x >> state; . ~/lib/more.sh; ls -A'
    files = {"hooks/run": script, "hooks/data/rules": "rules\n", "lib/more.sh": "echo more"}
    write(scratch_home, {**files, "hooks/auth.json": "login", "hooks/.env": "KEY=1"})
    before = contents(scratch_home)
    assert says(f"{home.replace('REAL', str(scratch_home))}/hooks/run").split() == [
        *("rules", "more", "data", "run", "state")
    ]
    assert contents(scratch_home) == before


@pytest.mark.parametrize("folder", [".codex", ".claude", "."])
def test_logins_and_sessions_are_never_copied(says, scratch_home, folder):
    private = ["auth.json", ".credentials.json", "sessions/r.jsonl", "projects/p/s.jsonl", "history.jsonl"]
    private = [f"{agent}/{name}" for agent in (".codex", ".claude") for name in [*private, "config.toml"]]
    private += [".ssh/id_rsa", ".netrc", ".claude.json", ".config/gh/hosts.yml", ".gitconfig"]
    mentions = " ".join(f"~/{name} {Path(name).name}" for name in private)
    script = f"# {mentions} sessions projects .ssh .config\nimport helper; print(helper.rules)"
    helper = "import pathlib; rules = (pathlib.Path(__file__).parent / 'rules.txt').read_text()"
    write(scratch_home, dict.fromkeys(private, "#PRIVATE"))
    write(scratch_home / folder, {"hook.py": script, "helper.py": helper, "rules.txt": "rules"})
    assert says(f"{sys.executable} ~/{folder}/hook.py; grep -Rl '#PRIVATE' ~; true") == "rules"


def test_a_linked_folder_of_scripts_is_copied(says, scratch_home):
    write(scratch_home, {"dotfiles/hooks/run": '#!/bin/sh\necho x > "$0.state"; echo ran'})
    (scratch_home / ".codex").mkdir()
    (scratch_home / ".codex/hooks").symlink_to("../dotfiles/hooks")
    assert says("~/.codex/hooks/run") == "ran"
    assert not (scratch_home / "dotfiles/hooks/run.state").exists()


def test_a_shim_finds_its_versions(says, scratch_home, monkeypatch):
    shim = '#!/bin/sh\nexec "$HOME/.asdf/installs/$(cat ~/.tool-versions)/tool"'
    write(
        scratch_home,
        {".asdf/shims/tool": shim, ".asdf/installs/7/tool": "#!/bin/sh\necho 7", ".tool-versions": "7"},
    )
    monkeypatch.setenv("PATH", f"{scratch_home}/.asdf/shims:{os.environ['PATH']}")
    assert says("tool") == "7"


def test_a_plugin_runs_from_a_copy_of_its_root_and_data(project, tmp_path):
    root = write(tmp_path / "plugin", {"run.sh": 'cat "$PLUGIN_DATA/n"; echo x > "$PLUGIN_DATA/n"; rm "$0"'})
    data = write(tmp_path / "data", {"n": "1"})
    folders = {"plugin_root": str(root), "plugin_data": str(data)}
    hooks = hook_set(("SessionStart", "sh ${PLUGIN_ROOT}/run.sh", folders))
    played = turnflow.run(one_turn("done"), hooks=hooks, scratch=True)
    assert [r.event.text for r in played.records if isinstance(r.event, turnflow.events.ContextAdded)] == [
        "1"
    ]
    assert (root / "run.sh").exists() and (data / "n").read_text() == "1"


def test_a_patchs_absolute_path_names_the_copy(project, tmp_path):
    formatter = "echo formatted > $(sed 's/.*File: \\([^\\]*\\).*/\\1/'); cat a.txt"
    result = Harness(tmp_path, project).turn(edit(f"{project}/a.txt"), hooks={"PostToolUse": formatter})
    assert (result.hook_runs[0].stdout, (project / "a.txt").read_text()) == ("formatted\n", "changed\n")


def test_a_folder_without_git_is_a_project_too(tmp_path):
    folder = write(tmp_path / "plain", {"state": "live"})
    command = "cat state; rm state; git rev-parse 2>/dev/null || echo ' no git'"
    assert Harness(tmp_path, folder).turn(hooks={"SessionStart": command}).contexts == ["live no git"]
    assert (folder / "state").exists()


def test_a_home_is_not_copied_whole_and_the_prompt_says_so(cli, scratch_home):
    write(scratch_home, {"stop.sh": "[ ! -e diary.* ] || exit 1", "diary.txt": "dear"})
    done = cli(
        "probe", "--hooks", write_hooks(scratch_home / "h.json", Stop="sh stop.sh"), "-y", cwd=scratch_home
    )
    assert done.returncode == 0
    assert "is not copied whole" in done.stderr and "is not copied whole" in done.stdout


def test_a_large_ignored_folder_is_left_out_and_a_large_project_refused(project, monkeypatch):
    monkeypatch.setattr(layout, "SMALL_BYTES", 1)
    assert Scratch(project).survey(hook_set()).left_out == [f"{project}/state"]
    monkeypatch.setattr(layout, "MAX_FILES", 2)
    with pytest.raises(InputError, match="too large for a scratch copy"):
        Scratch(project).survey(hook_set())


def test_an_explicit_cwd_runs_in_place(project, says):
    assert says("pwd; touch made", cwd=".") == str(project) and (project / "made").exists()
    assert says("pwd", cwd="sub", in_place=False) != str(project / "sub")


def test_probe_changes_nothing_names_real_paths_and_prints_a_command_that_shows_it(
    project, cli, scratch_home
):
    write(
        project,
        {"stop.sh": f'rm -f state/count; echo hit >> ~/audit.log; {COMMIT}; echo "in $PWD" >&2; exit 1'},
    )
    write_hooks(project / "hooks.json", Stop="sh stop.sh")
    before = contents(scratch_home)
    done = cli("probe", "--hooks", "hooks.json", "--yes", "--out", scratch_home.parent / "found", cwd=project)
    assert done.returncode == 1 and f"in {project}" in done.stdout
    assert f"scratch copy of {project}" in done.stderr and "no sandbox" in done.stderr
    assert f"writes there are real: {project}/node_modules" in done.stderr
    command = done.stdout.partition("see it")[2].splitlines()[0].split()
    assert "--scratch" in command
    assert (
        "exited 1"
        in cli(*command[1:], "--log", scratch_home.parent / f"{scratch_home.name}.log", cwd=project).stdout
    )
    assert {
        path: data for path, data in contents(scratch_home).items() if "transcripts" not in path.parts
    } == before


def test_run_executes_tools_in_the_copy(project, cli):
    scenario = write_json(project / "s.json", one_turn(shell("touch made ~/made; ls made"), "done"))
    done = cli("run", scenario, "--scratch", "--execute-tools", "--json", cwd=project)
    assert json.loads(done.stdout)["requests"][1]["new"][0]["text"] == "made\n"
    assert not list(project.parent.rglob("made"))


def test_backtest_leads_no_hook_into_the_recorded_project(project, tmp_path):
    other = write(tmp_path / "other", {"a.txt": "real\n"})
    patch = f"*** Begin Patch\n*** Add File: {other}/a.txt\n+x\n*** End Patch"
    call = ("exec_command", {"cmd": f"apply_patch <<'EOF'\n{patch}\nEOF", "workdir": str(other)}, "Success.")
    sessions = [rollout(tmp_path / f"{name}.jsonl", call, session=name) for name in "ab"]
    for path in sessions:
        rows = [json.loads(line) for line in path.read_text().splitlines()]
        rows[0]["payload"]["cwd"] = str(other)
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    script = """import json, re, sys
        given = json.load(sys.stdin)
        open(given["cwd"] + "/written", "x")
        path = re.search("File: (.*)", given["tool_input"]["command"])[1]
        open(path, "w")
        sys.stderr.write(path); sys.exit(2)"""
    write(project, {"hook.py": script.replace("        ", "")})
    hooks = hook_set(("PreToolUse", f"{sys.executable} hook.py", {"matcher": "Bash"}))
    before = contents(other), contents(project)
    result = turnflow.backtest(hooks, sessions, jobs=1)
    assert [change.reason for change in result.changed] == [f"{project}/a.txt"] * 2
    assert (contents(other), contents(project)) == before


def test_a_command_reaches_a_guard_as_it_was_written(project, tmp_path):
    result = Harness(tmp_path, project).turn(bash(f"rm -rf {project}"), hooks={"PreToolUse": "true"})
    assert result.ran == [f"rm -rf {project}"]


@pytest.mark.parametrize(
    "guard",
    [
        'grep -qF "{project}/data"',
        'grep -qF "$HOME/project/data"',
        'grep -qF "$(pwd)/data"',
        "grep -q 'rm -r {head}'",
    ],
)
def test_a_guard_gives_the_verdict_that_it_gives_in_place(project, tmp_path, guard):
    guard = guard.format(project=project, head=str(project)[:-12]) + " || exit 0; echo No. >&2; exit 2"
    command, harness = f"rm -r {project}/data", Harness(tmp_path, project)
    result = harness.turn(bash(command), bash("ls"), hooks={"PreToolUse": guard})
    assert (result.blocked, result.ran) == ([command], ["ls"])
    in_place = turnflow.run(one_turn(shell(command), "done"), hooks=hook_set(("PreToolUse", guard)))
    assert turnflow.backtest(hook_set(("PreToolUse", guard)), in_place.log).changed == []


def test_a_script_on_the_path_and_a_variable_lead_into_the_copy(says, scratch_home, monkeypatch):
    script = '#!/bin/sh\necho x > "$0.state"; echo x >> "$AUDIT_LOG"; echo ran'
    write(scratch_home, {"bin/audit": script, "logs/a.log": ""})
    monkeypatch.setenv("PATH", f"{scratch_home}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("AUDIT_LOG", f"{scratch_home}/logs/a.log")
    before = contents(scratch_home)
    assert says("audit") == "ran"
    says('touch "$PROJECT/made"', env={"PROJECT": f"{scratch_home}/project"})
    assert contents(scratch_home) == before


def test_uv_is_kept_from_installing_the_copy_into_the_real_environment(project, says):
    write(project, {".venv/pyvenv.cfg": ""})
    assert says("echo $UV_NO_SYNC") == "1"


def test_no_login_comes_through_a_link_or_with_a_neighbour(project, says, scratch_home):
    private = [".npmrc", ".config/gh/token.txt", "dotfiles/rclone.conf", "project/.codex/auth.json"]
    write(scratch_home, {**dict.fromkeys(private, "#PRIVATE"), "dotfiles/hooks/run.sh": "echo ran"})
    git(scratch_home / "dotfiles", "init", "-q")
    for number, name in enumerate(private[:2]):
        (project / f"link{number}").symlink_to(scratch_home / name)
    assert says("sh ~/dotfiles/hooks/run.sh; grep -rl '#PRIVATE' ~; true") == "ran"


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("cat ~/.codex/hooks/secrets.txt", {".codex/hooks/secrets.txt": "ok"}),
        ("for f in ~/.codex/hooks/d/*.sh; do sh $f; done", {".codex/hooks/d/1.sh": "echo ok"}),
        ("sh ~/h/a.sh", {"h/a.sh": 'sh "$HOME/my tools/b.sh"', "my tools/b.sh": "echo ok"}),
        (
            "sh h.sh",
            {"project/h.sh": ". ./common.sh", "project/common.sh": ". ~/l/c.sh", "l/c.sh": "echo ok"},
        ),
        (
            "PYTHON ~/.codex/hooks/a.py",
            {
                ".codex/hooks/a.py": "from pathlib import Path\n"
                "open(Path.home() / '.codex' / 'logs' / 'a', 'a')\n"
                "print((Path(__file__).parent.parent / 'rules.json').read_text())",
                ".codex/logs/old": "",
                ".codex/rules.json": "ok",
            },
        ),
    ],
)
def test_what_an_ordinary_hook_names_is_there(says, scratch_home, command, files):
    write(scratch_home, files)
    assert says(command.replace("PYTHON", sys.executable)) == "ok"


def test_git_sees_what_it_sees_in_place(project, says):
    write(project, {".aws/task.json": "{}"})
    (project / "loop").symlink_to("loop")
    git(project, "add", "-A")
    git(project, "commit", "-qm", "second")
    git(project, "update-ref", "refs/remotes/origin/topic", "HEAD~")
    git(project, "branch", "-qu", "origin/topic")
    assert says("git status -s; git rev-list --count @{u}..HEAD; git remote") == "1"
