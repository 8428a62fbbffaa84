"""The settings of a selection."""

from dataclasses import dataclass, field

from imfl_pl.annotators import Annotator
from imfl_pl.errors import require_at_least
from imfl_pl.items import Source
from imfl_pl.prompting.few_shot import Prompting
from imfl_pl.selection import Selector


@dataclass(frozen=True)
class Selection:
    """What to pick, and with what.

    Args:
        method: The selector.
        count: Examples to pick in all. Unset: the method's own.
        model: The frozen model, a `LocalAnnotator` or an `OpenAIAnnotator`. Some methods need none.
        labeller: Whether the person or the LLM annotator labels the picks.
        prompting: How the model is prompted.
        max_usd: A cap on what the run may cost.
    """

    method: Selector
    count: int | None = None
    model: Annotator | None = None
    labeller: Source = "human"
    prompting: Prompting = field(default_factory=Prompting)
    max_usd: float | None = None

    def __post_init__(self) -> None:
        require_at_least("count", self.count, 0)
