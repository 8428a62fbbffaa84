"""What an LLM's answers to some texts will cost, in words for the user."""

from dataclasses import dataclass

from imfl_pl.annotators.base import Annotator
from imfl_pl.annotators.llms.local import LocalAnnotator
from imfl_pl.annotators.llms.openai.annotator import OpenAIAnnotator
from imfl_pl.annotators.llms.openai.expected_cost import expected_tokens
from imfl_pl.annotators.llms.replay import ReplayAnnotator
from imfl_pl.annotators.people.gold import GoldLabels
from imfl_pl.items import Item
from imfl_pl.tasks import Task

MOST_REQUESTS = 20_000  # unless the user allows more


@dataclass(frozen=True)
class Price:
    """An expected cost, and the words that give it in a sentence."""

    usd: float | None  # None where it is not known
    words: str


def is_free(llm: Annotator | None) -> bool:
    """Say whether its answers are known to cost nothing. That is not known of a user's own annotator."""
    if isinstance(llm, OpenAIAnnotator):
        return llm.cost(1, 1) == 0
    return isinstance(llm, GoldLabels | LocalAnnotator | ReplayAnnotator)


def price_of(task: Task, llm: Annotator, sample: list[Item], count: int, examples: int) -> Price:
    """Estimate the cost of answers to `count` texts, for which `sample` stands."""
    if is_free(llm):
        return Price(0, "for $0")
    if not isinstance(llm, OpenAIAnnotator):
        return Price(None, "at an unknown price")
    read, written = (count * tokens for tokens in expected_tokens(llm, task, sample, examples))
    usd = llm.cost(read, written)
    if usd is None:
        return Price(None, f"for about {read:,.0f} input and {written:,} output tokens at unknown prices")
    return Price(usd, f"for about ${usd:.4f}")
