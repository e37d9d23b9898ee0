"""Edits in the text of a config: any value can be set, and what was added can go without a trace."""

import json
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.properties.seeded import SEEDED
from turnflow.config.documents import Document
from turnflow.config.splicing import spliced, with_text

TEXTS = st.text(st.sampled_from("a\"'\\{}[],#=. \r\n\t\x00\x7f\u2028é😀"), max_size=8)
TOML_FORMS = [
    'first = 1 # {a}\n[table]\nold = "x" # ]\n\n[other]\n',
    "table.old = '''\nx'''\r\nlast = [\r\n1,\r\n]",
    "table = { old = 'x', more.deep = [{}] }\n",
]


@st.composite
def documents(draw):
    if draw(st.booleans()):
        return with_text(Document(Path("config.toml")), draw(st.sampled_from(TOML_FORMS)))
    data = {draw(TEXTS): [draw(TEXTS), {}], "table": {"old": draw(TEXTS)}}
    text = json.dumps(
        data, indent=draw(st.sampled_from([None, 0, 2, "\t"])), ensure_ascii=draw(st.booleans())
    )
    return with_text(Document(Path("hooks.json")), text.replace("\n", draw(st.sampled_from(["\n", "\r\n"]))))


@settings(SEEDED, max_examples=150)
@given(documents(), TEXTS, TEXTS)
def test_any_text_can_be_set_added_and_removed(document, key, value):
    assert spliced(document, {("table", "old"): value}).data["table"]["old"] == value
    for new in (value, {"inner": value}):
        added = spliced(document, {("table", key): new})
        assert added.data == {**document.data, "table": {**document.data["table"], key: new}}
        assert spliced(added, {("table", key): None}).text == document.text
