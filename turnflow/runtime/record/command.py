"""What a Codex command line asks for, and the commands that put the recorder into it."""

import shutil
from collections.abc import Sequence
from pathlib import PurePath

from attrs import frozen

from turnflow.errors import InputError

_SERVER = "app-server"
_SERVER_FLAGS = ("--strict-config",)
_SERVER_OPTIONS = ("-c", "--config", "--enable", "--disable")
_OTHER_OPTIONS = (
    *("-m", "--model", "-p", "--profile", "-s", "--sandbox", "-a", "--ask-for-approval", "-C", "--cd"),
    *("-i", "--image", "--local-provider", "--listen", "--remote", "--add-dir"),
    *("--env", "--remote-auth-token-env"),
)
_NOT_REMOTE = "Codex does not take it when its terminal UI talks to a separate server"
_REFUSED = {
    "--worktree": f"{_NOT_REMOTE}. Make the worktree yourself, and record in it",
    "--add-dir": f"{_NOT_REMOTE}. Set sandbox_workspace_write.writable_roots with -c",
    **dict.fromkeys(
        ("-p", "--profile"),
        "the app-server would silently run without the profile's hooks. Give its settings with -c",
    ),
    "--remote": "the recorder has to be the UI's server",
    "--cloud": "that session does not run on this machine",
}
_WITHOUT_SERVER = ("exec", "e", "review")
_WITH_UI = ("resume", "fork", "agents")
_WITHOUT_TURNS = (
    *("login", "logout", "mcp", "plugin", "remote-control", "completion", "update", "doctor", "sandbox"),
    *("debug", "queue", "archive", "unarchive", "delete", "migrate-rollouts", "migrate-nfs-db", "features"),
    *("exec-server", "execpolicy", "responses-api-proxy", "help"),
    # Only other releases or platforms have these.
    *("app", "apply", "cloud", "mcp-server", "stdio-to-uds"),
)
_SERVER_TOOLS = ("daemon", "proxy", "generate-ts", "generate-json-schema", "help")
_QUESTIONS = ("-h", "--help", "-V", "--version", "--print-startup-config")


@frozen
class CodexCommand:
    launcher: tuple[str, ...]
    """Such as `codex` or `npx @openai/codex`."""
    arguments: tuple[str, ...]
    options: tuple[tuple[str, str | None], ...]
    subcommand: str | None
    """One that can run turns."""
    runs_no_turn: bool

    @classmethod
    def parse(cls, words: Sequence[str]) -> "CodexCommand":
        """Raises InputError for a command that cannot be recorded."""
        if not words or shutil.which(words[0]) is None:
            raise InputError(
                f"{words[0] if words else 'codex'}: no such program. "
                "Install Codex, or name it: turnflow record -- /path/to/codex"
            )
        names = [PurePath(word).name if "=" not in word else "" for word in words]
        end = next((at for at, name in enumerate(names, 1) if name.startswith("codex")), 1)
        options, operands = _split(words[end:])
        # Behind a wrapper with operands of its own, the subcommand is not the first.
        known = (word for word in operands if word in (_SERVER, *_WITHOUT_SERVER, *_WITH_UI))
        subcommand = next(known, None)
        runs_no_turn = _runs_no_turn(options, operands, is_codex=names[end - 1].startswith("codex"))
        command = cls(tuple(words[:end]), tuple(words[end:]), tuple(options), subcommand, runs_no_turn)
        if not runs_no_turn:
            command._check()
        return command

    @property
    def is_server(self) -> bool:
        return self.subcommand == _SERVER

    def server(self) -> list[str]:
        if self.is_server:
            return [*self.launcher, *self.arguments]
        shared = [option for option in self.options if option[0] in (*_SERVER_OPTIONS, *_SERVER_FLAGS)]
        return [*self.launcher, _SERVER, *(word for option in shared for word in option if word is not None)]

    def ui(self, socket: str) -> list[str]:
        return [*self.launcher, "--remote", f"unix://{socket}", *self.arguments]

    def _check(self) -> None:
        if self.subcommand in _WITHOUT_SERVER:
            raise InputError(
                f"`codex {self.subcommand}` cannot be recorded, as it does not report its hook runs to a "
                "client. Run `turnflow hooks wrap` once, which keeps the hook runs of every client, and "
                "then run Codex by itself."
            )
        for name, value in self.options:
            if name == "--listen" and value != "stdio://":
                raise InputError(f"--listen {value} cannot be recorded: the recorder sits on stdio")
            if name in _REFUSED and not self.is_server:
                raise InputError(f"{name} cannot be recorded: {_REFUSED[name]}")


def _runs_no_turn(options: list[tuple[str, str | None]], operands: list[str], *, is_codex: bool) -> bool:
    names, first = {name for name, _ in options}, next(iter(operands), None)
    if first in _WITHOUT_TURNS or names.intersection(_QUESTIONS):
        return True
    if _SERVER in operands:
        return any(word in _SERVER_TOOLS for word in operands[operands.index(_SERVER) + 1 :])
    # The UI takes one prompt, so a second word shows a subcommand of a later release. Images come in lists.
    has_two_words = is_codex and len(operands) > 1 and not names & {"-i", "--image"}
    return has_two_words and first not in (*_WITH_UI, *_WITHOUT_SERVER)


def _split(arguments: Sequence[str]) -> tuple[list[tuple[str, str | None]], list[str]]:
    """The options with their values, and the other words before any `--`."""
    options: list[tuple[str, str | None]] = []
    operands = []
    words = iter(arguments)
    for word in words:
        if word == "--":
            break
        if word in (*_SERVER_OPTIONS, *_OTHER_OPTIONS):
            options.append((word, next(words, None)))
        elif word.startswith("--"):
            name, equals, value = word.partition("=")
            options.append((name, value if equals else None))
        elif word.startswith("-"):
            options.append((word[:2], word[2:].removeprefix("=") or None))
        else:
            operands.append(word)
    return options, operands
