"""Puts the recorder around a hook's command, takes it away again, and installs its files.

A wrapped command hands the hook to the launcher, which replaces the shell with the recorder. If the launcher
is gone, or finds no Python that works, the shell replaces itself with the hook.
"""

import os
import py_compile
import re
import shlex
import sys
from pathlib import Path

from turnflow.config.writing import replace_file
from turnflow.places import hook_run_folder, recorder_folder

_TAIL = '; [ -r "$2" ] && . "$2"; exec "$0" -c "$1"'
_WORD = r"""(?:'[^']*+'|"'")++"""
_WRAPPED = re.compile(rf"set -- ({_WORD}) ({_WORD}){re.escape(_TAIL)}")
_LAUNCHER_NAME = "turnflow-record.sh"

# Python that cannot start would take the hook with it, so the shell tries it first.
_LAUNCHER = """\
# Written by `turnflow hooks wrap`. Without this file, wrapped hooks run unrecorded.
if [ -r {library} ] && {{ {python} -V; }} </dev/null >/dev/null 2>&1; then
    exec {python} -ISB -c {start} \\
        {places} \\
        "${{ZSH_ARGZERO:-$0}}" "$1" ${{LC_CTYPE+"$LC_CTYPE"}}
fi
"""

# `record` returns only in the process that is to become the hook. Then this undoes what Python changed as
# it started: two signals, and the locale.
_START = """
import _signal, os, sys
folder, records, turnflow_python, turnflow_path, shell, command, *locale = sys.argv[1:]
try:
    sys.path.append(folder)
    from turnflow_recorder import record
    record(records, command, turnflow_python, turnflow_path)
except BaseException:
    pass
for number in _signal.SIGPIPE, _signal.SIGXFSZ:
    _signal.signal(number, _signal.SIG_DFL)
os.environ.update(LC_CTYPE=locale[0]) if locale else os.environ.pop("LC_CTYPE", None)
(os.execv if "/" in shell else os.execvp)(shell, [shell, "-c", command])
"""


def wrap_command(command: str) -> str:
    """The command with the recorder around it, for sh, bash and zsh. A wrapped one is not wrapped twice."""
    inner = unwrap_command(command)
    return _wrapped(command if inner is None else inner, str(recorder_folder() / _LAUNCHER_NAME))


def unwrap_command(command: str) -> str | None:
    """What `wrap_command` was given, wherever the recorder then lay. None if the command is not wrapped."""
    if not (match := _WRAPPED.fullmatch(command)):
        return None
    inner, launcher = (shlex.split(word)[0] for word in match.groups())
    return inner if launcher.endswith(f"/{_LAUNCHER_NAME}") and _wrapped(inner, launcher) == command else None


def install_recorder() -> bool:
    """Write the files that wrapped commands call, and say whether any changed. Raises OSError.

    They need the Python that turnflow's environment was made from, but not that environment.
    """
    folder = recorder_folder()
    for private in (folder, hook_run_folder()):
        private.mkdir(mode=0o700, parents=True, exist_ok=True)
    places = (folder, hook_run_folder(), sys.executable, Path(__file__).parents[2])
    launcher = _LAUNCHER.format(
        library=_quoted(os.__file__),
        python=_quoted(lasting_python()),
        start=_quoted(_START),
        places=" ".join(_quoted(str(place)) for place in places),
    )
    program = folder / "turnflow_recorder.py"
    wanted = {
        program: Path(__file__).with_name("recorder.py").read_bytes(),
        folder / _LAUNCHER_NAME: os.fsencode(launcher),
    }
    stale = [path for path, content in wanted.items() if not path.is_file() or path.read_bytes() != content]
    for path in stale:
        replace_file(path, wanted[path])
    if stale:
        compiled = folder / "__pycache__" / f"{program.stem}.{sys.implementation.cache_tag}.pyc"
        compiled.parent.mkdir(mode=0o700, exist_ok=True)
        py_compile.compile(str(program), str(compiled), optimize=0)
    return bool(stale)


def lasting_python() -> str:
    """The Python that turnflow's environment was made from, which outlasts that environment."""
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable))


def _wrapped(command: str, launcher: str) -> str:
    return f"set -- {_quoted(command)} {_quoted(launcher)}{_TAIL}"


def _quoted(text: str) -> str:
    """Unlike `shlex.quote` it always quotes, as zsh expands a bare word that starts with `=`."""
    return "'" + text.replace("'", "'\"'\"'") + "'"
