import errno
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.properties.seeded import SEEDED
from turnflow.hosts.codex.patch import PatchError
from turnflow.runtime.patching import apply_patch


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


@pytest.mark.parametrize(
    ("before", "hunk", "after"),
    [
        ("a\nb\nc\n", ["@@", " a", "-b", "+B"], "a\nB\nc\n"),
        ("x\nf\nx\n", ["@@ f", "-x", "+y"], "x\nf\ny\n"),
        ("x\nx\n", ["-x", "+y", "*** End of File"], "x\ny\n"),
        ("a\n", ["@@", "+b"], "a\nb\n"),
        ("  a \nb\n", ["@@", "-a", "+A", "@@", "-b", "+B", ""], "A\nB\n"),
        ("a\r\nb\r\n", ["@@", "-a", "+A"], "A\r\nb\r\n"),
        ("\tkeep \nold\n", ["@@", " keep", "-old", "+new"], "\tkeep \nnew\n"),
        ("a\nb\r\nc\r\n", ["@@", " b", "-c", "+C"], "a\nb\r\nC\n"),
        ("x\ny\nx\n\nz\n", ["@@", "-x", "+X", " "], "x\ny\nX\n\nz\n"),
        ("\ufeffa\x0cb\u2028c\rd\nold\n", ["-old", "+new"], "\ufeffa\x0cb\u2028c\rd\nnew\n"),
    ],
)
def test_update(tmp_path, before, hunk, after):
    (tmp_path / "f").write_bytes(before.encode())
    apply_patch(patch("*** Update File: f", *hunk), tmp_path)
    assert (tmp_path / "f").read_bytes() == after.encode()


def test_add_move_and_delete(tmp_path):
    for name in ("old", "junk"):
        (tmp_path / name).write_text("a\n")
    moved = ["*** Update File: old", "*** Move to: sub/new", "-a", "+b"]
    report = apply_patch(patch("*** Delete File: junk", *moved, "*** Add File: added", "+c"), tmp_path)
    files = {
        str(path.relative_to(tmp_path)): path.read_text() for path in tmp_path.rglob("*") if path.is_file()
    }
    assert files == {"sub/new": "b\n", "added": "c\n"}
    assert report.splitlines()[1:] == ["A added", "M sub/new", "D junk"]


@SEEDED
@given(
    st.lists(st.tuples(st.sampled_from(["", " ", "\t"]), st.sampled_from(["\n", "\r\n", " \n"])), min_size=3),
    st.data(),
)
def test_only_the_removed_line_changes(tmp_path_factory, margins, data):
    lines = [f"{indent}line {number}.{end}" for number, (indent, end) in enumerate(margins)]
    at = data.draw(st.integers(1, len(lines) - 2))
    file = tmp_path_factory.mktemp("patched") / "f"
    file.write_bytes("".join(lines).encode())
    apply_patch(
        patch("*** Update File: f", f" line {at - 1}.", f"-line {at}.", f" line {at + 1}."), file.parent
    )
    assert file.read_bytes().decode() == "".join(lines[:at] + lines[at + 1 :])


def test_modes_and_links_are_kept(tmp_path):
    for name in ("script", "moved"):
        (tmp_path / name).write_text("a\n")
        (tmp_path / name).chmod(0o751)
    (tmp_path / "link").symlink_to("script")
    sections = ["*** Update File: link", "-a", "+b", "*** Update File: moved", "*** Move to: new", "-a", "+c"]
    apply_patch(patch(*sections), tmp_path)
    assert (tmp_path / "link").is_symlink() and (tmp_path / "script").read_text() == "b\n"
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in ("script", "new")] == [0o751, 0o751]


def test_a_full_disk_leaves_the_file_whole(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "f").write_text("a\n")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(PatchError, match="No space left"):
        apply_patch(patch("*** Update File: f", "-a", "+b"), tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("f", "a\n")]


@pytest.mark.parametrize(
    "misfit",
    [
        ["*** Update File: f", "-z"],
        ["*** Delete File: missing"],
        ["stray"],
        ["*** Add File: f/below", "+x"],
        ["*** Add File: .", "+x"],
        ["*** Add File: a\0b", "+x"],
        ["*** Update File: f", "*** Move to: added", "-a", "+b"],
    ],
)
def test_a_patch_that_does_not_fit_changes_nothing(tmp_path, misfit):
    (tmp_path / "f").write_text("a\n")
    with pytest.raises(PatchError):
        apply_patch(patch("*** Add File: added", "+c", *misfit), tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("f", "a\n")]
