import random

import pytest

from imfl_pl import Classification, InputError
from imfl_pl.items import Item

SENTIMENT = Classification("Sentiment?", ["negative", "neutral", "positive"])


@pytest.mark.parametrize(
    "reply",
    [
        " Negative.\n",
        '{"label": "negative"}',
        '```json\n{"reason": "not positive", "label": "NEGATIVE"}\n```',
        "'negative'\n\nIt is neither positive nor neutral.",
        "negative - losses grew, which is not positive",
        "**Negative**: sales fell",
        "Negative. Sales fell.",
        "NEGATIVE\nBuyers chose to wait for lower prices.",
        "The sentiment is negative.",
        "Positive signs are few.\n\nAnswer and Confidence (0-100): (A), 90%",
    ],
)
def test_clear_replies(reply):
    assert SENTIMENT.parse(reply, {"A": "negative", "C": "positive"}) == "negative"


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "not positive, rather negative",
        "not positive",
        "positive or negative",
        "positive - or negative",
        "positive\nnegative",
        "Positive? No.",
        "Positive\nWait, sales fell.",
        "Positive. Though negative is closer.",
        "positive\nAnswer: negative",
        "Positive: no\nNegative: yes",
        "Positive: 0.1\nNegative: 0.9",
        "Positive: 10%, Negative: 90%",
        "Positive: unlikely\nNegative: likely",
        "The sentiment is not positive.",
        "positively awful",
        "posit",
        '{"label": "positive',
        '{"label": "positive", "label": "negative"}',
        '{"label": ["positive"]}',
        '{"label": "mixed"}',
        '{"label":' * 5000,
        "I'm sorry, I cannot say whether it is positive.",
    ],
)
def test_unclear_replies_give_no_label(reply):
    assert SENTIMENT.parse(reply) is None


def test_a_refusal_is_not_the_label_no():
    task = Classification("Is it?", ["yes", "no"])
    assert [task.parse(reply) for reply in ("No.", "No, I can't help.", "No. I cannot help.")] == ["no", None, None]


def test_labels_that_start_alike_or_look_like_numbers():
    task = Classification("?", ["card", "card_payment", "card payment?", "007", "1.10", "+"])
    names = ["Card", "card payment", "Card_Payment?", "7", "1.1", "'+"]
    assert [task.parse(name) for name in names] == task.labels


def test_a_label_matches_however_its_letters_are_stored():
    task = Classification("?", ["caf\u00e9", "tea"])
    assert [task.match(name) for name in ("Cafe\u0301", "\uff54\uff45\uff41")] == task.labels


def test_any_reply_gives_a_label_or_none():
    rng = random.Random(0)
    pieces = ["positive", "{", "}", '"label"', ":", "\n", "```", "[", " - ", "Answer", "\x00", "1", "."]
    for _ in range(3000):
        assert SENTIMENT.parse("".join(rng.choices(pieces, k=rng.randrange(8)))) in (None, "positive")


def test_braces_stay_text():
    prompt = Classification("Is {labels} in {it}?", ["{instruction}", "b"]).prompt(Item("", "{label}"))
    assert prompt.prefix == "Is {labels} in {it}?\nAnswer with exactly one of: {instruction}, b."
    assert prompt.body == "{label}"


@pytest.mark.parametrize("labels", [["a"], ["a", "A "], ["a", ""]])
def test_bad_label_sets(labels):
    with pytest.raises(InputError, match=r"data\.task\.labels"):
        Classification("?", labels)


def test_a_code_may_stand_before_its_own_label():
    replies = ('{"answer_choice": "A. negative"}', '{"answer_choice": "A. neutral"}')
    assert [SENTIMENT.parse(reply, {"A": "negative", "B": "neutral"}) for reply in replies] == ["negative", None]
