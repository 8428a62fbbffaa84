"""How long a run waits for 800 LLM labels from a server that takes 200 ms a reply, with the default settings."""

import tempfile
import time
from collections.abc import Iterator

from datasets import Dataset

from benchmarks.fake_llm import FakeLLM
from imfl_pl import ActiveDataModule, Classification, EmbeddingProbe, fit_rounds
from imfl_pl.annotators import GoldLabels, Job, OpenAIAnnotator
from imfl_pl.callbacks import Annotation
from imfl_pl.items import Answer


class Timed(OpenAIAnnotator):
    seconds = 0.0

    def answer(self, job: Job) -> Iterator[Answer]:
        start = time.perf_counter()
        yield from super().answer(job)
        self.seconds += time.perf_counter() - start


def main() -> None:
    gold = {
        f"Order {number} was {'late' if number % 3 else 'fine'}": "bad" if number % 3 else "good"
        for number in range(1200)
    }
    pool = Dataset.from_dict({"text": list(gold), "label": list(gold.values())})
    task = Classification("How did it go?", ["good", "bad"])
    data = ActiveDataModule(pool, task, label_column="label", encoder="sentence-transformers/all-MiniLM-L6-v2")
    with FakeLLM(gold.__getitem__, seconds=0.2) as server, tempfile.TemporaryDirectory() as run:
        llm = Timed("fake", server.url)
        status = fit_rounds(EmbeddingProbe(), data, callbacks=[Annotation(GoldLabels(), llm)], run_dir=run)
    print(f"{status.labels['llm']} LLM labels in {llm.seconds:.1f} s of waiting, {llm.concurrency} requests at a time")


if __name__ == "__main__":
    main()
