"""The one place that words jsonargparse's refusals. Words that it does not expect are passed on as they are."""

import inspect
import re

from lightning.pytorch import Trainer

from imfl_pl import annotators, icl, selection, students, targets, tasks
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.errors import InputError, nearest
from imfl_pl.loop.saved_config import STEPS
from imfl_pl.project.config import PARTS, SECTIONS, Config
from imfl_pl.prompting.few_shot import Prompting

NOISE = re.compile(
    r"Does not validate|Subtypes|Errors:|Given value type|- Expected a <class 'NoneType|- Type collections.abc.Callable"
)
TOP_KEYS = {*SECTIONS, "model", "method", "count", "labeller", "run_dir", "reworded", "seed_everything", "config"}
_SECTION_CLASSES = {
    "data": ActiveDataModule,
    "trainer": Trainer,
    "icl": Prompting,
    **STEPS,
}
_SHIPPED_CLASSES = vars(annotators) | vars(icl) | vars(selection) | vars(students) | vars(targets) | vars(tasks)


def as_input_error(error: BaseException, config: Config) -> InputError:
    """Say in a few lines why a config was refused. No API key that it holds is repeated."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, InputError):
            return cause
        cause = cause.__cause__ or cause.__context__
    wrong_keys = (_about_wrong_key(key, config) for key in config.given)
    message = re.sub(r"\bsk-[\w-]{4,}", "[key]", next(filter(None, wrong_keys), str(error)))
    lines = [line.strip()[:300] for line in message.splitlines() if line.strip()]
    if any("api_key" in line and "api_key_env" not in line for line in lines):
        return InputError(
            "A config takes no `api_key`. Put the key in an environment variable, named by `api_key_env`."
        )
    kept = dict.fromkeys(line for line in lines if not NOISE.match(line))
    return InputError(f"In the config: {' '.join(kept)[:700]}\n`imfl {config.command} --help` lists the keys.")


def _about_wrong_key(key: str, config: Config) -> str | None:
    """Name the nearest right key, which jsonargparse does not. The keys of a user's own class are not known here."""
    owner = max((one for one in (*SECTIONS, *PARTS) if key.startswith(f"{one}.")), key=len, default="")
    prefix = owner and f"{owner}."
    name = key.removeprefix(prefix).partition(".")[0]
    known = TOP_KEYS
    of_class = ""
    if owner in SECTIONS:
        known = set(inspect.signature(_SECTION_CLASSES[owner]).parameters)
    elif owner:
        kind = re.sub(r"^imfl_pl\.(.*\.)?", "", str(config.given.get(owner)))
        if not inspect.isclass(_SHIPPED_CLASSES.get(kind)):
            return None
        known = set(inspect.signature(_SHIPPED_CLASSES[kind]).parameters)
        of_class = f" of {kind}"
    if name in known or name in ("dict_kwargs", "help"):
        return None
    likely = f"\nDid you mean `{prefix}{nearest(name, sorted(known))}`?" if known else ""
    return f"`{prefix}{name}` is not a key{of_class}.{likely}"
