"""`MultipleChoice` with no LLM, a useless one and a good one. The same command resumes.

Each question is a Banking77 query, and its options are four topics. The good LLM is the topic of the intent that GPT-4
gave the query, and the useless one answers at random.
"""

import argparse
import random
from pathlib import Path
from statistics import fmean

from benchmarks import kept
from benchmarks.paper import RESULTS, imfl, replaying
from imfl_pl import Predictor
from imfl_pl.tables.read import read_table
from imfl_pl.tables.write import write_table

SCORES = RESULTS / "no-judge.csv"
KEY = ("model", "llm", "seed")
LLMS = ("none", "useless", "good")
# An intent has the first topic of which its name holds a word.
TOPICS = {"top-up": ("top_up", "topping"), "transfer": ("transfer",), "cash": ("cash", "atm"), "card": ("card",)}
LETTERS = "ABCD"
POOL, TESTED = 600, 300
HUMAN, LLM, ROUNDS = 60, 240, 2


def letter_of(intent: str) -> str | None:
    fitting = (any(word in intent for word in words) for words in TOPICS.values())
    return next((letter for letter, fits in zip(LETTERS, fitting, strict=True) if fits), None)


def write_questions(data: Path, folder: Path, seed: int) -> None:
    """Write a pool, a test set and each LLM's answers. The topics have the same number of questions."""
    recorded = data / "gpt_labels/banking77"
    intents = {row["label"]: row["label_name"] for row in read_table(recorded / "train.csv", {}).rows}
    queries = read_table(recorded / "test.csv", {}).rows
    rng = random.Random(seed)
    rows = []
    for letter in LETTERS:
        of_the_topic = [query for query in queries if letter_of(intents[query["label"]]) == letter]
        for query in rng.sample(of_the_topic, (POOL + TESTED) // len(LETTERS)):
            good = letter_of(intents.get(query["gpt4-label_nonrep"], "")) or rng.choice(LETTERS)
            rows.append([f"q{len(rows)}", query["text"], list(TOPICS), letter, good, rng.choice(LETTERS)])
    rng.shuffle(rows)
    columns = ["id", "text", "options", "label", "good", "useless"]
    folder.mkdir(parents=True, exist_ok=True)
    write_table(folder / "pool.jsonl", columns, rows[:POOL])
    write_table(folder / "test.jsonl", columns, rows[POOL:])


def measure(folder: Path, model: str, llm: str, seed: int) -> dict[str, object]:
    pool = folder / "pool.jsonl"
    run_dir = folder / model.rpartition("/")[2] / llm
    arguments: list[object] = ["--data.pool", pool, "--data.label_column", "label", "--data.id_column", "id"]
    arguments += ["--data.task", "MultipleChoice", "--data.task.instruction", "What is this about?"]
    arguments += ["--data.encoder", "sentence-transformers/all-MiniLM-L6-v2", "--annotation.human", "GoldLabels"]
    arguments += ["--model", "LoRAModule", "--model.name", model, "--model.prompt_format", "plain"]
    arguments += ["--budget.human", HUMAN, "--budget.rounds", ROUNDS, "--seed_everything", seed]
    figures = {"model": model, "llm": llm, "seed": seed, "llm_accuracy": ""}
    if llm != "none":
        arguments += [*replaying(pool), "--annotation.llm.id_column", "id", "--annotation.llm.label_column", llm]
        arguments += ["--budget.llm", LLM]
        figures["llm_accuracy"] = round(fmean(row[llm] == row["label"] for row in read_table(pool, {}).rows), 4)
    imfl("fit", *arguments, "--run_dir", run_dir)
    # `Predictor.test` leaves out near-copies of labelled texts, and would give each run other rows.
    student = Predictor(run_dir)
    test = read_table(folder / "test.jsonl", {})
    given = [label for label, _ in student.predict(student.task.texts(test, ["text"]))]
    return figures | {"accuracy": round(student.task.metrics(given, test.values("label"))["accuracy"], 4)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="holds gpt_labels/banking77/")
    parser.add_argument("--run-dir", type=Path, required=True)
    parser.add_argument("--model", default="EleutherAI/pythia-70m")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--llms", nargs="+", choices=LLMS, default=LLMS)
    options = parser.parse_args()
    done = {tuple(row[column] for column in KEY) for row in kept.read(SCORES)} if SCORES.is_file() else set()
    for seed in range(options.seeds):
        folder = options.run_dir / f"seed-{seed}"
        if not (folder / "test.jsonl").is_file():
            write_questions(options.data_dir, folder, seed)
        for llm in options.llms:
            if (options.model, llm, str(seed)) not in done:
                kept.update(SCORES, [measure(folder, options.model, llm, seed)], KEY)
    rows = [row for row in kept.read(SCORES) if row["model"] == options.model]
    for llm in options.llms:
        scores = [100 * float(row["accuracy"]) for row in rows if row["llm"] == llm]
        print(f"{llm}: {fmean(scores):.1f} ({', '.join(f'{score:.1f}' for score in scores)})")


if __name__ == "__main__":
    main()
