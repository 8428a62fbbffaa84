"""Tasks that are put to a model about another task: answering with reasons, and grading an answer."""

from dataclasses import replace

from imfl_pl.items import Item, Prompt
from imfl_pl.tasks import Classification, FreeText, Task

_MARKER = "Answer:"
DOUBTS = {"very confident": 0.0, "confident": 1 / 3, "not confident": 2 / 3, "wrong": 1.0}  # by grade


class Reasoned(FreeText):
    """A task with fixed labels, answered step by step."""

    def __init__(self, task: Task, max_answer_tokens: int = 256) -> None:
        super().__init__(task.instruction, task.advice, max_answer_tokens, _MARKER)
        self.task = task

    def prompt(self, item: Item) -> Prompt:
        plain = self.task.prompt(item)
        how = f'First think step by step. Then end with a line that has "{_MARKER}" and your answer.'
        return replace(plain, prefix=f"{plain.prefix}\n{how}", answers=())

    def written(self, label: str, reasoning: str) -> str:
        """Give an example's answer, with its reasoning before it."""
        return f"{reasoning}\n{_MARKER} {label}".strip()

    def label(self, written: str | None, text: str) -> str | None:
        """Read the original task's label from a worked answer."""
        if not written:
            return None
        stated = written.rpartition(_MARKER)[2]  # as it stands, since `final_answer` makes 1 of "1 star"
        return self.task.parse(stated, text=text) or self.task.parse(self.final_answer(written) or "", text=text)


def grading(task: Task) -> Classification:
    """Make the task of grading an answer, which stands at the end of each item."""
    question = f"The task was: {task.instruction}\nHow sure are you that the answer at the end of the text is right?"
    return Classification(question, list(DOUBTS))
