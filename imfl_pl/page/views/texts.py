"""A text and an answer, as every view sends them."""

from imfl_pl.items import Answer, Item
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.page.handlers import Json
from imfl_pl.tasks import MultipleChoice, Task
from imfl_pl.tasks.multiple_choice import options_of

PAGE_SIZE = 30


def item_view(item: Item, task: Task) -> Json:
    view: Json = {"id": item.id, "text": item.text, "context": [pair for pair in item.context.items() if pair[1]]}
    options = options_of(item.text) if isinstance(task, MultipleChoice) else None
    if options:
        choices = [{"value": letter, "words": words} for letter, words in options.items()]
        return view | {"text": item.text.rpartition("\n\n")[0], "choices": choices}
    if task.takes_one_choice and task.choices(item.text) != task.labels:
        view["choices"] = [{"value": label} for label in task.choices(item.text)]
    return view


def split_view(answer: Answer, ledger: Ledger) -> Json:
    """Give the name and the parts of an answer's label, which has been split."""
    return {"name": ledger.tasks.splits[str(answer.label)].name, "parts": answer.parts}


def answer_view(answer: Answer, task: Task) -> Json:
    return item_view(answer.item, task) | {"is_answered": True, "label": answer.label, "note": answer.note}
