"""A frozen model with labelled examples: which it is shown, in what order, and how its answer is read."""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from imfl_pl.annotators.examples import Retrieval, Shot, choose_examples
from imfl_pl.console import say
from imfl_pl.errors import InputError, require_at_least
from imfl_pl.items import Item
from imfl_pl.prompting.base import Guess, OpenRun, Prompter, Query, majority
from imfl_pl.prompting.local import LocalPrompter
from imfl_pl.prompting.reasoning import DOUBTS, Reasoned, grading
from imfl_pl.tasks import Task

_DEFAULT_SHOTS = 5


@dataclass(frozen=True)
class Prompting:
    """How a frozen model is prompted. What is left unset follows the method that picked the examples.

    Args:
        use: Prompt `model` or the annotator `llm`. Unset: `model` if it is a LoRAModule.
        retrieval: The most `similar` examples for each text, the `least_similar`, `random` or `fixed` ones.
        shots: Examples in a prompt. Unset: 5, and all of them in a fixed prompt.
        nearest_last: Put the best retrieved example last, next to the text, and not first.
        max_tokens: A longer prompt drops its worst examples. A local model's context is always kept to.
        calibrate: Divide each label's probability by the one that it has with no text.
        channel: Choose the label under which the text is likeliest.
        samples: Draw so many answers and take the commonest (self-consistency).
        temperature: At which several samples are drawn.
        reasoning: Show the person's notes as reasoning, and have the model reason too.
    """

    use: Literal["model", "llm"] | None = None
    retrieval: Retrieval | None = None
    shots: int | None = None
    nearest_last: bool | None = None
    max_tokens: int | None = None
    calibrate: bool | None = None
    channel: bool | None = None
    samples: int = 1
    temperature: float = 0.7
    reasoning: bool | None = None

    def __post_init__(self) -> None:
        for key, least in {"shots": 0, "max_tokens": 1, "samples": 1, "temperature": 0.01}.items():
            require_at_least(f"icl.{key}", getattr(self, key), least)

    def following(self, method: Mapping[str, Any], prompter: Prompter, task: Task, has_notes: bool) -> "Prompting":
        """Fill what is unset from the method's settings, as far as the model and the examples allow."""
        is_scored = self.calibrate or self.channel
        can_reason = has_notes and task.takes_one_choice and not is_scored
        can_score = prompter.gives_probabilities and task.labels and not (self.reasoning or is_scored)
        allowed = {"reasoning": can_reason, "calibrate": can_score, "channel": can_score}
        unset = [key for key, value in vars(self).items() if value is None]
        return replace(self, **{key: method[key] for key in unset if key in method and allowed.get(key, True)})


class FewShot:
    """Prompts a frozen model with labelled examples.

    `notes` are the person's, by item id. A setting that cannot work is refused at once.
    """

    def __init__(
        self,
        prompter: Prompter,
        data: OpenRun,
        examples: Sequence[Shot],
        notes: Mapping[str, str] | None = None,
        *,
        settings: Prompting,
    ) -> None:
        self.data = data
        self.settings = settings
        task = data.task
        self.task: Task = Reasoned(task) if settings.reasoning and task.labels else task
        self.prompter = self._suited(prompter)
        self.examples = examples
        self._has_dropped = False
        if isinstance(self.task, Reasoned):
            if not task.takes_one_choice:
                raise InputError(f"`reasoning` is true, which {type(task).__name__} cannot do. Set it to false.")
            self.examples = [(x, self.task.written(label, (notes or {}).get(x.id, ""))) for x, label in examples]

    def queries(self, items: Sequence[Item], retrieval: Retrieval | None = None) -> list[Query]:
        """Give each item with its examples, in the prompt's order. `retrieval` overrides that of the settings."""
        settings = self.settings
        retrieval = retrieval or settings.retrieval or "similar"
        count = settings.shots
        if count is None:
            count = len(self.examples) if retrieval == "fixed" else _DEFAULT_SHOTS
        chosen = choose_examples(items, self.examples, count, retrieval, self.data.embedder, self.data.seed)
        step = -1 if settings.nearest_last and retrieval != "fixed" else 1
        return [(item, self._within_budget(item, chosen.get(item.id, []))[::step]) for item in items]

    def render(self, item: Item, retrieval: Retrieval | None = None) -> str:
        """Give an item's prompt as the model reads it."""
        return self.prompter.render(self.task, *self.queries([item], retrieval))

    def guess(self, items: Sequence[Item]) -> list[Guess]:
        """Give each item's best answer, or the commonest of several samples."""
        if self.settings.samples > 1:
            samples = self.sample(items, self.settings.samples, self.settings.temperature)
            return [majority(self.data.task, labels) for labels in samples]
        guesses = zip(items, self.prompter.guess(self.task, self.queries(items)), strict=True)
        return [replace(guess, label=self._label(guess.label, item)) for item, guess in guesses]

    def sample(self, items: Sequence[Item], count: int, temperature: float) -> list[list[str | None]]:
        """Draw `count` labels for each item."""
        samples = zip(items, self.prompter.sample(self.task, self.queries(items), count, temperature), strict=True)
        return [[self._label(label, item) for label in labels] for item, labels in samples]

    def doubts(self, items: Sequence[Item]) -> list[float]:
        """Have the model grade its own answers, from 0 for very confident to 1 for wrong or for no answer."""
        answers = zip(items, self.guess(items), strict=True)
        graded = {x.id: (Item(x.id, f"{x.text}\n\nAnswer: {guess.label}"), ()) for x, guess in answers if guess.label}
        grades = zip(graded, self.prompter.guess(grading(self.data.task), list(graded.values())), strict=True)
        doubts = {key: DOUBTS[grade.label] for key, grade in grades if grade.label}
        return [doubts.get(item.id, 1.0) for item in items]

    def _label(self, answer: str | None, item: Item) -> str | None:
        return self.task.label(answer, item.text) if isinstance(self.task, Reasoned) else answer

    def _within_budget(self, item: Item, shots: Sequence[Shot]) -> Sequence[Shot]:
        """Drop the examples that are too long by themselves, and then the worst, until the prompt fits."""

        def is_over(some: Sequence[Shot]) -> bool:
            return not self.prompter.fits(self.task, (item, some), self.settings.max_tokens)

        if not (shots and is_over(shots)):
            return shots
        if not self._has_dropped:
            self._has_dropped = True
            say("Some prompts are too long for the model or for `icl.max_tokens`, and show fewer examples.")
        shots = [shot for shot in shots if not is_over([shot])]
        return shots[: bisect.bisect_left(range(len(shots)), True, key=lambda last: is_over(shots[: last + 1]))]

    def _suited(self, prompter: Prompter) -> Prompter:
        """Give a prompter that calibrates or reads in the channel direction, if the settings ask for one."""
        calibrate = bool(self.settings.calibrate)
        channel = bool(self.settings.channel)
        if not (calibrate or channel):
            return prompter
        key = "`icl.channel`" if channel else "`icl.calibrate`"
        prompter.require(key)
        assert isinstance(prompter, LocalPrompter)
        if calibrate and channel:
            raise InputError("`icl.calibrate` and `icl.channel` are both true, and cure the same lean. Keep one.")
        if not self.task.labels or (channel and not self.task.has_classes):
            wanted = "one class for each text" if channel else "fixed labels"
            raise InputError(f"{key} needs {wanted}, and no reasoning. Set it to false.")
        return replace(prompter, calibrate=calibrate, channel=channel)
