"""A followed file may be resumed, replaced, moved or deleted, or be a pipe."""

import asyncio
import os

import pytest

from tests.sources.rows import problems, records, save
from tests.support import ROOT
from turnflow import HookSet, Session
from turnflow.errors import InputError
from turnflow.sources import open_session

LOG = (ROOT / "rollouts/examples/stop-loop/log.jsonl").read_bytes()
OTHER_LOG = (ROOT / "rollouts/examples/stop-cap/log.jsonl").read_bytes()
ROLLOUT = next(ROOT.glob("rollouts/recorded/codex-0.177.4/stop-loop/rollout-*")).read_bytes()
OTHER_ROLLOUT = next(ROOT.glob("rollouts/recorded/codex-0.177.4/goal/rollout-*")).read_bytes()


def followed(path, *acts):
    """One act is done each time that the reader waits."""
    left = list(acts)

    def follow():
        if not left:
            return False
        left.pop(0)()
        return True

    with open_session(path, follow=follow) as session:
        return list(session), session.problems


def replace(path, content):
    save(path.parent, content, name="new").replace(path)


@pytest.mark.parametrize("size", range(2000, 6000, 450))
def test_a_log_that_is_resumed_after_a_torn_write_is_read_on(tmp_path, size):
    path = save(tmp_path, LOG[:size])

    async def resume():
        async with Session(object(), log=path, resume=True, hooks=HookSet()):
            pass

    assert problems(path)
    assert followed(path, lambda: asyncio.run(resume())) == (records(path), [])


@pytest.mark.parametrize("content", [LOG, ROLLOUT], ids=["log", "rollout"])
def test_a_longer_copy_in_its_place_is_read_on(tmp_path, content):
    path = save(tmp_path, content[: len(content) // 2])
    assert followed(path, lambda: replace(path, content)) == (records(path), [])


@pytest.mark.parametrize(
    ("old", "new"),
    [(LOG, OTHER_LOG), (LOG, LOG[:2000]), (LOG, ROLLOUT), (ROLLOUT, OTHER_ROLLOUT), (ROLLOUT, b"")],
    ids=["log", "shorter-log", "other-kind", "rollout", "emptied"],
)
@pytest.mark.parametrize("change", ["replaced", "rewritten"])
def test_other_content_ends_it_with_the_cause(tmp_path, old, new, change):
    path = save(tmp_path, old)
    with pytest.raises(InputError, match=f"session.jsonl: the file was {change} while"):
        followed(path, lambda: replace(path, new) if change == "replaced" else path.write_bytes(new))


def test_a_moved_file_is_read_on_and_a_deleted_one_is_not(tmp_path):
    path, moved = save(tmp_path, ROLLOUT[:5000]), tmp_path / "archived"
    with path.open("ab", buffering=0) as writer:
        found = followed(path, lambda: path.rename(moved), lambda: writer.write(ROLLOUT[5000:]))
    assert found == (records(moved), [])
    with pytest.raises(InputError, match="was deleted while"):
        followed(moved, moved.unlink)


def test_a_pipe_is_followed_until_its_writer_closes_it(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(pipe, "r+b", buffering=0) as writer:
        writes = (lambda: writer.write(ROLLOUT[:5000]), lambda: writer.write(ROLLOUT[5000:]))
        found = followed(pipe, *writes, writer.close, lambda: pytest.fail("it waited after the end"))
    assert found == (records(save(tmp_path, ROLLOUT)), [])
