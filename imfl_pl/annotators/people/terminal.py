"""A person at the keyboard."""

from collections.abc import Iterator, Sequence

from imfl_pl.annotators.base import Annotator, Job
from imfl_pl.annotators.people.keyboard import read_key, read_line, unbuffered
from imfl_pl.console import say
from imfl_pl.items import Answer, Question
from imfl_pl.launch import login_name
from imfl_pl.tasks import Task

_KEYS = "123456789"
_COMMANDS = {"s": "skip", "u": "undo", "n": "note", "q": "quit"}
_TYPED_COMMANDS = "/s skip  /u undo  /n note  /q quit"
_MOST_MATCHES_SHOWN = 15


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
        answered = (answer.question for answer in job.ledger.answers())
        done = [q for q in answered if (q.source, q.round, q.ask) == ("human", first.round, first.ask)]
        waiting = list(job.questions)
        note = ""
        say(f"\n{job.task.instruction}\n{job.task.advice}".rstrip())
        while waiting:
            _show(waiting[0], job, f"{len(done) + 1} of {len(done) + len(waiting)}")
            command, label = _ask(job.task, waiting[0].item.text)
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
                yield Answer(waiting[0], label, who, note, via="terminal")
                say(f"Saved: {label or 'skipped'}")
                done.append(waiting.pop(0))
                note = ""

    def waiting_on(self, job: Job) -> str:
        return "terminal"

    def how_to_answer(self, job: Job) -> str:
        return "Your answers so far are saved. Run the same command in a terminal to go on."


def _show(question: Question, job: Job, count: str) -> None:
    lines = [f"\n--- {question.occasion}, {count} ---", question.item.text]
    lines += [f"  {column}: {value}" for column, value in question.item.context.items() if value]
    if question.item.id in job.suggestions:
        lines.append(f"  The LLM suggests: {job.suggestions[question.item.id]}")
    say("\n".join(lines))


def _ask(task: Task, text: str) -> tuple[str, str | None]:
    """A command, and the label if the command is to give one."""
    if not task.takes_one_choice:
        return (_by_numbers if task.has_tags else _by_writing)(task, text)
    return _by_key(task.choices(text)) if len(task.choices(text)) <= len(_KEYS) else _by_search(task, text)


def _by_key(choices: Sequence[str]) -> tuple[str, str | None]:
    labels = dict(zip(_KEYS, choices, strict=False))
    with unbuffered():
        say("\n".join("  ".join(f"[{key}] {name}" for key, name in keys.items()) for keys in (labels, _COMMANDS)))
        while key := read_key().lower():
            if key in labels or key in _COMMANDS:
                return _COMMANDS.get(key, "label"), labels.get(key)
    return "quit", None


def _by_search(task: Task, text: str) -> tuple[str, str | None]:
    say(f"Type part of a label and press Enter, or {_TYPED_COMMANDS}")
    offered: Sequence[str] = ()
    while (line := read_line("> ")) is not None:
        typed = line.strip().casefold()
        if typed[:1] == "/" and typed[1:2] in _COMMANDS and not task.match(typed):
            return _COMMANDS[typed[1]], None
        if typed[:1] == "#" and typed[1:].isdecimal() and 0 < int(typed[1:]) <= len(offered):
            return "label", offered[int(typed[1:]) - 1]
        matches = [label for label in task.choices(text) if all(word in label.casefold() for word in typed.split())]
        label = task.match(typed, text)
        if label or len(matches) == 1:
            return "label", label or matches[0]
        offered = matches[:_MOST_MATCHES_SHOWN] if typed else matches
        say("\n".join(f"  #{number} {label}" for number, label in enumerate(offered, 1)) or "No label has that in it.")
        if offered:
            say(f"{len(matches)} labels match. Type more of one, or its number as in #1.")
    return "quit", None


def _by_numbers(task: Task, text: str) -> tuple[str, str | None]:
    *tags, none = task.choices(text)
    numbered = {str(number): choice for number, choice in enumerate([none, *tags])}
    say("\n".join(f"  {number} {choice}" for number, choice in numbered.items()))
    say(f"Type the numbers of all that apply, with spaces between, and press Enter, or {_TYPED_COMMANDS}")
    while (line := read_line("> ")) is not None:
        command = _typed_command(line)
        if command:
            return command, None
        words = line.replace(",", " ").split()
        named = ";".join(numbered[word] for word in words) if set(words) <= set(numbered) else line
        label = task.match(named, text)
        if label:
            return "label", label
        say(f"Type numbers from 1 to {len(tags)}, or 0 alone.")
    return "quit", None


def _by_writing(task: Task, text: str) -> tuple[str, str | None]:
    # An empty line cannot end the answer: the rest of a pasted text would answer the next question.
    say(f"Write the answer and then a line with only a dot, or {_TYPED_COMMANDS}")
    lines: list[str] = []
    while (line := read_line("> ")) is not None:
        if not lines and (command := _typed_command(line)):
            return command, None
        if line.strip() != ".":
            lines.append(line)
        elif label := task.match(answer := "\n".join(lines), text):
            return "label", label
        else:
            say(f"Not saved: {task.fault(answer, text)}")
            lines = []
    return "quit", None


def _typed_command(line: str) -> str | None:
    typed = line.strip().lower()
    return next((command for key, command in _COMMANDS.items() if typed in (f"/{key}", f"/{command}")), None)
