"""What a LoRA student learns from a soft target among many labels, and from tags."""

import numpy as np
import pytest
import torch

from imfl_pl import ActiveDataModule
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.items import Example, Item
from imfl_pl.lm import LanguageModel
from imfl_pl.loop.fit import default_trainer
from imfl_pl.students import LoRAModule
from imfl_pl.students.drawn_answers import drawn_shares
from imfl_pl.targets import TwoMeans
from imfl_pl.tasks import Classification, Tags


@pytest.mark.parametrize("likeliest", [0.9, 0.5, 0.3, 0.0])
def test_two_answers_are_drawn_and_are_right_on_average(likeliest):
    rng = np.random.default_rng(0)
    shares = [likeliest, *(1 - likeliest) * rng.dirichlet(np.ones(11))]
    drawn = np.array([drawn_shares(shares, rng) for _ in range(4000)])
    assert np.count_nonzero(drawn, 1).max() == 2
    assert drawn.sum(1) == pytest.approx(1)
    assert drawn.mean(0) == pytest.approx(shares, abs=0.015)


@pytest.mark.parametrize("shares", [[0.5, 0.3, 0.2], [0, 0, 1, 0, 0], [0, 0.4, 0.6, 0]])
def test_a_few_answers_are_kept_as_they_are(shares):
    assert drawn_shares(shares, np.random.default_rng(0)) == shares


def test_a_step_runs_two_answers_of_each_text_whatever_else_is_in_its_batch(tiny_model, monkeypatch):
    task = Classification("Which?", [f"team {number}" for number in range(30)])
    student = LoRAModule(tiny_model(), precision="fp32")
    student.prepare(task, Embedder("unused"))
    batch = [Example(Item(f"t{number}", "late parcel"), (1 / 30,) * 30, 1.0, "llm") for number in range(8)]
    counts = []
    answer_sums = LanguageModel._answer_sums

    def counting(lm, prompts):
        counts.extend(len(prompt.answers) for prompt in prompts)
        return answer_sums(lm, prompts)

    monkeypatch.setattr(LanguageModel, "_answer_sums", counting)
    torch.manual_seed(1)
    together = student.losses(batch).tolist()
    assert max(counts) == 2
    assert len({round(loss, 3) for loss in together}) > 4
    assert student.losses(batch[4:]).tolist() == pytest.approx(together[4:], abs=1e-3)
    torch.manual_seed(2)
    assert student.losses(batch).tolist() != pytest.approx(together, abs=1e-3)


@pytest.mark.parametrize("target", [(1.0, 0.0), (0.8, 0.3)])
def test_the_loss_of_tags_is_that_of_their_yes_or_no_alone(tiny_model, target):
    task = Tags("What about?", ["a tag with a long name", "refund"])
    student = LoRAModule(tiny_model(), precision="fp32")
    student.prepare(task, Embedder("unused"))
    item = Item("t", "late parcel")
    expected = torch.nn.functional.binary_cross_entropy_with_logits(student.score_items([item]), torch.tensor([target]))
    assert student.losses([Example(item, target, 1.0, "human")]).item() == pytest.approx(expected.item(), abs=1e-4)


@pytest.mark.parametrize(("targets", "epochs"), [(None, 20), (TwoMeans(), 5)])
def test_few_labels_get_many_epochs_except_in_the_published_method(tiny_model, tmp_path, monkeypatch, targets, epochs):
    monkeypatch.chdir(tmp_path)
    data = ActiveDataModule("pool.csv", Classification("Which?", ["a", "b"]), targets=targets)
    data.plan.training = [Example(Item("t", "late parcel"), (1.0, 0.0), 1.0, "human")] * 30
    assert default_trainer(LoRAModule(tiny_model()), data).max_epochs == epochs
