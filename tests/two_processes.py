"""Runs that `test_processes.py` starts as one script, since each new process takes seconds to load torch."""

import json
import os
import sys
from pathlib import Path

from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.strategies import ModelParallelStrategy

from examples.own_module import after
from imfl_pl import ActiveDataModule, Classification, EmbeddingProbe, FreeText, InputError, LoRAModule, fit_rounds
from imfl_pl.annotators import GoldLabels, OpenAIAnnotator, Sheet
from imfl_pl.callbacks import Annotation, BudgetDecay
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.loop.trainer import default_trainer
from imfl_pl.students import TunedEncoder, weights


class Validated(LoRAModule):
    """Its shares are not noted, since every process validates on all the texts."""


def note(kind, values):
    with Path(f"{kind}-{os.environ.get('LOCAL_RANK', 0)}.jsonl").open("a") as file:
        file.write(json.dumps(values) + "\n")


def watch(kind, method, name):
    original = getattr(kind, method)

    def noting(self, values):
        if not isinstance(self, Validated):
            note(name, [getattr(value, "text", value) for value in values])
        return original(self, values)

    setattr(kind, method, noting)


def main(strategy, name, bert, encoder, layered, url, labels):
    begun = set()

    def run(folder, model, budget, task=None, annotation=None, test="test.csv", encoder=encoder, **options):
        task = task or Classification("Which team?", labels)
        data = ActiveDataModule("pool.csv", task, test, label_column="label", encoder=encoder, **options)

        def make_trainer():
            chosen = {"strategy": "ddp" if strategy == "ddp" else ModelParallelStrategy(), "accelerator": "cpu"}
            if isinstance(model, after.TicketClassifier):
                callbacks = [EarlyStopping("val_loss"), ModelCheckpoint(monitor="val_loss")]
                return Trainer(devices=2, max_epochs=2, callbacks=callbacks, enable_progress_bar=False, **chosen)
            if folder == "best":  # its worst epoch, which is its first, so that the last cannot pass for it
                callbacks = [ModelCheckpoint(f"{strategy}-saved", monitor="val_loss", mode="max")]
                return default_trainer(
                    model, data, callbacks, devices=2, max_epochs=2, logger=CSVLogger("logs"), **chosen
                )
            return default_trainer(model, data, devices=2, **chosen, **{"max_epochs": 1} if folder != "probe" else {})

        is_new = folder not in begun
        begun.add(folder)
        callbacks = [annotation or Annotation(GoldLabels()), budget]
        try:
            outcome = fit_rounds(
                model, data, make_trainer, callbacks=callbacks, run_dir=f"{strategy}-{folder}", seed=0
            ).state
        except InputError as error:
            outcome = str(error)
        note("outcomes" if is_new else "repeats", outcome)
        if folder == "best":
            note("tested", make_trainer().test(model, data, verbose=False)[0]["test_accuracy"])
        if not is_new:
            note("held", [value for part in weights.whole_state(model).values() for value in part.flatten().tolist()])

    # Few tokens in a pass, so that the processes make different numbers of passes.
    tuning = {"name": name, "precision": "fp32", "batch_tokens": 96, "gradient_checkpointing": strategy == "fsdp"}
    llm = OpenAIAnnotator("fake", url, usd_per_million_input=1.0, usd_per_million_output=1.0)
    run("lora", LoRAModule(**tuning), BudgetDecay(13, 20, rounds=2), annotation=Annotation(GoldLabels(), llm))
    run("lora", LoRAModule(**tuning), BudgetDecay(13, 20, rounds=2), annotation=Annotation(GoldLabels(), llm))
    run("one", LoRAModule(**tuning), BudgetDecay(1, rounds=1), FreeText("?", max_answer_tokens=4), test="one.csv")
    run("probe", EmbeddingProbe(), BudgetDecay(24, rounds=2))
    run("best", Validated(**tuning), BudgetDecay(13, rounds=1))
    if strategy == "fsdp":
        return
    run("tuned", TunedEncoder(precision="fp32"), BudgetDecay(12, rounds=1), encoder=layered)
    run("sheet", EmbeddingProbe(), BudgetDecay(4, rounds=1), annotation=Annotation(Sheet()))
    run("refused", EmbeddingProbe(), BudgetDecay(4000))
    seed_everything(0, verbose=False)
    after.LABELS = labels
    run("own", after.TicketClassifier(bert), BudgetDecay(20, rounds=2), collate=after.collate)


if __name__ == "__main__":
    watch(Embedder, "_encode", "embedded")
    watch(LoRAModule, "losses", "trained")
    watch(LoRAModule, "score_items", "scored")
    for strategy in ("fsdp", "ddp"):
        main(strategy, *json.loads(sys.argv[1]))
