"""A causal language model tuned with LoRA."""

import functools
import json
import shutil
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from lightning.pytorch.strategies import ModelParallelStrategy
from lightning.pytorch.trainer.states import TrainerStatus
from lightning.pytorch.utilities.types import OptimizerLRScheduler

from imfl_pl import words
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.errors import STUDENT, InputError, filled, require_at_least
from imfl_pl.items import Example, Item, Prompt
from imfl_pl.lm import LanguageModel, PromptEncoder, hardware, kernels, search
from imfl_pl.lm.hardware import Precision
from imfl_pl.lm.prompts import PromptFormat
from imfl_pl.pool.text_limits import TextLimit
from imfl_pl.students.base import Student
from imfl_pl.students.drawn_answers import drawn_shares
from imfl_pl.students.prediction import Curriculum, Scores
from imfl_pl.students.schedule import rising_then_falling, trainer_arguments
from imfl_pl.tables.cells import HOW_TO_JOIN
from imfl_pl.tasks import Tags, Task

_EXAMPLES_TO_SEE = 600  # in a fit; a small labelled set gets more epochs
_MOST_EPOCHS = 20


class LoRAModule(Student):
    """Any Hugging Face causal LM with a peft LoRA adapter. It scores fixed labels, so it can give no other.

    Args:
        name: A Hugging Face id or a folder.
        rank: LoRA's rank.
        alpha: LoRA's scale is alpha / rank.
        dropout: On the adapter's input.
        target_modules: `all-linear`, or the names of the layers to adapt. Null is peft's choice for the family.
        learning_rate: AdamW's peak rate. It falls linearly to zero in each fit.
        weight_decay: AdamW's.
        warmup_steps: The warm-up of each fit, but at most a tenth of its steps.
        batch_size: Examples in a step, of all the processes together.
        prompt_format: `auto` uses the model's chat template if it has one, and dolly's format if not. `plain` is the
            shortest, and suits a model that has had no instruction tuning, with fixed labels.
        max_text_tokens: A longer text is cut. The instruction and the answer never are.
        precision: The frozen weights' type. `auto` suits the machine. The adapter is always fp32.
        batch_tokens: Tokens in one pass, which bounds memory. Unset: 1,024 on a CPU and 2,048 on a GPU.
        gradient_checkpointing: Save memory by computing each layer twice.
        load_in_4bit: Quantise the frozen weights; needs the `four-bit` extra.
    """

    lessons = Curriculum(few=400, with_pool=600)

    def __init__(
        self,
        name: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
        rank: int = 8,
        alpha: float = 16.0,
        dropout: float = 0.0,
        target_modules: str | list[str] | None = "all-linear",
        learning_rate: float = 1e-3,
        weight_decay: float = 0.0,
        warmup_steps: int = 100,
        batch_size: int = 16,
        prompt_format: PromptFormat = "auto",
        max_text_tokens: int = 512,
        precision: Precision = "auto",
        batch_tokens: int | None = None,
        gradient_checkpointing: bool = False,
        load_in_4bit: bool = False,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        for key in ("rank", "batch_size", "max_text_tokens", "batch_tokens"):
            require_at_least(f"model.{key}", self.hparams[key], 1)
        for key in ("alpha", "dropout", "learning_rate", "weight_decay", "warmup_steps"):
            require_at_least(f"model.{key}", self.hparams[key], 0)
        self.batch_size = batch_size
        self.strict_loading = False  # checkpoints hold the adapter alone; `on_load_checkpoint` checks them
        self._lm: LanguageModel | None = None

    @functools.cached_property
    def encoder(self) -> PromptEncoder:
        """What turns a prompt into tokens. It loads no weights."""
        return self._new_encoder(closes_thinking=True)

    @property
    def lm(self) -> LanguageModel:
        """The language model with its adapter, which loads on first use."""
        self.configure_model()
        assert self._lm is not None
        return self._lm

    @property
    def identity(self) -> dict[str, Any]:
        keys = ("name", "rank", "alpha", "target_modules", "prompt_format")
        identity = {key: self.hparams[key] for key in keys}
        identity["prompt"] = self.task.prompt(Item("", "")).prefix
        if self.encoder.would_think and self.encoder.closes_thinking:
            identity["thinking"] = "closed"
        return identity

    def read_as(self, identity: Mapping[str, Any]) -> None:
        if "thinking" not in identity and self.encoder.would_think:  # as earlier releases trained it
            self.encoder = self.lm.encoder = self._new_encoder(closes_thinking=False)

    def prepare(self, task: Task, embedder: Embedder) -> None:
        super().prepare(task, embedder)
        if self.encoder.is_seq2seq:
            raise InputError(f"`model.name` is {self.hparams.name}, an encoder-decoder. Choose a causal LM to tune.")
        answers = self.encoder.encode(task.prompt(Item("", "text")), task.max_answer_tokens).answers
        # A search bounds the answers' own sums, and so not what a subclass makes of them.
        as_summed = type(task).logits is Task.logits and type(self).score_items is LoRAModule.score_items
        self.searches = as_summed and task.takes_one_choice and search.trunk(answers) is not None

    def text_limit(self) -> TextLimit:
        return self.encoder.text_limit(filled("The {}", STUDENT), "model.max_text_tokens")

    def trainer_defaults(self, examples: int, unseen: int) -> dict[str, Any]:
        # A fit goes on from the last one's weights, so its length follows the new labels and not all of them.
        defaults = trainer_arguments(max(_EXAMPLES_TO_SEE, 2 * unseen), examples, _MOST_EPOCHS)
        device = hardware.default_device()
        dtype = hardware.choose_dtype(self.hparams.precision, device, self.encoder.config.dtype)
        # For its gradient scaling. On a CPU, Lightning would put bf16 in its place, which fp16 weights cannot take.
        if dtype == torch.float16 and device.type != "cpu":
            defaults["precision"] = "16-mixed"
        return defaults

    def configure_model(self) -> None:
        """Load the base model, once for all rounds."""
        if self._lm is not None:
            return
        from peft import LoraConfig, get_peft_model

        settings = self.hparams
        strategy = self._trainer and self.trainer.strategy  # it has no Trainer when it only predicts
        device = strategy.root_device if strategy else None
        shards = isinstance(strategy, ModelParallelStrategy)
        if shards and settings.load_in_4bit:
            raise InputError("`model.load_in_4bit` is true, but such weights cannot be sharded. Use the strategy ddp.")
        lm = LanguageModel(
            self.encoder, settings.precision, device, settings.batch_tokens, settings.load_in_4bit, to_be_sharded=shards
        )
        config = LoraConfig(
            task_type="CAUSAL_LM",
            r=settings.rank,
            lora_alpha=settings.alpha,
            lora_dropout=settings.dropout,
            target_modules=settings.target_modules,
            fan_in_fan_out=lm.network.config.model_type == "gpt2",
        )
        try:
            # peft adapts the network in place. Its wrapper is kept out of the module tree, and only serves to save.
            self.__dict__["_peft"] = get_peft_model(lm.network, config)
        except ValueError as error:
            raise InputError(f"`model.target_modules` does not suit {settings.name}: {error}") from error
        if settings.gradient_checkpointing:
            lm.network.activation_checkpointing_enable({"use_reentrant": False})
        kernels.speed_up(lm.network)
        kernels.keep_4bit_trainable(lm.network)
        if shards and device:
            lm.shard(device)
        self._lm = lm.train()  # transformers loads in evaluation mode, and Lightning would leave it so

    def losses(self, batch: Sequence[Example]) -> torch.Tensor:
        prompts, shares = zip(*map(self._training_prompt, batch), strict=True)
        return self.lm.losses(prompts, shares, in_pairs=self._learns_only_yes_or_no())

    def _learns_only_yes_or_no(self) -> bool:
        """Say whether the loss leaves out the rest of a tag's answers.

        They start with its name, and a short fit would be spent on learning to spell the names.
        The published method keeps the loss on every token of an answer.
        """
        data = self._trainer and self.trainer.datamodule  # type: ignore[attr-defined]
        return type(self.task).logits is Tags.logits and not getattr(data, "is_as_published", False)

    def _training_prompt(self, example: Example) -> tuple[Prompt, Sequence[float]]:
        prompt, shares = self.task.training_prompt(example)
        if not self.task.takes_one_choice:
            return prompt, shares
        # The draw depends on the fit's seed, the step and the text, and not on which process has that text.
        rng = np.random.default_rng([torch.initial_seed(), self.global_step, zlib.crc32(example.item.id.encode())])
        return prompt, drawn_shares(shares, rng)

    def score_items(self, items: Sequence[Item]) -> Scores | torch.Tensor | list[tuple[str, float]]:
        prompts = [self.task.prompt(item) for item in items]
        if not self.task.labels:
            return [(one.text, one.confidence) for one in self.lm.generate(prompts, self.task.max_answer_tokens)]
        scores = self.lm.score(prompts)
        logits = torch.tensor([self.task.logits(one.sums, item.text) for one, item in zip(scores, items, strict=True)])
        if not self.task.takes_one_choice:  # the published confidence is that of one answer, which tags do not have
            return logits
        return Scores(logits, torch.tensor([one.confidence for one in scores]))

    def score_likeliest(self, items: Sequence[Item], temperature: float) -> torch.Tensor:
        """Give logits that are exact for the likeliest label at that temperature, and may be estimates for others."""
        scores = self.lm.likeliest([self.task.prompt(item) for item in items], temperature=temperature)
        return torch.tensor([one.sums for one in scores])

    def on_train_start(self) -> None:
        hardware.hold_freed_memory(self.device.type == "cpu")

    def on_train_end(self) -> None:
        hardware.hold_freed_memory(False)

    def cpu(self) -> Self:
        """Keep the weights in place when Lightning calls this after a fit, since the round and next fit need them."""
        is_fitting = self._trainer is not None and self._trainer.state.status == TrainerStatus.RUNNING
        return self if is_fitting else super().cpu()

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = torch.optim.AdamW(
            [parameter for parameter in self.parameters() if parameter.requires_grad],
            lr=self.hparams.learning_rate,
            weight_decay=self.hparams.weight_decay,
            foreach=True,
        )
        return rising_then_falling(optimizer, self.trainer, self.hparams.warmup_steps)

    def save_pretrained(
        self, folder: Path, merged: bool = False, temperature: float = 1.0, fields: Sequence[str] = ()
    ) -> None:
        """Write a peft adapter or a whole model, with the tokenizer, and the prompt and labels in `imfl.json`.

        `fields` are the columns that were joined into each text. Merging changes this module's base weights for good.
        """
        encoder = self.lm.encoder
        (self._peft.merge_and_unload() if merged else self._peft).save_pretrained(folder)  # type: ignore[operator, union-attr]
        encoder.tokenizer.save_pretrained(folder)
        prompt = self.task.prompt(Item("", "\0"))
        before, _, after = encoder.render(prompt).rpartition("\0")
        usage = {
            "labels": self.task.labels,
            "answers": [encoder.before_answer + answer for answer in prompt.answers],
            "before_text": before,
            "after_text": after,
            "end_marker": encoder.end_marker,
            "add_special_tokens": not encoder.is_chat,
            "max_text_tokens": encoder.max_text_tokens,
            "temperature": temperature,
            "fields": list(fields),
            "html_as_text": not self.task.keeps_html,
        }
        shutil.copyfile(words.__file__, folder / "words.py")
        if fields:
            usage["how_to_join"] = HOW_TO_JOIN
        (folder / "imfl.json").write_text(json.dumps(usage, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")

    def _new_encoder(self, closes_thinking: bool) -> PromptEncoder:
        settings = self.hparams
        return PromptEncoder(
            settings.name, settings.prompt_format, settings.max_text_tokens, closes_thinking=closes_thinking
        )
