"""Asks the commands that use the index, with it and without, while a file changes."""

import io
import itertools
import os
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

import pytest

from turnflow.cli import main
from turnflow.sources.index import snapshots
from turnflow.sources.session import SessionFile

_clock = itertools.count(1_800_000_000)


def mark_densely(monkeypatch, block_bytes):
    """Even a small file that was just written gets a mark after each block."""
    monkeypatch.setattr("turnflow.log.blocks.BLOCK_BYTES", block_bytes)
    monkeypatch.setattr("turnflow.stamps.SETTLED_NS", -(10**12))
    for name in ("SMALLEST_FILE", "SPACING", "LAST_SPACING"):
        monkeypatch.setattr(f"turnflow.sources.index.marks.{name}", 0)


def insist_on_snapshots(monkeypatch):
    """The index passes in silence over a state that it cannot save or load. A test should not."""
    for name in ("dump", "load"):

        def strictly(value, function=getattr(snapshots, name)):  # noqa: B008
            try:
                return function(value)
            except Exception as error:
                pytest.fail(repr(error))

        monkeypatch.setattr(snapshots, name, strictly)


def write(path, data):
    """In place, and at a later time than before, however coarse the clock is."""
    path.write_bytes(data)
    os.utime(path, (now := next(_clock), now))
    return path


def answer(*words):
    """The exit status and both outputs."""
    out, errors = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with redirect_stdout(out), redirect_stderr(errors):
        status = main(list(map(str, words)))
    return status, out.detach().getvalue().decode(), errors.getvalue()


def skipped_bytes(*words):
    """How much of the file the command jumped over. Its answer must be the one without a cache."""
    jumps, resume = [], SessionFile.resume

    def counted(file, offset, progress):
        jumps.append(offset - file.offset)
        resume(file, offset, progress)

    with mock.patch.object(SessionFile, "resume", counted):
        assert answer(*words) == answer(*words, "--no-cache"), words
    return sum(jumps)


def questions(draw, path, turns):
    """One of each kind, in an order of their own."""
    turn, seq = draw.randint(1, turns + 1), draw.randint(1, path.read_bytes().count(b"\n") + 1)
    asked = [
        ("why", path, *draw.choice(([], ["--json"], ["--session"], ["--all"]))),
        ("why", path, "--turn", turn, *draw.choice(([], [], ["--json"]))),
        ("replay", path, "--turn", turn, *draw.choice(([], ["--json"]))),
        ("replay", path, "--show", seq),
        ("extract", path, "--turn", turn),
        ("scan", path, "--json", "--jobs", 1),
    ]
    return draw.sample(asked, len(asked))


def versions(draw, path, whole, other):
    """Writes one version of the file after another. Cuts fall anywhere, so most lines end half written."""

    def cut(data, low, high):
        end = int(len(data) * draw.uniform(low, high))
        return data[: data.rfind(b"\n", 0, end) + 1] if draw.random() < 0.3 else data[:end]

    def replace(data):
        write(path.with_suffix(".new"), data).replace(path)

    yield write(path, now := cut(whole, 0.4, 0.7))
    yield write(path, now := cut(whole, 0.7, 0.95))
    match draw.choice(("truncate", "swap", "replace", "edit", "diverge", "crash")):
        case "truncate":
            write(path, cut(now, 0.3, 0.9))
        case "swap":
            write(path, other * (len(now) // len(other) + 1))
        case "replace":
            replace(whole.replace(b"e", b"E", 40))
        case "edit":
            write(path, now.replace(b'_tokens":1', b'_tokens":2'))
        case "diverge":
            write(path, cut(now, 0.3, 0.9) + cut(other, 0, 0.5) + whole)
        case "crash":
            write(path, now + whole[len(now) + 50 :])
    yield path
    yield write(path, whole)
