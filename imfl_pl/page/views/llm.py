"""The LLM view: connecting an LLM, trying it on a few texts, and going on without it. No reply holds a key."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from imfl_pl.console import dollars
from imfl_pl.errors import InputError
from imfl_pl.items import item_ids
from imfl_pl.ledger.budget import open_round
from imfl_pl.ledger.cap import as_limit, keep_cap, pilot_spending, standing_cap
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.page import llm_errands
from imfl_pl.page.asking_first import ask_first, costs_of_training
from imfl_pl.page.handlers import Fields, Json, Routes, field
from imfl_pl.page.keys import system_keyring
from imfl_pl.page.site import NotReady, Site
from imfl_pl.page.worker import WorkerJob
from imfl_pl.pool.room import check_budget
from imfl_pl.project.config import Config
from imfl_pl.project.llm_settings import PAUSED, ChatSettings, chat_settings, key_variable, llm_class
from imfl_pl.servers import OPENAI_URL, chat_server, checked_host, holds_a_key, is_on_this_machine, origin
from imfl_pl.status.advice import texts_left_out

_LONGEST = {"address": 500, "model's name": 200, "key": 4000}  # in characters
_DEAREST = 10**6  # dollars, as a price or a cap
_OTHER_KINDS = {
    "LocalAnnotator": "A model that runs inside imfl, on this computer",
    "ReplayAnnotator": "Recorded answers, which are read from a file",
}


@dataclass(frozen=True)
class Provider:
    """A server whose address the page knows."""

    name: str
    url: str
    is_local: bool = False  # any other wants a key


PROVIDERS = (
    Provider("OpenAI", OPENAI_URL),
    Provider("Google Gemini", "https://generativelanguage.googleapis.com/v1beta/openai"),
    Provider("Groq", "https://api.groq.com/openai/v1"),
    Provider("OpenRouter", "https://openrouter.ai/api/v1"),
    Provider("Ollama", "http://127.0.0.1:11434/v1", is_local=True),
    Provider("llama.cpp", "http://127.0.0.1:8080/v1", is_local=True),
    Provider("LM Studio", "http://127.0.0.1:1234/v1", is_local=True),
)


def llm(site: Site, person: str, fields: Fields) -> Json:
    config = site.config.current()
    chat = chat_settings(config)
    kind = llm_class(config)
    view: Json = {"providers": list(map(asdict, PROVIDERS)), "has_keyring": system_keyring() is not None}
    with site.lock:
        ledger = site.ledger
        return view | {
            "chat": chat and asdict(chat) | {"key": _key_place(site, config, chat.url)},
            "other": kind and not chat and _OTHER_KINDS.get(kind, f"An LLM that a programmer has set up ({kind})"),
            "is_paused": bool(config.given.get(PAUSED)),
            "answered": ledger.spent("llm"),
            "planned": ledger.state.budget.llm,
            "left_out": _left_out(ledger),
            "of_earlier_llms": _of_earlier_llms(ledger),
            "usd": _spent_usd(ledger),
            "cap": as_limit(standing_cap(ledger)),
        }


def models(site: Site, person: str, fields: Fields) -> Json:
    config = site.config.current()
    url = _address(fields)
    names = site.errands.result(fields, llm_errands.models, config, url, _key(site, config, url, fields))
    if not names:
        raise InputError("That server lists no models. Check the address, or type the model's name.")
    return {"models": names}


def trial(site: Site, person: str, fields: Fields) -> Json:
    config = site.config.current()
    with site.lock:
        chat = _chosen(site, fields)
    key = _key(site, config, chat.url, fields)
    found = site.errands.result(fields, llm_errands.trial, config, chat, key, may_spend=True)
    with site.lock:
        site.ledger.note_seen(person, [tried["item"]["id"] for tried in found["texts"]])
        return found | {"usd_left": chat.cap and max(0, chat.cap - _spent_usd(site.ledger))}


def connect(site: Site, person: str, fields: Fields) -> Json:
    with site.lock:
        config = site.config.current()
        chat = _chosen(site, fields)
        key = _key(site, config, chat.url, fields)
        changes = chat.as_keys(config)
        has_new_work = _has_new_work(site, config, chat)
        costs = costs_of_training(site) if has_new_work else []
        if llm_class(config) and not chat_settings(config):
            costs.append("The LLM that was set up outside this page is replaced. Its answers so far are kept.")
        if chat.is_free and not is_on_this_machine(chat.url):
            costs.append("You have said that this LLM is free. If it does charge, no cap can stop it.")
        ask_first(fields, costs, "Connect")
        _keep_key(site, origin(chat.url), key, fields.get("remember") is True)
        where = site.config.change(changes)
        keep_cap(site.ledger, chat.cap)  # an unchanged config would not raise one that a command has lowered
        _go_on(site, has_new_work)
    return {"where": where}


def pause(site: Site, person: str, fields: Fields) -> Json:
    """Go on without the LLM, or with it again. Its settings stay as they are."""
    is_paused = field(fields, "is_paused", bool)
    with site.lock:
        config = site.config.current()
        if not llm_class(config):
            raise InputError("No LLM is connected.")
        changes: dict[str, Any] = {PAUSED: is_paused}
        if not is_paused:
            ask_first(fields, costs_of_training(site), "Use it again")
            _require_room(site, config.given.get("budget.llm"))
        elif config.given.get("budget.llm") is None:  # which would otherwise stay at what has been spent
            changes["budget.llm"] = site.ledger.state.budget.llm
        where = site.config.change(changes)
        _go_on(site, has_new_work=not is_paused)
    return {"where": where}


def forget_key(site: Site, person: str, fields: Fields) -> Json:
    with site.lock:
        chat = chat_settings(site.config.current())
        if chat:
            site.keys.forget(origin(chat.url), is_still_needed=True)
            _go_on(site, has_new_work=False)
    return {}


def answer_again(site: Site, person: str, fields: Fields) -> Json:
    """Have the present LLM answer the texts that only an earlier one has answered."""
    with site.lock:
        texts = _of_earlier_llms(site.ledger)
        if not texts:
            raise InputError("The LLM has no such texts to answer.")
        ask_first(fields, [cost_of_asking(site.ledger, texts), *costs_of_training(site)], "Have it answer them")
        return {"where": site.change({"budget.llm_again": site.ledger.llm_name()})}


def cost_of_asking(ledger: Ledger, texts: int) -> str:
    """Say that the LLM is to be asked about so many texts, and what that may cost, going by the answers so far."""
    usd = texts * ledger.spending().usd / max(1, len(ledger.by_asked_llms()))
    price = f", for roughly {dollars(math.ceil(100 * usd) / 100)} at the prices so far" if usd else ""
    return f"The LLM is asked again about up to {texts:,} texts{price}."


def _left_out(ledger: Ledger) -> Json | None:
    cut = ledger.state.llm_cut_short
    texts = texts_left_out(ledger)
    return {"reason": cut["reason"], "texts": texts} if cut and texts else None


def _of_earlier_llms(ledger: Ledger) -> int:
    """Count the texts whose label is still an earlier LLM's, where the present one answers all but those."""
    state = ledger.state
    if not state.llm_answers_all or state.llm_again == state.llm:
        return 0
    by_llms = item_ids(answer for answer in ledger.by_asked_llms() if answer.label)
    return len(by_llms - ledger.answered_by_the_llm() - item_ids(ledger.by_people()))


def llm_state(site: Site) -> Json:
    """Say what is wrong with the LLM, for the alert above every view of the expert's."""
    news = site.news
    state = site.ledger.state
    is_wanted = news.lacks_key and open_round(site.ledger)
    is_still_asked = is_wanted and (state.suggests or state.budget.llm > site.ledger.spent("llm"))
    return {
        "fault": news.error and news.llm_fault,
        "lacks_key": news.lacks_key if is_still_asked else "",
        "progress": news.llm_progress,
        "is_in_use": bool(state.llm or state.budget.llm or state.llm_columns),
    }


def _go_on(site: Site, has_new_work: bool) -> None:
    """Have the process take up the new settings and keys. A check that is under way or has stopped goes on."""
    site.errands.stop_spending()
    site.news.lacks_key = ""
    if has_new_work:
        site.start(WorkerJob("fit"))
    elif site.worker.job or site.news.error:
        site.try_again()
    else:
        site.start(WorkerJob("open"))


def _has_new_work(site: Site, config: Config, chat: ChatSettings) -> bool:
    """Say whether the LLM may have more to label. A new key or a corrected price gives it nothing."""
    present = chat_settings(config)
    if not present or config.given.get(PAUSED):
        return True
    ledger = site.ledger
    if ledger.state.llm_cut_short and chat.cap != standing_cap(ledger):
        return True
    texts = ledger.state.budget.llm if present.texts is None else present.texts
    return (present.url, present.model, texts) != (chat.url, chat.model, chat.texts)


def _chosen(site: Site, fields: Fields) -> ChatSettings:
    """Check the form, apart from the key."""
    url = _address(fields)
    model = _text(fields, "model", "model's name")
    if not model:
        raise InputError("Choose a model, or type its name.")
    if holds_a_key(model) or model == str(fields.get("key")).strip():
        raise InputError("The model's name looks like a key. Put the key in its own box.")
    texts: Any = fields.get("texts")
    if texts != "all" and (type(texts) is not int or texts < 1):
        raise InputError("Give the number of texts for the LLM as a whole number from 1.")
    _require_room(site, texts)
    usd_in = _dollars(fields, "usd_in", "the price of what it reads")
    usd_out = _dollars(fields, "usd_out", "the price of what it writes")
    chat = ChatSettings(url, model, usd_in, usd_out, texts, cap=None)
    if chat.is_free:
        return chat
    cap = _dollars(fields, "cap", "the most that you want to spend")
    spent = _spent_usd(site.ledger)
    if cap <= spent:
        raise InputError(f"The cap is for the whole run, so set it above {dollars(math.ceil(100 * spent) / 100)}.")
    return replace(chat, cap=cap)


def _require_room(site: Site, texts: Any) -> None:
    pool = site.pool
    if pool is None:
        raise NotReady
    check_budget(site.ledger, pool, llm=texts)


def _address(fields: Fields) -> str:
    url = _text(fields, "url", "address")
    checked_host(url, "annotation.llm.base_url")
    return url


def _key(site: Site, config: Config, url: str, fields: Fields) -> str:
    """Give the key that was typed with this address. It may be left out if the server has one or needs none."""
    key = _text(fields, "key", "key")
    if not key.isascii() or " " in key:
        raise InputError("The key holds characters that no key has. Copy it again.")
    provider = next((one for one in PROVIDERS if origin(one.url) == origin(url) and not one.is_local), None)
    if provider and not (key or _key_place(site, config, url)):
        raise InputError(f"{provider.name} needs a key. You can make one in your account there.")
    return key


def _keep_key(site: Site, server: str, typed: str, is_remembered: bool) -> None:
    """Keep this server's key, and no other's."""
    key = typed or site.keys.all().get(server)
    if key:
        site.keys.keep(server, key, "keyring" if is_remembered else "memory")
    for other in site.keys.all():
        if other != server or not key:
            site.keys.forget(other, is_still_needed=False)


def _key_place(site: Site, config: Config, url: str) -> str | None:
    """Say where the key that a server gets is kept, if it gets one."""
    if origin(url) in site.keys.all():
        return site.keys.place_of(origin(url))
    return "environment" if chat_server(url, key_variable(config, url)).key else None


def _text(fields: Fields, name: str, what: str) -> str:
    text = (field(fields, name, str | None) or "").strip()
    if len(text) > _LONGEST[what] or not text.isprintable():
        raise InputError(f"The {what} must be one line of at most {_LONGEST[what]:,} characters.")
    return text


def _dollars(fields: Fields, name: str, what: str) -> float:
    usd: Any = fields.get(name)
    if type(usd) not in (int, float) or not 0 <= usd <= _DEAREST:
        raise InputError(f"Give {what} in dollars, from 0 to {_DEAREST:,}.")
    return float(usd)


def _spent_usd(ledger: Ledger) -> float:
    return ledger.spending().most_usd + pilot_spending(ledger).most_usd


ROUTES = Routes(
    for_the_expert={
        "GET llm": llm,
        "POST llm": connect,
        "POST llm-again": answer_again,
        "POST llm-models": models,
        "POST llm-trial": trial,
        "POST llm-pause": pause,
        "POST llm-forget-key": forget_key,
    }
)
