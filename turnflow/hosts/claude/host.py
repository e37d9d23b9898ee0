"""Claude Code as a host."""

from collections.abc import Mapping
from typing import Any

from turnflow.hooks.handler import Handler
from turnflow.hosts import template
from turnflow.hosts.claude import answers, matcher, policy, results, stdin, tools, wording
from turnflow.hosts.claude.events import CLAUDE_VERSION, EVENTS
from turnflow.hosts.claude.history import ClaudeHistory
from turnflow.hosts.claude.rules import LOOP
from turnflow.hosts.claude.transcript import ClaudeTranscript
from turnflow.lifecycle.host import Host, Launch, McpRules, ToolRules


def _launch(handler: Handler, payload: Mapping[str, Any], project: str) -> Launch:
    folders = {name: path for name, path in handler.plugin_variables.items() if name.startswith("CLAUDE_")}
    folders["CLAUDE_PROJECT_DIR"] = project
    needs_a_plugin = handler.plugin_root is None and "${CLAUDE_PLUGIN_ROOT}" in handler.label
    return Launch(
        shell="/bin/sh",
        variables={**folders, "CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": payload["session_id"]},
        placeholders=folders,
        stdin_ending=b"\n",
        pipe_grace=0.5,
        turns_async=answers.declares_async,
        env_file_variable="CLAUDE_ENV_FILE" if handler.event == "SessionStart" else None,
        makes_plugin_data=True,
        refusal="${CLAUDE_PLUGIN_ROOT} stands only in a plugin's hooks" if needs_a_plugin else None,
    )


CLAUDE = Host(
    name="claude",
    title="Claude Code",
    version=CLAUDE_VERSION,
    events=EVENTS,
    loop=LOOP,
    openings=("startup", "resume", "fork", "clear"),
    selected=stdin.selected,
    names=stdin.names_of,
    matches=matcher.matches,
    stdin=stdin.stdin_of,
    interpret=answers.interpret,
    failed=answers.failed,
    launch=_launch,
    is_too_long=lambda text, _: len(text) > wording.MAX_CHARACTERS,
    spill_preview=wording.spill_preview,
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
        cancelling_ends_the_turn=lambda _: True,
        fed_process=lambda *_: None,
        result_text=results.result_text,
        made_up=results.made_up,
        call_prefix=lambda _: "toolu",
        programs=(),
        mcp=McpRules(
            plain_name=tools.plain_name,
            prefix=tools.mcp_prefix,
            may_offer=lambda server, name: name.startswith(tools.mcp_prefix(server)),
            tool_names=lambda server, own, _: {
                tools.mcp_prefix(server) + tools.plain_name(name): name for name in own
            },
            fill=template.expand_as_text,
        ),
    ),
    default_settings=policy.DEFAULT_SETTINGS,
    default_policy=policy.ClaudePolicy(),
    chosen_settings=policy.chosen_settings,
    compaction_limit=policy.compaction_limit,
    history=ClaudeHistory,
    transcript_name=stdin.transcript_name,
    transcript=ClaudeTranscript,
    max_async_runs=2**31,
    seconds_before_attempt=lambda attempt: 0,
)
