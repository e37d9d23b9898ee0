"""The options of `hooks try`, and its run."""

import argparse
import json
from typing import Any

from turnflow.cli.checking import add_path_arguments, named_paths
from turnflow.cli.common import print_json, print_lines, warn
from turnflow.cli.running import (
    add_in_place_option,
    add_network_option,
    add_setup_option,
    require_posix,
    stop_in_order_on_signals,
)


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise argparse.ArgumentTypeError(f"it is no valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError("it is no JSON object")
    return value


_INPUTS: dict[str, dict[str, Any]] = {
    "bash": {"metavar": "CMD", "help": "the model calls the shell with this; it is never executed"},
    "edit": {"metavar": "PATH", "help": "the model edits this file, or creates it"},
    "content": {"metavar": "TEXT", "help": "what --edit writes"},
    "read": {"metavar": "PATH", "help": "the model reads this file"},
    "tool": {"metavar": "NAME", "help": "the model calls this tool, such as mcp__github__create_issue"},
    "args": {"metavar": "JSON", "type": _json_object, "help": "the arguments of --tool"},
    "output": {"metavar": "TEXT", "help": "what the call returns"},
    "exit_code": {"metavar": "N", "type": int, "help": "the call's exit code"},
    "prompt": {"metavar": "TEXT", "help": "the user's prompt"},
    "message": {"metavar": "TEXT", "help": "the model's answer"},
    "again": {"action": "store_true", "help": "if the stop is blocked, the model answers once more"},
    "source": {"choices": ("startup", "resume", "clear", "compact"), "help": "why the session starts"},
    "trigger": {"choices": ("manual", "auto"), "help": "why the history is compacted"},
    "agent_type": {"metavar": "NAME", "help": "the event happens in a subagent of this type"},
}


def configure_try(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("event", metavar="EVENT", help="the host's name for it, as in a file of hooks")
    add_path_arguments(parser)
    # `command` is taken: it names turnflow's own command.
    parser.add_argument(
        "--command", dest="hook_command", metavar="CMD", help="try this command as the only hook"
    )
    add_setup_option(parser)
    add_in_place_option(parser)
    add_network_option(parser)
    inputs = parser.add_argument_group("the event's input")
    for name, options in _INPUTS.items():
        inputs.add_argument(f"--{name.replace('_', '-')}", **options)


def run_try(args: argparse.Namespace) -> int:
    require_posix()
    from turnflow.testing.firing import try_hooks
    from turnflow.testing.firing.render import firing_json, firing_lines

    stop_in_order_on_signals()
    names = (*_INPUTS, "host", "setup", "in_place", "allow_network")
    options = {name: value for name in names if (value := getattr(args, name)) is not None}
    firing = try_hooks(args.event, named_paths(args), command=args.hook_command, **options)
    for warning in firing.warnings:
        warn(warning)
    if args.json:
        print_json(firing_json(firing))
    else:
        print_lines(firing_lines(firing))
    return 0
