"""Reads and writes a case file, lays it out in a directory and runs a subject there."""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess

TIMEOUT = 90


class SubjectError(Exception):
    pass


def paths_in(given):
    return [path for each in given for path in (sorted(each.rglob("*.json")) if each.is_dir() else [each])]


def load(path):
    return json.loads(path.read_text(encoding="utf-8"))


def save(path, case):
    path.write_text(_format(case) + "\n", encoding="utf-8")


def _format(value, indent=0):
    """JSON with each short object or list on one line."""
    flat = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, (dict, list)) or indent + len(flat) <= 110:
        return flat
    if isinstance(value, list):
        parts, brackets = [_format(item, indent + 2) for item in value], "[]"
    else:
        parts, brackets = [f"{json.dumps(k)}: {_format(v, indent + 2)}" for k, v in value.items()], "{}"
    body = ",\n".join(" " * (indent + 2) + part for part in parts)
    return f"{brackets[0]}\n{body}\n{' ' * indent}{brackets[1]}"


def lay_out(case, root):
    """Write the case's files (a list is lines of text, an object is JSON) and scenario.json."""
    for name in ("home", "project/out", "project/sync", "user", "tmp", "trace"):
        (root / name).mkdir(parents=True)
    port = _free_port() if "{{port}}" in json.dumps(case["scenario"]) else ""
    for name, content in {**case["files"], "scenario.json": case["scenario"]}.items():
        text = "\n".join(content) if isinstance(content, list) else json.dumps(content, indent=2)
        text = text.replace("{{home}}", str(root / "home")).replace("{{project}}", str(root / "project"))
        text = text.replace("{{port}}", port)
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n", encoding="utf-8")


def _free_port():
    """The case binds it later. It lies below the ports that the system hands to other sockets meanwhile."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return str(port)


def host_of(case):
    return case.get("host", "codex")


def trust_flags(case):
    return ["--dangerously-bypass-hook-trust"] if case["bypass_hook_trust"] else []


def variables(root, host="codex"):
    return {
        "CODEX_HOME": str(root / "home"),
        **({"CLAUDE_CONFIG_DIR": str(root / "home")} if host == "claude" else {}),
        "HOME": str(root / "user"),
        "TMPDIR": str(root / "tmp"),
        "CONFORMANCE_TRACE_DIR": str(root / "trace"),
    }


def left_files(root):
    """What hooks and tools left in out/."""
    return {path.name: _read(path) for path in sorted((root / "project/out").iterdir())}


def run(subject, root, host="codex"):
    """Run the subject; return its summary plus "files"."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    stdout, stderr = root / "stdout", root / "stderr"
    with stdout.open("w") as out, stderr.open("w") as err:
        process = subprocess.Popen(
            [*subject, str(root / "scenario.json")],
            cwd=root / "project",
            env=env | variables(root, host),
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
    try:
        status = process.wait(TIMEOUT)
    except subprocess.TimeoutExpired:
        raise SubjectError(f"the subject was still running after {TIMEOUT} s") from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    if status != 0:
        last_lines = stderr.read_text(errors="replace").strip().splitlines()[-3:]
        raise SubjectError("\n    ".join([f"the subject exited with {status}", *last_lines]))
    try:
        summary = json.loads(stdout.read_text(encoding="utf-8"))
    except ValueError as error:
        raise SubjectError(f"the subject's stdout is not JSON: {error}") from None
    if not isinstance(summary, dict):
        raise SubjectError("the subject's stdout is not a JSON object")
    return {**summary, "files": left_files(root)}


def _read(path):
    """A *.stdin file is the JSON payloads one hook received, back to back. Others are text."""
    text = path.read_text(encoding="utf-8", errors="replace")
    if path.suffix != ".stdin":
        return text
    payloads = []
    while text := text.lstrip():
        try:
            payload, end = json.JSONDecoder().raw_decode(text)
        except ValueError:
            return [*payloads, text]
        payloads.append(payload)
        text = text[end:]
    return payloads
