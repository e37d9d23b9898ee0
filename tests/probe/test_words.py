import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turnflow.testing.probe.words import examples, words_in


@pytest.mark.parametrize(
    "pattern",
    [
        r"\brm\s+(-[a-zA-Z]*r[a-zA-Z]*f|-[a-z]*f[a-z]*r)\b",
        r"git\s+push\s+.*--force(?!-with-lease)",
        r"curl[^|]*\|\s*(ba)?sh",
        r"(?i)^\s*(?:helm|flyctl)\s+(uninstall|destroy)$",
        r"AKIA[0-9A-Z]{16}",
        r"\.(pem|key)$|^secrets/",
    ],
)
def test_each_example_matches_its_pattern(pattern):
    texts = examples(pattern)
    assert texts
    assert all(re.search(pattern, text) for text in texts)


@pytest.mark.parametrize(
    ("source", "word"),
    [
        ('if "terraform apply" in command:', "terraform apply"),
        ("if (/gh pr (create|merge)/.test(command)) deny();", "gh pr merge"),
        ("case $path in\n  *.tfstate|*/vendor/*) exit 2;;\nesac", "x.tfstate"),
        ("grep -qE 'vault[[:space:]]+delete'", "vault delete"),
        ('[[ $command =~ ^shred ]] && echo "$command"', "shred"),
        ('re.compile("drop\\\\s+schema")', "drop schema"),
    ],
)
def test_words_come_from_literals_and_patterns(source, word):
    assert word in words_in(source)


def test_the_protocols_own_words_are_left_out():
    assert words_in('print({"decision": "block", "reason": event["last_assistant_message"]})') == []


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.text(alphabet="\\[]()|^$*+?{},.:'\"/ \nab2\0"))
def test_any_text_gives_short_words_that_a_command_can_hold(source):
    assert all(1 < len(word) <= 120 and "\0" not in word for word in words_in(f"'{source}'"))
