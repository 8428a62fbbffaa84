"""Words are found however they are spelt, in the pool and in Python alike."""

import pytest

from imfl_pl.errors import InputError
from imfl_pl.items import Item
from imfl_pl.pool import Pool
from imfl_pl.pool.search import Query


@pytest.mark.parametrize(
    ("typed", "text", "other"),
    [
        ("resume", "My RÉSUMÉ", "result"),
        ("résumé", "re\u0301sume\u0301", "resum"),
        ("can't", "I can\u2019t", "I cant"),
        ("can\u2019t", "I can't", "I can"),
        ('"log in" slow', "Slow to log\n\u00a0in", "slow in the log"),
        ("“log in”", "I log in", "in a log"),
        ('5" screen', 'a screen of 5"', "a screen"),
        ("strasse", "Straße", "Strase"),
        ("Straße", "STRASSE", "Strafe"),
        ("lodz", "Łódź", "lots"),
        ("istanbul", "İSTANBUL", "stanbul"),
        ("οδος", "Οδός", "οδο"),
        ("كتب", "كَتَبَ", "كتاب"),
        ("한국", "한국어", "하구"),
        ("काम", "काम है", "कम है"),
        ("a.*[^\\]-(", "a.*[^\\]\u2013(", "abc"),
    ],
)
def test_a_query_finds_the_one_text_and_not_the_other(typed, text, other):
    query = Query(typed)
    assert Pool([Item("1", other), Item("2", text)]).search(query.terms).tolist() == [1]
    assert query.is_in(text) and not query.is_in(other)
    assert "".join(query.excerpt(text)) == text


def test_an_excerpt_is_around_the_first_match():
    before, match, after = Query("needle").excerpt(f"{'hay ' * 500}Needle{' hay' * 500}")
    assert (before[0], match, after[-1]) == ("…", "Needle", "…") and len(before + after) < 400


def test_a_query_has_a_limit():
    with pytest.raises(InputError, match="up to 20 words"):
        Query("a " * 21)
