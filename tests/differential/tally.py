"""What a search has found, and its summary."""

from pathlib import Path

from attrs import Factory, define

SESSIONS_SHOWN = 5


@define
class Kind:
    example: str
    sessions: list[int] = Factory(list)
    path: Path | None = None


@define
class Tally:
    sessions: int = 0
    excused: int = 0
    kinds: dict[str, Kind] = Factory(dict)  # By signature.
    races: dict[int, str] = Factory(dict)  # By session: where the reference differed from itself.
    refused: dict[int, str] = Factory(dict)  # By session: why the reference failed, where both did.

    @property
    def differences(self):
        return sum(len(kind.sessions) for kind in self.kinds.values())

    def summary(self):
        lines = []
        for name, kind in sorted(self.kinds.items(), key=lambda item: -len(item[1].sessions)):
            numbers = ", ".join(map(str, sorted(kind.sessions)[:SESSIONS_SHOWN]))
            lines += [f"{len(kind.sessions):5} × {name} (sessions {numbers})", f"        {kind.example}"]
            lines += [f"        {kind.path}"] if kind.path else []
        lines += [f"race in session {number}: {line}" for number, line in sorted(self.races.items())]
        lines += [f"both failed in session {number}: {why}" for number, why in sorted(self.refused.items())]
        totals = (
            f"{self.sessions} sessions, {self.differences} differences of {len(self.kinds)} kinds, "
            f"{self.excused} excused, {len(self.races)} races, {len(self.refused)} failed on both sides"
        )
        return "\n".join([*lines, totals])
