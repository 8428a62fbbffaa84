"""Telling an argument of the user's own classes that holds a secret, which no file of a run may keep."""

import re
from collections.abc import Mapping
from typing import Any

_SECRET_NAME = re.compile(
    r"(.*_)?(api_?key|secret(_key)?|password|(hf|hub|auth|access|api)_token)|token", re.IGNORECASE
)
_ADDRESS_WITH_A_PASSWORD = re.compile(r"\w+://[^/\s]*:[^/\s]*@")


def holds_a_secret(value: Any, name: object = "") -> bool:
    """Say whether a value, or any that is nested in it, is a text with a secret's name or a URL with a password."""
    if isinstance(value, Mapping):
        return any(holds_a_secret(part, key) for key, part in value.items())
    if isinstance(value, list | tuple):
        return any(holds_a_secret(part, name) for part in value)
    return isinstance(value, str) and bool(_SECRET_NAME.fullmatch(str(name)) or _ADDRESS_WITH_A_PASSWORD.match(value))
