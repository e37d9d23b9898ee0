"""See which hooks Codex or Claude Code finds here, trust or switch them, and learn why one never fires.

None of these commands runs a hook.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from turnflow.cli.common import (
    add_host_option,
    add_json_option,
    add_yes_option,
    confirm,
    print_json,
    print_lines,
    warn,
)
from turnflow.errors import InputError
from turnflow.render.text import plural, safe

if TYPE_CHECKING:
    from turnflow.config.trust import Approval


def configure(parser: argparse.ArgumentParser) -> None:
    def show_actions(args: argparse.Namespace) -> int:
        parser.print_help(sys.stderr)
        return 2

    parser.set_defaults(run=show_actions)
    actions = parser.add_subparsers(metavar="ACTION")
    parsers = {}
    for name, run, summary in (
        ("list", _list, "show each hook, its source and status, and whether it will run"),
        ("trust", _trust, "approve hooks for Codex and turnflow, and pin the scripts that they name"),
        ("disable", _switch, "switch hooks off, and keep their trust"),
        ("enable", _switch, "switch hooks on again"),
        ("doctor", _doctor, "find why a hook never fires; exits 1 if one cannot work as written"),
    ):
        parsers[name] = action = actions.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
        )
        action.set_defaults(run=run, action=name, parser=action)
        add_json_option(action)
        add_host_option(action, both=run is _doctor)
        if run in (_trust, _switch):
            action.add_argument(
                "keys",
                nargs="*",
                metavar="KEY",
                help="from `hooks list`, or an ending of it such as stop:0:0",
            )
            action.add_argument("--all", action="store_true", help="every listed hook that is not managed")
    add_yes_option(parsers["trust"])
    parsers["trust"].add_argument("--revoke", action="store_true", help="take back trust and pins")
    parsers["doctor"].add_argument(
        "--hooks",
        type=Path,
        metavar="FILE",
        help="check this file alone, trust aside: settings.json, hooks.json, config.toml or plugin.json",
    )


def execute(args: argparse.Namespace) -> int:
    status: int = args.run(args)
    return status


def _list(args: argparse.Namespace) -> int:
    from turnflow.config.discovery import list_hooks
    from turnflow.render.listing import listing_json, listing_lines

    hooks = list_hooks(Path.cwd(), host=args.host)
    for warning in hooks.warnings:
        warn(warning)
    if args.json:
        print_json(listing_json(hooks))
    else:
        print_lines(listing_lines(hooks))
    return 0


def _trust(args: argparse.Namespace) -> int:
    from turnflow.config.trust import trust_hooks
    from turnflow.render.listing import approval_lines

    def review(approvals: Sequence["Approval"]) -> None:
        # The question must not come without its subject, wherever stdout goes.
        stream = sys.stdout if args.yes and not args.json else sys.stderr
        print(*approval_lines(approvals), sep="\n", file=stream)
        question = f"Trust {plural(len(approvals), 'hook')} to run with your rights, outside any sandbox?"
        confirm(question, yes=args.yes)

    if args.revoke:
        return _revoke(args)
    approvals = trust_hooks(_keys(args), cwd=Path.cwd(), review=review)
    if args.json:
        items = [
            {"key": one.hook.key, "hash": one.hook.hash, "pinned": list(one.scripts)} for one in approvals
        ]
        print_json({"trusted": items})
    elif approvals:
        print(
            f"Trusted {plural(len(approvals), 'hook')}. A session that is already open keeps its old hooks."
        )
    else:
        print("No listed hook awaits trust. If one is missing, `turnflow hooks doctor` says why.")
    return 0


def _revoke(args: argparse.Namespace) -> int:
    from turnflow.config.trust import revoke_hooks

    keys = revoke_hooks(_keys(args), cwd=Path.cwd())
    if args.json:
        print_json({"revoked": keys})
    else:
        print_lines([f"Revoked {safe(key)}" for key in keys] or ["There was no trust to revoke."])
    return 0


def _switch(args: argparse.Namespace) -> int:
    from turnflow.config.trust import disable_hooks, enable_hooks
    from turnflow.render.listing import hook_json, status

    hooks = (enable_hooks if args.action == "enable" else disable_hooks)(_keys(args), cwd=Path.cwd())
    if args.json:
        print_json({"hooks": [hook_json(hook) for hook in hooks]})
    else:
        print_lines([f"{safe(hook.key)}: {status(hook)}" for hook in hooks] or ["No hooks are listed."])
    return 0


def _doctor(args: argparse.Namespace) -> int:
    from turnflow.analysis.doctor import diagnose
    from turnflow.render.doctor import diagnosis_lines

    diagnosis = diagnose(Path.cwd(), hooks=args.hooks, host=args.host)
    if args.json:
        print_json(diagnosis.summary())
    else:
        print_lines(diagnosis_lines(diagnosis))
    return int(diagnosis.has_errors)


def _refuse_claude_code(args: argparse.Namespace) -> None:
    """In a project of Claude Code's, the user's own Codex hooks can still be meant."""
    from turnflow.config.discovery import choose_host, list_hooks

    if choose_host(args.host) == "claude" and (args.host or not list_hooks(host="codex").listed):
        raise InputError(
            f"`hooks {args.action}` is for Codex's hooks. Claude Code trusts a whole folder when you start "
            "it there and accept, and switches hooks only all at once, with disableAllHooks in its settings."
        )


def _keys(args: argparse.Namespace) -> list[str] | None:
    _refuse_claude_code(args)
    if bool(args.keys) == args.all:
        raise InputError("give either keys from `turnflow hooks list`, or --all")
    return args.keys or None
