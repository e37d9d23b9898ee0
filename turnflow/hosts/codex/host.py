"""OpenAI Codex as a host."""

from collections.abc import Sequence

from turnflow.hooks.handler import Handler, Withheld
from turnflow.hooks.values import count_tokens
from turnflow.hosts import template
from turnflow.hosts.codex import answers, matcher, mcp, policy, results, stdin, tools, truncation
from turnflow.hosts.codex.events import EVENTS
from turnflow.hosts.codex.rules import LOOP
from turnflow.hosts.codex.transcript import CODEX_VERSION, Transcript
from turnflow.lifecycle.history import History
from turnflow.lifecycle.host import Host, Launch, McpRules, ToolRules
from turnflow.lifecycle.points import HookPoint


def _selected(declared: Sequence[Handler | Withheld], point: HookPoint) -> list[Handler | Withheld]:
    names = stdin.names_of(point)
    return [hook for hook in declared if matcher.matches(hook.matcher, names)]


CODEX = Host(
    name="codex",
    title="Codex",
    version=CODEX_VERSION,
    events=EVENTS,
    loop=LOOP,
    openings=("startup", "resume"),
    selected=_selected,
    names=stdin.names_of,
    matches=matcher.matches,
    stdin=stdin.stdin_of,
    interpret=answers.interpret,
    failed=answers.failed,
    launch=lambda handler, *_: Launch(shell=None, variables=handler.plugin_variables),
    is_too_long=lambda text, limit: 0 < limit < count_tokens(text),
    spill_preview=truncation.spill_preview,
    tools=ToolRules(
        workspace_tools=tools.WORKSPACE_TOOLS,
        unexecuted_tools=tools.UNEXECUTED_TOOLS,
        unmodelled_tools=tools.UNMODELLED_TOOLS,
        hook_names=tools.hook_names,
        command_of=tools.command_of,
        is_well_formed=tools.is_well_formed,
        rewritten=tools.rewritten,
        with_paths=tools.with_paths,
        runs_alone=tools.runs_alone,
        cancelling_ends_the_turn=lambda tool: not tools.is_mcp(tool),
        fed_process=tools.fed_process,
        result_text=results.result_text,
        made_up=tools.made_up,
        call_prefix=lambda in_subagent: "subcall" if in_subagent else "call",
        programs=tools.PATCH_PROGRAMS,
        mcp=McpRules(
            plain_name=mcp.plain_name,
            prefix=lambda server: mcp.joined_name(server, ""),
            may_offer=mcp.may_offer,
            tool_names=mcp.tool_names,
            fill=template.expand,
        ),
    ),
    default_settings=policy.DEFAULT_SETTINGS,
    default_policy=policy.CodexPolicy(),
    chosen_settings=policy.chosen_settings,
    compaction_limit=lambda model: None,
    history=History,
    transcript_name=stdin.transcript_name,
    transcript=Transcript,
    max_async_runs=8,
    seconds_before_attempt=lambda attempt: 0.2 * 2 ** min(attempt - 2, 8) if attempt > 1 else 0,
)
