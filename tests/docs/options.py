"""The page of all options, from the parsers of the command line."""

import argparse

from turnflow.cli import COMMANDS, build_parser


def subcommands(parser):
    groups = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    return groups[0].choices if groups else {}


def command_parsers():
    for name in COMMANDS:
        parser = subcommands(build_parser(name))[name]
        yield from subcommands(parser).values() or [parser]


def row(action):
    choices = ", ".join(f"`{choice}`" for choice in action.choices or ())
    value = action.metavar or action.dest.upper()
    if action.option_strings:
        name = ", ".join(action.option_strings) + ("" if action.nargs == 0 else f" {value}")
    else:
        name = value + "..." * (action.nargs in ("*", "+", argparse.REMAINDER))
    meaning = (action.help or "") % vars(action)
    meaning = meaning[:1].upper() + meaning[1:] + (f". One of {choices}." if choices else "")
    return f"`{name}`", meaning.replace("|", "\\|")


def page(table):
    lines = []
    for parser in command_parsers():
        shown = [each for each in parser._actions if each.dest != "help" and each.help != argparse.SUPPRESS]
        lines += ["", f"## {parser.prog}", "", " ".join(parser.description.split())]
        if shown:
            lines += ["", *table(("Argument", "Meaning"), map(row, shown))]
    return lines
