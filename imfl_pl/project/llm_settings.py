"""The LLM that a config names, and the settings that connect one behind a chat server. Nothing here loads torch."""

from dataclasses import dataclass
from typing import Any, Literal

from imfl_pl.errors import InputError
from imfl_pl.project.config import CAP, Config
from imfl_pl.project.named_keys import is_named_by_a_flag, is_named_for_another_server
from imfl_pl.servers import USUAL_MODEL, chat_url, is_on_this_machine, origin

LLM = "annotation.llm"
PAUSED = "annotation.pause_llm"
_KEY_VARIABLE = f"{LLM}.api_key_env"
_CHAT = "OpenAIAnnotator"
_AT_ONCE_LOCALLY = 2  # requests. More would only wait in the server's queue until they time out


@dataclass(frozen=True)
class ChatSettings:
    """A chat server's model, its prices for a million tokens, and how much the whole run may ask of it."""

    url: str
    model: str
    usd_in: float | None
    usd_out: float | None
    texts: int | Literal["all"] | None
    cap: float | None  # None leaves the run's as it is

    @property
    def is_free(self) -> bool:
        return self.usd_in == self.usd_out == 0

    def arguments(self, config: Config) -> dict[str, Any]:
        """Give the annotator's arguments. The config's others stay while they are still about this model."""
        present = chat_settings(config)
        arguments: dict[str, Any] = {}
        if present and (present.url, present.model) == (self.url, self.model):
            arguments = config.section(LLM)
        elif is_on_this_machine(self.url):
            arguments["concurrency"] = _AT_ONCE_LOCALLY
        if any(layer.values.get(_KEY_VARIABLE) for layer in config.layers):  # a null overrules a lower config
            arguments["api_key_env"] = key_variable(config, self.url)
        prices = {"usd_per_million_input": self.usd_in, "usd_per_million_output": self.usd_out}
        return arguments | {"model": self.model, "base_url": self.url} | prices

    def as_keys(self, config: Config) -> dict[str, Any]:
        """Give the changes to a config that connect this LLM."""
        if is_named_by_a_flag(config, LLM) and config.given.get(_KEY_VARIABLE) and not key_variable(config, self.url):
            raise InputError(
                f"imfl was started with --{_KEY_VARIABLE}, so the same command would send that key to the new address "
                "next time. Start it again without that flag, and then connect this LLM."
            )
        keys: dict[str, Any] = {LLM: {"class_path": _CHAT, "init_args": self.arguments(config)}}
        keys["budget.llm"] = self.texts
        if self.cap is not None:
            keys[CAP] = self.cap
        if config.given.get(PAUSED):
            keys[PAUSED] = False
        return keys


def llm_class(config: Config) -> str | None:
    """Name the class of a config's LLM, without its module."""
    named = config.given.get(LLM)
    return str(named).rpartition(".")[2] if named else None


def chat_settings(config: Config) -> ChatSettings | None:
    """Describe a config's LLM, if it is behind a chat server."""
    named = str(config.given.get(LLM))
    if named != _CHAT and not (named.startswith("imfl_pl.") and llm_class(config) == _CHAT):
        return None
    given = config.section(LLM)
    return ChatSettings(
        url=chat_url(given.get("base_url")),
        model=str(given.get("model", USUAL_MODEL)),
        usd_in=given.get("usd_per_million_input"),
        usd_out=given.get("usd_per_million_output"),
        texts=config.given.get("budget.llm"),
        cap=None,
    )


def key_variable(config: Config, url: str) -> str | None:
    """Give the environment variable that a config names for its LLM's key, if it was named for this address."""
    present = chat_settings(config)
    if not present or origin(present.url) != origin(url) or is_named_for_another_server(config, LLM):
        return None
    return config.given.get(_KEY_VARIABLE)
