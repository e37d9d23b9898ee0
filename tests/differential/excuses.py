"""The differences that the manual lists, which a search counts but does not report."""

import json
import re

from attrs import frozen

from tests.differential.conformance import ROOT, case_files


@frozen(kw_only=True)
class Excuse:
    host: str
    page: str  # A file in docs/reference/.
    quote: str  # The words in which that page lists the difference.
    case: str  # A regular expression that must occur in the case, written as JSON with what the host did.
    line: str  # A regular expression that must occur in a line of the difference.

    def is_documented(self):
        page = (ROOT / "docs/reference" / self.page).read_text(encoding="utf-8")
        return " ".join(self.quote.split()) in " ".join(page.split())

    def covers(self, case, line):
        return bool(
            self.host == case_files.host_of(case)
            and re.search(self.line, line)
            and re.search(self.case, json.dumps(case))
        )


EXCUSES = (
    Excuse(
        host="claude",
        page="claude.md",
        quote="quotes an answer that names the wrong event only the first time",
        case=r'"onFailure": "block"',
        line=r'\.text: expected .*, got "  \\"\w+\\": |\.new\[\d+\]: unexpected \{"kind": "context"',
    ),
    Excuse(
        host="claude",
        page="claude.md",
        quote="may give the model other words than the first block's reason",
        case=r'"file_path": "[^/{]',
        line=r'(text|tool_response): expected \{"\$mentions".*, got "PreToolUse:(Read|Write|Edit) hook error',
    ),
    Excuse(
        host="claude",
        page="claude.md",
        quote="Runs PreToolUse hooks for a call that the model makes when it is asked for a summary",
        case=r'(\{"step": \d+, "agent": "main", "purpose": "compact", "new": \[\]\}), \1, \1',
        line="",
    ),
)
