"""Run two real hooks through a scripted session in a scratch folder, then replay its log and explain it.
It needs no key and no Codex."""

import argparse
import shlex
from pathlib import Path

from turnflow.cli.common import print_lines


def configure(parser: argparse.ArgumentParser) -> None:
    """The demo takes no options."""


def execute(args: argparse.Namespace) -> int:
    import tempfile

    from turnflow.analysis.replay import replay
    from turnflow.analysis.why import why
    from turnflow.render.replay import verdict_lines
    from turnflow.render.text import paint, safe
    from turnflow.render.timeline import Timeline
    from turnflow.render.why import render_why
    from turnflow.runtime.demo import demo

    folder = Path(tempfile.mkdtemp(prefix="turnflow-demo-")).resolve()
    played = demo(folder)
    print(paint("turnflow run: a scripted model meets two real hooks", "strong"))
    print_lines(Timeline().lines(played.records))
    print(paint("\nturnflow replay: does the log hold up?", "strong"))
    replayed = replay(played.log)
    print_lines(verdict_lines(replayed))
    print(paint("\nturnflow why: why did the turn continue?", "strong"))
    print_lines(render_why(why(played.log)))
    again = f"cd {shlex.quote(safe(folder))} && turnflow run scenario.json --hooks hooks.json"
    print(f"\nTo try your own edits of these hooks: {again}")
    return 0 if replayed.ok else 1
