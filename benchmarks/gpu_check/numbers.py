"""Our scores and gradients beside those of transformers and peft alone, one answer at a time."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from peft import get_peft_model
from transformers import AutoModelForCausalLM

from benchmarks.gpu_check.parts import tickets
from imfl_pl import LoRAModule
from imfl_pl.items import Prompt
from imfl_pl.lm.prompts import Encoded

_TEXTS = 4


@dataclass(frozen=True)
class Errors:
    """Each is a share."""

    scores: float  # of how much a score varies from text to text
    searched_scores: float  # the same, of the best-first search
    gradients: float  # of the gradient's length


def errors(student: LoRAModule) -> Errors:
    lm, by_label = student.lm, tickets()
    answers = tuple(f"{first} or {second}" for first in by_label for second in by_label if first != second)
    texts = [own[0] for own in by_label.values()][:_TEXTS]
    prompts = [lm.encoder.encode(Prompt("Which team should answer?", text, answers)) for text in texts]
    plain = _plain_twin(student)
    with torch.no_grad():
        expected = torch.tensor([[_plain_sum(plain, one, index) for index in range(len(answers))] for one in prompts])
    spread = (expected - expected.mean(0)).norm()
    scored, searched = (
        torch.tensor([one.sums for one in found])
        for found in (lm.score(prompts, None), lm.likeliest(prompts, 0, 1, None))
    )
    lm.losses(prompts, torch.eye(_TEXTS, len(answers)).tolist()).sum().backward()
    for index, prompt in enumerate(prompts):
        (-_plain_sum(plain, prompt, index)).backward()
    ours, theirs = (torch.cat([weight.grad.flatten() for weight in _adapter(model)]) for model in (lm, plain))
    gaps = ((scored - expected).norm() / spread, (searched - expected).norm() / spread)
    return Errors(*map(float, gaps), float((ours - theirs).norm() / theirs.norm()))


def _plain_twin(student: LoRAModule) -> Any:
    """Both get the same random adapter, since a new one does nothing and leaves half its gradients at zero."""
    network = student.lm.network
    options = {"dtype": network.dtype, "device_map": network.device, "attn_implementation": "sdpa"}
    if student.hparams["load_in_4bit"]:
        options["quantization_config"] = network.config.quantization_config
    plain = AutoModelForCausalLM.from_pretrained(student.hparams["name"], **options)
    get_peft_model(plain, copy.deepcopy(network.peft_config["default"]))
    torch.manual_seed(0)
    for ours, theirs in zip(_adapter(network), _adapter(plain), strict=True):
        theirs.data.copy_(ours.data.normal_(std=0.02))
    return plain.train()  # it has no dropout, and 4-bit weights on a CPU then stay fit for gradients


def _adapter(model: torch.nn.Module) -> list[Any]:
    return [weight for weight in model.parameters() if weight.requires_grad]


def _plain_sum(network: Any, prompt: Encoded, index: int) -> torch.Tensor:
    answer = prompt.answers[index]
    tokens = torch.tensor([prompt.prefix + prompt.body + answer], device=network.device)
    logits = network(input_ids=tokens[:, :-1], use_cache=False).logits[0, -len(answer) :]
    return logits.float().log_softmax(-1).gather(1, tokens[0, -len(answer) :, None]).sum()
