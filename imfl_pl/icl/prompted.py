"""A frozen model with a run's examples, used as a tuned one would be."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from imfl_pl.annotators import Annotator
from imfl_pl.console import say
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.errors import InputError
from imfl_pl.items import Item, content_id
from imfl_pl.ledger.cap import keep_cap, spending_limit
from imfl_pl.predict.file_predictor import FilePredictor, checked_texts
from imfl_pl.prompting.base import Guess
from imfl_pl.prompting.few_shot import FewShot, Prompting
from imfl_pl.prompting.models import prompter_for
from imfl_pl.rounds.candidates import as_examples
from imfl_pl.rounds.opening import working_on
from imfl_pl.sequences import chunked
from imfl_pl.tables.table import FileFormat
from imfl_pl.tasks.form import Unmarked

PLACEHOLDER = "<your text>"
_TEXTS_AT_ONCE = 2048


class PromptedModel(FilePredictor):
    """Predicts by prompting a frozen model.

    Its examples are a run's labels and the initial ones; where a method built one prompt, its picks alone.
    """

    def __init__(
        self, model: Annotator | None, data: ActiveDataModule, settings: Prompting, max_usd: float | None = None
    ) -> None:
        run = data.run
        ledger = run.ledger
        sources = data.sources
        method = ledger.state.prompting
        self.run = run
        self.folder = run.folder
        self.task = run.task
        self.max_usd = spending_limit(ledger, max_usd)
        self._columns = {"text": sources.text_columns, "label": sources.label_column}
        self._stated = sources.stated.for_other_files()
        self._data_paths = sources.paths
        if method.get("retrieval") == "fixed":
            shots, notes = as_examples(ledger.picks().values())
        else:
            selection = ledger.state.selection
            is_by_an_llm = selection and selection["labeller"] == "llm"
            shots, notes = as_examples(ledger.trainable() if is_by_an_llm else ledger.human_trainable())
            shots = list(dict([*run.dataset.initial, *shots]).items())
        tested = {content_id(item.text) for item in run.dataset.test.items}
        self.examples = [(item, label) for item, label in shots if content_id(item.text) not in tested]
        self._learnt = [item.text for item, _ in self.examples]
        self._peoples = {}
        prompter = prompter_for(model, run, "`imfl icl`")
        settings = settings.following(method, prompter, self.task, bool(notes))
        self._few_shot = FewShot(prompter, run, self.examples, notes, settings=settings)
        self.title = prompter.title
        self._guesses: dict[str, Guess] = {}

    def prepare(self) -> None:
        """Raise `InputError` if the model could not be asked."""
        self._few_shot.prompter.prepare(self._few_shot.task, self.max_usd)

    def prompt(self, text: str = "") -> str:
        """Give a text's prompt as the model would read it. With no text, give one whose examples are not retrieved."""
        if text:
            return self._few_shot.render(Item(content_id(text), text))
        return self._few_shot.render(Item("", PLACEHOLDER), "fixed")

    def predict(self, texts: Sequence[str]) -> list[tuple[str | None, float | None]]:
        """Give each text's label and probability.

        A reply that gives no answer has no label. One reply of a server's has no probability.
        """
        texts = checked_texts(texts, self.task)
        self.prepare()
        guesses = self._guesses
        new = [text for text in dict.fromkeys(texts) if text not in guesses]
        for batch in chunked(new, _TEXTS_AT_ONCE):
            items = [Item(content_id(text), text) for text in batch]
            guesses |= zip(batch, self._few_shot.guess(items), strict=True)
        failed = sum(guesses[text].label is None for text in new)
        if failed:
            say(f"{failed:,} of {len(new):,} replies give no answer. They are left empty, and count as wrong.")
        return [(guesses[text].label, guesses[text].probability) for text in texts]

    def has_labels(
        self,
        source: Any,
        text_columns: Sequence[str],
        label_column: str,
        stated: FileFormat,
        unmarked: Unmarked | None = None,
    ) -> bool:
        """Say whether a file has a label for any of its rows."""
        try:
            table, columns, label = self.read_labelled(source, text_columns, label_column, stated)
        except InputError:
            return False
        return any(self.task.for_input_file(unmarked).gold(table, label, self.task.words_in(table, columns)))


@contextlib.contextmanager
def prompted_model(
    model: Annotator | None,
    data: ActiveDataModule,
    settings: Prompting | None = None,
    *,
    run_dir: str | Path = "lightning_logs/selection",
    seed: int | None = None,
    max_usd: float | None = None,
) -> Iterator[PromptedModel]:
    """Open the model with the examples of `run_dir`, whose ledger keeps any paid replies. No label changes."""
    with working_on(run_dir, data, seed, reworded=True):
        keep_cap(data.run.ledger, max_usd)
        yield PromptedModel(model, data, settings or Prompting(), max_usd)
