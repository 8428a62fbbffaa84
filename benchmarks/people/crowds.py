"""The judge against the majority vote and crowd-kit's Dawid-Skene, on real people's answers."""

import argparse
import contextlib
import random
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import pandas
from crowdkit.aggregation import DawidSkene

from benchmarks import kept
from benchmarks.leads import mean_lead
from benchmarks.paper import RESULTS
from imfl_pl import Classification
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.items import Answer, Item, Question, content_id
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.people import People
from imfl_pl.pool import Pool
from imfl_pl.pool.text_limits import DEFAULT_ENCODER, MULTILINGUAL_ENCODER
from imfl_pl.rounds.judging import RunEvidence

TABLE = RESULTS / "people-crowds.csv"
DRAWS = 10
Votes = dict[str, list[tuple[str, str]]]  # by item id, each person and their label


@dataclass(frozen=True)
class Crowd:
    pool: list[Item]
    votes: Votes
    encoder: str
    gold: Mapping[str, str] | None = None  # without it, the vote of those held out


def ecosent(data: Path) -> Crowd:
    names, votes = {"-1": "negative", "0": "neutral", "1": "positive"}, defaultdict(list)
    for row in kept.read(data / "ecosent/manual_coding.csv"):
        votes[row["id"]].append((row["coder"], names[row["value"]]))
    gold = {row["id"]: names[row["value"]] for row in kept.read(data / "ecosent/gold.csv")}
    pool = [Item(row["id"], row["headline"]) for row in kept.read(data / "ecosent/headlines.csv")]
    return Crowd(pool, {key: votes[key] for key in gold if key in votes}, MULTILINGUAL_ENCODER, gold)


def stance(data: Path, for_tuning: bool) -> Crowd:
    """A third of the texts are for trying out settings, and the others are reported."""
    items, votes = {}, defaultdict(list)
    for row in kept.read(data / "stance/crowd.csv"):
        if (int((key := content_id(row["text"]))[1:], 16) % 3 == 0) == for_tuning:
            items[key] = Item(key, row["text"])
            votes[key].append((row["worker"], row["label"]))
    return Crowd(list(items.values()), dict(votes), DEFAULT_ENCODER)


def leaders(votes: list[tuple[str, str]]) -> list[str]:
    counts = Counter(label for _, label in votes)
    return [label for label, count in counts.items() if count == max(counts.values())]


def by_judge(crowd: Crowd, votes: Votes, embedder: Embedder) -> dict[str, list[str]]:
    """As in a run with no LLM, whose expert has answered nothing."""
    task = Classification("Which label?", sorted({label for given in votes.values() for _, label in given}))
    items = {item.id: item for item in crowd.pool}
    with contextlib.closing(Ledger(":memory:")) as ledger:
        names = sorted({person for given in votes.values() for person, _ in given})
        ledger.state.people = People().changed_to(["expert", *names], 1.0)
        for key, given in votes.items():
            for person, label in given:
                question = ledger.ask_like(Question(0, items[key], "human", 1, 1, "train", person=person))
                ledger.add_answer(Answer(question, label, person))
        verdicts = RunEvidence(Pool(crowd.pool), task, embedder, ledger, 0).posterior().verdicts()
    return {key: [task.labels[verdicts[key][0].argmax()]] for key in votes}


def by_dawid_skene(votes: Votes) -> dict[str, list[str]]:
    rows = [(key, person, label) for key, given in votes.items() for person, label in given]
    found = DawidSkene().fit_predict(pandas.DataFrame(rows, columns=["task", "worker", "label"]))
    return {key: [found[key]] for key in votes}


def credits(crowd: Crowd, each: int) -> dict[str, dict[str, float]]:
    """By method, each text's share of the draws in which it is right. A tied vote gets its chance of being right."""
    embedder, scores = Embedder(crowd.encoder), defaultdict(lambda: defaultdict(list))
    embedder.follow(None)
    for draw in range(DRAWS):
        rng = random.Random(draw)
        shuffled = {key: rng.sample(list(dict(given).items()), len(dict(given))) for key, given in crowd.votes.items()}
        votes = {key: given[:each] for key, given in shuffled.items()}
        truths = {key: [crowd.gold[key]] if crowd.gold else leaders(shuffled[key][each:]) for key in votes}
        methods = {"judge": by_judge(crowd, votes, embedder), "dawid_skene": by_dawid_skene(votes)}
        for name, said in (methods | {"majority": {key: leaders(given) for key, given in votes.items()}}).items():
            for key, truth in truths.items():
                if len(truth) == 1:
                    scores[name][key].append((truth[0] in said[key]) / len(said[key]))
    return {name: {key: fmean(found) for key, found in by_text.items()} for name, by_text in scores.items()}


def figures(found: Mapping[str, Mapping[str, float]], keys: list[str]) -> dict[str, object]:
    row: dict[str, object] = {"texts": len(keys)}
    row |= {method: f"{100 * fmean(scores[key] for key in keys):.1f}" for method, scores in found.items()}
    for rival in ("majority", "dawid_skene"):
        leads = [100 * (found["judge"][key] - found[rival][key]) for key in keys]
        row[f"over_{rival}"] = mean_lead(leads)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="docs/benchmarks/setup.md lists its files")
    parser.add_argument("--tuning", action="store_true", help="use the texts that are never reported")
    options = parser.parse_args()
    crowds = {"stance": stance(options.data_dir, options.tuning)}
    crowds |= {} if options.tuning else {"ecosent": ecosent(options.data_dir)}
    for name, crowd in crowds.items():
        for each in (2, 3):
            found = credits(crowd, each)
            full = [key for key in found["judge"] if len(dict(crowd.votes[key])) >= each]
            rows = [{"set": name, "answers": str(each)} | figures(found, full)]
            if len(full) < len(found["judge"]):
                rows.append({"set": name, "answers": f"1 to {each}"} | figures(found, list(found["judge"])))
            print(*rows, sep="\n", flush=True)
            kept.update(TABLE, rows * (not options.tuning), ("set", "answers"))


if __name__ == "__main__":
    main()
