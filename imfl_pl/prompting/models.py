"""Which of a config's models is the frozen one, and whether it can serve a selector."""

from lightning.pytorch import LightningModule

from imfl_pl.annotators import Annotator, LocalAnnotator, OpenAIAnnotator
from imfl_pl.errors import InputError
from imfl_pl.prompting.base import OpenRun, Prompter
from imfl_pl.prompting.local import LocalPrompter
from imfl_pl.prompting.remote import RemotePrompter
from imfl_pl.selection import ActivePrompt, Selector
from imfl_pl.students import LoRAModule

_SHARED_WITH_THE_STUDENT = ("name", "prompt_format", "precision", "max_text_tokens", "load_in_4bit")


def frozen_model(student: LightningModule | None, llm: Annotator | None, use: str | None = None) -> Annotator | None:
    """Give the base model of a LoRA student, or else the LLM annotator. `use` insists on one: "model" or "llm"."""
    if isinstance(student, LoRAModule) and use != "llm":
        return LocalAnnotator(**{key: student.hparams[key] for key in _SHARED_WITH_THE_STUDENT})
    return None if use == "model" else llm


def prompter_for(model: Annotator | None, data: OpenRun, user: str) -> Prompter:
    """Wrap a model for prompting, or refuse in the name of the `user` that needs one."""
    if isinstance(model, LocalAnnotator):
        return LocalPrompter(model, data.seed)
    if isinstance(model, OpenAIAnnotator):
        return RemotePrompter(model, data)
    raise InputError(
        f"{user} needs a language model to prompt, and this config has none. Add `--model LoRAModule --model.name "
        "NAME`, or set `annotation.llm` to OpenAIAnnotator or LocalAnnotator. Check `icl.use`, if it is set."
    )


def prompter_of_selector(selector: Selector, model: Annotator | None, data: OpenRun, max_usd: float | None) -> Prompter:
    """Wrap the selector's own model or else `model`, and check it against what the selector needs."""
    name = type(selector).__name__
    task = data.task
    prompter = prompter_for(LocalAnnotator(selector.own_model) if selector.own_model else model, data, name)
    if selector.needs != "answers":
        prompter.require(name, causal=selector.needs == "perplexity")
    if isinstance(selector, ActivePrompt) and selector.measure == "variance" and task.labels:
        raise InputError(
            f"`measure` is variance, but the answers of {type(task).__name__} are no numbers. Use entropy."
        )
    prompter.prepare(task, max_usd)
    return prompter
