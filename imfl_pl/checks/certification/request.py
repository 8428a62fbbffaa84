"""What is asked of `certify`. It is checked here before any file is read, and loads nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass

from imfl_pl.errors import InputError, Message, require_at_least, shown
from imfl_pl.stats.intervals import require_share

MOST_GROUPS = 100  # that a column may have
_WIDEST_MARGIN = 0.5


@dataclass(frozen=True)
class Recall:
    """At least the `share` of the rows that the expert would give the `label` are to have it in the file."""

    label: str
    share: float

    @classmethod
    def of(cls, wanted: str | Mapping[str, float]) -> "Recall":
        """Read `"relevant=0.95"` or `{"relevant": 0.95}`."""
        try:
            if isinstance(wanted, str):
                label, share = wanted.rsplit("=", 1)
                return cls(label.strip(), float(share))
            (only,) = wanted
            return cls(str(only), float(wanted[only]))
        except (TypeError, ValueError):
            raise InputError(
                f"--recall is {shown(str(wanted))}. Give one label and the share of its rows to find, as in "
                "relevant=0.95."
            ) from None


@dataclass(frozen=True)
class Request:
    """The goals and the limits of a certificate. The limits count all that has been asked for this file."""

    accuracy: float | None = None
    recall: Recall | None = None
    margin: float | None = None
    by: str | None = None
    confidence: float = 0.9
    max_human: int | None = None
    max_llm: int | None = None

    def __post_init__(self) -> None:
        if self.accuracy is None and self.recall is None and self.margin is None:
            words = (
                "Say what to prove: --accuracy 0.95 for the share of right rows, --margin 0.02 for each label's "
                "share, or --recall LABEL=0.95 to find a label's rows."
            )
            raise InputError(Message(words, "Choose what you need proved."))
        if self.accuracy is not None and self.recall:
            words = "--recall stands in place of --accuracy. Give one of the two."
            raise InputError(Message(words, "Ask either for enough right rows or for one label's texts, and not both."))
        if self.accuracy is not None:
            _require_up_to_all("--accuracy", "The rows that must be right", self.accuracy)
        if self.recall:
            _require_up_to_all("The share in --recall", "The texts to find", self.recall.share)
        if self.margin is not None and not 0 < self.margin < _WIDEST_MARGIN:
            words = f"--margin is {self.margin:g}. Set it between 0 and {_WIDEST_MARGIN}, such as 0.02 for two points."
            raise InputError(Message(words, "Give a margin of more than 0 and less than 50 points. 2 is usual."))
        if not isinstance(self.by, str | None):
            raise InputError("`by` takes the name of one column. To group by several, add a column that joins them.")
        require_share("--confidence", self.confidence)
        require_at_least("--max_human", self.max_human, 0)
        require_at_least("--max_llm", self.max_llm, 0)

    @property
    def is_about_shares(self) -> bool:
        return self.margin is not None or self.by is not None

    @property
    def risk(self) -> float:
        return 1 - self.confidence


def _require_up_to_all(name: str, plain_name: str, share: float) -> None:
    if share == 1:
        return
    try:
        require_share(name, share)
    except InputError as error:
        plain = f"{plain_name} are a percentage. Give one above 0 and up to 100, such as 95."
        raise InputError(Message(str(error), plain)) from None
