"""Reading a server's JSON, of which nothing can be taken for granted."""

import json
from typing import Any


def parsed(text: str) -> Any:
    """Read a response as JSON, and give None where it is not that."""
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None


def nested(value: Any, *keys: str) -> Any:
    """Look up one key after another, and give None where one is missing or its parent is no object."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
