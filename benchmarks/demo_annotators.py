"""Local LLMs' accuracy on the demo's pool, each shown the nearest 3 of 30 examples. Its test set is not used."""

import argparse
import tempfile
import time

from imfl_pl.ledger.folder import RunFolder
from imfl_pl.loop.fit import fit_rounds
from imfl_pl.project.config import Config
from imfl_pl.project.settings import Settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    for model in parser.parse_args().models:
        arguments = ["--config", "demo", "--model", "EmbeddingProbe", "--annotation.llm.name", model]
        arguments += ["--acquisition.strategy", "Random", "--budget", "{human: 30, llm: 60, rounds: 1}"]
        settings, start = Settings(Config.of_arguments(arguments)), time.perf_counter()
        with tempfile.TemporaryDirectory() as run:
            fit_rounds(settings.model, settings.datamodule, callbacks=settings.callbacks, run_dir=run)
            with RunFolder(run).reading() as ledger:
                answers = [answer for answer in ledger.answers() if answer.question.source == "llm"]
        right = sum(answer.label == settings.datamodule.run.dataset.gold[answer.question.item.id] for answer in answers)
        print(f"{model}: {right} of {len(answers)} right, {time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
