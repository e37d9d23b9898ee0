import os

from tests.sources.rows import Claude, Codex, save
from turnflow.sources.folders import default_folders, newest_session, session_files


def test_folders_give_candidates_and_named_files_are_kept(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("b.jsonl", "a.jsonl.zst", "sub/c.jsonl", "notes.txt", "agent.meta.json"):
        (tmp_path / name).touch()
    found = session_files([tmp_path, tmp_path / "notes.txt", tmp_path / "gone"])
    assert [path.name for path in found] == ["a.jsonl.zst", "b.jsonl", "c.jsonl", "notes.txt", "gone"]


def test_newest_session_prefers_a_main_one(scratch_home):
    assert (default_folders(), newest_session()) == ([], None)
    codex, claude = scratch_home / ".codex" / "sessions", scratch_home / ".claude" / "projects"
    codex.mkdir(parents=True)
    claude.mkdir(parents=True)
    paths = [
        save(codex, Codex().opening(), name="old.jsonl"),
        save(codex, Codex().opening(), name="main.jsonl"),
        save(claude, Claude().user(isSidechain=True, agentId="a"), name="agent.jsonl"),
        save(claude, b"{}\n", name="other.jsonl"),
    ]
    for seconds, path in enumerate(paths):
        os.utime(path, (seconds, seconds))
    assert newest_session().name == "main.jsonl"
    for path in paths[:2]:
        path.unlink()
    assert newest_session().name == "agent.jsonl"
