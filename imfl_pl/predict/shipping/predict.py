"""Labels texts with the model in this folder. It needs `pip install onnxruntime tokenizers numpy`.

python predict.py < texts.txt       # one text a line in, and one line of JSON for each out

from predict import Model
Model().predict(["a text", "another"])

If settings.json lists `fields`, the model reads rows that have those, and not plain texts. Give a JSON object on each
line, or from Python a list of dicts or a DataFrame. README.md has an example.
"""

import json
import os
import runpy
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

# Otherwise onnxruntime writes a device id and reports its use to Microsoft. It reads this once, as it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

TOKENS_AT_ONCE = 512
SLOWER_WHEN_FUSED = ["SkipLayerNormFusion"]


class Model:
    def __init__(self, folder: str | Path = Path(__file__).parent, threads: int = 0) -> None:
        """With `threads` at 0, it uses every core."""
        onnxruntime.disable_telemetry_events()  # in case your program had imported it before this file
        folder = Path(folder)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.settings = json.loads((folder / "settings.json").read_text(encoding="utf-8"))
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from its version 1 on
        self.encoder = onnxruntime.InferenceSession(
            folder / "model.onnx", options, ["CPUExecutionProvider"], disabled_optimizers=SLOWER_WHEN_FUSED
        )
        self.head = dict(np.load(folder / "head.npz"))
        self.words = runpy.run_path(str(folder / "words.py"))  # by its path, so that this file works from any folder

    def predict(self, texts: Any) -> list[dict[str, Any]]:
        """For each text or row: its `label`, the `confidence` in it, and the `probabilities` of all.

        A blank gets None. An input of another form than the model was trained on raises `TypeError` or `ValueError`.
        """
        if hasattr(texts, "columns") and self.settings["fields"]:  # a DataFrame
            texts = texts.astype(object).where(texts.notna(), None).to_dict("records")
        if isinstance(texts, (str, Mapping)) or hasattr(texts, "columns"):
            raise TypeError(f"predict takes a list, and got a {type(texts).__name__}. Give a list of {self.takes}.")
        return self.predict_joined([self.text_of(one) for one in texts])

    @property
    def takes(self) -> str:
        fields = self.settings["fields"]
        return f"rows with the fields {json.dumps(fields, ensure_ascii=False)}" if fields else "texts"

    def text_of(self, given: Any) -> str:
        """Return the text that the model reads. A row's fields are joined as they were in training."""
        fields = self.settings["fields"]
        if fields and isinstance(given, Mapping):
            cells = {name: self._cell(field_of(given, name)) for name in fields}
            return "\n".join(f"{name}: {cell}" for name, cell in cells.items() if cell)
        if isinstance(given, str) and (not fields or not given.strip() or is_joined(given, fields)):
            return given
        raise TypeError(f"This model reads {self.takes}, and got {given!r:.60}. README.md has an example.")

    def predict_joined(self, texts: Sequence[str]) -> list[dict[str, Any]]:
        """Label texts as they stand, with no check that they have the form of those in training."""
        split = [self._pieces(self._words_of(text.strip())) if text.strip() else [] for text in texts]
        vectors = iter(self._vectors([piece for pieces in split for piece in pieces]))
        blank: dict[str, Any] = {"label": None, "confidence": None, "probabilities": {}}
        return [self._answer(np.sum([next(vectors) for _ in pieces], 0)) if pieces else blank for pieces in split]

    def _cell(self, value: Any) -> str:
        plain = value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value
        return self.words["cell_text"](plain).replace("\r\n", "\n").replace("\r", "\n").strip()

    def _words_of(self, text: str) -> str:
        if self.settings["html_as_text"]:
            text = self.words["html_as_text"](text)
        return self.words["with_emoji_named"](text) if self.settings["names_emoji"] else text

    def _answer(self, vector: np.ndarray) -> dict[str, Any]:
        labels = self.settings["labels"]
        unit = vector / max(np.linalg.norm(vector), 1e-12)
        logits = (self.head["weight"] @ unit + self.head["bias"]).astype(float)
        if not np.isfinite(logits).all():
            raise FloatingPointError("The model gave NaN or an infinite score, and so no label. Export it again.")
        if self.settings["tags"]:
            chances = (1 + np.tanh(logits / 2)) / 2
            label = "; ".join(tag for tag, logit in zip(labels, logits, strict=True) if logit > 0) or "none"
            confidence = np.maximum(chances, 1 - chances).prod()
        else:
            chances = np.exp(logits - np.logaddexp.reduce(logits))
            label = labels[logits.argmax()]
            confidence = chances.max()
        probabilities = dict(zip(labels, chances.round(6).tolist(), strict=True))
        return {"label": label, "confidence": round(float(confidence), 6), "probabilities": probabilities}

    def _pieces(self, text: str) -> list[list[int]]:
        """The token ids of each. A text that is too long for all the pieces loses what comes before the last."""
        settings = self.settings
        most = settings["pieces"]
        characters = settings["piece_characters"]
        size = settings["piece_tokens"]
        if len(text) > most * characters:
            text = text[:characters] if most == 1 else text[: (most - 1) * characters] + text[-characters:]
        ids = self.tokenizer.encode(settings["prefix"] + text, add_special_tokens=False).ids
        if size is None:  # an encoder of word vectors reads any number
            return [ids]
        prefix = ids[: settings["prefix_tokens"]]
        ids = ids[settings["prefix_tokens"] :]
        if most == 1 or len(ids) <= settings["room"]:
            parts = [ids]
        elif (count := -(-len(ids) // size)) <= most:
            parts = [ids[len(ids) * number // count : len(ids) * (number + 1) // count] for number in range(count)]
        else:
            parts = [*(ids[number * size : (number + 1) * size] for number in range(most - 1)), ids[-size:]]
        opening, closing = settings["special_tokens"]
        return [(opening + prefix + part)[: settings["most_tokens"] - len(closing)] + closing for part in parts]

    def _vectors(self, pieces: list[list[int]]) -> list[np.ndarray]:
        vectors = dict[int, np.ndarray]()
        waiting = sorted(range(len(pieces)), key=lambda place: -len(pieces[place]))  # so that there is little padding
        while len(vectors) < len(pieces):
            width = max(1, len(pieces[waiting[len(vectors)]]))
            batch = waiting[len(vectors) : len(vectors) + max(1, TOKENS_AT_ONCE // width)]
            ids = np.array(
                [pieces[place] + [self.settings["padding"]] * (width - len(pieces[place])) for place in batch]
            )
            mask = np.arange(width) < np.array([[len(pieces[place])] for place in batch])
            inputs = {"input_ids": ids.astype(np.int64), "attention_mask": mask.astype(np.int64)}
            vectors.update(zip(batch, self.encoder.run(None, inputs)[0], strict=True))
        return [vectors[place] for place in range(len(pieces))]


def is_joined(text: str, fields: Sequence[str]) -> bool:
    """Say whether a text has every field already, each after its name at the start of a line."""
    places = [f"\n{text}".find(f"\n{name}: ") for name in fields]
    return places[0] == 0 and places == sorted(places)


def field_of(row: Mapping[str, Any], name: str) -> Any:
    """Find a field whatever its case and spacing. A name with dots may reach into nested objects."""
    if name in row:
        return row[name]
    for key in row:
        if spelling(str(key)) == spelling(name):
            return row[key]
    outer, dot, inner = name.partition(".")
    if dot and outer in row and row[outer] is None:
        return None
    if dot and isinstance(row.get(outer), Mapping):
        return field_of(row[outer], inner)
    raise ValueError(f"A row has no field {name!r}, only {list(row)!r:.200}. Add it, with null or None if it is empty.")


def spelling(name: str) -> str:
    return " ".join(name.replace("_", " ").strip("\ufeff").casefold().split())


def lines_as_they_come(stream: Any) -> Iterator[list[bytes]]:
    """Many at a time from a file, and one at a time from a program that waits for each answer."""
    rest = b""
    while chunk := stream.read1(1 << 16):
        *lines, rest = (rest + chunk).split(b"\n")
        yield lines
    yield rest.splitlines()  # the last line, or all of a file whose lines end with a carriage return alone


def text_of_line(model: Model, line: bytes) -> str:
    try:
        text = line.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"This line is not UTF-8: {line[:60]!r}. Save the texts as UTF-8.") from None
    if not (model.settings["fields"] and text.strip()):
        return text
    try:
        return model.text_of(json.loads(text, parse_int=str, parse_float=str))  # 1.10 was read as it is spelt
    except json.JSONDecodeError:
        raise ValueError(f"{text!r:.60} is not JSON. Give {model.takes}, as one JSON object a line.") from None


def main() -> None:
    if sys.argv[1:]:
        sys.exit(__doc__)
    model = Model()
    number = 0
    for lines in lines_as_they_come(sys.stdin.buffer):
        texts = []
        for line in lines:
            number += 1
            try:
                texts.append(text_of_line(model, line))
            except (TypeError, ValueError) as error:
                sys.exit(f"Line {number}: {error}")
        try:
            answers = model.predict_joined(texts)
        except FloatingPointError as error:
            sys.exit(str(error))
        for answer in answers:
            print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
