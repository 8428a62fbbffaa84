"""What a language model is asked for a task, as an annotator or as the student, and how its reply is read."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from imfl_pl.items import Example, Item, Prompt
from imfl_pl.tasks.label_space import LabelSpace


class Prompts(LabelSpace):
    """What a language model is asked, and how its reply is read."""

    max_answer_tokens = 0  # that a local model may write
    reply_tokens = 128  # that an API's reply may need
    reply_form = '{"label": "..."}'

    def annotator_prompt(self, item: Item, examples: Sequence[tuple[Item, str]]) -> Prompt:
        """Make the student's prompt, with the advice and labelled examples."""
        plain = self.prompt(item)
        shots = tuple((shot.text, label) for shot, label in examples)
        return Prompt(f"{plain.prefix}\n\n{self.advice}".strip(), plain.body, plain.answers, shots, plain.ending)

    def local_prompts(self, item: Item, examples: Sequence[tuple[Item, str]]) -> list[Prompt]:
        """List what a local model is asked about an item: one prompt for each decision."""
        return [self.annotator_prompt(item, examples)]

    def from_local_answers(self, answers: Sequence[str], text: str) -> str | None:
        """Give the label that the answers to `local_prompts` make, or None."""
        return self.match(answers[0], text)

    def schema(self, text: str) -> dict[str, Any]:
        """Make a JSON schema that holds a reply to what is allowed."""
        label: dict[str, Any] = {"type": "string"}
        choices = self.choices(text)
        if choices:
            label["enum"] = choices
        return strict_object({"label": label})

    def reply(self, label: str) -> str:
        """Write the reply that gives `label`, as an example shows it."""
        return json.dumps({"label": label}, ensure_ascii=False)

    @abstractmethod
    def parse(self, reply: str, label_map: Mapping[str, str] | None = None, text: str = "") -> str | None:
        """Read the label that an LLM's reply gives, or None. `label_map` translates its codes first."""

    @abstractmethod
    def prompt(self, item: Item) -> Prompt:
        """Make what the student reads. With no `answers` to score, it writes one."""

    def training_prompt(self, example: Example) -> tuple[Prompt, Sequence[float]]:
        """Give a prompt, and the share of the loss that each of its answers carries."""
        return self.prompt(example.item), example.target

    def logits(self, sums: Sequence[float], text: str) -> Sequence[float]:
        """Give a logit for each of `labels`, from the summed log-probability of each of the prompt's answers."""
        return sums


def strict_object(properties: dict[str, Any]) -> dict[str, Any]:
    """Make the schema of an object that has all these properties and no other."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
