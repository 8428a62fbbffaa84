"""Which of a run's LLMs and columns agrees best with the person."""

from collections.abc import Collection, Mapping, Sequence

from imfl_pl.items import Answer
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.state import LLMColumn
from imfl_pl.rounds.labels import Labels, given_labels, not_volunteered
from imfl_pl.sequences import grouped, take
from imfl_pl.stats.kappa import kappa
from imfl_pl.tasks import Task

_PRIOR_TEXTS = 5  # on which every LLM is taken to have done no better than chance


def labels_to_compare(ledger: Ledger) -> dict[str, str]:
    """By item id, give the people's labels by which LLMs are ranked.

    The held-out ones are kept for measuring the choice. Corrections are all disagreements with the LLM in use.
    """
    histories = grouped(ledger.usable_by_people(), lambda answer: answer.item.id)
    return given_labels(not_volunteered(ledger.human_trainable(), histories))


def ranked(
    task: Task,
    ledger: Ledger,
    columns: Mapping[str, LLMColumn],
    of_columns: Sequence[Answer],
    labels: Labels,
) -> list[str]:
    """Order the authors by Cohen's kappa with these `labels`, the best first. A lone LLM needs no ranking.

    LLMs may have answered different texts, and some texts are harder. So each is set against the one that has answered
    most, on the texts that they share. A tie goes to the present LLM, and then to the column that was named first.
    """
    asked = [answer for answer in ledger.by_asked_llms() if answer.label]
    named = [column["author"] for column in columns.values()]
    authors = filter(None, [ledger.llm_name(), *named, *(answer.author for answer in reversed(asked))])
    said: dict[str, dict[str, str]] = {author: {} for author in authors}
    if len(said) < 2:
        return []
    for answer in [*asked, *of_columns]:
        if answer.item.id in labels:
            said[answer.author][answer.item.id] = str(answer.label)
    yardstick = max(said.values(), key=len)

    def agreement(given: Labels, ids: Collection[str]) -> float:
        if not ids:
            return 0.0
        found = kappa(task, take(labels, ids), take(given, ids))
        return found * len(given) / (len(given) + _PRIOR_TEXTS)

    def lead(author: str) -> float:
        own = said[author]
        shared = [key for key in own if key in yardstick]
        return agreement(own, shared or own) - agreement(yardstick, shared or yardstick)

    return sorted(said, key=lead, reverse=True)
