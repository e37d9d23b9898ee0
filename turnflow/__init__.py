"""Run, replay and explain a coding agent's turn, by the hook rules of Codex and Claude Code.

The public API is the names in `__all__`, `turnflow.testing`, and whatever else the manual names.
Each is imported on first use, so that the command line and unrelated pytest runs start fast.
"""

import sys
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from turnflow.analysis.backtest import backtest
    from turnflow.analysis.doctor import diagnose
    from turnflow.analysis.playing import run
    from turnflow.analysis.redact import redact
    from turnflow.analysis.replay import Replay, replay
    from turnflow.analysis.rerun import extract
    from turnflow.analysis.scan import scan
    from turnflow.analysis.walk import Walk
    from turnflow.analysis.watch import watch
    from turnflow.analysis.why import why
    from turnflow.config.breaker import install_breaker, remove_breaker
    from turnflow.config.discovery import discover, load_hooks
    from turnflow.config.hookset import HookSet
    from turnflow.config.inline import hook
    from turnflow.config.wrapping import unwrap_hooks, wrap_hooks
    from turnflow.errors import InputError, LogDamagedError, LogWriteError, TurnflowError
    from turnflow.lifecycle import events
    from turnflow.lifecycle.events import Record
    from turnflow.lifecycle.values import Answer, Call, Usage
    from turnflow.render.notebook import rows
    from turnflow.render.report import report
    from turnflow.render.timeline import Timeline
    from turnflow.runtime.protocols import Forbidden, ModelError, ModelRequest, Reply, ToolResult
    from turnflow.runtime.record import record
    from turnflow.runtime.session import Session
    from turnflow.testing.firing import try_hooks
    from turnflow.testing.probe import probe

_EXPORTS = {
    "analysis.backtest": ("backtest",),
    "analysis.doctor": ("diagnose",),
    "analysis.redact": ("redact",),
    "analysis.replay": ("Replay", "replay"),
    "analysis.rerun": ("extract",),
    "analysis.playing": ("run",),
    "analysis.scan": ("scan",),
    "analysis.walk": ("Walk",),
    "analysis.watch": ("watch",),
    "analysis.why": ("why",),
    "config.breaker": ("install_breaker", "remove_breaker"),
    "config.discovery": ("discover", "load_hooks"),
    "config.hookset": ("HookSet",),
    "config.inline": ("hook",),
    "config.wrapping": ("unwrap_hooks", "wrap_hooks"),
    "errors": ("InputError", "LogDamagedError", "LogWriteError", "TurnflowError"),
    "lifecycle.events": ("Record",),
    "lifecycle.values": ("Answer", "Call", "Usage"),
    "render.notebook": ("rows",),
    "render.report": ("report",),
    "render.timeline": ("Timeline",),
    "runtime.protocols": ("Forbidden", "ModelError", "ModelRequest", "Reply", "ToolResult"),
    "runtime.record": ("record",),
    "runtime.session": ("Session",),
    "testing.firing": ("try_hooks",),
    "testing.probe": ("probe",),
}

__all__ = [
    "Answer",
    "Call",
    "Forbidden",
    "HookSet",
    "InputError",
    "LogDamagedError",
    "LogWriteError",
    "ModelError",
    "ModelRequest",
    "Record",
    "Replay",
    "Reply",
    "Session",
    "Timeline",
    "ToolResult",
    "TurnflowError",
    "Usage",
    "Walk",
    "backtest",
    "diagnose",
    "discover",
    "events",
    "extract",
    "hook",
    "install_breaker",
    "load_hooks",
    "probe",
    "record",
    "redact",
    "remove_breaker",
    "replay",
    "report",
    "rows",
    "run",
    "scan",
    "try_hooks",
    "unwrap_hooks",
    "watch",
    "why",
    "wrap_hooks",
]


def __getattr__(name: str) -> object:
    if name == "events":
        return import_module("turnflow.lifecycle.events")
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"turnflow.{module}"), name)
    raise AttributeError(f"module 'turnflow' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)


if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    import_module("turnflow.render.notebook").register(_shell)
