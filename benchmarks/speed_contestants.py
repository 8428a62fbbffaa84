"""One timed piece of work, by us or by a peer. `speed.py` runs each in a process of its own, to see its peak memory."""

import csv
import json
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from imfl_pl.items import Example, Item
from imfl_pl.lm import LanguageModel, PromptEncoder, kernels
from imfl_pl.lm.hardware import DTYPES
from imfl_pl.lm.packing import packed_length
from imfl_pl.lm.prompts import PromptFormat
from imfl_pl.tasks import Classification

EXAMPLES_A_STEP = 16
_JUDGED_TEXTS = 600
_JUDGES_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass
class Work:
    data_dir: str
    model: str
    precision: str
    device: str
    prompt_format: PromptFormat
    data: str
    kind: str
    contestant: str
    count: int  # items to score, or steps to train
    setting: dict[str, Any]
    requests: int | None = None  # a trial of lm-eval stops after so many

    def load(self, count: int) -> tuple[Classification, list[tuple[Item, str]]]:
        if self.data == "phrasebank":
            lines = Path(self.data_dir, "financial_phrasebank/Sentences_75Agree.txt").read_text("latin-1").splitlines()
            rows = [tuple(line.rsplit("@", 1)) for line in lines if "@" in line]
            instruction = "What is the sentiment of this financial news, from an investor's point of view?"
        else:
            with Path(self.data_dir, "banking77/test.csv").open(encoding="utf-8", newline="") as file:
                rows = [(row["text"], row["category"]) for row in csv.DictReader(file)]
            instruction = "What does this bank customer want?"
        task = Classification(instruction, sorted({label for _, label in rows}))
        random.Random(0).shuffle(rows)
        return task, [(Item(str(index), text.strip()), label) for index, (text, label) in enumerate(rows[:count])]

    def timed(self, action: Callable[[], Any]) -> tuple[float, Any]:
        start = self.now()
        result = action()
        return self.now() - start, result

    def now(self) -> float:
        if self.device != "cpu":
            torch.accelerator.synchronize()
        return time.perf_counter()


def matmul_rate(work: Work, width: int, inner: int) -> float:
    """The best FLOP/s seen on the model's own MLP shape, through the fastest kernel that we know of."""
    inputs, weight = (torch.randn(rows, width).to(work.device, DTYPES[work.precision]) for rows in (1024, inner))

    def multiply() -> None:
        for _ in range(10):
            kernels.product(inputs, weight)

    return 10 * 2 * 1024 * width * inner / min(work.timed(multiply)[0] for _ in range(20))


def share_of_matmul(work: Work, lm: LanguageModel, tokens: int, reads: int, passes: int, seconds: float) -> dict:
    """Counts the frozen matrices only. Attention and the adapter are taken as overhead."""
    config, head = lm.network.config, lm.network.get_output_embeddings().weight.numel()
    layers = lm.network.base_model.named_modules()
    sizes = {name: m.weight.numel() for name, m in layers if type(m) is torch.nn.Linear and "lora_" not in name}
    last_mlp = sum(size for name, size in sizes.items() if f".{config.num_hidden_layers - 1}.mlp." in name)
    flops = 2 * passes * (tokens * (sum(sizes.values()) - last_mlp) + reads * (last_mlp + head))
    rate = matmul_rate(work, config.hidden_size, config.intermediate_size)
    return {"gflops": flops / seconds / 1e9, "matmul_gflops": rate / 1e9}


def score_ours(work: Work) -> dict:
    task, rows = work.load(work.count + 2)
    lm = LanguageModel(PromptEncoder(work.model, work.prompt_format), work.precision, torch.device(work.device))
    *prompts, first, second = [task.prompt(item) for item, _ in rows]
    lm.score([first, second], None)
    seconds, scores = work.timed(lambda: lm.score(prompts, None))
    encoded = [lm.encoder.encode(prompt) for prompt in prompts]
    tokens = len(encoded[0].prefix) + sum(map(packed_length, encoded))
    reads = sum(packed_length(prompt) - len(prompt.body) + 1 for prompt in encoded)
    result = {"rate": work.count / seconds, "seconds": seconds, "first_scores": scores[0].sums}
    return result | share_of_matmul(work, lm, tokens, reads, 1, seconds)


def score_lm_eval(work: Work) -> dict:
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    task, rows = work.load(work.count)
    encoder = PromptEncoder(work.model, work.prompt_format)
    peer = HFLM(work.model, device=work.device, dtype=DTYPES[work.precision], **work.setting)
    # lm-eval would move the prompt's last newline into the answer. Given our tokens, it scores what we score.
    split = {}
    for item, _ in rows:
        prompt = task.prompt(item)
        encoded = encoder.encode(prompt)
        for label, answer in zip(task.labels, encoded.answers, strict=True):
            split[encoder.render(prompt), label + encoder.end_marker] = (
                list(encoded.prefix + encoded.body),
                list(answer),
            )
    peer._encode_pair = lambda context, continuation: split[context, continuation]
    requests = [Instance("loglikelihood", {}, pair, 0) for pair in split][: work.requests]
    peer.loglikelihood(requests[:1], disable_tqdm=True)
    seconds, scores = work.timed(lambda: peer.loglikelihood(requests, disable_tqdm=True))
    first = [total for total, _ in scores[: len(task.labels)]]
    return {"rate": len(requests) / len(task.labels) / seconds, "seconds": seconds, "first_scores": first}


def tune_ours(work: Work, soft_targets: Sequence[Sequence[float]] = ()) -> dict:
    from lightning.pytorch import Callback, Trainer

    from imfl_pl.encoders.embeddings import Embedder
    from imfl_pl.students import LoRAModule

    task, rows = work.load((work.count + 1) * EXAMPLES_A_STEP)
    targets = soft_targets or [task.target(label) for _, label in rows]
    examples = [Example(item, tuple(target), 1.0, "human") for (item, _), target in zip(rows, targets, strict=False)]
    student = LoRAModule(work.model, prompt_format=work.prompt_format, precision=work.precision, **work.setting)
    student.prepare(task, Embedder("unused"))
    ends: list[float] = []

    class Clock(Callback):
        def on_train_batch_end(self, *arguments: Any) -> None:
            ends.append(work.now())

    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    trainer = Trainer(accelerator=work.device, devices=1, max_epochs=1, gradient_clip_val=1, callbacks=Clock(), **quiet)
    trainer.fit(student, torch.utils.data.DataLoader(examples, EXAMPLES_A_STEP, collate_fn=list))
    seconds, timed = ends[-1] - ends[0], examples[EXAMPLES_A_STEP:]
    result = {"rate": len(timed) / seconds, "seconds": seconds}
    if soft_targets:  # the count of tokens below is that of one answer
        return result
    encoded = [student.lm.encoder.encode(task.prompt(example.item)) for example in timed]
    reads = sum(len(prompt.answers[example.label_index]) for prompt, example in zip(encoded, timed, strict=True))
    tokens = work.count * len(encoded[0].prefix) + sum(len(prompt.body) - 1 for prompt in encoded) + reads
    return result | share_of_matmul(work, student.lm, tokens, reads, 2, seconds)


def tune_soft(work: Work) -> dict:
    """Tune on a real judge's targets. It has the labels of a third of the texts, and no label's share is zero."""
    from imfl_pl.encoders.embeddings import Embedder
    from imfl_pl.fusion.evidence import UNANSWERED, Evidence
    from imfl_pl.fusion.judge import Judge
    from imfl_pl.fusion.neighbours import smoothed

    task, rows = work.load(_JUDGED_TEXTS)
    points = smoothed(Embedder(_JUDGES_ENCODER).embed([item.text for item, _ in rows]))
    nobody = np.full((len(rows), 1), UNANSWERED)
    human = nobody.copy()
    human[::3, 0] = [task.labels.index(label) for _, label in rows[::3]]
    verdicts = Judge(Evidence(points, human, nobody, len(task.labels))).verdicts[:, 0]
    return tune_ours(work, verdicts.tolist()) | {"likeliest_share": float(verdicts.max(1).mean())}


def tune_even(work: Work) -> dict:
    """Tune on the most diffuse targets there are, in which every label has the same share."""
    task, rows = work.load(_JUDGED_TEXTS)
    return tune_ours(work, np.full((len(rows), len(task.labels)), 1 / len(task.labels)).tolist())


def tune_trl(work: Work) -> dict:
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import AutoModelForCausalLM, TrainerCallback
    from trl import SFTConfig, SFTTrainer

    setting = dict(work.setting)
    size, warm_up = setting.pop("micro_batch"), setting.pop("warm_up_steps", 1)
    task, rows = work.load((work.count + warm_up) * EXAMPLES_A_STEP)
    encoder = PromptEncoder(work.model, work.prompt_format)
    records = []
    for item, label in rows:
        encoded = encoder.encode(task.prompt(item))
        prompt, answer = encoded.prefix + encoded.body, encoded.answers[task.labels.index(label)]
        records.append({"input_ids": prompt + answer, "completion_mask": [0] * len(prompt) + [1] * len(answer)})
    starts, ends = [], []

    class Clock(TrainerCallback):
        def on_step_begin(self, *arguments: Any, **options: Any) -> None:
            starts.append(work.now())

        def on_step_end(self, *arguments: Any, **options: Any) -> None:
            ends.append(work.now())

    config = SFTConfig(
        tempfile.mkdtemp(),
        per_device_train_batch_size=size,
        gradient_accumulation_steps=EXAMPLES_A_STEP // size,
        num_train_epochs=1,
        learning_rate=1e-3,
        completion_only_loss=True,
        gradient_checkpointing=False,
        bf16=False,  # the weights already have the type under test
        use_cpu=work.device == "cpu",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        **setting,
    )
    SFTTrainer(
        AutoModelForCausalLM.from_pretrained(work.model, dtype=DTYPES[work.precision]),
        config,
        train_dataset=Dataset.from_list(records),
        processing_class=encoder.tokenizer,
        peft_config=LoraConfig(task_type="CAUSAL_LM", r=8, lora_alpha=16, target_modules="all-linear"),
        callbacks=[Clock()],
    ).train()
    seconds = ends[-1] - starts[warm_up]
    return {"rate": work.count * EXAMPLES_A_STEP / seconds, "seconds": seconds}


if __name__ == "__main__":
    work = Work(**json.loads(sys.argv[1]))
    result = globals()[f"{work.kind}_{work.contestant}"](work)
    on_cpu = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    peak = on_cpu if work.device == "cpu" else torch.accelerator.max_memory_allocated()
    print("\n" + json.dumps(result | {"peak_gb": peak / 1e9, "threads": torch.get_num_threads()}))
