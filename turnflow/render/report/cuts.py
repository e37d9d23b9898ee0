"""Says what the budget took."""

from turnflow.analysis.report import Outline
from turnflow.analysis.report.marks import Section
from turnflow.render.text import plural


def cuts(outline: Outline) -> list[str]:
    sections = [section for file in outline.files for section in file.sections]
    marks = [mark for section in sections for mark in section.marks]
    unlisted = sum(file.explanation.turn_count for file in outline.files) - sum(map(_turns_in, sections))
    undrawn = sum(_turns_in(section) for section in sections if not section.marks)
    skipped = sum(mark.left_out.steps for mark in marks if mark.left_out)
    bare = sum(mark.texts is None for mark in marks)
    shortened = [text.cut for mark in marks for text in mark.texts or () if text.cut]
    middles = f"{plural(sum(shortened), 'character')} in the middle of {plural(len(shortened), 'long text')}"
    found = {
        f"the heading and timeline of {plural(unlisted, 'early turn')}": unlisted,
        f"the timeline of {plural(undrawn, 'early turn')}": undrawn,
        f"{plural(skipped, 'step')} in the middle of very long turns": any(m.left_out for m in marks),
        f"the texts of {plural(bare, 'early item')}": bare,
        middles: shortened,
    }
    return [words for words, count in found.items() if count]


def _turns_in(section: Section) -> int:
    return section.last.number - section.first.number + 1
