"""The tokens that a request is expected to take, before any is sent."""

import json
from collections.abc import Sequence

from imfl_pl.annotators.llms.openai.chat_model import ChatModel
from imfl_pl.items import Item, Prompt
from imfl_pl.tasks import Task

BYTES_A_TOKEN = 4  # typical of English
_REPLY_TOKENS = 10


def typical_prompts(task: Task, sample: Sequence[Item], examples: int) -> list[Prompt]:
    """Make a prompt for each text of the sample. The texts after it stand in for its examples."""
    shots = [(item, _typical_answer(task)) for item in sample]
    return [
        task.annotator_prompt(item, [shots[(after + step) % len(shots)] for step in range(examples)])
        for after, item in enumerate(sample, 1)
    ]


def expected_tokens(llm: ChatModel, task: Task, sample: Sequence[Item], examples: int) -> tuple[float, int]:
    """Estimate the tokens that one request reads, on average over the sample, and those that it writes."""
    read = 0
    for prompt, item in zip(typical_prompts(task, sample, examples), sample, strict=True):
        request = [llm.messages(prompt, task), task.schema(item.text) if llm.structured else ""]
        read += len(json.dumps(request, ensure_ascii=False).encode())
    written = len(task.reply(_typical_answer(task)).encode())
    return read / len(sample) / BYTES_A_TOKEN, max(_REPLY_TOKENS, written // BYTES_A_TOKEN)


def _typical_answer(task: Task) -> str:
    """Make up an answer. A written one is taken to be half as long as it may be."""
    return task.labels[0] if task.labels else "x" * (BYTES_A_TOKEN * task.max_answer_tokens // 2)
