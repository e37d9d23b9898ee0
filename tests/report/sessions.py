"""Sessions for the report's tests."""

from tests.support import ROOT
from turnflow.analysis.report import Budget, outline
from turnflow.log.writer import LogWriter
from turnflow.render.report.data import Storyteller


def example(name):
    return ROOT / "rollouts/examples" / name / "log.jsonl"


def rollout(name):
    return min((ROOT / "rollouts/recorded/codex-0.177.4" / name).glob("rollout-*"))


def outline_of(path, turn=None, **limits):
    return outline(path, Storyteller().describe, Budget(**limits), turn)


def marks_of(found, kind=None):
    return [mark for section in found.sections for mark in section.marks if kind in (None, mark.kind)]


def write_log(path, events):
    writer = LogWriter.create(path)
    writer.append(events[:1])
    if events[1:]:
        writer.append(events[1:])
    writer.close()
    return path
