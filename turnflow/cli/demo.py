"""Play a runaway turn through real hooks in a scratch folder, explain it, and try a fix.
It needs no key, no Codex and no Claude Code."""

import argparse
import shlex
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from turnflow.cli.common import print_lines
from turnflow.render.text import paint, safe

_TIMELINE_LINES_SHOWN = 10


def configure(parser: argparse.ArgumentParser) -> None:
    """The demo takes no options."""


def execute(args: argparse.Namespace) -> int:
    import shutil
    import tempfile
    from contextlib import chdir

    folder = Path(tempfile.mkdtemp(prefix="turnflow-demo-")).resolve()
    for file in Path(__file__).with_name("demo_files").iterdir():
        shutil.copyfile(file, folder / file.name)
    with chdir(folder):
        holds = _show_scenes(folder)
    print(f"The commands above are shown in part. You can run them in {shlex.quote(safe(folder))}.")
    print("Now try `turnflow why` on your own last session, or `turnflow probe` on your hooks.")
    return 0 if holds else 1


def _show_scenes(folder: Path) -> bool:
    """Each scene is an excerpt of what its command prints. The result says whether the log holds up."""
    from turnflow.analysis.doctor import diagnose
    from turnflow.analysis.playing import run
    from turnflow.analysis.replay import replay
    from turnflow.analysis.rerun import Rerun
    from turnflow.analysis.why import why
    from turnflow.config.discovery import load_hooks
    from turnflow.config.hookset import HookSet
    from turnflow.render.doctor import diagnosis_lines
    from turnflow.render.replay import verdict_lines
    from turnflow.render.rerun import rerun_lines
    from turnflow.render.timeline import Timeline
    from turnflow.render.why import render_why

    def demo_hooks(name: str) -> HookSet:
        return load_hooks(folder / name, cwd=folder, with_config=False)

    played = run("scenario.json", hooks=demo_hooks("hooks.json"), log="log.jsonl", state_folder=folder)
    timeline = [*islice(Timeline().lines(played.records), _TIMELINE_LINES_SHOWN), "  ..."]
    _show("A scripted model meets real hooks.", "run scenario.json --hooks hooks.json", timeline)

    explanation = render_why(why("log.jsonl"))
    _show("Why did it go on?", "why log.jsonl", _paragraphs_with(explanation, "The turn continued", "cost"))

    replayed = replay("log.jsonl")
    _show("Does the log hold up?", "replay log.jsonl --quiet", verdict_lines(replayed))

    mended = run("log.jsonl", hooks=demo_hooks("fixed.json"), log="fixed.jsonl", state_folder=folder)
    assert isinstance(mended, Rerun)
    course = _paragraphs_with(rerun_lines(mended), "departs")
    _show("Would a fix have helped?", "run log.jsonl --hooks fixed.json", course)

    contrast = _paragraphs_with(diagnosis_lines(diagnose(hooks="hooks.json", host="both")), "hosts-differ")
    _show("Do the hooks work on both hosts?", "hooks doctor hooks.json --host both", contrast)
    return replayed.ok


def _show(caption: str, command: str, lines: Iterable[str]) -> None:
    print_lines([f"{paint(caption, 'strong')}  $ turnflow {command}", *lines, ""])


def _paragraphs_with(lines: Iterable[str], *phrases: str) -> Iterator[str]:
    for paragraph in "\n".join(lines).split("\n\n"):
        if any(phrase in paragraph for phrase in phrases):
            yield from paragraph.split("\n")
