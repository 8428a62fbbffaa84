"""People who label in Label Studio."""

import contextlib
import html
import importlib.util
import secrets
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from imfl_pl.annotators.base import Annotator, Job
from imfl_pl.annotators.people.label_studio_answers import VIA, Accounts, submitted
from imfl_pl.console import say
from imfl_pl.errors import InputError, RunStopped, shown
from imfl_pl.items import Answer, Question
from imfl_pl.ledger.revisions import edited, save_revisions
from imfl_pl.ledger.state import RunState
from imfl_pl.pool import Pool
from imfl_pl.sequences import grouped
from imfl_pl.servers import checked_host, label_studio_server
from imfl_pl.tasks import Task

# Every word of the user's, the labels too, arrives as task data. None can then break the form or act as markup.
FORM = """<View>
  <Text name="instruction" value="$instruction"/>
  <View style="margin: 1em 0; font-size: 1.2em"><Text name="text" value="$text"/></View>
  <View style="color: gray"><Text name="details" value="$details"/></View>
  {answer}
  <TextArea name="note" toName="text" placeholder="Note (optional)" maxSubmissions="1" rows="1"/>
</View>"""
_ANSWER_FIELDS = {
    "one": '<Choices name="label" toName="text" value="$choices" choice="single-radio" required="true"/>',
    "several": '<Choices name="label" toName="text" value="$choices" choice="multiple" required="true"/>',
    "text": '<TextArea name="label" toName="text" placeholder="Answer" rows="4" maxSubmissions="1" editable="true" '
    'required="true"/>',
}
_ONE_TRY = {"max_retries": 0}  # for a call that would make a second copy if it were repeated
_PAGE_SIZE = 500
LONGEST_IMPORT = 300  # seconds


class LabelStudio(Annotator):
    """Sends the questions to the run's own project, and collects what is submitted. A skipped item is replaced.

    Each of `annotation.people` has a project of their own, so that nobody is shown another's answers.

    Args:
        url: The server's address.
        api_key_env: The environment variable that holds your access token, from Account & Settings. Unset:
            LABEL_STUDIO_API_KEY for a server on this machine. For any other, it must be set.
    """

    is_a_person = True

    def __init__(self, url: str = "http://127.0.0.1:8080", api_key_env: str | None = None) -> None:
        self.host = checked_host(url, "annotation.human.url")
        self.url = url.rstrip("/")
        self.server = label_studio_server(self.url, api_key_env)

    def prepare(self, task: Task, pool: Pool, max_usd: float | None) -> None:
        self._require_access()

    def _require_access(self) -> None:
        if self.server.key_variable is None:
            raise InputError(f"Label Studio needs a token. {self.server.key_advice()}")
        if importlib.util.find_spec("label_studio_sdk") is None:
            raise InputError("`annotation.human` is LabelStudio, which needs an extra: pip install '.[label-studio]'.")
        if not self.server.key:
            raise InputError(
                f"Label Studio needs a token. Copy yours from {self.url}/user/account into the environment variable "
                f"{self.server.key_variable}."
            )

    def answer(self, job: Job) -> Iterator[Answer]:
        with self._connected() as client:
            faults: list[InputError] = []
            for person, questions in _by_person(job).items():
                yield from _exchange(client, replace(job, questions=questions), person, faults)
            if faults:
                raise faults[0]

    def look_back(self, job: Job) -> None:
        """Save changes to earlier answers. A finished run needs no server, so one that is down is only mentioned."""
        state = job.ledger.state
        names = [None, *state.people.known, *state.people.former]
        projects = {name: project for name in names if (project := state.of_person(name).label_studio_project)}
        if not projects:
            return
        try:
            self._require_access()
            with self._connected() as client:
                sent = {person: _sent(client, project) for person, project in projects.items()}
                emails = _emails(client)
        except (InputError, RunStopped) as error:
            say(f"Earlier answers were not checked for changes. {error}")
            return
        faults: list[InputError] = []
        for name, tasks in sent.items():
            person = name and state.people.today(name)
            answers = submitted(job.questions, tasks, job, Accounts(emails, state.people, person), faults)
            save_revisions(answers, job.ledger, VIA)
        if faults:
            raise faults[0]

    def waiting_on(self, job: Job) -> str:
        return f"{self.url}/projects" if job.ledger.state.people.names else self._address(job, None)

    def how_to_answer(self, job: Job) -> str:
        to_go = ""
        for name, questions in _by_person(job).items():
            if name:
                to_go += f"  {name}: {len(questions)} to go at {self._address(job, name)}\n"
        return f'{to_go}Open it and press "Label All Tasks". Then run the same command again to collect the answers.'

    def _address(self, job: Job, person: str | None) -> str:
        project = _state_of(job, person).label_studio_project
        return f"{self.url}/projects/{project}/data" if project else self.url

    @contextlib.contextmanager
    def _connected(self) -> Iterator[Any]:
        import httpx
        from label_studio_sdk import LabelStudio as Client
        from label_studio_sdk.core.api_error import ApiError

        def refuse_other_hosts(request: httpx.Request) -> None:
            """Follow no redirect to another host, since the SDK sends a personal token in a request's body."""
            if request.url.netloc != httpx.URL(self.url).netloc:
                raise RunStopped(
                    f"Label Studio at {self.url} redirects to {request.url.netloc.decode()}, which was not sent your "
                    "token. If that is your server, set `annotation.human.url` to it."
                )

        try:
            with httpx.Client(timeout=60, follow_redirects=True, event_hooks={"request": [refuse_other_hosts]}) as http:
                yield Client(base_url=self.url, api_key=self.server.key, timeout=60, httpx_client=http)
        except httpx.HTTPError as error:
            raise RunStopped(f"Label Studio does not answer at {self.url} ({error}). Start it.") from None
        except ApiError as error:
            detail = error.body.get("detail", error.body) if isinstance(error.body, dict) else error.body
            words = shown(self.server.redacted(str(detail)), 300)
            advice = "See its log."
            if error.status_code in (401, 403):
                advice = f"Check the token in {self.server.key_variable}."
            raise RunStopped(f"Label Studio at {self.url} answered {error.status_code} ({words}). {advice}") from None


def _exchange(client: Any, job: Job, person: str | None, faults: list[InputError]) -> Iterator[Answer]:
    """Send a person's project the questions that it lacks, and yield the answers that are new there."""
    state = _state_of(job, person)
    project = _project(client, job, person, state)
    _await_import(client, state)
    # The server says what was sent, so a run killed just after sending does not send again.
    sent = _sent(client, project)
    new = [{"data": _task_data(question, job)} for question in job.questions if question.id not in sent]
    if new:
        begun = client.projects.import_tasks(project, request=new, request_options=_ONE_TRY).import_
        if begun:
            state.label_studio_import = [project, begun]
            _await_import(client, state)
    asked = job.ledger.questions_in(job.questions[0].round)
    accounts = Accounts(_emails(client), job.ledger.state.people, person)
    answers = list(submitted(asked, sent, job, accounts, faults))
    yield from edited(answers, job.ledger, VIA)
    for question in set(asked).difference(answer.question for answer in answers):
        task = sent.get(question.id)
        if task:
            data = _task_data(question, job)
            if task.data["choices"] != data["choices"]:
                client.tasks.update(str(task.id), data=data)


def _await_import(client: Any, state: RunState) -> None:
    """Wait for an import, which the paid editions do in the background. Until it ends, its tasks are not listed."""
    begun = state.label_studio_import
    if not begun or begun[0] != state.label_studio_project:
        return
    deadline = time.monotonic() + LONGEST_IMPORT
    while (found := client.tasks.create_many_status(*begun)).status not in ("completed", "failed"):
        if time.monotonic() > deadline:
            raise RunStopped(f"Label Studio is still importing the tasks after {LONGEST_IMPORT} s. Try later.")
        time.sleep(0.5)
    state.label_studio_import = None
    if found.status == "failed":
        raise RunStopped(f"Label Studio could not import the tasks ({shown(found.error, 300)}). See its log.")


def _project(client: Any, job: Job, person: str | None, state: RunState) -> int:
    """Find or make a person's project. Its title is saved first, so that a kill cannot lead to a second."""
    run = job.folder.path.resolve().name
    name = f"{person[:18]} {run[:17]}" if person else run[:30]  # a title has at most 50 characters
    title = state.label_studio_title or f"imfl {name} {secrets.token_hex(4)}"
    state.label_studio_title = title
    guidelines = html.escape(job.task.advice).replace("\n", "<br>")
    settings = {"expert_instruction": guidelines, "show_instruction": bool(guidelines), "description": title}
    ours = (one for one in client.projects.list() if title in (one.title, one.description))
    project = min(ours, key=lambda one: one.id != state.label_studio_project, default=None)
    if project is None:
        project = client.projects.create(
            title=title,
            label_config=FORM.format(answer=_ANSWER_FIELDS[job.task.form]),
            show_skip_button=True,
            skip_queue="IGNORE_SKIPPED",
            request_options=_ONE_TRY,
            **settings,
        )
    elif (project.expert_instruction or "") != guidelines:
        client.projects.update(project.id, **settings)
    state.label_studio_project = project.id
    return project.id


def _state_of(job: Job, person: str | None) -> RunState:
    """Find the record of a person's project, which is under the name that they had when it was made."""
    state = job.ledger.state
    under_each_name = map(state.of_person, state.people.spellings(person) if person else [])
    return next((one for one in under_each_name if one.label_studio_title), state.of_person(person))


def _sent(client: Any, project: int) -> dict[int, Any]:
    """Fetch the project's tasks, by question id. Of two for one question, keep that which was answered."""
    tasks = sorted(client.tasks.list(project=project, page_size=_PAGE_SIZE), key=lambda task: bool(task.annotations))
    return {int(task.data.get("question", 0)): task for task in tasks}


def _emails(client: Any) -> dict[int, str]:
    return {user.id: user.email for user in client.users.list()}


def _by_person(job: Job) -> dict[str | None, list[Question]]:
    people = job.ledger.state.people
    if not people.names:
        return {None: list(job.questions)}
    return grouped(job.questions, lambda question: question.person or people.expert)


def _task_data(question: Question, job: Job) -> dict[str, Any]:
    item = question.item
    return {
        "text": item.text,
        "item": item.id,
        "question": question.id,
        "instruction": job.task.instruction,
        "details": "\n".join(job.details(item)),
        "choices": [{"value": label} for label in job.task.choices(item.text)],
    }
