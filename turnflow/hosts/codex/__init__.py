"""OpenAI Codex as a host."""

from turnflow.hosts.codex import answers, matcher, policy, results, stdin, tools, truncation
from turnflow.hosts.codex.events import EVENTS
from turnflow.hosts.codex.transcript import CODEX_VERSION, Transcript
from turnflow.lifecycle.host import Host, ToolRules

CODEX = Host(
    name="codex",
    title="Codex",
    version=CODEX_VERSION,
    events=EVENTS,
    names=stdin.names_of,
    matches=matcher.matches,
    stdin=stdin.stdin_of,
    interpret=answers.interpret,
    failed=answers.failed,
    spill_preview=truncation.spill_preview,
    tools=ToolRules(
        is_well_formed=tools.is_well_formed,
        rewritten=tools.rewritten,
        misuses_patch=tools.misuses_patch,
        inner_call=tools.inner_call,
        runs_alone=tools.runs_alone,
        cancelling_ends_the_turn=lambda tool: not tools.is_mcp(tool),
        fed_process=tools.fed_process,
        result_text=results.result_text,
    ),
    default_settings=policy.DEFAULT_SETTINGS,
    default_policy=policy.CodexPolicy(),
    transcript=Transcript,
    max_async_runs=8,
    seconds_before_attempt=lambda attempt: 0.2 * 2 ** min(attempt - 2, 8) if attempt > 1 else 0,
)
