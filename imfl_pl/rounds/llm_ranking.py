"""Which of a run's LLMs and columns agrees best with the person."""

from collections.abc import Mapping, Sequence

from imfl_pl.items import Answer
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.provenance import provenance
from imfl_pl.ledger.state import LLMColumn
from imfl_pl.stats.kappa import kappa
from imfl_pl.tasks import Task

_PRIOR_TEXTS = 5  # on which every LLM is taken to have done no better than chance


def labels_to_compare(ledger: Ledger) -> dict[str, str]:
    """By item id, give the people's labels by which LLMs are ranked.

    The held-out ones are kept for measuring the choice. Corrections are all disagreements with the LLM in use.
    """
    histories: dict[str, list[Answer]] = {}
    for answer in ledger.by_people():
        if answer.label is not None:
            histories.setdefault(answer.item.id, []).append(answer)
    theirs = ledger.human_trainable()
    fair = [answer for answer in theirs if provenance(histories[answer.item.id]).kind != "volunteered"]
    return {answer.item.id: str(answer.label) for answer in fair}


def ranked(
    task: Task,
    ledger: Ledger,
    columns: Mapping[str, LLMColumn],
    of_columns: Sequence[Answer],
    labels: Mapping[str, str],
) -> list[str]:
    """Order the authors by Cohen's kappa with these `labels`, the best first. A lone LLM needs no ranking.

    LLMs may have answered different texts, and some texts are harder. So each is set against the one that has answered
    most, on the texts that they share. A tie goes to the present LLM, and then to the column that was named first.
    """
    asked = [answer for answer in ledger.by_asked_llms() if answer.label is not None]
    named = [column["author"] for column in columns.values()]
    authors = filter(None, [ledger.llm_name(), *named, *(answer.author for answer in reversed(asked))])
    said: dict[str, dict[str, str]] = {author: {} for author in authors}
    if len(said) < 2:
        return []
    for answer in [*asked, *of_columns]:
        if answer.item.id in labels:
            said[answer.author][answer.item.id] = str(answer.label)
    yardstick = max(said.values(), key=len)

    def agreement(given: Mapping[str, str], ids: Sequence[str]) -> float:
        found = kappa(task, [labels[key] for key in ids], [given[key] for key in ids])
        return found * len(given) / (len(given) + _PRIOR_TEXTS)

    def lead(author: str) -> float:
        shared = [key for key in said[author] if key in yardstick]
        if shared:
            return agreement(said[author], shared) - agreement(yardstick, shared)
        own = agreement(said[author], list(said[author])) if said[author] else 0.0
        return own - agreement(yardstick, list(yardstick))

    return sorted(said, key=lead, reverse=True) if yardstick else list(said)
