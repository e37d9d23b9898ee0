"""The program that a wrapped hook runs under. It is installed as a copy, and must outlive turnflow.

It starts for every run, so it imports only what Python has built in. There are three processes:

- The *front* is the one that Codex started. It hands signals on, and ends as the hook did.
- The *keeper* passes the three streams through and writes the record. It has left Codex's process group, so
  it outlives a kill, which it passes on to the hook's group.
- The *hook* leads a session of its own, as it does without the recorder.
"""

import os
import select
import stat
import time
from _json import encode_basestring_ascii as quoted
from _json import make_scanner
from zlib import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any, NoReturn
else:
    import _signal as signal  # `signal` itself takes as long to import as all the rest to run.

FORMAT = 1
MAX_STREAM = 2**20
"""Of a longer stream, the first and the last half of this are kept."""
MAX_PART = 32 * 2**20
"""A thread's file is set aside at this size, in place of the one that was set aside before."""
MAX_TOTAL = 256 * 2**20
MAX_DAYS = 30
SUFFIXES = (".1.jsonl", ".jsonl")
"""Those of a thread's two files, the older first."""
ABOUT = ("hook_event_name", "turn_id", "tool_use_id", "parent_tool_use_id", "tool_name", "source")
"""The fields of stdin that a record also has by itself, as its stdin may be cut."""

_LIST_HOOKS = """import sys
sys.path.insert(0, sys.argv[1])
from turnflow.config.roster import save_roster
save_roster(*sys.argv[2:])"""
_PRUNE_EVERY = 2**20
_CHUNK = 2**16
_LAST_WAIT_FOR_STDIN = 0.2
_HANDED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")


def record(folder: str, command: str, turnflow_python: str, turnflow_path: str) -> None:
    """Returns, or raises, only in the one process that is to become the hook."""
    start, host = time.time(), os.getppid()
    for stream in range(3):
        os.fstat(stream)  # A closed stream's number would go to one of our pipes.
    pipes = [os.pipe() for _ in range(5)]
    (hook_in, to_hook), (from_out, hook_out), (from_err, hook_err), (lifeline, to_keeper), woken = pipes
    # The hook may be at work before the front runs again, so signals wait until it can hand them on.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [getattr(signal, name) for name in _HANDED_ON])
    try:
        if keeper := os.fork():
            try:
                _close(*(end for pipe in pipes for end in pipe if end != to_keeper))
                _write_signals_to(to_keeper, _HANDED_ON)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
                _end_as(os.waitstatus_to_exitcode(os.waitpid(keeper, 0)[1]))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    os.close(to_keeper)
    os.setsid()
    hook = os.fork()
    if hook == 0:
        os.setsid()
        for stream, end in enumerate((hook_in, hook_out, hook_err)):
            os.dup2(end, stream)
        return
    run = _Run(hook)
    try:
        _close(hook_in, hook_out, hook_err)
        _write_signals_to(woken[1], ("SIGCHLD",))
        relays = _Relay(0, to_hook), _Relay(from_out, 1), _Relay(from_err, 2)
        run.follow(relays, lifeline, woken[0])
        lister = [turnflow_python, "-I", "-c", _LIST_HOOKS, turnflow_path]
        _keep(folder, lister, host, relays, {"start": start, "command": command, **run.outcome()})
    finally:
        _end_as(1 if run.exit_code is None else run.exit_code)


# Processes


def _close(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def _write_signals_to(pipe: int, names: "tuple[str, ...]") -> None:
    os.set_blocking(pipe, False)
    signal.set_wakeup_fd(pipe, warn_on_full_buffer=False)
    for name in names:
        signal.signal(getattr(signal, name), lambda *_: None)


def _end_as(exit_code: int) -> "NoReturn":
    """A negative code is a signal."""
    try:
        if exit_code < 0:
            if -exit_code != signal.SIGKILL:
                signal.signal(-exit_code, signal.SIG_DFL)
            import resource

            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.kill(os.getpid(), -exit_code)
    finally:
        os._exit(exit_code if exit_code >= 0 else 128 - exit_code)


class _Relay:
    """Copies one stream, and keeps its start and its end. Neither side can make it wait."""

    def __init__(self, source: int, sink: int) -> None:
        self.source: int | None = source
        self.sink: int | None = sink
        self.is_input = source == 0
        self.pending = bytearray()
        self.kept = bytearray()
        self.size = 0
        # The flag would also reach whoever else holds a terminal.
        if stat.S_ISFIFO(os.fstat(sink).st_mode):
            os.set_blocking(sink, False)

    @property
    def is_over(self) -> bool:
        return self.source is None and not self.pending

    def read(self, source: int) -> None:
        try:
            data = os.read(source, _CHUNK)
        except OSError:
            data = b""
        self.size += len(data)
        self.kept += data
        if not self.is_input and len(self.kept) > 2 * MAX_STREAM:
            del self.kept[MAX_STREAM // 2 : -MAX_STREAM // 2]
        if not data:
            self.source = None
        elif self.sink is not None:
            self.pending += data
        self._pass_on_the_end()

    def write(self, sink: int) -> None:
        try:
            del self.pending[: os.write(sink, self.pending[:_CHUNK])]
        except BlockingIOError:
            pass
        except OSError:
            self.pending, self.sink = bytearray(), None
            # The hook is to find that nobody reads its output. Its input is read on, for the record.
            if self.source:
                os.close(self.source)
                self.source = None
        self._pass_on_the_end()

    def _pass_on_the_end(self) -> None:
        if self.is_input and self.is_over and self.sink is not None:
            os.close(self.sink)
            self.sink = None


class _Run:
    def __init__(self, hook: int) -> None:
        self.exit_code: int | None = None
        self._hook = hook
        self._was_killed = False

    def follow(self, relays: "tuple[_Relay, ...]", lifeline: int, woken: int) -> None:
        """For Codex a run is over once the hook has exited and no child of it holds stdout or stderr."""
        stdin, stdout, stderr = relays
        while True:
            if self.exit_code is None and (ended := os.waitpid(self._hook, os.WNOHANG))[0]:
                self.exit_code = os.waitstatus_to_exitcode(ended[1])
            is_over = self.exit_code is not None and stdout.is_over and stderr.is_over
            if is_over and stdin.source is None:
                return
            sources = {r.source: r for r in relays if r.source is not None and (r.is_input or not r.pending)}
            sinks = {relay.sink: relay for relay in relays if relay.sink is not None and relay.pending}
            patience = _LAST_WAIT_FOR_STDIN if is_over else None
            readable, writable, _ = select.select([*sources, lifeline, woken], [*sinks], [], patience)
            if not (readable or writable):
                return
            for sink in writable:
                sinks[sink].write(sink)
            for source in readable:
                if source == woken:
                    os.read(woken, _CHUNK)
                elif source != lifeline and sources[source].source is not None:
                    sources[source].read(source)
            if lifeline in readable:
                numbers = os.read(lifeline, _CHUNK)
                for number in numbers or [signal.SIGKILL]:
                    self._signal(number)
                if not numbers:
                    self._was_killed = True
                    return

    def outcome(self) -> "dict[str, object]":
        return {"end": time.time(), "exit_code": self.exit_code, "killed": self._was_killed}

    def _signal(self, number: int) -> None:
        # A hook that has only just been forked has no group yet.
        for target in (-self._hook, self._hook)[: 1 + (self.exit_code is None)]:
            try:
                os.kill(target, number)
                return
            except OSError:
                continue


# The record


class _ScannerOptions:
    strict = True
    object_hook = object_pairs_hook = None
    parse_float = parse_int = parse_constant = str


def _fields_of(stdin: bytearray) -> "dict[str, str]":
    """Its texts at the top level."""
    try:
        options: Any = _ScannerOptions
        fields = make_scanner(options)(stdin.decode(errors="replace").lstrip(), 0)[0]
        return {name: value for name, value in fields.items() if type(value) is str}
    except Exception:
        return {}


def _json(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{quoted(name)}:{_json(item)}" for name, item in value.items()) + "}"
    if isinstance(value, str):
        return quoted(value)
    return "null" if value is None else repr(value).lower()


def _stream(relay: _Relay) -> object:
    kept = relay.kept
    del kept[MAX_STREAM // 2 : -MAX_STREAM // 2]
    try:
        return kept.decode()
    except UnicodeDecodeError:
        from binascii import b2a_base64

        return {"base64": b2a_base64(kept, newline=False).decode()}


def is_thread_id(text: str) -> bool:
    """Whether it can name a file."""
    return len(text) <= 100 and text.isascii() and text.replace("-", "").replace("_", "").isalnum()


def config_stamp(cwd: str) -> str:
    """It changes with Codex's config files, as they are seen from `cwd`."""
    folders = ["/etc/codex", os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")]
    parts = cwd.split("/")
    folders += ["/".join([*parts[:depth], ".codex"]) for depth in range(1, len(parts) + 1)]
    facts: list[object] = [cwd]
    for folder in filter(os.path.isdir, folders):
        for name in ("hooks.json", "config.toml", "requirements.toml", "managed_config.toml"):
            if os.path.exists(path := f"{folder}/{name}"):
                found = os.stat(path)
                facts += (found.st_ino, found.st_size, found.st_mtime_ns)
    return f"{crc32(ascii(facts).encode()):08x}"


def _keep(folder: str, lister: "list[str]", host: int, relays: "tuple[_Relay, ...]", run: "Any") -> None:
    fields = _fields_of(relays[0].kept)
    thread = fields.get("agent_id") or fields.get("session_id", "")
    thread = thread if is_thread_id(thread) else "unknown"
    # A hook runs in the session's folder. The `cwd` of its stdin may be that of a call.
    cwd = os.getcwd() if os.stat(".").st_nlink else "/"
    streams = dict(zip(("stdin", "stdout", "stderr"), relays, strict=True))
    line = {"format": FORMAT, **run, "cwd": cwd, "hooks": f"{host}-{config_stamp(cwd)}"}
    line |= {name: fields[name][:4096] for name in ABOUT if name in fields}
    line["cut"] = {name: relay.size for name, relay in streams.items() if relay.size > MAX_STREAM}
    line |= {name: _stream(relay) for name, relay in streams.items()}

    os.umask(0o077)
    os.makedirs(folder, exist_ok=True)
    older, path = (f"{folder}/{thread}{suffix}" for suffix in SUFFIXES)
    file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    before = os.fstat(file).st_size
    # One write keeps parallel runs apart. Its first newline ends a line that a full disk has cut short.
    after = before + os.write(file, f"\n{_json(line)}\n".encode())
    if after >= MAX_PART and os.path.samestat(os.fstat(file), os.stat(path)):
        os.replace(path, older)
    listing = f"{folder}/{line['hooks']}.hooks.json"
    is_unlisted = _touch(listing)
    if is_unlisted or not before or before // _PRUNE_EVERY != after // _PRUNE_EVERY:
        _in_background(folder, [*lister, cwd, listing] if is_unlisted else None)


def _touch(path: str) -> bool:
    """Returns whether the file is new."""
    try:
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        os.utime(path)
        return False
    return True


def _in_background(folder: str, command: "list[str] | None") -> None:
    """Prunes and then runs `command`, with nothing waiting for either."""
    if os.fork():
        return
    try:
        signal.set_wakeup_fd(-1)
        os.closerange(0, 256)
        for _ in range(3):
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)
        os.chdir("/")
        os.nice(19)
        prune(folder)
        if command:
            os.execv(command[0], command)
    finally:
        os._exit(0)


def prune(folder: str) -> None:
    """Deletes the files that are too old, and the oldest of the others until the rest fit. Raises OSError."""
    files = []
    for entry in os.scandir(folder):
        try:
            if entry.name.endswith((".jsonl", ".hooks.json")):
                files.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
        except FileNotFoundError:
            continue
    total, oldest = 0, time.time() - MAX_DAYS * 86_400
    for changed, size, path in sorted(files, reverse=True):
        total += size
        try:
            if changed < oldest or total > MAX_TOTAL:
                os.unlink(path)
        except FileNotFoundError:
            continue
