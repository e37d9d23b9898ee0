"""Claude Code transcripts written step by step, with the tokens and times that a test needs."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.sources.rows import Claude, save
from turnflow.analysis.why import why

RECORDINGS = Path(__file__).parent / "recordings"
MODEL = "claude-opus-4-6"


def recording(name):
    return RECORDINGS / f"{name}.jsonl"


class Transcript:
    """Each method adds rows, and returns the transcript. `size` is the input of the next step."""

    def __init__(self, size=1000, start="2026-06-01T12:00:00", model=MODEL, **common):
        self.rows = []
        self.size, self.model, self.cached = size, model, 0
        self._now = datetime.fromisoformat(start).replace(tzinfo=UTC)
        self._common = {"cwd": "/home/user/project", **common}
        self._rows = Claude()

    @property
    def line(self):
        """That of the last row."""
        return len(self.rows)

    def add(self, row):
        self.rows.append(row | {"timestamp": self._now.isoformat(), **self._common})
        return self

    def wait(self, **span):
        self._now += timedelta(**span)
        return self

    def prompt(self, text="Go.", **fields):
        return self.add(self._rows.user(text, **fields))

    def say(self, text="Done.", **usage):
        return self._reply([{"type": "text", "text": text}], usage)

    def call(self, command, result="ok", *, tool="Bash", failed=False, grow=0, minutes=0, **fields):
        call = f"call-{self.line}"
        args = command if isinstance(command, dict) else {"command": command}
        self._reply([{"type": "tool_use", "id": call, "name": tool, "input": args}], {})
        self.size += grow
        return self.wait(minutes=minutes).add(self._rows.result(call, result, is_error=failed, **fields))

    def block(self, reason, *infos):
        self.prompt(f"Stop hook feedback:\n{reason}", isMeta=True)
        return self.summary(*infos) if infos else self

    def summary(self, *infos, **fields):
        return self.add(self._rows.system("stop_hook_summary", hookInfos=list(infos), **fields))

    def attach(self, kind, **fields):
        return self.add(self._rows.attachment(kind, **fields))

    def compact(self, size):
        self.size, self.cached = size, 0
        return self.add(self._rows.system("compact_boundary", compactMetadata={"trigger": "auto"}))

    def save(self, folder, name="session.jsonl"):
        folder.mkdir(parents=True, exist_ok=True)
        return save(folder, self.rows, name=name)

    def explained(self, folder):
        return why(self.save(folder))

    def _reply(self, content, usage):
        counts = {"input_tokens": self.size - self.cached, "cache_read_input_tokens": self.cached}
        row = self._rows.reply(0, response=f"m{self.line}")
        row["message"] |= {"model": self.model, "content": content, "usage": counts | usage}
        return self.add(row)
