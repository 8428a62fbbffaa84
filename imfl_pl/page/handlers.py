"""What a request's handler is given, and what it gives back."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from starlette.responses import Response

from imfl_pl.errors import InputError
from imfl_pl.page.site import Site

Json = dict[str, Any]
Fields = Mapping[str, Any]
Handler = Callable[[Site, str, Fields], Json | Response]  # takes the site, the person, and the fields that were sent


@dataclasses.dataclass(frozen=True)
class Routes:
    """A view's handlers, each under its method and name, as in `GET state`."""

    for_everyone: dict[str, Handler] = dataclasses.field(default_factory=dict)
    for_the_expert: dict[str, Handler] = dataclasses.field(default_factory=dict)


def field(fields: Fields, name: str, kind: Any) -> Any:
    """Give a field that must be of a type."""
    value = fields.get(name)
    if not isinstance(value, kind):
        raise InputError(f"The request lacks its {name}, or has one of the wrong kind. Reload the page.")
    return value
