"""The text of the config that `imfl init` writes."""

import json
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from imfl_pl.console import say
from imfl_pl.encoders.limit import encoder_for
from imfl_pl.pool import Pool
from imfl_pl.pool.text_limits import DEFAULT_ENCODER, Checked
from imfl_pl.tasks import Task

ENCODER_STUDENTS = {
    "TunedEncoder": "tunes for some minutes after the last round; EmbeddingProbe takes seconds, and is less accurate",
    "EmbeddingProbe": "trains in seconds; TunedEncoder takes longer, and is usually more accurate",
}
_LONG_FOR_A_CPU = 1200  # characters, on average
_LLM = "gpt-6-luna"
_USD_IN = 0.10  # for a million tokens
_USD_OUT = 0.50
_EXAMPLES = 5  # in each prompt, as `annotation.examples` has by default
_PRICED = 200  # texts
_MEMORY_NEEDED = {"1.7B": 15, "360M": 6, "135M": 0}  # of a GPU, in GiB, for each size of SmolLM2
_MOST_OFFERED = 12
_COMMENTS = {
    "test_fraction": "held out to measure each round; the other rows' labels stay hidden",
    "initial_labels": "the rows that are already labelled start the run, at no cost",
    "guidelines": "advice on hard cases, for the person and the LLM",
    "unmarked": "what a row with no tag is: unlabelled, or untagged if no tag applies to it",
}


def chosen_encoder(sample: Checked, setting: str) -> str:
    """Choose an encoder that reads the texts' language. `setting` is how the user would name another."""
    encoder = encoder_for(sample)
    if encoder != DEFAULT_ENCODER:
        say(f"The texts do not all seem to be English, so the encoder is {encoder}. {setting} names another.")
    return encoder


def student_for(chosen: str | None, suits_a_probe: bool, texts: Sequence[str]) -> str:
    """Choose one of `ENCODER_STUDENTS`, or else name the language model to tune."""
    import torch

    if chosen in ENCODER_STUDENTS:
        return chosen
    if chosen is None and suits_a_probe:
        if torch.accelerator.is_available() or fmean(map(len, texts)) <= _LONG_FOR_A_CPU:
            return "TunedEncoder"
        say("Tuning on texts this long would take a CPU over half an hour, so the student is EmbeddingProbe.")
        return "EmbeddingProbe"
    memory = torch.cuda.get_device_properties(0).total_memory if torch.cuda.is_available() else 0
    size = next(size for size, gibibytes in _MEMORY_NEEDED.items() if memory >= gibibytes * 2**30)
    return f"HuggingFaceTB/SmolLM2-{size}-Instruct"


def cost_of_all(task: Task, pool: Pool) -> str:
    """Say how many texts the proposed LLM would answer under `budget.llm: all`, and for how much. Nothing is sent."""
    from imfl_pl.annotators import OpenAIAnnotator
    from imfl_pl.annotators.llms.openai.expected_cost import expected_tokens
    from imfl_pl.rounds.all_texts import MOST_TEXTS

    llm = OpenAIAnnotator(_LLM, "https://api.openai.com/v1", _USD_IN, _USD_OUT)
    count = min(MOST_TEXTS, int(pool.is_first_of_its_text.sum()))
    read, written = expected_tokens(llm, task, pool.sample(_PRICED, 0), _EXAMPLES)
    usd = llm.cost(count * read, count * written) or 0.0
    return f"{count:,} texts, about ${max(0.01, usd):.2f}"


def config_text(
    data: Mapping[str, Any],
    kind: str,
    task: Mapping[str, Any],
    spare: Sequence[str],
    student: str,
    human: str,
    llm_cost: str,
    holdout: int = 0,
    human_labels: int | None = None,
) -> str:
    """Write the config. `spare` are columns to offer as context, and `llm_cost` is that of the proposed LLM."""
    settings = _block({key: value for key, value in data.items() if value not in (None, (), [])}, "  ")
    if spare:
        offered = quoted(spare[:_MOST_OFFERED])
        settings += f"\n  # context_columns: {offered}  # shown to the person only; keep those that help"
    if student in ENCODER_STUDENTS:
        model = f"{student}  # {ENCODER_STUDENTS[student]}"
    else:
        model = f"LoRAModule\n  init_args: {{name: {student}}}"
    held_out = f"holdout: {holdout}" if holdout else "# holdout: 40"
    budget = f"human: {human_labels}" if human_labels else "# human: 200"
    return f"""\
data:
{settings}
  task:
    class_path: {kind}  # `imfl init --task` writes Classification, Tags, MultipleChoice or FreeText
    init_args:
{_block(task, "      ")}
model:
  class_path: {model}
budget:
  rounds: 5
  {budget}    # unset: 200, or fewer for a small pool
  llm: all        # or a number. With the LLM below: {llm_cost}
  {held_out}   # with no test set, so many of the human labels measure each round
  # max_usd: 5.0  # a cap on the LLM's cost
annotation:
  human: {human}  # or Sheet, Terminal, LabelStudio
  # People only, until you take the # off these lines and put your provider's prices in. The key goes in OPENAI_API_KEY.
  # llm:
  #   class_path: OpenAIAnnotator
  #   init_args: {{model: {_LLM}, usd_per_million_input: {_USD_IN:.2f}, usd_per_million_output: {_USD_OUT:.2f}}}
"""


def _block(settings: Mapping[str, Any], indent: str) -> str:
    comments = {key: f"  # {comment}" for key, comment in _COMMENTS.items()}
    return "\n".join(f"{indent}{key}: {quoted(value)}{comments.get(key, '')}" for key, value in settings.items())


def quoted(value: Any) -> str:
    """Write a value as JSON that YAML reads too, which takes no character that cannot be printed."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(one if one.isprintable() or one > "\uffff" else f"\\u{ord(one):04x}" for one in text)
