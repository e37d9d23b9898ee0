"""See which hooks Codex or Claude Code finds here, manage them, and learn why one never fires.

Of these commands, only `try` runs a hook.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from turnflow.cli.checking import (
    add_gate_options,
    add_path_arguments,
    choose_format,
    named_paths,
    warn_of_unused,
)
from turnflow.cli.common import (
    add_host_option,
    add_json_option,
    add_yes_option,
    print_json,
    print_lines,
    warn,
)
from turnflow.cli.firing import configure_try, run_try
from turnflow.cli.installing import configure_breaker, configure_wrap, run_breaker, run_wrap, show_and_ask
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
        ("try", run_try, "fire one event at your hooks, and show what they got, said and brought about"),
        ("breaker", run_breaker, "install a hook that ends a turn which other hooks keep sending back"),
        ("wrap", run_wrap, "put a recorder around Codex's command hooks, so that every run is kept"),
        ("unwrap", run_wrap, "take the recorder away again"),
    ):
        parsers[name] = action = actions.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
        )
        action.set_defaults(run=run, action=name, parser=action)
        if run is _doctor:
            add_gate_options(action, strict="exit 1 on a warning too, and if a hook could not be checked")
        else:
            add_json_option(action)
        if run in (_list, _doctor):
            add_path_arguments(action)
        add_host_option(action, both=run is _doctor)
        if run in (_trust, _switch):
            action.add_argument(
                "keys",
                nargs="*",
                metavar="KEY",
                help="from `hooks list`, or an ending of it such as stop:0:0",
            )
            action.add_argument("--all", action="store_true", help="every listed hook that is not managed")
    configure_try(parsers["try"])
    configure_breaker(parsers["breaker"])
    configure_wrap(parsers["wrap"])
    configure_wrap(parsers["unwrap"])
    add_yes_option(parsers["trust"])
    parsers["trust"].add_argument("--revoke", action="store_true", help="take back trust and pins")


def execute(args: argparse.Namespace) -> int:
    status: int = args.run(args)
    return status


def _list(args: argparse.Namespace) -> int:
    from turnflow.config.targets import list_targets
    from turnflow.render.listing import listings_json, listings_lines

    listings = list_targets(named_paths(args), args.host)
    for warning in dict.fromkeys(warning for _, hooks in listings for warning in hooks.warnings):
        warn(warning)
    if args.json:
        print_json(listings_json(listings))
    else:
        print_lines(listings_lines(listings))
    return 0


def _trust(args: argparse.Namespace) -> int:
    from turnflow.config.trust import trust_hooks
    from turnflow.render.listing import approval_lines

    def review(approvals: Sequence["Approval"]) -> None:
        question = f"Trust {plural(len(approvals), 'hook')} to run with your rights, outside any sandbox?"
        show_and_ask(args, approval_lines(approvals), question)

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
    from turnflow.config.ignores import Ignores
    from turnflow.render.doctor import annotation_lines, diagnosis_lines

    form, ignores = choose_format(args), Ignores(args.ignore)
    diagnosis = diagnose(Path.cwd(), hooks=named_paths(args), host=args.host, ignore=ignores)
    warn_of_unused(ignores)
    if form == "json":
        print_json(diagnosis.summary())
    else:
        print_lines(
            (annotation_lines if form == "github" else diagnosis_lines)(diagnosis, strict=args.strict)
        )
    return int(diagnosis.fails(strict=args.strict))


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
