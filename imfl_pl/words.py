"""Reading a cell as its words: any value as text, HTML without its markup, and emoji by their names.

An exported model has a copy of this file, so it needs nothing but Python. Runs rely on it not changing.
"""

import html
import json
import re
import unicodedata
from html.entities import html5
from typing import Any

# Only HTML's own elements are markup, so that <anna@example.org>, <URL> and List<int> stay. That rules out a parser.
_BLOCKS = (
    "address|article|aside|blockquote|body|br|caption|center|dd|details|div|dl|dt|figcaption|figure|footer|h[1-6]|head"
    "|header|hr|html|li|main|nav|ol|p|pre|section|summary|table|tbody|td|tfoot|th|thead|title|tr|ul"
)
_INLINE = (
    r"a|abbr|b|big|cite|code|col|colgroup|del|em|font|i|img|ins|kbd|label|link|mark|meta|q|s|small|span|strike|strong"
    r"|sub|sup|tt|u|wbr|area|button|form|iframe|input|map|option|path|picture|select|source|svg|textarea|time|video"
    r"|[ovwm]:\w+"  # the last are Word's and Outlook's
)
_ATTRIBUTES = r"(?:\s[^<>=]*=[^<>]*|\s*/?)>"  # "a<b and c>d" has none
_IS_HTML = re.compile(
    rf"</(?:{_BLOCKS}|{_INLINE})>|<(?:br|p) ?/?>|<(?:{_BLOCKS}|{_INLINE})\s+[-\w]+=[^<>]*>", re.IGNORECASE
)
_UNSEEN = re.compile(
    r"<!--(?:(?!<!--).)*?-->|<(style|script|xml)\b(?:(?!<\1).)*?</\1>|<[!?](?:doctype|xml|\[)[^<>]*>",
    re.IGNORECASE | re.DOTALL,
)
_BLOCK_TAG = re.compile(rf"</?(?:{_BLOCKS}){_ATTRIBUTES}", re.IGNORECASE)
_INLINE_TAG = re.compile(rf"</?(?:{_INLINE}){_ATTRIBUTES}", re.IGNORECASE)
_REFERENCE = re.compile(r"&(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|\w{2,32};)")
_MOST_LAYERS = 4
EMOJI = "\u231a-\u23ff\u2600-\u27bf\u2b05-\u2b55\U0001f300-\U0001faff"
_EMOJI = re.compile(f"[{EMOJI}]")
_MODIFIERS = re.compile("[\ufe0f\U0001f3fb-\U0001f3ff]")  # for colour, and for the tone of skin


def cell_text(value: Any) -> str:
    """Spell any cell as text. A list of strings becomes lines, styled pieces their words, and other structures JSON."""
    match value:
        case str():
            return str(value)
        case float() if value.is_integer() and abs(value) < 1e15:
            return str(int(value))
        case list() if is_list_of_strings(value):
            return "\n".join(value)
        case list() if all(map(_is_a_piece, value)):
            return "".join(piece if isinstance(piece, str) else piece["text"] for piece in value)
        case list() | dict() | bool():
            return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None or value != value else str(value)


def is_list_of_strings(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(part, str) for part in value)


def html_as_text(text: str) -> str:
    """Give the words that a browser would show, with a line for each paragraph. Any other text stays as it is.

    So does one that is all markup. Escaped HTML is read too, so that a second reading changes nothing.
    """
    for _ in range(_MOST_LAYERS):
        words = _without_markup(text)
        if words in (text, ""):
            break
        text = words
    return text


def with_emoji_named(text: str) -> str:
    """Put each emoji's Unicode name in its place. To most encoders, all emoji are one unknown token."""
    if text.isascii():
        return text
    return _EMOJI.sub(lambda found: f" {unicodedata.name(found[0], '').lower()} ", _MODIFIERS.sub("", text))


def _is_a_piece(piece: Any) -> bool:
    """Say whether this is a piece of a styled text, such as `{"type": "bold", "text": "now"}`."""
    match piece:
        case str() | {"type": _, "text": str()}:
            return True
    return False


def _without_markup(text: str) -> str:
    if not _IS_HTML.search(text):
        words = _REFERENCE.sub(_character, text)
        return text if words == text else words.strip()
    seen = _UNSEEN.sub("", text).replace("<sup>", "^")
    lines = _INLINE_TAG.sub("", _BLOCK_TAG.sub("\n", seen)).split("\n")
    spaced = (" ".join(_REFERENCE.sub(_character, line).split()) for line in lines)
    words = "\n".join(filter(None, spaced))
    # Tags that the page shows, as in a piece of code, get a bracket that no further reading takes for markup.
    return words.replace("<", "\uff1c") if _IS_HTML.search(words) else words


def _character(reference: re.Match[str]) -> str:
    """Read a reference such as `&amp;`. The library alone would also find one at the start of `&notice;`."""
    is_known = reference[1].startswith("#") or reference[1] in html5
    return html.unescape(reference[0]) if is_known else reference[0]
