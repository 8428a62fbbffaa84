"""Parts of a user's own, written against release ab53d21, where this file runs as it stands. Do not update it."""

import torch
from imfl_pl.metrics import Scores

from imfl_pl import ActiveDataModule, Classification, LoRAModule, fit_rounds
from imfl_pl.annotators import Annotator, GoldLabels
from imfl_pl.callbacks import Acquisition, Annotation, BudgetDecay
from imfl_pl.items import Answer, Prompt
from imfl_pl.loop import default_trainer
from imfl_pl.selection import Picks, Selector
from imfl_pl.students import Student
from imfl_pl.targets import Targets
from imfl_pl.tasks import Task

LABELS = ["billing", "shipping", "other"]
calls = []


class Teams(Task):
    def __init__(self, instruction="Which team?"):
        super().__init__(instruction)
        self.labels = LABELS

    @property
    def how_to_fill_in(self):
        return "Write a team."

    def match(self, name, text=""):
        return name if name in LABELS else None

    def fault(self, name, text=""):
        return "no such team"

    def parse(self, reply, label_map=None, text=""):
        return self.match(reply)

    def prompt(self, item):
        return Prompt(self.instruction, item.text, tuple(LABELS))

    def metrics(self, given, truth):
        return dict.fromkeys(("accuracy", "f1_weighted"), sum(map(str.__eq__, given, truth)) / len(truth))

    def lesson(self, example):
        calls.append("Teams.lesson")
        return super().lesson(example)


class Noting:
    def lesson(self, example):
        calls.append("Noting.lesson")
        return super().lesson(example)


class NotedTeams(Noting, Classification):
    pass


class First(Selector):
    def pick(self, candidates, human, llm, rng):
        calls.append("First.pick")
        order = candidates.available[candidates.confidence(candidates.available).argsort(kind="stable")].tolist()
        return Picks(order[:human], order[human : human + llm])


class Counting(Annotator):
    def __init__(self):
        self.host = "mine"

    def prepare(self, task, pool, max_usd):
        self.size = len(pool)

    def answer(self, job):
        job.ledger.set("my_count", job.ledger.get("my_count", 0) + len(job.questions))
        for question in job.questions:
            yield Answer(question, "other", "counting", prompt=job.prompt(question).body)


class PeopleOnly(Targets):
    def examples(self, answers, task):
        calls.append("PeopleOnly.examples")
        return super().examples([answer for answer in answers if answer.question.source == "human"], task)


class Linear(Student):
    def __init__(self, rate=0.5):
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.head = torch.nn.LazyLinear(len(LABELS))

    def prepare(self, task, embedder):
        super().prepare(task, embedder)
        self.head(torch.from_numpy(embedder.embed(["width"])))

    @property
    def identity(self):
        return {}

    def trainer_defaults(self, examples, unseen):
        return {"max_epochs": 20}

    def on_train_start(self):
        data = self.trainer.datamodule
        assert data.ledger.labels() and data.folder.path.is_dir() and data.dataset.pool and data.seed == 0
        assert {example.source for example in data.training} == {"human"}
        assert len(data.human_examples()) == len(data.training) < len(data.trainable_labels())

    def losses(self, batch):
        targets = torch.tensor([self.task.lesson(example)[1] for example in batch])
        return torch.nn.functional.cross_entropy(self.score_items(batch).logits, targets, reduction="none")

    def score_items(self, items):
        logits = self.head(torch.from_numpy(self.embedder.embed([item.text for item in items])))
        return Scores(logits, logits.log_softmax(-1).amax(-1))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.hparams.rate)


def main(pool, encoder, language_model):
    """The status of three runs, in the folders 0, 1 and 2."""
    lora = {"name": language_model, "precision": "fp32"}
    for number, (model, task) in enumerate(
        [(Linear(), Teams()), (LoRAModule(**lora), Teams()), (LoRAModule(**lora), NotedTeams("Which team?", LABELS))]
    ):
        data = ActiveDataModule(pool, task, test_fraction=0.2, label_column="label", encoder=encoder)
        data.targets = PeopleOnly()
        callbacks = [Acquisition(First()), Annotation(GoldLabels(), Counting()), BudgetDecay(24, 6, rounds=2)]

        def make_trainer(model=model, data=data):
            return default_trainer(model, data, **{"max_epochs": 1} if isinstance(model, LoRAModule) else {})

        calls.clear()
        yield fit_rounds(model, data, make_trainer, callbacks=callbacks, run_dir=str(number), seed=0)
