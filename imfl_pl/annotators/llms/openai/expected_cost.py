"""The tokens that a request is expected to take, before any is sent."""

import json
from collections.abc import Sequence

from imfl_pl.annotators.llms.openai.annotator import BYTES_A_TOKEN, OpenAIAnnotator
from imfl_pl.items import Item, Prompt
from imfl_pl.tasks import Task

_REPLY_TOKENS = 10


def typical_prompts(task: Task, sample: Sequence[Item], examples: int) -> list[Prompt]:
    """For each text of the sample. The texts after it stand in for its examples."""
    shots = [(item, _typical_answer(task)) for item in sample]
    return [
        task.annotator_prompt(item, [shots[(index + step + 1) % len(shots)] for step in range(examples)])
        for index, item in enumerate(sample)
    ]


def expected_tokens(llm: OpenAIAnnotator, task: Task, sample: Sequence[Item], examples: int) -> tuple[float, int]:
    """Those that one request reads, on average over the sample, and those that it writes."""
    pairs = zip(typical_prompts(task, sample, examples), sample, strict=True)
    requests = (
        [llm.messages(prompt, task), task.schema(item.text) if llm.structured else ""] for prompt, item in pairs
    )
    read = sum(len(json.dumps(request, ensure_ascii=False).encode()) for request in requests) / len(sample)
    return read / BYTES_A_TOKEN, max(_REPLY_TOKENS, len(task.reply(_typical_answer(task)).encode()) // BYTES_A_TOKEN)


def _typical_answer(task: Task) -> str:
    """Before any is in, a written one is taken to be half as long as it may be."""
    return task.labels[0] if task.labels else "x" * (BYTES_A_TOKEN * task.max_answer_tokens // 2)
