"""What the page asks of an LLM, in the process for errands. Only plain data goes back, so the server loads no torch."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from imfl_pl.errors import InputError
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.project.config import Config
from imfl_pl.project.llm_settings import ChatSettings, key_variable
from imfl_pl.servers import chat_server, origin, typed_keys

if TYPE_CHECKING:
    from imfl_pl.rounds.annotate import AnnotationStep
    from imfl_pl.rounds.run import Run


def models(config: Config, url: str, key: str) -> list[str]:
    from imfl_pl.annotators.llms.openai.model_list import list_models

    _try_key(url, key)
    return list_models(chat_server(url, key_variable(config, url)))


def trial(config: Config, chat: ChatSettings, key: str) -> dict[str, Any]:
    from imfl_pl.annotators import OpenAIAnnotator
    from imfl_pl.experiments.pilot_trials import try_on_a_few

    _try_key(chat.url, key)
    llm = OpenAIAnnotator(**chat.arguments(config))
    with _looking(config) as (run, annotation):
        texts = chat.texts if isinstance(chat.texts, int) else None
        return asdict(try_on_a_few(run, annotation, llm, texts, chat.cap))


def agreement(config: Config, may_spend: bool) -> tuple[int, float | None] | None:
    """Check the LLM against the expert. If that costs money which it may not spend, give the texts and their price."""
    from imfl_pl.experiments.pilot_trials import AgreementPlan

    with _looking(config) as (run, annotation):
        if annotation.llm is None:
            raise InputError("No LLM is in use. Connect one under LLM.")
        plan = AgreementPlan(run, annotation, annotation.llm)
        usd = plan.price().usd
        if usd != 0 and not may_spend:
            return len(plan.items), usd
        plan.carry_out()
    return None


def _try_key(url: str, key: str) -> None:
    """Use a key for this errand alone, so that a wrong one never takes the place of one that works."""
    if key:
        typed_keys[origin(url)] = key
    elif not typed_keys.get(origin(url)):  # the server may no longer want one
        typed_keys.pop(origin(url), None)


@contextlib.contextmanager
def _looking(config: Config) -> Iterator[tuple[Run, AnnotationStep]]:
    """Open the run without holding it, and write nothing to its ledger."""
    from imfl_pl.console import unsaid
    from imfl_pl.project.settings import Settings

    folder = RunFolder(config.run_dir)
    with folder.reading() as ledger:
        with unsaid():  # the rounds have said what there is to say of the files
            settings = Settings(config, needs_a_student=False)
            settings.datamodule.task = ledger.state.build_task()  # as the page shows it
            run = settings.datamodule.open(folder, ledger, settings.seed, settings.reworded)
        yield run, settings.annotation
