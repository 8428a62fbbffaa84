"""Labels texts with the model in this folder. It needs `pip install onnxruntime tokenizers numpy`.

python predict.py < texts.txt       # one text a line in, and one line of JSON for each out

from predict import Model
Model().predict(["a text", "another"])
"""

import json
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

TOKENS_AT_ONCE = 512
SLOWER_WHEN_FUSED = ["SkipLayerNormFusion"]


class Model:
    def __init__(self, folder: str | Path = Path(__file__).parent, threads: int = 0) -> None:
        """With `threads` at 0, it uses every core."""
        folder, options = Path(folder), onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.settings = json.loads((folder / "settings.json").read_text(encoding="utf-8"))
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.encoder = onnxruntime.InferenceSession(
            folder / "model.onnx", options, ["CPUExecutionProvider"], disabled_optimizers=SLOWER_WHEN_FUSED
        )
        self.head = dict(np.load(folder / "head.npz"))

    def predict(self, texts: Sequence[str]) -> list[dict[str, Any]]:
        """For each text: its `label`, the `confidence` in it, and the `probabilities` of all. A blank gets None."""
        if isinstance(texts, str):
            raise TypeError("predict takes a list of texts. For one text, give [text].")
        split = [self._pieces(text.strip()) if text.strip() else [] for text in texts]
        vectors = iter(self._vectors([piece for pieces in split for piece in pieces]))
        blank: dict[str, Any] = {"label": None, "confidence": None, "probabilities": {}}
        return [self._answer(np.sum([next(vectors) for _ in pieces], 0)) if pieces else blank for pieces in split]

    def _answer(self, vector: np.ndarray) -> dict[str, Any]:
        labels, unit = self.settings["labels"], vector / max(np.linalg.norm(vector), 1e-12)
        logits = (self.head["weight"] @ unit + self.head["bias"]).astype(float)
        if self.settings["tags"]:
            chances = (1 + np.tanh(logits / 2)) / 2
            label = "; ".join(tag for tag, logit in zip(labels, logits, strict=True) if logit > 0) or "none"
            confidence = np.maximum(chances, 1 - chances).prod()
        else:
            chances = np.exp(logits - np.logaddexp.reduce(logits))
            label, confidence = labels[logits.argmax()], chances.max()
        probabilities = dict(zip(labels, chances.round(6).tolist(), strict=True))
        return {"label": label, "confidence": round(float(confidence), 6), "probabilities": probabilities}

    def _pieces(self, text: str) -> list[str]:
        """A long text is read in even pieces. If it is too long for them all, it loses what comes before the last."""
        most, room, characters = (self.settings[key] for key in ("pieces", "room", "piece_characters"))
        if most == 1:
            return [text[:characters]]
        if len(text) > most * characters:
            text = text[: (most - 1) * characters] + text[-characters:]
        starts = [start for start, _ in self.tokenizer.encode(text, add_special_tokens=False).offsets]
        if not room or len(starts) <= room:
            return [text]
        size = self.settings["piece_tokens"]
        if (count := -(-len(starts) // size)) <= most:
            cuts = [0, *(starts[len(starts) * number // count] for number in range(1, count)), len(text)]
            return [text[start:end] for start, end in pairwise(cuts)]
        cuts = [0, *starts[size : most * size : size]]
        return [*(text[start:end] for start, end in pairwise(cuts)), text[starts[-size] :]]

    def _vectors(self, pieces: list[str]) -> list[np.ndarray]:
        tokens, vectors = list(map(self._tokens, pieces)), dict[int, np.ndarray]()
        waiting = sorted(range(len(pieces)), key=lambda place: -len(tokens[place]))  # so that there is little padding
        while len(vectors) < len(pieces):
            width = max(1, len(tokens[waiting[len(vectors)]]))
            batch = waiting[len(vectors) : len(vectors) + max(1, TOKENS_AT_ONCE // width)]
            ids = np.array(
                [tokens[place] + [self.settings["padding"]] * (width - len(tokens[place])) for place in batch]
            )
            mask = np.arange(width) < np.array([[len(tokens[place])] for place in batch])
            inputs = {"input_ids": ids.astype(np.int64), "attention_mask": mask.astype(np.int64)}
            vectors.update(zip(batch, self.encoder.run(None, inputs)[0], strict=True))
        return [vectors[place] for place in range(len(pieces))]

    def _tokens(self, piece: str) -> list[int]:
        encoding = self.tokenizer.encode(self.settings["prefix"] + piece, add_special_tokens=False)
        if most := self.settings["most_tokens"]:  # None for an encoder of word vectors, which has no marks either
            encoding.truncate(most - self.tokenizer.num_special_tokens_to_add(False))
            encoding = self.tokenizer.post_process(encoding)
        return encoding.ids


def lines_as_they_come(stream: Any) -> Iterator[list[bytes]]:
    """Many at a time from a file, and one at a time from a program that waits for each answer."""
    rest = b""
    while chunk := stream.read1(1 << 16):
        *lines, rest = (rest + chunk).split(b"\n")
        yield lines
    yield [rest] if rest else []


def main() -> None:
    if sys.argv[1:]:
        sys.exit(__doc__)
    model = Model()
    for lines in lines_as_they_come(sys.stdin.buffer):
        try:
            texts = [line.decode("utf-8-sig") for line in lines]
        except UnicodeDecodeError as error:
            sys.exit(f"This line is not UTF-8: {error.object[:60]!r}. Save the texts as UTF-8.")
        for answer in model.predict(texts):
            print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
