"""Choosing who labels what."""

from collections import Counter
from dataclasses import replace

from lightning.pytorch import LightningModule

from imfl_pl.annotators import Annotator
from imfl_pl.errors import InputError, require_at_least
from imfl_pl.items import SOURCES, Purpose
from imfl_pl.ledger.budget import open_round, skips_not_replaced
from imfl_pl.pool.pool import draw
from imfl_pl.prompting.base import Prompter
from imfl_pl.prompting.few_shot import Prompting
from imfl_pl.prompting.models import frozen_model, prompter_of_selector
from imfl_pl.rounds.all_texts import TEXTS_FOR_A_NEW_LLM, cut_short, texts_left_now
from imfl_pl.rounds.ask import Ask, QuestionGroup
from imfl_pl.rounds.candidates import judged_candidates, plain_candidates, prompted_candidates, scoring_for
from imfl_pl.rounds.earned import foretell, share_with_the_llm
from imfl_pl.rounds.judging import can_judge
from imfl_pl.rounds.junk import Junk
from imfl_pl.rounds.llm_check import check_llm
from imfl_pl.rounds.run import Run
from imfl_pl.selection import EEQ, Candidates, Random, Review, Selector
from imfl_pl.selection.base import among, require_fair
from imfl_pl.students.prediction import Predict
from imfl_pl.tasks import Task

AUDIT_SHARE = 0.1


class AcquisitionStep:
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
        if not 0 <= (audit or 0) <= 0.5:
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
        self.audit_share = 0.0
        self._prompters: dict[int, Prompter] = {}  # by a selector's id
        self._default = None if strategy else self.strategy
        self.llm_must_earn = False

    def check(self, run: Run, has_default_targets: bool = False) -> None:
        """Settle what was left to the defaults, and refuse a strategy that does not suit the task."""
        is_default = self.strategy is self._default
        if is_default:
            self.strategy = self._default = Review() if can_judge(run.task) and not run.began_with_eeq else EEQ()
        name = type(self.strategy).__name__
        task = type(run.task).__name__
        if self.strategy.reviews and not can_judge(run.task):
            raise InputError(
                f"`acquisition.strategy` is {name}, which needs labels that mean the same for every text, and {task} "
                "has none. Leave it unset."
            )
        require_suited(self.strategy, run.task, "acquisition.strategy")
        require_suited(self.warm_start_strategy, run.task, "acquisition.warm_start_strategy")
        is_new_enough = run.ledger.state.llm_must_earn or not run.ledger.state.budget.rounds
        self.llm_must_earn = is_default and has_default_targets and is_new_enough and not can_judge(run.task)
        audits = self.strategy.reviews or (is_default and not (run.began_with_eeq or self.llm_must_earn))
        self.audit_share = AUDIT_SHARE * audits if self.audit is None else self.audit

    def find_models(self, run: Run, student: LightningModule, llm: Annotator | None, max_usd: float | None) -> None:
        """Give a frozen model to each selector that names one, or that needs more than a student's scores."""
        self._prompters = {
            id(selector): prompter_of_selector(selector, frozen_model(student, llm), run, max_usd)
            for selector in (self.strategy, self.warm_start_strategy)
            if selector.own_model or selector.needs in ("perplexity", "answers")
        }

    def ask(self, run: Run, predict: Predict, has_own_view: bool, is_judged: bool = False) -> None:
        """`predict` runs the student. It `has_own_view` if it is trained, and reads the texts for itself."""
        number = open_round(run.ledger)
        if number is None or any(map(run.open_questions, SOURCES)):
            return
        ask = Ask(run, number, self.strategy.reviews or self.llm_must_earn)
        strategy = self.strategy
        answers_all = run.ledger.state.llm_answers_all
        if answers_all and not (ask.left["human"] and len(ask.free["human"])):
            _add_all_texts(ask, is_judged)
            ask.record()
            return
        labelled = Counter(answer.question.purpose for answer in run.ledger.answers() if answer.label is not None)
        ask.add_random("holdout", run.ledger.state.budget.holdout - labelled["holdout"])
        warm = self.warm_start - labelled["warm_start"] - skips_not_replaced(run.ledger)
        warm = min(warm, ask.left["human"], len(ask.free["human"]))
        if warm > 0 and number == 1 and not labelled["train"]:
            ask.left = {"human": warm, "llm": 0}
            self._add_picks(ask, "warm_start", self.warm_start_strategy, predict)
        else:
            _add_audit(ask, self.audit_share)
            ask.keep_for_second_opinions()
            if answers_all:
                ask.leave_out_llm()
            if strategy.reviews:
                _add_reviewed(ask, strategy, predict if has_own_view and strategy.second_opinion else None)
            elif self.llm_must_earn:
                self._add_in_turns(ask, predict)
            else:
                self._add_picks(ask, "train", strategy, predict)
        ask.record()

    def _add_in_turns(self, ask: Ask, predict: Predict) -> None:
        """The person's texts are picked as if there were no LLM, which then gets some of those and others."""
        for_llm = ask.left["llm"]
        ask.left["llm"] = 0
        self._add_picks(ask, "train", self.strategy, predict)
        foretell(ask, predict)
        ask.left = {"human": 0, "llm": for_llm}
        share_with_the_llm(ask)
        self._add_picks(ask, "train", self.strategy, predict)

    def _add_picks(self, ask: Ask, purpose: Purpose, selector: Selector, predict: Predict) -> None:
        run = ask.run
        human = min(ask.left["human"], len(ask.free["human"]))
        available = ask.free["human" if human else "llm"]
        llm = min(ask.left["llm"], len(available) - human)
        if not selector.is_random:  # whose picks must stand for all the texts
            available = Junk(run).left_out_of(available, human + llm, selector.sample_size)
        prompter = self._prompters.get(id(selector))
        if prompter:
            few_shot = scoring_for(selector, prompter, run, Prompting())
            candidates = prompted_candidates(run, available, lambda: few_shot)
        else:
            candidates = plain_candidates(run, available, predict)
        free = set(ask.free["human"].tolist())  # to a selector, a text that is open to the person has no label
        labels = {index: label for index, label in candidates.labels.items() if index not in free}
        _select(ask, purpose, selector, replace(candidates, labels=labels), human, llm)
        if prompter:
            prompter.release()  # before the student trains


def require_suited(selector: Selector, task: Task, key: str) -> None:
    if selector.needs_distributions and not task.labels:
        raise InputError(
            f"`{key}` is {type(selector).__name__}, which compares the probabilities of fixed labels, and "
            f"{type(task).__name__} has none. Use EEQ or LeastConfidence."
        )


def _select(ask: Ask, purpose: Purpose, selector: Selector, candidates: Candidates, human: int, llm: int) -> None:
    picks = selector.select(candidates, human, llm, ask.rng)
    require_fair(selector, picks, human, llm, candidates.available)
    ask.add_picks("human", purpose, picks.human, selector.is_random)
    # An item that the LLM failed on is back in the pool, but only for the person.
    ask.add_picks("llm", purpose, among(picks.llm, ask.free["llm"]).tolist(), selector.is_random)


def _add_audit(ask: Ask, share: float) -> None:
    """It is drawn in one round. Each LLM that the run has answers it."""
    ledger = ask.run.ledger
    pool = ask.run.pool
    asked = [question for question in ledger.questions() if question.purpose == "audit"]
    audited = ledger.drawn_ids(["audit"])
    done = [key for key, answer in ledger.labels().items() if key in audited and answer.is_human]
    wanted = min(round(share * ledger.state.budget.human), ledger.state.quotas[ask.round - 1]["human"] // 2)
    has_llm = ask.left["llm"] > 0 or bool(ask.run.dataset.llm_columns)
    is_due = asked[0].round == ask.round if asked else has_llm
    drawn = ask.add_random("audit", (wanted - len(done)) * is_due)
    answered = ask.run.ledger.answered_by_the_llm()
    ids = [*done, *(answer.item.id for answer in drawn.answered), *(pool.ids[i] for i in drawn.indices)]
    for_llm = [pool.positions[key] for key in ids if key in pool.positions and key not in answered][: ask.left["llm"]]
    ask.left["llm"] -= len(for_llm)
    ask.batches.append(QuestionGroup("llm", "audit", for_llm, asked[0].chance if asked else drawn.chance))


def _add_all_texts(ask: Ask, is_judged: bool) -> None:
    """It is the LLM's turn once the person has answered, so that it has examples."""
    run = ask.run
    if not ask.left["llm"]:
        return
    left = texts_left_now(run)
    places = left.places
    if "useless_llm" in run.ledger.state.stop_when:
        places = left.theirs or left.others
        if left.others and not left.theirs and check_llm(run, is_judged).is_useless:
            cut_short(run, "useless_llm")
            return
    _add_audit(ask, share=0)
    audited = {index for batch in ask.batches for index in batch.indices}
    others = [index for index in places if index not in audited]
    ask.batches.append(QuestionGroup("llm", "train", others[: ask.left["llm"]]))


def _add_reviewed(ask: Ask, selector: Selector, student: Predict | None) -> None:
    _try_out_llm(ask)
    if _llm_goes_first(ask):
        ask.leave_out_people()
    candidates = judged_candidates(ask, student)
    human = min(ask.left["human"], len(candidates.available)) if len(ask.free["human"]) else 0
    llm = min(ask.left["llm"], len(among(candidates.available, ask.free["llm"])))
    _select(ask, "train", selector, candidates, human, llm)


def _llm_goes_first(ask: Ask) -> bool:
    """Where a label is rare it does so in the last round, or the person would never see what it finds there."""
    if not (all(ask.left.values()) and len(ask.free["llm"]) and 1 < ask.round == len(ask.run.ledger.state.quotas)):
        return False
    judge = ask.run.evidence.posterior().judge
    return bool(len(judge.sample) and judge.rare) and ask.is_first


def _try_out_llm(ask: Ask) -> None:
    """An LLM that joins after round 1 answers some of the person's texts, which shows how far it can be trusted."""
    run = ask.run
    positions = ask.run.pool.positions
    held = ask.relabelled_ids
    if run.ledger.closed_rounds() and not run.ledger.answered_by_the_llm():
        theirs = [a.item.id for a in run.ledger.trainable() if a.is_human and a.question.ask]
        ids = [key for key in theirs if key in positions and key not in held]
        chosen = draw(ids, min(TEXTS_FOR_A_NEW_LLM, ask.left["llm"] // 2), run.seed)
        ask.left["llm"] -= len(chosen)
        ask.batches.append(QuestionGroup("llm", "train", [positions[key] for key in chosen]))
