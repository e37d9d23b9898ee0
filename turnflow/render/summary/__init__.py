"""The JSON summary of a played scenario: what a client of the host, and its model, would have seen."""

from operator import itemgetter

from turnflow.analysis.untested import unmodelled
from turnflow.render.summary.claude import ClaudeView
from turnflow.render.summary.codex import CodexView
from turnflow.render.summary.view import ClientView, Json
from turnflow.runtime.player import Played

_VIEWS: dict[str, type[CodexView | ClaudeView]] = {"codex": CodexView, "claude": ClaudeView}
_LISTS = ("hook_runs", "requests", "approvals", "turns", "warnings")


def summarize(played: Played) -> Json:
    lists: dict[str, list[tuple[int, Json]]] = {name: [] for name in _LISTS}
    view: ClientView = _VIEWS[played.hooks.host](played)
    step = None
    for record in played.records:
        step = played.step_starts.get(record.seq, step)
        view.take(record)
        for name, item in view.items_for(record.event):
            agent = "subagent" if record.event.agent else "main"
            item = {"step": view.step_of(name, step), "agent": agent, **item}
            lists[name].append((view.place_of(record), item))
    return {
        "host": played.hooks.host,
        "hooks": [hook.summary() for hook in played.hooks.listed],
        "not_tested": [hook.to_json() for hook in unmodelled(played.hooks)],
        "discovery_warnings": list(played.hooks.warnings),
        **{name: [item for _, item in sorted(items, key=itemgetter(0))] for name, items in lists.items()},
        "log": str(played.log.absolute()),
    }
