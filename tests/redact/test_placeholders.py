import string

import pytest

from turnflow.analysis.redact.literals import literal_spans
from turnflow.analysis.redact.placeholders import Placeholders
from turnflow.analysis.redact.shapes import ShapedPlaceholders
from turnflow.analysis.why import masks

TEXTS = ["a", "é", "naïve café", "秘密", "😀 ok", "x" * 5000 + "…", "line 1\nzwölf 12ms\n", "1.5", "007"]


@pytest.mark.parametrize("kind", [Placeholders, ShapedPlaceholders])
@pytest.mark.parametrize("text", TEXTS, ids=lambda text: ascii(text[:12]))
def test_a_stand_in_is_as_long_and_always_the_same(kind, text):
    placeholders = kind()
    hidden = placeholders.text(text)
    assert (len(hidden), len(hidden.encode())) == (len(text), len(text.encode()))
    assert placeholders.text(text) == hidden


def test_short_texts_and_numbers_stay_apart():
    placeholders = Placeholders()
    texts = [*string.ascii_lowercase, *(f"c{number}" for number in range(500)), *map(str, range(1200))]
    assert len({placeholders.text(text) for text in texts}) == len(texts)
    assert sorted(placeholders.number(number) for number in range(10, 100)) == list(range(10, 100))


def test_a_guess_cannot_be_checked_and_shared_words_do_not_show():
    one, other = Placeholders(), Placeholders()
    text = "the password is hunter2"
    assert one.text(text) != other.text(text)
    assert one.text(text)[:15] != one.text("the password is hunter3")[:15]


@pytest.mark.parametrize(
    ("mask", "first", "second"),
    [
        (masks.without_numbers, "git log -n 9 | head", "git log -n 10 | head"),
        (masks.without_durations, "3 passed in 0.52s", "3 passed in 12ms"),
        (masks.without_stamps, "at 10:00:01 got a1b2c3d, agentId: x", "at 10:07:31 got b7e2c3d, agentId: y"),
        (masks.without_digits, "part3 failed", "part41 failed"),
    ],
)
def test_shapes_keep_texts_alike_under_the_masks_of_why(mask, first, second):
    shaped = ShapedPlaceholders()
    assert shaped.text(first) != shaped.text(second)
    assert mask(shaped.text(first)) == mask(shaped.text(second))


@pytest.mark.parametrize("call", ["cat logs/part{}.txt", "echo {} > counter"])
def test_shapes_keep_calls_apart_whose_numbers_matter(call):
    shaped = ShapedPlaceholders()
    assert len({masks.without_numbers(shaped.text(call.format(number))) for number in range(10)}) == 10


def test_only_what_a_pattern_spells_out_is_literal():
    pattern, text = r"(?:Exit|Code)[:=] (\d{1,3}) \S+ [a-z]+\.(?P<rest>.*)", "Code= 12 for you.too"
    spans = literal_spans(pattern, text, 0, with_counts=False)
    assert "".join(text[start:end] for start, end in spans) == "Code=   ."
    spans = literal_spans(pattern, text, 0, with_counts=True)
    assert "".join(text[start:end] for start, end in spans) == "Code= 12  ."
