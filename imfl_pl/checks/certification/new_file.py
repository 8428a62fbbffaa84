"""What a certificate does otherwise for a file that is not the run's own."""

from imfl_pl.annotators import ReplayAnnotator
from imfl_pl.console import say, unsaid
from imfl_pl.errors import InputError, Message, listed
from imfl_pl.pool.saved_sample import sample_texts
from imfl_pl.pool.sources import resolved
from imfl_pl.predict.unlike import Likeness, Reference
from imfl_pl.rounds.input_run import InputRun
from imfl_pl.rounds.labels import texts_of

_COMPARED = 1000  # texts of each file


def recording_for(run: InputRun, llm: ReplayAnnotator) -> ReplayAnnotator | None:
    """Give the recorded LLM for the new file, if it has answers. One in a column of the pool is in that of the file."""
    sources = run.sources
    path = resolved(llm.path)
    is_a_column = llm.path is run.own_sources.pool or (
        path and path in map(resolved, [run.own_sources.pool, sources.pool])
    )
    recording = llm.for_another_file()
    if is_a_column:
        recording.path = sources.pool
        recording.text_columns = list(sources.text_columns)
        recording.stated = sources.stated
    try:
        with unsaid():
            recording.prepare(run.task, run.pool, None)
    except InputError as error:
        without = "The recorded LLM has no answers for this file, so it is certified without them."
        needed = listed([*recording.text_columns, recording.label_column])
        say(Message(f"{without} {error} To use others, give --annotation.llm.path a file with {needed}.", without))
        return None
    return recording


def say_if_unlike(run: InputRun) -> None:
    """Warn that the model may be of less help, if the file's words are strange beside the pool's."""
    try:
        pool = Reference.of(sample_texts(run.folder, run.ledger.state.rows_digest, _COMPARED))
    except (OSError, ValueError):  # the run's copy is lost, and nothing rests on the comparison
        return
    likeness = Likeness(pool, texts_of(run.pool.sample(_COMPARED, run.seed)))
    if likeness.strange:
        say(
            Message(
                f"This file looks unlike the run's own: {likeness.strange:,} of {likeness.compared:,} texts have "
                "strange words. That may take more labels, and does not make the statement less true."
            )
        )
