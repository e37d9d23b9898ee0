"""Sessions for the report's tests."""

import json
import re
from html import unescape

from tests.support import ROOT
from turnflow import report
from turnflow.analysis.report import Budget, outline
from turnflow.log.writer import LogWriter
from turnflow.render.report.words import Storyteller


def example(name):
    return ROOT / "rollouts/examples" / name / "log.jsonl"


def transcript(name):
    return min((ROOT / "rollouts/recorded/claude-2.1.358" / name).glob("*.jsonl"))


def rollout(name):
    return min((ROOT / "rollouts/recorded/codex-0.177.4" / name).glob("rollout-*"))


def outline_of(path, turn=None, **limits):
    return outline(path, Storyteller, Budget(**limits), turn)


def marks_of(found, kind=None):
    """Those of the session's own file."""
    return [mark for mark in found.main.marks if kind in (None, mark.kind)]


def texts_of(mark):
    return {text.name: text.text for text in mark.texts}


def drawn(path, kind=None):
    """The items as the page's script gets them, subagents' too."""
    sections = re.findall(r'<script type="application/json">(.*?)</script>', report(path).html)
    return [mark for each in sections for mark in json.loads(each)["marks"] if kind in (None, mark["kind"])]


def text_of(html):
    """The words of a page, without its markup and its data."""
    bare = re.sub(r"(?s)<(script|style)\b.*?</\1>", "", html)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", re.sub(r"</?(a|b|code)\b[^>]*>", "", bare))).split())


def use(c, tokens, call, name, **args):
    """A Claude Code step that makes one call."""
    return c.reply(tokens, {"type": "tool_use", "id": call, "name": name, "input": args})


def write_log(path, events):
    writer = LogWriter.create(path)
    writer.append(events[:1])
    if events[1:]:
        writer.append(events[1:])
    writer.close()
    return path
