"""An LLM behind OpenAI's API, or any server that speaks it."""

from collections import Counter
from collections.abc import Iterator
from multiprocessing.pool import ThreadPool

from imfl_pl.annotators.base import Job
from imfl_pl.annotators.llms.openai.chat_model import ChatModel
from imfl_pl.console import llm_progress, say
from imfl_pl.errors import Message, NeedsKey
from imfl_pl.items import Answer


class OpenAIAnnotator(ChatModel):
    """A chat model through the official SDK: OpenAI, Azure, vLLM, Ollama, llama.cpp and the like.

    Args:
        model: The model's name; on Azure, the deployment's.
        base_url: The server's address, as in http://127.0.0.1:8080/v1. Unset: OPENAI_BASE_URL, else OpenAI.
        usd_per_million_input: The price of input tokens. `budget.max_usd` needs both prices; 0 says free.
        usd_per_million_output: The price of output tokens.
        api_key_env: The environment variable that holds this server's key. Unset: OPENAI_API_KEY for OpenAI's own
            host, and no key for any other. Keys are never written in a config.
        concurrency: Requests in flight at once. It is lowered for a server that fails under so many.
        max_tokens: The longest reply, hidden reasoning included. Unset: 128, or what the task and the model need.
        max_text_characters: Longer texts and examples lose their middle.
        temperature: Null leaves it out. The default is left out for a model that refuses it.
        reasoning_effort: Null leaves it out. `auto` is the least that a model which reasons will take.
        structured: Send a JSON schema that holds the reply to the label set, unless the server refuses it.
        token_limit_field: The name under which `max_tokens` is sent. Unset: the one that the host takes.
        timeout: Seconds to wait for one whole reply.
        max_retries: How often the SDK retries a rate limit or a server error, pausing up to 8 s or as told.
        usd_per_million_cached_input: The price of input that the provider has cached. Unset: that of other input.
        usd_per_million_cache_write: The price of input that it adds to its cache. Unset: 1.25 times that of input.
        batch: Send requests through the Batch API, at half the prices above. A round then waits for up to a day.
        logprobs: Ask for token probabilities, as evidence for the judge, unless the server refuses them.
    """

    def answer(self, job: Job) -> Iterator[Answer]:
        # These load the SDK, which a command that sends nothing should not wait for.
        from imfl_pl.annotators.llms.openai.batching import BatchDispatch, collect_batches
        from imfl_pl.annotators.llms.openai.dispatch import Dispatch
        from imfl_pl.annotators.llms.openai.requester import Requester

        if self.may_get_a_key_later and self.lacks_key:
            raise NeedsKey(self.about_the_missing_key())
        collect_batches(self, job)  # first, since the wallet and the requester read what has been bought
        requester = Requester(self, job)
        needs_batches = job.questions and (requester.may_batch or job.ledger.state.batches)
        dispatch = BatchDispatch if needs_batches else Dispatch
        title = None if requester.may_batch else "LLM"
        shortened = Counter[str]()
        # Its threads are daemons, so that nothing waits for one that only sleeps before a retry.
        with (
            requester.client,
            ThreadPool(self.concurrency) as workers,
            llm_progress(title, len(job.questions)) as count_one,
        ):
            answers = dispatch(requester, workers).answers(job.questions)
            try:
                for answer in answers:
                    cause = requester.shortened.get(answer.question.id)
                    if answer.label and cause:
                        shortened[cause] += 1
                    yield answer
                    count_one()
            finally:
                in_flight = requester.wallet.close()
                if in_flight:
                    say(
                        f"Waiting up to {self.timeout:g} s for {self.host} to answer the requests in flight "
                        f"({in_flight}), so that they are not paid for twice. Press Ctrl-C to give them up."
                    )
                    requester.wallet.wait()
        for cause, _ in shortened.most_common(1):
            say(Message(f"{shortened.total()} texts were answered with fewer examples, because {self.host} {cause}"))
        if requester.stops:
            raise requester.stops[0]
