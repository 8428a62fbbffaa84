"""A chat template's own text: the same on every day, and ending where the model gives its final answer."""

import json
import re
from datetime import date
from itertools import cycle
from typing import Any

SLOT = "\ue000"  # stands where a user's text goes, so that no template ever sees that text
_TODAY = date(2024, 7, 26)  # what Llama 3's template says where it has no clock
_CLOCK = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")


def rendered(tokenizer: Any, turns: list[str], **options: bool) -> str:
    """Put the template around some turns, which are the user's and the assistant's by turns."""
    messages = [{"role": role, "content": turn} for role, turn in zip(cycle(["user", "assistant"]), turns)]
    # A template takes no function as an argument, so its calls are replaced.
    template = _CLOCK.sub(lambda call: json.dumps(_TODAY.strftime(call[2])), tokenizer.get_chat_template())
    return str(tokenizer.apply_chat_template(messages, chat_template=template, tokenize=False, **options))


def up_to_the_answer(tokenizer: Any, turns: list[str]) -> str:
    """Render the turns and all that precedes an answer. Labels scored any earlier would be judged as thoughts."""
    asked = rendered(tokenizer, turns, add_generation_prompt=True, enable_thinking=False)
    answered = rendered(tokenizer, [*turns, SLOT], enable_thinking=False)
    lead = answered.rpartition(SLOT)[0]
    if lead.startswith(asked) and lead[len(asked) :].strip():  # it has no switch, but shows what precedes an answer
        return lead
    return f"{asked}\n</think>\n\n" if asked.rstrip().endswith("<think>") else asked
