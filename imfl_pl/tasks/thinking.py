"""Setting a model's reasoning apart from its reply, so that a draft is never read as the answer."""

import json
import re

_WORD = r"(?:\w+:)?(?:think|thinking|thoughts?|reasoning|reflection|analysis|scratchpad)"
_OPENING = re.compile(
    rf"<{_WORD}(?: [^<>]{{0,80}})?>|\[THINK\]|\u25c1think\u25b7|<\|(?:begin_of_thought|START_THINKING)\|>"
    r"|<\|channel\|?>(?:analysis|thought)|\AThinking\.\.\.\n",
    re.I,
)
_CLOSING = re.compile(
    rf"</{_WORD}>|\[/THINK\]|\u25c1/think\u25b7|<\|(?:end_of_thought|END_THINKING)\|>|<channel\|>"
    r"|<\|channel\|>final(?: ?<\|constrain\|>\w*)?<\|message\|>|assistantfinal|\n\.\.\.done thinking\.",
    re.I,
)
_TURN_MARK = re.compile(r"<\|(?:im_end|end|return|eot_id|endoftext|\w+_(?:solution|response))\|>|<end_of_turn>", re.I)


def without_reasoning(reply: str) -> str:
    """Give what follows the reasoning. A chat template may have opened it, and a cut may have left it unclosed."""
    reply = reply.strip()
    if not (_OPENING.search(reply) or _CLOSING.search(reply)):
        return _TURN_MARK.sub("", reply).strip()
    if _is_json(reply):  # whose strings only speak of such marks
        return reply
    answer = _CLOSING.split(reply)[-1]
    return "" if _OPENING.search(answer) else _TURN_MARK.sub("", answer).strip()


def opens_with_reasoning(reply: str) -> bool:
    return bool(_OPENING.match(reply.lstrip()))


def _is_json(reply: str) -> bool:
    try:
        return isinstance(json.loads(reply), dict)
    except (ValueError, RecursionError):
        return False
