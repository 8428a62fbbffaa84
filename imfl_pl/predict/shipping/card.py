"""The model card. It holds the question and the labels, and none of the user's texts."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from imfl_pl.encoders.network import SentenceEncoder
from imfl_pl.ledger.fits import Fit
from imfl_pl.ledger.freshness import changes_since, in_words, standing_evaluation
from imfl_pl.ledger.handover import handed_over
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.predict.saved_student import SavedStudent
from imfl_pl.predict.shipping.forms import Parts
from imfl_pl.tables.cells import HOW_TO_JOIN
from imfl_pl.tasks import Task

_PACKAGES = {
    "onnx": ("onnxruntime", "tokenizers", "numpy"),
    "sentence-transformers": ("sentence-transformers", "transformers"),
}
_USE = {
    "onnx": """```sh
pip install onnxruntime tokenizers numpy
python predict.py < texts.txt    # UTF-8, one text a line
```

Each line gets a line of JSON, with `label`, `confidence` and `probabilities`. From Python:

```python
from predict import Model

Model().predict(["a text", "another"])
```""",
    "sentence-transformers": """```python
from sentence_transformers import SentenceTransformer
from words import html_as_text, with_emoji_named

texts = ["a text", "another"]
logits = SentenceTransformer(".").encode([{words} for text in texts], convert_to_tensor=True)
probabilities = logits.{squash}  # in the order of labels.json
```""",
}
_USE_WITH_FIELDS = {
    "onnx": """```sh
pip install onnxruntime tokenizers numpy
python predict.py < rows.jsonl    # UTF-8, one JSON object a line
```

Each line gets a line of JSON, with `label`, `confidence` and `probabilities`. From Python, give dicts or a DataFrame:

```python
from predict import Model

Model().predict([{row}])
```""",
    "sentence-transformers": """```python
from sentence_transformers import SentenceTransformer
from words import html_as_text, with_emoji_named

fields = {fields}
rows = [{row}]
texts = ["\\n".join(f"{{name}}: {{row[name].strip()}}" for name in fields if row[name].strip()) for row in rows]
logits = SentenceTransformer(".").encode([{words} for text in texts], convert_to_tensor=True)
probabilities = logits.{squash}  # in the order of labels.json
```""",
}


@dataclass(frozen=True)
class ExportAgreement:
    """How far an exported model predicts as the run's own student does."""

    texts: int
    same: int  # of their labels
    drift: float  # the mean, over the decisions, of the largest difference in a probability
    bits: int

    def __str__(self) -> str:
        return (
            f"It gives the run's own label on {self.same:,} of {self.texts:,} random texts of the pool, and its "
            f"probabilities differ by {self.drift:.3f} on average."
        )


def model_card(student: SavedStudent, parts: Parts, format: str, agreement: ExportAgreement) -> str:
    """Write the text of an export's README."""
    with student.folder.reading() as ledger:
        made = list(_how_made(ledger, student.fit))
        quality = list(_quality(ledger, student.fit))
    sections = [
        "# A text classifier",
        *_what_it_answers(parts.task),
        "## Use",
        *_how_to_use(parts, format),
        f"It was checked with {', '.join(f'{name} {version(name)}' for name in _PACKAGES[format])}.",
        _what_it_reads(parts.encoder, format),
        "## How good it is",
        *quality,
        "## How it was made",
        *made,
        f"The encoder's layers are in {agreement.bits} bits. {agreement}",
        "The encoder's own licence applies to this model too. The folder holds none of the texts that it learnt from.",
    ]
    return "\n\n".join(sections) + "\n"


def _what_it_answers(task: Task) -> Iterator[str]:
    yield f"It answers this question: {_as_text(task.instruction)}"
    yield "## Tags" if task.has_tags else "## Labels"
    labels = [f"{name}: {task.meanings[name]}" if task.meanings.get(name) else name for name in task.labels]
    yield "\n".join(f"- {_as_text(label)}" for label in labels)
    if task.has_tags:
        yield "A text's label is its tags with semicolons between them, or none."


def _how_to_use(parts: Parts, format: str) -> Iterator[str]:
    task = parts.task
    fields = parts.fields
    if type(task).texts is not Task.texts:
        yield (
            f"**Its texts were made from rows by your own `{type(task).__name__}.texts`**. "
            "That code is not in this folder, so make each text in the same way before you give it to the model."
        )
    elif fields:
        who_joins = "`predict.py` joins them as in training." if format == "onnx" else "You must join them as below."
        yield f"**It reads the fields {', '.join(map(_as_text, fields))} of a row.** {who_joins} {HOW_TO_JOIN}"
    words = "text" if task.keeps_html else "html_as_text(text)"
    examples = _USE_WITH_FIELDS if fields else _USE
    yield examples[format].format(
        words=f"with_emoji_named({words})" if parts.encoder.recipe.names_emoji else words,
        squash="sigmoid()" if task.has_tags else "softmax(-1)",
        fields=json.dumps(fields, ensure_ascii=False),
        row=json.dumps(dict.fromkeys(fields, "a text"), ensure_ascii=False),
    )
    if not task.keeps_html:
        yield "As in training, a text that is HTML is read as its words. `words.py` does that, and names emoji."
    if format == "onnx":
        yield (
            "`predict.py` switches off onnxruntime's telemetry. If your own code imports onnxruntime first, set "
            "`ORT_DISABLE_TELEMETRY=1` in the environment, or that import writes a device id and reports to Microsoft."
        )


def _what_it_reads(encoder: SentenceEncoder, format: str) -> str:
    if not encoder.has_layers:
        return "It averages the vectors of a text's words."
    most = encoder.most_tokens
    pieces = encoder.splitter.most
    if pieces == 1 or format != "onnx":
        return f"It reads the first {most:,} tokens of a text."
    return f"It reads up to {pieces} pieces of {most:,} tokens. Of a longer text it reads the start and the end."


def _how_made(ledger: Ledger, fit: Fit) -> Iterator[str]:
    path = Path(fit.student.encoder)
    encoder = _as_text(path.name if path.is_absolute() or path.is_dir() else fit.student.encoder)
    kind = f"a linear head on {encoder}" if fit.is_a_probe else f"{encoder}, tuned together with a linear head"
    yield f"It is {kind}. `imfl_pl` trained it after round {fit.round}."
    learnt = ledger.trainable_ids(fit.last_answer)
    given = {}
    for answer in ledger.with_split().usable(through=fit.last_answer):
        if answer.item.id in learnt and answer.question.gives_a_label:
            who = "an LLM" if answer.is_llm else "a person"
            given[answer.item.id, answer.source] = "a simulated person" if answer.annotator == "simulated" else who
    counts = " and ".join(f"{who} labelled {count:,}" for who, count in sorted(Counter(given.values()).items()))
    yield f"It learnt from {len(learnt):,} labelled texts, of which {counts}."
    if fit.student.unlabelled:
        yield f"It also learnt from {fit.student.unlabelled:,} other texts, whose labels were estimated from those."


def _quality(ledger: Ledger, fit: Fit) -> Iterator[str]:
    never = "**It has not been evaluated.** Run `imfl evaluate`, and then export the student that it measures."
    if fit != handed_over(ledger):
        yield never
        return
    changes = changes_since(ledger.fits()[-1], ledger)
    if changes:
        yield _as_text(f"Since it was trained, {in_words(changes)}.")
    earlier = ledger.evaluations()
    saved = standing_evaluation(ledger)
    if not earlier:
        yield never
    elif not saved:
        reasons = _as_text(in_words(changes_since(earlier[-1], ledger)))
        yield f"**It has not been evaluated.** Since the last evaluation {reasons}."
    else:
        yield _as_text(saved.finding)
        yield from (f"Warning: {_as_text(warning)}" for warning in saved.warnings)
        if saved.by_label:
            yield "\n".join(map(_row, [["Label", "Precision", "Recall", "Texts"], ["---"] * 4, *saved.by_label]))
        yield from map(_as_text, saved.notes)
        yield "`imfl evaluate` measured the run's student, which the end of this card compares with this model."
    yield from map(_as_text, ledger.last_report().shortfalls)


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_as_text, cells))} |"


def _as_text(text: str) -> str:
    """Escape a text, so that Markdown shows it as it is."""
    return re.sub(r"[\\`*\[\]<>|&#!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
