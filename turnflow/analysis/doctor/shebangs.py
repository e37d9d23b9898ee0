"""Can the system start a script that is run directly? Only its first line is read."""

import os
import re
import shutil
import sys
from collections.abc import Iterator

from turnflow.analysis.doctor.finding import DoctorFinding, Severity, Site
from turnflow.analysis.doctor.setting import Setting
from turnflow.config.scripts import Named, is_common_runtime
from turnflow.config.shell import DOUBT, HERE, UNKNOWN

_RUNTIMES = {".py": "python3", ".rb": "ruby", ".pl": "perl", **dict.fromkeys((".js", ".mjs", ".cjs"), "node")}
_SPLITTING = re.compile(r"(?:-[iv]*S|--split-string=?)\s*(.*)")


def shebang_findings(site: Site, script: Named, setting: Setting, fails: str) -> Iterator[DoctorFinding]:
    """`fails` says what follows when the script cannot start."""
    with open(script.path, "rb") as file:
        first = file.readline(256)
    if not first.startswith(b"#!"):
        yield from _without_a_line(site, script.path, first)
    elif first.endswith(b"\r\n"):
        message = f"{script.path} has CRLF line endings, which break its #! line. {fails}"
        yield site.finding("error", "script-crlf", message, "Save it with LF line endings.", script.path)
    elif words := first[2:].decode(errors="replace").replace("\0", "").strip().split(maxsplit=1):
        yield from _interpreter(site, script, words[0], "".join(words[1:]), setting, fails)


def _without_a_line(site: Site, path: str, first: bytes) -> Iterator[DoctorFinding]:
    """A shell runs such a file as a script of its own, which suits only shell code."""
    if runtime := _RUNTIMES.get(os.path.splitext(path)[1]):
        message = f"{path} is run directly and does not start with #!, so it is not {runtime} that reads it."
        fix = f"Make #!/usr/bin/env {runtime} its very first bytes, or start the command with {runtime}."
        if first.strip() or os.path.getsize(path) > len(first):
            yield site.finding("error", "interpreter-missing", message, fix, path)


def _interpreter(
    site: Site, script: Named, program: str, argument: str, setting: Setting, fails: str
) -> Iterator[DoctorFinding]:
    start = f"The #! line of {script.path} names"
    severity: Severity = "error" if setting.on_this_machine and script.decides else "warning"
    if os.path.isabs(program) and not shutil.which(program):
        message = f"{start} {program}, which this machine does not have. {fails}"
        fix = f"Install it there, or write #!/usr/bin/env {os.path.basename(program)}."
        yield site.finding(severity, "interpreter-missing", message, fix, program)
        return
    splitting = _SPLITTING.fullmatch(argument)
    words = (splitting[1] if splitting else argument).split()
    if os.path.basename(program) != "env" or not words or re.search(r"""^-|[=$"']""", words[0]):
        return
    if len(words) > 1 and not splitting:
        message = f"{start} `{argument}`, which Linux takes for the name of one program. {fails}"
        severity = severity if sys.platform == "linux" else "warning"
        yield site.finding(
            severity, "interpreter-missing", message, f"Write #!{program} -S {argument}.", argument
        )
    elif not (
        shutil.which(words[0], path=script.search_path)
        or {UNKNOWN, DOUBT, HERE} & set(script.search_path or "")
    ):
        message = f"{start} {words[0]}, which is not on this machine's PATH. {fails}"
        is_usual = not setting.on_this_machine and is_common_runtime(words[0])
        fix = "Install it, or correct that line."
        yield site.finding("note" if is_usual else severity, "interpreter-missing", message, fix, words[0])
