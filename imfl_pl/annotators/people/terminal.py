"""A person at the keyboard."""

from collections.abc import Iterator, Sequence

from imfl_pl.annotators.base import Annotator, Job
from imfl_pl.annotators.people.keyboard import read_key, read_line, unbuffered
from imfl_pl.console import say
from imfl_pl.items import Answer
from imfl_pl.launch import login_name
from imfl_pl.sequences import take
from imfl_pl.tasks import Task

_KEYS = "123456789"
_COMMANDS = {"s": "skip", "u": "undo", "n": "note", "q": "quit"}
_MOST_MATCHES_SHOWN = 15

_Typed = tuple[str, str | None]  # a command, and the label if the command is to give one


class Terminal(Annotator):
    """Asks in the terminal: one key for each of up to nine labels, a search for more, and typing for tags and text.

    Args:
        name: Who is labelling. The default is the login name.
    """

    is_a_person = True

    def __init__(self, name: str | None = None) -> None:
        self.name = name

    def answer(self, job: Job) -> Iterator[Answer]:
        who = self.name or login_name()
        first = job.questions[0]
        asked = (answer.question for answer in job.ledger.by_people())
        done = [question for question in asked if question.round == first.round and question.ask == first.ask]
        waiting = list(job.questions)
        note = ""
        say(f"\n{job.task.instruction}\n{job.task.advice}".rstrip())
        while waiting:
            question = waiting[0]
            heading = f"\n--- {question.occasion}, {len(done) + 1} of {len(done + waiting)} ---\n{question.item.text}"
            say("\n  ".join([heading, *job.details(question.item)]))
            command, label = _ask(job.task, question.item.text) or ("quit", None)
            if command == "quit":
                return
            if command == "note":
                note = (read_line("Note: ") or "").strip()
            elif command == "undo" and not done:
                say("There is nothing to undo.")
            elif command == "undo":
                waiting.insert(0, done.pop())
                note = ""
                yield Answer(waiting[0], None, who, undo=True, via="terminal")
            else:
                yield Answer(question, label, who, note, via="terminal")
                say(f"Saved: {label or 'skipped'}")
                done.append(waiting.pop(0))
                note = ""

    def waiting_on(self, job: Job) -> str:
        return "terminal"

    def how_to_answer(self, job: Job) -> str:
        return "Your answers so far are saved. Run the same command in a terminal to go on."


def _ask(task: Task, text: str) -> _Typed | None:
    """Read what the person says about a text, in the way that suits the task. None is the end of the input."""
    if task.has_tags:
        return _by_numbers(task, text)
    if not task.takes_one_choice:
        return _by_writing(task, text)
    choices = task.choices(text)
    return _by_key(choices) if len(choices) <= len(_KEYS) else _by_search(task, text)


def _by_key(choices: Sequence[str]) -> _Typed | None:
    labels = dict(zip(_KEYS, choices, strict=False))
    with unbuffered():
        for keys in (labels, _COMMANDS):
            say("  ".join(f"[{key}] {name}" for key, name in keys.items()))
        while key := read_key().lower():
            if key in labels | _COMMANDS:
                return _COMMANDS.get(key, "label"), labels.get(key)
    return None


def _by_search(task: Task, text: str) -> _Typed | None:
    offered: Sequence[str] = ()
    for line in _lines("Type part of a label and press Enter"):
        typed = line.strip().casefold()
        if typed[:1] == "/" and typed[1:2] in _COMMANDS and not task.match(typed):
            return _COMMANDS[typed[1]], None
        number = typed[1:]
        if typed[:1] == "#" and number.isdecimal() and 0 < int(number) <= len(offered):
            return "label", offered[int(number) - 1]
        matches = [label for label in task.choices(text) if all(word in label.casefold() for word in typed.split())]
        label = task.match(typed, text)
        if label or len(matches) == 1:
            return "label", label or matches[0]
        offered = matches[:_MOST_MATCHES_SHOWN] if typed else matches
        if offered:
            say("\n".join(f"  #{place} {label}" for place, label in enumerate(offered, 1)))
            say(f"{len(matches)} labels match. Type more of one, or its number as in #1.")
        else:
            say("No label has that in it.")
    return None


def _by_numbers(task: Task, text: str) -> _Typed | None:
    *tags, none = task.choices(text)
    numbered = {str(number): choice for number, choice in enumerate([none, *tags])}
    for number, choice in numbered.items():
        say(f"  {number} {choice}")
    for line in _lines("Type the numbers of all that apply, with spaces between, and press Enter"):
        command = _typed_command(line)
        if command:
            return command, None
        words = line.replace(",", " ").split()
        named = ";".join(take(numbered, words)) if set(words) <= set(numbered) else line
        label = task.match(named, text)
        if label:
            return "label", label
        say(f"Type numbers from 1 to {len(tags)}, or 0 alone.")
    return None


def _by_writing(task: Task, text: str) -> _Typed | None:
    written: list[str] = []
    # An empty line cannot end the answer: the rest of a pasted text would answer the next question.
    for line in _lines("Write the answer and then a line with only a dot"):
        command = _typed_command(line)
        if command and not written:
            return command, None
        if line.strip() != ".":
            written.append(line)
            continue
        answer = "\n".join(written)
        label = task.match(answer, text)
        if label:
            return "label", label
        say(f"Not saved: {task.fault(answer, text)}")
        written = []
    return None


def _lines(how_to_answer: str) -> Iterator[str]:
    """Say how to answer, and yield the lines that are typed until the input ends."""
    say(f"{how_to_answer}, or /s skip  /u undo  /n note  /q quit")
    while (line := read_line("> ")) is not None:
        yield line


def _typed_command(line: str) -> str | None:
    typed = line.strip().lower()
    return next((command for key, command in _COMMANDS.items() if typed in (f"/{key}", f"/{command}")), None)
