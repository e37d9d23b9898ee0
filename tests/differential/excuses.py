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
    case: str  # A regular expression that must occur in the case, written as JSON.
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


EXCUSES: tuple[Excuse, ...] = ()
