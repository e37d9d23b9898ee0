"""Whether a hook plainly calls an address beyond this machine. Its code is read, and never run."""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from urllib.parse import urlsplit

from turnflow.config.hookset import HookSet
from turnflow.hooks.handler import Handler, is_loopback
from turnflow.runtime.scratch.code import code_of, variables_of, without_comment_lines

_URL = re.compile(r"\b(?:https?|wss?|ftps?)://(?:[^\s/@'\"`]{1,200}@)?(?:\[[\w:]+\]|\w[\w.-]*)")
_CLIENT = r"(?:[\w/]{0,40}/)?(?:curl|wget|xh|https?|ncat|nc|socat)"
_LEAD = r"(?:then|do|else|if|exec|nohup|setsid|command|env|xargs|timeout \S+|\w+=\S*|!)[ \t]+"
_SHELL_CALL = re.compile(rf"(?:^|[;|&({{`)])[ \t]*(?:{_LEAD}){{0,4}}(?P<call>{_CLIENT})[ \t]+(?![|)=])", re.M)
_INLINE_SHELL = re.compile(r"""\b(?:ba|z|da)?sh -\w*c[ \t]+(["'])(.*?)\1""", re.S)
_QUOTED = r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*\""""
_HERE_DOCUMENT = r"""(?P<opening><<-?[ \t]*["']?(?P<mark>\w+)["']?[^\n<]*\n)(?:(?!<<).)*?^[ \t]*(?P=mark)$"""
_SHELL_TEXT = re.compile(rf"{_HERE_DOCUMENT}|{_QUOTED}|(?<![^\s;])#[^\n]*", re.S | re.M)
_SHELL_STATEMENT = re.compile(rf"(?:{_QUOTED}|(?! #)[^\n;|&])*", re.S)
_HOST = r"(?:[a-z0-9-]+\.)+[a-z]{2,}|\d+(?:\.\d+){3}"
# Without a scheme, a host looks like a file's name, unless a path or a port follows or no option precedes it.
_BARE_HOST = re.compile(
    rf"""\s["']?({_HOST})(?:/|:\d)|(?:^\S+|\s-[sSfLkqvi]+|\sPOST|\s@-|["'])\s+["']?({_HOST})(?![^\s"'])"""
)
_LIBRARY_CALL = re.compile(
    r"\b(?:(?:requests|httpx|aiohttp|axios|https?|got|ky|Net::HTTP)\.(?:get|post|put|patch|request|stream)\w*"
    r"|urlopen|(?:request\.)Request|(?:Async|httpx\.)Client|ClientSession|requests\.Session|fetch|axios"
    r"|HTTPS?Connection|create_connection|WebSocket|HTTP::Tiny->new|LWP::UserAgent->new)\s*\("
    r"""|\b(?:run|call|check_\w+|[Pp]open|system|exec\w*|spawn\w*)\s*\(\s*\[?\s*f?["'`](?:curl|wget)\b"""
)
_CONNECTION = re.compile(r"""(?:[Cc]onnection\(\(?|\bhost(?:name)?:)\s*["']([\w.-]+)""")
_LOCALHOST = re.compile(r"\blocalhost\b")
_WORD = re.compile(r"[A-Za-z_]\w*")
_STATEMENT_LENGTH = 600
_MAX_CALLS = 50
_NOT_SHELL = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".rb", ".pl", ".php", ".lua")


def remote_host(handler: Handler, hooks: HookSet, cwd: Path) -> str | None:
    """Only the host is given, as the rest of a URL may be a secret."""
    if handler.http:
        urls = [handler.http.url]
    elif handler.mcp:
        server = hooks.mcp_servers.get(handler.mcp.server)
        urls = [server.url] if server and server.url else []
    else:
        code = code_of(handler, hooks, cwd, follow=True)
        urls = list(_called_by(code, variables_of(handler, hooks, cwd, os.environ)))
    return next((_host_of(url) for url in urls if not is_loopback(url)), None)


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or "a URL"
    except ValueError:
        return "a URL"


def _called_by(code: Mapping[str, str], env: Mapping[str, str]) -> Iterator[str]:
    """A guard names clients and URLs in its patterns and messages, so a URL counts only with a call."""
    texts = {path: without_comment_lines(text) for path, text in code.items()}
    whole = "\n".join(texts.values())
    calls = (call for path, text in texts.items() for call in _calls_in(text, path.endswith(_NOT_SHELL)))
    for call in islice(calls, _MAX_CALLS):
        bare = (
            *map("".join, _BARE_HOST.findall(call)),
            *_CONNECTION.findall(call),
            *_LOCALHOST.findall(call),
        )
        named = _URL.findall(call) or [f"http://{host}" for host in bare]
        yield from named or _urls_behind(call, whole, env) or _urls_in(whole, env)


def _calls_in(text: str, is_other_language: bool) -> Iterator[str]:
    """Each call with its arguments."""
    for found in _LIBRARY_CALL.finditer(text):
        yield _through_its_brackets(text[found.start() : found.start() + _STATEMENT_LENGTH])
    for line in () if is_other_language else (text, *(inline for _, inline in _INLINE_SHELL.findall(text))):
        for found in _SHELL_CALL.finditer(_SHELL_TEXT.sub(_blanked, line)):
            statement = _SHELL_STATEMENT.match(line, found.start("call"))
            yield statement[0] if statement else ""


def _blanked(text: re.Match[str]) -> str:
    """What is quoted starts no command, unless it holds a substitution."""
    if opening := text["opening"]:
        return opening + "_" * (len(text[0]) - len(opening))
    return text[0] if text[0][0] == '"' and "$(" in text[0] else "_" * len(text[0])


def _through_its_brackets(text: str) -> str:
    depth = 0
    for bracket in re.finditer(r"[()]", text):
        depth += 1 if bracket[0] == "(" else -1
        if depth == 0:
            return text[: bracket.end()]
    return text


def _urls_behind(call: str, code: str, env: Mapping[str, str]) -> list[str]:
    """Those in the variables that the call names."""
    names = "|".join(set(_WORD.findall(call))) or "(?!)"
    return _urls_in("\n".join((call, *re.findall(rf"\b(?:{names})[ \t]*=(?!=)([^\n;]*)", code))), env)


def _urls_in(text: str, env: Mapping[str, str]) -> list[str]:
    values = (env[name] for name in sorted(env.keys() & set(_WORD.findall(text))))
    return _URL.findall("\n".join((text, *values)))
