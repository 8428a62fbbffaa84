"""The one place that reads jsonargparse's messages. Words that it does not expect are passed on as they are."""

import re

from imfl_pl.errors import InputError

NOISE = re.compile(r"Does not validate|Subtypes|Errors:|Given value type|- Expected a <class 'NoneType")


def as_input_error(error: BaseException, command: str) -> InputError:
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, InputError):
            return cause
        cause = cause.__cause__ or cause.__context__
    message = re.sub(r"\bsk-[\w-]{4,}", "[key]", str(error))
    lines = [line.strip()[:300] for line in message.splitlines() if line.strip()]
    if any("api_key" in line and "api_key_env" not in line for line in lines):
        return InputError(
            "A config takes no `api_key`. Put the key in an environment variable, named by `api_key_env`."
        )
    kept = [line for line in lines if not NOISE.match(line)]
    return InputError(f"In the config: {' '.join(kept)[:700]}\n`imfl {command} --help` lists the keys.")
