from tests.properties.planted.run import BUGS, ROOT
from tests.properties.profiles import PROFILES


def test_every_bug_can_still_be_planted():
    sources = {file: (ROOT / "turnflow" / file).read_text() for file in {bug["file"] for bug in BUGS}}
    assert [bug["name"] for bug in BUGS if sources[bug["file"]].count(bug["right"]) != 1] == []


def test_every_bug_names_a_profile():
    assert {bug["profile"] for bug in BUGS} <= PROFILES.keys()
