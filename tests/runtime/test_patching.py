import pytest

from turnflow.hooks.patch import PatchError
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


@pytest.mark.parametrize("misfit", [["*** Update File: f", "-z"], ["*** Delete File: missing"], ["stray"]])
def test_a_patch_that_does_not_fit_changes_nothing(tmp_path, misfit):
    (tmp_path / "f").write_text("a\n")
    with pytest.raises(PatchError):
        apply_patch(patch("*** Add File: added", "+c", *misfit), tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("f", "a\n")]
