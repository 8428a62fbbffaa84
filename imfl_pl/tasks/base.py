"""A task: its parts, each for one kind of user, joined into what a run saves and builds again."""

import inspect
import json
import pkgutil
from collections.abc import Mapping
from typing import Any, ClassVar

from imfl_pl.errors import InputError, shown
from imfl_pl.tasks.form import FileColumns, Form
from imfl_pl.tasks.marking import Marking
from imfl_pl.tasks.prompts import Prompts


class Task(FileColumns, Form, Prompts, Marking):
    """What is asked about each text, and what an answer to it is.

    Subclass a shipped task for one of your own. Keep each argument in an attribute of its name, as they do.
    """

    caches_rows: ClassVar[bool] = False

    def __init_subclass__(cls, caches_rows: bool = False, **options: Any) -> None:
        """`caches_rows` says that `settings` alone decide how a file is read. No subclass inherits that promise."""
        super().__init_subclass__(**options)
        cls.caches_rows = caches_rows

    def __init__(self, instruction: str, guidelines: str = "") -> None:
        self.instruction = instruction.strip()
        self.guidelines = guidelines.strip()
        if not self.instruction:
            raise InputError("`data.task.instruction` is empty. Write the question that a label answers.")

    @property
    def settings(self) -> dict[str, Any]:
        """What `build_task` needs, and what a later version of the task is compared with."""
        kind = type(self)
        try:
            arguments = {name: getattr(self, name) for name in inspect.signature(kind).parameters}
            json.dumps(arguments)
        except (AttributeError, TypeError) as error:
            raise InputError(
                f"{kind.__name__} cannot be saved with the run ({error}). Name each of its arguments, and keep each "
                "in an attribute of that name, as a plain value."
            ) from None
        described = {"instruction": self.instruction, "labels": self.labels, "form": self.form}
        return {"class_path": f"{kind.__module__}.{kind.__qualname__}", "init_args": arguments, **described}

    def check_follows(self, before: Mapping[str, Any]) -> None:
        """Raise `InputError` if labels given under the `settings` of `before` would not hold for this task."""
        if before["form"] != self.form:
            raise InputError(
                f"This run's labels were given for {before['class_path'].rpartition('.')[2]}, and `data.task` is now "
                f"{type(self).__name__}. Restore it, or start a new run folder."
            )


def config_of(task: Task) -> dict[str, Any]:
    """Give a task as a config names it: its class and its arguments."""
    settings = task.settings
    return {key: settings[key] for key in ("class_path", "init_args")}


def build_task(settings: Mapping[str, Any]) -> Task:
    """Build the task whose `settings` a run saved."""
    try:
        kind = pkgutil.resolve_name(settings["class_path"])
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"This run's task is {shown(settings['class_path'])}, which could not be imported ({error}). "
            "Run this from the folder that holds its file, or add that folder to PYTHONPATH."
        ) from None
    return kind(**settings["init_args"])
