"""One label for each text, out of a fixed set."""

from collections.abc import Mapping, Sequence

from imfl_pl.errors import InputError, Message, listed, nearest, shown
from imfl_pl.items import Item, Prompt
from imfl_pl.tasks import measures
from imfl_pl.tasks.names import NamedTask, translated
from imfl_pl.tasks.replies import find_label

MOST_LABELS = 1000  # the most that OpenAI's strict schemas can list
TEMPLATE = "{instruction}\nAnswer with exactly one of: {labels}."


class Classification(NamedTask, caches_rows=True):
    """Choose one label for each text.

    Args:
        instruction: The question, as you would put it to a colleague.
        labels: The allowed answers. Labels can be added in the middle of a run.
        guidelines: Longer advice for the person and the LLM annotator. The student does not read it.
        renamed: Old label to new, to rename labels in the middle of a run. Giving two the same name merges them,
            and giving one a list of labels splits it into those.
        template: How the instruction and the labels are put to a language model.
        descriptions: What some or all of the labels mean. They are shown with the guidelines.
    """

    def __init__(
        self,
        instruction: str,
        labels: list[str],
        guidelines: str = "",
        renamed: dict[str, str | list[str]] | None = None,
        template: str = TEMPLATE,
        descriptions: dict[str, str] | None = None,
    ) -> None:
        super().__init__(instruction, labels, guidelines, renamed, descriptions, "labels", (2, MOST_LABELS))
        if "{instruction}" not in template:
            raise InputError(f"`data.task.template` is {shown(template)}. Put {{instruction}} in it.")
        self.template = template
        around = [part.replace("{labels}", ", ".join(self.labels)) for part in template.split("{instruction}")]
        self._prefix = self.instruction.join(around)

    @property
    def how_to_fill_in(self) -> str:
        return f"In the label column, write one of: {', '.join(self.labels)}."

    def match(self, name: str, text: str = "") -> str | None:
        return self.named(name)

    def fault(self, name: str, text: str = "") -> str:
        parts = self.parts_of(name)
        if parts:
            return f"{shown(name)} has been split into {listed(parts)}. Give one of those."
        words = f"{shown(name)} is not a label. Did you mean {shown(nearest(name, self.labels))}?"
        return Message(f"{words} Correct it, or add it to `data.task.labels` ({listed(self.labels)}).", words)

    def parse(self, reply: str, label_map: Mapping[str, str] | None = None, text: str = "") -> str | None:
        return find_label(reply, lambda name: self.match(translated(name, label_map)))

    def prompt(self, item: Item) -> Prompt:
        return Prompt(self._prefix, item.text, tuple(self.labels))

    def metrics(self, given: Sequence[str], truth: Sequence[str]) -> dict[str, float]:
        return measures.of_classes(given, truth)
