"""Choosing who labels what: the first step of a query."""

from collections import Counter
from dataclasses import replace

from lightning.pytorch import LightningModule

from imfl_pl.annotators import Annotator
from imfl_pl.errors import InputError, require_at_least
from imfl_pl.items import Purpose, by_item, item_ids
from imfl_pl.ledger import upgrade
from imfl_pl.ledger.budget import TEXTS_FOR_A_NEW_LLM, skips_not_replaced
from imfl_pl.pool.llm_columns import two_answers
from imfl_pl.pool.pool import draw
from imfl_pl.prompting.base import Prompter
from imfl_pl.prompting.few_shot import Prompting
from imfl_pl.prompting.models import frozen_model, prompter_of_selector
from imfl_pl.rounds.all_texts import cut_short, texts_left_now
from imfl_pl.rounds.ask import Ask
from imfl_pl.rounds.candidates import judged_candidates, plain_candidates, prompted_candidates, scoring_for
from imfl_pl.rounds.earned import prepare_comparison
from imfl_pl.rounds.judging import can_judge
from imfl_pl.rounds.junk import Junk
from imfl_pl.rounds.llm_check import check_llm
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.searching import works_by_sheets
from imfl_pl.selection import EEQ, Random, Review, Selector
from imfl_pl.selection.base import among
from imfl_pl.students.prediction import Predict
from imfl_pl.tasks import Task

AUDIT_SHARE = 0.1
_FEW = 8  # texts of one ask, in the search for a rare label
_SPENT_FOR_EACH = 15  # or one for so many answers, since each then teaches less


class AcquisitionStep:
    """This step picks the texts of the next ask, and saves them in the ledger as questions."""

    audit_share = 0.0  # until `check` settles it

    def __init__(
        self,
        strategy: Selector | None = None,
        warm_start: int = 0,
        audit: float | None = None,
        warm_start_strategy: Selector | None = None,
    ) -> None:
        """How the texts are picked.

        Args:
            strategy: The selector. The default is `Review` for classes and tags, and `EEQ` for other tasks.
            warm_start: So many items are labelled by the person and trained on first, out of round 1's quota.
            audit: The share of the human budget that goes to random texts, which the LLM answers too and nothing trains
                on. Unset: 0.1 with `Review`, and otherwise 0. A run with no LLM has no audit.
            warm_start_strategy: The selector of the warm start. The default is `Random`.
        """
        require_at_least("acquisition.warm_start", warm_start, 0)
        if audit and not 0 <= audit <= 0.5:
            raise InputError(
                f"`acquisition.audit` is {audit}. It is a share of the human budget: set it from 0 to 0.5."
            )
        if warm_start_strategy and (warm_start_strategy.reviews or not warm_start):
            raise InputError(
                f"`acquisition.warm_start_strategy` is {type(warm_start_strategy).__name__}, with a warm start of "
                f"{warm_start}. Set `acquisition.warm_start` to 1 or more, and name any selector but Review."
            )
        for selector in (strategy, warm_start_strategy):
            if selector and not selector.picks_a_batch:
                raise InputError(
                    f"`acquisition` names {type(selector).__name__}, which builds one prompt and picks no batch. Run "
                    "it with `imfl select`, and give that run's folder as `data.initial_labels`."
                )
        self.strategy = strategy or Review()
        self.warm_start_strategy = warm_start_strategy or Random()
        self.warm_start = warm_start
        self.audit = audit
        self._default = None if strategy else self.strategy
        self._prompters: dict[int, Prompter] = {}  # by a selector's id

    def check(self, run: Run, has_default_targets: bool) -> None:
        """Settle what was left to the defaults, and refuse a strategy that does not suit the task."""
        task = run.task
        state = run.ledger.state
        has_judge = can_judge(task)
        self.llm_must_earn = False  # whether the student learns the LLM's labels only as far as they prove right
        audits = self.strategy.reviews
        if self.strategy is self._default:
            keeps_eeq = upgrade.began_with_eeq(run.ledger)
            self.strategy = self._default = Review() if has_judge and not keeps_eeq else EEQ()
            is_new_enough = state.llm_must_earn or not state.budget.rounds
            self.llm_must_earn = has_default_targets and is_new_enough and not has_judge
            audits = not (keeps_eeq or self.llm_must_earn)
        if self.strategy.reviews and not has_judge:
            raise InputError(
                f"`acquisition.strategy` is {type(self.strategy).__name__}, which needs labels that mean the same for "
                f"every text, and {type(task).__name__} has none. Leave it unset."
            )
        require_suited(self.strategy, task, "acquisition.strategy")
        require_suited(self.warm_start_strategy, task, "acquisition.warm_start_strategy")
        default_share = AUDIT_SHARE if audits else 0.0
        self.audit_share = default_share if self.audit is None else self.audit

    def find_models(self, run: Run, student: LightningModule, llm: Annotator | None, max_usd: float | None) -> None:
        """Give a frozen model to each selector that names one, or that needs more than a student's scores."""
        self._prompters = {
            id(selector): prompter_of_selector(selector, frozen_model(student, llm), run, max_usd)
            for selector in (self.strategy, self.warm_start_strategy)
            if selector.own_model or selector.needs in ("perplexity", "answers")
        }

    def query(self, run: Run, predict: Predict, has_own_view: bool, is_judged: bool) -> None:
        """Save the open round's next ask, unless its last one still waits for answers.

        `predict` runs the student, which `has_own_view` if it is trained and reads the texts for itself.
        """
        number = run.answered_round()
        if number is None:
            return
        ask = Ask(run, number, self.strategy.reviews or self.llm_must_earn)
        if run.ledger.state.llm_answers_all and not ask.room_for_people:
            _add_all_texts(ask, is_judged)
        else:
            self._fill(ask, predict, has_own_view)
        ask.record()

    def _fill(self, ask: Ask, predict: Predict, has_own_view: bool) -> None:
        """Add the holdout, and then either the warm start, or the audit and the strategy's picks."""
        ledger = ask.ledger
        labelled = Counter(answer.purpose for answer in ledger.with_split().usable())
        ask.add_random("holdout", ledger.state.budget.holdout - labelled["holdout"])
        warm = min(self.warm_start - labelled["warm_start"] - skips_not_replaced(ledger), ask.room_for_people)
        if warm > 0 and ask.round == 1 and not labelled["train"]:
            ask.human_left = warm
            ask.llm_left = 0
            self._add_picks(ask, "warm_start", self.warm_start_strategy, predict)
            return

        _add_audit(ask, self.audit_share)
        if self.strategy.reviews:
            _pace_the_search(ask)
        ask.keep_for_second_opinions()
        if ledger.state.llm_answers_all:
            ask.leave_out_llm()
        if self.strategy.reviews:
            _add_reviewed(ask, self.strategy, predict if has_own_view and self.strategy.second_opinion else None)
        elif self.llm_must_earn:
            self._add_in_turns(ask, predict)
        else:
            self._add_picks(ask, "train", self.strategy, predict)

    def _add_in_turns(self, ask: Ask, predict: Predict) -> None:
        """Pick the person's texts as if there were no LLM, which then gets some of those and others."""
        for_llm = ask.llm_left
        ask.llm_left = 0
        picked = self._add_picks(ask, "train", self.strategy, predict)
        ask.human_left = 0
        ask.llm_left = for_llm
        prepare_comparison(ask, picked, predict)
        self._add_picks(ask, "train", self.strategy, predict)

    def _add_picks(self, ask: Ask, purpose: Purpose, selector: Selector, predict: Predict) -> list[int]:
        """Have a selector pick by the student's scores, or by its own frozen model's. Returns the person's places."""
        run = ask.run
        human = ask.room_for_people
        available = ask.free["human" if human else "llm"]
        llm = min(ask.llm_left, len(available) - human)
        if not selector.is_random:  # whose picks must stand for all the texts
            available = Junk(run).left_out_of(available, human + llm, selector.sample_size)
        prompter = self._prompters.get(id(selector))
        if prompter:
            few_shot = scoring_for(selector, prompter, run, Prompting())
            candidates = prompted_candidates(run, available, lambda: few_shot)
        else:
            candidates = plain_candidates(run, available, predict)
        free = set(ask.free["human"].tolist())  # to a selector, a text that is open to the person has no label
        labels = {place: label for place, label in candidates.labels.items() if place not in free}
        picked = ask.select(selector, purpose, replace(candidates, labels=labels), human, llm)
        if prompter:
            prompter.release()  # before the student trains
        return picked


def require_suited(selector: Selector, task: Task, key: str) -> None:
    """Refuse a selector that needs more than the task can give. `key` is the setting that names it."""
    if selector.needs_distributions and not task.labels:
        raise InputError(
            f"`{key}` is {type(selector).__name__}, which compares the probabilities of fixed labels, and "
            f"{type(task).__name__} has none. Use EEQ or LeastConfidence."
        )


def _add_audit(ask: Ask, share: float) -> None:
    """Add the random texts that check the LLM. They are drawn in one round, and each LLM of the run answers them."""
    ledger = ask.ledger
    asked = ledger.questions_for("audit")
    audited = ledger.drawn_ids(["audit"])
    done = [key for key in ledger.with_split().human_labels() if key in audited]
    size = min(round(share * ledger.state.budget.human), ledger.state.quotas[ask.round - 1]["human"] // 2)
    has_llm = ask.llm_left or ask.run.dataset.llm_columns
    is_due = asked[0].round == ask.round if asked else has_llm
    drawn = ask.add_random("audit", size - len(done) if is_due else 0)

    items = [*ask.run.items_of([*done, *by_item(drawn.answered)]), *drawn.items]
    answered = ledger.answered_by_the_llm()
    chance = asked[0].chance if asked else drawn.chance
    ask.add_for_llm("audit", [item for item in items if item.id not in answered], chance)


def _add_all_texts(ask: Ask, is_judged: bool) -> None:
    """Give the LLM every text that is left. Its turn comes once the person has answered, so that it has examples."""
    if not ask.llm_left:
        return
    run = ask.run
    left = texts_left_now(run)
    places = left.places
    if "useless_llm" in run.ledger.state.stop_when:
        places = left.theirs or left.others
        if left.others and not left.theirs and check_llm(run, is_judged).is_useless:
            cut_short(run, "useless_llm")
            return
    _add_audit(ask, share=0)
    audited = {item for group in ask.groups for item in group.items}
    ask.add_for_llm("train", [item for item in run.pool.take(places) if item not in audited])


def _add_reviewed(ask: Ask, selector: Selector, student: Predict | None) -> None:
    """Have a selector pick by the judge's beliefs, so that the person may also get texts that the LLM has answered."""
    _try_out_llm(ask)
    if _llm_goes_first(ask):
        ask.leave_out_people()
    candidates = judged_candidates(ask, student)
    human = min(ask.room_for_people, len(candidates.available))
    llm = min(ask.llm_left, len(among(candidates.available, ask.free["llm"])))
    ask.select(selector, "train", candidates, human, llm)


def _pace_the_search(ask: Ask) -> None:
    """Where one label of two is rare, give a person who answers at once a few texts, and learn from those first."""
    ledger = ask.ledger
    run = ask.run
    if not (ask.human_left and two_answers(run.task)) or works_by_sheets(ledger):
        return
    if not ledger.human_trainable():
        ledger.state.first_ask_may_end = True
    elif run.evidence.posterior().judge.rare:
        ask.human_left = min(ask.human_left, max(_FEW, ledger.spent("human") // _SPENT_FOR_EACH))


def _llm_goes_first(ask: Ask) -> bool:
    """Put the LLM first in the last round where a label is rare, so that the person sees what it finds there."""
    is_last_of_several = 1 < ask.round == len(ask.ledger.state.quotas)
    if not (is_last_of_several and ask.human_left and ask.llm_left and len(ask.free["llm"])):
        return False
    judge = ask.run.evidence.posterior().judge
    return bool(len(judge.sample) and judge.rare) and ask.is_first


def _try_out_llm(ask: Ask) -> None:
    """Have an LLM that joins after round 1 answer some of the person's texts, which shows how far it can be trusted."""
    run = ask.run
    if ask.round > 1 and not ask.ledger.answered_by_the_llm():
        theirs = item_ids(answer for answer in ask.ledger.human_trainable() if answer.question.ask)
        in_pool = [key for key in theirs - ask.newly_held_out if key in run.pool.positions]
        count = min(TEXTS_FOR_A_NEW_LLM, ask.llm_left // 2)
        ask.add_for_llm("train", run.items_of(draw(in_pool, count, run.seed)))
